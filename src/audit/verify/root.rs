//! A log directory's own files and folders: mostly, reasons for a broker not to start.

use std::path::Path;

use crate::diagnostic::{BrokerAction, Code, Diagnostic};
use crate::log::checkpoint::{Malformed, MetaProperties, OffsetCheckpoint, read_parsed};
use crate::source::{CheckpointFile, LogDir, META_PROPERTIES, Replica, Source};

pub(super) fn refusal(code: Code, path: &Path, message: impl Into<String>) -> Diagnostic {
    Diagnostic::error(code, path, message).broker(BrokerAction::RefusesToStart, "refuses to start")
}

/// Wraps one of our parsers, which forgive what an editor does to a file, to be as strict as Kafka.
pub(super) fn as_kafka_reads<T>(
    parse: fn(&[u8]) -> Result<T, Malformed>,
) -> impl FnOnce(&[u8]) -> Result<T, Malformed> {
    move |bytes| {
        let parsed = parse(bytes)?;
        match bytes.is_ascii() && !bytes.contains(&0) {
            true => Ok(parsed),
            false => Err(Malformed(
                "it has a byte order mark or is not ASCII, which Kafka cannot read".into(),
            )),
        }
    }
}

pub(super) fn check(source: &Source, replicas: &[&Replica]) -> Vec<Diagnostic> {
    let mut findings = Vec::new();
    for dir in source.log_dirs().iter().filter(|dir| dir.is_whole()) {
        findings.extend(meta_properties(dir));
        findings.extend(
            CheckpointFile::ALL
                .into_iter()
                .filter_map(|file| checkpoint(dir, file)),
        );
        findings.extend(dir.foreign_folders().iter().map(|name| {
            let message = "a log directory may hold no folder but partitions";
            let remedy = "Move it out, or point log.dirs at a folder below the volume's root.";
            refusal(Code::ForeignFolder, &dir.path().join(name), message).remedy(remedy)
        }));
    }
    let live: Vec<_> = replicas
        .iter()
        .filter(|replica| replica.leftover().is_none())
        .collect();
    for group in live.chunk_by(|a, b| a.name() == b.name()) {
        for (index, replica) in group.iter().enumerate() {
            let twin = group[..index]
                .iter()
                .find(|other| is_one_broker(source, other.log_dir(), replica.log_dir()));
            findings.extend(twin.map(|twin| {
                let message = format!(
                    "the same broker also has this partition in {}",
                    twin.path().display()
                );
                let remedy =
                    "Compare the two with `diff`, and move the one that is behind out of log.dirs.";
                refusal(Code::DuplicatePartition, replica.path(), message).remedy(remedy)
            }));
        }
    }
    findings
}

fn meta_properties(dir: &LogDir) -> Option<Diagnostic> {
    let path = dir.path().join(META_PROPERTIES);
    let remedy =
        "Write it again with version, node.id and cluster.id, as on the cluster's other disks.";
    match read_parsed(&path, MetaProperties::parse) {
        Ok(Some(_)) => None,
        Ok(None) => {
            let message = "it is not in the copy; a KRaft broker does not start without it";
            Some(Diagnostic::note(
                Code::MissingMetaProperties,
                &path,
                message,
            ))
        }
        Err(why) => Some(refusal(Code::BadMetaProperties, &path, why.to_string()).remedy(remedy)),
    }
}

fn checkpoint(dir: &LogDir, file: CheckpointFile) -> Option<Diagnostic> {
    let path = dir.path().join(file.name());
    let why = read_parsed(&path, as_kafka_reads(OffsetCheckpoint::parse)).err()?;
    let cost = match file {
        CheckpointFile::LogStart => "records that DeleteRecords hid may show again",
        CheckpointFile::HighWatermark => "the high watermarks are found again",
        CheckpointFile::RecoveryPoint => "after an unclean stop every segment is then recovered",
        CheckpointFile::Cleaner => "the cleaner starts over",
    };
    Some(
        refusal(Code::BadCheckpoint, &path, why.to_string())
            .remedy(format!("Mend it, or delete it: {cost}.")),
    )
}

/// Whether two directories are disks of one broker, and not one disk copied twice.
fn is_one_broker(source: &Source, a: &LogDir, b: &LogDir) -> bool {
    let (Some(first), Some(second)) = (a.meta(), b.meta()) else {
        return std::ptr::eq(a, b);
    };
    let is_copy = || match (&first.directory_id, &second.directory_id) {
        (Some(first), Some(second)) if first != second => false,
        _ => share_most_partitions(source, a, b),
    };
    std::ptr::eq(a, b) || (first.node_id == second.node_id && !is_copy())
}

fn share_most_partitions(source: &Source, a: &LogDir, b: &LogDir) -> bool {
    let (mut either, mut both) = (0, 0);
    for partition in source.partitions() {
        let holds = |dir| {
            partition
                .replicas()
                .iter()
                .any(|r| std::ptr::eq(r.log_dir(), dir))
        };
        either += usize::from(holds(a) || holds(b));
        both += usize::from(holds(a) && holds(b));
    }
    2 * both > either
}
