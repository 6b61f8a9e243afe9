//! What a patch changes for each kind of fault.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::{make_patch, orders, script, state};
use crate::support::files::{
    Scratch, files_ending, fingerprint, patch, set_len, suffixed, testdata,
};
use crate::support::records::{assert_records, offsets};
use crate::support::run::run;
use crate::support::writer::*;

/// Patches `dir`, holds the result against `verify` and a full salvage, undoes it and applies it
/// again. Returns the changes, with short names for the segments' files.
#[track_caller]
fn mend(dir: &Scratch, flags: &str) -> Vec<String> {
    let (before, untouched, copy) = (state(dir), fingerprint(dir), dir.beside("copy"));
    let _ = fs::remove_dir_all(&copy);
    let full = run("salvage").arg(dir).arg(&copy).words(flags).output();
    let report = make_patch(dir).words(flags).report(full.code);
    assert_eq!(fingerprint(dir), untouched);
    script("apply", dir).exits(0).quiet();
    let verified = run("verify").arg(dir).report(0);
    let action = &verified["forecasts"][0]["action"];
    assert!(action == "starts" || action == "unknown", "{verified:#}");
    assert_eq!(verified["forecasts"][0]["records_destroyed"], 0);
    for isolation in ["read_uncommitted", "read_committed"] {
        let read = |dir: &Path| {
            run("cat")
                .arg(dir)
                .args(["--isolation", isolation, "--json"])
                .output()
                .records()
        };
        assert_records(&read(dir), &read(&copy), isolation);
    }
    script("undo", dir).exits(0).quiet();
    assert_eq!(state(dir), before);
    script("apply", dir).exits(0);
    let again = make_patch(dir).words(flags).arg("--json").output().json();
    assert_eq!(again["changes"], json!([]), "a second patch");
    let describe = |it: &Value| {
        let path = it["path"].as_str().unwrap().replace("orders-0/", "");
        format!(
            "{} {}",
            it["action"].as_str().unwrap(),
            path.replace(&"0".repeat(18), "")
        )
    };
    report["changes"]
        .as_array()
        .unwrap()
        .iter()
        .map(describe)
        .collect()
}

fn replica_flag(other: &Scratch) -> String {
    write_meta_properties(other, CLUSTER_ID, 2);
    format!("--replica {}", other.display())
}

#[test]
fn a_healthy_directory_needs_no_change() {
    for name in ["broker", "before-compaction"] {
        assert_eq!(
            mend(&Scratch::copy_of(testdata(name)), ""),
            [""; 0],
            "{name}"
        );
    }
    let (killed, written) = Scratch::with_log(&orders());
    fs::remove_file(killed.join(".kafka_cleanshutdown")).unwrap();
    for kind in ["log", "index", "timeindex"] {
        set_len(&written.segments[2].with_extension(kind), 24_000);
    }
    assert_eq!(mend(&killed, ""), [""; 0]);
}

#[test]
fn each_fault_changes_only_its_own_files() {
    type Harm = fn(&Path, &Written);
    let cases: [(Harm, &str); 12] = [
        (
            |_, it| it.batch_at(40).corrupt(),
            "replace 30.index, replace 30.log, replace 30.timeindex, add salvage-report.json",
        ),
        (
            |_, it| it.batch_at(40).patch(12, &[0, 9, 0, 0]),
            "replace 30.index, replace 30.log, replace 30.timeindex",
        ),
        (
            |_, it| patch(&it.segments[0].with_extension("index"), 7, &[1]),
            "replace 00.index, replace 00.timeindex",
        ),
        (
            |_, it| fs::remove_file(&it.segments[1]).unwrap(),
            "set_aside 30.index, set_aside 30.timeindex, add salvage-report.json",
        ),
        (
            |_, it| fs::remove_file(&it.segments[2]).unwrap(),
            "replace 30.index, replace 30.timeindex, set_aside 60.index, set_aside 60.timeindex, add 90.index, add 90.log, add 90.timeindex, add salvage-report.json",
        ),
        (
            |_, it| fs::write(it.folder.join("leader-epoch-checkpoint"), "0\n9\n").unwrap(),
            "replace leader-epoch-checkpoint",
        ),
        (
            |_, it| fs::write(it.folder.join("partition.metadata"), "").unwrap(),
            "set_aside partition.metadata",
        ),
        (
            |_, it| fs::write(it.folder.join("old.log"), "").unwrap(),
            "set_aside old.log",
        ),
        (
            |_, it| fs::write(it.folder.join(format!("{:020}.log", 42)), "").unwrap(),
            "set_aside 42.log",
        ),
        (
            |dir, _| fs::write(dir.join("replication-offset-checkpoint"), "\0").unwrap(),
            "replace replication-offset-checkpoint",
        ),
        (
            |dir, _| fs::create_dir_all(dir.join("lost+found/inner")).unwrap(),
            "set_aside lost+found",
        ),
        (
            |dir, _| {
                let stray = dir.join(format!("old-0.{}-stray", "a".repeat(32)));
                Log::new("old", 0).filled(1, 1, 1).write(&stray);
                fs::write(stray.join("leader-epoch-checkpoint"), "x").unwrap();
            },
            "set_aside old-0.aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa-stray",
        ),
    ];
    for (harm, want) in cases {
        let (dir, written) = Scratch::with_log(&orders());
        fs::write(dir.join(".kafka_cleanshutdown"), "").unwrap();
        harm(&dir, &written);
        assert_eq!(mend(&dir, "").join(", "), want);
    }
}

#[test]
fn random_faults_end_as_in_a_full_salvage() {
    for seed in seeds(12) {
        eprintln!("seed {seed}");
        let (mut rng, log) = (fastrand::Rng::with_seed(seed), Log::seeded(seed));
        let [(dir, written), (other, _)] =
            [log.clone(), log.in_one_segment()].map(|it| Scratch::with_log(&it));
        for _ in 0..3 {
            let batch = &written.batches[rng.usize(..written.batches.len())];
            if rng.bool() {
                batch.corrupt()
            } else {
                batch.zero()
            }
        }
        let files = files_ending(&written.folder, "");
        let file = &files[rng.usize(..files.len())];
        match rng.u8(..3) {
            0 => fs::remove_file(file).unwrap(),
            1 => set_len(file, rng.u64(..=file.metadata().unwrap().len())),
            _ => set_len(file, file.metadata().unwrap().len() + 100),
        }
        if rng.bool() {
            fs::remove_file(dir.join(".kafka_cleanshutdown")).unwrap();
        }
        let flags = [
            String::new(),
            "--drop-unsettled".into(),
            replica_flag(&other),
        ];
        mend(&dir, &flags[seed as usize % 3]);
    }
}

#[test]
fn a_new_txnindex_keeps_an_abort_that_began_in_an_earlier_segment() {
    let log = Log::of([Batch::of(0..2).in_transaction(9)])
        .roll()
        .with(Batch::of(2..4))
        .with(Batch::marker(4, 9, Marker::Abort))
        .with(Batch::of(5..6));
    let (dir, written) = Scratch::with_log(&log);
    let index = written.segments[1].with_extension("txnindex");
    let healthy = fs::read(&index).unwrap();
    fs::remove_file(&index).unwrap();
    written.batch_at(2).corrupt();
    assert!(mend(&dir, "").iter().all(|it| !it.contains("00.")));
    assert_eq!(fs::read(&index).unwrap(), healthy);

    // The damage hides from `verify` that the next segment's index is gone.
    let (dir, written) = Scratch::with_log(&log);
    let (other, _) = Scratch::with_log(&log);
    let index = written.segments[1].with_extension("txnindex");
    fs::remove_file(&index).unwrap();
    written.batch_at(0).corrupt();
    assert_eq!(
        mend(&dir, &replica_flag(&other)),
        ["replace 00.log", "add 02.txnindex"]
    );
    assert_eq!(fs::read(&index).unwrap(), healthy);
}

#[test]
fn a_folder_that_has_lost_every_segment_is_filled_from_a_replica() {
    let [(dir, written), (other, _)] = [(); 2].map(|()| Scratch::with_log(&orders()));
    written
        .segments
        .iter()
        .for_each(|it| fs::remove_file(it).unwrap());
    mend(&dir, &replica_flag(&other));
    assert_records(&run("cat").arg(&dir).records(0), &orders().records(), "cat");
}

#[test]
fn a_partition_that_a_broker_would_set_aside_is_named() {
    let dir = Scratch::copy_of(testdata("broker"));
    fs::remove_file(dir.join("orders-0/partition.metadata")).unwrap();
    let output = make_patch(&dir).words("-t orders --json").exits(0);
    assert_eq!(
        output.says("start no broker").json()["unmended"],
        json!(["unknown-topic-id"])
    );
}

#[test]
fn a_swap_is_finished_so_that_a_broker_deletes_no_new_file() {
    let (dir, written) = Scratch::with_log(&orders());
    fs::copy(
        &written.segments[0],
        suffixed(&written.segments[0], ".swap"),
    )
    .unwrap();
    written.batch_at(40).corrupt();
    assert!(mend(&dir, "").contains(&"set_aside 00.log.swap".to_owned()));
}

#[test]
fn a_narrow_patch_keeps_the_other_partitions_safe_and_their_losses_on_record() {
    let dir = Scratch::empty();
    let written = write_log_dir(
        &dir,
        &[
            &orders(),
            &Log {
                partition: 1,
                ..orders()
            },
        ],
    );
    let (clean, points) = (
        dir.join(".kafka_cleanshutdown"),
        dir.join("recovery-point-offset-checkpoint"),
    );
    fs::write(&clean, r#"{"version":0,"brokerEpoch":7}"#).unwrap();
    let (recovery_points, (other, _)) = (fs::read(&points).unwrap(), Scratch::with_log(&orders()));
    written.iter().for_each(|it| it.batch_at(70).corrupt());
    let dropped = || {
        let report: Value =
            serde_json::from_slice(&fs::read(dir.join("salvage-report.json")).unwrap()).unwrap();
        Value::from_iter(
            report["dropped"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["partition"].clone()),
        )
    };
    let steps = [
        ("-p 0".to_owned(), 1, json!([0])),
        ("-p 1".to_owned(), 1, json!([0, 1])),
        (format!("-p 0 {}", replica_flag(&other)), 0, json!([1])),
    ];
    for (flags, status, want) in steps {
        make_patch(&dir)
            .words("-t orders")
            .words(&flags)
            .exits(status);
        script("apply", &dir).exits(0);
        assert_eq!(dropped(), want, "{flags}");
        assert_eq!(fs::read(&clean).unwrap(), b"");
        assert_eq!(fs::read(&points).unwrap(), recovery_points);
    }
    assert_eq!(
        offsets(&run("cat").arg(&dir).words("-p 0").records(0)),
        Vec::from_iter(0..90)
    );

    fs::remove_file(clean).unwrap();
    fs::write(&points, "\0").unwrap();
    let report = make_patch(&dir).words("-t orders -p 0").report(1);
    assert_eq!(
        json!([report["changes"], report["unmended"]]),
        json!([[], ["bad-checkpoint"]])
    );
}

#[test]
fn a_metadata_log_gets_no_hole() {
    let segments = |dir: &Path| files_ending(&dir.join("__cluster_metadata-0"), ".log");
    let damaged = |segment: usize| {
        let dir = Scratch::copy_of(testdata("broker"));
        let log = &segments(&dir)[segment];
        patch(log, log.metadata().unwrap().len() / 2, b"damage");
        dir
    };
    let dir = damaged(0);
    for snapshot in files_ending(&dir.join("__cluster_metadata-0"), ".checkpoint") {
        fs::remove_file(snapshot).unwrap();
    }
    let report = make_patch(&dir).report(1);
    assert_eq!(report["changes"], json!([]));
    assert!(
        report["unmended"]
            .to_string()
            .contains("metadata-log-skipped")
    );

    let (dir, healthy) = (damaged(0), testdata("broker"));
    mend(&dir, &format!("--replica {}", healthy.display()));
    let read = |dir: &Path| Vec::from_iter(segments(dir).iter().map(|it| fs::read(it).unwrap()));
    assert!(read(&dir) == read(&healthy));
}

#[test]
fn what_cannot_be_patched_is_refused_and_leaves_no_output() {
    let (dir, written) = Scratch::with_log(&orders());
    let out = dir.beside("patch");
    run("salvage")
        .arg(&written.folder)
        .arg(&out)
        .arg("--patch")
        .exits(2)
        .says("-t and -p");
    fs::remove_file(&written.segments[1]).unwrap();
    std::os::unix::fs::symlink("nowhere", &written.segments[1]).unwrap();
    make_patch(&dir).exits(2).says("make it readable");
    assert!(!out.exists());
}
