//! What a gap in the offsets means: the cleaner's work, or a loss that may have taken a marker.

use std::ops::{ControlFlow, Range};

use super::scan::stop_if;
use super::{ALL_OFFSETS, Depth, Event, FileKind, FileName, Log};
use crate::log::checkpoint::{ProducerEntry, parse_producer_snapshot};
use crate::storage;

/// Offsets that are known to be lost.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loss {
    pub offsets: Range<i64>,
    /// Whether a transaction may have ended among them.
    pub may_hold_marker: bool,
}

/// Which transactions may have had their marker in a gap.
pub(super) enum Doubt {
    /// The cleaner never removes a marker while its transaction has data.
    None,
    /// Those that the producer snapshot after the gap does not show as still open.
    UnlessOpen(Vec<ProducerEntry>),
    All,
}

impl Doubt {
    pub fn covers(&self, producer_id: i64, first_offset: i64) -> bool {
        match self {
            Self::None => false,
            Self::UnlessOpen(producers) => !producers.iter().any(|producer| {
                producer.producer_id == producer_id
                    && producer
                        .txn_first_offset
                        .is_some_and(|first| first <= first_offset)
            }),
            Self::All => true,
        }
    }
}

impl Log {
    /// Whether the cleaner has been here, so that a gap in the offsets is no sign of loss. Reads
    /// up to the first trace of it, and the whole log if there is none.
    pub fn shows_compaction(&self) -> bool {
        *self
            .shows_compaction
            .get_or_init(|| self.checkpoints.first_dirty.is_some() || self.has_cleaned_batches())
    }

    fn has_cleaned_batches(&self) -> bool {
        /// Whole batches can go missing too, but hardly in this many places inside segments.
        const TELLING_GAPS: usize = 4;
        let (mut next_offset, mut gaps) = (0, 0);
        let found = self
            .scan(ALL_OFFSETS)
            .depth(Depth::Batches)
            .run(|event| match event {
                Event::Batch(batch) => {
                    let gap =
                        next_offset.max(batch.segment.base_offset())..batch.header.base_offset;
                    gaps += usize::from(!gap.is_empty() && !self.was_salvaged(&gap));
                    next_offset = batch.header.next_offset();
                    stop_if(gaps >= TELLING_GAPS || batch.header.shows_compaction())
                }
                Event::Damage(damage) => {
                    next_offset = damage.lost.end;
                    ControlFlow::Continue(())
                }
            });
        found.is_some()
    }

    /// Whether `salvage` dropped any of these offsets.
    pub fn was_salvaged(&self, gap: &Range<i64>) -> bool {
        self.salvaged_in(gap).next().is_some()
    }

    /// Whether a gap may have taken any transaction's marker, for all that the log shows.
    pub fn may_lack_marker(&self, gap: &Range<i64>) -> bool {
        let listed = self.salvaged_in(gap).map(|loss| {
            loss.offsets
                .end
                .min(gap.end)
                .abs_diff(loss.offsets.start.max(gap.start))
        });
        let is_all_listed = listed.fold(0, u64::saturating_add) >= gap.end.abs_diff(gap.start);
        self.salvaged_in(gap).any(|loss| loss.may_hold_marker)
            || !(is_all_listed || self.shows_compaction())
    }

    pub(super) fn doubt_about(&self, gap: &Range<i64>) -> Doubt {
        if self.may_lack_marker(gap) {
            return Doubt::All;
        }
        // A compacted log can lose whole segments too.
        let next = self
            .segments
            .get(self.segment_index(gap.end))
            .map(|segment| segment.base_offset());
        let Some(next) = next.filter(|&base| base > gap.start) else {
            return Doubt::None;
        };
        let path = self
            .folder
            .join(FileName::new(next, FileKind::Snapshot).to_string());
        let snapshot = storage::read_small(&path).ok().flatten();
        match snapshot.and_then(|bytes| parse_producer_snapshot(&bytes).ok()) {
            Some(producers) => Doubt::UnlessOpen(producers),
            None if self
                .checkpoints
                .first_dirty
                .is_some_and(|dirty| dirty < gap.end)
                && !self.was_salvaged(gap) =>
            {
                Doubt::All
            }
            None => Doubt::None,
        }
    }

    fn salvaged_in(&self, gap: &Range<i64>) -> impl Iterator<Item = &Loss> {
        let losses = self.checkpoints.salvaged.iter();
        losses.filter(|loss| loss.offsets.start < gap.end && gap.start < loss.offsets.end)
    }
}
