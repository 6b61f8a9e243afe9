//! Finds the first record at or after a time.

use std::ops::{ControlFlow, Range};

use super::fate::Isolation;
use super::gap::Gap;
use super::local_log::Log;
use super::names::FileKind;
use super::scan::{Depth, Event};
use super::seek::LONGEST_SCAN;
use super::segment::Segment;
use crate::index::{TimeEntry, TimeIndex};

/// The answer to a search by time.
#[derive(Clone, Debug, Default)]
pub struct TimeHit {
    /// The lowest visible offset whose timestamp is at least the time.
    pub offset: Option<i64>,
    /// The unexplained gaps before it, in order. Any may have held the true answer.
    pub gaps: Vec<Gap>,
}

impl TimeHit {
    fn meet(&mut self, gap: Gap) {
        const MOST_KEPT: usize = 1000;
        if !gap.is_explained() && self.gaps.len() < MOST_KEPT {
            self.gaps.push(gap);
        }
    }
}

impl Log {
    /// Unlike a broker's answer, this is never a marker, and is not given up after one segment.
    pub fn offset_for_time(&self, timestamp: i64, isolation: Isolation) -> TimeHit {
        let visible = self.visible(isolation);
        let mut hit = TimeHit::default();
        let outside = self.missing_head().cloned();
        let outside = outside.or_else(|| self.scan(visible.clone()).gap_of_empty_folder());
        match outside {
            Some(gap) if self.may_mend(&gap) => {
                hit.offset = self.search(gap.offsets, timestamp, isolation, &mut hit)
            }
            outside => outside.into_iter().for_each(|gap| hit.meet(gap)),
        }
        // Timestamps need not rise, so every segment is asked in turn.
        for segment in self.scan(visible.clone()).segments() {
            if hit.offset.is_some() {
                break;
            }
            let start = self.older_than(segment, timestamp).max(visible.start);
            let end = segment.offsets().end.min(visible.end);
            hit.offset = self.search(start..end, timestamp, isolation, &mut hit);
        }
        hit
    }

    /// Decodes only the batches whose header has a late enough timestamp.
    fn search(
        &self,
        offsets: Range<i64>,
        timestamp: i64,
        isolation: Isolation,
        hit: &mut TimeHit,
    ) -> Option<i64> {
        self.scan(offsets.clone())
            .depth(Depth::Batches)
            .run(|event| {
                match event {
                    Event::Gap(gap) => hit.meet(gap),
                    Event::Batch(batch)
                        if batch.header.is_control()
                            || batch.header.max_timestamp < timestamp
                            || !isolation.shows(|| batch.fate()) => {}
                    Event::Batch(batch) => {
                        let first = batch.header.base_offset.max(offsets.start);
                        for decoded in self.scan(first..batch.header.next_offset()).pull() {
                            let Ok(batch) = decoded.map_err(|gap| hit.meet(gap)) else {
                                continue;
                            };
                            let mut late = batch
                                .records
                                .records()
                                .iter()
                                .filter(|r| r.timestamp >= timestamp);
                            late.try_for_each(|record| ControlFlow::Break(record.offset))?;
                        }
                    }
                }
                ControlFlow::Continue(())
            })
    }

    /// An offset below which all of `segment` is older than `timestamp`.
    fn older_than(&self, segment: &Segment, timestamp: i64) -> i64 {
        let file = segment.bytes_or_empty(FileKind::TimeIndex);
        let index = TimeIndex::new(&file, segment.base_offset());
        let by_index = match index.last_before(timestamp) {
            Some(entry) => self.confirms(segment, entry).then_some(entry.offset),
            None => index
                .get(0)
                .filter(|&first| self.confirms(segment, first))
                .map(|_| segment.base_offset()),
        };
        by_index.unwrap_or_else(|| match segment.bytes(FileKind::Log) {
            Ok(log) if log.len() > LONGEST_SCAN => {
                segment
                    .memory_index(&log)
                    .place_for_time(timestamp)
                    .next_offset
            }
            _ => segment.base_offset(),
        })
    }

    /// Whether the batch that `entry` names has the timestamp that it gives.
    pub(super) fn confirms(&self, segment: &Segment, entry: TimeEntry) -> bool {
        segment.offsets().contains(&entry.offset)
            && self
                .first_batch(entry.offset..entry.offset + 1)
                .is_some_and(|(_, batch)| batch.max_timestamp == entry.timestamp)
    }
}
