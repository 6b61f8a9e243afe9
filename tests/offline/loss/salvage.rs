//! `salvage` leaves no intact batch behind, and its copy claims no more than the source did.

use std::fs;

use super::*;
use crate::support::records::{assert_records, offsets};
use crate::support::writer::{Batch, CLUSTER_ID, Fate, Marker};

#[test]
fn a_fate_that_is_unknown_stays_unknown() {
    for (lost, next) in [
        (Marker::Abort, Marker::Commit),
        (Marker::Commit, Marker::Abort),
    ] {
        // Producer 2's abort makes the copy need a `.txnindex`, whose silence about producer 1
        // must not be taken for a commit.
        let (dir, written) = Scratch::with_log(&Log::of([
            Batch::of(0..1).in_transaction(1),
            Batch::marker(1, 1, lost),
            Batch::of(2..3).in_transaction(1),
            Batch::marker(3, 1, next),
            Batch::of(4..5).in_transaction(2),
            Batch::marker(5, 2, Marker::Abort),
        ]));
        written.batch_at(1).corrupt();
        remove_all(&dir, ".txnindex");
        let copy = Scratch::copy_of(salvage(&dir).0);
        let second_copy = salvage(&copy).0;
        let (fate, committed) = match next {
            Marker::Commit => (Fate::Committed, vec![2]),
            Marker::Abort => (Fate::Aborted, vec![]),
        };
        for dir in [&*dir, &copy, &second_copy] {
            let records = on_orders(dir, "cat").records();
            let fates = Vec::from_iter(records.iter().map(|record| record.txn.unwrap()));
            assert_eq!(fates, [Fate::Unknown, fate, Fate::Aborted], "{dir:?}");
            let records = on_orders(dir, "cat --isolation read_committed").records();
            assert_eq!(offsets(&records), committed, "{dir:?}");
        }
    }
}

#[test]
fn an_empty_segment_named_inside_another_hides_no_batch() {
    // Between two batches, inside a batch, and inside the active segment.
    for stray in [15, 12, 35] {
        let (dir, written) = Scratch::with_log(&forty());
        fs::write(written.folder.join(format!("{stray:020}.log")), "").unwrap();
        let (copy, output) = salvage(&dir);
        assert_eq!(ranges(&output.json()["dropped"]), [], "stray {stray}");
        let records = run("cat").arg(&copy).records(0);
        assert_records(&records, &forty().records(), "the copy");
        run("verify")
            .arg(copy.join("orders-0"))
            .arg("--strict")
            .exits(0);

        let cat = on_orders(&dir, &format!("cat -o {}:{}", stray + 1, stray + 3));
        let shown = offsets(&cat.records());
        assert!(
            shown == [stray + 1, stray + 2] || cat.code == 1,
            "{shown:?}"
        );
    }
}

/// A directory with the id `[9; 16]`, in which `orders-0` has only a `-future` folder, and whose
/// metadata log assigns the partition to the directory `assigned`.
fn interrupted_move(assigned: [u8; 16]) -> Scratch {
    let broker_1: &[u8] = &[2, 0, 0, 0, 1];
    let partition_record_v1 = [
        &[1, 3, 1, 0, 0, 0, 0][..],
        &ORDERS,
        broker_1,
        broker_1,
        &[1, 1],
        &[1, 0, 0].map(i32::to_be_bytes).concat(),
        &[2],
        &assigned,
        &[0],
    ];
    let metadata = metadata_log(&[topic("orders", ORDERS), partition_record_v1.concat()]);
    let dir = Scratch::with_logs(&[&metadata]);
    let properties = format!(
        "node.id=1\nversion=1\ncluster.id={CLUSTER_ID}\ndirectory.id=CQkJCQkJCQkJCQkJCQkJCQ\n"
    );
    fs::write(dir.join("meta.properties"), properties).unwrap();
    let log = Log {
        topic_id: ORDERS_ID.into(),
        ..forty()
    };
    log.write(&dir.join(format!("orders-0.{:032}-future", 1)));
    dir
}

#[test]
fn a_future_folder_that_a_broker_would_promote_is_the_live_log() {
    let dir = interrupted_move([9; 16]);
    let copy = salvage(&dir).0;
    assert!(copy.join("orders-0").is_dir());
    for dir in [&*dir, &copy] {
        let records = run("cat").arg(dir).words("-t orders").records(0);
        assert_records(&records, &forty().records(), "cat");
    }
}

#[test]
fn a_future_folder_of_a_partition_assigned_elsewhere_is_a_leftover() {
    let dir = interrupted_move([8; 16]);
    assert_eq!(on_orders(&dir, "cat").text(), "");
    assert_eq!(on_orders(&dir, "cat --leftovers").records().len(), 40);
}
