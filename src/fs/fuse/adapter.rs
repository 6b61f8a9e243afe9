//! Takes each of the kernel's calls, and passes the slow ones to the pool.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::SystemTime;

use fuser::{
    BsdFileFlags, Errno, FileHandle, Filesystem, FopenFlags, INodeNo, InitFlags, KernelConfig,
    LockOwner, OpenAccMode, OpenFlags, RenameFlags, ReplyAttr, ReplyData, ReplyDirectory,
    ReplyDirectoryPlus, ReplyEmpty, ReplyEntry, ReplyOpen, Request, TimeOrNow,
};

use super::pool::Pool;
use super::server::Server;
use crate::fs::error::Result;
use crate::fs::latency::Operation;
use crate::fs::list::DirEntry;
use crate::fs::node::{Node, Role};

pub(super) struct Adapter {
    server: Arc<Server>,
    pool: Pool,
    /// What the kernel can do.
    offered: InitFlags,
}

impl Adapter {
    pub fn new(server: Arc<Server>) -> Self {
        Self {
            server,
            pool: Pool::new(),
            offered: InitFlags::empty(),
        }
    }

    fn node(&self, inode: INodeNo) -> Result<Node> {
        self.server.tree.inodes.node(inode.0)
    }

    fn is_slow(&self, node: &Result<Node>, operation: Operation<'_>) -> bool {
        let tree = &self.server.tree;
        node.as_ref()
            .is_ok_and(|node| tree.may_be_slow(node, operation))
    }

    /// Runs `job` here if it will be quick, and otherwise on a thread of the pool.
    fn serve(
        &self,
        inode: INodeNo,
        operation: Operation<'_>,
        job: impl FnOnce(&Server, Result<Node>) + Send + 'static,
    ) {
        let node = self.node(inode);
        if !self.is_slow(&node, operation) {
            return job(&self.server, node);
        }
        let server = Arc::clone(&self.server);
        self.pool.run(move || job(&server, node));
    }

    /// Whether to answer an open with ENOSYS, after which the kernel opens without asking and
    /// keeps its caches.
    fn skips_opens(&self, support: InitFlags) -> bool {
        self.server.is_static && self.offered.contains(support)
    }
}

/// Answers each of these calls with EROFS. Under `--list ends` the mount is writable for the sake of
/// `rm`, so they reach us, and fuser would answer "not implemented".
macro_rules! refuse_writes {
    ($($call:ident($($argument:ty),*) -> $reply:ty;)*) => {$(
        fn $call(&self, _: &Request, _: INodeNo, $(_: $argument,)* reply: $reply) {
            reply.error(Errno::EROFS);
        }
    )*};
}

impl Filesystem for Adapter {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        let mut wanted = InitFlags::FUSE_PARALLEL_DIROPS | InitFlags::FUSE_CACHE_SYMLINKS;
        if self.server.is_static {
            // Always: `grep -r` lists a whole folder before the kernel could guess that it opens files.
            wanted |= InitFlags::FUSE_DO_READDIRPLUS;
        }
        self.offered = config.capabilities();
        let _ = config.add_capabilities(wanted & self.offered);
        // Reads that wait for a scan must leave room for others.
        let _ = config.set_max_background(1024);
        Ok(())
    }

    fn lookup(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let (folder, name) = (self.node(parent), name.as_bytes());
        if !self.is_slow(&folder, Operation::Lookup(name)) {
            return self.server.lookup(folder, name, reply);
        }
        let (server, name) = (Arc::clone(&self.server), name.to_owned());
        self.pool.run(move || server.lookup(folder, &name, reply));
    }

    fn getattr(&self, _: &Request, inode: INodeNo, handle: Option<FileHandle>, reply: ReplyAttr) {
        self.serve(inode, Operation::StatOrRead, move |server, node| match node
            .and_then(|node| server.getattr(inode, &node, handle))
        {
            Ok(attr) => reply.attr(&server.ttl, &server.attr(&attr)),
            Err(error) => reply.error(error),
        });
    }

    fn readlink(&self, _: &Request, inode: INodeNo, reply: ReplyData) {
        let tree = &self.server.tree;
        match self.node(inode).and_then(|node| tree.read_link(&node)) {
            Ok(target) => reply.data(target.as_bytes()),
            Err(error) => reply.error(error),
        }
    }

    fn open(&self, _: &Request, inode: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        if flags.acc_mode() != OpenAccMode::O_RDONLY {
            return reply.error(Errno::EROFS);
        }
        if self.skips_opens(InitFlags::FUSE_NO_OPEN_SUPPORT) {
            return reply.error(Errno::ENOSYS);
        }
        self.serve(inode, Operation::StatOrRead, |server, node| {
            match node.and_then(|node| server.open(&node)) {
                Ok((handle, flags)) => reply.opened(handle, flags),
                Err(error) => reply.error(error),
            }
        });
    }

    fn read(
        &self,
        request: &Request,
        inode: INodeNo,
        handle: FileHandle,
        start: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let opened = self.server.opened(handle);
        let read = move |server: &Server, node: Result<Node>| match opened {
            Some(file) => server.read(&file, start, size, reply),
            None => match node.and_then(|node| server.tree.content(&node)) {
                Ok(file) => server.read(&file, start, size, reply),
                Err(error) => reply.error(error),
            },
        };
        if let (Ok(record), 0) = (self.node(inode), start)
            && record.role == Role::Value
            && let Some(window) = self.server.primer.note_read(&record, request.pid())
        {
            let server = Arc::clone(&self.server);
            return self.pool.run(move || {
                server.primer.prime(&server.tree, &record, window);
                read(&server, Ok(record));
            });
        }
        self.serve(inode, Operation::StatOrRead, read);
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
        self.server.release(handle);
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
        self.serve(inode, Operation::List(cookie), move |server, folder| {
            let add = |e: DirEntry<'_>| reply.add(INodeNo(e.inode), e.cookie, e.file_type, e.name);
            match folder.and_then(|folder| server.tree.list(&folder, cookie, add)) {
                Ok(()) => reply.ok(),
                Err(error) => reply.error(error),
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
        self.serve(inode, Operation::List(cookie), move |server, folder| {
            let add = |entry: DirEntry<'_>| server.add_with_attr(&entry, &mut reply);
            match folder.and_then(|folder| server.tree.list(&folder, cookie, add)) {
                Ok(()) => reply.ok(),
                Err(error) => reply.error(error),
            }
        });
    }

    fn unlink(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let (tree, folder) = (&self.server.tree, self.node(parent));
        match folder.and_then(|folder| tree.remove(&folder, name.as_bytes())) {
            Ok(()) => reply.ok(),
            Err(error) => reply.error(error),
        }
    }

    refuse_writes! {
        setattr(
            Option<u32>, Option<u32>, Option<u32>, Option<u64>, Option<TimeOrNow>, Option<TimeOrNow>,
            Option<SystemTime>, Option<FileHandle>, Option<SystemTime>, Option<SystemTime>,
            Option<SystemTime>, Option<BsdFileFlags>, bool
        ) -> ReplyAttr;
        mknod(&OsStr, u32, u32, u32, fuser::Owner) -> ReplyEntry;
        mkdir(&OsStr, u32, u32, fuser::Owner) -> ReplyEntry;
        rmdir(&OsStr) -> ReplyEmpty;
        rename(&OsStr, INodeNo, &OsStr, RenameFlags, Option<fuser::Owner>) -> ReplyEmpty;
    }
}
