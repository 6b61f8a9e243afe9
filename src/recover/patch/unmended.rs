//! The faults that a patch leaves as they are.

use crate::diagnostic::{Broker, Code, Diagnostic, Severity};
use crate::log::describe_offsets;
use crate::recover::salvage::Job;
use crate::source::METADATA_TOPIC;

#[derive(Default)]
pub(super) struct Unmended {
    faults: Vec<(Code, Severity)>,
    /// Where the directory disagrees with the cluster's metadata.
    disagreements: Vec<(Code, Severity)>,
    /// The disagreements may then come from the damage, and only `verify` can tell afterwards.
    mends_metadata: bool,
}

impl Unmended {
    pub fn add_partition(&mut self, job: &Job<'_>, findings: &[Diagnostic]) {
        for finding in findings {
            let is_harmful = finding.severity == Severity::Error
                || finding.broker.as_ref().is_some_and(Broker::is_harmful);
            match finding.code {
                _ if !is_harmful => {}
                // The file is set aside, and a broker then does the same with the folder.
                Code::BadPartitionMetadata if job.topic_id.is_none() => {
                    self.faults.push((Code::UnknownTopicId, Severity::Warning));
                }
                Code::BadMetadataLog
                | Code::LeaderEpochAhead
                | Code::MissingMetadataSnapshot
                | Code::OlderRelease
                | Code::ProducerIdAhead
                | Code::TopicIdMismatch
                | Code::UnassignedReplica
                | Code::UnknownTopicId => self.disagreements.push((finding.code, finding.severity)),
                code => {
                    self.mends_metadata |= job.name.topic == METADATA_TOPIC
                        && (finding.shortfall.is_some() || code == Code::BadMetadataSnapshot);
                }
            }
        }
    }

    /// A full salvage leaves such a log out. To take it from a node could cost the only metadata there is.
    pub fn add_metadata_log(&mut self, skipped: &mut Diagnostic) {
        let hole = skipped.first_offset.zip(skipped.last_offset);
        let hole = hole.map(|(first, last)| describe_offsets(&(first..last + 1)));
        skipped.message = format!(
            "the metadata log is left as it is: no intact snapshot or batch has {}, and a node halts on a log with a hole",
            hole.as_deref().unwrap_or("some offsets")
        );
        let remedy = "Give another node's directory with --replica, or do what `verify` says of this folder.";
        skipped.remedy = Some(remedy.to_owned());
        self.faults.push((skipped.code, skipped.severity));
    }

    /// A finding that the patch mends has lost its forecast.
    pub fn add_root(&mut self, finding: &Diagnostic) {
        if finding.severity == Severity::Error && finding.broker.is_some() {
            self.faults.push((finding.code, finding.severity));
        }
    }

    pub fn has_errors(&self) -> bool {
        self.all().any(|&(_, severity)| severity == Severity::Error)
    }

    pub fn codes(&self) -> Vec<Code> {
        let mut codes = Vec::from_iter(self.all().map(|&(code, _)| code));
        codes.sort_by_cached_key(Code::to_string);
        codes.dedup();
        codes
    }

    fn all(&self) -> impl Iterator<Item = &(Code, Severity)> {
        let disagreements = self.disagreements.iter().filter(|_| !self.mends_metadata);
        self.faults.iter().chain(disagreements)
    }
}
