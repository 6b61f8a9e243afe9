//! Holds a segment's `.index` and `.timeindex` to what is true for every writer.
//!
//! Spacing proves nothing, and an entry need not name the batch at its position, so the files are
//! never compared with a rebuild.

use std::ops::Range;

use crate::audit::startup::Recovery;
use crate::diagnostic::{BrokerAction, Code, Diagnostic, Severity};
use crate::index::{Index, IndexEntry, OffsetEntry, TimeEntry};
use crate::log::{Damage, FileKind, Segment};
use crate::segment::Header;
use crate::storage::{Bytes, Location};

pub(super) struct IndexCheck {
    log_file: Location,
    offsets: IndexReader<OffsetEntry>,
    times: IndexReader<TimeEntry>,
    recovery: Recovery,
    is_active: bool,
    /// The offset after the last batch or damage.
    next_offset: i64,
    newest: i64,
    is_damaged: bool,

    findings: Vec<Diagnostic>,
}

/// An index file, gone through in step with the log.
struct IndexReader<E> {
    path: Option<Location>,
    file: Bytes,
    base_offset: i64,
    len: usize,
    slot: usize,
    next: Option<E>,
    previous: Option<E>,
    /// The first bad entry's slot and what is wrong with it, and how many are bad.
    bad: Option<(usize, String, u64)>,
}

impl<E: IndexEntry + Copy> IndexReader<E> {
    fn open(segment: &Segment, kind: FileKind, findings: &mut Vec<Diagnostic>) -> Self {
        let path = segment.path_of(kind);
        let file = segment.bytes(kind).unwrap_or_else(|error| {
            let path = path.as_ref().unwrap_or(segment.path());
            findings.push(Diagnostic::unreadable(Severity::Warning, path, &error));
            Bytes::default()
        });
        let base_offset = segment.base_offset();
        let index = Index::<E>::new(&file, base_offset);
        let (len, next) = (index.len(), index.get(0));
        Self {
            path,
            file,
            base_offset,
            len,
            slot: 0,
            next,
            previous: None,
            bad: None,
        }
    }

    /// Takes the next entry if it is `due`, along with the one before it.
    #[inline]
    fn pop_if(&mut self, due: impl FnOnce(&E) -> bool) -> Option<(E, Option<E>)> {
        let entry = self.next.filter(due)?;
        self.slot += 1;
        let bytes = self
            .file
            .get(self.slot * E::SIZE..)
            .filter(|_| self.slot < self.len);
        self.next = bytes.map(|bytes| E::read(bytes, self.base_offset));
        Some((entry, self.previous.replace(entry)))
    }

    /// Blames the entry taken last.
    #[cold]
    fn blame(&mut self, why: String) {
        self.bad
            .get_or_insert((self.slot.saturating_sub(1), why, 0))
            .2 += 1;
    }

    fn finding(&self, code: Code, recovery: Recovery, is_active: bool) -> Option<Diagnostic> {
        let path = self.path.as_deref()?;
        let spare = self.len * E::SIZE..self.file.len();
        let Some((slot, why, bad)) = &self.bad else {
            let is_stray = recovery == Recovery::BelievesIndexes && !spare.is_empty();
            let message =
                "it has zeros or a partial entry at its end, though its segment was closed";
            let finding = Diagnostic::warning(Code::UntrimmedIndex, path, message);
            return is_stray.then(|| finding.bytes(spare));
        };
        let message = format!(
            "{bad} of {} entries contradict the log; the first {why}",
            self.len
        );
        let finding = Diagnostic::error(code, path, message);
        let mut finding = finding.bytes(slot * E::SIZE..(slot + 1) * E::SIZE);
        if recovery == Recovery::BelievesIndexes {
            let effect = "starts and believes it, so some seeks fail or skip records";
            return Some(finding.broker(BrokerAction::Starts, effect));
        }
        // Truncation leaves stale entries in an index that is still in use.
        if is_active || !spare.is_empty() {
            finding.severity = Severity::Warning;
        }
        Some(
            finding
                .broker(BrokerAction::Starts, "rebuilds it")
                .remedy("Nothing."),
        )
    }
}

impl IndexCheck {
    pub fn new(segment: &Segment, recovery: Recovery) -> Self {
        let mut findings = Vec::new();
        Self {
            log_file: segment.path().clone(),
            offsets: IndexReader::open(segment, FileKind::Index, &mut findings),
            times: IndexReader::open(segment, FileKind::TimeIndex, &mut findings),
            recovery,
            is_active: segment.limit().is_none(),
            next_offset: segment.base_offset(),
            newest: -1,
            is_damaged: false,

            findings,
        }
    }

    #[inline]
    pub fn batch(&mut self, start: usize, header: &Header) {
        while let Some((entry, previous)) =
            self.offsets.pop_if(|e| e.position < start + header.size)
        {
            let OffsetEntry { offset, position } = entry;
            if position != start {
                self.offsets
                    .blame(format!("points at byte {position}, where no batch starts"));
            } else if offset < self.next_offset {
                self.offsets.blame(format!(
                    "puts offset {offset} at byte {position}, which is past it"
                ));
            } else if previous.is_some_and(|p| p.offset >= offset || p.position >= position) {
                self.offsets
                    .blame(format!("has offset {offset}, which is out of order"));
            }
        }
        while let Some((entry, previous)) = self.times.pop_if(|e| e.offset <= header.last_offset) {
            let TimeEntry { timestamp, offset } = entry;

            if timestamp < self.newest {
                self.times.blame(format!(
                    "puts time {timestamp} at offset {offset}, after a later time"
                ));
            } else if offset < self.next_offset
                || previous.is_some_and(|p| p.timestamp >= timestamp)
            {
                self.times.blame(format!(
                    "has time {timestamp} and offset {offset}, out of order"
                ));
            }
        }
        self.next_offset = header.next_offset();
        self.newest = self.newest.max(header.max_timestamp);
    }

    /// Entries for what was lost are not the index's fault.
    pub fn damage(&mut self, damage: &Damage, lost: &Range<i64>) {
        if !damage.is_harmless(lost) {
            while self
                .offsets
                .pop_if(|e| e.position < damage.bytes.end)
                .is_some()
            {}
            while self.times.pop_if(|entry| entry.offset < lost.end).is_some() {}
            self.next_offset = lost.end;
            self.is_damaged = true;
        }
    }

    pub fn finish(mut self) -> Vec<Diagnostic> {
        if !self.is_damaged {
            self.check_ends();
        }

        let (recovery, is_active) = (self.recovery, self.is_active);
        self.findings
            .extend(self.offsets.finding(Code::BadIndex, recovery, is_active));
        let of_times = self.times.finding(Code::BadTimeIndex, recovery, is_active);
        let of_times = self.wrong_date(of_times).or_else(|| self.missing_index());
        self.findings.extend(of_times);
        self.findings
    }

    /// A broker dates a segment by the last slot of its time index, even if that is padding or absent.
    fn wrong_date(&self, finding: Option<Diagnostic>) -> Option<Diagnostic> {
        if self.recovery != Recovery::BelievesIndexes {
            return finding;
        }
        let (slots, entries) = (self.times.file.len() / TimeEntry::SIZE, self.times.len);
        let is_unreadable = || self.findings.iter().any(|it| it.code == Code::Unreadable);
        match finding {
            Some(mut padded) if padded.code == Code::UntrimmedIndex && slots > entries => {
                if self.newest == 0 {
                    // An entry for the first offset and the time 0 is all zeros.
                    return None;
                }
                padded.severity = Severity::Error;
                let effect = "dates the segment 1970: seeks by time pass over it, and retention by time deletes it once it is the oldest";
                Some(padded.broker(BrokerAction::Starts, effect))
            }
            None if slots == 0 && self.newest >= 0 && !is_unreadable() => {
                let path = self.log_file.with_extension("timeindex");
                let message =
                    "it is absent or empty, and a broker rebuilds it only together with the .index";
                let effect = "dates the segment by its file's time, so retention and seeks by time can go wrong";
                Some(
                    Diagnostic::warning(Code::MissingIndex, &path, message)
                        .broker(BrokerAction::Starts, effect),
                )
            }
            finding => finding,
        }
    }

    fn missing_index(&self) -> Option<Diagnostic> {
        let message = "the segment lacks an index; nothing here needs one";
        let lacks_one = self.offsets.path.is_none() || self.times.path.is_none();
        lacks_one.then(|| Diagnostic::note(Code::MissingIndex, &self.log_file, message))
    }

    fn check_ends(&mut self) {
        if let Some(last) = self
            .offsets
            .previous
            .filter(|last| last.offset >= self.next_offset)
        {
            self.offsets.blame(format!(
                "has offset {}, past the segment's end",
                last.offset
            ));
        }
        while let Some((entry, _)) = self.offsets.pop_if(|_| true) {
            self.offsets.blame(format!(
                "points at byte {}, past the last batch",
                entry.position
            ));
        }
        // Retention and seeks by time take a closed segment's last entry for its newest record.
        let is_closed = !self.is_active && self.recovery == Recovery::BelievesIndexes;
        let newest = self.newest;
        let is_wrong =
            |last: &TimeEntry| last.timestamp > newest || (is_closed && last.timestamp < newest);
        if let Some(last) = self
            .times
            .previous
            .filter(|last| self.times.next.is_none() && is_wrong(last))
        {
            self.times.blame(format!(
                "gives {} as the newest time, which is {newest}",
                last.timestamp
            ));
        }
        while let Some((entry, _)) = self.times.pop_if(|_| true) {
            self.times.blame(format!(
                "has offset {}, past the segment's end",
                entry.offset
            ));
        }
    }
}
