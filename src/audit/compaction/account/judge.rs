//! The rules by which a record may be in one copy and not in the other.

use std::ops::Range;

use super::expiry::{Calendar, Expiry};
use super::{Books, Reason};
use crate::audit::compaction::disk::Held;
use crate::audit::compaction::pair::{Absence, Entry, Kind, Step, Tail, shared_fate};
use crate::audit::compaction::problem::Problem;
use crate::audit::compaction::rules::{Compacted, has_cleaner_checkpoint};
use crate::cluster::broker_of;
use crate::log::{Damage, Fate, Log};
use crate::util::key_table::{Full, KeyTable};

const BEFORE: usize = 0;

/// What is known of a key so far.
#[derive(Default)]
pub struct Newest {
    /// Its newest record, if that is gone and waits for a successor to explain it.
    gone: Option<Gone>,
    offset: i64,
    /// The newest of its records that is in the later copy.
    kept: Option<Kind>,
    /// Whether `gone`, or a later record, is of a transaction that may or may not have committed.
    is_unsettled: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Gone {
    Value,
    Tombstone(Expiry),
}

pub struct Judge {
    before: Range<i64>,
    after: Range<i64>,
    /// The earlier copy's. What lay above it may never have been acknowledged.
    high_watermark: i64,
    active_base: i64,
    /// Offsets below the later log start that nothing shows a broker to have deleted.
    unexplained_start: Range<i64>,
    compacted: Compacted,
    is_same_broker: bool,
    calendar: Calendar,
    tail: Tail,
    /// The first offset without a record among those written to the active segment since.
    active_hole: Option<i64>,
}

impl Judge {
    pub fn new(before: &Held<'_>, after: &Held<'_>, newest_horizon: Option<i64>) -> Self {
        let offsets = |log: &Log| log.local_start_offset()..log.log_end_offset();
        let calendar = Calendar::new(before, after, newest_horizon);
        let brokers = broker_of(before.replica).zip(broker_of(after.replica));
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
                !calendar.outlasts_interval,
            ),
            calendar,
        }
    }

    pub fn step(
        &self,
        step: Step<'_>,
        table: &mut KeyTable<Newest>,
        books: &mut Books,
    ) -> Result<(), Full> {
        match step {
            Step::Both(both @ [before, after]) => {
                if table.share().covers(before.key) {
                    self.compare(before, after, books);
                }
                match table.share().covers(after.key) {
                    true => self.keep(after, shared_fate(both), table, books),
                    false => Ok(()),
                }
            }
            Step::Only(BEFORE, entry, absence) => self.miss(entry, absence, table, books),
            Step::Only(_, entry, absence) => {
                books.account.new += u64::from(entry.kind != Kind::Control);
                if let Some(problem) = self.appearance(entry, absence) {
                    books.problems.add(problem, entry.offset);
                }
                self.keep(entry, entry.fate, table, books)
            }
        }
    }

    fn compare(&self, before: &Entry, after: &Entry, books: &mut Books) {
        let is_data = u64::from(before.kind != Kind::Control);
        let problem = match before.content == after.content {
            true if !before.forks_from(after) => return books.account.kept += is_data,
            _ if before.forks_from(after) && after.leader_epoch > before.leader_epoch => {
                self.truncation(before.offset)
            }
            _ => Problem::Altered,
        };
        books.account.altered += is_data;
        books.problems.add(problem, before.offset);
    }

    fn truncation(&self, offset: i64) -> Problem {
        if offset < self.high_watermark {
            Problem::Truncated
        } else {
            Problem::TailTruncated
        }
    }

    /// What is wrong with a record that only the later copy has.
    fn appearance(&self, entry: &Entry, absence: Absence) -> Option<Problem> {
        Some(match entry.offset {
            offset if offset >= self.before.end => return None,
            _ if absence.is_unreadable => Problem::Unreadable,
            _ if !self.is_same_broker => Problem::OtherReplica,
            offset if offset < self.before.start => Problem::StartUnexplained,
            _ => Problem::Added,
        })
    }

    /// A record that the later copy has.
    fn keep(
        &self,
        entry: &Entry,
        fate: Option<Fate>,
        table: &mut KeyTable<Newest>,
        books: &mut Books,
    ) -> Result<(), Full> {
        let Some(key) = entry.key.filter(|_| self.compacted != Compacted::Never) else {
            return Ok(());
        };
        match fate {
            None | Some(Fate::Committed) => {
                let newest = table.state(key)?;
                self.supersede(newest, entry.offset, books);
                newest.kept = Some(entry.kind);
            }
            Some(Fate::Unknown) => table.state(key)?.is_unsettled = true,
            // The cleaner maps neither of these.
            Some(Fate::Aborted | Fate::Open) => {}
        }
        Ok(())
    }

    /// A record that only the earlier copy has.
    fn miss(
        &self,
        entry: &Entry,
        absence: Absence,
        table: &mut KeyTable<Newest>,
        books: &mut Books,
    ) -> Result<(), Full> {
        let (offset, fate) = (entry.offset, self.tail.fate_of(entry));
        let outcome = match self.beyond_the_cleaner(entry, absence) {
            Some(outcome) => outcome,
            None if entry.kind == Kind::Control => match self.calendar.expiry(entry) {
                _ if absence.strands_records => Err(Problem::MarkerLost),
                Expiry::Due => Ok(Reason::TombstoneExpired),
                Expiry::Early => Err(Problem::BeforeHorizon),
                Expiry::Unknown => Err(Problem::ExpiryUnknown),
            },
            None => match (entry.key, fate) {
                (_, Some(Fate::Open)) => Err(Problem::OutOfReach),
                (_, Some(Fate::Aborted)) => Ok(Reason::Aborted),
                (None, _) => Ok(Reason::NullKey),
                (Some(key), _) => {
                    self.await_successor(entry, fate, table.state(key)?, books);
                    return Ok(());
                }
            },
        };
        match (entry.kind, outcome) {
            (Kind::Control, _) => {
                books.account.markers_removed += 1;
                if let Err(problem) = outcome {
                    books.problems.add(problem, offset);
                }
            }
            _ => self.settle(offset, outcome, books),
        }
        // Its absence has a finding, and must not count against the records that it superseded.
        if let (Err(_), Some(key), None | Some(Fate::Committed)) = (outcome, entry.key, fate)
            && self.compacted != Compacted::Never
        {
            self.supersede(table.state(key)?, offset, books);
        }
        Ok(())
    }

    /// The outcome for a missing record, where the cleaner's rules do not come into it.
    fn beyond_the_cleaner(
        &self,
        entry: &Entry,
        absence: Absence,
    ) -> Option<Result<Reason, Problem>> {
        Some(Err(match entry.offset {
            offset if self.unexplained_start.contains(&offset) => Problem::StartUnexplained,
            offset if offset < self.after.start => return Some(Ok(Reason::BelowLogStart)),
            _ if absence.is_unreadable => Problem::Unreadable,
            offset if offset >= self.after.end || absence.is_overwritten => self.truncation(offset),
            _ if self.compacted == Compacted::Never => Problem::NotCompacted,
            offset if offset >= self.active_base && self.is_same_broker => Problem::OutOfReach,
            _ => return None,
        }))
    }

    fn await_successor(
        &self,
        entry: &Entry,
        fate: Option<Fate>,
        newest: &mut Newest,
        books: &mut Books,
    ) {
        let is_unsettled = fate == Some(Fate::Unknown);
        match newest.gone {
            // It supersedes the older one only if it was committed.
            Some(_) if is_unsettled => {
                self.settle(newest.offset, Err(Problem::UnseenWrites), books)
            }
            _ => self.supersede(newest, entry.offset, books),
        }
        (newest.offset, newest.is_unsettled) = (entry.offset, is_unsettled);
        newest.gone = Some(match entry.kind {
            Kind::Tombstone => Gone::Tombstone(self.calendar.expiry(entry)),
            _ => Gone::Value,
        });
    }

    fn supersede(&self, newest: &mut Newest, superseded_by: i64, books: &mut Books) {
        if let Some(gone) = newest.gone.take() {
            self.settle(
                newest.offset,
                Ok(Reason::Superseded { superseded_by }),
                books,
            );
            let needs_successor = matches!(gone, Gone::Value | Gone::Tombstone(Expiry::Early))
                && !newest.is_unsettled;
            if needs_successor && superseded_by >= self.active_base && !self.tail.is_blind {
                books.problems.add(Problem::RemovedEarly, newest.offset);
            }
        }
        newest.is_unsettled = false;
    }

    /// Judges the records that nothing superseded.
    pub fn close(&self, table: &KeyTable<Newest>, damage: &[Vec<Damage>; 2], books: &mut Books) {
        let damage_end = damage
            .iter()
            .flatten()
            .filter(|d| !d.lost.is_empty())
            .map(|d| d.lost.end)
            .max();
        for newest in table.states() {
            let Some(gone) = newest.gone else { continue };
            let outcome = match (gone, newest.kept) {
                (Gone::Tombstone(Expiry::Due), None | Some(Kind::Tombstone)) => {
                    Ok(Reason::TombstoneExpired)
                }
                _ if damage_end > Some(newest.offset) => Err(Problem::Unreadable),
                _ if newest.is_unsettled => Err(Problem::UnseenWrites),
                // A successor that came and went would have taken the older record too.
                (Gone::Tombstone(_), Some(Kind::Value)) => Err(Problem::KeyResurrected),
                (Gone::Value, Some(_)) => Err(Problem::ValueLost),
                _ if self.tail.is_blind && gone != Gone::Tombstone(Expiry::Unknown) => {
                    Err(Problem::UnseenWrites)
                }
                (Gone::Value, None) => Err(Problem::ValueLost),
                (Gone::Tombstone(Expiry::Early), _) => Err(Problem::BeforeHorizon),
                (Gone::Tombstone(_), _) => Err(Problem::ExpiryUnknown),
            };
            self.settle(newest.offset, outcome, books);
        }
        let (hole, problem) = match self.compacted {
            Compacted::Never => (self.tail.first_hole, Problem::NotCompacted),
            _ => (self.active_hole, Problem::ActiveGap),
        };
        if let Some(offset) = hole.filter(|_| table.share().covers(None)) {
            books.problems.add(problem, offset);
        }
    }

    fn settle(&self, offset: i64, outcome: Result<Reason, Problem>, books: &mut Books) {
        let outcome = match outcome {
            Ok(reason) if reason != Reason::BelowLogStart && self.compacted != Compacted::Now => {
                Err(Problem::PolicyUnknown)
            }
            outcome => outcome,
        };
        if let Err(problem) = outcome {
            books.problems.add(problem, offset);
        }
        books.remove(offset, outcome.unwrap_or(Reason::Unexplained));
    }
}

/// `Now` or `Never` where the copies settle it.
fn compacted_between(before: &Held<'_>, after: &Held<'_>) -> Compacted {
    let checkpoints = [before, after].map(|held| held.log.checkpoints().first_dirty);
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
fn unexplained_start(before: &Held<'_>, after: &Held<'_>) -> Range<i64> {
    let start = after.log.local_start_offset();
    if before.rules.has_retention() || after.rules.has_retention() {
        return start..start;
    }
    let checkpointed = after.log.checkpoints().log_start;
    after
        .missing_start()
        .unwrap_or(checkpointed.unwrap_or(0)..start)
}
