//! What holds under any two or three faults. `KAFKAFS_SEEDS=7..8` repeats one case.

use std::collections::BTreeMap;
use std::fs;

use fastrand::Rng;
use kafkafs_offline::LogDirs;

use super::faults::{Case, Duty, random_log};
use super::gaps::assert_library;
use super::*;
use crate::support::files::set_len;
use crate::support::records::offsets;
use crate::support::writer::{Fate, Record, Shape, seeds};

const CASES: u64 = 100;

fn by_offset(records: Vec<Record>) -> BTreeMap<i64, Record> {
    let pairs = records.into_iter().map(|record| (record.offset, record));
    pairs.collect()
}

/// Asserts that each record is the one written at its offset, with its true fate or an unknown one.
#[track_caller]
fn assert_true(case: &Case, shown: &[Record]) {
    assert!(offsets(shown).is_sorted_by(|a, b| a < b), "out of order");
    let written = by_offset(case.log.records());
    for record in shown {
        let mut expected = written.get(&record.offset).cloned();
        if let Some(Record {
            txn: Some(fate), ..
        }) = &mut expected
            && (record.txn == Some(Fate::Unknown) || case.may_mistake_fate(record.offset))
        {
            *fate = record.txn.unwrap_or(*fate);
        }
        assert_eq!(Some(record), expected.as_ref());
    }
}

/// Asserts that `coverage` names what the evidence shows to be gone, and nothing that is `shown`.
#[track_caller]
fn assert_accounted(case: &Case, shown: &[Record], coverage: &Coverage) {
    let (shown, unexplained) = (offsets(shown), coverage.unexplained());
    for offset in offsets(&case.log.records()) {
        let batch = case.batch_at(offset);
        let is_right = match batch.duty {
            _ if shown.contains(&offset) => !covers(&unexplained, offset),
            _ if batch.is_intact && !batch.is_shadowed => false,
            Duty::None => true,
            Duty::Name => covers(&unexplained, offset),
            Duty::Lost => covers(&coverage.lost, offset),
        };
        let (duty, intact, shown) = (batch.duty, batch.is_intact, shown.contains(&offset));
        assert!(
            is_right,
            "offset {offset} (shown: {shown}, intact: {intact}, duty: {duty:?}) in {coverage:?}"
        );
    }
    for lost in &coverage.lost {
        let mut harmed = case
            .batches
            .iter()
            .filter(|b| !b.is_intact || b.is_shadowed);
        let has_cause = harmed.any(|b| b.place.offsets.clone().any(|at| lost.contains(&at)));
        assert!(has_cause, "nothing was harmed in {lost:?}");
    }
}

#[test]
fn no_record_has_a_wrong_offset_or_fate() {
    for seed in seeds(CASES) {
        let case = Case::new(seed);
        let shown = on_orders(&case.dir, "cat").records();
        assert_true(&case, &shown);
        let committed = on_orders(&case.dir, "cat --isolation read_committed").records();
        for record in &committed {
            let is_visible = matches!(record.txn, None | Some(Fate::Committed));
            assert!(is_visible && shown.contains(record), "{record:?}");
        }
        // A seek reads less of the log, and must come to the same records and fates.
        if let Some(from) = Rng::with_seed(seed).choice(0..shown.len()) {
            let seek = format!("cat -o {}", shown[from].offset);
            let sought = on_orders(&case.dir, &seek).records();
            assert_true(&case, &sought);
            assert_eq!(offsets(&sought), offsets(&shown[from..]), "{seek}");
        }
    }
}

#[test]
fn every_command_and_the_mount_agree_on_what_is_lost() {
    for seed in seeds(CASES) {
        let case = Case::new(seed);
        let (dir, cat) = (&case.dir, on_orders(&case.dir, "cat"));
        let (shown, coverage) = (
            cat.records(),
            Coverage::of(&on_orders(dir, "verify").json()),
        );
        assert_accounted(&case, &shown, &coverage);

        let has_loss = !coverage.lost.is_empty();
        let is_complete = coverage == Coverage::default();
        assert!(cat.code == 1 || !has_loss, "cat exits 0 for {coverage:?}");
        assert!(is_complete || !cat.stderr.is_empty(), "cat is silent");
        for command in REPORTS {
            let output = on_orders(dir, command);
            let report = output.json();
            assert_eq!(Coverage::of(&report), coverage, "{command} and verify");
            assert!(output.code == 1 || !has_loss, "{command} exits 0");
            assert!(is_complete || report["conclusion"] != "no_trace");
        }
        #[cfg(feature = "export")]
        {
            let (code, says_complete) = export(dir);
            assert_eq!(code, cat.code, "the exit status of export and of cat");
            assert!(is_complete || !says_complete, "the footer says complete");
        }
        assert_library(dir, &shown, &coverage.lost);
        assert_mount(&case, shown, &coverage.lost, seed);
    }
}

/// Looks up each record that was written, in a random order.
#[track_caller]
fn assert_mount(case: &Case, shown: Vec<Record>, lost: &Ranges, seed: u64) {
    let Some(mount) = run("mount").arg(&case.dir).mounted() else {
        return;
    };
    let (shown, mut written) = (by_offset(shown), case.log.records());
    Rng::with_seed(seed).shuffle(&mut written);
    for record in written {
        let expected = match shown.get(&record.offset) {
            Some(shown) => Ok(shown.content().to_vec()),
            None if covers(lost, record.offset) => Err(Some(libc::EIO)),
            None => Err(Some(libc::ENOENT)),
        };
        let read = fs::read(mount.join(record.path())).map_err(|error| error.raw_os_error());
        assert_eq!(read, expected, "offset {} in the mount", record.offset);
    }
}

#[test]
fn salvage_keeps_all_that_is_intact_and_claims_no_more() {
    for seed in seeds(CASES) {
        let case = Case::new(seed);
        let (copy, output) = salvage(&case.dir);
        let report = output.json();
        let (coverage, dropped) = (Coverage::of(&report), merged(ranges(&report["dropped"])));
        let cat = on_orders(&copy, "cat");
        let kept = cat.records();
        assert_eq!(cat.code, 0, "cat on the copy: {}", cat.stderr);
        assert_true(&case, &kept);

        let segments = files_ending(&copy.join("orders-0"), ".log");
        let bytes: Vec<_> = segments.iter().flat_map(|p| fs::read(p).unwrap()).collect();
        for (batch, state) in case.log.batches().zip(&case.batches) {
            // The base offset, and all that follows the leader epoch.
            let encoded = batch.encode();
            let is_kept = memchr::memmem::find_iter(&bytes, &encoded[16..])
                .any(|at| at >= 16 && bytes[at - 16..at - 8] == encoded[..8]);
            let (span, duty) = (&state.place.offsets, state.duty);
            let listed = span.clone().filter(|&at| covers(&dropped, at)).count();
            assert!(
                is_kept || !state.is_intact,
                "{span:?} is intact, and not kept"
            );
            assert!(
                !is_kept || listed == 0,
                "{span:?} is kept, and in {dropped:?}"
            );
            assert!(
                is_kept || duty == Duty::None || listed == span.clone().count(),
                "{span:?} is neither kept nor in {dropped:?}"
            );
        }
        assert_accounted(&case, &kept, &coverage);
        assert_eq!(dropped, coverage.unexplained(), "dropped and coverage");
        if !case.batches.iter().any(|batch| batch.is_shadowed) {
            let verified = Coverage::of(&on_orders(&case.dir, "verify").json());
            assert_eq!(coverage, verified, "salvage and verify");
        }
        let may_be_complete = coverage.lost.is_empty() && coverage.unread.is_empty();
        assert!(may_be_complete || report["incomplete"] == true);

        let copied = Coverage::of(&on_orders(&copy, "verify").json());
        let is_admitted = |at: &i64| covers(&copied.in_doubt, *at);
        let forgotten = dropped
            .iter()
            .cloned()
            .flatten()
            .find(|at| !is_admitted(at));
        assert_eq!(forgotten, None, "{dropped:?} and the copy's {copied:?}");
        let source = by_offset(on_orders(&case.dir, "cat").records());
        for record in kept.iter().filter(|r| r.txn != Some(Fate::Unknown)) {
            let was = source.get(&record.offset).map_or(record.txn, |r| r.txn);
            // A marker that a stray segment hid from `cat` is in the copy.
            let has_more = case.batches.iter().any(|batch| batch.is_shadowed);
            assert!(record.txn == was || has_more, "{record:?} was {was:?}");
        }
    }
}

#[test]
fn a_segment_that_shrinks_while_it_is_read_is_a_loss() {
    for seed in seeds(CASES) {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        let shape = Shape {
            trimmed: false,
            ..Shape::random(&mut rng)
        };
        let log = random_log(shape, &mut rng);
        let (dir, written) = Scratch::with_log(&log);
        let mut victims = rng.choose_multiple(&written.batches, 3);
        rng.shuffle(&mut victims);
        let corrupted = victims.pop().unwrap();
        corrupted.corrupt();

        // The first pass has the library look at every segment.
        let dirs = LogDirs::open(&[&dir]).unwrap();
        let partition = dirs.partition("orders", 0).unwrap();
        assert!(partition.records(..).filter(Result::is_err).count() > 0);
        let mut records = partition.records(..);
        let mut read: Vec<_> = records.by_ref().take(rng.usize(..20)).collect();
        victims.sort_by_key(|batch| -batch.offsets.start());
        for batch in &victims {
            let length = batch.position + if rng.bool() { 0 } else { rng.u64(..batch.size) };
            println!("cut to {length} at {batch:?}");
            set_len(&batch.path, length);
        }
        read.extend(records);

        let mut expected = by_offset(log.records());
        let mut lost = Vec::new();
        for item in read {
            match item {
                Ok(got) => {
                    let want = expected.remove(&got.offset()).expect("a written offset");
                    let content = (want.key.as_deref(), want.value.as_deref());
                    assert_eq!((got.key(), got.value()), content, "{want:?}");
                }
                Err(error) => lost.extend(error.lost_offsets()),
            }
        }
        for offset in expected.into_keys() {
            let batch = written.batch_at(offset);
            let is_harmed = batch.offsets == corrupted.offsets
                || victims.iter().any(|victim| victim.path == batch.path);
            assert!(is_harmed, "offset {offset} is in an untouched segment");
            let is_named = lost.iter().any(|range| range.contains(&offset));
            assert!(is_named, "offset {offset} is not in {lost:?}");
        }
    }
}
