//! `compaction --before`.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::script::log;
use super::{COMPACT, brief, consumed, dir, is_same_partition, items};
use crate::internals::records::{ORDERS, ORDERS_ID, metadata_log, partition, topic, topic_config};
use crate::support::files::{Scratch, testdata};
use crate::support::run::run;
use crate::support::writer::{Batch, Log, Message};

/// The first partition's row, once the exit status is seen to match the findings.
fn account(before: &Path, after: &Path, flags: &str) -> Value {
    let output = run("compaction")
        .arg(after)
        .arg("--before")
        .arg(before)
        .words(flags)
        .words("--removals --json")
        .output();
    let mut report = output.json();
    let has_error = items(&report["findings"])
        .iter()
        .any(|finding| finding["severity"] == "error");
    assert_eq!(output.code, i32::from(has_error));
    report["partitions"][0].take()
}

/// The verdict, then each case.
fn summary(row: &Value) -> String {
    format!(
        "{} {}",
        row["verdict"].as_str().unwrap(),
        brief(&row["cases"], &["code", "offset"])
    )
    .trim()
    .to_owned()
}

#[track_caller]
fn judge(flags: &str, cases: &[(&str, &str, &str)]) {
    for (before, after, want) in cases {
        assert_eq!(
            summary(&account(&dir(before), &dir(after), flags)),
            *want,
            "{before}  ->  {after}"
        );
    }
}

fn judge_logs(before: &Log, after: &Log, flags: &str) -> String {
    summary(&account(
        &Scratch::with_log(before).0,
        &Scratch::with_log(after).0,
        flags,
    ))
}

#[test]
fn the_real_cleaner_removed_what_the_consumer_no_longer_got() {
    let (earlier, later) = (consumed("before-compaction"), consumed("broker"));
    let report = run("compaction")
        .arg(testdata("broker"))
        .arg("--before")
        .arg(testdata("before-compaction"))
        .words("-t carts -t customers -t stock-levels --removals --strict")
        .report(0);
    assert_eq!(items(&report["partitions"]).len(), 4);
    for row in items(&report["partitions"]) {
        let is_kept = |record: &Value| {
            later
                .iter()
                .any(|kept| is_same_partition(kept, row) && kept["offset"] == record["offset"])
        };
        let gone: Vec<_> = earlier
            .iter()
            .filter(|record| is_same_partition(record, row) && !is_kept(record))
            .collect();
        assert_eq!(
            (&row["verdict"], &row["removed"]),
            (&json!("ok"), &json!(gone.len()))
        );
        assert_eq!(
            brief(&row["removals"], &["offset"]),
            brief(&json!(gone), &["offset"])
        );
        assert_eq!(
            row["removed_by"]["aborted"],
            gone.iter()
                .filter(|record| record["committed"] == false)
                .count()
        );
    }
    assert_eq!(
        report["partitions"][0]["removed_by"]["tombstone_expired"],
        5
    );
}

#[test]
fn swapped_copies_are_pointed_out() {
    let run = run("compaction")
        .arg(testdata("before-compaction"))
        .arg("--before")
        .arg(testdata("broker"));
    run.exits(1).says("swapped");
}

#[test]
fn each_removal_has_its_reason() {
    let mut after = log("_ _ _ _ 7:abort _ a=3 | z=1");
    after.checkpointed_start = Some(1);
    let before = dir("z=0 a=1 =1 7:b=1 7:abort c=@2 a=3 | z=1");
    let row = account(&before, &Scratch::with_log(&after).0, COMPACT);
    assert_eq!(
        brief(
            &row["removals"],
            &["offset", "key", "reason", "superseded_by"]
        ),
        "0 z below_log_start null, 1 a superseded 6, 2 null null_key null, 3 b aborted null, 5 c tombstone_expired null"
    );
    assert_eq!(
        brief(
            &json!([row]),
            &["verdict", "records_before", "kept", "removed", "new"]
        ),
        "ok 7 2 5 0"
    );
}

#[test]
fn losses_and_changes_are_violations() {
    judge(
        COMPACT,
        &[
            ("a=1 b=1 | z=1", "_ b=1 | z=1", "violation value-lost 0"),
            ("a=1 a=2 | z=1", "a=1 _ | z=1", "violation value-lost 1"),
            ("a=1 a=2 | z=1", "_ _ | z=1", "violation value-lost 1"),
            (
                "a=1 7:a=2 7:abort | z=1",
                "_ _ 7:abort | z=1",
                "violation value-lost 0",
            ),
            ("a=1 | 7:a=2", "_ | 7:a=2", "violation value-lost 0"),
            (
                "a=1 a=@1 | z=1",
                "a=1 _ | z=1",
                "violation key-resurrected 1",
            ),
            ("a=1 | z=1", "a=2 | z=1", "violation record-altered 0"),
            ("a=1 | z=1", "b=1 | z=1", "violation record-altered 0"),
            ("a=1 | z=1", "a= | z=1", "violation record-altered 0"),
            (
                "7:a=1 7:commit | z=1",
                "7:a=1 7:abort | z=1",
                "violation record-altered 1",
            ),
            ("_ b=1 | z=1", "a=1 b=1 | z=1", "violation record-added 0"),
            (
                "z=1 | a=1 a=2",
                "z=1 | _ a=2",
                "violation uncleanable-record-lost 1",
            ),
            (
                "7:a=1 a=2 | z=1",
                "_ a=2 | z=1",
                "violation uncleanable-record-lost 0",
            ),
            (
                "7:a=1 7:commit@1 | z=1",
                "7:a=1 _ | z=1",
                "violation marker-lost 1",
            ),
            (
                "a=@9000000000 | z=1",
                "_ | z=1",
                "violation removed-before-horizon 0",
            ),
            ("a=1 | b=1 c=1", "a=1 | b=1", "violation log-truncated 2"),
            ("a=1 | b=1", "a=1 | c=1#1", "violation log-truncated 1"),
        ],
    );
}

#[test]
fn a_change_to_any_field_is_seen() {
    let message = || Message::at(0).header("h", None);
    let changed = [
        Batch::new([message().time(5)]),
        Batch::new([message().value("")]),
        Batch::new([Message::at(0).header("h", Some(b""))]),
        Batch::new([message()]).producer(3, 0, 0),
        Batch::new([message()]).log_append_time(message().timestamp),
    ];
    for batch in changed {
        assert_eq!(
            judge_logs(
                &Log::of([Batch::new([message()])]),
                &Log::of([batch]),
                COMPACT
            ),
            "violation record-altered 0"
        );
    }
}

#[test]
fn writes_between_the_copies_count() {
    judge(
        COMPACT,
        &[
            ("a=1", "_ a=2 | z=1", "ok"),
            ("7:a=1", "_ 7:abort | z=1", "ok"),
            ("a=1 7:a=2", "_ 7:a=2 7:commit | z=1", "ok"),
            ("7:a=1", "_ 7:commit | z=1", "violation value-lost 0"),
            ("a=1", "_ b=1 | z=1", "violation value-lost 0"),
            ("a=1", "_ _ | z=1", "unprovable unseen-writes 0"),
            ("7:a=1", "_ _ 7:commit | z=1", "unprovable unseen-writes 0"),
            ("a=1 a=2", "a=1 _ _ | z=1", "violation value-lost 1"),
            ("a=1", "_ | a=2", "ok removed-early 0"),
            (
                "a=1",
                "a=1 | b=1 _ c=1",
                "unprovable gap-in-active-segment 2",
            ),
        ],
    );
}

#[test]
fn tombstones_go_by_the_time_in_the_logs() {
    let (before, after) = ("a= | z=1", "_ | z=1 y=1 x=1");
    judge(
        COMPACT,
        &[
            ("a=@3 | z=1", after, "ok"),
            ("a=@4 | z=1", after, "unprovable expiry-unknown 0"),
            (before, after, "unprovable expiry-unknown 0"),
            ("_ 7:commit@1 | z=1", "_ _ | z=1", "ok"),
        ],
    );
    judge(
        &format!("{COMPACT} --config delete.retention.ms=2000"),
        &[(before, after, "ok")],
    );
    judge(
        &format!("{COMPACT} --config delete.retention.ms=2001"),
        &[(before, after, "unprovable expiry-unknown 0")],
    );
}

#[test]
fn the_policy_decides_whether_anything_may_go() {
    let (before, after) = ("a=1 a=2 | z=1", "_ a=2 | z=1");
    judge(
        "--config cleanup.policy=delete",
        &[
            (before, after, "violation record-lost 0"),
            ("a=1", "a=1 _ b=1", "violation record-lost 1"),
        ],
    );
    judge(
        "",
        &[
            (before, after, "unprovable policy-unknown 0"),
            (before, "_ a=2 ^ | z=1", "ok"),
            (before, "a=1 _ | z=1", "violation value-lost 1"),
        ],
    );
}

#[test]
fn a_brokers_default_policy_does_not_overrule_the_cleaners_checkpoint() {
    judge(
        "--config log.cleanup.policy=delete",
        &[("a=1 a=2 | z=1", "_ a=2 ^ | z=1", "ok")],
    );
}

#[test]
fn the_metadata_log_dates_the_copies() {
    // Tombstones stay for a day, and the copies are seconds apart.
    let (before, after) = (
        testdata("before-compaction"),
        Scratch::copy_of(testdata("broker")),
    );
    let tombstone = run("cat")
        .arg(&*after)
        .words("-t stock-levels --key outlet/mug --json")
        .exits(0)
        .json();
    let (path, position) = (
        tombstone["file"].as_str().unwrap(),
        tombstone["position"].as_u64().unwrap() as usize,
    );
    let mut bytes = fs::read(path).unwrap();
    let length = u32::from_be_bytes(bytes[position + 8..][..4].try_into().unwrap()) as usize;
    bytes.drain(position..position + 12 + length);
    fs::write(path, bytes).unwrap();
    for (flags, code) in [
        ("", "expiry-unknown"),
        (
            "--config delete.retention.ms=86400000",
            "removed-before-horizon",
        ),
    ] {
        let row = account(&before, &after, &format!("-t stock-levels {flags}"));
        let case = items(&row["cases"])
            .iter()
            .find(|case| case["key"] == "outlet/mug");
        assert_eq!(case.unwrap()["code"], code);
    }
}

#[test]
fn a_cut_above_the_high_watermark_proves_nothing() {
    let mut before = log("a=1 b=1 c=1");
    before.high_watermark = Some(1);
    assert_eq!(
        judge_logs(&before, &log("a=1 d=1#1"), COMPACT),
        "unprovable tail-truncated 1, tail-truncated 2"
    );
}

#[test]
fn a_first_segment_that_merely_vanished_is_not_ok() {
    let script = "a=1 | b=1 | c=1";
    let (after, written) = Scratch::with_log(&log(script));
    fs::remove_file(&written.segments[0]).unwrap();
    assert_eq!(
        summary(&account(&dir(script), &after, COMPACT)),
        "unprovable log-start-unexplained 0"
    );
    let delete = "--config cleanup.policy=delete";
    let row = account(&dir(script), &after, delete);
    assert_eq!(
        (&*summary(&row), &row["reasons"]),
        ("unprovable", &json!(["missing-start"]))
    );
    let for_ever = format!("{delete} --config retention.ms=-1");
    assert_eq!(
        summary(&account(&dir(script), &after, &for_ever)),
        "unprovable log-start-unexplained 0"
    );
    fs::remove_file(after.join("orders-0/leader-epoch-checkpoint")).unwrap();
    assert_eq!(
        summary(&account(&dir(script), &after, COMPACT)),
        "unprovable log-start-unexplained 0"
    );
}

#[test]
fn a_thinned_batch_does_not_vouch_for_itself() {
    let whole = Batch::new([Message::at(0).no_key(), Message::at(1)]);
    let thinned = whole.clone().retain(|message| message.offset == 1);
    let [before, after] =
        [whole, thinned].map(|batch| Scratch::with_logs(&[&Log::of([batch]).roll()]));
    assert_eq!(
        summary(&account(&before, &after, "")),
        "unprovable policy-unknown 0"
    );
    run("diff").args([&*before, &*after]).exits(1);
    fs::remove_file(after.join("cleaner-offset-checkpoint")).unwrap();
    assert_eq!(
        summary(&account(&before, &after, "")),
        "unprovable policy-unknown 0"
    );
    let output = run("diff").args([&*before, &*after]).exits(0);
    assert!(output.text().contains("only its batches show"));
}

#[test]
fn an_assumed_policy_accuses_only_beside_the_cleaners_checkpoint() {
    // No override names the policy of `returns`, so the broker's default may be `compact`.
    let [before, after] = [(); 2].map(|()| Scratch::copy_of(testdata("broker")));
    let topic_id = fs::read_to_string(before.join("returns-0/partition.metadata")).unwrap();
    for (dir, script) in [(&before, "a=1 a=2 | z=1"), (&after, "_ a=2 | z=1")] {
        fs::remove_dir_all(dir.join("returns-0")).unwrap();
        log(script).write(&dir.join("returns-0"));
        fs::write(dir.join("returns-0/partition.metadata"), &topic_id).unwrap();
        for name in ["recovery-point", "replication"] {
            fs::remove_file(dir.join(format!("{name}-offset-checkpoint"))).unwrap();
        }
    }
    let verdict = || summary(&account(&before, &after, "-t returns -p 0"));
    assert_eq!(verdict(), "violation record-lost 0");
    fs::remove_file(after.join("cleaner-offset-checkpoint")).unwrap();
    assert_eq!(verdict(), "unprovable policy-unknown 0");
}

#[test]
fn damage_is_not_blamed_on_the_cleaner() {
    let (after, written) = Scratch::with_log(&log("_ b=1 a=2 c=1 | z=1"));
    written.batch_at(2).corrupt();
    for (before, want) in [
        ("a=1 b=1", "unprovable records-unreadable 0"),
        ("a=1 b=1 a=2", "unprovable records-unreadable 2"),
    ] {
        let row = account(&dir(before), &after, COMPACT);
        assert_eq!(
            (&*summary(&row), &row["reasons"][0]),
            (want, &json!("bad-crc"))
        );
    }
}

#[test]
fn a_partition_with_no_counterpart_is_unprovable() {
    let named = |topic: &str, id: &str| Log {
        topic: topic.into(),
        topic_id: id.repeat(21) + "A",
        ..log("a=1")
    };
    let before = Scratch::with_logs(&[&named("again", "B"), &named("gone", "C")]);
    let after = Scratch::with_logs(&[&named("again", "D"), &named("new", "E")]);
    let audit = || run("compaction").arg(&*after).arg("--before").arg(&*before);
    let report = audit().report(0);
    assert_eq!(
        brief(&report["partitions"], &["verdict"]),
        "unprovable, unprovable, unprovable"
    );
    assert_eq!(
        brief(&report["findings"], &["code"]),
        "topic-recreated, no-later-copy, no-earlier-copy"
    );
    audit().words("-t new --strict").exits(1);
}

#[test]
fn a_fork_counts_as_records_removed_and_records_new() {
    let before = dir("a=1 | b=1 c=1 d=1 e=1 f=1");
    let after = dir("a=1 | b=1 x=1#1 y=1#1 z=1#1");
    let row = account(&before, &after, COMPACT);
    let counts = ["records_before", "kept", "altered", "new", "removed"].map(|name| &row[name]);
    assert_eq!(counts, [6, 2, 0, 3, 4]);
    assert_eq!(row["reasons"], json!(["log-truncated"]));
}

#[test]
fn a_removal_is_checked_against_the_compaction_lag() {
    // The records are a second apart, and the last one dates the later copy.
    for (lag, before, want) in [
        ("2000", "a=1 a=2 | z=1", "ok"),
        ("2001", "a=1 a=2 | z=1", "unprovable lag-unknown 0"),
        (
            "9000000000000",
            "a=1 a=2 | z=1",
            "violation removed-before-lag 0",
        ),
        ("9000000000000", "a=1 | ^ a=2 | z=1", "ok"),
    ] {
        let flags = format!("{COMPACT} --config min.compaction.lag.ms={lag}");
        judge(&flags, &[(before, "_ a=2 | z=1", want)]);
    }
}

#[test]
fn a_compaction_lag_that_was_lowered_for_a_time_excuses_a_removal() {
    let lag = |value| topic_config("orders", "min.compaction.lag.ms", value);
    let created = [
        topic("orders", ORDERS),
        topic_config("orders", "cleanup.policy", "compact"),
        lag("9000000000000"),
        partition(ORDERS, 1),
    ];
    let copy = |script, changes: &[Vec<u8>]| {
        let orders = Log {
            topic_id: ORDERS_ID.into(),
            ..log(script)
        };
        Scratch::with_logs(&[&orders, &metadata_log(&[&created, changes].concat())])
    };
    let verdict = |changes: &[Vec<u8>]| {
        let (before, after) = (copy("a=1 a=2 | z=1", &[]), copy("_ a=2 | z=1", changes));
        summary(&account(&before, &after, "-t orders"))
    };
    assert_eq!(verdict(&[]), "violation removed-before-lag 0");
    assert_eq!(verdict(&[lag("0"), lag("9000000000000")]), "ok");
}
