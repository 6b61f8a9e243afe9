//! A group's lag: its committed offsets compared with the ends of the logs that are here.

use std::collections::HashMap;

use serde::Serialize;

use super::state::{CommittedOffset, Group};
use crate::source::Source;

#[derive(Debug, Serialize)]
pub struct OffsetRow<'a> {
    pub group: &'a str,
    pub topic: &'a str,
    pub partition: i32,
    pub offset: i64,
    /// In offsets, up to the log's end. `None` if the partition is not here, or ends before `offset`.
    pub lag: Option<i64>,
    pub log_start_offset: Option<i64>,
    pub log_end_offset: Option<i64>,
    pub commit_timestamp: i64,
    pub leader_epoch: Option<i32>,
    pub metadata: &'a str,
    /// The member to which the partition is assigned.
    pub member_id: Option<&'a str>,
}

impl OffsetRow<'_> {
    /// Says so if the offset lies outside its log.
    pub fn remark(&self) -> Option<String> {
        match self.log_start_offset.zip(self.log_end_offset)? {
            (start, _) if (0..start).contains(&self.offset) => {
                Some(format!("below the log start, {start}"))
            }
            (_, end) if self.offset > end => Some("beyond the end of this copy".to_owned()),
            _ => None,
        }
    }
}

impl Group {
    /// In topic and partition order.
    pub fn offset_rows<'a>(
        &'a self,
        name: &'a str,
        source: &'a Source,
    ) -> impl Iterator<Item = OffsetRow<'a>> {
        let mut owners = HashMap::new();
        for member in self.members.values() {
            for one in &member.assignment {
                owners.insert((one.topic.as_str(), one.partition), &*member.member_id);
            }
        }
        let offsets = self.offsets.iter();
        offsets.map(move |((topic, partition), commit)| {
            let ends = log_ends(source, topic, *partition, commit);
            OffsetRow {
                group: name,
                topic,
                partition: *partition,
                offset: commit.offset,
                lag: ends
                    .filter(|&(_, end)| (0..=end).contains(&commit.offset))
                    .map(|(_, end)| end - commit.offset),
                log_start_offset: ends.map(|(start, _)| start),
                log_end_offset: ends.map(|(_, end)| end),
                commit_timestamp: commit.timestamp,
                leader_epoch: commit.leader_epoch,
                metadata: &commit.metadata,
                member_id: owners.get(&(topic.as_str(), *partition)).copied(),
            }
        })
    }
}

/// The log start and log end offsets. `None` if the partition is not here in full, or belongs to
/// another topic of the same name.
fn log_ends(
    source: &Source,
    topic: &str,
    partition: i32,
    commit: &CommittedOffset,
) -> Option<(i64, i64)> {
    let replica = source.partition(topic, partition)?.replica();
    let is_other = |id: &String| replica.topic_id().is_some_and(|here| here != *id);
    let is_other_topic = commit.topic_id.as_ref().is_some_and(is_other);
    let log = replica
        .log()
        .filter(|log| !is_other_topic && !log.is_part())?;
    Some((log.log_start_offset(), log.log_end_offset()))
}
