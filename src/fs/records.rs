//! Finds records and offsets in a view, through bounded caches.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::cache::{Covering, HeapSize, RangeCache};
use super::error::{Error, Result};
use super::view::View;
use crate::log::{Batch, Depth, Event, OwnedBatch};
use crate::segment::Record;

const BATCH_BYTES: usize = 32 << 20;
const NAME_BYTES: usize = 4 << 20;
/// How much a miss decodes, so that tiny batches do not cost a seek each.
const READ_AHEAD: usize = 32 << 10;
/// A listing reads on until it has this many names, or has passed this many bytes with some.
const NAMES_AHEAD: i64 = 8192;
const NAME_BYTES_AHEAD: usize = 2 << 20;
/// Lost offsets are listed, so that a copy fails where it would otherwise lack them. But the
/// end of a loss may be a guess, and far away.
const LOST_NAMES: i64 = 10_000;

/// What a scan meets next, with any gap before it.
enum Piece {
    Shown(OwnedBatch),
    /// A marker, or a batch that the isolation level hides.
    Hidden,
    Lost(Range<i64>),
}

impl HeapSize for Piece {
    fn heap_size(&self) -> usize {
        match self {
            Self::Shown(batch) => batch.records.heap_size(),
            Self::Hidden | Self::Lost(_) => 0,
        }
    }
}

/// A record that keeps its batch alive.
pub struct Found {
    piece: Arc<Piece>,
    offset: i64,
}

impl Found {
    pub fn get(&self) -> (&OwnedBatch, Record<'_>) {
        self.find().expect("it was there when it was found")
    }

    fn find(&self) -> Option<(&OwnedBatch, Record<'_>)> {
        let Piece::Shown(batch) = &*self.piece else {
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

/// Offsets that have names, as ascending runs.
type Names = Vec<Range<i64>>;

pub struct Records {
    pieces: RangeCache<Piece>,
    names: RangeCache<Names>,
}

impl Records {
    pub fn new() -> Self {
        Self {
            pieces: RangeCache::new(BATCH_BYTES),
            names: RangeCache::new(NAME_BYTES),
        }
    }

    pub fn record(&self, view: &View, offset: i64) -> Result<Found> {
        let (piece, _) = self.piece(view, offset)?.ok_or(Error::NotFound)?;
        if matches!(&*piece, Piece::Lost(lost) if lost.contains(&offset)) {
            return Err(Error::Lost);
        }
        let found = Found { piece, offset };
        found.find().ok_or(Error::NotFound)?;
        Ok(found)
    }

    /// Whether [`Self::record`] would answer from memory.
    pub fn has_record(&self, view: &View, offset: i64) -> bool {
        !view.offsets.contains(&offset) || self.pieces.get(view.id, offset).is_some()
    }

    /// Whether [`Self::runs`] would start from memory.
    pub fn has_names(&self, view: &View, start: i64) -> bool {
        let start = start.max(view.offsets.start);
        start >= view.offsets.end || self.names.get(view.id, start).is_some()
    }

    /// Visits the surviving records at `offsets`, in order.
    pub fn each(
        &self,
        view: &View,
        mut offsets: Range<i64>,
        mut visit: impl FnMut(&OwnedBatch, Record<'_>) -> Result<()>,
    ) -> Result<()> {
        while !offsets.is_empty()
            && let Some((piece, end)) = self.piece(view, offsets.start)?
        {
            if let Piece::Shown(batch) = &*piece {
                let mut records = batch.records.records().within(&offsets).iter();
                records.try_for_each(|record| visit(batch, record))?;
            }
            offsets.start = end;
        }
        Ok(())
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
            let (names, end) = match self.names.get(view.id, start) {
                Some(cached) => cached,
                None => self.load_names(view, start)?,
            };
            let rest = &names[names.partition_point(|run| run.end <= start)..];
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

    fn piece(&self, view: &View, offset: i64) -> Result<Option<Covering<Piece>>> {
        if !view.offsets.contains(&offset) {
            return Ok(None);
        }
        match self.pieces.get(view.id, offset) {
            Some(cached) => Ok(Some(cached)),
            None => self.load_pieces(view, offset),
        }
    }

    fn load_pieces(&self, view: &View, offset: i64) -> Result<Option<Covering<Piece>>> {
        // A scan trims a batch to the offsets asked for, and the cache needs it whole.
        let scan = view.log.scan(offset..view.offsets.end);
        let first = scan.depth(Depth::Batches).run(|event| {
            ControlFlow::Break(match event {
                Event::Batch(batch) => Ok(batch.header.base_offset),
                Event::Damage(damage) => Err(damage),
            })
        });
        let from = match first {
            None => return Ok(None),
            Some(Ok(base)) => base.clamp(view.offsets.start, offset),
            // The way past damage is too slow to find twice.
            Some(Err(damage)) if damage.lost.contains(&offset) => {
                view.report(&damage)?;
                let piece = Piece::Lost(damage.lost.clone());
                return Ok(Some(self.pieces.insert(view.id, damage.lost, piece)));
            }
            Some(Err(damage)) => damage.lost.start.clamp(view.offsets.start, offset),
        };
        let (mut wanted, mut start, mut bytes) = (None, from, 0);
        let mut keep = |event: Event<'_>| {
            let (piece, offsets) = match event {
                Event::Damage(damage) => {
                    view.report(&damage)?;
                    (Piece::Lost(damage.lost.clone()), damage.lost)
                }
                Event::Batch(batch) if shows(view, &batch)? => {
                    (Piece::Shown(batch.to_owned()), span(&batch))
                }
                Event::Batch(batch) => (Piece::Hidden, span(&batch)),
            };
            if !offsets.is_empty() && start < offsets.end {
                bytes += size_of::<Piece>() + piece.heap_size();
                let kept = self.pieces.insert(view.id, start..offsets.end, piece);
                start = offsets.end;
                if offset < offsets.end {
                    wanted.get_or_insert(kept);
                }
            }
            Ok(wanted.is_some() && bytes >= READ_AHEAD)
        };
        let scan = view.log.scan(from..view.offsets.end);
        scan.run(|event| stop_when(keep(event))).transpose()?;
        Ok(wanted)
    }

    fn load_names(&self, view: &View, start: i64) -> Result<Covering<Names>> {
        let (mut names, mut count, mut bytes, mut reached) = (Names::new(), 0, 0, start);
        let mut take = |event: Event<'_>| {
            let mut add = |run: Range<i64>| {
                let run = run.start.max(start)..run.end.min(view.offsets.end);
                count += run.end.saturating_sub(run.start).max(0);
                match names.last_mut() {
                    _ if run.is_empty() => {}
                    Some(last) if last.end == run.start => last.end = run.end,
                    _ => names.push(run),
                }
            };
            match event {
                Event::Damage(damage) => {
                    view.report(&damage)?;
                    add(capped(view.clamp(&damage.lost)));
                    reached = damage.lost.end;
                }
                Event::Batch(batch) => {
                    if shows(view, &batch)? {
                        self.names_in(view, &batch, add)?;
                    }
                    (reached, bytes) = (batch.header.next_offset(), bytes + batch.header.size);
                }
            }
            Ok(count >= NAMES_AHEAD || (count > 0 && bytes >= NAME_BYTES_AHEAD))
        };
        let scan = view.log.scan(start..view.offsets.end).depth(Depth::Batches);
        let stopped = scan.run(|event| stop_when(take(event))).transpose()?;
        let end = stopped.map_or(view.offsets.end, |()| reached);
        Ok(self.names.insert(view.id, start..end, names))
    }

    /// Decodes the batch only if the cleaner has thinned it.
    fn names_in(
        &self,
        view: &View,
        batch: &Batch<'_>,
        mut add: impl FnMut(Range<i64>),
    ) -> Result<()> {
        let offsets = view.clamp(&span(batch));
        if i64::from(batch.header.count) == batch.header.span() {
            add(offsets);
        } else if let Some((piece, _)) = self.piece(view, offsets.start)? {
            match &*piece {
                Piece::Shown(decoded) => {
                    let records = decoded.records.records().within(&offsets);
                    records.iter().for_each(|r| add(r.offset..r.offset + 1));
                }
                Piece::Lost(_) => add(capped(offsets)),
                Piece::Hidden => {}
            }
        }
        Ok(())
    }
}

fn span(batch: &Batch<'_>) -> Range<i64> {
    batch.header.base_offset..batch.header.next_offset()
}

/// Whether `batch` is data that the view shows.
pub fn shows(view: &View, batch: &Batch<'_>) -> Result<bool> {
    Ok(!batch.header.is_control() && view.shows(span(batch), || batch.fate())?)
}

fn capped(lost: Range<i64>) -> Range<i64> {
    lost.start..lost.end.min(lost.start.saturating_add(LOST_NAMES))
}

/// Ends a scan at an error, or when there is enough.
pub fn stop_when(enough: Result<bool>) -> ControlFlow<Result<()>> {
    match enough {
        Ok(false) => ControlFlow::Continue(()),
        other => ControlFlow::Break(other.map(drop)),
    }
}
