//! The root files of the salvaged directory.
//!
//! There is no clean-shutdown file: the controller must not take a replica that lost records for a
//! complete one. The recovery points are at the logs' ends, so start-up stays quick.

use std::path::Path;

use anyhow::Result;

use super::companions::copy;
use super::job::Job;
use crate::diagnostic::{Code, Diagnostic};
use crate::log::checkpoint::{OffsetCheckpoint, decode_text};
use crate::recover::staging::write_file;
use crate::source::{
    BOOTSTRAP_CHECKPOINT, CheckpointFile, LogDir, META_PROPERTIES, METADATA_TOPIC,
};

/// What `file` is to say of the salvaged partition.
pub fn checkpointed_offset(job: &Job<'_>, file: CheckpointFile) -> Option<i64> {
    if job.name.topic == METADATA_TOPIC {
        return None;
    }
    let (known, end) = (job.log.checkpoints(), job.end_offset());
    let offset = match file {
        CheckpointFile::LogStart => known.log_start.map(|_| job.log.log_start_offset()),
        CheckpointFile::HighWatermark => known.high_watermark,
        CheckpointFile::RecoveryPoint => Some(end),
        CheckpointFile::Cleaner => known.first_dirty,
    };
    offset.map(|offset| offset.min(end))
}

/// One checkpoint for each of [`CheckpointFile::ALL`].
#[derive(Default)]
pub(super) struct RootFiles([OffsetCheckpoint; 4]);

impl RootFiles {
    pub fn add(&mut self, job: &Job<'_>) {
        for (file, checkpoint) in CheckpointFile::ALL.into_iter().zip(&mut self.0) {
            if let Some(offset) = checkpointed_offset(job, file) {
                checkpoint.insert(job.name.topic.clone(), job.name.partition, offset);
            }
        }
    }

    pub fn write(&self, source: &LogDir, out: &Path) -> Result<Vec<Diagnostic>> {
        let mut findings = Vec::new();
        for (file, checkpoint) in CheckpointFile::ALL.into_iter().zip(&self.0) {
            write_file(&out.join(file.name()), checkpoint.to_text())?;
            if let Err(why) = source.parsed_checkpoint(file) {
                let (path, message) = (
                    source.path().join(file.name()),
                    format!("{why}; it was written anew"),
                );
                findings.push(Diagnostic::warning(Code::BadCheckpoint, &path, message));
            }
        }
        let meta = source.path().join(META_PROPERTIES);
        match source.parsed_meta() {
            Ok(None) => {}
            Ok(Some(_)) => {
                let bytes = meta.read_small()?.unwrap_or_default();
                write_file(&out.join(META_PROPERTIES), decode_text(&bytes).as_bytes())?;
            }
            Err(why) => {
                let finding = Diagnostic::warning(
                    Code::BadMetaProperties,
                    &meta,
                    format!("{why}; it was left out"),
                );
                findings.push(finding.remedy("Write one with version, node.id and cluster.id."));
            }
        }
        let bootstrap = source.path().join(BOOTSTRAP_CHECKPOINT);
        if bootstrap.is_file() {
            copy(&bootstrap, out)?;
        }
        Ok(findings)
    }
}
