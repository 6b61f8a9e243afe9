//! Reads two copies of a partition in step, offset by offset.

mod digest;
mod tail;

use std::cmp::Ordering;
use std::{mem, thread, vec};

use crossbeam_channel::{Receiver, Sender, bounded};
use hashbrown::HashSet;
use indicatif::ProgressBar;

use crate::log::{Damage, Depth, Event, Log, Output, scan_all};
use crate::util::key_table::{Full, Share};
pub use digest::{RecordDigest, RecordKind, fields, shared_fate};
pub use tail::Tail;

pub enum Step<'a> {
    Both([&'a RecordDigest; 2]),
    /// The side that has the record, and what its absence means on the other.
    Only(usize, &'a RecordDigest, Absence),
}

#[derive(Clone, Copy)]
pub struct Absence {
    /// It may lie in damaged bytes.
    pub is_unreadable: bool,
    /// It is a marker, and records of its transaction are there.
    pub strands_records: bool,
    /// A later leader wrote that part of the log.
    pub is_overwritten: bool,
}

/// Visits the visible records of both logs in offset order, and returns each log's damage. Of a
/// record that is in both, only one version need be in `share`.
pub fn walk(
    logs: [&Log; 2],
    share: Share,
    progress: &ProgressBar,
    mut visit: impl FnMut(Step<'_>) -> Result<(), Full>,
) -> Result<[Vec<Damage>; 2], Full> {
    thread::scope(|scope| {
        let mut sides = logs.map(|log| {
            let (sender, chunks) = bounded(2);
            scope.spawn(move || read(log, &sender, progress));
            SideReader::new(chunks)
        });
        let epochs = logs.map(Log::leader_epochs);
        loop {
            let order = match sides.each_mut().map(SideReader::next_offset) {
                [None, None] => return Ok(sides.map(|side| side.damage)),
                [Some(a), Some(b)] => a.cmp(&b),
                [Some(_), None] => Ordering::Less,
                [None, Some(_)] => Ordering::Greater,
            };
            let records = [
                order.is_le().then(|| sides[0].take()).flatten(),
                order.is_ge().then(|| sides[1].take()).flatten(),
            ];
            let holder = usize::from(order == Ordering::Greater);
            let step = match &records {
                [Some(a), Some(b)] => Step::Both([a, b]),
                [Some(record), None] | [None, Some(record)] => {
                    let other = 1 - holder;
                    let is_newer = |epoch| (0..epoch).contains(&record.leader_epoch);
                    let absence = Absence {
                        is_unreadable: sides[other].has_lost(record.offset),
                        strands_records: sides[other].end_transaction(record),
                        // A follower of a compacted log can record an epoch's start late, but never early.
                        is_overwritten: epochs[other].epoch_at(record.offset).is_some_and(is_newer),
                    };
                    Step::Only(holder, record, absence)
                }
                [None, None] => continue,
            };
            if records
                .iter()
                .flatten()
                .any(|record| share.covers(record.key))
            {
                visit(step)?;
            }
        }
    })
}

#[derive(Default)]
struct DigestChunk {
    records: Vec<RecordDigest>,
    damage: Vec<Damage>,
}

impl Output for DigestChunk {
    fn size(&self) -> usize {
        size_of_val(&self.records[..]) + size_of_val(&self.damage[..])
    }
}

/// Ends early if the receiver has left.
fn read(log: &Log, sender: &Sender<DigestChunk>, progress: &ProgressBar) {
    let scan = log
        .scan(log.local_start_offset()..i64::MAX)
        .depth(Depth::RecordsInPlace);
    let take = |(): &(), chunk: &mut DigestChunk, event: Event<'_>| match event {
        Event::Batch(batch) => {
            let (header, fate) = (batch.header, batch.fate());
            chunk.records.extend(
                batch
                    .records
                    .iter()
                    .map(|record| RecordDigest::new(header, fate, &record)),
            );
        }
        Event::Damage(damage) if damage.is_harmless() => {}
        Event::Damage(damage) => chunk.damage.push(damage),
    };
    let _ = scan_all([(scan, ())], take, |(), piece| {
        progress.inc(piece.bytes);
        sender.send(mem::take(piece.output))
    });
}

/// One log's place in the walk.
struct SideReader {
    chunks: Receiver<DigestChunk>,
    records: vec::IntoIter<RecordDigest>,
    damage: Vec<Damage>,
    /// The producers whose records have met no marker yet.
    unmarked: HashSet<i64>,
}

impl SideReader {
    fn new(chunks: Receiver<DigestChunk>) -> Self {
        Self {
            chunks,
            records: vec::IntoIter::default(),
            damage: Vec::new(),
            unmarked: HashSet::new(),
        }
    }

    /// All damage below the answer is known by then.
    #[inline]
    fn next_offset(&mut self) -> Option<i64> {
        while self.records.len() == 0 {
            let chunk = self.chunks.recv().ok()?;
            self.records = chunk.records.into_iter();
            self.damage.extend(chunk.damage);
        }
        self.records.as_slice().first().map(|record| record.offset)
    }

    #[inline]
    fn take(&mut self) -> Option<RecordDigest> {
        let record = self.records.next()?;
        if record.fate.is_some() {
            self.unmarked.insert(record.producer_id);
        }
        self.end_transaction(&record);
        Some(record)
    }

    /// Whether `entry` is a marker for records that this side has.
    #[inline]
    fn end_transaction(&mut self, record: &RecordDigest) -> bool {
        record.kind == RecordKind::Control && self.unmarked.remove(&record.producer_id)
    }

    fn has_lost(&self, offset: i64) -> bool {
        let place = self
            .damage
            .partition_point(|damage| damage.lost.end <= offset);
        self.damage
            .get(place)
            .is_some_and(|damage| damage.lost.contains(&offset))
    }
}
