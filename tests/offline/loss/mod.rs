//! Absent offsets are explained, in doubt or lost, and every command gives the same verdict.

mod evidence;
mod faults;
mod gaps;
mod properties;
mod salvage;
mod unread;

use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::internals::records::{ORDERS, ORDERS_ID, metadata_log, partition, topic, topic_config};
use crate::support::files::{Scratch, files_ending};
use crate::support::run::{Output, run};
use crate::support::writer::{Log, Written, write_log_dir};

type Ranges = Vec<RangeInclusive<i64>>;

/// A report's `coverage`, where only `orders-0` has anything amiss.
#[derive(Debug, Default, PartialEq)]
struct Coverage {
    lost: Ranges,
    in_doubt: Ranges,
    unread: Vec<PathBuf>,
}

impl Coverage {
    #[track_caller]
    fn of(report: &Value) -> Self {
        let json = &report["coverage"];
        let unread = json["unread"].as_array().expect("coverage.unread");
        assert!(unread.iter().all(|file| file["reason"].is_string()));
        let path = |file: &Value| file["path"].as_str().unwrap().into();
        let coverage = Self {
            lost: ranges(&json["lost"]),
            in_doubt: ranges(&json["in_doubt"]),
            unread: unread.iter().map(path).collect(),
        };
        assert_eq!(json["complete"], coverage == Self::default(), "{json}");
        coverage
    }

    fn lost(range: RangeInclusive<i64>) -> Self {
        Self {
            lost: vec![range],
            ..Self::default()
        }
    }

    fn in_doubt(range: RangeInclusive<i64>) -> Self {
        Self {
            in_doubt: vec![range],
            ..Self::default()
        }
    }

    /// The offsets that are lost or in doubt.
    fn unexplained(&self) -> Ranges {
        merged([&self.lost[..], &self.in_doubt].concat())
    }
}

#[track_caller]
fn ranges(list: &Value) -> Ranges {
    let range = |item: &Value| {
        assert!(
            item["topic"] == "orders" && item["partition"] == 0,
            "{item}"
        );
        item["first_offset"].as_i64().unwrap()..=item["last_offset"].as_i64().unwrap()
    };
    list.as_array().unwrap().iter().map(range).collect()
}

/// Sorts ranges, and joins those that touch.
fn merged(mut ranges: Ranges) -> Ranges {
    ranges.sort_by_key(|range| *range.start());
    ranges.dedup_by(|next, kept| {
        let touches = *next.start() <= kept.end().saturating_add(1);
        if touches {
            *kept = *kept.start()..=*kept.end().max(next.end());
        }
        touches
    });
    ranges
}

fn covers(ranges: &Ranges, offset: i64) -> bool {
    ranges.iter().any(|range| range.contains(&offset))
}

/// Offsets 0 to 39, in four segments of two batches.
fn forty() -> Log {
    Log::new("orders", 0).filled(4, 2, 5)
}

/// A cleanly stopped broker whose metadata log shows that `orders` always had this `cleanup.policy`.
fn broker(log: &Log, policy: &str) -> (Scratch, Written) {
    let log = Log {
        topic_id: ORDERS_ID.into(),
        ..log.clone()
    };
    let metadata = metadata_log(&[
        topic("orders", ORDERS),
        topic_config("orders", "cleanup.policy", policy),
        partition(ORDERS, 1),
    ]);
    let dir = Scratch::empty();
    let written = write_log_dir(&dir, &[&log, &metadata]).remove(0);
    (dir, written)
}

/// Removes a segment's `.log` file and its indexes.
fn remove_segment(log: &Path) {
    for extension in ["log", "index", "timeindex", "txnindex"] {
        let path = log.with_extension(extension);
        if path.exists() {
            fs::remove_file(path).unwrap();
        }
    }
}

fn remove_all(folder: &Path, suffix: &str) {
    for path in files_ending(folder, suffix) {
        fs::remove_file(path).unwrap();
    }
}

/// The commands that read all of `orders` and print a report.
const REPORTS: [&str; 3] = ["verify", "history --key absent", "compaction"];

/// Runs a command, given with its flags, on the topic `orders`.
fn on_orders(dir: &Path, command: &str) -> Output {
    let (name, flags) = command.split_once(' ').unwrap_or((command, ""));
    run(name)
        .arg(dir)
        .words(flags)
        .words("-t orders --json")
        .output()
}

/// Exports `orders`, and returns the exit status and the footer's `complete`.
#[cfg(feature = "export")]
fn export(dir: &Scratch) -> (i32, bool) {
    use crate::export::{file_of, footer};

    let out = dir.beside("export");
    let output = run("export").arg(dir).arg(&out).words("-t orders").output();
    let complete = footer(&file_of(&out, "orders", 0))["complete"].as_bool();
    (output.code, complete.unwrap())
}

/// Salvages the whole directory, and returns the copy and the run, whose stdout is the report.
fn salvage(dir: &Scratch) -> (PathBuf, Output) {
    let out = tempfile::tempdir_in(dir.parent().unwrap()).unwrap().keep();
    let output = run("salvage").arg(dir).arg(&out).arg("--json").output();
    assert!(output.code < 2, "{}", output.stderr);
    (out, output)
}

/// What `salvage` tells a person, on both streams.
fn salvage_text(dir: &Scratch) -> String {
    let out = dir.beside("salvaged");
    let output = run("salvage").arg(dir).arg(out).output();
    format!("{}{}", output.text(), output.stderr)
}
