//! Seeded random logs, damaged at random: no panic, no wrong record, every untouched batch still
//! read, and no loss in silence.

use std::fs;
use std::ops::Range;
use std::path::Path;

use crate::support::files::{Scratch, files_ending, patch, set_len};
use crate::support::mount::errno;
use crate::support::records::assert_records;
use crate::support::run::run;
use crate::support::writer::*;
use fastrand::Rng;

/// A damaged log, with the truth about it.
struct Case {
    dir: Scratch,
    records: Vec<Record>,
    touched: Vec<Placed>,
}

impl Case {
    fn new(seed: u64) -> Self {
        Self::of(seed, |shape, rng| Log::random("orders", 0, shape, rng))
    }

    fn of(seed: u64, make: fn(Shape, &mut Rng) -> Log) -> Self {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        let shape = Shape::random(&mut rng);
        let log = make(shape, &mut rng);
        let (dir, written) = Scratch::with_log(&log);
        let before: Vec<_> = written.batches.iter().map(Placed::read).collect();
        let count = rng.usize(1..=3);
        let mut victims = rng.choose_multiple(&written.batches, count);
        // From the end, so that no harm falls beyond an earlier cut.
        victims.sort_by_key(|batch| -batch.offsets.start());
        for batch in victims {
            harm(batch, &mut rng);
        }
        for suffix in [".txnindex", ".index"] {
            if rng.u8(..3) == 0 {
                println!("no {suffix} files");
                files_ending(&dir, suffix)
                    .iter()
                    .try_for_each(fs::remove_file)
                    .unwrap();
            }
        }
        undo_the_unknowable(&written.batches, &before, shape);
        let pairs = written.batches.into_iter().zip(before);
        let touched = pairs.filter(|(batch, before)| current(batch).as_ref() != Some(before));
        Self {
            dir,
            records: log.records(),
            touched: touched.map(|(batch, _)| batch).collect(),
        }
    }

    fn is_touched(&self, record: &Record) -> bool {
        let mut batches = self.touched.iter();
        batches.any(|batch| batch.offsets.contains(&record.offset))
    }

    /// The records that `got` must equal: all that are untouched, and any others that it shows.
    /// Damage may make a fate unknown, and may not change it otherwise.
    fn expected(&self, got: &[Record]) -> Vec<Record> {
        let expect = |record: &Record| {
            let mut record = record.clone();
            let at = got.binary_search_by_key(&record.offset, |shown| shown.offset);
            match at.ok().map(|at| &got[at]) {
                None if self.is_touched(&record) => return None,
                Some(shown) if shown.txn == Some(Fate::Unknown) => {
                    record.txn = record.txn.and(shown.txn);
                }
                _ => {}
            }
            Some(record)
        };
        self.records.iter().filter_map(expect).collect()
    }
}

fn harm(batch: &Placed, rng: &mut Rng) {
    let file_size = batch.path.metadata().unwrap().len();
    let kind = rng.u8(..8);
    let mut flip = |bytes: Range<u64>| {
        let (at, mask) = (rng.u64(bytes), 1 << rng.u8(..8));
        batch.flip(at, mask);
        format!("byte {at} ^ {mask:#x}")
    };
    let what = match kind {
        0 => flip(0..batch.size),
        1 => flip(0..8),
        2 => flip(7..8),
        3 => flip(8..17),
        4 => flip(0..batch.size.min(61)),
        5 => {
            let kept = rng.u64(1..batch.size);
            set_len(&batch.path, batch.position + kept);
            format!("cut after {kept} bytes")
        }
        _ => {
            let start = batch.position + rng.u64(..batch.size);
            let mut bytes = vec![0; rng.u64(1..1500).min(file_size - start) as usize];
            if kind == 6 {
                rng.fill(&mut bytes);
            }
            patch(&batch.path, start, &bytes);
            let filler = if kind == 6 { "noise" } else { "zeros" };
            format!("{} bytes of {filler} at {start}", bytes.len())
        }
    };
    println!("{what} in {batch:?}");
}

/// The bytes now in a batch's place, unless the file has been cut.
fn current(batch: &Placed) -> Option<Vec<u8>> {
    let whole = batch.path.metadata().unwrap().len() >= batch.position + batch.size;
    whole.then(|| batch.read())
}

/// No CRC covers a batch's offset, so only intact neighbours with no gap between them can show
/// that it is wrong. Where there are none, this puts the offset back.
fn undo_the_unknowable(batches: &[Placed], before: &[Vec<u8>], shape: Shape) {
    let now: Vec<_> = batches.iter().map(current).collect();
    let intact = |at: usize| {
        now.get(at)
            .is_some_and(|now| now.as_ref() == Some(&before[at]))
    };
    for (at, batch) in batches.iter().enumerate() {
        let crc_holds = now[at]
            .as_ref()
            .is_some_and(|now| now[16..] == before[at][16..]);
        let pinned = !shape.compacted && (at == 0 || intact(at - 1)) && intact(at + 1);
        if crc_holds && !pinned && !intact(at) {
            println!("kept the offset of {batch:?}");
            batch.patch(0, &before[at][..8]);
        }
    }
}

/// Runs `cat`, which must either succeed or report damage.
#[track_caller]
fn cat(dir: &Path, flags: &str) -> (Vec<Record>, bool) {
    let output = run("cat").arg(dir).arg("--json").words(flags).output();
    println!("cat {flags}: {}", output.stderr);
    assert!(output.code < 2, "exit code {}", output.code);
    (output.records(), output.code == 1)
}

fn assert_cat(case: &Case) {
    let (got, reported) = cat(&case.dir, "");
    assert_records(&got, &case.expected(&got), "cat");
    assert!(reported || got == case.records, "a silent loss");
    assert!(!reported || !case.touched.is_empty(), "a false alarm");
}

#[test]
fn cat_shows_all_that_is_untouched_and_reports_any_loss() {
    for seed in seeds(200) {
        assert_cat(&Case::new(seed));
    }
}

/// A log whose values are often whole batches, with offsets close to their carriers' own.
fn carrying_batches(shape: Shape, rng: &mut Rng) -> Log {
    let mut log = Log::random("orders", 0, shape, rng);
    let batches = log.segments.iter_mut().flat_map(|s| &mut s.batches);
    let data = batches.filter(|batch| !batch.control);
    for message in data.flat_map(|batch| &mut batch.messages) {
        if rng.u8(..4) == 0 {
            let first = message.offset + rng.i64(0..6);
            let forged = |at| Batch::new([Message::at(at).value("forged")]).encode();
            message.value = Some((first..first + rng.i64(1..3)).flat_map(forged).collect());
        }
    }
    log
}

#[test]
fn batches_inside_values_stay_values() {
    for seed in seeds(100) {
        assert_cat(&Case::of(seed, carrying_batches));
    }
}

#[test]
fn a_second_fault_in_the_very_next_batch() {
    // Two bad lengths, and a bad CRC before a carrier that is cut inside its value.
    assert_cat(&Case::new(1259));
    assert_cat(&Case::of(1687, carrying_batches));
}

#[test]
fn a_segment_long_enough_to_be_read_in_parallel() {
    for seed in seeds(6) {
        assert_cat(&Case::of(seed, |shape, rng| {
            let shape = Shape {
                batches: 600,
                ..shape
            };
            carrying_batches(shape, rng).in_one_segment()
        }));
    }
}

#[test]
fn read_committed_shows_nothing_aborted_or_open() {
    for seed in seeds(100) {
        let case = Case::new(seed);
        for record in cat(&case.dir, "--isolation read_committed").0 {
            assert!(case.records.contains(&record), "{record:?}");
            assert!(
                matches!(record.txn, None | Some(Fate::Committed)),
                "{record:?}"
            );
        }
    }
}

#[test]
fn a_seek_near_the_damage_agrees_with_a_scan() {
    for seed in seeds(100) {
        let case = Case::new(seed);
        let (scanned, _) = cat(&case.dir, "");
        let hit = case.records.iter().position(|r| case.is_touched(r));
        let near = hit.unwrap_or(0) + Rng::with_seed(seed).usize(..8);
        let Some(target) = case.records.get(near) else {
            continue;
        };
        let time = target.timestamp.max(0);
        let seeks = [
            (format!("-o {}", target.offset), target.offset, i64::MIN),
            (format!("-o s@{time}"), 0, time),
        ];
        for (flags, offset, time) in seeks {
            let early = |record: &&Record| record.offset < offset || record.timestamp < time;
            let from = |all: &[Record]| Vec::from_iter(all.iter().skip_while(early).cloned());
            let (got, reported) = cat(&case.dir, &flags);
            assert_records(&got, &from(&scanned), &flags);
            assert!(
                reported || got.len() == from(&case.records).len(),
                "a silent loss"
            );
        }
    }
}

#[test]
fn the_mount_gives_each_record_or_an_io_error() {
    for seed in seeds(60) {
        let mut case = Case::new(seed);
        let Some(mount) = run("mount").arg(&case.dir).mounted() else {
            return;
        };
        Rng::with_seed(seed).shuffle(&mut case.records);
        for record in &case.records {
            match fs::read(mount.join(record.path())) {
                Ok(bytes) => assert_eq!(bytes, record.content(), "{record:?}"),
                failed => {
                    assert!(case.is_touched(record), "{failed:?} for {record:?}");
                    assert_eq!(errno(failed), Some(libc::EIO), "{record:?}");
                }
            }
        }
        mount.stop();
    }
}
