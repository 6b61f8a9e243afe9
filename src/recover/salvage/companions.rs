//! The files that go beside a salvaged partition's segments.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::job::Job;
use crate::cluster::Snapshot;
use crate::diagnostic::{Code, Diagnostic};
use crate::log::checkpoint::{EpochEntry, LeaderEpochs, parse_producer_snapshot};
use crate::log::{FileKind, LEADER_EPOCH_CHECKPOINT, describe_offsets};
use crate::recover::staging::write_file;
use crate::source::{CheckpointFile, METADATA_TOPIC, PARTITION_METADATA, QUORUM_STATE};
use crate::storage::Location;

/// `seen` holds each change of epoch among the batches written.
pub(super) fn write(
    job: &Job<'_>,
    folder: &Path,
    seen: LeaderEpochs,
) -> Result<Option<Diagnostic>> {
    if let Some(id) = &job.topic_id {
        write_file(
            &folder.join(PARTITION_METADATA),
            format!("version: 0\ntopic_id: {id}"),
        )?;
    }
    write_file(
        &folder.join(LEADER_EPOCH_CHECKPOINT),
        epochs(job, seen).to_text(),
    )?;
    // A restored topic's producers have other ids.
    if !job.is_restored {
        producer_snapshots(job, folder)?;
    }
    if job.name.topic == METADATA_TOPIC {
        kraft_files(job, folder)?;
    }
    Ok(undeleted(job))
}

fn epochs(job: &Job<'_>, mut seen: LeaderEpochs) -> LeaderEpochs {
    if job.is_restored {
        return LeaderEpochs(vec![EpochEntry {
            epoch: 0,
            start_offset: job.mended.expected_start_offset().min(first_base(job)),
        }]);
    }
    let mut listed = job.log.leader_epochs();
    listed
        .0
        .retain(|entry| entry.start_offset <= job.end_offset());
    if !listed.0.is_empty() && listed.is_ascending() {
        return listed;
    }
    seen.0.retain(|entry| entry.epoch >= 0);
    seen.0.dedup_by(|next, kept| next.epoch <= kept.epoch);
    seen
}

/// A producer snapshot knows which transactions are open, even where the markers that ended others are lost.
fn producer_snapshots(job: &Job<'_>, folder: &Path) -> Result<()> {
    for &offset in job.log.producer_snapshots() {
        let file = job.log.file(offset, FileKind::Snapshot);
        if offset <= job.end_offset()
            && let Ok(Some(bytes)) = file.read_small()
            && parse_producer_snapshot(&bytes).is_ok()
        {
            write_file(&folder.join(file.file_name().unwrap_or_default()), bytes)?;
        }
    }
    Ok(())
}

fn kraft_files(job: &Job<'_>, folder: &Path) -> Result<()> {
    for snapshot in Snapshot::list(job.log) {
        if snapshot.read(&mut job.log.decoder(), |_| {}).is_ok() {
            copy(&snapshot.path, folder)?;
        }
    }
    let state = job
        .log
        .folder()
        .join(QUORUM_STATE)
        .read_small()
        .ok()
        .flatten();
    match state.filter(|state| serde_json::from_slice::<serde_json::Value>(state).is_ok()) {
        Some(state) => write_file(&folder.join(QUORUM_STATE), state),
        None => Ok(()),
    }
}

/// Copies a file into `folder`, under the same name.
pub(super) fn copy(source: &Location, folder: &Path) -> Result<()> {
    let path = folder.join(source.file_name().unwrap_or_default());
    let bytes = source
        .bytes()
        .with_context(|| source.display().to_string())?;
    // The kernel cannot read bytes that are unpacked only when they are touched.
    write_file(&path, bytes.to_vec())?;
    ensure!(
        !bytes.has_faulted(),
        "{}: the disk gave an I/O error",
        source.display()
    );
    Ok(())
}

fn first_base(job: &Job<'_>) -> i64 {
    job.log
        .segments()
        .first()
        .map_or(0, |first| first.base_offset())
}

/// A restored topic leaves its log start checkpoint behind. Where that is gone, the first leader
/// epoch still tells where the start was.
fn undeleted(job: &Job<'_>) -> Option<Diagnostic> {
    let by_epochs = job
        .log
        .leader_epochs()
        .0
        .first()
        .map(|first| first.start_offset);
    let hidden = first_base(job)..by_epochs.unwrap_or(0).max(job.log.local_start_offset());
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
