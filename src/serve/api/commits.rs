//! Committed offsets: those on the disk, and over them those that clients have committed since.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_commit_request::OffsetCommitRequestPartition;
use kafka_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions,
    OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};
use kafka_protocol::messages::{
    OffsetCommitRequest, OffsetCommitResponse, OffsetFetchRequest, OffsetFetchResponse, TopicName,
};

use super::membership::{identity, logged};
use super::{Call, code, distinct, string};
use crate::serve::data::parse_id;
use crate::serve::groups::{Commit, Commits};

/// Kafka's default for `offset.metadata.max.bytes`.
const LONGEST_METADATA: usize = 4096;

pub fn commit(call: &Call<'_>, request: OffsetCommitRequest) -> OffsetCommitResponse {
    let topics = call.broker.data.topics();
    let check = |topic: &str, asked: &OffsetCommitRequestPartition| {
        let metadata = asked.committed_metadata.as_deref().unwrap_or_default();
        if !topics
            .by_name(topic)
            .is_some_and(|topic| topic.has(asked.partition_index))
        {
            Err(ResponseError::UnknownTopicOrPartition)
        } else if metadata.len() > LONGEST_METADATA {
            Err(ResponseError::OffsetMetadataTooLarge)
        } else {
            Ok(Commit {
                offset: asked.committed_offset,
                metadata: metadata.to_owned(),
            })
        }
    };
    let mut commits = Commits::new();
    for topic in &request.topics {
        for asked in &topic.partitions {
            let key = || (topic.name.to_string(), asked.partition_index);
            commits.extend(check(&topic.name, asked).map(|commit| (key(), commit)));
        }
    }
    let who = identity(&request.member_id, &request.group_instance_id);
    let epoch = request.generation_id_or_member_epoch;
    let outcome = logged(
        call,
        call.broker
            .groups
            .commit(&request.group_id, who, epoch, commits),
    );
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|asked| {
            OffsetCommitResponsePartition::default()
                .with_partition_index(asked.partition_index)
                .with_error_code(code(&check(&topic.name, asked).and(outcome)))
        });
        OffsetCommitResponseTopic::default()
            .with_name(topic.name.clone())
            .with_partitions(partitions.collect())
    });
    OffsetCommitResponse::default().with_topics(topics.collect())
}

/// From version 8 on a request names several groups, and the same fields have other types.
macro_rules! topics {
    ($call:expr, $asked:expr, $topic:ident, $partition:ident) => {{
        let names = $asked
            .topics
            .map(|all| all.into_iter().map(|it| (it.name, it.partition_indexes)));
        let topics = select($call, committed($call, &$asked.group_id), names).into_iter();
        Vec::from_iter(topics.map(|(name, partitions)| {
            let partitions = partitions.into_iter().map(|(index, commit)| {
                $partition::default()
                    .with_partition_index(index)
                    .with_committed_offset(commit.offset)
                    .with_metadata(Some(commit.metadata.into()))
            });
            $topic::default()
                .with_name(name)
                .with_partitions(partitions.collect())
        }))
    }};
}

pub fn fetch(call: &Call<'_>, request: OffsetFetchRequest) -> OffsetFetchResponse {
    if call.version < 8 {
        let topics = topics!(
            call,
            request,
            OffsetFetchResponseTopic,
            OffsetFetchResponsePartition
        );
        return OffsetFetchResponse::default().with_topics(topics);
    }
    let groups = distinct(request.groups, |group| group.group_id.clone()).map(|group| {
        let topics = topics!(
            call,
            group,
            OffsetFetchResponseTopics,
            OffsetFetchResponsePartitions
        );
        OffsetFetchResponseGroup::default()
            .with_group_id(group.group_id)
            .with_topics(topics)
    });
    OffsetFetchResponse::default().with_groups(groups.collect())
}

fn committed(call: &Call<'_>, group: &str) -> Commits {
    let (stored, topics) = (call.broker.data.stored_groups(), call.broker.data.topics());
    let on_disk = stored
        .get(group)
        .into_iter()
        .flat_map(|group| &group.offsets);
    // An offset in an earlier topic of the same name says nothing about this one.
    let on_disk = on_disk.filter(|((topic, _), commit)| {
        let id = commit
            .topic_id
            .as_deref()
            .and_then(parse_id)
            .filter(|id| !id.is_nil());
        id.zip(topics.by_name(topic))
            .is_none_or(|(id, topic)| id == topic.id)
    });
    let on_disk = on_disk.map(|(key, commit)| {
        let (offset, metadata) = (commit.offset, commit.metadata.clone());
        (key.clone(), Commit { offset, metadata })
    });
    let mut commits = Commits::from_iter(on_disk);
    commits.extend(call.broker.groups.commits(group));
    commits
}

/// The commits for the partitions that were asked for, or else for all that clients are told of.
/// Kafka's tools give up on a group that has an offset in an unknown partition.
fn select(
    call: &Call<'_>,
    commits: Commits,
    asked: Option<impl Iterator<Item = (TopicName, Vec<i32>)>>,
) -> BTreeMap<TopicName, BTreeMap<i32, Commit>> {
    let mut topics: BTreeMap<TopicName, BTreeMap<_, _>> = BTreeMap::new();
    let wants_all = asked.is_none();
    for (name, partitions) in asked.into_iter().flatten() {
        let none = |index| {
            (
                index,
                Commit {
                    offset: -1,
                    metadata: String::new(),
                },
            )
        };
        topics
            .entry(name)
            .or_default()
            .extend(partitions.into_iter().map(none));
    }
    let served = call.broker.data.topics();
    for ((topic, index), commit) in commits {
        let name = string(&topic);
        let is_wanted = match wants_all {
            true => served.by_name(&topic).is_some_and(|it| it.has(index)),
            false => topics.get(&name).is_some_and(|it| it.contains_key(&index)),
        };
        if is_wanted {
            topics.entry(name).or_default().insert(index, commit);
        }
    }
    topics
}
