//! `metadata`.

use std::fs;

use serde_json::json;

use super::column;
use super::records::{
    ORDERS, ORDERS_ID, compact, metadata_log, partition, record, snapshot, topic, topic_config,
};
use crate::support::files::{Scratch, testdata};
use crate::support::run::run;
use crate::support::writer::{Batch, EPOCH, Log, Message};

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

#[test]
fn naming_a_partition_does_not_shrink_its_topic() {
    let metadata = |flags| run("metadata").arg(testdata("broker")).words(flags);
    let shown = metadata("-t orders -p 1").exits(0);
    let mut rows = shown.text().lines().filter(|row| row.starts_with("orders"));
    assert_eq!(rows.next().unwrap().split_whitespace().nth(2), Some("3"));
    assert!(rows.next().unwrap().starts_with("orders-1 "));
    assert_eq!(rows.next(), None);
    metadata("-t orders -p 3").exits(2).says("no partition 3");
}

#[test]
fn overrides_may_come_before_their_topic() {
    let dir = Scratch::with_logs(&[&metadata_log(&[
        topic_config("orders", "cleanup.policy", "compact"),
        topic_config("never-created", "retention.ms", "1"),
        topic("orders", ORDERS),
        partition(ORDERS, 1),
        record(9, &[&ORDERS]),
        topic("orders", [2; 16]),
    ])]);
    let at = |offset| run("metadata").arg(&dir).args(["--at", offset]).report(0);
    let created = at("3");
    assert_eq!(
        column(&created["topics"], "config"),
        json!([{"cleanup.policy": "compact"}])
    );
    assert_eq!(created["topics"][0]["config_changes"], json!([]));
    assert_eq!(created["warnings"], json!([]));
    assert_eq!(column(&at("5")["topics"], "config"), json!([{}]));
}

#[test]
fn a_topics_name_for_a_setting_counts_only_with_config() {
    let dir = Scratch::with_logs(&[&Log::of([Batch::of(0..1)])]);
    let file = dir.beside("server.properties");
    fs::write(
        &file,
        "log.retention.hours=1\nretention.ms=5\ncleanup.policy=compact\nsegment.ms=?",
    )
    .unwrap();
    let settings = |flags| {
        let report = run("ls")
            .arg(&dir)
            .arg("--server-properties")
            .arg(&file)
            .words(flags)
            .report(0);
        json!([
            report["topics"][0]["retention_ms"],
            report["topics"][0]["cleanup_policy"]
        ])
    };
    assert_eq!(settings(""), json!([3_600_000, "delete"]));
    assert_eq!(settings("--config retention.ms=7"), json!([7, "delete"]));
}
