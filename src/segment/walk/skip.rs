//! Moves a walk past damage, and works out which offsets the damage held.

use super::Walk;
use super::accept::Refusal;
use crate::segment::header::MAX_RECORDS_PER_BYTE;
use crate::segment::{Fault, Header, Place, Skipped};

/// The size of every COMMIT and ABORT batch.
const MARKER_SIZE: usize = 78;

impl Walk<'_> {
    /// Moves to the next batch that can be served.
    #[cold]
    pub(super) fn skip(&mut self, refusal: Refusal) -> Skipped {
        let start = self.place;
        let claimed = match &refusal {
            Refusal::Sound { header, .. } => Some(*header),
            Refusal::Broken(_) => (self.resync).surviving_header(start.position, start.next_offset),
        };
        // The span or the count may be the damaged field, or both.
        let offsets_held = claimed.and_then(|header| {
            let count = header.span().min(header.count.into());
            (count <= header.size as i64 * MAX_RECORDS_PER_BYTE).then_some(count)
        });
        let likely_held = offsets_held.unwrap_or(1).max(1);
        let likely_from = start.next_offset.saturating_add(likely_held);

        let (mut position, fault) = self.end_of_refused(start.position, refusal);
        let resumes_at = loop {
            if position >= self.data.len() {
                break None;
            }
            match self.accept(position, likely_from) {
                Ok(header) => break Some(header.base_offset),
                Err(refusal) => position = self.end_of_refused(position, refusal).0,
            }
        };
        let least = match fault {
            Fault::ZeroTail | Fault::Torn => start.next_offset,
            _ => likely_from,
        };
        let reached = self.bounds.reached.unwrap_or(least).max(least);
        let next_offset = resumes_at.or(self.bounds.limit).unwrap_or(reached);
        self.place = Place {
            position,
            next_offset: next_offset.max(start.next_offset),
        };
        let size = position - start.position;
        let is_data = |header: Header| header.size == size && !header.is_control();
        Skipped {
            may_hold_marker: size == MARKER_SIZE || !claimed.is_some_and(is_data),
            bytes: start.position..position,
            fault,
            lost: start.next_offset..self.place.next_offset,
        }
    }

    /// Where the refused bytes at `position` end, and what is wrong with them.
    fn end_of_refused(&mut self, position: usize, refusal: Refusal) -> (usize, Fault) {
        match refusal {
            Refusal::Broken(fault) => self.resync.skip(position, self.place.next_offset, fault),
            Refusal::Sound { end, fault, .. } => (end, fault),
        }
    }
}
