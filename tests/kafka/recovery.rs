//! What `verify` says that a broker would do, against what the real one does; and that broker on
//! what `salvage` writes.

use std::fs;
use std::path::{Path, PathBuf};

use crate::oracle::{Broker, Isolation, Message, Setup};
use crate::support::files::{Scratch, copy_tree, files_ending, patch, testdata};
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

/// Starts a broker, and gives it the time to take a directory offline and halt.
fn serves(dirs: &[&Path]) -> Result<(), String> {
    let kafka = Setup::existing(dirs).try_start()?;
    kafka
        .try_consume("orders", 0, Isolation::ReadUncommitted)
        .map(drop)
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_broker_refuses_to_start_where_foretold() {
    let garble = |file: &'static str| {
        move |dir: &Path| fs::write(dir.join(file), "0\n2\nnonsense\n").unwrap()
    };
    let harms: [(&str, Harm); 11] = [
        ("foreign-folder", &|dir| {
            fs::create_dir(dir.join("lost+found")).unwrap()
        }),
        (
            "foreign-file",
            &garble("orders-0/._00000000000000000000.log"),
        ),
        ("bad-meta-properties", &garble("meta.properties")),
        ("bad-checkpoint", &garble("replication-offset-checkpoint")),
        (
            "bad-checkpoint",
            &garble("recovery-point-offset-checkpoint"),
        ),
        ("bad-checkpoint", &garble("log-start-offset-checkpoint")),
        ("bad-checkpoint", &garble("cleaner-offset-checkpoint")),
        (
            "bad-checkpoint",
            &garble("orders-0/leader-epoch-checkpoint"),
        ),
        (
            "bad-partition-metadata",
            &garble("orders-0/partition.metadata"),
        ),
        (
            "bad-quorum-state",
            &garble("__cluster_metadata-0/quorum-state"),
        ),
        ("hole", &|dir| {
            let last = batch_at(dir, "orders", 0, 239);
            patch(&last.path, last.position, &[0; 40]);
        }),
    ];
    serves(&[&Scratch::copy_of(testdata("broker"))]).unwrap();
    let mut surprises = Vec::new();
    for (code, harm) in harms {
        let dir = Scratch::copy_of(testdata("broker"));
        harm(&dir);
        let error = errors(&[&dir]).remove(0);
        assert_eq!(error["code"], code);
        assert_eq!(error["broker"]["action"], "refuses_to_start", "{error:#}");
        surprises.extend(serves(&[&dir]).is_ok().then_some(error));
    }
    assert_eq!(surprises, [] as [Value; 0], "the broker ran");
}

#[test]
#[ignore = "needs Java and Maven"]
fn one_partition_on_two_disks_stops_a_broker() {
    let disks = [Scratch::empty(), Scratch::empty()];
    let kafka = Setup::fresh(&disks).start();
    kafka.create_topic("orders", 4, &[]);
    kafka
        .producer(&[])
        .send("orders", 0, &[Message::keyless("only")]);
    let setup = kafka.stop();
    run("verify").args(&disks).arg("--strict").exits(0);

    let [first, second] = [0, 1].map(|disk| disks[disk].join("orders-0"));
    if first.exists() {
        copy_tree(&first, &second)
    } else {
        copy_tree(&second, &first)
    }
    assert_eq!(
        errors(&[&disks[0], &disks[1]])[0]["code"],
        "duplicate-partition"
    );
    assert!(
        setup
            .try_start()
            .is_err_and(|why| why.contains("Duplicate log directories"))
    );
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

#[test]
#[ignore = "needs Java and Maven"]
fn a_broker_serves_a_restored_topic() {
    let dir = Scratch::empty();
    let keep_deleted = [("log.segment.delete.delay.ms", "86400000")];
    let mut kafka = Setup::fresh(&[&dir]).with(&keep_deleted).start();
    kafka.create_topic("orders", 1, &[]);
    kafka
        .producer(&[])
        .send("orders", 0, &[Message::keyless("first")]);
    // The restart raises the leader epoch above that of a new topic.
    kafka = kafka.stop().start();
    kafka
        .producer(&[])
        .send("orders", 0, &[Message::keyless("second")]);
    kafka.delete_topic("orders");
    kafka.wait_until("the folder is renamed", || !dir.join("orders-0").exists());
    kafka.create_topic("restored", 1, &[]);
    let topics = kafka.topics();
    let id = &topics
        .iter()
        .find(|topic| topic["topic"] == "restored")
        .unwrap()["topic_id"];
    let setup = kafka.stop();

    let out = dir.beside("out");
    let flags = format!(
        "-t orders --as restored --topic-id {}",
        id.as_str().unwrap()
    );
    run("salvage").arg(&dir).arg(&out).words(&flags).exits(0);
    fs::remove_dir_all(dir.join("restored-0")).unwrap();
    fs::rename(out.join("restored-0"), dir.join("restored-0")).unwrap();

    let kafka = setup.start();
    kafka
        .producer(&[])
        .send("restored", 0, &[Message::keyless("third")]);
    let values = kafka
        .records("restored", 0)
        .into_iter()
        .map(|record| record.value.unwrap());
    assert_eq!(Vec::from_iter(values), [&b"first"[..], b"second", b"third"]);
    kafka.stop();
    run("verify")
        .arg(&dir)
        .words("-t restored --strict")
        .exits(0);
}
