//! Every format, codec and framing, and the conditions that have broken other readers.

use std::fs;

use crate::support::files::Scratch;
use crate::support::mount::assert_files;
use crate::support::records::{assert_records, offsets};
use crate::support::run::run;
use crate::support::writer::*;

/// Reads the log whole and from its middle with `cat`, and by name in the mount.
#[track_caller]
fn assert_reads(log: &Log) -> Vec<Record> {
    let (dir, _) = Scratch::with_log(log);
    let want = log.records();
    let got = run("cat").arg(&dir).records(0);
    assert_records(&got, &want, "the whole log");
    let later = &want[want.len() / 2..];
    let from = run("cat").arg(&dir).arg(format!("-o{}", later[0].offset));
    assert_records(&from.records(0), later, "from the middle");
    let listed = run("ls").arg(&dir).report(0);
    assert_eq!(listed["partitions"][0]["log_end_offset"], log.end_offset());
    if let Some(mount) = run("mount").arg(&dir).mounted() {
        assert_files(&mount, &want);
    }
    got
}

/// Three batches: small, one that spans several of the codec's blocks, and one of odd fields.
fn in_format(magic: u8, codec: Codec) -> Log {
    let large = |offset| Message::at(offset).value(format!("{offset} abc ").repeat(6000));
    let odd = [
        Message::at(108).no_key().tombstone(),
        Message::at(109).key("").value(""),
        Message::at(110).key([0xff, 0]).value([0xc3, 0x28, 0]),
    ];
    let mut batches = vec![
        Batch::of(100..104),
        Batch::new((104..108).map(large)),
        Batch::new(odd),
    ];
    if magic < 2 && codec == Codec::None {
        let messages = batches.into_iter().flat_map(|batch| batch.messages);
        batches = messages.map(|message| Batch::new([message])).collect();
    }
    Log::of(batches.into_iter().map(|b| b.magic(magic).codec(codec)))
}

macro_rules! framings {
    ($($name:ident: $codec:ident in magic $magics:expr;)*) => {$(
        #[test]
        fn $name() {
            for magic in $magics {
                println!("magic {magic}");
                assert_reads(&in_format(magic, Codec::$codec));
            }
        }
    )*};
}

framings! {
    uncompressed: None in magic 0..=2;
    gzip: Gzip in magic 0..=2;
    gzip_in_several_members: GzipMembers in magic 0..=2;
    xerial_snappy: Snappy in magic 0..=2;
    xerial_snappy_with_little_endian_versions: SnappyLittleEndian in magic 0..=2;
    xerial_snappy_whose_header_recurs: SnappyStreams in magic 0..=2;
    raw_snappy: SnappyRaw in magic 0..=2;
    lz4: Lz4 in magic 1..=2;
    lz4_with_checksums: Lz4Checksums in magic 0..=2;
    lz4_with_the_wrong_header_checksum_of_magic_0: Lz4 in magic 0..=0;
    zstd_without_a_content_size: Zstd in magic 2..=2;
    zstd_with_a_content_size: ZstdSized in magic 2..=2;
    zstd_in_several_frames: ZstdFrames in magic 2..=2;
}

#[test]
fn raw_snappy_that_starts_like_xerial() {
    // A raw block starts with its length as a varint, and 10,626 is spelt 82 53: "\x82S".
    for (length, start) in [(130, &b"\x82\x01"[..]), (10_626, b"\x82S")] {
        let padded = |pad| Batch::new([Message::at(0).value("x".repeat(pad))]);
        let mut batches = (length - 30..length).map(padded);
        let batch = batches.find(|batch| batch.record_bytes().len() == length);
        let batch = batch.unwrap().codec(Codec::SnappyRaw);
        assert!(batch.encode()[61..].starts_with(start));
        assert_reads(&Log::of([batch]));
    }
}

#[test]
fn zstd_without_a_content_size_that_expands_ten_thousandfold() {
    let batch = Batch::new([Message::at(0).value(vec![b'z'; 8 << 20])]).codec(Codec::Zstd);
    assert!(batch.encode().len() * 10_000 < 8 << 20);
    let (dir, _) = Scratch::with_log(&Log::of([batch]));
    let printed = run("cat").arg(&dir).words("-f %s").exits(0).stdout;
    assert!(printed == vec![b'z'; 8 << 20]);
}

#[test]
fn formats_mixed_in_one_segment() {
    assert_reads(&Log::of([
        Batch::of(0..1).magic(0),
        Batch::of(1..4).magic(0).codec(Codec::Gzip),
        Batch::of(4..5).magic(1),
        Batch::of(5..9).magic(1).codec(Codec::Snappy),
        Batch::of(9..12).codec(Codec::Zstd),
        Batch::of(12..13).magic(1),
        Batch::of(13..15),
    ]));
}

#[test]
fn the_smallest_batch_of_each_format() {
    let nothing = |offset| Batch::new([Message::at(offset).no_key().tombstone()]);
    assert_eq!(nothing(0).magic(0).encode().len(), 26);
    for magic in 0..=2 {
        assert_reads(&Log::of((0..3).map(|offset| nothing(offset).magic(magic))));
    }
}

#[test]
fn timestamp_deltas_beyond_32_bits_or_negative() {
    let times = [EPOCH, EPOCH + (1 << 40), EPOCH - (1 << 35), 0, -1, i64::MAX];
    let messages = (0..).zip(times).map(|(at, t)| Message::at(at).time(t));
    let got = assert_reads(&Log::of([Batch::new(messages)]));
    assert!(got.iter().map(|record| record.timestamp).eq(times));
}

#[test]
fn log_append_time_overrides_the_producers_times() {
    let appended = EPOCH + 777_777;
    let batches = [
        Batch::of(0..1).magic(1),
        Batch::of(1..4).magic(1).codec(Codec::Lz4),
        Batch::of(4..7),
        Batch::of(7..9).codec(Codec::Gzip),
    ];
    for record in assert_reads(&Log::of(batches.map(|b| b.log_append_time(appended)))) {
        assert_eq!(record.timestamp, appended);
        assert_eq!(record.timestamp_type, TimestampType::LogAppend);
    }
}

#[test]
fn a_delete_horizon_is_not_a_records_time() {
    let batch = Batch::new([Message::at(0), Message::at(1).tombstone()]);
    let got = assert_reads(&Log::of([batch.delete_horizon(EPOCH + 86_400_000)]));
    assert_eq!([got[0].timestamp, got[1].timestamp], [EPOCH, EPOCH + 1000]);
}

#[test]
fn empty_data_and_control_batches() {
    let got = assert_reads(&Log::of([
        Batch::of(0..5).producer(7, 0, 0).emptied(),
        Batch::of(5..7),
        Batch::of(7..9).in_transaction(8).emptied(),
        Batch::marker(9, 8, Marker::Commit),
        Batch::marker(10, 9, Marker::Abort).emptied(),
        Batch::of(11..12),
        Batch::of(12..20).producer(6, 0, 0).emptied(),
    ]));
    assert_eq!(offsets(&got), [5, 6, 11]);
}

#[test]
fn a_control_record_of_an_unknown_type_is_skipped_and_ends_nothing() {
    let mut unknown = Batch::marker(2, 9, Marker::Commit);
    unknown.messages[0].key = Some(vec![0, 0, 0, 99]);
    let got = assert_reads(&Log::of([
        Batch::of(0..2).in_transaction(9),
        unknown,
        Batch::marker(3, 9, Marker::Abort),
    ]));
    assert_eq!(got[0].txn, Some(Fate::Aborted));
}

#[test]
fn a_compacted_batch_keeps_its_span() {
    let batch = Batch::of(0..10).retain(|message| [3, 4, 7].contains(&message.offset));
    let got = assert_reads(&Log::of([
        batch,
        Batch::of(10..20).retain(|m| m.offset == 12),
    ]));
    assert_eq!(offsets(&got), [3, 4, 7, 12]);
}

#[test]
fn gaps_inside_legacy_wrappers() {
    for magic in 0..=1 {
        let wrapper = |offsets: [i64; 3]| Batch::new(offsets.map(Message::at)).magic(magic);
        let batches = [wrapper([3, 4, 9]), wrapper([20, 25, 26])];
        let got = assert_reads(&Log::of(batches.map(|batch| batch.codec(Codec::Gzip))));
        assert_eq!(offsets(&got), [3, 4, 9, 20, 25, 26]);
    }
}

#[test]
fn a_magic_1_wrapper_whose_inner_offsets_do_not_start_at_0() {
    let mut wrapper = Batch::of(53..56).magic(1).codec(Codec::Snappy);
    wrapper.base_offset = 50;
    assert_eq!(offsets(&assert_reads(&Log::of([wrapper]))), [53, 54, 55]);
}

#[test]
fn a_wrapper_whose_inner_magic_differs() {
    // Old cleaners wrapped magic 0 messages in magic 1 (KAFKA-4298).
    let inner = Batch::of(0..3).magic(0);
    let entries = inner.messages.iter().map(|m| inner.legacy_entry(m, 0));
    let value = Codec::Gzip.compress(&entries.collect::<Vec<_>>().concat(), 1);
    let wrapper = Message::at(2).no_key().value(value);
    let bytes = inner.clone().magic(1).legacy_entry(&wrapper, 1);
    let (dir, written) = Scratch::with_log(&Log::of([inner.codec(Codec::Gzip)]));
    fs::write(&written.segments[0], bytes).unwrap();
    let printed = run("cat").arg(&dir).args(["-f", "%o=%s "]).exits(0);
    assert_eq!(printed.text(), "0=value-0 1=value-1 2=value-2 ");
}

#[test]
fn repeated_null_empty_and_binary_headers() {
    let message = Message::at(0)
        .header("trace", Some(b"a"))
        .header("trace", Some(b"b"))
        .header("null", None)
        .header("", Some(b""))
        .header("clé \"\n", Some(&[0xff, 0, 0xfe]))
        .header("trace", Some(b"a"));
    let many = (0..300).fold(Message::at(1), |m, n| m.header(&n.to_string(), None));
    assert_reads(&Log::of([Batch::new([message, many])]));
}

#[test]
fn every_byte_survives_json() {
    let single = (0..=255).map(|byte| Message::at(byte.into()).key([byte]).value([b'a', byte]));
    let texts: [&[u8]; 5] = [
        "\u{2028}\u{feff}\u{10ffff}é😀".as_bytes(),
        b"\xed\xa0\x80",
        b"\xc0\xaf",
        b"\xf0\x9f\x98",
        br#"{"nested":"json \" \\ \u0000"}"#,
    ];
    let texts = (256..).zip(texts).map(|(at, t)| Message::at(at).value(t));
    assert_reads(&Log::of([Batch::new(single.chain(texts))]));
}

#[test]
fn an_offset_more_than_2_to_the_31_above_its_segments_base() {
    let far = (1 << 31) + 50;
    let near = Log::new("orders", 0).filled(1, 5, 2);
    let batches = (0..10).map(|n| Batch::of(far + 2 * n..far + 2 * n + 2));
    let log = batches.fold(near, Log::with);
    assert_reads(&log.clone().with(Batch::of(1 << 33..(1 << 33) + 2)));
    assert_reads(&log.filled(1, 2, 2));
}

#[test]
fn offsets_near_2_to_the_62() {
    let log = Log::new("orders", 0).roll_at((1 << 62) - 20);
    assert_reads(&log.filled(3, 5, 3));
}

#[test]
fn offsets_up_to_the_largest() {
    let log = Log::new("orders", 0).roll_at(i64::MAX - 12);
    assert_reads(&log.filled(2, 2, 3));
}

#[test]
fn empty_segments_and_segments_that_start_above_their_names() {
    let mut log = Log::new("orders", 0).roll_at(10).with(Batch::of(17..20));
    log = log.roll_at(40).with(Batch::of(45..48)).roll_at(60);
    for (at, base_offset) in [(0, 0), (2, 30)] {
        let batches = Vec::new();
        log.segments.insert(
            at,
            Segment {
                base_offset,
                batches,
            },
        );
    }
    assert_eq!(offsets(&assert_reads(&log)), [17, 18, 19, 45, 46, 47]);
}

#[test]
fn a_log_start_inside_a_batch() {
    for magic in 0..=2 {
        let batches = [0..5, 5..10, 10..15].map(Batch::of);
        let mut log = Log::of(batches.map(|batch| batch.magic(magic).codec(Codec::Gzip)));
        log.checkpointed_start = Some(7);
        assert_eq!(assert_reads(&log)[0].offset, 7);
    }
}

#[test]
fn a_marker_ends_its_producers_transaction_whatever_the_epoch_or_segment() {
    let log = Log::of([
        Batch::of(0..1).in_transaction(1),
        Batch::of(1..2).in_transaction(2),
        Batch::of(2..3),
        Batch::marker(3, 3, Marker::Abort),
    ]);
    let log = log
        .roll()
        .with(Batch::marker(4, 1, Marker::Abort).producer(1, 5, -1))
        .with(Batch::of(5..6).in_transaction(1))
        .roll()
        .with(Batch::marker(6, 2, Marker::Commit).producer(2, 1, -1))
        .with(Batch::of(7..8).in_transaction(2));
    let fates: Vec<_> = assert_reads(&log).iter().map(|record| record.txn).collect();
    let [aborted, committed, open] = [Fate::Aborted, Fate::Committed, Fate::Open].map(Some);
    assert_eq!(fates, [aborted, committed, None, open, open]);
}
