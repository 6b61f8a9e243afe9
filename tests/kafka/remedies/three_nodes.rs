//! The remedies and the recipes of `docs/replicas.md`, on three nodes with replication factor 3.

use std::fs;
use std::path::Path;

use serde_json::Value;

use super::{Follower, corrupt, placements, to_mend};
use crate::incident::{self, Contents, ORDERS, PAYMENTS};
use crate::operator::{Operator, blocks};
use crate::oracle::{Cluster, Message, Setup};
use crate::support::files::{Scratch, files_ending, patch};
use crate::support::run::run;

const PAGE: &str = include_str!("../../../docs/replicas.md");
const METADATA: &str = "__cluster_metadata-0";

fn start(disks: &[Scratch; 3]) -> (Cluster, Contents) {
    let cluster = Cluster::start(Setup::quorum(disks));
    incident::workload(&cluster);
    let before = Contents::of(&cluster);
    (cluster, before)
}

/// A consumer reads one replica. This reads each, so that none can differ in silence.
fn assert_replicas_are_whole(cluster: &mut Cluster, dirs: &[&Path; 3]) {
    cluster.stop_all();
    run("verify").args(dirs).arg("--strict").exits(0);
    for other in &dirs[1..] {
        run("diff")
            .arg(dirs[0])
            .arg(other)
            .args(["-t", ORDERS, "-t", PAYMENTS])
            .exits(0);
    }
}

fn codes(findings: &[Value]) -> Vec<&str> {
    let mut codes = Vec::from_iter(findings.iter().map(|it| it["code"].as_str().unwrap()));
    codes.sort_unstable();
    codes.dedup();
    codes
}

#[test]
#[ignore = "needs Java and Maven"]
fn one_damaged_node_heals_from_the_others() {
    let disks = [(); 3].map(|()| Scratch::empty());
    let dirs = disks.each_ref().map(|disk| &**disk);
    let (mut cluster, before) = start(&disks);
    let metadata_log = dirs[0].join(METADATA).join("00000000000000000000.log");
    let cut_and_lost = || {
        corrupt(dirs[0], ORDERS, 0, 10);
        corrupt(dirs[0], PAYMENTS, 0, 7);
        fs::remove_file(&files_ending(&dirs[0].join("orders-1"), ".log")[1]).unwrap();
        patch(
            &metadata_log,
            metadata_log.metadata().unwrap().len() / 4,
            b"####",
        );
    };
    let refused = || fs::write(dirs[0].join(METADATA).join("quorum-state"), "").unwrap();
    let rounds: [(&dyn Fn(), &[&str]); 2] = [
        (&cut_and_lost, &["bad-crc", "missing-offsets"]),
        (&refused, &["bad-quorum-state"]),
    ];
    for (harm, expected) in rounds {
        cluster.stop(1);
        harm();
        let mut findings = to_mend(&dirs[..1], "");
        findings.retain(|it| it["severity"] == "error");
        assert!(
            expected.iter().all(|code| codes(&findings).contains(code)),
            "{findings:#?}"
        );
        let follower = Follower::new(&dirs, Some(cluster.node(2)));
        let address = [("BOOTSTRAP", cluster.node(2).address()), ("TOPIC", ORDERS)];
        follower
            .operator
            .shell(blocks(PAGE, "One damaged replica")[0], &address)
            .exits(0);
        findings.iter().for_each(|finding| follower.follow(finding));
        assert!(!dirs[0].join("orders-0").exists() || !dirs[0].join(METADATA).exists());
        cluster.start_stopped();
        cluster.await_full_isr();
    }
    incident::assert_recovered(&mut cluster, &before);
    assert_replicas_are_whole(&mut cluster, &dirs);
}

#[test]
#[ignore = "needs Java and Maven"]
fn replicas_of_a_stopped_cluster_mend_each_other() {
    let disks = [(); 3].map(|()| Scratch::empty());
    let dirs = disks.each_ref().map(|disk| &**disk);
    let (mut cluster, mut before) = start(&disks);
    cluster.stop_all();
    // Each replica of payments-0 loses something else: data, an ABORT marker, a whole segment.
    corrupt(dirs[0], PAYMENTS, 0, 0);
    corrupt(dirs[1], PAYMENTS, 0, 7);
    corrupt(dirs[0], PAYMENTS, 0, 11);
    fs::remove_file(&files_ending(&dirs[2].join("payments-0"), ".log")[1]).unwrap();
    corrupt(dirs[1], PAYMENTS, 1, 20);
    let operator = Operator::new(None);
    let [dir1, dir2, dir3] = dirs.map(|dir| dir.to_str().unwrap());
    let variables = [
        ("DIR1", dir1),
        ("DIR2", dir2),
        ("DIR3", dir3),
        ("TOPIC", PAYMENTS),
    ];
    let [verify, salvage, replace] = blocks(PAGE, "Several damaged replicas")[..] else {
        panic!("not three blocks")
    };
    assert!(
        operator
            .shell(verify, &variables)
            .exits(1)
            .text()
            .contains("intact in")
    );
    let places = placements(&operator.shell(salvage, &variables).exits(0).stderr);
    let want = [
        ("payments-0", 1),
        ("payments-0", 2),
        ("payments-0", 3),
        ("payments-1", 2),
    ];
    assert_eq!(
        places,
        want.map(|(folder, broker)| (folder.to_owned(), broker))
    );
    for (folder, broker) in places {
        let (aside, dir) = (
            format!("aside-{broker}"),
            dirs[broker - 1].to_str().unwrap(),
        );
        operator
            .shell(
                replace,
                &[("ASIDE", &aside), ("DIR", dir), ("FOLDER", &folder)],
            )
            .exits(0);
    }

    // Broker 3 stopped last, so it is the one replica in sync: removing its folder would empty all.
    corrupt(dirs[2], ORDERS, 0, 10);
    let follower = Follower::new(&dirs, None);
    let [only_one] = &to_mend(&dirs[2..], "")[..] else {
        panic!("not one finding")
    };
    follower.follow(only_one);
    // No disk has offsets 3 to 5 of orders-1.
    dirs.iter().for_each(|dir| corrupt(dir, ORDERS, 1, 4));
    corrupt(dirs[0], ORDERS, 1, 20);
    let everywhere = &to_mend(&dirs, "")[0];
    assert!(
        everywhere["remedy"]
            .as_str()
            .unwrap()
            .starts_with("No replica is known to be whole")
    );
    follower.follow(everywhere);
    let records = before.records.get_mut(&(ORDERS.to_owned(), 1)).unwrap();
    records.retain(|record| !(3..6).contains(&record.offset));

    cluster.start_stopped();
    incident::assert_recovered(&mut cluster, &before);
    cluster.stop_all();
    for dir in dirs {
        let cat = run("cat")
            .arg(dir)
            .args(["-t", ORDERS, "-t", PAYMENTS, "--json"])
            .output();
        let offsets = |topic: &str, partition| {
            let records = cat
                .records()
                .into_iter()
                .filter(|it| it.topic == topic && it.partition == partition);
            Vec::from_iter(records.map(|it| it.offset))
        };
        for ((topic, partition), records) in &before.records {
            let want = Vec::from_iter(records.iter().map(|it| it.offset));
            assert!(
                offsets(topic, *partition).starts_with(&want),
                "{topic}-{partition} in {dir:?}"
            );
        }
    }
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_topic_is_restored_from_its_leftovers_and_from_another_clusters_snapshot() {
    // Its producers have the ids that the next cluster gives out, and its leader epochs are higher.
    let snapshot = Scratch::empty();
    let mut old = Setup::fresh(&[&snapshot]).start();
    old.create_topic("archive", 2, &[]);
    for _ in 0..2 {
        old = old.stop().start();
    }
    let batch = [1, 2, 3].map(|n| Message::new(format!("key {n}"), "archived"));
    for _ in 0..30 {
        let producer = old.producer(&[]);
        for partition in [0, 1] {
            producer.send("archive", partition, &batch);
        }
    }
    let open = old.producer(&[("transactional.id", "cashier")]);
    open.begin();
    open.send("archive", 0, &batch);
    let archived = [0, 1].map(|partition| old.records("archive", partition));
    old.kill();

    let disks = [(); 3].map(|()| Scratch::empty());
    let keeps_deleted = |node: Setup| node.with(&[("log.segment.delete.delay.ms", "86400000")]);
    let mut cluster = Cluster::start(Setup::quorum(&disks).into_iter().map(keeps_deleted));
    incident::workload(&cluster);
    let mut before = Contents::of(&cluster);
    cluster.node(1).delete_topic(PAYMENTS);
    let is_renamed = |partition| !disks[1].join(format!("{PAYMENTS}-{partition}")).exists();
    cluster.node(1).wait_until("the folders are renamed", || {
        [0, 1].into_iter().all(is_renamed)
    });
    let leftovers = Scratch::empty();
    for folder in crate::support::files::names(&disks[1])
        .iter()
        .filter(|it| it.ends_with("-delete"))
    {
        crate::support::files::copy_tree(&disks[1].join(folder), &leftovers.join(folder));
    }

    let [create, salvage, replace, add_replicas] = blocks(PAGE, "Restoring a deleted topic")[..]
    else {
        panic!("not four blocks")
    };
    for (source, topic, new) in [
        (&leftovers, PAYMENTS, PAYMENTS),
        (&snapshot, "archive", "from-archive"),
    ] {
        let (operator, address) = (Operator::new(None), cluster.node(2).address().to_owned());
        let mut variables = vec![
            ("BOOTSTRAP", &*address),
            ("BROKER", "1"),
            ("TOPIC", topic),
            ("NEW", new),
        ];
        variables.extend([
            ("SOURCE", source.to_str().unwrap()),
            ("DIR", disks[0].to_str().unwrap()),
        ]);
        let described = operator.shell(create, &variables).exits(0);
        let (_, rest) = described.text().split_once("TopicId: ").unwrap();
        variables.push(("TOPIC_ID", &rest[..22]));
        operator
            .shell(salvage, &variables)
            .exits(0)
            .says("must have one replica only");
        cluster.stop(1);
        operator.shell(replace, &variables).exits(0);
        cluster.start_stopped();
        operator.shell(add_replicas, &variables).exits(0);
        cluster.node(2).wait_until("the replicas are added", || {
            let topics = cluster.node(2).topics();
            let topic = topics.iter().find(|it| it["topic"] == new).unwrap();
            topic["assignments"]
                .as_array()
                .unwrap()
                .iter()
                .all(|it| it["isr"].as_array().unwrap().len() == 3)
        });
    }
    for (records, partition) in archived.into_iter().zip(0..) {
        let renamed = records.into_iter().map(|record| crate::oracle::Record {
            topic: "from-archive".into(),
            ..record
        });
        before
            .records
            .insert(("from-archive".into(), partition), renamed.collect());
    }
    // Kafka removes a deleted topic's committed offsets.
    before
        .committed_offsets
        .retain(|(_, topic, _), _| topic != PAYMENTS);
    incident::assert_recovered(&mut cluster, &before);
    assert_replicas_are_whole(&mut cluster, &disks.each_ref().map(|disk| &**disk));
}
