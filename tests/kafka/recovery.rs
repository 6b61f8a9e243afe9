//! What `verify` says that a broker would do, against what the real one does; and that broker on
//! what `salvage` writes.

use std::fs;
use std::path::{Path, PathBuf};

use crate::oracle::{Broker, Isolation, Loaded, Loader, Message, Setup};
use crate::support::files::{
    Scratch, copy_tree, files_ending, names, patch, remove_batches, testdata,
};
use crate::support::run::run;
use serde_json::Value;

type Harm<'a> = &'a dyn Fn(&Path);

/// A batch's file and position, and its offsets, from the JSON of its records.
struct Batch {
    path: PathBuf,
    position: u64,
    offsets: Vec<i64>,
}

fn batch_at(dir: &Path, topic: &str, partition: i32, offset: i64) -> Batch {
    let cat = run("cat")
        .arg(dir)
        .words(&format!("-t {topic} -p {partition} --control --json"));
    let records = cat.output().json_lines();
    let found = records
        .iter()
        .find(|record| record["offset"] == offset)
        .unwrap();
    let beside = records
        .iter()
        .filter(|r| r["file"] == found["file"] && r["position"] == found["position"]);
    Batch {
        path: found["file"].as_str().unwrap().into(),
        position: found["position"].as_u64().unwrap(),
        offsets: beside
            .map(|record| record["offset"].as_i64().unwrap())
            .collect(),
    }
}

impl Batch {
    fn corrupt(self) -> Self {
        patch(&self.path, self.position + 30, &[0xa5]);
        self
    }
}

fn errors(dirs: &[&Path]) -> Vec<Value> {
    let mut findings = run("verify").args(dirs).report(1)["findings"]
        .as_array()
        .unwrap()
        .clone();
    findings.retain(|finding| finding["severity"] == "error");
    findings
}

fn consumed(kafka: &Broker, topic: &str, partition: i32, isolation: Isolation) -> Vec<i64> {
    kafka
        .consume(topic, partition, isolation)
        .iter()
        .map(|record| record.offset)
        .collect()
}

/// Reads the log after the broker has had its way with it. A consumer would stop at the damage.
fn left_on_disk(dir: &Path, partition: i32) -> u64 {
    let cat = run("cat")
        .arg(dir)
        .words(&format!("-t orders -p {partition} --json"));
    cat.output().json_lines().len() as u64
}

#[test]
#[ignore = "needs Java and Maven"]
fn recovery_destroys_as_many_records_as_foretold() {
    for is_clean in [true, false] {
        let dir = Scratch::copy_of(testdata("broker"));
        batch_at(&dir, "orders", 0, 100).corrupt();
        let unindexed = batch_at(&dir, "orders", 1, 70).corrupt();
        fs::remove_file(unindexed.path.with_extension("index")).unwrap();
        batch_at(&dir, "orders", 2, 10).corrupt();
        if !is_clean {
            fs::remove_file(dir.join(".kafka_cleanshutdown")).unwrap();
            let points = "0\n2\norders 0 0\norders 2 100\n";
            fs::write(dir.join("recovery-point-offset-checkpoint"), points).unwrap();
        }
        let errors = errors(&[&dir]);
        let actions: Vec<_> = errors
            .iter()
            .map(|error| &error["broker"]["action"])
            .collect();
        assert_eq!(
            actions,
            [
                if is_clean { "starts" } else { "truncates" },
                "truncates",
                "starts"
            ]
        );
        let before = [0, 1, 2].map(|partition| left_on_disk(&dir, partition));

        Setup::existing(&[&dir]).start().stop();
        for (partition, error) in errors.iter().enumerate() {
            let foretold = error["broker"]["records_destroyed"].as_u64().unwrap_or(0);
            assert_eq!(
                before[partition] - left_on_disk(&dir, partition as i32),
                foretold,
                "{error:#}"
            );
        }
    }
}

/// The faults that the random trial does not make.
#[test]
#[ignore = "needs Java and Maven"]
fn a_whole_node_does_as_foretold() {
    const SNAPSHOT: &str = "__cluster_metadata-0/00000000000000000099-0000000002.checkpoint";
    let write = |file: &'static str, text: &'static str| {
        move |dir: &Path| fs::write(dir.join(file), text).unwrap()
    };
    let leftover = |suffix: &'static str| {
        move |dir: &Path| {
            let folder = dir.join(format!("orders-0.{}-{suffix}", "7".repeat(32)));
            copy_tree(&dir.join("orders-0"), &folder);
            fs::write(folder.join("leader-epoch-checkpoint"), [0; 8]).unwrap();
        }
    };
    let id_of = |other: &'static str| {
        move |dir: &Path| {
            _ = fs::copy(
                dir.join(other).join("partition.metadata"),
                dir.join("orders-1/partition.metadata"),
            )
        }
    };
    let refuses = "refuses_to_start";
    let cases: [(&str, &str, Harm); 14] = [
        (
            "foreign-file",
            refuses,
            &write(
                "__cluster_metadata-0/._00000000000000000000-0000000000.checkpoint",
                "",
            ),
        ),
        ("foreign-folder", refuses, &|dir| {
            fs::create_dir(dir.join("lost+found")).unwrap()
        }),
        (
            "foreign-file",
            refuses,
            &write("orders-0/._00000000000000000000.log", ""),
        ),
        (
            "bad-metadata-snapshot",
            refuses,
            &write("bootstrap.checkpoint", ""),
        ),
        ("bad-checkpoint", refuses, &leftover("stray")),
        ("bad-checkpoint", refuses, &leftover("future")),
        (
            "bad-checkpoint",
            refuses,
            &write("replication-offset-checkpoint", "0\n1\norders 0 2x0\n"),
        ),
        (
            "bad-checkpoint",
            "starts",
            &write("recovery-point-offset-checkpoint", "0\n1\norders 0 2x0\n"),
        ),
        (
            "bad-checkpoint",
            "starts",
            &write("cleaner-offset-checkpoint", "0\n1\norders 0 2x0\n"),
        ),
        ("bad-metadata-log", refuses, &|dir| {
            fs::remove_file(dir.join(SNAPSHOT)).unwrap();
            remove_batches(
                &dir.join("__cluster_metadata-0/00000000000000000000.log"),
                b"\x07orders",
            );
        }),
        ("topic-id-mismatch", "sets_aside", &id_of("webhooks-0")),
        ("missing-metadata-log", "sets_aside", &|dir| {
            fs::remove_dir_all(dir.join("__cluster_metadata-0")).unwrap()
        }),
        (
            "start-beyond-end",
            "truncates",
            &write("log-start-offset-checkpoint", "0\n1\norders 1 900\n"),
        ),
        ("missing-meta-properties", refuses, &|dir| {
            fs::remove_file(dir.join("meta.properties")).unwrap()
        }),
    ];
    let mut loader = Loader::default();
    for (code, action, harm) in cases {
        let dir = Scratch::copy_of(testdata("broker"));
        harm(&dir);
        let verify = run("verify")
            .arg(&dir)
            .words("--json --config controller.quorum.voters=1@127.0.0.1:9093");
        let report = verify.output().json();
        let mut findings = report["findings"].as_array().unwrap().iter();
        assert!(
            findings.any(|it| it["code"] == code && it["broker"]["action"] == action),
            "{code}: {report:#}"
        );
        let real = match loader.boot(&Setup::existing(&[&dir])) {
            Loaded::Refused(_) => refuses,
            Loaded::Logs(_) if names(&dir).iter().any(|it| it.starts_with("orders-1.")) => {
                "sets_aside"
            }
            Loaded::Logs(logs) if logs["orders-1"].start > 0 => "truncates",
            Loaded::Logs(_) => "starts",
        };
        assert_eq!(real, action, "{code}");
    }
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_killed_leader_and_follower_have_no_errors_or_warnings() {
    let disks = [Scratch::empty(), Scratch::empty()];
    let leader = Setup::fresh(&disks[..1]).start();
    let follower = Setup::joining(&leader, 2, &disks[1..]).start();
    let settings = [
        ("internal.segment.bytes", "20000"),
        ("index.interval.bytes", "200"),
        ("preallocate", "true"),
    ];
    leader.create_topic("orders", 1, &settings);
    let producer = leader.producer(&[("transactional.id", "shop")]);
    for round in 0..60 {
        producer.begin();
        producer.send(
            "orders",
            0,
            &vec![Message::keyless("x".repeat(100)).at(round * 7 % 13); 8],
        );
        if round % 3 == 0 {
            producer.abort()
        } else {
            producer.commit()
        }
    }
    // A replica that catches up appends many batches at once, and indexes only the first.
    leader.reassign("orders", 0, &[1, 2]);
    follower.kill();
    leader.kill();
    run("verify").args(&disks).arg("--strict").exits(0);
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_broker_serves_all_that_was_salvaged() {
    let dir = Scratch::copy_of(testdata("broker"));
    let committed = |dir: &Path| {
        let cat = run("cat")
            .arg(dir)
            .words("-t payments -p 0 --isolation read_committed");
        crate::support::records::offsets(&cat.records(0))
    };
    let answers = committed(&dir);
    let lost =
        [(0, 100), (1, 0)].map(|(partition, at)| batch_at(&dir, "orders", partition, at).corrupt());
    let abort = batch_at(&dir, "payments", 0, 97).corrupt();
    assert_eq!(abort.offsets, [97]);
    files_ending(&dir.join("orders-2"), "index")
        .iter()
        .for_each(|index| patch(index, 0, &[9; 6]));
    fs::write(dir.join("replication-offset-checkpoint"), "nonsense").unwrap();
    fs::create_dir(dir.join("lost+found")).unwrap();
    let out = dir.beside("out");
    run("salvage")
        .arg(&dir)
        .arg(&out)
        .arg("--drop-unsettled")
        .exits(1)
        .says("retention");

    let kafka = Setup::existing(&[&out]).start();
    for (partition, end) in [(0, 240), (1, 200), (2, 160)] {
        let is_lost = |offset: &i64| {
            lost.get(partition)
                .is_some_and(|batch| batch.offsets.contains(offset))
        };
        let want = Vec::from_iter((0..end).filter(|offset| !is_lost(offset)));
        assert_eq!(
            consumed(
                &kafka,
                "orders",
                partition as i32,
                Isolation::ReadUncommitted
            ),
            want
        );
    }
    assert_eq!(
        consumed(&kafka, "payments", 0, Isolation::ReadCommitted),
        answers
    );
    assert_eq!(kafka.offsets("search-queries", 0).log_start_offset, 125);
    kafka.stop();
    run("verify").arg(&out).exits(0);
}
