//! Finds where to start reading a segment: by its index if the log agrees with that, and otherwise
//! by an index built in memory.

use std::convert::Infallible;
use std::sync::Arc;

use super::memory_index::MemoryIndex;
use super::names::FileKind;
use super::segment::Segment;
use crate::index::OffsetIndex;
use crate::segment::{BatchDecoder, Header, Place, Skipped, Step, Walk};
use crate::storage::Bytes;

/// Entries further apart than this have lost those between them: a follower's are a fetch apart.
pub(super) const LONGEST_SCAN: usize = 4 << 20;
/// How many entries to go back for one whose batch ends below the target.
const ENTRIES_TRIED: usize = 3;

impl Segment {
    pub(super) fn walk<'a>(&self, log: &'a Bytes, decoder: &'a mut BatchDecoder) -> Walk<'a> {
        Walk::new(log, self.bounds(log), decoder)
    }

    /// A place at or a little before the first batch that ends at or after `offset`.
    pub(super) fn locate(&self, offset: i64) -> Place {
        let start = Place {
            position: 0,
            next_offset: self.base_offset(),
        };
        if offset <= self.base_offset() {
            return start;
        }
        // The scan that follows reports a file that cannot be read.
        let Ok(log) = self.bytes(FileKind::Log) else {
            return start;
        };
        self.locate_by_index(&log, offset, start)
            .unwrap_or_else(|| self.memory_index(&log).place_for_offset(offset))
    }

    /// `None` if the index cannot be believed, or leaves too much to scan.
    fn locate_by_index(&self, log: &Bytes, offset: i64, start: Place) -> Option<Place> {
        let file = self.bytes_or_empty(FileKind::Index);
        let index = OffsetIndex::new(&file, self.base_offset());
        let written = log.zeros_from().unwrap_or(log.len());
        // A running or killed broker's index can be ahead of its log, whose last batch may be torn.
        let mut below = index.count_below(offset).min(index.count_before(written));
        let last = below.checked_sub(1).and_then(|slot| index.get(slot));
        below -= usize::from(
            last.is_some_and(|e| Header::plausible(&log[e.position.min(written)..]).is_none()),
        );
        let scan_end = index
            .get(below)
            .map_or(written, |e| e.position.min(written));
        let is_near = |place: &Place| scan_end.saturating_sub(place.position) <= LONGEST_SCAN;

        let (bounds, mut decoder) = (self.bounds(log), self.store().decoder());
        let mut walk = self.walk(log, &mut decoder);
        for slot in (0..below).rev().take(ENTRIES_TRIED) {
            let entry = index.get(slot)?;
            // The scan starts after this batch, so that every batch served has a neighbour before it.
            let batch = walk.sound_batch(entry.position).ok()?;
            let place = Place::after(entry.position, &batch);
            let next = walk.peek(place.position);
            let in_order = match next {
                Some(next) => next.base_offset >= place.next_offset,
                None => batch.last_offset == entry.offset,
            };
            if !in_order
                || batch.base_offset > entry.offset
                || !bounds.admit(&batch, start.next_offset)
            {
                return None;
            }
            // After a gap, the batch's own offset could be the wrong one.
            let is_confirmed = batch.last_offset == entry.offset
                || next.is_some_and(|next| next.base_offset == place.next_offset);
            if is_confirmed && batch.last_offset < offset {
                return Some(place).filter(is_near);
            }
        }
        Some(start).filter(|start| below <= ENTRIES_TRIED && is_near(start))
    }

    pub(super) fn memory_index(&self, log: &Bytes) -> Arc<MemoryIndex> {
        let build = || {
            let mut decoder = self.store().decoder();
            Ok::<_, Infallible>(Arc::new(MemoryIndex::build(self.walk(log, &mut decoder))))
        };
        let Ok(index) = self
            .store()
            .memory_indexes
            .get_or_insert_with(&self.id(), build);
        index
    }

    /// The offset after the segment's last, counting any that damage at its end has taken.
    pub fn end_offset(&self) -> i64 {
        let Ok(log) = self.bytes(FileKind::Log) else {
            let least = self.base_offset().saturating_add(1);
            return self.known_end().unwrap_or(0).max(least);
        };
        let mut decoder = self.store().decoder();
        let mut walk = self.walk(&log, &mut decoder);
        walk.resume(self.locate(i64::MAX));
        while let Some(step) = walk.step() {
            if let Step::Skipped(skipped) = step
                && self.is_being_written(&skipped, &log)
            {
                return skipped.lost.start;
            }
        }
        walk.place().next_offset
    }

    /// The position and header of the first intact batch that ends at or after `offset`.
    pub(super) fn batch_from(&self, offset: i64) -> Option<(usize, Header)> {
        let (log, mut decoder) = (self.bytes(FileKind::Log).ok()?, self.store().decoder());
        let mut walk = self.walk(&log, &mut decoder);
        walk.resume(self.locate(offset));
        loop {
            let position = walk.place().position;
            match walk.step()? {
                Step::Batch(header) if header.last_offset >= offset => {
                    return Some((position, header));
                }
                Step::Batch(_) | Step::Skipped(_) => {}
            }
        }
    }

    /// Whether `skipped` may be a batch that a running broker has yet to finish.
    pub(super) fn is_being_written(&self, skipped: &Skipped, log: &Bytes) -> bool {
        let is_last = self.limit().is_none() && skipped.bytes.end == log.len();
        self.store().options().follow && is_last && self.is_in_use()
    }
}
