//! Readers go on past damage, name what is lost, and never show a wrong record.

use std::fs;
use std::ops::Range;
use std::path::Path;

use crate::support::files::{Scratch, names, set_len};
use crate::support::mount::{assert_files, errno};
use crate::support::records::{assert_records, offsets};
use crate::support::run::{Output, run};
use crate::support::writer::*;
use fastrand::Rng;

/// Offsets 100 to 189, five to a batch, in segments at 100, 130 and 160.
fn orders() -> Log {
    Log::new("orders", 0).roll_at(100).filled(3, 6, 5)
}

/// The first, a middle and the last batch of each segment of [`orders`].
const PLACES: [i64; 9] = [100, 110, 125, 130, 140, 155, 160, 170, 185];

/// Asserts that the damage is reported, that all outside `harmed` is read, and that each record
/// inside is either right or an I/O error.
#[track_caller]
fn assert_survives(dir: &Path, log: &Log, harmed: Range<i64>) -> Output {
    let output = run("cat").arg(dir).arg("--json").exits(1);
    let got = output.says("orders-0").records();
    let (want, lost): (Vec<_>, Vec<_>) = (log.records().into_iter())
        .partition(|record| !harmed.contains(&record.offset) || got.contains(record));
    assert_records(&got, &want, &output.stderr);
    if let Some(mount) = run("mount").arg(dir).mounted() {
        for record in lost {
            let read = fs::read(mount.join(record.path()));
            assert_eq!(errno(read), Some(libc::EIO), "offset {}", record.offset);
        }
        assert_files(&mount, &want);
        let listed = names(&mount.join("orders/0")).into_iter();
        let mut listed: Vec<i64> = listed.map(|name| name.parse().unwrap()).collect();
        listed.retain(|offset| !harmed.contains(offset) || offsets(&want).contains(offset));
        assert_eq!(listed, offsets(&want), "the listing");
        mount.stop();
    }
    output
}

/// As [`assert_survives`], where nothing of `lost` can be saved.
#[track_caller]
fn assert_loses(dir: &Path, log: &Log, lost: Range<i64>) {
    let output = assert_survives(dir, log, lost.clone());
    let got = offsets(&output.names(lost.start).records());
    assert!(!got.iter().any(|offset| lost.contains(offset)), "{got:?}");
    if lost.end < log.end_offset() {
        output.names(lost.end - 1);
    }
}

/// Harms the batch at each of the places in turn, in a fresh copy of [`orders`].
fn at_each(places: &[i64], harm: impl Fn(&Placed), assert: impl Fn(&Path, &Log, Range<i64>)) {
    for &offset in places {
        println!("the batch at {offset}");
        let (dir, written) = Scratch::with_log(&orders());
        harm(written.batch_at(offset));
        assert(&dir, &orders(), offset..offset + 5);
    }
}

fn survives(dir: &Path, log: &Log, harmed: Range<i64>) {
    assert_survives(dir, log, harmed);
}

#[test]
fn a_bad_crc() {
    at_each(&PLACES, Placed::corrupt, assert_loses);
}

#[test]
fn a_bad_last_offset_delta_does_not_hide_the_batches_after_it() {
    at_each(&PLACES, |batch| batch.flip(24, 1), assert_loses);
}

#[test]
fn a_zeroed_batch() {
    at_each(&PLACES, Placed::zero, assert_loses);
}

#[test]
fn a_bad_length() {
    for length in [i32::MAX, -1, 0, 13, 60, 200] {
        let harm = |batch: &Placed| batch.patch(8, &length.to_be_bytes());
        at_each(&[100, 140, 155, 185], harm, survives);
    }
}

#[test]
fn a_bad_length_that_ends_on_a_later_batch() {
    let harm = |batch: &Placed| batch.patch(8, &(batch.size as i32 * 3 - 12).to_be_bytes());
    at_each(&[100, 140, 175], harm, survives);
}

#[test]
fn a_bad_magic() {
    for magic in [0, 1, 3, 0xff] {
        at_each(
            &[100, 140, 185],
            |batch| batch.patch(16, &[magic]),
            survives,
        );
    }
}

#[test]
fn a_bad_count_under_a_valid_crc() {
    for count in [i32::MAX, -1, 0, 4, 6] {
        let harm = |batch: &Placed| {
            batch.patch(57, &count.to_be_bytes());
            batch.reseal();
        };
        at_each(&[140], harm, survives);
    }
}

#[test]
fn a_bad_compressed_stream_or_codec_under_a_valid_crc() {
    for codec in 1..=7 {
        let harm = |batch: &Placed| {
            batch.patch(22, &[codec]);
            batch.reseal();
        };
        at_each(&[140], harm, assert_loses);
    }
}

#[test]
fn records_outside_their_thinned_batch_or_out_of_order_under_a_valid_crc() {
    for inner in [[5, 6, 7, 11], [4, 6, 7, 8], [5, 7, 6, 8], [5, 6, 6, 8]] {
        let mut bad = Batch::of(5..10).retain(|message| message.offset < 9);
        for (message, offset) in bad.messages.iter_mut().zip(inner) {
            message.offset = offset;
        }
        let with = |middle| Log::of([Batch::of(0..5), middle, Batch::of(10..15)]);
        let (dir, _) = Scratch::with_log(&with(bad));
        assert_survives(&dir, &with(Batch::of(5..10)), 5..10);
    }
}

fn shift(by: i64) -> impl Fn(&Placed) {
    move |batch| batch.patch(0, &batch.offsets.start().wrapping_add(by).to_be_bytes())
}

#[test]
fn a_base_offset_that_is_too_low() {
    for by in [-1, -5, -32, i64::MIN] {
        println!("moved by {by}");
        at_each(&PLACES, shift(by), survives);
    }
}

/// The log's last batch is left out: moved up, it looks like a batch after a compacted gap.
#[test]
fn a_base_offset_that_is_too_high() {
    for by in [1, 5, 1 << 20, i64::MAX - 180] {
        println!("moved by {by}");
        at_each(
            &[100, 110, 125, 130, 140, 155, 160, 170, 180],
            shift(by),
            survives,
        );
    }
}

#[test]
fn damage_in_legacy_formats() {
    for (magic, codec, size) in [
        (0, Codec::None, 1),
        (0, Codec::Lz4, 3),
        (1, Codec::None, 1),
        (1, Codec::Gzip, 3),
    ] {
        let batch = |n: i64| Batch::of(n * size..(n + 1) * size);
        let log = Log::of((10..20).map(|n| batch(n).magic(magic).codec(codec)));
        let harms: [&dyn Fn(&Placed); 5] = [
            &Placed::corrupt,
            &Placed::zero,
            &|batch| batch.flip(9, 1),
            &|batch| batch.flip(5, 1),
            &|batch| batch.patch(0, &(batch.offsets.end() - 1).to_be_bytes()),
        ];
        for (number, harm) in harms.iter().enumerate() {
            println!("harm {number} in magic {magic}, {codec:?}");
            let (dir, written) = Scratch::with_log(&log);
            harm(&written.batches[4]);
            assert_survives(&dir, &log, 14 * size..15 * size);
        }
    }
}

#[test]
fn a_file_cut_short() {
    for kept in [5, 12, 40, 100] {
        let harm = |batch: &Placed| set_len(&batch.path, batch.position + kept);
        at_each(&[155, 185], harm, assert_loses);
    }
}

#[test]
fn a_whole_segment_of_zeros_or_noise() {
    let mut noise = vec![0; 1 << 20];
    Rng::with_seed(1).fill(&mut noise);
    // Each of these offers a plausible header, with a long batch to check, at every turn.
    let mut lure = Batch::of(1..2).encode()[..61].to_vec();
    lure[8..12].copy_from_slice(&(1i32 << 18).to_be_bytes());
    for content in [vec![0; 5000], noise, lure.repeat(10_000)] {
        let log = Log::new("orders", 0).filled(3, 1, 1);
        let (dir, written) = Scratch::with_log(&log);
        fs::write(&written.segments[1], content).unwrap();
        assert_loses(&dir, &log, 1..2);
    }
}

#[test]
fn good_batches_between_a_hole_and_a_length_that_is_one_short() {
    let (dir, written) = Scratch::with_log(&Log::new("orders", 0).filled(1, 10, 5));
    written.batch_at(5).zero();
    let short = written.batch_at(20);
    short.patch(8, &(short.size as i32 - 13).to_be_bytes());
    let mut got = offsets(&run("cat").arg(&dir).records(1));
    got.retain(|offset| !(20..25).contains(offset));
    assert_eq!(got, Vec::from_iter((0..5).chain(10..20).chain(25..50)));
}

#[test]
fn good_batches_between_a_hole_and_a_bad_last_offset_delta() {
    let log = Log::new("orders", 0).filled(1, 10, 5);
    let (dir, written) = Scratch::with_log(&log);
    written.batch_at(5).zero();
    written.batch_at(20).flip(25, 1);
    written.batch_at(25).zero();
    let got = offsets(&run("cat").arg(&dir).records(1));
    assert_eq!(got, Vec::from_iter((0..5).chain(10..20).chain(30..50)));
}

#[test]
fn a_bad_length_that_ends_on_a_later_batch_beside_a_bad_crc() {
    let harm = |batch: &Placed| {
        batch.patch(8, &(batch.size as i32 * 3 - 12).to_be_bytes());
        batch.flip(18, 1);
    };
    at_each(&[140], harm, assert_loses);
}

#[test]
fn noise_for_a_count_does_not_vouch_for_a_wild_offset_after_it() {
    let (dir, written) = Scratch::with_log(&orders());
    let (first, second) = (written.batch_at(165), written.batch_at(170));
    first.patch(23, &vec![0x33; first.size as usize - 23]);
    second.patch(0, &[0x33; 4]);
    assert_loses(&dir, &orders(), 165..175);
}

#[test]
fn noise_that_reads_as_a_long_legacy_message_hides_nothing() {
    let (dir, written) = Scratch::with_log(&orders());
    let header = [&[0x33; 16][..], &[1, 0]].concat();
    written.batch_at(165).patch(0, &header);
    assert_loses(&dir, &orders(), 165..170);
}

/// Some stretches end inside a base offset, which leaves a batch with a good CRC and a wild offset.
#[test]
fn many_stretches_of_noise_take_only_the_batches_that_they_touch() {
    for seed in seeds(20) {
        let mut rng = Rng::with_seed(seed);
        // Every other log has gaps, as if compacted.
        let offsets = (0..).step_by(1 + seed as usize % 2).take(3000);
        let log = Log::of(offsets.map(|offset| Batch::of(offset..offset + 1)));
        let (dir, written) = Scratch::with_log(&log);
        let whole = fs::read(&written.segments[0]).unwrap();
        let mut bytes = whole.clone();
        for start in (0..bytes.len() - 2000).step_by(2000) {
            let start = start + rng.usize(..1000);
            let length = rng.usize(100..600);
            rng.fill(&mut bytes[start..start + length]);
        }
        fs::write(&written.segments[0], &bytes).unwrap();
        let mut want = log.records();
        let mut batches = written.batches.iter();
        want.retain(|_| {
            let batch = batches.next().unwrap();
            let place = batch.position as usize..(batch.position + batch.size) as usize;
            bytes[place.clone()] == whole[place]
        });
        let got = run("cat").arg(&dir).records(1);
        assert_records(&got, &want, &format!("seed {seed}"));
    }
}

#[test]
fn a_time_that_may_lie_in_lost_offsets_is_reported() {
    let late = Batch::new([Message::at(5).time(EPOCH + 60_000)]);
    let log = Log::of([Batch::of(0..5), late, Batch::of(6..9), Batch::of(9..70)]);
    let (dir, written) = Scratch::with_log(&log);
    written.batch_at(5).corrupt();
    let cat = run("cat")
        .arg(&dir)
        .words(&format!("-o s@{} -c 1", EPOCH + 30_000));
    assert_eq!(offsets(&cat.records(1)), [30]);
}

#[test]
fn stale_blocks_from_earlier_in_the_log() {
    let (dir, written) = Scratch::with_log(&orders());
    written
        .batch_at(145)
        .patch(0, &written.batch_at(135).read());
    assert_loses(&dir, &orders(), 145..150);
}

#[test]
fn a_batch_embedded_in_a_value_is_not_taken_for_the_logs_own() {
    let forged = |span: Range<i64>| Batch::new(span.map(|at| Message::at(at).value("forged")));
    let payloads = [
        forged(5..10).encode(),
        forged(10..15).encode(),
        forged(900..905).encode(),
        forged(6..7).magic(1).encode(),
        [5..6, 6..8, 8..10]
            .map(|span| forged(span).encode())
            .concat(),
    ];
    let harms: [&dyn Fn(&Placed); 3] = [
        &|batch| batch.flip(30, 1),
        &|batch| batch.flip(8, 0x10),
        &|batch| batch.patch(0, &[0; 61]),
    ];
    for (number, payload) in payloads.iter().enumerate() {
        for (harm_number, harm) in harms.iter().enumerate() {
            println!("payload {number}, harm {harm_number}");
            let mut carrier = Batch::of(5..10);
            carrier.messages[4].value = Some(payload.clone());
            let log = Log::of([Batch::of(0..5), carrier])
                .with(Batch::of(10..15))
                .with(Batch::of(15..20));
            let (dir, written) = Scratch::with_log(&log);
            harm(written.batch_at(5));
            assert_survives(&dir, &log, 5..10);
        }
    }
}

#[test]
fn noise_that_starts_inside_a_value_of_batches() {
    let forged = |at| Batch::new([Message::at(at).value("forged")]).encode();
    let carrier = Message::at(5).value([forged(7), forged(8)].concat());
    let log = Log::of([
        Batch::of(0..5),
        Batch::new([carrier]),
        Batch::of(6..15),
        Batch::of(15..20),
    ]);
    for kept in [0, 10, 24, 70] {
        println!("{kept} bytes of the second batch are left");
        let (dir, written) = Scratch::with_log(&log);
        let carrier = written.batch_at(5);
        let second = carrier.size - 1 - forged(8).len() as u64;
        carrier.patch(second + kept, &[0xee; 150]);
        assert_loses(&dir, &log, 5..15);
    }
}

#[test]
fn a_flipped_bit_in_a_legacy_value_of_batches() {
    let forged = |at| Batch::new([Message::at(at).value("forged")]).encode();
    let carrier = Batch::new([Message::at(5).value([forged(6), forged(7)].concat())]);
    let log = Log::of([Batch::of(0..5), carrier.magic(1), Batch::of(10..15)]);
    let (dir, written) = Scratch::with_log(&log);
    written.batch_at(5).flip(100, 1);
    assert_loses(&dir, &log, 5..10);
}

#[test]
fn two_lengths_in_a_row_that_pass_the_end_of_the_file() {
    let (dir, written) = Scratch::with_log(&orders());
    for offset in [135, 140] {
        written.batch_at(offset).flip(8, 0x10);
    }
    written.batch_at(155).corrupt();
    let got = offsets(&run("cat").arg(&dir).words("-o 145").records(1));
    assert_eq!(got, Vec::from_iter((145..155).chain(160..190)));
}

#[test]
fn damage_outside_what_is_asked_for_is_not_a_failure() {
    let dir = Scratch::empty();
    let other = Log::new("payments", 0).filled(1, 2, 2);
    write_log_dir(&dir, &[&orders(), &other])[0]
        .batch_at(140)
        .corrupt();
    for (flags, count) in [
        ("-t payments", 4),
        ("-t orders -o 145", 45),
        ("-t orders -o 130:140", 10),
        ("-t orders -c 40", 40),
    ] {
        assert_eq!(run("cat").arg(&dir).words(flags).records(0).len(), count);
    }
    let inside = run("cat").arg(&dir).words("-t orders -o 142 -c 1");
    assert_eq!(offsets(&inside.records(1)), [145]);
    let by_time = format!("-t orders -o s@{} -c 1", EPOCH + 142_000);
    assert_eq!(
        offsets(&run("cat").arg(&dir).words(&by_time).records(1)),
        [145]
    );
}

#[test]
fn what_a_killed_broker_leaves_is_not_damage() {
    let next = Batch::of(190..195).encode();
    let torn_then_zeros = [&next[..80], &[0; 4096]].concat();
    for tail in [&[0; 4096], &next[..7], &next[..80], &torn_then_zeros] {
        let (dir, written) = Scratch::with_log(&orders());
        fs::remove_file(dir.join(".kafka_cleanshutdown")).unwrap();
        let active = &written.segments[2];
        fs::write(active, [&fs::read(active).unwrap(), tail].concat()).unwrap();
        set_len(&written.segments[1], 1 << 16);
        assert_records(
            &run("cat").arg(&dir).records(0),
            &orders().records(),
            "the log",
        );
        if let Some(mount) = run("mount").arg(&dir).mounted() {
            assert_eq!(
                errno(fs::read(mount.join("orders/0/190"))),
                Some(libc::ENOENT)
            );
        }
    }
}

#[test]
fn a_missing_segment_that_its_indexes_name_is_lost() {
    let (dir, written) = Scratch::with_log(&orders());
    fs::remove_file(&written.segments[1]).unwrap();
    let mut want = orders().records();
    want.drain(30..60);
    assert_records(&run("cat").arg(&dir).records(1), &want, "the rest");
    if let Some(mount) = run("mount").arg(&dir).mounted() {
        assert_eq!(errno(fs::read(mount.join("orders/0/140"))), Some(libc::EIO));
    }
}

#[test]
fn files_truncated_under_a_live_mount() {
    let log = Log::new("orders", 0).filled(3, 200, 5);
    let records = log.records();
    for (kind, length) in [("log", 0), ("log", 5000), ("index", 0)] {
        let (dir, written) = Scratch::with_log(&log);
        let Some(mount) = run("mount").arg(&dir).mounted() else {
            return;
        };
        assert_files(&mount, &records[1100..=1100]);
        set_len(&written.segments[1].with_extension(kind), length);
        for record in records[1000..2000].iter().step_by(7) {
            match fs::read(mount.join(record.path())) {
                Ok(bytes) => assert_eq!(bytes, record.content()),
                failed => assert_eq!((kind, errno(failed)), ("log", Some(libc::EIO))),
            }
        }
        assert_files(
            &mount,
            &[&records[990..1000], &records[2000..2010]].concat(),
        );
        mount.stop();
    }
}

#[test]
fn a_batch_that_inflates_past_the_cap_is_over_the_limit_and_not_corrupt() {
    for (magic, codec) in
        (Codec::ALL[1..].iter().map(|&codec| (2, codec))).chain([(1, Codec::Gzip)])
    {
        let large = Batch::new([Message::at(5).value(vec![b'z'; 300_000])]);
        let log = Log::of([
            Batch::of(0..5),
            large.magic(magic).codec(codec),
            Batch::of(6..9),
        ]);
        let (dir, _) = Scratch::with_log(&log);
        let cat = |cap| {
            run("cat")
                .arg(&dir)
                .args(["--json", "--max-batch-bytes", cap])
        };
        let output = cat("290000").exits(1);
        output.says("--max-batch-bytes").names(5);
        assert!(!output.stderr.contains("corrupt"), "{}", output.stderr);
        assert_eq!(offsets(&output.records()), [0, 1, 2, 3, 4, 6, 7, 8]);
        assert_records(
            &cat("310000").exits(0).records(),
            &log.records(),
            "a raised cap",
        );
    }
}

#[test]
fn the_default_cap_stops_a_bomb() {
    let frame = Codec::Zstd.compress(&vec![0; 1 << 20], 2);
    let bomb = Batch::of(0..1)
        .codec(Codec::Zstd)
        .around(&frame.repeat(8192));
    let (dir, written) = Scratch::with_log(&Log::of([Batch::of(0..1)]).filled(1, 1, 1));
    fs::write(&written.segments[0], bomb).unwrap();
    let output = run("cat").arg(&dir).exits(1);
    assert_eq!(output.says("--max-batch-bytes").text(), "value-1\n");
}
