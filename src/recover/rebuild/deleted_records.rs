//! Records that DeleteRecords had hidden, and that the new cluster would show again.

use serde_json::{Value as Json, json};

use super::findings::Findings;
use super::placement::PlacedTopic;
use crate::diagnostic::{Code, Diagnostic};
use crate::log::describe_offsets;

pub(super) const FILE_NAME: &str = "delete-records.json";

/// Warns of each such partition, and returns the input for `kafka-delete-records` if there is any.
pub(super) fn report(topics: &[PlacedTopic<'_>], findings: &mut Findings) -> Option<Json> {
    let mut partitions = Vec::new();
    for placed in topics {
        for election in placed.elections() {
            let Some(end) = election.deleted_below else {
                continue;
            };
            let (topic, leader) = (&placed.topic.name, election.leader);
            let (partition, offsets) = (leader.partition(), leader.log.local_start_offset()..end);
            let message = format!(
                "{topic}-{partition} will show {} again, which DeleteRecords seems to have hidden",
                describe_offsets(&offsets)
            );
            let remedy =
                format!("If so, give {FILE_NAME} to kafka-delete-records before consumers start.");
            let finding =
                Diagnostic::warning(Code::DeletedRecordsRestored, leader.replica.path(), message);
            findings.add(finding.offsets(offsets).remedy(remedy));
            partitions.push(json!({"topic": topic, "partition": partition, "offset": end}));
        }
    }
    (!partitions.is_empty()).then(|| json!({"version": 1, "partitions": partitions}))
}
