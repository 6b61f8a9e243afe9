//! An index built by reading a segment, for when its own index is absent or wrong.

use crate::segment::{Place, Step, Walk};

/// The bytes between two entries.
const INTERVAL: usize = 32 << 10;

pub(super) struct MemoryIndex(Vec<MemoryEntry>);

struct MemoryEntry {
    place: Place,
    /// The largest timestamp before this place. After damage it could be any, so it is the maximum.
    newest: i64,
}

impl MemoryIndex {
    pub fn build(mut walk: Walk<'_>) -> Self {
        let (mut newest, mut due) = (i64::MIN, INTERVAL);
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
                due = place.position + INTERVAL;
            }
        }
        Self(entries)
    }

    pub fn heap_size(&self) -> usize {
        size_of_val(&self.0[..])
    }

    /// The last place before which every offset is below `offset`.
    pub fn place_for_offset(&self, offset: i64) -> Place {
        self.last_place(|entry| entry.place.next_offset <= offset)
    }

    /// The last place before which every record is older than `timestamp`.
    pub fn place_for_time(&self, timestamp: i64) -> Place {
        self.last_place(|entry| entry.newest < timestamp)
    }

    fn last_place(&self, is_before: impl Fn(&MemoryEntry) -> bool) -> Place {
        self.0[self.0.partition_point(is_before).saturating_sub(1)].place
    }
}
