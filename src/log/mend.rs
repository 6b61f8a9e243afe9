//! Fills a log's gaps from the partition's other replicas, as a scan meets them.

use std::collections::HashMap;
use std::ops::{ControlFlow, Range};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::checkpoint::LeaderEpochs;
use super::gap::{Gap, describe_offsets};
use super::local_log::{ALL_OFFSETS, Log};
use super::names::FileKind;
use super::parallel::{Piece, scan_all};
use super::repair::{Donor, Repair, Trust};
use super::scan::{Batch, Depth, Event};
use super::segment::Segment;
use crate::diagnostic::{Code, Diagnostic, Diagnostics};
use crate::segment::Fault;

pub(super) struct Donors {
    /// The same log without donors.
    own: Arc<Log>,
    donors: Vec<Donor>,
    epochs: OnceLock<Arc<LeaderEpochs>>,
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

    /// Whether the log has a gap that `counts`. It reads on every core, and decodes no record.
    pub fn has_gap(&self, counts: impl Fn(&Gap) -> bool + Sync) -> bool {
        let scan = self.scan(ALL_OFFSETS).depth(Depth::Batches);
        let note = |(): &(), lost: &mut Vec<bool>, event: Event<'_>| {
            if matches!(&event, Event::Gap(gap) if counts(gap)) {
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
        let epochs = Arc::clone(
            self.epochs
                .get_or_init(|| Arc::new(self.own.leader_epochs())),
        );
        let file = segment
            .map(|it| it.bytes_or_empty(FileKind::Log))
            .unwrap_or_default();
        let repair = Arc::new(Repair::new(&self.own, epochs, &self.donors, gap, file));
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
        let repair = self.repair;
        let end = repair.gap.offsets.end.min(self.request.offsets.end);
        // For each donor, the offset below which it has nothing more to give.
        let mut chances = vec![self.tried; repair.trusts.len()];
        while self.tried < end {
            let Some(index) = chances.iter().position(|&chance| chance <= self.tried) else {
                self.tried = chances.iter().fold(end, |first, &chance| first.min(chance));
                continue;
            };
            let (log, trust) = &repair.trusts[index];
            let scan = log.scan(self.tried..end).depth(self.request.depth);
            chances[index] = match scan.run(|event| self.take(event, *trust)) {
                Some(Stop::Visitor) => return ControlFlow::Break(()),
                Some(Stop::LacksUntil(offset)) => offset,
                None => end,
            };
        }
        self.tell_loss()
    }

    /// Passes over what cannot be taken, so that a donor is not sought anew for each such batch.
    fn take(&mut self, event: Event<'_>, trust: Trust) -> ControlFlow<Stop> {
        let offsets = match &event {
            Event::Batch(batch) if self.repair.was_here(batch, trust) => {
                batch.header.base_offset..batch.header.next_offset()
            }
            Event::Gap(gap) if gap.is_explained() && trust.shares_gaps() => {
                gap.offsets.start..gap.offsets.end.min(self.repair.gap.offsets.end)
            }
            _ => return ControlFlow::Continue(()),
        };
        if offsets.start > self.tried {
            return ControlFlow::Break(Stop::LacksUntil(offsets.start));
        } else if offsets.end <= self.tried {
            return ControlFlow::Continue(());
        }
        let event = match event {
            Event::Batch(batch) => {
                self.note(batch.log);
                let log = self.request.log;
                Event::Batch(Batch { log, ..batch })
            }
            Event::Gap(_) => Event::Gap(Gap::explained(self.tried..offsets.end)),
        };
        self.tell_loss().map_break(|()| Stop::Visitor)?;
        (self.told, self.tried) = (offsets.end, offsets.end);
        (self.visit)(event).map_break(|()| Stop::Visitor)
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
