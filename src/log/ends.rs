//! The ages of segments, from their ends.

use std::ops::ControlFlow;

use super::{Depth, Event, FileKind, Log, Segment};
use crate::index::TimeIndex;

/// In milliseconds; `None` where no record has a timestamp.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TimeRange {
    /// Of the first visible record.
    pub first: Option<i64>,
    /// The largest, by which retention goes.
    pub newest: Option<i64>,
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
}
