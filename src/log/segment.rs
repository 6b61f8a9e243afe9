//! One segment's files, opened on demand.

use std::io;
use std::ops::Range;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, SystemTime};

use super::names::{FileKind, FileName};
use super::store::Store;
use crate::segment::{Bounds, Header};
use crate::storage::{Bytes, Location, Stat};

/// Some file systems keep whole seconds.
const COARSEST_CLOCK: Duration = Duration::from_secs(1);

pub struct Segment {
    id: u64,
    store: Arc<Store>,
    file: Location,
    bounds: Bounds,
    /// The names of the index files that it has.
    indexes: Vec<FileName>,
    /// In a remote tier, where a segment's files have its id in their names.
    is_in_tier: bool,
    /// Where it ends in its file, if the rest belongs to the next segment or to a fork.
    cut: Option<Box<LazyCut>>,
    /// The `.log` file when first looked at. Later reads give the same bytes, or fail.
    first_look: OnceLock<Option<FirstLook>>,
    /// Under `follow`, the batch that ended the log while this was its active segment.
    pub(super) last_batch: OnceLock<Box<Header>>,
}

/// Finding the place takes a read, which a lookup in another segment must not pay for.
type LazyCut = LazyLock<Option<usize>, Box<dyn FnOnce() -> Option<usize> + Send>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct FirstLook {
    stat: Stat,
    /// Written so lately that another write could leave the same modification time behind.
    is_fresh: bool,
}

impl Segment {
    pub(super) fn new(
        file: Location,
        bounds: Bounds,
        indexes: Vec<FileName>,
        store: &Arc<Store>,
    ) -> Self {
        Self {
            id: store.new_id(),
            store: Arc::clone(store),
            file,
            bounds,
            indexes,
            is_in_tier: false,
            cut: None,
            first_look: OnceLock::new(),
            last_batch: OnceLock::new(),
        }
    }

    /// A `.log` file with no indexes and no known neighbours.
    pub(super) fn unindexed(file: Location, base_offset: i64, store: &Arc<Store>) -> Self {
        let bounds = Bounds {
            base_offset,
            ..Bounds::default()
        };
        Self::new(file, bounds, Vec::new(), store)
    }

    pub(super) fn in_tier(mut self) -> Self {
        self.is_in_tier = true;
        self
    }

    /// Leaves out the bytes from the position that `find` gives on.
    pub(super) fn cut_at(mut self, find: impl FnOnce() -> Option<usize> + Send + 'static) -> Self {
        self.cut = Some(Box::new(LazyLock::new(Box::new(find))));
        self
    }

    pub fn is_in_tier(&self) -> bool {
        self.is_in_tier
    }

    /// Whether its file, and so its indexes, may go on past it.
    pub fn is_cut(&self) -> bool {
        self.cut.is_some()
    }

    fn cut(&self) -> Option<usize> {
        ***self.cut.as_ref()?
    }

    /// Unique in the process, whatever storage the segment is in. Caches key on it.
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

    /// The offsets that it can hold.
    pub fn offsets(&self) -> Range<i64> {
        self.base_offset()..self.limit().unwrap_or(i64::MAX)
    }

    /// The `.log` file.
    pub fn path(&self) -> &Location {
        &self.file
    }

    pub fn file_name(&self) -> String {
        self.file
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    pub fn has(&self, kind: FileKind) -> bool {
        kind == FileKind::Log || self.indexes.iter().any(|name| name.kind == kind)
    }

    /// One of the segment's files, if it has that one.
    pub fn path_of(&self, kind: FileKind) -> Option<Location> {
        if kind == FileKind::Log {
            return Some(self.file.clone());
        }
        let name = self.indexes.iter().find(|name| name.kind == kind)?;
        Some(self.file.at(match self.is_in_tier {
            true => self.file.with_extension(&kind.extension()[1..]),
            false => self.file.with_file_name(name.to_string()),
        }))
    }

    /// The size of the `.log` file; 0 if it is out of reach.
    pub fn size(&self) -> u64 {
        let whole = || self.first_look().map_or(0, |look| look.stat.size);
        self.cut().map_or_else(whole, |position| position as u64)
    }

    pub fn modified(&self) -> Option<SystemTime> {
        self.first_look()?.stat.modified
    }

    /// The content of one of the segment's files. One that it lacks is empty.
    pub fn bytes(&self, kind: FileKind) -> io::Result<Bytes> {
        self.store
            .files
            .get_or_insert_with(&(self.id, kind), || match kind {
                FileKind::Log => match self.first_look() {
                    Some(look) => self.file.bytes_as_of(&look.stat).map(|whole| {
                        let part = self.cut().and_then(|position| whole.slice(0..position));
                        part.unwrap_or(whole)
                    }),
                    None => Err(self
                        .file
                        .stat()
                        .err()
                        .unwrap_or(io::ErrorKind::NotFound.into())),
                },
                _ => self
                    .path_of(kind)
                    .map_or(Ok(Bytes::default()), |file| file.bytes()),
            })
    }

    /// The same for a reader that can do without: a file that cannot be read counts as empty.
    pub fn bytes_or_empty(&self, kind: FileKind) -> Bytes {
        self.bytes(kind).unwrap_or_default()
    }

    pub(super) fn store(&self) -> &Store {
        &self.store
    }

    pub(super) fn bounds(&self, log: &Bytes) -> Bounds {
        Bounds {
            zeros_from: log.zeros_from(),
            ..self.bounds
        }
    }

    /// The lowest offset that is known to lie beyond the segment.
    pub(super) fn known_end(&self) -> Option<i64> {
        self.bounds.limit.or(self.bounds.reached)
    }

    /// Whether the file has become shorter since it was first looked at.
    pub(super) fn has_shrunk(&self) -> bool {
        let both = self.file.stat().ok().zip(self.first_look());
        both.is_some_and(|(now, then)| now.id == then.stat.id && now.size < then.stat.size)
    }

    /// Whether the file was written just before it was first looked at, or has been since.
    pub(super) fn is_in_use(&self) -> bool {
        let both = self.file.stat().ok().zip(self.first_look());
        both.is_some_and(|(now, then)| then.is_fresh || now.modified != then.stat.modified)
    }

    /// Whether the file has been removed, replaced or cut since it was first looked at.
    pub(super) fn is_stale(&self) -> bool {
        match (self.first_look(), self.file.stat()) {
            (Some(then), Ok(now)) => now.id != then.stat.id || now.size < then.stat.size,
            // A link that leads nowhere is damage, and stays so.
            (None, Err(error)) => error.kind() == io::ErrorKind::NotFound,
            _ => true,
        }
    }

    /// Whether `later`, from a newer listing, would show exactly the same.
    pub(super) fn is_same_as(&self, later: &Self) -> bool {
        let facts = |s: &Self| (s.base_offset(), s.limit(), s.known_end(), s.first_look());
        (&*self.file, &self.indexes, facts(self)) == (&*later.file, &later.indexes, facts(later))
            && self.first_look().is_some_and(|look| !look.is_fresh)
    }

    fn first_look(&self) -> Option<FirstLook> {
        *self.first_look.get_or_init(|| {
            let stat = self.file.stat().ok()?;
            let age = stat.modified.and_then(|time| time.elapsed().ok());
            let is_fresh = age.is_some_and(|age| age < COARSEST_CLOCK);
            Some(FirstLook { stat, is_fresh })
        })
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        self.store.forget(self.id);
    }
}
