//! One log at one moment. Everything cached about a log is cached under its view's id.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::error::{Error, Result};
use crate::log::{
    Batch, Damage, Depth, Event, Fate, Isolation, Log, OwnedBatch, Segment, describe_offsets,
};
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

impl View {
    /// Pins the log's end, so that later appends do not show.
    /// Under `read_committed` this reads the whole log.
    pub(super) fn new(
        log: Arc<Log>,
        origin: Origin,
        within: Range<i64>,
        isolation: Isolation,
        journal: Warnings,
    ) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        // This records each segment's size, so that one truncated later reads as a loss and not as
        // a gap.
        log.size();
        let (end, visible) = (log.log_end_offset(), log.visible(isolation));
        let offsets = visible.start.max(within.start)..visible.end.min(within.end).min(end);
        if let Some(tail) = log.missing_tail().filter(|_| !log.follows()) {
            let (folder, tail) = (log.folder().display(), describe_offsets(&tail));
            journal.warn(format!(
                "{folder}: the checkpoints speak of {tail}, past the log's end; see `verify`"
            ));
        }
        // No broker will ever end a transaction that is open in a leftover segment.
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

    /// Writes `damage` to the journal. Fails as stale if a running broker has replaced the file.
    pub fn report(&self, damage: &Damage) -> Result<()> {
        if !damage.is_harmless() {
            self.check_current()?;
            self.journal.warn(damage.to_string());
        }
        Ok(())
    }

    /// Visits `offsets`, reporting any damage first, until `visit` returns that it has enough.
    /// Returns whether it did.
    pub fn scan(
        &self,
        offsets: Range<i64>,
        depth: Depth,
        mut visit: impl FnMut(Event<'_>) -> Result<bool>,
    ) -> Result<bool> {
        let stopped = self.log.scan(offsets).depth(depth).run(|event| {
            let reported = match &event {
                Event::Damage(damage) => self.report(damage),
                Event::Batch(_) => Ok(()),
            };
            match reported.and_then(|()| visit(event)) {
                Ok(false) => ControlFlow::Continue(()),
                outcome => ControlFlow::Break(outcome),
            }
        });
        stopped.unwrap_or(Ok(false))
    }

    /// The first offset at or after `time`, or an earlier lost offset that may have been it.
    pub fn offset_for_time(&self, time: i64) -> Result<Option<i64>> {
        let hit = self.log.offset_for_time(time, self.isolation);
        self.check_current()?;
        hit.lost.iter().try_for_each(|damage| self.report(damage))?;
        let first_lost = hit.lost.iter().find_map(|d| self.clamp(&d.lost).next());
        let offset = first_lost.or(hit.offset);
        Ok(offset.filter(|offset| self.offsets.contains(offset)))
    }

    /// Whether `batch` holds data records that the isolation level shows.
    pub fn shows(&self, batch: &Batch<'_>) -> Result<bool> {
        if batch.header.is_control() {
            return Ok(false);
        }
        if self.isolation == Isolation::ReadUncommitted {
            return Ok(true);
        }
        let fate = batch.fate();
        if fate == Some(Fate::Unknown) {
            self.check_current()?;
            self.journal.warn(format!(
                "{}: hiding {}, whose transaction marker may be lost",
                self.log.folder().display(),
                describe_offsets(&offsets_of(batch)),
            ));
        }
        Ok(self.isolation.shows(|| fate))
    }

    /// The fate of the batch's transaction. May read ahead to the transaction's marker.
    pub fn fate(&self, batch: &OwnedBatch) -> Result<Option<Fate>> {
        let fate = self.log.fate(&batch.header);
        if fate == Some(Fate::Unknown) {
            self.check_current()?;
        }
        Ok(fate)
    }

    /// Fails as stale if a running broker has removed, replaced or truncated a segment.
    pub fn check_current(&self) -> Result<()> {
        match self.log.is_overtaken() {
            true => Err(Error::Stale),
            false => Ok(()),
        }
    }
}

pub(super) fn offsets_of(batch: &Batch<'_>) -> Range<i64> {
    batch.header.base_offset..batch.header.next_offset()
}
