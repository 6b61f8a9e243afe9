//! Whether a segment's own indexes name offsets that its `.log` does not hold.
//!
//! Kafka indexes only batches that are there, and the cleaner writes new indexes. But an index has
//! no checksum, so a loss is proven only where two fields agree on it, and nothing in the log
//! contradicts the index.

use std::cell::OnceCell;
use std::ops::Range;

use super::names::FileKind;
use super::segment::Segment;
use crate::index::{Index, IndexEntry, OffsetEntry, TimeEntry, TxnIndex};
use crate::segment::Step;
use crate::storage::Bytes;

/// An entry further than this past a segment's last batch is taken for noise.
const FURTHEST_BELIEVED: i64 = 1 << 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Testimony {
    Silent,
    /// An entry names an offset in the gap. It, or a batch's base offset, may be what is wrong.
    Hint,
    Proof,
}

pub(super) struct Witness<'a> {
    segment: &'a Segment,
    offset_index: Bytes,
    time_index: Bytes,
    /// No entry names any of these offsets, which spares a compacted log a search for each gap.
    unnamed: Range<i64>,
    fit: OnceCell<Fit>,
}

/// How the time index compares with the batches that are there.
#[derive(Default)]
struct Fit {
    is_contradicted: bool,
    is_confirmed: bool,
    /// A batch has the time of an entry that names none, and so may have a wrong base offset.
    has_shifted_batch: bool,
    newest_timestamp: i64,
}

impl<'a> Witness<'a> {
    pub fn new(segment: &'a Segment) -> Self {
        // A running broker may have replaced the indexes since the segment was listed.
        let read = |kind| match segment.store().options().follow {
            true => Bytes::default(),
            false => segment.bytes_or_empty(kind),
        };
        Self {
            segment,
            offset_index: read(FileKind::Index),
            time_index: read(FileKind::TimeIndex),
            unnamed: 0..0,
            fit: OnceCell::new(),
        }
    }

    /// About a gap that a batch of the segment follows.
    #[inline]
    pub fn about(&mut self, gap: &Range<i64>) -> Testimony {
        if self.unnamed.start <= gap.start && gap.end <= self.unnamed.end {
            return Testimony::Silent;
        }
        let (offsets, times) = (self.offsets(), self.times());
        let next_named = [
            offsets
                .get(offsets.count_below(gap.start))
                .map(|entry| entry.offset),
            times
                .get(times.count_below(gap.start))
                .map(|entry| entry.offset),
        ];
        self.unnamed = gap.start..next_named.into_iter().flatten().min().unwrap_or(i64::MAX);
        match next_named.map(|offset| offset.is_some_and(|offset| gap.contains(&offset))) {
            [false, false] => Testimony::Silent,
            _ if self.fit().is_contradicted => Testimony::Silent,
            [true, true] if self.fit().is_confirmed && !self.fit().has_shifted_batch => {
                Testimony::Proof
            }
            _ => Testimony::Hint,
        }
    }

    /// About a gap after the segment's last batch.
    pub fn about_end(&mut self, gap: &Range<i64>) -> Testimony {
        match self.about(gap) {
            Testimony::Hint if self.proven_end(gap.start).is_some() => Testimony::Proof,
            testimony => testimony,
        }
    }

    /// The offset that the segment once reached, if that is past `end`. The entry's other field must
    /// agree: its position lies past the file's end, or its time is later than any in the file.
    pub fn proven_end(&self, end: i64) -> Option<i64> {
        let (offsets, times) = (self.offsets(), self.times());
        let is_past = |offset: i64| (end..end.saturating_add(FURTHEST_BELIEVED)).contains(&offset);
        let by_offset = offsets.iter().next_back().filter(|last| {
            is_past(last.offset)
                && last.position as u64 >= self.segment.size()
                && offsets
                    .iter()
                    .is_sorted_by(|a, b| a.offset < b.offset && a.position < b.position)
        });
        let by_time = times.iter().next_back().filter(|last| {
            is_past(last.offset)
                && times
                    .iter()
                    .is_sorted_by(|a, b| a.offset < b.offset && a.timestamp < b.timestamp)
                && last.timestamp > self.fit().newest_timestamp
        });
        let last = by_offset.map(|e| e.offset).max(by_time.map(|e| e.offset))?;
        (!self.fit().is_contradicted).then_some(last + 1)
    }

    fn offsets(&self) -> Index<'_, OffsetEntry> {
        trimmed(&self.offset_index, self.segment.base_offset())
    }

    fn times(&self) -> Index<'_, TimeEntry> {
        trimmed(&self.time_index, self.segment.base_offset())
    }

    /// Reads the whole segment, which is worth it only once an entry has named an absent offset.
    #[cold]
    fn fit(&self) -> &Fit {
        self.fit.get_or_init(|| {
            let bytes = self.segment.bytes_or_empty(FileKind::Log);
            let mut decoder = self.segment.store().decoder();
            let mut walk = self.segment.walk(&bytes, &mut decoder);
            let mut entries = self.times().iter().peekable();
            let mut fit = Fit {
                newest_timestamp: -1,
                ..Fit::default()
            };
            let mut previous_time = None;
            while !fit.is_contradicted
                && let Some(step) = walk.step()
            {
                let Step::Batch(batch) = step else { continue };
                while let Some(entry) = entries.next_if(|entry| entry.offset <= batch.last_offset) {
                    let is_its_time = entry.timestamp == batch.max_timestamp;
                    if entry.offset >= batch.base_offset {
                        fit.is_confirmed |= is_its_time;
                        fit.is_contradicted |= !is_its_time;
                    } else {
                        fit.has_shifted_batch |=
                            is_its_time || previous_time == Some(entry.timestamp);
                        fit.is_contradicted |= entry.timestamp < fit.newest_timestamp;
                    }
                }
                previous_time = Some(batch.max_timestamp);
                fit.newest_timestamp = fit.newest_timestamp.max(batch.max_timestamp);
            }
            fit
        })
    }
}

/// The offset after the last ABORT that `.txnindex` lists, if that is at or past `end`.
pub(super) fn end_by_aborts(segment: &Segment, end: i64) -> Option<i64> {
    let file = segment.bytes_or_empty(FileKind::TxnIndex);
    let last = TxnIndex::new(&file, 0).iter().next_back()?;
    let is_believable = last.is_sound(&(end..end.saturating_add(FURTHEST_BELIEVED)));
    // An entry's last stable offset lies at most just past its marker.
    (is_believable && last.last_stable_offset <= last.last_offset + 1).then(|| last.last_offset + 1)
}

/// Empty unless the broker closed the index, which trims its zeros. An open one can be ahead of its
/// log, or hold stale entries after a truncation.
fn trimmed<E: IndexEntry>(file: &[u8], base_offset: i64) -> Index<'_, E> {
    let is_trimmed = file.len().is_multiple_of(E::SIZE)
        && file.iter().rev().take(E::SIZE).any(|&byte| byte != 0);
    Index::new(if is_trimmed { file } else { &[] }, base_offset)
}
