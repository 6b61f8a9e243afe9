//! A log directory's root: whose it is, and its checkpoints.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::{SalvageReport, TopicPartition, Warnings};
use crate::log::Checkpoints;
use crate::log::checkpoint::{Malformed, MetaProperties, OffsetCheckpoint};
use crate::storage;

pub const META_PROPERTIES: &str = "meta.properties";
const CLEAN_SHUTDOWN: &str = ".kafka_cleanshutdown";
/// Tiered storage's folder, the only one in a log directory that is not a partition.
pub const REMOTE_INDEX_CACHE: &str = "remote-log-index-cache";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckpointFile {
    LogStart,
    HighWatermark,
    RecoveryPoint,
    Cleaner,
}

impl CheckpointFile {
    pub const ALL: [Self; 4] = [
        Self::LogStart,
        Self::HighWatermark,
        Self::RecoveryPoint,
        Self::Cleaner,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::LogStart => "log-start-offset-checkpoint",
            Self::HighWatermark => "replication-offset-checkpoint",
            Self::RecoveryPoint => "recovery-point-offset-checkpoint",
            Self::Cleaner => "cleaner-offset-checkpoint",
        }
    }
}

/// Whether a file of this name makes its folder a log directory.
pub(super) fn is_root_file(name: &OsStr) -> bool {
    name == META_PROPERTIES || CheckpointFile::ALL.iter().any(|file| name == file.name())
}

/// A small file's content: `Ok(None)` if it is absent, and the reason if it cannot be had.
pub type Parsed<T> = Result<Option<T>, Malformed>;

pub fn read_parsed<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T, Malformed>) -> Parsed<T> {
    let bytes =
        storage::read_small(path).map_err(|e| Malformed(format!("it cannot be read: {e}")))?;
    bytes.as_deref().map(parse).transpose()
}

/// One of a broker's `log.dirs`, or whatever folder holds a partition that was named directly.
pub struct LogDir {
    path: PathBuf,
    /// Whether the user named all of it, and not just something inside.
    pub(super) is_whole: bool,
    pub(super) foreign_folders: Vec<OsString>,
    warnings: Warnings,
    meta: OnceLock<Parsed<MetaProperties>>,
    checkpoints: [OnceLock<Parsed<OffsetCheckpoint>>; 4],
    salvage_report: OnceLock<Parsed<SalvageReport>>,
}

impl LogDir {
    pub(super) fn new(path: PathBuf, warnings: Warnings) -> Self {
        Self {
            path,
            is_whole: false,
            foreign_folders: Vec::new(),
            warnings,
            meta: OnceLock::new(),
            checkpoints: Default::default(),
            salvage_report: OnceLock::new(),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn warnings(&self) -> &Warnings {
        &self.warnings
    }

    pub fn is_whole(&self) -> bool {
        self.is_whole
    }

    /// Folders that are not named like a partition.
    pub fn foreign_folders(&self) -> &[OsString] {
        &self.foreign_folders
    }

    pub fn was_shut_down_cleanly(&self) -> bool {
        self.path.join(CLEAN_SHUTDOWN).exists()
    }

    pub fn parsed_meta(&self) -> &Parsed<MetaProperties> {
        self.meta
            .get_or_init(|| self.read(META_PROPERTIES, MetaProperties::parse))
    }

    pub fn meta(&self) -> Option<&MetaProperties> {
        present(self.parsed_meta())
    }

    pub fn parsed_checkpoint(&self, file: CheckpointFile) -> &Parsed<OffsetCheckpoint> {
        let cell = &self.checkpoints[file as usize];
        cell.get_or_init(|| self.read(file.name(), OffsetCheckpoint::parse))
    }

    pub fn salvage_report(&self) -> Option<&SalvageReport> {
        let read = || self.read(SalvageReport::FILE_NAME, SalvageReport::parse);
        present(self.salvage_report.get_or_init(read))
    }

    /// What the root files say about the live replica of `name`.
    pub fn checkpoints(&self, name: &TopicPartition) -> Checkpoints {
        let offset = |file| present(self.parsed_checkpoint(file))?.get(&name.topic, name.partition);
        Checkpoints {
            log_start: offset(CheckpointFile::LogStart),
            high_watermark: offset(CheckpointFile::HighWatermark),
            recovery_point: offset(CheckpointFile::RecoveryPoint),
            first_dirty: offset(CheckpointFile::Cleaner),
            salvaged: self
                .salvage_report()
                .map(|r| r.dropped_from(name))
                .unwrap_or_default(),
        }
    }

    fn read<T>(&self, name: &str, parse: fn(&[u8]) -> Result<T, Malformed>) -> Parsed<T> {
        let path = self.path.join(name);
        read_parsed(&path, parse).inspect_err(|why| {
            let effect = match name == CheckpointFile::LogStart.name() {
                true => "going on without it, so records that were deleted may show again",
                false => "going on without it",
            };
            self.warnings
                .warn(format!("{}: {why}; {effect}", path.display()));
        })
    }
}

fn present<T>(parsed: &Parsed<T>) -> Option<&T> {
    parsed.as_ref().ok()?.as_ref()
}
