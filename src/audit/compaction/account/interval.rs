//! What two copies show of the time between them: how the log's ends moved, and under what policy.

use std::ops::Range;

use super::expiry::ExpiryClock;
use super::lag::CompactionLag;
use super::totals::RemovalReason;
use crate::audit::compaction::problem::Problem;
use crate::audit::disk::PartitionCopy;
use crate::audit::pair::{Absence, RecordDigest, Tail};
use crate::cluster::keys;
use crate::log::{Compacted, Log};

pub struct Interval {
    before: Range<i64>,
    after: Range<i64>,
    /// The earlier copy's high watermark. Records above it may never have been acknowledged.
    high_watermark: i64,
    /// The base offset of the later copy's active segment, which the cleaner never touches.
    pub active_base: i64,
    /// Offsets below the later log start that nothing shows a broker to have deleted.
    unexplained_start: Range<i64>,
    pub compacted: Compacted,
    is_same_broker: bool,
    pub clock: ExpiryClock,
    pub lag: CompactionLag,
    /// What was written after the earlier copy.
    pub tail: Tail,
    /// The first absent offset in the active segment among those written after the earlier copy.
    pub active_hole: Option<i64>,
}

impl Interval {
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
        let earlier_end = before.log.log_end_offset();
        Self {
            before: offsets(before.log),
            after: offsets(after.log),
            high_watermark: before.log.high_watermark().unwrap_or(i64::MAX),
            active_base,
            active_hole: Tail::read(after.log, active_base.max(earlier_end), true).first_hole,
            unexplained_start: unexplained_start(before, after),
            compacted: compacted_between(before, after),
            is_same_broker: brokers.is_none_or(|(before, after)| before == after),
            tail: Tail::read(after.log, earlier_end, !clock.outlasts_interval),
            lag: CompactionLag::new(before, after, &clock),
            clock,
        }
    }

    pub fn truncation(&self, offset: i64) -> Problem {
        match offset < self.high_watermark {
            true => Problem::Truncated,
            false => Problem::TailTruncated,
        }
    }

    /// What is wrong with a record that only the later copy has.
    pub fn problem_of_new_record(
        &self,
        record: &RecordDigest,
        absence: Absence,
    ) -> Option<Problem> {
        Some(match record.offset {
            offset if offset >= self.before.end => return None,
            _ if absence.is_unreadable => Problem::Unreadable,
            _ if !self.is_same_broker => Problem::OtherReplica,
            offset if offset < self.before.start => Problem::StartUnexplained,
            _ => Problem::Added,
        })
    }

    /// Why a record is missing, or `None` if the cleaner could have removed it.
    pub fn outcome_without_cleaner(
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
}

/// Whether the topic was compacted between the copies: `Now` or `Never` if they prove it.
fn compacted_between(before: &PartitionCopy<'_>, after: &PartitionCopy<'_>) -> Compacted {
    let checkpoints = [before, after].map(|copy| copy.log.checkpoints().first_dirty);
    let has_moved = checkpoints[0].is_some() && checkpoints[1] > checkpoints[0];
    match (before.rules.compacted, after.rules.compacted) {
        (Compacted::Now | Compacted::Apparently, _) | (_, Compacted::Now) => Compacted::Now,
        _ if has_moved => Compacted::Now,
        // A batch that lost a record between the copies looks cleaned, which proves nothing.
        (_, Compacted::Apparently) => Compacted::Unknown,
        // A first pass that is cut short leaves cleaned batches and no checkpoint.
        (_, Compacted::PresumablyNot)
            if after.log.checkpoints().has_cleaner_checkpoint && !after.log.looks_compacted() =>
        {
            Compacted::Never
        }
        (_, compacted) => compacted,
    }
}

/// The offsets below the later copy's start that no broker seems to have deleted. Without retention
/// only DeleteRecords moves the log start, and the checkpoints record that.
fn unexplained_start(before: &PartitionCopy<'_>, after: &PartitionCopy<'_>) -> Range<i64> {
    let start = after.log.local_start_offset();
    if before.rules.has_retention() || after.rules.has_retention() {
        return start..start;
    }
    let log = after.log;
    match log.missing_head() {
        Some(head) if !head.is_explained() => head.offsets.clone(),
        // Without leader epochs, only the checkpoint can show that the start has moved.
        None if log.leader_epochs().0.is_empty() && !is_tiered(after) => {
            log.checkpoints().log_start.unwrap_or(0)..start
        }
        _ => start..start,
    }
}

fn is_tiered(copy: &PartitionCopy<'_>) -> bool {
    let settings = copy.replica.settings(copy.disk.cluster());
    settings.get(keys::REMOTE_STORAGE_ENABLE).value
}
