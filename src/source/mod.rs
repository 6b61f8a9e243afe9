//! The directories that the user names, as one view of topics and partitions.

mod absent;
mod choose;
mod discover;
pub mod guard;
mod locate;
mod log_dir;
mod metadata;
mod names;
mod not_kafka;
mod partition;
mod replica;
mod salvage_report;
mod select;
mod shortcut;
mod strays;
mod tier;
mod tiering;
mod unread;
mod view;

pub use absent::absent_tier;
pub use choose::choose;
pub use discover::OpenError;
pub use locate::{SpoolDir, locate};
pub use log_dir::{BOOTSTRAP_CHECKPOINT, CLEAN_SHUTDOWN, CheckpointFile, LogDir, META_PROPERTIES};
pub use metadata::newest_timestamp;
pub use names::{
    CARVE_REPORT, FolderName, METADATA_TOPIC, PARTITION_METADATA, QUORUM_STATE, UNFINISHED_PATCH,
    is_topic_name,
};
pub use partition::Partition;
pub use replica::Replica;
pub use salvage_report::{Dropped, SalvageReport};
pub use select::{NotFound, Selection};
pub use shortcut::folders_for;
pub use view::Source;
