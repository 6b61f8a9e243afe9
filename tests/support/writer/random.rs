//! Seeded random logs.

use std::collections::BTreeSet;
use std::ops::Range;

use fastrand::Rng;

use super::{Batch, Bytes, Codec, EPOCH, IndexStyle, Log, Marker, Message};

/// The seeds for a property test: `0..count`, or as `KAFKAFS_SEEDS=100..5000` says.
pub fn seeds(count: u64) -> Range<u64> {
    let Ok(range) = std::env::var("KAFKAFS_SEEDS") else {
        return 0..count;
    };
    let (first, end) = range.split_once("..").expect("KAFKAFS_SEEDS=FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

/// What a random log holds.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub batches: usize,
    /// Starts in magic 0, then moves to 1 and 2.
    pub legacy: bool,
    pub transactions: bool,
    /// Gaps in and between batches, emptied batches and delete horizons.
    pub compacted: bool,
    /// The log starts after its first segment does.
    pub trimmed: bool,
}

impl Shape {
    /// Magic 2 in every codec, with no gap in the offsets.
    pub const PLAIN: Self = Self {
        batches: 60,
        legacy: false,
        transactions: false,
        compacted: false,
        trimmed: false,
    };

    pub fn random(rng: &mut Rng) -> Self {
        Self {
            batches: rng.usize(20..100),
            legacy: rng.u8(..3) == 0,
            transactions: rng.bool(),
            compacted: rng.u8(..3) == 0,
            trimmed: rng.u8(..3) == 0,
        }
    }
}

impl Log {
    /// `orders-0` in a shape that the seed picks.
    pub fn seeded(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let shape = Shape::random(&mut rng);
        Self::random("orders", 0, shape, &mut rng)
    }

    pub fn random(topic: &str, partition: i32, shape: Shape, rng: &mut Rng) -> Self {
        let first = [0, 0, rng.i64(..).rem_euclid(5000), 1 << 40][rng.usize(..4)];
        let mut log = Self::new(topic, partition).roll_at(first);
        log.index_interval = [0, 200, 600, 4096][rng.usize(..4)];
        log.index_style = match rng.u8(..4) {
            0 => IndexStyle::Follower(rng.usize(2..6)),
            1 => IndexStyle::FirstOffset,
            _ => IndexStyle::Leader,
        };
        let mut source = Source {
            rng,
            shape,
            clock: EPOCH,
            leader_epoch: 0,
            open: BTreeSet::new(),
        };
        for number in 0..shape.batches {
            if source.one_in(15) {
                log = log.roll();
            }
            let magic = if shape.legacy { (number / 6).min(2) } else { 2 };
            log.push(source.batch(log.end_offset(), magic as u8));
        }
        if source.one_in(5) {
            log = log.roll();
        }
        if shape.compacted {
            log.first_dirty_offset = log.segments.last().map(|active| active.base_offset);
        }
        if shape.trimmed {
            // A broker deletes the segments that lie wholly below the log start.
            let second = log.segments.get(1).map(|segment| segment.base_offset);
            log.checkpointed_start = Some(rng.i64(first..second.unwrap_or(log.end_offset())));
        }
        log
    }
}

struct Source<'a> {
    rng: &'a mut Rng,
    shape: Shape,
    clock: i64,
    leader_epoch: i32,
    /// Producers in a transaction.
    open: BTreeSet<i64>,
}

impl Source<'_> {
    fn one_in(&mut self, n: u32) -> bool {
        self.rng.u32(..n) == 0
    }

    fn batch(&mut self, mut offset: i64, magic: u8) -> Batch {
        if self.shape.compacted && self.one_in(4) {
            offset += self.rng.i64(1..40);
        }
        if self.one_in(20) {
            self.leader_epoch += self.rng.i32(1..3);
        }
        let batch = match magic == 2 && self.shape.transactions && !self.one_in(3) {
            true => self.transactional(offset),
            false => self.data(offset, magic),
        };
        self.clean(batch).leader_epoch(self.leader_epoch)
    }

    fn transactional(&mut self, offset: i64) -> Batch {
        let producer = self.rng.i64(1000..1003);
        let odds = if self.open.contains(&producer) { 2 } else { 12 };
        if !self.one_in(odds) {
            self.open.insert(producer);
            return self.data(offset, 2).in_transaction(producer);
        }
        let outcome = [Marker::Abort, Marker::Commit][self.rng.usize(..2)];
        let mut marker = Batch::marker(offset, producer, outcome);
        marker.messages[0].timestamp = self.clock;
        let had_data = self.open.remove(&producer);
        match self.shape.compacted && !had_data && self.rng.bool() {
            true => marker.emptied(),
            false => marker,
        }
    }

    fn data(&mut self, offset: i64, magic: u8) -> Batch {
        let codecs = Codec::for_magic(magic);
        let codec = match self.one_in(3) {
            true => Codec::None,
            false => codecs[self.rng.usize(..codecs.len())],
        };
        let count = match magic < 2 && codec == Codec::None {
            true => 1,
            false => self.rng.i64(1..8),
        };
        let messages = (offset..offset + count).map(|offset| self.message(offset, magic));
        let mut batch = Batch::new(messages).magic(magic).codec(codec);
        batch.log_append_time = (magic > 0 && self.one_in(10)).then_some(self.clock);
        batch
    }

    fn clean(&mut self, mut batch: Batch) -> Batch {
        if !self.shape.compacted || batch.control || self.rng.bool() {
            return batch;
        }
        if batch.magic == 2 && self.one_in(5) && !batch.transactional {
            return batch.producer(7, 0, 0).emptied();
        }
        let spared = self.rng.i64(batch.base_offset..=batch.last_offset);
        batch = batch.retain(|message| message.offset == spared || self.rng.bool());
        if batch.magic == 2 && batch.messages.iter().any(|m| m.value.is_none()) {
            batch.delete_horizon = Some(self.clock + 86_400_000);
        }
        batch
    }

    fn message(&mut self, offset: i64, magic: u8) -> Message {
        // Producers' clocks differ, so times rise only on the whole.
        self.clock += self.rng.i64(0..400);
        let skew = match self.rng.u8(..40) {
            0 => self.rng.i64(-60_000..20_000),
            1..10 => self.rng.i64(-900..900),
            _ => 0,
        };
        let mut message = Message::at(offset).time(self.clock + skew);
        let key = format!("user-{}", self.rng.u8(..20));
        message.key = self.bytes(key);
        let padding = "lorem ipsum ".repeat(self.rng.usize(..8));
        message.value = self.bytes(format!("value-{offset} {padding}"));
        while magic == 2 && self.one_in(4) {
            let name = ["trace", "origin", "", "clé"][self.rng.usize(..4)];
            let value = self.bytes(format!("h{offset}"));
            message.headers.push((name.to_owned(), value));
        }
        message
    }

    /// Mostly `usual`; at times null, empty or binary.
    fn bytes(&mut self, usual: String) -> Bytes {
        match self.rng.u8(..16) {
            0 => None,
            1 => Some(Vec::new()),
            2 => Some((0..self.rng.u8(1..60)).map(|_| self.rng.u8(..)).collect()),
            _ => Some(usual.into()),
        }
    }
}
