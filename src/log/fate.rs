//! Answers questions about a log's transactions, by running the tracker over it.
//!
//! A batch shares the fate of the next marker with its producer id, whatever the epoch. The log is
//! read ahead only as far as that marker.

use std::convert::Infallible;
use std::ops::Range;

use parking_lot::MutexGuard;

use super::gap::{Gap, describe_offsets};
use super::local_log::{ALL_OFFSETS, Log, Scope};
use super::names::FileKind;
use super::parallel::scan_all;
use super::scan::{Depth, Event, stop_if};
use super::tracker::{Fate, MarkerEvidence, MarkersInGap, TxnProgress, UnsettledTxn};
use crate::diagnostic::{Code, Diagnostic};
use crate::index::{AbortedTxn, IndexEntry, TxnIndex};
use crate::segment::{Header, Marker};

/// The least that one look-ahead reads, so that its seek is paid for.
const BATCHES_AHEAD: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Isolation {
    #[default]
    ReadUncommitted,
    ReadCommitted,
}

impl Isolation {
    /// Whether a batch within [`Log::visible`] is shown. Asks for its fate only if that matters.
    pub fn shows(self, fate: impl FnOnce() -> Option<Fate>) -> bool {
        self == Self::ReadUncommitted || matches!(fate(), None | Some(Fate::Committed))
    }
}

impl Log {
    /// How a transactional data batch ended; `None` for any other batch.
    #[inline]
    pub fn fate(&self, batch: &Header) -> Option<Fate> {
        let is_data = batch.is_transactional() && !batch.is_control();
        is_data.then(|| {
            self.with_markers()
                .fate_of(batch.producer_id, batch.base_offset)
        })
    }

    /// The offsets that a consumer could get. For `read_committed` this reads the whole log, once.
    pub fn visible(&self, isolation: Isolation) -> Range<i64> {
        let start = self.local_start_offset();
        let first_open = match isolation {
            Isolation::ReadUncommitted => None,
            Isolation::ReadCommitted => self.track_to_end().tracker.first_open_offset(),
        };
        start..first_open.map_or(i64::MAX, |first| first.max(start))
    }

    /// A warning, if an open transaction hides the end of the log from `read_committed`.
    pub fn held_back(&self, advice: &str) -> Option<Diagnostic> {
        let log = self.whole();
        let hidden = log.visible(Isolation::ReadCommitted).end..log.log_end_offset();
        (!hidden.is_empty()).then(|| {
            let offsets = describe_offsets(&hidden);
            let message = format!("an open transaction holds back {offsets}; {advice}");
            Diagnostic::warning(Code::HeldBack, log.folder(), message).offsets(hidden)
        })
    }

    /// In offset order. Reads the whole log, once.
    pub fn unsettled_transactions(&self) -> Vec<UnsettledTxn> {
        self.track_to_end().tracker.unsettled()
    }

    /// The gaps that a scan takes for explained, and that only the transactions around them put in
    /// doubt. Reads the whole log, once.
    pub fn gaps_with_lost_markers(&self) -> Vec<Gap> {
        let refuted = self.track_to_end().tracker.refuted_gaps.clone();
        refuted
            .into_iter()
            .map(|offsets| self.whole().judge_gap_with_marker(offsets))
            .collect()
    }

    /// The log in which to look for the markers of this one's transactions.
    fn with_markers(&self) -> &Self {
        let whole = self.whole();
        whole.continued.as_deref().unwrap_or(whole)
    }

    fn track_to_end(&self) -> MutexGuard<'_, TxnProgress> {
        let log = self.whole();
        let mut progress = log.transactions.lock();
        if progress.scanned.start != ALL_OFFSETS.start {
            *progress = TxnProgress::starting_at(ALL_OFFSETS.start);
        }
        if !progress.is_at_end {
            let scan = log
                .scan(progress.scanned.end..i64::MAX)
                .depth(Depth::Batches);
            let note =
                |(): &(), steps: &mut Vec<TxnStep>, event: Event<'_>| steps.push(event.into());
            let Ok(()) = scan_all([(scan, ())], note, |(), piece| {
                piece
                    .output
                    .drain(..)
                    .for_each(|step| progress.take(step, log));
                Ok::<_, Infallible>(())
            });
            progress.is_at_end = true;
        }
        progress
    }

    fn fate_of(&self, producer_id: i64, offset: i64) -> Fate {
        let mut progress = self.transactions.lock();
        let (scanned, segment) = (progress.scanned.clone(), self.segment_index(offset));
        if scanned.is_empty() || segment > self.segment_index(scanned.end) + 1 {
            *progress = TxnProgress::starting_at(offset);
        } else if offset < scanned.start {
            // Going back a whole segment keeps a reader who walks backwards from starting over often.
            let base = self
                .segments()
                .get(segment)
                .map_or(offset, |s| s.base_offset());
            *progress = TxnProgress::starting_at(base.min(offset));
        }
        if progress.tracker.outcome(producer_id, offset).is_none() && !progress.is_at_end {
            let mut count = 0;
            let scan = self
                .scan(progress.scanned.end..i64::MAX)
                .depth(Depth::Batches);
            let stopped = scan.run(|event| {
                progress.take(event.into(), self);
                count += 1;
                stop_if(
                    count >= BATCHES_AHEAD
                        && progress.tracker.outcome(producer_id, offset).is_some(),
                )
            });
            progress.is_at_end = stopped.is_none();
        }
        progress.tracker.fate(producer_id, offset)
    }

    /// The `.txnindex` entries for markers in `offsets`, and whether there can be no others. The file
    /// is appended in order, so a later entry in a sound file shows that none is missing.
    fn aborts_in(&self, offsets: &Range<i64>, needs_proof: bool) -> (Vec<AbortedTxn>, bool) {
        let segments = self.scan(offsets.clone()).segments();
        let (mut aborts, mut has_all) = (Vec::new(), false);
        for segment in segments {
            let file = segment.bytes_or_empty(FileKind::TxnIndex);
            let index = TxnIndex::new(&file, 0);
            let is_sound = |entry: AbortedTxn| entry.is_sound(&segment.offsets());
            let mut later = index.marked_from(offsets.start).peekable();
            let in_gap = std::iter::from_fn(|| later.next_if(|e| offsets.contains(&e.last_offset)));
            aborts.extend(in_gap.filter(|&entry| is_sound(entry)));
            has_all = needs_proof
                && segments.len() == 1
                && later.peek().is_some()
                && file.len().is_multiple_of(AbortedTxn::SIZE)
                && index.iter().all(is_sound)
                && index
                    .iter()
                    .is_sorted_by(|a, b| a.last_offset < b.last_offset);
        }
        (aborts, has_all)
    }
}

impl MarkerEvidence for Log {
    fn markers_in(&self, gap: &Gap) -> MarkersInGap {
        let (log, offsets) = (self.whole(), &gap.offsets);
        if gap.damage.is_some() && !gap.may_hold_marker {
            return MarkersInGap::default();
        }
        // The cleaner keeps a marker while its transaction has data, but not for discarded copies.
        let mut may_hold_more = gap.may_hold_marker || matches!(log.scope, Scope::WithDiscarded);
        let next_segment = log.segments().get(log.segment_index(offsets.end));
        let ends_segment = next_segment.is_some_and(|next| next.base_offset() == offsets.end);
        let mut producers_after = Vec::new();
        if ends_segment && gap.damage.is_none() && log.salvaged_in(offsets).count() == 0 {
            // A whole segment may be gone even where compaction explains the gap.
            let snapshot = log.producer_snapshot(offsets.end).ok().flatten();
            may_hold_more |= snapshot.is_some();
            producers_after = snapshot.unwrap_or_default();
        }
        let (aborts, has_all) = log.aborts_in(offsets, may_hold_more);
        let has_all_aborts = has_all && !log.checkpoints().salvaged.has_unknown_fates();
        MarkersInGap {
            aborts,
            has_all_aborts,
            may_hold_more,
            producers_after,
        }
    }

    fn start_of_aborted(&self, marker_offset: i64) -> Option<i64> {
        let log =
            Some(self.whole()).filter(|log| !log.checkpoints().salvaged.has_unknown_fates())?;
        let (aborts, _) = log.aborts_in(&(marker_offset..marker_offset.saturating_add(1)), false);
        Some(aborts.first()?.first_offset)
    }
}

/// What the tracker needs of an [`Event`], small enough to pass between threads.
enum TxnStep {
    Plain {
        end: i64,
    },
    Data {
        producer_id: i64,
        offsets: Range<i64>,
    },
    Marker {
        producer_id: i64,
        offset: i64,
        marker: Marker,
    },
    Gap(Gap),
}

impl From<Event<'_>> for TxnStep {
    fn from(event: Event<'_>) -> Self {
        let batch = match event {
            Event::Batch(batch) => batch,
            Event::Gap(gap) => return Self::Gap(gap),
        };
        let (header, producer_id) = (batch.header, batch.header.producer_id);
        let (offset, end) = (header.base_offset, header.next_offset());
        match batch.marker() {
            Some(marker) => Self::Marker {
                producer_id,
                offset,
                marker,
            },
            None if header.is_transactional() && !header.is_control() => Self::Data {
                producer_id,
                offsets: offset..end,
            },
            None => Self::Plain { end },
        }
    }
}

impl TxnProgress {
    fn starting_at(offset: i64) -> Self {
        Self {
            scanned: offset..offset,
            ..Self::default()
        }
    }

    fn take(&mut self, step: TxnStep, log: &Log) {
        let end = match step {
            TxnStep::Plain { end } => end,
            TxnStep::Data {
                producer_id,
                offsets,
            } => {
                self.tracker.data(producer_id, offsets.start);
                offsets.end
            }
            TxnStep::Marker {
                producer_id,
                offset,
                marker,
            } => {
                self.tracker.marker(producer_id, offset, marker, log);
                offset.saturating_add(1)
            }
            TxnStep::Gap(gap) => {
                self.tracker.gap(&gap, log);
                gap.offsets.end
            }
        };
        self.scanned.end = self.scanned.end.max(end);
    }
}
