//! The root files of the salvaged directory.
//!
//! There is no clean-shutdown file: the controller must not take a replica that lost records for a
//! complete one. The recovery points are at the logs' ends, so start-up stays quick.

use std::path::Path;

use anyhow::Result;

use super::Job;
use super::companions::copy;
use super::staging::write_file;
use crate::diagnostic::{Finding, Severity};
use crate::log::checkpoint::{OffsetCheckpoint, decode_text};
use crate::source::{CheckpointFile, LogDir, META_PROPERTIES, METADATA_TOPIC};
use crate::storage;

const BOOTSTRAP_CHECKPOINT: &str = "bootstrap.checkpoint";

#[derive(Default)]
pub(super) struct Root([OffsetCheckpoint; 4]);

impl Root {
    pub fn add(&mut self, job: &Job<'_>) {
        if job.name.topic == METADATA_TOPIC {
            return;
        }
        let (known, end) = (job.log.checkpoints(), job.end_offset());
        for file in CheckpointFile::ALL {
            let offset = match file {
                CheckpointFile::LogStart => known.log_start.map(|_| job.log.log_start_offset()),
                CheckpointFile::HighWatermark => known.high_watermark,
                CheckpointFile::RecoveryPoint => Some(end),
                CheckpointFile::Cleaner => known.first_dirty,
            };
            if let Some(offset) = offset {
                self.0[file as usize].insert(
                    job.name.topic.clone(),
                    job.name.partition,
                    offset.min(end),
                );
            }
        }
    }

    /// Restored folders go into another log directory, so they get no root files to overwrite its.
    pub fn write(&self, source: &LogDir, is_restore: bool, out: &Path) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        if is_restore {
            return Ok(findings);
        }
        for file in CheckpointFile::ALL {
            write_file(&out.join(file.name()), self.0[file as usize].to_text())?;
            if let Err(why) = source.parsed_checkpoint(file) {
                let (path, message) = (
                    source.path().join(file.name()),
                    format!("{why}; it was written anew"),
                );
                findings.push(Finding::new(
                    Severity::Warning,
                    "bad-checkpoint",
                    &path,
                    message,
                ));
            }
        }
        let meta = source.path().join(META_PROPERTIES);
        match source.parsed_meta() {
            Ok(None) => {}
            Ok(Some(_)) => {
                let bytes = storage::read_small(&meta)?.unwrap_or_default();
                write_file(&out.join(META_PROPERTIES), decode_text(&bytes).as_bytes())?;
            }
            Err(why) => {
                let finding = Finding::new(
                    Severity::Warning,
                    "bad-meta-properties",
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
