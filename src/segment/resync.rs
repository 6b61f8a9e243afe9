//! Finds where a damaged stretch ends, without falling for a batch inside a record's value.
//!
//! The damaged batch's own length is used if it leads to a batch. Otherwise the search goes byte by
//! byte, and drops each run of batches that the bytes around it show to be part of a record.

use std::ops::Range;

use super::header::{LOG_OVERHEAD, MAGIC_AT, V2_CRC_AT, V2_RECORDS_AT, V2_SEALED_AT};
use super::records::{read_headers, read_record};
use super::{Bounds, Cursor, Fault, Header, legacy};

/// A hole is at least a disk sector.
const SECTOR: usize = 512;
/// Headers beyond these many bytes are not followed when guessing whether bytes are a record.
const HEADERS_GUESSED: usize = 4096;

/// A run this long is taken to be real without reading on.
const LONGEST_VALUE: usize = 32 << 20;

/// The searches of one walk.
pub(super) struct Resync<'a> {
    data: &'a [u8],
    bounds: Bounds,
    /// Bytes that may still go through a CRC in vain. It grows with each byte searched, which keeps
    /// the time linear when the damage is full of false headers.
    allowance: usize,
}

/// Batches with good CRCs that follow each other.
struct Run {
    start: usize,
    end: usize,
    base_offset: i64,
    next_offset: i64,
}

impl<'a> Resync<'a> {
    pub fn new(data: &'a [u8], bounds: Bounds) -> Self {
        let allowance = data.len().saturating_mul(4);
        Self {
            data,
            bounds,
            allowance,
        }
    }

    /// Where to try again after `fault` at `at`, and what the fault turns out to be.
    pub fn skip(&mut self, at: usize, next_offset: i64, fault: Fault) -> (usize, Fault) {
        let len = self.data.len();
        if self.first_nonzero(at) == len {
            return (len, Fault::ZeroTail);
        }
        let length = Cursor::at(self.data, at + 8).i32().unwrap_or(0);
        if let Some(message) = legacy::sized_by_fields(&self.data[at..])
            && message.length() != length
            && self.is_sound(at, &message)
        {
            return (at + message.size, Fault::Length(length));
        }
        let declared = (length >= 14).then(|| at + LOG_OVERHEAD + length as usize);
        let end = match declared {
            Some(end) if end == len || self.header_at(end).is_some() => {
                self.run_before(at, end, next_offset).unwrap_or(end)
            }
            _ => self.search(at, next_offset),
        };
        if let Some(true_end) = self.end_by_crc(at, end) {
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

    /// The first position in `from..to` with a plausible header.
    pub fn candidate(&self, from: usize, to: usize) -> Option<(usize, Header)> {
        let mut at = from;
        while at < to {
            let start = self.data.get(at..)?.first_chunk::<{ MAGIC_AT + 1 }>()?;
            if start[MAGIC_AT] <= 2 {
                if start[8..12] == [0; 4] {
                    // No length is zero, so a run of zeros is passed at once.
                    at = self.first_nonzero_before(at + 8, to.saturating_add(12)) - 11;
                    continue;
                }
                if let Some(header) = self.header_at(at) {
                    return Some((at, header));
                }
            }
            at += 1;
        }
        None
    }

    /// The first real batch after the damage at `at`, or the end of the file.
    pub fn search(&mut self, at: usize, next_offset: i64) -> usize {
        let len = self.data.len();
        let claimed = self.claim(at, next_offset);
        let (from, is_exact) = claimed.map_or((at + 1, false), |h| self.past_records(at, &h));
        let mut found = self.next_run(from..len, next_offset);
        while let Some(run) = found {
            let is_inside = claimed.filter(|_| !is_exact).is_some_and(|header| {
                let goes_on = run.end == len && run.base_offset == header.next_offset();
                run.end < at + header.size && !goes_on
            });
            if !is_inside && self.is_anchored(&run) {
                return run.start;
            }
            // The run ends in more damage, or in the rest of the record that holds it.
            found = self.next_run(run.end..len, next_offset);
            let is_contradicted = found.as_ref().is_some_and(|later| {
                later.base_offset < run.next_offset
                    && (self.is_anchored(later) || later.end - later.start > run.end - run.start)
            });
            if !is_inside && !is_contradicted {
                return run.start;
            }
        }
        len
    }

    /// Where real batches start before `end`, if a wrong length has led there by chance.
    fn run_before(&mut self, at: usize, end: usize, next_offset: i64) -> Option<usize> {
        let (from, least) = match self.claim(at, next_offset) {
            // A legacy message ends with its value, so batches in that end exactly there too.
            Some(header) if header.magic < 2 => return None,
            Some(header) => (self.past_records(at, &header).0, header.next_offset()),
            None => (at + 1, next_offset),
        };
        let run = self.next_run(from..end, least)?;
        let leads_on = self
            .header_at(end)
            .is_none_or(|next| run.next_offset <= next.base_offset);
        (run.end == end && leads_on).then_some(run.start)
    }

    /// What the damaged batch at `at` says of itself, if its header has survived.
    pub fn claim(&self, at: usize, next_offset: i64) -> Option<Header> {
        Header::parse_fields(self.data.get(at..)?)
            .ok()
            .filter(|header| header.size >= 26 && header.has_sane_fields())
            .filter(|header| self.bounds.admit(header, next_offset))
    }

    /// The end of those of the damaged batch's records that are well formed, and whether all are.
    fn past_records(&self, at: usize, header: &Header) -> (usize, bool) {
        if header.magic < 2 || header.is_compressed() {
            return (at + 1, false);
        }
        let mut end = at + 1;
        let mut record = Cursor::at(self.data, at + V2_RECORDS_AT);
        for _ in 0..header.count {
            if read_record(&mut record).is_none() {
                return (end, false);
            }
            end = record.position();
        }
        // The count may be the damaged field, so something must follow where the records end.
        let goes_on = Cursor::at(self.data, end).i64() == Some(header.next_offset());
        (
            end,
            end == at + header.size || goes_on || self.claim(end, header.next_offset()).is_some(),
        )
    }

    /// The first run in `bytes` that is not part of a record.
    fn next_run(&mut self, bytes: Range<usize>, next_offset: i64) -> Option<Run> {
        let (mut from, mut records_checked) = (bytes.start, bytes.start);
        loop {
            let (start, header) = self.candidate(from, bytes.end)?;
            self.allowance = self.allowance.saturating_add((start + 1 - from) * 4);
            from = start + 1;
            if !self.bounds.admit(&header, next_offset) || !self.is_sound(start, &header) {
                continue;
            }
            let enclosing = self.enclosing_record(records_checked, start, start + header.size);
            records_checked = start;
            if let Some(end) = enclosing {
                (from, records_checked) = (end, end);
                continue;
            }
            let run = self.run_from(start, &header, bytes.end);
            match self.end_as_value(&run) {
                Some(end) => from = end,
                None => return Some(run),
            }
        }
    }

    /// Whether a large batch deserves a CRC: its length leads somewhere, or there is time to spare.
    pub fn is_worth_checking(&mut self, at: usize, header: &Header) -> bool {
        let end = at + header.size;
        end == self.data.len() || self.header_at(end).is_some() || self.is_sound(at, header)
    }

    fn is_sound(&mut self, at: usize, header: &Header) -> bool {
        if header.size > self.allowance {
            return false;
        }
        let sound = header.check_crc(&self.data[at..at + header.size]).is_ok();
        if !sound {
            self.allowance -= header.size;
        }
        sound
    }

    fn run_from(&mut self, start: usize, first: &Header, to: usize) -> Run {
        let mut run = Run {
            start,
            end: start + first.size,
            base_offset: first.base_offset,
            next_offset: first.next_offset(),
        };
        while run.end < to.min(start + LONGEST_VALUE)
            && let Some(header) = self.header_at(run.end)
            && self.is_sound(run.end, &header)
        {
            run.end += header.size;
            // Spans are summed because any one base offset may be corrupt.
            run.next_offset = run.next_offset.saturating_add(header.span());
        }
        run
    }

    /// Whether the run ends as only real batches do: with the file, or at a header that goes on.
    fn is_anchored(&self, run: &Run) -> bool {
        run.end == self.data.len()
            || run.end - run.start >= LONGEST_VALUE
            || Cursor::at(self.data, run.end).i64() == Some(run.next_offset)
    }

    /// The end of a well-formed record that starts in `from..start` and holds `start..end`.
    fn enclosing_record(&self, from: usize, start: usize, end: usize) -> Option<usize> {
        let from = self.first_nonzero_before(from, start);
        (from..start).find_map(|at| {
            let mut record = Cursor::at(self.data, at);
            let record_end = record.count()?.checked_add(record.position())?;
            let possible = (end..=self.data.len()).contains(&record_end) && record.u8()? == 0;
            (possible && self.record_at(at)).then_some(record_end)
        })
    }

    fn record_at(&self, at: usize) -> bool {
        let mut record = Cursor::at(self.data, at);
        let mut fields = || {
            let end = record.count()?.checked_add(record.position())?;
            record.u8().filter(|&attributes| attributes == 0)?;
            let (_time, _offset) = (record.varlong()?, record.count()?);
            for _key_then_value in 0..2 {
                let length = record.varlong().filter(|&length| length >= -1)?;
                record.nullable(length)?;
            }
            let guessed = end.min(record.position() + HEADERS_GUESSED);
            read_headers(&mut record, guessed)?;
            Some(record.position() == end)
        };
        fields() == Some(true)
    }

    /// Where the value ends, if the bytes on either side of the run show that it is one.
    fn end_as_value(&self, run: &Run) -> Option<usize> {
        // In magic 0 and 1 nothing follows the value, so the run goes on into real messages.
        let length = run.start.checked_sub(4);
        let length = length.and_then(|at| Cursor::at(self.data, at).u32());
        let value_end = run.start + length.unwrap_or(0) as usize;
        if (run.start + 1..=run.end).contains(&value_end) {
            let mut at = run.start;
            while at < value_end {
                at += self.header_at(at)?.size;
            }
            if at == value_end {
                return Some(at);
            }
        }
        let after_its_length = (run.start.saturating_sub(5)..run.start).any(|at| {
            let mut length = Cursor::at(self.data, at);
            length.count() == Some(run.end - run.start) && length.position() == run.start
        });
        let mut after = Cursor::at(self.data, run.end);
        let before_headers = read_headers(&mut after, run.end + HEADERS_GUESSED).is_some() && {
            let at = after.position();
            at == self.data.len() || self.record_at(at) || self.header_at(at).is_some()
        };
        (after_its_length || before_headers).then_some(run.end)
    }

    /// Where the batch at `at` really ends, up to `bound`, if only its length or magic is wrong.
    fn end_by_crc(&mut self, at: usize, bound: usize) -> Option<usize> {
        let stored = Cursor::at(self.data, at + V2_CRC_AT).u32()?;
        let mut hashed = at + V2_SEALED_AT;
        let mut from = at + V2_RECORDS_AT;
        let mut crc = 0;
        while from <= bound {
            let end = self.candidate(from, bound).map_or(bound, |(at, _)| at);
            self.allowance = self.allowance.checked_sub((end - hashed) / 4)?;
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
