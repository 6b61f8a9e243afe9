//! Turns the tree's answers into FUSE replies, keeps the open files, and decides what the kernel
//! may cache.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use fuser::{
    FileAttr, FileHandle, FileType, FopenFlags, Generation, INodeNo, ReplyData, ReplyDirectoryPlus,
    ReplyEntry,
};
use hashbrown::{HashMap, HashSet};
use parking_lot::RwLock;
use rustix::process::{getegid, geteuid};

use super::primer::Primer;
use crate::fs::attr::Attr;
use crate::fs::content::Content;
use crate::fs::error::{Errno, Result};
use crate::fs::list::DirEntry;
use crate::fs::node::{Node, Role};
use crate::fs::tree::Tree;
use crate::query::catalog::FRESH_FOR;

const FOR_EVER: Duration = Duration::from_secs(365 * 24 * 3600);
/// Inode numbers are never reused.
const GENERATION: Generation = Generation(0);

pub struct Server {
    pub tree: Tree,
    /// How long the kernel may keep an answer.
    pub ttl: Duration,
    /// Nothing ever changes, so the kernel need not even tell of an open.
    pub is_static: bool,
    /// Used only if the tree is static.
    pub primer: Primer,
    /// The files of [`takes_a_scan`] that have been looked up, and so may be open.
    scanned: RwLock<HashSet<u64>>,
    /// The permission bits that may be granted.
    mode_mask: u16,
    user: (u32, u32),
    /// Each open file as it was when opened, unless the tree is static.
    files: RwLock<HashMap<FileHandle, (INodeNo, Arc<Content>)>>,
    next_handle: AtomicU64,
}

/// Whether the size of such a file is known only once a whole segment has been read.
fn takes_a_scan(role: Role) -> bool {
    matches!(role, Role::BatchLines | Role::RecordLines)
}

impl Server {
    pub fn new(tree: Tree, allow_other: bool) -> Self {
        let follows = tree.catalog.follows;
        Self {
            ttl: if follows { FRESH_FOR } else { FOR_EVER },
            is_static: !follows && !tree.options.list_ends,
            primer: Primer::default(),
            scanned: RwLock::default(),
            tree,
            mode_mask: if allow_other { 0o777 } else { 0o700 },
            user: (geteuid().as_raw(), getegid().as_raw()),
            files: RwLock::default(),
            next_handle: AtomicU64::new(1),
        }
    }

    pub fn attr(&self, attr: &Attr) -> FileAttr {
        let mode = match attr.file_type {
            FileType::Directory if attr.is_writable => 0o777 & self.mode_mask,
            FileType::Directory => 0o555 & self.mode_mask,
            FileType::Symlink => 0o777,
            _ => 0o444 & self.mode_mask,
        };
        FileAttr {
            ino: INodeNo(attr.inode),
            size: attr.size,
            blocks: attr.size.div_ceil(512),
            atime: attr.modified,
            mtime: attr.modified,
            ctime: attr.modified,
            crtime: attr.modified,
            kind: attr.file_type,
            perm: mode,
            // For a folder, this tells `find` that subfolders are not counted.
            nlink: 1,
            uid: self.user.0,
            gid: self.user.1,
            rdev: 0,
            blksize: 4096,
            flags: 0,
        }
    }

    /// Attributes where the protocol demands some, and the kernel asks again before it shows any. Never
    /// for a file that may be open: the kernel would take the size, and end its reads there.
    fn blank_attr(&self, inode: u64, file_type: FileType) -> FileAttr {
        self.attr(&Attr {
            inode,
            file_type,
            size: 0,
            modified: SystemTime::UNIX_EPOCH,
            is_writable: false,
        })
    }

    pub fn lookup(&self, folder: Result<Node>, name: &[u8], reply: ReplyEntry) {
        match folder.and_then(|folder| self.tree.lookup(&folder, name)) {
            Ok(attr) => {
                let node = self.tree.inodes.node(attr.inode);
                if self.is_static && node.is_ok_and(|node| takes_a_scan(node.role)) {
                    self.scanned.write().insert(attr.inode);
                }
                reply.entry(&self.ttl, &self.attr(&attr), GENERATION);
            }
            // Inode 0 is a miss that may be cached.
            Err(Errno::ENOENT) if self.is_static => {
                let attr = self.blank_attr(0, FileType::RegularFile);
                reply.entry(&self.ttl, &attr, GENERATION);
            }
            Err(error) => reply.error(error),
        }
    }

    /// Returns whether the entry did not fit.
    pub fn add_with_attr(&self, entry: &DirEntry<'_>, reply: &mut ReplyDirectoryPlus) -> bool {
        let (ttl, attr) = match self.attr_in_listing(entry.inode) {
            Some(attr) => (self.ttl, self.attr(&attr)),
            // The kernel will look the name up, and get any error then.
            None => (
                Duration::ZERO,
                self.blank_attr(entry.inode, entry.file_type),
            ),
        };
        reply.add(attr.ino, entry.cookie, entry.name, &ttl, &attr, GENERATION)
    }

    /// `None` where the attributes cost more than a listing should.
    fn attr_in_listing(&self, inode: u64) -> Option<Attr> {
        let node = self.tree.inodes.node(inode).ok()?;
        if takes_a_scan(node.role) && !self.scanned.read().contains(&inode) {
            return None;
        }
        if node.role == Role::Value {
            self.primer.note_listed(&node);
        }
        self.tree.attr(&node).ok()
    }

    pub fn open(&self, node: &Node) -> Result<(FileHandle, FopenFlags)> {
        let content = Arc::new(self.tree.open(node)?);
        let handle = FileHandle(self.next_handle.fetch_add(1, Ordering::Relaxed));
        let inode = INodeNo(self.tree.inodes.number_of(node)?);
        self.files.write().insert(handle, (inode, content));
        // A follower's truncation, or a topic made anew, gives an old name new bytes.
        let caching = match self.tree.catalog.follows {
            true => FopenFlags::FOPEN_DIRECT_IO,
            false => FopenFlags::FOPEN_KEEP_CACHE,
        };
        Ok((handle, caching | FopenFlags::FOPEN_NOFLUSH))
    }

    pub fn release(&self, handle: FileHandle) {
        self.files.write().remove(&handle);
    }

    pub fn opened(&self, handle: FileHandle) -> Option<Arc<Content>> {
        let files = (handle.0 != 0).then(|| self.files.read())?;
        files.get(&handle).map(|(_, file)| Arc::clone(file))
    }

    /// `fstat` names no handle, so a file that is gone is looked for among the open ones.
    pub fn getattr(&self, inode: INodeNo, node: &Node, handle: Option<FileHandle>) -> Result<Attr> {
        if let Some(file) = handle.and_then(|handle| self.opened(handle)) {
            return self.tree.attr_of_open(node, &file);
        }
        self.tree.attr(node).or_else(|error| {
            let files = self.files.read();
            let (_, file) = files.values().find(|open| open.0 == inode).ok_or(error)?;
            self.tree.attr_of_open(node, file)
        })
    }

    pub fn read(&self, file: &Content, start: u64, size: u32, reply: ReplyData) {
        let bytes = start..start.saturating_add(size.into());
        match self.tree.read(file, bytes) {
            Ok(bytes) => reply.data(&bytes),
            Err(error) => reply.error(error),
        }
    }
}
