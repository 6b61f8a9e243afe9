//! What changes in one partition directory.

use anyhow::{Result, anyhow};

use super::changes::{Changes, cannot_keep};
use super::outline::Outline;
use super::segments;
use crate::diagnostic::{Code, Severity};
use crate::log::{FileKind, LEADER_EPOCH_CHECKPOINT};
use crate::recover::salvage::{Copied, Job, kraft_files, partition_metadata, producer_snapshots};
use crate::source::PARTITION_METADATA;
use crate::storage::{EntryKind, Location};

pub(super) fn mend(job: &Job<'_>, copied: &Copied<Outline>, changes: &mut Changes) -> Result<()> {
    let (folder, findings) = (job.log.folder(), &copied.findings);
    // The records of such a file may be intact, so an empty segment must not take its place.
    let mut errors = findings.iter().filter(|it| it.severity == Severity::Error);
    if let Some(unreadable) = errors.find(|it| it.code == Code::Unreadable) {
        return Err(anyhow!("{}", unreadable.message).context(cannot_keep(&unreadable.path)));
    }
    let is_blamed = |file: &Location| {
        let mut problems = findings.iter().filter(|it| it.severity != Severity::Note);
        problems.any(|it| it.path == file.to_string_lossy())
    };
    let has_new_segments = segments::mend(job, copied, changes)?;

    let (file, listed) = (
        folder.join(LEADER_EPOCH_CHECKPOINT),
        job.log.leader_epochs(),
    );
    // A killed broker's last epoch may start past the log's end, which it mends by itself.
    let is_stale = copied.epochs.0 != listed.0 && (has_new_segments || listed.0.is_empty());
    if is_blamed(&file) || is_stale {
        changes.replace(&file, copied.epochs.to_text())?;
    }
    let file = folder.join(PARTITION_METADATA);
    match partition_metadata(job) {
        _ if !is_blamed(&file) => {}
        Some(text) => changes.replace(&file, text)?,
        None => changes.set_aside(&file)?,
    }

    // After a clean stop, a broker that finds no snapshot at all forgets the open transactions. One
    // that finds a corrupt one reads the log instead.
    let snapshots = Vec::from_iter(producer_snapshots(job));
    let can_spare = snapshots.iter().any(|it| it.is_sound);
    let companions = snapshots.into_iter().filter(|_| can_spare);
    for companion in companions.chain(kraft_files(job)) {
        if !companion.is_sound {
            changes.set_aside(&companion.file)?;
        }
    }
    for entry in job.log.other_entries() {
        let (name, file) = (entry.name.to_string_lossy(), folder.join(&entry.name));
        // Kafka takes `61.log` for segment 61, and stops at `old.log`.
        let mut kinds = FileKind::OF_SEGMENT.into_iter();
        let is_foreign = kinds.any(|kind| name.ends_with(kind.extension()))
            || findings
                .iter()
                .any(|it| it.code == Code::ForeignFile && it.path == file.to_string_lossy());
        if is_foreign && entry.kind == EntryKind::File {
            changes.set_aside(&file)?;
        }
    }
    Ok(())
}
