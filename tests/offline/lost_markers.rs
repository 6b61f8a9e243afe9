//! Damage that takes a transaction's marker never gives its records the wrong fate.

use std::fs;
use std::path::Path;

use crate::support::files::{Scratch, files_ending, set_len};
use crate::support::records::{assert_records, offsets};
use crate::support::run::run;
use crate::support::writer::*;

/// Offset 0 ends as `first` at 1, and 2 as the opposite at 3. Offset 4 is in no transaction.
fn two_transactions(first: Marker) -> Log {
    let second = if first == Marker::Abort {
        Marker::Commit
    } else {
        Marker::Abort
    };
    Log::of([
        Batch::of(0..1).in_transaction(9),
        Batch::marker(1, 9, first),
    ])
    .roll()
    .with(Batch::of(2..3).in_transaction(9))
    .with(Batch::marker(3, 9, second))
    .with(Batch::of(4..5))
}

/// Returns the fates of offsets 0 and 2, having checked that `read_committed` agrees with them.
#[track_caller]
fn fates(dir: &Path) -> [Fate; 2] {
    let cat = |flags| run("cat").arg(dir).words(flags).output().records();
    let mut records = cat("--json");
    let fates = [0, 1].map(|at| records[at].txn.unwrap());
    records.retain(|record| matches!(record.txn, None | Some(Fate::Committed)));
    assert_records(
        &cat("--json --isolation read_committed"),
        &records,
        "read_committed",
    );
    if let Some(mount) = run("mount")
        .words("--isolation read_committed")
        .arg(dir)
        .mounted()
    {
        let found = |offset: &i64| mount.join(format!("orders/0/{offset}")).exists();
        assert_eq!(Vec::from_iter((0..5).filter(found)), offsets(&records));
    }
    fates
}

fn remove_txnindex(dir: &Path) {
    fs::remove_file(&files_ending(dir, ".txnindex")[0]).unwrap();
}

#[test]
fn a_lost_abort_marker_is_settled_by_the_txnindex_or_unknown() {
    let harms: [&dyn Fn(&Placed); 4] = [
        &Placed::zero,
        &Placed::corrupt,
        // One bit makes the marker a COMMIT, and another makes it data.
        &|marker| marker.flip(69, 1),
        &|marker| marker.flip(22, 0x20),
    ];
    for harm in harms {
        let (dir, written) = Scratch::with_log(&two_transactions(Marker::Abort));
        harm(written.batch_at(1));
        assert_eq!(fates(&dir), [Fate::Aborted, Fate::Committed]);
        remove_txnindex(&dir);
        assert_eq!(fates(&dir), [Fate::Unknown, Fate::Committed]);
        run("cat")
            .arg(&dir)
            .words("--isolation read_committed")
            .exits(1);
    }
}

#[test]
fn an_abort_marker_cut_off_cleanly_is_settled_by_the_txnindex() {
    let (dir, written) = Scratch::with_log(&two_transactions(Marker::Abort));
    set_len(&written.segments[0], written.batch_at(1).position);
    assert_eq!(fates(&dir), [Fate::Aborted, Fate::Committed]);
}

#[test]
fn a_lost_commit_marker_does_not_pass_the_next_abort_on() {
    let (dir, written) = Scratch::with_log(&two_transactions(Marker::Commit));
    written.batch_at(1).zero();
    assert!(matches!(
        fates(&dir),
        [Fate::Committed | Fate::Unknown, Fate::Aborted]
    ));
    remove_txnindex(&dir);
    assert_eq!(fates(&dir), [Fate::Unknown, Fate::Aborted]);
}

#[test]
fn a_lost_last_marker_leaves_its_transaction_unknown_and_not_open() {
    let (dir, written) = Scratch::with_log(&two_transactions(Marker::Abort));
    written.batch_at(3).zero();
    let fates: Vec<_> = run("cat")
        .arg(&dir)
        .records(1)
        .iter()
        .map(|r| r.txn)
        .collect();
    assert_eq!(fates, [Some(Fate::Aborted), Some(Fate::Unknown), None]);
}

#[test]
fn a_garbled_txnindex_does_not_overrule_the_markers() {
    let (dir, _) = Scratch::with_log(&two_transactions(Marker::Abort));
    let covers_both = [&[0, 0][..], &[9, 0, 3, 4].map(i64::to_be_bytes).concat()].concat();
    for content in [vec![0xab; 50], covers_both] {
        fs::write(&files_ending(&dir, ".txnindex")[0], content).unwrap();
        assert_eq!(fates(&dir), [Fate::Aborted, Fate::Committed]);
    }
}
