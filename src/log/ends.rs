//! The ages of segments, from their ends.

use std::ops::ControlFlow;

use super::gap::Gap;
use super::local_log::Log;
use super::names::FileKind;
use super::scan::{Depth, Event};
use super::segment::Segment;
use crate::index::TimeIndex;

impl Log {
    /// The timestamp of the segment's first visible record. `meet` is given the gaps on the way.
    pub fn first_timestamp(&self, segment: &Segment, mut meet: impl FnMut(Gap)) -> Option<i64> {
        let start = segment.base_offset().max(self.local_start_offset());
        let scan = self.scan(start..segment.offsets().end);
        let first = scan.run(|event| {
            match event {
                Event::Batch(batch) if batch.header.is_control() => {}
                Event::Batch(batch) => {
                    batch
                        .records
                        .iter()
                        .try_for_each(|first| ControlFlow::Break(first.timestamp))?;
                }
                Event::Gap(gap) => meet(gap),
            }
            ControlFlow::Continue(())
        });
        first.filter(|&timestamp| timestamp >= 0)
    }

    /// The segment's largest timestamp, by which retention goes. As in a broker, it comes from the
    /// last time entry and the batches after the last offset entry. With no time index to believe,
    /// the whole segment is read.
    pub fn largest_timestamp(&self, segment: &Segment, mut meet: impl FnMut(Gap)) -> Option<i64> {
        let file = segment.bytes_or_empty(FileKind::TimeIndex);
        let last_entry = TimeIndex::new(&file, segment.base_offset())
            .iter()
            .next_back();
        let (start, mut largest) = match last_entry.filter(|&e| self.confirms(segment, e)) {
            Some(entry) => (segment.locate(i64::MAX).next_offset, entry.timestamp),
            None => (segment.base_offset(), -1),
        };
        let scan = self.scan(start..segment.offsets().end);
        scan.depth(Depth::Batches).for_each(|event| match event {
            Event::Batch(batch) => largest = largest.max(batch.header.max_timestamp),
            Event::Gap(gap) => meet(gap),
        });
        (largest >= 0).then_some(largest)
    }
}
