//! A storage in memory, in which a test can make a read fail.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use twox_hash::XxHash3_128;

use super::interface::{Bytes, Content, Entry, EntryKind, FileId, Stat, Storage};
use super::location::Location;

#[derive(Default)]
pub struct Memory {
    /// `None` is a file that cannot be opened.
    files: BTreeMap<PathBuf, Option<File>>,
}

#[derive(Clone)]
struct File {
    bytes: Vec<u8>,
    has_bad_sector: bool,
}

impl Memory {
    pub fn write(&mut self, path: &str, bytes: impl Into<Vec<u8>>) {
        let (bytes, has_bad_sector) = (bytes.into(), false);
        let file = File {
            bytes,
            has_bad_sector,
        };
        self.files.insert(path.into(), Some(file));
    }

    #[cfg(test)]
    pub fn fail_open(&mut self, path: &str) {
        self.files.insert(path.into(), None);
    }

    #[cfg(test)]
    pub fn fail_read(&mut self, path: &str, bytes: std::ops::Range<usize>) {
        if let Some(Some(file)) = self.files.get_mut(Path::new(path)) {
            file.bytes[bytes].fill(0);
            file.has_bad_sector = true;
        }
    }

    pub fn at(self, path: &str) -> Location {
        Location::new(Arc::new(self), path)
    }
}

impl Storage for Memory {
    fn list(&self, folder: &Path) -> io::Result<Vec<Entry>> {
        let below = self
            .files
            .keys()
            .filter_map(|path| path.strip_prefix(folder).ok());
        let mut names: Vec<_> = below.filter_map(|path| path.iter().next()).collect();
        names.dedup();
        let entries = names.into_iter().map(|name| {
            let kind = self.stat(&folder.join(name))?.kind;
            Ok(Entry::new(name.to_owned(), kind, false))
        });
        entries.collect()
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        let (kind, file) = match self.files.get(path) {
            Some(file) => (EntryKind::File, file.as_ref()),
            None if self.files.keys().any(|file| file.starts_with(path)) => {
                (EntryKind::Folder, None)
            }
            None => return Err(io::ErrorKind::NotFound.into()),
        };
        let hash = XxHash3_128::oneshot(path.as_os_str().as_encoded_bytes());
        Ok(Stat {
            kind,
            id: FileId([hash as u64, 0, 0]),
            size: file.map_or(0, |file| file.bytes.len() as u64),
            modified: None,
        })
    }

    fn bytes(&self, path: &Path, _as_of: Option<&Stat>) -> io::Result<Bytes> {
        let file = self.files.get(path).ok_or(io::ErrorKind::NotFound)?;
        Ok(Bytes::new(
            file.clone().ok_or(io::ErrorKind::PermissionDenied)?,
        ))
    }
}

impl Content for File {
    fn as_slice(&self) -> &[u8] {
        &self.bytes
    }

    fn has_faulted(&self) -> bool {
        self.has_bad_sector
    }
}
