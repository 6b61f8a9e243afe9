//! The SHA-256 of every file of the sources, as it lies on disk: an archive or a compressed segment is
//! one file, and is not unpacked.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Write};
use std::mem;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use indicatif::ProgressBar;
use serde::{Serialize, Serializer};
use sha2::{Digest, Sha256};

use crate::storage::{EntryKind, FileId, Location, archive, open_local};
use crate::util::pool::map_all;

#[derive(Serialize)]
pub(super) struct Checksums {
    /// The deepest folder that holds all sources. Paths start from it, so `sha256sum -c` runs there.
    #[serde(serialize_with = "lossy")]
    pub folder: PathBuf,
    /// Of the file `SHA256SUMS`, so that a printed page pins every file.
    #[serde(serialize_with = "in_hex")]
    pub sha256_of_list: [u8; 32],
    /// In order of path.
    pub files: Vec<HashedFile>,
    pub not_hashed: Vec<NotHashed>,
    /// The files that were written to or removed while the report was made.
    pub changed: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct HashedFile {
    #[serde(serialize_with = "lossy")]
    pub path: Box<Path>,
    pub size_bytes: u64,
    #[serde(serialize_with = "in_hex")]
    pub sha256: [u8; 32],
}

#[derive(Serialize)]
pub(super) struct NotHashed {
    pub path: String,
    pub reason: String,
}

impl Checksums {
    pub fn of(sources: &[PathBuf], progress: &ProgressBar) -> Self {
        let sources = sources.iter().map(|path| archive::outermost(path));
        let sources = Vec::from_iter(sources.map(|path| Location::local(path).real()));
        let mut sums = Self {
            folder: common_folder(&sources),
            sha256_of_list: [0; 32],
            files: Vec::new(),
            not_hashed: Vec::new(),
            changed: Vec::new(),
        };
        for source in &sources {
            match source.is_file() {
                true => sums.add_file(source),
                false => sums.add_folder(source, &mut Vec::new(), &mut HashSet::new()),
            }
        }
        sums.files
            .sort_unstable_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
        sums.files
            .dedup_by(|a, b| a.path.as_os_str() == b.path.as_os_str());
        sums.hash_files(progress);
        let mut list = Sha256::new();
        sums.files.iter().for_each(|file| list.update(file.line()));
        sums.sha256_of_list = list.finalize().into();
        sums
    }

    fn relative<'p>(&self, path: &'p Path) -> &'p Path {
        path.strip_prefix(&self.folder).unwrap_or(path)
    }

    fn add_file(&mut self, file: &Path) {
        self.files.push(HashedFile {
            path: self.relative(file).into(),
            size_bytes: 0,
            sha256: [0; 32],
        });
    }

    /// Follows links, as the audits do, but not to a folder `above`, nor twice to one that is `linked`.
    fn add_folder(
        &mut self,
        folder: &Location,
        above: &mut Vec<Option<FileId>>,
        linked: &mut HashSet<Option<FileId>>,
    ) {
        let entries = match folder.list() {
            Ok(entries) => entries,
            Err(error) => {
                return self
                    .not_hashed
                    .push(NotHashed::new(self.relative(folder), &error));
            }
        };
        above.push(folder.id());
        for entry in entries {
            let path = folder.join(&entry.name);
            if entry.kind != EntryKind::Folder {
                self.add_file(&path);
            } else if !above.contains(&path.id()) && (!entry.is_link || linked.insert(path.id())) {
                self.add_folder(&path, above, linked);
            }
        }
        above.pop();
    }

    fn hash_files(&mut self, progress: &ProgressBar) {
        let folder = &self.folder;
        if !progress.is_hidden() {
            let size = |file: &HashedFile| {
                Location::local(folder.join(&file.path))
                    .stat()
                    .map_or(0, |it| it.size)
            };
            progress.set_length(self.files.iter().map(size).sum());
        }
        let hashes = map_all(&self.files, |file| hash(&folder.join(&file.path), progress));
        for (mut file, hash) in mem::take(&mut self.files).into_iter().zip(hashes) {
            match hash {
                Ok(hash) => {
                    (file.size_bytes, file.sha256) = hash;
                    self.files.push(file);
                }
                Err(error) => self.not_hashed.push(NotHashed::new(&file.path, &error)),
            }
        }
        self.not_hashed.sort_by(|a, b| a.path.cmp(&b.path));
    }

    /// A checksum says nothing of the bytes that were audited if the file has changed meanwhile.
    pub fn note_changes_since(&mut self, start: SystemTime) {
        let has_changed = |file: &HashedFile| {
            let Ok(stat) = Location::local(self.folder.join(&file.path)).stat() else {
                return true;
            };
            // A time in the future comes from another machine's clock.
            let is_recent = |time| (start..=SystemTime::now()).contains(&time);
            stat.size != file.size_bytes || stat.modified.is_some_and(is_recent)
        };
        let files = self.files.iter().zip(map_all(&self.files, has_changed));
        self.changed = files
            .filter(|&(_, has_changed)| has_changed)
            .map(|(file, _)| file.path.display().to_string())
            .collect();
    }

    pub fn size_bytes(&self) -> u64 {
        self.files.iter().map(|file| file.size_bytes).sum()
    }

    /// Writes what `sha256sum` would.
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        self.files
            .iter()
            .try_for_each(|file| out.write_all(&file.line()))
    }
}

/// The size and the SHA-256 of a file.
fn hash(path: &Path, progress: &ProgressBar) -> io::Result<(u64, [u8; 32])> {
    let mut file = BufReader::with_capacity(64 << 10, open_local(path)?);
    let (mut size, mut hasher) = (0, Sha256::new());
    while let bytes @ [_, ..] = file.fill_buf()? {
        let read = bytes.len();
        hasher.update(bytes);
        file.consume(read);
        size += read as u64;
        progress.inc(read as u64);
    }
    Ok((size, hasher.finalize().into()))
}

impl HashedFile {
    /// A line starts with a backslash if its name has escapes.
    fn line(&self) -> Vec<u8> {
        let name = match self.path.as_os_str().as_bytes() {
            // `sha256sum` would read its standard input.
            b"-" => b"./-",
            name => name,
        };
        let mut escaped = Vec::with_capacity(name.len());
        for &byte in name {
            match byte {
                b'\\' | b'\n' | b'\r' => escaped.extend(byte.escape_ascii()),
                _ => escaped.push(byte),
            }
        }
        let mark: &[u8] = if escaped == name { b"" } else { b"\\" };
        [
            mark,
            hex::encode(self.sha256).as_bytes(),
            b"  ",
            &escaped,
            b"\n",
        ]
        .concat()
    }
}

impl NotHashed {
    fn new(path: &Path, error: &io::Error) -> Self {
        Self {
            path: path.display().to_string(),
            reason: error.to_string(),
        }
    }
}

fn common_folder(sources: &[Location]) -> PathBuf {
    let holds_all = |folder: &&Path| sources.iter().all(|it| it.starts_with(folder));
    let mut above_first = sources
        .first()
        .into_iter()
        .flat_map(|first| first.ancestors().skip(first.is_file().into()));
    above_first
        .find(holds_all)
        .map(Path::to_owned)
        .unwrap_or_default()
}

fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}

fn in_hex<S: Serializer>(sum: &[u8; 32], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&hex::encode(sum))
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_file_that_is_written_or_removed_after_the_start_is_noted() {
        let folder = tempfile::tempdir().unwrap();
        let (start, minute) = (SystemTime::now(), Duration::from_secs(60));
        let write = |name: &str, content: &str, time| {
            let mut file = File::create(folder.path().join(name)).unwrap();
            file.write_all(content.as_bytes()).unwrap();
            file.set_modified(time).unwrap();
        };
        for name in ["grown", "removed", "rewritten", "untouched"] {
            write(name, "abc", start - minute);
        }
        write("from-a-fast-clock", "abc", start + 60 * minute);
        let mut sums = Checksums::of(&[folder.path().to_owned()], &ProgressBar::hidden());
        write("grown", "abcd", start - minute);
        write("rewritten", "xyz", SystemTime::now());
        fs::remove_file(folder.path().join("removed")).unwrap();
        sums.note_changes_since(start);
        assert_eq!(sums.changed, ["grown", "removed", "rewritten"]);
    }
}
