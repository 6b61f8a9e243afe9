//! On the directories in `testdata/`, the reader says what the brokers that wrote them said.

use std::fs;

use crate::support::answers::{answers, consumed, first_records_by_time, without_fates};
use crate::support::files::{Scratch, files_ending, fingerprint, names, testdata};
use crate::support::mount::assert_files;
use crate::support::records::{assert_records, offsets};
use crate::support::run::run;
use crate::support::writer::Fate;
use serde_json::Value;

const DIRS: [&str; 3] = ["broker", "before-compaction", "legacy"];
const ISOLATIONS: [&str; 2] = ["read_uncommitted", "read_committed"];

fn same_partition(a: &Value, b: &Value) -> bool {
    a["topic"] == b["topic"] && a["partition"] == b["partition"]
}

#[test]
fn cat_prints_what_a_consumer_got() {
    for name in DIRS {
        let before = fingerprint(&testdata(name));
        for isolation in ISOLATIONS {
            let cat = run("cat")
                .arg(testdata(name))
                .args(["--isolation", isolation]);
            let got = without_fates(cat.records(0));
            assert_records(
                &got,
                &consumed(name, isolation),
                &format!("{name}, {isolation}"),
            );
        }
        assert_eq!(fingerprint(&testdata(name)), before);
    }
}

#[test]
fn fates_come_from_the_markers_and_need_no_index() {
    let dir = Scratch::copy_of(testdata("broker"));
    let indexes = [files_ending(&dir, "index"), files_ending(&dir, ".snapshot")];
    indexes
        .iter()
        .flatten()
        .try_for_each(fs::remove_file)
        .unwrap();
    let committed = run("cat")
        .arg(&dir)
        .words("--isolation read_committed")
        .records(0);
    assert_records(
        &without_fates(committed),
        &consumed("broker", "read_committed"),
        "no indexes",
    );

    let payments = run("cat").arg(&dir).words("-t payments -p 0").records(0);
    let fate = |offset| payments.iter().find(|r| r.offset == offset).unwrap().txn;
    assert_eq!(
        [fate(49), fate(147)],
        [Some(Fate::Aborted), Some(Fate::Open)]
    );
}

#[test]
fn ls_gives_the_offsets_that_the_broker_gave() {
    for name in DIRS {
        let listed = run("ls")
            .arg(testdata(name))
            .arg("--json")
            .exits(0)
            .quiet()
            .json();
        let mut rows = listed["partitions"].as_array().unwrap().clone();
        rows.retain(|row| !row["topic"].as_str().unwrap().starts_with("__"));
        let partitions = answers(name, "partitions.json");
        assert_eq!(rows.len(), partitions.len(), "{name}");
        for want in partitions {
            let row = rows.iter().find(|row| same_partition(row, &want)).unwrap();
            assert_eq!(row["log_start_offset"], want["log_start_offset"], "{row}");
            assert_eq!(row["log_end_offset"], want["log_end_offset"], "{row}");
            assert_eq!(row["high_watermark"], want["log_end_offset"], "{row}");
        }
    }
}

#[test]
fn a_time_finds_the_offset_that_the_broker_found() {
    for name in DIRS {
        for query in &first_records_by_time(name) {
            let want = &query["offset"];
            let topic = query["topic"].as_str().unwrap();
            let flags = format!(
                "-t {topic} -p {} -o s@{} -c 1",
                query["partition"], query["timestamp"]
            );
            let got = run("cat").arg(testdata(name)).words(&flags).records(0);
            assert_eq!(offsets(&got), want.as_i64().as_slice(), "{name} {flags}");
        }
    }
}

#[test]
fn the_mount_holds_what_a_consumer_got() {
    for name in DIRS {
        for isolation in ISOLATIONS {
            let mount = run("mount")
                .args(["--isolation", isolation])
                .arg(testdata(name));
            let Some(mount) = mount.mounted() else {
                return;
            };
            let records = consumed(name, isolation);
            assert_files(&mount, &records);
            let mut topics = names(&mount);
            topics.retain(|topic| !topic.starts_with("__"));
            let files = topics
                .iter()
                .flat_map(|topic| files_ending(&mount.join(topic), ""));
            assert_eq!(files.count(), records.len(), "{name}, {isolation}");
            mount.stop();
        }
    }
}
