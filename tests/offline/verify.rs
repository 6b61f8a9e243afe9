//! `verify`: each kind of finding, at the right bytes and offsets, and none on healthy data.

use std::fs;
use std::path::Path;

use crate::support::files::{Scratch, files_ending, fingerprint, patch, set_len, testdata};
use crate::support::records::findings_of;
use crate::support::run::run;
use crate::support::writer::*;
use serde_json::{Value, json};

type Harm<'a> = &'a dyn Fn(&Placed);

/// Three segments of six batches of five records: offsets 0 to 89.
fn orders() -> Log {
    let mut log = Log::new("orders", 0).filled(3, 6, 5);
    log.index_interval = 100;
    log
}

fn findings(dir: &Path, flags: &str, code: i32) -> Vec<Value> {
    let report = run("verify").arg(dir).words(flags).report(code);
    findings_of(&report)
}

/// Asserts that there is exactly one finding, and that it has these fields.
#[track_caller]
fn assert_one(dir: &Path, flags: &str, want: Value) -> Value {
    let mut found = findings(dir, flags, i32::from(want["severity"] == "error"));
    assert_eq!(found.len(), 1, "{found:#?}");
    let found = found.remove(0);
    for (name, value) in want.as_object().unwrap() {
        assert_eq!(&found[name], value, "{name} of {found:#}");
    }
    found
}

/// As a broker leaves the directory when it is killed before it has flushed anything.
fn kill(dir: &Path) {
    fs::remove_file(dir.join(".kafka_cleanshutdown")).unwrap();
    fs::write(dir.join("recovery-point-offset-checkpoint"), "0\n0\n").unwrap();
}

fn remove_segment(log: &Path) {
    for extension in ["log", "index", "timeindex"] {
        fs::remove_file(log.with_extension(extension)).unwrap();
    }
}

#[test]
fn real_directories_have_no_findings_and_stay_unchanged() {
    for name in ["broker", "before-compaction", "legacy"] {
        let before = fingerprint(&testdata(name));
        assert_eq!(findings(&testdata(name), "--strict", 0), [] as [Value; 0]);
        assert_eq!(fingerprint(&testdata(name)), before);
    }
}

#[test]
fn no_writer_of_indexes_causes_a_false_alarm() {
    for seed in 0..60 {
        let log = Log::seeded(seed);
        let (dir, _) = Scratch::with_log(&log);
        let report = run("verify").arg(&dir).report(0);
        assert_eq!(
            report["checked"]["records"],
            log.records_on_disk().len(),
            "seed {seed}"
        );
    }
}

#[test]
fn each_kind_of_damage_is_named_with_its_bytes_and_offsets() {
    let resealed = |at, bytes: &'static [u8]| {
        move |batch: &Placed| {
            batch.patch(at, bytes);
            batch.reseal();
        }
    };
    let harms: [(&str, Harm); 7] = [
        ("bad-crc", &Placed::corrupt),
        ("hole", &Placed::zero),
        ("bad-length", &|batch| batch.flip(8, 0x40)),
        ("bad-magic", &|batch| batch.patch(16, &[9])),
        ("bad-offset", &|batch| batch.flip(5, 1)),
        ("bad-records", &resealed(60, &[4])),
        ("bad-compression", &resealed(22, &[1])),
    ];
    for (code, harm) in harms {
        let (dir, written) = Scratch::with_log(&orders());
        let batch = written.batch_at(40);
        harm(batch);
        let want = json!({
            "severity": "error", "code": code, "path": batch.path,
            "position": batch.position, "length": batch.size,
            "first_offset": 40, "last_offset": 44, "next_good_offset": 45,
        });
        let found = assert_one(&dir, "", want);
        assert_eq!(found["broker"]["action"], "starts");
        let needs_decoding = matches!(code, "bad-records" | "bad-compression");
        findings(&dir, "--quick", i32::from(!needs_decoding));
    }
}

#[test]
fn a_zero_tail_and_a_torn_write_are_not_errors() {
    let (dir, written) = Scratch::with_log(&orders());
    kill(&dir);
    let active = written.segments.last().unwrap();
    let size = active.metadata().unwrap().len();
    set_len(active, size + 5000);
    assert_one(
        &dir,
        "",
        json!({"severity": "note", "code": "zero-tail", "position": size}),
    );
    patch(active, size, &Batch::of(90..95).encode()[..70]);
    assert_one(
        &dir,
        "",
        json!({"severity": "warning", "code": "torn-write", "position": size}),
    );
    findings(&dir.join("orders-0"), "--strict", 1);
}

#[test]
fn a_cut_below_the_high_watermark_is_a_loss() {
    let (dir, written) = Scratch::with_log(&orders());
    let batch = written.batch_at(80);
    set_len(&batch.path, batch.position + 70);
    let want = json!({"severity": "error", "code": "truncated-segment", "first_offset": 80, "last_offset": 89});
    assert_one(&dir, "", want);
}

#[test]
fn it_counts_what_recovery_would_destroy() {
    let destroyed = |prepare: &dyn Fn(&Path, &Placed)| {
        let (dir, written) = Scratch::with_log(&orders());
        written.batch_at(40).corrupt();
        prepare(&dir, written.batch_at(40));
        findings(&dir, "", 1)[0]["broker"]["records_destroyed"].clone()
    };
    assert_eq!(destroyed(&|_, _| {}), Value::Null);
    assert_eq!(destroyed(&|dir, _| kill(dir)), 90 - 45);
    let without_index =
        |_: &Path, batch: &Placed| fs::remove_file(batch.path.with_extension("index")).unwrap();
    assert_eq!(destroyed(&without_index), 60 - 45);
}

#[test]
fn the_verdict_sets_leftovers_apart_and_orders_a_brokers_steps() {
    let (dir, written) = Scratch::with_log(&orders());
    let deleted = dir.join(format!("orders-1.{}-delete", "7".repeat(32)));
    fs::create_dir(&deleted).unwrap();
    let first = &written.segments[0];
    fs::copy(first, deleted.join(first.file_name().unwrap())).unwrap();
    written.batch_at(40).corrupt();
    kill(&dir);
    fs::create_dir(dir.join("lost+found")).unwrap();
    let output = run("verify").arg(&dir).exits(1);
    let ending = "That counts 30 records in leftover folders, which no consumer gets.\n\
        Kafka 4.4.0 would refuse to start on this.\n\
        Once it did start, it would destroy 45 good records.\n";
    assert!(output.text().contains(ending), "{}", output.text());
}

#[test]
fn lying_indexes_are_errors() {
    let harms: [(&str, &str, u64, &[u8]); 4] = [
        ("bad-index", "index", 7, &[1]),
        ("bad-index", "index", 8, &[0, 0, 0, 1]),
        ("bad-time-index", "timeindex", 12, &[0, 0, 0, 0, 0, 0, 0, 1]),
        ("bad-time-index", "timeindex", 8, &[0, 0, 0, 29]),
    ];
    for (code, extension, at, bytes) in harms {
        let (dir, written) = Scratch::with_log(&orders());
        let index = written.segments[1].with_extension(extension);
        patch(&index, at, bytes);
        assert_one(
            &dir,
            "--quick",
            json!({"severity": "error", "code": code, "path": index}),
        );
    }
}

#[test]
fn a_copy_without_indexes_gets_one_note() {
    let (dir, _) = Scratch::with_log(&orders());
    files_ending(&dir, "index")
        .iter()
        .try_for_each(fs::remove_file)
        .unwrap();
    assert_one(
        &dir.join("orders-0"),
        "--strict",
        json!({"severity": "note", "code": "missing-index", "count": 3}),
    );
}

#[test]
fn a_gap_is_judged_by_what_is_known_of_compaction() {
    let (dir, written) = Scratch::with_log(&orders());
    remove_segment(&written.segments[1]);
    let gap = |severity, first, last| json!({"severity": severity, "code": "missing-offsets", "first_offset": first, "last_offset": last});
    assert_one(&dir, "", gap("warning", 30, 59));
    fs::write(dir.join("cleaner-offset-checkpoint"), "0\n1\norders 0 60\n").unwrap();
    assert_eq!(findings(&dir, "", 0), [] as [Value; 0]);

    let dir = Scratch::copy_of(testdata("broker"));
    let logs = files_ending(&dir.join("orders-0"), ".log");
    let base = |log: &Path| {
        log.file_stem()
            .unwrap()
            .to_str()
            .unwrap()
            .parse::<i64>()
            .unwrap()
    };
    remove_segment(&logs[1]);
    assert_one(&dir, "", gap("error", base(&logs[1]), base(&logs[2]) - 1));
}

#[test]
fn a_missing_first_or_last_segment_is_noticed() {
    let (dir, written) = Scratch::with_log(&orders());
    remove_segment(&written.segments[2]);
    let want =
        json!({"severity": "error", "code": "missing-end", "first_offset": 60, "last_offset": 89});
    assert_one(&dir, "", want);
    run("cat").arg(&dir).exits(1).names(60).names(89);

    let (dir, written) = Scratch::with_log(&orders());
    remove_segment(&written.segments[0]);
    let want = json!({"severity": "warning", "code": "missing-start", "first_offset": 0, "last_offset": 29});
    assert_one(&dir, "", want);
}

#[test]
fn a_corrupt_leader_epoch_is_blamed_on_its_batch() {
    for (offset, mask) in [(40, 0x10), (40, 0x80), (0, 0x10), (85, 0x10)] {
        let (dir, written) = Scratch::with_log(&orders());
        let batch = written.batch_at(offset);
        batch.flip(12, mask);
        let want =
            json!({"severity": "error", "code": "bad-leader-epoch", "position": batch.position});
        assert_one(&dir, "--quick", want);
    }
}

#[test]
fn a_wrong_or_missing_txn_index_is_an_error() {
    let harms: [&dyn Fn(&Path); 3] = [
        &|path| fs::remove_file(path).unwrap(),
        &|path| patch(path, 9, &[0xff]),
        &|path| patch(path, 16, &[1]),
    ];
    for harm in harms {
        let dir = Scratch::copy_of(testdata("broker"));
        let index = &files_ending(&dir.join("payments-0"), ".txnindex")[0];
        harm(index);
        assert_one(
            &dir,
            "",
            json!({"severity": "error", "code": "bad-txn-index", "path": index}),
        );
    }
}

#[test]
fn each_small_file_is_checked() {
    let snapshot = "__cluster_metadata-0/00000000000000000000-0000000000.checkpoint";
    let cases = [
        ("meta.properties", "error", "bad-meta-properties"),
        ("replication-offset-checkpoint", "error", "bad-checkpoint"),
        (
            "orders-0/leader-epoch-checkpoint",
            "error",
            "bad-checkpoint",
        ),
        (
            "orders-0/partition.metadata",
            "error",
            "bad-partition-metadata",
        ),
        (
            "orders-0/._00000000000000000000.log",
            "error",
            "foreign-file",
        ),
        (
            "orders-0/00000000000000000240.snapshot",
            "warning",
            "bad-producer-snapshot",
        ),
        (
            "__cluster_metadata-0/quorum-state",
            "error",
            "bad-quorum-state",
        ),
        (snapshot, "warning", "bad-metadata-snapshot"),
    ];
    for (file, severity, code) in cases {
        let dir = Scratch::copy_of(testdata("broker"));
        fs::write(dir.join(file), "0\n2\nnonsense\n").unwrap();
        assert_one(
            &dir,
            "",
            json!({"severity": severity, "code": code, "path": dir.join(file)}),
        );
    }
}

#[test]
fn a_topic_id_is_held_against_the_metadata_log() {
    let dir = Scratch::copy_of(testdata("broker"));
    fs::copy(
        dir.join("webhooks-0/partition.metadata"),
        dir.join("orders-1/partition.metadata"),
    )
    .unwrap();
    let found = assert_one(
        &dir,
        "",
        json!({"severity": "error", "code": "topic-id-mismatch"}),
    );
    assert_eq!(found["broker"]["action"], "sets_aside");
}

#[test]
fn two_copies_of_a_disk_are_not_a_duplicate_partition() {
    let copies = [(); 2].map(|()| Scratch::copy_of(testdata("broker")));
    let report = run("verify").args(&copies).report(0);
    assert_eq!(report["checked"]["partitions"], 2 * 35);
}

#[test]
fn every_finding_code_is_in_the_docs() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let read = |path| fs::read_to_string(root.join(path)).unwrap();
    let docs = read("docs/findings.md")
        + &read("docs/compaction.md")
        + &read("docs/rebuild-metadata.md")
        + &read("docs/carve.md");
    let source = read("src/diagnostic/code.rs");
    let (findings, _) = source.split_once("No report lists these").unwrap();
    let variant = regex::Regex::new(r"(?m)^    ([A-Z]\w+),$").unwrap();
    let word_start = regex::Regex::new(r"\B[A-Z]").unwrap();
    let mut codes: Vec<_> = variant
        .captures_iter(findings)
        .map(|found| word_start.replace_all(&found[1], "-$0").to_lowercase())
        .collect();
    assert!(codes.iter().any(|code| code == "bad-crc"), "{codes:?}");
    codes.retain(|code| !docs.contains(&format!("`{code}`")));
    assert_eq!(codes, [""; 0], "codes that the docs do not explain");
}

#[test]
fn a_segment_missing_from_a_compacted_log_does_not_commit_aborted_records() {
    let log = Log::of([Batch::of(0..3).in_transaction(9)])
        .roll()
        .with(Batch::marker(3, 9, Marker::Abort))
        .roll()
        .with(Batch::of(4..6).in_transaction(9))
        .with(Batch::marker(6, 9, Marker::Commit));
    // A version, the CRC, and a count of no producers.
    let no_producers = [&[0, 1][..], &crc32c::crc32c(&[0; 4]).to_be_bytes(), &[0; 4]].concat();
    for (first_dirty, has_snapshot) in [(0, false), (7, true)] {
        let (dir, written) = Scratch::with_log(&Log {
            first_dirty_offset: Some(first_dirty),
            ..log.clone()
        });
        remove_segment(&written.segments[1]);
        if has_snapshot {
            fs::write(
                written.segments[2].with_extension("snapshot"),
                &no_producers,
            )
            .unwrap();
        }
        let records = run("cat").arg(&dir).records(0);
        let fates = Vec::from_iter(records.iter().map(|record| record.txn.unwrap()));
        assert_eq!(
            fates,
            [[Fate::Unknown; 3].as_slice(), &[Fate::Committed; 2]].concat()
        );
    }
}

#[test]
fn the_index_betrays_a_shifted_offset_in_a_compacted_log() {
    let mut log = Log::of([0..1, 5..6, 9..10, 14..15, 20..21].map(Batch::of));
    (log.index_interval, log.first_dirty_offset) = (1, Some(21));
    let (dir, written) = Scratch::with_log(&log);
    written.batch_at(9).patch(7, &[10]);
    let found = run("verify").arg(&dir).arg("--json").output().json();
    let mut findings = found["findings"].as_array().unwrap().iter();
    let doubt = findings.find(|finding| finding["code"] == "offset-in-doubt");
    let gap = doubt.map(|doubt| json!([doubt["first_offset"], doubt["last_offset"]]));
    assert_eq!(gap, Some(json!([6, 9])), "{found:#}");
}

#[test]
fn files_that_do_not_fit_together_are_named() {
    let (dir, _) = Scratch::with_log(&orders());
    fs::write(
        dir.join("log-start-offset-checkpoint"),
        "0\n1\norders 0 900\n",
    )
    .unwrap();
    assert_one(
        &dir,
        "",
        json!({"severity": "warning", "code": "start-beyond-end"}),
    );

    let (dir, written) = Scratch::with_log(&Log {
        first_dirty_offset: Some(90),
        ..orders()
    });
    fs::remove_file(&written.segments[1]).unwrap();
    let [lost, orphan] = &findings(&dir, "", 1)[..] else {
        panic!("not two findings")
    };
    assert_eq!(
        json!([lost["code"], lost["first_offset"], lost["last_offset"]]),
        json!(["missing-offsets", 30, 59])
    );
    assert_eq!(
        json!([orphan["severity"], orphan["code"], orphan["path"]]),
        json!(["warning", "missing-log-file", written.segments[1]])
    );

    let (dir, written) = Scratch::with_log(&orders());
    let stray = written.folder.join("00000000000000000045.log");
    fs::write(&stray, "").unwrap();
    let want = json!({"severity": "error", "code": "overlapping-segments", "path": stray});
    assert_one(&dir, "", want);
}

#[test]
fn a_leftover_that_is_named_directly_is_not_passed_over_in_silence() {
    let dir = testdata("broker");
    let (folder, file) = (
        &files_ending(&dir, "-delete/00000000000000000000.log")[0],
        &files_ending(&dir, ".log.deleted")[0],
    );
    for path in [folder.parent().unwrap(), file] {
        run("cat").arg(path).exits(2).says("--leftovers");
        assert!(
            !run("cat")
                .arg(path)
                .arg("--leftovers")
                .records(0)
                .is_empty()
        );
    }
}
