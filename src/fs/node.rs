//! The files, folders and links of the tree. Each is an owner, a role and an offset.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use fuser::FileType;

use crate::query::catalog::{LogHandle, LogName};

/// What a folder shows of the source.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Root,
    Topic(String),
    /// A partition directory, by its name under `@/leftovers`.
    LeftoverFolder(String),
    /// A partition or a leftover segment.
    Log(LogName),
}

/// A visited folder that has a subject of its own. It owns the nodes below it, such as `@/keys`.
pub struct Owner {
    pub id: u64,
    pub subject: Subject,
    /// The inode number of the folder above.
    pub parent: u64,
    /// Set if the subject is a log.
    pub log: Option<LogHandle>,
    /// The id of the view from which the latest listing of `keys/` started.
    pub keys_listed_from: AtomicU64,
    /// The id of the view for which the latest key index was built.
    pub keys_built_from: AtomicU64,
}

/// What a node is to its owner. An inode number holds a role's index in `VARIANTS`, and lasts for
/// one mount, so any order will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray)]
pub enum Role {
    /// The owner's own folder.
    Itself,
    /// The folder `@`.
    Views,
    Readme,
    Leftovers,
    Value,
    Key,
    Json,
    /// `partition.json`.
    Summary,
    First,
    Last,
    NextFolder,
    NextLink,
    TimeFolder,
    TimeLink,
    KeysFolder,
    KeyLink,
    SegmentsFolder,
    Segment,
    BatchLines,
    RecordLines,
}

impl Role {
    pub fn file_type(self) -> FileType {
        use Role::*;
        match self {
            Readme | Value | Key | Json | Summary | BatchLines | RecordLines => {
                FileType::RegularFile
            }
            First | Last | NextLink | TimeLink | KeyLink => FileType::Symlink,
            Itself | Views | Leftovers | NextFolder | TimeFolder | KeysFolder | SegmentsFolder
            | Segment => FileType::Directory,
        }
    }
}

#[derive(Clone)]
pub struct Node {
    pub owner: Arc<Owner>,
    pub role: Role,
    /// The offset of a record or of a link's target, a segment's base offset, or else 0.
    /// Never negative.
    pub offset: i64,
}

impl Node {
    /// Another node of the same owner.
    pub fn with(&self, role: Role, offset: i64) -> Self {
        let owner = Arc::clone(&self.owner);
        Self {
            owner,
            role,
            offset,
        }
    }
}
