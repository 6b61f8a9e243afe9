//! `salvage`: the copy is healthy, holds all that survived, and says what did not.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::support::files::{Scratch, files_ending, fingerprint, set_len, testdata, tree};
use crate::support::records::findings_of;
use crate::support::records::{assert_records, offsets};
use crate::support::run::{run, run_after};
use crate::support::writer::*;
use serde_json::{Value, json};

const NEW_ID: &str = "-Xq1n3TdSZuEKw7mBv9cLg";

fn salvage(dir: &Scratch, flags: &str, code: i32) -> (PathBuf, Value) {
    let out = tempfile::tempdir_in(dir.parent().unwrap()).unwrap().keep();
    let before = fingerprint(dir);
    let report = run("salvage").arg(dir).arg(&out).words(flags).report(code);
    assert_eq!(fingerprint(dir), before);
    let stored = fs::read(out.join("salvage-report.json")).unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&stored).unwrap(), report);
    (out, report)
}

fn dropped(first: i64, last: i64, may_hold_marker: bool) -> Value {
    json!({"topic": "orders", "partition": 0, "first_offset": first, "last_offset": last, "may_hold_marker": may_hold_marker})
}

fn codes(dir: &Path) -> Vec<String> {
    let report = run("verify").arg(dir).report(0);
    findings_of(&report)
        .iter()
        .map(|finding| finding["code"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn a_healthy_directory_comes_out_byte_for_byte_and_private() {
    for name in ["broker", "legacy"] {
        let dir = Scratch::copy_of(testdata(name));
        let (out, report) = salvage(&dir, "", 0);
        assert_eq!(report["dropped"], json!([]));
        for suffix in [
            ".log",
            ".txnindex",
            ".snapshot",
            ".checkpoint",
            "partition.metadata",
        ] {
            let mut originals = files_ending(&dir, suffix);
            originals.retain(|path| {
                !path
                    .parent()
                    .unwrap()
                    .to_str()
                    .unwrap()
                    .ends_with("-delete")
            });
            // The cleaner keeps an entry's first offset when it removes the batch there.
            originals.retain(|path| {
                suffix != ".txnindex" || !path.starts_with(dir.join("stock-levels-0"))
            });
            for original in originals {
                let (copy, bytes) = (
                    out.join(original.strip_prefix(&dir).unwrap()),
                    fs::read(&original).unwrap(),
                );
                assert!(fs::read(&copy).unwrap_or_default() == bytes, "{copy:?}");
            }
        }
        assert_eq!(codes(&out), [""; 0]);
        assert_records(
            &run("cat").arg(&out).records(0),
            &run("cat").arg(&dir).records(0),
            name,
        );
        for path in tree(&out).into_iter().filter(|path| *path != out) {
            assert_eq!(
                path.metadata().unwrap().permissions().mode() & 0o077,
                0,
                "{path:?}"
            );
        }
    }
}

#[test]
fn random_logs_keep_every_batch_but_the_damaged_one() {
    for seed in 0..60 {
        println!("seed {seed}");
        let log = Log::seeded(seed);
        let (dir, written) = Scratch::with_log(&log);
        let victim = fastrand::Rng::with_seed(seed)
            .choice(&written.batches)
            .unwrap();
        victim.flip(
            if log.batches().all(|b| b.magic == 2) {
                30
            } else {
                victim.size - 5
            },
            1,
        );
        let (out, _) = salvage(&dir, "", 1);
        run("verify").arg(&out).exits(0);
        let got = run("cat").arg(&out).records(0);
        let mut want = log.records();
        want.retain(|record| !victim.offsets.contains(&record.offset));
        if log
            .batches()
            .any(|b| b.control && victim.offsets.contains(&b.base_offset))
            || victim.size == 78
        {
            for (want, got) in want
                .iter_mut()
                .zip(&got)
                .filter(|(_, got)| got.txn == Some(Fate::Unknown))
            {
                want.txn = want.txn.and(got.txn);
            }
        }
        assert_records(&got, &want, "the copy");
    }
}

#[test]
fn dropped_offsets_are_listed_and_stay_known() {
    let (dir, written) = Scratch::with_log(&Log::new("orders", 0).filled(3, 6, 5));
    written.batch_at(40).corrupt();
    written.batch_at(45).zero();
    written.batch_at(85).corrupt();
    let (out, report) = salvage(&dir, "", 1);
    assert_eq!(
        report["dropped"],
        json!([dropped(40, 49, true), dropped(85, 89, false)])
    );
    assert_eq!(codes(&out), ["salvaged-gap"; 2]);
    let listed = run("ls").arg(&out).report(0);
    assert_eq!(
        listed["partitions"][0]["log_end_offset"], 90,
        "offsets must not be used twice"
    );

    let (_, again) = salvage(&Scratch::copy_of(&out), "", 0);
    assert_eq!(again["dropped"], report["dropped"]);
}

/// A report as the first release wrote it.
#[test]
fn format_version_1_still_opens() {
    let (dir, _) = Scratch::with_log(&Log::of([Batch::of(0..5), Batch::of(9..12)]));
    let report = r#"{"format_version": 1, "dropped": [{"topic": "orders", "partition": 0, "first_offset": 5, "last_offset": 8, "may_hold_marker": false}],
        "written": {"partitions": 1, "records": 8, "bytes": 500}, "incomplete": true, "findings": []}"#;
    fs::write(dir.join("salvage-report.json"), report).unwrap();
    assert_eq!(codes(&dir), ["salvaged-gap"]);
}

#[test]
fn a_lost_marker_is_reported_and_never_invented() {
    let log = Log::of([
        Batch::of(0..3).in_transaction(9),
        Batch::marker(3, 9, Marker::Abort),
        Batch::of(4..6).in_transaction(9),
        Batch::marker(6, 9, Marker::Commit),
    ]);
    for has_txn_index in [true, false] {
        let (dir, written) = Scratch::with_log(&log);
        written.batch_at(3).corrupt();
        if !has_txn_index {
            fs::remove_file(written.segments[0].with_extension("txnindex")).unwrap();
        }
        let (out, report) = salvage(&dir, "", 1);
        assert_eq!(report["findings"][1]["code"], "lost-marker");
        assert_eq!(
            offsets(&run("cat").arg(&out).arg("--control").records(0)),
            [0, 1, 2, 4, 5, 6]
        );
        let committed = run("cat").arg(&out).words("--isolation read_committed");
        assert_eq!(offsets(&committed.records(0)), [4, 5]);

        let (out, report) = salvage(&dir, "--drop-unsettled", 1);
        assert_eq!(report["dropped"], json!([dropped(0, 3, true)]));
        assert_eq!(offsets(&run("cat").arg(&out).records(0)), [4, 5]);
    }
}

#[test]
fn wrong_epochs_and_indexes_are_mended_and_oversized_batches_kept() {
    let log = Log::new("orders", 0)
        .filled(1, 4, 5)
        .with(Batch::of(20..400).codec(Codec::Gzip));
    let (dir, written) = Scratch::with_log(&log);
    let healthy = fs::read(&written.segments[0]).unwrap();
    written.batch_at(5).flip(13, 1);
    fs::write(written.segments[0].with_extension("index"), [7; 16]).unwrap();
    let (out, _) = salvage(&dir, "--max-batch-bytes 1k", 0);
    assert!(fs::read(&files_ending(&out, ".log")[0]).unwrap() == healthy);
    assert_eq!(codes(&out), [""; 0]);
}

#[test]
fn a_segment_whose_offsets_overflow_its_index_is_split() {
    let far = 1 << 33;
    let log = Log::of([
        Batch::of(0..3),
        Batch::of(far..far + 3),
        Batch::of(far + 3..far + 4),
    ]);
    let (dir, written) = Scratch::with_log(&log);
    set_len(&written.segments[0].with_extension("timeindex"), 0);
    let (out, _) = salvage(&dir, "", 0);
    assert!(out.join(format!("orders-0/{far:020}.log")).exists());
    assert_records(&run("cat").arg(&out).records(0), &log.records(), "the copy");
}

#[test]
fn a_deleted_topic_is_restored_only_when_it_is_unambiguous() {
    let dir = Scratch::copy_of(testdata("broker"));
    let restore = format!("--as promotions-old --topic-id {NEW_ID}");
    let unchosen = run("salvage")
        .arg(&dir)
        .arg(dir.beside("out"))
        .words(&restore);
    unchosen.exits(2).says("gift-cards").says("promotions");

    let (out, _) = salvage(&dir, &format!("-t promotions {restore}"), 0);
    let mut want = run("cat")
        .arg(&dir)
        .words("-t promotions --leftovers --json")
        .exits(0)
        .json_lines();
    want.retain(|record| record["leftover"] == "deleted_partition");
    let got = run("cat")
        .arg(&out)
        .words("-t promotions-old --json")
        .exits(0)
        .json_lines();
    let content = |records: &[Value]| {
        Vec::from_iter(
            records
                .iter()
                .map(|r| json!([r["partition"], r["offset"], r["value"]])),
        )
    };
    assert!(want.len() > 4 && content(&got) == content(&want));
    let id = fs::read_to_string(out.join("promotions-old-1/partition.metadata")).unwrap();
    assert_eq!(id, format!("version: 0\ntopic_id: {NEW_ID}"));
}

#[test]
fn it_refuses_harmful_outputs() {
    let dir = Scratch::copy_of(testdata("legacy"));
    let (full, other) = (dir.beside("full"), Scratch::copy_of(testdata("legacy")));
    fs::create_dir_all(full.join("kept")).unwrap();
    for out in [
        &full,
        &dir.join("inside"),
        &other.join("inside"),
        dir.parent().unwrap(),
    ] as [&Path; 4]
    {
        run("salvage").arg(&dir).arg(out).exits(2);
    }
    assert!(!dir.join("inside").exists() && !other.join("inside").exists());
}

#[test]
fn a_failed_or_killed_run_leaves_nothing_that_looks_complete() {
    let dir = Scratch::copy_of(testdata("broker"));
    let out = dir.beside("out");
    run_after("trap '' XFSZ; ulimit -f 8", "salvage")
        .arg(&dir)
        .arg(&out)
        .exits(2)
        .says("cannot write");
    assert!(!out.exists());

    // Here the file size limit kills the process.
    let killed = run_after("ulimit -c 0; ulimit -f 32", "salvage")
        .arg(&dir)
        .arg(&out)
        .command
        .status();
    assert!(!killed.unwrap().success());
    assert_eq!(crate::support::files::names(&out), ["salvage-unfinished"]);
    let verified = run("verify").arg(&out).output();
    assert_ne!(verified.says("did not finish").code, 0);
}

#[test]
fn a_lost_last_marker_does_not_reopen_its_transaction() {
    let log = Log::of([
        Batch::of(0..3).in_transaction(9),
        Batch::of(3..5),
        Batch::marker(5, 9, Marker::Abort),
    ]);
    let (dir, written) = Scratch::with_log(&log);
    written.batch_at(5).corrupt();
    let (out, _) = salvage(&dir, "", 1);
    let committed = run("cat").arg(&out).words("--isolation read_committed");
    assert_eq!(offsets(&committed.records(0)), [3, 4]);
}

#[test]
fn a_part_of_a_broker_is_not_offered_as_its_log_directory() {
    let dir = Scratch::copy_of(testdata("broker"));
    let salvaged = run("salvage")
        .arg(dir.join("carts-0"))
        .arg(dir.beside("out"))
        .exits(0);
    assert!(
        !salvaged
            .says("in place of")
            .stderr
            .contains("point log.dirs")
    );
}
