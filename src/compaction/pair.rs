//! Reads two copies of a partition in step, offset by offset.

use std::cmp::Ordering;
use std::ops::ControlFlow;
use std::{mem, thread, vec};

use crossbeam_channel::{Receiver, Sender, bounded};
use hashbrown::{HashMap, HashSet};
use indicatif::ProgressBar;

use super::keys::{Full, Hash, Share};
use crate::log::{Batch, Damage, Depth, Event, Fate, Log, Output, scan_all};
use crate::segment::{Header, Marker, Record, TimestampType};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Value,
    Tombstone,
    Control,
}

/// A record, boiled down on a worker.
pub struct Entry {
    pub offset: i64,
    /// A control record has none.
    pub key: Option<Hash>,
    /// Of all that neither the cleaner nor replication may change, but for the leader epoch.
    pub content: Hash,
    pub kind: Kind,
    pub leader_epoch: i32,
    pub producer_id: i64,
    pub fate: Option<Fate>,
    pub horizon: Option<i64>,
    pub is_legacy: bool,
}

/// The parts of a record's content, by name. A missing field hashes unlike an empty one.
pub fn fields(header: &Header, record: &Record<'_>) -> [(&'static str, [u64; 2]); 6] {
    let hash = |bytes: Option<&[u8]>| bytes.map_or([0; 2], |bytes| Hash::of(bytes).words());
    // The cleaner of Kafka 4 turns magic 0's lack of a timestamp type into CreateTime.
    let is_append_time = header.timestamp_type() == TimestampType::LogAppend;
    let sequence = header.sequence_at(record.offset).unwrap_or(-1) as u32;
    [
        ("key", hash(record.key)),
        ("value", hash(record.value)),
        ("headers", hash(Some(record.headers.as_bytes()))),
        (
            "timestamp",
            [record.timestamp as u64, is_append_time.into()],
        ),
        (
            "producer",
            [
                header.producer_id as u64,
                (header.producer_epoch as u64) << 32 | u64::from(sequence),
            ],
        ),
        (
            "transaction",
            [header.is_transactional().into(), header.is_control().into()],
        ),
    ]
}

impl Entry {
    fn new(header: &Header, fate: Option<Fate>, key: Option<Hash>, record: &Record<'_>) -> Self {
        let content = fields(header, record).map(|(_, words)| words.map(u64::to_le_bytes));
        Self {
            offset: record.offset,
            key,
            content: Hash::of(content.as_flattened().as_flattened()),
            kind: match record.value {
                _ if header.is_control() => Kind::Control,
                Some(_) => Kind::Value,
                None => Kind::Tombstone,
            },
            leader_epoch: header.leader_epoch,
            producer_id: header.producer_id,
            fate,
            horizon: header.delete_horizon(),
            is_legacy: header.magic < 2,
        }
    }

    /// Whether two leaders wrote this offset.
    pub fn forks_from(&self, other: &Self) -> bool {
        self.leader_epoch != other.leader_epoch && self.leader_epoch.min(other.leader_epoch) >= 0
    }
}

pub enum Step<'a> {
    Both([&'a Entry; 2]),
    /// The side that has the record, and what its absence means on the other.
    Only(usize, &'a Entry, Absence),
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
            Side::new(chunks)
        });
        let epochs = logs.map(Log::leader_epochs);
        loop {
            let order = match sides.each_mut().map(Side::next_offset) {
                [None, None] => return Ok(sides.map(|side| side.damage)),
                [Some(a), Some(b)] => a.cmp(&b),
                [a, b] => b.cmp(&a),
            };
            let entries = [
                order.is_le().then(|| sides[0].take()).flatten(),
                order.is_ge().then(|| sides[1].take()).flatten(),
            ];
            let holder = usize::from(order == Ordering::Greater);
            let step = match &entries {
                [Some(a), Some(b)] => Step::Both([a, b]),
                [Some(entry), None] | [None, Some(entry)] => {
                    let other = 1 - holder;
                    let is_newer = |epoch| (0..epoch).contains(&entry.leader_epoch);
                    let absence = Absence {
                        is_unreadable: sides[other].has_lost(entry.offset),
                        strands_records: sides[other].end_transaction(entry),
                        // A follower of a compacted log can record an epoch's start late, but never early.
                        is_overwritten: epochs[other].epoch_at(entry.offset).is_some_and(is_newer),
                    };
                    Step::Only(holder, entry, absence)
                }
                [None, None] => continue,
            };
            if entries
                .iter()
                .flatten()
                .any(|entry| share.covers(entry.key))
            {
                visit(step)?;
            }
        }
    })
}

#[derive(Default)]
struct Chunk {
    entries: Vec<Entry>,
    damage: Vec<Damage>,
}

impl Output for Chunk {
    fn size(&self) -> usize {
        size_of_val(&self.entries[..]) + size_of_val(&self.damage[..])
    }
}

/// Ends early if the receiver has left.
fn read(log: &Log, sender: &Sender<Chunk>, progress: &ProgressBar) {
    let scan = log
        .scan(log.local_start_offset()..i64::MAX)
        .depth(Depth::RecordsInPlace);
    let take = |(): &(), chunk: &mut Chunk, event: Event<'_>| match event {
        Event::Batch(batch) => {
            let (header, fate) = (batch.header, batch.fate());
            chunk.entries.extend(batch.records.iter().map(|record| {
                let key = record.key.filter(|_| !header.is_control()).map(Hash::of);
                Entry::new(header, fate, key, &record)
            }));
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
struct Side {
    chunks: Receiver<Chunk>,
    entries: vec::IntoIter<Entry>,
    damage: Vec<Damage>,
    /// The producers whose records have met no marker yet.
    unmarked: HashSet<i64>,
}

impl Side {
    fn new(chunks: Receiver<Chunk>) -> Self {
        Self {
            chunks,
            entries: vec::IntoIter::default(),
            damage: Vec::new(),
            unmarked: HashSet::new(),
        }
    }

    /// All damage below the answer is known by then.
    #[inline]
    fn next_offset(&mut self) -> Option<i64> {
        while self.entries.len() == 0 {
            let chunk = self.chunks.recv().ok()?;
            self.entries = chunk.entries.into_iter();
            self.damage.extend(chunk.damage);
        }
        self.entries.as_slice().first().map(|entry| entry.offset)
    }

    #[inline]
    fn take(&mut self) -> Option<Entry> {
        let entry = self.entries.next()?;
        if entry.fate.is_some() {
            self.unmarked.insert(entry.producer_id);
        }
        self.end_transaction(&entry);
        Some(entry)
    }

    /// Whether `entry` is a marker for records that this side has.
    #[inline]
    fn end_transaction(&mut self, entry: &Entry) -> bool {
        entry.kind == Kind::Control && self.unmarked.remove(&entry.producer_id)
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

/// What the longer of two logs holds beyond the other's end.
#[derive(Default)]
pub struct Tail {
    /// The first offset there that has no record, and no damage to blame.
    pub first_hole: Option<i64>,
    /// Whether a tombstone or a marker may have been there and gone.
    pub is_blind: bool,
    /// Each producer's first marker, as far as none can be missing.
    markers: HashMap<i64, Fate>,
}

impl Tail {
    /// Unless `may_expire`, only superseded and aborted records can have left holes.
    pub fn read(log: &Log, from: i64, may_expire: bool) -> Self {
        let (mut tail, mut next) = (Self::default(), from.max(log.local_start_offset()));
        tail.is_blind = next > from;
        log.scan(next..i64::MAX).depth(Depth::Batches).run(|event| {
            let (offsets, is_whole) = match &event {
                Event::Batch(Batch { header, .. }) => (
                    header.base_offset..header.next_offset(),
                    i64::from(header.count) >= header.span(),
                ),
                Event::Damage(damage) => (damage.lost.clone(), true),
            };
            if offsets.start > next || !is_whole {
                tail.first_hole.get_or_insert(next);
                tail.is_blind |= may_expire;
            }
            next = next.max(offsets.end);
            match event {
                Event::Batch(batch) => tail.note_marker(&batch),
                Event::Damage(damage) => tail.is_blind |= !damage.lost.is_empty(),
            }
            match tail.is_blind && tail.first_hole.is_some() {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        });
        if next < log.log_end_offset() && tail.first_hole.is_none() {
            tail.first_hole = Some(next);
            tail.is_blind |= may_expire;
        }
        tail
    }

    fn note_marker(&mut self, batch: &Batch<'_>) {
        if batch.header.is_control() && !self.is_blind {
            let fate = match batch
                .records
                .iter()
                .find_map(|record| Marker::from_key(record.key?))
            {
                Some(Marker::Commit) => Fate::Committed,
                Some(Marker::Abort) => Fate::Aborted,
                None => return,
            };
            self.markers.entry(batch.header.producer_id).or_insert(fate);
        }
    }

    /// The fate of a record that only the shorter log has.
    pub fn fate_of(&self, entry: &Entry) -> Option<Fate> {
        match (entry.fate?, self.markers.get(&entry.producer_id)) {
            (Fate::Open, Some(&fate)) => Some(fate),
            (Fate::Open, None) if self.is_blind => Some(Fate::Unknown),
            (fate, _) => Some(fate),
        }
    }
}

/// The fate of a record that both logs have, by the one that knows.
pub fn shared_fate([a, b]: [&Entry; 2]) -> Option<Fate> {
    match (a.fate?, b.fate) {
        (Fate::Open, _) | (Fate::Unknown, Some(Fate::Committed | Fate::Aborted)) => b.fate,
        _ => a.fate,
    }
}
