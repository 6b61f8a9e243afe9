//! `--since` and `--until`: records by their own timestamps, in whatever order they were written.

use std::ops::{ControlFlow, Range};

use serde::Serialize;

use crate::log::{Depth, Event, Gap, Isolation, Log};
use crate::segment::Header;

/// The timestamp of a magic 0 record, or of one whose producer set none.
pub const NO_TIMESTAMP: i64 = -1;

/// The times from `since` up to, and not including, `until`, in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct TimeWindow {
    pub since: Option<i64>,
    pub until: Option<i64>,
}

impl TimeWindow {
    /// Whether it leaves any record out.
    #[inline]
    pub fn is_set(&self) -> bool {
        self.since.is_some() || self.until.is_some()
    }

    /// A record without a timestamp lies in no window that is set.
    #[inline]
    pub fn contains(&self, timestamp: i64) -> bool {
        !self.is_set()
            || (timestamp != NO_TIMESTAMP
                && self.since.is_none_or(|since| timestamp >= since)
                && self.until.is_none_or(|until| timestamp < until))
    }

    /// Whether the header proves that all of a batch's records are too old. It cannot prove them
    /// too new, since it has the largest timestamp and not the smallest.
    #[inline]
    pub fn excludes_batch(&self, header: &Header) -> bool {
        let newest = header.max_timestamp;
        newest != NO_TIMESTAMP && self.since.is_some_and(|since| newest < since)
    }

    /// Moves the start of `offsets` past the records that are all too old, so that they need not be
    /// decoded. Returns the gaps among them, any of which may have held records in the window.
    pub fn skip_older(
        &self,
        log: &Log,
        offsets: &mut Range<i64>,
        isolation: Isolation,
    ) -> Vec<Gap> {
        let Some(since) = self.since else {
            return Vec::new();
        };
        let mut first = log.offset_for_time(since, isolation);
        let mut skipped = offsets.start..first.offset.unwrap_or(i64::MAX).min(offsets.end);
        if let Some(undated) = first_undated(log, skipped.clone()) {
            skipped.end = undated.max(skipped.start);
        }
        offsets.start = offsets.start.max(skipped.end);
        first
            .gaps
            .retain(|gap| gap.offsets.start < skipped.end && gap.offsets.end >= skipped.start);
        first.gaps
    }
}

/// Where the first batch starts whose header has no timestamp. Its records may still have one, and
/// otherwise the user is told of them. A time index shows nothing of such a batch.
fn first_undated(log: &Log, offsets: Range<i64>) -> Option<i64> {
    let scan = log.scan(offsets).depth(Depth::Batches);
    scan.run(|event| match event {
        Event::Batch(batch) if batch.header.max_timestamp == NO_TIMESTAMP => {
            ControlFlow::Break(batch.header.base_offset)
        }
        _ => ControlFlow::Continue(()),
    })
}
