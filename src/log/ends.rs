//! What the ends of segments and the headers of batches tell, without decoding whole logs.

use std::ops::{ControlFlow, Range};

use super::scan::stop_if;
use super::{ALL_OFFSETS, Depth, Event, FileKind, Log, Segment};
use crate::index::TimeIndex;

/// In milliseconds; `None` where no record has a timestamp.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TimeRange {
    /// Of the first visible record.
    pub first: Option<i64>,
    /// The largest, by which retention goes.
    pub newest: Option<i64>,
}

impl Segment {
    pub fn has(&self, kind: FileKind) -> bool {
        self.path_of(kind).is_some()
    }
}

impl Log {
    pub fn time_range(&self, segment: &Segment) -> TimeRange {
        TimeRange {
            first: self.first_timestamp(segment),
            newest: self.newest_timestamp(segment),
        }
    }

    fn first_timestamp(&self, segment: &Segment) -> Option<i64> {
        let start = segment.base_offset().max(self.local_start_offset());
        let scan = self.scan(start..segment.limit().unwrap_or(i64::MAX));
        let first = scan.run(|event| match event {
            Event::Batch(batch) if !batch.header.is_control() => {
                match batch.records.iter().next() {
                    Some(record) => ControlFlow::Break(record.timestamp),
                    None => ControlFlow::Continue(()),
                }
            }
            _ => ControlFlow::Continue(()),
        });
        first.filter(|&timestamp| timestamp >= 0)
    }

    /// From the last time entry and the batches after the last offset entry, as in a broker. With
    /// no time index to believe, the whole segment is read.
    fn newest_timestamp(&self, segment: &Segment) -> Option<i64> {
        let file = segment.hint(FileKind::TimeIndex);
        let last_entry = TimeIndex::new(&file, segment.base_offset())
            .iter()
            .next_back();
        let (start, mut newest) = match last_entry.filter(|&e| self.bears_out(segment, e)) {
            Some(entry) => (segment.locate(i64::MAX).next_offset, entry.timestamp),
            None => (segment.base_offset(), -1),
        };
        let scan = self.scan(start..segment.limit().unwrap_or(i64::MAX));
        scan.depth(Depth::Batches).run(|event| {
            if let Event::Batch(batch) = event {
                newest = newest.max(batch.header.max_timestamp);
            }
            ControlFlow::<()>::Continue(())
        });
        (newest >= 0).then_some(newest)
    }

    /// Whether the cleaner has been here, so that a gap in the offsets is no sign of loss. Reads
    /// up to the first trace of it, and the whole log if there is none.
    pub fn shows_compaction(&self) -> bool {
        *self
            .shows_compaction
            .get_or_init(|| self.checkpoints.first_dirty.is_some() || self.has_cleaned_batches())
    }

    fn has_cleaned_batches(&self) -> bool {
        /// Whole batches can go missing too, but hardly in this many places inside segments.
        const TELLING_GAPS: usize = 4;
        let (mut next_offset, mut gaps) = (0, 0);
        let found = self
            .scan(ALL_OFFSETS)
            .depth(Depth::Batches)
            .run(|event| match event {
                Event::Batch(batch) => {
                    let gap =
                        next_offset.max(batch.segment.base_offset())..batch.header.base_offset;
                    gaps += usize::from(!gap.is_empty() && !self.was_salvaged(&gap));
                    next_offset = batch.header.next_offset();
                    stop_if(gaps >= TELLING_GAPS || batch.header.shows_compaction())
                }
                Event::Damage(damage) => {
                    next_offset = damage.lost.end;
                    ControlFlow::Continue(())
                }
            });
        found.is_some()
    }

    /// Whether `salvage` dropped any of these offsets.
    pub fn was_salvaged(&self, gap: &Range<i64>) -> bool {
        let mut dropped = self.checkpoints.salvaged.iter();
        dropped.any(|lost| lost.start < gap.end && gap.start < lost.end)
    }
}
