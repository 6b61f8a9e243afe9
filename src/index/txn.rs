//! `.txnindex`: one entry for each aborted transaction, kept with the segment of its marker.

use std::ops::Range;

use byteorder::{BigEndian, ByteOrder};

use super::{Index, IndexEntry};

pub type TxnIndex<'a> = Index<'a, AbortedTxn>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AbortedTxn {
    /// Always 0 so far.
    pub version: i16,
    pub producer_id: i64,
    pub first_offset: i64,
    /// The offset of the ABORT marker.
    pub last_offset: i64,
    pub last_stable_offset: i64,
}

impl AbortedTxn {
    /// Whether a broker could have written it for the segment that holds `offsets`.
    pub fn is_sound(&self, offsets: &Range<i64>) -> bool {
        self.version == 0
            && self.first_offset <= self.last_offset
            && offsets.contains(&self.last_offset)
    }
}

impl TxnIndex<'_> {
    /// The entries whose marker is at or after `offset`.
    pub fn marked_from(&self, offset: i64) -> impl Iterator<Item = AbortedTxn> {
        let first = self.count_while(|entry| entry.last_offset < offset);
        (first..self.len()).filter_map(|slot| self.get(slot))
    }
}

impl IndexEntry for AbortedTxn {
    const SIZE: usize = 34;

    fn read(bytes: &[u8], _base_offset: i64) -> Self {
        let field = |number: usize| BigEndian::read_i64(&bytes[2 + 8 * number..]);
        Self {
            version: BigEndian::read_i16(bytes),
            producer_id: field(0),
            first_offset: field(1),
            last_offset: field(2),
            last_stable_offset: field(3),
        }
    }

    fn write(&self, _base_offset: i64, out: &mut Vec<u8>) {
        out.extend(self.version.to_be_bytes());
        out.extend(self.producer_id.to_be_bytes());
        out.extend(self.first_offset.to_be_bytes());
        out.extend(self.last_offset.to_be_bytes());
        out.extend(self.last_stable_offset.to_be_bytes());
    }
}
