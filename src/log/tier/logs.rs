//! Makes logs of a chain of remote segments, which the scan then reads like any other.

use std::sync::Arc;

use super::chain::Chain;
use super::remote_segment::RemoteSegment;
use crate::log::evidence::{Checkpoints, Evidence};
use crate::log::listing::{Listing, Remote};
use crate::log::local_log::Log;
use crate::log::names::LeftoverReason;
use crate::log::segment::Segment;
use crate::log::store::Store;

impl Log {
    /// All that the tier holds. `continued` is the broker's log together with it, which has the markers
    /// that were not uploaded yet.
    pub fn of_tier(
        chain: &Chain,
        mut evidence: Evidence,
        continued: Option<Arc<Self>>,
        store: &Arc<Store>,
    ) -> Self {
        let absences = chain.absences();
        let last = chain.links().next_back();
        let declared = last.filter(|(it, end)| it.is_end_declared || *end < it.offsets.end);
        // An object that the broker still has is not lost, and the one before it is not cut short.
        let expected = chain
            .local_base
            .or(absences.iter().map(|it| it.offsets.end).max());
        let expected = expected.filter(|&offset| last.is_none_or(|(_, end)| end <= offset));
        let limit = expected.max(declared.map(|(_, end)| end));
        let unused = chain
            .unused()
            .map(|(it, _)| (Arc::new(it.open(None, store)), LeftoverReason::UnusedObject));
        let listing = Listing {
            segments: chain.open_below(limit, store),
            discarded: unused.collect(),
            unread: chain
                .tier
                .segments
                .iter()
                .filter_map(RemoteSegment::unread)
                .collect(),
            others: chain.tier.others.clone(),
            remote: Some(Arc::new(Remote {
                end: limit,
                absences,
                epochs: chain.epochs.clone(),
            })),
            ..Listing::default()
        };
        evidence.checkpoints = Checkpoints {
            log_start: chain.log_start,
            ..Checkpoints::default()
        };
        Self {
            continued,
            ..Self::new(chain.tier.folder.clone(), listing, evidence, store)
        }
    }

    /// This broker's log, continued down to its start by the tier. `None` if the tier has nothing to add.
    pub fn continued_by(&self, chain: &Chain) -> Option<Self> {
        let local_base = chain
            .local_base
            .filter(|&base| chain.log_start < Some(base))?;
        let mut listing = self.listing.clone();
        let remote = chain.open_below(Some(local_base), &self.store);
        listing.segments.splice(..0, remote);
        listing
            .unread
            .extend(chain.tier.segments.iter().filter_map(RemoteSegment::unread));
        listing.remote = Some(Arc::new(Remote {
            end: Some(local_base),
            absences: chain.absences(),
            epochs: chain.epochs.clone(),
        }));
        let mut evidence = self.evidence.clone();
        evidence.checkpoints.log_start = chain.log_start;
        Some(Self::new(
            self.folder.clone(),
            listing,
            evidence,
            &self.store,
        ))
    }
}

impl Chain {
    /// The links that start below `limit`, each cut where the next takes over.
    fn open_below(&self, limit: Option<i64>, store: &Arc<Store>) -> Vec<Arc<Segment>> {
        let links = self
            .links()
            .take_while(|(it, _)| limit.is_none_or(|limit| it.offsets.start < limit));
        let limits = links
            .clone()
            .skip(1)
            .map(|(next, _)| Some(next.offsets.start));
        let open = |((remote, end), limit): ((&RemoteSegment, i64), Option<i64>)| {
            let (segment, end) = (remote.open(limit, store), end.min(limit.unwrap_or(end)));
            if end >= remote.offsets.end {
                return segment;
            }
            let whole = remote.open(None, store);
            segment.cut_at(move || whole.batch_from(end).map(|(position, _)| position))
        };
        links
            .zip(limits.chain([limit]))
            .map(open)
            .map(Arc::new)
            .collect()
    }
}
