//! Finds where a damaged stretch ends, without falling for a batch inside a record's value.
//!
//! The damaged batch's own length is used if it leads to a batch. Otherwise the search goes byte by
//! byte, and drops each run of batches that the bytes around it show to be part of a record.

mod runs;

use super::header::{
    LENGTH_AT, LOG_OVERHEAD, MAGIC_AT, MIN_LENGTH, V2_CHECKSUMMED_AT, V2_CRC_AT, V2_RECORDS_AT,
};
use super::{Bounds, Fault, Header, legacy};
use crate::util::Cursor;

/// A hole is at least a disk sector.
const SECTOR: usize = 512;
/// A batch that claims to be larger is not copied or checksummed without more evidence.
pub(super) const LARGE_BATCH: usize = 1 << 20;

impl Header {
    /// The header at the start of `bytes`, if a broker could have written it. Reads no CRC.
    pub fn plausible(bytes: &[u8]) -> Option<Self> {
        let header = Self::parse(bytes).ok()?;
        let framed = header.magic == 2 || legacy::is_well_formed(&header, bytes);
        (framed && header.has_sane_fields()).then_some(header)
    }
}

/// Searches one segment for the next batch after damage.
pub(super) struct Resync<'a> {
    data: &'a [u8],
    bounds: Bounds,
    /// How many more bytes may be checksummed in vain. It grows with each byte searched, which
    /// keeps the time linear when the damage is full of false headers.
    crc_budget: usize,
}

impl<'a> Resync<'a> {
    pub fn new(data: &'a [u8], bounds: Bounds) -> Self {
        let crc_budget = data.len().saturating_mul(4);
        Self {
            data,
            bounds,
            crc_budget,
        }
    }

    /// Where to try again after `fault` at `at`, and what the fault turns out to be.
    pub fn skip(&mut self, at: usize, next_offset: i64, fault: Fault) -> (usize, Fault) {
        let len = self.data.len();
        if self.first_nonzero(at) == len {
            return (len, Fault::ZeroTail);
        }
        let length = Cursor::at(self.data, at + LENGTH_AT).i32().unwrap_or(0);
        if let Some(message) = legacy::sized_by_fields(&self.data[at..])
            && message.length() != length
            && self.has_good_crc(at, &message)
        {
            return (at + message.size, Fault::Length(length));
        }
        let declared = (length >= MIN_LENGTH).then(|| at + LOG_OVERHEAD + length as usize);
        let end = match declared {
            Some(end) if end == len || self.is_boundary(end, next_offset) => {
                self.run_before(at, end, next_offset).unwrap_or(end)
            }
            _ => self.search(at, next_offset),
        };
        if let Some(true_end) = self.end_by_crc(at, end, next_offset) {
            let fault = match self.data[at + MAGIC_AT] {
                magic if declared == Some(true_end) => Fault::Magic(magic),
                _ => Fault::Length(length),
            };
            return (true_end, fault);
        }
        let fault = match fault {
            _ if end == len && self.is_torn(at, declared, &fault) => Fault::Torn,
            _ if self.is_hole(at, end) => Fault::Hole,
            Fault::Torn => Fault::Length(length),
            fault => fault,
        };
        (end, fault)
    }

    pub fn header_at(&self, at: usize) -> Option<Header> {
        Header::plausible(self.data.get(at..)?)
    }

    /// Whether the bytes at `at` start with `next_offset`, as the next batch would even if torn.
    #[inline]
    pub fn starts_with_offset(&self, at: usize, next_offset: i64) -> bool {
        Cursor::at(self.data, at).i64() == Some(next_offset)
    }

    /// The header at `at`, and the one that its length leads to.
    pub fn two_headers_at(&self, at: usize) -> Option<(Header, Header)> {
        let header = self.header_at(at)?;
        Some((header, self.header_at(at + header.size)?))
    }

    /// The first position in `from..to` with a plausible header.
    fn candidate(&self, from: usize, to: usize) -> Option<(usize, Header)> {
        self.find(from, to, |at| Some((at, self.header_at(at)?)))
    }

    /// Whether a batch seems to start at `at`, even one that is torn or has a wrong length itself.
    fn is_boundary(&self, at: usize, next_offset: i64) -> bool {
        let is_near = |header| is_near(&header, next_offset);
        self.header_at(at).is_some() || self.surviving_header(at, next_offset).is_some_and(is_near)
    }

    /// Tries `test` at each position in `from..to` that has a magic byte and a length.
    pub fn find<T>(&self, from: usize, to: usize, test: impl Fn(usize) -> Option<T>) -> Option<T> {
        let magics = self.data.get(MAGIC_AT..)?;
        let magics = &magics[..to.min(magics.len())];
        let mut at = from;
        loop {
            at += memchr::memchr3(0, 1, 2, magics.get(at..)?)?;
            if self.data[at + 8..at + 12] == [0; 4] {
                // No length is zero, so a run of zeros is passed at once.
                at = self.first_nonzero_before(at + 8, to.saturating_add(12)) - 11;
            } else if let Some(found) = test(at) {
                return Some(found);
            } else {
                at += 1;
            }
        }
    }

    /// The header of the damaged batch at `at`, if that much has survived.
    pub fn surviving_header(&self, at: usize, next_offset: i64) -> Option<Header> {
        Header::parse_fields(self.data.get(at..)?)
            .ok()
            .filter(|header| header.size >= 26 && header.has_sane_fields())
            .filter(|header| self.bounds.admit(header, next_offset))
    }

    /// Whether a large batch deserves a CRC: its length leads to a header or to the file's end, or
    /// the budget allows one.
    pub fn is_worth_checking(&mut self, at: usize, header: &Header) -> bool {
        self.leads_to_header_or_end(at, header) || self.has_good_crc(at, header)
    }

    fn leads_to_header_or_end(&self, at: usize, header: &Header) -> bool {
        let end = at + header.size;
        end == self.data.len() || self.header_at(end).is_some()
    }

    /// Compressed bytes are full of false headers, and in a large file each would cost a long CRC.
    fn is_noise(&self, at: usize, header: &Header, next_offset: i64) -> bool {
        header.size > LARGE_BATCH
            && !is_near(header, next_offset)
            && !self.leads_to_header_or_end(at, header)
    }

    /// Whether the CRC is good. Once the budget is spent, no batch counts as good.
    fn has_good_crc(&mut self, at: usize, header: &Header) -> bool {
        if header.size > self.crc_budget {
            return false;
        }
        let sound = header.check_crc(&self.data[at..at + header.size]).is_ok();
        if !sound {
            self.crc_budget -= header.size;
        }
        sound
    }

    /// Where the batch at `at` really ends, up to `bound`, if only its length or magic is wrong.
    fn end_by_crc(&mut self, at: usize, bound: usize, next_offset: i64) -> Option<usize> {
        let stored = Cursor::at(self.data, at + V2_CRC_AT).u32()?;
        let mut hashed = at + V2_CHECKSUMMED_AT;
        let mut from = at + V2_RECORDS_AT;
        let mut crc = 0;
        while from <= bound {
            let boundary = |at| self.is_boundary(at, next_offset).then_some(at);
            let end = self.find(from, bound, boundary).unwrap_or(bound);
            self.crc_budget = self.crc_budget.checked_sub((end - hashed) / 4)?;
            crc = crc32c::crc32c_append(crc, &self.data[hashed..end]);
            if crc == stored {
                return Some(end);
            }
            (hashed, from) = (end, end + 1);
        }
        None
    }

    /// Whether the last write stopped part way, before the file's end or before preallocated zeros.
    fn is_torn(&self, at: usize, declared: Option<usize>, fault: &Fault) -> bool {
        let len = self.data.len();
        let zeros_from = |from: usize| self.first_nonzero(from) == len;
        match declared {
            _ if zeros_from(at + MAGIC_AT) => true,
            None => false,
            Some(end) if end > len => {
                let sane = Header::parse_fields(&self.data[at..]).map(|h| h.has_sane_fields());
                *fault == Fault::Torn && sane != Ok(false)
            }
            // One zero proves nothing: it ends every record that has no headers.
            Some(end) if end < len => zeros_from(end - 2),
            Some(end) => end - at > SECTOR && zeros_from(end - SECTOR),
        }
    }

    /// Whether zeros have replaced the header at `at`, or a sector before `end`.
    fn is_hole(&self, at: usize, end: usize) -> bool {
        let is_zero = |bytes: &[u8]| bytes.iter().all(|&byte| byte == 0);
        self.first_nonzero_before(at, end) > at + MAGIC_AT
            || self.data[at..end].chunks_exact(SECTOR / 2).any(is_zero)
    }

    fn first_nonzero(&self, from: usize) -> usize {
        self.first_nonzero_before(from, self.data.len())
    }

    /// The first byte in `from..to` that is not zero, or else `to`, or the file's end if sooner.
    fn first_nonzero_before(&self, from: usize, to: usize) -> usize {
        let to = to.min(self.data.len());
        let written = to.min(self.bounds.zeros_from.unwrap_or(to));
        let bytes = self.data.get(from..written).unwrap_or_default();
        let (blocks, _) = bytes.as_chunks::<64>();
        let skipped = blocks.iter().take_while(|&block| *block == [0; 64]).count() * 64;
        let found = bytes[skipped..].iter().position(|&byte| byte != 0);
        found.map_or(to, |index| from + skipped + index)
    }
}

/// Whether `header` could share a segment with `next_offset`: offsets in one differ by an `i32`
/// at most.
fn is_near(header: &Header, next_offset: i64) -> bool {
    header.base_offset.saturating_sub(next_offset) <= i32::MAX.into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::writer::{Batch, Message};

    #[test]
    fn a_wild_header_in_the_damage_costs_no_crc() {
        let mut wild = Batch::of(1 << 50..(1 << 50) + 1).encode();
        wild[8..12].copy_from_slice(&(LARGE_BATCH as i32 + 1).to_be_bytes());
        let damage = [vec![0xff; 100], wild].concat();
        let real = Batch::new([Message::at(5).value(vec![b'x'; 2 * LARGE_BATCH])]).encode();
        let data = [&damage[..], &real].concat();
        let mut resync = Resync::new(&data, Bounds::default());
        let crc_budget = resync.crc_budget;
        assert_eq!(resync.search(0, 0), damage.len());
        assert!(resync.crc_budget >= crc_budget);
    }
}
