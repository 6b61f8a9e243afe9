//! What is known about a partition from outside its directory.

use std::sync::Arc;

use super::names::TopicPartition;
use super::salvaged::SalvagedGaps;

#[derive(Clone)]
pub struct Evidence {
    pub name: TopicPartition,
    /// No consumer reads it, so what it lacks is not lost from the partition.
    pub is_leftover: bool,
    pub checkpoints: Checkpoints,
    pub tier_given: TierGiven,
    /// Called only when a gap needs it, as it replays the metadata log.
    pub policy: Arc<dyn Fn() -> Policy + Send + Sync>,
}

/// Whether the user has given the remote tier beside a broker's directory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TierGiven {
    #[default]
    No,
    /// The tier's own log then answers for the offsets below the broker's.
    Yes,
    WithoutPartition,
}

/// What the log directory's root files say about one partition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Checkpoints {
    pub log_start: Option<i64>,
    pub high_watermark: Option<i64>,
    pub recovery_point: Option<i64>,
    /// The cleaner's first dirty offset.
    pub first_dirty: Option<i64>,
    /// The file is here that would give `first_dirty`, had the cleaner finished a pass.
    pub has_cleaner_checkpoint: bool,
    pub is_clean_shutdown: bool,
    pub salvaged: SalvagedGaps,
}

/// What the topic's settings, and their history, say about offsets that may be absent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Policy {
    /// `cleanup.policy` includes `compact`.
    pub compacts: bool,
    /// It has done so at some time.
    pub has_compacted: bool,
    /// The topic's own setting is known, from the metadata log or from the user.
    pub is_topic_known: bool,
    /// Nothing sets the policy, so Kafka's default is taken for the broker's.
    pub is_assumed: bool,
    /// The metadata log has lost records, which may have changed the policy.
    pub has_history_gaps: bool,
    /// `remote.storage.enable`; `None` where the topic's overrides are unknown.
    pub is_tiered: Option<bool>,
    /// The metadata log, whose oldest segments go when a snapshot replaces them.
    pub is_snapshotted: bool,
}
