//! Finds where to start reading a segment: by its index if the log bears that out, and otherwise
//! by an index built in memory.

use std::convert::Infallible;
use std::sync::Arc;

use super::{FileKind, Segment};
use crate::index::OffsetIndex;
use crate::segment::{Decoder, Header, Place, Skipped, Step, Walk};
use crate::storage::Map;

/// The bytes between two entries of an index built in memory.
const MEMORY_INTERVAL: usize = 32 << 10;
/// Entries further apart than this have lost those between them: a follower's are a fetch apart.
pub(super) const LONGEST_SCAN: usize = 4 << 20;
/// How many entries to go back for one whose batch ends below the target.
const ENTRIES_TRIED: usize = 3;

pub(super) struct MemoryIndex(Vec<MemoryEntry>);

struct MemoryEntry {
    place: Place,
    /// The largest timestamp before this place, which after damage could be any.
    newest: i64,
}

impl MemoryIndex {
    pub fn heap_size(&self) -> usize {
        size_of_val(&self.0[..])
    }

    /// The last place before which every record is older than `timestamp`.
    pub fn place_for_time(&self, timestamp: i64) -> Place {
        self.last_place(|entry| entry.newest < timestamp)
    }

    fn last_place(&self, is_before: impl Fn(&MemoryEntry) -> bool) -> Place {
        self.0[self.0.partition_point(is_before).saturating_sub(1)].place
    }
}

impl Segment {
    pub(super) fn walk<'a>(&self, map: &'a Map, decoder: &'a mut Decoder) -> Walk<'a> {
        Walk::new(map, self.bounds(map), decoder)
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
        // The scan that follows reports a file that cannot be mapped.
        let Ok(map) = self.map(FileKind::Log) else {
            return start;
        };
        self.locate_by_index(&map, offset, start)
            .unwrap_or_else(|| {
                let index = self.memory_index(&map);
                index.last_place(|entry| entry.place.next_offset <= offset)
            })
    }

    /// `None` if the index cannot be believed, or leaves too much to scan.
    fn locate_by_index(&self, map: &Map, offset: i64, start: Place) -> Option<Place> {
        let file = self.hint(FileKind::Index);
        let index = OffsetIndex::new(&file, self.base_offset());
        let written = map.zeros_from().unwrap_or(map.len());
        // A running or killed broker's index can be ahead of its log, whose last batch may be torn.
        let mut below = index.count_below(offset).min(index.count_before(written));
        let last = below.checked_sub(1).and_then(|slot| index.get(slot));
        below -= usize::from(
            last.is_some_and(|e| Header::plausible(&map[e.position.min(written)..]).is_none()),
        );
        let scan_end = index
            .get(below)
            .map_or(written, |e| e.position.min(written));
        let is_near = |place: &Place| scan_end.saturating_sub(place.position) <= LONGEST_SCAN;

        let (bounds, mut decoder) = (self.bounds(map), self.store().decoder());
        let mut walk = self.walk(map, &mut decoder);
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
            let borne_out = batch.last_offset == entry.offset
                || next.is_some_and(|next| next.base_offset == place.next_offset);
            if borne_out && batch.last_offset < offset {
                return Some(place).filter(is_near);
            }
        }
        Some(start).filter(|start| below <= ENTRIES_TRIED && is_near(start))
    }

    pub(super) fn memory_index(&self, map: &Map) -> Arc<MemoryIndex> {
        let build = || Ok::<_, Infallible>(Arc::new(self.build_memory_index(map)));
        let Ok(index) = self
            .store()
            .memory_indexes
            .get_or_insert_with(&self.id(), build);
        index
    }

    fn build_memory_index(&self, map: &Map) -> MemoryIndex {
        let mut decoder = self.store().decoder();
        let mut walk = self.walk(map, &mut decoder);
        let (mut newest, mut due) = (i64::MIN, MEMORY_INTERVAL);
        let place = walk.place();
        let mut entries = vec![MemoryEntry { place, newest }];
        while let Some(step) = walk.step() {
            // An entry never follows damage directly, so a search for lost offsets meets it.
            let Step::Batch(header) = step else {
                newest = i64::MAX;
                continue;
            };
            newest = newest.max(header.max_timestamp);
            let place = walk.place();
            if place.position >= due {
                entries.push(MemoryEntry { place, newest });
                due = place.position + MEMORY_INTERVAL;
            }
        }
        MemoryIndex(entries)
    }

    /// The offset after the segment's last, counting any that damage at its end has taken.
    pub fn end_offset(&self) -> i64 {
        let Ok(map) = self.map(FileKind::Log) else {
            let least = self.base_offset().saturating_add(1);
            return self.known_end().unwrap_or(0).max(least);
        };
        let mut decoder = self.store().decoder();
        let mut walk = self.walk(&map, &mut decoder);
        walk.resume(self.locate(i64::MAX));
        while let Some(step) = walk.step() {
            if let Step::Skipped(skipped) = step
                && self.is_being_written(&skipped, &map)
            {
                return skipped.lost.start;
            }
        }
        walk.place().next_offset
    }

    /// Whether `skipped` may be a batch that a running broker has yet to finish.
    pub(super) fn is_being_written(&self, skipped: &Skipped, map: &Map) -> bool {
        let is_last = self.limit().is_none() && skipped.bytes.end == map.len();
        self.store().options().follow && is_last && self.is_in_use()
    }
}
