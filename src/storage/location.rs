//! A path together with the storage that it is in.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use super::interface::{Bytes, Entry, EntryKind, FileId, Stat, Storage};
use super::local::Local;

/// Far above the checkpoints of a broker with 100,000 partitions.
const SMALL_FILE: usize = 64 << 20;

/// A file or folder of the source. It derefs to its path, which is for names and messages.
#[derive(Clone)]
pub struct Location {
    storage: Arc<dyn Storage>,
    path: PathBuf,
}

impl Location {
    pub fn new(storage: Arc<dyn Storage>, path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self { storage, path }
    }

    /// A path in this machine's file system.
    pub fn local(path: impl Into<PathBuf>) -> Self {
        Self::new(Arc::new(Local), path)
    }

    /// Another path in the same storage.
    pub fn at(&self, path: impl Into<PathBuf>) -> Self {
        Self::new(Arc::clone(&self.storage), path)
    }

    pub fn join(&self, name: impl AsRef<Path>) -> Self {
        self.at(self.path.join(name))
    }

    pub fn real(&self) -> Self {
        self.at(self.storage.real_path(&self.path))
    }

    pub fn list(&self) -> io::Result<Vec<Entry>> {
        self.storage.list(&self.path)
    }

    pub fn stat(&self) -> io::Result<Stat> {
        self.storage.stat(&self.path)
    }

    pub fn id(&self) -> Option<FileId> {
        self.stat().ok().map(|stat| stat.id)
    }

    pub fn is_file(&self) -> bool {
        self.stat().is_ok_and(|stat| stat.kind == EntryKind::File)
    }

    pub fn bytes(&self) -> io::Result<Bytes> {
        self.storage.bytes(&self.path, None)
    }

    /// The file as it was at `stat`, or an error if another has replaced it.
    pub fn bytes_as_of(&self, stat: &Stat) -> io::Result<Bytes> {
        self.storage.bytes(&self.path, Some(stat))
    }

    /// A copy of a checkpoint or the like. `None` if there is no such file.
    pub fn read_small(&self) -> io::Result<Option<Vec<u8>>> {
        let bytes = match self.bytes() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => bytes?,
        };
        if bytes.len() > SMALL_FILE {
            return Err(io::Error::other("it is far too large for its kind"));
        }
        let copy = bytes.to_vec();
        bytes.check_read().map(|()| Some(copy))
    }
}

impl Deref for Location {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.fmt(f)
    }
}
