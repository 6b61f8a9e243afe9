//! The state of the tree. The requests are in `lookup`, `list`, `attr` and `content`.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::SystemTime;

use parking_lot::Mutex;

use super::error::{Errno, Result};
use super::inodes::Inodes;
use super::jsonl::JsonlFile;
use super::keys::KeyIndex;
use super::names;
use super::node::{Node, Owner, Role, Subject};
use super::opened::OpenedRecords;
use crate::log::Isolation;
use crate::query::catalog::cache::{RangeCache, ScanCache};
use crate::query::catalog::{Catalog, LogName, View};
use crate::query::decode::{DecodeOptions, RecordDecoder};
use crate::source::Source;

const JSON_BYTES: usize = 4 << 20;
const KEY_INDEX_BYTES: usize = 32 << 20;
const JSONL_BYTES: usize = 16 << 20;
const SUMMARY_BYTES: usize = 1 << 20;

/// Whether the tree follows a running broker is part of the source's `ReadOptions`.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub isolation: Isolation,
    /// A partition lists its first and last record and those opened since, and `rm` works.
    pub list_ends: bool,
    pub decoding: DecodeOptions,
}

pub struct Tree {
    pub(super) options: Options,
    pub(super) catalog: Catalog,
    pub(super) inodes: Inodes,
    /// The text of `OFFSET.json` files.
    pub(super) json: RangeCache<Vec<u8>>,
    /// By view id.
    pub(super) key_indexes: ScanCache<u64, KeyIndex>,
    /// Held while an index is built. One build uses every core, and most of the memory allowed.
    key_index_turn: Mutex<()>,
    /// The text of `partition.json`, by view id.
    pub(super) summaries: ScanCache<u64, Vec<u8>>,
    /// By view id and inode number.
    pub(super) jsonl_files: ScanCache<(u64, u64), JsonlFile>,
    /// With the end offsets that the schema topic had when the decoder was built.
    pub(super) decoder: Mutex<Option<(Vec<i64>, Arc<RecordDecoder>)>>,
    pub(super) opened: OpenedRecords,
    pub(super) mounted_at: SystemTime,
}

impl Tree {
    /// Reads nothing.
    pub fn new(source: Arc<Source>, options: Options) -> Self {
        Self {
            catalog: Catalog::new(source, options.isolation),
            options,
            inodes: Inodes::new(),
            json: RangeCache::new(JSON_BYTES),
            key_indexes: ScanCache::new(KEY_INDEX_BYTES),
            key_index_turn: Mutex::default(),
            jsonl_files: ScanCache::new(JSONL_BYTES),
            summaries: ScanCache::new(SUMMARY_BYTES),
            decoder: Mutex::default(),
            opened: OpenedRecords::default(),
            mounted_at: SystemTime::now(),
        }
    }

    /// Calls `work` with a current view of the owner's log.
    pub(super) fn with_view<T>(
        &self,
        owner: &Owner,
        work: impl FnMut(&Arc<View>) -> Result<T>,
    ) -> Result<T> {
        let log = owner.log.as_ref().ok_or(Errno::EINVAL)?;
        self.catalog.with_view(log, work)
    }

    /// Takes a record off its folder's listing. It still opens by name.
    pub(super) fn remove(&self, folder: &Node, name: &[u8]) -> Result<()> {
        let offset = names::parse_number(name).filter(|_| self.lists_ends(folder));
        self.opened
            .remove(folder.owner.id, offset.ok_or(Errno::EROFS)?);
        Ok(())
    }

    /// Whether `node` is a partition's folder under `--list ends`.
    pub(super) fn lists_ends(&self, node: &Node) -> bool {
        self.options.list_ends
            && node.role == Role::Itself
            && matches!(node.owner.subject, Subject::Log(LogName::Partition(_)))
    }

    pub(super) fn key_index(&self, owner: &Owner, view: &View) -> Result<Arc<KeyIndex>> {
        let build = || {
            let _turn = self.key_index_turn.lock();
            KeyIndex::build(view)
        };
        let index = self.key_indexes.get_or_build(view.id, build)?;
        owner.keys_built_from.store(view.id, Ordering::Relaxed);
        Ok(index)
    }

    /// An index that is recent enough for a lookup. Beside a busy broker nearly every lookup has
    /// a new view, and building an index for each would scan the log each time.
    pub(super) fn recent_key_index(&self, owner: &Owner, view: &View) -> Result<Arc<KeyIndex>> {
        let built_from = owner.keys_built_from.load(Ordering::Relaxed);
        let recent = self.key_indexes.get(built_from);
        let recent = recent.filter(|index| index.serves(view));
        recent.map_or_else(|| self.key_index(owner, view), Ok)
    }
}
