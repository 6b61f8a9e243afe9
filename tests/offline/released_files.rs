//! This build opens what release 0.1.0 stored: the samples in `testdata/released/0.1.0`.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::files::{Scratch, testdata};
use crate::support::records::assert_records;
use crate::support::records::findings_of;
use crate::support::run::run;
use crate::support::writer::*;

fn sample(name: &str) -> PathBuf {
    testdata("released/0.1.0").join(name)
}

/// The log that both samples were made from. It must never change.
fn source() -> Log {
    Log::of([
        Batch::of(0..3),
        Batch::of(3..5).in_transaction(7),
        Batch::of(5..7).in_transaction(8).codec(Codec::Gzip),
        Batch::marker(7, 7, Marker::Commit),
        Batch::of(8..11),
        Batch::marker(11, 8, Marker::Abort),
    ])
    .roll()
    .with(Batch::of(12..14).in_transaction(9).leader_epoch(2))
    .with(Batch::marker(14, 9, Marker::Commit).leader_epoch(2))
    .with(Batch::of(15..17).leader_epoch(2))
    .with(Batch::of(17..19).in_transaction(7).leader_epoch(2))
}

/// What is left of the source once the batch at 8 to 10 and the marker at 14 are lost.
fn salvaged_records() -> Vec<Record> {
    let mut records = source().records();
    records.retain(|record| !(8..=10).contains(&record.offset));
    for record in records.iter_mut().filter(|r| (12..14).contains(&r.offset)) {
        record.txn = Some(Fate::Unknown);
    }
    records
}

#[test]
fn a_salvaged_copy_is_read_whole() {
    let cat = || run("cat").arg(sample("salvage"));
    let mut records = salvaged_records();
    assert_records(&cat().records(0), &records, "read_uncommitted");
    records.retain(|record| matches!(record.txn, None | Some(Fate::Committed)));
    let committed = cat().words("--json --isolation read_committed").output();
    assert_records(&committed.records(), &records, "read_committed");
}

#[test]
fn a_salvage_report_accounts_for_the_gaps() {
    let report = run("verify").arg(sample("salvage")).report(0);
    let findings = findings_of(&report);
    let brief = |f: &Value| json!([f["code"], f["first_offset"], f["last_offset"]]);
    let mut found: Vec<_> = findings.iter().map(brief).collect();
    found.sort_by_key(|finding| finding[1].as_i64());
    let expected = [
        json!(["salvaged-gap", 8, 10]),
        json!(["lost-marker", 12, 13]),
        json!(["salvaged-gap", 14, 14]),
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_salvaged_copy_can_be_salvaged_again() {
    let scratch = Scratch::empty();
    let out = scratch.beside("out");
    let salvage = run("salvage").arg(sample("salvage")).arg(&out);
    let dropped = json!([
        {"topic": "orders", "partition": 0, "first_offset": 8, "last_offset": 10, "may_hold_marker": false},
        {"topic": "orders", "partition": 0, "first_offset": 14, "last_offset": 14, "may_hold_marker": true},
    ]);
    assert_eq!(salvage.arg("--json").output().json()["dropped"], dropped);
    let records = run("cat").arg(&out).records(0);
    assert_records(&records, &salvaged_records(), "the second copy");
}

/// Exports `log` as broker `id` over a copy of the sample, which broker 1 wrote. Returns the exit
/// status, and whether the sample's file was replaced.
#[cfg(feature = "export")]
fn export_over_sample(id: i32, log: &Log) -> (i32, bool) {
    let (dir, out) = (
        Scratch::with_logs(&[log]),
        Scratch::copy_of(sample("export")),
    );
    write_meta_properties(&dir, CLUSTER_ID, id);
    let file = out.join("topic=orders/partition=0/records.parquet");
    let inode = || std::os::unix::fs::MetadataExt::ino(&file.metadata().unwrap());
    let before = inode();
    let code = run("export").arg(&dir).arg(&out).output().code;
    (code, inode() != before)
}

#[test]
#[cfg(feature = "export")]
fn an_export_is_known_by_its_footer() {
    let longer = source().with(Batch::of(19..20).leader_epoch(2));
    let recreated = Log {
        topic_id: "AQEBAQEBAQEBAQEBAQEBAQ".into(),
        ..source()
    };
    assert_eq!(export_over_sample(1, &longer), (0, true), "its own broker");
    assert_eq!(export_over_sample(2, &source()), (0, false), "a replica");
    assert_eq!(export_over_sample(2, &longer), (1, false), "a longer log");
    assert_eq!(export_over_sample(1, &recreated), (1, false), "a new topic");
}

#[test]
#[cfg(feature = "export")]
fn an_export_has_the_columns_and_rows_that_this_build_writes() {
    use crate::export::{exported, file_of, rows};

    let dir = Scratch::with_logs(&[&source()]);
    let out = dir.beside("out");
    run("export").arg(&dir).arg(&out).exits(0);
    assert_records(&exported(&sample("export")), &source().records(), "sample");
    let [old, new] = [sample("export"), out].map(|out| rows(&file_of(&out, "orders", 0)));
    assert_eq!(old.len(), new.len());
    // Later releases may add columns.
    for (old, new) in old.iter().zip(&new) {
        for column in old.get_column_iter() {
            assert!(new.get_column_iter().any(|c| c == column), "{column:?}");
        }
    }
}
