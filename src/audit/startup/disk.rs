//! `LogManager.loadLogs`: a log directory's checkpoints, and the folders that it takes for partitions.

use std::collections::HashMap;

use super::log::Given;
use super::node::Node;
use super::text::{self, BadCheckpoint};
use crate::diagnostic::{BrokerAction, Code, Diagnostic};
use crate::log::checkpoint::{Malformed, OffsetCheckpoint};
use crate::log::{LeftoverReason, TopicPartition};
use crate::source::{CheckpointFile, LogDir, METADATA_TOPIC, Replica, UNFINISHED_PATCH};
use crate::util::text::count;

pub(super) struct Disk<'a> {
    pub dir: &'a LogDir,
    recovery_points: OffsetCheckpoint,
    log_starts: OffsetCheckpoint,
}

impl<'a> Disk<'a> {
    pub fn new(dir: &'a LogDir) -> Self {
        let read = |file| match read_checkpoint(dir, file) {
            Ok(checkpoint) => checkpoint,
            Err(BadCheckpoint::Number(_)) => OffsetCheckpoint::default(),
            // Kafka goes no further until the file is mended.
            Err(BadCheckpoint::Frame(_)) => dir
                .parsed_checkpoint(file)
                .clone()
                .ok()
                .flatten()
                .unwrap_or_default(),
        };
        Self {
            dir,
            recovery_points: read(CheckpointFile::RecoveryPoint),
            log_starts: read(CheckpointFile::LogStart),
        }
    }

    /// Checkpoints go by name, so a leftover folder gets those of the live one.
    pub fn given(&self, replica: &Replica, index_interval: usize) -> Given {
        let TopicPartition { topic, partition } = replica.name();
        Given {
            was_clean: self.dir.was_shut_down_cleanly(),
            recovery_point: self.recovery_points.get(topic, *partition).unwrap_or(0),
            log_start: self.log_starts.get(topic, *partition).unwrap_or(0),
            index_interval,
            is_deleted: replica.leftover() == Some(LeftoverReason::DeletedPartition),
        }
    }
}

fn read_checkpoint(dir: &LogDir, file: CheckpointFile) -> Result<OffsetCheckpoint, BadCheckpoint> {
    let bytes = dir.path().join(file.name()).read_small();
    let bytes = bytes.map_err(|error| Malformed(format!("it cannot be read: {error}")))?;
    text::offset_checkpoint(&bytes.unwrap_or_default())
}

pub(super) fn check(node: &Node<'_>) -> Vec<Diagnostic> {
    let mut findings = Vec::new();
    for dir in node
        .disks
        .iter()
        .map(|disk| disk.dir)
        .filter(|dir| dir.is_whole())
    {
        findings.extend(
            CheckpointFile::ALL
                .into_iter()
                .filter_map(|file| checkpoint(dir, file)),
        );
        let names = dir.foreign_folders().iter();
        findings.extend(
            names
                .filter(|name| !is_partition_to_kafka(&name.to_string_lossy()))
                .map(|name| {
                    let (message, remedy) = match name == UNFINISHED_PATCH {
 true => ("a patch's script was stopped half-way", "Run the patch's `apply` again, or its `undo`. Either removes this folder."),
 false => ("a log directory may hold no folder but partitions", "Move it out of log.dirs."),
 };
                    Diagnostic::refusal(Code::ForeignFolder, &dir.path().join(name), message)
                        .remedy(remedy)
                }),
        );
    }
    findings.extend(duplicates(node));
    findings.extend(strays(node));
    findings
}

/// Kafka asks only for a number after the last dash, so it loads `old orders-0` and sets it aside.
fn is_partition_to_kafka(folder: &str) -> bool {
    let parts = folder.rsplit_once('-');
    parts.is_some_and(|(topic, partition)| !topic.is_empty() && partition.parse::<i32>().is_ok())
}

fn checkpoint(dir: &LogDir, file: CheckpointFile) -> Option<Diagnostic> {
    let (why, path) = (
        read_checkpoint(dir, file).err()?,
        dir.path().join(file.name()),
    );
    let warning = |effect| {
        Diagnostic::warning(Code::BadCheckpoint, &path, why.to_string())
            .broker(BrokerAction::Starts, effect)
    };
    let refusal = Diagnostic::refusal(Code::BadCheckpoint, &path, why.to_string());
    Some(match (&why, file) {
        (BadCheckpoint::Frame(_), _) => refusal,
        (_, CheckpointFile::HighWatermark) => refusal.broker(
            BrokerAction::RefusesToStart,
            "comes up, but serves no partition",
        ),
        (_, CheckpointFile::RecoveryPoint) => {
            warning("goes on without it, and after an unclean stop recovers every segment")
        }
        (_, CheckpointFile::LogStart) => {
            warning("goes on without it, so records that DeleteRecords hid show again")
        }
        (_, CheckpointFile::Cleaner) => warning("starts, but its cleaner dies"),
    })
}

fn duplicates(node: &Node<'_>) -> Vec<Diagnostic> {
    let mut loaded = HashMap::new();
    let candidates = node.replicas().filter(|replica| {
        let is_in_use = matches!(
            replica.leftover(),
            None | Some(LeftoverReason::FutureReplica)
        );
        is_in_use && replica.is_whole() && replica.name().topic != METADATA_TOPIC
    });
    let twins = candidates.filter_map(|replica| {
        let twin = loaded.insert((replica.name(), replica.leftover().is_some()), replica)?;
        // A stray is set aside before it can collide.
        (!node.sets_aside(twin) && !node.sets_aside(replica)).then_some((twin, replica))
    });
    let findings = twins.map(|(twin, replica)| {
        let message = format!(
            "the same broker also has this partition in {}",
            twin.path().display()
        );
        let remedy =
            "Compare the two with `diff`, and move the one that is behind out of log.dirs.";
        Diagnostic::refusal(Code::DuplicatePartition, replica.path(), message).remedy(remedy)
    });
    findings.collect()
}

/// One finding for all the partitions that an earlier start has set aside with their records.
fn strays(node: &Node<'_>) -> Option<Diagnostic> {
    let is_held_elsewhere = |stray: &Replica| {
        let partition = node
            .source
            .partition(&stray.name().topic, stray.name().partition);
        let mut live = partition.into_iter().flat_map(|it| it.replicas());
        let size = |replica: &Replica| replica.try_log().map_or(0, |log| log.size());
        size(stray) == 0 || live.any(|it| it.topic_id() == stray.topic_id() && size(it) > 0)
    };
    let strays = node
        .replicas()
        .filter(|it| it.leftover() == Some(LeftoverReason::StrayReplica));
    let strays = Vec::from_iter(strays.filter(|stray| !is_held_elsewhere(stray)));
    let message = format!(
        "a broker has set aside {} with records, because its metadata did not give them to it",
        count(strays.len(), "partition")
    );
    let remedy = "Nothing, if they were deleted or moved while the broker was down. If the metadata was lost, \
        keep them: `rebuild-metadata` brings them back.";
    let finding = Diagnostic::warning(Code::StrayReplica, strays.first()?.path(), message);
    Some(Diagnostic {
        count: strays.len() as u64,
        ..finding.remedy(remedy)
    })
}
