//! Records still on disk that no consumer would get.

use std::ops::Range;
use std::sync::Arc;

use super::evidence::Checkpoints;
use super::listing::Listing;
use super::local_log::{ALL_OFFSETS, Log, Scope};
use super::names::LeftoverReason;
use super::segment::Segment;

/// The leftover records of one segment file: `log.scan(offsets)` reads them.
pub struct Leftover {
    pub reason: LeftoverReason,
    pub segment: Arc<Segment>,
    /// Holds only `segment`.
    pub log: Log,
    pub offsets: Range<i64>,
}

impl Leftover {
    /// The bytes up to the batch in which the leftover records end.
    pub fn size(&self) -> u64 {
        let next = self.log.first_batch(self.offsets.end..i64::MAX);
        next.map_or_else(|| self.segment.size(), |(position, _)| position as u64)
    }
}

impl Log {
    /// In base offset order. With `whole_folder`, every segment is a leftover for that reason.
    pub fn leftovers(self: &Arc<Self>, whole_folder: Option<LeftoverReason>) -> Vec<Leftover> {
        let start = self.local_start_offset();
        let live = self
            .segments()
            .iter()
            .filter_map(|segment| match whole_folder {
                Some(reason) => Some(self.leftover(segment, reason, ALL_OFFSETS)),
                None => (segment.base_offset() < start).then(|| {
                    self.leftover(segment, LeftoverReason::BelowLogStart, i64::MIN..start)
                }),
            });
        let mut leftovers: Vec<_> = live.collect();
        if !self.listing.discarded.is_empty() {
            let former = Arc::new(self.with_discarded());
            let discarded = self.listing.discarded.iter();
            leftovers.extend(discarded.map(|(s, why)| former.leftover(s, *why, ALL_OFFSETS)));
        }
        let rank = |reason| {
            LeftoverReason::ALL
                .iter()
                .position(|&known| known == reason)
        };
        leftovers.sort_by_key(|leftover| (leftover.segment.base_offset(), rank(leftover.reason)));
        leftovers
    }

    fn leftover(
        self: &Arc<Self>,
        segment: &Arc<Segment>,
        reason: LeftoverReason,
        offsets: Range<i64>,
    ) -> Leftover {
        let log = self.of_leftovers(vec![Arc::clone(segment)], Scope::Leftover(Arc::clone(self)));
        let segment = Arc::clone(segment);
        Leftover {
            reason,
            segment,
            log,
            offsets,
        }
    }

    /// The log as it was before segments were discarded, in which to find their markers.
    fn with_discarded(&self) -> Self {
        let discarded = self.listing.discarded.iter();
        let originals = discarded.filter(|(_, why)| {
            !matches!(
                why,
                LeftoverReason::UnfinishedCleaning | LeftoverReason::UnusedObject
            )
        });
        let mut segments: Vec<_> = originals.map(|(segment, _)| Arc::clone(segment)).collect();
        segments.extend(self.segments().iter().cloned());
        segments.sort_by_key(|segment| segment.base_offset());
        segments.dedup_by_key(|segment| segment.base_offset());
        let mut former = self.of_leftovers(segments, Scope::WithDiscarded);
        former.evidence.checkpoints.first_dirty = self.checkpoints().first_dirty;
        former.continued = self.continued.clone();
        // Only the cleaner leaves a `.cleaned` or `.swap`.
        let mut reasons = self.listing.discarded.iter().map(|(_, why)| *why);
        former.is_being_cleaned = reasons.any(|why| why != LeftoverReason::DeletedSegment);
        former
    }

    fn of_leftovers(&self, segments: Vec<Arc<Segment>>, scope: Scope) -> Self {
        let mut evidence = self.evidence.clone();
        (evidence.is_leftover, evidence.checkpoints) = (true, Checkpoints::default());
        let listing = Listing {
            segments,
            ..Listing::default()
        };
        Self {
            scope,
            ..Self::new(self.folder.clone(), listing, evidence, &self.store)
        }
    }
}
