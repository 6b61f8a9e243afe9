//! Translates the kernel's requests for the tree, and decides what the kernel may cache.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};
use std::{io, thread};

use fuser::{
    BsdFileFlags, Config, Errno, FileAttr, FileHandle, Filesystem, FopenFlags, Generation, INodeNo,
    InitFlags, KernelConfig, LockOwner, MountOption, OpenAccMode, OpenFlags, RenameFlags,
    ReplyAttr, ReplyData, ReplyDirectory, ReplyDirectoryPlus, ReplyEmpty, ReplyEntry, ReplyOpen,
    Request, Session, SessionACL, TimeOrNow,
};
use hashbrown::HashMap;
use parking_lot::RwLock;
use rustix::process::{getegid, geteuid};

use super::catalog::FRESH_FOR;
use super::content::Content;
use super::error::{Error, Result};
use super::helpers::Helpers;
use super::list::{DOTS, Entry};
use super::node::{FileType, Node, Role};
use super::tree::{Attr, Tree};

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
    let adapter = Adapter {
        server,
        helpers: Helpers::new(),
        offered: InitFlags::empty(),
    };
    Session::new(adapter, point, &config)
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
    files: RwLock<HashMap<FileHandle, Arc<Content>>>,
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
        self.files.write().insert(handle, content);
        // A follower's truncation, or a topic made anew, gives an old name new bytes.
        let caching = match self.tree.catalog.follows {
            true => FopenFlags::FOPEN_DIRECT_IO,
            false => FopenFlags::FOPEN_KEEP_CACHE,
        };
        Ok((handle, caching | FopenFlags::FOPEN_NOFLUSH))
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

struct Adapter {
    server: Arc<Server>,
    helpers: Helpers,
    /// What the kernel can do.
    offered: InitFlags,
}

impl Adapter {
    fn is_slow(&self, node: &Result<Node>, name: &[u8]) -> bool {
        let tree = &self.server.tree;
        node.as_ref().is_ok_and(|node| tree.may_be_slow(node, name))
    }

    /// Runs `job` here if it will be quick, and otherwise on a helper.
    fn serve(&self, inode: INodeNo, job: impl FnOnce(&Server, Result<Node>) + Send + 'static) {
        let node = self.server.tree.inodes.node(inode.0);
        if !self.is_slow(&node, b"") {
            return job(&self.server, node);
        }
        let server = Arc::clone(&self.server);
        self.helpers.run(move || job(&server, node));
    }

    /// Whether ENOSYS makes the kernel open by itself from then on, with all its caches.
    fn skips_opens(&self, support: InitFlags) -> bool {
        self.server.is_static && self.offered.contains(support)
    }
}

impl Filesystem for Adapter {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        let mut wanted = InitFlags::FUSE_PARALLEL_DIROPS | InitFlags::FUSE_CACHE_SYMLINKS;
        if self.server.is_static {
            // Attributes with every entry would make a plain listing many times slower.
            wanted |= InitFlags::FUSE_DO_READDIRPLUS | InitFlags::FUSE_READDIRPLUS_AUTO;
        }
        self.offered = config.capabilities();
        let _ = config.add_capabilities(wanted & self.offered);
        // Reads that wait for a scan must leave room for others.
        let _ = config.set_max_background(1024);
        Ok(())
    }

    fn lookup(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let (folder, name) = (self.server.tree.inodes.node(parent.0), name.as_bytes());
        if !self.is_slow(&folder, name) {
            return self.server.lookup(folder, name, reply);
        }
        let (server, name) = (Arc::clone(&self.server), name.to_owned());
        self.helpers
            .run(move || server.lookup(folder, &name, reply));
    }

    fn getattr(&self, _: &Request, inode: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        self.serve(inode, |server, node| {
            match node.and_then(|node| server.tree.attr(&node)) {
                Ok(attr) => reply.attr(&server.ttl, &server.attr(&attr)),
                Err(error) => reply.error(error.into()),
            }
        });
    }

    fn readlink(&self, _: &Request, inode: INodeNo, reply: ReplyData) {
        let tree = &self.server.tree;
        match tree
            .inodes
            .node(inode.0)
            .and_then(|node| tree.read_link(&node))
        {
            Ok(target) => reply.data(target.as_bytes()),
            Err(error) => reply.error(error.into()),
        }
    }

    fn open(&self, _: &Request, inode: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        if flags.acc_mode() != OpenAccMode::O_RDONLY {
            return reply.error(Errno::EROFS);
        }
        if self.skips_opens(InitFlags::FUSE_NO_OPEN_SUPPORT) {
            return reply.error(Errno::ENOSYS);
        }
        self.serve(inode, |server, node| {
            match node.and_then(|node| server.open(&node)) {
                Ok((handle, flags)) => reply.opened(handle, flags),
                Err(error) => reply.error(error.into()),
            }
        });
    }

    fn read(
        &self,
        _: &Request,
        inode: INodeNo,
        handle: FileHandle,
        start: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let opened = (handle.0 != 0).then(|| self.server.files.read().get(&handle).cloned());
        self.serve(inode, move |server, node| match opened.flatten() {
            Some(file) => server.read(&file, start, size, reply),
            None => match node.and_then(|node| server.tree.content(&node)) {
                Ok(file) => server.read(&file, start, size, reply),
                Err(error) => reply.error(error.into()),
            },
        });
    }

    fn release(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        self.server.files.write().remove(&handle);
        reply.ok();
    }

    fn opendir(&self, _: &Request, _: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        match self.skips_opens(InitFlags::FUSE_NO_OPENDIR_SUPPORT) {
            true => reply.error(Errno::ENOSYS),
            false => reply.opened(FileHandle(0), FopenFlags::empty()),
        }
    }

    fn readdir(
        &self,
        _: &Request,
        inode: INodeNo,
        _: FileHandle,
        cookie: u64,
        mut reply: ReplyDirectory,
    ) {
        self.serve(inode, move |server, folder| {
            let add =
                |e: Entry<'_>| reply.add(INodeNo(e.inode), e.cookie, e.file_type.into(), e.name);
            match folder.and_then(|folder| server.tree.list(&folder, cookie, add)) {
                Ok(()) => reply.ok(),
                Err(error) => reply.error(error.into()),
            }
        });
    }

    fn readdirplus(
        &self,
        _: &Request,
        inode: INodeNo,
        _: FileHandle,
        cookie: u64,
        mut reply: ReplyDirectoryPlus,
    ) {
        self.serve(inode, move |server, folder| {
            // The kernel asks for the first page with attributes, needed or not. Where those take
            // a scan, a page of just the dots makes it ask for the rest without.
            let is_costly = |folder: &Node| matches!(folder.role, Role::Segment | Role::Views);
            let dots_only = cookie < DOTS && folder.as_ref().is_ok_and(is_costly);
            let add = |entry: Entry<'_>| {
                (dots_only && entry.cookie > DOTS) || server.add_with_attr(&entry, &mut reply)
            };
            match folder.and_then(|folder| server.tree.list(&folder, cookie, add)) {
                Ok(()) => reply.ok(),
                Err(error) => reply.error(error.into()),
            }
        });
    }

    fn unlink(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let tree = &self.server.tree;
        match tree
            .inodes
            .node(parent.0)
            .and_then(|folder| tree.remove(&folder, name.as_bytes()))
        {
            Ok(()) => reply.ok(),
            Err(error) => reply.error(error.into()),
        }
    }

    // The mount is writable for `rm` alone. Left to fuser, the rest would be "not implemented".

    fn setattr(
        &self,
        _: &Request,
        _: INodeNo,
        _: Option<u32>,
        _: Option<u32>,
        _: Option<u32>,
        _: Option<u64>,
        _: Option<TimeOrNow>,
        _: Option<TimeOrNow>,
        _: Option<SystemTime>,
        _: Option<FileHandle>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<BsdFileFlags>,
        _: bool,
        reply: ReplyAttr,
    ) {
        reply.error(Errno::EROFS);
    }

    fn mknod(
        &self,
        _: &Request,
        _: INodeNo,
        _: &OsStr,
        _: u32,
        _: u32,
        _: u32,
        _: fuser::Owner,
        reply: ReplyEntry,
    ) {
        reply.error(Errno::EROFS);
    }

    fn mkdir(
        &self,
        _: &Request,
        _: INodeNo,
        _: &OsStr,
        _: u32,
        _: u32,
        _: fuser::Owner,
        reply: ReplyEntry,
    ) {
        reply.error(Errno::EROFS);
    }

    fn rmdir(&self, _: &Request, _: INodeNo, _: &OsStr, reply: ReplyEmpty) {
        reply.error(Errno::EROFS);
    }

    fn rename(
        &self,
        _: &Request,
        _: INodeNo,
        _: &OsStr,
        _: INodeNo,
        _: &OsStr,
        _: RenameFlags,
        _: Option<fuser::Owner>,
        reply: ReplyEmpty,
    ) {
        reply.error(Errno::EROFS);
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
