//! The files in a partition directory other than its segments.

use std::path::Path;

use super::root::{as_kafka_reads, refusal};
use crate::cluster::Cluster;
use crate::diagnostic::{BrokerAction, Code, Diagnostic, Severity};
use crate::log::checkpoint::{LeaderEpochs, parse_partition_metadata, read_parsed};
use crate::log::{FileKind, LEADER_EPOCH_CHECKPOINT, Log};
use crate::source::{METADATA_TOPIC, PARTITION_METADATA, Replica};
use crate::storage::{EntryKind, Location};

pub(super) fn unlistable(replica: &Replica) -> Option<Diagnostic> {
    let severity = if replica.leftover().is_none() {
        Severity::Error
    } else {
        Severity::Warning
    };
    replica
        .try_log()
        .err()
        .map(|error| Diagnostic::unreadable(severity, replica.path(), error).unread())
}

pub(super) fn check(replica: &Replica, log: &Log, cluster: &Cluster) -> Vec<Diagnostic> {
    let files = log
        .other_entries()
        .iter()
        .filter(|entry| entry.kind != EntryKind::Folder);
    let mut names = Vec::from_iter(files.map(|entry| &entry.name));
    names.sort_unstable();
    let foreign = names
        .iter()
        .filter_map(|name| foreign_file(&log.folder().join(name), &name.to_string_lossy()));
    let mut findings = Vec::from_iter(foreign);
    findings.extend(
        log.producer_snapshots()
            .iter()
            .filter_map(|&offset| snapshot(log, offset)),
    );
    // Kafka renames and removes a segment's files together, so an index alone means a lost `.log`.
    findings.extend(log.orphan_indexes().map(|offset| {
        let message = "it is absent, though its index is here";
        Diagnostic::warning(
            Code::MissingLogFile,
            &log.file(offset, FileKind::Log),
            message,
        )
    }));
    findings.extend(leader_epochs(log.folder()));
    if replica.leftover().is_none() {
        findings.extend(topic_id(replica, cluster));
    }
    findings
}

/// A broker takes any name with one of its endings for an offset.
fn foreign_file(path: &Path, name: &str) -> Option<Diagnostic> {
    let endings = [
        ".log",
        ".index",
        ".timeindex",
        ".txnindex",
        ".snapshot",
        ".swap",
        ".cleaned",
    ];
    let is_number = name
        .split('.')
        .next()
        .is_some_and(|stem| stem.parse::<i64>().is_ok());
    (endings.iter().any(|ending| name.ends_with(ending)) && !is_number).then(|| {
        let message =
            "it ends like a segment's file, but is not named by an offset; it was not read";
        refusal(Code::ForeignFile, path, message).remedy("Move it out of the partition directory.")
    })
}

fn snapshot(log: &Log, offset: i64) -> Option<Diagnostic> {
    let why = match log.producer_snapshot(offset) {
        Err(why) => why.to_string(),
        Ok(producers) => {
            let ahead = producers?
                .into_iter()
                .find(|producer| producer.last_offset >= offset)?;
            format!(
                "producer {} is at offset {}, past the file's name",
                ahead.producer_id, ahead.last_offset
            )
        }
    };
    let finding = Diagnostic::warning(
        Code::BadProducerSnapshot,
        &log.file(offset, FileKind::Snapshot),
        why,
    );
    Some(finding.remedy("Nothing: a broker drops a corrupt snapshot, and reads the log instead."))
}

fn leader_epochs(folder: &Location) -> Option<Diagnostic> {
    let path = folder.join(LEADER_EPOCH_CHECKPOINT);
    let remedy = "Delete it, and the log directory's .kafka_cleanshutdown and \
        recovery-point-offset-checkpoint, if the log has no other error; or `salvage` the directory.";
    match read_parsed(&path, as_kafka_reads(LeaderEpochs::parse)) {
        Err(why) => Some(refusal(Code::BadCheckpoint, &path, why.to_string()).remedy(remedy)),
        Ok(epochs) => (!epochs?.is_ascending()).then(|| {
            let message = "its epochs or offsets do not rise";
            Diagnostic::warning(Code::EpochMismatch, &path, message).remedy(remedy)
        }),
    }
}

fn topic_id(replica: &Replica, cluster: &Cluster) -> Option<Diagnostic> {
    let (path, topic) = (
        replica.path().join(PARTITION_METADATA),
        &replica.name().topic,
    );
    let expected = cluster.topic_id(topic);
    let mend = match expected {
        Some(id) => format!(
            "If this is that topic's data, give the file the lines `version: 0` and `topic_id: {id}`."
        ),
        None => "Take the file from another partition of the same topic.".to_owned(),
    };
    let id = match read_parsed(&path, as_kafka_reads(parse_partition_metadata)) {
        Err(why) => {
            return Some(refusal(Code::BadPartitionMetadata, &path, why.to_string()).remedy(mend));
        }
        Ok(id) => id,
    };
    let image = cluster.image().filter(|_| topic != METADATA_TOPIC)?;
    let was_deleted = id
        .as_ref()
        .and_then(|id| image.topics.by_id(id))
        .is_some_and(|t| t.deleted.is_some());
    let is_assigned = |broker| {
        replica
            .assignment(cluster)
            .is_some_and(|a| a.replicas.contains(&broker))
    };
    let (severity, code, message, remedy) = match (id.as_deref(), expected) {
        (None, _) => (
            Severity::Warning,
            Code::UnknownTopicId,
            "the partition has no topic id".to_owned(),
            mend,
        ),
        (Some(id), Some(expected)) if id != expected && !was_deleted => {
            let message =
                format!("the topic id is {id}, but the metadata log has {expected} for {topic}");
            (Severity::Error, Code::TopicIdMismatch, message, mend)
        }
        (Some(id), _) if Some(id) != expected => {
            let message = format!("no topic in the metadata log has the id {id} now");
            (
                Severity::Warning,
                Code::UnknownTopicId,
                message,
                "To keep the records, create a topic and see `salvage --as`.".to_owned(),
            )
        }
        _ if replica
            .broker_id()
            .is_some_and(|broker| !is_assigned(broker)) =>
        {
            let message =
                "the metadata log does not assign the partition to this broker".to_owned();
            (
                Severity::Warning,
                Code::UnassignedReplica,
                message,
                "Nothing, if it was moved to another broker.".to_owned(),
            )
        }
        _ => return None,
    };
    let effect = "renames the folder to -stray, and does not serve its records";
    Some(
        Diagnostic::new(severity, code, &path, message)
            .broker(BrokerAction::SetsAside, effect)
            .remedy(remedy),
    )
}
