//! What a run tells its caller, on the way and at the end.

use std::io;
use std::path::{Path, PathBuf};

use crate::log::TopicPartition;
use crate::query::Tally;

#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {cause}", path.display())]
pub struct Error {
    pub(super) path: PathBuf,
    pub(super) cause: io::Error,
}

/// Progress and problems, for the caller to show as they happen.
pub enum Notice<'a> {
    /// This many bytes of log are to be read.
    Planned(u64),
    Read(u64),

    /// A partition is not exported, as the file in its place is not ours.
    Conflict {
        name: &'a TopicPartition,
        file: &'a Path,
        reason: &'a str,
    },
    /// A file is about to be replaced by one that lacks some of its records or columns.
    Narrower {
        file: &'a Path,
        how: &'a str,
    },
}

#[derive(Debug, Default)]
pub struct Summary {
    /// Counts of the records read.
    pub tally: Tally,
    /// The records in the files written.
    pub records: u64,
    pub files: u64,
    pub bytes: u64,
    /// Partitions that another broker has exported.
    pub exported_before: u64,
    /// The partitions among `exported_before` whose log starts earlier on this broker.
    pub older_here: u64,
    pub conflicts: u64,
    /// Records whose timestamp is out of range, and was written as null.
    pub out_of_time: u64,
}
