//! Three replicas that are each damaged in another segment: what mending costs beside `verify`.

use std::fs;
use std::path::{Path, PathBuf};

use crate::data::{Data, Shape, TOPIC, USUAL};
use crate::measure::{self, at_most, command, heading, median, ours, row, seconds};
use crate::support::files::{copy_tree, files_ending, patch};
use crate::support::writer::{CLUSTER_ID, write_meta_properties};

/// A patch rewrites whole segments, so its cost depends on how much of the log one segment is.
const SHAPE: Shape = Shape {
    segments: 40,
    segment_bytes: 25_000_000,
    ..USUAL
};
const TARGET: f64 = 1.5;

pub fn mending() {
    let data = SHAPE.data();
    let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let dirs = [1, 2, 3].map(|broker| damaged_copy(&data, home.path(), broker));
    rustix::fs::sync();
    let out = home.path().join("out");
    let of_all = |subcommand| {
        let mut command = ours(subcommand, &dirs[0], "");
        command.args(&dirs[1..]);
        command
    };
    let salvage = |subcommand| {
        let _ = fs::remove_dir_all(&out);
        let mut command = ours(subcommand, &dirs[0], "");
        command.arg(&out);
        for other in &dirs[1..] {
            command.arg("--replica").arg(other);
        }
        command
    };

    let verify = median(|| measure::finding_damage(of_all("verify")));
    heading(&[
        "Three replicas of 1 GB in 40 segments",
        "Time",
        "Times `verify`",
    ]);
    row(&["`verify`", &seconds(verify), ""]);
    let print = |what, time, target| row(&[what, &seconds(time), &at_most(time / verify, target)]);
    let healthy = measure::digest(ours("cat", &data.dir, ""));
    assert_eq!(measure::digest(of_all("cat")), healthy);
    print("`cat`", measure::time(of_all("cat")), Some(TARGET));

    let copy = median(|| measure::once(&mut salvage("salvage")));
    assert_eq!(measure::digest(ours("cat", &out, "")), healthy);
    print("`salvage --replica`", copy, None);

    let patch = median(|| measure::once(&mut salvage("salvage --patch")));
    measure::once(&mut command("sh", [&out.join("apply"), &dirs[0]]));
    assert_eq!(measure::digest(ours("cat", &dirs[0], "")), healthy);
    print("`salvage --patch --replica`", patch, Some(TARGET));
}

/// A real copy, so that no replica reads another's pages. Its damage lies late, because `salvage`
/// reads the other replicas only as far as their first loss.
fn damaged_copy(data: &Data, home: &Path, broker: i32) -> PathBuf {
    let dir = home.join(format!("broker-{broker}"));
    copy_tree(&data.dir, &dir);
    write_meta_properties(&dir, CLUSTER_ID, broker);
    let segments = files_ending(&dir.join(format!("{TOPIC}-0")), ".log");
    let segment = &segments[segments.len() - 1 - broker as usize];
    patch(segment, SHAPE.segment_bytes as u64 / 2, b"damage");
    dir
}
