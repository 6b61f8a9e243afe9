//! One log at one moment. Everything cached about a log is cached under its view's id.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use super::error::{Error, Result};
use crate::log::{Damage, Fate, Isolation, Log, OwnedBatch, Segment, describe_offsets};
use crate::query::render::Origin;
use crate::source::Warnings;

pub struct View {
    /// Unique in the process.
    pub id: u64,
    pub log: Arc<Log>,
    pub origin: Origin,
    pub isolation: Isolation,
    /// No record outside these is shown.
    pub offsets: Range<i64>,
    pub journal: Warnings,
}

/// A view, and when it was last known to be current.
#[derive(Clone)]
pub struct Taken {
    pub view: Arc<View>,
    pub at: Instant,
}

impl View {
    /// Fixes the log's end. Under `read_committed` this reads the whole log.
    pub fn new(
        log: Arc<Log>,
        origin: Origin,
        within: Range<i64>,
        isolation: Isolation,
        journal: Warnings,
    ) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        // Segments note their sizes when first asked. One that is cut later then reads as a loss,
        // and not as a gap.
        log.size();
        let (end, visible) = (log.log_end_offset(), log.visible(isolation));
        let offsets = visible.start.max(within.start)..visible.end.min(within.end).min(end);
        if let Some(tail) = log.missing_tail().filter(|_| !log.follows()) {
            let (folder, tail) = (log.folder().display(), describe_offsets(&tail));
            journal.warn(format!(
                "{folder}: the checkpoints speak of {tail}, past the log's end; see `verify`"
            ));
        }
        // Nobody will ever end this transaction.
        if origin.leftover.is_some() && offsets.end < end.min(within.end) {
            log.held_back()
                .into_iter()
                .for_each(|warning| journal.warn(warning));
        }
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            log,
            origin,
            isolation,
            offsets,
            journal,
        }
    }

    /// Those of `offsets` that are in view.
    pub fn clamp(&self, offsets: &Range<i64>) -> Range<i64> {
        offsets.start.max(self.offsets.start)..offsets.end.min(self.offsets.end)
    }

    /// The segment with this base offset.
    pub fn segment(&self, base_offset: i64) -> Result<&Arc<Segment>> {
        let segment = self.log.segments().get(self.log.segment_index(base_offset));
        let segment = segment.filter(|segment| segment.base_offset() == base_offset);
        segment.ok_or(Error::NotFound)
    }

    /// Tells of damage, unless it is only that a running broker has moved on.
    pub fn report(&self, damage: &Damage) -> Result<()> {
        if !damage.is_harmless() {
            self.check_current()?;
            self.journal.warn(damage.to_string());
        }
        Ok(())
    }

    /// Whether a data batch that holds `offsets` is shown.
    pub fn shows(&self, offsets: Range<i64>, fate: impl FnOnce() -> Option<Fate>) -> Result<bool> {
        if self.isolation == Isolation::ReadUncommitted {
            return Ok(true);
        }
        let fate = fate();
        if fate == Some(Fate::Unknown) {
            self.check_current()?;
            self.journal.warn(format!(
                "{}: hiding {}, whose transaction marker may be lost",
                self.log.folder().display(),
                describe_offsets(&offsets),
            ));
        }
        Ok(self.isolation.shows(|| fate))
    }

    /// May read ahead to the transaction's marker.
    pub fn fate(&self, batch: &OwnedBatch) -> Result<Option<Fate>> {
        let fate = self.log.fate(&batch.header);
        if fate == Some(Fate::Unknown) {
            self.check_current()?;
        }
        Ok(fate)
    }

    pub fn check_current(&self) -> Result<()> {
        match self.log.is_overtaken() {
            true => Err(Error::Stale),
            false => Ok(()),
        }
    }
}
