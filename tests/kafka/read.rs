//! `cat`, `ls` and the mount give what a real consumer gets from a freshly written directory.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use fastrand::Rng;
use flate2::read::GzDecoder;

use crate::oracle::{self, Broker, Message, Offsets, Producer, Settings, Setup};
use crate::support::files::{Scratch, names, testdata};
use crate::support::records::{assert_records, offsets};
use crate::support::run::run;
use crate::support::writer::{Fate, Record, TimestampType};

const CODECS: [&str; 5] = ["none", "gzip", "snappy", "lz4", "zstd"];
const SMALL_SEGMENTS: [(&str, &str); 2] = [
    ("internal.segment.bytes", "8192"),
    ("index.interval.bytes", "512"),
];
const ISOLATIONS: [&str; 2] = ["read_uncommitted", "read_committed"];
const NO_CLEANER: Settings = &[("log.cleaner.enable", "false")];
/// A header in which a transactional record says how its producer will end the transaction.
pub const FATE: &str = "fate";

#[test]
#[ignore = "needs Java and Maven"]
fn a_stopped_broker() {
    let dir = Scratch::empty();
    let kafka = Setup::fresh(&[&dir]).start();
    Workload::run(&kafka, 1);
    let truth = Truth::of(&kafka);
    kafka.stop();

    let listed = listed_partitions(&[&dir]);
    for (name, partition) in &truth.0 {
        let end = partition.offsets.log_end_offset;
        assert_eq!(listed[name]["high_watermark"], end, "{name:?}");
    }
    truth.check(&[&dir]);
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_killed_broker_with_preallocated_segments() {
    let dir = Scratch::empty();
    let settings = [
        ("log.preallocate", "true"),
        ("log.index.size.max.bytes", "4096"),
        ("log.segment.bytes", "1048576"),
        ("offsets.topic.segment.bytes", "1048576"),
        ("transaction.state.log.segment.bytes", "1048576"),
    ];
    let kafka = Setup::fresh(&[&dir]).with(&settings).start();
    Workload::run(&kafka, 2);
    kafka.kill();
    assert!(!dir.join(".kafka_cleanshutdown").exists());

    // The checkpoints are stale, so the truth is what a broker recovers from these very files.
    let copy = Scratch::copy_of(&dir);
    let kafka = Setup::existing(&[&copy]).with(NO_CLEANER).start();
    let truth = Truth::of(&kafka);
    kafka.kill();
    truth.check(&[&dir]);
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_broker_with_two_disks() {
    let volume = Scratch::empty();
    let disks = [volume.join("disk-a"), volume.join("disk-b")];
    let kafka = Setup::fresh(&disks).start();
    Workload::run(&kafka, 3);

    let from = usize::from(disks[1].join("transactions-0").exists());
    kafka.move_replica("transactions", 0, &disks[1 - from]);
    kafka.wait_until("the replica has moved", || {
        disks[1 - from].join("transactions-0").exists()
    });
    let truth = Truth::of(&kafka);
    kafka.stop();

    for disk in &disks {
        assert!(names(disk).iter().any(|name| name.starts_with("codecs-")));
    }
    truth.check_cat(&[&volume]);
    truth.check(&[&disks[0], &disks[1]]);
}

#[test]
#[ignore = "needs Java and Maven"]
fn two_brokers_of_which_one_fell_behind() {
    let [a, b] = [Scratch::empty(), Scratch::empty()];
    let first = Setup::fresh(&[&a]).start();
    let mut workload = Workload::run(&first, 4);
    let second = Setup::joining(&first, 2, &[&b]).start();
    // A follower appends many batches at once, which gives it other segments and indexes.
    first.reassign("codecs", 1, &[2]);
    first.reassign("transactions", 0, &[2]);
    first.reassign("trimmed", 0, &[2]);
    first.reassign("codecs", 2, &[1, 2]);
    first.reassign("codecs", 3, &[2, 1]);
    let mut truth = Truth::of(&first);

    second.stop();
    let producer = first.producer(&[]);
    for partition in [2, 3] {
        workload.send(&producer, "codecs", partition, None);
        truth.ask(&first, first.offsets("codecs", partition));
    }
    first.stop();

    truth.check_cat(&[&a, &b]);
    let cat = run("cat").arg(&b).arg(&a).words("-t codecs -p 3");
    cat.exits(0).says("codecs-3");
    truth.check(&[&b, &a]);
}

/// Every test that runs without Java trusts these answers.
#[test]
#[ignore = "needs Java and Maven"]
fn a_broker_started_on_the_test_data_gives_the_recorded_answers() {
    let copy = Scratch::copy_of(testdata("broker"));
    let kafka = Setup::existing(&[&copy]).start();
    let truth = Truth::of(&kafka);
    let consumed = truth.0.values().flat_map(|partition| &partition.records);

    let answers = File::open(testdata("answers/broker/records.jsonl.gz")).unwrap();
    let recorded: Vec<oracle::Record> = BufReader::new(GzDecoder::new(answers))
        .lines()
        .map(|line| serde_json::from_str(&line.unwrap()).unwrap())
        .collect();
    assert!(consumed.eq(&recorded));
}

/// Seeded random records in every kind of topic.
struct Workload {
    rng: Rng,
    time: i64,
}

impl Workload {
    fn run(kafka: &Broker, seed: u64) -> Self {
        let mut workload = Self {
            rng: Rng::with_seed(seed),
            time: 1_700_000_000_000,
        };
        workload.codecs(kafka);
        workload.compacted(kafka);
        workload.transactions(kafka);
        workload
    }

    fn codecs(&mut self, kafka: &Broker) {
        let [size, interval] = SMALL_SEGMENTS;
        let append_time = ("message.timestamp.type", "LogAppendTime");
        let topics = ["codecs", "append-time", "trimmed"];
        kafka.create_topic(topics[0], CODECS.len(), &SMALL_SEGMENTS);
        kafka.create_topic(topics[1], CODECS.len(), &[size, interval, append_time]);
        kafka.create_topic(topics[2], CODECS.len(), &SMALL_SEGMENTS);
        kafka.create_topic("empty", 1, &[]);
        for (partition, codec) in (0..).zip(CODECS) {
            let producer = kafka.producer(&[("compression.type", codec)]);
            for topic in topics.repeat(30) {
                self.send(&producer, topic, partition, None);
            }
            let end = kafka.offsets("trimmed", partition).log_end_offset;
            kafka.delete_records("trimmed", partition, self.rng.i64(1..end));
        }
    }

    fn compacted(&mut self, kafka: &Broker) {
        kafka.create_topic("compacted", 1, &SMALL_SEGMENTS);
        let producer = kafka.producer(&[("compression.type", "lz4")]);
        for _ in 0..100 {
            let mut batch = self.batch();
            for record in &mut batch {
                record.key = Some(vec![self.rng.u8(..100)]);
            }
            producer.send("compacted", 0, &batch);
        }
        // Compacted only now, so that one round of the cleaner is all that there will be.
        kafka.set_topic_config("compacted", &[("cleanup.policy", "compact")]);
        kafka.await_cleaner("compacted", 0, 1);
    }

    /// Three producers take turns, and the first leaves its last transaction open.
    fn transactions(&mut self, kafka: &Broker) {
        kafka.create_topic("transactions", 2, &SMALL_SEGMENTS);
        let producers = ["none", "snappy", "zstd"].map(|codec| {
            kafka.producer(&[("transactional.id", codec), ("compression.type", codec)])
        });
        let plain = kafka.producer(&[]);
        for round in 0..12 {
            let mut fates = [(); 3].map(|()| ["committed", "aborted"][self.rng.usize(..2)]);
            if round == 11 {
                fates[0] = "open";
            }
            producers.iter().for_each(Producer::begin);
            for _ in 0..2 {
                for (producer, fate) in producers.iter().zip(fates) {
                    self.send(producer, "transactions", 0, Some(fate));
                }
                self.send(&plain, "transactions", 0, None);
            }
            self.send(&producers[1], "transactions", 1, Some(fates[1]));
            for (producer, fate) in producers.iter().zip(fates) {
                match fate {
                    "committed" => producer.commit(),
                    "aborted" => producer.abort(),
                    _ => {}
                }
            }
        }
        kafka.await_markers();
    }

    fn send(&mut self, producer: &Producer, topic: &str, partition: i32, fate: Option<&str>) {
        let label = |record: Message| match fate {
            Some(fate) => record.header(FATE, Some(fate.as_bytes())),
            None => record,
        };
        let batch: Vec<_> = self.batch().into_iter().map(label).collect();
        producer.send(topic, partition, &batch);
    }

    /// Timestamps rise on the whole, but often step back.
    fn batch(&mut self) -> Vec<Message> {
        let count = self.rng.usize(1..12);
        let record = |_| {
            self.time += self.rng.i64(-2000..3000);
            let mut record = Message::default().at(self.time);
            (record.key, record.value) = (self.bytes(12), self.bytes(300));
            for _ in 0..self.rng.usize(..3) {
                record = record.header("tag", self.bytes(8).as_deref());
            }
            record
        };
        (0..count).map(record).collect()
    }

    fn bytes(&mut self, longest: usize) -> Option<Vec<u8>> {
        let length = self.rng.usize(..=longest);
        match self.rng.u8(..10) {
            0 => None,
            1 => Some(Vec::new()),
            2..5 => Some((0..length).map(|_| self.rng.u8(..)).collect()),
            _ => Some((0..length).map(|_| self.rng.u8(b'a'..=b'e')).collect()),
        }
    }
}

/// What Kafka's clients say, by topic and partition.
#[derive(Default)]
pub struct Truth(BTreeMap<(String, i32), Partition>);

struct Partition {
    offsets: Offsets,
    records: Vec<oracle::Record>,
    /// Times, each with the broker's offset for it.
    seeks: Vec<(i64, Option<i64>)>,
}

impl Truth {
    pub fn of(kafka: &Broker) -> Self {
        let mut truth = Self::default();
        for offsets in kafka.partitions() {
            truth.ask(kafka, offsets);
        }
        truth
    }

    fn ask(&mut self, kafka: &Broker, offsets: Offsets) {
        let (topic, number) = (offsets.topic.clone(), offsets.partition);
        let records = kafka.records(&topic, number);
        let timestamps = records.iter().map(|record| record.timestamp);
        let samples = timestamps.clone().step_by(40).chain(timestamps.max());
        let times: Vec<_> = samples.flat_map(|time| [time, time + 1]).collect();
        let answers = kafka.offsets_for_times(&topic, number, &times);
        let seeks = times.into_iter().zip(answers).collect();
        self.0.insert(
            (topic, number),
            Partition {
                offsets,
                records,
                seeks,
            },
        );
    }

    pub fn check(&self, dirs: &[&Path]) {
        self.check_cat(dirs);
        self.check_ls(dirs);
        for partition in self.0.values() {
            partition.check_seeks(dirs);
        }
        for isolation in ISOLATIONS {
            self.check_mount(dirs, isolation);
        }
    }

    fn check_cat(&self, dirs: &[&Path]) {
        for isolation in ISOLATIONS {
            let got = run("cat").args(dirs).args(["--isolation", isolation]);
            let want: Vec<_> = self.0.values().flat_map(|p| p.visible(isolation)).collect();
            assert_records(&got.records(0), &want, isolation);
        }
    }

    fn check_ls(&self, dirs: &[&Path]) {
        let listed = listed_partitions(dirs);
        assert_eq!(Vec::from_iter(listed.keys()), Vec::from_iter(self.0.keys()));
        for (name, Partition { offsets, .. }) in &self.0 {
            let row = &listed[name];
            assert_eq!(row["log_start_offset"], offsets.log_start_offset, "{row}");
            assert_eq!(row["log_end_offset"], offsets.log_end_offset, "{row}");
        }
    }

    fn check_mount(&self, dirs: &[&Path], isolation: &str) {
        let command = run("mount").args(["--isolation", isolation]).args(dirs);
        let Some(mount) = command.mounted() else {
            return;
        };
        for ((topic, number), partition) in &self.0 {
            let want = partition.visible(isolation);
            let listing: Vec<_> = offsets(&want).iter().map(i64::to_string).collect();
            let folder = mount.join(format!("{topic}/{number}"));
            assert_eq!(names(&folder), listing, "{topic}/{number}, {isolation}");

            for record in want {
                let path = mount.join(record.path());
                let value = record.value.unwrap_or_default();
                let time = UNIX_EPOCH + Duration::from_millis(record.timestamp as u64);
                let stat = path.metadata().unwrap();
                assert_eq!(
                    (
                        fs::read(&path).unwrap(),
                        stat.len(),
                        stat.modified().unwrap()
                    ),
                    (value.clone(), value.len() as u64, time),
                    "{}",
                    path.display()
                );
            }
        }
        mount.stop();
    }
}

impl Partition {
    fn visible(&self, isolation: &str) -> Vec<Record> {
        let shown = |record: &&oracle::Record| record.committed || isolation != "read_committed";
        self.records.iter().filter(shown).map(expected).collect()
    }

    fn check_seeks(&self, dirs: &[&Path]) {
        let Offsets {
            topic, partition, ..
        } = &self.offsets;
        for &(time, answer) in &self.seeks {
            // The broker may name a marker, or give up after one segment. We go on to the data.
            let named = self.records.iter().find(|r| Some(r.offset) == answer);
            let want = named.or_else(|| self.records.iter().find(|r| r.timestamp >= time));
            let flags = format!("-t {topic} -p {partition} -o s@{time} -c 1");
            let got = run("cat").args(dirs).words(&flags).records(0);
            assert_records(&got, &Vec::from_iter(want.map(expected)), &flags);
        }
    }
}

fn expected(record: &oracle::Record) -> Record {
    let fate = record.headers.iter().find(|header| header.key == FATE);
    Record {
        topic: record.topic.clone(),
        partition: record.partition,
        offset: record.offset,
        timestamp: record.timestamp,
        timestamp_type: match record.timestamp_type.as_str() {
            "log_append" => TimestampType::LogAppend,
            _ => TimestampType::Create,
        },
        key: record.key.clone(),
        value: record.value.clone(),
        headers: record
            .headers
            .iter()
            .map(|h| (h.key.clone(), h.value.clone()))
            .collect(),
        txn: fate.map(|header| match header.value.as_deref().unwrap() {
            b"committed" => Fate::Committed,
            b"aborted" => Fate::Aborted,
            _ => Fate::Open,
        }),
    }
}

/// The rows of `ls`, without the internal topics.
fn listed_partitions(dirs: &[&Path]) -> BTreeMap<(String, i32), serde_json::Value> {
    let report = run("ls").args(dirs).report(0);
    let mut rows = BTreeMap::new();
    for row in report["partitions"].as_array().unwrap() {
        let topic = row["topic"].as_str().unwrap();
        if !topic.starts_with("__") {
            let name = (topic.to_owned(), row["partition"].as_i64().unwrap() as i32);
            assert_eq!(rows.insert(name, row.clone()), None, "listed twice");
        }
    }
    rows
}
