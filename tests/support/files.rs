//! Folders to test on, and ways to change them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::ops::Deref;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::writer::{Log, Written, write_log_dir};

/// A path under `testdata/`. Copy it with [`Scratch::copy_of`] before changing anything.
pub fn testdata(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("testdata")
        .join(name)
}

/// A folder that is removed when dropped, alone in a parent of its own.
pub struct Scratch {
    parent: TempDir,
    path: PathBuf,
}

impl Scratch {
    pub fn empty() -> Self {
        let parent = tempfile::tempdir().unwrap();
        let path = parent.path().canonicalize().unwrap().join("data");
        fs::create_dir(&path).unwrap();
        Self { parent, path }
    }

    pub fn copy_of(source: impl AsRef<Path>) -> Self {
        let scratch = Self::empty();
        copy_tree(source.as_ref(), &scratch);
        scratch
    }

    /// A cleanly stopped broker's log directory that holds `log`.
    pub fn with_log(log: &Log) -> (Self, Written) {
        let scratch = Self::empty();
        let written = write_log_dir(&scratch, &[log]).remove(0);
        (scratch, written)
    }

    pub fn with_logs(logs: &[&Log]) -> Self {
        let scratch = Self::empty();
        write_log_dir(&scratch, logs);
        scratch
    }

    /// A path next to this folder that does not exist yet, for an output or a mount point.
    pub fn beside(&self, name: &str) -> PathBuf {
        self.path.with_file_name(name)
    }
}

impl Deref for Scratch {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

impl AsRef<Path> for Scratch {
    fn as_ref(&self) -> &Path {
        self
    }
}

impl AsRef<std::ffi::OsStr> for Scratch {
    fn as_ref(&self) -> &std::ffi::OsStr {
        self.as_os_str()
    }
}

/// Every path below `folder`, sorted, each folder before its contents.
pub fn tree(folder: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for name in names(folder) {
        let path = folder.join(name);
        paths.push(path.clone());
        if path.symlink_metadata().unwrap().is_dir() {
            paths.extend(tree(&path));
        }
    }
    paths.sort();
    paths
}

/// The names in a folder, in the order that it lists them.
pub fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap_or_else(|e| panic!("{}: {e}", folder.display()));
    entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect()
}

/// Every file below `folder` whose name ends with `suffix`, sorted.
pub fn files_ending(folder: &Path, suffix: &str) -> Vec<PathBuf> {
    let mut paths = tree(folder);
    paths.retain(|path| path.is_file() && path.to_string_lossy().ends_with(suffix));
    paths
}

pub fn copy_tree(source: &Path, target: &Path) {
    fs::create_dir_all(target).unwrap();
    for path in tree(source) {
        let copy = target.join(path.strip_prefix(source).unwrap());
        if path.is_dir() {
            fs::create_dir_all(copy).unwrap();
        } else {
            fs::copy(path, copy).unwrap();
        }
    }
}

/// Changes if anything under the folder is added, removed, renamed, written or given a new mode.
pub fn fingerprint(folder: &Path) -> BTreeMap<PathBuf, (i64, i64, u64, u32)> {
    let describe = |path: PathBuf| {
        let stat = path.symlink_metadata().unwrap();
        let crc = match stat.is_file() {
            true => crc32c::crc32c(&fs::read(&path).unwrap()),
            false => 0,
        };
        (path, (stat.ctime(), stat.ctime_nsec(), stat.len(), crc))
    };
    let paths = tree(folder).into_iter().chain([folder.to_owned()]);
    paths.map(describe).collect()
}

/// Overwrites bytes in place.
pub fn patch(path: &Path, position: u64, bytes: &[u8]) {
    let file = File::options().write(true).open(path).unwrap();
    file.write_all_at(bytes, position).unwrap();
}

/// Cuts a file short, or extends it with zeros.
pub fn set_len(path: &Path, length: u64) {
    let file = File::options().write(true).open(path).unwrap();
    file.set_len(length).unwrap();
}

/// `path` with `suffix` added to its name, as in `.log` to `.log.swap`.
pub fn suffixed(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Cuts out of a segment every batch that has these bytes in it.
pub fn remove_batches(segment: &Path, mention: &[u8]) {
    let bytes = fs::read(segment).unwrap();
    let (mut rest, mut kept) = (&bytes[..], Vec::new());
    while !rest.is_empty() {
        let batch;
        let length = u32::from_be_bytes(rest[8..12].try_into().unwrap());
        (batch, rest) = rest.split_at(12 + length as usize);
        if !batch.windows(mention.len()).any(|it| it == mention) {
            kept.extend(batch);
        }
    }
    fs::write(segment, kept).unwrap();
}
