//! Pairs transactional batches with their markers, as a scan meets them.
//!
//! Where offsets are missing in between, the marker may have been among them: then only
//! `.txnindex` can tell, and otherwise the fate is unknown.

use std::ops::Range;

use hashbrown::HashMap;

use super::gaps::Doubt;
use super::txn::{Fate, OpenTxn, UnsettledTxn};
use super::{Event, FileKind, Log};
use crate::index::{AbortedTxn, TxnIndex};
use crate::segment::Marker;

/// What has been learnt from reading `read`.
#[derive(Clone, Default)]
pub(super) struct Ledger {
    pub read: Range<i64>,
    pub at_end: bool,
    pending: HashMap<i64, Pending>,
    /// For each producer, ascending: the fate of its batches below an offset.
    ended: HashMap<i64, Vec<(i64, Fate)>>,
    unsettled: Vec<UnsettledTxn>,
}

/// A producer's batches that have met no marker yet.
#[derive(Clone, Copy, Default)]
struct Pending {
    start: i64,
    /// The first batch after the last missing offsets.
    first_offset: Option<i64>,
    /// A marker may be missing from this offset on.
    doubt: Option<i64>,
    /// An ABORT may be missing from this offset on.
    abort_doubt: Option<i64>,
}

/// What a batch or damage means to the ledger.
pub(super) struct Entry {
    offsets: Range<i64>,
    kind: EntryKind,
}

enum EntryKind {
    Plain,
    Data(i64),
    Marker(i64, Marker),
    MaybeMarker,
}

impl Entry {
    pub fn of(event: Event<'_>) -> Self {
        let (offsets, kind) = match event {
            Event::Damage(damage) if damage.may_hold_marker => {
                (damage.lost, EntryKind::MaybeMarker)
            }
            Event::Damage(damage) => (damage.lost, EntryKind::Plain),
            Event::Batch(batch) => {
                let (header, producer) = (batch.header, batch.header.producer_id);
                let kind = match batch.marker() {
                    Some(marker) => EntryKind::Marker(producer, marker),
                    None if header.is_transactional() && !header.is_control() => {
                        EntryKind::Data(producer)
                    }
                    None => EntryKind::Plain,
                };
                (header.base_offset..header.next_offset(), kind)
            }
        };
        Self { offsets, kind }
    }
}

impl Ledger {
    pub fn starting_at(offset: i64) -> Self {
        Self {
            read: offset..offset,
            ..Self::default()
        }
    }

    /// The same, for a log that has grown since.
    pub fn continued(&self) -> Self {
        Self {
            at_end: false,
            ..self.clone()
        }
    }

    pub fn ended(&self, producer: i64, offset: i64) -> Option<Fate> {
        let runs = self.ended.get(&producer)?;
        let run = runs.get(runs.partition_point(|&(end, _)| end <= offset))?;
        Some(run.1)
    }

    /// As far as the log has been read.
    pub fn fate(&self, producer: i64, offset: i64) -> Fate {
        self.ended(producer, offset).unwrap_or_else(|| {
            match self.pending.get(&producer).and_then(|p| p.first_offset) {
                Some(first) if first <= offset => Fate::Open,
                _ => Fate::Unknown,
            }
        })
    }

    pub fn open(&self) -> Vec<OpenTxn> {
        let open = self.pending.iter().filter_map(|(&producer_id, pending)| {
            let first_offset = pending.first_offset?;
            Some(OpenTxn {
                producer_id,
                first_offset,
            })
        });
        let mut open: Vec<_> = open.collect();
        open.sort_by_key(|txn| txn.first_offset);
        open
    }

    pub fn unsettled(&self) -> Vec<UnsettledTxn> {
        let unended = self.pending.iter().filter_map(|(&producer_id, pending)| {
            let (offsets, fate) = (pending.start..pending.doubt?, Fate::Unknown);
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

    pub fn enter(&mut self, log: &Log, entry: Entry) {
        let (gap, offset) = (self.read.end..entry.offsets.start, entry.offsets.start);
        if !gap.is_empty() && !self.pending.is_empty() {
            self.missing(log, &gap, &log.doubt_about(&gap));
        }
        match entry.kind {
            EntryKind::Plain => {}
            EntryKind::Data(producer) => {
                let pending = self.pending.entry(producer).or_insert(Pending {
                    start: offset,
                    ..Pending::default()
                });
                pending.first_offset.get_or_insert(offset);
            }
            EntryKind::Marker(producer, marker) => self.marker(log, producer, marker, offset),
            EntryKind::MaybeMarker if entry.offsets.is_empty() => {}
            EntryKind::MaybeMarker => self.missing(log, &entry.offsets, &Doubt::All),
        }
        self.read.end = self.read.end.max(entry.offsets.end);
    }

    /// Notes that the scan has ended, perhaps short of an empty active segment.
    pub fn finish(&mut self, log: &Log) {
        let base = log
            .segments()
            .last()
            .map_or(0, |active| active.base_offset());
        self.enter(
            log,
            Entry {
                offsets: base..base,
                kind: EntryKind::Plain,
            },
        );
        self.at_end = true;
    }

    fn marker(&mut self, log: &Log, producer: i64, marker: Marker, offset: i64) {
        let Some(pending) = self.pending.remove(&producer) else {
            return;
        };
        let (sure_from, fate) = match marker {
            Marker::Commit => (pending.abort_doubt, Fate::Committed),
            Marker::Abort => {
                let doubt = pending.doubt.map(|doubt| {
                    let (aborts, _) = log.aborts_in(&(offset..offset.saturating_add(1)));
                    aborts
                        .first()
                        .map_or(doubt, |entry| entry.first_offset.min(doubt))
                });
                (doubt, Fate::Aborted)
            }
        };
        self.close(
            producer,
            pending.start,
            sure_from.unwrap_or(i64::MIN)..offset,
            fate,
        );
    }

    /// Accounts for offsets that are not there.
    fn missing(&mut self, log: &Log, offsets: &Range<i64>, doubt: &Doubt) {
        let (aborts, complete) = log.aborts_in(offsets);
        for AbortedTxn {
            producer_id,
            first_offset,
            last_offset,
            ..
        } in aborts
        {
            if let Some(pending) = self.pending.remove(&producer_id) {
                let (first, fate) = (first_offset.min(offsets.start), Fate::Aborted);
                self.close(producer_id, pending.start, first..last_offset, fate);
                let offsets = first.max(pending.start)..offsets.start;
                if !offsets.is_empty() {
                    self.unsettled.push(UnsettledTxn {
                        producer_id,
                        offsets,
                        fate,
                    });
                }
            }
        }
        for (&producer, pending) in &mut self.pending {
            if doubt.covers(producer, pending.first_offset.unwrap_or(offsets.start)) {
                pending.first_offset = None;
                pending.doubt = Some(offsets.start);
                if !complete {
                    pending.abort_doubt = pending.doubt;
                }
            }
        }
    }

    /// Gives `fate` to the producer's batches in `sure`. Those before, from `start`, are unknown.
    fn close(&mut self, producer_id: i64, start: i64, sure: Range<i64>, fate: Fate) {
        let runs = self.ended.entry(producer_id).or_default();
        if start < sure.start {
            let (offsets, fate) = (start..sure.start, Fate::Unknown);
            runs.push((offsets.end, fate));
            self.unsettled.push(UnsettledTxn {
                producer_id,
                offsets,
                fate,
            });
        }
        match runs.last_mut() {
            // Commits in a row take one entry, so memory grows with aborts alone.
            Some(last) if last.1 == fate => last.0 = sure.end,
            _ => runs.push((sure.end, fate)),
        }
    }
}

impl Log {
    /// The `.txnindex` entries for markers in `offsets`, and whether there can be no others: the
    /// file is appended in order, so an entry beyond them shows that none is missing.
    fn aborts_in(&self, offsets: &Range<i64>) -> (Vec<AbortedTxn>, bool) {
        let segments = self.scan(offsets.clone()).segments();
        let (mut aborts, mut complete) = (Vec::new(), false);
        for segment in segments {
            let file = segment.hint(FileKind::TxnIndex);
            for entry in TxnIndex::new(&file, 0).marked_from(offsets.start) {
                if !offsets.contains(&entry.last_offset) {
                    let inside = offsets.end..segment.limit().unwrap_or(i64::MAX);
                    complete = segments.len() == 1 && inside.contains(&entry.last_offset);
                    break;
                }
                aborts.push(entry);
            }
        }
        (aborts, complete)
    }
}
