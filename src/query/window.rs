//! `--since` and `--until`: records by their own timestamps, in whatever order they were written.

use std::ops::Range;

use serde::Serialize;

use crate::log::{Gap, Isolation, Log};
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
    /// read. Returns the gaps among them, any of which may have held records in the window.
    pub fn skip_older(
        &self,
        log: &Log,
        offsets: &mut Range<i64>,
        isolation: Isolation,
    ) -> Vec<Gap> {
        // Records without a timestamp are read, so that the user can be told of them.
        let is_dated = |(_, first): (_, Header)| first.max_timestamp != NO_TIMESTAMP;
        let Some(since) = self.since else {
            return Vec::new();
        };
        if !log.first_batch(offsets.clone()).is_some_and(is_dated) {
            return Vec::new();
        }
        let mut first = log.offset_for_time(since, isolation);
        let skipped = offsets.start..first.offset.unwrap_or(i64::MAX).min(offsets.end);
        offsets.start = offsets.start.max(skipped.end);
        first
            .gaps
            .retain(|gap| gap.offsets.start < skipped.end && gap.offsets.end >= skipped.start);
        first.gaps
    }
}
