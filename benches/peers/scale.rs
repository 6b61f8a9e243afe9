//! A whole broker's disk, and ten times the data.

use std::path::Path;
use std::process::Command;

use crate::data::{Data, Shape, USUAL};
use crate::measure::{
    anonymous_memory, at_most, command, digest, heading, median, middle, once, ours, peak_memory,
    report, row, seconds, time,
};
use crate::mount::mount;
use crate::support::files::Scratch;
use crate::support::mount::MountPoint;

/// A command, what it is given after the directory, and how much longer ten times the data may take.
type Work = (&'static str, &'static str, f64);

/// A lookup should hardly feel the size of the data.
const LOOKUP_GROWTH: f64 = 1.5;

fn compare(small: &Data, large: &Data, works: &[Work]) {
    heading(&[
        "Work",
        "A tenth",
        "All",
        "Times longer",
        "MiB, a tenth",
        "MiB, all",
    ]);
    for &(subcommand, flags, most) in works {
        let run = |data: &Data| ours(subcommand, &data.dir, flags);
        let [(less_memory, less), (memory, more)] =
            [small, large].map(|data| (peak_memory(run(data)), time(run(data))));
        let work = format!("`{}`", [subcommand, flags].join(" ").trim());
        let memory = [format!("{less_memory:.0}"), format!("{memory:.0}")];
        row(&[
            &work,
            &seconds(less),
            &seconds(more),
            &at_most(more / less, most),
            &memory[0],
            &memory[1],
        ]);
    }
}

/// One partition of 1 GB, and of 10 GB.
pub fn growth() {
    let (small, large) = (
        USUAL.data(),
        Shape {
            segments: 10,
            ..USUAL
        }
        .data(),
    );
    compare(
        &small,
        &large,
        &[
            ("verify", "", 10.0),
            ("cat", "--json", 10.0),
            ("ls", "", 10.0),
            ("cat", "-o 4000000 -c 1", LOOKUP_GROWTH),
        ],
    );
}

/// Work on many small files, beside tools that only pass over them.
pub fn small_files() {
    let [few, half, all] = [100, 5000, 10_000].map(|count| Shape::small_partitions(count).data());
    let lookup = |data: &Data| ours("cat", &data.dir, "-t orders -p 0 -o 100 -c 1");
    let mut cat_all = command("find", [&half.dir]);
    cat_all.args(["-type", "f", "-exec", "cat", "{}", "+"]);
    let mut du = command("du", ["-s"]);
    du.arg(&all.dir);
    heading(&["Work", "Ours", "Peer", "Theirs", "Times the peer"]);
    for (work, mut command, name, mut peer, target) in [
        (
            "One record among 10,000 partitions",
            lookup(&all),
            "among 100",
            lookup(&few),
            2.0,
        ),
        (
            "`ls` of 10,000 partitions",
            ours("ls", &all.dir, ""),
            "`du -s`",
            du,
            2.0,
        ),
        (
            "`verify` of 50,000 segments",
            ours("verify", &half.dir, ""),
            "`cat` of every file",
            cat_all,
            1.0,
        ),
    ] {
        // The first run fills the page cache.
        once(&mut command);
        let mut peers = Vec::new();
        let ours = median(|| {
            peers.push(once(&mut peer));
            once(&mut command)
        });
        let theirs = middle(peers);
        row(&[
            work,
            &seconds(ours),
            name,
            &seconds(theirs),
            &at_most(ours / theirs, target),
        ]);
    }
}

/// 1,000 and 10,000 partitions, of ten segments each.
pub fn partitions() {
    let [small, large] = [1000, 10_000].map(|count| Shape::small_partitions(count).data());
    let records = 10_000 * large.records;
    assert_eq!(
        report(ours("verify", &large.dir, ""))["checked"]["records"],
        records
    );
    assert_eq!(digest(ours("cat", &large.dir, "")).0, records);
    compare(
        &small,
        &large,
        &[
            ("ls", "", 10.0),
            ("verify", "", 10.0),
            ("cat", "--json", 10.0),
        ],
    );

    heading(&["On 10,000 partitions", "Result"]);
    let find = time(command("find", [&large.dir]));
    let ready = median(|| once(ours("mount --daemon", &large.dir, "").arg(&*MountPoint::new())));
    let ratio = at_most(ready / find, 1.0);
    row(&[
        "`mount --daemon` is ready",
        &format!(
            "{}; `find` takes {}; ratio {ratio}",
            seconds(ready),
            seconds(find)
        ),
    ]);
    let mounted = mount(&large);
    let walk = once(&mut command("find", [&*mounted as &Path]));
    let memory = anonymous_memory(mounted.pid());
    row(&[
        "`find` through the mount",
        &format!("{}; {memory:.0} MiB", seconds(walk)),
    ]);
    drop(mounted);

    let scratch = Scratch::empty();
    let with_path = |subcommand, last: &Path| -> Command {
        let mut command = ours(subcommand, &large.dir, "");
        command.arg(last);
        command
    };
    for (work, mut command) in [
        ("`groups`", ours("groups", &large.dir, "")),
        ("`txns`", ours("txns", &large.dir, "")),
        (
            "`history`",
            ours("history", &large.dir, "--key order-0000007"),
        ),
        ("`compaction`", ours("compaction", &large.dir, "-t orders")),
        ("`diff`", with_path("diff", &large.dir)),
        (
            "`salvage`",
            with_path("salvage", &scratch.beside("salvaged")),
        ),
        ("`export`", with_path("export", &scratch.beside("exported"))),
    ] {
        row(&[work, &seconds(once(&mut command))]);
    }
}
