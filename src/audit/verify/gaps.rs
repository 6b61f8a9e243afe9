//! Offsets that are absent though no bytes are damaged: the cleaner's work, or a loss.

use std::ops::Range;
use std::path::Path;

use crate::cluster::Cluster;
use crate::diagnostic::{BrokerAction, Finding, Severity};
use crate::log::{Damage, Log, Segment, describe_offsets};
use crate::segment::Header;
use crate::source::{METADATA_TOPIC, Replica};

/// A compacted log has millions, and they are judged together.
const MOST_KEPT: usize = 10_000;

const FIND_THEM: &str =
    "Look for these records in the original directory, another replica or a backup.";

struct Gap {
    offsets: Range<i64>,
    /// It starts where a segment ends.
    between_segments: bool,
}

pub(super) struct GapCheck<'a> {
    log: &'a Log,
    next_offset: Option<i64>,
    gaps: Vec<Gap>,
    /// The end of the last batch that only the cleaner could have written.
    cleaned_to: Option<i64>,
    /// The end of the last gap inside a segment.
    thinned_to: Option<i64>,
}

impl<'a> GapCheck<'a> {
    pub fn new(log: &'a Log) -> Self {
        Self {
            log,
            next_offset: None,
            gaps: Vec::new(),
            cleaned_to: None,
            thinned_to: None,
        }
    }

    pub fn enter(&mut self, segment: &Segment) {
        if self.log.is_part() {
            self.next_offset = None;
        }
        self.reach(segment.base_offset(), true);
    }

    #[inline]
    pub fn batch(&mut self, header: &Header) {
        if self.next_offset != Some(header.base_offset) {
            self.thinned_to = Some(header.base_offset);
            self.reach(header.base_offset, false);
        }
        self.next_offset = Some(header.next_offset());
        if header.shows_compaction() {
            self.cleaned_to = self.next_offset;
        }
    }

    pub fn damage(&mut self, damage: &Damage) {
        self.reach(damage.lost.start, false);
        self.next_offset = Some(damage.lost.end);
    }

    fn reach(&mut self, offset: i64, between_segments: bool) {
        let start = self.next_offset.replace(offset).unwrap_or(offset);
        let offsets = start.max(self.log.local_start_offset())..offset;
        let has_room = self.gaps.len() < MOST_KEPT || between_segments;
        match self.gaps.last_mut() {
            _ if offsets.is_empty() => {}
            Some(last) if last.offsets.end == offsets.start => last.offsets.end = offsets.end,
            _ if has_room || self.log.was_salvaged(&offsets) => self.gaps.push(Gap {
                offsets,
                between_segments,
            }),
            _ => {}
        }
    }

    pub fn finish(self, replica: &Replica, cluster: &Cluster) -> Vec<Finding> {
        let mut findings = Vec::new();
        if !self.gaps.is_empty() {
            let ever_compacted = match replica.name().topic.as_str() {
                METADATA_TOPIC => Some(false),
                _ => replica.settings(cluster).ever_compacted(),
            };
            findings.extend(
                self.gaps
                    .iter()
                    .filter_map(|gap| self.judge(gap, ever_compacted)),
            );
        }
        if replica.is_whole() {
            findings.extend(self.head(replica, cluster));
            findings.extend(self.tail(replica));
            findings.extend(self.start_beyond_end());
        }
        findings
    }

    fn judge(&self, gap: &Gap, ever_compacted: Option<bool>) -> Option<Finding> {
        let first_dirty = self.log.checkpoints().first_dirty;
        let is_cleaned = ever_compacted == Some(true) || first_dirty.or(self.cleaned_to).is_some();
        let beyond_cleaner =
            Some(gap.offsets.start) >= first_dirty.max(self.cleaned_to).max(self.thinned_to);
        let (severity, code, why) = match ever_compacted {
            _ if self.log.was_salvaged(&gap.offsets) => (
                Severity::Warning,
                "salvaged-gap",
                "`salvage` lists that as lost",
            ),
            _ if is_cleaned && gap.between_segments && beyond_cleaner => (
                Severity::Warning,
                "missing-offsets",
                "the cleaner has left no trace this far on",
            ),
            _ if is_cleaned => return None,
            Some(_) if self.log.shows_compaction() => (
                Severity::Warning,
                "missing-offsets",
                "that looks like compaction, which no setting asks for",
            ),
            Some(_) => (
                Severity::Error,
                "missing-offsets",
                "the topic was never compacted",
            ),
            None if self.log.shows_compaction() => return None,
            None => (
                Severity::Warning,
                "missing-offsets",
                "nothing shows that the topic is compacted",
            ),
        };
        let segment = &self.log.segments()[self.log.segment_index(gap.offsets.start)];
        let path = if gap.between_segments {
            self.log.folder()
        } else {
            segment.path()
        };
        let mut finding = missing(severity, code, path, &gap.offsets, why);
        finding.next_good_offset = Some(gap.offsets.end);
        Some(finding)
    }

    /// The first leader epoch moves up with the log start, and so tells where that was.
    fn head(&self, replica: &Replica, cluster: &Cluster) -> Option<Finding> {
        let by_epochs = self
            .log
            .leader_epochs()
            .0
            .first()
            .map(|entry| entry.start_offset);
        let by_checkpoint = self.log.log_start_offset();
        let local_start = self.log.local_start_offset();
        let start = if by_checkpoint < local_start {
            by_checkpoint
        } else {
            by_epochs?
        };
        let first_base = self.log.segments().first()?.base_offset();
        let is_exact = replica.leftover().is_none() && replica.name().topic != METADATA_TOPIC;
        if start >= first_base || local_start > first_base || !is_exact {
            return None;
        }
        let (folder, offsets) = (self.log.folder(), start..local_start);
        let settings = replica.settings(cluster);
        let may_be_tiered = by_checkpoint < local_start && !settings.knows_overrides();
        if settings.remote_storage_enable().value || may_be_tiered {
            let message = format!(
                "{}: in tiered storage, and not checked",
                describe_offsets(&offsets)
            );
            return Some(Finding::new(Severity::Note, "tiered", folder, message).offsets(offsets));
        }
        let why = "the checkpoints put the log start there, but the first segment begins later";
        Some(missing(
            Severity::Warning,
            "missing-start",
            folder,
            &offsets,
            why,
        ))
    }

    fn start_beyond_end(&self) -> Option<Finding> {
        let (start, end) = (self.log.local_start_offset(), self.log.end_below_start()?);
        let message = format!(
            "the checkpointed log start, {start}, is past the log's end, {end}, so no record is visible"
        );
        let finding = Finding::new(
            Severity::Warning,
            "start-beyond-end",
            self.log.folder(),
            message,
        );
        let remedy = "If log-start-offset-checkpoint is wrong, correct it. `cat --leftovers` reads the records.";
        Some(
            finding
                .broker(BrokerAction::Truncates, "deletes every segment")
                .remedy(remedy),
        )
    }

    fn tail(&self, replica: &Replica) -> Option<Finding> {
        let (folder, offsets) = (self.log.folder(), self.log.missing_tail()?);
        let was_flushed = self.log.checkpoints().recovery_point > Some(offsets.start);
        Some(
            match was_flushed && replica.log_dir().was_shut_down_cleanly() {
                true => missing(
                    Severity::Error,
                    "missing-end",
                    folder,
                    &offsets,
                    "the broker had flushed that far when it stopped",
                ),
                false => {
                    let why = "a checkpoint or snapshot is ahead of the log, as after a power cut or in a copy of a running broker";
                    missing(Severity::Warning, "missing-end", folder, &offsets, why)
                }
            },
        )
    }
}

fn missing(
    severity: Severity,
    code: &'static str,
    path: &Path,
    offsets: &Range<i64>,
    why: &str,
) -> Finding {
    let message = format!("no trace of {}: {why}", describe_offsets(offsets));
    Finding::new(severity, code, path, message)
        .offsets(offsets.clone())
        .remedy(FIND_THEM)
}
