//! Finds a view's records by offset, through a bounded cache of decoded batches.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::cache::{Cached, HeapSize, RangeCache};
use super::error::{Error, Result};
use super::view::{View, offsets_of};
use crate::log::{Depth, Event, OwnedBatch};
use crate::segment::Record;

const CACHE_BYTES: usize = 32 << 20;
/// How much a miss decodes, so that tiny batches do not cost a seek each.
const READ_AHEAD: usize = 32 << 10;

/// A batch, or the loss in its place. It is cached for its own offsets and for the absent ones
/// before it.
pub(super) enum CachedBatch {
    Shown(OwnedBatch),
    /// A marker, or a batch that the isolation level hides.
    Hidden,
    Lost(Range<i64>),
}

impl HeapSize for CachedBatch {
    fn heap_size(&self) -> usize {
        match self {
            Self::Shown(batch) => batch.records.heap_size(),
            Self::Hidden | Self::Lost(_) => 0,
        }
    }
}

/// A record that keeps its batch alive.
pub struct CachedRecord {
    batch: Arc<CachedBatch>,
    offset: i64,
}

impl CachedRecord {
    pub fn get(&self) -> (&OwnedBatch, Record<'_>) {
        self.find().expect("`RecordCache::get` found the record")
    }

    fn find(&self) -> Option<(&OwnedBatch, Record<'_>)> {
        let CachedBatch::Shown(batch) = &*self.batch else {
            return None;
        };
        let records = batch.records.records();
        let record = records
            .within(&(self.offset..self.offset + 1))
            .iter()
            .next()?;
        Some((batch, record))
    }
}

pub struct RecordCache(RangeCache<CachedBatch>);

impl RecordCache {
    pub(super) fn new() -> Self {
        Self(RangeCache::new(CACHE_BYTES))
    }

    pub fn get(&self, view: &View, offset: i64) -> Result<CachedRecord> {
        let (batch, _) = self.batch_at(view, offset)?.ok_or(Error::NotFound)?;
        if matches!(&*batch, CachedBatch::Lost(lost) if lost.contains(&offset)) {
            return Err(Error::Lost);
        }
        let found = CachedRecord { batch, offset };
        found.find().ok_or(Error::NotFound)?;
        Ok(found)
    }

    /// Whether [`Self::get`] would answer from memory.
    pub fn is_cached(&self, view: &View, offset: i64) -> bool {
        !view.offsets.contains(&offset) || self.0.get(view.id, offset).is_some()
    }

    /// Visits the surviving records at `offsets`, in order.
    pub fn for_each(
        &self,
        view: &View,
        mut offsets: Range<i64>,
        mut visit: impl FnMut(&OwnedBatch, Record<'_>) -> Result<()>,
    ) -> Result<()> {
        while !offsets.is_empty()
            && let Some((cached, end)) = self.batch_at(view, offsets.start)?
        {
            if let CachedBatch::Shown(batch) = &*cached {
                let mut records = batch.records.records().within(&offsets).iter();
                records.try_for_each(|record| visit(batch, record))?;
            }
            offsets.start = end;
        }
        Ok(())
    }

    pub(super) fn batch_at(&self, view: &View, offset: i64) -> Result<Option<Cached<CachedBatch>>> {
        if !view.offsets.contains(&offset) {
            return Ok(None);
        }
        match self.0.get(view.id, offset) {
            Some(cached) => Ok(Some(cached)),
            None => self.load(view, offset),
        }
    }

    fn load(&self, view: &View, offset: i64) -> Result<Option<Cached<CachedBatch>>> {
        // A scan trims a batch to the offsets asked for, and the cache needs it whole.
        let scan = view.log.scan(offset..view.offsets.end);
        let first = scan.depth(Depth::Batches).run(|event| {
            ControlFlow::Break(match event {
                Event::Batch(batch) => Ok(batch.header.base_offset),
                Event::Gap(gap) => Err(gap),
            })
        });
        let from = match first {
            None => return Ok(None),
            Some(Ok(base)) => base.clamp(view.offsets.start, offset),
            // Diagnostic the next batch after damage is too slow to do twice.
            Some(Err(gap)) if gap.is_lost() && gap.offsets.contains(&offset) => {
                view.report(&gap)?;
                let cached = CachedBatch::Lost(gap.offsets.clone());
                return Ok(Some(self.0.insert(view.id, gap.offsets, cached)));
            }
            Some(Err(_)) => offset,
        };
        let (mut wanted, mut start, mut bytes) = (None, from, 0);
        let keep = |event: Event<'_>| {
            let (cached, offsets) = match event {
                Event::Gap(gap) if gap.is_lost() => {
                    (CachedBatch::Lost(gap.offsets.clone()), gap.offsets)
                }
                Event::Gap(_) => return Ok(false),
                Event::Batch(batch) if view.shows(&batch)? => {
                    (CachedBatch::Shown(batch.to_owned()), offsets_of(&batch))
                }
                Event::Batch(batch) => (CachedBatch::Hidden, offsets_of(&batch)),
            };
            if !offsets.is_empty() && start < offsets.end {
                bytes += size_of::<CachedBatch>() + cached.heap_size();
                let kept = self.0.insert(view.id, start..offsets.end, cached);
                start = offsets.end;
                if offset < offsets.end {
                    wanted.get_or_insert(kept);
                }
            }
            Ok(wanted.is_some() && bytes >= READ_AHEAD)
        };
        view.scan(from..view.offsets.end, Depth::Records, keep)?;
        Ok(wanted)
    }
}
