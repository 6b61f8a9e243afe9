//! How many records were kept and removed between two copies, and why.

use serde::Serialize;

use crate::audit::compaction::problem::Problems;
use crate::audit::key::ReportedKey;
use crate::log::Gap;

/// Why the cleaner or retention was right to remove a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(tag = "reason", rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum RemovalReason {
    #[strum(to_string = "superseded by offset {superseded_by}")]
    Superseded {
        superseded_by: i64,
    },
    #[strum(to_string = "tombstone expired")]
    TombstoneExpired,
    Aborted,
    #[strum(to_string = "null key")]
    NullKey,
    #[strum(to_string = "below log start")]
    BelowLogStart,
    /// There is no legal reason, and a finding says so.
    Unexplained,
}

/// What became of the earlier copy's data records. Only `markers_removed` counts control records.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Account {
    pub records_before: u64,
    /// Records that are the same in both copies.
    pub kept: u64,
    pub altered: u64,
    /// Records that only the later copy has.
    pub new: u64,
    pub removed: u64,
    pub removed_by: RemovedBy,
    pub markers_removed: u64,
    /// In offset order, if asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub removals: Option<Vec<Removal>>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct RemovedBy {
    pub superseded: u64,
    pub tombstone_expired: u64,
    pub aborted: u64,
    pub null_key: u64,
    pub below_log_start: u64,
    pub unexplained: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Removal {
    pub offset: i64,
    #[serde(flatten)]
    pub key: ReportedKey,
    #[serde(flatten)]
    pub reason: RemovalReason,
}

/// The account as it builds up, with the problems met on the way.
#[derive(Clone, Default)]
pub struct Totals {
    pub account: Account,
    pub problems: Problems,
    /// The earlier copy's unexplained gaps. The census reports the later copy's.
    pub gaps: Vec<Gap>,
    pub removals: Option<Vec<(i64, RemovalReason)>>,
}

impl Totals {
    pub fn remove(&mut self, offset: i64, reason: RemovalReason) {
        let by = &mut self.account.removed_by;
        *match reason {
            RemovalReason::Superseded { .. } => &mut by.superseded,
            RemovalReason::TombstoneExpired => &mut by.tombstone_expired,
            RemovalReason::Aborted => &mut by.aborted,
            RemovalReason::NullKey => &mut by.null_key,
            RemovalReason::BelowLogStart => &mut by.below_log_start,
            RemovalReason::Unexplained => &mut by.unexplained,
        } += 1;
        self.account.removed += 1;
        if let Some(removals) = &mut self.removals {
            removals.push((offset, reason));
        }
    }
}
