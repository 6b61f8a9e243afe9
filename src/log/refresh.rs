//! Follows a log that a running broker changes, as a series of fixed [`Log`]s.

use std::ffi::OsString;
use std::io;
use std::sync::Arc;

use super::local_log::Log;
use super::names::LeftoverReason;
use super::segment::Segment;
use super::tracker::TxnProgress;
use crate::segment::Header;
use crate::storage::Location;

impl Log {
    /// The log from `open`, unless a name in `folder` has changed meanwhile. A listing is not atomic: a
    /// segment that is renamed under it can be missed, which would read as a gap.
    pub fn open_steady(
        folder: &Location,
        open: impl FnOnce() -> io::Result<Self>,
    ) -> io::Result<Option<Self>> {
        let before = names(folder)?;
        let log = open()?;
        // Fixes each segment's identity and size.
        log.size();
        Ok((names(folder)? == before).then_some(log))
    }

    /// Takes over the segments and transactions of `earlier` that still hold, or gives that log back
    /// if nothing has changed.
    pub fn succeeding(mut self, earlier: Option<&Arc<Self>>) -> Arc<Self> {
        self.is_being_cleaned = self.shows_cleaner_at_work(earlier.map(Arc::as_ref));
        let Some(earlier) = earlier else {
            self.remember_last_batch();
            return Arc::new(self);
        };
        let mut kept = 0;
        for segment in &mut self.listing.segments {
            let known = earlier
                .segments()
                .get(earlier.segment_index(segment.base_offset()));
            if let Some(known) = known.filter(|known| known.is_same_as(segment)) {
                *segment = Arc::clone(known);
                kept += 1;
            }
        }
        let is_unchanged = kept == self.segments().len() && kept == earlier.segments().len();
        if is_unchanged && self.checkpoints() == earlier.checkpoints() && !self.is_part() {
            return Arc::clone(earlier);
        }
        if self.only_appends_to(earlier) {
            self.generation = earlier.generation;
            self.cache.policy = earlier.cache.policy.clone();
            self.cache.looks_compacted = earlier.cache.looks_compacted.clone();
            // A reader who is busy tracking transactions is not worth waiting for.
            if let Some(progress) = earlier.transactions.try_lock() {
                *self.transactions.get_mut() = TxnProgress {
                    is_at_end: false,
                    ..progress.clone()
                };
            }
        }
        self.remember_last_batch();
        Arc::new(self)
    }

    /// Whether a running broker has removed, replaced or cut one of the segments. What then looks
    /// like damage calls for a new listing.
    pub fn is_stale(&self) -> bool {
        self.follows() && self.segments().iter().any(|s| s.is_stale())
    }

    /// Read now, as the same bytes may later hold another batch.
    fn remember_last_batch(&self) {
        let end = self.log_end_offset();
        if let Some((active, header)) = self.segments().last().zip(self.batch_at(end - 1)) {
            active.last_batch.get_or_init(|| Box::new(header));
        }
    }

    fn batch_at(&self, offset: i64) -> Option<Header> {
        Some(self.first_batch(offset..offset + 1)?.1)
    }

    fn shows_cleaner_at_work(&self, earlier: Option<&Self>) -> bool {
        let is_replaced = |old: &Segment| {
            let new = self.segments().get(self.segment_index(old.base_offset()));
            new.is_some_and(|new| new.base_offset() == old.base_offset() && new.limit().is_some())
        };
        let mut discarded = self.listing.discarded.iter();
        let by_files =
            discarded.any(|(old, why)| *why != LeftoverReason::DeletedSegment || is_replaced(old));
        let by_memory = |earlier: &Self| {
            let mut closed = earlier
                .segments()
                .iter()
                .filter(|old| old.limit().is_some());
            earlier.is_being_cleaned || closed.any(|old| is_replaced(old) && old.is_stale())
        };
        by_files || earlier.is_some_and(by_memory)
    }

    /// Whether all of `earlier` is still here. A follower can cut its log and grow past the old
    /// size between two listings, so the last batch is compared too.
    fn only_appends_to(&self, earlier: &Self) -> bool {
        let last_batch = earlier
            .segments()
            .last()
            .and_then(|active| active.last_batch.get());
        *self.folder == *earlier.folder
            && self.checkpoints().first_dirty == earlier.checkpoints().first_dirty
            && !earlier.is_stale()
            && last_batch.is_some_and(|last| self.batch_at(last.last_offset) == Some(**last))
    }
}

fn names(folder: &Location) -> io::Result<Vec<OsString>> {
    let mut names: Vec<_> = folder.list()?.into_iter().map(|e| e.name).collect();
    names.sort_unstable();
    Ok(names)
}
