//! What a place that holds Kafka's files must offer: list, stat, and the bytes of a file.

use std::ffi::OsString;
use std::io;
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

/// A read-only tree of files. Symbolic links are followed.
pub trait Storage: Send + Sync {
    /// A folder's entries, in no order.
    fn list(&self, folder: &Path) -> io::Result<Vec<Entry>>;

    /// Fails with `NotFound` only if the name itself is absent, and not for a broken link.
    fn stat(&self, path: &Path) -> io::Result<Stat>;

    /// A file's content. With `as_of`, it has that size, and a file that has taken the name since
    /// is an error.
    fn bytes(&self, path: &Path, as_of: Option<&Stat>) -> io::Result<Bytes>;

    /// `path` without `.`, `..` and links, in a storage that has such things.
    fn real_path(&self, path: &Path) -> PathBuf {
        path.to_owned()
    }
}

/// What a name leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    Folder,
    File,
    /// A link whose target is missing or out of reach.
    BrokenLink,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub name: OsString,
    pub kind: EntryKind,
    pub is_link: bool,
    /// The file is there only in compressed form, under a longer name.
    pub is_compressed: bool,
}

impl Entry {
    pub(super) fn new(name: OsString, kind: EntryKind, is_link: bool) -> Self {
        Self {
            name,
            kind,
            is_link,
            is_compressed: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stat {
    pub kind: EntryKind,
    pub id: FileId,
    pub size: u64,
    pub modified: Option<SystemTime>,
}

/// Equal for two names of one file, and different for a new file under an old name. Each storage
/// fills it in its own way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId(pub(super) [u64; 3]);

/// A file's content as a storage holds it. A part that cannot be read appears as zeros.
pub trait Content: Send + Sync {
    fn as_slice(&self) -> &[u8];

    /// Whether some part could not be read, and now shows zeros.
    fn has_faulted(&self) -> bool;

    /// Why a part could not be read, where the disk is not to blame.
    fn fault_cause(&self) -> Option<&str> {
        None
    }

    /// The parts that could not be read, in order. `None` if it is not known where they all are.
    fn faulted_parts(&self) -> Option<Vec<Range<usize>>> {
        (!self.has_faulted()).then(Vec::new)
    }

    /// How much of the process's own memory it holds for good.
    fn heap_size(&self) -> usize {
        0
    }

    /// Where the hole that ends a sparse file starts.
    fn zeros_from(&self) -> Option<usize> {
        None
    }

    /// A hint that `_bytes` are about to be read.
    fn prefault(&self, _bytes: Range<usize>) {}

    /// A hint that `_bytes` will not be read again soon.
    fn release(&self, _bytes: Range<usize>) {}
}

/// A shared handle on a file's [`Content`]. The default is an empty file.
#[derive(Clone, Default)]
pub struct Bytes(Option<Arc<dyn Content>>);

impl Bytes {
    pub(super) fn new(content: impl Content + 'static) -> Self {
        Self(Some(Arc::new(content)))
    }

    /// A part of the content, without a copy.
    pub fn slice(&self, bytes: Range<usize>) -> Option<Self> {
        let whole = self.clone();
        self.get(bytes.clone())
            .map(|_| Self::new(Slice { whole, bytes }))
    }

    /// Fails if some part could not be read, so that its zeros do not pass for the content.
    pub fn check_read(&self) -> io::Result<()> {
        const DISK: &str = "the disk gave an I/O error, or the file has been truncated";
        match self.0.as_ref().filter(|file| file.has_faulted()) {
            Some(file) => Err(io::Error::other(file.fault_cause().unwrap_or(DISK))),
            None => Ok(()),
        }
    }

    pub fn faulted_parts(&self) -> Option<Vec<Range<usize>>> {
        self.0
            .as_ref()
            .map_or(Some(Vec::new()), |file| file.faulted_parts())
    }

    pub fn heap_size(&self) -> usize {
        self.0.as_ref().map_or(0, |file| file.heap_size())
    }

    pub fn zeros_from(&self) -> Option<usize> {
        self.0.as_ref()?.zeros_from()
    }

    pub fn prefault(&self, bytes: Range<usize>) {
        self.0.as_ref().inspect(|file| file.prefault(bytes));
    }

    pub fn release(&self, bytes: Range<usize>) {
        self.0.as_ref().inspect(|file| file.release(bytes));
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.0.as_ref().map_or(&[], |file| file.as_slice())
    }
}

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Content for Vec<u8> {
    fn as_slice(&self) -> &[u8] {
        self
    }

    fn has_faulted(&self) -> bool {
        false
    }

    fn heap_size(&self) -> usize {
        self.len()
    }
}

struct Slice {
    whole: Bytes,
    bytes: Range<usize>,
}

impl Slice {
    fn in_whole(&self, bytes: Range<usize>) -> Range<usize> {
        let shift = |position: usize| self.bytes.start + position.min(self.bytes.len());
        shift(bytes.start)..shift(bytes.end)
    }
}

impl Content for Slice {
    fn as_slice(&self) -> &[u8] {
        &self.whole[self.bytes.clone()]
    }

    fn has_faulted(&self) -> bool {
        self.whole.check_read().is_err()
    }

    fn fault_cause(&self) -> Option<&str> {
        self.whole.0.as_ref()?.fault_cause()
    }

    fn prefault(&self, bytes: Range<usize>) {
        self.whole.prefault(self.in_whole(bytes));
    }

    fn release(&self, bytes: Range<usize>) {
        self.whole.release(self.in_whole(bytes));
    }
}
