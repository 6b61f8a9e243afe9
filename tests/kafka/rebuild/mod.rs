//! Loses the quorum of a real cluster, and follows the recipe in `docs/rebuild-metadata.md`.

mod recipe;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::incident::{self, Contents, ORDERS, PAYMENTS};
use crate::oracle::{CONSOLE_CONSUMER, Cluster, Message, Settings, Setup, java};
use crate::support::files::{Scratch, copy_tree, files_ending, patch, testdata};
use crate::support::run::{Run, run};
use recipe::Recipe;

const METADATA_LOG: &str = "__cluster_metadata-0";
const EVERYWHERE: &[&[i32]] = &[&[1, 2, 3]];

const SETTINGS: Settings = &[
    // These would cost records, were the rebuilt topics left to them.
    ("log.retention.ms", "604800000"),
    ("log.retention.check.interval.ms", "500"),
    ("unclean.leader.election.enable", "true"),
    // `-delete` folders stay, however slow the machine is.
    ("log.segment.delete.delay.ms", "3600000"),
    // Followers catch up quickly.
    ("replica.fetch.wait.max.ms", "50"),
    ("replica.fetch.backoff.ms", "50"),
];

/// Three brokers with `disks` log directories each, below `root`.
fn nodes(root: &Path, disks: usize, separate_controllers: usize) -> Vec<Setup> {
    let broker = |id| Vec::from_iter((0..disks).map(|disk| root.join(format!("{id}/{disk}"))));
    let controllers = (0..separate_controllers).map(|n| root.join(format!("controller/{n}")));
    let nodes = Setup::cluster(&[1, 2, 3].map(broker), &Vec::from_iter(controllers));
    nodes.into_iter().map(|node| node.with(SETTINGS)).collect()
}

fn metadata_logs(cluster: &Cluster) -> Vec<PathBuf> {
    let nodes = cluster.stopped();
    nodes
        .map(|it| it.log_dirs()[0].join(METADATA_LOG))
        .collect()
}

fn lose_every_metadata_log(cluster: &Cluster) {
    for log in metadata_logs(cluster) {
        fs::remove_dir_all(log).unwrap();
    }
}

/// A topic whose records are older than the brokers' default retention.
fn create_archive(cluster: &Cluster) {
    let kafka = cluster.any_broker();
    kafka.create_replicated_topic("archive", EVERYWHERE, &[("retention.ms", "-1")]);
    let old = Message::new("key", "from 2001").at(1_000_000_000_000);
    kafka.producer(&[]).send("archive", 0, &[old]);
}

fn codes(report: &Value) -> BTreeSet<&str> {
    let findings = report["findings"].as_array().unwrap().iter();
    findings.map(|it| it["code"].as_str().unwrap()).collect()
}

fn topic(cluster: &Cluster, name: &str) -> Value {
    let mut topics = cluster.any_broker().topics().into_iter();
    topics.find(|it| it["topic"] == name).unwrap()
}

/// What a consumer of a group gets next. It commits leader epochs with its offsets.
fn consume_as_group(cluster: &Cluster, topic: &str, count: usize) -> String {
    let address = cluster.any_broker().address();
    let consumer = Run::of(java()).args([CONSOLE_CONSUMER, "--bootstrap-server", address]);
    let words = format!("--topic {topic} --group readers --from-beginning --max-messages {count}");
    consumer.words(&words).exits(0).text().into()
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_killed_cluster_with_high_epochs_and_no_metadata_left() {
    let root = Scratch::empty();
    let mut cluster = Cluster::start(nodes(&root, 1, 0));
    incident::workload(&cluster);
    create_archive(&cluster);
    let kafka = cluster.node(1);
    for name in ["moved", "again"] {
        kafka.create_replicated_topic(name, EVERYWHERE, &[]);
    }
    kafka
        .producer(&[])
        .send("again", 0, &[Message::new("key", "of the deleted topic")]);
    let small = [("internal.segment.bytes", "1024")];
    kafka.create_replicated_topic("lonely", &[&[2]], &small);
    let producer = kafka.producer(&[]);
    for _ in 0..3 {
        producer.send("lonely", 0, &[Message::new("key", [b'-'; 800])]);
    }
    // Each replica that is taken away starts a new leader epoch.
    for round in 0..22 {
        kafka.reassign("moved", 0, &[1, 2 + round % 2]);
    }
    kafka.reassign("moved", 0, &[1, 2, 3]);
    kafka
        .producer(&[])
        .send("moved", 0, &[Message::new("key", "before")]);
    assert_eq!(consume_as_group(&cluster, "moved", 1), "before\n");
    let epochs = fs::read_to_string(root.join("1/0/moved-0/leader-epoch-checkpoint")).unwrap();
    let (old_epoch, _) = epochs.lines().last().unwrap().split_once(' ').unwrap();
    assert!(old_epoch.parse::<i32>().unwrap() > 20, "{epochs}");

    // Node 1 misses the last writes, and keeps a topic that is deleted and created again.
    cluster.stop(1);
    let kafka = cluster.node(2);
    kafka.delete_topic("again");
    kafka.create_replicated_topic("again", &[&[2, 3]], &[]);
    kafka
        .producer(&[])
        .send("again", 0, &[Message::new("key", "of the new topic")]);
    incident::write_more(&cluster, "second");
    let open = kafka.producer(&[("transactional.id", "interrupted")]);
    open.begin();
    open.send(PAYMENTS, 0, &[Message::new("key", "never committed")]);
    let (mut before, features) = (Contents::of(&cluster), kafka.cluster()["features"].clone());
    cluster.kill_all();
    lose_every_metadata_log(&cluster);
    patch(
        &files_ending(&root.join("2/0/orders-1"), ".log")[1],
        100,
        b"rot",
    );

    let recipe = Recipe::new(None);

    // Two findings that ask for a repair first, which is made as they say.
    let (lonely, salvaged) = (root.join("2/0/lonely-0"), root.beside("salvaged"));
    patch(&files_ending(&lonely, ".log")[1], 100, b"rot");
    before
        .records
        .get_mut(&("lonely".into(), 0))
        .unwrap()
        .remove(1);
    let topic_id = |node| root.join(format!("{node}/0/archive-0/partition.metadata"));
    fs::remove_file(topic_id(3)).unwrap();
    let refusal = recipe.plan(&cluster).exits(2);
    assert!(
        refusal
            .says("gives no topic id")
            .text()
            .contains("damaged-leader")
    );
    fs::copy(topic_id(2), topic_id(3)).unwrap();
    run("salvage").args([&lonely, &salvaged]).exits(1);
    fs::remove_dir_all(&lonely).unwrap();
    copy_tree(&salvaged.join("lonely-0"), &lonely);

    let report = recipe.follow(&mut cluster, 1);
    let expected = [
        "replica-set-aside",
        "salvaged-gap",
        "topic-left-out",
        "topic-may-be-deleted",
    ];
    assert_eq!(codes(&report), expected.into());
    for command in [0, 1] {
        recipe.on_cluster(7, command, &cluster);
    }
    // The coordinator still knows the open transaction, and aborts it for its next producer.
    cluster
        .node(1)
        .producer(&[("transactional.id", "interrupted")]);
    incident::assert_recovered(&mut cluster, &before);
    assert_eq!(consume_as_group(&cluster, "moved", 1), "new idempotent\n");
    assert_eq!(cluster.any_broker().cluster()["features"], features);
    cluster.kill_all();
    let replicas = [1, 2, 3].map(|id| root.join(format!("{id}/0/orders-1")));
    for other in &replicas[1..] {
        run("diff").arg(&replicas[0]).arg(other).exits(0);
    }
}

#[test]
#[ignore = "needs Java and Maven"]
fn separate_dynamic_controllers_are_lost_and_brokers_have_two_disks() {
    let root = Scratch::empty();
    let mut cluster = Cluster::start(Setup::with_dynamic_quorum(nodes(&root, 2, 2)));
    let kafka = cluster.any_broker();
    kafka.allow("User:billing", "read", "topic", ORDERS);
    kafka.set_quota("user", "billing", "producer_byte_rate", 1024);
    kafka.set_scram_password("billing", "hunter2");
    kafka.set_cluster_config(&[("message.max.bytes", "2000000")]);
    incident::workload(&cluster);
    create_archive(&cluster);
    let before = Contents::of(&cluster);
    let (described, orders) = (kafka.cluster(), topic(&cluster, ORDERS));
    cluster.stop_all();
    fs::remove_dir_all(root.join("controller")).unwrap();

    // The brokers' own copies of the metadata log have the settings.
    let mut recipe = Recipe::new(None);
    recipe.is_dynamic = true;
    let report = recipe.follow(&mut cluster, 0);
    assert_eq!(report["coverage"]["complete"], true);
    assert_eq!(cluster.any_broker().cluster(), described);
    let rebuilt = topic(&cluster, ORDERS);
    assert_eq!(rebuilt["topic_id"], orders["topic_id"]);
    assert_eq!(rebuilt["configs"]["min.insync.replicas"], "2");
    for partition in 0..3 {
        let replicas = |topic: &Value| topic["assignments"][partition]["replicas"].clone();
        assert_eq!(replicas(&rebuilt), replicas(&orders));
    }
    incident::assert_recovered(&mut cluster, &before);
}

#[test]
#[ignore = "needs Java and Maven"]
fn the_quorum_was_formatted_again_and_every_partition_is_a_stray() {
    let root = Scratch::empty();
    let mut cluster = Cluster::start(nodes(&root, 1, 0));
    let kafka = cluster.any_broker();
    kafka.allow("User:billing", "read", "topic", ORDERS);
    incident::workload(&cluster);
    kafka.create_replicated_topic("archive", EVERYWHERE, &[("retention.ms", "86400000")]);
    let backup = root.beside("backup").join(METADATA_LOG);
    copy_tree(&root.join("1/0").join(METADATA_LOG), &backup);
    // The backup has a retention that would now cost a record, and lacks a topic.
    kafka.set_topic_config("archive", &[("retention.ms", "-1")]);
    kafka.create_replicated_topic("later", &EVERYWHERE.repeat(2), &[]);
    let old = Message::new("key", "from 2001").at(1_000_000_000_000);
    kafka.producer(&[]).send("archive", 0, &[old]);
    incident::write_more(&cluster, "second");
    kafka.delete_records(ORDERS, 0, 4);
    let before = Contents::of(&cluster);
    let acls = kafka.cluster()["acls"].clone();
    cluster.stop_all();

    for node in 1..=3 {
        fs::remove_dir_all(root.join(format!("{node}/0/later-0"))).unwrap();
    }
    lose_every_metadata_log(&cluster);
    cluster.start_stopped();
    let kafka = cluster.any_broker();
    kafka.create_replicated_topic(ORDERS, EVERYWHERE, &[]);
    kafka
        .producer(&[])
        .send(ORDERS, 0, &[Message::new("key", "into the wrong topic")]);
    cluster.stop_all();

    let mut recipe = Recipe::new(None);
    recipe.more_arguments = backup.display().to_string();
    recipe
        .plan(&cluster)
        .exits(2)
        .says("more than one topic is called orders");
    recipe.more_arguments += " --prefer stray";
    recipe.plan(&cluster).exits(2).says("later-0 is missing");
    recipe.more_arguments += " --allow-missing";
    let report = recipe.follow(&mut cluster, 1);
    let expected = [
        "deleted-records-restored",
        "missing-partition",
        "stray-restored",
        "topic-left-out",
    ];
    assert_eq!(codes(&report), expected.into());
    assert_eq!(cluster.any_broker().cluster()["acls"], acls);
    let archive = &report["topics"][2];
    assert_eq!(archive["temporary_config"]["retention.ms"], "86400000");
    incident::assert_recovered(&mut cluster, &before);
    let left_out = run("cat")
        .arg(root.join("1/0"))
        .words("-t orders --leftovers");
    assert!(left_out.exits(0).text().contains("into the wrong topic"));
}

/// `REBUILD_RELEASE=4.1.0` runs it on another release, and `REBUILD_DYNAMIC=1` on a dynamic quorum.
#[test]
#[ignore = "needs Java and Maven"]
fn an_older_release_loses_all_metadata() {
    let version = &std::env::var("REBUILD_RELEASE").unwrap_or("3.9.1".into());
    let is_dynamic = std::env::var_os("REBUILD_DYNAMIC").is_some();
    let root = Scratch::empty();
    let nodes = nodes(&root, 1, 0).into_iter();
    let nodes = Vec::from_iter(nodes.map(|it| it.on_release(version)));
    let mut cluster = Cluster::start(match is_dynamic {
        true => Setup::with_dynamic_quorum(nodes),
        false => nodes,
    });
    incident::workload(&cluster);
    create_archive(&cluster);
    let before = Contents::of(&cluster);
    cluster.stop_all();
    lose_every_metadata_log(&cluster);

    let mut recipe = Recipe::new(Some(version));
    recipe.is_dynamic = is_dynamic;
    let report = recipe.follow(&mut cluster, 0);
    assert_eq!(report["findings"], json!([]));
    recipe.on_cluster(7, 0, &cluster);
    incident::assert_recovered(&mut cluster, &before);
    let configs = &topic(&cluster, ORDERS)["configs"];
    assert_eq!(configs["retention.ms"], "2592000000");
}

#[test]
#[ignore = "needs Java and Maven"]
fn each_release_has_the_features_that_kafka_formats_it_with() {
    let dir = Scratch::copy_of(testdata("broker"));
    fs::remove_dir_all(dir.join(METADATA_LOG)).unwrap();
    for release in ["3.9", "4.0", "4.1", "4.2", "4.3", "4.4"] {
        let mapping = Run::of(java()).words("kafka.tools.StorageTool version-mapping");
        let mapping = mapping.args(["--release-version", release]).exits(0);
        let levels = mapping.text().lines().filter_map(|line| {
            let (name, level) = line.split(' ').next()?.split_once('=')?;
            let level: i16 = level.parse().unwrap();
            (level > 0 && name != "kraft.version").then_some((name, level))
        });
        let plan = run("rebuild-metadata").arg(&dir).arg(dir.beside("out"));
        let plan = plan.words("--dry-run --config min.insync.replicas=1 --release-version");
        let report = plan.arg(release).report(0);
        assert_eq!(report["features"], Value::from_iter(levels), "{release}");
    }
}
