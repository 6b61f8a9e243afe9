//! The scan: a log's batches and gaps, in order. Every command but `dump` reads records through it.

use std::collections::VecDeque;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::gap::{Gap, overlap};
use super::local_log::Log;
use super::mend::{Interrupted, Request, with_visitor};
use super::names::FileKind;
use super::segment::Segment;
use super::tracker::Fate;
use super::witness::Witness;
use crate::segment::{
    BatchDecoder, Fault, Header, Marker, OwnedRecords, Place, Records, Skipped, Step,
};
use crate::storage::Bytes;

/// How much of each batch a scan reads. Every depth checks the CRC and the offsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// Headers, and the records of control batches only.
    Batches,
    /// The same, from a copy that a running broker cannot change. For passing batches on as stored.
    #[cfg_attr(not(feature = "serve"), expect(dead_code))]
    CopiedBatches,
    /// Every record, straight from the file. For audits that show no record's bytes.
    RecordsInPlace,
    /// Every record, from a copy that a running broker cannot change.
    Records,
}

pub enum Event<'a> {
    Batch(Batch<'a>),
    /// A gap that touches the scan's offsets, whole and already judged.
    Gap(Gap),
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
    log: &'a Log,
    offsets: Range<i64>,
    depth: Depth,
}

/// The buffers that one thread reuses from batch to batch.
pub(super) struct Scratch {
    decoder: BatchDecoder,
    copy: Vec<u8>,
}

/// How far a scan has come in one segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Progress {
    pub place: Place,
    /// The position at which the last step began.
    pub last_step: usize,
    /// The segment, or the offsets wanted from it, have run out.
    ran_out: bool,
    /// The rest of a gap that other replicas fill comes before `place`.
    mending: Option<Interrupted>,
}

impl Progress {
    fn at(place: Place, last_step: usize) -> Self {
        Self {
            place,
            last_step,
            ran_out: false,
            mending: None,
        }
    }

    pub fn is_done(&self) -> bool {
        self.ran_out && self.mending.is_none()
    }
}

/// Where [`Scan::advance`] stops, if the segment does not end first.
#[derive(Clone, Copy)]
pub(super) struct Until {
    /// Once a step has begun at or after this position.
    pub position: usize,
    /// Also before any bytes that are not plainly a batch.
    pub damage: bool,
}

impl Until {
    const END: Self = Self {
        position: usize::MAX,
        damage: false,
    };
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

    /// The position and header of the first batch that has any of `offsets`.
    pub fn first_batch(&self, offsets: Range<i64>) -> Option<(usize, Header)> {
        self.scan(offsets)
            .depth(Depth::Batches)
            .run(|event| match event {
                Event::Batch(batch) => ControlFlow::Break((batch.position, *batch.header)),
                Event::Gap(_) => ControlFlow::Continue(()),
            })
    }
}

impl<'a> Scan<'a> {
    pub fn depth(self, depth: Depth) -> Self {
        Self { depth, ..self }
    }

    /// Visits batches and gaps in order, on this thread, until `visit` breaks with a value.
    pub fn run<B>(&self, mut visit: impl FnMut(Event<'_>) -> ControlFlow<B>) -> Option<B> {
        let mut scratch = self.scratch();
        let stopped = self.segments().iter().find_map(|segment| {
            let mut progress = self.enter(segment);
            let flow = self.advance(segment, &mut progress, Until::END, &mut scratch, &mut visit);
            flow.break_value()
        });
        stopped.or_else(|| {
            self.report(self.gap_of_empty_folder(), None, &mut None, &mut visit)
                .break_value()
        })
    }

    /// The same, to the end.
    pub fn for_each(&self, mut visit: impl FnMut(Event<'_>)) {
        self.run(|event| {
            visit(event);
            ControlFlow::<()>::Continue(())
        });
    }

    /// The same as an iterator, at the price of a copy: for reading two logs in step.
    pub fn pull(self) -> impl Iterator<Item = Result<OwnedBatch, Gap>> + use<'a> {
        const BYTES_AHEAD: usize = 256 << 10;
        let (mut scratch, mut segments) = (self.scratch(), self.segments().iter());
        let mut ready = VecDeque::from_iter(self.gap_of_empty_folder().map(Err));
        let mut current = None;
        std::iter::from_fn(move || {
            while ready.is_empty() {
                let (segment, mut progress) = match current.take() {
                    Some(current) => current,
                    None => segments.next().map(|next| (next, self.enter(next)))?,
                };
                let mut size = 0;
                let mut keep = |event: Event<'_>| {
                    let item = match event {
                        Event::Batch(batch) => Ok(batch.to_owned()),
                        Event::Gap(gap) => Err(gap),
                    };
                    size += size_of_val(&item) + item.as_ref().map_or(0, |b| b.records.heap_size());
                    ready.push_back(item);
                    stop_if(size >= BYTES_AHEAD)
                };
                let _ = self.advance(segment, &mut progress, Until::END, &mut scratch, &mut keep);
                current = (!progress.is_done()).then_some((segment, progress));
            }
            ready.pop_front()
        })
    }

    /// The segments that hold the scan's offsets, or that border on the gaps among them.
    pub(super) fn segments(&self) -> &'a [Arc<Segment>] {
        if self.offsets.is_empty() {
            return &[];
        }
        let rest = &self.log.segments()[self.log.segment_index(self.offsets.start)..];
        match rest.partition_point(|segment| segment.base_offset() < self.offsets.end) {
            0 if self.missing_head().is_some() => &rest[..1],
            count => &rest[..count],
        }
    }

    /// What a log has lost if it has no segment at all, and so none to meet the gap in.
    pub(super) fn gap_of_empty_folder(&self) -> Option<Gap> {
        let tail = self
            .log
            .segments()
            .is_empty()
            .then(|| self.log.missing_tail())?;
        tail.filter(|tail| self.touches(&tail.offsets))
    }

    fn missing_head(&self) -> Option<&'a Gap> {
        let starts_early = self.offsets.start < self.log.segments().first()?.base_offset();
        let head = starts_early.then(|| self.log.missing_head())?;
        head.filter(|head| self.touches(&head.offsets))
    }

    pub(super) fn scratch(&self) -> Scratch {
        Scratch {
            decoder: self.log.decoder(),
            copy: Vec::new(),
        }
    }

    /// Seeks to where the scan starts in `segment`: below its base, if the log's head is missing.
    pub(super) fn enter(&self, segment: &Segment) -> Progress {
        let mut place = segment.locate(self.offsets.start);
        if let Some(head) = self
            .missing_head()
            .filter(|head| head.offsets.end == segment.base_offset())
        {
            place.next_offset = head.offsets.start;
        }
        Progress::at(place, place.position)
    }

    /// Where a scan would probably be once it had taken a step that begins in `positions`.
    pub(super) fn guess(
        &self,
        segment: &Segment,
        positions: Range<usize>,
        scratch: &mut Scratch,
    ) -> Option<Progress> {
        let bytes = segment.bytes(FileKind::Log).ok()?;
        let (position, header) = segment
            .walk(&bytes, &mut scratch.decoder)
            .guess(positions)?;
        Some(Progress::at(Place::after(position, &header), position))
    }

    /// Reads on in `segment`. `progress` is moved past each event before it is visited, so that a
    /// scan which `visit` has stopped can go on from there.
    pub(super) fn advance<B>(
        &self,
        segment: &Arc<Segment>,
        progress: &mut Progress,
        until: Until,
        scratch: &mut Scratch,
        visit: &mut impl FnMut(Event<'_>) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        if let Some(donors) = &self.log.donors {
            with_visitor(visit, |visit| {
                donors.resume(&self.request(), &mut progress.mending, visit)
            })?;
            if progress.ran_out {
                return ControlFlow::Continue(());
            }
        }
        let report = |gap, progress: &mut Progress, visit: &mut _| {
            self.report(gap, Some(segment), &mut progress.mending, visit)
        };
        if progress.place.next_offset < segment.base_offset() {
            progress.place.next_offset = segment.base_offset();
            report(self.log.missing_head().cloned(), progress, visit)?;
        }
        let file = match segment.bytes(FileKind::Log) {
            Ok(file) => file,
            Err(error) => {
                progress.ran_out = true;
                let skipped = self.unreadable_from(segment, progress.place, error.to_string());
                return report(
                    Some(self.log.judge_damage(segment, skipped)),
                    progress,
                    visit,
                );
            }
        };
        let (mut walk, mut witness) = (segment.walk(&file, &mut scratch.decoder), None);
        walk.resume(progress.place);
        if matches!(self.depth, Depth::CopiedBatches | Depth::Records) {
            walk = walk.copying(&mut scratch.copy);
        }
        while progress.last_step < until.position {
            let Place {
                position,
                next_offset,
            } = progress.place;
            if next_offset >= self.offsets.end {
                progress.ran_out = true;
                break;
            }
            let step = match until.damage {
                true => walk.step_without_search(),
                false => walk.step(),
            };
            let header = match step {
                Some(Step::Batch(ref header)) => header,
                Some(Step::Skipped(skipped)) => {
                    *progress = Progress::at(walk.place(), position);
                    report(self.damage(segment, &file, skipped), progress, visit)?;
                    continue;
                }
                None if position < file.len() => break,
                None => {
                    progress.ran_out = true;
                    return report(
                        self.log.judge_segment_end(segment, next_offset),
                        progress,
                        visit,
                    );
                }
            };
            if header.base_offset > next_offset && self.touches(&(next_offset..header.base_offset))
            {
                progress.place.next_offset = header.base_offset;
                let witness = witness.get_or_insert_with(|| Witness::new(segment));
                let offsets = next_offset..header.base_offset;
                report(
                    Some(self.log.judge_inner_gap(segment, offsets, witness)),
                    progress,
                    visit,
                )?;
            }
            *progress = Progress::at(walk.place(), position);
            if header.last_offset < self.offsets.start || header.base_offset >= self.offsets.end {
                continue;
            }
            let decode = matches!(self.depth, Depth::RecordsInPlace | Depth::Records)
                || header.is_control()
                || header.is_wrapper();
            match walk.open(header, decode) {
                Ok((bytes, records)) => visit(Event::Batch(Batch {
                    log: self.log,
                    segment,
                    position,
                    header,
                    bytes,
                    records: records.within(&self.offsets),
                }))?,
                Err(fault) => {
                    let skipped = Skipped::batch(position, header, fault);
                    report(self.damage(segment, &file, skipped), progress, visit)?;
                }
            }
        }
        ControlFlow::Continue(())
    }

    fn touches(&self, gap: &Range<i64>) -> bool {
        overlap(gap, &self.offsets) || (gap.is_empty() && self.offsets.contains(&gap.start))
    }

    /// Visits a gap, or what other replicas have in its place.
    fn report<B>(
        &self,
        gap: Option<Gap>,
        segment: Option<&Segment>,
        mending: &mut Option<Interrupted>,
        visit: &mut impl FnMut(Event<'_>) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        match (
            gap.filter(|gap| self.touches(&gap.offsets)),
            &self.log.donors,
        ) {
            (Some(gap), Some(donors)) if self.log.may_mend(&gap) => with_visitor(visit, |visit| {
                donors.fill(&self.request(), gap, segment, mending, visit)
            }),
            (Some(gap), _) => visit(Event::Gap(gap)),
            (None, _) => ControlFlow::Continue(()),
        }
    }

    fn request(&self) -> Request<'_> {
        Request {
            log: self.log,
            offsets: &self.offsets,
            depth: self.depth,
        }
    }

    /// Blames the disk where it, and not the bytes, is at fault. `None` for a write in progress.
    #[cold]
    fn damage(&self, segment: &Segment, file: &Bytes, mut skipped: Skipped) -> Option<Gap> {
        if segment.is_being_written(&skipped, file) {
            return None;
        }
        let is_last = skipped.bytes.end == file.len();
        // A broker trims its preallocated zeros when it rolls, which loses nothing.
        let log_end = self.log.cache.end_offset.get();
        let why = match log_end {
            Some(&end) if skipped.lost.start >= end => None,
            _ if is_last && segment.has_shrunk() => Some("it has been truncated".to_owned()),
            _ => file.check_read().err().map(|why| why.to_string()),
        };
        match why {
            Some(why) if is_last => {
                let (position, next_offset) = (skipped.bytes.start, skipped.lost.start);
                skipped = self.unreadable_from(
                    segment,
                    Place {
                        position,
                        next_offset,
                    },
                    why,
                );
            }
            Some(why) => skipped.fault = Fault::Unreadable(why),
            None => {}
        }
        Some(self.log.judge_damage(segment, skipped))
    }

    /// The loss of everything in `segment` from `place` on.
    fn unreadable_from(&self, segment: &Segment, place: Place, why: String) -> Skipped {
        let log_end = self.log.cache.end_offset.get().copied();
        let end = segment.limit().or(log_end).or(segment.known_end());
        Skipped {
            bytes: place.position..segment.size() as usize,
            fault: Fault::Unreadable(why),
            lost: place.next_offset..end.unwrap_or(0).max(place.next_offset.saturating_add(1)),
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
