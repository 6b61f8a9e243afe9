//! The limits on a segment's offsets that come from outside the segment.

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

impl Bounds {
    /// Whether `batch` lies between `next_offset` and the next segment.
    pub fn admit(&self, batch: &Header, next_offset: i64) -> bool {
        next_offset <= batch.base_offset
            && batch.base_offset <= batch.last_offset
            && batch.last_offset < self.limit.unwrap_or(i64::MAX)
    }
}
