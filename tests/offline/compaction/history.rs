//! `history`.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::script::log;
use super::{COMPACT, brief, consumed, dir, items};
use crate::support::files::{Scratch, set_len, suffixed, testdata};
use crate::support::run::run;
use crate::support::writer::{EPOCH, Log};

fn history(dir: &Path, flags: &str, code: i32) -> Value {
    run("history")
        .arg(dir)
        .words("--key a")
        .words(flags)
        .report(code)
}

#[test]
fn versions_are_those_that_kafkas_consumer_got() {
    let records = consumed("broker");
    let cases = [
        ("customer-0007", "deleted_but_on_disk"),
        ("customer-0011", "deleted_but_on_disk"),
        ("outlet/tray", "live"),
        ("cart-000", "no_trace"),
    ];
    for (key, conclusion) in cases {
        let flags = "-t customers -t carts -t stock-levels";
        let report = run("history")
            .arg(testdata("broker"))
            .words(flags)
            .args(["--key", key])
            .report(0);
        let is_searched = |record: &Value| flags.contains(record["topic"].as_str().unwrap());
        let want: Vec<_> = records
            .iter()
            .filter(|record| {
                is_searched(record) && record["key_b64"] == BASE64_STANDARD.encode(key)
            })
            .collect();
        let fields = ["topic", "partition", "offset", "timestamp"];
        assert_eq!(
            brief(&report["versions"], &fields),
            brief(&json!(want), &fields)
        );
        assert_eq!(report["conclusion"], conclusion, "{key}");
    }
}

#[test]
fn conclusions() {
    let cases = [
        ("a=1 a=2", "live"),
        ("a= a=2", "live"),
        ("a=1 7:a= 7:abort", "live"),
        ("a=1 7:a=", "live"),
        ("a= 7:a=1", "live"),
        ("a=1 a=", "deleted_but_on_disk"),
        ("a=", "deleted_but_on_disk"),
        ("7:a=1 7:abort", "deleted_but_on_disk"),
        ("b=a aa=1", "no_trace"),
    ];
    for (script, conclusion) in cases {
        assert_eq!(
            history(&dir(script), "", 0)["conclusion"],
            conclusion,
            "{script}"
        );
    }
}

#[test]
fn each_version_says_why_it_survives() {
    let report = history(
        &dir("a=1 ^ | 7:a=2 7:abort a=3 | 8:a=4 a=5 | a=@50"),
        COMPACT,
        0,
    );
    let versions = &report["versions"];
    assert_eq!(
        brief(versions, &["offset", "value", "status", "superseded_by"]),
        "0 1 superseded 3, 1 2 aborted null, 3 3 superseded 5, 4 4 open null, 5 5 superseded 6, 6 null tombstone null"
    );
    let words = [
        "pass that is due",
        "pass that is due",
        "transaction open since offset 4",
        "is open",
        "active segment",
        "first pass from",
    ];
    for (version, words) in items(versions).iter().zip(words) {
        assert!(
            version["outlook"].as_str().unwrap().contains(words),
            "{version}"
        );
    }
    assert_eq!(versions[5]["removable_from"], EPOCH + 50_000);
}

#[test]
fn retention_goes_by_the_segments_newest_record() {
    let (dir, flags) = (dir("a=1 b=1 b=2 | b=3"), "--config retention.ms=500");
    let report = history(&dir, &format!("{flags} --config cleanup.policy=delete"), 0);
    assert_eq!(report["versions"][0]["removable_from"], EPOCH + 2500);
    assert!(history(&dir, flags, 0)["versions"][0]["removable_from"].is_null());
}

#[test]
fn no_time_is_promised_where_damage_stops_the_cleaner() {
    let (dir, written) = Scratch::with_log(&log("b=1 b=2 a=@50 | z=1"));
    written.batch_at(0).corrupt();
    let version = &history(&dir, COMPACT, 1)["versions"][0];
    assert!(version["removable_from"].is_null());
    assert!(version["outlook"].as_str().unwrap().contains("damage"));
}

#[test]
fn a_segment_that_was_passed_over_is_never_no_trace() {
    let name = "00000000000000000000.log";
    let bytes = log("a=1").segments[0].batches[0].encode();
    for place in [
        name.to_owned(),
        format!("orders-0/{name}.bak"),
        format!("orders-0/old/{name}"),
        format!("backup/1/2/3/4/5/6/7/orders-0/{name}"),
    ] {
        let dir = dir("b=1");
        let path = dir.join(place);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, &bytes).unwrap();
        let report = history(&dir, "", 1);
        assert_eq!(report["conclusion"], "inconclusive");
        assert!(items(&report["scope"]["not_searched"]).contains(&json!(path)));
        assert_eq!(history(&path, "", 0)["conclusion"], "live");
    }
}

#[test]
fn leftovers_and_other_replicas_are_searched() {
    let (dir, written) = Scratch::with_log(&Log {
        checkpointed_start: Some(2),
        ..log("a=1 | a=2 b=1")
    });
    fs::rename(
        &written.segments[0],
        suffixed(&written.segments[0], ".deleted"),
    )
    .unwrap();
    log("a=0").write(&dir.join(format!("orders-0.{}-delete", "0".repeat(32))));
    let report = history(&dir, "", 0);
    assert_eq!(
        brief(&report["versions"], &["value", "leftover"]),
        "0 deleted_partition, 1 deleted_segment, 2 below_log_start"
    );
    assert_eq!(report["conclusion"], "deleted_but_on_disk");

    let (behind, ahead) = (super::dir("a=1"), super::dir("_ _ | b=1"));
    let report = run("history")
        .args([&*ahead, &*behind])
        .words("--key a")
        .report(0);
    assert_eq!(report["conclusion"], "live");
}

#[test]
fn unreadable_bytes_are_never_no_trace() {
    for (script, conclusion) in [
        ("b=1 a=1 b=2", "inconclusive"),
        ("a=1 a= b=2", "inconclusive"),
        ("a= a=1 b=2", "inconclusive"),
        ("b=1 b=2 a=1", "live"),
    ] {
        let (dir, written) = Scratch::with_log(&log(script));
        written.batch_at(1).corrupt();
        assert_eq!(history(&dir, "", 1)["conclusion"], conclusion, "{script}");
    }
}

#[test]
fn an_unfinished_write_may_hold_the_key_but_zeros_do_not() {
    let (dir, written) = Scratch::with_log(&log("b=1"));
    let path = &written.segments[0];
    let whole = fs::read(path).unwrap();
    set_len(path, 4096);
    assert_eq!(history(&dir, "", 0)["conclusion"], "no_trace");
    let unfinished = log("b=1 a=secret").segments[0].batches[1].encode();
    fs::write(
        path,
        [&whole[..], &unfinished[..unfinished.len() - 1]].concat(),
    )
    .unwrap();
    assert_eq!(history(&dir, "", 1)["conclusion"], "inconclusive");
}

#[test]
fn the_text_states_its_scope_and_ends_with_the_conclusion() {
    let dir = dir("a=\x1b[2J a=");
    fs::create_dir(dir.join("lost+found")).unwrap();
    fs::write(dir.join("orders-0/00000000000000000000.log.bak"), "a").unwrap();
    let output = run("history").arg(&*dir).words("--key-hex 61").exits(0);
    let text = output.text();
    assert!(
        text.ends_with("\"a\": deleted but still on disk (2 versions)\n"),
        "{text}"
    );
    assert!(
        text.contains("not other brokers")
            && text.contains("lost+found")
            && text.contains(".log.bak")
            && !text.contains('\x1b'),
        "{text}"
    );
}

#[test]
fn it_takes_exactly_one_key() {
    run("history").arg(&*dir("a=1")).exits(2).says("--key");
    run("history")
        .arg(&*dir("a=1"))
        .words("--key a --key b")
        .exits(2)
        .says("one key");
}

#[test]
fn retention_waits_for_a_newer_timestamp_in_an_earlier_segment() {
    const YEAR_2099: i64 = 4_070_908_800_000;
    let removable_from = |checkpointed_start| {
        let mut log = log("b=1 | c=1 | a=1 | z=1");
        log.segments[0].batches[0].messages[0].timestamp = YEAR_2099;
        log.checkpointed_start = checkpointed_start;
        let flags = "--config cleanup.policy=delete --config retention.ms=5";
        history(&Scratch::with_log(&log).0, flags, 0)["versions"][0]["removable_from"].clone()
    };
    assert_eq!(removable_from(None), YEAR_2099 + 5);
    assert_eq!(removable_from(Some(1)), EPOCH + 2000 + 5);
}
