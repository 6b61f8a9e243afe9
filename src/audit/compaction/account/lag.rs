//! Whether min.compaction.lag.ms had passed for a record that is gone.

use super::expiry::ExpiryClock;
use super::overrides;
use crate::audit::compaction::problem::Problem;
use crate::audit::disk::PartitionCopy;
use crate::audit::pair::RecordDigest;
use crate::cluster::keys;

/// What `min.compaction.lag.ms` protected between two copies.
pub struct CompactionLag {
    /// The least lag that is known to have applied.
    least: i64,
    /// Whether no smaller one can have applied for a time.
    is_certain: bool,
    /// The lag holds back only dirty segments, so it protects nothing below this offset.
    first_dirty: i64,
    /// The later copy was made no earlier than this.
    copied: Option<i64>,
    /// The cleaner last ran no later than this.
    latest_pass: i64,
}

impl CompactionLag {
    pub fn new(before: &PartitionCopy<'_>, after: &PartitionCopy<'_>, clock: &ExpiryClock) -> Self {
        let knows_overrides =
            |copy: &PartitionCopy<'_>| copy.replica.settings(copy.disk.cluster()).knows_overrides();
        let copies = [before, after];
        let known = copies
            .into_iter()
            .filter(|copy| knows_overrides(copy) || !copy.rules.min_lag_ms.is_assumed());
        let known = known.map(|copy| copy.rules.min_lag_ms.value);
        let changes = overrides::between(before, after, keys::MIN_COMPACTION_LAG_MS);
        Self {
            least: known
                .chain(changes.iter().flatten().copied())
                .min()
                .unwrap_or(0),
            // Without a metadata log the lag is the one that the user gave.
            is_certain: changes.is_some() || !copies.into_iter().any(knows_overrides),
            first_dirty: before.log.checkpoints().first_dirty.unwrap_or(0),
            copied: clock.after,
            latest_pass: clock.latest,
        }
    }

    /// What is wrong with the cleaner's having removed `record` by the time of the later copy.
    pub fn problem_of_removal(&self, record: &RecordDigest) -> Option<Problem> {
        if self.least <= 0 || record.offset < self.first_dirty || record.timestamp < 0 {
            return None;
        }
        match record.timestamp.saturating_add(self.least) {
            due if Some(due) <= self.copied => None,
            due if due > self.latest_pass && self.is_certain => Some(Problem::BeforeLag),
            _ => Some(Problem::LagUnknown),
        }
    }
}
