//! The audits against the real cleaner: they predict it, never accuse it, and catch tampering.

mod tamper;
mod workload;

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::oracle::{Broker, Record, Setup};
use crate::support::files::{Scratch, files_ending, names};
use crate::support::run::run;
use crate::support::writer::{self, Batch, Codec, Log, seeds};
use workload::{Kind, Workload};

const ROUNDS: usize = 3;

/// The broker's directory at one moment, and what a consumer got from each topic then.
struct Backup {
    dir: Scratch,
    records: Vec<Vec<Record>>,
}

impl Backup {
    /// The cleaner must be at rest.
    fn take(kafka: &Broker, dir: &Path, topics: &[Workload<'_>]) -> Self {
        let records = topics
            .iter()
            .map(|topic| kafka.records(&topic.name, 0))
            .collect();
        for topic in topics {
            await_files(kafka, dir, &topic.name);
        }
        await_metadata_clock(kafka, dir);
        loop {
            // It fails if a file, such as a checkpoint's temporary one, is renamed under it.
            let copy = Scratch::empty();
            let copied = Command::new("cp")
                .arg("-r")
                .arg(dir.join("."))
                .arg(&*copy)
                .env("LC_ALL", "C")
                .output()
                .unwrap();
            if copied.status.success() {
                return Self { dir: copy, records };
            }
            assert!(
                String::from_utf8_lossy(&copied.stderr).contains("No such file"),
                "{copied:?}"
            );
        }
    }
}

/// Waits until the checkpoints and the segments on disk show the offsets that a client sees.
fn await_files(kafka: &Broker, dir: &Path, topic: &str) {
    let offsets = kafka.offsets(topic, 0);
    let (start, end) = (offsets.log_start_offset, offsets.log_end_offset);
    kafka.wait_until(&format!("{topic} spans {start}..{end} on disk"), || {
        let files = names(&dir.join(format!("{topic}-0")));
        let bases = files
            .iter()
            .filter_map(|name| name.strip_suffix(".log")?.parse::<i64>().ok());
        // Kafka checkpoints a log start only if it lies inside a segment.
        let has_start = match Vec::from_iter(bases.filter(|&base| base <= start))[..] {
            [base] => base == start || kafka.checkpoint("log-start", topic, 0) == Some(start),
            _ => false,
        };
        has_start && kafka.checkpoint("replication", topic, 0) == Some(end)
    });
}

/// A copy is dated by the end of its metadata log. Waits until that date is later than this call.
fn await_metadata_clock(kafka: &Broker, dir: &Path) {
    let size = || -> u64 {
        let segments = files_ending(&dir.join("__cluster_metadata-0"), ".log");
        segments.iter().map(|p| p.metadata().unwrap().len()).sum()
    };
    // The first new record may have been stamped before the call.
    for _ in 0..2 {
        let before = size();
        kafka.wait_until("the metadata log grows", || size() > before);
    }
}

fn row<'a>(report: &'a Value, topic: &str) -> &'a Value {
    let mut rows = report["partitions"].as_array().unwrap().iter();
    rows.find(|row| row["topic"] == topic).unwrap()
}

#[test]
#[ignore = "needs Java and Maven"]
fn random_workloads() {
    let dir = Scratch::empty();
    let settings = [
        // Room for 17 keys, so that a round of cleaning takes many passes, some ending inside a batch.
        ("log.cleaner.io.buffer.load.factor", "0.0001"),
        ("replica.high.watermark.checkpoint.interval.ms", "100"),
        ("log.flush.start.offset.checkpoint.interval.ms", "100"),
        ("log.index.size.max.bytes", "4096"),
        ("log.segment.delete.delay.ms", "3600000"),
    ];
    let kafka = Setup::fresh(&[&*dir]).with(&settings).start();
    let mut topics: Vec<_> = seeds(5).map(|seed| Workload::new(&kafka, seed)).collect();
    let mut backups = Vec::new();
    for round in 0..ROUNDS {
        topics.iter_mut().for_each(|topic| topic.write(round));
        kafka.await_markers();
        let dirty = Backup::take(&kafka, &dir, &topics);
        let forecast = run("compaction").arg(&*dirty.dir).arg("--strict").report(0);
        clean(&kafka, &topics, &forecast);
        let cleaned = Backup::take(&kafka, &dir, &topics);
        for (index, topic) in topics
            .iter()
            .enumerate()
            .filter(|(_, topic)| topic.kind != Kind::Plain)
        {
            let (row, name) = (row(&forecast, &topic.name), &topic.name);
            if let Some(reach) = reach(row) {
                assert_eq!(
                    kafka.first_dirty_offset(name, 0),
                    Some(reach),
                    "{name} in round {round}"
                );
            }
            if topic.keeps_tombstones() {
                assert_eq!(
                    row["reclaimable_records"],
                    dirty.records[index].len() - cleaned.records[index].len(),
                    "{name}"
                );
            }
        }
        backups.extend([dirty, cleaned]);
    }
    let topics: Vec<_> = topics
        .into_iter()
        .map(|topic| (topic.name.clone(), topic.kind, topic.keeps_tombstones()))
        .collect();
    kafka.kill();

    let (mut reasons, mut tamperings) = (HashSet::new(), HashSet::new());
    for later in 1..backups.len() {
        for earlier in 0..later {
            let pair = [&backups[earlier], &backups[later]];
            let has_writes = earlier / 2 != later / 2;
            let audit = run("compaction")
                .arg(&*pair[1].dir)
                .arg("--before")
                .arg(&*pair[0].dir)
                .report(0);
            let diff = run("diff").arg(&*pair[0].dir).arg(&*pair[1].dir).report(1);
            for (index, (name, kind, keeps_tombstones)) in topics.iter().enumerate() {
                let (what, is_provable) = (
                    format!("{name}, copies {earlier} and {later}"),
                    *keeps_tombstones || !has_writes,
                );
                let records = pair.map(|backup| &backup.records[index][..]);
                reasons.extend(check_account(
                    row(&audit, name),
                    records,
                    is_provable,
                    &what,
                ));
                assert_eq!(
                    row(&diff, name)["verdict"],
                    if has_writes { "a_behind" } else { "same" },
                    "{what}: {}",
                    row(&diff, name)
                );
                if later == backups.len() - 1 && [1, later - 1].contains(&earlier) {
                    let scene = tamper::Scene {
                        dirs: pair.map(|backup| &*backup.dir),
                        records,
                        topic: name,
                        kind: *kind,
                        is_provable,
                        has_writes,
                    };
                    tamperings.extend(scene.try_all(&mut fastrand::Rng::with_seed(index as u64)));
                }
            }
        }
    }
    for reason in [
        "superseded",
        "tombstone_expired",
        "aborted",
        "below_log_start",
    ] {
        assert!(
            reasons.contains(reason),
            "no record was removed as {reason}"
        );
    }
    assert_eq!(
        tamperings.len(),
        tamper::ALL.len(),
        "only {tamperings:?} were tried"
    );
}

/// Where the audit expects the cleaner's checkpoint to end up, if there is anything to clean.
fn reach(row: &Value) -> Option<i64> {
    let dirty = &row["ranges"][1];
    dirty["end_offset"]
        .as_i64()
        .filter(|&end| dirty["start_offset"] != end)
}

/// Lets the cleaner run as far as the forecast says, and stops it again.
fn clean(kafka: &Broker, topics: &[Workload<'_>], forecast: &Value) {
    let compacted = || {
        topics
            .iter()
            .filter(|topic| topic.kind != Kind::Plain)
            .map(|topic| &topic.name)
    };
    compacted()
        .for_each(|name| kafka.set_topic_config(name, &[("min.cleanable.dirty.ratio", "0")]));
    for name in compacted() {
        if let Some(reach) = reach(row(forecast, name)) {
            kafka.await_cleaner(name, 0, reach);
        }
    }
    compacted()
        .for_each(|name| kafka.set_topic_config(name, &[("min.cleanable.dirty.ratio", "1")]));
}

/// Holds a row against the consumer's records, and returns the reasons for removal that it gives.
fn check_account(
    row: &Value,
    [before, after]: [&[Record]; 2],
    is_provable: bool,
    what: &str,
) -> Vec<String> {
    let doubts = if is_provable {
        &[][..]
    } else {
        &["unseen-writes"]
    };
    let is_allowed = |reason: &Value| doubts.contains(&reason.as_str().unwrap());
    assert!(
        row["reasons"].as_array().unwrap().iter().all(is_allowed),
        "{what}: {row}"
    );
    assert!(
        row["verdict"] == "ok" || (!is_provable && row["verdict"] == "unprovable"),
        "{what}: {row}"
    );
    let offsets: HashSet<_> = after.iter().map(|record| record.offset).collect();
    let keys: HashSet<_> = after
        .iter()
        .filter_map(|record| record.key.as_ref())
        .collect();
    assert_eq!(
        row["removed"],
        before
            .iter()
            .filter(|record| !offsets.contains(&record.offset))
            .count(),
        "{what}"
    );
    assert_eq!(
        (&row["records"], &row["keys"]),
        (&after.len().into(), &keys.len().into()),
        "{what}"
    );
    let reasons = row["removed_by"].as_object().unwrap().iter();
    reasons
        .filter(|(_, count)| **count != 0)
        .map(|(reason, _)| reason.clone())
        .collect()
}

/// Kafka 4 rewrites what it thins in the newest format, and drops null keys.
#[test]
#[ignore = "needs Java and Maven"]
fn cleaning_old_formats_alters_nothing() {
    let dir = Scratch::empty();
    let kafka = Setup::fresh(&[&*dir]).start();
    kafka.create_topic(
        "orders",
        1,
        &[
            ("cleanup.policy", "compact"),
            ("min.cleanable.dirty.ratio", "0"),
        ],
    );
    let topic_id = kafka.topics()[0]["topic_id"].as_str().unwrap().to_owned();
    let setup = kafka.stop();

    let mut log = Log {
        topic_id,
        ..Log::new("orders", 0)
    };
    for (magic, codec, is_append_time) in [
        (0, Codec::Gzip, false),
        (1, Codec::Gzip, false),
        (1, Codec::Gzip, true),
        (2, Codec::None, false),
    ] {
        let first = log.end_offset();
        let [a, b, c] = [0, 1, 2].map(|delta| writer::Message::at(first + delta));
        let mut batch = Batch::new([a.key("again"), b, c.no_key()])
            .magic(magic)
            .codec(codec);
        batch.log_append_time = is_append_time.then_some(writer::EPOCH);
        log.push(batch);
    }
    let log = log.roll().with(Batch::of(12..13));
    fs::remove_dir_all(dir.join("orders-0")).unwrap();
    log.write(&dir.join("orders-0"));
    let before = Scratch::copy_of(&*dir);
    let kafka = setup.start();
    kafka.await_cleaner("orders", 0, 12);
    kafka.stop();

    let report = run("compaction")
        .arg(&*dir)
        .arg("--before")
        .arg(&*before)
        .words("-t orders --strict")
        .report(0);
    let row = row(&report, "orders");
    assert_eq!((&row["verdict"], &row["kept"]), (&"ok".into(), &6.into()));
    assert_eq!(
        (
            &row["removed_by"]["superseded"],
            &row["removed_by"]["null_key"]
        ),
        (&3.into(), &4.into())
    );
    run("diff")
        .arg(&*before)
        .arg(&*dir)
        .words("-t orders")
        .exits(0);
}
