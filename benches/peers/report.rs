//! `report` beside `sha256sum` of the same files.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::data::{Data, Shape, USUAL};
use crate::measure::{
    at_most, command, digest, digest_of, heading, median, middle, once, ours, peak_memory, row,
    seconds,
};
use crate::support::files::Scratch;

pub fn beside_sha256sum() {
    heading(&["Data", "Ours", "`sha256sum`", "Times `sha256sum`", "MiB"]);
    measure("One segment of 1 GB", USUAL, "", Some(1.5));
    measure("The same with `--show-keys`", USUAL, "--show-keys", None);
    measure(
        "10,000 partitions",
        Shape::small_partitions(10_000),
        "",
        None,
    );
}

fn measure(name: &str, shape: Shape, flags: &str, target: Option<f64>) {
    let (data, scratch) = (shape.data(), Scratch::empty());
    let out = scratch.beside("report");
    let report = || {
        let _ = fs::remove_dir_all(&out);
        let mut command = ours("report", &data.dir, flags);
        command.arg(&out);
        command
    };
    // This run also fills the page cache.
    let memory = peak_memory(report());
    let written: Value =
        serde_json::from_slice(&fs::read(out.join("report.json")).unwrap()).unwrap();
    assert_eq!(
        written["stats"]["records"],
        data.records * i64::from(shape.partitions)
    );
    let sums = fs::read_to_string(out.join("SHA256SUMS")).unwrap();
    assert_eq!(
        digest_of(sums.lines().map(Vec::from)),
        digest(sha256sum(&data))
    );

    let mut theirs = Vec::new();
    let time = median(|| {
        theirs.push(once(&mut sha256sum(&data)));
        once(&mut report())
    });
    let theirs = middle(theirs);
    row(&[
        name,
        &seconds(time),
        &seconds(theirs),
        &at_most(time / theirs, target),
        &at_most(memory.ceil(), 256.0),
    ]);
}

fn sha256sum(data: &Data) -> Command {
    let script = r"find . -type f -printf '%P\0' | LC_ALL=C sort -z | xargs -0 sha256sum";
    let mut shell = command("sh", ["-c", script]);
    shell.current_dir(&data.dir);
    shell
}
