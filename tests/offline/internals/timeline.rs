//! `metadata --timeline`.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::column;
use super::records::{ORDERS, metadata_log, partition, record, snapshot, topic, topic_config};
use crate::support::files::{Scratch, testdata};
use crate::support::run::run;
use crate::support::writer::{EPOCH, Log};

const ISR: u8 = 0;
const LEADER: u8 = 1;
const REPLICAS: u8 = 2;
const REMOVING: u8 = 3;
const ADDING: u8 = 4;
const RECOVERY_STATE: u8 = 5;
const ELIGIBLE: u8 = 6;

/// A `PartitionChangeRecord` for `orders-0`, with its fields in the order of their tags.
fn change(fields: &[(u8, &[i32])]) -> Vec<u8> {
    let mut bytes = [&[1, 5, 2, 0, 0, 0, 0], &ORDERS[..], &[fields.len() as u8]].concat();
    for &(tag, numbers) in fields {
        let ints = numbers.iter().flat_map(|it| it.to_be_bytes());
        let value = match tag {
            RECOVERY_STATE => vec![numbers[0] as u8],
            LEADER => ints.collect(),
            _ => [numbers.len() as u8 + 1].into_iter().chain(ints).collect(),
        };
        bytes.extend([tag, value.len() as u8].into_iter().chain(value));
    }
    bytes
}

/// `orders-0` has the replicas 1 and 2, and only 1 is in sync. `changes` start at offset 2.
fn orders_log(changes: &[Vec<u8>]) -> Log {
    metadata_log(&[&[topic("orders", ORDERS), partition(ORDERS, 1)], changes].concat())
}

fn events(dir: &Path, words: &str, exit: i32) -> Value {
    let timeline = run("metadata").arg(dir).arg("--timeline").words(words);
    timeline.report(exit)["events"].take()
}

fn story_of(changes: &[Vec<u8>]) -> Value {
    let dir = Scratch::with_logs(&[&orders_log(changes)]);
    let since = format!("--since {}", EPOCH + 2000);
    column(&events(&dir, &since, 0), "message")
}

#[test]
fn tells_of_a_real_unclean_election() {
    let dir = testdata("unclean-election");
    assert_eq!(
        column(&events(&dir, "--since 2026-12-25T05:33:57Z", 0), "message"),
        json!([
            "topic created (4 partitions, 2 replicas): amber-mirrored",
            "broker 2 left the ISR: amber-mirrored (0-3)",
            "broker 2 was fenced",
            "broker 1 began a controlled shutdown",
            "no leader (was 1): amber-mirrored (0-3)",
            "broker 1 was fenced",
            "broker 2 restarted",
            "broker 2 was unfenced",
            "unclean election of broker 2, which was out of sync (broker 1 led last): amber-mirrored (2-3)",
            "broker 2 began a controlled shutdown",
            "no leader (was 2): amber-mirrored (2-3)",
            "broker 2 was fenced",
        ])
    );
    let flagged = |words| {
        let mut events = events(&dir, words, 0).as_array().unwrap().clone();
        events.retain(|event| event["flagged"] == true);
        Value::from_iter(
            events
                .iter()
                .map(|it| it["topics"][0]["partitions"].clone()),
        )
    };
    assert_eq!(flagged(""), json!([[2, 3]]));
    assert_eq!(flagged("-t amber-mirrored -p 3"), json!([[3]]));
    assert_eq!(
        [flagged("-p 0"), flagged("--at 77")],
        [json!([]), json!([])]
    );
    let output = run("metadata").arg(&dir).arg("--timeline").exits(0);
    assert!(
        output
            .text()
            .contains("  78  ! unclean election of broker 2")
    );
    assert!(output.text().contains("19 events; 2 unclean elections"));
    let unknown = run("metadata").arg(&dir).words("--timeline -t nowhere");
    unknown.exits(2).says("nowhere");
}

#[test]
fn folds_a_real_brokers_restarts_and_keeps_its_secrets() {
    let dir = testdata("broker");
    let all = events(&dir, "", 0);
    let of_kind = |kind: &str, field| {
        let events = all.as_array().unwrap().iter();
        let events = Value::from_iter(events.filter(|it| it["kind"] == kind).cloned());
        column(&events, field)
    };
    // It was restarted three times, as broker and as controller, and stopped cleanly each time.
    assert_eq!(of_kind("node_restarted", "node"), json!([1, 1, 1, 1, 1, 1]));
    assert_eq!(of_kind("leader_lost", "changes"), json!([1, 32, 32, 30]));
    assert_eq!(of_kind("leader_changed", "changes"), json!([1, 32, 32]));
    assert_eq!(of_kind("topic_deleted", "changes"), json!([3]));
    assert_eq!(of_kind("acl_added", "changes"), json!([1, 1, 1]));
    assert_eq!(of_kind("unclean_election", "changes"), json!([]));
    let has_secret = |events: Value| events.to_string().contains("made-up-key-password");
    assert!(!has_secret(all.clone()) && has_secret(events(&dir, "--show-secrets", 0)));
}

#[test]
fn an_election_is_unclean_only_if_the_new_leader_was_out_of_sync() {
    let unclean =
        "unclean election of broker 2, which was out of sync (broker 1 led last): orders-0";
    // Before Kafka 3.2 nothing marks it.
    let unmarked = change(&[(ISR, &[2]), (LEADER, &[2])]);
    assert_eq!(story_of(std::slice::from_ref(&unmarked)), json!([unclean]));
    assert_eq!(
        story_of(&[change(&[(ELIGIBLE, &[2])]), unmarked]),
        json!(["leader 1 -> 2: orders-0"])
    );
    let crashed = change(&[(ISR, &[]), (LEADER, &[-1])]);
    let back = change(&[(ISR, &[1]), (LEADER, &[1]), (RECOVERY_STATE, &[1])]);
    assert_eq!(
        story_of(&[crashed, back])[1],
        "unclean election of broker 1, which led last but may have lost writes: orders-0"
    );
    // A new epoch under the same leader is no election.
    assert_eq!(story_of(&[change(&[(LEADER, &[1])])]), json!([]));
}

#[test]
fn tells_a_finished_reassignment_from_a_cancelled_one() {
    let start = change(&[(REPLICAS, &[3, 2, 1]), (REMOVING, &[1]), (ADDING, &[3])]);
    let cancel = change(&[(REPLICAS, &[2, 1]), (REMOVING, &[]), (ADDING, &[])]);
    let finish = change(&[
        (ISR, &[3]),
        (LEADER, &[3]),
        (REPLICAS, &[3, 2]),
        (REMOVING, &[]),
        (ADDING, &[]),
    ]);
    assert_eq!(
        story_of(&[
            start.clone(),
            cancel,
            start,
            finish,
            change(&[(REPLICAS, &[2, 3])])
        ]),
        json!([
            "reassignment started (adding 3, removing 1): orders-0",
            "reassignment cancelled (adding 3, removing 1): orders-0",
            "reassignment started (adding 3, removing 1): orders-0",
            "reassignment finished (adding 3, removing 1): orders-0",
            "leader 1 -> 3: orders-0",
            "replicas 3,2 -> 2,3: orders-0",
        ])
    );
}

#[test]
fn a_burst_ends_after_half_a_minute_and_never_changes_the_order() {
    let (join, leave) = (change(&[(ISR, &[1, 2])]), change(&[(ISR, &[1])]));
    let (joined, left) = (
        "broker 2 joined the ISR: orders-0",
        "broker 2 left the ISR: orders-0",
    );
    assert_eq!(
        story_of(&[join.clone(), leave, join]),
        json!([joined, left, joined])
    );

    let shorten = |topic| topic_config(topic, "retention.ms", "1");
    let pause = vec![record(20, &[]); 31];
    assert_eq!(
        story_of(&[vec![shorten("a"), shorten("b")], pause, vec![shorten("c")]].concat()),
        json!([
            "retention.ms (default) -> 1: a; b",
            "retention.ms (default) -> 1: c"
        ])
    );
}

#[test]
fn damage_is_an_event_and_makes_no_election_look_unclean() {
    let log = orders_log(&[change(&[(ISR, &[1, 2])]), change(&[(LEADER, &[2])])]);
    let (dir, written) = Scratch::with_log(&log);
    written.batch_at(2).corrupt();
    let report = run("metadata").arg(&dir).arg("--timeline").report(1);
    assert_eq!(
        column(&report["events"], "kind"),
        json!([
            "topic_created",
            "partition_added",
            "records_lost",
            "leader_set"
        ])
    );
    assert_eq!(report["coverage"]["lost"][0]["first_offset"], 2);
}

#[test]
fn the_records_before_the_oldest_snapshot_are_told_too() {
    let unclean = change(&[(ISR, &[2]), (LEADER, &[2]), (RECOVERY_STATE, &[1])]);
    let mut log = orders_log(&[unclean, change(&[(ISR, &[1, 2])])]);
    log.segments[0].batches.drain(..2);
    log.segments[0].base_offset = 2;
    let dir = Scratch::with_logs(&[&log]);
    assert_eq!(events(&dir, "", 1)[0]["kind"], "records_lost");

    let state = snapshot(2, &[topic("orders", ORDERS), partition(ORDERS, 2)]);
    let name = "__cluster_metadata-0/00000000000000000003-0000000001.checkpoint";
    fs::write(dir.join(name), state).unwrap();
    assert_eq!(
        column(&events(&dir, "", 0), "message"),
        json!([
            "unclean election of broker 2: orders-0",
            "broker 1 joined the ISR: orders-0"
        ])
    );
}
