//! One topic's random writes.

use std::time::{SystemTime, UNIX_EPOCH};

use fastrand::Rng;

use crate::oracle::{Broker, Message, Producer};

const HOUR_MS: i64 = 3_600_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Tombstones and markers stay.
    Keeping,
    /// They go at the second pass.
    Purging,
    /// As `Keeping`, but the last round is too young to clean.
    Lagging,
    /// As `Purging`, and the log start moves.
    Trimmed,
    /// Not compacted.
    Plain,
}

pub struct Workload<'a> {
    pub name: String,
    pub kind: Kind,
    kafka: &'a Broker,
    rng: Rng,
    plain: Producer<'a>,
    /// Each with whether it is in a transaction, which may outlast a round.
    transactional: [(Producer<'a>, bool); 2],
}

impl<'a> Workload<'a> {
    pub fn new(kafka: &'a Broker, seed: u64) -> Self {
        let (name, mut rng) = (format!("seed{seed}"), Rng::with_seed(seed));
        let kind = [
            Kind::Keeping,
            Kind::Purging,
            Kind::Lagging,
            Kind::Trimmed,
            Kind::Plain,
        ][seed as usize % 5];
        let (policy, retention, lag) = match kind {
            Kind::Keeping => ("compact", "86400000", "0"),
            Kind::Purging => ("compact", "1", "0"),
            Kind::Lagging => ("compact", "86400000", "3600000"),
            Kind::Trimmed => ("compact,delete", "1", "0"),
            Kind::Plain => ("delete", "86400000", "0"),
        };
        let settings = [
            ("cleanup.policy", policy),
            ("delete.retention.ms", retention),
            ("min.compaction.lag.ms", lag),
            ("min.cleanable.dirty.ratio", "1"),
            ("internal.segment.bytes", "1024"),
        ];
        kafka.create_topic(&name, 1, &settings);
        let transactional = [0, 1].map(|number| {
            let codec = rng
                .choice(["none", "gzip", "snappy", "lz4", "zstd"])
                .unwrap();
            let id = format!("{name}-{number}");
            (
                kafka.producer(&[
                    ("transactional.id", &id),
                    ("compression.type", codec),
                    ("retry.backoff.ms", "5"),
                ]),
                false,
            )
        });
        Self {
            name,
            kind,
            kafka,
            rng,
            plain: kafka.producer(&[]),
            transactional,
        }
    }

    /// Whether nothing can come and go between two copies.
    pub fn keeps_tombstones(&self) -> bool {
        !matches!(self.kind, Kind::Purging | Kind::Trimmed)
    }

    pub fn write(&mut self, round: usize) {
        for step in 0..40 {
            let batch: Vec<_> = (0..self.rng.usize(1..6))
                .map(|_| self.message(round))
                .collect();
            // Each round starts by ending what the last one left open.
            let choice = if step < 2 { step } else { self.rng.usize(..5) };
            let Some((producer, is_open)) = self.transactional.get_mut(choice) else {
                self.plain.send(&self.name, 0, &batch);
                continue;
            };
            if !*is_open {
                producer.begin();
            }
            producer.send(&self.name, 0, &batch);
            *is_open = step >= 2 && self.rng.u8(..3) == 0;
            match (*is_open, self.rng.u8(..3)) {
                (true, _) => {}
                (false, 0) => producer.abort(),
                (false, _) => producer.commit(),
            }
        }
        if self.kind == Kind::Trimmed && round > 0 {
            let start = self.kafka.offsets(&self.name, 0).log_start_offset;
            self.kafka
                .delete_records(&self.name, 0, start + self.rng.i64(40..70));
        }
    }

    fn message(&mut self, round: usize) -> Message {
        // A few keys are hot, and many are seldom written twice.
        let spread = if self.rng.bool() { 12 } else { 200 };
        let key = format!("key-{}", self.rng.u32(..spread));
        let message = match self.rng.u8(..10) {
            0 | 1 => Message::tombstone(key),
            2 => Message::new(key, ""),
            3 => Message::new(key, "plain").header("trace", Some(b"1")),
            _ => Message::new(key, format!("value-{:016x}", self.rng.u64(..))),
        };
        let now = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap()
            .as_millis() as i64;
        message.at(if round < 2 { now - 2 * HOUR_MS } else { now })
    }
}
