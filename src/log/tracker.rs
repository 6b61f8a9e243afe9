//! The one tracker of transactions: it pairs each producer's batches with its next marker.
//!
//! Where offsets are absent in between, the marker may have been among them. Then only `.txnindex`
//! or a producer snapshot can tell, and otherwise the fate is unknown.

use std::ops::Range;

use hashbrown::HashMap;

use super::checkpoint::ProducerEntry;
use super::gap::Gap;
use crate::index::AbortedTxn;
use crate::segment::{Header, Marker};

/// How the transaction that a batch belongs to ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Fate {
    Committed,
    Aborted,
    Open,
    /// Its marker may be among offsets that are lost.
    Unknown,
}

impl Fate {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// A producer's batches that have met no marker yet.
#[derive(Clone, Copy, Debug, Default)]
pub struct OngoingTxn {
    pub first_offset: i64,
    /// The first of them that is certainly still open: the first after any gap in doubt.
    pub open_from: Option<i64>,
    /// The start of the last gap that may have held this producer's marker.
    pub marker_missing_at: Option<i64>,
    /// The start of the last gap that may have held its ABORT.
    abort_missing_at: Option<i64>,
    /// How many of the [`SharedGaps`] the fields above take into account.
    gaps_applied: u64,
}

/// The gaps that may have held the marker of every ongoing transaction. A transaction learns of them
/// when it is next looked at, so that a gap costs the same however many are open.
#[derive(Clone, Copy, Default)]
struct SharedGaps {
    count: u64,
    last_start: i64,
    /// The number and the start of the last one that may have held an unlisted ABORT.
    last_with_abort: Option<(u64, i64)>,
}

impl SharedGaps {
    fn add(&mut self, start: i64, may_hold_abort: bool) {
        if may_hold_abort {
            self.last_with_abort = Some((self.count, start));
        }
        (self.count, self.last_start) = (self.count + 1, start);
    }

    #[inline]
    fn applied_to(&self, mut txn: OngoingTxn) -> OngoingTxn {
        if txn.gaps_applied < self.count {
            (txn.open_from, txn.marker_missing_at) = (None, Some(self.last_start));
            if let Some((number, start)) = self.last_with_abort
                && txn.gaps_applied <= number
            {
                txn.abort_missing_at = Some(start);
            }
            txn.gaps_applied = self.count;
        }
        txn
    }
}

/// A producer's batches in `offsets`, whose marker is lost or may be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnsettledTxn {
    pub producer_id: i64,
    pub offsets: Range<i64>,
    /// Aborted where `.txnindex` says so, and otherwise unknown.
    pub fate: Fate,
}

/// What the files beside a log say about markers.
pub trait MarkerEvidence {
    fn markers_in(&self, gap: &Gap) -> MarkersInGap;

    /// The first offset of the transaction that was aborted at `marker_offset`.
    fn start_of_aborted(&self, marker_offset: i64) -> Option<i64>;
}

#[derive(Default)]
pub struct MarkersInGap {
    /// The `.txnindex` entries whose ABORT was in the gap.
    pub(super) aborts: Vec<AbortedTxn>,
    /// Whether the gap can have held no other ABORT.
    pub(super) has_all_aborts: bool,
    /// Whether it can have held any marker other than those.
    pub(super) may_hold_more: bool,
    /// From a producer snapshot taken after the gap, which shows what was still open.
    pub(super) producers_after: Vec<ProducerEntry>,
}

/// Which transactions were committed, aborted or still open in the batches given so far.
#[derive(Clone, Default)]
pub struct TxnTracker {
    ongoing: HashMap<i64, OngoingTxn>,
    shared_gaps: SharedGaps,
    /// For each producer, ascending: an offset, and the fate of its batches below that offset.
    ended: HashMap<i64, Vec<(i64, Fate)>>,
    unsettled: Vec<UnsettledTxn>,
    /// The gaps that had passed for the cleaner's work, and that left a transaction without its marker.
    pub(super) refuted_gaps: Vec<Range<i64>>,
}

/// A tracker, and the part of its log that it has been given.
#[derive(Clone, Default)]
pub(super) struct TxnProgress {
    pub tracker: TxnTracker,
    pub scanned: Range<i64>,
    pub is_at_end: bool,
}

impl TxnTracker {
    /// Takes the next batch. If that is a marker, it returns the transaction that has ended.
    #[inline]
    pub fn batch(
        &mut self,
        header: &Header,
        marker: Option<Marker>,
        log: &impl MarkerEvidence,
    ) -> Option<OngoingTxn> {
        match marker {
            Some(marker) => {
                return self.marker(header.producer_id, header.base_offset, marker, log);
            }
            None if header.is_transactional() && !header.is_control() => {
                self.data(header.producer_id, header.base_offset);
            }
            None => {}
        }
        None
    }

    /// Notes that the producer has transactional records at `offset`.
    pub fn data(&mut self, producer_id: i64, offset: i64) {
        let begun = OngoingTxn {
            first_offset: offset,
            gaps_applied: self.shared_gaps.count,
            ..OngoingTxn::default()
        };
        let txn = self.ongoing.entry(producer_id).or_insert(begun);
        *txn = self.shared_gaps.applied_to(*txn);
        txn.open_from.get_or_insert(offset);
    }

    pub(super) fn marker(
        &mut self,
        producer_id: i64,
        offset: i64,
        marker: Marker,
        log: &impl MarkerEvidence,
    ) -> Option<OngoingTxn> {
        let txn = self
            .shared_gaps
            .applied_to(self.ongoing.remove(&producer_id)?);
        let (certain_from, fate) = match marker {
            // A lost COMMIT would have given the batches before it the same fate.
            Marker::Commit => (txn.abort_missing_at, Fate::Committed),
            Marker::Abort => {
                let start = |gap: i64| {
                    log.start_of_aborted(offset)
                        .map_or(gap, |start| start.min(gap))
                };
                (txn.marker_missing_at.map(start), Fate::Aborted)
            }
        };
        self.end(
            producer_id,
            txn.first_offset,
            certain_from.unwrap_or(i64::MIN)..offset,
            fate,
        );
        Some(txn)
    }

    pub fn gap(&mut self, gap: &Gap, log: &impl MarkerEvidence) {
        if self.ongoing.is_empty() || gap.offsets.is_empty() {
            return;
        }
        let (markers, start) = (log.markers_in(gap), gap.offsets.start);
        for abort in &markers.aborts {
            self.lost_abort(abort, start);
        }
        if !markers.may_hold_more {
            return;
        }
        let still_open = markers.producers_after.iter().filter_map(|after| {
            let txn = self
                .shared_gaps
                .applied_to(*self.ongoing.get(&after.producer_id)?);
            let is_open = after.txn_first_offset? <= txn.open_from.unwrap_or(start);
            is_open.then_some((after.producer_id, txn))
        });
        let still_open: HashMap<_, _> = still_open.collect();
        let is_refuted = !gap.may_hold_marker && still_open.len() < self.ongoing.len();
        if is_refuted && self.refuted_gaps.last() != Some(&gap.offsets) {
            self.refuted_gaps.push(gap.offsets.clone());
        }
        self.shared_gaps.add(start, !markers.has_all_aborts);
        for (producer_id, txn) in still_open {
            let gaps_applied = self.shared_gaps.count;
            self.ongoing.insert(
                producer_id,
                OngoingTxn {
                    gaps_applied,
                    ..txn
                },
            );
        }
    }

    /// Ends a transaction whose ABORT was in a gap that starts at `gap_start`. Returns whether the
    /// producer had any batch for it to end.
    pub fn lost_abort(&mut self, abort: &AbortedTxn, gap_start: i64) -> bool {
        let Some(txn) = self.ongoing.remove(&abort.producer_id) else {
            return false;
        };
        let (producer_id, fate) = (abort.producer_id, Fate::Aborted);
        let first = abort.first_offset.min(gap_start);
        self.end(
            producer_id,
            txn.first_offset,
            first..abort.last_offset,
            fate,
        );
        let offsets = first.max(txn.first_offset)..gap_start;
        if !offsets.is_empty() {
            self.unsettled.push(UnsettledTxn {
                producer_id,
                offsets,
                fate,
            });
        }
        true
    }

    /// Gives `fate` to the producer's batches in `certain`. Those before, from `start`, are unknown.
    fn end(&mut self, producer_id: i64, start: i64, certain: Range<i64>, fate: Fate) {
        let runs = self.ended.entry(producer_id).or_default();
        if start < certain.start {
            let (offsets, fate) = (start..certain.start, Fate::Unknown);
            runs.push((offsets.end, fate));
            self.unsettled.push(UnsettledTxn {
                producer_id,
                offsets,
                fate,
            });
        }
        match runs.last_mut() {
            // Commits in a row take one entry, so memory grows with aborts alone.
            Some(last) if last.1 == fate => last.0 = certain.end,
            _ => runs.push((certain.end, fate)),
        }
    }

    /// The fate of the producer's batch at `offset`, if its transaction has ended.
    pub fn outcome(&self, producer_id: i64, offset: i64) -> Option<Fate> {
        let runs = self.ended.get(&producer_id)?;
        Some(runs.get(runs.partition_point(|&(end, _)| end <= offset))?.1)
    }

    /// The same, taking the log to end here.
    pub fn fate(&self, producer_id: i64, offset: i64) -> Fate {
        self.outcome(producer_id, offset).unwrap_or_else(|| {
            let txn = self.ongoing.get(&producer_id);
            match txn.and_then(|&txn| self.shared_gaps.applied_to(txn).open_from) {
                Some(first) if first <= offset => Fate::Open,
                _ => Fate::Unknown,
            }
        })
    }

    /// With their producer ids, in no order.
    pub fn ongoing(&self) -> impl Iterator<Item = (i64, OngoingTxn)> {
        self.ongoing
            .iter()
            .map(|(&producer_id, &txn)| (producer_id, self.shared_gaps.applied_to(txn)))
    }

    /// The first offset of the oldest transaction that is certainly open.
    pub fn first_open_offset(&self) -> Option<i64> {
        self.ongoing().filter_map(|(_, txn)| txn.open_from).min()
    }

    /// In offset order.
    pub fn unsettled(&self) -> Vec<UnsettledTxn> {
        let unended = self.ongoing().filter_map(|(producer_id, txn)| {
            let (offsets, fate) = (txn.first_offset..txn.marker_missing_at?, Fate::Unknown);
            Some(UnsettledTxn {
                producer_id,
                offsets,
                fate,
            })
        });
        let mut unsettled: Vec<_> = unended.chain(self.unsettled.iter().cloned()).collect();
        unsettled.sort_by_key(|txn| txn.offsets.start);
        unsettled
    }
}
