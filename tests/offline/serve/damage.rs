//! Damage stops a consumer, or is passed over with a line in the log. It is never served.

use std::fs;

use super::{all, serve, stored};
use crate::support::files::{Scratch, files_ending, set_len};
use crate::support::run::run;
use crate::support::wire::*;
use crate::support::writer::*;

#[test]
fn lost_offsets_give_an_error_after_the_records_before_them() {
    let log = Log::new("orders", 0).filled(3, 4, 5);
    let harms: [(_, fn(&Written)); _] = [
        (0..5, |log| log.batch_at(0).corrupt()),
        (25..30, |log| log.batch_at(25).zero()),
        (20..40, |log| fs::remove_file(&log.segments[1]).unwrap()),
        (55..60, |log| log.batch_at(55).corrupt()),
        (50..60, |log| {
            set_len(&log.segments[2], log.batch_at(50).position)
        }),
    ];
    for (lost, harm) in harms {
        let (dir, written) = Scratch::with_log(&log);
        harm(&written);
        let offsets = format!("the lost offsets {} to {}", lost.start, lost.end - 1);

        let server = serve(&dir, "");
        let before = stored(&log, |batch, _| batch.last_offset < lost.start);
        let error = Some((lost.start, CORRUPT_MESSAGE));
        assert_eq!(
            server.client().consume("orders", 0),
            Consumed { error, ..before }
        );
        server.says(&format!("CORRUPT_MESSAGE at {offsets}"));
        let errors =
            [lost.end - 1, lost.end].map(|offset| server.client().fetch("orders", 0, offset).error);
        assert_eq!(errors, [CORRUPT_MESSAGE, 0]);
        // A consumer that seeks by time must meet the loss too.
        let found = server
            .client()
            .offset("orders", 0, EPOCH + 1000 * (lost.start + 1));
        assert_eq!(found, Ok(lost.start));

        let server = serve(&dir, "--skip-damage");
        let others = stored(&log, |batch, _| !lost.contains(&batch.base_offset));
        assert_eq!(server.client().consume("orders", 0), others);
        server.says(&format!("passed over {offsets}"));
    }
}

#[test]
fn offsets_in_doubt_are_passed_over_with_a_warning() {
    let log = Log::new("orders", 0).filled(1, 4, 5);
    let (dir, written) = Scratch::with_log(&log);
    written.batch_at(5).corrupt();
    let copy = dir.beside("salvaged");
    run("salvage").arg(&dir).arg(&copy).exits(1);
    let server = serve(copy, "");
    assert_eq!(
        server.client().consume("orders", 0),
        stored(&log, |batch, _| batch.base_offset != 5)
    );
    server.says("warning").says("offsets 5 to 9");
}

#[test]
fn a_lost_abort_marker_neither_shows_its_records_nor_hides_the_next_commit() {
    let log = Log::of([
        Batch::of(0..1).in_transaction(9),
        Batch::marker(1, 9, Marker::Abort),
    ])
    .roll()
    .with(Batch::of(2..3).in_transaction(9))
    .with(Batch::marker(3, 9, Marker::Commit));
    let (dir, written) = Scratch::with_log(&log);
    written.batch_at(1).zero();
    let second = stored(&log, |batch, _| batch.base_offset == 2);
    let server = serve(&dir, "--skip-damage");
    assert_eq!(
        server
            .client()
            .read_committed()
            .fetch("orders", 0, 0)
            .aborted,
        [(9, 0)]
    );
    assert_eq!(
        server.client().read_committed().consume("orders", 0),
        second
    );

    // Now nothing tells how the first transaction ended.
    fs::remove_file(&files_ending(&dir, ".txnindex")[0]).unwrap();
    let server = serve(&dir, "--skip-damage");
    assert_eq!(
        server.client().read_committed().consume("orders", 0),
        second
    );
    assert_eq!(server.client().consume("orders", 0), all(&log));
    server.says("hiding offset 0");
    let stopped = serve(&dir, "")
        .client()
        .read_committed()
        .consume("orders", 0);
    assert_eq!(
        stopped,
        Consumed {
            batches: Vec::new(),
            error: Some((1, CORRUPT_MESSAGE))
        }
    );
}

#[test]
fn a_file_that_is_cut_while_it_is_served_gives_an_error() {
    // Large enough to be mapped. The copy of a small file would still give its records.
    let log = Log::new("orders", 0).filled(1, 600, 5);
    let (dir, written) = Scratch::with_log(&log);
    let server = serve(&dir, "");
    assert_eq!(server.client().consume("orders", 0), all(&log));
    set_len(&written.segments[0], written.batch_at(50).position);
    let before = stored(&log, |batch, _| batch.base_offset < 50);
    let error = Some((50, CORRUPT_MESSAGE));
    assert_eq!(
        server.client().consume("orders", 0),
        Consumed { error, ..before }
    );
}

#[test]
fn records_that_do_not_decode_are_skipped_in_spite_of_a_good_crc() {
    for codec in [Codec::None, Codec::Gzip] {
        let log = Log::of([
            Batch::of(0..1),
            Batch::of(1..3).codec(codec),
            Batch::of(3..4),
        ]);
        let (dir, written) = Scratch::with_log(&log);
        written.batch_at(1).patch(61, b"\x7f\x7f");
        written.batch_at(1).reseal();
        let server = serve(&dir, "--skip-damage");
        let others = stored(&log, |batch, _| batch.base_offset != 1);
        assert_eq!(server.client().consume("orders", 0), others);
        server.says("passed over the lost offsets 1 to 2");
    }
}

#[test]
fn a_range_by_time_starts_at_a_loss_that_may_have_been_its_start() {
    let (dir, written) = Scratch::with_log(&Log::new("orders", 0).filled(1, 5, 1));
    written.batch_at(2).corrupt();
    let server = serve(&dir, &format!("--range orders-0=s@{}", EPOCH + 2000));
    let consumed = server.client().consume("orders", 0);
    assert_eq!(consumed.error, Some((2, CORRUPT_MESSAGE)));
}
