//! One log at one moment. Everything cached about a log is cached under its view's id.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::error::{Error, Result};
use crate::diagnostic::{Code, Diagnostic, Diagnostics};
use crate::log::{
    Batch, Depth, Event, Fate, Gap, Isolation, Log, OwnedBatch, Segment, describe_offsets,
};
use crate::query::render::PartitionInfo;

pub struct View {
    /// Unique in the process.
    pub id: u64,
    pub log: Arc<Log>,
    pub origin: PartitionInfo,
    pub isolation: Isolation,
    /// No record outside these is shown. They take in a start or an end that is lost.
    pub offsets: Range<i64>,
    diagnostics: Diagnostics,
}

impl View {
    /// Pins the log's end, so that later appends do not show.
    /// Under `read_committed` this reads the whole log.
    pub(super) fn new(
        log: Arc<Log>,
        origin: PartitionInfo,
        within: Range<i64>,
        isolation: Isolation,
        diagnostics: Diagnostics,
    ) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        // This records each segment's size, so that one truncated later reads as a loss and not as
        // a gap.
        log.size();
        let (end, visible) = (log.log_end_offset(), log.visible(isolation));
        diagnostics.extend(log.problems_at_ends());
        let is_in_view = |gap: &Gap| gap.is_lost() || log.may_mend(gap);
        let head = log.missing_head().filter(|head| is_in_view(head));
        let start = head.map_or(visible.start, |head| head.offsets.start);
        let end = log
            .missing_tail()
            .filter(is_in_view)
            .map_or(end, |tail| tail.offsets.end);
        let offsets = start.max(within.start)..visible.end.min(within.end).min(end);
        // No broker will ever end a transaction that is open in a leftover segment.
        if origin.leftover.is_some() && offsets.end < end.min(within.end) {
            diagnostics.extend(log.held_back("without --isolation read_committed they are shown"));
        }
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            log,
            origin,
            isolation,
            offsets,
            diagnostics,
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

    /// Reports a gap that is not explained. Fails as stale if a running broker has replaced a file.
    pub fn report(&self, gap: &Gap) -> Result<()> {
        if !gap.is_explained() {
            self.check_current()?;
            self.diagnostics.extend(gap.problem());
        }
        Ok(())
    }

    /// Warns about `offsets` of this log.
    pub fn warn(&self, code: Code, offsets: Range<i64>, message: impl Into<String>) {
        self.diagnostics
            .report(Diagnostic::warning(code, self.log.folder(), message).offsets(offsets));
    }

    /// Visits `offsets`, reporting each gap first, until `visit` returns that it has enough.
    /// Returns whether it did.
    pub fn scan(
        &self,
        offsets: Range<i64>,
        depth: Depth,
        mut visit: impl FnMut(Event<'_>) -> Result<bool>,
    ) -> Result<bool> {
        let stopped = self.log.scan(offsets).depth(depth).run(|event| {
            let reported = match &event {
                Event::Gap(gap) => self.report(gap),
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
        hit.gaps.iter().try_for_each(|gap| self.report(gap))?;
        let offset = self.first_lost(&hit.gaps).or(hit.offset);
        Ok(offset.filter(|offset| self.offsets.contains(offset)))
    }

    /// The first offset in view that one of `gaps` has lost.
    pub fn first_lost(&self, gaps: &[Gap]) -> Option<i64> {
        let mut lost = gaps.iter().filter(|gap| gap.is_lost());
        lost.find_map(|gap| self.clamp(&gap.offsets).next())
    }

    /// Whether `batch` holds data records that the isolation level shows.
    pub fn shows(&self, batch: &Batch<'_>) -> Result<bool> {
        if batch.header.is_control() {
            return Ok(false);
        }
        if self.isolation == Isolation::ReadUncommitted {
            return Ok(true);
        }
        let fate = self.fate_for_read_committed(batch)?;
        Ok(self.isolation.shows(|| fate))
    }

    /// The fate of the batch's transaction, with a warning if it is unknown and so must be hidden.
    pub fn fate_for_read_committed(&self, batch: &Batch<'_>) -> Result<Option<Fate>> {
        let fate = batch.fate();
        if fate == Some(Fate::Unknown) {
            self.check_current()?;
            let hidden = describe_offsets(&offsets_of(batch));
            let message = format!("hiding {hidden}, whose transaction marker may be lost");
            self.warn(Code::LostMarker, offsets_of(batch), message);
        }
        Ok(fate)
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
        match self.log.is_stale() {
            true => Err(Error::Stale),
            false => Ok(()),
        }
    }
}

pub(super) fn offsets_of(batch: &Batch<'_>) -> Range<i64> {
    batch.header.base_offset..batch.header.next_offset()
}
