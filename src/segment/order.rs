//! Whether to believe a batch's base offset, which no CRC covers.
//!
//! A batch that follows on from the one before is right. One that jumps ahead follows either a gap
//! that the cleaner left or a corrupt field, and what comes after it tells which.

use super::Header;

/// What is known about a segment from outside its bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bounds {
    /// From the file's name: no offset is lower.
    pub base_offset: i64,
    /// The next segment's base offset: every offset is lower. `None` for the active segment.
    pub limit: Option<i64>,
    /// An offset that the log is known to have reached, from checkpoints and snapshots.
    pub reached: Option<i64>,
    /// Where the file's final hole starts, if it is sparse. Spares reading a preallocated tail.
    pub zeros_from: Option<usize>,
}

/// No real gap is this wide, but a base offset overwritten with noise nearly always is.
const WILDEST_GAP: i64 = 1 << 40;

/// The verdict on a batch that does not follow on from the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Jump {
    Believed,
    Refused,
    /// It or its successor is wrong, and nothing says which.
    RefusedWithSuccessor,
}

impl Bounds {
    /// Whether `batch` lies between `next_offset` and the next segment.
    pub fn admit(&self, batch: &Header, next_offset: i64) -> bool {
        next_offset <= batch.base_offset
            && batch.base_offset <= batch.last_offset
            && batch.last_offset < self.limit.unwrap_or(i64::MAX)
    }

    /// Whether the segment is known to end with `batch`.
    pub(super) fn end_with(&self, batch: &Header) -> bool {
        self.limit.or(self.reached) == Some(batch.next_offset())
    }

    /// Judges a jump by the segment's last batch. `gapless` says whether it is the only jump.
    pub(super) fn judge_last(
        &self,
        batch: &Header,
        next_offset: i64,
        gapless: impl FnOnce() -> bool,
    ) -> Jump {
        if self.limit.is_some() || self.reached > Some(batch.last_offset) {
            return Jump::Believed;
        }
        // Only a follower that is copying a compacted leader has gaps in its active segment.
        match is_wild(batch, next_offset)
            || (self.reached.is_some() && !batch.shows_compaction() && gapless())
        {
            true => Jump::Refused,
            false => Jump::Believed,
        }
    }
}

fn is_wild(batch: &Header, next_offset: i64) -> bool {
    batch.base_offset.saturating_sub(next_offset) >= WILDEST_GAP
}

/// Judges a jump by the batch after it and, if those two overlap, by where the `third` starts.
/// `likely_from` is above `next_offset` by what the damage before it seems to have held.
pub(super) fn judge(
    batch: &Header,
    next_offset: i64,
    likely_from: i64,
    successor: &Header,
    third: impl FnOnce() -> Option<i64>,
) -> Jump {
    let lead = successor.base_offset.saturating_sub(batch.next_offset());
    if is_wild(batch, next_offset) && !(0..WILDEST_GAP).contains(&lead) {
        return Jump::Refused;
    }
    if lead >= 0 || successor.base_offset < next_offset.saturating_add(batch.span()) {
        // They agree, or the successor is wrong wherever this batch belongs.
        return Jump::Believed;
    }
    let end_of_both = batch.next_offset().saturating_add(successor.span());
    match third() {
        Some(third) if third == successor.next_offset() || third < end_of_both => Jump::Refused,
        Some(third) if third == end_of_both => Jump::Believed,
        _ if successor.base_offset == likely_from.saturating_add(batch.span()) => Jump::Refused,
        _ => Jump::RefusedWithSuccessor,
    }
}
