//! Records still on disk that no consumer would get.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::{ALL_OFFSETS, Checkpoints, Depth, Event, Log, Segment};

/// Why records are no longer visible.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LeftoverReason {
    /// In a `-delete` directory: the topic was deleted, or the replica was moved away.
    DeletedPartition,
    /// In a `-stray` directory.
    StrayReplica,
    /// In a `-future` directory.
    FutureReplica,
    /// In a `.deleted` segment.
    DeletedSegment,
    /// In a `.cleaned` segment, or a `.swap` that start-up would discard.
    UnfinishedCleaning,
    /// In a segment that a `.swap` replaces.
    Superseded,
    BelowLogStart,
}

impl LeftoverReason {
    pub fn name(self) -> &'static str {
        match self {
            Self::DeletedPartition => "deleted_partition",
            Self::StrayReplica => "stray_replica",
            Self::FutureReplica => "future_replica",
            Self::DeletedSegment => "deleted_segment",
            Self::UnfinishedCleaning => "unfinished_cleaning",
            Self::Superseded => "superseded_segment",
            Self::BelowLogStart => "below_log_start",
        }
    }
}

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
        let rest = self
            .log
            .scan(self.offsets.end..i64::MAX)
            .depth(Depth::Batches);
        let position = rest.run(|event| match event {
            Event::Batch(batch) => ControlFlow::Break(batch.position as u64),
            Event::Damage(_) => ControlFlow::Continue(()),
        });
        position.unwrap_or_else(|| self.segment.size())
    }
}

impl Log {
    /// In base offset order. With `whole_folder`, every segment is a leftover for that reason.
    pub fn leftovers(self: &Arc<Self>, whole_folder: Option<LeftoverReason>) -> Vec<Leftover> {
        let start = self.local_start_offset();
        let live = self
            .segments
            .iter()
            .filter_map(|segment| match whole_folder {
                Some(reason) => Some(self.leftover(segment, reason, ALL_OFFSETS)),
                None => (segment.base_offset() < start).then(|| {
                    self.leftover(segment, LeftoverReason::BelowLogStart, i64::MIN..start)
                }),
            });
        let mut leftovers: Vec<_> = live.collect();
        if !self.debris.is_empty() {
            let former = Arc::new(self.with_debris());
            let debris = self.debris.iter();
            leftovers.extend(debris.map(|(s, reason)| former.leftover(s, *reason, ALL_OFFSETS)));
        }
        leftovers.sort_by_key(|leftover| (leftover.segment.base_offset(), leftover.reason));
        leftovers
    }

    fn leftover(
        self: &Arc<Self>,
        segment: &Arc<Segment>,
        reason: LeftoverReason,
        offsets: Range<i64>,
    ) -> Leftover {
        let segments = vec![Arc::clone(segment)];
        let mut log = Log::of(&self.folder, segments, Checkpoints::default(), &self.store);
        log.whole = Some(Arc::clone(self));
        let segment = Arc::clone(segment);
        Leftover {
            reason,
            segment,
            log,
            offsets,
        }
    }

    /// The log as it was before those segments were discarded, in which to find their markers.
    fn with_debris(&self) -> Self {
        let originals = self
            .debris
            .iter()
            .filter(|(_, why)| *why != LeftoverReason::UnfinishedCleaning);
        let mut segments: Vec<_> = originals.map(|(segment, _)| Arc::clone(segment)).collect();
        segments.extend(self.segments.iter().cloned());
        segments.sort_by_key(|segment| segment.base_offset());
        segments.dedup_by_key(|segment| segment.base_offset());
        let former = Log::of(&self.folder, segments, Checkpoints::default(), &self.store);
        // Here a marker can be gone while older copies of its data remain, so every gap is in doubt.
        former.shows_compaction.get_or_init(|| false);
        former
    }
}
