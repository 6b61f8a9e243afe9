//! Whether delete.retention.ms had passed for a tombstone or a marker that is gone.

use jiff::Timestamp;

use super::overrides;
use crate::audit::disk::PartitionCopy;
use crate::audit::pair::RecordDigest;
use crate::cluster::keys;

/// How long a broker may have gone on cleaning after the last entry in its metadata log.
const SLACK_MS: i64 = 3_600_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiry {
    Due,
    Early,
    Unknown,
}

/// Bounds on when the two copies were made, and so on when the cleaner can have run.
pub struct ExpiryClock {
    /// When the earlier copy was made.
    before: Option<i64>,
    /// The later copy was made no earlier than this.
    pub after: Option<i64>,
    /// The cleaner last ran on the later copy no later than this.
    pub latest: i64,
    /// The least `delete.retention.ms` that applied between the copies.
    retention: i64,
    /// Whether `retention` is certain to exceed the time between the copies, so that no tombstone
    /// or marker can have been written, or given a horizon, and then expired in that time.
    pub outlasts_interval: bool,
}

impl ExpiryClock {
    /// `newest_horizon` is the later copy's latest delete horizon, which dates a pass of the
    /// cleaner.
    pub fn new(
        before: &PartitionCopy<'_>,
        after: &PartitionCopy<'_>,
        newest_horizon: Option<i64>,
    ) -> Self {
        let now = Timestamp::now().as_millisecond();
        let settings = [before, after].map(|copy| copy.rules.delete_retention_ms);
        let known = settings.iter().filter(|setting| !setting.is_assumed());
        let known = known.map(|setting| setting.value);
        let changes = overrides::between(before, after, keys::DELETE_RETENTION_MS);
        let least = known.chain(changes.iter().flatten().copied()).min();
        let retention = least.unwrap_or(settings[1].value);

        let stamped = newest_horizon.filter(|_| !settings[1].is_assumed());
        let stamped = stamped
            .map(|horizon| horizon.saturating_sub(settings[1].value))
            .filter(|&time| time <= now);
        let last_ran = after.disk.last_ran();
        // A copy of a running broker takes time, so the partition can be newer than the metadata.
        let last_sign = last_ran.and_then(|_| last_ran.max(stamped).max(after.last_write()));
        let latest = last_sign.unwrap_or(now).saturating_add(SLACK_MS);
        let is_certain = changes.is_some()
            && last_ran.is_some()
            && settings.iter().all(|setting| !setting.is_assumed());
        let since = written_up_to(before).filter(|_| is_certain);
        Self {
            before: before.time(),
            after: last_ran.or_else(|| after.time().max(stamped)),
            latest,
            retention,
            outlasts_interval: since.is_some_and(|since| since.saturating_add(retention) > latest),
        }
    }

    pub fn expiry(&self, record: &RecordDigest) -> Expiry {
        // A batch with no delete horizon can have been given one just after the earlier copy.
        let unstamped = || self.before.map(|time| time.saturating_add(self.retention));
        let due = record.horizon.or_else(unstamped);
        match record.horizon {
            _ if due.is_some_and(|due| Some(due) <= self.after) => Expiry::Due,
            Some(horizon) if horizon > self.latest => Expiry::Early,
            // Before magic 2, expiry goes by the segment's file time, which a copy does not keep.
            None if self.outlasts_interval && !record.is_legacy => Expiry::Early,
            _ => Expiry::Unknown,
        }
    }
}

/// The time up to which the copy has all that was written. A follower that is behind goes on to
/// fetch tombstones whose delete horizon its leader may have set long ago.
fn written_up_to(copy: &PartitionCopy<'_>) -> Option<i64> {
    let last_ran = copy.disk.last_ran()?;
    let assignment = copy.replica.assignment(copy.disk.cluster());
    let assignment = assignment.zip(copy.replica.broker_id());
    match assignment.is_some_and(|(assignment, broker)| assignment.is_complete_on(broker)) {
        true => Some(last_ran),
        false => Some(copy.last_write()?.min(last_ran)),
    }
}
