//! A file that may hold records and was not read is named by every command.

use std::fs;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::*;
use crate::support::files::suffixed;

/// Asserts that every command names `files`, and that none claims to have seen everything.
#[track_caller]
fn assert_unread(dir: &Scratch, files: &[PathBuf]) {
    let cat = on_orders(dir, "cat");
    for file in files {
        cat.says(file.file_name().unwrap().to_str().unwrap());
    }
    for command in ["ls"].into_iter().chain(REPORTS) {
        let report = on_orders(dir, command).json();
        assert_eq!(Coverage::of(&report).unread, files, "{command}");
        assert_ne!(report["conclusion"], "no_trace");
    }
    assert_eq!(on_orders(dir, "verify --strict").code, 1);
    #[cfg(feature = "export")]
    assert!(!export(dir).1, "the export's footer says complete");

    let report = salvage(dir).1.json();
    assert_eq!(Coverage::of(&report).unread, files, "salvage");
    assert_eq!(report["incomplete"], true);
    let text = salvage_text(dir);
    assert!(!text.contains("no offsets are lost"), "{text}");
}

#[test]
fn closed_segments_packed_under_an_unknown_ending() {
    let (dir, written) = broker(&forty(), "delete");
    let gzip = |path: &PathBuf| {
        let packed = suffixed(path, ".packed");
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&fs::read(path).unwrap()).unwrap();
        fs::write(&packed, encoder.finish().unwrap()).unwrap();
        remove_segment(path);
        packed
    };
    assert_unread(
        &dir,
        &Vec::from_iter(written.segments[..3].iter().map(gzip)),
    );
}

#[test]
fn a_renamed_segment_of_a_compacted_topic() {
    let log = Log {
        first_dirty_offset: Some(30),
        ..forty()
    };
    let (dir, written) = broker(&log, "compact");
    let renamed = suffixed(&written.segments[1], ".bak");
    fs::rename(&written.segments[1], &renamed).unwrap();
    assert_unread(&dir, &[renamed]);
}

#[test]
fn an_encrypted_file_beside_a_whole_log_is_only_a_warning() {
    let (dir, written) = broker(&forty(), "delete");
    let encrypted = suffixed(&written.segments[1], ".gpg");
    fs::write(&encrypted, [0xa7; 300]).unwrap();
    assert_unread(&dir, &[encrypted]);
    let (cat, verify) = (on_orders(&dir, "cat"), on_orders(&dir, "verify"));
    assert_eq!((cat.code, verify.code), (0, 0));
    assert_eq!(cat.records(), forty().records());
}

#[test]
fn a_file_in_another_topic_is_not_named() {
    let dir = Scratch::with_logs(&[&forty(), &Log::new("carts", 0)]);
    fs::write(dir.join(format!("carts-0/{:020}.log.gpg", 0)), [0xa7; 300]).unwrap();
    on_orders(&dir, "cat").quiet();
    for command in ["ls"].into_iter().chain(REPORTS) {
        let report = on_orders(&dir, command).json();
        assert_eq!(Coverage::of(&report), Coverage::default(), "{command}");
    }
}
