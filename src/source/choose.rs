//! Picks the replica to read when a partition is held more than once.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::Replica;
use crate::log::checkpoint::{EpochEntry, LeaderEpochs};
use crate::log::{Depth, Event, Log, describe_offsets};
use crate::segment::Header;

pub(super) struct Choice {
    pub index: usize,
    /// Says which was taken, and why.
    pub reason: String,
    /// Records that only the others hold, and that contradict it.
    pub left_out: Vec<String>,
}

struct Candidate<'a> {
    index: usize,
    replica: &'a Replica,
    log: &'a Log,
    epochs: LeaderEpochs,
}

impl Candidate<'_> {
    fn newest_epoch(&self) -> i32 {
        self.epochs.0.last().map_or(-1, |entry| entry.epoch)
    }
}

/// Takes the newest leader epoch, then the highest end offset, then the most history.
pub(super) fn choose(replicas: &[Arc<Replica>]) -> Option<Choice> {
    let candidates = replicas.iter().enumerate().filter_map(|(index, replica)| {
        let log = replica.log()?;
        let epochs = epochs_of(log);
        Some(Candidate {
            index,
            replica,
            log,
            epochs,
        })
    });
    let candidates: Vec<_> = candidates.collect();
    let best = candidates.iter().rev().max_by_key(|c| {
        (
            c.newest_epoch(),
            c.log.log_end_offset(),
            -c.log.local_start_offset(),
        )
    })?;
    let others = candidates.iter().filter(|other| other.index != best.index);
    Some(Choice {
        index: best.index,
        reason: format!(
            "{} is held {} times; reading {} (leader epoch {}, end offset {})",
            best.replica.name(),
            replicas.len(),
            best.replica.path().display(),
            best.newest_epoch(),
            best.log.log_end_offset(),
        ),
        left_out: others.filter_map(|other| conflict(best, other)).collect(),
    })
}

fn conflict(best: &Candidate<'_>, other: &Candidate<'_>) -> Option<String> {
    let (path, end) = (other.replica.path().display(), other.log.log_end_offset());
    let kept = best.replica.path().display();
    if let (Some(ours), Some(theirs)) = (best.replica.topic_id(), other.replica.topic_id())
        && ours != theirs
    {
        return Some(format!(
            "{path} is left out: its topic id is {theirs}, but {kept} has {ours}; \
             the topic was created again, so read that folder on its own"
        ));
    }
    let forks = [overruns(other, best), overruns(best, other)];
    let fork = forks
        .into_iter()
        .flatten()
        .min()
        .filter(|&fork| fork < end)?;
    Some(format!(
        "{path}: {} left out: its leader epochs fork from those of {kept}; \
         `diff` compares the two",
        describe_offsets(&(fork..end)),
    ))
}

/// The first offset at which `a` has a batch from an epoch that `b` had already left. Batches are
/// read because a follower of a compacted log can record an epoch's start late.
fn overruns(a: &Candidate<'_>, b: &Candidate<'_>) -> Option<i64> {
    let entries = b.epochs.0.iter();
    let mut suspects = entries.filter(|e| a.epochs.epoch_at(e.start_offset) != Some(e.epoch));
    suspects.find_map(|entry| {
        let batch = first_batch_from(a.log, entry.start_offset)?;
        let is_older = (0..entry.epoch).contains(&batch.leader_epoch);
        is_older.then_some(entry.start_offset.max(batch.base_offset))
    })
}

/// The checkpoint's entries or, if that file is absent, the last batch's epoch.
fn epochs_of(log: &Log) -> LeaderEpochs {
    let mut epochs = log.leader_epochs();
    if epochs.0.is_empty()
        && let Some(last) = first_batch_from(log, log.log_end_offset() - 1)
    {
        epochs.0.push(EpochEntry {
            epoch: last.leader_epoch,
            start_offset: last.base_offset,
        });
    }
    epochs
}

fn first_batch_from(log: &Log, offset: i64) -> Option<Header> {
    log.scan(offset..i64::MAX)
        .depth(Depth::Batches)
        .run(|event| match event {
            Event::Batch(batch) => ControlFlow::Break(*batch.header),
            Event::Damage(_) => ControlFlow::Continue(()),
        })
}
