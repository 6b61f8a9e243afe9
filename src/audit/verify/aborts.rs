//! `.txnindex` against the markers: it is all that a broker tells consumers about aborted records.

use std::collections::{BTreeMap, HashMap};

use crate::audit::startup::Recovery;
use crate::diagnostic::{BrokerAction, Code, Diagnostic};
use crate::index::{AbortedTxn, IndexEntry, TxnIndex};
use crate::log::{Fate, FileKind, Gap, Log, Segment, TxnTracker, UnsettledTxn, describe_offsets};
use crate::segment::{Header, Marker};
use crate::storage::Location;

/// A `.txnindex` that a broker would read.
struct TrustedIndex {
    path: Location,
    recovery: Recovery,
    /// The entries that no marker has claimed yet, with their slots, by the marker's offset.
    entries: BTreeMap<i64, (usize, AbortedTxn)>,
    /// The first problem's slot and cause, and the number of problems.
    bad: Option<(Option<usize>, String, u64)>,
}

impl TrustedIndex {
    fn blame(&mut self, slot: Option<usize>, why: String) {
        self.bad.get_or_insert((slot, why, 0)).2 += 1;
    }
}

pub(super) struct AbortCheck<'a> {
    log: &'a Log,
    /// Given only visible records, and only those since the last gap.
    tracker: TxnTracker,
    /// The offset of each producer's last COMMIT.
    last_commits: HashMap<i64, i64>,
    next_offset: i64,
    saw_transactions: bool,
    file: Option<TrustedIndex>,
}

impl<'a> AbortCheck<'a> {
    pub fn new(log: &'a Log) -> Self {
        Self {
            log,
            tracker: TxnTracker::default(),
            last_commits: HashMap::new(),
            next_offset: 0,
            saw_transactions: false,
            file: None,
        }
    }

    pub fn saw_transactions(&self) -> bool {
        self.saw_transactions
    }

    /// Without `recovery`, the segment's index is not checked.
    pub fn enter(&mut self, segment: &Segment, recovery: Option<Recovery>) {
        if segment.base_offset() > self.next_offset {
            self.skip_to(segment.base_offset());
        }
        let Some(recovery) = recovery else {
            return;
        };
        let absent = || self.log.file(segment.base_offset(), FileKind::TxnIndex);
        let path = segment.path_of(FileKind::TxnIndex).unwrap_or_else(absent);
        let mut file = TrustedIndex {
            path,
            recovery,
            entries: BTreeMap::new(),
            bad: None,
        };
        match segment.bytes(FileKind::TxnIndex) {
            Err(error) => file.blame(None, format!("it cannot be read: {error}")),
            Ok(map) => {
                for (slot, entry) in TxnIndex::new(&map, 0).iter().enumerate() {
                    if !entry.is_sound(&segment.offsets()) {
                        file.blame(Some(slot), "an entry is malformed".to_owned());
                    }
                    file.entries.insert(entry.last_offset, (slot, entry));
                }
            }
        }
        self.file = Some(file);
    }

    #[inline]
    pub fn batch(&mut self, header: &Header, marker: Option<Marker>) {
        self.next_offset = header.next_offset();
        if header.is_transactional() {
            self.transactional(header, marker);
        }
    }

    fn transactional(&mut self, header: &Header, marker: Option<Marker>) {
        self.saw_transactions = true;
        let (id, offset) = (header.producer_id, header.base_offset);
        let is_visible =
            header.data_records() > 0 && header.last_offset >= self.log.local_start_offset();
        if marker.is_none() && !is_visible {
            return;
        }
        let first = self
            .tracker
            .batch(header, marker, self.log)
            .map(|ended| ended.first_offset);
        if marker == Some(Marker::Commit) {
            self.last_commits.insert(id, offset);
        }
        let (Some(Marker::Abort), Some(file)) = (marker, &mut self.file) else {
            return;
        };
        match file.entries.remove(&offset) {
            Some((slot, entry)) => {
                let starts_late = first.is_some_and(|first| first < entry.first_offset);
                let starts_early = Some(&entry.first_offset) <= self.last_commits.get(&id);
                if entry.producer_id != id || starts_late || starts_early {
                    let why = format!(
                        "the entry for the ABORT at offset {offset} has the wrong start or producer"
                    );
                    file.blame(Some(slot), why);
                }
            }
            None if first.is_some() => file.blame(
                None,
                format!("the transaction aborted at offset {offset} is not listed"),
            ),
            None => {}
        }
    }

    pub fn gap(&mut self, gap: &Gap) {
        if !gap.offsets.is_empty() {
            self.skip_to(gap.offsets.end);
        }
    }

    /// Markers may be among the offsets that are not there, so nothing that spans them is judged.
    fn skip_to(&mut self, offset: i64) {
        self.tracker = TxnTracker::default();
        if let Some(file) = &mut self.file {
            while let Some((&marker, _)) = file
                .entries
                .range(self.next_offset.min(offset)..offset)
                .next()
            {
                file.entries.remove(&marker);
            }
        }
        self.next_offset = offset;
    }

    pub fn leave(&mut self) -> Option<Diagnostic> {
        let mut file = self.file.take()?;
        // Those beyond the last batch belong to a gap, which is judged as one.
        let unclaimed = std::mem::take(&mut file.entries).into_values();
        for (slot, entry) in unclaimed.filter(|(_, entry)| entry.last_offset < self.next_offset) {
            file.blame(
                Some(slot),
                format!(
                    "it lists an ABORT at offset {}, where there is none",
                    entry.last_offset
                ),
            );
        }
        let (slot, why, count) = file.bad?;
        let mut finding = Diagnostic::error(Code::BadTxnIndex, &file.path, why);
        finding.count = count;
        let finding = match file.recovery {
            Recovery::BelievesIndexes => finding.broker(
                BrokerAction::Starts,
                "starts and believes it, so read_committed consumers get aborted records or miss committed ones",
            ),
            _ => finding.broker(BrokerAction::Starts, "rebuilds it").remedy("Nothing."),
        };
        Some(match slot {
            Some(slot) => finding.bytes(slot * AbortedTxn::SIZE..(slot + 1) * AbortedTxn::SIZE),
            None => finding,
        })
    }
}

/// The transactions whose markers were, or may have been, among lost offsets.
pub(super) fn lost_markers(
    log: &Log,
    unsettled: Vec<UnsettledTxn>,
) -> impl Iterator<Item = Diagnostic> {
    unsettled.into_iter().map(|txn| {
        let what = match txn.fate {
            Fate::Aborted => "were aborted, but the marker is lost",
            _ => "may have lost their marker, so their fate is unknown",
        };
        let (producer, offsets) = (txn.producer_id, describe_offsets(&txn.offsets));
        let message = format!("producer {producer}'s records in {offsets} {what}");
        let remedy = "read_committed hides them here. A broker may serve them as committed, skip \
            the producer's later records, or hold consumers back. `salvage --drop-unsettled` leaves them out.";
        Diagnostic::warning(Code::LostMarker, log.folder(), message)
            .offsets(txn.offsets)
            .remedy(remedy)
    })
}
