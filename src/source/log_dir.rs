//! A log directory's root: whose it is, and its checkpoints.

use std::ffi::{OsStr, OsString};
use std::sync::OnceLock;

use super::salvage_report::SalvageReport;
use crate::diagnostic::{Code, Diagnostic, Diagnostics};
use crate::log::checkpoint::{Malformed, MetaProperties, OffsetCheckpoint, Parsed, read_parsed};
use crate::log::{Checkpoints, TopicPartition};
use crate::storage::Location;

pub const META_PROPERTIES: &str = "meta.properties";
/// The first metadata of a cluster that Kafka 3 formatted.
pub const BOOTSTRAP_CHECKPOINT: &str = "bootstrap.checkpoint";
pub const CLEAN_SHUTDOWN: &str = ".kafka_cleanshutdown";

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

/// One of a broker's `log.dirs`, or whatever folder holds a partition that was named directly.
pub struct LogDir {
    path: Location,
    /// Whether the user named all of it, and not just something inside.
    pub(super) is_whole: bool,
    pub(super) foreign_folders: Vec<OsString>,
    diagnostics: Diagnostics,
    files: RootFiles,
}

/// Each is read on first use.
#[derive(Default)]
struct RootFiles {
    meta: OnceLock<Parsed<MetaProperties>>,
    log_start: OnceLock<Parsed<OffsetCheckpoint>>,
    high_watermark: OnceLock<Parsed<OffsetCheckpoint>>,
    recovery_point: OnceLock<Parsed<OffsetCheckpoint>>,
    cleaner: OnceLock<Parsed<OffsetCheckpoint>>,
    salvage_report: OnceLock<Parsed<SalvageReport>>,
    is_clean_shutdown: OnceLock<bool>,
}

impl LogDir {
    pub(super) fn new(path: Location, diagnostics: Diagnostics) -> Self {
        let (is_whole, foreign_folders, files) = Default::default();
        Self {
            path,
            is_whole,
            foreign_folders,
            diagnostics,
            files,
        }
    }

    pub fn path(&self) -> &Location {
        &self.path
    }

    pub(super) fn diagnostics(&self) -> &Diagnostics {
        &self.diagnostics
    }

    pub fn is_whole(&self) -> bool {
        self.is_whole
    }

    /// Folders that are not named like a partition.
    pub fn foreign_folders(&self) -> &[OsString] {
        &self.foreign_folders
    }

    pub fn was_shut_down_cleanly(&self) -> bool {
        let exists = || self.path.join(CLEAN_SHUTDOWN).is_file();
        *self.files.is_clean_shutdown.get_or_init(exists)
    }

    pub fn parsed_meta(&self) -> &Parsed<MetaProperties> {
        let read = || {
            self.read(
                META_PROPERTIES,
                Code::BadMetaProperties,
                MetaProperties::parse,
                "",
            )
        };
        self.files.meta.get_or_init(read)
    }

    pub fn meta(&self) -> Option<&MetaProperties> {
        present(self.parsed_meta())
    }

    pub fn parsed_checkpoint(&self, file: CheckpointFile) -> &Parsed<OffsetCheckpoint> {
        let (cell, cost) = match file {
            CheckpointFile::LogStart => (
                &self.files.log_start,
                ", so records that were deleted may show again",
            ),
            CheckpointFile::HighWatermark => (&self.files.high_watermark, ""),
            CheckpointFile::RecoveryPoint => (&self.files.recovery_point, ""),
            CheckpointFile::Cleaner => (&self.files.cleaner, ""),
        };
        cell.get_or_init(|| {
            self.read(
                file.name(),
                Code::BadCheckpoint,
                OffsetCheckpoint::parse,
                cost,
            )
        })
    }

    pub fn salvage_report(&self) -> Option<&SalvageReport> {
        let read = || {
            self.read(
                SalvageReport::FILE_NAME,
                Code::BadCheckpoint,
                SalvageReport::parse,
                "",
            )
        };
        present(self.files.salvage_report.get_or_init(read))
    }

    /// What the root files say about the live replica of `name`.
    pub(super) fn checkpoints(&self, name: &TopicPartition) -> Checkpoints {
        let offset = |file| present(self.parsed_checkpoint(file))?.get(&name.topic, name.partition);
        Checkpoints {
            log_start: offset(CheckpointFile::LogStart),
            high_watermark: offset(CheckpointFile::HighWatermark),
            recovery_point: offset(CheckpointFile::RecoveryPoint),
            first_dirty: offset(CheckpointFile::Cleaner),
            has_cleaner_checkpoint: present(self.parsed_checkpoint(CheckpointFile::Cleaner))
                .is_some(),
            is_clean_shutdown: self.was_shut_down_cleanly(),
            salvaged: self
                .salvage_report()
                .map(|r| r.dropped_from(name).into_iter().collect())
                .unwrap_or_default(),
        }
    }

    /// `cost` ends the warning for a file that cannot be used.
    fn read<T>(
        &self,
        name: &str,
        code: Code,
        parse: fn(&[u8]) -> Result<T, Malformed>,
        cost: &str,
    ) -> Parsed<T> {
        let file = self.path.join(name);
        read_parsed(&file, parse).inspect_err(|why| {
            let message = format!("{why}; going on without it{cost}");
            self.diagnostics
                .report(Diagnostic::warning(code, &file, message));
        })
    }
}

fn present<T>(parsed: &Parsed<T>) -> Option<&T> {
    parsed.as_ref().ok()?.as_ref()
}
