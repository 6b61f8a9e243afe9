//! `.txnindex` against the markers: it is all that a broker tells consumers about aborted records.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use super::indexes::REBUILD;
use crate::diagnostic::{BrokerAction, Finding, Severity};
use crate::index::{AbortedTxn, Entry, TxnIndex};
use crate::log::{Damage, Fate, FileKind, FileName, Log, Segment, describe_offsets};
use crate::segment::{Header, Marker};

#[derive(Clone, Copy, Default)]
struct Producer {
    /// Its first visible record since its last marker.
    first_offset: Option<i64>,
    last_commit: Option<i64>,
}

/// The file of a segment whose indexes a broker would take as they are.
struct Trusted {
    path: PathBuf,
    /// Those that no marker has claimed yet, with their slots, by the marker's offset.
    entries: BTreeMap<i64, (usize, AbortedTxn)>,
    /// The first problem with its slot, and how many there are.
    bad: Option<(Option<usize>, String, u64)>,
}

impl Trusted {
    fn blame(&mut self, slot: Option<usize>, why: String) {
        self.bad.get_or_insert((slot, why, 0)).2 += 1;
    }
}

pub(super) struct AbortCheck<'a> {
    log: &'a Log,
    producers: HashMap<i64, Producer>,
    next_offset: i64,
    saw_transactions: bool,
    file: Option<Trusted>,
}

impl<'a> AbortCheck<'a> {
    pub fn new(log: &'a Log) -> Self {
        Self {
            log,
            producers: HashMap::new(),
            next_offset: 0,
            saw_transactions: false,
            file: None,
        }
    }

    pub fn saw_transactions(&self) -> bool {
        self.saw_transactions
    }

    pub fn enter(&mut self, segment: &Segment, is_trusted: bool) {
        if !is_trusted {
            return;
        }
        let name = FileName::new(segment.base_offset(), FileKind::TxnIndex).to_string();
        let path = segment
            .path_of(FileKind::TxnIndex)
            .unwrap_or_else(|| self.log.folder().join(name));
        let mut file = Trusted {
            path,
            entries: BTreeMap::new(),
            bad: None,
        };
        match segment.map(FileKind::TxnIndex) {
            Err(error) => file.blame(None, format!("it cannot be read: {error}")),
            Ok(map) => {
                let inside = segment.base_offset()..segment.limit().unwrap_or(i64::MAX);
                for (slot, entry) in TxnIndex::new(&map, 0).iter().enumerate() {
                    if entry.version != 0 || !inside.contains(&entry.last_offset) {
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
        if header.base_offset > self.next_offset {
            self.skip_to(header.base_offset);
        }
        self.next_offset = header.next_offset();
        if header.is_transactional() {
            self.transactional(header, marker);
        }
    }

    fn transactional(&mut self, header: &Header, marker: Option<Marker>) {
        self.saw_transactions = true;
        let (id, offset) = (header.producer_id, header.base_offset);
        let producer = self.producers.entry(id).or_default();
        match marker {
            None if header.data_records() > 0
                && header.last_offset >= self.log.local_start_offset() =>
            {
                producer.first_offset.get_or_insert(offset);
            }
            None => {}
            Some(Marker::Commit) => {
                *producer = Producer {
                    first_offset: None,
                    last_commit: Some(offset),
                }
            }
            Some(Marker::Abort) => {
                let (first, last_commit) = (producer.first_offset.take(), producer.last_commit);
                let Some(file) = &mut self.file else { return };
                match file.entries.remove(&offset) {
                    None if first.is_some() => file.blame(
                        None,
                        format!("the transaction aborted at offset {offset} is not listed"),
                    ),
                    Some((slot, entry)) => {
                        let starts_late = first.is_some_and(|first| first < entry.first_offset);
                        if entry.producer_id != id
                            || starts_late
                            || Some(entry.first_offset) <= last_commit
                        {
                            file.blame(Some(slot), format!("the entry for the ABORT at offset {offset} has the wrong start or producer"));
                        }
                    }
                    None => {}
                }
            }
        }
    }

    pub fn damage(&mut self, damage: &Damage) {
        if !damage.lost.is_empty() {
            self.skip_to(damage.lost.end);
        }
    }

    /// Markers may be among the offsets that are not there, so nothing that spans them is judged.
    #[cold]
    fn skip_to(&mut self, offset: i64) {
        self.producers.clear();
        if let Some(file) = &mut self.file {
            while let Some((&marker, _)) = file.entries.range(self.next_offset..offset).next() {
                file.entries.remove(&marker);
            }
        }
        self.next_offset = offset;
    }

    pub fn leave(&mut self) -> Option<Finding> {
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
        let effect = "starts and believes it, so read_committed consumers get aborted records or miss committed ones";
        let finding = Finding::new(Severity::Error, "bad-txn-index", &file.path, why);
        let finding = Finding {
            count,
            ..finding.broker(BrokerAction::Starts, effect).remedy(REBUILD)
        };
        Some(match slot {
            Some(slot) => finding.bytes(slot * AbortedTxn::SIZE..(slot + 1) * AbortedTxn::SIZE),
            None => finding,
        })
    }
}

/// The transactions whose markers were, or may have been, among lost offsets.
pub(super) fn lost_markers(log: &Log) -> impl Iterator<Item = Finding> {
    log.unsettled_transactions().into_iter().map(|txn| {
        let what = match txn.fate {
            Fate::Aborted => "were aborted, but the marker is lost",
            _ => "may have lost their marker, so their fate is unknown",
        };
        let (producer, offsets) = (txn.producer_id, describe_offsets(&txn.offsets));
        let message = format!("producer {producer}'s records in {offsets} {what}");
        let remedy = "read_committed hides them here. A broker may serve them as committed, skip \
            the producer's later records, or hold consumers back. `salvage --drop-unsettled` leaves them out.";
        Finding::new(Severity::Warning, "lost-marker", log.folder(), message)
            .offsets(txn.offsets)
            .remedy(remedy)
    })
}
