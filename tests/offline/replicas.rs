//! Replicas mend each other, in every reader and in `salvage`, and never with a record that the
//! chosen replica did not hold.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::files::Scratch;
use crate::support::records::{assert_records, offsets};
use crate::support::run::{Run, run};
use crate::support::writer::*;

/// The directory of broker `id`.
fn broker(id: i32, log: &Log) -> (Scratch, Written) {
    let (dir, written) = Scratch::with_log(log);
    write_meta_properties(&dir, CLUSTER_ID, id);
    (dir, written)
}

fn orders() -> Log {
    Log::new("orders", 0).filled(3, 6, 5)
}

fn remove_segment(log: &Path) {
    fs::remove_file(log).unwrap();
}

fn salvage(dir: &Scratch, others: &[&Scratch]) -> Run {
    let replicas = others
        .iter()
        .flat_map(|other| ["--replica".as_ref(), other.as_os_str()]);
    run("salvage")
        .arg(dir)
        .arg(dir.beside("out"))
        .args(replicas)
}

/// The offsets that `cat` of both gives, which `salvage` of the first must give too.
#[track_caller]
fn mended_offsets(own: &Scratch, other: &Scratch, code: i32) -> Vec<i64> {
    let read = offsets(&run("cat").arg(own).arg(other).records(code));
    salvage(own, &[other]).exits(code);
    assert_eq!(offsets(&run("cat").arg(own.beside("out")).records(0)), read);
    read
}

#[test]
fn each_batch_is_taken_where_it_is_intact() {
    for seed in 0..40 {
        let (mut rng, log) = (fastrand::Rng::with_seed(seed), Log::seeded(seed));
        // Segment boundaries differ between replicas.
        let copies = [
            broker(1, &log),
            broker(2, &log.clone().in_one_segment()),
            broker(3, &log),
        ];
        let count = copies[0].1.batches.len();
        let is_dense = log.first_dirty_offset.is_none() && log.batches().all(|it| it.magic == 2);
        let mut harmed = Vec::from_iter(0..count);
        rng.shuffle(&mut harmed);
        for (n, &index) in harmed.iter().take(if is_dense { 9 } else { 3 }).enumerate() {
            let batch = &copies[n % 3].1.batches[index];
            if rng.bool() {
                batch.corrupt()
            } else {
                batch.flip(16, 4)
            }
        }
        let dirs = copies.each_ref().map(|(dir, _)| dir);
        let context = format!("seed {seed}");
        assert_records(&run("cat").args(dirs).records(0), &log.records(), &context);
        let committed = run("cat")
            .args(dirs)
            .words("--isolation read_committed")
            .records(0);
        assert_records(&committed, &log.committed(), &context);
        salvage(dirs[0], &dirs[1..]).exits(0);
        let out = dirs[0].beside("out");
        run("verify").arg(&out).exits(0);
        assert_records(&run("cat").arg(&out).records(0), &log.records(), &context);
    }
}

#[test]
fn missing_segments_are_filled_at_either_end_and_between() {
    // Large enough that a reader stops and goes on inside each gap.
    let large = |offset| Batch::new([Message::at(offset).value(vec![b'x'; 300_000])]);
    let mut log = Log::new("orders", 0);
    for offset in 0..60 {
        log = if offset % 20 == 0 { log.roll() } else { log }.with(large(offset));
    }
    for segment in 0..3 {
        let [(own, written), (other, theirs)] = [broker(1, &log), broker(2, &log)];
        remove_segment(&written.segments[segment]);
        remove_segment(&theirs.segments[(segment + 1) % 3]);
        assert_eq!(
            mended_offsets(&own, &other, 0),
            Vec::from_iter(0..60),
            "segment {segment}"
        );
        let dir = kafkafs_offline::LogDirs::open(&[&*own, &*other]).unwrap();
        let partition = dir.partition("orders", 0).unwrap();
        assert!(
            partition
                .records(..)
                .map(|it| it.unwrap().offset())
                .eq(0..60)
        );
    }
}

#[test]
fn what_no_replica_has_is_named() {
    let [(own, written), (other, theirs)] = [broker(1, &orders()), broker(2, &orders())];
    for offset in [10, 35, 40, 45] {
        written.batch_at(offset).zero();
    }
    theirs.batch_at(40).corrupt();
    assert_eq!(
        mended_offsets(&own, &other, 1),
        Vec::from_iter((0..40).chain(45..90))
    );

    let report = run("verify").arg(&own).arg(&other).report(1);
    let said = |it: &Value| {
        json!([
            it["first_offset"],
            it["recoverable_from"],
            it["lost_everywhere"]
        ])
    };
    let errors = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["severity"] == "error");
    let lost = json!([{"first_offset": 40, "last_offset": 44}]);
    let want = [
        json!([10, [theirs.folder], []]),
        json!([35, [], lost]),
        json!([40, [], lost]),
    ];
    assert_eq!(Vec::from_iter(errors.map(said)), want);
}

#[test]
fn a_marker_from_another_replica_settles_its_transaction() {
    let log = Log::of([
        Batch::of(0..2).in_transaction(9),
        Batch::marker(2, 9, Marker::Abort),
        Batch::of(3..5).in_transaction(9),
        Batch::marker(5, 9, Marker::Commit),
    ]);
    let [(own, written), (other, _)] = [broker(1, &log), broker(2, &log)];
    written.batch_at(2).zero();
    fs::remove_file(written.segments[0].with_extension("txnindex")).unwrap();
    assert_records(
        &run("cat").arg(&own).arg(&other).records(0),
        &log.records(),
        "cat",
    );
    let report = salvage(&own, &[&other]).report(0);
    assert_eq!(
        report["placements"][0]["replace"],
        json!([{"broker": 1, "path": written.folder}])
    );
    assert!(!report.to_string().contains("lost-marker"));
    run("verify").arg(own.beside("out")).exits(0);
}

#[test]
fn nothing_is_taken_across_a_fork_or_from_another_topic() {
    let log = |later: i32| {
        Log::of((0..8).map(|n| Batch::of(n..n + 1).leader_epoch(if n < 4 { 1 } else { later })))
    };
    let [(own, written), (forked, _)] = [broker(1, &log(3)), broker(2, &log(2))];
    for offset in [1, 5] {
        written.batch_at(offset).zero();
    }
    assert_eq!(mended_offsets(&own, &forked, 1), [0, 1, 2, 3, 4, 6, 7]);

    let recreated = Log {
        topic_id: "ZWZnaGlqa2xtbm9wcXJzdA".into(),
        ..log(3)
    };
    let [(own, written), (other, _)] = [broker(1, &log(3)), broker(2, &recreated)];
    written.batch_at(1).zero();
    assert_eq!(mended_offsets(&own, &other, 1), [0, 2, 3, 4, 5, 6, 7]);
}

#[test]
fn a_record_that_compaction_removed_does_not_come_back() {
    let log = |offsets: &[i64], first_dirty| Log {
        first_dirty_offset: Some(first_dirty),
        ..Log::of(offsets.iter().map(|&n| Batch::of(n..n + 1)))
    };
    let (cleaned, dirty) = (log(&[0, 2, 4, 5], 5), log(&[0, 1, 2, 3, 4, 5], 0));
    let [(own, written), (other, _)] = [broker(1, &cleaned), broker(2, &dirty)];
    written.batch_at(2).corrupt();
    assert_eq!(mended_offsets(&own, &other, 1), [0, 2, 4, 5]);

    let [(own, written), (other, _)] = [broker(1, &cleaned), broker(2, &cleaned)];
    written.batch_at(2).zero();
    assert_eq!(mended_offsets(&own, &other, 0), [0, 2, 4, 5]);

    // Nor does the other's compaction explain what this replica has lost.
    let [(own, written), (other, _)] = [broker(1, &dirty), broker(2, &cleaned)];
    for offset in [1, 2] {
        written.batch_at(offset).zero();
    }
    assert_eq!(mended_offsets(&own, &other, 1), [0, 2, 3, 4, 5]);
}

#[test]
fn a_restored_topic_has_no_old_producer_and_no_open_transaction() {
    let log = Log::of([
        Batch::of(0..2).producer(0, 0, 0).leader_epoch(30),
        Batch::of(2..4).in_transaction(1).leader_epoch(30),
        Batch::marker(4, 1, Marker::Commit).leader_epoch(30),
        Batch::of(5..6).in_transaction(1).leader_epoch(31),
    ]);
    let (snapshot, _) = Scratch::with_log(&log);
    let report = salvage(&snapshot, &[])
        .words("--as restored --topic-id ZWZnaGlqa2xtbm9wcXJzdA")
        .report(0);
    assert_eq!(report["findings"][0]["code"], "open-transaction-aborted");
    let out = snapshot.beside("out");
    run("verify").arg(&out).arg("--strict").exits(0);
    let rows = run("cat").arg(&out).arg("--json").exits(0).json_lines();
    let rows = rows.iter().map(|it| {
        json!([
            it["offset"],
            it["txn"],
            it["producer_id"],
            it["leader_epoch"]
        ])
    });
    let id = 1_i64 << 62;
    let want = json!([
        [0, null, id, 0],
        [1, null, id, 0],
        [2, "committed", id + 1, 0],
        [3, "committed", id + 1, 0],
        [5, "aborted", id + 1, 0]
    ]);
    assert_eq!(Value::from_iter(rows), want);
}

#[test]
fn a_salvaged_folder_takes_the_list_of_its_gaps_with_it() {
    let (dir, written) = broker(1, &orders());
    written.batch_at(40).corrupt();
    salvage(&dir, &[]).exits(1);
    fs::remove_dir_all(&written.folder).unwrap();
    fs::rename(dir.beside("out/orders-0"), &written.folder).unwrap();
    let report = run("verify")
        .arg(&dir)
        .words("--config cleanup.policy=delete")
        .report(0);
    let gap = json!([{"topic": "orders", "partition": 0, "first_offset": 40, "last_offset": 44}]);
    assert_eq!(report["coverage"]["in_doubt"], gap);
}

fn singles(offsets: impl IntoIterator<Item = i64>) -> Log {
    Log::of(offsets.into_iter().map(|n| Batch::of(n..n + 1)))
}

fn cleaned_to(first_dirty: i64, log: Log) -> Log {
    Log {
        first_dirty_offset: Some(first_dirty),
        ..log
    }
}

/// The brokers in one of the lists of the first placement.
fn placed(report: &Value, list: &str) -> Vec<i64> {
    let places = report["placements"][0][list].as_array().unwrap().iter();
    places.map(|it| it["broker"].as_i64().unwrap()).collect()
}

#[test]
fn a_copy_never_replaces_a_replica_that_has_more() {
    let all = || singles(0..30);
    let trimmed = Log {
        checkpointed_start: Some(10),
        ..all()
    };
    let thinned = singles((0..30).filter(|n| ![3, 13].contains(n)));
    for (ours, theirs, code) in [
        (cleaned_to(20, thinned), cleaned_to(10, all()), 1),
        (trimmed, all(), 0),
        (singles(0..28), all(), 0),
        // Its broker would never compact the part of the copy that its own cleaner has passed.
        (cleaned_to(0, all()), cleaned_to(10, all()), 0),
    ] {
        let [(own, written), (other, damaged)] = [broker(1, &ours), broker(2, &theirs)];
        written.batch_at(12).zero();
        damaged.batch_at(25).corrupt();
        let report = salvage(&own, &[&other]).report(code);
        assert_eq!(
            (placed(&report, "replace"), placed(&report, "salvage_apart")),
            (vec![1], vec![2])
        );
    }
    let [(own, written), (longer, _)] = [broker(1, &singles(0..28)), broker(2, &all())];
    written.batch_at(12).zero();
    assert_eq!(
        placed(&salvage(&own, &[&longer]).report(0), "holding_more"),
        [2]
    );
}

#[test]
fn no_replica_is_to_be_removed_in_favour_of_one_that_lacks_records() {
    let remedy = |dirs: [&Path; 2]| {
        let report = run("verify").args(dirs).report(1);
        report["findings"][0]["remedy"].as_str().unwrap().to_owned()
    };
    let [(own, written), (other, theirs)] = [broker(1, &orders()), broker(2, &orders())];
    written.batch_at(80).corrupt();
    assert!(remedy([&own, &other]).contains("move this folder"));
    theirs.batch_at(5).corrupt();
    assert!(remedy([&own, &other]).contains("remove none"));
    salvage(&other, &[]).exits(1);
    let salvaged = other.beside("out");
    assert!(remedy([&own, &salvaged]).contains("remove none"));
    assert_eq!(
        placed(
            &salvage(&own, &[]).arg("--replica").arg(salvaged).report(0),
            "replace"
        ),
        [1, 2]
    );
}

#[test]
fn without_checkpoints_the_sizes_show_what_compaction_removed() {
    let [(_own, written), (_other, theirs)] = [
        broker(1, &singles([0, 1, 2, 4, 5, 6])),
        broker(2, &singles(0..7)),
    ];
    for offset in [2, 4] {
        written.batch_at(offset).zero();
    }
    let bare = Scratch::empty();
    for (name, folder) in [("a", &written.folder), ("b", &theirs.folder)] {
        crate::support::files::copy_tree(folder, &bare.join(name).join("orders-0"));
    }
    let records = run("cat")
        .arg(bare.join("a"))
        .arg(bare.join("b"))
        .records(1);
    assert_eq!(offsets(&records), [0, 1, 5, 6]);
}

#[test]
fn an_epoch_past_a_logs_end_does_not_make_it_the_best() {
    let [(short, written), (long, _)] = [broker(1, &singles(0..20)), broker(2, &singles(0..30))];
    fs::write(
        written.folder.join("leader-epoch-checkpoint"),
        "0\n2\n0 0\n1 30\n",
    )
    .unwrap();
    assert_eq!(
        offsets(&run("cat").arg(&short).arg(&long).records(0)),
        Vec::from_iter(0..30)
    );
}

#[test]
fn a_restore_takes_each_partition_from_its_best_folder() {
    let open = Log::of([Batch::of(0..2).in_transaction(1)]);
    let committed = open.clone().with(Batch::marker(2, 1, Marker::Commit));
    let numbered = |partition| Log {
        partition,
        ..singles(0..2)
    };
    let own = Scratch::with_logs(&[&open]);
    numbered(1).write(&own.join(format!("orders-1.{}-delete", "7".repeat(32))));
    let other = Scratch::with_logs(&[&committed, &numbered(2)]);
    salvage(&own, &[&other])
        .words("--as restored --topic-id ZWZnaGlqa2xtbm9wcXJzdA")
        .exits(0);
    let records = run("cat")
        .arg(own.beside("out"))
        .words("--isolation read_committed")
        .records(0);
    assert_eq!(
        Vec::from_iter(records.iter().map(|it| it.partition)),
        [0, 0, 1, 1, 2, 2]
    );
}

#[test]
fn verify_ends_with_what_is_lost_on_every_replica() {
    let [(own, written), (other, theirs)] = [broker(1, &orders()), broker(2, &orders())];
    let last_line = || {
        let said = run("verify").arg(&own).arg(&other).exits(1);
        said.text().lines().last().unwrap().to_owned()
    };
    let lose = |offset| [&written, &theirs].map(|it| it.batch_at(offset).corrupt());
    written.batch_at(85).corrupt();
    assert!(!last_line().contains("Lost on"));
    lose(40);
    assert_eq!(
        last_line(),
        "Lost on every replica given: orders-0 40 to 44."
    );
    // A partition that was given once has no other replica to turn to.
    let alone = Log::new("audit", 0)
        .filled(1, 3, 5)
        .write(&own.join("audit-0"));
    alone.batch_at(5).corrupt();
    assert_eq!(
        last_line(),
        "Lost on every replica given: audit-0 5 to 9, orders-0 40 to 44."
    );
    for offset in [10, 20, 50, 65, 75] {
        lose(offset);
    }
    assert!(last_line().ends_with("orders-0 50 to 54, and 2 more ranges."));
}

#[test]
fn salvage_names_each_broker_once_and_the_offsets_that_are_lost() {
    let copies = [1, 1, 2].map(|id| broker(id, &orders()));
    copies.iter().for_each(|(_, it)| it.batch_at(40).corrupt());
    let said = salvage(&copies[0].0, &[&copies[1].0, &copies[2].0]).exits(1);
    said.says("orders-0 goes on broker 1 and broker 2\n");
    assert!(
        said.text()
            .contains("5 offsets lost in 1 place (orders-0 40 to 44)")
    );
}

#[test]
fn salvage_says_which_broker_is_damaged_and_which_to_start() {
    let pair = || [broker(1, &singles(0..28)), broker(2, &singles(0..30))];
    let [(own, _), (longer, theirs)] = pair();
    theirs.batch_at(12).corrupt();
    salvage(&own, &[&longer])
        .exits(0)
        .says("is damaged on broker 2, which");
    let [(own, written), (longer, _)] = pair();
    written.batch_at(12).corrupt();
    salvage(&own, &[&longer])
        .exits(0)
        .says("start broker 2 before any broker that gets the copy");
}

#[test]
fn one_line_stands_for_the_replicas_that_end_alike() {
    let dir = |id, end_of_last| {
        let logs = [(0, 5), (1, 5), (2, 5), (3, end_of_last)].map(|(partition, end)| Log {
            partition,
            ..singles(0..end)
        });
        let dir = Scratch::with_logs(&logs.each_ref());
        write_meta_properties(&dir, CLUSTER_ID, id);
        dir
    };
    let (a, b) = (dir(1, 3), dir(2, 5));
    let said = run("ls").arg(&a).arg(&b).exits(0);
    said.says("its replicas end alike")
        .says("orders-3 is held 2 times");
    assert_eq!(said.stderr.lines().count(), 2, "{}", said.stderr);
}

#[test]
fn compaction_is_not_given_as_the_cause_of_a_gap() {
    let (dir, written) = broker(1, &orders());
    remove_segment(&written.segments[1]);
    for extension in ["index", "timeindex"] {
        fs::remove_file(written.segments[1].with_extension(extension)).unwrap();
    }
    let said = run("verify")
        .arg(&dir)
        .words("--config cleanup.policy=delete")
        .exits(1);
    assert!(
        said.text()
            .contains("missing offsets 30 to 59: compaction cannot explain that")
    );
}
