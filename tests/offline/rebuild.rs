//! `rebuild-metadata`, on a real broker's directory and on logs from `support::writer`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::answers::answers;
use crate::support::files::{
    Scratch, copy_tree, files_ending, fingerprint, names, patch, set_len, testdata, tree,
};
use crate::support::run::{Run, run};
use crate::support::writer::{Batch, CLUSTER_ID, Log, Message, Written, write_log_dir};

const METADATA_LOG: &str = "__cluster_metadata-0";
const STRAY: &str = ".0123456789abcdef0123456789abcdef-stray";
const OTHER_ID: &str = "AnotherTopicsIdentityA";

/// The command on everything below `root`, with OUT beside it.
fn rebuild(root: &Scratch) -> Run {
    let command = run("rebuild-metadata").arg(root).arg(root.beside("out"));
    command.words("--release-version 4.4")
}

fn plan(root: &Scratch) -> Run {
    rebuild(root).arg("--dry-run")
}

/// Writes a log directory below `root`. Broker 2's are called `2`, `2b` and so on.
fn disk(root: &Path, name: &str, logs: &[&Log]) -> Vec<Written> {
    let written = write_log_dir(&root.join(name), logs);
    let node = &name[..1];
    let meta = format!(
        "version=1\nnode.id={node}\ncluster.id={CLUSTER_ID}\ndirectory.id=Disk{name:_>17}A\n"
    );
    fs::write(root.join(name).join("meta.properties"), meta).unwrap();
    written
}

fn orders(partition: i32, batches: usize) -> Log {
    Log::new("orders", partition).filled(1, batches, 10)
}

/// Three brokers with the same logs.
fn replicated(logs: &[&Log]) -> Scratch {
    let root = Scratch::empty();
    for name in ["1", "2", "3"] {
        disk(&root, name, logs);
    }
    root
}

fn broker_without_metadata() -> Scratch {
    let dir = Scratch::copy_of(testdata("broker"));
    fs::remove_dir_all(dir.join(METADATA_LOG)).unwrap();
    dir
}

fn make_stray(folder: PathBuf) {
    fs::rename(&folder, format!("{}{STRAY}", folder.display())).unwrap();
}

fn topic<'a>(report: &'a Value, name: &str) -> &'a Value {
    let mut topics = report["topics"].as_array().unwrap().iter();
    topics.find(|it| it["name"] == name).unwrap()
}

fn column(list: &Value, field: &str) -> Value {
    let items = list.as_array().unwrap().iter();
    items.map(|it| it[field].clone()).collect()
}

fn leaders(report: &Value) -> Value {
    column(&topic(report, "orders")["partitions"], "leader")
}

fn codes(report: &Value) -> Value {
    column(&report["findings"], "code")
}

fn rename_folders(root: &Scratch, dir: &Path) -> Run {
    let script = root.beside("out/rename-folders");
    Run::of(Command::new("sh")).arg(script).arg(dir)
}

#[test]
fn the_snapshot_has_the_topics_that_the_broker_listed() {
    let dir = broker_without_metadata();
    let before = fingerprint(&dir);
    let report = rebuild(&dir).report(0);
    assert_eq!(fingerprint(&dir), before);
    assert_eq!(report["coverage"]["complete"], true);

    let written = run("metadata").arg(dir.beside("out")).report(0);
    let expected = Value::from(answers("broker", "topics.json"));
    for topics in [&report["topics"], &written["topics"]] {
        assert_eq!(column(topics, "name"), column(&expected, "topic"));
        assert_eq!(column(topics, "id"), column(&expected, "topic_id"));
    }
    for listed in answers("broker", "partitions.json") {
        let partitions = &topic(&report, listed["topic"].as_str().unwrap())["partitions"];
        let partition = &partitions[listed["partition"].as_u64().unwrap() as usize];
        assert_eq!(partition["log_end_offset"], listed["log_end_offset"]);
    }
    let safe = json!({
        "cleanup.policy": "delete",
        "retention.bytes": "-1",
        "retention.ms": "-1",
        "unclean.leader.election.enable": "false",
    });
    assert_eq!(topic(&written, "customers")["config"], safe);
    let offsets = &topic(&written, "__consumer_offsets")["config"];
    assert_eq!(offsets["cleanup.policy"], "compact");
    let advice = report["set_again"].to_string();
    assert!(advice.contains("customers has been compacted"), "{advice}");
    assert!(!advice.contains("orders has been compacted"), "{advice}");
}

#[test]
fn old_metadata_gives_its_settings_and_only_the_snapshot_has_its_secrets() {
    let dir = Scratch::copy_of(testdata("broker"));
    let output = rebuild(&dir).arg("--json").exits(0);
    let out = dir.beside("out");
    let show = |dir: &Path| run("metadata").arg(dir).arg("--show-secrets").report(0);
    let (old, new) = (show(&dir), show(&out));
    for part in ["features", "configs", "acls", "quotas", "scram_users"] {
        assert!(!old[part].is_null(), "{part}");
        assert_eq!(new[part], old[part], "{part}");
    }
    assert_eq!(
        topic(&new, "customers")["config"]["cleanup.policy"],
        "compact"
    );

    let configs = old["configs"].to_string();
    let (_, rest) = configs.split_once("ssl.key.password\":\"").unwrap();
    let (password, _) = rest.split_once('"').unwrap();
    assert!(!output.text().contains(password) && !output.stderr.contains(password));
    for path in tree(&out) {
        assert_eq!(path.metadata().unwrap().mode() & 0o077, 0, "{path:?}");
        let text = String::from_utf8_lossy(&fs::read(&path).unwrap_or_default()).into_owned();
        let is_snapshot = path.extension().is_some_and(|it| it == "checkpoint");
        assert_eq!(text.contains(password), is_snapshot, "{path:?}");
    }
}

#[test]
fn an_old_snapshot_alone_gives_settings_but_none_that_could_delete() {
    let dir = broker_without_metadata();
    let name = "00000000000000000099-0000000002.checkpoint";
    let backup = dir.beside("backup");
    fs::create_dir(&backup).unwrap();
    fs::copy(
        testdata("broker").join(METADATA_LOG).join(name),
        backup.join(name),
    )
    .unwrap();
    let with_backup = || {
        let paths = [dir.to_owned(), backup.join(name), dir.beside("out")];
        run("rebuild-metadata")
            .args(paths)
            .words("--release-version 4.4 --dry-run")
    };
    let report = with_backup().report(0);
    let customers = topic(&report, "customers");
    assert_eq!(customers["config"]["cleanup.policy"], "compact");
    assert_eq!(topic(&report, "webhooks")["config_known"], false);

    set_len(
        &backup.join(name),
        backup.join(name).metadata().unwrap().len() - 1,
    );
    let report = with_backup().report(1);
    assert_eq!(report["coverage"]["complete"], false);
}

#[test]
fn compaction_waits_where_the_data_is_newer_than_the_metadata() {
    let dir = Scratch::copy_of(testdata("broker"));
    let lag = |dir| {
        topic(&plan(dir).report(0), "stock-levels")["config"]["min.compaction.lag.ms"].clone()
    };
    assert_eq!(lag(&dir), Value::Null);
    let report = plan(&dir).report(0);
    let end = topic(&report, "stock-levels")["partitions"][0]["log_end_offset"]
        .as_i64()
        .unwrap();
    let later = report["old_metadata"]["last_timestamp"].as_i64().unwrap() + 1;
    let batch = Batch::new([Message::at(end).time(later)]).leader_epoch(99);
    fs::write(
        dir.join(format!("stock-levels-0/{end:020}.log")),
        batch.encode(),
    )
    .unwrap();
    assert_eq!(lag(&dir), i64::MAX.to_string());
}

#[test]
fn of_several_metadata_logs_an_intact_one_is_used() {
    let root = Scratch::empty();
    copy_tree(&testdata("broker"), &root.join("broker"));
    let intact = root.join("controller").join(METADATA_LOG);
    copy_tree(&testdata("broker").join(METADATA_LOG), &intact);
    let log = &files_ending(&root.join("broker").join(METADATA_LOG), ".log")[0];
    patch(log, log.metadata().unwrap().len() - 2000, b"rot");
    let report = plan(&root).report(0);
    assert_eq!(report["old_metadata"]["path"], intact.to_str().unwrap());

    fs::remove_dir_all(intact).unwrap();
    let report = plan(&root).report(1);
    assert_eq!(report["coverage"]["lost"][0]["topic"], "__cluster_metadata");
}

#[test]
fn the_longest_replica_of_the_newest_history_leads() {
    let root = Scratch::empty();
    let elected = |partition| orders(partition, 2).with(Batch::of(20..25).leader_epoch(1));
    disk(&root, "1", &[&orders(0, 1), &orders(1, 4), &orders(2, 2)]);
    disk(&root, "2", &[&orders(0, 2), &elected(1), &orders(2, 3)]);
    disk(&root, "3", &[&orders(0, 3), &orders(1, 2), &orders(2, 1)]);
    // Broker 3 led last, and then lost the end of its log.
    let epochs = root.join("3/orders-2/leader-epoch-checkpoint");
    fs::write(epochs, "0\n2\n0 0\n5 30\n").unwrap();

    let report = rebuild(&root).report(1);
    assert_eq!(leaders(&report), json!([3, 2, 2]));
    assert_eq!(codes(&report), json!(["forked-replica"]));
    assert_eq!(column(&report["renames"], "from"), json!(["orders-1"]));
    assert_eq!(column(&report["renames"], "broker"), json!([1]));
    let written = run("metadata").arg(root.beside("out")).report(0);
    let isrs = column(&topic(&written, "orders")["partitions"], "isr");
    assert_eq!(isrs, json!([[3], [2], [2]]));
}

#[test]
fn equal_replicas_share_the_leadership() {
    let root = replicated(&[&orders(0, 1), &orders(1, 1), &orders(2, 1)]);
    assert_eq!(leaders(&plan(&root).report(0)), json!([1, 2, 3]));
}

#[test]
fn a_damaged_replica_leads_only_if_it_is_the_longest_and_the_user_agrees() {
    let root = Scratch::empty();
    disk(&root, "1", &[&orders(0, 4)])[0].batch_at(10).corrupt();
    disk(&root, "2", &[&orders(0, 4)]);
    let report = plan(&root).report(0);
    assert_eq!(leaders(&report), json!([2]));
    assert_eq!(codes(&report), json!(["replica-set-aside"]));
    assert_eq!(report["coverage"]["complete"], true);

    disk(&root, "2", &[&orders(0, 3)]);
    rebuild(&root).exits(2).says("may cut off offsets 10 to 39");
    let report = rebuild(&root).arg("--allow-missing").report(1);
    assert_eq!(leaders(&report), json!([1]));
    let lost = json!([{"topic": "orders", "partition": 0, "first_offset": 10, "last_offset": 19}]);
    assert_eq!(report["coverage"]["lost"], lost);
}

#[test]
fn a_replica_with_a_hole_or_an_impossible_start_copies_the_leader() {
    let log = Log::new("orders", 0).filled(3, 2, 10);
    let root = replicated(&[&log]);
    let middle = &files_ending(&root.join("1"), ".log")[1];
    for extension in ["log", "index", "timeindex"] {
        fs::remove_file(middle.with_extension(extension)).unwrap();
    }
    fs::write(
        root.join("2/log-start-offset-checkpoint"),
        "0\n1\norders 0 999\n",
    )
    .unwrap();
    let report = plan(&root).report(0);
    assert_eq!(
        topic(&report, "orders")["partitions"][0]["replicas"],
        json!([3, 1, 2])
    );
    assert_eq!(
        codes(&report),
        json!(["replica-set-aside", "replica-set-aside"])
    );
    assert_eq!(column(&report["renames"], "broker"), json!([1, 2]));
}

#[test]
fn epochs_and_producer_ids_rise_above_all_on_any_disk() {
    let root = Scratch::empty();
    let batch = Batch::of(0..3)
        .leader_epoch(70_000)
        .producer(5_000_000_000, 0, 0);
    disk(&root, "1", &[&Log::of([batch])]);
    let report = plan(&root).report(0);
    assert!(report["leader_epoch"].as_i64() > Some(70_000));
    assert!(report["next_producer_id"].as_i64() > Some(5_000_000_000));

    // An offset commit of version 3, and a transaction of version 0 with no partitions.
    let text = |text: &str| [&(text.len() as i16).to_be_bytes(), text.as_bytes()].concat();
    let key = [&[0, 1][..], &text("group"), &text("orders"), &[0; 4]].concat();
    let epoch = 900_000_i32.to_be_bytes();
    let value = [&[0, 3][..], &[0; 8], &epoch, &text(""), &[0; 8]].concat();
    let commit = Batch::new([Message::at(0).key(key).value(value)]);
    let key = [&[0, 0][..], &text("id")].concat();
    let value = [
        &[0, 0][..],
        &7_000_000_000_i64.to_be_bytes(),
        &[0; 7],
        &[0xff; 4],
        &[0; 16],
    ]
    .concat();
    let transaction = Batch::new([Message::at(0).key(key).value(value)]);
    let offsets = Log::new("__consumer_offsets", 0).with(commit);
    disk(
        &root,
        "1b",
        &[
            &offsets,
            &Log::new("__transaction_state", 0).with(transaction),
        ],
    );
    let report = plan(&root).report(0);
    assert!(report["leader_epoch"].as_i64() > Some(900_000));
    assert!(report["next_producer_id"].as_i64() > Some(7_000_000_000));
}

#[test]
fn absurd_numbers_are_named_and_cause_no_overflow() {
    let batch = Batch::of(0..3)
        .leader_epoch(i32::MAX)
        .producer(i64::MAX, 0, 0);
    let report = plan(&replicated(&[&Log::of([batch])])).report(0);
    assert_eq!(codes(&report)[0], "bad-leader-epoch");
    assert!(report["leader_epoch"].as_i64() > Some(0));

    let root = replicated(&[&orders(i32::MAX, 1)]);
    rebuild(&root)
        .arg("--allow-missing")
        .exits(2)
        .says("only 1 are here");
}

#[test]
fn a_missing_partition_is_refused_or_starts_empty() {
    let root = replicated(&[&orders(0, 1), &orders(2, 1)]);
    for command in [plan(&root), rebuild(&root)] {
        command.exits(2).says("orders-1 is missing");
        assert!(!root.beside("out").exists());
    }
    let report = rebuild(&root).arg("--allow-missing").report(1);
    assert_eq!(report["coverage"]["complete"], false);
    let ends = column(&topic(&report, "orders")["partitions"], "log_end_offset");
    assert_eq!(ends, json!([10, 0, 10]));
}

#[test]
fn each_witness_of_a_last_partition_is_heard() {
    let without = |folders: &[&str], files: &[&str]| {
        let dir = Scratch::copy_of(testdata("broker"));
        folders
            .iter()
            .for_each(|it| fs::remove_dir_all(dir.join(it)).unwrap());
        files
            .iter()
            .for_each(|it| fs::remove_file(dir.join(it)).unwrap());
        plan(&dir).exits(2)
    };
    let checkpoint = ["recovery-point-offset-checkpoint"];
    without(&["page-views-4"], &checkpoint).says("going by the metadata log");
    without(&["page-views-4", METADATA_LOG], &[]).says("lost folders of topic page-views");
    without(&["orders-2", METADATA_LOG], &checkpoint).says("going by committed offsets");
    without(
        &["orders-0", "orders-1", "orders-2", METADATA_LOG],
        &checkpoint,
    )
    .says("topic orders is missing");
}

#[test]
fn groups_must_stay_in_the_partitions_where_kafka_put_them() {
    // Java's hash of "billing" is -109829509, so of 50 partitions Kafka takes number 9.
    let key = [&[0, 2, 0, 7][..], b"billing"].concat();
    let group = Batch::new([Message::at(0).key(key).tombstone()]);
    let mut logs = Vec::from_iter((0..12).map(|it| Log::new("__consumer_offsets", it)));
    logs[9].push(group);
    let root = replicated(&Vec::from_iter(&logs));
    plan(&root)
        .exits(2)
        .says("__consumer_offsets has 50 partitions");
}

#[test]
fn a_missing_broker_is_refused() {
    let with = |names: &[&str], logs: &[&Log]| {
        let root = Scratch::empty();
        names.iter().for_each(|name| drop(disk(&root, name, logs)));
        root
    };
    let root = with(&["1", "3"], &[&orders(0, 1)]);
    plan(&root).exits(2).says("broker 2 seems to be missing");

    let root = with(&["1", "2"], &[&orders(0, 1), &orders(1, 1)]);
    disk(&root, "3", &[&orders(0, 1)]);
    plan(&root).exits(2).says("fewer of partitions 1");

    let root = with(&["1", "2"], &[&orders(0, 1), &orders(1, 0)]);
    plan(&root)
        .exits(2)
        .says("only ever followed, in partitions 1");

    let root = with(
        &["1", "2"],
        &[&Log::new("__consumer_offsets", 0).filled(1, 1, 1)],
    );
    plan(&root).exits(2).says("is 3 by default");
    plan(&root)
        .words("--config offsets.topic.replication.factor=2")
        .exits(0);

    let root = with(&["1"], &[&orders(0, 1)]);
    assert_eq!(codes(&plan(&root).report(0)), json!(["missing-replica"]));
}

#[test]
fn a_newer_topic_on_more_brokers_takes_the_name_and_otherwise_the_user_chooses() {
    let mut newer = Log::of([Batch::new([Message::at(0).time(1_800_000_000_000)])]);
    newer.topic_id = OTHER_ID.into();
    let (root, older) = (Scratch::empty(), orders(0, 5));
    disk(&root, "1", &[&older]);
    disk(&root, "2", &[&newer]);
    plan(&root).exits(2).says(OTHER_ID).says(&older.topic_id);
    plan(&root).arg("--allow-missing").exits(2).says("--prefer");

    disk(&root, "3", &[&newer]);
    let report = plan(&root).report(1);
    assert_eq!(topic(&report, "orders")["id"], OTHER_ID);
    assert_eq!(codes(&report), json!(["topic-left-out"]));
    let report = plan(&root).args(["--prefer", &older.topic_id]).report(1);
    assert_eq!(topic(&report, "orders")["id"], older.topic_id);
}

#[test]
fn the_script_swaps_strays_back_once_and_knows_its_directories() {
    let old = orders(0, 5);
    let root = replicated(&[&old]);
    let mut newer = orders(0, 1);
    newer.topic_id = OTHER_ID.into();
    for name in ["1", "2", "3"] {
        make_stray(root.join(name).join("orders-0"));
        disk(&root, name, &[&newer]);
    }
    // Any text can stand between the dot and `-stray`.
    let hostile = root.join("1/orders-0.$(touch pwned)'\"\n-stray");
    fs::rename(root.join(format!("1/orders-0{STRAY}")), hostile).unwrap();
    rebuild(&root).words("--prefer stray").exits(1);
    for dir in ["1", "2", "3", "1"].map(|name| root.join(name)) {
        rename_folders(&root, &dir).exits(0);
        assert_eq!(run("cat").arg(&dir).records(0), old.records());
        let strays = names(&dir).into_iter().filter(|it| it.ends_with("-stray"));
        assert_eq!(strays.count(), 1);
    }
    assert!(files_ending(&root, "pwned").is_empty());
    disk(&root, "4", &[&old]);
    rename_folders(&root, &root.join("4"))
        .exits(1)
        .says("did not read this directory");
}

#[test]
fn records_below_a_lost_log_start_are_listed_for_deletion() {
    let dir = broker_without_metadata();
    fs::write(dir.join("log-start-offset-checkpoint"), "0\n0\n").unwrap();
    rebuild(&dir).exits(0);
    let request = fs::read(dir.beside("out/delete-records.json")).unwrap();
    let request: Value = serde_json::from_slice(&request).unwrap();
    let mut hidden = answers("broker", "partitions.json");
    hidden.retain(|it| it["topic"] == "search-queries");
    let expected = column(&hidden.into(), "log_start_offset");
    assert_eq!(column(&request["partitions"], "offset"), expected);
}

#[test]
fn a_replica_that_remembers_delete_records_leads() {
    let root = replicated(&[&orders(0, 3)]);
    let mut trimmed = orders(0, 3);
    trimmed.checkpointed_start = Some(15);
    disk(&root, "3", &[&trimmed]);
    let report = plan(&root).report(0);
    assert_eq!((leaders(&report), codes(&report)), (json!([3]), json!([])));
}

#[test]
fn only_3_9_gets_a_bootstrap_checkpoint() {
    for (release, expected) in [("3.9.1", true), ("4.0", false)] {
        let root = replicated(&[&orders(0, 1)]);
        let command = run("rebuild-metadata").arg(&root).arg(root.beside("out"));
        command.args(["--release-version", release]).exits(0);
        assert_eq!(root.beside("out/bootstrap.checkpoint").exists(), expected);
    }
}

#[test]
fn bad_requests_are_refused() {
    let root = replicated(&[&orders(0, 1)]);
    let with = |paths: &[PathBuf], words: &str| {
        let command = run("rebuild-metadata").args(paths);
        command.words(words).exits(2)
    };
    let (release, out) = ("--release-version 4.4", root.beside("out"));
    with(&[root.join("1"), root.join("2")], release).says("last argument missing");
    with(&[root.join("1/orders-0"), out.clone()], release).says("only a part of it");
    with(&[root.to_owned(), out.clone()], "--release-version 4.40").says("expected 3.9");
    with(&[testdata("broker"), out.clone()], "--release-version 3.9").says("metadata.version 33");
    let voters = |list: &str| {
        rebuild(&root)
            .args(["--initial-controllers", list])
            .exits(2)
    };
    let dynamic = rebuild(&root).words("--config controller.quorum.bootstrap.servers=host:9093");
    dynamic
        .exits(2)
        .says("must be named with --initial-controllers");
    voters("1@host:9093").says("DIRECTORY_ID");
    voters(&format!("1@host:9093:Disk{:_>17}A", 2)).says("which is node 2's");

    fs::remove_file(root.join("2/orders-0/partition.metadata")).unwrap();
    rebuild(&root).exits(2).says("gives no topic id");
    copy_tree(&root.join("1"), &root.join("copy"));
    rebuild(&root).exits(2).says("copies of one log directory");
    fs::remove_file(root.join("1/meta.properties")).unwrap();
    rebuild(&root).exits(2).says("no meta.properties");
    assert!(!out.exists());
}
