//! The tree's state, and the requests that concern one node.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::SystemTime;

use parking_lot::Mutex;

use super::Options;
use super::cache::{RangeCache, ScanCache};
use super::catalog::Catalog;
use super::content::Content;
use super::error::{Error, Result};
use super::keys::KeyTable;
use super::lines::Pages;
use super::list::resume_at;
use super::lookup::record_name;
use super::names;
use super::node::{FileType, Inodes, Node, Owner, Role, Subject};
use super::opened::Opened;
use super::records::Records;
use super::view::View;
use crate::query::decode::Decoder;
use crate::source::Source;

const JSON_BYTES: usize = 4 << 20;
const KEY_TABLE_BYTES: usize = 32 << 20;
const PAGE_BYTES: usize = 16 << 20;
const SUMMARY_BYTES: usize = 1 << 20;

pub struct Tree {
    pub(super) options: Options,
    pub(super) catalog: Catalog,
    pub(super) inodes: Inodes,
    pub(super) records: Records,
    pub(super) json: RangeCache<Vec<u8>>,
    /// By view.
    pub(super) key_tables: ScanCache<u64, KeyTable>,
    pub(super) summaries: ScanCache<u64, Vec<u8>>,
    /// By view and inode number.
    pub(super) pages: ScanCache<(u64, u64), Pages>,
    /// With the end offsets of the schema topic that it was built from.
    pub(super) decoder: Mutex<Option<(Vec<i64>, Arc<Decoder>)>>,
    pub(super) opened: Opened,
    pub(super) mounted_at: SystemTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attr {
    pub inode: u64,
    pub file_type: FileType,
    pub size: u64,
    pub modified: SystemTime,
    /// Whether `rm` works in this folder.
    pub is_writable: bool,
}

/// What a request wants of a node.
#[derive(Clone, Copy)]
pub enum Ask<'a> {
    /// Its attributes or its bytes.
    About,
    Lookup(&'a [u8]),
    /// The entries after a cookie.
    List(u64),
}

impl Tree {
    /// Reads nothing.
    pub fn new(source: Arc<Source>, options: Options) -> Self {
        Self {
            catalog: Catalog::new(source, options.isolation),
            options,
            inodes: Inodes::new(),
            records: Records::new(),
            json: RangeCache::new(JSON_BYTES),
            key_tables: ScanCache::new(KEY_TABLE_BYTES),
            pages: ScanCache::new(PAGE_BYTES),
            summaries: ScanCache::new(SUMMARY_BYTES),
            decoder: Mutex::default(),
            opened: Opened::default(),
            mounted_at: SystemTime::now(),
        }
    }

    /// Whether the answer may take a read of the source, or a wait for one.
    pub(super) fn may_be_slow(&self, node: &Node, ask: Ask<'_>) -> bool {
        let view = || self.catalog.view_at_hand(&node.owner);
        let lacks = |offset| view().is_none_or(|view| !self.records.has_record(&view, offset));
        match (&node.owner.subject, node.role, ask) {
            (_, Role::Value | Role::Key, _) => lacks(node.offset),
            (_, role, Ask::About) => role.file_type() == FileType::File,
            (Subject::Root | Subject::Topic(_), Role::Itself, _) => self.catalog.follows,
            (Subject::LeftoverFolder(_), ..) => true,
            (_, Role::Itself, Ask::Lookup(name)) => {
                record_name(name).is_some_and(|(role, offset)| role == Role::Json || lacks(offset))
            }
            (_, Role::Itself, Ask::List(cookie)) if !self.lists_ends(node) => {
                view().is_none_or(|view| !self.records.has_names(&view, resume_at(cookie)))
            }
            _ => true,
        }
    }

    pub(super) fn attr(&self, node: &Node) -> Result<Attr> {
        match node.role.file_type() {
            FileType::Folder => self.describe(node, 0, None),
            FileType::Link => self.describe(node, self.read_link(node)?.len() as u64, None),
            FileType::File => self.attr_of_open(node, &self.content(node)?),
        }
    }

    pub(super) fn attr_of_open(&self, node: &Node, file: &Content) -> Result<Attr> {
        self.describe(node, file.size(), file.modified())
    }

    fn describe(&self, node: &Node, size: u64, modified: Option<SystemTime>) -> Result<Attr> {
        Ok(Attr {
            inode: self.inodes.number_of(node)?,
            file_type: node.role.file_type(),
            size,
            modified: modified.unwrap_or(self.mounted_at),
            is_writable: self.lists_ends(node),
        })
    }

    pub(super) fn read_link(&self, node: &Node) -> Result<String> {
        match node.role {
            Role::First | Role::Last => Ok(format!("../{}", node.offset)),
            Role::NextLink | Role::TimeLink | Role::KeyLink => Ok(format!("../../{}", node.offset)),
            _ => Err(Error::WrongType),
        }
    }

    /// The file as it is now, which under `--list ends` adds a record to its folder's listing.
    pub(super) fn open(&self, node: &Node) -> Result<Content> {
        let content = self.content(node)?;
        if node.role == Role::Value && self.lists_ends(&node.with(Role::Itself, 0)) {
            self.opened.insert(node.owner.id, node.offset);
        }
        Ok(content)
    }

    /// Takes a record off its folder's listing. It still opens by name.
    pub(super) fn remove(&self, folder: &Node, name: &[u8]) -> Result<()> {
        let offset = names::parse_number(name).filter(|_| self.lists_ends(folder));
        self.opened
            .remove(folder.owner.id, offset.ok_or(Error::ReadOnly)?);
        Ok(())
    }

    pub(super) fn lists_ends(&self, node: &Node) -> bool {
        self.options.list_ends
            && node.role == Role::Itself
            && matches!(node.owner.subject, Subject::Partition(_))
    }

    pub(super) fn key_table(&self, owner: &Owner, view: &View) -> Result<Arc<KeyTable>> {
        let table = self
            .key_tables
            .get_or_build(view.id, || KeyTable::build(view))?;
        owner.keys_built_from.store(view.id, Ordering::Relaxed);
        Ok(table)
    }

    /// Enough for a lookup. Beside a busy broker, a table for each view would be one for each key.
    pub(super) fn recent_key_table(&self, owner: &Owner, view: &View) -> Result<Arc<KeyTable>> {
        let recent = self
            .key_tables
            .get(owner.keys_built_from.load(Ordering::Relaxed));
        let recent = recent.filter(|table| table.serves(view));
        recent.map_or_else(|| self.key_table(owner, view), Ok)
    }
}
