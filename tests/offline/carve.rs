//! `carve`, on made-up images and on real file systems.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Command;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::failing_disk::failing_disk;
use crate::support::files::{Scratch, files_ending, testdata};
use crate::support::run::{Run, run};
use crate::support::writer::*;

const BLOCK: usize = 4096;

/// Each value starts with its partition and offset, so a record shows where it belongs.
fn batch(partition: u8, offset: i64, records: i64, padding: usize) -> Vec<u8> {
    let message = |offset| {
        let value = format!("{partition} {offset:06} {}", "x".repeat(padding));
        let noise = Rng::with_seed(offset as u64 * 256 + u64::from(partition)).u64(..);
        Message::at(offset).value(value.replace("xxxxxxxxxxxxxxxx", &format!("{noise:016x}")))
    };
    Batch::new((offset..offset + records).map(message)).encode()
}

fn segment(partition: u8, offsets: std::ops::Range<i64>, padding: usize) -> Vec<u8> {
    let batches = offsets
        .step_by(10)
        .map(|it| batch(partition, it, 10, padding));
    batches.flatten().collect()
}

/// Each extent starts a block, and `between` follows it.
fn image(extents: &[&[u8]], between: &[u8]) -> Vec<u8> {
    let mut image = Vec::new();
    for extent in extents {
        image.extend(*extent);
        image.resize(image.len().next_multiple_of(BLOCK), 0);
        image.extend(between);
    }
    image
}

/// The report, and each run's partition and offsets. No run may mix partitions or misnumber a record.
fn carve(source: &Path) -> (Value, Vec<(u8, BTreeSet<i64>)>) {
    let out = Scratch::empty();
    let report = run("carve")
        .arg(source)
        .arg(&out)
        .arg("--json")
        .output()
        .json();
    let mut runs = BTreeMap::new();
    for record in run("cat").arg(&out).records(0) {
        let value = String::from_utf8_lossy(record.content());
        let origin: u8 = value[..1].parse().unwrap();
        assert_eq!(value[2..8].parse(), Ok(record.offset));
        let (partition, offsets) = runs
            .entry(record.partition)
            .or_insert((origin, BTreeSet::new()));
        assert_eq!(*partition, origin, "run {} is mixed", record.partition);
        offsets.insert(record.offset);
    }
    let mut runs = Vec::from_iter(runs.into_values());
    runs.sort();
    (report, runs)
}

fn carve_image(image: &[u8]) -> (Value, Vec<(u8, BTreeSet<i64>)>) {
    let dir = Scratch::empty();
    fs::write(dir.join("image"), image).unwrap();
    carve(&dir.join("image"))
}

#[test]
fn a_segment_in_two_extents_is_whole_again() {
    let log = segment(0, 0..100, 600);
    for cut in (BLOCK..log.len()).step_by(BLOCK) {
        let (report, runs) = carve_image(&image(&[&log[cut..], &log[..cut]], &[0xa5; BLOCK]));
        assert_eq!(runs, [(0, (0..100).collect())], "cut at {cut}");
        let found = &report["partitions"][0];
        assert_eq!(found["rejoined_batches"], 1);
        assert_eq!(found["extents"][0]["length"], cut);
        assert_eq!(found["extents"][1]["position"], 0);
        assert_eq!(report["coverage"]["complete"], false);
    }
}

#[test]
fn nameless_segments_are_joined_only_where_there_is_no_rival() {
    let dir = Scratch::empty();
    let files = [
        (0, 0..20),
        (0, 20..50),
        (1, 100..130),
        (1, 130..140),
        (2, 130..150),
    ];
    for (number, (partition, offsets)) in files.into_iter().rev().enumerate() {
        fs::write(
            dir.join(format!("#{number}")),
            segment(partition, offsets, 20),
        )
        .unwrap();
    }
    let expected = [(0, 0..50), (1, 100..130), (1, 130..140), (2, 130..150)];
    assert_eq!(
        carve(&dir).1,
        expected.map(|(partition, it)| (partition, it.collect()))
    );
}

#[test]
fn a_base_offset_from_another_file_is_not_believed() {
    let second = segment(1, 5000..5030, 20);
    for foreign in 1..=17 {
        // The first file's next header is cut by the block's edge, and the second file's goes on.
        let padded = (0..BLOCK).map(|padding| batch(0, 0, 1, padding));
        let mut first = padded
            .into_iter()
            .find(|it| it.len() == BLOCK - foreign)
            .unwrap();
        first.extend(&batch(0, 1, 10, 20)[..foreign]);
        let (_, runs) = carve_image(&image(&[&first, &second[foreign..]], &[]));
        let least = if foreign <= 6 { 5000 } else { 5010 };
        assert_eq!(
            runs,
            [(0, [0].into()), (1, (least..5030).collect())],
            "{foreign}"
        );
    }
}

#[test]
fn a_batch_in_a_value_is_not_a_batch() {
    let inner = || batch(9, 777, 3, 20);
    let values = [
        vec![b'-'; BLOCK],
        inner(),
        [b"{", &*inner(), b"}"].concat(),
        inner(),
    ];
    let messages = (0..)
        .zip(values)
        .map(|(offset, it)| Message::at(offset).value(it));
    let headless = &Batch::new(messages).encode()[BLOCK..];
    let (report, runs) = carve_image(&image(&[headless, &segment(0, 0..10, 20)], &[]));
    assert_eq!(runs, [(0, (0..10).collect())]);
    let findings = report["findings"].as_array().unwrap().iter();
    assert_eq!(
        findings.filter(|it| it["code"] == "embedded-batch").count(),
        3
    );
}

#[test]
fn a_damaged_batch_is_named_and_its_neighbours_are_kept() {
    let (mut log, size) = (segment(0, 0..30, 20), batch(0, 0, 10, 20).len());
    log[size + 100] ^= 1;
    let (report, runs) = carve_image(&log);
    assert_eq!(runs, [(0, (0..10).collect()), (0, (20..30).collect())]);
    assert_eq!(report["findings"][0]["code"], "unproved-batch");
    assert_eq!(report["findings"][0]["position"], size);
}

#[test]
fn batches_between_two_garbled_headers_are_kept() {
    let (mut log, size) = (segment(0, 100..200, 20), batch(0, 100, 10, 20).len());
    for number in [2, 7] {
        log[number * size..][..100].fill(0xa5);
    }
    let expected = [100..120, 130..170, 180..200].map(|it| (0, it.collect()));
    assert_eq!(carve_image(&log).1, expected);
}

#[test]
fn a_flipped_base_offset_at_either_end_is_not_shown() {
    let (log, size) = (segment(0, 1000..1040, 20), batch(0, 1000, 10, 20).len());
    for (at, kept) in [(6, 1010..1040), (3 * size + 5, 1000..1030)] {
        let mut log = log.clone();
        log[at] ^= 2;
        let (report, runs) = carve_image(&log);
        assert_eq!(runs, [(0, kept.collect())]);
        assert_eq!(report["findings"][0]["code"], "unproved-batch");
    }
}

#[test]
fn other_producers_years_earlier_are_another_partition() {
    let file = |partition: u8, offset, time| {
        let message = Message::at(offset).value(format!("{partition} {offset:06}"));
        Batch::new([message.time(time)])
            .producer(partition.into(), 0, 0)
            .encode()
    };
    let (_, runs) = carve_image(&image(&[&file(0, 0, EPOCH), &file(1, 1, EPOCH / 2)], &[]));
    assert_eq!(runs, [(0, [0].into()), (1, [1].into())]);
}

#[test]
fn nothing_is_written_into_a_source_or_for_no_batches() {
    let dir = Scratch::empty();
    fs::write(dir.join("#1"), [2; 10_000]).unwrap();
    let carve = |out: &Path| run("carve").arg(&dir).arg(out).exits(2);
    carve(&dir.join("out")).says("inside the source");
    carve(&dir.beside("out")).says("no whole batch");
    assert!(!dir.join("out").exists() && !dir.beside("out").exists());
}

#[test]
fn bad_sectors_are_named_and_skipped() {
    let logs = [0, 1, 2].map(|partition| segment(partition, 0..30, 600));
    let image = image(&logs.each_ref().map(Vec::as_slice), &[]);
    let bad = image.len() / 3..image.len() / 3 * 2;
    let Some(disk) = failing_disk(image, bad.clone()) else {
        return;
    };
    let (report, runs) = carve(&disk.join("image"));
    assert_eq!(runs, [0, 2].map(|partition| (partition, (0..30).collect())));
    let finding = &report["findings"][0];
    let sectors = format!("sectors {} to {} ", bad.start / 512, bad.end / 512 - 1);
    assert!(
        finding["message"].as_str().unwrap().starts_with(&sectors),
        "{finding}"
    );
    assert_eq!(finding["position"], bad.start);
}

#[test]
fn batches_are_found_across_the_workers_windows() {
    // Each value holds a batch, and the log is longer than two windows.
    let inner = batch(9, 777, 3, 3000);
    let outer =
        |offset| {
            let value = [format!("0 {offset:06} ").as_bytes(), &inner].concat();
            Batch::new((offset..offset + 50).map(|it| {
                Message::at(it).value([format!("0 {it:06} ").as_bytes(), &value].concat())
            }))
        };
    let log = Vec::from_iter((0..500).step_by(50).flat_map(|it| outer(it).encode()));
    assert!(log.len() > 4 << 20);
    let (report, runs) = carve_image(&log);
    assert_eq!(runs, [(0, (0..500).collect())]);
    assert_eq!(report["findings"].as_array().unwrap().len(), 1);
}

#[test]
fn a_real_brokers_runs_get_their_own_topics_or_none() {
    let broker = testdata("broker");
    let files = [".log", "-checkpoint"]
        .map(|end| files_ending(&broker, end))
        .concat();
    let dir = Scratch::empty();
    for (number, file) in files.iter().enumerate() {
        fs::copy(file, dir.join(number.to_string())).unwrap();
    }
    let report = run("carve").arg(&dir).arg(dir.beside("out")).report(0);
    let mut named = BTreeSet::new();
    for run in report["partitions"].as_array().unwrap() {
        let first = Path::new(run["extents"][0]["path"].as_str().unwrap());
        let number: usize = first
            .file_name()
            .unwrap()
            .to_str()
            .unwrap()
            .parse()
            .unwrap();
        let folder = files[number].parent().unwrap().file_name().unwrap();
        if let Some(name) = run["likely_topic"]["name"].as_str() {
            let partition = run["likely_topic"]["partition"].as_i64();
            let start = format!(
                "{name}-{}",
                partition.map_or(String::new(), |it| it.to_string())
            );
            assert!(
                folder.to_str().unwrap().starts_with(&start),
                "{folder:?}: {run}"
            );
            named.insert(name);
        }
    }
    for topic in [
        "__cluster_metadata",
        "__consumer_offsets",
        "__transaction_state",
        "orders",
    ] {
        assert!(named.contains(topic), "{topic} is not among {named:?}");
    }
}

#[test]
fn a_stored_output_of_version_1_is_read_and_keeps_its_fields() {
    let (source, stored) = (testdata("released/0.1.0/salvage"), testdata("carved"));
    let content = |dir: &Path| {
        let records = run("cat").arg(dir).records(0).into_iter();
        BTreeSet::from_iter(records.map(|it| (it.offset, it.key, it.value)))
    };
    assert_eq!(content(&stored), content(&source));
    assert_eq!(
        run("ls").arg(&stored).report(0)["coverage"]["complete"],
        false
    );

    let then = fs::read(stored.join("carve-report.json")).unwrap();
    let then: Value = serde_json::from_slice(&then).unwrap();
    let out = Scratch::empty();
    let now = run("carve").arg(source).arg(&out).report(0);
    assert_eq!((&then["version"], &now["version"]), (&json!(1), &json!(1)));
    for place in ["", "/partitions/0", "/partitions/0/extents/0"] {
        let [then, now] = [&then, &now].map(|it| it.pointer(place).unwrap().as_object().unwrap());
        assert!(then.keys().all(|field| now.contains_key(field)), "{place}");
    }
}

#[test]
fn an_end_that_has_a_rival_names_no_topic() {
    let checkpoint = b"0\n4\na 0 10\nb 0 10\nc 0 20\nd 7 30\n".to_vec();
    let ends = [(0, 10), (1, 20), (2, 20), (3, 30)];
    let mut files = Vec::from(ends.map(|(partition, end)| segment(partition, 0..end, 20)));
    files.push(checkpoint);
    let (report, _) = carve_image(&image(
        &Vec::from_iter(files.iter().map(Vec::as_slice)),
        &[],
    ));
    let runs = report["partitions"].as_array().unwrap().iter();
    let likely = Value::from_iter(runs.map(|it| it["likely_topic"].clone()));
    let d = json!({"name": "d", "partition": 7, "evidence": "checkpoint"});
    assert_eq!(likely, json!([d, null, null, null]));
}

/// Unmounts when it is dropped.
struct LoopMount(Scratch);

impl Drop for LoopMount {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg(&*self.0).status();
    }
}

fn system(program: &str) -> Run {
    Run::of(Command::new(program))
}

/// Detaches when it is dropped.
struct LoopDevice(String);

impl Drop for LoopDevice {
    fn drop(&mut self) {
        let _ = Command::new("losetup").args(["-d", &self.0]).status();
    }
}

#[test]
#[ignore = "needs root, loop devices and mkfs.ext4"]
fn a_block_device_is_read_unless_it_is_mounted() {
    let (dir, files) = (Scratch::empty(), Scratch::empty());
    let image = dir.join("image");
    fs::write(files.join("0.log"), segment(0, 0..100, 600)).unwrap();
    let mkfs = system("mkfs.ext4").words("-q -b 4096 -d").arg(&files);
    mkfs.arg(&image).arg("16M").exits(0);
    let attached = Command::new("losetup")
        .args(["-f", "--show"])
        .arg(&image)
        .output();
    let device = LoopDevice(
        String::from_utf8(attached.unwrap().stdout)
            .unwrap()
            .trim()
            .into(),
    );

    let before = fs::read(&image).unwrap();
    assert_eq!(carve(device.0.as_ref()).1, [(0, (0..100).collect())]);
    assert!(fs::read(&image).unwrap() == before);

    let disk = LoopMount(Scratch::empty());
    system("mount").arg(&device.0).arg(&disk.0).exits(0);
    let out = disk.0.join("out");
    run("carve")
        .arg(&device.0)
        .arg(&out)
        .exits(2)
        .says("it is mounted");
    assert!(!out.exists());
}

#[test]
#[ignore = "needs root, loop devices, mkfs.ext4 and mkfs.xfs"]
fn deleted_partitions_on_real_file_systems() {
    const RECORDS: i64 = 15_000;
    for mkfs in ["mkfs.ext4 -b 4096", "mkfs.xfs"] {
        let (dir, mut rng) = (Scratch::empty(), Rng::with_seed(1));
        let (image, (mkfs, flags)) = (
            dir.join("image"),
            mkfs.split_once(' ').unwrap_or((mkfs, "")),
        );
        File::create(&image).unwrap().set_len(320 << 20).unwrap();
        system(mkfs).words(flags).arg("-q").arg(&image).exits(0);
        let disk = LoopMount(Scratch::empty());
        system("mount")
            .words("-o loop")
            .arg(&image)
            .arg(&disk.0)
            .exits(0);
        let open = |partition: usize, offset: i64| {
            let folder = disk.0.join(format!("data/orders-{partition}"));
            fs::create_dir_all(&folder).unwrap();
            File::create(folder.join(format!("{offset:020}.log"))).unwrap()
        };
        let mut logs = [0, 1, 2, 3].map(|partition| (open(partition, 0), 0));
        while logs.iter().any(|(_, next)| *next < RECORDS) {
            let partition = rng.usize(..logs.len());
            let (file, next) = &mut logs[partition];
            let records = rng.i64(1..=40).min(RECORDS - *next);
            if records > 0 {
                let bytes = batch(partition as u8, *next, records, rng.usize(50..400));
                file.write_all(&bytes).unwrap();
                *next += records;
            }
            // As the kernel's own flushes do, this makes the files take turns at the free blocks.
            if rng.u8(..8) == 0 {
                file.sync_data().unwrap();
            }
            if file.metadata().unwrap().len() > 1 << 20 {
                *file = open(partition, *next);
            }
        }
        drop(logs);
        system("sync").arg("-f").arg(&disk.0).exits(0);
        fs::remove_dir_all(disk.0.join("data")).unwrap();
        drop(disk);

        let (report, runs) = carve(&image);
        let records = runs
            .iter()
            .flat_map(|(partition, it)| it.iter().map(move |it| (partition, it)));
        let found = BTreeSet::from_iter(records).len() as i64;
        let partitions = report["partitions"].as_array().unwrap().iter();
        let rejoined: u64 = partitions
            .map(|it| it["rejoined_batches"].as_u64().unwrap())
            .sum();
        println!(
            "{mkfs}: {found} records in {} runs, {rejoined} batches rejoined",
            runs.len()
        );
        assert!(found * 1000 >= 4 * RECORDS * 995);
    }
}

#[test]
fn a_tail_that_fits_two_batches_does_not_join_their_partitions() {
    // Both partitions' first batches end alike, one byte into a block.
    let first = |partition, offset| {
        let mut padded = (0..BLOCK).map(|padding| batch(partition, offset, 1, padding));
        padded.find(|it| it.len() == BLOCK + 1).unwrap()
    };
    let (ours, theirs) = (first(0, 0), [first(1, 49), segment(1, 50..70, 20)].concat());
    let (_, runs) = carve_image(&image(&[&ours[..BLOCK], &theirs[BLOCK..]], &[0xa5; BLOCK]));
    assert_eq!(runs, [(0, [0].into()), (1, (50..70).collect())]);
}

#[test]
fn offsets_that_meet_by_chance_within_blocks_join_nothing() {
    let (ours, theirs) = (segment(0, 0..30, 600), segment(1, 0..40, 600));
    let size = ours.len() / 3;
    // The first has lost the end of its second batch, and the other the start of its first.
    let extents = [
        &ours[..(size + 100).next_multiple_of(BLOCK)],
        &theirs[BLOCK..],
    ];
    let (_, runs) = carve_image(&image(&extents, &[0xa5; BLOCK]));
    assert_eq!(runs, [(0, (0..10).collect()), (1, (10..40).collect())]);
}

#[test]
fn noise_that_claims_to_be_huge_batches_hides_no_real_ones() {
    let mut noise = batch(0, 0, 1, 20);
    noise[8..12].copy_from_slice(&(24_i32 << 20).to_be_bytes());
    let extents = [
        &noise.repeat(100),
        &vec![0; 24 << 20],
        &segment(0, 0..30, 600),
    ];
    let (_, runs) = carve_image(&image(&extents.map(Vec::as_slice), &[]));
    assert_eq!(runs, [(0, (0..30).collect())]);
}
