//! The remedies that need no other replica.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use super::{Follower, corrupt, to_mend};
use crate::oracle::{Broker, Message, Record, Setup};
use crate::support::files::{Scratch, copy_tree, files_ending, patch, set_len, testdata};
use crate::support::run::run;

type Harm = fn(&Path);

const METADATA: &str = "__cluster_metadata-0";

fn all_records(kafka: &Broker) -> Vec<Record> {
    let partitions = kafka.partitions().into_iter();
    partitions
        .flat_map(|it| kafka.records(&it.topic, it.partition))
        .collect()
}

/// Follows remedies until none is left, and returns the codes that had one.
fn mend(follower: &Follower<'_>) -> BTreeSet<String> {
    let mut codes = BTreeSet::new();
    for _ in 0..4 {
        for finding in to_mend(&follower.brokers, "") {
            follower.follow(&finding);
            codes.insert(finding["code"].as_str().unwrap().to_owned());
        }
    }
    run("verify").args(&follower.brokers).exits(0);
    codes
}

fn append(file: &Path, text: &str) {
    fs::write(file, fs::read_to_string(file).unwrap() + text).unwrap();
}

fn harm_every_small_file(dir: &Path) {
    let first = |folder: &str, ending| files_ending(&dir.join(folder), ending).remove(0);
    let garble = |file: &str| fs::write(dir.join(file), "0\n2\nnonsense\n").unwrap();
    patch(&first("orders-0", ".index"), 7, &[1]);
    set_len(&first("orders-1", ".timeindex"), 2400);
    fs::remove_file(first("orders-2", ".timeindex")).unwrap();
    patch(&first("page-views-0", ".timeindex"), 0, &[0x7f]);
    fs::remove_file(first("payments-0", ".txnindex")).unwrap();
    fs::write(
        dir.join("payments-1/leader-epoch-checkpoint"),
        "0\n2\n3 0\n1 5\n",
    )
    .unwrap();
    fs::copy(
        dir.join("webhooks-0/partition.metadata"),
        dir.join("page-views-2/partition.metadata"),
    )
    .unwrap();
    fs::remove_file(dir.join("page-views-3/partition.metadata")).unwrap();
    fs::write(dir.join("returns-0/00000000000000000001.log"), "").unwrap();
    fs::create_dir(dir.join("lost+found")).unwrap();
    let mut gzip = std::process::Command::new("gzip");
    assert!(
        gzip.arg(first("webhooks-0", ".log"))
            .status()
            .unwrap()
            .success()
    );
    append(&dir.join("log-start-offset-checkpoint"), "\n");
    set_len(&files_ending(dir, "-delete/partition.metadata")[0], 0);
    patch(
        &files_ending(&dir.join(METADATA), "2.checkpoint")[0],
        200,
        b"####",
    );
    [
        "customers-0/leader-epoch-checkpoint",
        "page-views-1/partition.metadata",
        "carts-0/._00000000000000000000.log",
        "carts-0/._00000000000000000000.index",
        "carts-0/old copy.log",
        "meta.properties",
        "bootstrap.checkpoint",
        "replication-offset-checkpoint",
        "recovery-point-offset-checkpoint",
        "cleaner-offset-checkpoint",
        "__cluster_metadata-0/quorum-state",
        "__cluster_metadata-0/leader-epoch-checkpoint",
    ]
    .into_iter()
    .for_each(garble);
}

fn harm_logs(dir: &Path) {
    corrupt(dir, "orders", 0, 100);
    // The batch after it is found by its index, and a rebuild of that would cut the segment.
    patch(&dir.join("orders-0/00000000000000000061.index"), 7, &[1]);
    patch(&dir.join("orders-1/00000000000000000000.log"), 12, &[0x10]);
    patch(
        &dir.join(METADATA).join("00000000000000000000.log"),
        300,
        b"####",
    );
    let starts = dir.join("log-start-offset-checkpoint");
    let text = fs::read_to_string(&starts).unwrap();
    let entries = Vec::from_iter(text.lines().skip(2).chain(["orders 2 9000"]));
    fs::write(
        starts,
        format!("0\n{}\n{}\n", entries.len(), entries.join("\n")),
    )
    .unwrap();
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_lone_broker_serves_all_it_can_once_the_remedies_are_followed() {
    // The cleaner would otherwise go on with its work, and take records that no fault has cost.
    let start = |dir: &Path| {
        Setup::existing(&[dir])
            .with(&[("log.cleaner.enable", "false")])
            .start()
    };
    let before = all_records(&start(&Scratch::copy_of(testdata("broker"))));
    let small_files = [
        "bad-checkpoint",
        "bad-index",
        "bad-meta-properties",
        "bad-metadata-snapshot",
        "bad-partition-metadata",
        "bad-quorum-state",
        "bad-time-index",
        "bad-txn-index",
        "compressed-segment",
        "epoch-mismatch",
        "foreign-file",
        "foreign-folder",
        "missing-index",
        "overlapping-segments",
        "topic-id-mismatch",
        "unknown-topic-id",
        "untrimmed-index",
    ];
    let logs = [
        "bad-crc",
        "bad-index",
        "bad-leader-epoch",
        "leader-epoch-ahead",
        "producer-id-ahead",
        "start-beyond-end",
        "unknown-topic-id",
    ];
    let rounds: [(Harm, &[&str]); 2] = [(harm_every_small_file, &small_files), (harm_logs, &logs)];
    for (harm, codes) in rounds {
        let dir = Scratch::copy_of(testdata("broker"));
        harm(&dir);
        let lost = run("verify").arg(&dir).report(1)["coverage"]["lost"].clone();
        let follower = Follower {
            cluster_id: "ANGuUaxrCWIhzAaTBcYs9g",
            ..Follower::new(&[&dir], None)
        };
        assert_eq!(Vec::from_iter(mend(&follower)), codes);
        let is_lost = |record: &Record| {
            lost.as_array().unwrap().iter().any(|it| {
                let offsets = it["first_offset"].as_i64()..=it["last_offset"].as_i64();
                it["topic"] == *record.topic
                    && it["partition"] == record.partition
                    && offsets.contains(&Some(record.offset))
            })
        };
        let kafka = start(&dir);
        let want = Vec::from_iter(before.iter().filter(|record| !is_lost(record)).cloned());
        assert!(all_records(&kafka) == want, "records after {codes:?}");
        assert!(before.len() - want.len() < 10);
        kafka.stop();
        // What the broker has rebuilt is right.
        assert_eq!(to_mend(&[&dir], ""), [] as [serde_json::Value; 0]);
    }
}

#[test]
#[ignore = "needs Java and Maven"]
fn two_disks_of_one_broker_are_set_right() {
    let disks = [Scratch::empty(), Scratch::empty()];
    let kafka = Setup::fresh(&disks).start();
    kafka.create_topic("orders", 6, &[]);
    for partition in 0..6 {
        kafka
            .producer(&[])
            .send("orders", partition, &[Message::keyless("only")]);
    }
    let before = all_records(&kafka);
    let setup = kafka.stop();
    let dirs = [&*disks[0], &*disks[1]];
    run("verify").args(dirs).arg("--strict").exits(0);

    let finding = &to_mend(&dirs, "--config node.id=7")[0];
    assert!(
        finding["remedy"]
            .as_str()
            .unwrap()
            .contains("set `node.id=1`")
    );
    let under_other_id = setup.clone().with(&[
        ("node.id", "7"),
        ("controller.quorum.voters", "7@127.0.0.1:1"),
    ]);
    assert!(
        under_other_id
            .try_start()
            .is_err_and(|why| why.contains("node id"))
    );

    let mut folders = (0..6).map(|partition| format!("orders-{partition}"));
    let folder = folders.find(|name| dirs[0].join(name).exists()).unwrap();
    copy_tree(&dirs[0].join(&folder), &dirs[1].join(&folder));
    assert!(
        setup
            .clone()
            .try_start()
            .is_err_and(|why| why.contains("Duplicate log directories"))
    );
    let directory_id = || {
        let meta = fs::read_to_string(dirs[1].join("meta.properties")).unwrap();
        let line = meta.lines().find(|it| it.starts_with("directory.id="));
        line.map(str::to_owned)
    };
    let own_id = directory_id();
    fs::copy(
        dirs[0].join("meta.properties"),
        dirs[1].join("meta.properties"),
    )
    .unwrap();
    assert!(
        setup
            .clone()
            .try_start()
            .is_err_and(|why| why.contains("Duplicate directory ID"))
    );

    let codes = mend(&Follower::new(&dirs, None));
    assert_eq!(
        Vec::from_iter(codes),
        ["bad-meta-properties", "duplicate-partition"]
    );
    assert_eq!(directory_id(), own_id);
    let kafka = setup.start();
    assert_eq!(all_records(&kafka), before);
    kafka.stop();

    // A disk that was added with a copy of another's file has no id to go back to.
    let added = Scratch::empty();
    fs::copy(
        dirs[0].join("meta.properties"),
        added.join("meta.properties"),
    )
    .unwrap();
    let dirs = [dirs[0], dirs[1], &added];
    let codes = mend(&Follower::new(&dirs, None));
    assert_eq!(Vec::from_iter(codes), ["bad-meta-properties"]);
    assert_eq!(all_records(&Setup::existing(&dirs).start()), before);
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_setting_that_only_an_older_release_takes_is_raised_there() {
    let dir = Scratch::empty();
    let old = Setup::fresh(&[&dir]).on_release("3.9.1").start();
    old.create_topic("orders", 1, &[("segment.bytes", "4096")]);
    old.producer(&[])
        .send("orders", 0, &[Message::keyless("only")]);
    let before = all_records(&old);
    let setup = old.stop();
    let [finding] = &to_mend(&[&dir], "")[..] else {
        panic!("not one finding")
    };
    assert_eq!(finding["code"], "older-release");
    let refused = Setup::existing(&[&Scratch::copy_of(&dir)]).try_start();
    assert!(refused.is_err_and(|why| why.contains("segment.bytes")));

    let old = setup.start();
    old.set_topic_config("orders", &[("segment.bytes", "1048576")]);
    old.stop();
    run("verify").arg(&dir).arg("--strict").exits(0);
    assert_eq!(all_records(&Setup::existing(&[&dir]).start()), before);
}

#[test]
#[ignore = "needs Java and Maven"]
fn metadata_that_is_older_than_the_data_is_rebuilt() {
    let dir = Scratch::empty();
    let kafka = Setup::fresh(&[&dir]).start();
    kafka.create_topic("orders", 1, &[]);
    let mut setup = kafka.stop();
    let backup = Scratch::copy_of(dir.join(METADATA));
    let write = |kafka: &Broker, value: &str| {
        kafka
            .producer(&[])
            .send("orders", 0, &[Message::keyless(value)])
    };
    let values =
        |kafka: &Broker| Vec::from_iter(all_records(kafka).into_iter().map(|it| it.value.unwrap()));
    let kafka = setup.start();
    write(&kafka, "old");
    setup = kafka.stop();
    fs::remove_dir_all(dir.join(METADATA)).unwrap();
    copy_tree(&backup, &dir.join(METADATA));
    let findings = to_mend(&[&dir], "");
    assert_eq!(
        Vec::from_iter(findings.iter().map(|it| &it["code"])),
        ["producer-id-ahead", "leader-epoch-ahead"]
    );

    let unmended = Scratch::copy_of(&dir);
    let kafka = Setup::existing(&[&unmended]).start();
    write(&kafka, "new");
    assert_eq!(
        values(&kafka),
        [b"old"],
        "the write is acknowledged and dropped"
    );
    drop(kafka);

    assert!(
        findings[0]["remedy"]
            .as_str()
            .unwrap()
            .contains("`rebuild-metadata`")
    );
    let rebuilt = dir.beside("rebuilt");
    let meta = fs::read_to_string(dir.join("meta.properties")).unwrap();
    let directory = meta
        .lines()
        .find_map(|line| line.strip_prefix("directory.id="))
        .unwrap();
    let voter = format!("1@{}:{directory}", setup.controller_address().unwrap());
    let flags = format!(
        "--release-version 4.4 --initial-controllers {voter} --config controller.listener.names=CONTROLLER"
    );
    assert!(
        run("rebuild-metadata")
            .arg(&dir)
            .arg(&rebuilt)
            .words(&flags)
            .output()
            .code
            < 2
    );
    fs::remove_dir_all(dir.join(METADATA)).unwrap();
    copy_tree(&rebuilt.join(METADATA), &dir.join(METADATA));
    run("verify").arg(&dir).exits(0);
    let kafka = setup.start();
    write(&kafka, "new");
    assert_eq!(values(&kafka), [b"old", b"new"]);
}
