//! The files in a partition directory other than its segments.

use std::ffi::OsStr;
use std::path::Path;

use super::root::{as_kafka_reads, refusal};
use crate::cluster::Cluster;
use crate::diagnostic::{BrokerAction, Finding, Severity};
use crate::log::checkpoint::{LeaderEpochs, parse_partition_metadata, parse_producer_snapshot};
use crate::log::{FileKind, FileName, LEADER_EPOCH_CHECKPOINT, Log, Suffix};
use crate::source::{METADATA_TOPIC, PARTITION_METADATA, Replica, read_parsed};
use crate::storage::{self, Entry, EntryKind};

pub(super) fn unlistable(replica: &Replica) -> Option<Finding> {
    let severity = if replica.leftover().is_none() {
        Severity::Error
    } else {
        Severity::Warning
    };
    replica
        .try_log()
        .err()
        .map(|error| Finding::unreadable(severity, replica.path(), error))
}

pub(super) fn check(replica: &Replica, log: &Log, cluster: &Cluster) -> Vec<Finding> {
    let mut entries = storage::list(log.folder()).unwrap_or_default();
    entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    let files = entries
        .iter()
        .filter(|entry| entry.kind != EntryKind::Folder);
    let mut findings: Vec<_> = files
        .filter_map(|entry| file(log.folder(), &entry.name))
        .collect();
    findings.extend(orphan_indexes(log, &entries));
    findings.extend(leader_epochs(log.folder()));
    if replica.leftover().is_none() {
        findings.extend(topic_id(replica, cluster));
    }
    findings
}

fn file(folder: &Path, name: &OsStr) -> Option<Finding> {
    match FileName::parse(name) {
        Some(parsed) if (parsed.kind, parsed.suffix) == (FileKind::Snapshot, Suffix::None) => {
            snapshot(&folder.join(name), parsed.offset)
        }
        Some(_) => None,
        None => foreign_file(&folder.join(name), &name.to_string_lossy()),
    }
}

/// Kafka renames and removes a segment's files together, so an index alone means a lost `.log`.
fn orphan_indexes(log: &Log, entries: &[Entry]) -> Vec<Finding> {
    let names: Vec<_> = entries
        .iter()
        .filter_map(|entry| FileName::parse(&entry.name))
        .collect();
    let orphans = names.chunk_by(|a, b| a.offset == b.offset).filter(|files| {
        files.contains(&FileName::new(files[0].offset, FileKind::Index))
            && files.iter().all(|file| file.kind != FileKind::Log)
    });
    let finding = |files: &[FileName]| {
        let path = log
            .folder()
            .join(FileName::new(files[0].offset, FileKind::Log).to_string());
        Finding::new(
            Severity::Warning,
            "missing-log-file",
            &path,
            "it is absent, though its index is here",
        )
    };
    orphans.map(finding).collect()
}

/// A broker takes any name with one of its endings for an offset.
fn foreign_file(path: &Path, name: &str) -> Option<Finding> {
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
        refusal("foreign-file", path, message).remedy("Move it out of the partition directory.")
    })
}

fn snapshot(path: &Path, offset: i64) -> Option<Finding> {
    let why = match read_parsed(path, parse_producer_snapshot) {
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
    let finding = Finding::new(Severity::Warning, "bad-producer-snapshot", path, why);
    Some(finding.remedy("Nothing: a broker drops a corrupt snapshot, and reads the log instead."))
}

fn leader_epochs(folder: &Path) -> Option<Finding> {
    let path = folder.join(LEADER_EPOCH_CHECKPOINT);
    let remedy = "Delete it, and the log directory's .kafka_cleanshutdown and \
        recovery-point-offset-checkpoint, if the log has no other error; or `salvage` the directory.";
    match read_parsed(&path, as_kafka_reads(LeaderEpochs::parse)) {
        Err(why) => Some(refusal("bad-checkpoint", &path, why.to_string()).remedy(remedy)),
        Ok(epochs) => (!epochs?.is_ascending()).then(|| {
            let message = "its epochs or offsets do not rise";
            Finding::new(Severity::Warning, "epoch-mismatch", &path, message).remedy(remedy)
        }),
    }
}

fn topic_id(replica: &Replica, cluster: &Cluster) -> Option<Finding> {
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
            return Some(refusal("bad-partition-metadata", &path, why.to_string()).remedy(mend));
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
            "unknown-topic-id",
            "the partition has no topic id".to_owned(),
            mend,
        ),
        (Some(id), Some(expected)) if id != expected && !was_deleted => {
            let message =
                format!("the topic id is {id}, but the metadata log has {expected} for {topic}");
            (Severity::Error, "topic-id-mismatch", message, mend)
        }
        (Some(id), _) if Some(id) != expected => {
            let message = format!("no topic in the metadata log has the id {id} now");
            (
                Severity::Warning,
                "unknown-topic-id",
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
                "unassigned-replica",
                message,
                "Nothing, if it was moved to another broker.".to_owned(),
            )
        }
        _ => return None,
    };
    let effect = "renames the folder to -stray, and does not serve its records";
    Some(
        Finding::new(severity, code, &path, message)
            .broker(BrokerAction::SetsAside, effect)
            .remedy(remedy),
    )
}
