//! Accounts for every record of an earlier copy in a later one.

mod expiry;
mod judge;

use serde::Serialize;

use super::cases::{Key, read_records};
use super::disk::Held;
use super::pair::walk;
use super::problem::Problems;
use crate::log::Damage;
use crate::util::key_table::Work;
use judge::Judge;

/// Why the cleaner or retention was right to remove a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "reason", rename_all = "snake_case")]
pub enum Reason {
    Superseded {
        superseded_by: i64,
    },
    TombstoneExpired,
    Aborted,
    NullKey,
    BelowLogStart,
    /// It has a finding.
    Unexplained,
}

/// Of data records.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Account {
    pub records_before: u64,
    /// Unchanged.
    pub kept: u64,
    pub altered: u64,
    /// In the later copy alone.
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
    pub key: Key,
    #[serde(flatten)]
    pub reason: Reason,
}

impl Reason {
    pub fn describe(self) -> String {
        match self {
            Self::Superseded { superseded_by } => format!("superseded by offset {superseded_by}"),
            Self::TombstoneExpired => "tombstone expired".to_owned(),
            Self::Aborted => "aborted".to_owned(),
            Self::NullKey => "null key".to_owned(),
            Self::BelowLogStart => "below log start".to_owned(),
            Self::Unexplained => "unexplained".to_owned(),
        }
    }
}

/// All that the accounting finds.
#[derive(Clone, Default)]
pub(super) struct Books {
    pub account: Account,
    pub problems: Problems,
    /// In the earlier copy.
    pub damage: Vec<Damage>,
    removals: Option<Vec<(i64, Reason)>>,
}

impl Books {
    /// With `itemise`, lists every removed record.
    pub fn keep(
        before: &Held<'_>,
        after: &Held<'_>,
        newest_horizon: Option<i64>,
        itemise: bool,
        work: &Work,
    ) -> Self {
        let judge = Judge::new(before, after, newest_horizon);
        let empty = Self {
            removals: itemise.then(Vec::new),
            ..Self::default()
        };
        let mut books = work.in_passes(empty, |table, books| {
            let damage = walk(
                [before.log, after.log],
                table.share(),
                &work.progress,
                |step| judge.step(step, table, books),
            )?;
            judge.close(table, &damage, books);
            [books.damage, _] = damage;
            Ok(())
        });
        let account = &mut books.account;
        account.records_before = account.kept + account.altered + account.removed;
        account.removals = books
            .removals
            .take()
            .map(|removals| with_keys(before, removals));
        books
    }

    fn remove(&mut self, offset: i64, reason: Reason) {
        let by = &mut self.account.removed_by;
        *match reason {
            Reason::Superseded { .. } => &mut by.superseded,
            Reason::TombstoneExpired => &mut by.tombstone_expired,
            Reason::Aborted => &mut by.aborted,
            Reason::NullKey => &mut by.null_key,
            Reason::BelowLogStart => &mut by.below_log_start,
            Reason::Unexplained => &mut by.unexplained,
        } += 1;
        self.account.removed += 1;
        if let Some(removals) = &mut self.removals {
            removals.push((offset, reason));
        }
    }
}

fn with_keys(before: &Held<'_>, mut removals: Vec<(i64, Reason)>) -> Vec<Removal> {
    removals.sort_unstable_by_key(|&(offset, _)| offset);
    let offsets: Vec<_> = removals.iter().map(|&(offset, _)| offset).collect();
    let removals = removals.into_iter().map(|(offset, reason)| Removal {
        offset,
        key: Key::default(),
        reason,
    });
    let mut removals: Vec<_> = removals.collect();
    read_records(before.log, &offsets, |place, _, record| {
        removals[place].key = Key::new(before.topic(), record.key)
    });
    removals
}
