//! A stretch of a segment that gave no records, and what was lost with it.

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

use crate::segment::Fault;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    pub path: PathBuf,
    pub bytes: Range<usize>,
    pub fault: Fault,
    /// The offsets that it may have held: those between the good batches on either side.
    pub lost: Range<i64>,
    /// Whether a transaction may have ended in it.
    pub may_hold_marker: bool,
}

impl Damage {
    /// Whether a killed broker leaves this: zeros or an unfinished write, with nothing lost.
    pub fn is_harmless(&self) -> bool {
        matches!(self.fault, Fault::ZeroTail | Fault::Torn) && self.lost.is_empty()
    }

    /// The cause and the cost.
    pub fn summary(&self) -> String {
        let (fault, offsets) = (&self.fault, describe_offsets(&self.lost));
        match fault {
            Fault::Overlap(_) => format!("{fault}; they are skipped"),
            Fault::Torn if self.lost.is_empty() => {
                format!("{fault}; nothing shows that this write was acknowledged")
            }
            _ if self.lost.is_empty() => format!("{fault}; no offsets are lost"),
            Fault::OverLimit(_) | Fault::Unreadable(_) => format!("{fault}; skipped {offsets}"),
            _ => format!("{fault}; lost {offsets}"),
        }
    }

    pub(super) fn touches(&self, offsets: &Range<i64>) -> bool {
        match self.lost.is_empty() {
            true => offsets.contains(&self.lost.start),
            false => self.lost.start < offsets.end && offsets.start < self.lost.end,
        }
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (path, position) = (self.path.display(), self.bytes.start);
        write!(f, "{path}: byte {position}: {}", self.summary())
    }
}

/// `offset 7`, or `offsets 7 to 9` with both ends included.
pub fn describe_offsets(offsets: &Range<i64>) -> String {
    match offsets.end.saturating_sub(1) {
        last if last <= offsets.start => format!("offset {}", offsets.start),
        last => format!("offsets {} to {last}", offsets.start),
    }
}
