//! Fills a log's gaps from the partition's other replicas.
//!
//! A batch is taken only if this replica once held it too: the two logs must share their history at
//! its offset, and this replica's cleaner must not have removed it.

use std::collections::HashMap;
use std::ops::{ControlFlow, Range};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::checkpoint::LeaderEpochs;
use super::gap::{Gap, describe_offsets};
use super::local_log::Log;
use super::names::FileKind;
use super::parallel::{Piece, scan_all};
use super::scan::{Batch, Depth, Event};
use super::segment::Segment;
use crate::diagnostic::{Code, Diagnostic, Diagnostics};
use crate::segment::{Fault, Header};
use crate::storage::Bytes;

/// A batch's offset, length, leader epoch, magic and CRC: enough to know it by.
const FINGERPRINT: usize = 21;
/// How much of a damaged stretch is searched for the fingerprint of each batch.
const MOST_SEARCHED: usize = 1 << 20;

/// Another replica, which has no other topic id.
#[derive(Clone)]
pub struct Donor {
    pub log: Arc<Log>,
    /// False where either replica has none, as before Kafka 2.8.
    pub has_same_topic_id: bool,
}

pub(super) struct Donors {
    /// The same log without donors.
    own: Arc<Log>,
    donors: Vec<Donor>,
    epochs: OnceLock<LeaderEpochs>,
    diagnostics: Diagnostics,
    /// The repairs that a scan has stopped in, by their gap's first offset.
    interrupted: Mutex<HashMap<i64, Arc<Repair>>>,
}

/// Where a scan has stopped inside a gap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Interrupted {
    gap_start: i64,
    next_offset: i64,
}

/// One gap, and how far each donor can be believed about it.
struct Repair {
    gap: Gap,
    /// The file that has damaged bytes in the gap's place.
    file: Bytes,
    trusts: Vec<(Arc<Log>, Trust)>,
}

#[derive(Clone, Copy)]
struct Trust {
    history: History,
    /// Its batches fill the damaged bytes exactly, so what it lacks there, this replica lacked too.
    is_exact: bool,
    /// This replica's cleaner has removed nothing there that the donor's has kept.
    has_no_extra: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum History {
    /// Both have the same batch after the gap, and so the same log up to it.
    Same,
    /// The same for each batch whose leader epoch is the one that this replica lists for its offset.
    ByEpoch,
    Unproven,
}

impl Log {
    /// The same log, whose scans take from `donors` what it has lost. Each such gap is told to
    /// `diagnostics` as a note.
    pub fn mended_from(self: &Arc<Self>, donors: Vec<Donor>, diagnostics: Diagnostics) -> Self {
        let mut mended = Self::new(
            self.folder.clone(),
            self.listing.clone(),
            self.evidence.clone(),
            &self.store,
        );
        mended.donors = Some(Donors {
            own: Arc::clone(self),
            donors,
            epochs: OnceLock::new(),
            diagnostics,
            interrupted: Mutex::default(),
        });
        mended
    }

    /// Whether a scan would ask other replicas for this gap's offsets.
    pub fn may_mend(&self, gap: &Gap) -> bool {
        let is_oversized = gap
            .damage
            .as_ref()
            .is_some_and(|it| matches!(it.fault, Fault::OverLimit(_)));
        self.donors.is_some() && !gap.is_explained() && !gap.offsets.is_empty() && !is_oversized
    }

    /// The gaps among `offsets` that are lost or in doubt.
    pub fn unexplained_gaps(&self, offsets: Range<i64>) -> Vec<Gap> {
        let mut gaps = Vec::new();
        self.scan(offsets)
            .depth(Depth::RecordsInPlace)
            .for_each(|event| {
                if let Event::Gap(gap) = event {
                    gaps.extend((!gap.is_explained()).then_some(gap));
                }
            });
        gaps
    }

    /// Whether any of `offsets` are lost. It reads on every core.
    pub fn has_lost_any(&self, offsets: Range<i64>) -> bool {
        let scan = self.scan(offsets).depth(Depth::Batches);
        let note = |(): &(), lost: &mut Vec<bool>, event: Event<'_>| {
            if matches!(event, Event::Gap(gap) if gap.is_lost()) {
                lost.push(true);
            }
        };
        let stop_at_loss =
            |(): &(), piece: Piece<'_, Vec<bool>>| piece.output.is_empty().then_some(()).ok_or(());
        scan_all([(scan, ())], note, stop_at_loss).is_err()
    }

    /// What is wrong with the log's two ends, and that no other replica makes good.
    pub fn problems_at_ends(&self) -> Vec<Diagnostic> {
        let ends = self
            .missing_head()
            .cloned()
            .into_iter()
            .chain(self.missing_tail());
        let gaps = ends.flat_map(|gap| match self.may_mend(&gap) {
            true => self.unexplained_gaps(gap.offsets),
            false => vec![gap],
        });
        gaps.filter_map(|gap| gap.problem()).collect()
    }
}

/// A scan's visitor. It is not generic, as a scan of this log starts scans of the others.
pub(super) type Visit<'a> = &'a mut dyn FnMut(Event<'_>) -> ControlFlow<()>;

/// Lends a generic visitor to `work`, and gives back the value with which it broke.
pub(super) fn with_visitor<B>(
    visit: &mut impl FnMut(Event<'_>) -> ControlFlow<B>,
    work: impl FnOnce(Visit<'_>) -> ControlFlow<()>,
) -> ControlFlow<B> {
    let mut value = None;
    let _ = work(&mut |event| visit(event).map_break(|broke| value = Some(broke)));
    value.map_or(ControlFlow::Continue(()), ControlFlow::Break)
}

/// A scan's request for the part of a gap that lies in its `offsets`.
pub(super) struct Request<'a> {
    pub log: &'a Log,
    pub offsets: &'a Range<i64>,
    pub depth: Depth,
}

impl Donors {
    /// Visits batches from the donors in the gap's place, and what is left of the gap. If `visit`
    /// breaks, `place` says where [`Self::resume`] is to go on.
    pub fn fill(
        &self,
        request: &Request<'_>,
        gap: Gap,
        segment: Option<&Segment>,
        place: &mut Option<Interrupted>,
        visit: Visit<'_>,
    ) -> ControlFlow<()> {
        let start = gap.offsets.start.max(request.offsets.start);
        let repair = Arc::new(self.prepare(gap, segment));
        self.run(request, &repair, start, place, visit)
    }

    pub fn resume(
        &self,
        request: &Request<'_>,
        place: &mut Option<Interrupted>,
        visit: Visit<'_>,
    ) -> ControlFlow<()> {
        let Some(at) = place.take() else {
            return ControlFlow::Continue(());
        };
        let repair = Arc::clone(&self.interrupted.lock()[&at.gap_start]);
        self.run(request, &repair, at.next_offset, place, visit)
    }

    fn run(
        &self,
        request: &Request<'_>,
        repair: &Arc<Repair>,
        start: i64,
        place: &mut Option<Interrupted>,
        visit: Visit<'_>,
    ) -> ControlFlow<()> {
        let mut filling = Filling {
            donors: self,
            request,
            repair,
            told: start,
            tried: start,
            visit: &mut *visit,
        };
        let flow = filling.run();
        let gap = &repair.gap.offsets;
        if flow.is_break() && filling.told < gap.end.min(request.offsets.end) {
            self.interrupted
                .lock()
                .insert(gap.start, Arc::clone(repair));
            *place = Some(Interrupted {
                gap_start: gap.start,
                next_offset: filling.told,
            });
        }
        flow
    }

    fn prepare(&self, gap: Gap, segment: Option<&Segment>) -> Repair {
        let next = self
            .own
            .first_batch(gap.offsets.end..i64::MAX)
            .map(|(_, next)| next);
        let is_uncleaned = self.own.is_uncleaned_from(gap.offsets.start);
        let trusts = self.donors.iter().filter_map(|donor| {
            let (ours, theirs) = (
                self.own.checkpoints().first_dirty,
                donor.log.checkpoints().first_dirty,
            );
            let trust = Trust {
                history: self.history(donor, next.as_ref())?,
                is_exact: !is_uncleaned
                    && gap.damage.as_ref().is_some_and(|it| {
                        size_at(&donor.log, &gap.offsets) == Some(it.bytes.len())
                    }),
                has_no_extra: is_uncleaned || (ours.is_some() && theirs >= ours),
            };
            Some((Arc::clone(&donor.log), trust))
        });
        Repair {
            trusts: trusts.collect(),
            file: segment
                .map(|it| it.bytes_or_empty(FileKind::Log))
                .unwrap_or_default(),
            gap,
        }
    }

    /// `next` is this replica's first batch after the gap. `None` if the donor contradicts it.
    fn history(&self, donor: &Donor, next: Option<&Header>) -> Option<History> {
        let by_epoch = match donor.has_same_topic_id && self.epochs().is_ascending() {
            true => History::ByEpoch,
            false => History::Unproven,
        };
        let Some(next) = next else {
            return Some(by_epoch);
        };
        let theirs = donor
            .log
            .first_batch(next.base_offset..next.base_offset + 1);
        // The cleaner keeps a batch's offsets and its producer, whichever records it takes.
        let identity = |it: &Header| {
            (
                it.base_offset,
                it.last_offset,
                it.producer_id,
                it.base_sequence,
            )
        };
        match theirs
            .map(|(_, theirs)| theirs)
            .filter(|theirs| theirs.leader_epoch == next.leader_epoch)
        {
            Some(theirs) if theirs == *next => Some(History::Same),
            Some(theirs) if identity(&theirs) != identity(next) => None,
            Some(theirs) if !theirs.shows_compaction() && !next.shows_compaction() => None,
            _ if self.epochs().epoch_at(next.base_offset) != Some(next.leader_epoch) => {
                Some(History::Unproven)
            }
            _ => Some(by_epoch),
        }
    }

    fn epochs(&self) -> &LeaderEpochs {
        self.epochs.get_or_init(|| self.own.leader_epochs())
    }
}

/// The size of a log's batches at `offsets`, if none of them is lost.
fn size_at(log: &Log, offsets: &Range<i64>) -> Option<usize> {
    let mut size = 0;
    let lost = log
        .scan(offsets.clone())
        .depth(Depth::Batches)
        .run(|event| match event {
            Event::Batch(batch) => {
                size += batch.header.size;
                ControlFlow::Continue(())
            }
            Event::Gap(gap) if gap.is_explained() => ControlFlow::Continue(()),
            Event::Gap(_) => ControlFlow::Break(()),
        });
    lost.is_none().then_some(size)
}

/// One pass over a gap.
struct Filling<'a> {
    donors: &'a Donors,
    request: &'a Request<'a>,
    repair: &'a Repair,
    /// The offsets below this have been visited.
    told: i64,
    /// No donor has those from `told` to this.
    tried: i64,
    visit: Visit<'a>,
}

/// Why the reading of one donor ends.
enum Stop {
    Visitor,
    /// It has nothing to give below this offset.
    LacksUntil(i64),
}

impl Filling<'_> {
    fn run(&mut self) -> ControlFlow<()> {
        let (repair, gap_end) = (self.repair, self.repair.gap.offsets.end);
        let end = gap_end.min(self.request.offsets.end);
        while self.tried < end {
            let (start, mut next_chance) = (self.tried, gap_end);
            for (log, trust) in &repair.trusts {
                let scan = log.scan(start..end).depth(self.request.depth);
                match scan.run(|event| self.take(event, *trust)) {
                    Some(Stop::Visitor) => return ControlFlow::Break(()),
                    Some(Stop::LacksUntil(offset)) => next_chance = next_chance.min(offset),
                    None => {}
                }
                if self.tried > start {
                    break;
                }
            }
            if self.tried == start {
                self.tried = next_chance.max(start + 1);
            }
        }
        self.tell_loss()
    }

    fn take(&mut self, event: Event<'_>, trust: Trust) -> ControlFlow<Stop> {
        let (event, end) = match event {
            Event::Batch(batch) if batch.header.base_offset > self.tried => {
                return ControlFlow::Break(Stop::LacksUntil(batch.header.base_offset));
            }
            Event::Batch(batch) if !self.was_here(&batch, trust) => {
                return ControlFlow::Break(Stop::LacksUntil(batch.header.next_offset()));
            }
            Event::Batch(batch) => {
                self.note(batch.log);
                let log = self.request.log;
                (
                    Event::Batch(Batch { log, ..batch }),
                    batch.header.next_offset(),
                )
            }
            Event::Gap(gap) if gap.offsets.end <= self.tried => return ControlFlow::Continue(()),
            Event::Gap(gap)
                if gap.is_explained() && trust.is_exact && trust.history == History::Same =>
            {
                let end = gap.offsets.end.min(self.repair.gap.offsets.end);
                (Event::Gap(Gap::explained(self.tried..end)), end)
            }
            Event::Gap(gap) => return ControlFlow::Break(Stop::LacksUntil(gap.offsets.end)),
        };
        self.tell_loss().map_break(|()| Stop::Visitor)?;
        (self.told, self.tried) = (end, end);
        (self.visit)(event).map_break(|()| Stop::Visitor)
    }

    /// Whether this replica held the donor's batch.
    fn was_here(&self, batch: &Batch<'_>, trust: Trust) -> bool {
        let (header, gap) = (batch.header, &self.repair.gap);
        if header.base_offset < gap.offsets.start || header.next_offset() > gap.offsets.end {
            return false;
        }
        let is_same_history = match trust.history {
            History::Same => true,
            History::ByEpoch => {
                self.donors.epochs().epoch_at(header.base_offset) == Some(header.leader_epoch)
            }
            History::Unproven => false,
        };
        // A batch that the donor's cleaner has thinned may lack records that were here.
        let is_same_content = trust.is_exact || (trust.has_no_extra && !header.shows_compaction());
        let has_left_its_mark = || {
            let damaged = gap
                .damage
                .as_ref()
                .and_then(|it| self.repair.file.get(it.bytes.clone()));
            let damaged = damaged.map_or(&[][..], |bytes| &bytes[..bytes.len().min(MOST_SEARCHED)]);
            memchr::memmem::find(damaged, &batch.bytes[..FINGERPRINT]).is_some()
        };
        (is_same_history && is_same_content) || has_left_its_mark()
    }

    /// Visits the offsets that no donor has had since the last batch, as what is left of the gap.
    fn tell_loss(&mut self) -> ControlFlow<()> {
        let offsets = std::mem::replace(&mut self.told, self.tried)..self.tried;
        if offsets.is_empty() {
            return ControlFlow::Continue(());
        }
        let mut rest = self.repair.gap.clone();
        if let Some(diagnostic) = rest
            .diagnostic
            .as_deref_mut()
            .filter(|_| offsets != rest.offsets)
        {
            diagnostic.message += &format!(
                "; no other replica given can stand in for {}",
                describe_offsets(&offsets)
            );
            (diagnostic.first_offset, diagnostic.last_offset) =
                (Some(offsets.start), Some(offsets.end - 1));
            diagnostic.next_good_offset = Some(offsets.end);
        }
        (self.visit)(Event::Gap(Gap { offsets, ..rest }))
    }

    fn note(&self, donor: &Log) {
        let offsets = &self.repair.gap.offsets;
        let message = format!(
            "reading from here in place of {}, which has lost {}",
            self.donors.own.folder().display(),
            describe_offsets(offsets)
        );
        let note = Diagnostic::note(Code::MendedFromReplica, donor.folder(), message);
        self.donors
            .diagnostics
            .report(note.offsets(offsets.clone()));
    }
}
