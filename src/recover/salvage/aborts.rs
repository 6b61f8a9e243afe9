//! Rebuilds `.txnindex` entries from the batches that are written.

use std::collections::{HashMap, VecDeque};

use crate::index::{AbortedTxn, TxnIndex};
use crate::log::{FileKind, Segment};
use crate::segment::{Header, Marker};

#[derive(Default)]
pub(super) struct Aborts {
    /// Where each producer's unfinished transaction starts.
    open: HashMap<i64, i64>,
    /// The source segment's entries that the copy has not come to.
    listed: VecDeque<AbortedTxn>,
}

impl Aborts {
    pub fn enter(&mut self, segment: &Segment) {
        let file = segment.map(FileKind::TxnIndex).unwrap_or_default();
        let inside = segment.base_offset()..segment.limit().unwrap_or(i64::MAX);
        let entries = TxnIndex::new(&file, 0).iter();
        self.listed = entries
            .filter(|e| e.version == 0 && inside.contains(&e.last_offset))
            .collect();
    }

    /// The source's next entry below `offset` that met no marker, if its records were written. It
    /// is then the only evidence left that they were aborted.
    pub fn orphan_below(&mut self, offset: i64) -> Option<AbortedTxn> {
        loop {
            let entry = self
                .listed
                .pop_front_if(|entry| entry.last_offset < offset)?;
            if self.open.remove(&entry.producer_id).is_some() {
                return Some(entry);
            }
        }
    }

    /// The entry that this batch calls for. `after_loss` if a marker before it may be missing.
    pub fn batch(
        &mut self,
        header: &Header,
        marker: Option<Marker>,
        after_loss: bool,
    ) -> Option<AbortedTxn> {
        let listed = std::iter::from_fn(|| {
            self.listed
                .pop_front_if(|e| e.last_offset <= header.last_offset)
        })
        .last();
        let (producer_id, last_offset) = (header.producer_id, header.last_offset);
        let Some(marker) = marker else {
            if header.is_transactional() && !header.is_control() {
                self.open.entry(producer_id).or_insert(header.base_offset);
            }
            return None;
        };
        let first_offset = self
            .open
            .remove(&producer_id)
            .filter(|_| marker == Marker::Abort)?;
        // Where a COMMIT was lost, the source's entry knows better where this transaction began.
        let listed = listed.filter(|entry| after_loss && entry.producer_id == producer_id);
        Some(AbortedTxn {
            version: 0,
            producer_id,
            first_offset: listed.map_or(first_offset, |entry| entry.first_offset),
            last_offset,
            last_stable_offset: self.open.values().copied().min().unwrap_or(last_offset + 1),
        })
    }
}
