//! Each kind of evidence about a gap, and the verdict that every way of reading must draw from it.

use std::fs;

use kafkafs_offline::LogDirs;

use super::*;
use crate::support::files::{set_len, testdata};
use crate::support::mount::{assert_files, errno};
use crate::support::records::{assert_records, offsets};
use crate::support::writer::{Batch, Record};

/// Asserts that every command, the mount and the library give the records of `log` outside
/// `absent`, and that they judge `absent` as `expected` says.
#[track_caller]
fn assert_verdict(dir: &Scratch, log: &Log, absent: RangeInclusive<i64>, expected: Coverage) {
    let mut records = log.records();
    records.retain(|record| !absent.contains(&record.offset));
    let (is_lost, is_explained) = (!expected.lost.is_empty(), expected == Coverage::default());
    let (code, first) = (i32::from(is_lost), *absent.start());

    let cat = |flags: &str| run("cat").arg(dir).words("-t orders --json").words(flags);
    for flags in ["", "--latest", "--isolation read_committed"] {
        let output = cat(flags).exits(code);
        assert_records(&output.records(), &records, flags);
        match is_explained {
            true => output.quiet(),
            false => output.names(first).names(*absent.end()),
        };
    }
    let inside = cat(&format!("-o {}:{}", first + 1, first + 2)).exits(code);
    assert_eq!(inside.text(), "");

    for command in REPORTS {
        let output = on_orders(dir, command);
        let report = output.json();
        assert_eq!(Coverage::of(&report), expected, "{command}");
        assert_eq!(output.code, code, "{command}: {report}");
        if command.starts_with("history") {
            assert_eq!(report["conclusion"] == "no_trace", is_explained, "{report}");
        }
    }
    let strict = on_orders(dir, "verify --strict");
    assert_eq!(strict.code, i32::from(!is_explained), "{}", strict.text());
    #[cfg(feature = "export")]
    assert_eq!(export(dir), (code, is_explained), "export");

    let report = salvage(dir).1.json();
    assert_eq!(Coverage::of(&report), expected, "salvage");
    assert_eq!(ranges(&report["dropped"]), expected.unexplained());
    let text = salvage_text(dir);
    assert_eq!(text.contains("no offsets are lost"), is_explained, "{text}");

    assert_library(dir, &records, &expected.lost);
    if let Some(mount) = run("mount").arg(dir).mounted() {
        let error = if is_lost { libc::EIO } else { libc::ENOENT };
        for offset in absent {
            let read = fs::read(mount.join(format!("orders/0/{offset}")));
            assert_eq!(errno(read), Some(error), "offset {offset} in the mount");
        }
        assert_files(&mount, &records);
    }
}

#[track_caller]
pub fn assert_library(dir: &Path, records: &[Record], lost: &Ranges) {
    let dirs = LogDirs::open(&[dir]).unwrap();
    let (mut got, mut errors) = (Vec::new(), Vec::new());
    for record in dirs.partition("orders", 0).unwrap().records(..) {
        match record {
            Ok(record) => got.push(record.offset()),
            Err(error) => errors.extend(error.lost_offsets().filter(|lost| !lost.is_empty())),
        }
    }
    assert_eq!(got, offsets(records), "the library's records");
    let errors = errors.into_iter().map(|lost| lost.start..=lost.end - 1);
    assert_eq!(&merged(errors.collect()), lost, "the library's errors");
}

/// [`forty`] after a cleaning that found nothing to remove.
fn cleaned() -> Log {
    Log {
        first_dirty_offset: Some(30),
        ..forty()
    }
}

#[test]
fn a_missing_segment_of_a_topic_never_compacted_is_lost() {
    let (dir, written) = broker(&forty(), "delete");
    remove_segment(&written.segments[1]);
    assert_verdict(&dir, &forty(), 10..=19, Coverage::lost(10..=19));
}

#[test]
fn a_segment_cut_between_batches_is_lost() {
    let (dir, written) = broker(&forty(), "delete");
    set_len(&written.segments[1], written.batch_at(15).position);
    remove_all(&written.folder, "index");
    assert_verdict(&dir, &forty(), 15..=19, Coverage::lost(15..=19));
}

#[test]
fn losses_that_touch_are_one_range() {
    let (dir, written) = broker(&forty(), "delete");
    remove_segment(&written.segments[1]);
    written.batch_at(20).corrupt();
    for command in REPORTS {
        let report = on_orders(&dir, command).json();
        assert_eq!(Coverage::of(&report), Coverage::lost(10..=24), "{command}");
    }
}

#[test]
fn a_missing_segment_is_in_doubt_where_the_settings_are_unknown() {
    let (dir, written) = Scratch::with_log(&forty());
    remove_segment(&written.segments[1]);
    assert_verdict(&dir, &forty(), 10..=19, Coverage::in_doubt(10..=19));
}

#[test]
fn compaction_explains_a_gap_that_the_cleaner_has_passed() {
    let mut log = cleaned();
    log.segments.remove(1);
    let (dir, _) = broker(&log, "compact");
    assert_verdict(&dir, &log, 10..=19, Coverage::default());
}

#[test]
fn retention_explains_the_offsets_before_the_first_segment() {
    let mut log = forty();
    log.segments.remove(0);
    let (dir, _) = broker(&log, "delete");
    assert_verdict(&dir, &log, 0..=9, Coverage::default());
}

#[test]
fn a_missing_first_segment_is_in_doubt_if_the_leader_epochs_start_before_it() {
    let (dir, written) = broker(&forty(), "delete");
    remove_segment(&written.segments[0]);
    assert_verdict(&dir, &forty(), 0..=9, Coverage::in_doubt(0..=9));
}

#[test]
fn an_emptied_segment_of_a_compacted_topic_is_lost_if_its_index_names_offsets() {
    let (dir, written) = broker(&cleaned(), "compact");
    set_len(&written.segments[1], 0);
    assert_verdict(&dir, &cleaned(), 10..=19, Coverage::lost(10..=19));
}

#[test]
fn damaged_bytes_are_lost_in_a_compacted_topic_too() {
    let (dir, written) = broker(&cleaned(), "compact");
    written.batch_at(10).corrupt();
    assert_verdict(&dir, &cleaned(), 10..=14, Coverage::lost(10..=14));
}

#[test]
fn a_missing_end_is_lost_after_a_clean_stop() {
    let (dir, written) = Scratch::with_log(&forty());
    remove_segment(&written.segments[3]);
    assert_verdict(&dir, &forty(), 30..=39, Coverage::lost(30..=39));
}

#[test]
fn a_missing_end_is_in_doubt_in_a_copy_of_a_running_broker() {
    let (dir, written) = Scratch::with_log(&forty());
    remove_segment(&written.segments[3]);
    fs::remove_file(dir.join(".kafka_cleanshutdown")).unwrap();
    assert_verdict(&dir, &forty(), 30..=39, Coverage::in_doubt(30..=39));
}

#[test]
fn a_gap_that_a_salvage_report_lists_is_in_doubt() {
    let (dir, written) = broker(&forty(), "delete");
    written.batch_at(10).corrupt();
    let copy = Scratch::copy_of(salvage(&dir).0);
    assert_verdict(&copy, &forty(), 10..=14, Coverage::in_doubt(10..=14));
}

#[test]
fn a_loss_outside_the_question_is_not_reported() {
    let other = Log::new("orders", 1).with(Batch::of(0..3));
    let (dir, written) = broker(&forty(), "delete");
    let topic_id = ORDERS_ID.into();
    Log { topic_id, ..other }.write(&dir.join("orders-1"));
    remove_segment(&written.segments[1]);
    for (flags, expected) in [
        ("-p 0 -o 20", 20..40),
        ("-p 0 -o 0:10", 0..10),
        ("-p 1", 0..3),
    ] {
        let cat = run("cat").arg(&dir).words("-t orders --json").words(flags);
        let records = cat.exits(0).quiet().records();
        assert_eq!(offsets(&records), Vec::from_iter(expected));
    }
    for command in REPORTS {
        let report = on_orders(&dir, &format!("{command} -p 1")).json();
        assert_eq!(Coverage::of(&report), Coverage::default(), "{command}");
    }
}

#[test]
fn a_real_brokers_directories_are_complete() {
    for name in ["broker", "legacy"] {
        for command in ["ls", "groups", "txns"].into_iter().chain(REPORTS) {
            let (command, flags) = command.split_once(' ').unwrap_or((command, ""));
            let dir = testdata(name);
            let output = run(command).arg(dir).words(flags).arg("--json").output();
            let coverage = Coverage::of(&output.json());
            assert_eq!(coverage, Coverage::default(), "{command} on {name}");
        }
    }
}
