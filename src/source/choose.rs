//! Picks the replica to read when a partition is held more than once.

use std::sync::Arc;

use super::replica::Replica;
use crate::diagnostic::{Code, Diagnostic};
use crate::log::checkpoint::{EpochEntry, LeaderEpochs};
use crate::log::{Log, describe_offsets};

pub struct Choice {
    pub index: usize,
    /// Says which was taken, and why.
    pub reason: Diagnostic,
    /// Records that only the others hold, and that contradict it.
    pub conflicts: Vec<Diagnostic>,
}

struct Candidate<'a> {
    index: usize,
    replica: &'a Replica,
    log: &'a Log,
    epochs: LeaderEpochs,
}

impl Replica {
    /// The one that a reader would take.
    pub fn best_of<'a>(replicas: &[&'a Self]) -> Option<&'a Self> {
        let candidates = Vec::from_iter(
            replicas
                .iter()
                .filter_map(|replica| Candidate::of(0, replica)),
        );
        Some(best(&candidates)?.replica)
    }

    /// Whether the two are of one topic, and their leader epochs show no fork.
    pub fn shares_history_with(&self, other: &Self) -> bool {
        let both = Candidate::of(0, self).zip(Candidate::of(1, other));
        both.is_some_and(|(ours, theirs)| conflict(&ours, &theirs).is_none())
    }
}

impl<'a> Candidate<'a> {
    fn of(index: usize, replica: &'a Replica) -> Option<Self> {
        let log = replica.log()?;
        let epochs = epochs_of(log);
        Some(Self {
            index,
            replica,
            log,
            epochs,
        })
    }

    fn newest_epoch(&self) -> i32 {
        self.epochs.0.last().map_or(-1, |entry| entry.epoch)
    }
}

/// The newest leader epoch, then the highest end offset, then the most history, then the first.
fn best<'a, 'r>(candidates: &'a [Candidate<'r>]) -> Option<&'a Candidate<'r>> {
    let rank = |it: &&Candidate<'_>| {
        (
            it.newest_epoch(),
            it.log.log_end_offset(),
            -it.log.local_start_offset(),
        )
    };
    candidates.iter().rev().max_by_key(rank)
}

/// `None` if there is no choice to make.
pub fn choose(replicas: &[Arc<Replica>]) -> Option<Choice> {
    if replicas.len() < 2 {
        return None;
    }
    let candidates = replicas
        .iter()
        .enumerate()
        .filter_map(|(index, replica)| Candidate::of(index, replica));
    let candidates: Vec<_> = candidates.collect();
    let best = best(&candidates)?;
    let others = candidates.iter().filter(|other| other.index != best.index);
    let reason = format!(
        "{} is held {} times; reading this one (leader epoch {}, end offset {})",
        best.replica.name(),
        replicas.len(),
        best.newest_epoch(),
        best.log.log_end_offset(),
    );
    let conflicts = others.filter_map(|other| conflict(best, other));
    Some(Choice {
        index: best.index,
        reason: Diagnostic::warning(Code::ReplicaChoice, best.replica.path(), reason),
        conflicts: conflicts.collect(),
    })
}

fn conflict(best: &Candidate<'_>, other: &Candidate<'_>) -> Option<Diagnostic> {
    let end = other.log.log_end_offset();
    let left_out_from = |start: i64, message: String| {
        let error = Diagnostic::error(Code::ForkedReplica, other.replica.path(), message);
        error.offsets(start..end).unread()
    };
    let kept = best.replica.path().display();
    if let (Some(ours), Some(theirs)) = (best.replica.topic_id(), other.replica.topic_id())
        && ours != theirs
    {
        let message = format!(
            "it is left out: its topic id is {theirs}, but {kept} has {ours}; \
             the topic was created again, so read that folder on its own"
        );
        return Some(left_out_from(other.log.local_start_offset(), message));
    }
    let forks = [overruns(other, best), overruns(best, other)];
    let fork = forks
        .into_iter()
        .flatten()
        .min()
        .filter(|&fork| fork < end)?;
    let message = format!(
        "{} left out: its leader epochs fork from those of {kept}; \
         `diff` compares the two",
        describe_offsets(&(fork..end)),
    );
    Some(left_out_from(fork, message))
}

/// The first offset at which `a` has a batch from an epoch that `b` had already left. Batches are
/// read because a follower of a compacted log can record an epoch's start late.
fn overruns(a: &Candidate<'_>, b: &Candidate<'_>) -> Option<i64> {
    let entries = b.epochs.0.iter();
    let mut suspects = entries.filter(|e| a.epochs.epoch_at(e.start_offset) != Some(e.epoch));
    suspects.find_map(|entry| {
        let (_, batch) = a.log.first_batch(entry.start_offset..i64::MAX)?;
        let is_older = (0..entry.epoch).contains(&batch.leader_epoch);
        is_older.then_some(entry.start_offset.max(batch.base_offset))
    })
}

/// The checkpoint's entries or, if that file is absent, the last batch's epoch.
fn epochs_of(log: &Log) -> LeaderEpochs {
    let mut epochs = log.leader_epochs();
    // As in a broker, an epoch is forgotten if the log has lost its start.
    epochs
        .0
        .retain(|entry| entry.start_offset <= log.log_end_offset());
    if epochs.0.is_empty()
        && let Some((_, last)) = log.first_batch(log.log_end_offset() - 1..i64::MAX)
    {
        epochs.0.push(EpochEntry {
            epoch: last.leader_epoch,
            start_offset: last.base_offset,
        });
    }
    epochs
}
