//! The scan that every command reads through.

use std::collections::VecDeque;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::{Damage, Fate, FileKind, Log, Segment};
use crate::segment::{Decoder, Fault, Header, Marker, OwnedRecords, Place, Records, Skipped, Step};
use crate::storage::Map;

/// How much of each batch a scan reads. Every depth checks the CRC and the offsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// Headers, and the records of control batches only.
    Batches,
    /// Every record, straight from the map. For audits that show no record's bytes.
    RecordsInPlace,
    /// Every record, from a copy that a running broker cannot change.
    Records,
}

pub enum Event<'a> {
    Batch(Batch<'a>),
    /// Also zeros or an unfinished write at the end: see [`Damage::is_harmless`].
    Damage(Damage),
}

/// A batch that passed its checks.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub log: &'a Log,
    pub segment: &'a Arc<Segment>,
    pub position: usize,
    pub header: &'a Header,
    /// As stored.
    pub bytes: &'a [u8],
    /// Those within the scan's offsets. In a control batch they are not data.
    pub records: Records<'a>,
}

impl Batch<'_> {
    /// How its transaction ended, if it is transactional data. May read ahead to the marker.
    pub fn fate(&self) -> Option<Fate> {
        self.log.fate(self.header)
    }

    /// How it ends a transaction, if it does.
    #[inline]
    pub fn marker(&self) -> Option<Marker> {
        let record = self
            .header
            .is_control()
            .then(|| self.records.iter().next())??;
        Marker::from_key(record.key?)
    }

    pub fn to_owned(self) -> OwnedBatch {
        OwnedBatch {
            segment: Arc::clone(self.segment),
            position: self.position,
            header: *self.header,
            records: self.records.to_owned(),
        }
    }
}

/// A [`Batch`] that outlives its scan.
#[derive(Clone)]
pub struct OwnedBatch {
    pub segment: Arc<Segment>,
    pub position: usize,
    pub header: Header,
    pub records: OwnedRecords,
}

/// A request to read some of a log's offsets.
#[derive(Clone)]
pub struct Scan<'a> {
    pub(super) log: &'a Log,
    offsets: Range<i64>,
    depth: Depth,
}

/// The buffers that one thread reuses from batch to batch.
pub(super) struct Scratch {
    decoder: Decoder,
    copy: Vec<u8>,
}

/// How far a scan has come in one segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Progress {
    pub place: Place,
    /// Where the last step began.
    pub last_step: usize,
    /// The segment, or the offsets wanted from it, have run out.
    pub done: bool,
}

/// Where [`Scan::advance`] stops, if the segment does not end first.
#[derive(Clone, Copy)]
pub(super) struct Until {
    /// Once a step has begun at or after this position.
    pub position: usize,
    /// Before any bytes that are not plainly a batch.
    pub doubt: bool,
}

impl Until {
    const END: Self = Self {
        position: usize::MAX,
        doubt: false,
    };
}

impl Progress {
    pub fn at(place: Place, last_step: usize) -> Self {
        let done = false;
        Self {
            place,
            last_step,
            done,
        }
    }
}

impl Log {
    /// Reads the records at `offsets`. Those below the log start are not left out: begin with
    /// [`Log::visible`] for that.
    pub fn scan(&self, offsets: Range<i64>) -> Scan<'_> {
        Scan {
            log: self,
            offsets,
            depth: Depth::Records,
        }
    }
}

impl<'a> Scan<'a> {
    pub fn depth(self, depth: Depth) -> Self {
        Self { depth, ..self }
    }

    /// Visits batches and damage in order, on this thread, until `visit` breaks with a value.
    pub fn run<B>(&self, mut visit: impl FnMut(Event<'_>) -> ControlFlow<B>) -> Option<B> {
        let mut scratch = self.scratch();
        self.segments().iter().find_map(|segment| {
            let mut progress = self.enter(segment);
            let flow = self.advance(segment, &mut progress, Until::END, &mut scratch, &mut visit);
            flow.break_value()
        })
    }

    /// The same as an iterator, at the price of a copy: for reading two logs in step.
    pub fn pull(self) -> impl Iterator<Item = Result<OwnedBatch, Damage>> + use<'a> {
        const AHEAD: usize = 256 << 10;
        let (mut scratch, mut segments) = (self.scratch(), self.segments().iter());
        let (mut current, mut ready) = (None, VecDeque::new());
        std::iter::from_fn(move || {
            while ready.is_empty() {
                let (segment, mut progress) = match current.take() {
                    Some(current) => current,
                    None => segments.next().map(|next| (next, self.enter(next)))?,
                };
                let mut held = 0;
                let mut keep = |event: Event<'_>| {
                    let item = match event {
                        Event::Batch(batch) => Ok(batch.to_owned()),
                        Event::Damage(damage) => Err(damage),
                    };
                    held += size_of_val(&item) + item.as_ref().map_or(0, |b| b.records.heap_size());
                    ready.push_back(item);
                    stop_if(held >= AHEAD)
                };
                let _ = self.advance(segment, &mut progress, Until::END, &mut scratch, &mut keep);
                current = (!progress.done).then_some((segment, progress));
            }
            ready.pop_front()
        })
    }

    pub(super) fn segments(&self) -> &'a [Arc<Segment>] {
        if self.offsets.is_empty() {
            return &[];
        }
        let rest = &self.log.segments[self.log.segment_index(self.offsets.start)..];
        &rest[..rest.partition_point(|segment| segment.base_offset() < self.offsets.end)]
    }

    pub(super) fn scratch(&self) -> Scratch {
        Scratch {
            decoder: self.log.store.decoder(),
            copy: Vec::new(),
        }
    }

    /// Seeks to where the scan starts in `segment`.
    pub(super) fn enter(&self, segment: &Segment) -> Progress {
        let place = segment.locate(self.offsets.start);
        Progress::at(place, place.position)
    }

    /// Where a scan would probably be once it had taken a step that begins in `positions`.
    pub(super) fn guess(
        &self,
        segment: &Segment,
        positions: Range<usize>,
        scratch: &mut Scratch,
    ) -> Option<Progress> {
        let map = segment.map(FileKind::Log).ok()?;
        let (position, header) = segment.walk(&map, &mut scratch.decoder).guess(positions)?;
        Some(Progress::at(Place::after(position, &header), position))
    }

    pub(super) fn advance<B>(
        &self,
        segment: &Arc<Segment>,
        progress: &mut Progress,
        until: Until,
        scratch: &mut Scratch,
        visit: &mut impl FnMut(Event<'_>) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let map = match segment.map(FileKind::Log) {
            Ok(map) => map,
            Err(error) => {
                progress.done = true;
                let bytes = progress.place.position..segment.size() as usize;
                let next = progress.place.next_offset;
                let damage = self.unreadable(segment, bytes, next, error.to_string());
                return self.report(damage, visit);
            }
        };
        let mut walk = segment.walk(&map, &mut scratch.decoder);
        walk.resume(progress.place);
        if self.depth == Depth::Records {
            walk = walk.copying(&mut scratch.copy);
        }
        while progress.last_step < until.position {
            let position = progress.place.position;
            let wanted = progress.place.next_offset < self.offsets.end;
            let step = match until.doubt {
                _ if !wanted => None,
                true => walk.step_without_search(),
                false => walk.step(),
            };
            let Some(step) = step else {
                progress.done = !wanted || position >= map.len();
                break;
            };
            *progress = Progress::at(walk.place(), position);
            let skipped = match step {
                Step::Skipped(skipped) => skipped,
                Step::Batch(header) if !self.wants(&header) => continue,
                Step::Batch(ref header) => {
                    let decode =
                        self.depth != Depth::Batches || header.is_control() || header.is_wrapper();
                    match walk.open(header, decode) {
                        Ok((bytes, records)) => {
                            visit(Event::Batch(Batch {
                                log: self.log,
                                segment,
                                position,
                                header,
                                bytes,
                                records: records.within(&self.offsets),
                            }))?;
                            continue;
                        }
                        Err(fault) => Skipped::batch(position, header, fault),
                    }
                }
            };
            if !segment.is_being_written(&skipped, &map) {
                self.report(self.damage(segment, &map, skipped), visit)?;
            }
        }
        ControlFlow::Continue(())
    }

    fn wants(&self, header: &Header) -> bool {
        header.last_offset >= self.offsets.start && header.base_offset < self.offsets.end
    }

    fn report<B>(
        &self,
        damage: Damage,
        visit: &mut impl FnMut(Event<'_>) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        match damage.touches(&self.offsets) {
            true => visit(Event::Damage(damage)),
            false => ControlFlow::Continue(()),
        }
    }

    #[cold]
    fn damage(&self, segment: &Segment, map: &Map, skipped: Skipped) -> Damage {
        let Skipped { bytes, lost, .. } = skipped;
        // A broker trims its preallocated zeros when it rolls, which loses nothing.
        let past_the_end = self
            .log
            .end_offset
            .get()
            .is_some_and(|&end| lost.start >= end);
        let why = match skipped.fault {
            _ if past_the_end => None,
            _ if bytes.end == map.len() && segment.has_shrunk() => Some("it has been truncated"),
            _ if map.has_faulted() => Some("the disk gave an I/O error, or it has been truncated"),
            _ => None,
        };
        match why {
            Some(why) if bytes.end == map.len() => {
                self.unreadable(segment, bytes, lost.start, why.to_owned())
            }
            _ => Damage {
                path: segment.path().to_owned(),
                bytes,
                fault: why.map_or(skipped.fault, |why| Fault::Unreadable(why.to_owned())),
                lost,
                may_hold_marker: skipped.may_hold_marker,
            },
        }
    }

    /// The loss of everything in `segment` from `offset` on.
    fn unreadable(
        &self,
        segment: &Segment,
        bytes: Range<usize>,
        offset: i64,
        why: String,
    ) -> Damage {
        let log_end = self.log.end_offset.get().copied();
        let end = segment.limit().or(log_end).or(segment.known_end());
        Damage {
            path: segment.path().to_owned(),
            bytes,
            fault: Fault::Unreadable(why),
            lost: offset..end.unwrap_or(0).max(offset.saturating_add(1)),
            may_hold_marker: true,
        }
    }
}

pub(super) fn stop_if(stop: bool) -> ControlFlow<()> {
    match stop {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    }
}
