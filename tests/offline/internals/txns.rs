//! `txns`.

use std::fs;

use serde_json::json;

use super::column;
use super::records::{ORDERS, classic, metadata_log, partition, topic};
use crate::support::files::Scratch;
use crate::support::run::run;
use crate::support::writer::{Batch, EPOCH, Log, Marker, Message};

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
fn a_log_that_has_lost_an_end_proves_no_hanging() {
    let (data, state) = ("orders 0", "__transaction_state 0");
    for (partition, end) in [(data, 11), (state, 2)] {
        let dir = Scratch::with_logs(&[&stuck_orders(), &coordinator(7, 4, 0)]);
        let checkpoint = format!("0\n1\n{partition} {end}\n");
        fs::write(dir.join("replication-offset-checkpoint"), checkpoint).unwrap();
        let report = run("txns").arg(&dir).report(0);
        assert_eq!(report["open"][0]["state"], "unknown", "{partition}");
        let [warning] = &report["warnings"].as_array().unwrap()[..] else {
            panic!("{report}")
        };
        let lost = format!("missing offset {}", end - 1);
        assert!(warning.as_str().unwrap().contains(&lost), "{warning}");
    }

    let headless = Log::new("__transaction_state", 0).roll_at(5);
    let dir = Scratch::with_logs(&[&stuck_orders(), &headless]);
    let report = run("txns").arg(&dir).words(ONE_COORDINATOR).report(0);
    assert_eq!(
        report["open"][0]["reason"],
        "the start of __transaction_state-0 is missing"
    );
    assert_eq!(report["open"][0]["state"], "unknown");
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
