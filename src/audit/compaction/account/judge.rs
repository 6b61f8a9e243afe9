//! The rules by which a record may be in one copy and not in the other.

use std::ops::Range;

use super::expiry::{Expiry, ExpiryClock};
use super::totals::{Accounting, RemovalReason};
use crate::audit::compaction::problem::Problem;
use crate::audit::disk::PartitionCopy;
use crate::audit::pair::{Absence, RecordDigest, RecordKind, Step, Tail, shared_fate};
use crate::audit::rules::{Compacted, has_cleaner_checkpoint};
use crate::log::{Damage, Fate, Log};
use crate::util::key_table::{Full, KeyTable};

const BEFORE: usize = 0;

/// What is known of a key so far.
#[derive(Default)]
pub struct KeyAccount {
    /// Its newest record, if that is gone and waits for a successor to explain it.
    removed: Option<Removed>,
    offset: i64,
    /// The newest of its records that is in the later copy.
    kept: Option<RecordKind>,
    /// Whether `gone`, or a later record, is of a transaction that may or may not have committed.
    is_unsettled: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Removed {
    Value,
    Tombstone(Expiry),
}

pub struct RemovalJudge {
    before: Range<i64>,
    after: Range<i64>,
    /// The earlier copy's. What lay above it may never have been acknowledged.
    high_watermark: i64,
    active_base: i64,
    /// Offsets below the later log start that nothing shows a broker to have deleted.
    unexplained_start: Range<i64>,
    compacted: Compacted,
    is_same_broker: bool,
    clock: ExpiryClock,
    tail: Tail,
    /// The first offset without a record among those written to the active segment since.
    active_hole: Option<i64>,
}

impl RemovalJudge {
    pub fn new(
        before: &PartitionCopy<'_>,
        after: &PartitionCopy<'_>,
        newest_horizon: Option<i64>,
    ) -> Self {
        let offsets = |log: &Log| log.local_start_offset()..log.log_end_offset();
        let clock = ExpiryClock::new(before, after, newest_horizon);
        let brokers = before.replica.broker_id().zip(after.replica.broker_id());
        let active = after.log.segments().last();
        let active_base = active.map_or(i64::MAX, |active| active.base_offset());
        let newest_writes = active_base.max(before.log.log_end_offset());
        Self {
            before: offsets(before.log),
            after: offsets(after.log),
            high_watermark: before.log.high_watermark().unwrap_or(i64::MAX),
            active_base,
            active_hole: Tail::read(after.log, newest_writes, true).first_hole,
            unexplained_start: unexplained_start(before, after),
            compacted: compacted_between(before, after),
            is_same_broker: brokers.is_none_or(|(before, after)| before == after),
            tail: Tail::read(
                after.log,
                before.log.log_end_offset(),
                !clock.outlasts_interval,
            ),
            clock,
        }
    }

    pub fn step(
        &self,
        step: Step<'_>,
        table: &mut KeyTable<KeyAccount>,
        accounting: &mut Accounting,
    ) -> Result<(), Full> {
        match step {
            Step::Both(both @ [before, after]) => {
                if table.share().covers(before.key) {
                    self.compare(before, after, accounting);
                }
                match table.share().covers(after.key) {
                    true => self.on_present(after, shared_fate(both), table, accounting),
                    false => Ok(()),
                }
            }
            Step::Only(BEFORE, record, absence) => {
                self.on_missing(record, absence, table, accounting)
            }
            Step::Only(_, record, absence) => {
                accounting.account.new += u64::from(record.kind != RecordKind::Control);
                if let Some(problem) = self.problem_of_new_record(record, absence) {
                    accounting.problems.add(problem, record.offset);
                }
                self.on_present(record, record.fate, table, accounting)
            }
        }
    }

    fn compare(&self, before: &RecordDigest, after: &RecordDigest, accounting: &mut Accounting) {
        let is_data = u64::from(before.kind != RecordKind::Control);
        let problem = match before.content == after.content {
            true if !before.forks_from(after) => return accounting.account.kept += is_data,
            _ if before.forks_from(after) && after.leader_epoch > before.leader_epoch => {
                self.truncation(before.offset)
            }
            _ => Problem::Altered,
        };
        accounting.account.altered += is_data;
        accounting.problems.add(problem, before.offset);
    }

    fn truncation(&self, offset: i64) -> Problem {
        if offset < self.high_watermark {
            Problem::Truncated
        } else {
            Problem::TailTruncated
        }
    }

    /// What is wrong with a record that only the later copy has.
    fn problem_of_new_record(&self, record: &RecordDigest, absence: Absence) -> Option<Problem> {
        Some(match record.offset {
            offset if offset >= self.before.end => return None,
            _ if absence.is_unreadable => Problem::Unreadable,
            _ if !self.is_same_broker => Problem::OtherReplica,
            offset if offset < self.before.start => Problem::StartUnexplained,
            _ => Problem::Added,
        })
    }

    /// A record that the later copy has.
    fn on_present(
        &self,
        record: &RecordDigest,
        fate: Option<Fate>,
        table: &mut KeyTable<KeyAccount>,
        accounting: &mut Accounting,
    ) -> Result<(), Full> {
        let Some(key) = record.key.filter(|_| self.compacted != Compacted::Never) else {
            return Ok(());
        };
        match fate {
            None | Some(Fate::Committed) => {
                let newest = table.state(key)?;
                self.supersede(newest, record.offset, accounting);
                newest.kept = Some(record.kind);
            }
            Some(Fate::Unknown) => table.state(key)?.is_unsettled = true,
            // The cleaner maps neither of these.
            Some(Fate::Aborted | Fate::Open) => {}
        }
        Ok(())
    }

    /// A record that only the earlier copy has.
    fn on_missing(
        &self,
        record: &RecordDigest,
        absence: Absence,
        table: &mut KeyTable<KeyAccount>,
        accounting: &mut Accounting,
    ) -> Result<(), Full> {
        let (offset, fate) = (record.offset, self.tail.fate_of(record));
        let outcome = match self.outcome_without_cleaner(record, absence) {
            Some(outcome) => outcome,
            None if record.kind == RecordKind::Control => match self.clock.expiry(record) {
                _ if absence.strands_records => Err(Problem::MarkerLost),
                Expiry::Due => Ok(RemovalReason::TombstoneExpired),
                Expiry::Early => Err(Problem::BeforeHorizon),
                Expiry::Unknown => Err(Problem::ExpiryUnknown),
            },
            None => match (record.key, fate) {
                (_, Some(Fate::Open)) => Err(Problem::OutOfReach),
                (_, Some(Fate::Aborted)) => Ok(RemovalReason::Aborted),
                (None, _) => Ok(RemovalReason::NullKey),
                (Some(key), _) => {
                    self.await_successor(record, fate, table.state(key)?, accounting);
                    return Ok(());
                }
            },
        };
        match (record.kind, outcome) {
            (RecordKind::Control, _) => {
                accounting.account.markers_removed += 1;
                if let Err(problem) = outcome {
                    accounting.problems.add(problem, offset);
                }
            }
            _ => self.settle(offset, outcome, accounting),
        }
        // Its absence has a finding, and must not count against the records that it superseded.
        if let (Err(_), Some(key), None | Some(Fate::Committed)) = (outcome, record.key, fate)
            && self.compacted != Compacted::Never
        {
            self.supersede(table.state(key)?, offset, accounting);
        }
        Ok(())
    }

    /// The outcome for a missing record, where the cleaner's rules do not come into it.
    fn outcome_without_cleaner(
        &self,
        record: &RecordDigest,
        absence: Absence,
    ) -> Option<Result<RemovalReason, Problem>> {
        Some(Err(match record.offset {
            offset if self.unexplained_start.contains(&offset) => Problem::StartUnexplained,
            offset if offset < self.after.start => return Some(Ok(RemovalReason::BelowLogStart)),
            _ if absence.is_unreadable => Problem::Unreadable,
            offset if offset >= self.after.end || absence.is_overwritten => self.truncation(offset),
            _ if self.compacted == Compacted::Never => Problem::NotCompacted,
            offset if offset >= self.active_base && self.is_same_broker => Problem::OutOfReach,
            _ => return None,
        }))
    }

    fn await_successor(
        &self,
        record: &RecordDigest,
        fate: Option<Fate>,
        newest: &mut KeyAccount,
        accounting: &mut Accounting,
    ) {
        let is_unsettled = fate == Some(Fate::Unknown);
        match newest.removed {
            // It supersedes the older one only if it was committed.
            Some(_) if is_unsettled => {
                self.settle(newest.offset, Err(Problem::UnseenWrites), accounting)
            }
            _ => self.supersede(newest, record.offset, accounting),
        }
        (newest.offset, newest.is_unsettled) = (record.offset, is_unsettled);
        newest.removed = Some(match record.kind {
            RecordKind::Tombstone => Removed::Tombstone(self.clock.expiry(record)),
            _ => Removed::Value,
        });
    }

    fn supersede(&self, newest: &mut KeyAccount, superseded_by: i64, accounting: &mut Accounting) {
        if let Some(removed) = newest.removed.take() {
            self.settle(
                newest.offset,
                Ok(RemovalReason::Superseded { superseded_by }),
                accounting,
            );
            let needs_successor =
                matches!(removed, Removed::Value | Removed::Tombstone(Expiry::Early))
                    && !newest.is_unsettled;
            if needs_successor && superseded_by >= self.active_base && !self.tail.may_hide_writes {
                accounting
                    .problems
                    .add(Problem::RemovedEarly, newest.offset);
            }
        }
        newest.is_unsettled = false;
    }

    /// Judges the records that nothing superseded.
    pub fn finish(
        &self,
        table: &KeyTable<KeyAccount>,
        damage: &[Vec<Damage>; 2],
        accounting: &mut Accounting,
    ) {
        let damage_end = damage
            .iter()
            .flatten()
            .filter(|d| !d.lost.is_empty())
            .map(|d| d.lost.end)
            .max();
        for newest in table.states() {
            let Some(removed) = newest.removed else {
                continue;
            };
            let outcome = match (removed, newest.kept) {
                (Removed::Tombstone(Expiry::Due), None | Some(RecordKind::Tombstone)) => {
                    Ok(RemovalReason::TombstoneExpired)
                }
                _ if damage_end > Some(newest.offset) => Err(Problem::Unreadable),
                _ if newest.is_unsettled => Err(Problem::UnseenWrites),
                // A successor that came and went would have taken the older record too.
                (Removed::Tombstone(_), Some(RecordKind::Value)) => Err(Problem::KeyResurrected),
                (Removed::Value, Some(_)) => Err(Problem::ValueLost),
                _ if self.tail.may_hide_writes
                    && removed != Removed::Tombstone(Expiry::Unknown) =>
                {
                    Err(Problem::UnseenWrites)
                }
                (Removed::Value, None) => Err(Problem::ValueLost),
                (Removed::Tombstone(Expiry::Early), _) => Err(Problem::BeforeHorizon),
                (Removed::Tombstone(_), _) => Err(Problem::ExpiryUnknown),
            };
            self.settle(newest.offset, outcome, accounting);
        }
        let (hole, problem) = match self.compacted {
            Compacted::Never => (self.tail.first_hole, Problem::NotCompacted),
            _ => (self.active_hole, Problem::ActiveGap),
        };
        if let Some(offset) = hole.filter(|_| table.share().covers(None)) {
            accounting.problems.add(problem, offset);
        }
    }

    fn settle(
        &self,
        offset: i64,
        outcome: Result<RemovalReason, Problem>,
        accounting: &mut Accounting,
    ) {
        let outcome = match outcome {
            Ok(reason)
                if reason != RemovalReason::BelowLogStart && self.compacted != Compacted::Now =>
            {
                Err(Problem::PolicyUnknown)
            }
            outcome => outcome,
        };
        if let Err(problem) = outcome {
            accounting.problems.add(problem, offset);
        }
        accounting.remove(offset, outcome.unwrap_or(RemovalReason::Unexplained));
    }
}

/// `Now` or `Never` where the copies settle it.
fn compacted_between(before: &PartitionCopy<'_>, after: &PartitionCopy<'_>) -> Compacted {
    let checkpoints = [before, after].map(|copy| copy.log.checkpoints().first_dirty);
    let has_moved = checkpoints[0].is_some() && checkpoints[1] > checkpoints[0];
    match (before.rules.compacted, after.rules.compacted) {
        (Compacted::Now | Compacted::Apparently, _) | (_, Compacted::Now) => Compacted::Now,
        _ if has_moved => Compacted::Now,
        // A batch that lost a record between the copies cannot vouch for itself.
        (_, Compacted::Apparently) => Compacted::Unknown,
        // A first pass that is cut short leaves cleaned batches and no checkpoint.
        (_, Compacted::PresumablyNot)
            if has_cleaner_checkpoint(after.replica) && !after.log.shows_compaction() =>
        {
            Compacted::Never
        }
        (_, compacted) => compacted,
    }
}

/// Where retention does not apply, only DeleteRecords moves the log start.
fn unexplained_start(before: &PartitionCopy<'_>, after: &PartitionCopy<'_>) -> Range<i64> {
    let start = after.log.local_start_offset();
    if before.rules.has_retention() || after.rules.has_retention() {
        return start..start;
    }
    let checkpointed = after.log.checkpoints().log_start;
    after
        .missing_start()
        .unwrap_or(checkpointed.unwrap_or(0)..start)
}
