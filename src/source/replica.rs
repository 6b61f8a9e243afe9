//! One partition directory on disk, live or left over.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::{FolderName, LogDir, Parsed, TopicPartition, read_parsed};
use crate::log::checkpoint::parse_partition_metadata;
use crate::log::{Checkpoints, Leftover, LeftoverReason, Log, Segment, Store};
use crate::segment::Header;
use crate::storage::Map;

pub const PARTITION_METADATA: &str = "partition.metadata";
/// In the metadata log's folder only.
pub const QUORUM_STATE: &str = "quorum-state";

/// How much of its folder a replica is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Extent {
    Folder,
    /// The user named these segment files.
    Segments(Vec<OsString>),
    /// A file that is not named like a segment.
    File(PathBuf),
}

pub struct Replica {
    pub(super) folder_name: FolderName,
    pub(super) path: PathBuf,
    pub(super) log_dir: Arc<LogDir>,
    pub(super) extent: Extent,
    pub(super) store: Arc<Store>,
    pub(super) log: OnceLock<io::Result<Arc<Log>>>,
}

impl Replica {
    pub fn name(&self) -> &TopicPartition {
        &self.folder_name.name
    }

    /// Why the whole folder is a leftover, if it is.
    pub fn leftover(&self) -> Option<LeftoverReason> {
        self.folder_name.leftover
    }

    /// Whether the folder's name may hold only the start of the topic's.
    pub fn maybe_shortened(&self) -> bool {
        self.folder_name.maybe_shortened
    }

    /// Whether its name is made up, since the folder's is not a partition's.
    pub fn is_renamed(&self) -> bool {
        self.folder_name.is_made_up
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn log_dir(&self) -> &LogDir {
        &self.log_dir
    }

    /// Whether the user named the folder or one above it, and not just files inside.
    pub fn is_whole(&self) -> bool {
        self.extent == Extent::Folder
    }

    pub fn parsed_topic_id(&self) -> Parsed<String> {
        read_parsed(
            &self.path.join(PARTITION_METADATA),
            parse_partition_metadata,
        )
    }

    pub fn topic_id(&self) -> Option<String> {
        self.parsed_topic_id().ok().flatten()
    }

    /// The log, listed on first use.
    pub fn try_log(&self) -> Result<&Arc<Log>, &io::Error> {
        self.log
            .get_or_init(|| self.open_log().map(Arc::new))
            .as_ref()
    }

    /// Like [`Self::try_log`], but a folder that cannot be listed becomes a warning.
    pub fn log(&self) -> Option<&Arc<Log>> {
        let is_first_use = self.log.get().is_none();
        let warn = |error: &&io::Error| {
            if is_first_use {
                let message = format!("{}: {error}; its records are left out", self.path.display());
                self.log_dir.warnings().left_out(message);
            }
        };
        self.try_log().inspect_err(warn).ok()
    }

    /// The records here that no consumer would get.
    pub fn leftovers(&self) -> Vec<Leftover> {
        self.log()
            .map(|log| log.leftovers(self.leftover()))
            .unwrap_or_default()
    }

    pub(super) fn open_log(&self) -> io::Result<Log> {
        // Checkpoints go by name, so they describe the live folder alone.
        let checkpoints = match self.leftover() {
            None => self.log_dir.checkpoints(self.name()),
            Some(_) => Checkpoints::default(),
        };
        let whole = || Log::open(&self.path, checkpoints, &self.store);
        match &self.extent {
            Extent::Folder => whole(),
            Extent::File(path) => {
                // A wrapper stores only its last offset.
                let first =
                    Header::plausible(&Map::open(path)?).filter(|first| !first.is_wrapper());
                Ok(Log::of_file(
                    path,
                    first.map_or(0, |first| first.base_offset.max(0)),
                    &self.store,
                ))
            }
            Extent::Segments(names) => {
                let is_named = |s: &Segment| names.iter().any(|name| s.path().ends_with(name));
                Ok(Arc::new(whole()?).narrowed(is_named))
            }
        }
    }
}
