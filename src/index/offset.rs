//! `.index`: the offset less the segment's base (i32), then a byte position (i32).
//!
//! The position is where one append to the log began. A follower or the cleaner appends many
//! batches at once, so the offset need not belong to the batch at the position.

use byteorder::{BigEndian, ByteOrder};

use super::{Index, IndexEntry};

pub type OffsetIndex<'a> = Index<'a, OffsetEntry>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OffsetEntry {
    pub offset: i64,
    pub position: usize,
}

impl IndexEntry for OffsetEntry {
    const SIZE: usize = 8;

    fn read(bytes: &[u8], base_offset: i64) -> Self {
        Self {
            offset: base_offset.saturating_add(BigEndian::read_i32(bytes).into()),
            position: BigEndian::read_u32(&bytes[4..]) as usize,
        }
    }

    fn write(&self, base_offset: i64, out: &mut Vec<u8>) {
        out.extend(((self.offset - base_offset) as i32).to_be_bytes());
        out.extend((self.position as u32).to_be_bytes());
    }
}

impl OffsetIndex<'_> {
    /// How many entries point before the byte `position`.
    pub fn count_before(&self, position: usize) -> usize {
        self.count_while(|entry| entry.position < position)
    }

    /// How many entries name an offset below `offset`.
    pub fn count_below(&self, offset: i64) -> usize {
        self.count_while(|entry| entry.offset < offset)
    }
}
