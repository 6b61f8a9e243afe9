//! Whether a segment's own indexes name offsets that its `.log` does not hold.
//!
//! Kafka indexes only batches that are there, and the cleaner writes new indexes. But an index has
//! no checksum, so a loss is proven only where two fields agree on it.

use std::ops::Range;

use super::names::FileKind;
use super::segment::Segment;
use crate::index::{Index, IndexEntry, OffsetEntry, TimeEntry};
use crate::segment::Step;
use crate::storage::Bytes;

/// An entry further than this past a segment's last batch is taken for noise.
const FURTHEST_BELIEVED: i64 = 1 << 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Testimony {
    Silent,
    /// One entry names an offset in the gap. It, or a batch's base offset, may be what is wrong.
    OneEntry,
    Proof,
}

pub(super) struct Witness<'a> {
    segment: &'a Segment,
    offset_index: Bytes,
    time_index: Bytes,
    /// No entry names any of these offsets, which spares a compacted log a search for each gap.
    unnamed: Range<i64>,
}

impl<'a> Witness<'a> {
    pub fn new(segment: &'a Segment) -> Self {
        // A running broker may have replaced the indexes since the segment was listed.
        let read = |kind| match segment.store().options().follow {
            true => Bytes::default(),
            false => segment.bytes_or_empty(kind),
        };
        Self {
            segment,
            offset_index: read(FileKind::Index),
            time_index: read(FileKind::TimeIndex),
            unnamed: 0..0,
        }
    }

    /// About a gap that a batch of the segment follows.
    #[inline]
    pub fn about(&mut self, gap: &Range<i64>) -> Testimony {
        if self.unnamed.start <= gap.start && gap.end <= self.unnamed.end {
            return Testimony::Silent;
        }
        let (offsets, times) = (self.offsets(), self.times());
        let next_named = [
            offsets
                .get(offsets.count_below(gap.start))
                .map(|entry| entry.offset),
            times
                .get(times.count_below(gap.start))
                .map(|entry| entry.offset),
        ];
        self.unnamed = gap.start..next_named.into_iter().flatten().min().unwrap_or(i64::MAX);
        match next_named.map(|offset| offset.is_some_and(|offset| gap.contains(&offset))) {
            [true, true] => Testimony::Proof,
            [false, false] => Testimony::Silent,
            _ => Testimony::OneEntry,
        }
    }

    /// About a gap after the segment's last batch.
    pub fn about_end(&mut self, gap: &Range<i64>) -> Testimony {
        match self.about(gap) {
            Testimony::OneEntry if self.proven_end(gap.start).is_some() => Testimony::Proof,
            testimony => testimony,
        }
    }

    /// The offset that the segment once reached, if that is past `end`. The entry's other field must
    /// agree: its position lies past the file's end, or its time is later than any in the file.
    pub fn proven_end(&self, end: i64) -> Option<i64> {
        let (offsets, times) = (self.offsets(), self.times());
        let is_past = |offset: i64| (end..end.saturating_add(FURTHEST_BELIEVED)).contains(&offset);
        let by_offset = offsets.iter().next_back().filter(|last| {
            is_past(last.offset)
                && last.position as u64 >= self.segment.size()
                && offsets
                    .iter()
                    .is_sorted_by(|a, b| a.offset < b.offset && a.position < b.position)
        });
        let by_time = times.iter().next_back().filter(|last| {
            is_past(last.offset)
                && times
                    .iter()
                    .is_sorted_by(|a, b| a.offset < b.offset && a.timestamp < b.timestamp)
                && last.timestamp > self.newest_timestamp()
        });
        let last = by_offset.map(|e| e.offset).max(by_time.map(|e| e.offset))?;
        Some(last + 1)
    }

    fn offsets(&self) -> Index<'_, OffsetEntry> {
        trimmed(&self.offset_index, self.segment.base_offset())
    }

    fn times(&self) -> Index<'_, TimeEntry> {
        trimmed(&self.time_index, self.segment.base_offset())
    }

    fn newest_timestamp(&self) -> i64 {
        let bytes = self.segment.bytes_or_empty(FileKind::Log);
        let mut decoder = self.segment.store().decoder();
        let mut walk = self.segment.walk(&bytes, &mut decoder);
        let times = std::iter::from_fn(|| walk.step()).map(|step| match step {
            Step::Batch(header) => header.max_timestamp,
            Step::Skipped(_) => -1,
        });
        times.max().unwrap_or(-1)
    }
}

/// Empty unless the broker closed the index, which trims its zeros. An open one can be ahead of its
/// log, or hold stale entries after a truncation.
fn trimmed<E: IndexEntry>(file: &[u8], base_offset: i64) -> Index<'_, E> {
    let is_trimmed = file.len().is_multiple_of(E::SIZE)
        && file.iter().rev().take(E::SIZE).any(|&byte| byte != 0);
    Index::new(if is_trimmed { file } else { &[] }, base_offset)
}
