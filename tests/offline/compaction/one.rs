//! `compaction` on one directory.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::script::log;
use super::{COMPACT, brief, consumed, dir, is_same_partition, items};
use crate::support::files::{Scratch, fingerprint, testdata};
use crate::support::run::run;

fn audit(script: &str, flags: &str) -> Value {
    run("compaction")
        .arg(&*dir(script))
        .words(COMPACT)
        .words(flags)
        .report(0)["partitions"][0]
        .take()
}

#[test]
fn counts_agree_with_kafkas_consumer() {
    let (broker, records) = (testdata("broker"), consumed("broker"));
    let untouched = fingerprint(&broker);
    let report = run("compaction").arg(&broker).arg("--strict").report(0);
    let rows = items(&report["partitions"]).iter();
    let rows: Vec<_> = rows
        .filter(|row| !row["topic"].as_str().unwrap().starts_with("__"))
        .collect();
    assert_eq!(
        brief(&json!(rows), &["topic", "partition"]),
        "carts 0, customers 0, customers 1, stock-levels 0"
    );
    for row in rows {
        let records: Vec<_> = records
            .iter()
            .filter(|record| is_same_partition(record, row))
            .collect();
        let keys: HashSet<_> = records
            .iter()
            .filter_map(|record| record["key_b64"].as_str())
            .collect();
        assert_eq!(row["verdict"], "consistent");
        assert_eq!(row["records"], records.len());
        assert_eq!(row["keys"], keys.len());
        assert_eq!(
            row["tombstones"],
            records
                .iter()
                .filter(|record| record["value_b64"].is_null())
                .count()
        );
        assert_eq!(row["settings"]["cleanup.policy"]["source"], "topic");
        assert_eq!(row["settings"]["log.cleaner.enable"]["source"], "assumed");
    }
    assert_eq!(fingerprint(&broker), untouched);
}

#[test]
fn old_formats_with_no_metadata_are_known_by_their_checkpoint() {
    let report = run("compaction")
        .arg(testdata("legacy"))
        .arg("--strict")
        .report(0);
    let topics = brief(&report["partitions"], &["topic"]);
    assert!(
        topics.ends_with("__consumer_offsets, amber-v0-compacted, amber-v1-compacted"),
        "{topics}"
    );
}

#[test]
fn ranges_and_what_the_next_pass_frees() {
    let script = "a=1 b=1 x=@1 y=@99 ^ | a=2 =1 7:c=1 7:abort a=3 b= | 8:d=1 a=4 | a=5";
    let (dir, written) = Scratch::with_log(&log(script));
    let report = run("compaction").arg(&*dir).words(COMPACT).report(0);
    let row = &report["partitions"][0];
    assert_eq!(
        brief(&row["ranges"], &["range", "start_offset", "end_offset"]),
        "cleaned 0 4, dirty 4 10, held_back 10 12, active 12 13"
    );
    let counts = [
        "records",
        "keys",
        "tombstones",
        "superseded",
        "aborted",
        "null_keys",
    ];
    assert_eq!(brief(&report["partitions"], &counts), "12 6 3 5 1 1");
    assert_eq!(
        brief(&json!([row["horizons"]]), &["stamped", "expired"]),
        "2 1"
    );
    assert_eq!(
        brief(
            &row["most_rewritten"],
            &["key", "versions", "newest_offset"]
        ),
        "a 5 12, b 2 9"
    );
    let size = |offsets: &[i64]| {
        offsets
            .iter()
            .map(|&offset| written.batch_at(offset).size)
            .sum::<u64>()
    };
    assert_eq!(row["reclaimable_records"], 6);
    assert_eq!(row["reclaimable_bytes"], size(&[0, 1, 2, 4, 5, 6]));
    let (clean, dirty) = (size(&[0, 1, 2, 3]) as f64, size(&[4, 5, 6, 7, 8, 9]) as f64);
    assert!((row["dirty_ratio"].as_f64().unwrap() - dirty / (clean + dirty)).abs() < 1e-9);
}

#[test]
fn each_obstacle_is_named() {
    let mostly_clean = "a=1 b=1 c=1 ^ | a=2 | a=3 a=4 a=5";
    let cases = [
        ("a=1 | a=2", "", true, ""),
        ("a=1 a=2", "", false, "only_active_segment"),
        ("a=1 ^ | a=2", "", false, "only_active_segment"),
        (mostly_clean, "", false, "dirty_ratio"),
        (
            mostly_clean,
            "--config min.cleanable.dirty.ratio=0.2",
            true,
            "",
        ),
        (
            mostly_clean,
            "--config max.compaction.lag.ms=2999",
            true,
            "",
        ),
        (
            mostly_clean,
            "--config max.compaction.lag.ms=3000",
            false,
            "dirty_ratio",
        ),
        (
            "a=1 a=2 | a=3",
            "--config min.compaction.lag.ms=1001",
            false,
            "compaction_lag",
        ),
        (
            "a=1 a=2 | a=3",
            "--config min.compaction.lag.ms=1000",
            true,
            "",
        ),
        ("a=1 7:a=2 | a=3", "", false, "open_transaction"),
        ("a=1 | 7:a=2 | a=3", "", true, "open_transaction"),
        ("a=1 | 7:a=2", "", true, ""),
        (
            "a=1 | a=2",
            "--config cleanup.policy=delete",
            false,
            "policy",
        ),
        (
            "a=1 | a=2",
            "--config log.cleaner.enable=false",
            false,
            "cleaner_disabled",
        ),
    ];
    for (script, flags, is_due, reasons) in cases {
        let row = audit(script, flags);
        assert_eq!(
            (&row["pass_due"], &*brief(&row["obstacles"], &["reason"])),
            (&json!(is_due), reasons),
            "{script} {flags}"
        );
    }
}

#[test]
fn the_high_watermark_holds_the_cleaner_back() {
    let mut log = log("a=1 | a=2 a=3 | a=4");
    log.high_watermark = Some(2);
    let report = run("compaction")
        .arg(&*Scratch::with_log(&log).0)
        .words(COMPACT)
        .report(0);
    let row = &report["partitions"][0];
    assert_eq!(
        brief(&row["obstacles"], &["reason", "offset"]),
        "high_watermark 2"
    );
    assert_eq!(brief(&row["ranges"], &["end_offset"]), "0, 1, 3, 4");
}

#[test]
fn what_the_cleaner_should_have_removed_is_a_warning() {
    let script = "a=1 =1 7:b=1 7:abort a=2 c=1 ^ | c=2";
    let row = audit(script, "");
    assert_eq!(row["verdict"], "unprovable");
    assert_eq!(
        brief(&row["cases"], &["code", "offset", "key"]),
        "duplicate-key 0 a, uncleaned-record 1 null, uncleaned-record 2 b"
    );
    run("compaction")
        .arg(&*dir(script))
        .arg("--strict")
        .exits(1);
}

#[test]
fn a_checkpoint_beyond_the_log_is_pointed_out_and_not_used() {
    let mut log = log("a=1 a=2 | a=3");
    log.first_dirty_offset = Some(9);
    let report = run("compaction").arg(&*Scratch::with_log(&log).0).report(0);
    assert_eq!(
        brief(&report["findings"], &["code"]),
        "checkpoint-beyond-end"
    );
    assert_eq!(
        brief(&report["partitions"][0]["ranges"], &["end_offset"]),
        "0, 2, 2, 3"
    );
}

#[test]
fn damage_is_an_error_and_an_obstacle() {
    let (dir, written) = Scratch::with_log(&log("a=1 b=1 c=1 | a=2"));
    written.batch_at(1).corrupt();
    let report = run("compaction").arg(&*dir).words(COMPACT).report(1);
    assert_eq!(
        brief(&report["findings"], &["code", "first_offset"]),
        "bad-crc 1"
    );
    assert_eq!(
        brief(&report["partitions"], &["verdict", "records"]),
        "unprovable 3"
    );
    assert_eq!(
        brief(&report["partitions"][0]["obstacles"], &["reason"]),
        "damage"
    );
}

#[test]
fn the_text_escapes_keys_and_says_what_it_assumed() {
    let output = run("compaction")
        .arg(&*dir("\x1b[2J=1 \x1b[2J=2 | a=1"))
        .words(COMPACT)
        .exits(0);
    let text = output.text();
    assert!(
        text.contains(r#"2 versions of "\x1b[2J""#) && !text.contains('\x1b'),
        "{text}"
    );
    assert!(
        text.contains("assumed     min.cleanable.dirty.ratio=0.5"),
        "{text}"
    );
}

#[test]
fn bad_arguments_exit_2() {
    for (flags, words) in [
        ("-t nothing", "no topic"),
        ("--config delete.retention.ms=soon", "whole number"),
        ("--memory lots", "not a size"),
        ("--removals", "--before"),
    ] {
        run("compaction")
            .arg(testdata("broker"))
            .words(flags)
            .exits(2)
            .says(words);
    }
}

#[test]
fn the_cleaner_gives_up_only_on_damage_that_it_cannot_parse() {
    // In the first batch, byte 68 is the record's value, and byte 61 its length.
    for (byte, words) in [(68, "gets a valid CRC"), (61, "gives up")] {
        let (dir, written) = Scratch::with_log(&log("a=1 a=2 | z=1"));
        written.batch_at(0).flip(byte, 0x40);
        let report = run("compaction").arg(&dir).words(COMPACT).report(1);
        let message = report["partitions"][0]["obstacles"][0]["message"]
            .as_str()
            .unwrap();
        assert!(message.contains(words), "{message}");
    }
}
