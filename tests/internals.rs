//! `metadata`, `groups` and `txns`: against a real broker's stored answers, and on logs written here
//! for what a broker cannot be made to do.

mod support;

use std::fs;

use serde_json::{Value, json};
use support::files::{Scratch, testdata};
use support::run::run;
use support::writer::{Batch, EPOCH, Log, Marker, Message};

const ORDERS: [u8; 16] = [1; 16];
const ORDERS_ID: &str = "AQEBAQEBAQEBAQEBAQEBAQ";

fn compact(text: &str) -> Vec<u8> {
    [&[text.len() as u8 + 1], text.as_bytes()].concat()
}

fn classic(text: &str) -> Vec<u8> {
    [&(text.len() as i16).to_be_bytes(), text.as_bytes()].concat()
}

/// Version 0 of a metadata record, with no tagged fields.
fn record(kind: u8, fields: &[&[u8]]) -> Vec<u8> {
    [&[1, kind, 0], &fields.concat()[..], &[0]].concat()
}

fn topic(name: &str, id: [u8; 16]) -> Vec<u8> {
    record(2, &[&compact(name), &id])
}

/// Replicas 1 and 2, of which only the leader is in sync.
fn partition(id: [u8; 16], leader: u8) -> Vec<u8> {
    let (replicas, isr) = ([3, 0, 0, 0, 1, 0, 0, 0, 2], [2, 0, 0, 0, leader]);
    record(
        3,
        &[
            &[0; 4],
            &id,
            &replicas,
            &isr,
            &[1, 1],
            &[0, 0, 0, leader],
            &[0; 8],
        ],
    )
}

fn topic_config(topic: &str, name: &str, value: &str) -> Vec<u8> {
    record(4, &[&[2], &compact(topic), &compact(name), &compact(value)])
}

fn metadata_log(records: &[Vec<u8>]) -> Log {
    let mut log = Log::new("__cluster_metadata", 0);
    for (offset, value) in (0..).zip(records) {
        log.push(Batch::new([Message::at(offset)
            .no_key()
            .value(value.clone())]));
    }
    log
}

fn snapshot(last_offset: i64, records: &[Vec<u8>]) -> Vec<u8> {
    let control = |offset, kind: u8, value: Vec<u8>| Batch {
        control: true,
        ..Batch::new([Message::at(offset).key([0, 0, 0, kind]).value(value)])
    };
    let header = [
        &[0, 0][..],
        &(EPOCH + 1000 * last_offset).to_be_bytes(),
        &[0],
    ]
    .concat();
    let data = (1..)
        .zip(records)
        .map(|(offset, value)| Message::at(offset).no_key().value(value.clone()));
    let batches = [
        control(0, 3, header),
        Batch::new(data),
        control(records.len() as i64 + 1, 4, vec![0; 3]),
    ];
    batches.iter().flat_map(Batch::encode).collect()
}

fn column(rows: &Value, field: &str) -> Value {
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| row[field].clone())
        .collect()
}

fn answers(name: &str) -> Value {
    serde_json::from_slice(&fs::read(testdata(&format!("answers/{name}.json"))).unwrap()).unwrap()
}

#[test]
fn the_stored_broker_reads_as_its_admin_client_answered() {
    let report = |command| run(command).arg(testdata("broker")).report(0);
    let (metadata, topics) = (report("metadata"), answers("broker/topics"));
    for (ours, theirs) in [("name", "topic"), ("id", "topic_id"), ("config", "configs")] {
        assert_eq!(column(&metadata["topics"], ours), column(&topics, theirs));
    }
    assert_eq!(
        metadata["cluster_id"],
        answers("broker/cluster")["cluster_id"]
    );
    assert_eq!(metadata["quotas"], answers("broker/cluster")["quotas"]);
    // The broker was asked before it stopped and gave up its leaderships.
    let partitions = &metadata["topics"][0]["partitions"];
    assert_eq!(
        column(partitions, "last_leader"),
        column(&topics[0]["assignments"], "leader")
    );
    assert_eq!(column(partitions, "leader"), json!([-1, -1]));

    let (groups, expected) = (
        report("groups")["groups"].clone(),
        answers("broker/members"),
    );
    assert_eq!(column(&groups, "group"), column(&expected, "group"));
    for (ours, theirs) in groups
        .as_array()
        .unwrap()
        .iter()
        .zip(expected.as_array().unwrap())
    {
        let mut members = ours["members"].clone();
        members
            .as_array_mut()
            .unwrap()
            .sort_by_key(|member| member["client_id"].to_string());
        for field in [
            "member_id",
            "instance_id",
            "client_id",
            "host",
            "assignment",
        ] {
            assert_eq!(column(&members, field), column(&theirs["members"], field));
        }
    }

    let open = report("txns")["open"].clone();
    assert_eq!(
        column(&open, "topic"),
        json!(["__consumer_offsets", "payments"])
    );
    assert_eq!(
        column(&open, "transactional_id"),
        json!(["refunds-1", "refunds-1"])
    );
    let partitions = answers("broker/partitions");
    let payments = partitions
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["topic"] == "payments")
        .unwrap();
    assert_eq!(
        open[1]["last_stable_offset"],
        payments["last_stable_offset"]
    );
}

#[test]
fn stored_offsets_of_every_age_are_those_that_the_brokers_gave() {
    for name in ["broker", "legacy"] {
        let (report, expected) = (
            run("groups").arg(testdata(name)).report(0),
            answers(&format!("{name}/groups")),
        );
        for field in ["group", "topic", "partition", "offset"] {
            assert_eq!(
                column(&report["offsets"], field),
                column(&expected, field),
                "{name}"
            );
        }
    }
}

fn orders_history() -> [Vec<u8>; 6] {
    [
        topic("orders", ORDERS),
        topic_config("orders", "retention.ms", "1000"),
        partition(ORDERS, 1),
        topic_config("orders", "retention.ms", "2000"),
        record(9, &[&ORDERS]),
        topic("orders", [2; 16]),
    ]
}

#[test]
fn at_shows_a_topic_before_it_was_changed_and_deleted() {
    let dir = Scratch::with_logs(&[&metadata_log(&orders_history())]);
    let configs = |at: &str| {
        column(
            &run("metadata").arg(&dir).args(["--at", at]).report(0)["topics"],
            "config",
        )
    };
    assert_eq!(configs("2"), json!([{"retention.ms": "1000"}]));
    assert_eq!(
        configs("2023-11-14T22:13:23Z"),
        json!([{"retention.ms": "2000"}])
    );
    assert_eq!(configs(&(EPOCH + 4999).to_string()), json!([]));
    assert_eq!(configs("5"), json!([{}]));
    run("metadata").arg(&dir).words("--at 2001-01-01").exits(2);

    let deleted = &run("metadata").arg(&dir).report(0)["deleted_topics"][0];
    assert_eq!(
        (&deleted["id"], &deleted["deleted"]["offset"]),
        (&json!(ORDERS_ID), &json!(4))
    );
    let change = json!({"offset": 3, "timestamp": EPOCH + 3000, "name": "retention.ms", "old": "1000", "new": "2000"});
    assert_eq!(deleted["config_changes"], json!([change]));
    let text = run("metadata").arg(&dir).words("-t orders").exits(0);
    assert!(
        text.text().contains("retention.ms: 1000 -> 2000"),
        "{}",
        text.text()
    );
    run("metadata").arg(&dir).words("-t nowhere").exits(2);
}

#[test]
fn only_ended_metadata_transactions_count() {
    let (begin, end, abort) = (record(23, &[]), record(24, &[]), record(25, &[]));
    let (kept, aborted, open) = (
        topic("kept", [1; 16]),
        topic("aborted", [2; 16]),
        topic("open", [3; 16]),
    );
    let dir = Scratch::with_logs(&[&metadata_log(&[
        begin.clone(),
        kept,
        end,
        begin.clone(),
        aborted,
        abort,
        begin,
        open,
    ])]);
    assert_eq!(
        column(&run("metadata").arg(&dir).report(0)["topics"], "name"),
        json!(["kept"])
    );
    assert_eq!(
        run("metadata").arg(&dir).words("--at 1").report(0)["topics"],
        json!([])
    );
}

#[test]
fn the_snapshot_gives_the_state_and_the_log_before_it_the_history() {
    let history = orders_history();
    let dir = Scratch::with_logs(&[&metadata_log(&history)]);
    let path = dir.join("__cluster_metadata-0/00000000000000000005-0000000001.checkpoint");
    let whole = snapshot(4, &[topic("only-in-snapshot", [7; 16])]);
    fs::write(&path, &whole).unwrap();
    let report = run("metadata").arg(&dir).report(0);
    assert_eq!(
        column(&report["topics"], "name"),
        json!(["only-in-snapshot", "orders"])
    );
    assert_eq!(column(&report["deleted_topics"], "id"), json!([ORDERS_ID]));
    assert_eq!(
        column(
            &run("metadata").arg(&dir).words("--at 3").report(0)["topics"],
            "id"
        ),
        json!([ORDERS_ID])
    );

    fs::write(&path, &whole[..whole.len() - 10]).unwrap();
    let output = run("metadata").arg(&dir).arg("--json").exits(1);
    assert_eq!(
        column(
            &output.says("skipped this snapshot").json()["topics"],
            "name"
        ),
        json!(["orders"])
    );
}

#[test]
fn a_log_without_its_start_needs_a_snapshot() {
    let last = Batch::new([Message::at(5).no_key().value(topic("late", ORDERS))]);
    let dir = Scratch::with_logs(&[&Log::new("__cluster_metadata", 0).roll_at(5).with(last)]);
    run("metadata").arg(&dir).exits(1).says("offsets 0 to 4");
    let path = dir.join("__cluster_metadata-0/00000000000000000005-0000000001.checkpoint");
    fs::write(path, snapshot(4, &[topic("early", [7; 16])])).unwrap();
    assert_eq!(
        column(&run("metadata").arg(&dir).report(0)["topics"], "name"),
        json!(["early", "late"])
    );
    run("metadata")
        .arg(&dir)
        .words("--at 3")
        .exits(2)
        .says("offset 4");
    let older = dir.join("__cluster_metadata-0/00000000000000000002-0000000001.checkpoint");
    fs::write(older, snapshot(1, &[topic("early", [7; 16])])).unwrap();
    run("metadata").arg(&dir).words("--at 1").exits(0);
    run("metadata")
        .arg(&dir)
        .words("--at 3")
        .exits(1)
        .says("offsets 2 to 3");
}

#[test]
fn unknown_records_are_skipped_but_damage_is_a_loss() {
    let records = [
        topic("a", [1; 16]),
        record(99, &[b"future"]),
        topic("b", [2; 16]),
        topic("c", [3; 16]),
    ];
    let (dir, written) = Scratch::with_log(&metadata_log(&records));
    run("metadata")
        .arg(&dir)
        .exits(0)
        .says("unknown record type 99");
    written.batch_at(2).corrupt();
    let output = run("metadata").arg(&dir).arg("--json").exits(1);
    assert_eq!(
        column(&output.says("lost offset 2").json()["topics"], "name"),
        json!(["a", "c"])
    );
}

#[test]
fn secrets_and_escapes_stay_off_the_terminal() {
    let password = record(
        4,
        &[
            &[4],
            &compact("1"),
            &compact("ssl.key.password"),
            &compact("swordfish"),
        ],
    );
    let plugin = |value| topic_config("orders", "acme.token", value);
    let escape = topic_config("orders", "compression.type", "\x1b[2J");
    let records = [
        password,
        topic("orders", ORDERS),
        partition(ORDERS, 1),
        plugin("swordfish1"),
        plugin("swordfish2"),
        escape,
    ];
    let dir = Scratch::with_logs(&[&metadata_log(&records)]);
    for flags in ["", "--json", "-t orders"] {
        let output = run("metadata").arg(&dir).words(flags).exits(0);
        assert!(
            !output.text().contains("swordfish") && !output.text().contains('\x1b'),
            "{}",
            output.text()
        );
        let shown = run("metadata")
            .arg(&dir)
            .words(flags)
            .arg("--show-secrets")
            .exits(0);
        assert!(shown.text().contains("swordfish2"), "{}", shown.text());
    }
}

#[test]
fn a_zookeeper_directory_has_no_metadata() {
    let dir = Scratch::with_logs(&[&Log::new("orders", 0)]);
    run("metadata").arg(&dir).exits(2).says("metadata.log.dir");
    fs::write(dir.join("meta.properties"), "version=0\nbroker.id=1\n").unwrap();
    run("metadata").arg(&dir).exits(2).says("ZooKeeper");
}

/// A commit of `offset` in `orders-0`, or a tombstone. Key types 0 and 1 mean the same.
fn commit(at: i64, key_type: u8, group: &str, offset: Option<i64>) -> Batch {
    let key = [
        &[0, key_type][..],
        &classic(group),
        &classic("orders"),
        &[0; 4],
    ]
    .concat();
    let message = Message::at(at).key(key);
    Batch::new([match offset {
        Some(offset) => message.value(
            [
                &[0, 0][..],
                &offset.to_be_bytes(),
                &classic(""),
                &EPOCH.to_be_bytes(),
            ]
            .concat(),
        ),
        None => message.tombstone(),
    }])
}

#[test]
fn only_committed_offsets_count() {
    let mut log = Log::new("__consumer_offsets", 3);
    for batch in [
        commit(0, 1, "a", Some(1)).in_transaction(7),
        Batch::marker(1, 7, Marker::Commit),
        commit(2, 1, "a", Some(2)).in_transaction(7),
        Batch::marker(3, 7, Marker::Abort),
        commit(4, 1, "a", Some(3)).in_transaction(7),
        commit(5, 1, "b", Some(4)).in_transaction(8),
        commit(6, 1, "b", Some(5)),
        Batch::marker(7, 8, Marker::Commit),
        commit(8, 0, "deleted", Some(6)),
        commit(9, 1, "deleted", None),
        commit(10, 1, "past-the-end", Some(11)),
    ] {
        log.push(batch);
    }
    let dir = Scratch::with_logs(&[&log, &Log::of([Batch::of(0..10)])]);
    let output = run("groups").arg(&dir).arg("--json").exits(0);
    let report = output.says("1 of an assumed 50 partitions").json();
    assert_eq!(
        column(&report["groups"], "group"),
        json!(["a", "b", "past-the-end"])
    );
    assert_eq!(column(&report["offsets"], "offset"), json!([1, 5, 11]));
    assert_eq!(column(&report["offsets"], "lag"), json!([9, 5, null]));
    assert_eq!(report["offsets"][0]["commit_timestamp"], EPOCH);
    assert_eq!(
        column(
            &run("groups").arg(&dir).words("-g b").report(0)["offsets"],
            "offset"
        ),
        json!([5])
    );
    run("groups").arg(&dir).words("-g deleted").exits(2);

    fs::remove_dir_all(dir.join("orders-0")).unwrap();
    assert_eq!(
        column(
            &run("groups").arg(&dir).words("-t orders").report(0)["offsets"],
            "lag"
        ),
        json!([null, null, null])
    );
}

#[test]
fn a_lost_commit_is_reported() {
    let log = Log::new("__consumer_offsets", 0)
        .with(commit(0, 1, "a", Some(1)))
        .with(commit(1, 1, "a", Some(2)));
    let (dir, written) = Scratch::with_log(&log.with(commit(2, 1, "b", Some(3))));
    written.batch_at(1).corrupt();
    run("groups").arg(&dir).exits(1).says("lost offset 1");
}

/// The coordinator's entry for `checkout`, whose transaction includes one partition of `orders`.
fn coordinator(producer: i64, status: u8, partition: u8) -> Log {
    let partitions = [
        &[0, 0, 0, 1][..],
        &classic("orders"),
        &[0, 0, 0, 1, 0, 0, 0, partition],
    ]
    .concat();
    let times = [EPOCH.to_be_bytes(), EPOCH.to_be_bytes()].concat();
    let value = [
        &[0, 0][..],
        &producer.to_be_bytes(),
        &[0, 0],
        &60_000_i32.to_be_bytes(),
        &[status],
        &partitions,
        &times,
    ];
    let message = Message::at(0)
        .key([vec![0, 0], classic("checkout")].concat())
        .value(value.concat());
    Log::new("__transaction_state", 0).with(Batch::new([message.time(EPOCH + 90_000)]))
}

fn stuck_orders() -> Log {
    Log::of([
        Batch::of(0..2).in_transaction(7),
        Batch::marker(2, 7, Marker::Commit),
        Batch::of(3..5).in_transaction(7),
        Batch::of(5..6).in_transaction(8),
        Batch::marker(6, 8, Marker::Abort),
        Batch::of(7..10),
    ])
}

const ONE_COORDINATOR: &str = "--config transaction.state.log.num.partitions=1";

#[test]
fn the_coordinator_decides_between_ongoing_hanging_and_unknown() {
    let (ongoing, prepare_commit, complete_commit) = (1, 2, 4);
    for (entry, flags, state) in [
        (coordinator(7, ongoing, 0), "", "ongoing"),
        (coordinator(7, prepare_commit, 0), "", "ongoing"),
        (coordinator(7, ongoing, 1), "", "hanging"),
        (coordinator(7, complete_commit, 0), "", "hanging"),
        (coordinator(9, ongoing, 0), ONE_COORDINATOR, "hanging"),
        (coordinator(9, ongoing, 0), "", "unknown"),
    ] {
        let dir = Scratch::with_logs(&[&stuck_orders(), &entry]);
        let open = &run("txns").arg(&dir).words(flags).report(0)["open"];
        assert_eq!(column(open, "state"), json!([state]));
        let numbers = [
            "first_offset",
            "last_stable_offset",
            "records",
            "hidden_records",
        ]
        .map(|field| &open[0][field]);
        assert_eq!(numbers, [3, 3, 2, 6]);
        assert_eq!(
            open[0]["age_ms"],
            if state == "ongoing" { 90_000 } else { 86_000 }
        );
        let text = run("txns").arg(&dir).words(flags).exits(0);
        let command = "abort --topic orders --partition 0 --start-offset 3";
        assert_eq!(
            text.text().contains(command),
            state == "hanging",
            "{}",
            text.text()
        );
    }
}

#[test]
fn a_marker_that_may_be_lost_or_not_yet_replicated_is_never_called_hanging() {
    let completed = coordinator(7, 4, 0);
    let (dir, written) = Scratch::with_log(&stuck_orders());
    completed.write(&dir.join("__transaction_state-0"));
    written.batch_at(6).zero();
    assert_eq!(
        run("txns").arg(&dir).report(1)["open"][0]["state"],
        "unknown"
    );

    let newer = Log::of([Batch::of(0..2).in_transaction(7).producer(7, 1, 0)]);
    let dir = Scratch::with_logs(&[&newer, &completed]);
    assert_eq!(
        run("txns").arg(&dir).report(0)["open"][0]["state"],
        "unknown"
    );

    for (leader, state) in [(1, "hanging"), (2, "unknown")] {
        let metadata = metadata_log(&[topic("orders", ORDERS), partition(ORDERS, leader)]);
        let dir = Scratch::with_logs(&[&stuck_orders(), &completed, &metadata]);
        assert_eq!(run("txns").arg(&dir).report(0)["open"][0]["state"], state);
    }
}

#[test]
fn a_producer_snapshot_remembers_a_transaction_that_retention_has_overtaken() {
    let dir = Scratch::with_logs(&[&Log::of([Batch::of(100..104)])]);
    assert_eq!(run("txns").arg(&dir).report(0)["open"], json!([]));
    let entry = [&7_i64.to_be_bytes()[..], &[0; 30], &40_i64.to_be_bytes()].concat();
    let body = [&[0, 0, 0, 1][..], &entry].concat();
    let file = [&[0, 1][..], &crc32c::crc32c(&body).to_be_bytes(), &body].concat();
    fs::write(dir.join("orders-0/00000000000000000104.snapshot"), file).unwrap();
    let open = &run("txns").arg(&dir).report(0)["open"][0];
    let numbers = [
        "producer_id",
        "first_offset",
        "last_stable_offset",
        "hidden_records",
    ]
    .map(|field| &open[field]);
    assert_eq!(numbers, [7, 40, 100, 4]);
}
