//! The settings that govern compaction and retention for one partition.

use std::ops::ControlFlow;

use serde::Serialize;

use crate::cluster::{CleanupPolicy, Setting, SettingSource, Settings};
use crate::diagnostic::Code;
use crate::log::{ALL_OFFSETS, Compacted, Depth, Event, Log};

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

/// Whether a batch looks cleaned, or the segments have too many gaps inside for accidents.
pub(super) fn looks_compacted(log: &Log) -> bool {
    const GAPS_THAT_MEAN_COMPACTION: usize = 4;
    let (scan, mut gaps) = (log.scan(ALL_OFFSETS).depth(Depth::Batches), 0);
    let found = scan.run(|event| {
        let is_proof = match event {
            Event::Batch(batch) => batch.header.shows_compaction(),
            Event::Gap(gap) => {
                let is_inside =
                    log.segment_index(gap.offsets.start) == log.segment_index(gap.offsets.end);
                let is_absent = gap
                    .warning()
                    .is_none_or(|it| it.code == Code::MissingOffsets);
                gaps += usize::from(is_inside && is_absent && gap.damage.is_none());
                gaps >= GAPS_THAT_MEAN_COMPACTION
            }
        };
        match is_proof {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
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
