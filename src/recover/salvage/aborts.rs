//! Rebuilds `.txnindex` entries from the batches that are written.

use std::collections::VecDeque;

use crate::index::{AbortedTxn, TxnIndex};
use crate::log::{FileKind, Log, Segment, TxnTracker};
use crate::segment::{Header, Marker};

#[derive(Default)]
pub(super) struct TxnIndexBuilder {
    /// Told of no gaps, so that it pairs batches with markers as a broker on the copy would.
    tracker: TxnTracker,
    /// The source segment's entries that the copy has not come to.
    listed: VecDeque<AbortedTxn>,
}

impl TxnIndexBuilder {
    pub fn enter(&mut self, segment: &Segment) {
        let file = segment.bytes_or_empty(FileKind::TxnIndex);
        let entries = TxnIndex::new(&file, 0).iter();
        self.listed = entries
            .filter(|entry| entry.is_sound(&segment.offsets()))
            .collect();
    }

    /// The source's next entry below `offset` that met no marker, if its records were written. It
    /// is then the only evidence left that they were aborted.
    pub fn orphan_below(&mut self, offset: i64) -> Option<AbortedTxn> {
        loop {
            let entry = self
                .listed
                .pop_front_if(|entry| entry.last_offset < offset)?;
            if self.tracker.lost_abort(&entry, entry.last_offset) {
                return Some(entry);
            }
        }
    }

    /// The first offset and the producer of each transaction that the copy leaves open, oldest first.
    pub fn open_transactions(&self) -> Vec<(i64, i64)> {
        let open = self
            .tracker
            .ongoing()
            .map(|(producer_id, txn)| (txn.first_offset, producer_id));
        let mut open = Vec::from_iter(open);
        open.sort_unstable();
        open
    }

    /// The entry that this batch calls for. `after_loss` if a marker before it may be missing.
    pub fn batch(
        &mut self,
        log: &Log,
        header: &Header,
        marker: Option<Marker>,
        after_loss: bool,
    ) -> Option<AbortedTxn> {
        let (producer_id, last_offset) = (header.producer_id, header.last_offset);
        let listed =
            std::iter::from_fn(|| self.listed.pop_front_if(|e| e.last_offset <= last_offset))
                .last();
        let ended = self
            .tracker
            .batch(header, marker, log)
            .filter(|_| marker == Some(Marker::Abort))?;
        // Where a COMMIT was lost, the source's entry knows better where this transaction began.
        let listed = listed.filter(|entry| after_loss && entry.producer_id == producer_id);
        Some(AbortedTxn {
            version: 0,
            producer_id,
            first_offset: listed.map_or(ended.first_offset, |entry| entry.first_offset),
            last_offset,
            last_stable_offset: self.tracker.first_open_offset().unwrap_or(last_offset + 1),
        })
    }
}
