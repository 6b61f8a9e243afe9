//! One segment of 1 GB, beside `cat`.

use std::process::Command;

use crate::data::{Data, KEYS, NEEDLE, Shape, USUAL, value};
use crate::measure::{
    at_most, command, digest, digest_of, evict, heading, median, middle, once, ours, report, row,
    seconds,
};
use crate::support::writer::Codec;

const COMPACT: &str = "-t orders --config cleanup.policy=compact";

fn cat(data: &Data) -> Command {
    command("cat", [data.first_segment()])
}

/// Takes turns with `cat`, so that both see the machine in the same state.
pub fn beside_cat(data: &Data, mut command: Command, prepare: impl Fn()) -> (f64, f64) {
    let mut cats = Vec::new();
    let ours = median(|| {
        prepare();
        cats.push(once(&mut cat(data)));
        prepare();
        once(&mut command)
    });
    (ours, middle(cats))
}

fn print(work: &str, (ours, cat): (f64, f64), target: impl Into<Option<f64>>) {
    row(&[
        work,
        &seconds(ours),
        &seconds(cat),
        &at_most(ours / cat, target),
    ]);
}

/// Holds our answers against the generator's, which also fills the page cache.
fn check(data: &Data) {
    let needles = (0..data.records).step_by(1000).map(value);
    assert_eq!(
        digest(ours("cat", &data.dir, &format!("--grep {NEEDLE}"))),
        digest_of(needles)
    );
    assert_eq!(
        report(ours("verify", &data.dir, ""))["checked"]["records"],
        data.records
    );
}

pub fn usual() {
    let data = USUAL.data();
    check(&data);
    assert_eq!(
        digest(ours("cat", &data.dir, "")),
        digest_of((0..data.records).map(value))
    );
    assert_eq!(digest(ours("cat", &data.dir, "--json")).0, data.records);
    assert_eq!(
        report(ours("compaction", &data.dir, COMPACT))["partitions"][0]["keys"],
        KEYS
    );

    heading(&["Work", "Ours", "`cat`", "Times `cat`"]);
    let (dir, file) = (&data.dir, &data.first_segment());
    for (work, command, target) in [
        (
            "`verify --quick`",
            ours("verify", dir, "--quick"),
            Some(1.2),
        ),
        ("`verify`", ours("verify", dir, ""), Some(1.1)),
        ("`cat`", ours("cat", dir, ""), None),
        (
            "`cat --grep`",
            ours("cat", dir, &format!("--grep {NEEDLE}")),
            Some(1.5),
        ),
        ("`cat --json`", ours("cat", dir, "--json"), Some(4.0)),
        (
            "`dump --print-data-log`",
            ours("dump --files", file, "--print-data-log"),
            Some(10.0),
        ),
        (
            "`compaction`, a million keys",
            ours("compaction", dir, COMPACT),
            Some(10.0),
        ),
    ] {
        print(work, beside_cat(&data, command, || {}), target);
    }
}

pub fn cold() {
    let data = USUAL.data();
    heading(&["Work, cold cache", "Ours", "`cat`", "Times `cat`"]);
    for (subcommand, flags) in [("verify", "--quick"), ("verify", ""), ("cat", "--json")] {
        let times = beside_cat(&data, ours(subcommand, &data.dir, flags), || {
            evict(&data.partition())
        });
        print(
            &format!("`{}`", [subcommand, flags].join(" ").trim()),
            times,
            None,
        );
    }
}

pub fn codecs() {
    heading(&["Work", "Ours", "`cat`", "Times `cat`"]);
    for (name, shape, target) in [
        (
            "lz4",
            Shape {
                codec: Codec::Lz4,
                ..USUAL
            },
            Some(5.5),
        ),
        (
            "snappy",
            Shape {
                codec: Codec::Snappy,
                ..USUAL
            },
            None,
        ),
        (
            "zstd",
            Shape {
                codec: Codec::Zstd,
                ..USUAL
            },
            None,
        ),
        (
            "gzip",
            Shape {
                codec: Codec::Gzip,
                ..USUAL
            },
            None,
        ),
        (
            "one record a batch",
            Shape {
                batch_records: 1,
                ..USUAL
            },
            None,
        ),
    ] {
        let data = shape.data();
        check(&data);
        let name = format!("{name}, {:.1} million records", data.records as f64 / 1e6);
        for (flags, target) in [("--quick", None), ("", target)] {
            let work = format!("`{}`, {name}", ["verify", flags].join(" ").trim());
            print(
                &work,
                beside_cat(&data, ours("verify", &data.dir, flags), || {}),
                target,
            );
        }
    }
}
