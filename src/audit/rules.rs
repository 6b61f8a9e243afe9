//! The settings that govern compaction and retention for one partition.

use std::ops::ControlFlow;

use serde::Serialize;

use crate::cluster::{CleanupPolicy, Setting, SettingSource, Settings};
use crate::log::{ALL_OFFSETS, Depth, Event, Log};
use crate::source::{CheckpointFile, Replica};

/// Whether the cleaner has a right to remove a partition's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Compacted {
    /// The policy has `compact`, or the cleaner's checkpoint shows that it must have.
    Now,
    /// Neither the settings nor the cleaner's checkpoint are here, but a batch looks cleaned.
    Apparently,
    /// The topic was compacted once, by its settings' history or the cleaner's checkpoint.
    Formerly,
    /// The topic's overrides are unknown.
    Unknown,
    /// The topic has never had an override, and the broker's default is assumed.
    PresumablyNot,
    Never,
}

#[derive(Clone, Debug, Serialize)]
pub struct CleanupRules {
    #[serde(rename = "cleanup.policy")]
    pub policy: Setting<CleanupPolicy>,
    #[serde(rename = "min.cleanable.dirty.ratio")]
    pub min_dirty_ratio: Setting<f64>,
    #[serde(rename = "delete.retention.ms")]
    pub delete_retention_ms: Setting<i64>,
    #[serde(rename = "min.compaction.lag.ms")]
    pub min_lag_ms: Setting<i64>,
    #[serde(rename = "max.compaction.lag.ms")]
    pub max_lag_ms: Setting<i64>,
    #[serde(rename = "segment.ms")]
    pub segment_ms: Setting<i64>,
    #[serde(rename = "segment.bytes")]
    pub segment_bytes: Setting<i64>,
    #[serde(rename = "log.cleaner.enable")]
    pub cleaner_enable: Setting<bool>,
    #[serde(skip)]
    pub(super) retention_ms: Setting<i64>,
    #[serde(skip)]
    pub(super) retention_bytes: Setting<i64>,
    #[serde(skip)]
    pub(super) compacted: Compacted,
}

impl CleanupRules {
    /// If the policy is unknown, infers it from the cleaner's checkpoint and from cleaned batches.
    /// `is_policy_given` says that the user set `cleanup.policy` itself, and not a broker default
    /// that the topic may override.
    pub(super) fn new(
        settings: &Settings<'_>,
        replica: &Replica,
        log: &Log,
        is_policy_given: bool,
    ) -> Self {
        let mut policy = settings.cleanup_policy();
        let was_cleaned = log.checkpoints().first_dirty.is_some();
        let was_compact = settings.ever_compacted() == Some(true);
        let is_topic_known = settings.knows_overrides() || is_policy_given;
        let compacted = match (is_topic_known, policy.is_assumed()) {
            _ if policy.value.compact => Compacted::Now,
            (false, _) if was_cleaned => Compacted::Now,
            (false, _) if !has_cleaner_checkpoint(replica) && has_cleaned_batch(log) => {
                Compacted::Apparently
            }
            (false, _) => Compacted::Unknown,
            // The broker's static default, which is not on its disk, must be `compact`.
            (true, true) if was_cleaned && !was_compact => Compacted::Now,
            (true, _) if was_cleaned || was_compact => Compacted::Formerly,
            (true, true) => Compacted::PresumablyNot,
            (true, false) => Compacted::Never,
        };
        if matches!(compacted, Compacted::Now | Compacted::Apparently) && !policy.value.compact {
            policy.value = CleanupPolicy {
                compact: true,
                delete: false,
            };
            policy.source = SettingSource::Assumed;
        }
        Self {
            policy,
            min_dirty_ratio: settings.min_cleanable_dirty_ratio(),
            delete_retention_ms: settings.delete_retention_ms(),
            min_lag_ms: settings.min_compaction_lag_ms(),
            max_lag_ms: settings.max_compaction_lag_ms(),
            segment_ms: settings.segment_ms(),
            segment_bytes: settings.segment_bytes(),
            cleaner_enable: settings.cleaner_enable(),
            retention_ms: settings.retention_ms(),
            retention_bytes: settings.retention_bytes(),
            compacted,
        }
    }

    pub(super) fn may_compact(&self) -> bool {
        matches!(
            self.compacted,
            Compacted::Now | Compacted::Apparently | Compacted::Formerly
        )
    }

    /// Whether retention may delete a segment.
    pub(super) fn has_retention(&self) -> bool {
        self.policy.value.delete && self.retention_ms.value.max(self.retention_bytes.value) >= 0
    }

    /// The age at which the next write rolls the active segment.
    pub(super) fn roll_ms(&self) -> i64 {
        let (segment_ms, max_lag) = (self.segment_ms.value, self.max_lag_ms.value);
        match self.policy.value.compact && max_lag > 0 {
            true => segment_ms.min(max_lag),
            false => segment_ms,
        }
    }
}

/// Whether `cleaner-offset-checkpoint` is readable and would list `replica` had it been cleaned.
pub(super) fn has_cleaner_checkpoint(replica: &Replica) -> bool {
    let file = replica.log_dir().parsed_checkpoint(CheckpointFile::Cleaner);
    matches!(file, Ok(Some(_))) && replica.leftover().is_none() && !replica.is_renamed()
}

/// Whether a batch header shows the cleaner's work. Gaps do not count: lost batches leave them too.
fn has_cleaned_batch(log: &Log) -> bool {
    let found = log
        .scan(ALL_OFFSETS)
        .depth(Depth::Batches)
        .run(|event| match event {
            Event::Batch(batch) if batch.header.shows_compaction() => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        });
    found.is_some()
}

/// The words that follow a setting's value in a message.
pub(super) fn if_assumed<T>(setting: &Setting<T>) -> &'static str {
    if setting.is_assumed() {
        ", assumed"
    } else {
        ""
    }
}
