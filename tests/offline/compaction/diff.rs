//! `diff`.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::script::log;
use super::{COMPACT, brief, dir, items};
use crate::internals::records::{ORDERS, ORDERS_ID, metadata_log, partition, topic};
use crate::support::files::{Scratch, testdata};
use crate::support::records::offsets;
use crate::support::run::run;
use crate::support::writer::{Batch, Codec, Log, Marker, Message};

fn diff(a: &Path, b: &Path, flags: &str) -> Value {
    let output = run("diff")
        .arg(a)
        .arg(b)
        .words(flags)
        .arg("--json")
        .output();
    let rows = output.json()["partitions"].take();
    assert_eq!(
        output.code,
        i32::from(items(&rows).iter().any(|row| row["verdict"] != "same"))
    );
    rows
}

fn summary(rows: &Value) -> String {
    brief(rows, &["verdict", "reason", "first_difference"]).replace(" null", "")
}

/// Each pair both ways round.
#[track_caller]
fn compare(flags: &str, cases: &[(&str, &str, &str)]) {
    for (a, b, want) in cases {
        assert_eq!(
            summary(&diff(&dir(a), &dir(b), flags)),
            *want,
            "{a}  against  {b}"
        );
        assert_eq!(
            summary(&diff(&dir(b), &dir(a), flags)),
            want.replace("b_behind", "a_behind"),
            "{b}  against  {a}"
        );
    }
}

#[test]
fn a_real_brokers_copies() {
    let (before, broker) = (testdata("before-compaction"), testdata("broker"));
    for (dir, copy) in [&broker, &testdata("legacy")].map(|dir| (dir, Scratch::copy_of(dir))) {
        run("diff").arg(dir).arg(&*copy).exits(0).quiet();
    }
    let rows = diff(&before, &broker, "-t customers -t stock-levels -t returns");
    assert!(
        items(&rows)
            .iter()
            .all(|row| row["first_difference"].is_null() && row["keys_differing"] == 0),
        "{rows}"
    );
    assert!(rows[0]["records_unmatched"].as_u64() > Some(0));
    assert_eq!(rows[2]["verdict"], "only_b");
}

#[test]
fn records_decide() {
    compare(
        "",
        &[
            ("a=1 b=1 | c=1", "a=1 | b=1 c=1", "same"),
            ("a=1 b=1 c=1", "a=1", "b_behind"),
            ("a=1 b=1 c=1", "a=1 b=2", "diverged altered 1"),
            ("a=1 b=1 c=1", "a=1 b=1#1 c=1#1", "diverged fork 1"),
            ("a=1 a=2 c=1", "_ a=2 c=1", "diverged missing_record 0"),
        ],
    );
}

#[test]
fn compaction_is_no_difference_unless_a_key_ends_up_differently() {
    compare(
        COMPACT,
        &[
            ("a=1 b=1 a=2 b=2 | z=1", "_ _ a=2 b=2 | z=1", "same"),
            ("_ b=1 a=2 b=2 | z=1", "a=1 _ a=2 b=2 | z=1", "same"),
            ("a=1 a= =1 7:b=1 7:abort | z=1", "_ _ _ _ _ | z=1", "same"),
            ("a=1 a= | z=1", "a=1 _ | z=1", "diverged missed_tombstone 1"),
            ("_ a= | z=1", "a=1 _ | z=1", "diverged missed_tombstone 1"),
            ("_ _ | z=1", "a=1 _ | z=1", "diverged missing_record 0"),
            ("a=1 a=2 | z=1", "a=1 _ | z=1", "diverged missing_record 1"),
            (
                "a=1 7:a=2 7:abort | z=1",
                "_ _ 7:abort | z=1",
                "diverged missing_record 0",
            ),
            (
                "7:a=1 7:commit | z=1",
                "7:a=1 _ | z=1",
                "diverged missing_marker 1",
            ),
            ("_ _ | z=1", "7:a=1 _ | z=1", "diverged missing_record 0"),
            ("_ a=2 | z=1", "a=1", "b_behind"),
            ("_ 7:abort | z=1", "7:a=1", "b_behind"),
            ("_ b=1 | z=1", "a=1", "diverged missing_record 0"),
        ],
    );
}

#[test]
fn a_fork_gives_both_epochs_and_the_distance() {
    let rows = diff(&dir("a=1#3 b=1#3 c=1#3 d=1#3"), &dir("a=1#3 x=1#5"), "");
    assert_eq!(
        brief(
            &rows,
            &["first_difference", "behind_by", "records_compared"]
        ),
        "1 2 1"
    );
    assert_eq!(
        brief(
            &json!([rows[0]["a"], rows[0]["b"]]),
            &["leader_epoch", "log_end_offset"]
        ),
        "3 4, 5 2"
    );
}

#[test]
fn keys_that_end_up_differently_are_listed() {
    let rows = diff(
        &dir("a=1 a= b=1 c=1 | z=1"),
        &dir("a=1 _ b=2 _ | z=1"),
        COMPACT,
    );
    assert_eq!(
        brief(&rows[0]["keys"], &["key", "offset", "a", "b"]),
        "a 1 tombstone older_value, b 2 value value, c 3 value absent"
    );
    // A tombstone may have come and gone at offset 1, where B will find nothing.
    let rows = diff(&dir("_ _ | z=1"), &dir("a=1"), COMPACT);
    assert_eq!(brief(&rows, &["verdict", "keys_differing"]), "b_behind 1");
}

#[test]
fn log_starts_and_codecs_are_no_difference() {
    let script = "a=1 b=1 | c=1 d=1";
    let mut other = Log {
        checkpointed_start: Some(3),
        ..log(script)
    };
    other.segments.remove(0);
    other.segments[0]
        .batches
        .iter_mut()
        .for_each(|batch| batch.codec = Codec::Gzip);
    let rows = diff(&dir(script), &Scratch::with_log(&other).0, "");
    assert_eq!(brief(&rows, &["verdict", "records_compared"]), "same 1");
}

#[test]
fn damage_and_another_topic_id_are_never_the_same() {
    let script = "a=1 a=2 a=3 | z=1";
    let (damaged, written) = Scratch::with_log(&log(script));
    written.batch_at(1).corrupt();
    assert_eq!(
        summary(&diff(&dir(script), &damaged, COMPACT)),
        "diverged unreadable 1"
    );
    assert_eq!(
        summary(&diff(&damaged, &damaged, COMPACT)),
        "diverged unreadable 1"
    );
    let other = Log {
        topic_id: "A".repeat(22),
        ..log(script)
    };
    assert_eq!(
        summary(&diff(&dir(script), &Scratch::with_log(&other).0, "")),
        "diverged topic_id 0"
    );
}

#[test]
fn a_stray_folder_can_be_compared_with_the_live_one() {
    let live = dir("a=1 b=1");
    let stray = live.beside(&format!("orders-0.{}-stray", "0".repeat(32)));
    log("a=1").write(&stray);
    assert_eq!(
        summary(&diff(&live.join("orders-0"), &stray, "")),
        "b_behind"
    );
}

#[test]
fn gaps_alone_do_not_make_a_topic_compacted() {
    compare(
        "",
        &[(
            "=1 =1 =1 =1 =1 =1 =1 =1 =1",
            "=1 _ =1 _ =1 _ =1 _ =1",
            "diverged missing_record 1",
        )],
    );
}

#[test]
fn a_former_policy_explains_only_what_was_cleaned() {
    let whole = "a=1 a=2 | a=3 a=4 | z=1";
    compare(
        "--config cleanup.policy=delete",
        &[
            (whole, "_ a=2 ^ | a=3 a=4 | z=1", "same"),
            (whole, "_ a=2 ^ | _ a=4 | z=1", "diverged missing_record 2"),
        ],
    );
}

#[test]
fn the_message_claims_no_more_than_is_known() {
    for (a, b, words) in [
        (
            "_ _ | z=1",
            "a=1 _ | z=1",
            "or the other missed a tombstone",
        ),
        (
            "7:a=1 7:commit",
            "7:a=1 7:abort",
            "COMMIT in A and with ABORT in B",
        ),
    ] {
        let rows = diff(&dir(a), &dir(b), COMPACT);
        assert!(
            rows[0]["message"].as_str().unwrap().contains(words),
            "{rows}"
        );
    }
}

#[test]
fn a_copy_without_its_segments_is_pointed_out() {
    let script = "a=1 b=1 |";
    let (bare, written) = Scratch::with_log(&log(script));
    fs::remove_file(&written.segments[0]).unwrap();
    let report = run("diff").args([&*dir(script), &*bare]).report(1);
    assert_eq!(
        brief(
            &report["findings"],
            &["code", "first_offset", "last_offset"]
        ),
        "missing-start 0 1"
    );
    assert!(brief(&report["partitions"], &["message"]).contains("no record was compared"));
}

#[test]
fn damage_beyond_the_shorter_end_is_no_divergence() {
    let (longer, written) = Scratch::with_log(&log("a=1 b=1 c=1 d=1"));
    written.batch_at(2).corrupt();
    assert_eq!(summary(&diff(&longer, &dir("a=1"), "")), "b_behind");
}

#[test]
fn a_renamed_folder_is_compared_with_the_other() {
    let live = dir("a=1 b=1");
    let backup = live.beside("orders-0.bak");
    log("a=1 b=2").write(&backup);
    let rows = diff(&backup, &live.join("orders-0"), "");
    assert_eq!(
        brief(&rows, &["topic", "verdict", "first_difference"]),
        "orders diverged 1"
    );
}

#[test]
fn the_policy_is_asked_for_only_where_no_metadata_log_has_the_topic() {
    let metadata = metadata_log(&[topic("orders", ORDERS), partition(ORDERS, 1)]);
    for (others, asks) in [(&[][..], true), (&[&metadata], false)] {
        let [a, b] = ["a=1 b=1 | c=1", "a=1 _ | c=1"].map(|script| {
            let mut orders = log(script);
            orders.topic_id = ORDERS_ID.into();
            Scratch::with_logs(&[&[&orders], others].concat())
        });
        let row = &run("diff").arg(&a).arg(&b).words("-t orders").report(1)["partitions"][0];
        assert_eq!(row["reason"], "missing_record");
        assert_eq!(row["message"].as_str().unwrap().contains("--config"), asks);
    }
}

/// One record a batch at each offset, by the leader of `epoch` and marked with it.
fn written_by(epoch: i32, offsets: std::ops::Range<i64>) -> impl Iterator<Item = Batch> {
    offsets
        .map(move |at| Batch::new([Message::at(at).value(format!("{epoch}"))]).leader_epoch(epoch))
}

/// The offsets that `--only-in` prints for each side, after checking them against the report.
#[track_caller]
fn own_offsets(a: &Path, b: &Path) -> [Vec<i64>; 2] {
    let report = run("diff").arg(a).arg(b).arg("--json").output();
    [("a", a), ("b", b)].map(|(side, dir)| {
        let only = run("diff")
            .arg(a)
            .arg(b)
            .args(["--only-in", side])
            .exits(report.code);
        let all = run("cat").arg(dir).arg("--json").output();
        assert!(
            only.text()
                .lines()
                .all(|line| all.text().lines().any(|it| it == line))
        );
        let own = offsets(&only.records());
        let want = own.first().map(
            |first| json!({"records": own.len(), "first_offset": first, "last_offset": own.last()}),
        );
        assert_eq!(
            report.json()["partitions"][0][format!("only_in_{side}")],
            json!(want)
        );
        own
    })
}

#[test]
fn a_fork_is_told_in_records_and_each_side_can_be_printed() {
    let (a, _) = Scratch::with_log(&Log::of(written_by(0, 0..350)));
    let (b, _) = Scratch::with_log(&Log::of(
        written_by(0, 0..300).chain(written_by(1, 300..301)),
    ));
    let report = run("diff").arg(&a).arg(&b).exits(1);
    for line in [
        "50 records, offsets 300 to 349, only in A",
        "1 record, offset 300, only in B",
    ] {
        assert!(report.text().contains(line), "{}", report.text());
    }
    assert_eq!(own_offsets(&a, &b), [Vec::from_iter(300..350), vec![300]]);
}

#[test]
fn own_records_are_those_that_the_other_should_have_and_lacks() {
    let log = |start| Log::new("orders", 0).roll_at(start);
    let disk = |start, batches: Vec<Batch>| {
        Scratch::with_log(&batches.into_iter().fold(log(start), Log::with))
    };
    let (whole, _) = disk(0, written_by(0, 0..8).collect());
    let (behind, _) = disk(0, written_by(0, 0..6).collect());
    assert_eq!(own_offsets(&behind, &whole), [vec![], vec![6, 7]]);
    let (trimmed, _) = disk(3, written_by(0, 3..8).collect());
    assert_eq!(own_offsets(&whole, &trimmed), [[0_i64; 0]; 2]);
    let (forked_and_trimmed, _) = disk(6, written_by(1, 6..7).collect());
    assert_eq!(
        own_offsets(&whole, &forked_and_trimmed),
        [Vec::from_iter(0..8), vec![6]]
    );
    let (damaged, written) = disk(0, written_by(0, 0..8).collect());
    written.batch_at(2).corrupt();
    written.batch_at(5).corrupt();
    assert_eq!(own_offsets(&whole, &damaged), [vec![2, 5], vec![]]);

    let aborted = [
        Batch::of(6..8).in_transaction(9),
        Batch::marker(8, 9, Marker::Abort),
    ];
    let (ahead, _) = disk(0, written_by(0, 0..6).chain(aborted).collect());
    assert_eq!(own_offsets(&ahead, &behind), [vec![6, 7], vec![]]);
    run("diff")
        .arg(&ahead)
        .arg(&behind)
        .words("--only-in a")
        .exits(1)
        .says("2 aborted");

    let other_topic = Scratch::with_logs(&[&Log::new("returns", 0).filled(1, 1, 2)]);
    let only = run("diff")
        .arg(&whole)
        .arg(&other_topic)
        .words("--only-in b")
        .exits(1);
    assert_eq!(offsets(&only.records()), [0, 1]);
}
