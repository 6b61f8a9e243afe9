//! The files that go beside a salvaged partition's segments.

use std::path::Path;

use anyhow::{Context, Result};

use super::job::Job;
use crate::cluster::Snapshot;
use crate::diagnostic::{Code, Diagnostic};
use crate::log::checkpoint::LeaderEpochs;
use crate::log::{FileKind, LEADER_EPOCH_CHECKPOINT, describe_offsets};
use crate::recover::staging::write_file;
use crate::source::{CheckpointFile, METADATA_TOPIC, PARTITION_METADATA, QUORUM_STATE};
use crate::storage::Location;

pub(super) fn write(job: &Job<'_>, folder: &Path, epochs: &LeaderEpochs) -> Result<()> {
    if let Some(text) = partition_metadata(job) {
        write_file(&folder.join(PARTITION_METADATA), text)?;
    }
    write_file(&folder.join(LEADER_EPOCH_CHECKPOINT), epochs.to_text())?;
    // A restored topic's producers have other ids.
    let snapshots = producer_snapshots(job).filter(|_| !job.is_restored);
    let mut kept = snapshots.chain(kraft_files(job)).filter(|it| it.is_sound);
    kept.try_for_each(|it| copy(&it.file, folder))
}

/// A file that is kept as it is, or not at all.
pub struct Companion {
    pub file: Location,
    pub is_sound: bool,
}

pub fn partition_metadata(job: &Job<'_>) -> Option<String> {
    let id = job.topic_id.as_ref()?;
    Some(format!("version: 0\ntopic_id: {id}"))
}

/// A producer snapshot knows which transactions are open, even where the markers that ended others are lost.
pub fn producer_snapshots(job: &Job<'_>) -> impl Iterator<Item = Companion> {
    let (log, end) = (job.log, job.end_offset());
    log.producer_snapshots()
        .iter()
        .map(move |&offset| Companion {
            file: log.file(offset, FileKind::Snapshot),
            is_sound: offset <= end && matches!(log.producer_snapshot(offset), Ok(Some(_))),
        })
}

/// A metadata log's snapshots and `quorum-state`.
pub fn kraft_files(job: &Job<'_>) -> Vec<Companion> {
    if job.name.topic != METADATA_TOPIC {
        return Vec::new();
    }
    let snapshots = Snapshot::list(job.log).into_iter().map(|it| Companion {
        is_sound: it.read(&mut job.log.decoder(), |_| {}).is_ok(),
        file: it.path,
    });
    let file = job.log.folder().join(QUORUM_STATE);
    let is_json = |text: Vec<u8>| serde_json::from_slice::<serde_json::Value>(&text).is_ok();
    let state = file.is_file().then(|| Companion {
        is_sound: file.read_small().ok().flatten().is_some_and(is_json),
        file,
    });
    snapshots.chain(state).collect()
}

/// Copies a file into `folder`, under the same name.
pub(super) fn copy(source: &Location, folder: &Path) -> Result<()> {
    let path = folder.join(source.file_name().unwrap_or_default());
    let bytes = source
        .bytes()
        .with_context(|| source.display().to_string())?;
    // The kernel cannot read bytes that are unpacked only when they are touched.
    let copy = bytes.to_vec();
    write_file(&path, copy)?;
    bytes
        .check_read()
        .with_context(|| source.display().to_string())
}

/// A restored topic leaves its log start checkpoint behind. Where that is gone, the first leader
/// epoch still tells where the start was.
pub(super) fn undeleted(job: &Job<'_>) -> Option<Diagnostic> {
    let by_epochs = job
        .log
        .leader_epochs()
        .0
        .first()
        .map(|first| first.start_offset);
    let hidden = job.first_base_offset()..by_epochs.unwrap_or(0).max(job.log.local_start_offset());
    let is_broken = job
        .replica
        .log_dir()
        .parsed_checkpoint(CheckpointFile::LogStart)
        .is_err();
    ((job.is_restored || is_broken) && !hidden.is_empty()).then(|| {
        let message = format!(
            "{} had been deleted, and will show again",
            describe_offsets(&hidden)
        );
        let remedy = format!(
            "Once the broker runs, use kafka-delete-records up to offset {}.",
            hidden.end
        );
        Diagnostic::warning(Code::DeletedRecordsRestored, job.log.folder(), message)
            .offsets(hidden)
            .remedy(remedy)
    })
}
