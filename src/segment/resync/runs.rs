//! Tells runs of real batches from those inside a record's value.

use std::ops::Range;

use super::Resync;
use crate::segment::Header;
use crate::segment::header::V2_RECORDS_AT;
use crate::segment::records::{read_headers, read_record};
use crate::util::Cursor;

/// How many bytes of a record's headers are read to guess whether some bytes are a record.
const MAX_GUESSED_HEADER_BYTES: usize = 4096;

/// No value is taken to be longer, so a run of this many bytes counts as real batches.
const LONGEST_VALUE: usize = 32 << 20;

/// Batches with good CRCs that follow each other.
struct BatchRun {
    start: usize,
    end: usize,
    base_offset: i64,
    next_offset: i64,
}

impl Resync<'_> {
    /// The first real batch after the damage at `at`, or the end of the file.
    pub fn search(&mut self, at: usize, next_offset: i64) -> usize {
        let len = self.data.len();
        let claimed = self.surviving_header(at, next_offset);
        let (from, is_exact) = claimed.map_or((at + 1, false), |h| self.past_records(at, &h));
        let mut found = self.next_run(from..len, next_offset);
        while let Some(run) = found {
            let is_inside = claimed.filter(|_| !is_exact).is_some_and(|header| {
                let goes_on = run.end == len && run.base_offset >= header.next_offset();
                // A run that belongs before the header shows that header to be noise.
                run.end < at + header.size && !goes_on && run.base_offset >= header.base_offset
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

    /// The first real batch between the damaged batch at `at` and `end`, where its length leads. A
    /// wrong length can lead to a later batch by chance.
    pub(super) fn run_before(&mut self, at: usize, end: usize, next_offset: i64) -> Option<usize> {
        let claimed = self.surviving_header(at, next_offset);
        let (from, least) = match claimed {
            // A legacy message ends with its value, so batches in that end exactly there too.
            Some(header) if header.magic < 2 => return None,
            Some(header) => (self.past_records(at, &header).0, header.next_offset()),
            None => (at + 1, next_offset),
        };
        let run = self.next_run(from..end, least)?;
        let leads_on = self.header_at(end).is_none_or(|next| {
            run.next_offset <= next.base_offset
                || (claimed.is_none() && !self.has_good_crc(end, &next))
        });
        // The length of a wrecked header is no reason to doubt a run that ends in more damage.
        (leads_on && (run.end == end || claimed.is_none())).then_some(run.start)
    }

    /// Where the well-formed records of the damaged batch at `at` end, and whether the batch is
    /// known to end there too.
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
        let goes_on = self.starts_with_offset(end, header.next_offset());
        let is_exact = end == at + header.size || goes_on;
        (end, is_exact || self.is_boundary(end, header.next_offset()))
    }

    /// The first run in `bytes` that is not part of a record.
    fn next_run(&mut self, bytes: Range<usize>, next_offset: i64) -> Option<BatchRun> {
        let (mut from, mut records_checked) = (bytes.start, bytes.start);
        loop {
            let (start, header) = self.candidate(from, bytes.end)?;
            self.crc_budget = self.crc_budget.saturating_add((start + 1 - from) * 4);
            from = start + 1;
            if !self.bounds.admit(&header, next_offset)
                || self.is_noise(start, &header, next_offset)
                || !self.has_good_crc(start, &header)
            {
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

    fn run_from(&mut self, start: usize, first: &Header, to: usize) -> BatchRun {
        let mut run = BatchRun {
            start,
            end: start + first.size,
            base_offset: first.base_offset,
            next_offset: first.next_offset(),
        };
        let mut claimed_next = first.next_offset();
        while run.end < to.min(start + LONGEST_VALUE)
            && let Some(header) = self.header_at(run.end)
            && self.has_good_crc(run.end, &header)
        {
            run.end += header.size;
            // Any one base offset may be corrupt, the first too. Unless two agree, take the least.
            let least = run.next_offset.saturating_add(header.span());
            run.next_offset = match header.base_offset == claimed_next {
                true => header.next_offset(),
                false => least.min(header.next_offset()),
            };
            claimed_next = header.next_offset();
        }
        run
    }

    /// Whether the run ends as only real batches do: with the file, or before its next offset.
    fn is_anchored(&self, run: &BatchRun) -> bool {
        run.end == self.data.len()
            || run.end - run.start >= LONGEST_VALUE
            || self.starts_with_offset(run.end, run.next_offset)
    }

    /// The end of a well-formed record that starts in `from..start` and holds `start..end`.
    fn enclosing_record(&self, from: usize, start: usize, end: usize) -> Option<usize> {
        let from = self.first_nonzero_before(from, start);
        // A record starts with a length of up to five bytes, and then zero for its attributes.
        let bytes = self.data.get(from..start)?;
        let zeros = memchr::memchr_iter(0, bytes).filter(|&zero| zero > 0 && bytes[zero - 1] != 0);
        let mut starts = zeros.flat_map(|zero| from + zero.saturating_sub(5)..from + zero);
        starts.find_map(|at| {
            let mut record = Cursor::at(self.data, at);
            let record_end = record.count()?.checked_add(record.position())?;
            let possible = (end..=self.data.len()).contains(&record_end) && record.u8()? == 0;
            (possible && self.is_record_at(at)).then_some(record_end)
        })
    }

    /// Whether a well-formed magic 2 record starts at `at`.
    fn is_record_at(&self, at: usize) -> bool {
        let mut record = Cursor::at(self.data, at);
        let mut fields = || {
            let end = record.count()?.checked_add(record.position())?;
            record.u8().filter(|&attributes| attributes == 0)?;
            let (_time, _offset) = (record.varlong()?, record.count()?);
            for _key_then_value in 0..2 {
                let length = record.varlong().filter(|&length| length >= -1)?;
                record.nullable(length)?;
            }
            let guessed = end.min(record.position() + MAX_GUESSED_HEADER_BYTES);
            read_headers(&mut record, guessed)?;
            Some(record.position() == end)
        };
        fields() == Some(true)
    }

    /// If the bytes around the run show that it is a record's value, where that value ends.
    fn end_as_value(&self, run: &BatchRun) -> Option<usize> {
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
        let before_headers = read_headers(&mut after, run.end + MAX_GUESSED_HEADER_BYTES).is_some()
            && {
                let at = after.position();
                at == self.data.len() || self.is_record_at(at) || self.header_at(at).is_some()
            };
        ((after_its_length || before_headers) && !self.starts_with_offset(run.end, run.next_offset))
            .then_some(run.end)
    }
}
