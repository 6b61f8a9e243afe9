//! The scan, the judge and the tracker, on a storage in memory whose reads can fail.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::gap::Verdict::{self, Explained, InDoubt, Lost};
use super::*;
use crate::diagnostic::Code;
use crate::storage::Memory;
use crate::writer::{Batch as Written, Marker};

const NEVER_COMPACTED: Policy = Policy {
    compacts: false,
    has_compacted: false,
    is_topic_known: true,
    is_assumed: false,
    has_history_gaps: false,
    is_tiered: Some(false),
    is_snapshotted: false,
};
const COMPACTED: Policy = Policy {
    compacts: true,
    ..NEVER_COMPACTED
};

fn path(base_offset: i64, extension: &str) -> String {
    format!("t-0/{base_offset:020}.{extension}")
}

/// Segments of one-record batches at these offsets, each named after its first.
fn disk(segments: &[&[i64]]) -> Memory {
    let mut disk = Memory::default();
    for offsets in segments {
        let batches = offsets
            .iter()
            .flat_map(|&at| Written::of(at..at + 1).encode());
        disk.write(&path(offsets[0], "log"), Vec::from_iter(batches));
    }
    disk
}

fn open_with(
    disk: Memory,
    checkpoints: Checkpoints,
    policy: impl Fn() -> Policy + Send + Sync + 'static,
) -> Log {
    let evidence = Evidence {
        tier_given: Default::default(),
        name: TopicPartition::new("t", 0),
        is_leftover: false,
        checkpoints,
        policy: Arc::new(policy),
    };
    Log::open(
        &disk.at("t-0"),
        evidence,
        &Store::new(ReadOptions::default()),
    )
    .unwrap()
}

fn open(disk: Memory, policy: Policy) -> Log {
    open_with(disk, Checkpoints::default(), move || policy)
}

fn gaps(log: &Log, offsets: Range<i64>) -> Vec<(Range<i64>, Verdict)> {
    let gaps = log.scan(offsets).pull().filter_map(Result::err);
    gaps.map(|gap| (gap.offsets, gap.verdict)).collect()
}

fn offsets(log: &Log) -> Vec<i64> {
    let batches = log.scan(ALL_OFFSETS).pull().flatten();
    batches.map(|batch| batch.header.base_offset).collect()
}

#[test]
fn a_file_that_cannot_be_opened_is_lost_and_the_rest_is_read() {
    let mut disk = disk(&[&[0, 1], &[2, 3], &[4]]);
    disk.fail_open(&path(2, "log"));
    let log = open(disk, COMPACTED);
    assert_eq!(gaps(&log, ALL_OFFSETS), [(2..4, Lost)]);
    assert_eq!(offsets(&log), [0, 1, 4]);
}

#[test]
fn a_bad_sector_is_blamed_on_the_disk() {
    let (mut disk, size) = (disk(&[&[0, 1, 2, 3]]), Written::of(0..1).encode().len());
    disk.fail_read(&path(0, "log"), size..2 * size);
    let log = open(disk, NEVER_COMPACTED);
    let gap = log.scan(ALL_OFFSETS).pull().find_map(Result::err).unwrap();
    assert_eq!(
        (gap.offsets.clone(), gap.problem().unwrap().code),
        (1..2, Code::Unreadable)
    );
    assert_eq!(offsets(&log), [0, 2, 3]);
}

#[test]
fn the_policy_decides_what_a_gap_means() {
    let verdicts = [
        (NEVER_COMPACTED, Lost),
        (Policy::default(), InDoubt),
        (COMPACTED, Explained),
    ];
    for (policy, verdict) in verdicts {
        let log = open(disk(&[&[0, 1, 5, 6], &[7]]), policy);
        assert_eq!(gaps(&log, ALL_OFFSETS), [(2..5, verdict)]);
        assert_eq!(gaps(&log, 3..4), [(2..5, verdict)]);
        assert_eq!([gaps(&log, 0..2), gaps(&log, 5..8)], [[], []]);
    }
}

#[test]
fn the_settings_are_loaded_only_when_a_gap_needs_them() {
    let asks = |segments: &[&[i64]], first_dirty| {
        let asked = Arc::new(AtomicBool::new(false));
        let (flag, checkpoints) = (
            Arc::clone(&asked),
            Checkpoints {
                first_dirty,
                ..Checkpoints::default()
            },
        );
        let log = open_with(disk(segments), checkpoints, move || {
            flag.store(true, Ordering::Relaxed);
            COMPACTED
        });
        gaps(&log, ALL_OFFSETS);
        asked.load(Ordering::Relaxed)
    };
    assert!(!asks(&[&[0, 1], &[2]], None));
    assert!(!asks(&[&[0, 4], &[5]], Some(5)));
    assert!(asks(&[&[0, 4], &[5]], None));
}

#[test]
fn a_segment_missing_past_the_cleaner_is_in_doubt_until_an_index_names_it() {
    let segments: [&[i64]; 2] = [&[0, 3], &[9]];
    let log = open(disk(&segments), COMPACTED);
    assert_eq!(
        gaps(&log, ALL_OFFSETS),
        [(1..3, Explained), (4..9, InDoubt)]
    );

    let mut disk = disk(&segments);
    disk.write(&path(4, "index"), [0, 0, 0, 2, 0, 0, 16, 0]);
    assert_eq!(gaps(&open(disk, COMPACTED), 4..9), [(4..9, Lost)]);
}

#[test]
fn a_missing_end_is_lost_only_after_a_clean_stop() {
    for (is_clean_shutdown, verdict) in [(true, Lost), (false, InDoubt)] {
        let checkpoints = Checkpoints {
            recovery_point: Some(9),
            is_clean_shutdown,
            ..Checkpoints::default()
        };
        let log = open_with(disk(&[&[0, 1]]), checkpoints.clone(), || COMPACTED);
        assert_eq!(gaps(&log, ALL_OFFSETS), [(2..9, verdict)]);

        let mut no_segments = Memory::default();
        no_segments.write("t-0/partition.metadata", "");
        let log = open_with(no_segments, checkpoints, || COMPACTED);
        assert_eq!(gaps(&log, ALL_OFFSETS), [(0..9, verdict)]);
    }
}

#[test]
fn a_file_inside_another_segment_hides_nothing() {
    let mut disk = disk(&[&[0, 1, 2, 3], &[4]]);
    disk.write(&path(2, "log"), []);
    let log = open(disk, NEVER_COMPACTED);
    assert_eq!(
        (offsets(&log), log.unread_segments().len()),
        (vec![0, 1, 2, 3, 4], 1)
    );
}

#[test]
fn a_marker_in_a_failed_read_leaves_its_transaction_unknown() {
    let data = |offset| Written::of(offset..offset + 1).in_transaction(7).encode();
    let marker = |offset, marker| Written::marker(offset, 7, marker).encode();
    let batches = [
        data(0),
        marker(1, Marker::Abort),
        data(2),
        marker(3, Marker::Commit),
    ];
    let fates = |bad_sector: Option<Range<usize>>| {
        let mut disk = Memory::default();
        disk.write(&path(0, "log"), batches.concat());
        bad_sector
            .into_iter()
            .for_each(|bytes| disk.fail_read(&path(0, "log"), bytes));
        let log = open(disk, NEVER_COMPACTED);
        [0, 2].map(|offset| {
            log.fate(&log.first_batch(offset..offset + 1).unwrap().1)
                .unwrap()
        })
    };
    let abort = batches[0].len()..batches[0].len() + batches[1].len();
    assert_eq!(fates(None), [Fate::Aborted, Fate::Committed]);
    assert_eq!(fates(Some(abort)), [Fate::Unknown, Fate::Committed]);
}
