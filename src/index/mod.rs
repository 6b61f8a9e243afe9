//! The bytes of `.index`, `.timeindex` and `.txnindex` files.
//!
//! None has a header or a checksum, so whatever one says is a hint to be checked against the log.

mod offset;
mod time;
mod txn;

use std::marker::PhantomData;

pub use offset::{OffsetEntry, OffsetIndex};
pub use time::{TimeEntry, TimeIndex};
pub use txn::{AbortedTxn, TxnIndex};

/// One fixed-size entry of an index.
pub trait IndexEntry: Sized {
    const SIZE: usize;

    /// Reads `SIZE` bytes. Offsets come out absolute.
    fn read(bytes: &[u8], base_offset: i64) -> Self;

    /// Appends `SIZE` bytes.
    fn write(&self, base_offset: i64, out: &mut Vec<u8>);
}

/// An index viewed in place, without its zero padding.
#[derive(Clone, Copy, Debug)]
pub struct Index<'a, E> {
    bytes: &'a [u8],
    base_offset: i64,
    entry: PhantomData<E>,
}

impl<'a, E: IndexEntry> Index<'a, E> {
    pub fn new(file: &'a [u8], base_offset: i64) -> Self {
        // An active index is 10 MiB of mostly padding: search for its start instead of reading it.
        let is_written = |slot: usize| file[slot * E::SIZE..][..E::SIZE].iter().any(|&b| b != 0);
        let slots = file.len() / E::SIZE;
        let count = match slots {
            0 => 0,
            _ if is_written(slots - 1) => slots,
            _ => partition_point(slots, |slot| slot == 0 || is_written(slot)),
        };
        let count = if count == 1 && !is_written(0) {
            0
        } else {
            count
        };
        Self {
            bytes: &file[..count * E::SIZE],
            base_offset,
            entry: PhantomData,
        }
    }

    pub fn len(&self) -> usize {
        self.bytes.len() / E::SIZE
    }

    pub fn get(&self, slot: usize) -> Option<E> {
        let bytes = self.bytes.chunks_exact(E::SIZE).nth(slot)?;
        Some(E::read(bytes, self.base_offset))
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = E> + use<'a, E> {
        let base_offset = self.base_offset;
        let entries = self.bytes.chunks_exact(E::SIZE);
        entries.map(move |bytes| E::read(bytes, base_offset))
    }

    /// How many entries come before the first for which `is_before` fails, by binary search.
    fn count_while(&self, is_before: impl Fn(E) -> bool) -> usize {
        partition_point(self.len(), |slot| self.get(slot).is_some_and(&is_before))
    }
}

fn partition_point(len: usize, is_before: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (0, len);
    while low < high {
        let middle = low + (high - low) / 2;
        if is_before(middle) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    low
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn searches_agree_with_a_linear_scan_whatever_the_padding() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (mut entries, mut file) = (Vec::new(), Vec::new());
            let (mut offset, mut position) = (500, 0);
            for _ in 0..rng.usize(..40) {
                offset += rng.i64(1..9);
                position += rng.usize(1..9000);
                entries.push(OffsetEntry { offset, position });
                file.extend((offset as u32 - 500).to_be_bytes());
                file.extend((position as u32).to_be_bytes());
            }
            file.resize(file.len() + rng.usize(..100), 0);
            let index = OffsetIndex::new(&file, 500);
            assert_eq!(index.iter().collect::<Vec<_>>(), entries);
            for target in 499..offset + 2 {
                let below = entries.iter().filter(|e| e.offset < target).count();
                assert_eq!(index.count_below(target), below);
            }
        }
    }

    #[test]
    fn a_time_entry_of_zeros_counts_when_others_follow() {
        let mut file = vec![0; 36];
        (file[19], file[23]) = (7, 3);
        let entries: Vec<_> = TimeIndex::new(&file, 10).iter().collect();
        let entry = |timestamp, offset| TimeEntry { timestamp, offset };
        assert_eq!(entries, [entry(0, 10), entry(7, 13)]);
    }
}
