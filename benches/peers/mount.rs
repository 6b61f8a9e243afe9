//! The mount, beside the same files on tmpfs.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use crate::data::{Data, NEEDLE, Shape, TOPIC, USUAL, value};
use crate::measure::{
    anonymous_memory, at_most, command, digest, heading, median, middle, once, ours, row, seconds,
    time,
};
use crate::support::mount::Mount;
use crate::support::run::Run;

/// The bytes that a record takes in the usual batches, rounded up.
const RECORD_BYTES: usize = 224;

pub fn mount(data: &Data) -> Mount {
    Run::of(ours("mount", &data.dir, ""))
        .mounted()
        .expect("the benchmark needs FUSE")
}

fn with_copy_on_tmpfs(records: usize) -> (Data, tempfile::TempDir) {
    let data = Shape {
        segment_bytes: records * RECORD_BYTES,
        ..USUAL
    }
    .data();
    let copy = tempfile::tempdir_in("/dev/shm").unwrap();
    let folder = copy.path().join(TOPIC).join("0");
    fs::create_dir_all(&folder).unwrap();
    (0..data.records)
        .for_each(|offset| fs::write(folder.join(offset.to_string()), value(offset)).unwrap());
    (data, copy)
}

fn within(root: &Path, program: &str, args: &[&str]) -> Command {
    let mut command = command(program, args);
    command.current_dir(root);
    command
}

fn print(work: &str, ours: f64, tmpfs: f64, target: impl Into<Option<f64>>) {
    row(&[
        work,
        &seconds(ours),
        &seconds(tmpfs),
        &at_most(ours / tmpfs, target),
    ]);
}

pub fn beside_tmpfs() {
    heading(&["Work", "Mount", "tmpfs", "Times tmpfs"]);
    let (data, copy) = with_copy_on_tmpfs(100_000);
    // With its output on /dev/null, grep skips the rest of a file that matches, but no file.
    let grep = |root: &Path| within(root, "grep", &["-rl", NEEDLE, "."]);
    let sorted = |root: &Path| {
        digest(within(
            root,
            "sh",
            &["-c", "grep -r \"$0\" . | sort", NEEDLE],
        ))
    };
    assert_eq!(sorted(&mount(&data)), sorted(copy.path()));
    let mut second_passes = Vec::new();
    let first_pass = median(|| {
        let mount = mount(&data);
        let first = once(&mut grep(&mount));
        second_passes.push(once(&mut grep(&mount)));
        first
    });
    let tmpfs = time(grep(copy.path()));
    print(
        "`grep -r` over 100,000 records, first pass",
        first_pass,
        tmpfs,
        3.0,
    );
    print("second pass", middle(second_passes), tmpfs, 1.5);

    listing(
        "`ls -U` of those, fresh mount",
        &data,
        copy.path(),
        Some(2.5),
    );
    let (data, copy) = with_copy_on_tmpfs(1_000_000);
    listing("`ls -U` of a million", &data, copy.path(), None);
}

fn listing(work: &str, data: &Data, copy: &Path, target: Option<f64>) {
    let list = |root: &Path| within(root, "ls", &["-U", "orders/0"]);
    assert_eq!(digest(list(&mount(data))).0, digest(list(copy)).0);
    let listing = median(|| once(&mut list(&mount(data))));
    print(work, listing, time(list(copy)), target);
}

/// Reads ten million files through one mount, and watches its memory.
pub fn endurance() {
    const FILES: i64 = 10_000_000;
    const STRIDE: i64 = 10_000;
    let data = Shape {
        segments: 10,
        ..USUAL
    }
    .data();
    let (mount, next, started) = (mount(&data), AtomicI64::new(0), Instant::now());
    let folder = mount.join(TOPIC).join("0");
    let read = || {
        while let first @ ..FILES = next.fetch_add(STRIDE, Ordering::Relaxed) {
            for offset in first..first + STRIDE {
                assert!(fs::read(folder.join(offset.to_string())).unwrap() == value(offset));
            }
        }
    };
    let mut peak = 0.0;
    std::thread::scope(|scope| {
        let readers = [(); 4].map(|()| scope.spawn(read));
        while !readers.iter().all(|reader| reader.is_finished()) {
            peak = anonymous_memory(mount.pid()).max(peak);
            std::thread::sleep(Duration::from_millis(100));
        }
    });
    heading(&["Work", "Time", "Peak anonymous memory, MiB"]);
    let elapsed = seconds(started.elapsed().as_secs_f64());
    row(&[
        "ten million files read by name and compared, four readers",
        &elapsed,
        &at_most(peak, 256.0),
    ]);
}
