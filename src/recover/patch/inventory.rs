//! The names, sizes and times of a log directory's files, by which a change to it is noticed.
//!
//! `check_other_files` in `script.sh` makes the same list.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};

use super::cksum::Cksum;
use crate::storage::{EntryKind, Location, Stat};

/// A broker makes and removes the first, and only root may list the second.
const IGNORED: [&str; 2] = [".lock", "lost+found"];

pub(super) struct Inventory {
    taken: SystemTime,
    /// The files in the directory and in its folders, sorted.
    files: Vec<(PathBuf, Stat)>,
}

impl Inventory {
    pub fn take(dir: &Location) -> Result<Self> {
        let (taken, mut files) = (SystemTime::now(), Vec::new());
        let names = |folder: &Location| {
            let names = folder.list()?.into_iter().map(|entry| entry.name);
            std::io::Result::Ok(names.filter(|name| !IGNORED.iter().any(|it| name == it)))
        };
        let mut add = |path: PathBuf| {
            let stat = dir.join(&path).stat().ok();
            files.extend(
                stat.filter(|it| it.kind == EntryKind::File)
                    .map(|it| (path, it)),
            );
        };
        for name in names(dir).with_context(|| dir.display().to_string())? {
            for inner in names(&dir.join(&name)).into_iter().flatten() {
                add(Path::new(&name).join(inner));
            }
            add(name.into());
        }
        files.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(Self { taken, files })
    }

    pub fn is_same_as(&self, earlier: &Self) -> bool {
        self.files == earlier.files
    }

    /// A file that is newer than this has been written since, whatever clock wrote the others.
    pub fn time(&self) -> SystemTime {
        let times = self.files.iter().filter_map(|(_, stat)| stat.modified);
        times.fold(self.taken, SystemTime::max)
    }

    /// The checksum of a line for each file that is not, and is not in, one of `listed`.
    pub fn digest_without<'a>(&self, listed: impl Iterator<Item = &'a PathBuf>) -> Cksum {
        let listed = HashSet::<String>::from_iter(listed.map(|path| masked(path)));
        let lines = self.files.iter().filter_map(|(path, stat)| {
            let name = masked(path);
            let is_listed = listed.contains(&name) || listed.contains(name.split('/').next()?);
            (!is_listed).then(|| format!("{name} {}\n", stat.size))
        });
        let mut lines = Vec::from_iter(lines);
        lines.sort_unstable();
        Cksum::of(lines.concat().as_bytes())
    }
}

/// `ls` has no portable way to print every name, so both sides put `?` for each unusual byte.
fn masked(path: &Path) -> String {
    let mask = |&byte: &u8| if is_plain(byte) { byte.into() } else { '?' };
    path.as_os_str().as_bytes().iter().map(mask).collect()
}

/// Whether a byte of a path means nothing to a shell or a terminal.
pub(super) fn is_plain(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"._/@+-".contains(&byte)
}
