//! The settings that govern one partition's cleaning.

use serde::Serialize;

use crate::cluster::{CleanupPolicy, Setting, Settings};
use crate::log::Log;

/// Whether the cleaner has a right to remove a partition's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Compacted {
    Now,
    /// The policy says no, but it once said yes or the log looks cleaned.
    Perhaps,
    /// The policy is unknown, and the log does not look cleaned.
    Unknown,
    Never,
}

#[derive(Clone, Debug, Serialize)]
pub struct Rules {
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

impl Rules {
    /// Reads the log for traces of the cleaner where the policy is only assumed.
    pub(super) fn new(settings: &Settings<'_>, log: &Log) -> Self {
        let mut policy = settings.cleanup_policy();
        let (is_topic_known, is_assumed) = (settings.knows_overrides(), policy.is_assumed());
        let was_cleaned = log.checkpoints().first_dirty.is_some();
        let was_compact = settings.ever_compacted() == Some(true);
        let looks_compact = match is_topic_known {
            // The broker's static default, which is not on its disk, must be `compact`.
            true => is_assumed && was_cleaned && !was_compact,
            false => was_cleaned || (is_assumed && log.shows_compaction()),
        };
        if looks_compact && is_assumed && !policy.value.compact {
            policy.value = CleanupPolicy {
                compact: true,
                delete: false,
            };
        }
        let compacted = match () {
            () if policy.value.compact => Compacted::Now,
            () if was_cleaned || was_compact => Compacted::Perhaps,
            // A policy that the user gives is only the default, which the topic may override.
            () if (is_assumed || !is_topic_known) && log.shows_compaction() => Compacted::Perhaps,
            () if is_assumed && !is_topic_known => Compacted::Unknown,
            () => Compacted::Never,
        };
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

    /// Whether the metadata log and the checkpoints rule compaction out, with no segment read.
    pub(super) fn rule_out_compaction(settings: &Settings<'_>, log: &Log) -> bool {
        settings.ever_compacted() == Some(false) && log.checkpoints().first_dirty.is_none()
    }

    pub(super) fn may_compact(&self) -> bool {
        matches!(self.compacted, Compacted::Now | Compacted::Perhaps)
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

/// The words that follow a setting's value in a message.
pub(super) fn if_assumed<T>(setting: &Setting<T>) -> &'static str {
    if setting.is_assumed() {
        ", assumed"
    } else {
        ""
    }
}
