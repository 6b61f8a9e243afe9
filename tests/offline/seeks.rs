//! Seeks in seeded random logs agree with a linear scan, whatever state the indexes are in.

use std::fs;
use std::path::Path;

use crate::support::files::{Scratch, names, set_len};
use crate::support::mount::{assert_files, errno};
use crate::support::records::{assert_records, offsets};
use crate::support::run::run;
use crate::support::writer::*;
use fastrand::Rng;

/// Changes one `.index` or `.timeindex` file.
type Spoil = fn(&Path, &mut Rng);

fn rewrite(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

fn entry_size(path: &Path) -> usize {
    if path.extension().unwrap() == "index" {
        8
    } else {
        12
    }
}

#[test]
fn good_indexes() {
    assert_seeks(0, |_, _| {});
}

#[test]
fn absent_indexes() {
    assert_seeks(1, |path, rng| {
        if rng.u8(..4) > 0 {
            fs::remove_file(path).unwrap();
        }
    });
}

#[test]
fn zero_padded_indexes() {
    assert_seeks(2, |path, rng| {
        if rng.u8(..4) == 0 {
            set_len(path, 0);
        }
        let size = entry_size(path) as u64;
        set_len(path, (10 << 20) / size * size);
    });
}

#[test]
fn indexes_copied_before_the_log_grew() {
    assert_seeks(3, |path, rng| {
        rewrite(path, |bytes| bytes.truncate(rng.usize(..=bytes.len())));
    });
}

/// What truncation leaves: entries for batches that have since been replaced.
#[test]
fn indexes_of_another_log() {
    assert_seeks(4, |path, rng| {
        let shape = Shape {
            batches: 25,
            ..Shape::PLAIN
        };
        let (_dir, other) = Scratch::with_log(&Log::random("orders", 0, shape, rng));
        let stale = other.segments[0].with_extension(path.extension().unwrap());
        let stale = fs::read(stale).unwrap();
        rewrite(path, |bytes| {
            let size = entry_size(path);
            bytes.truncate(rng.usize(..=bytes.len()) / size * size);
            bytes.extend(stale.iter().skip(bytes.len()));
        });
    });
}

#[test]
fn random_bytes_as_indexes() {
    assert_seeks(5, |path, rng| {
        rewrite(path, |bytes| {
            bytes.resize(bytes.len() + rng.usize(..30), 0);
            rng.fill(bytes);
        });
    });
}

#[test]
fn indexes_with_flipped_bits() {
    assert_seeks(6, |path, rng| {
        rewrite(path, |bytes| {
            for _ in 0..bytes.len().div_ceil(24) {
                let at = rng.usize(..bytes.len());
                bytes[at] ^= 1 << rng.u8(..8);
            }
        });
    });
}

/// Both columns still rise and every position starts a batch, so only the log shows the lie.
#[test]
fn indexes_whose_columns_have_slipped() {
    assert_seeks(7, |path, rng| {
        rewrite(path, |bytes| {
            let size = entry_size(path);
            let entries: Vec<_> = bytes.chunks(size).map(|e| e.split_at(size - 4)).collect();
            let (left, right) = if rng.bool() { (0, 1) } else { (1, 0) };
            let slip = |pair: &[(&[u8], &[u8])]| [pair[left].0, pair[right].1].concat();
            *bytes = entries.windows(2).flat_map(slip).collect();
        });
    });
}

/// `family` gives each test logs of its own.
fn assert_seeks(family: u64, spoil: Spoil) {
    for seed in seeds(6) {
        println!("seed {seed}");
        let seed = seed * 8 + family;
        let (log, mut rng) = (Log::seeded(seed), Rng::with_seed(!seed));
        let (dir, written) = Scratch::with_log(&log);
        for segment in &written.segments {
            spoil(&segment.with_extension("index"), &mut rng);
            spoil(&segment.with_extension("timeindex"), &mut rng);
        }
        let listed = &run("ls").arg(&dir).report(0)["partitions"][0];
        assert_eq!(listed["log_start_offset"], log.start_offset());
        assert_eq!(listed["log_end_offset"], log.end_offset());
        assert_cat_seeks(&dir, &log, "read_uncommitted", &log.records(), &mut rng);
        assert_cat_seeks(&dir, &log, "read_committed", &log.committed(), &mut rng);
        assert_lookups(&dir, &log, &mut rng);
    }
}

fn assert_cat_seeks(dir: &Path, log: &Log, isolation: &str, visible: &[Record], rng: &mut Rng) {
    let check = |flags: String, want: &mut dyn Iterator<Item = &Record>| {
        let cat = run("cat").arg(dir).args(["--isolation", isolation]);
        let want: Vec<_> = want.cloned().collect();
        let what = format!("{flags} in {isolation}");
        assert_records(&cat.words(&flags).records(0), &want, &what);
    };
    let from = |offset| visible.iter().skip_while(move |r| r.offset < offset);
    let since = |time| visible.iter().skip_while(move |r| r.timestamp < time);
    let all = log.records();
    let mut time = || rng.choice(&all).map_or(EPOCH, |r| r.timestamp.max(1)) + rng.i64(-1..=1);
    let times = [time(), time(), time(), time()];

    check(String::new(), &mut visible.iter());
    for time in times {
        check(format!("-o s@{time} -c 3"), &mut since(time).take(3));
    }
    let (early, late) = (times[0].min(times[1]), times[0].max(times[1]));
    let mut between = since(early).take_while(|r| r.timestamp < late);
    check(format!("-o s@{early} -o e@{late}"), &mut between);

    let start = rng.i64(log.start_offset()..=log.end_offset());
    check(format!("-o {start} -c 3"), &mut from(start).take(3));
    let start = rng.i64(log.start_offset()..=log.end_offset());
    let end = rng.i64(start..=log.end_offset());
    let mut span = from(start).take_while(|r| r.offset < end);
    check(format!("-o {start}:{end}"), &mut span);
}

/// Looks every offset up in random order, before anything has been listed.
fn assert_lookups(dir: &Path, log: &Log, rng: &mut Rng) {
    let Some(mount) = run("mount").arg(dir).mounted() else {
        return;
    };
    let records = log.records();
    let visible = offsets(&records);
    let first = log.segments[0].base_offset;
    let mut all: Vec<_> = (first - 1..=log.end_offset()).collect();
    rng.shuffle(&mut all);
    for offset in all {
        match visible.binary_search(&offset) {
            Ok(at) => assert_files(&mount, &records[at..=at]),
            Err(_) => {
                let found = fs::metadata(mount.join(format!("orders/0/{offset}")));
                assert_eq!(errno(found), Some(libc::ENOENT), "offset {offset}");
            }
        }
    }
    let want: Vec<_> = visible.iter().map(i64::to_string).collect();
    assert_eq!(names(&mount.join("orders/0")), want);
}

/// Megabytes between index entries are too many to scan for each seek.
#[test]
fn a_long_segment_with_no_index() {
    let mut rng = Rng::with_seed(1);
    let padded = |offset| {
        let message = Message::at(offset).time(EPOCH + offset * 1000 + rng.i64(-9000..9000));
        Batch::new([message.value(format!("{offset:12000}"))])
    };
    let log = Log::of((0..500).map(padded));
    let (dir, written) = Scratch::with_log(&log);
    for kind in ["index", "timeindex"] {
        fs::remove_file(written.segments[0].with_extension(kind)).unwrap();
    }
    assert_lookups(&dir, &log, &mut rng);
    let records = log.records();
    for target in rng.choose_multiple(&records, 10) {
        let first = records.iter().find(|r| r.timestamp >= target.timestamp);
        assert_eq!(first_since(&dir, target.timestamp), [first.unwrap().offset]);
    }
}

fn first_since(dir: &Path, time: i64) -> Vec<i64> {
    let cat = run("cat").arg(dir).words(&format!("-o s@{time} -c 1"));
    offsets(&cat.records(0))
}

fn at_time(offset: i64, time: i64) -> Batch {
    Batch::new([Message::at(offset).time(time)])
}

#[test]
fn a_time_finds_the_lowest_offset_when_segments_are_out_of_order() {
    let mut log = Log::new("orders", 0);
    for (offset, time) in (0..).zip([100, 900, 200, 300, 400, 1000, 500]) {
        log = log.roll().with(at_time(offset, time));
    }
    let (dir, _) = Scratch::with_log(&log);
    assert_eq!(first_since(&dir, 0), [0]);
    assert_eq!(first_since(&dir, 300), [1]);
    assert_eq!(first_since(&dir, 901), [5]);
    assert_eq!(first_since(&dir, 1001), [0; 0]);
}

/// A broker gives up in each of these segments and answers "none", or names the marker.
#[test]
fn a_time_passes_over_matches_that_are_not_visible() {
    let mut log = Log::of([at_time(0, EPOCH + 9000), at_time(1, 100)])
        .roll()
        .with(Batch::of(2..9).producer(7, 0, 0).emptied())
        .roll()
        .with(Batch::marker(9, 8, Marker::Commit))
        .roll()
        .with(at_time(10, 200))
        .with(at_time(11, EPOCH + 5000));
    log.checkpointed_start = Some(1);
    assert_eq!(first_since(&Scratch::with_log(&log).0, EPOCH), [11]);
}

#[test]
fn indexes_that_point_past_a_tail_lost_in_a_crash() {
    let full = Log::new("orders", 0).filled(1, 40, 2);
    let (_full_dir, stale) = Scratch::with_log(&full);
    let log = Log::new("orders", 0).filled(1, 15, 2);
    let (dir, written) = Scratch::with_log(&log);
    for kind in ["index", "timeindex"] {
        let [from, to] = [&stale, &written].map(|w| w.segments[0].with_extension(kind));
        fs::copy(from, to).unwrap();
    }
    assert_eq!(first_since(&dir, EPOCH + 29_000), [29]);
    assert_eq!(first_since(&dir, EPOCH + 50_000), [0; 0]);
    let last = run("cat").arg(&dir).words("-o -2").records(0);
    assert_eq!(offsets(&last), [28, 29]);
}
