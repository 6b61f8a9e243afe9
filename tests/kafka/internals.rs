//! `metadata`, `groups`, `txns` and `dump` against a real broker's answers and its own dump tool.

use std::path::Path;

use crate::oracle::{Broker, Message, Setup, dump_log, java};
use crate::support::files::{Scratch, files_ending, patch, set_len};
use crate::support::run::{run, same_lines};
use crate::support::writer::Batch;
use serde_json::{Value, json};

fn items(value: &Value) -> &[Value] {
    value.as_array().expect("an array")
}

fn pick(row: &Value, fields: &str) -> Value {
    fields
        .split(' ')
        .map(|field| (field, row[field].clone()))
        .collect()
}

fn pick_all(rows: &Value, fields: &str) -> Value {
    items(rows).iter().map(|row| pick(row, fields)).collect()
}

fn sorted(rows: &Value) -> Vec<Value> {
    let mut rows = items(rows).to_vec();
    rows.sort_by_key(|row| row["client_id"].to_string() + &row["principal"].to_string());
    rows
}

/// Some of everything that a cluster writes for itself.
fn live_a_little(kafka: &Broker) {
    kafka.create_topic(
        "orders",
        3,
        &[
            ("internal.segment.bytes", "2048"),
            ("index.interval.bytes", "200"),
        ],
    );
    kafka.create_topic(
        "prices",
        1,
        &[("cleanup.policy", "compact"), ("retention.ms", "7200000")],
    );
    kafka.create_topic("scratch", 1, &[("retention.bytes", "9000000")]);
    kafka.delete_topic("scratch");
    kafka.create_topic("scratch", 2, &[]);
    kafka.set_topic_config("prices", &[("min.cleanable.dirty.ratio", "0.25")]);
    kafka.unset_topic_config("prices", "retention.ms");
    kafka.set_cluster_config(&[("log.retention.bytes", "100000000")]);
    kafka.set_broker_config(&[("listener.name.plaintext.ssl.key.password", "swordfish")]);
    kafka.allow("User:billing", "read", "topic", "orders");
    kafka.allow("User:shop", "write", "transactional_id", "checkout");
    kafka.set_quota("user", "billing", "consumer_byte_rate", 20_971_520);
    kafka.set_scram_password("billing", "swordfish");

    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        let producer = kafka.producer(&[("transactional.id", codec), ("compression.type", codec)]);
        for round in 0..6 {
            producer.begin();
            let odd = Message::new(*b"\xed\xa0\x80 \xf0\x9f \xc0\xaf\xed\xbf", "line\nbreak é");
            let records = [
                odd.header("a", None).header("b", Some(b"x")),
                Message::keyless(""),
                Message::tombstone("k"),
            ];
            producer.send("orders", round % 3, &records);
            producer.send_offset("enricher", "orders", 0, round.into());
            if round % 2 == 0 {
                producer.commit()
            } else {
                producer.abort()
            }
        }
    }
    let pending = kafka.producer(&[("transactional.id", "checkout")]);
    pending.begin();
    pending.send("orders", 1, &[Message::keyless("held back")]);
    pending.send_offset("enricher", "orders", 0, 20);
    kafka.producer(&[]).send(
        "orders",
        1,
        &[Message::keyless("behind it"), Message::keyless("too")],
    );
    kafka.await_markers();

    kafka
        .join("classic", &["orders"], &[("group.instance.id", "host-1")])
        .commit("orders", 2, 5);
    kafka
        .join(
            "modern",
            &["orders", "prices"],
            &[("group.protocol", "consumer")],
        )
        .commit("orders", 1, 7);
    let upgraded = kafka.join("upgraded", &["orders"], &[]);
    upgraded.commit("orders", 0, 3);
    upgraded.leave();
    kafka.join("upgraded", &["orders"], &[("group.protocol", "consumer")]);
    kafka.share("workers", "orders", 3);
    kafka.commit_offset("manual", "orders", 0, 1);
    kafka.commit_offset("manual", "orders", 1, 2);
    kafka.delete_offset("manual", "orders", 0);
    kafka.commit_offset("gone", "orders", 0, 1);
    kafka.delete_group("gone");
}

#[test]
#[ignore = "needs Java and Maven"]
fn reports_and_dumps_agree_with_kafka() {
    let dir = Scratch::empty();
    let snapshots = [("metadata.log.max.record.bytes.between.snapshots", "2000")];
    let kafka = Setup::fresh(&[&dir]).with(&snapshots).start();
    live_a_little(&kafka);
    let (topics, cluster, groups) = (kafka.topics(), kafka.cluster(), kafka.groups());
    let (transactions, held) = (kafka.transactions(), kafka.offsets("orders", 1));
    let killed = kafka.kill();

    check_metadata(&dir, &topics, &cluster);
    check_groups(&dir, &groups);
    let open = run("txns").arg(&dir).words("-t orders").report(0)["open"].clone();
    let ongoing = transactions
        .iter()
        .find(|txn| txn["state"] == "Ongoing")
        .unwrap();
    let expected = json!({
        "partition": 1, "producer_id": ongoing["producer_id"], "transactional_id": "checkout", "state": "ongoing",
        "last_stable_offset": held.last_stable_offset, "hidden_records": 3, "start_timestamp": ongoing["start_time_ms"],
    });
    let fields = "partition producer_id transactional_id state last_stable_offset hidden_records start_timestamp";
    assert_eq!(pick_all(&open, fields), json!([expected]));

    killed.start().stop();
    check_dumps(&dir);
}

fn check_metadata(dir: &Path, topics: &[Value], cluster: &Value) {
    let report = run("metadata").arg(dir).report(0);
    assert!(report["snapshot"].is_string());
    let ours = items(&report["topics"]).iter().map(|topic| {
        json!({
            "topic": topic["name"], "topic_id": topic["id"], "partitions": items(&topic["partitions"]).len(),
            "configs": topic["config"], "assignments": pick_all(&topic["partitions"], "partition leader replicas isr"),
        })
    });
    assert_eq!(ours.collect::<Vec<_>>(), topics);
    assert_eq!(pick(&report, "cluster_id"), pick(cluster, "cluster_id"));
    assert_eq!(report["features"], pick_features(&cluster["features"]));
    let endpoint = &report["brokers"][0]["endpoints"][0];
    assert_eq!(
        pick(endpoint, "host port"),
        pick(&cluster["brokers"][0], "host port")
    );
    assert_eq!(sorted(&report["acls"]), sorted(&cluster["acls"]));
    assert_eq!(report["quotas"], cluster["quotas"]);
    assert_eq!(report["scram_users"][0]["name"], cluster["scram_users"][0]);
    assert_eq!(
        pick_all(&report["deleted_topics"], "name"),
        json!([{"name": "scratch"}])
    );
    assert!(!report.to_string().contains("swordfish"));
    assert!(
        run("metadata")
            .arg(dir)
            .arg("--show-secrets")
            .report(0)
            .to_string()
            .contains("swordfish")
    );
}

/// The quorum's own version is kept in control records, apart from the features.
fn pick_features(features: &Value) -> Value {
    let mut features = features.clone();
    features.as_object_mut().unwrap().remove("kraft.version");
    features
}

fn check_groups(dir: &Path, expected: &[Value]) {
    let report = run("groups").arg(dir).report(0);
    assert_eq!(
        pick_all(&report["groups"], "group"),
        pick_all(&expected.into(), "group")
    );
    for (ours, theirs) in items(&report["groups"]).iter().zip(expected) {
        assert_eq!(
            ours["type"],
            theirs["type"].as_str().unwrap().to_lowercase()
        );
        let members = pick_all(
            &ours["members"],
            "member_id instance_id client_id host assignment",
        );
        assert_eq!(
            sorted(&members),
            sorted(&theirs["members"]),
            "{}",
            ours["group"]
        );
        let offsets = items(&report["offsets"])
            .iter()
            .filter(|row| row["group"] == ours["group"]);
        let offsets: Value = offsets
            .map(|row| pick(row, "topic partition offset"))
            .collect();
        assert_eq!(offsets, theirs["offsets"], "{}", ours["group"]);
    }
}

fn check_dumps(dir: &Path) {
    let files = |folder: &str, suffixes: &[&str]| {
        let all = suffixes.iter().flat_map(|suffix| files_ending(dir, suffix));
        let names = all.map(|path| path.strip_prefix(dir).unwrap().display().to_string());
        names
            .filter(|name| name.starts_with(folder))
            .collect::<Vec<_>>()
            .join(",")
    };
    let indexes = files(
        "orders",
        &[".index", ".timeindex", ".txnindex", ".snapshot"],
    );
    for (files, flags) in [
        (files("", &[".log", ".checkpoint"]), "--deep-iteration"),
        (files("orders", &[".log"]), "--print-data-log"),
        (
            files("orders", &[".log"]),
            "--print-data-log --skip-record-metadata --max-bytes 700",
        ),
        (indexes.clone(), ""),
        (indexes, "--index-sanity-check"),
        (
            files("__cluster_metadata", &[".log", ".checkpoint"]),
            "--cluster-metadata-decoder",
        ),
        (files("__consumer_offsets", &[".log"]), "--offsets-decoder"),
        (
            files("__transaction_state", &[".log"]),
            "--transaction-log-decoder",
        ),
        (
            files("__share_group_state", &[".log"]),
            "--share-group-state-decoder",
        ),
    ] {
        assert_eq!(same_dump(dir, &files, flags), 0, "{flags}");
    }

    // Damage: a bad CRC, an unknown magic and a torn end are shown, and a bad length is fatal.
    let name = "orders-0/00000000000000000000.log";
    let (log, size) = (dir.join(name), dir.join(name).metadata().unwrap().len());
    patch(&log, 16, &[7, 0, 0, 0, 0]);
    set_len(&log, size - 5);
    assert_eq!(same_dump(dir, name, "--print-data-log"), 0);
    patch(&log, 8, &[0, 0, 0, 3]);
    assert_eq!(same_dump(dir, &format!("{name},{name}"), ""), 1);
}

/// Returns the exit status of both.
#[track_caller]
fn same_dump(dir: &Path, files: &str, flags: &str) -> i32 {
    let args: Vec<_> = ["--files", files]
        .into_iter()
        .chain(flags.split_whitespace())
        .collect();
    let mut ours = run("dump").args(&args).arg("--show-secrets");
    ours.command.current_dir(dir);
    let (ours, theirs) = (ours.output(), dump_log(dir, &args));
    same_lines(ours.text(), &String::from_utf8(theirs.stdout).unwrap());
    assert_eq!(ours.code, theirs.exit_code, "{flags}: {}", theirs.stderr);
    ours.code
}

#[test]
#[ignore = "needs Java and Maven"]
fn every_layout_reads_what_kafka_serialises() {
    let dir = Scratch::empty();
    let program = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/layouts/Samples.java");
    let output = java()
        .arg(program)
        .arg(&*dir)
        .args(["2", "100"])
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    for (topic, decoder) in [
        ("__cluster_metadata", "--cluster-metadata-decoder"),
        ("__consumer_offsets", "--offsets-decoder"),
        ("__transaction_state", "--transaction-log-decoder"),
        ("__share_group_state", "--share-group-state-decoder"),
        ("__remote_log_metadata", "--remote-log-metadata-decoder"),
    ] {
        let segment = dir.join(format!("{topic}-0/00000000000000000000.log"));
        let ours = run("dump")
            .arg("--files")
            .arg(segment)
            .args([decoder, "--show-secrets"])
            .exits(0);
        same_lines(
            ours.text(),
            &std::fs::read_to_string(dir.join(format!("{topic}.txt"))).unwrap(),
        );
    }
}

#[test]
#[ignore = "needs Java and Maven"]
fn the_suggested_command_frees_a_hanging_transaction() {
    let dir = Scratch::empty();
    let kafka = Setup::fresh(&[&dir]).start();
    kafka.create_topic("orders", 1, &[]);
    kafka
        .producer(&[])
        .send("orders", 0, &[Message::keyless("before")]);
    let producer = kafka.producer(&[("transactional.id", "checkout")]);
    producer.begin();
    producer.send("orders", 0, &[Message::keyless("held back")]);
    let stopped = kafka.stop();
    // The coordinator loses its memory, as after an unclean election.
    for file in files_ending(&dir, "") {
        if file.is_file()
            && file.to_string_lossy().contains("__transaction_state")
            && !file.ends_with("partition.metadata")
        {
            std::fs::remove_file(file).unwrap();
        }
    }
    let kafka = stopped.start();
    assert_eq!(
        (
            kafka.transactions().len(),
            kafka.offsets("orders", 0).last_stable_offset
        ),
        (0, 1)
    );

    let open = run("txns").arg(&dir).report(0)["open"][0].clone();
    assert_eq!(open["state"], "hanging");
    let command = open["abort_command"]
        .as_str()
        .unwrap()
        .replace("HOST:PORT", kafka.address());
    let aborted = java()
        .arg("org.apache.kafka.tools.TransactionsCommand")
        .args(command.split(' ').skip(1))
        .output()
        .unwrap();
    assert!(
        aborted.status.success(),
        "{}",
        String::from_utf8_lossy(&aborted.stderr)
    );
    assert_eq!(kafka.offsets("orders", 0).last_stable_offset, 3);
    kafka.kill();
    assert_eq!(run("txns").arg(&dir).report(0)["open"], json!([]));
}

#[test]
#[ignore = "needs Java and Maven"]
fn wrong_offset_deltas_are_dumped_as_they_are_stored() {
    let dir = Scratch::empty();
    let batches = [
        Batch::of(0..3).encode_with_deltas(0, |index| index),
        Batch::of(3..6).encode_with_deltas(3, |index| index),
        Batch::of(6..9).encode_with_deltas(2, |_| 0),
    ];
    let segment = dir.join("00000000000000000000.log");
    std::fs::write(&segment, batches.concat()).unwrap();
    let args = ["--files", segment.to_str().unwrap(), "--print-data-log"];
    let theirs = String::from_utf8(dump_log(&dir, &args).stdout).unwrap();
    same_lines(run("dump").args(args).exits(0).text(), &theirs);
}
