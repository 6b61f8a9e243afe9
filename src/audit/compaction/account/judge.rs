//! Decides, record by record, whether the cleaner was entitled to remove what is gone.

use super::expiry::Expiry;
use super::interval::Interval;
use super::totals::{RemovalReason, Totals};
use crate::audit::compaction::problem::Problem;
use crate::audit::pair::{Absence, RecordDigest, RecordKind, Step, shared_fate};
use crate::audit::scan::damaged_offsets;
use crate::log::{Compacted, Fate, Gap};
use crate::util::key_table::{Full, KeyTable};

/// The index of the earlier copy in the walk.
const BEFORE: usize = 0;

/// What the walk has seen of one key so far.
#[derive(Default)]
pub struct KeyAccount {
    /// The key's newest record, if the later copy lacks it and no newer record explains that yet.
    removed: Option<Removed>,
    /// The offset of `removed`.
    offset: i64,
    /// The key's newest committed record in the later copy.
    kept: Option<RecordKind>,
    /// Whether `removed`, or a newer record, is in a transaction whose outcome is unknown.
    is_unsettled: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Removed {
    Value,
    Tombstone(Expiry),
}

/// Judges the records of one pass over the keys.
pub struct RemovalJudge<'a> {
    pub interval: &'a Interval,
    pub totals: &'a mut Totals,
}

impl RemovalJudge<'_> {
    pub fn step(&mut self, step: Step<'_>, table: &mut KeyTable<KeyAccount>) -> Result<(), Full> {
        match step {
            Step::Both([before, after])
                if before.forks_from(after) && after.leader_epoch > before.leader_epoch =>
            {
                self.on_overwritten(before, after, table)
            }
            Step::Both(both @ [before, after]) => {
                if table.share().covers(before.key) {
                    self.compare(before, after);
                }
                match table.share().covers(after.key) {
                    true => self.on_present(after, shared_fate(both), table),
                    false => Ok(()),
                }
            }
            Step::Only(BEFORE, record, absence) => self.on_missing(record, absence, table),
            Step::Only(_, record, absence) => {
                self.totals.account.new += u64::from(record.kind != RecordKind::Control);
                if let Some(problem) = self.interval.problem_of_new_record(record, absence) {
                    self.totals.problems.add(problem, record.offset);
                }
                self.on_present(record, record.fate, table)
            }
        }
    }

    /// Checks that a record which both copies have is unchanged.
    fn compare(&mut self, before: &RecordDigest, after: &RecordDigest) {
        let is_data = u64::from(before.kind != RecordKind::Control);
        if before.content == after.content && !before.forks_from(after) {
            return self.totals.account.kept += is_data;
        }
        self.totals.account.altered += is_data;
        self.totals.problems.add(Problem::Altered, before.offset);
    }

    /// Handles an offset that a later leader wrote again: one record is gone, and another is new.
    fn on_overwritten(
        &mut self,
        before: &RecordDigest,
        after: &RecordDigest,
        table: &mut KeyTable<KeyAccount>,
    ) -> Result<(), Full> {
        if table.share().covers(before.key) {
            self.on_missing(before, Absence::OVERWRITTEN, table)?;
        }
        if table.share().covers(after.key) {
            self.totals.account.new += u64::from(after.kind != RecordKind::Control);
            self.on_present(after, after.fate, table)?;
        }
        Ok(())
    }

    /// Handles a record that the later copy has.
    fn on_present(
        &mut self,
        record: &RecordDigest,
        fate: Option<Fate>,
        table: &mut KeyTable<KeyAccount>,
    ) -> Result<(), Full> {
        let may_compact = self.interval.compacted != Compacted::Never;
        let Some(key) = record.key.filter(|_| may_compact) else {
            return Ok(());
        };
        match fate {
            None | Some(Fate::Committed) => {
                let state = table.state(key)?;
                self.supersede(state, record.offset);
                state.kept = Some(record.kind);
            }
            Some(Fate::Unknown) => table.state(key)?.is_unsettled = true,
            // The cleaner puts neither in its offset map, so they supersede nothing.
            Some(Fate::Aborted | Fate::Open) => {}
        }
        Ok(())
    }

    /// Handles a record that only the earlier copy has.
    fn on_missing(
        &mut self,
        record: &RecordDigest,
        absence: Absence,
        table: &mut KeyTable<KeyAccount>,
    ) -> Result<(), Full> {
        let (offset, fate) = (record.offset, self.interval.tail.fate_of(record));
        let without_cleaner = self.interval.outcome_without_cleaner(record, absence);
        if without_cleaner.is_none()
            && let Some(problem) = self.interval.lag.problem_of_removal(record)
        {
            self.totals.problems.add(problem, offset);
        }
        let outcome = match without_cleaner {
            Some(outcome) => outcome,
            None if record.kind == RecordKind::Control => {
                match self.interval.clock.expiry(record) {
                    _ if absence.strands_records => Err(Problem::MarkerLost),
                    Expiry::Due => Ok(RemovalReason::TombstoneExpired),
                    Expiry::Early => Err(Problem::BeforeHorizon),
                    Expiry::Unknown => Err(Problem::ExpiryUnknown),
                }
            }
            None => match (record.key, fate) {
                (_, Some(Fate::Open)) => Err(Problem::OutOfReach),
                (_, Some(Fate::Aborted)) => Ok(RemovalReason::Aborted),
                (None, _) => Ok(RemovalReason::NullKey),
                (Some(key), _) => {
                    self.await_successor(record, fate, table.state(key)?);
                    return Ok(());
                }
            },
        };
        match (record.kind, outcome) {
            (RecordKind::Control, _) => {
                self.totals.account.markers_removed += 1;
                if let Err(problem) = outcome {
                    self.totals.problems.add(problem, offset);
                }
            }
            _ => self.settle(offset, outcome),
        }
        // This record's loss is reported already. It still explains the older ones of its key.
        if let (Err(_), Some(key), None | Some(Fate::Committed)) = (outcome, record.key, fate)
            && self.interval.compacted != Compacted::Never
        {
            self.supersede(table.state(key)?, offset);
        }
        Ok(())
    }

    /// Puts off judging a missing record until a newer one of its key is met, or the log ends.
    fn await_successor(
        &mut self,
        record: &RecordDigest,
        fate: Option<Fate>,
        state: &mut KeyAccount,
    ) {
        let is_unsettled = fate == Some(Fate::Unknown);
        match state.removed {
            // This record supersedes the older one only if its transaction committed.
            Some(_) if is_unsettled => self.settle(state.offset, Err(Problem::UnseenWrites)),
            _ => self.supersede(state, record.offset),
        }
        (state.offset, state.is_unsettled) = (record.offset, is_unsettled);
        state.removed = Some(match record.kind {
            RecordKind::Tombstone => Removed::Tombstone(self.interval.clock.expiry(record)),
            _ => Removed::Value,
        });
    }

    /// Explains the key's missing record, if it has one, by the newer record at `superseded_by`.
    fn supersede(&mut self, state: &mut KeyAccount, superseded_by: i64) {
        let (interval, offset) = (self.interval, state.offset);
        if let Some(removed) = state.removed.take() {
            self.settle(offset, Ok(RemovalReason::Superseded { superseded_by }));
            let needs_successor =
                matches!(removed, Removed::Value | Removed::Tombstone(Expiry::Early))
                    && !state.is_unsettled;
            if needs_successor
                && superseded_by >= interval.active_base
                && !interval.tail.may_hide_writes
            {
                self.totals.problems.add(Problem::RemovedEarly, offset);
            }
        }
        state.is_unsettled = false;
    }

    /// Judges the records that nothing superseded.
    pub fn finish(&mut self, table: &KeyTable<KeyAccount>, gaps: &[Vec<Gap>; 2]) {
        let lost = damaged_offsets(gaps.iter().flatten());
        let damage_end = lost.map(|lost| lost.end).max();
        let may_hide_writes = self.interval.tail.may_hide_writes;
        for state in table.states() {
            let Some(removed) = state.removed else {
                continue;
            };
            let outcome = match (removed, state.kept) {
                (Removed::Tombstone(Expiry::Due), None | Some(RecordKind::Tombstone)) => {
                    Ok(RemovalReason::TombstoneExpired)
                }
                _ if damage_end > Some(state.offset) => Err(Problem::Unreadable),
                _ if state.is_unsettled => Err(Problem::UnseenWrites),
                // A newer record that came and went would have superseded the kept one too.
                (Removed::Tombstone(_), Some(RecordKind::Value)) => Err(Problem::KeyResurrected),
                (Removed::Value, Some(_)) => Err(Problem::ValueLost),
                _ if may_hide_writes && removed != Removed::Tombstone(Expiry::Unknown) => {
                    Err(Problem::UnseenWrites)
                }
                (Removed::Value, None) => Err(Problem::ValueLost),
                (Removed::Tombstone(Expiry::Early), _) => Err(Problem::BeforeHorizon),
                (Removed::Tombstone(_), _) => Err(Problem::ExpiryUnknown),
            };
            self.settle(state.offset, outcome);
        }
        let (hole, problem) = match self.interval.compacted {
            Compacted::Never => (self.interval.tail.first_hole, Problem::NotCompacted),
            _ => (self.interval.active_hole, Problem::ActiveGap),
        };
        if let Some(offset) = hole.filter(|_| table.share().covers(None)) {
            self.totals.problems.add(problem, offset);
        }
    }

    /// Counts a missing data record under its reason, or as unexplained with a problem.
    fn settle(&mut self, offset: i64, outcome: Result<RemovalReason, Problem>) {
        let needs_cleaner = outcome.is_ok_and(|reason| reason != RemovalReason::BelowLogStart);
        let outcome = match needs_cleaner && self.interval.compacted != Compacted::Now {
            true => Err(Problem::PolicyUnknown),
            false => outcome,
        };
        if let Err(problem) = outcome {
            self.totals.problems.add(problem, offset);
        }
        self.totals
            .remove(offset, outcome.unwrap_or(RemovalReason::Unexplained));
    }
}
