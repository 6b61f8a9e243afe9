//! Each transaction's fate, from the markers in the log.
//!
//! A batch shares the fate of the next marker with its producer id, whatever the epoch. The log is
//! read ahead only as far as that marker.

use std::convert::Infallible;
use std::ops::Range;

use parking_lot::MutexGuard;

use super::ledger::{Entry, Ledger};
use super::scan::stop_if;
use super::{ALL_OFFSETS, Depth, Event, Log, describe_offsets, scan_all};
use crate::segment::Header;

/// The least that one look-ahead reads, so that its seek is paid for.
const BATCHES_AHEAD: usize = 64;

/// How the transaction that a batch belongs to ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Committed,
    Aborted,
    Open,
    /// Damage may have taken its marker.
    Unknown,
}

impl Fate {
    pub fn name(self) -> &'static str {
        match self {
            Self::Committed => "committed",
            Self::Aborted => "aborted",
            Self::Open => "open",
            Self::Unknown => "unknown",
        }
    }
}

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpenTxn {
    pub producer_id: i64,
    pub first_offset: i64,
}

/// A producer's batches in `offsets`, whose marker is lost or may be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnsettledTxn {
    pub producer_id: i64,
    pub offsets: Range<i64>,
    /// Aborted where `.txnindex` says so, and otherwise unknown.
    pub fate: Fate,
}

impl Log {
    /// How a transactional data batch ended; `None` for any other batch.
    #[inline]
    pub fn fate(&self, batch: &Header) -> Option<Fate> {
        let is_data = batch.is_transactional() && !batch.is_control();
        is_data.then(|| self.whole().fate_of(batch.producer_id, batch.base_offset))
    }

    /// In offset order. Reads the whole log, once.
    pub fn open_transactions(&self) -> Vec<OpenTxn> {
        self.full_ledger().open()
    }

    /// A warning, if an open transaction hides the end of the log from `read_committed`.
    pub fn held_back(&self) -> Option<String> {
        let log = self.whole();
        let hidden = log.visible(Isolation::ReadCommitted).end..log.log_end_offset();
        (!hidden.is_empty()).then(|| {
            let (folder, hidden) = (log.folder().display(), describe_offsets(&hidden));
            format!("{folder}: an open transaction holds back {hidden}")
        })
    }

    /// In offset order. Reads the whole log, once.
    pub fn unsettled_transactions(&self) -> Vec<UnsettledTxn> {
        self.full_ledger().unsettled()
    }

    fn full_ledger(&self) -> MutexGuard<'_, Ledger> {
        let log = self.whole();
        let mut ledger = log.ledger.lock();
        if ledger.read.start != ALL_OFFSETS.start {
            *ledger = Ledger::starting_at(ALL_OFFSETS.start);
        }
        if !ledger.at_end {
            let scan = log.scan(ledger.read.end..i64::MAX).depth(Depth::Batches);
            let note = |(): &(), entries: &mut Vec<Entry>, event: Event<'_>| {
                entries.push(Entry::of(event));
            };
            let Ok(()) = scan_all([(scan, ())], note, |(), piece| {
                piece
                    .output
                    .drain(..)
                    .for_each(|entry| ledger.enter(log, entry));
                Ok::<_, Infallible>(())
            });
            ledger.finish(log);
        }
        ledger
    }

    fn fate_of(&self, producer: i64, offset: i64) -> Fate {
        let mut ledger = self.ledger.lock();
        let segment = self.segment_index(offset);
        if ledger.read.is_empty() || segment > self.segment_index(ledger.read.end) + 1 {
            *ledger = Ledger::starting_at(offset);
        } else if offset < ledger.read.start {
            // Going back a whole segment keeps a reader who walks backwards from starting over often.
            let base = self
                .segments
                .get(segment)
                .map_or(offset, |s| s.base_offset());
            *ledger = Ledger::starting_at(base.min(offset));
        }
        if ledger.ended(producer, offset).is_none() && !ledger.at_end {
            let mut count = 0;
            let scan = self.scan(ledger.read.end..i64::MAX).depth(Depth::Batches);
            let stopped = scan.run(|event| {
                ledger.enter(self, Entry::of(event));
                count += 1;
                stop_if(count >= BATCHES_AHEAD && ledger.ended(producer, offset).is_some())
            });
            if stopped.is_none() {
                ledger.finish(self);
            }
        }
        ledger.fate(producer, offset)
    }
}
