//! A salvaged partition's leader epochs, in its checkpoint and in its batches.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result};

use super::job::Job;
use crate::audit::verify::WrongEpoch;
use crate::log::checkpoint::{EpochEntry, LeaderEpochs};
use crate::recover::staging::cannot_write;
use crate::segment::LEADER_EPOCH_AT;
use crate::storage::Location;

/// `seen` holds each change of epoch among the batches that are kept.
pub(super) fn checkpoint(
    job: &Job<'_>,
    mut seen: LeaderEpochs,
    wrong: &[WrongEpoch],
) -> LeaderEpochs {
    if job.is_restored {
        let start = job.mended.expected_start_offset();
        return LeaderEpochs(vec![EpochEntry {
            epoch: 0,
            start_offset: start.min(job.first_base_offset()),
        }]);
    }
    let mut listed = job.log.leader_epochs();
    listed
        .0
        .retain(|entry| entry.start_offset <= job.end_offset());
    if !listed.0.is_empty() && listed.is_ascending() {
        return listed;
    }
    let is_wrong = |entry: &EpochEntry| wrong.iter().any(|it| it.base_offset == entry.start_offset);
    seen.0.retain(|entry| entry.epoch >= 0 && !is_wrong(entry));
    seen.0.dedup_by(|next, kept| next.epoch <= kept.epoch);
    // As in a broker, the first epoch begins at the log start.
    let start = job.log.checkpoints().log_start.unwrap_or(0);
    let below = seen.0.partition_point(|entry| entry.start_offset <= start);
    if let Some(last_below) = below.checked_sub(1) {
        seen.0.drain(..last_below);
        seen.0[0].start_offset = start;
    }
    seen
}

/// Corrects the segments in `folder`. The field is outside the CRC, and a batch is known to be
/// wrong only once the next is read.
pub fn correct_epochs(job: &Job<'_>, folder: &Path, wrong: &[WrongEpoch]) -> Result<()> {
    if wrong.is_empty() || job.is_restored {
        return Ok(());
    }
    let copy = job.log.open_copy(&Location::local(folder))?;
    for WrongEpoch {
        base_offset,
        expected,
    } in wrong
    {
        for batch in copy.scan(*base_offset..base_offset + 1).pull().flatten() {
            let (path, at) = (
                &**batch.segment.path(),
                (batch.position + LEADER_EPOCH_AT) as u64,
            );
            let file = File::options().write(true).open(path);
            file.and_then(|file| file.write_all_at(&expected.to_be_bytes(), at))
                .with_context(|| cannot_write(path))?;
        }
    }
    Ok(())
}
