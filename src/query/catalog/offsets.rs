//! Lists the offsets that a view has: those of shown records, and lost ones. Batch headers are
//! enough for that, except where the cleaner has removed records from a batch.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::cache::{Cached, RangeCache};
use super::error::Result;
use super::records::{CachedBatch, RecordCache};
use super::view::{View, offsets_of};
use crate::log::{Batch, Depth, Event};

const CACHE_BYTES: usize = 4 << 20;
/// A miss reads on until it has this many offsets, or has some and has passed this many bytes.
const OFFSETS_AHEAD: i64 = 8192;
const BYTES_AHEAD: usize = 2 << 20;
/// Lost offsets are listed, so that a copy fails where it would otherwise lack them. Only this many
/// of each loss, because its end may be a guess, and far away.
const MOST_LOST: i64 = 10_000;

/// Ascending runs of consecutive offsets.
type Runs = Vec<Range<i64>>;

pub struct OffsetCache {
    runs: RangeCache<Runs>,
    records: Arc<RecordCache>,
}

impl OffsetCache {
    pub(super) fn new(records: Arc<RecordCache>) -> Self {
        let runs = RangeCache::new(CACHE_BYTES);
        Self { runs, records }
    }

    /// Whether [`Self::runs`] would start from memory.
    pub fn is_cached(&self, view: &View, start: i64) -> bool {
        let start = start.max(view.offsets.start);
        start >= view.offsets.end || self.runs.get(view.id, start).is_some()
    }

    /// Visits the offsets from `start` on that are shown or lost, as runs, until `visit` breaks.
    pub fn runs<B>(
        &self,
        view: &View,
        start: i64,
        mut visit: impl FnMut(Range<i64>) -> ControlFlow<B>,
    ) -> Result<Option<B>> {
        let mut start = start.max(view.offsets.start);
        while start < view.offsets.end {
            let (runs, end) = match self.runs.get(view.id, start) {
                Some(cached) => cached,
                None => self.load(view, start)?,
            };
            let rest = &runs[runs.partition_point(|run| run.end <= start)..];
            let flow = rest
                .iter()
                .try_for_each(|run| visit(run.start.max(start)..run.end));
            if flow.is_break() {
                return Ok(flow.break_value());
            }
            start = end;
        }
        Ok(None)
    }

    /// The first offset at or after `start` that is shown or lost.
    pub fn next(&self, view: &View, start: i64) -> Result<Option<i64>> {
        self.runs(view, start, |run| ControlFlow::Break(run.start))
    }

    /// The last offset that is shown or lost. A log cannot be read backwards, so this reads
    /// ever longer ends of it.
    pub fn last(&self, view: &View) -> Result<Option<i64>> {
        let (mut last, mut start, mut step) = (None, view.offsets.end, 1i64);
        while last.is_none() && start > view.offsets.start {
            (start, step) = (start.saturating_sub(step), step.saturating_mul(4));
            self.runs(view, start, |run| {
                last = Some(run.end - 1);
                ControlFlow::<()>::Continue(())
            })?;
        }
        Ok(last)
    }

    fn load(&self, view: &View, start: i64) -> Result<Cached<Runs>> {
        let (mut runs, mut count, mut bytes, mut reached) = (Runs::new(), 0, 0, start);
        let take = |event: Event<'_>| {
            let mut add = |run: Range<i64>| {
                let run = run.start.max(start)..run.end.min(view.offsets.end);
                count += run.end.saturating_sub(run.start).max(0);
                match runs.last_mut() {
                    _ if run.is_empty() => {}
                    Some(last) if last.end == run.start => last.end = run.end,
                    _ => runs.push(run),
                }
            };
            match event {
                Event::Gap(gap) if gap.is_lost() => {
                    add(capped(view.clamp(&gap.offsets)));
                    reached = gap.offsets.end;
                }
                Event::Gap(_) => {}
                Event::Batch(batch) => {
                    if view.shows(&batch)? {
                        self.add_batch(view, &batch, add)?;
                    }
                    (reached, bytes) = (batch.header.next_offset(), bytes + batch.header.size);
                }
            }
            Ok(count >= OFFSETS_AHEAD || (count > 0 && bytes >= BYTES_AHEAD))
        };
        if !view.scan(start..view.offsets.end, Depth::Batches, take)? {
            reached = view.offsets.end;
        }
        Ok(self.runs.insert(view.id, start..reached, runs))
    }

    /// Adds the offsets of the batch's records, decoding it only if some have been removed.
    fn add_batch(
        &self,
        view: &View,
        batch: &Batch<'_>,
        mut add: impl FnMut(Range<i64>),
    ) -> Result<()> {
        let offsets = view.clamp(&offsets_of(batch));
        if i64::from(batch.header.count) == batch.header.span() {
            add(offsets);
        } else if let Some((cached, _)) = self.records.batch_at(view, offsets.start)? {
            match &*cached {
                CachedBatch::Shown(decoded) => {
                    let records = decoded.records.records().within(&offsets);
                    records.iter().for_each(|r| add(r.offset..r.offset + 1));
                }
                CachedBatch::Lost(_) => add(capped(offsets)),
                CachedBatch::Hidden => {}
            }
        }
        Ok(())
    }
}

fn capped(lost: Range<i64>) -> Range<i64> {
    lost.start..lost.end.min(lost.start.saturating_add(MOST_LOST))
}
