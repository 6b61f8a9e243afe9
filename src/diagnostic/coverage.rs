//! The `coverage` object of every JSON report: what the command should have read, and could not.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::ser::SerializeMap;

use super::message::{Diagnostic, Shortfall};

/// The most entries in each list, which bounds memory. Further ones are only counted.
const MOST_LISTED: usize = 100_000;

#[derive(Clone, Debug, Default)]
pub struct Coverage {
    lost: OffsetRanges,
    in_doubt: OffsetRanges,
    /// The first reason given for each path.
    unread: BTreeMap<String, String>,
    omitted: u64,
}

impl Coverage {
    pub fn add(&mut self, diagnostic: &Diagnostic) {
        let offsets = diagnostic.first_offset.zip(diagnostic.last_offset);
        let is_listed = match (&diagnostic.shortfall, offsets) {
            (None, _) => true,
            (Some(Shortfall::Lost(topic, partition)), Some(offsets)) => {
                self.lost.add(topic, *partition, offsets)
            }
            (Some(Shortfall::InDoubt(topic, partition)), Some(offsets)) => {
                self.in_doubt.add(topic, *partition, offsets)
            }
            (Some(_), _) if self.unread.len() < MOST_LISTED => {
                let reason = self.unread.entry(diagnostic.path.clone());
                reason.or_insert_with(|| diagnostic.message.clone());
                true
            }
            (Some(_), _) => false,
        };
        self.omitted += u64::from(!is_listed);
    }

    pub fn extend<'a>(&mut self, diagnostics: impl IntoIterator<Item = &'a Diagnostic>) {
        diagnostics.into_iter().for_each(|one| self.add(one));
    }

    pub fn is_complete(&self) -> bool {
        self.lost.0.is_empty() && self.in_doubt.0.is_empty() && !self.has_unread()
    }

    /// The reason for each path.
    pub fn unread(&self) -> &BTreeMap<String, String> {
        &self.unread
    }

    pub fn has_unread(&self) -> bool {
        !self.unread.is_empty()
    }
}

impl Serialize for Coverage {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let unread = self.unread.iter();
        let unread = unread.map(|(path, why)| serde_json::json!({ "path": path, "reason": why }));
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("complete", &self.is_complete())?;
        map.serialize_entry("lost", &self.lost)?;
        map.serialize_entry("in_doubt", &self.in_doubt)?;
        map.serialize_entry("unread", &unread.collect::<Vec<_>>())?;
        if self.omitted > 0 {
            map.serialize_entry("omitted", &self.omitted)?;
        }
        map.end()
    }
}

/// The last offset of each range, by topic, partition and first offset. No two ranges touch.
#[derive(Clone, Debug, Default)]
struct OffsetRanges(BTreeMap<(String, i32, i64), i64>);

impl OffsetRanges {
    /// Returns whether there was room.
    fn add(&mut self, topic: &str, partition: i32, (mut first, mut last): (i64, i64)) -> bool {
        let key = |offset: i64| (topic.to_owned(), partition, offset);
        while let Some((&(.., start), &end)) = self
            .0
            .range(key(i64::MIN)..=key(last.saturating_add(1)))
            .next_back()
            && end.saturating_add(1) >= first
        {
            (first, last) = (first.min(start), last.max(end));
            self.0.remove(&key(start));
        }
        let has_room = self.0.len() < MOST_LISTED;
        if has_room {
            self.0.insert(key(first), last);
        }
        has_room
    }
}

impl Serialize for OffsetRanges {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|((topic, partition, first), last)| {
            serde_json::json!({
                "topic": topic,
                "partition": partition,
                "first_offset": first,
                "last_offset": last,
            })
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_that_touch_become_one() {
        let mut ranges = OffsetRanges::default();
        for offsets in [(10, 19), (30, 39), (50, 50), (20, 31)] {
            ranges.add("t", 0, offsets);
        }
        ranges.add("t", 1, (40, 49));
        let found = ranges
            .0
            .iter()
            .map(|((_, p, first), last)| (*p, *first, *last));
        assert_eq!(
            Vec::from_iter(found),
            [(0, 10, 39), (0, 50, 50), (1, 40, 49)]
        );
    }
}
