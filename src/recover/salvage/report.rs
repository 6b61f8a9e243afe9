//! The content of `salvage-report.json`.

use serde::Serialize;

use super::placement::Placement;
use crate::audit::verify;
use crate::diagnostic::{Code, Coverage, Diagnostic, Shortfall};
use crate::log::{SalvagedGap, TopicPartition};
use crate::source::{Dropped, SalvageReport, Source};

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub summary: SalvageReport,
    pub written: Written,
    /// The partitions of which some replica is damaged, and where their copies belong.
    pub placements: Vec<Placement>,
    /// Whether anything was lost or left out, an unfinished last write included.
    pub incomplete: bool,
    /// About the source, and its forks from the other replicas.
    pub findings: Vec<Diagnostic>,
    pub coverage: Coverage,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Written {
    pub partitions: u64,
    pub records: u64,
    pub bytes: u64,
    /// How many of the records were taken from other replicas.
    pub records_from_replicas: u64,
}

pub fn empty_summary() -> SalvageReport {
    SalvageReport {
        format_version: SalvageReport::FORMAT_VERSION,
        dropped: Vec::new(),
        fates_known: Vec::new(),
        unread: Vec::new(),
    }
}

impl Written {
    pub(super) fn add_partition(&mut self, partition: Self) {
        self.partitions += 1;
        self.records += partition.records;
        self.bytes += partition.bytes;
        self.records_from_replicas += partition.records_from_replicas;
    }
}

impl Report {
    /// `skipped` has a finding for each partition that cannot be salvaged.
    pub(super) fn new(source: &Source, skipped: &[Diagnostic]) -> Self {
        let mut coverage = source.diagnostics().coverage();
        coverage.extend(skipped);
        Self {
            summary: empty_summary(),
            written: Written::default(),
            placements: Vec::new(),
            incomplete: source.diagnostics().has_errors() || !skipped.is_empty(),
            findings: [source.unread_outside_partitions(), skipped].concat(),
            coverage,
        }
    }

    /// Lists the files that were not read, and puts the findings in order.
    pub(in crate::recover) fn conclude(&mut self) {
        self.incomplete |= self.coverage.has_unread();
        let is_unread_file =
            |it: &&Diagnostic| it.shortfall == Some(Shortfall::Unread) && it.position.is_none();
        let unread = self.findings.iter().filter(is_unread_file);
        self.summary.unread = unread.map(|it| it.path.clone()).collect();
        verify::arrange(&mut self.findings);
    }

    /// Lists a partition's gaps, with those that touch as one.
    pub(super) fn add_dropped(
        &mut self,
        name: &TopicPartition,
        mut gaps: Vec<SalvagedGap>,
        fates_known: bool,
    ) {
        gaps.sort_by_key(|gap| gap.offsets.start);
        gaps.dedup_by(|next, kept| {
            let touches = next.offsets.start <= kept.offsets.end;
            if touches {
                kept.offsets.end = kept.offsets.end.max(next.offsets.end);
                kept.may_hold_marker |= next.may_hold_marker;
            }
            touches
        });
        if fates_known && gaps.iter().any(|gap| gap.may_hold_marker) {
            self.summary.fates_known.push(name.to_string());
        }
        self.summary
            .dropped
            .extend(gaps.into_iter().map(|gap| Dropped {
                topic: name.topic.clone(),
                partition: name.partition,
                first_offset: gap.offsets.start,
                last_offset: gap.offsets.end - 1,
                may_hold_marker: gap.may_hold_marker,
            }));
    }

    /// `verify` advises a salvage. Here a finding keeps only the advice that is still to be followed.
    pub(super) fn add_finding(&mut self, mut finding: Diagnostic, dropped_unsettled: bool) {
        finding.broker = None;
        finding.remedy = match finding.code {
            Code::LostMarker if dropped_unsettled => {
                Some("Nothing: they were left out.".to_owned())
            }
            Code::OverLimit => Some("Nothing: it was copied, with its CRC checked.".to_owned()),
            Code::LostMarker
            | Code::MissingOffsets
            | Code::MissingEnd
            | Code::MissingStart
            | Code::TopicIdMismatch
            | Code::UnknownTopicId
            | Code::Unreadable
            | Code::UnreadFile
            | Code::OverlappingSegments
            | Code::LeaderEpochAhead
            | Code::ProducerIdAhead
            | Code::StartBeyondEnd => finding.remedy,
            _ => None,
        };
        self.findings.push(finding);
    }
}
