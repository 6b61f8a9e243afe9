//! Healthy logs: their stored batches and their offsets.

use std::fs;
use std::thread;

use fastrand::Rng;

use super::{all, committed, serve};
use crate::support::answers::{answers, first_records_by_time};
use crate::support::files::{Scratch, files_ending, fingerprint, testdata};
use crate::support::wire::*;
use crate::support::writer::*;

#[test]
fn random_logs_are_served_as_stored_with_or_without_their_indexes() {
    let logs = Vec::from_iter(seeds(40).zip(0..).map(|(seed, partition)| {
        let mut rng = Rng::with_seed(seed);
        Log::random("orders", partition, Shape::random(&mut rng), &mut rng)
    }));
    let dir = Scratch::with_logs(&Vec::from_iter(&logs));
    for max_bytes in [1 << 20, 300] {
        let (before, server) = (fingerprint(&dir), serve(&dir, ""));
        let mut uncommitted = Client {
            max_bytes,
            ..server.client()
        };
        let mut stable = Client {
            max_bytes,
            ..server.client().read_committed()
        };
        for log @ &Log { partition, .. } in &logs {
            assert!(
                uncommitted.consume("orders", partition) == all(log),
                "partition {partition}"
            );
            assert!(
                stable.consume("orders", partition) == committed(log),
                "partition {partition}"
            );
        }
        assert_eq!(fingerprint(&dir), before);
        files_ending(&dir, "index")
            .iter()
            .try_for_each(fs::remove_file)
            .unwrap();
    }
}

#[test]
fn offsets_are_those_that_the_broker_gave() {
    for name in ["broker", "legacy"] {
        let server = serve(testdata(name), "");
        let (mut client, mut stable) = (server.client(), server.client().read_committed());
        let ask = |client: &mut Client, row: &serde_json::Value, time| {
            let partition = row["partition"].as_i64().unwrap() as i32;
            client
                .offset(row["topic"].as_str().unwrap(), partition, time)
                .unwrap()
        };
        for row in answers(name, "partitions.json") {
            assert_eq!(
                ask(&mut client, &row, EARLIEST),
                row["log_start_offset"],
                "{row}"
            );
            assert_eq!(
                ask(&mut client, &row, LATEST),
                row["log_end_offset"],
                "{row}"
            );
            assert_eq!(
                ask(&mut stable, &row, LATEST),
                row["last_stable_offset"],
                "{row}"
            );
        }
        for row in first_records_by_time(name) {
            let offset = ask(&mut client, &row, row["timestamp"].as_i64().unwrap());
            assert_eq!(offset, row["offset"].as_i64().unwrap_or(-1), "{row}");
        }
    }
}

#[test]
fn a_partition_that_is_on_another_disk_is_empty_and_named_in_the_log() {
    let log = Log::new("orders", 2).filled(1, 2, 5);
    let dir = Scratch::with_logs(&[&log]);
    let server = serve(&dir, "");
    let mut client = server.client();
    assert_eq!(client.metadata().1, [("orders".to_owned(), 3)]);
    assert_eq!(client.consume("orders", 0), Consumed::default());
    server.says("some partitions of orders are not here");
    let errors = [(0, 0), (0, 1), (2, 10), (2, 11), (2, -1), (3, 0)];
    let errors = errors.map(|(partition, offset)| client.fetch("orders", partition, offset).error);
    assert_eq!(
        errors,
        [
            0,
            OFFSET_OUT_OF_RANGE,
            0,
            OFFSET_OUT_OF_RANGE,
            OFFSET_OUT_OF_RANGE,
            UNKNOWN_TOPIC
        ]
    );
}

#[test]
fn two_hundred_consumers_at_once_get_the_same_answers() {
    let shape = Shape {
        transactions: true,
        ..Shape::PLAIN
    };
    let log = Log::random("orders", 0, shape, &mut Rng::with_seed(1));
    let dir = Scratch::with_logs(&[&log]);
    let (server, expected) = (serve(&dir, ""), committed(&log));
    let clients = [(); 200].map(|()| Client {
        max_bytes: 2000,
        ..server.client().read_committed()
    });
    thread::scope(|scope| {
        for mut client in clients {
            let expected = &expected;
            scope.spawn(move || assert!(client.consume("orders", 0) == *expected));
        }
    });
}
