//! Follows a log that a running broker changes, as a series of fixed [`Log`]s.

use std::ffi::OsString;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{io, iter, thread};

use super::{Depth, Event, LeftoverReason, Log, Segment, Store};
use crate::segment::Header;
use crate::storage;

/// Paces the tries at something that a running broker may spoil. Most are spoilt by one rename, so
/// the first few follow at once. The rest take two seconds, to outlast a cleaner that swaps small
/// segments back to back.
pub fn tries() -> impl Iterator<Item = ()> {
    let pauses = (0..16).map(|doublings| Duration::from_millis(1 << doublings.min(8)));
    iter::repeat_n((), 4).chain(pauses.map(thread::sleep))
}

impl Log {
    /// Calls `open` until no name in `folder` has changed meanwhile. A listing is not atomic: a
    /// segment that is renamed under it can be missed, which would read as a gap.
    pub fn open_steady(folder: &Path, open: impl Fn() -> io::Result<Self>) -> io::Result<Self> {
        for () in tries() {
            let before = names(folder)?;
            let log = open()?;
            // Fixes each segment's identity and size.
            log.size();
            if names(folder)? == before {
                return Ok(log);
            }
        }
        Err(io::Error::other("its files change too fast to be listed"))
    }

    /// Remembered now, as the same bytes may later hold another batch.
    fn note_last_batch(&self) {
        let end = self.log_end_offset();
        if let Some((active, header)) = self.segments.last().zip(self.batch_at(end - 1)) {
            active.last_batch.get_or_init(|| Box::new(header));
        }
    }

    fn batch_at(&self, offset: i64) -> Option<Header> {
        let scan = self.scan(offset..offset + 1).depth(Depth::Batches);
        scan.run(|event| match event {
            Event::Batch(batch) => ControlFlow::Break(*batch.header),
            Event::Damage(_) => ControlFlow::Continue(()),
        })
    }

    /// Takes over what still holds of `earlier`, or gives that back if nothing has changed.
    pub fn succeeding(mut self, earlier: Option<&Arc<Self>>) -> Arc<Self> {
        if self.is_being_cleaned(earlier.map(Arc::as_ref)) {
            self.shows_compaction = true.into();
        }
        let Some(earlier) = earlier else {
            self.note_last_batch();
            return Arc::new(self);
        };
        let mut kept = 0;
        for segment in &mut self.segments {
            let known = earlier
                .segments
                .get(earlier.segment_index(segment.base_offset()));
            if let Some(known) = known.filter(|known| known.is_same_as(segment)) {
                *segment = Arc::clone(known);
                kept += 1;
            }
        }
        let is_unchanged = kept == self.segments.len() && kept == earlier.segments.len();
        if is_unchanged && self.checkpoints == earlier.checkpoints && !self.is_part() {
            return Arc::clone(earlier);
        }
        self.note_last_batch();
        if self.extends(earlier) {
            self.history = earlier.history;
            // A reader who is busy with the ledger is not worth waiting for.
            if let Some(ledger) = earlier.ledger.try_lock() {
                *self.ledger.get_mut() = ledger.continued();
            }
        }
        Arc::new(self)
    }

    /// The same for logs of which each only adds records to the one before.
    pub fn history(&self) -> u64 {
        self.history
    }

    /// The cleaner writes its checkpoint last. Until then, its first gaps would read as losses.
    fn is_being_cleaned(&self, earlier: Option<&Self>) -> bool {
        let is_replaced = |old: &Segment| {
            let new = self.segments.get(self.segment_index(old.base_offset()));
            new.is_some_and(|new| new.base_offset() == old.base_offset() && new.limit().is_some())
        };
        let by_files = self
            .debris
            .iter()
            .any(|(old, why)| *why != LeftoverReason::DeletedSegment || is_replaced(old));
        let by_memory = |earlier: &Self| {
            let mut closed = earlier.segments.iter().filter(|old| old.limit().is_some());
            earlier.shows_compaction.get() == Some(&true)
                || closed.any(|old| is_replaced(old) && old.is_overtaken())
        };
        by_files || earlier.is_some_and(by_memory)
    }

    /// Whether all of `earlier` is still here. A follower can cut its log and grow past the old
    /// size between two looks, so the last batch is compared too.
    fn extends(&self, earlier: &Self) -> bool {
        let last_batch = earlier
            .segments
            .last()
            .and_then(|active| active.last_batch.get());
        self.folder == earlier.folder
            && self.checkpoints.first_dirty == earlier.checkpoints.first_dirty
            && !earlier.is_overtaken()
            && last_batch.is_some_and(|last| self.batch_at(last.last_offset) == Some(**last))
    }

    /// Whether a running broker has removed, replaced or cut one of the segments. What then looks
    /// like damage calls for a new look.
    pub fn is_overtaken(&self) -> bool {
        self.follows() && self.segments.iter().any(|s| s.is_overtaken())
    }

    pub fn follows(&self) -> bool {
        self.store.options().follow
    }
}

impl Store {
    /// Unmaps every file that no scan is reading.
    pub fn release_maps(&self) {
        self.maps.clear();
    }
}

fn names(folder: &Path) -> io::Result<Vec<OsString>> {
    let mut names: Vec<_> = storage::list(folder)?.into_iter().map(|e| e.name).collect();
    names.sort_unstable();
    Ok(names)
}
