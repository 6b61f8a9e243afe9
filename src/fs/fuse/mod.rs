//! Puts the tree before the kernel, and decides what the kernel may cache.

mod adapter;
mod pool;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};
use std::{io, thread};

use fuser::{
    Config, Errno, FileAttr, FileHandle, Filesystem, FopenFlags, Generation, INodeNo, MountOption,
    ReplyData, ReplyDirectoryPlus, ReplyEntry, Session, SessionACL,
};
use hashbrown::HashMap;
use parking_lot::RwLock;
use rustix::process::{getegid, geteuid};

use super::catalog::FRESH_FOR;
use super::content::Content;
use super::error::{Error, Result};
use super::list::Entry;
use super::node::{FileType, Node};
use super::tree::{Attr, Tree};
use adapter::Adapter;

const FS_NAME: &str = "kafkafs-offline";

/// Only quick requests run on these, so a few serve any number of readers.
const THREADS: usize = 4;
const FOR_EVER: Duration = Duration::from_secs(365 * 24 * 3600);
/// The longest that a map outlives its file beside a running broker.
const MAP_LIFETIME: Duration = Duration::from_millis(500);
/// Inode numbers are never reused.
const GENERATION: Generation = Generation(0);

/// Mounts `tree`. Nothing is answered until the session runs.
pub fn mount(
    tree: Tree,
    point: &Path,
    allow_other: bool,
) -> io::Result<Session<impl Filesystem + use<>>> {
    let mut config = Config::default();
    config.mount_options = vec![
        MountOption::FSName(FS_NAME.to_owned()),
        MountOption::Subtype(FS_NAME.to_owned()),
        MountOption::DefaultPermissions,
        MountOption::NoAtime,
        MountOption::NoExec,
    ];
    if !tree.options.list_ends {
        config.mount_options.push(MountOption::RO);
    }
    if allow_other {
        config.acl = SessionACL::All;
    }
    config.n_threads = Some(THREADS);
    let server = Arc::new(Server {
        ttl: if tree.catalog.follows {
            FRESH_FOR
        } else {
            FOR_EVER
        },
        is_static: !tree.catalog.follows && !tree.options.list_ends,
        tree,
        audience: if allow_other { 0o777 } else { 0o700 },
        user: (geteuid().as_raw(), getegid().as_raw()),
        files: RwLock::default(),
        next_handle: AtomicU64::new(1),
    });
    if server.tree.catalog.follows {
        let server = Arc::downgrade(&server);
        thread::Builder::new().spawn(move || {
            while server
                .upgrade()
                .inspect(|s| s.tree.catalog.release_maps())
                .is_some()
            {
                thread::sleep(MAP_LIFETIME);
            }
        })?;
    }
    Session::new(Adapter::new(server), point, &config)
}

struct Server {
    tree: Tree,
    /// How long the kernel may keep an answer.
    ttl: Duration,
    /// Nothing ever changes, so the kernel need not even tell of an open.
    is_static: bool,
    /// The permission bits that may be granted.
    audience: u16,
    user: (u32, u32),
    /// Each open file as it was when opened, unless the tree is static.
    files: RwLock<HashMap<FileHandle, (INodeNo, Arc<Content>)>>,
    next_handle: AtomicU64,
}

impl Server {
    fn attr(&self, attr: &Attr) -> FileAttr {
        let mode = match attr.file_type {
            FileType::Folder if attr.is_writable => 0o777 & self.audience,
            FileType::Folder => 0o555 & self.audience,
            FileType::File => 0o444 & self.audience,
            FileType::Link => 0o777,
        };
        FileAttr {
            ino: INodeNo(attr.inode),
            size: attr.size,
            blocks: attr.size.div_ceil(512),
            atime: attr.modified,
            mtime: attr.modified,
            ctime: attr.modified,
            crtime: attr.modified,
            kind: attr.file_type.into(),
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

    /// Attributes where the protocol demands some and the kernel keeps none.
    fn blank(&self, inode: u64, file_type: FileType) -> FileAttr {
        self.attr(&Attr {
            inode,
            file_type,
            size: 0,
            modified: SystemTime::UNIX_EPOCH,
            is_writable: false,
        })
    }

    fn lookup(&self, folder: Result<Node>, name: &[u8], reply: ReplyEntry) {
        match folder.and_then(|folder| self.tree.lookup(&folder, name)) {
            Ok(attr) => reply.entry(&self.ttl, &self.attr(&attr), GENERATION),
            // Inode 0 is a miss that may be cached.
            Err(Error::NotFound) if self.is_static => {
                reply.entry(&self.ttl, &self.blank(0, FileType::File), GENERATION);
            }
            Err(error) => reply.error(error.into()),
        }
    }

    /// Returns whether the entry did not fit.
    fn add_with_attr(&self, entry: &Entry<'_>, reply: &mut ReplyDirectoryPlus) -> bool {
        let node = self.tree.inodes.node(entry.inode);
        let (ttl, attr) = match node.and_then(|node| self.tree.attr(&node)) {
            Ok(attr) => (self.ttl, self.attr(&attr)),
            // The kernel will look the name up, and get the error then.
            Err(_) => (Duration::ZERO, self.blank(entry.inode, entry.file_type)),
        };
        reply.add(attr.ino, entry.cookie, entry.name, &ttl, &attr, GENERATION)
    }

    fn open(&self, node: &Node) -> Result<(FileHandle, FopenFlags)> {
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

    fn opened(&self, handle: FileHandle) -> Option<Arc<Content>> {
        let files = (handle.0 != 0).then(|| self.files.read())?;
        files.get(&handle).map(|(_, file)| Arc::clone(file))
    }

    /// `fstat` names no handle, so a file that is gone is looked for among the open ones.
    fn getattr(&self, inode: INodeNo, node: &Node, handle: Option<FileHandle>) -> Result<Attr> {
        if let Some(file) = handle.and_then(|handle| self.opened(handle)) {
            return self.tree.attr_of_open(node, &file);
        }
        self.tree.attr(node).or_else(|error| {
            let files = self.files.read();
            let (_, file) = files.values().find(|open| open.0 == inode).ok_or(error)?;
            self.tree.attr_of_open(node, file)
        })
    }

    fn read(&self, file: &Content, start: u64, size: u32, reply: ReplyData) {
        match self
            .tree
            .read(file, start..start.saturating_add(size.into()))
        {
            Ok(bytes) => reply.data(&bytes),
            Err(error) => reply.error(error.into()),
        }
    }
}

impl From<Error> for Errno {
    fn from(error: Error) -> Self {
        Self::from_i32(error.errno())
    }
}

impl From<FileType> for fuser::FileType {
    fn from(file_type: FileType) -> Self {
        match file_type {
            FileType::Folder => Self::Directory,
            FileType::File => Self::RegularFile,
            FileType::Link => Self::Symlink,
        }
    }
}
