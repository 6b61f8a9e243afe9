//! The flags that choose what is served, and what is never served.

use std::fs;

use super::{all, serve, stored};
use crate::support::answers::answers;
use crate::support::files::{Scratch, copy_tree, testdata};
use crate::support::run::{run, wait_until};
use crate::support::wire::*;
use crate::support::writer::*;

#[test]
fn a_range_starts_and_ends_where_it_is_told_even_inside_a_batch() {
    let message = |offset| {
        Message::at(offset)
            .header("h", Some(b"v"))
            .header("h", None)
    };
    let batch = |offsets: std::ops::Range<i64>| Batch::new(offsets.map(message));
    let log = Log::of([
        batch(0..5),
        batch(5..10),
        batch(10..15).codec(Codec::Zstd),
        batch(15..20),
    ]);
    let dir = Scratch::with_logs(&[
        &log,
        &Log::new("orders", 1).filled(1, 1, 5),
        &Log::new("other", 0),
    ]);
    let server = serve(&dir, "--range orders-0=7:13");
    let mut client = server.client();
    assert_eq!(client.metadata().1, [("orders".to_owned(), 2)]);
    // A consumer drops the records below the offset that it asked for, but none above.
    assert_eq!(
        client.consume("orders", 0).batches,
        [batch(5..10).encode(), batch(10..13).encode()]
    );
    assert_eq!(client.consume("orders", 1), Consumed::default());
    let times = [
        EARLIEST,
        LATEST,
        MAX_TIMESTAMP,
        0,
        EPOCH + 11_000,
        EPOCH + 13_000,
    ];
    assert_eq!(
        times.map(|time| client.offset("orders", 0, time).unwrap()),
        [7, 13, 12, 7, 11, -1]
    );
    assert_eq!(client.fetch("orders", 0, 6).error, OFFSET_OUT_OF_RANGE);
    assert_eq!(server.log(), "");
}

#[test]
fn an_open_transaction_holds_consumers_back_unless_it_is_skipped() {
    let open = |offset| Batch::of(offset..offset + 1).in_transaction(9);
    let log = Log::of([Batch::of(0..1), open(1), Batch::of(2..3), open(3)]);
    let dir = Scratch::with_logs(&[&log]);
    let server = serve(&dir, "");
    let consumed = server.client().read_committed().consume("orders", 0);
    assert_eq!(consumed, stored(&log, |batch, _| batch.base_offset == 0));
    server.says("holds back offsets 1 to 3");
    let server = serve(&dir, "--skip-open-transactions");
    let consumed = server.client().read_committed().consume("orders", 0);
    assert_eq!(consumed, stored(&log, |_, fate| fate.is_none()));
    server.says("passed over the open transaction of producer 9");
}

#[test]
fn a_deleted_topic_is_served_under_a_name() {
    let removed = answers("broker", "removed.jsonl.gz");
    let id = &removed
        .iter()
        .find(|row| row["topic"] == "promotions")
        .unwrap()["topic_id"];
    let flags = format!(
        "--deleted gift-cards --deleted {}=old -t old -t gift-cards",
        id.as_str().unwrap()
    );
    let server = serve(testdata("broker"), &flags);
    let mut client = server.client();
    assert_eq!(
        client.metadata().1,
        [("gift-cards".to_owned(), 1), ("old".to_owned(), 2)]
    );
    for (name, topic, partition) in [("gift-cards", "gift-cards", 0), ("old", "promotions", 1)] {
        let last = removed
            .iter()
            .rfind(|row| row["topic"] == topic && row["partition"] == partition);
        let batches = client.consume(name, partition).batches;
        assert_eq!(
            last_offset(batches.last().unwrap()),
            last.unwrap()["offset"]
        );
    }
}

#[test]
fn a_topic_that_was_deleted_twice_must_be_named_by_its_id() {
    let ids = ["b2xkZXItdG9waWMtaWQtMQ", "bmV3ZXItdG9waWMtaWQtMg"];
    let dir = Scratch::empty();
    let logs = [1, 2].map(|count| Log::new("orders", 0).filled(1, count, 5));
    for (index, log) in logs.iter().enumerate() {
        let folder = dir.join(format!("orders-0.{index:032}-delete"));
        log.write(&folder);
        let metadata = format!("version: 0\ntopic_id: {}", ids[index]);
        fs::write(folder.join("partition.metadata"), metadata).unwrap();
    }
    let both = run("serve")
        .arg(&dir)
        .words("--listen 127.0.0.1:0 --deleted orders");
    both.exits(2).says(ids[0]).says(ids[1]);
    let server = serve(&dir, &format!("--deleted {}", ids[0]));
    assert_eq!(server.client().consume("orders", 0), all(&logs[0]));
}

#[test]
fn a_wrong_choice_is_refused_before_listening() {
    for (flags, cause) in [
        ("-t nothing", "there is no topic \"nothing\""),
        ("-t gift-cards", "--deleted gift-cards"),
        ("-t __cluster_metadata", "never served"),
        ("--deleted orders", "no deleted topic"),
        (
            "--deleted promotions",
            "--deleted promotions=promotions-old",
        ),
        ("--deleted gift-cards=a/b", "letters, digits"),
        ("--range orders-3=1:2", "orders-3, which is not served"),
        ("--range orders-0=1:2 --range orders-0=5:", "twice"),
        ("--range orders=1:2", "TOPIC-PARTITION=FROM:TO"),
    ] {
        let serve = run("serve")
            .arg(testdata("broker"))
            .words("--listen 127.0.0.1:0");
        serve.words(flags).exits(2).says(cause);
    }
}

#[test]
fn the_metadata_log_is_not_served_under_any_name() {
    let dir = Scratch::with_logs(&[&Log::new("orders", 0)]);
    let original = testdata("broker/__cluster_metadata-0");
    for name in ["__cluster_metadata-0", "renamed-0", "backup-1"] {
        fs::create_dir(dir.join(name)).unwrap();
        copy_tree(&original, &dir.join(name));
    }
    let server = serve(&dir, "");
    server.says("backup-1 is a copy of the metadata log");
    assert_eq!(server.client().metadata().1, [("orders".to_owned(), 1)]);
    assert_eq!(
        server.client().fetch("__cluster_metadata", 0, 0).error,
        UNKNOWN_TOPIC
    );

    // Without its name and its id, only its records tell.
    let lone = Scratch::empty();
    let (segment, carved) = (lone.join("found.log"), lone.beside("carved"));
    fs::copy(original.join("00000000000000000000.log"), &segment).unwrap();
    run("carve").arg(&segment).arg(&carved).exits(0);
    fs::remove_file(dir.join("renamed-0/partition.metadata")).unwrap();
    fs::rename(dir.join("renamed-0"), lone.beside("renamed-1")).unwrap();
    let other_id = "version: 0\ntopic_id: b2xkZXItdG9waWMtaWQtMQ";
    fs::remove_file(dir.join("backup-1/partition.metadata")).unwrap();
    fs::write(dir.join("backup-1/partition.metadata"), other_id).unwrap();
    for source in [
        segment,
        carved,
        lone.beside("renamed-1"),
        dir.join("backup-1"),
    ] {
        let server = serve(source, "");
        let mut client = server.client();
        let (topic, count) = client.metadata().1.remove(0);
        for partition in 0..count as i32 {
            assert!(client.fetch(&topic, partition, 0).batches.is_empty());
        }
        server.says("is a piece of a metadata log");
    }
}

#[test]
fn a_range_that_leaves_nothing_is_named_at_the_start() {
    let dir = Scratch::with_logs(&[&Log::new("orders", 0).filled(1, 1, 5)]);
    for range in ["4:1", "1200:", "s@2030-01-01"] {
        let server = serve(&dir, &format!("--range orders-0={range}"));
        server.says("--range leaves nothing of orders-0, which has offsets 0 to 4");
    }
}

#[test]
fn connects_config_topic_is_withheld_even_if_its_secrets_come_later() {
    let record =
        |offset, key: &str, value: &str| Batch::new([Message::at(offset).key(key).value(value)]);
    let plain = Log::of([record(0, "target-state-a", r#"{"state":"STARTED"}"#)]);
    let connector = r#"{"properties":{"connector.class":"X","connection.password":"made-up"}}"#;
    for secret in [
        record(1, "connector-a", connector),
        record(
            1,
            "session-key",
            r#"{"key":"bWFkZS11cA==","algorithm":"HmacSHA256"}"#,
        ),
    ] {
        let (dir, written) = Scratch::with_log(&plain);
        let following = serve(&dir, "--follow");
        assert_eq!(following.client().consume("orders", 0), all(&plain));
        let last = written.batch_at(0);
        last.patch(last.size, &secret.encode());
        for server in [following, serve(&dir, "")] {
            wait_until("the topic is withheld", || {
                let batches = server.client().fetch("orders", 0, 0).batches;
                assert!(batches.len() < 2);
                batches.is_empty()
            });
            server.says("orders-0 is Kafka Connect's config topic");
        }
    }
}
