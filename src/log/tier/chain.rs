//! Picks, from a tier's segments, those that make up the log.
//!
//! Each leader uploads the segments as it has rolled them, so they overlap, and after an unclean
//! election some hold records that are no longer the partition's. As in Kafka, a segment counts only
//! as far as its leader epochs agree with the log's.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use super::remote_segment::{Presence, RemoteSegment, Tier, UploadState};
use crate::log::checkpoint::LeaderEpochs;
use crate::log::listing::{Absence, AbsenceCause};
use crate::log::local_log::Log;

/// How a tier stands to the broker's copy of the partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Alone,
    /// It holds the older part of the broker's log.
    Continues,
    /// It has come further than the broker's copy.
    IsAhead,
    /// The two have different batches at this offset, and no topic id tells them apart.
    ContradictsAt(i64),
}

/// Why a readable segment, or a part of it, is not in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unused {
    /// The metadata has it as deleted, or its upload is partial.
    ByState,
    /// Others hold all its offsets.
    Duplicate,
    /// From this offset on it is from a leader whose records the partition has dropped.
    ForkedAt(i64),
}

pub struct Chain {
    pub tier: Arc<Tier>,
    pub relation: Relation,
    /// Indexes into the tier's segments, each with the offset up to which it counts.
    pub(super) links: Vec<(usize, i64)>,
    pub(super) unused: Vec<(usize, Unused)>,
    pub(super) epochs: LeaderEpochs,
    pub(super) log_start: Option<i64>,
    /// The base offset of the broker's first segment, if the tier continues its log.
    pub(super) local_base: Option<i64>,
}

impl Chain {
    pub fn new(tier: &Arc<Tier>, broker: Option<&Log>) -> Self {
        let live = tier.segments.iter().filter(|it| is_usable(it));
        let newest = live.max_by_key(|it| (it.newest_epoch(), it.offsets.end));
        let relation = broker.map_or(Relation::Alone, |log| relate(tier, newest, log));
        let broker = broker.filter(|_| !matches!(relation, Relation::ContradictsAt(_)));
        let continued = broker.filter(|_| relation == Relation::Continues);
        let by_broker = continued.map(Log::leader_epochs);
        let by_broker = by_broker.filter(|epochs| !epochs.0.is_empty() && epochs.is_ascending());
        let by_tier = || newest.map(|it| it.epoch_history().unwrap_or_else(|| it.epochs.clone()));
        let mut chain = Self {
            tier: Arc::clone(tier),
            relation,
            links: Vec::new(),
            unused: Vec::new(),
            epochs: by_broker.or_else(by_tier).unwrap_or_default(),
            log_start: broker.and_then(|log| log_start(tier, log)),
            local_base: continued.and_then(|log| Some(log.segments().first()?.base_offset())),
        };
        chain.link();
        chain
    }

    /// Takes each segment that reaches further than those before it.
    fn link(&mut self) {
        let mut candidates = Vec::new();
        for (index, segment) in self.tier.segments.iter().enumerate() {
            if is_usable(segment) {
                candidates.push((index, segment, segment.agrees_until(&self.epochs)));
            } else if segment.presence == Presence::Readable {
                self.unused.push((index, Unused::ByState));
            }
        }
        candidates.sort_by_key(|&(_, it, end)| (it.offsets.start, Reverse(end), it.state));
        let mut last = None;
        for (index, segment, end) in candidates {
            let is_forked = end < segment.offsets.end;
            let adds =
                last.is_none_or(|(start, reached)| segment.offsets.start > start && end > reached);
            if adds && !(is_forked && end <= segment.offsets.start) {
                self.links.push((index, end));
                last = Some((segment.offsets.start, end));
            } else if !is_forked {
                self.unused.push((index, Unused::Duplicate));
            }
            self.unused
                .extend(is_forked.then_some((index, Unused::ForkedAt(end))));
        }
    }

    /// The segments of the log in order, each with the offset up to which it counts.
    pub fn links(&self) -> impl DoubleEndedIterator<Item = (&RemoteSegment, i64)> + Clone {
        let links = self.links.iter();
        links.map(|&(index, end)| (&self.tier.segments[index], end))
    }

    pub fn unused(&self) -> impl Iterator<Item = (&RemoteSegment, Unused)> {
        let unused = self.unused.iter();
        unused.map(|&(index, why)| (&self.tier.segments[index], why))
    }

    /// The segments that the log should have and that are absent or unread, without those that lie
    /// below its start or on a fork.
    pub fn lacking(&self) -> impl Iterator<Item = (&RemoteSegment, Range<i64>)> {
        let lacking = self.tier.segments.iter().filter(|it| match it.presence {
            Presence::Readable => false,
            Presence::Unread(_) => it.state.counts(),
            Presence::Absent => it.state <= UploadState::Unknown,
        });
        let start = self.log_start.unwrap_or(0);
        let wanted = lacking.map(move |it| {
            (
                it,
                it.offsets.start.max(start)..it.agrees_until(&self.epochs),
            )
        });
        wanted.filter(|(_, offsets)| !offsets.is_empty())
    }

    /// What the judge needs to know about the offsets that no link holds, with the best proof first.
    pub(super) fn absences(&self) -> Vec<Absence> {
        let mut absences = Vec::from_iter(self.lacking().map(|(segment, offsets)| Absence {
            offsets,
            cause: match (&segment.presence, segment.state) {
                (Presence::Absent, UploadState::Finished) => AbsenceCause::Listed,
                (Presence::Absent, _) => AbsenceCause::OnlyIndexes,
                _ => AbsenceCause::Unread,
            },
        }));
        let starts = self.links().skip(1).map(|(next, _)| next.offsets.start);
        let holes = self.links().zip(starts.chain(self.local_base));
        let holes = holes.filter(|&((_, end), next)| end < next && self.tier.is_managed_by_kafka);
        absences.extend(holes.map(|((_, end), next)| Absence {
            offsets: end..next,
            cause: AbsenceCause::Hole,
        }));
        absences.sort_by_key(|absence| absence.cause);
        absences
    }
}

fn is_usable(segment: &RemoteSegment) -> bool {
    segment.presence == Presence::Readable && segment.state.counts()
}

/// Ranks the two as replicas are ranked: by leader epoch, and then by end offset.
fn relate(tier: &Tier, newest: Option<&RemoteSegment>, broker: &Log) -> Relation {
    if let Some(offset) = contradiction(tier, broker) {
        return Relation::ContradictsAt(offset);
    }
    let is_ahead = |newest: &RemoteSegment| {
        let theirs = broker.leader_epochs().0.last().map(|entry| entry.epoch);
        let (ours, theirs) = newest.newest_epoch().zip(theirs).unwrap_or_default();
        (ours, newest.offsets.end) > (theirs, broker.log_end_offset())
    };
    match newest.is_some_and(is_ahead) {
        true => Relation::IsAhead,
        false => Relation::Continues,
    }
}

/// Without topic ids, only a batch that both hold shows that a topic has been created again.
fn contradiction(tier: &Tier, broker: &Log) -> Option<i64> {
    if tier.is_managed_by_kafka {
        return None;
    }
    let (_, local) = broker.first_batch(broker.local_start_offset()..i64::MAX)?;
    let mut segments = tier.segments.iter().filter(|it| is_usable(it));
    let segment = segments.rfind(|it| it.offsets.contains(&local.base_offset))?;
    let (_, remote) = segment
        .open(None, &broker.store)
        .batch_from(local.base_offset)?;
    remote.contradicts(&local).then_some(local.base_offset)
}

/// The first offset that a consumer of the broker could get. `None` if nothing tells.
fn log_start(tier: &Tier, broker: &Log) -> Option<i64> {
    let local = broker.local_start_offset();
    if !tier.is_managed_by_kafka {
        return Some(tier.segments.first()?.offsets.start.min(local));
    }
    // Retention moves the epochs at once, the checkpoint within a minute, and a follower later still.
    let by_epochs = broker.leader_epochs().0.first().map(|it| it.start_offset);
    let mut start = by_epochs.max(broker.checkpoints().log_start)?.min(local);
    start = start.max(broker.expected_start_offset());
    let kept = tier
        .segments
        .iter()
        .filter(|it| it.state == UploadState::Finished);
    let first_kept = kept
        .filter(|it| it.offsets.end > start)
        .fold(local, |first, it| first.min(it.offsets.start));
    for segment in &tier.segments {
        if segment.state == UploadState::Deleted && segment.offsets.start <= start {
            start = start.max(segment.offsets.end.min(first_kept));
        }
    }
    Some(start)
}
