//! Picks the replica to read when a partition is held more than once.

use std::ops::Range;
use std::sync::Arc;

use super::replica::Replica;
use crate::diagnostic::{Code, Diagnostic};
use crate::log::checkpoint::{EpochEntry, LeaderEpochs};
use crate::log::{Log, describe_offsets};

const KEEP_BOTH: &str = "Keep both replicas, as each may hold records that are nowhere else, and compare them with `diff`.";

pub struct Choice {
    pub index: usize,
    /// Says which was taken, and why.
    pub reason: Diagnostic,
    /// Records that only the others hold, and that contradict it.
    pub conflicts: Vec<Diagnostic>,
    /// Whether all have one history, and end alike.
    pub is_plain: bool,
}

/// Why two replicas are not of one history.
enum Split {
    TopicIds { kept: String, other: String },
    ForkAt(i64),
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
        both.is_some_and(|(ours, theirs)| split(&ours, &theirs).is_none())
    }

    /// The offset at which the leader epochs of two replicas of one topic fork.
    pub fn fork_with(&self, other: &Self) -> Option<i64> {
        let both = Candidate::quietly(&[self, other]);
        let best = best(&both)?;
        match split(best, both.iter().find(|it| it.index != best.index)?)? {
            Split::ForkAt(offset) => Some(offset),
            Split::TopicIds { .. } => None,
        }
    }

    /// A warning for each of `replicas` that contradicts the one a reader would take, with its index.
    /// It is for commands that read them all, and so leave nothing out.
    pub fn forks_among(replicas: &[&Self]) -> Vec<(usize, Diagnostic)> {
        let candidates = Candidate::quietly(replicas);
        let Some(best) = best(&candidates) else {
            return Vec::new();
        };
        let others = candidates.iter().filter(|it| it.index != best.index);
        let forks = others.filter_map(|other| Some((other.index, fork_warning(best, other)?)));
        forks.collect()
    }

    /// From its first intact batch at or after `fork` to its end.
    pub fn offsets_past(&self, fork: i64) -> Option<Range<i64>> {
        let log = self.try_log().ok()?;
        let (_, first) = log.first_batch(fork..i64::MAX)?;
        Some(first.base_offset.max(fork)..log.log_end_offset())
    }
}

impl<'a> Candidate<'a> {
    fn of(index: usize, replica: &'a Replica) -> Option<Self> {
        Some(Self::new(index, replica, replica.log()?))
    }

    /// Reports nothing about their folders, which the caller does in its own way.
    fn quietly(replicas: &[&'a Replica]) -> Vec<Self> {
        let all = replicas.iter().enumerate();
        all.filter_map(|(index, &it)| Some(Self::new(index, it, it.try_log().ok()?)))
            .collect()
    }

    fn new(index: usize, replica: &'a Replica, log: &'a Log) -> Self {
        Self {
            index,
            replica,
            log,
            epochs: epochs_of(log),
        }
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
    let conflicts = Vec::from_iter(others.filter_map(|other| conflict(best, other)));
    let end = |it: &Candidate<'_>| (it.newest_epoch(), it.log.log_end_offset());
    let is_plain = conflicts.is_empty()
        && candidates.len() == replicas.len()
        && candidates.iter().all(|it| end(it) == end(best));
    Some(Choice {
        index: best.index,
        reason: Diagnostic::warning(Code::ReplicaChoice, best.replica.path(), reason),
        conflicts,
        is_plain,
    })
}

fn split(best: &Candidate<'_>, other: &Candidate<'_>) -> Option<Split> {
    if let (Some(kept), Some(other)) = (best.replica.topic_id(), other.replica.topic_id())
        && kept != other
    {
        return Some(Split::TopicIds { kept, other });
    }
    let forks = [overruns(other, best), overruns(best, other)];
    let fork = forks.into_iter().flatten().min()?;
    (fork < other.log.log_end_offset()).then_some(Split::ForkAt(fork))
}

/// What a reader leaves out by taking `best`.
fn conflict(best: &Candidate<'_>, other: &Candidate<'_>) -> Option<Diagnostic> {
    let (kept, end) = (best.replica.path().display(), other.log.log_end_offset());
    let (start, message) = match split(best, other)? {
        Split::TopicIds {
            kept: ours,
            other: theirs,
        } => (
            other.log.local_start_offset(),
            format!(
                "it is left out: its topic id is {theirs}, but {kept} has {ours}; \
                 the topic was created again, so read that folder on its own"
            ),
        ),
        Split::ForkAt(fork) => (
            fork,
            format!(
                "{} left out: its leader epochs fork from those of {kept}; \
                 `diff` compares the two",
                describe_offsets(&(fork..end)),
            ),
        ),
    };
    let error = Diagnostic::error(Code::ForkedReplica, other.replica.path(), message);
    Some(error.offsets(start..end).remedy(KEEP_BOTH).unread())
}

fn fork_warning(best: &Candidate<'_>, other: &Candidate<'_>) -> Option<Diagnostic> {
    let (kept, end) = (best.replica.path().display(), other.log.log_end_offset());
    let (start, message) = match split(best, other)? {
        Split::TopicIds {
            kept: ours,
            other: theirs,
        } => (
            other.log.local_start_offset(),
            format!("its topic id is {theirs}, but {kept} has {ours}; the topic was created again"),
        ),
        Split::ForkAt(fork) => {
            let here = describe_offsets(&(fork..end));
            let mut message = format!("its history at {here} forks from that of {kept}");
            let is_newer = best.newest_epoch() > other.newest_epoch();
            let newer = is_newer.then(|| "the newer leader epoch".to_owned());
            let own = best.replica.offsets_past(fork);
            let own = own.map(|own| format!("other records at {}", describe_offsets(&own)));
            if let has @ [_, ..] = &Vec::from_iter(newer.into_iter().chain(own))[..] {
                message += &format!(", which has {}", has.join(" and "));
            }
            (fork, message)
        }
    };
    let warning = Diagnostic::warning(Code::ForkedReplica, other.replica.path(), message);
    Some(warning.offsets(start..end).remedy(KEEP_BOTH))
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
