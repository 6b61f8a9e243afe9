//! Accounts for every record of an earlier copy in a later one.

mod expiry;
mod interval;
mod judge;
mod lag;
mod overrides;
mod totals;

use crate::audit::disk::PartitionCopy;
use crate::audit::key::ReportedKey;
use crate::audit::lookup::read_records;
use crate::audit::pair::walk;
use crate::util::key_table::Work;
use interval::Interval;
use judge::RemovalJudge;
pub use totals::Account;
use totals::{Removal, RemovalReason, Totals};

/// Finds each record of `before` in `after`, or the reason why it is gone. `newest_horizon` is the
/// latest delete horizon in `after`. With `itemise`, lists every removed record.
pub fn reconcile(
    before: &PartitionCopy<'_>,
    after: &PartitionCopy<'_>,
    newest_horizon: Option<i64>,
    itemise: bool,
    work: &Work,
) -> Totals {
    let interval = &Interval::new(before, after, newest_horizon);
    let empty = Totals {
        removals: itemise.then(Vec::new),
        ..Totals::default()
    };
    let mut totals = work.in_passes(empty, |table, totals| {
        let mut judge = RemovalJudge { interval, totals };
        let (logs, share) = ([before.log, after.log], table.share());
        let gaps = walk(logs, share, &work.progress, |step| judge.step(step, table))?;
        judge.finish(table, &gaps);
        [totals.gaps, _] = gaps;
        Ok(())
    });
    let account = &mut totals.account;
    account.records_before = account.kept + account.altered + account.removed;
    account.removals = totals.removals.take().map(|list| with_keys(before, list));
    totals
}

/// Reads the keys of the removed records, of which the walk kept only hashes.
fn with_keys(before: &PartitionCopy<'_>, mut removals: Vec<(i64, RemovalReason)>) -> Vec<Removal> {
    removals.sort_unstable_by_key(|&(offset, _)| offset);
    let offsets: Vec<_> = removals.iter().map(|&(offset, _)| offset).collect();
    let removals = removals.into_iter().map(|(offset, reason)| Removal {
        offset,
        key: ReportedKey::default(),
        reason,
    });
    let mut removals: Vec<_> = removals.collect();
    read_records(before.log, &offsets, |index, _, record| {
        removals[index].key = ReportedKey::new(before.topic(), record.key)
    });
    removals
}
