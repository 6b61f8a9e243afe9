//! Finds the first record at or after a time.

use std::ops::{ControlFlow, Range};

use super::seek::LONGEST_SCAN;
use super::{Damage, Depth, Event, FileKind, Isolation, Log, Segment};
use crate::index::{TimeEntry, TimeIndex};
use crate::segment::Records;

/// The answer to a search by time.
#[derive(Clone, Debug, Default)]
pub struct TimeHit {
    /// The lowest visible offset whose timestamp is at least the time.
    pub offset: Option<i64>,
    /// Damage before it that may have held the true answer, in order.
    pub lost: Vec<Damage>,
}

impl TimeHit {
    fn lose(&mut self, damage: Damage) {
        const MOST_KEPT: usize = 1000;
        if !damage.is_harmless() && self.lost.len() < MOST_KEPT {
            self.lost.push(damage);
        }
    }
}

impl Log {
    /// Unlike a broker's answer, this is never a marker, and is not given up after one segment.
    pub fn offset_for_time(&self, timestamp: i64, isolation: Isolation) -> TimeHit {
        let visible = self.visible(isolation);
        let mut hit = TimeHit::default();
        // Timestamps need not rise, so every segment is asked in turn.
        for segment in self.scan(visible.clone()).segments() {
            let start = self.older_than(segment, timestamp).max(visible.start);
            let end = segment.limit().unwrap_or(i64::MAX).min(visible.end);
            self.search(start..end, timestamp, isolation, &mut hit);
            if hit.offset.is_some() {
                break;
            }
        }
        hit
    }

    fn search(&self, offsets: Range<i64>, timestamp: i64, isolation: Isolation, hit: &mut TimeHit) {
        hit.offset = self
            .scan(offsets.clone())
            .depth(Depth::Batches)
            .run(|event| {
                let batch = match event {
                    Event::Batch(batch) if batch.header.is_control() => {
                        return ControlFlow::Continue(());
                    }
                    Event::Batch(batch) => batch,
                    Event::Damage(damage) => {
                        hit.lose(damage);
                        return ControlFlow::Continue(());
                    }
                };
                if batch.header.max_timestamp < timestamp || !isolation.shows(|| batch.fate()) {
                    return ControlFlow::Continue(());
                }
                let first = batch.header.base_offset.max(offsets.start);
                for item in self.scan(first..batch.header.next_offset()).pull() {
                    let late = |records: Records<'_>| {
                        records
                            .iter()
                            .find(|r| r.timestamp >= timestamp)
                            .map(|r| r.offset)
                    };
                    match item.map(|batch| late(batch.records.records())) {
                        Ok(Some(offset)) => return ControlFlow::Break(offset),
                        Ok(None) => {}
                        Err(damage) => hit.lose(damage),
                    }
                }
                ControlFlow::Continue(())
            });
    }

    /// An offset below which all of `segment` is older than `timestamp`.
    fn older_than(&self, segment: &Segment, timestamp: i64) -> i64 {
        let file = segment.hint(FileKind::TimeIndex);
        let index = TimeIndex::new(&file, segment.base_offset());
        let by_index = match index.last_before(timestamp) {
            Some(entry) => self.bears_out(segment, entry).then_some(entry.offset),
            None => index
                .get(0)
                .filter(|&first| self.bears_out(segment, first))
                .map(|_| segment.base_offset()),
        };
        by_index.unwrap_or_else(|| match segment.map(FileKind::Log) {
            Ok(map) if map.len() > LONGEST_SCAN => {
                segment
                    .memory_index(&map)
                    .place_for_time(timestamp)
                    .next_offset
            }
            _ => segment.base_offset(),
        })
    }

    /// Whether the batch that `entry` names has the timestamp that it gives.
    pub(super) fn bears_out(&self, segment: &Segment, entry: TimeEntry) -> bool {
        let inside = segment.base_offset()..segment.limit().unwrap_or(i64::MAX);
        let check = |event: Event<'_>| match event {
            Event::Batch(batch) => ControlFlow::Break(batch.header.max_timestamp),
            Event::Damage(_) => ControlFlow::Continue(()),
        };
        inside.contains(&entry.offset) && {
            let scan = self.scan(entry.offset..entry.offset + 1);
            scan.depth(Depth::Batches).run(check) == Some(entry.timestamp)
        }
    }
}
