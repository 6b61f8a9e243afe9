//! The settings that govern compaction and retention for one partition.

use std::fmt::Display;

use serde::Serialize;

use crate::cluster::{CleanupPolicy, Setting, Settings, keys};
use crate::log::Compacted;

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
    /// Takes the policy to be `compact` where the log shows that it must be.
    pub(super) fn new(settings: &Settings<'_>, compacted: Compacted) -> Self {
        let mut policy = settings.cleanup_policy();
        if matches!(compacted, Compacted::Now | Compacted::Apparently) && !policy.value.compact {
            policy = Setting::assumed(CleanupPolicy::COMPACT);
        }
        Self {
            policy,
            min_dirty_ratio: settings.get(keys::MIN_CLEANABLE_DIRTY_RATIO),
            delete_retention_ms: settings.get(keys::DELETE_RETENTION_MS),
            min_lag_ms: settings.get(keys::MIN_COMPACTION_LAG_MS),
            max_lag_ms: settings.get(keys::MAX_COMPACTION_LAG_MS),
            segment_ms: settings.segment_ms(),
            segment_bytes: settings.get(keys::SEGMENT_BYTES),
            cleaner_enable: settings.get(keys::CLEANER_ENABLE),
            retention_ms: settings.retention_ms(),
            retention_bytes: settings.retention_bytes(),
            compacted,
        }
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

/// A setting's `value` as a message gives it, with a remark if it is assumed.
pub(super) fn stated<T>(setting: &Setting<T>, value: impl Display) -> String {
    match setting.is_assumed() {
        true => format!("{value}, assumed"),
        false => value.to_string(),
    }
}
