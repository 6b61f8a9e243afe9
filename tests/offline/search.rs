//! `cat`'s search flags and `--leftovers`, against the model of seeded random logs.

use std::collections::BTreeMap;
use std::fs;

use crate::support::files::{Scratch, suffixed};
use crate::support::records::{assert_records, offsets};
use crate::support::run::{Run, run};
use crate::support::writer::{Batch, Codec, Log, Marker, Message, Record, seeds};

fn cat(dir: &Scratch, flags: &str) -> Run {
    run("cat").arg(dir).words(flags)
}

fn those(records: &[Record], test: impl Fn(&Record) -> bool) -> Vec<Record> {
    records
        .iter()
        .filter(|record| test(record))
        .cloned()
        .collect()
}

fn has_key(record: &Record, key: &str) -> bool {
    record.key.as_deref() == Some(key.as_bytes())
}

fn holds(record: &Record, text: &str) -> bool {
    record
        .content()
        .windows(text.len())
        .any(|window| window == text.as_bytes())
}

/// Each key's last record, unless that is a tombstone.
fn latest(records: &[Record]) -> Vec<Record> {
    let newest = BTreeMap::from_iter(records.iter().map(|record| (&record.key, record.offset)));
    those(records, |r| {
        r.key.is_some() && r.value.is_some() && newest[&r.key] == r.offset
    })
}

#[test]
fn each_filter_agrees_with_the_model() {
    for seed in seeds(12) {
        let log = Log::seeded(seed);
        let (dir, all) = (Scratch::with_logs(&[&log]), log.records());
        let has_header = |r: &Record| r.headers.iter().any(|(name, _)| name == "trace");
        let cases = [
            ("--key user-1", those(&all, |r| has_key(r, "user-1"))),
            ("--key=", those(&all, |r| has_key(r, ""))),
            (
                "--key-hex 757365722d32 --key-base64 dXNlci0z",
                those(&all, |r| has_key(r, "user-2") || has_key(r, "user-3")),
            ),
            ("--header trace", those(&all, has_header)),
            (
                r"--grep (lorem\sipsum\s){5}",
                those(&all, |r| holds(r, &"lorem ipsum ".repeat(5))),
            ),
            (
                "--header trace --grep lorem",
                those(&all, |r| has_header(r) && holds(r, "lorem")),
            ),
            ("--latest", latest(&log.committed())),
        ];
        for (flags, expected) in cases {
            assert_records(
                &cat(&dir, flags).records(0),
                &expected,
                &format!("seed {seed}, {flags}"),
            );
        }
    }
}

#[test]
fn filters_combine_with_offset_and_time_ranges() {
    for seed in seeds(12) {
        let log = Log::seeded(seed);
        let (dir, all) = (Scratch::with_logs(&[&log]), log.records());
        let (early, late) = (&all[all.len() / 2], &all[all.len() * 7 / 8]);
        let at = |time| all.iter().find(|r| r.timestamp >= time).unwrap().offset;
        let (from, to) = (early.timestamp.max(0), late.timestamp.max(0));
        let ranges = [
            (
                format!("-o {}:{}", early.offset, late.offset),
                early.offset..late.offset,
            ),
            (format!("-o s@{from} -o e@{to}"), at(from)..at(to)),
        ];
        for (flags, range) in ranges {
            let found = cat(&dir, &flags).words("--grep lorem").records(0);
            let expected = those(&all, |r| range.contains(&r.offset) && holds(r, "lorem"));
            assert_records(&found, &expected, &format!("seed {seed}, {flags}"));
        }
        let found = cat(&dir, &format!("--latest -o :{}", late.offset)).records(0);
        let table = latest(&those(&log.committed(), |r| r.offset < late.offset));
        assert_records(
            &found,
            &table,
            &format!("seed {seed}, the table at an offset"),
        );
    }
}

#[test]
fn a_header_matches_any_of_its_repeats_and_null_is_not_empty() {
    let dir = Scratch::with_logs(&[&Log::of([Batch::new([
        Message::at(0)
            .header("h", Some(b"x"))
            .header("h", Some(b"a=b")),
        Message::at(1).header("h", None),
        Message::at(2).header("h", Some(b"")),
        Message::at(3).header("other", Some(b"x")),
    ])])]);
    let found = |flags| offsets(&cat(&dir, flags).records(0));
    assert_eq!(found("--header h=a=b"), [0]);
    assert_eq!(found("--header h="), [2]);
    assert_eq!(found("--header h"), [0, 1, 2]);
}

#[test]
fn a_pattern_matches_the_bytes_of_values_alone() {
    let messages = [
        Message::at(0).value(b"\x00\xff\x01"),
        Message::at(1).key("needle"),
        Message::at(2).value("a needle"),
        Message::at(3).tombstone(),
        Message::at(4).value(""),
    ];
    let dir = Scratch::with_logs(&[&Log::of([Batch::new(messages).codec(Codec::Gzip)])]);
    let found = |pattern| offsets(&cat(&dir, "--grep").arg(pattern).records(0));
    assert_eq!((found(r"\x00\xff."), found("needle")), (vec![0], vec![2]));
    assert_eq!(found("^$"), [4]);
    cat(&dir, "--grep (").exits(2).says("--grep");
}

#[test]
fn latest_never_falls_back_to_an_older_record_that_matches() {
    let write = |offset, value| Batch::new([Message::at(offset).key("k").value(value)]);
    let dir = Scratch::with_logs(&[&Log::of([
        write(0, "pending"),
        write(1, "paid"),
        write(2, "aborted").in_transaction(9),
        Batch::marker(3, 9, Marker::Abort),
        write(4, "open").in_transaction(9),
    ])]);
    assert_eq!(
        cat(&dir, "--latest")
            .exits(0)
            .says("open transaction")
            .text(),
        "paid\n"
    );
    assert_eq!(cat(&dir, "--latest --grep pending").exits(0).text(), "");
}

#[test]
fn latest_tells_of_what_lies_beyond_its_count() {
    let write = |offset, key| Batch::new([Message::at(offset).key(key)]);
    let log = Log::of([write(0, "a"), write(1, "b")]).roll();
    let (dir, written) = Scratch::with_log(&log.clone().with(write(2, "a")).with(write(3, "c")));
    written.batch_at(2).corrupt();
    cat(&dir, "--latest -c 1").exits(1).says("lost offset 2");
    let dir = Scratch::with_logs(&[&log.with(write(2, "a").in_transaction(9))]);
    cat(&dir, "--latest -c 1").exits(0).says("open transaction");
}

#[test]
fn an_open_transaction_does_not_silently_cut_a_leftover_short() {
    let dir = Scratch::with_logs(&[&Log::new("orders", 0)]);
    let old = Log::of([
        Batch::of(0..1),
        Batch::of(1..2).in_transaction(9),
        Batch::of(2..3),
    ]);
    old.write(&dir.join(format!("orders-0.{:032}-delete", 1)));
    let output = cat(&dir, "--leftovers --isolation read_committed").exits(0);
    assert_eq!(output.says("holds back offsets 1 to 2").text(), "value-0\n");
}

#[test]
fn leftovers_come_only_when_asked_for_and_are_marked() {
    let mut live = Log::of([Batch::of(10..13)]);
    live.checkpointed_start = Some(12);
    let dir = Scratch::with_logs(&[&live]);
    for (suffix, offset) in [("delete", 12), ("stray", 20)] {
        let mut old = Log::of([Batch::new([Message::at(offset).value(suffix)])]);
        old.topic_id = "OldOldOldOldOldOldOldA".to_owned();
        old.write(&dir.join(format!("orders-0.{offset:032x}-{suffix}")));
    }
    let segment = dir.join("orders-0/00000000000000000000.log");
    fs::write(suffixed(&segment, ".deleted"), Batch::of(0..1).encode()).unwrap();

    assert_eq!(cat(&dir, "").exits(0).quiet().text(), "value-12\n");
    let lines = cat(&dir, "--leftovers --json").exits(0).json_lines();
    let marks = lines.iter().map(|line| {
        let is_old = line["topic_id"] == "OldOldOldOldOldOldOldA";
        (
            line["value"].as_str().unwrap(),
            line["leftover"].as_str(),
            is_old,
        )
    });
    assert_eq!(
        Vec::from_iter(marks),
        [
            ("delete", Some("deleted_partition"), true),
            ("stray", Some("stray_replica"), true),
            ("value-0", Some("deleted_segment"), false),
            ("value-10", Some("below_log_start"), false),
            ("value-11", Some("below_log_start"), false),
            ("value-12", None, false),
        ]
    );
    let found = cat(&dir, "--leftovers --key key-12").exits(0);
    assert_eq!(found.says("1 leftover record").text(), "delete\nvalue-12\n");
    let marked = cat(&dir, "--leftovers --key key-12 -f %L,").exits(0);
    assert_eq!(marked.text(), "deleted_partition,live,");
}

#[test]
fn an_anchor_means_the_edge_of_a_value_and_not_of_its_batch() {
    // Its length is written as the byte `n`, which makes one word with the value.
    let value = "x".repeat(55);
    let (dir, _) = Scratch::with_log(&Log::of([Batch::new([Message::at(0).value(value)])]));
    for pattern in ["^x", "x$", r"\Ax", r"x\z", r"\bx", r"\<x", "x{55}"] {
        let found = cat(&dir, "--grep").arg(pattern).records(0);
        assert_eq!(offsets(&found), [0], "{pattern}");
    }
    assert_eq!(cat(&dir, "--grep nx").exits(0).text(), "");
}
