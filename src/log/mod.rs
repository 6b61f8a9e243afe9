//! One partition's log: which segments are live, the scan that reads them, the judge of the offsets
//! that are absent, and the fate of each transaction.

pub mod checkpoint;
mod ends;
mod evidence;
mod fate;
mod gap;
mod judge;
mod leftover;
mod listing;
mod local_log;
mod memory_index;
mod mend;
mod names;
mod parallel;
mod refresh;
mod repair;
mod salvaged;
mod scan;
mod seek;
mod segment;
mod store;
#[cfg(test)]
mod tests;
mod tier;
mod time;
mod tracker;
mod witness;

pub use evidence::{Checkpoints, Evidence, Policy, TierGiven};
pub use fate::Isolation;
pub use gap::{Damage, Gap, describe_offsets};
pub use judge::Compacted;
pub use leftover::Leftover;
pub use local_log::{ALL_OFFSETS, Log};
pub use names::{
    FileKind, FileName, LEADER_EPOCH_CHECKPOINT, LeftoverReason, TopicPartition,
    offset_in_segment_like,
};
pub use parallel::{Output, scan_all};
pub use repair::Donor;
pub use salvaged::SalvagedGap;
pub use scan::{Batch, Depth, Event, OwnedBatch, Scan};
pub use segment::Segment;
pub use store::{ReadOptions, Store};
pub use tier::{Chain, Presence, Relation, RemoteSegment, Tier, Unused, UploadState};
pub use tracker::{Fate, TxnTracker, UnsettledTxn};
