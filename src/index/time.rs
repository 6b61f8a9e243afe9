//! `.timeindex`: a timestamp (i64), then the offset less the segment's base (i32).
//!
//! The timestamp is the segment's largest so far, and the offset is in the first batch to reach it.

use byteorder::{BigEndian, ByteOrder};

use super::{Index, IndexEntry};

pub type TimeIndex<'a> = Index<'a, TimeEntry>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeEntry {
    pub timestamp: i64,
    pub offset: i64,
}

impl IndexEntry for TimeEntry {
    const SIZE: usize = 12;

    fn read(bytes: &[u8], base_offset: i64) -> Self {
        Self {
            timestamp: BigEndian::read_i64(bytes),
            offset: base_offset.saturating_add(BigEndian::read_i32(&bytes[8..]).into()),
        }
    }

    fn write(&self, base_offset: i64, out: &mut Vec<u8>) {
        out.extend(self.timestamp.to_be_bytes());
        out.extend(((self.offset - base_offset) as i32).to_be_bytes());
    }
}

impl TimeIndex<'_> {
    /// How many entries name an offset below `offset`.
    pub fn count_below(&self, offset: i64) -> usize {
        self.count_while(|entry| entry.offset < offset)
    }

    /// The last entry older than `timestamp`: every record up to its batch is older too.
    pub fn last_before(&self, timestamp: i64) -> Option<TimeEntry> {
        let count = self.count_while(|entry| entry.timestamp < timestamp);
        self.get(count.checked_sub(1)?)
    }
}
