//! Follows the scan of one log, and hands each batch and gap to each check.

use std::sync::Arc;

use serde::Serialize;

use super::aborts::{AbortCheck, lost_markers};
use super::epochs::{EpochCheck, WrongEpoch};
use super::indexes::IndexCheck;
use super::{partition, tier};
use crate::audit::scan::fold;
use crate::audit::startup::{Census, Node, Recovery, Written};
use crate::diagnostic::{BrokerAction, Code, Diagnostic, Severity};
use crate::log::{Event, Fate, Gap, Log, Segment};
use crate::segment::{Header, Marker};
use crate::source::Replica;

/// Further gaps in a segment are told as one finding, which keeps memory bounded.
const MOST_GAPS_A_SEGMENT: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Thoroughness {
    /// CRCs, framing, offset order and both indexes.
    Quick,
    /// Every record too, and every other file.
    Full,
}

/// What was read and found intact.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Totals {
    pub partitions: u64,
    pub segments: u64,
    pub batches: u64,
    pub records: u64,
    pub bytes: u64,
}

impl Totals {
    pub fn add(&mut self, other: Self) {
        self.partitions += other.partitions;
        self.segments += other.segments;
        self.batches += other.batches;
        self.records += other.records;
        self.bytes += other.bytes;
    }
}

/// What the checks need of a scan's event, free of the scan's buffers.
pub enum Scanned {
    Batch {
        position: usize,
        header: Header,
        marker: Option<Marker>,
        is_renumbered: bool,
    },
    Gap(Gap),
}

impl From<Event<'_>> for Scanned {
    #[inline]
    fn from(event: Event<'_>) -> Self {
        match event {
            Event::Batch(batch) => Self::Batch {
                position: batch.position,
                header: *batch.header,
                marker: batch.marker(),
                is_renumbered: batch.records.is_renumbered,
            },
            Event::Gap(gap) => Self::Gap(gap),
        }
    }
}

/// All that is wrong with one partition directory.
#[derive(Default)]
pub struct Checked {
    pub findings: Vec<Diagnostic>,
    pub totals: Totals,
    pub wrong_epochs: Vec<WrongEpoch>,
    /// See [`Node::load`].
    pub records_expired: u64,
    /// Whether nothing tells how some transaction ended.
    pub has_unknown_fates: bool,
    /// See [`Log::gaps_with_lost_markers`].
    pub gaps_with_lost_markers: Vec<Gap>,
}

pub struct LogCheck<'a> {
    replica: &'a Replica,
    log: &'a Log,
    /// The log that is asked how transactions ended.
    fates: &'a Log,
    /// `None` for a remote tier.
    node: Option<&'a Node<'a>>,
    thoroughness: Thoroughness,
    checked: Checked,
    segment: Option<SegmentCheck>,
    /// The findings about offsets that are absent though no bytes are damaged.
    missing: Vec<Diagnostic>,
    may_lack_markers: bool,
    /// One finding for all the batches whose records have wrong offset deltas.
    renumbered: Option<Diagnostic>,
    epochs: EpochCheck<'a>,
    aborts: AbortCheck<'a>,
    census: Census<'a>,
}

struct SegmentCheck {
    segment: Arc<Segment>,
    indexes: IndexCheck,
    damage_count: usize,
    missing_count: usize,
}

impl<'a> LogCheck<'a> {
    pub fn new(
        replica: &'a Replica,
        log: &'a Log,
        node: Option<&'a Node<'a>>,
        thoroughness: Thoroughness,
    ) -> Self {
        Self {
            replica,
            log,
            fates: log,
            node,
            thoroughness,
            checked: Checked::default(),
            segment: None,
            missing: Vec::new(),
            may_lack_markers: false,
            renumbered: None,
            epochs: EpochCheck::new(log),
            aborts: AbortCheck::new(log),
            census: Census::new(log),
        }
    }

    /// Takes the markers that `mended` has from other replicas into account.
    pub fn with_fates_of(self, mended: &'a Log) -> Self {
        Self {
            fates: mended,
            ..self
        }
    }

    /// Takes the next events of the scan, which come from `segment`.
    pub fn take(&mut self, segment: &Arc<Segment>, events: &[Scanned]) {
        let mut check = match self.segment.take() {
            Some(check) if Arc::ptr_eq(&check.segment, segment) => check,
            previous => {
                self.leave(previous);
                self.enter(segment)
            }
        };
        for event in events {
            match event {
                Scanned::Batch {
                    position,
                    header,
                    marker,
                    is_renumbered,
                } => {
                    if *is_renumbered {
                        self.renumbered(segment, *position, header);
                    }
                    check.indexes.batch(*position, header);
                    self.epochs.batch(*position, header);
                    self.aborts.batch(header, *marker);
                    self.census.batch(header);
                    let totals = &mut self.checked.totals;
                    totals.batches += 1;
                    totals.bytes += header.size as u64;
                    totals.records += header.data_records();
                }
                Scanned::Gap(gap) => self.gap(&mut check, gap),
            }
        }
        self.segment = Some(check);
    }

    fn enter(&mut self, segment: &Arc<Segment>) -> SegmentCheck {
        self.checked.totals.segments += 1;
        self.census.enter(segment);
        let recovery = self.node.map_or(Recovery::BelievesIndexes, |node| {
            node.recovery(self.replica, self.log, segment)
        });
        let is_checked = self.thoroughness == Thoroughness::Full
            && recovery != Recovery::Rebuilds
            && !segment.is_cut();
        self.aborts.enter(segment, is_checked.then_some(recovery));
        SegmentCheck {
            segment: Arc::clone(segment),
            indexes: IndexCheck::new(segment, recovery),
            damage_count: 0,
            missing_count: 0,
        }
    }

    #[cold]
    fn renumbered(&mut self, segment: &Segment, position: usize, header: &Header) {
        let first = self.renumbered.get_or_insert_with(|| {
            let message = "a producer numbered this batch's records wrongly; they are intact, but a consumer may see other offsets or skip some";
            let finding = Diagnostic::warning(Code::WrongOffsetDeltas, segment.path(), message);
            Diagnostic {
                count: 0,
                ..finding.bytes(position..position + header.size).offsets(header.base_offset..header.next_offset())
            }
        });
        first.count += 1;
    }

    fn gap(&mut self, check: &mut SegmentCheck, gap: &Gap) {
        self.aborts.gap(gap);
        if gap.damage.is_some() {
            self.census.damage();
        }
        self.may_lack_markers |= Some(gap.offsets.end) == check.segment.limit();
        let Some(mut finding) = gap.diagnostic.as_deref().cloned() else {
            return;
        };
        self.may_lack_markers |= !gap.offsets.is_empty();
        let Some(damage) = &gap.damage else {
            check.missing_count += 1;
            return self.add_missing(finding, check.missing_count);
        };
        check.indexes.damage(damage, &gap.offsets);
        check.damage_count += 1;
        let findings = &mut self.checked.findings;
        if let Some(last) = findings
            .last_mut()
            .filter(|_| check.damage_count > MOST_GAPS_A_SEGMENT)
        {
            return fold(last, &finding, "damage");
        }
        if finding.code == Code::OverLimit {
            // Its CRC is good, so nothing is known to be wrong with it.
            finding.soften();
        }
        findings.push(finding);
    }

    fn add_missing(&mut self, finding: Diagnostic, count_in_segment: usize) {
        match self.missing.last_mut() {
            Some(last) if count_in_segment > MOST_GAPS_A_SEGMENT => {
                fold(last, &finding, "offsets are missing")
            }
            _ => self.missing.push(finding),
        }
    }

    fn leave(&mut self, check: Option<SegmentCheck>) {
        if let Some(check) = check.filter(|check| !check.segment.is_cut()) {
            self.checked.findings.extend(check.indexes.finish());
            self.checked.findings.extend(self.aborts.leave());
        }
    }

    pub fn finish(mut self) -> Checked {
        let last = self.segment.take();
        if last.is_none() {
            self.missing
                .extend(self.log.missing_tail().and_then(|tail| tail.problem()));
        }
        self.leave(last);
        let (replica, log, mut checked) = (self.replica, self.log, self.checked);
        let findings = &mut checked.findings;
        if self.aborts.saw_transactions() && self.may_lack_markers {
            let unsettled = self.fates.unsettled_transactions();
            checked.has_unknown_fates = unsettled.iter().any(|txn| txn.fate == Fate::Unknown);
            findings.extend(lost_markers(log, unsettled));
            checked.gaps_with_lost_markers = self.fates.gaps_with_lost_markers();
            findings.extend(
                checked
                    .gaps_with_lost_markers
                    .iter()
                    .filter_map(Gap::problem),
            );
        }
        findings.extend(self.missing);
        findings.extend(self.renumbered);
        findings.extend(log.start_beyond_end());
        let (epoch_findings, wrong_epochs, top_epoch) = self
            .epochs
            .finish(replica.log_dir().was_shut_down_cleanly());
        findings.extend(epoch_findings);
        findings.extend(replica.unread(Ok(log)).into_iter().map(|mut unread| {
            // A broker would take the stray file for a segment, and hide the records behind it.
            if unread.code == Code::OverlappingSegments {
                unread.severity = Severity::Error;
                return unread.broker(
                    BrokerAction::Unknown,
                    "takes it for a segment, so consumers can miss the records behind it",
                );
            }
            unread
        }));
        if let Some(node) = self.node {
            let with_files = self.thoroughness == Thoroughness::Full && replica.is_whole();
            if with_files {
                findings.extend(node.check_small_files(replica, log));
                findings.extend(partition::check(log));
            }
            let written = with_files.then_some(Written { top_epoch });
            checked.records_expired = node.load(replica, log, &self.census, written, findings);
        } else {
            tier::check(replica, log, findings);
        }
        checked.totals.partitions = 1;
        Checked {
            wrong_epochs,
            ..checked
        }
    }
}
