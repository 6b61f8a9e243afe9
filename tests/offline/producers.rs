//! What brokers have stored unchecked from producers other than Java's.

use std::fs;

use crate::support::files::Scratch;
use crate::support::mount::assert_files;
use crate::support::records::{assert_records, offsets};
use crate::support::run::run;
use crate::support::writer::*;

/// A directory with `log` in one segment, each of whose batches `encode` has written.
fn stored(log: &Log, encode: impl Fn(&Batch) -> Vec<u8>) -> Scratch {
    let (dir, written) = Scratch::with_log(log);
    let segment = &written.segments[0];
    fs::write(segment, Vec::from_iter(log.batches().flat_map(encode))).unwrap();
    for index in ["index", "timeindex"] {
        fs::write(segment.with_extension(index), []).unwrap();
    }
    dir
}

#[track_caller]
fn assert_reads(log: &Log, encode: impl Fn(&Batch) -> Vec<u8>) {
    let (dir, want) = (stored(log, encode), log.records());
    assert_records(&run("cat").arg(&dir).records(0), &want, "the whole log");
    let later = run("cat").arg(&dir).words("-o 4").records(0);
    assert_records(&later, &want[4..], "from offset 4");
    run("verify").arg(&dir).exits(0);
    let copy = dir.beside("salvaged");
    run("salvage").arg(&dir).arg(&copy).exits(0);
    assert_records(&run("cat").arg(&copy).records(0), &want, "salvaged");
    if let Some(mount) = run("mount").arg(&dir).mounted() {
        assert_files(&mount, &want);
    }
}

fn batches(magic: u8, codec: Codec) -> Log {
    Log::of([0..3, 3..6, 6..7, 7..12].map(|offsets| Batch::of(offsets).magic(magic).codec(codec)))
}

#[test]
fn a_wrong_last_offset_delta() {
    for codec in [Codec::None, Codec::Gzip] {
        let log = batches(2, codec);
        assert_reads(&log, |batch| batch.encode_with_deltas(0, |index| index));
        assert_reads(&log, |batch| {
            batch.encode_with_deltas(batch.messages.len() as i64, |index| index)
        });
    }
}

#[test]
fn wrong_offset_deltas() {
    let (log, last) = (batches(2, Codec::None), |batch: &Batch| {
        batch.last_offset - batch.base_offset
    });
    assert_reads(&log, |batch| batch.encode_with_deltas(0, |_| 0));
    assert_reads(&log, |batch| batch.encode_with_deltas(last(batch), |_| 0));
    assert_reads(&log, |batch| {
        batch.encode_with_deltas(last(batch), |index| index + 1)
    });
}

#[test]
fn renumbered_records_are_counted_in_a_warning() {
    let dir = stored(&batches(2, Codec::None), |batch| match batch.base_offset {
        0 => batch.encode_with_deltas(0, |index| index),
        7 => batch.encode_with_deltas(4, |index| 4 - index),
        _ => batch.encode(),
    });
    run("cat")
        .arg(&dir)
        .exits(0)
        .says("8 records with the offsets that the broker assigned");
    run("cat").arg(&dir).words("-o 3:7").exits(0).quiet();
    let report = run("verify").arg(&dir).report(0);
    let mut findings = report["findings"].as_array().unwrap().iter();
    let found = findings.find(|it| it["code"] == "wrong-offset-deltas");
    assert_eq!(found.unwrap()["count"], 2);
}

#[test]
fn batches_with_a_wrong_last_offset_delta_are_found_after_damage() {
    let dir = stored(&batches(2, Codec::None), |batch| {
        let mut bytes = batch.encode_with_deltas(0, |index| index);
        if batch.base_offset == 0 {
            bytes[..40].fill(0xff);
        }
        bytes
    });
    assert_eq!(
        offsets(&run("cat").arg(&dir).records(1)),
        Vec::from_iter(3..12)
    );
}

#[test]
fn a_thinned_batch_with_a_corrupt_base_offset_is_not_renumbered() {
    let thinned = Batch::of(3..9).retain(|message| [3, 5, 8].contains(&message.offset));
    let dir = stored(&Log::of([Batch::of(0..3), thinned]), |batch| {
        [&[0; 8], &batch.encode()[8..]].concat()
    });
    assert_eq!(offsets(&run("cat").arg(&dir).records(1)), [0, 1, 2]);
}

#[test]
fn bytes_that_kafka_leaves_unread() {
    assert_reads(&batches(2, Codec::Snappy), |batch| {
        let stream = Codec::Snappy.compress(&batch.record_bytes(), 2);
        batch.around(&[&stream[..], b"end"].concat())
    });
    assert_reads(&batches(1, Codec::Gzip), |batch| {
        let mut inner = Vec::new();
        for (offset, message) in (0..).zip(batch.messages.iter().cloned()) {
            let mut entry = batch.legacy_entry(&Message { offset, ..message }, 0);
            entry.push(0);
            entry[11] += 1;
            reseal(&mut entry);
            inner.extend(entry);
        }
        inner.extend_from_within(..20);
        let wrapper = Message::at(batch.last_offset).no_key();
        batch.legacy_entry(&wrapper.value(Codec::Gzip.compress(&inner, 1)), 1)
    });
}
