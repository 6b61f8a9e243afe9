//! The directories that a real broker writes for the trial, and which of their batches a fault spares.

use std::fs;
use std::ops::Range;
use std::path::Path;

use serde_json::Value;

use crate::oracle::{Broker, LoadedLog, Message, Setup};
use crate::support::files::{Scratch, files_ending, names};

pub const METADATA_LOG: &str = "__cluster_metadata-0";
pub const RETENTION_MS: &str = "604800000";
const DELETED_BELOW: i64 = 22;

pub struct Original {
    pub dir: Scratch,
    /// See [`Broker::topics`].
    pub topics: Vec<Value>,
}

/// A data batch, and where it lies.
pub struct Batch {
    segment: i64,
    end_position: usize,
    offsets: Vec<i64>,
}

impl Batch {
    pub fn records_out_of_reach(&self, log: Option<&LoadedLog>) -> u64 {
        let kept = log.filter(|log| log.segments.get(&self.segment) >= Some(&self.end_position));
        let reach = kept.map_or(0..0, |log| log.start..log.end);
        self.offsets
            .iter()
            .filter(|offset| !reach.contains(offset))
            .count() as u64
    }
}

impl Original {
    /// The broker is restarted half-way, so that several segments lie past the recovery points.
    pub fn after_clean_and_unclean_stop() -> [Self; 2] {
        let dir = Scratch::empty();
        let setup = Setup::fresh(&[&dir]).with(&[
            ("log.index.size.max.bytes", "2400"),
            ("log.segment.delete.delay.ms", "86400000"),
            ("metadata.log.max.record.bytes.between.snapshots", "4000"),
            ("offsets.topic.num.partitions", "1"),
            ("transaction.state.log.num.partitions", "1"),
        ]);
        let mut kafka = setup.start();
        let small = [
            ("internal.segment.bytes", "2000"),
            ("index.interval.bytes", "250"),
        ];
        for (topic, setting) in [
            ("plain", None),
            ("idempotent", None),
            ("transactional", None),
            ("trimmed", None),
            ("deleted", None),
            ("compacted", Some(("cleanup.policy", "compact"))),
            ("capped", Some(("retention.bytes", "7000"))),
        ] {
            kafka.create_topic(topic, 1, &Vec::from_iter(small.into_iter().chain(setting)));
        }
        write(&kafka, 0..14);
        kafka.await_cleaner("compacted", 0, 1);
        // From here on the cleaner would take records that no fault has cost.
        kafka.set_topic_config("compacted", &[("min.compaction.lag.ms", RETENTION_MS)]);
        kafka.delete_records("trimmed", 0, DELETED_BELOW);
        kafka.commit_offset("readers", "plain", 0, 7);
        kafka = kafka.stop().start();
        write(&kafka, 14..32);
        kafka.delete_topic("deleted");
        kafka.wait_until("the folder is renamed", || !dir.join("deleted-0").exists());
        let open = kafka.producer(&[
            ("transactional.id", "open"),
            ("transaction.timeout.ms", "2000000000"),
        ]);
        open.begin();
        open.send("transactional", 0, &[Message::keyless("open")]);
        write(&kafka, 32..35);
        let topics = kafka.topics();
        let setup = kafka.kill();
        let unclean = Self {
            dir: Scratch::copy_of(&dir),
            topics: topics.clone(),
        };
        setup.start().stop();
        [Self { dir, topics }, unclean]
    }

    /// Every partition directory but the metadata log's.
    pub fn folders(&self) -> Vec<String> {
        let mut folders = names(&self.dir);
        folders.retain(|name| name != METADATA_LOG && self.dir.join(name).is_dir());
        folders.sort();
        folders
    }

    /// The partition's visible batches that are still whole, and in their place, in `harmed`.
    pub fn intact(&self, partition: &str, harmed: &Path) -> Vec<Batch> {
        let start = if partition == "trimmed-0" {
            DELETED_BELOW
        } else {
            0
        };
        let mut batches = Vec::new();
        for file in files_ending(&self.dir.join(partition), ".log") {
            let before = fs::read(&file).unwrap();
            let after = fs::read(harmed.join(partition).join(file.file_name().unwrap()))
                .unwrap_or_default();
            let mut position = 0;
            while position < before.len() {
                let end_position = position + 12 + number(&before[position..], 8..12) as usize;
                let batch = &before[position..end_position];
                // The leader epoch is no part of a record.
                let is_same = |now: &[u8]| now[..12] == batch[..12] && now[16..] == batch[16..];
                let is_data = batch[22] & 0x20 == 0;
                if is_data && after.get(position..end_position).is_some_and(is_same) {
                    // The cleaner has kept the last records of a batch, or none.
                    let end = number(batch, 0..8) + number(batch, 23..27) + 1;
                    batches.push(Batch {
                        segment: file.file_stem().unwrap().to_str().unwrap().parse().unwrap(),
                        end_position,
                        offsets: Vec::from_iter((end - number(batch, 57..61)).max(start)..end),
                    });
                }
                position = end_position;
            }
        }
        batches
    }
}

fn number(bytes: &[u8], field: Range<usize>) -> i64 {
    bytes[field]
        .iter()
        .fold(0, |number, &byte| number << 8 | i64::from(byte))
}

fn write(kafka: &Broker, rounds: Range<usize>) {
    let plain = kafka.producer(&[("enable.idempotence", "false")]);
    let idempotent = kafka.producer(&[("compression.type", "lz4")]);
    let transactional = kafka.producer(&[("transactional.id", "shop")]);
    for round in rounds {
        let record = |n: usize| {
            Message::new(
                format!("key-{}", (round * 3 + n) % 20),
                format!("value {round} {n} of a round"),
            )
        };
        let records = [0, 1, 2].map(record);
        for topic in ["plain", "trimmed", "compacted", "capped"] {
            plain.send(topic, 0, &records);
        }
        if round < 32 {
            plain.send("deleted", 0, &records);
        }
        idempotent.send("idempotent", 0, &records);
        transactional.begin();
        transactional.send("transactional", 0, &records);
        match round % 3 {
            0 => transactional.abort(),
            _ => transactional.commit(),
        }
    }
    kafka.await_markers();
}
