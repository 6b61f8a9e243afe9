//! One segment's files, mapped on demand.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use super::files::Suffixes;
use super::{FileKind, FileName, Store, Suffix};
use crate::segment::{Bounds, Header};
use crate::storage::{self, Map};

/// Some file systems keep whole seconds.
const COARSEST_CLOCK: Duration = Duration::from_secs(1);

pub struct Segment {
    id: u64,
    store: Arc<Store>,
    path: PathBuf,
    bounds: Bounds,
    suffixes: Suffixes,
    /// The `.log` file when first looked at. Later maps show the same bytes or fail.
    stamp: OnceLock<Option<Stamp>>,
    /// Under `follow`, the batch that ended the log while this was its active segment.
    pub(super) last_batch: OnceLock<Box<Header>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Stamp {
    /// The inode number and the birth time, as a new file may get a deleted one's number.
    file: (u64, Option<SystemTime>),
    size: u64,
    modified: Option<SystemTime>,
    /// Written so lately that another write could leave the same time behind.
    is_warm: bool,
}

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        let modified = metadata.modified().ok();
        let age = modified.and_then(|time| time.elapsed().ok());
        Self {
            file: (metadata.ino(), metadata.created().ok()),
            size: metadata.len(),
            modified,
            is_warm: age.is_some_and(|age| age < COARSEST_CLOCK),
        }
    }

    fn read(path: &Path) -> Option<Self> {
        path.metadata().ok().as_ref().map(Self::of)
    }
}

impl Segment {
    pub(super) fn new(
        folder: &Path,
        bounds: Bounds,
        suffixes: Suffixes,
        store: &Arc<Store>,
    ) -> Self {
        let name = FileName {
            offset: bounds.base_offset,
            kind: FileKind::Log,
            suffix: suffixes[FileKind::Log as usize].unwrap_or(Suffix::None),
        };
        let mut segment = Self::unindexed(folder.join(name.to_string()), name.offset, store);
        (segment.bounds, segment.suffixes) = (bounds, suffixes);
        segment
    }

    /// A `.log` file with no indexes and no known neighbours.
    pub(super) fn unindexed(path: PathBuf, base_offset: i64, store: &Arc<Store>) -> Self {
        Self {
            id: store.new_id(),
            store: Arc::clone(store),
            path,
            bounds: Bounds {
                base_offset,
                ..Bounds::default()
            },
            suffixes: Suffixes::default(),
            stamp: OnceLock::new(),
            last_batch: OnceLock::new(),
        }
    }

    /// Unique in the process: a key for caches.
    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn base_offset(&self) -> i64 {
        self.bounds.base_offset
    }

    /// The next segment's base offset, unless this is the active one.
    pub fn limit(&self) -> Option<i64> {
        self.bounds.limit
    }

    /// The `.log` file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn file_name(&self) -> String {
        self.path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    pub fn has(&self, kind: FileKind) -> bool {
        self.path_of(kind).is_some()
    }

    /// The path of one of the segment's files, if it has that one.
    pub fn path_of(&self, kind: FileKind) -> Option<PathBuf> {
        if kind == FileKind::Log {
            return Some(self.path.clone());
        }
        let name = FileName {
            offset: self.base_offset(),
            kind,
            suffix: (*self.suffixes.get(kind as usize)?)?,
        };
        Some(self.path.with_file_name(name.to_string()))
    }

    /// Of the `.log` file; 0 if it is out of reach.
    pub fn size(&self) -> u64 {
        self.stamp().map_or(0, |stamp| stamp.size)
    }

    pub fn modified(&self) -> Option<SystemTime> {
        self.stamp()?.modified
    }

    /// One of the segment's files. One that it lacks is empty.
    pub fn map(&self, kind: FileKind) -> io::Result<Arc<Map>> {
        self.store.maps.get_or_insert_with(&(self.id, kind), || {
            let map = match (kind, self.path_of(kind)) {
                (FileKind::Log, _) => self.map_log()?,
                (_, Some(path)) => Map::open(&path)?,
                (_, None) => Map::default(),
            };
            Ok(Arc::new(map))
        })
    }

    /// An index file. Being only a hint, one that cannot be read counts as empty.
    pub(super) fn hint(&self, kind: FileKind) -> Arc<Map> {
        self.map(kind).unwrap_or_default()
    }

    pub(super) fn store(&self) -> &Store {
        &self.store
    }

    pub(super) fn bounds(&self, map: &Map) -> Bounds {
        Bounds {
            zeros_from: map.zeros_from(),
            ..self.bounds
        }
    }

    /// The lowest offset that is known to lie beyond the segment.
    pub(super) fn known_end(&self) -> Option<i64> {
        self.bounds.limit.or(self.bounds.reached)
    }

    /// Whether the file has become shorter since it was first looked at.
    pub(super) fn has_shrunk(&self) -> bool {
        let both = Stamp::read(&self.path).zip(self.stamp());
        both.is_some_and(|(now, then)| now.file == then.file && now.size < then.size)
    }

    /// Whether the file was written just before it was first looked at, or has been since.
    pub(super) fn is_in_use(&self) -> bool {
        let both = Stamp::read(&self.path).zip(self.stamp());
        both.is_some_and(|(now, then)| then.is_warm || now.modified != then.modified)
    }

    /// Whether the file has been removed, replaced or cut since it was first looked at.
    pub(super) fn is_overtaken(&self) -> bool {
        match (self.stamp(), Stamp::read(&self.path)) {
            (Some(then), Some(now)) => now.file != then.file || now.size < then.size,
            // A link that leads nowhere is damage, and stays so.
            (None, None) => !self.path.is_symlink(),
            _ => true,
        }
    }

    /// Whether `later`, from a newer listing, would show exactly the same.
    pub(super) fn is_same_as(&self, later: &Self) -> bool {
        let place = |s: &Self| (s.bounds.base_offset, s.limit(), s.known_end(), s.suffixes);
        let is_cold = |stamp: Stamp| !stamp.is_warm;
        (&self.path, place(self), self.stamp()) == (&later.path, place(later), later.stamp())
            && self.stamp().is_some_and(is_cold)
    }

    fn stamp(&self) -> Option<Stamp> {
        *self.stamp.get_or_init(|| Stamp::read(&self.path))
    }

    fn map_log(&self) -> io::Result<Map> {
        let file = storage::open(&self.path)?;
        let metadata = file.metadata()?;
        let now = Stamp::of(&metadata);
        match self.stamp.get_or_init(|| Some(now)) {
            Some(then) if then.file == now.file => Map::new(&file, &metadata, then.size),
            _ => Err(io::Error::other(
                "it was replaced after it was listed; is a broker running?",
            )),
        }
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        self.store.forget(self.id);
    }
}
