//! Missing offsets and unread files, in all three commands.

use std::fs;
use std::path::Path;

use serde_json::Value;

use super::script::log;
use super::{COMPACT, brief, dir};
use crate::support::files::Scratch;
use crate::support::run::run;

const DELETE: &str = "--config cleanup.policy=delete";
const WHOLE: &str = "a=1 | b=1 c=1 | d=1";

/// [`WHOLE`] without any file of its second segment.
fn without_a_segment() -> Scratch {
    let (dir, written) = Scratch::with_log(&log(WHOLE));
    for ending in ["log", "index", "timeindex"] {
        fs::remove_file(written.segments[1].with_extension(ending)).unwrap();
    }
    dir
}

/// The reports of `history`, `compaction` and `diff` on `dir` alone.
fn reports(dir: &Path, flags: &str, code: i32) -> [Value; 3] {
    [
        run("history")
            .arg(dir)
            .words("--key b")
            .words(flags)
            .report(code),
        run("compaction").arg(dir).words(flags).report(code),
        run("diff").args([dir, dir]).words(flags).report(code),
    ]
}

fn ranges(report: &Value, list: &str) -> String {
    brief(&report["coverage"][list], &["first_offset", "last_offset"])
}

#[test]
fn a_missing_segment_is_lost_or_in_doubt_in_every_report() {
    let dir = without_a_segment();
    for (flags, list, code) in [(DELETE, "lost", 1), ("", "in_doubt", 0)] {
        let reports = reports(&dir, flags, code);
        for report in &reports {
            assert_eq!(ranges(report, list), "1 2", "{report}");
            assert_eq!(report["findings"][0]["code"], "missing-offsets");
        }
        let [history, compaction, _] = reports;
        assert_eq!(history["conclusion"], "inconclusive");
        assert_eq!(compaction["partitions"][0]["verdict"], "unprovable");
    }
}

#[test]
fn records_that_the_earlier_copy_had_are_reported_once() {
    let (before, after) = (dir(WHOLE), without_a_segment());
    for (flags, list, code) in [
        (DELETE, "lost", "record-lost"),
        (COMPACT, "in_doubt", "value-lost"),
    ] {
        let command = run("compaction").arg(&*after).arg("--before").arg(&*before);
        let report = command.words(flags).report(1);
        assert_eq!(brief(&report["findings"], &["code"]), code);
        assert_eq!(ranges(&report, list), "1 2");
    }
}

#[test]
fn the_earlier_copy_settles_a_doubt() {
    let (before, after) = (dir("a=1 | d=0 d=0 | d=1 | z=1"), dir("a=1 _ _ | d=1 | z=1"));
    let command = run("compaction").arg(&*after).arg("--before").arg(&*before);
    let report = command.words(COMPACT).report(0);
    assert_eq!(report["partitions"][0]["verdict"], "ok");
    assert_eq!(report["coverage"]["complete"], true);
}

#[test]
fn an_unread_file_rules_out_an_all_clear() {
    let dir = dir(WHOLE);
    fs::write(dir.join("orders-0/00000000000000000001.log.gpg"), "?").unwrap();
    let reports = reports(&dir, DELETE, 0);
    for report in &reports {
        assert!(brief(&report["coverage"]["unread"], &["path"]).ends_with(".gpg"));
    }
    let [_, compaction, diff] = reports;
    assert_eq!(compaction["partitions"][0]["verdict"], "unprovable");
    assert!(brief(&diff["partitions"], &["message"]).contains("not all was compared"));
}
