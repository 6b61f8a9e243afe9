//! Where a walk stands, and what one step of it finds.

use std::ops::Range;

use super::{Bounds, Fault, Header};

/// A point between two steps. Two walks from equal places take equal steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub position: usize,
    /// The lowest offset that can come next.
    pub next_offset: i64,
}

impl Place {
    pub fn start(bounds: &Bounds) -> Self {
        Self {
            position: 0,
            next_offset: bounds.base_offset,
        }
    }

    pub fn after(position: usize, header: &Header) -> Self {
        Self {
            position: position + header.size,
            next_offset: header.next_offset(),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Step {
    /// A batch with a good CRC and a believable offset.
    Batch(Header),
    Skipped(Skipped),
}

/// A damaged stretch: all the bytes between two good batches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skipped {
    pub bytes: Range<usize>,
    /// What is wrong at the start of the stretch.
    pub fault: Fault,
    /// The offsets that the stretch may have held. Empty if it cannot have held a whole batch.
    pub lost: Range<i64>,
    /// False if the stretch is plainly one data batch, so that no transaction can have ended in it.
    pub may_hold_marker: bool,
}

impl Skipped {
    /// A batch whose CRC is good but whose records do not decode.
    pub fn batch(position: usize, header: &Header, fault: Fault) -> Self {
        Self {
            bytes: position..position + header.size,
            fault,
            lost: header.base_offset..header.next_offset(),
            may_hold_marker: header.is_control(),
        }
    }
}
