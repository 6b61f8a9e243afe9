//! The bounded caches that all logs share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::memory_index::MemoryIndex;
use super::names::FileKind;
use crate::segment::BatchDecoder;
use crate::storage::Bytes;

/// A local file takes a memory map, of which a process gets about 65,000.
const OPEN_FILES: usize = 4096;
/// A file that is held as a copy counts once more for each this many bytes.
const COPY_BYTES: usize = 4 << 10;
const MEMORY_INDEX_BYTES: u64 = 48 << 20;

#[derive(Clone, Copy, Debug)]
pub struct ReadOptions {
    /// The most that one batch may take once decoded.
    pub max_batch_bytes: usize,
    /// A broker is running, so an unfinished end of a log is not damage.
    pub follow: bool,
}

impl ReadOptions {
    pub const DEFAULT_MAX_BATCH_BYTES: usize = 256 << 20;
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            max_batch_bytes: Self::DEFAULT_MAX_BATCH_BYTES,
            follow: false,
        }
    }
}

pub struct Store {
    options: ReadOptions,
    next_id: AtomicU64,
    pub(super) files: Cache<(u64, FileKind), Bytes, FileCount>,
    pub(super) memory_indexes: Cache<u64, Arc<MemoryIndex>, IndexBytes>,
}

impl Store {
    pub fn new(options: ReadOptions) -> Arc<Self> {
        Arc::new(Self {
            options,
            next_id: AtomicU64::new(0),
            files: Cache::with_weighter(OPEN_FILES, OPEN_FILES as u64, FileCount),
            // Few expected items mean few shards, each large enough for a full segment's index.
            memory_indexes: Cache::with_weighter(64, MEMORY_INDEX_BYTES, IndexBytes),
        })
    }

    pub fn options(&self) -> ReadOptions {
        self.options
    }

    pub fn decoder(&self) -> BatchDecoder {
        BatchDecoder::new(self.options.max_batch_bytes)
    }

    /// Lets go of every file that no scan is reading.
    pub fn release_files(&self) {
        self.files.clear();
    }

    pub(super) fn new_id(&self) -> u64 {
        self.next_id.fetch_add(1, Ordering::Relaxed)
    }

    /// Lets go of a segment's files, which would otherwise hold a deleted file's disk space.
    pub(super) fn forget(&self, id: u64) {
        for kind in FileKind::OF_SEGMENT {
            self.files.remove(&(id, kind));
        }
        self.memory_indexes.remove(&id);
    }
}

#[derive(Clone)]
pub(super) struct FileCount;

impl Weighter<(u64, FileKind), Bytes> for FileCount {
    fn weight(&self, _id: &(u64, FileKind), file: &Bytes) -> u64 {
        1 + (file.heap_size() / COPY_BYTES) as u64
    }
}

#[derive(Clone)]
pub(super) struct IndexBytes;

impl Weighter<u64, Arc<MemoryIndex>> for IndexBytes {
    fn weight(&self, _id: &u64, index: &Arc<MemoryIndex>) -> u64 {
        128 + index.heap_size() as u64
    }
}
