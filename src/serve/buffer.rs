//! Memory for answers, which is used again.
//!
//! The allocator gives a megabyte back to the kernel as soon as it is free. Getting it anew for each
//! fetch would cost more than reading and sending the records.

use std::ops::{Deref, DerefMut, RangeInclusive};

use parking_lot::Mutex;

const MOST_SPARE: usize = 8;
/// The allocator keeps smaller ones by itself, and a larger one is for a rare, huge batch.
const WORTH_KEEPING: RangeInclusive<usize> = 64 << 10..=8 << 20;

static SPARE: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

/// Bytes whose memory goes to a later buffer when they are dropped.
#[derive(Default)]
pub struct Buffer(Vec<u8>);

impl Buffer {
    /// An empty one, with an earlier one's memory if there is any.
    pub fn reused() -> Self {
        Self(SPARE.lock().pop().unwrap_or_default())
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if WORTH_KEEPING.contains(&self.0.capacity()) {
            let mut spare = SPARE.lock();
            if spare.len() < MOST_SPARE {
                self.0.clear();
                spare.push(std::mem::take(&mut self.0));
            }
        }
    }
}

impl Deref for Buffer {
    type Target = Vec<u8>;

    fn deref(&self) -> &Vec<u8> {
        &self.0
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut Vec<u8> {
        &mut self.0
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
