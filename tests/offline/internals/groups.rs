//! `groups`.

use std::fs;

use serde_json::json;

use super::column;
use super::records::classic;
use crate::support::files::Scratch;
use crate::support::run::run;
use crate::support::writer::{Batch, EPOCH, Log, Marker, Message};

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

#[test]
fn commits_lost_from_the_end_of_the_log_are_mentioned() {
    let log = Log::new("__consumer_offsets", 0).with(commit(0, 1, "a", Some(1)));
    let dir = Scratch::with_logs(&[&log]);
    let checkpoint = "0\n1\n__consumer_offsets 0 2\n";
    fs::write(dir.join("replication-offset-checkpoint"), checkpoint).unwrap();
    run("groups")
        .arg(&dir)
        .exits(0)
        .says("__consumer_offsets-0: missing offset 1");
}

#[test]
fn a_member_is_read_whatever_version_it_claims() {
    let (one, null) = (1_i32.to_be_bytes().to_vec(), vec![0xff; 4]);
    let sized = |bytes: Vec<u8>| [(bytes.len() as i32).to_be_bytes().to_vec(), bytes].concat();
    let group = |protocol_type: &str, version: i16| {
        // The fields of version 0 only: the topics or their partitions, and no user data.
        let orders = [
            version.to_be_bytes().to_vec(),
            one.clone(),
            classic("orders"),
        ]
        .concat();
        let subscription = sized([orders.clone(), null.clone()].concat());
        let assignment = sized([orders, one.clone(), one.clone(), null.clone()].concat());
        let member = [
            classic("m"),
            classic("client"),
            classic("/host"),
            one.clone(),
            subscription,
            assignment,
        ];
        let head = [
            vec![0, 0],
            classic(protocol_type),
            one.clone(),
            classic("range"),
            classic("m"),
            one.clone(),
        ];
        let record = Message::at(0).key([vec![0, 2], classic("g")].concat());
        let record = record.value([head.concat(), member.concat()].concat());
        let dir =
            Scratch::with_logs(&[&Log::new("__consumer_offsets", 0).with(Batch::new([record]))]);
        let member = &run("groups").arg(&dir).report(0)["groups"][0]["members"][0];
        json!([member["subscription"], member["assignment"]])
    };
    for version in [0, 1, 3, 99, -1] {
        let expected = json!([["orders"], [{"topic": "orders", "partition": 1}]]);
        assert_eq!(group("consumer", version), expected, "version {version}");
    }
    assert_eq!(group("connect", 0), json!([[], []]));
}
