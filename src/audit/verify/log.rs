//! Follows the scan of one log, and hands each batch to each check.

use std::sync::Arc;

use super::aborts::AbortCheck;
use super::epochs::{EpochCheck, WrongEpoch};
use super::gaps::GapCheck;
use super::indexes::IndexCheck;
use super::recovery::{Forecast, Recovery};
use super::{Thoroughness, Totals, kraft, partition};
use crate::cluster::Cluster;
use crate::diagnostic::{Finding, Severity};
use crate::log::{Damage, Event, Log, Loss, Segment, describe_offsets};
use crate::segment::{Header, Marker};
use crate::source::{METADATA_TOPIC, Replica};

/// Beyond this a segment's damage is told as one finding, which keeps memory bounded.
const MOST_DAMAGE_A_SEGMENT: usize = 1000;

/// What the checks need of a scan's event.
pub enum Item {
    Batch {
        position: usize,
        header: Header,
        marker: Option<Marker>,
    },
    Damage(Box<Damage>),
}

impl From<Event<'_>> for Item {
    #[inline]
    fn from(event: Event<'_>) -> Self {
        match event {
            Event::Batch(batch) => Self::Batch {
                position: batch.position,
                header: *batch.header,
                marker: batch.marker(),
            },
            Event::Damage(damage) => Self::Damage(Box::new(damage)),
        }
    }
}

/// All that is wrong with one partition directory.
pub struct Checked {
    pub findings: Vec<Finding>,
    pub totals: Totals,
    /// Offsets that damage took, or that are certainly missing.
    pub lost: Vec<Loss>,
    pub wrong_epochs: Vec<WrongEpoch>,
}

pub struct LogCheck<'a> {
    replica: &'a Replica,
    log: &'a Log,
    cluster: &'a Cluster,
    thoroughness: Thoroughness,
    checked: Checked,
    segment: Option<SegmentCheck>,
    gaps: GapCheck<'a>,
    epochs: EpochCheck<'a>,
    aborts: AbortCheck<'a>,
    forecast: Forecast<'a>,
}

struct SegmentCheck {
    segment: Arc<Segment>,
    indexes: IndexCheck,
    damage_count: usize,
}

impl<'a> LogCheck<'a> {
    pub fn new(
        replica: &'a Replica,
        log: &'a Log,
        cluster: &'a Cluster,
        thoroughness: Thoroughness,
    ) -> Self {
        let totals = Totals {
            partitions: 1,
            ..Totals::default()
        };
        Self {
            replica,
            log,
            cluster,
            thoroughness,
            checked: Checked {
                findings: Vec::new(),
                totals,
                lost: Vec::new(),
                wrong_epochs: Vec::new(),
            },
            segment: None,
            gaps: GapCheck::new(log),
            epochs: EpochCheck::new(log),
            aborts: AbortCheck::new(log),
            forecast: Forecast::new(replica, log),
        }
    }

    /// Takes the next items of the scan, which come from `segment`.
    pub fn take(&mut self, segment: &Arc<Segment>, items: &[Item]) {
        let mut check = match self.segment.take() {
            Some(check) if Arc::ptr_eq(&check.segment, segment) => check,
            previous => {
                previous
                    .into_iter()
                    .for_each(|previous| self.leave(previous));
                self.enter(segment)
            }
        };
        for item in items {
            match item {
                Item::Batch {
                    position,
                    header,
                    marker,
                } => {
                    check.indexes.batch(*position, header);
                    self.gaps.batch(header);
                    self.epochs.batch(*position, header);
                    self.aborts.batch(header, *marker);
                    self.forecast.batch(header);
                    let totals = &mut self.checked.totals;
                    totals.batches += 1;
                    totals.bytes += header.size as u64;
                    totals.records += header.data_records();
                }
                Item::Damage(damage) => self.damage(&mut check, damage),
            }
        }
        self.segment = Some(check);
    }

    fn enter(&mut self, segment: &Arc<Segment>) -> SegmentCheck {
        self.checked.totals.segments += 1;
        self.gaps.enter(segment);
        let recovery = self.forecast.recovery(segment);
        if self.thoroughness == Thoroughness::Full {
            self.aborts.enter(segment, recovery == Recovery::None);
        }
        SegmentCheck {
            segment: Arc::clone(segment),
            indexes: IndexCheck::new(segment, recovery),
            damage_count: 0,
        }
    }

    fn damage(&mut self, check: &mut SegmentCheck, damage: &Damage) {
        check.indexes.damage(damage);
        self.gaps.damage(damage);
        self.aborts.damage(damage);

        let (offsets, may_hold_marker) = (damage.lost.clone(), damage.may_hold_marker);
        self.checked
            .lost
            .extend((!offsets.is_empty()).then_some(Loss {
                offsets,
                may_hold_marker,
            }));
        check.damage_count += 1;
        let findings = &mut self.checked.findings;
        if let Some(last) = findings
            .last_mut()
            .filter(|_| check.damage_count > MOST_DAMAGE_A_SEGMENT)
        {
            let offsets = last.first_offset.unwrap_or(damage.lost.start)..damage.lost.end;
            let bytes = last.position.unwrap_or(0)..damage.bytes.end;
            let message = format!(
                "damage in many more places, among {}",
                describe_offsets(&offsets)
            );
            let rest = Finding::new(Severity::Error, last.code, &damage.path, message);
            *last = Finding {
                count: last.count + 1,
                ..rest.bytes(bytes).offsets(offsets)
            };
            return;
        }
        let mut finding = Finding::from(damage);
        let goes_on =
            damage.bytes.end < check.segment.size() as usize || check.segment.limit().is_some();
        finding.next_good_offset = goes_on.then_some(damage.lost.end);
        if !damage.lost.is_empty() && damage.lost.end <= self.log.local_start_offset() {
            finding.severity = finding.severity.max(Severity::Warning);
            finding.message += ", all below the log start";
        }
        self.forecast.damage(&check.segment, damage, findings.len());
        findings.push(finding);
    }

    fn leave(&mut self, check: SegmentCheck) {
        self.forecast.leave_segment();
        self.checked.findings.extend(check.indexes.finish());
        self.checked.findings.extend(self.aborts.leave());
    }

    pub fn finish(mut self) -> Checked {
        self.segment
            .take()
            .into_iter()
            .for_each(|check| self.leave(check));
        let (replica, log, mut checked) = (self.replica, self.log, self.checked);
        self.forecast.annotate(&mut checked.findings);

        let gaps = self.gaps.finish(replica, self.cluster);
        let certain = gaps
            .iter()
            .filter(|gap| gap.severity == Severity::Error || gap.code == "missing-end");
        checked.lost.extend(certain.filter_map(|gap| {
            let offsets = gap.first_offset?..gap.last_offset? + 1;
            Some(Loss {
                offsets,
                may_hold_marker: true,
            })
        }));
        if self.aborts.saw_transactions() && !(checked.lost.is_empty() && gaps.is_empty()) {
            checked.findings.extend(super::aborts::lost_markers(log));
        }
        checked.findings.extend(gaps);
        let (epoch_findings, wrong_epochs) = self
            .epochs
            .finish(replica.log_dir().was_shut_down_cleanly());
        checked.findings.extend(epoch_findings);
        checked.wrong_epochs = wrong_epochs;
        if self.thoroughness == Thoroughness::Full && replica.is_whole() {
            checked
                .findings
                .extend(partition::check(replica, log, self.cluster));
            if replica.name().topic == METADATA_TOPIC {
                checked.findings.extend(kraft::check(log));
            }
        }
        if replica.leftover().is_some() {
            checked.findings.iter_mut().for_each(soften);
        }
        checked
    }
}

/// No consumer reads a leftover folder, so what is wrong with it is no error.
fn soften(finding: &mut Finding) {
    finding.severity = finding.severity.max(Severity::Warning);
    (finding.broker, finding.remedy) = (None, None);
}
