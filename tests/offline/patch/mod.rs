//! `salvage --patch`. `tests/kafka/patch.rs` starts real brokers on its result.

mod faults;
mod scripts;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::files::Scratch;
use crate::support::run::{Run, run};
use crate::support::writer::Log;

/// Three segments of six batches of five records: offsets 0 to 89.
fn orders() -> Log {
    Log {
        index_interval: 100,
        ..Log::new("orders", 0).filled(3, 6, 5)
    }
}

fn make_patch(dir: &Scratch) -> Run {
    let _ = fs::remove_dir_all(dir.beside("patch"));
    run("salvage")
        .arg(dir)
        .arg(dir.beside("patch"))
        .arg("--patch")
}

fn script(name: &str, dir: &Scratch) -> Run {
    let script = dir.beside("patch").join(name);
    Run::of(Command::new("/bin/sh")).arg(script).arg(dir)
}

/// A file's owner, group, mode, time and checksum. A folder has only the first three.
type Facts = (u32, u32, u32, Option<(i64, i64, u32)>);

fn state(dir: &Path) -> BTreeMap<PathBuf, Facts> {
    let entries = walkdir::WalkDir::new(dir).min_depth(1).into_iter();
    let facts = entries.map(Result::unwrap).map(|entry| {
        let (path, stat) = (entry.path(), entry.path().symlink_metadata().unwrap());
        let crc = || crc32c::crc32c(&fs::read(path).unwrap());
        let file = stat
            .is_file()
            .then(|| (stat.mtime(), stat.mtime_nsec(), crc()));
        let name = path.strip_prefix(dir).unwrap().to_owned();
        (name, (stat.uid(), stat.gid(), stat.mode(), file))
    });
    facts.collect()
}
