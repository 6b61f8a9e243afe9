//! Where two pieces of evidence about a gap disagree, the stronger one decides.

use std::fs;

use super::*;
use crate::support::records::assert_records;
use crate::support::writer::{Batch, Fate, Marker};

fn verified(dir: &Path) -> Coverage {
    Coverage::of(&on_orders(dir, "verify").json())
}

fn first_fate(dir: &Path) -> Option<Fate> {
    on_orders(dir, "cat").records()[0].txn
}

/// Producer 1 aborts at offset 1, alone in the second segment, and then commits. The cleaner has
/// been through it all.
fn abort_in_a_segment_of_its_own() -> Log {
    let log = Log::of([Batch::of(0..1).in_transaction(1)])
        .roll()
        .with(Batch::marker(1, 1, Marker::Abort))
        .roll()
        .with(Batch::of(2..3).in_transaction(1))
        .with(Batch::marker(3, 1, Marker::Commit))
        .roll();
    Log {
        first_dirty_offset: Some(4),
        ..log
    }
}

#[test]
fn an_index_outweighs_a_guess_that_the_topic_is_tiered() {
    let (dir, written) = Scratch::with_log(&Log {
        checkpointed_start: Some(3),
        ..forty()
    });
    fs::remove_file(&written.segments[0]).unwrap();
    assert_eq!(verified(&dir), Coverage::lost(3..=9));
    remove_segment(&written.segments[0]);
    assert_eq!(verified(&dir), Coverage::in_doubt(3..=9));
}

#[test]
fn the_first_leader_epoch_outweighs_an_index_that_retention_left_behind() {
    let (dir, written) = Scratch::with_log(&forty());
    fs::remove_file(&written.segments[0]).unwrap();
    remove_segment(&written.segments[1]);
    fs::write(
        written.folder.join("leader-epoch-checkpoint"),
        "0\n1\n0 20\n",
    )
    .unwrap();
    assert_eq!(verified(&dir), Coverage::default());
}

#[test]
fn an_unread_file_puts_a_gap_in_a_cleaned_log_in_doubt() {
    let (dir, written) = Scratch::with_log(&abort_in_a_segment_of_its_own());
    let packed = written.segments[1].with_extension("log.xz");
    fs::rename(&written.segments[1], &packed).unwrap();
    remove_segment(&written.segments[1]);
    let expected = Coverage {
        unread: vec![packed],
        ..Coverage::in_doubt(1..=1)
    };
    for dir in [&*dir, &salvage(&dir).0] {
        assert_eq!(verified(dir), expected, "{dir:?}");
        assert_eq!(first_fate(dir), Some(Fate::Unknown), "{dir:?}");
    }
}

#[test]
fn a_producer_snapshot_puts_a_gap_in_a_cleaned_log_in_doubt() {
    let (dir, written) = Scratch::with_log(&abort_in_a_segment_of_its_own());
    remove_segment(&written.segments[1]);
    // Version 1, a CRC, and no producer with an open transaction.
    let entries = 0u32.to_be_bytes();
    let snapshot = [
        &[0, 1][..],
        &crc32c::crc32c(&entries).to_be_bytes(),
        &entries,
    ]
    .concat();
    fs::write(written.segments[2].with_extension("snapshot"), snapshot).unwrap();
    for dir in [&*dir, &salvage(&dir).0] {
        assert_eq!(verified(dir), Coverage::in_doubt(1..=1), "{dir:?}");
        assert_eq!(first_fate(dir), Some(Fate::Unknown), "{dir:?}");
    }
}

#[test]
fn the_cleaner_explains_no_lone_gap_past_its_checkpoint() {
    let inside = Log::of([0..1, 2..3, 4..5, 8..9].map(Batch::of));
    let between = Log::of([0..1, 2..3].map(Batch::of))
        .roll_at(8)
        .with(Batch::of(8..9));
    for (log, absent) in [(inside, 5..=7), (between, 3..=7)] {
        let (dir, _) = broker(
            &Log {
                first_dirty_offset: Some(5),
                ..log
            },
            "compact",
        );
        assert_eq!(verified(&dir), Coverage::in_doubt(absent));
    }
}

#[test]
fn a_stray_file_with_no_batch_hides_nothing_in_a_compacted_log_either() {
    let log = Log::of([0..1, 4..5, 9..10].map(Batch::of))
        .roll()
        .with(Batch::of(10..11));
    let log = Log {
        first_dirty_offset: Some(10),
        ..log
    };
    for content in [&[][..], &[0; 4096], b"\n"] {
        let (dir, written) = Scratch::with_log(&log);
        let stray = written.folder.join("00000000000000000007.log");
        fs::write(&stray, content).unwrap();
        fs::write(stray.with_extension("index"), "").unwrap();
        let records = run("cat").arg(salvage(&dir).0).records(0);
        assert_records(&records, &log.records(), "the copy");
    }
}

#[test]
fn a_packed_partition_directory_is_unread() {
    let (dir, _) = Scratch::with_log(&forty());
    let packed = dir.join("orders-1.tar.gz");
    fs::write(&packed, "").unwrap();
    assert_eq!(verified(&dir).unread, [packed]);
}

#[test]
fn a_txn_index_that_outlasts_its_segment_still_tells_of_an_abort() {
    let log = Log::of([Batch::of(0..1).in_transaction(1)]).roll();
    let (dir, written) = Scratch::with_log(&log.with(Batch::marker(1, 1, Marker::Abort)));
    fs::write(&written.segments[1], "").unwrap();
    for suffix in [".index", ".timeindex", "-checkpoint"] {
        remove_all(&dir, suffix);
    }
    fs::write(dir.join("cleaner-offset-checkpoint"), "0\n0\n").unwrap();
    assert_eq!(verified(&dir), Coverage::in_doubt(1..=1));
    assert_eq!(first_fate(&dir), Some(Fate::Aborted));
}
