//! Reads two copies of a partition in step, offset by offset.

mod digest;
mod tail;

use std::cmp::Ordering;
use std::{mem, thread, vec};

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use hashbrown::HashSet;
use indicatif::ProgressBar;

use super::scan::{Extract, extract, keep_gaps};
use crate::log::{Batch, Gap, Log};
use crate::util::key_table::{Full, Share};
pub use digest::{RecordDigest, RecordKind, fields, shared_fate};
pub use tail::Tail;

/// One offset at which either log has a record.
pub enum Step<'a> {
    Both([&'a RecordDigest; 2]),
    /// The index of the log that has the record, and what is known of its absence from the other.
    Only(usize, &'a RecordDigest, Absence),
}

#[derive(Clone, Copy)]
pub struct Absence {
    /// The record may lie in the other log's damaged bytes.
    pub is_unreadable: bool,
    /// The record is a marker, and the other log has records of the transaction that it ends.
    pub strands_records: bool,
    /// A later leader wrote that part of the other log.
    pub is_overwritten: bool,
}

impl Absence {
    /// The other log has a later leader's record at the same offset.
    pub const OVERWRITTEN: Self = Self {
        is_unreadable: false,
        strands_records: false,
        is_overwritten: true,
    };
}

/// Visits the visible records of both logs in offset order, and returns each log's unexplained
/// gaps. An offset is visited if the key of either log's record is in `share`.
pub fn walk(
    logs: [&Log; 2],
    share: Share,
    progress: &ProgressBar,
    visit: impl FnMut(Step<'_>) -> Result<(), Full>,
) -> Result<[Vec<Gap>; 2], Full> {
    walk_from(logs, i64::MIN, share, progress, visit)
}

/// The same from offset `start` on.
pub fn walk_from(
    logs: [&Log; 2],
    start: i64,
    share: Share,
    progress: &ProgressBar,
    mut visit: impl FnMut(Step<'_>) -> Result<(), Full>,
) -> Result<[Vec<Gap>; 2], Full> {
    thread::scope(|scope| {
        let mut sides = logs.map(|log| {
            let (sender, chunks) = bounded(2);
            let reader = move || read(log, start, &sender, progress);
            if thread::Builder::new().spawn_scoped(scope, reader).is_ok() {
                return SideReader::new(chunks);
            }
            // With no thread to be had, the log is read first and its digests are held.
            let (sender, chunks) = unbounded();
            read(log, start, &sender, progress);
            SideReader::new(chunks)
        });
        let epochs = logs.map(Log::leader_epochs);
        loop {
            let order = match sides.each_mut().map(SideReader::next_offset) {
                [None, None] => return Ok(sides.map(|side| side.gaps)),
                [Some(a), Some(b)] => a.cmp(&b),
                [Some(_), None] => Ordering::Less,
                [None, Some(_)] => Ordering::Greater,
            };
            let records = [
                order.is_le().then(|| sides[0].take()).flatten(),
                order.is_ge().then(|| sides[1].take()).flatten(),
            ];
            let side = usize::from(order == Ordering::Greater);
            let step = match &records {
                [Some(a), Some(b)] => Step::Both([a, b]),
                [Some(record), None] | [None, Some(record)] => {
                    let other = 1 - side;
                    let is_newer = |epoch| (0..epoch).contains(&record.leader_epoch);
                    let absence = Absence {
                        is_unreadable: sides[other].is_damaged_at(record.offset),
                        strands_records: sides[other].end_transaction(record),
                        // A follower of a compacted log can record an epoch's start late, but never early.
                        is_overwritten: epochs[other].epoch_at(record.offset).is_some_and(is_newer),
                    };
                    Step::Only(side, record, absence)
                }
                [None, None] => continue,
            };
            let mut keys = records.iter().flatten().map(|record| record.key);
            if keys.any(|key| share.covers(key)) {
                visit(step)?;
            }
        }
    })
}

/// Sends the digests of a log's records in offset order. Ends early if the receiver is dropped.
fn read(log: &Log, start: i64, sender: &Sender<Extract<RecordDigest>>, progress: &ProgressBar) {
    let scan = log.scan(log.expected_start_offset().max(start)..i64::MAX);
    let reduce = |batch: &Batch<'_>, digests: &mut Vec<_>| {
        let (header, fate, records) = (batch.header, batch.fate(), batch.records.iter());
        digests.extend(records.map(|record| RecordDigest::new(header, fate, &record)));
    };
    let _ = extract([(scan, 0)], progress, reduce, |_, found| {
        found.gaps.retain(|gap| !gap.is_explained());
        sender.send(mem::take(found))
    });
}

/// One log's position in the walk.
struct SideReader {
    chunks: Receiver<Extract<RecordDigest>>,
    records: vec::IntoIter<RecordDigest>,
    gaps: Vec<Gap>,
    /// The producers with transactional records whose marker neither log has shown yet.
    open_producers: HashSet<i64>,
}

impl SideReader {
    fn new(chunks: Receiver<Extract<RecordDigest>>) -> Self {
        Self {
            chunks,
            records: vec::IntoIter::default(),
            gaps: Vec::new(),
            open_producers: HashSet::new(),
        }
    }

    /// The next record's offset. Once it returns, `gaps` has all the gaps below that offset.
    #[inline]
    fn next_offset(&mut self) -> Option<i64> {
        while self.records.len() == 0 {
            let chunk = self.chunks.recv().ok()?;
            self.records = chunk.records.into_iter();
            keep_gaps(&mut self.gaps, chunk.gaps);
        }
        self.records.as_slice().first().map(|record| record.offset)
    }

    #[inline]
    fn take(&mut self) -> Option<RecordDigest> {
        let record = self.records.next()?;
        if record.fate.is_some() {
            self.open_producers.insert(record.producer_id);
        }
        self.end_transaction(&record);
        Some(record)
    }

    /// Ends the producer's open transaction if `record` is a marker. Returns whether one was open.
    #[inline]
    fn end_transaction(&mut self, record: &RecordDigest) -> bool {
        record.kind == RecordKind::Control && self.open_producers.remove(&record.producer_id)
    }

    fn is_damaged_at(&self, offset: i64) -> bool {
        let index = self.gaps.partition_point(|gap| gap.offsets.end <= offset);
        let gap = self.gaps.get(index);
        gap.is_some_and(|gap| gap.damage.is_some() && gap.offsets.contains(&offset))
    }
}
