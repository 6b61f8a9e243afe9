//! Remote tiers: those that real plug-ins wrote, and overlaps and forks from the tests' writer.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::answers::{consumed_record, without_fates};
use crate::support::files::*;
use crate::support::mount::{assert_files, errno};
use crate::support::records::{assert_records, findings_of, offsets};
use crate::support::run::{Run, run};
use crate::support::writer::*;

/// One of `testdata/tiers`, unpacked.
pub struct Sample {
    dir: Scratch,
    pub data: PathBuf,
    tier: PathBuf,
}

impl Sample {
    pub fn of(name: &str) -> Self {
        let dir = Scratch::empty();
        let archive = testdata(&format!("tiers/{name}.tar.gz"));
        Run::of(Command::new("tar"))
            .arg("-xf")
            .arg(archive)
            .arg("-C")
            .arg(&*dir)
            .exits(0);
        let (data, tier) = (dir.join("data"), dir.join("tier"));
        Self { dir, data, tier }
    }

    pub fn run(&self, command: &str) -> Run {
        run(command).args([&self.data, &self.tier])
    }

    /// What Kafka's consumer got, apart from `lost`.
    pub fn consumed(&self, committed_only: bool, lost: Range<i64>) -> Vec<Record> {
        let text = fs::read_to_string(self.dir.join("records.jsonl")).unwrap();
        let rows = text
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap());
        let rows = rows.filter(|row| !committed_only || row["committed"] == true);
        rows.map(|row| consumed_record(&row))
            .filter(|it| !lost.contains(&it.offset))
            .collect()
    }

    /// The `.log` objects in order, each with its offsets.
    pub fn objects(&self) -> Vec<(PathBuf, Range<i64>)> {
        let files = [&self.tier, &self.data.join("ledger-0")]
            .map(|it| files_ending(it, ".log"))
            .concat();
        let base = |file: &Path| {
            file.file_name().unwrap().to_str().unwrap()[..20]
                .parse::<i64>()
                .unwrap()
        };
        files
            .windows(2)
            .map(|pair| (pair[0].clone(), base(&pair[0])..base(&pair[1])))
            .collect()
    }
}

/// Calls `change` on each of the objects that belong to one segment.
pub fn each_object(log: &Path, change: impl Fn(&Path)) {
    let all = tree(log.parent().unwrap()).into_iter();
    all.filter(|it| it.file_stem() == log.file_stem())
        .for_each(|it| change(&it));
}

fn codes(report: &Value) -> Vec<String> {
    let findings = findings_of(report)
        .into_iter()
        .filter(|it| it["code"] != "older-release");
    findings
        .map(|it| format!("{} {}", it["severity"], it["code"]).replace('"', ""))
        .collect()
}

fn range(offsets: &Range<i64>, topic: &str) -> Value {
    json!([{"topic": topic, "partition": 0, "first_offset": offsets.start, "last_offset": offsets.end - 1}])
}

#[test]
fn a_tier_continues_its_broker() {
    for name in ["local", "aiven"] {
        let sample = Sample::of(name);
        let before = fingerprint(&sample.dir);
        for (isolation, committed_only) in [("read_uncommitted", false), ("read_committed", true)] {
            let got = sample
                .run("cat")
                .args(["--isolation", isolation])
                .records(0);
            assert_records(
                &without_fates(got),
                &sample.consumed(committed_only, 0..0),
                name,
            );
        }
        let report = sample.run("verify").arg("--strict").report(0);
        assert_eq!(codes(&report), [""; 0], "{name}");
        let row = &sample.run("ls").words("-t ledger").report(0)["partitions"][0];
        assert_eq!(row["log_start_offset"], 130);
        assert_eq!(
            row["local_start_offset"],
            sample.objects().pop().unwrap().1.end
        );
        if let Some(mount) = sample.run("mount").mounted() {
            assert_files(&mount, &sample.consumed(false, 0..0));
        }
        assert_eq!(fingerprint(&sample.dir), before);
    }
}

#[test]
fn a_tier_is_read_alone_from_an_archive_and_salvaged() {
    for name in ["local", "aiven"] {
        let sample = Sample::of(name);
        let end = sample.objects().pop().unwrap().1.end;
        let want = sample.consumed(false, end..i64::MAX);
        let from_start =
            |dir: &Path| without_fates(run("cat").arg(dir).words("-t ledger -o 130").records(0));
        assert_records(&from_start(&sample.tier), &want, name);
        run("verify").arg(&sample.tier).arg("--strict").exits(0);

        let archive = testdata(&format!("tiers/{name}.tar.gz"));
        assert_records(&from_start(&archive), &sample.consumed(false, 0..0), name);

        let out = sample.dir.beside("out");
        run("salvage").args([&sample.tier, &out]).exits(0);
        assert_records(&from_start(&out), &want, name);
        run("salvage")
            .args([&sample.tier, &sample.tier.with_file_name("patch")])
            .arg("--patch")
            .exits(2)
            .says("--replica");
    }
}

#[test]
fn a_missing_object_is_a_loss_wherever_it_was() {
    for (name, index) in [("local", 0), ("aiven", 1), ("local", usize::MAX)] {
        let sample = Sample::of(name);
        let objects = sample.objects();
        let (object, held) = &objects[index.min(objects.len() - 1)];
        each_object(object, |it| fs::remove_file(it).unwrap());
        let lost = held.start.max(130)..held.end;

        let output = sample.run("cat").arg("--json").exits(1);
        output.says("__remote_log_metadata").names(lost.start);
        assert_records(
            &without_fates(output.records()),
            &sample.consumed(false, lost.clone()),
            name,
        );
        let report = sample.run("verify").report(1);
        assert_eq!(report["coverage"]["lost"], range(&lost, "ledger"));
        assert!(codes(&report).contains(&"warning missing-object".to_owned()));
        if let Some(mount) = sample.run("mount").mounted() {
            let read = fs::read(mount.join(format!("ledger/0/{}", lost.start)));
            assert_eq!(errno(read), Some(libc::EIO));
        }
    }
}

#[test]
fn a_hole_is_a_loss_without_the_metadata_too() {
    for name in ["local", "aiven"] {
        let sample = Sample::of(name);
        let (object, lost) = &sample.objects()[1];
        each_object(object, |it| fs::remove_file(it).unwrap());
        let report = run("verify").arg(&sample.tier).report(1);
        assert_eq!(report["coverage"]["lost"], range(lost, "ledger"), "{name}");
    }
}

#[test]
fn an_empty_last_object_is_a_loss() {
    let sample = Sample::of("local");
    let (object, held) = sample.objects().pop().unwrap();
    set_len(&object, 0);
    let report = run("verify").arg(&sample.tier).report(1);
    assert_eq!(report["coverage"]["lost"][0]["first_offset"], held.start);
}

#[test]
fn a_tier_that_lacks_the_partition_gives_no_all_clear() {
    let (sample, other) = (Sample::of("local"), Scratch::empty());
    upload(&Log::new("other", 0).filled(1, 1, 1), &other, 'a');
    let report = run("verify").args([&*sample.data, &other]).report(0);
    let offloaded = 130..sample.objects().pop().unwrap().1.end;
    assert_eq!(report["coverage"]["in_doubt"], range(&offloaded, "ledger"));
}

#[test]
fn an_object_that_the_metadata_does_not_list_is_an_orphan() {
    let sample = Sample::of("local");
    let (object, _) = &sample.objects()[1];
    each_object(object, |it| {
        let name = it.file_name().unwrap().to_str().unwrap();
        let copy = format!("{}{}{}", &name[..21], "A".repeat(22), &name[43..]);
        fs::copy(it, it.with_file_name(copy)).unwrap();
    });
    let report = sample.run("verify").report(0);
    assert_eq!(
        codes(&report),
        ["warning orphan-object", "note overlapping-objects"]
    );
    assert_records(
        &without_fates(sample.run("cat").records(0)),
        &sample.consumed(false, 0..0),
        "once",
    );
}

#[test]
fn an_encrypted_object_is_named_as_unread() {
    let sample = Sample::of("aiven-encrypted");
    let objects = sample.objects();
    let offloaded = 0..objects[objects.len() - 1].1.end;
    let output = sample.run("cat").arg("--json").exits(0);
    assert_records(
        &without_fates(output.says("it is encrypted").records()),
        &sample.consumed(false, offloaded),
        "local",
    );
    for report in [
        sample.run("verify").report(0),
        run("verify").arg(&sample.tier).report(0),
    ] {
        assert_eq!(
            report["coverage"]["unread"].as_array().unwrap().len(),
            objects.len()
        );
        assert_eq!(report["coverage"]["lost"], json!([]));
    }
    let history = sample.run("history").words("--key nobody").report(1);
    assert_eq!(history["conclusion"], "inconclusive");
}

#[test]
fn a_damaged_chunk_costs_only_its_own_batches() {
    let sample = Sample::of("aiven");
    let (object, held) = &sample.objects()[1];
    patch(object, 0, &[0xff; 8]);
    let got = without_fates(sample.run("cat").records(1));
    let resumed = *offsets(&got)
        .iter()
        .find(|&&offset| offset >= held.start)
        .unwrap();
    assert!(
        resumed > held.start && resumed < held.end,
        "{resumed} in {held:?}"
    );
    assert_records(
        &got,
        &sample.consumed(false, held.start..resumed),
        "the rest",
    );
}

#[test]
fn a_bad_manifest_is_named() {
    let sample = Sample::of("aiven");
    let manifest = sample.objects()[1].0.with_extension("rsm-manifest");
    let text = fs::read_to_string(&manifest).unwrap();
    let changes = [
        (r#""version":"1""#, r#""version":"2""#, 0, "is not known"),
        ("}", "", 0, "its manifest cannot be read"),
        (
            r#""originalChunkSize":2048"#,
            r#""originalChunkSize":0"#,
            1,
            "too small",
        ),
        (
            r#""originalChunkSize":2048"#,
            r#""originalChunkSize":100"#,
            1,
            "do not add up",
        ),
    ];
    for (old, new, code, words) in changes {
        fs::write(&manifest, text.replace(old, new)).unwrap();
        sample.run("cat").exits(code).says(words);
    }
}

#[test]
fn history_and_compaction_see_the_tier() {
    let sample = Sample::of("local");
    let mut want = sample.consumed(false, 0..0);
    want.retain(|record| record.key.as_deref() == Some(b"account-7"));
    let report = sample.run("history").words("--key account-7").report(0);
    let versions = report["versions"].as_array().unwrap().iter();
    let live = versions
        .filter(|it| it["status"] != "leftover")
        .inspect(|it| assert_ne!(it["txn"], "open"));
    let mut found = Vec::from_iter(live.map(|it| it["offset"].as_i64().unwrap()));
    found.sort_unstable();
    assert_eq!(found, offsets(&want));

    let audit = run("compaction")
        .arg(&*sample.dir)
        .words("-t ledger")
        .report(0);
    assert_eq!(
        audit["partitions"][0]["records"],
        sample.consumed(false, 0..0).len()
    );
}

#[test]
fn find_clears_no_term_until_it_has_read_the_tier() {
    // The first is in the record at offset 130, which only the tier has.
    let verdicts = |find: Run, code| {
        let report = find
            .words("--term \"4-booking-6\" --term nobody")
            .report(code);
        [0, 1].map(|term| report["terms"][term]["verdict"].clone())
    };
    for name in ["local", "aiven"] {
        let sample = Sample::of(name);
        assert_eq!(verdicts(sample.run("find"), 0), ["found", "no_trace"]);
        let broker_alone = || run("find").arg(&sample.data);
        assert_eq!(verdicts(broker_alone(), 0), ["unproven"; 2]);
        let refusal = broker_alone().words("--term nobody --expect-none").exits(1);
        assert!(refusal.text().contains("the bucket as one more DIR"));

        let (last, _) = sample.objects().pop().unwrap();
        each_object(&last, |object| fs::remove_file(object).unwrap());
        assert_eq!(verdicts(sample.run("find"), 1), ["found", "unproven"]);
    }
    let encrypted = Sample::of("aiven-encrypted");
    for find in [encrypted.run("find"), run("find").arg(&encrypted.tier)] {
        assert_eq!(verdicts(find, 0), ["unproven"; 2]);
    }
}

#[test]
fn find_searches_objects_that_are_no_part_of_the_log() {
    let (dir, _) = broker(orders(60..70, &[], 50), "0\n2\n0 0\n1 50\n");
    let tier = dir.beside("tier");
    let deposed = Batch::new([Message::at(50).value("ann-77")]).leader_epoch(0);
    upload(&orders(0..50, &[], 50).with(deposed), &tier, 'a');
    upload(&orders(50..60, &[], 50), &tier, 'b');
    let find = run("find").args([&*dir, &tier]);
    let report = find.words("--term ann-77 --term nobody").report(0);
    assert_eq!(report["terms"][0]["hits"][0]["leftover"], "unused_object");
    assert_eq!(report["terms"][1]["verdict"], "no_trace");
}

#[test]
fn a_tier_is_neither_followed_nor_written_to() {
    let (sample, point) = (Sample::of("local"), Scratch::empty());
    sample
        .run("mount")
        .arg("--follow")
        .arg(&*point)
        .exits(2)
        .says("cannot be followed");
    let inside = sample.objects()[0].0.with_file_name("out");
    run("salvage")
        .args([&sample.data, &inside])
        .exits(2)
        .says("too close");
}

/// Copies every segment of `log` into `tier` as `LocalTieredStorage` would. Returns the `.log` objects.
fn upload(log: &Log, tier: &Path, leader: char) -> Vec<PathBuf> {
    let (_source, written) = Scratch::with_log(log);
    let folder = tier.join(format!("{}-{}", log.folder_name(), log.topic_id));
    fs::create_dir_all(&folder).unwrap();
    let copy = |segment: &PathBuf| {
        let base = segment.file_stem().unwrap().display();
        let object = folder.join(format!("{base}-{}.log", leader.to_string().repeat(22)));
        each_object(segment, |it| {
            _ = fs::copy(it, object.with_extension(it.extension().unwrap())).unwrap()
        });
        let epochs = written.folder.join("leader-epoch-checkpoint");
        fs::copy(epochs, object.with_extension("leader_epoch_checkpoint")).unwrap();
        object
    };
    written.segments.iter().map(copy).collect()
}

/// `orders-0` in batches of five, rolled at `rolls`, and under a second leader from `election` on.
fn orders(offsets: Range<i64>, rolls: &[i64], election: i64) -> Log {
    let mut log = Log::of([]);
    log.segments[0].base_offset = offsets.start;
    for base in offsets.step_by(5) {
        if rolls.contains(&base) {
            log = log.roll_at(base);
        }
        let epoch = i32::from(base >= election);
        let message = |offset| Message::at(offset).value(format!("{offset} of leader {epoch}"));
        log.push(Batch::new((base..base + 5).map(message)).leader_epoch(epoch));
    }
    log
}

/// A broker whose log starts at 0, and that has only `local` on its disk.
fn broker(mut local: Log, epochs: &str) -> (Scratch, Written) {
    local.checkpointed_start = Some(0);
    let (dir, written) = Scratch::with_log(&local);
    fs::write(written.folder.join("leader-epoch-checkpoint"), epochs).unwrap();
    (dir, written)
}

#[test]
fn segments_of_several_leaders_overlap() {
    let (dir, _) = broker(orders(85..120, &[], 50), "0\n2\n0 0\n1 50\n");
    let tier = dir.beside("tier");
    upload(&orders(0..45, &[30], 50), &tier, 'a');
    upload(&orders(20..100, &[40, 70], 50), &tier, 'b');
    upload(&orders(75..80, &[], 50), &tier, 'c');
    let output = run("cat").args([&*dir, &tier]).arg("--json").exits(0);
    assert_records(
        &output.quiet().records(),
        &orders(0..120, &[], 50).records(),
        "each once",
    );
    assert_records(
        &run("cat").arg(&tier).records(0),
        &orders(0..100, &[], 50).records(),
        "alone",
    );
    assert_eq!(
        codes(&run("verify").args([&*dir, &tier]).report(0)),
        ["note overlapping-objects"]
    );
}

#[test]
fn a_deposed_leaders_records_are_leftovers() {
    let (dir, _) = broker(orders(80..100, &[], 50), "0\n2\n0 0\n1 50\n");
    let (tier, deposed) = (dir.beside("tier"), orders(0..90, &[30, 70], i64::MAX));
    upload(&deposed, &tier, 'a');
    upload(&orders(50..80, &[], 50), &tier, 'b');
    let truth = orders(0..100, &[], 50).records();
    assert_records(
        &run("cat").args([&*dir, &tier]).records(0),
        &truth,
        "with the broker",
    );

    let all = run("cat")
        .args([&*dir, &tier])
        .arg("--leftovers")
        .records(0);
    assert!(
        deposed.records()[50..]
            .iter()
            .all(|record| all.contains(record))
    );
    let report = run("verify").args([&*dir, &tier]).report(0);
    assert_eq!(codes(&report), ["warning overlapping-objects"; 2]);
}

#[test]
fn a_brokers_tombstone_deletes_a_key_in_the_tier() {
    let record = |offset, key| Message::at(offset).key(key).value("v");
    let remote = Log::of([Batch::new([record(0, "gone"), record(1, "kept")])]);
    let mut local = Log::of([Batch::new([record(2, "gone").tombstone()])]);
    local.segments[0].base_offset = 2;
    let (dir, _) = broker(local, "0\n1\n0 0\n");
    let tier = dir.beside("tier");
    upload(&remote, &tier, 'a');
    for (key, conclusion) in [("gone", "deleted_but_on_disk"), ("kept", "live")] {
        let history = run("history").args([&*dir, &tier]).args(["--key", key]);
        assert_eq!(history.report(0)["conclusion"], conclusion);
    }
}

#[test]
fn a_tier_that_is_ahead_of_its_broker_is_read() {
    let (dir, _) = Scratch::with_log(&orders(0..40, &[], 50));
    let (tier, later) = (dir.beside("tier"), orders(0..100, &[30, 60], 50));
    upload(&later, &tier, 'a');
    assert_records(
        &run("cat").args([&*dir, &tier]).records(0),
        &later.records(),
        "all",
    );
}

#[test]
fn the_tier_and_the_broker_mend_and_check_each_other() {
    let log = orders(0..60, &[20, 40], i64::MAX);
    let (dir, written) = Scratch::with_log(&log);
    let tier = dir.beside("tier");
    let objects = upload(&orders(0..40, &[20], i64::MAX), &tier, 'a');
    written.batch_at(10).corrupt();
    assert_records(
        &run("cat").args([&*dir, &tier]).records(0),
        &log.records(),
        "mended",
    );
    let report = run("verify").args([&*dir, &tier]).report(1);
    assert_eq!(
        report["findings"][0]["recoverable_from"],
        json!([objects[0].parent()])
    );

    written.batch_at(25).flip(70, 1);
    written.batch_at(25).reseal();
    let findings = findings_of(&run("verify").args([&*dir, &tier]).report(1));
    let conflict = findings
        .iter()
        .find(|it| it["code"] == "tier-conflict")
        .unwrap();
    assert_eq!(
        (&conflict["path"], &conflict["first_offset"]),
        (&json!(objects[1]), &json!(25))
    );
}

#[test]
fn the_tier_of_another_topic_id_is_left_out() {
    let (local, mut earlier) = (orders(40..60, &[], 0), orders(0..40, &[], 0));
    earlier.topic_id = "E".repeat(22);
    let (dir, _) = Scratch::with_log(&local);
    upload(&earlier, &dir.beside("tier"), 'a');
    let output = run("cat")
        .args([&*dir, &dir.beside("tier")])
        .arg("--json")
        .exits(1);
    assert_records(
        &output.says("its topic id is").records(),
        &local.records(),
        "local",
    );
}

#[test]
fn pinterests_copies_outlive_the_log_start() {
    let (dir, _) = Scratch::with_log(&orders(40..80, &[], 0));
    let folder = dir.beside("bucket/01101/shop/orders-0");
    let upload = |log: Log| {
        log.write(&folder);
        fs::write(folder.join("offset.wm"), format!("{:020}", 30)).unwrap();
        for name in ["partition.metadata", "leader-epoch-checkpoint"] {
            fs::remove_file(folder.join(name)).unwrap();
        }
    };
    let cat = || {
        run("cat")
            .args([&*dir, &dir.beside("bucket")])
            .arg("--json")
    };
    upload(orders(0..50, &[30], 0));
    assert_records(
        &cat().exits(0).quiet().records(),
        &orders(0..80, &[], 0).records(),
        "all",
    );

    each_object(&folder.join(format!("{:020}.log", 30)), |it| {
        fs::remove_file(it).unwrap()
    });
    let report = run("verify").arg(&folder).report(1);
    assert_eq!(report["coverage"]["lost"][0]["first_offset"], 30);

    upload(orders(0..50, &[30], i64::MAX));
    assert_records(
        &cat().exits(1).says("created again").records(),
        &orders(40..80, &[], 0).records(),
        "local",
    );
}
