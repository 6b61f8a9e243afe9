//! Whether to serve a batch: above all, whether to believe its base offset, which no CRC covers.
//!
//! A batch that follows on from the one before is right. One that jumps ahead follows either a gap
//! that the cleaner left or a corrupt field, and what comes after it tells which.

use super::Walk;
use crate::segment::{Bounds, Fault, Header, Place, Records};

/// No real gap is this wide, but a base offset overwritten with noise nearly always is.
const IMPLAUSIBLE_GAP: i64 = 1 << 40;

/// The verdict on a batch that does not follow on from the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Jump {
    Believed,
    Refused,
    /// The batch or its successor has the wrong offset, and nothing says which.
    RefusedWithSuccessor,
}

/// Why the bytes at a position are not served as a batch.
pub(super) enum Refusal {
    /// The header or the CRC is bad, so the length cannot be trusted.
    Broken(Fault),
    /// The CRC is good, so the length is right and the next batch starts at `end`.
    Sound {
        header: Header,
        end: usize,
        fault: Fault,
    },
}

impl Walk<'_> {
    /// The batch at `position`, if it can be served. After damage, `likely_from` is the lowest
    /// offset that the damaged bytes leave free.
    #[inline]
    pub(super) fn accept(&mut self, position: usize, likely_from: i64) -> Result<Header, Refusal> {
        let mut header = self.sound_batch(position).map_err(Refusal::Broken)?;
        let end = position + header.size;
        if header.is_wrapper() && header.count == 0 {
            match self.decoder.decode(&header, &self.data[position..end]) {
                Ok(_) | Err(Fault::OverLimit(_)) => {
                    header.base_offset = self.place.next_offset.min(header.last_offset);
                }
                Err(fault) => return Err(Refusal::Sound { header, end, fault }),
            }
        }
        if header.base_offset < self.place.next_offset
            && self.overstates_its_span(position, &header)
        {
            header = header.with_assigned_offsets();
        }
        let jump = if !self.bounds.admit(&header, self.place.next_offset) {
            Jump::Refused
        } else if header.base_offset == likely_from {
            Jump::Believed
        } else {
            self.judge_jump(position, &header, likely_from)
        };
        let end = match jump {
            Jump::Believed => return Ok(header),
            Jump::Refused => end,
            Jump::RefusedWithSuccessor => end + self.peek(end).map_or(0, |next| next.size),
        };
        let follows_on = header.base_offset == self.place.next_offset;
        let overlaps = |&limit: &i64| follows_on && limit < header.next_offset();
        let fault = match self.bounds.limit.filter(overlaps) {
            Some(limit) => Fault::Overlap(limit),
            None => Fault::Offset(header.base_offset),
        };
        Err(Refusal::Sound { header, end, fault })
    }

    /// Whether the batch at `position` reaches back into the one before it only because its
    /// producer wrote too large a `lastOffsetDelta`. A thinned batch with a corrupt base offset looks
    /// much the same, so the records must be consecutive and fill the room between its neighbours.
    #[cold]
    fn overstates_its_span(&mut self, position: usize, header: &Header) -> bool {
        let end = position + header.size;
        let is_followed = match self.peek(end) {
            Some(next) => next.with_assigned_offsets().base_offset == header.next_offset(),
            None => {
                let known_end = self.bounds.limit.or(self.bounds.reached);
                end == self.data.len() && known_end.is_none_or(|end| end <= header.next_offset())
            }
        };
        let is_consecutive = |records: Records<'_>| {
            let mut offsets = records.iter().zip(header.base_offset..=header.last_offset);
            offsets.all(|(record, offset)| record.offset == offset)
        };
        is_followed
            && header.magic == 2
            && header.count > 0
            && header.with_assigned_offsets().base_offset == self.place.next_offset
            && self
                .decoder
                .decode(header, &self.data[position..end])
                .is_ok_and(is_consecutive)
    }

    /// Judges the batch at `position`, whose base offset is not `likely_from`.
    #[cold]
    fn judge_jump(&mut self, position: usize, header: &Header, likely_from: i64) -> Jump {
        let next_offset = self.place.next_offset;
        let mut at = position + header.size;
        let adjacent = self.peek(at);
        if header.base_offset < likely_from {
            // So low an offset is right only if the damage was inserted, and held no offsets.
            let confirmed = adjacent.map_or(self.bounds.ends_with(header), |next| {
                next.base_offset == header.next_offset()
            });
            return match confirmed {
                true => Jump::Believed,
                false => Jump::Refused,
            };
        }
        if adjacent.is_none() && at < self.data.len() {
            at = self.resync.search(at, next_offset);
        }
        let Some(successor) = adjacent.or_else(|| self.peek(at)) else {
            let (bounds, after_batch) = (self.bounds, position == self.place.position);
            return bounds.judge_last(header, next_offset, || {
                after_batch && self.is_gapless_before(position)
            });
        };
        let third = || {
            let third = self.peek(at + successor.size);
            third.map(|third| third.base_offset).or(self.bounds.limit)
        };
        match judge_by_successor(header, next_offset, likely_from, &successor, third) {
            Jump::RefusedWithSuccessor if adjacent.is_none() => Jump::Refused,
            jump => jump,
        }
    }

    /// Whether the batches before the byte `end` have no gap and no sign of compaction.
    fn is_gapless_before(&mut self, end: usize) -> bool {
        let mut place = Place::start(&self.bounds);
        while place.position < end {
            match self.peek(place.position) {
                Some(header)
                    if header.base_offset == place.next_offset && !header.shows_compaction() =>
                {
                    place = Place::after(place.position, &header);
                }
                _ => return false,
            }
        }
        true
    }
}

impl Bounds {
    /// Whether the segment is known to end with `batch`.
    fn ends_with(&self, batch: &Header) -> bool {
        self.limit.or(self.reached) == Some(batch.next_offset())
    }

    /// Judges a jump that the segment's last batch makes. `gapless` says whether no earlier batch
    /// of the segment jumps.
    fn judge_last(&self, batch: &Header, next_offset: i64, gapless: impl FnOnce() -> bool) -> Jump {
        if self.limit.is_some() || self.reached > Some(batch.last_offset) {
            return Jump::Believed;
        }
        // Only a follower that is copying a compacted leader has gaps in its active segment.
        match is_implausible(batch, next_offset)
            || (self.reached.is_some() && !batch.shows_compaction() && gapless())
        {
            true => Jump::Refused,
            false => Jump::Believed,
        }
    }
}

fn is_implausible(batch: &Header, next_offset: i64) -> bool {
    batch.base_offset.saturating_sub(next_offset) >= IMPLAUSIBLE_GAP
}

/// Judges the jump of `batch` by its successor and, if the two overlap, by the base offset of the
/// `third` batch. `likely_from` is `next_offset` plus the offsets that damage before `batch` held.
fn judge_by_successor(
    batch: &Header,
    next_offset: i64,
    likely_from: i64,
    successor: &Header,
    third: impl FnOnce() -> Option<i64>,
) -> Jump {
    let lead = successor.base_offset.saturating_sub(batch.next_offset());
    if is_implausible(batch, next_offset) && !(0..IMPLAUSIBLE_GAP).contains(&lead) {
        return Jump::Refused;
    }
    if lead >= 0 || successor.base_offset < next_offset.saturating_add(batch.span()) {
        // They agree, or the successor is wrong wherever this batch belongs.
        return Jump::Believed;
    }
    let end_of_both = batch.next_offset().saturating_add(successor.span());
    match third() {
        Some(third) if third == successor.next_offset() || third < end_of_both => Jump::Refused,
        Some(third) if third == end_of_both => Jump::Believed,
        _ if successor.base_offset == likely_from.saturating_add(batch.span()) => Jump::Refused,
        _ => Jump::RefusedWithSuccessor,
    }
}
