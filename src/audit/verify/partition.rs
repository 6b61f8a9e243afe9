//! The files in a partition directory that a broker would pass over, though they are not right.

use crate::diagnostic::{Code, Diagnostic, Severity};
use crate::log::{FileKind, LEADER_EPOCH_CHECKPOINT, Log};
use crate::source::Replica;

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

pub(super) fn check(log: &Log) -> Vec<Diagnostic> {
    let snapshots = log.producer_snapshots().iter();
    let snapshots = snapshots.filter_map(|&offset| snapshot(log, offset));
    // Kafka renames and removes a segment's files together, so an index alone means a lost `.log`.
    let orphans = log.orphan_indexes().map(|offset| {
        let message = "it is absent, though its index is here";
        Diagnostic::warning(
            Code::MissingLogFile,
            &log.file(offset, FileKind::Log),
            message,
        )
    });
    let epochs = (!log.leader_epochs().is_ascending()).then(|| {
        let path = log.folder().join(LEADER_EPOCH_CHECKPOINT);
        Diagnostic::warning(
            Code::EpochMismatch,
            &path,
            "its epochs or offsets do not rise",
        )
    });
    snapshots.chain(orphans).chain(epochs).collect()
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
