//! Accounts for every record of an earlier copy in a later one.

mod expiry;
mod judge;
mod totals;

use crate::audit::disk::PartitionCopy;
use crate::audit::key::ReportedKey;
use crate::audit::lookup::read_records;
use crate::audit::pair::walk;
use crate::util::key_table::Work;
use judge::RemovalJudge;
pub use totals::Account;
use totals::{Accounting, Removal, RemovalReason};

/// With `itemise`, lists every removed record.
pub fn reconcile(
    before: &PartitionCopy<'_>,
    after: &PartitionCopy<'_>,
    newest_horizon: Option<i64>,
    itemise: bool,
    work: &Work,
) -> Accounting {
    let judge = RemovalJudge::new(before, after, newest_horizon);
    let empty = Accounting {
        removals: itemise.then(Vec::new),
        ..Accounting::default()
    };
    let mut accounting = work.in_passes(empty, |table, accounting| {
        let damage = walk(
            [before.log, after.log],
            table.share(),
            &work.progress,
            |step| judge.step(step, table, accounting),
        )?;
        judge.finish(table, &damage, accounting);
        [accounting.damage, _] = damage;
        Ok(())
    });
    let account = &mut accounting.account;
    account.records_before = account.kept + account.altered + account.removed;
    account.removals = accounting
        .removals
        .take()
        .map(|removals| with_keys(before, removals));
    accounting
}

fn with_keys(before: &PartitionCopy<'_>, mut removals: Vec<(i64, RemovalReason)>) -> Vec<Removal> {
    removals.sort_unstable_by_key(|&(offset, _)| offset);
    let offsets: Vec<_> = removals.iter().map(|&(offset, _)| offset).collect();
    let removals = removals.into_iter().map(|(offset, reason)| Removal {
        offset,
        key: ReportedKey::default(),
        reason,
    });
    let mut removals: Vec<_> = removals.collect();
    read_records(before.log, &offsets, |place, _, record| {
        removals[place].key = ReportedKey::new(before.topic(), record.key)
    });
    removals
}
