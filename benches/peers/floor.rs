//! A FUSE server that does no work, to show what the kernel's round trips cost by themselves.

use std::ffi::OsStr;
use std::time::Duration;
use std::{fs, io};

use fuser::{
    Config, Errno, FileAttr, FileHandle, FileType, Filesystem, Generation, INodeNo, LockOwner,
    MountOption, OpenFlags, ReplyAttr, ReplyData, ReplyDirectory, ReplyEntry, ReplyOpen, Request,
};

use crate::data::value;
use crate::support::failing_disk::attributes;
use crate::support::mount::MountPoint;

const TTL: Duration = Duration::from_secs(3600);
const FIRST_INODE: u64 = 2;

/// One folder of equal files, named 0, 1, 2 and so on.
struct Constant {
    files: u64,
    content: Vec<u8>,
}

/// Serves `files` files until the mount point is dropped.
pub fn mount(files: u64) -> io::Result<MountPoint> {
    let (point, mut config) = (MountPoint::new(), Config::default());
    config.mount_options = vec![MountOption::RO, MountOption::NoAtime];
    fs::create_dir(&*point)?;
    let content = value(0);
    let session = fuser::Session::new(Constant { files, content }, &*point, &config)?;
    std::thread::spawn(|| session.run());
    Ok(point)
}

impl Constant {
    fn attr(&self, ino: INodeNo) -> FileAttr {
        attributes(ino, self.content.len())
    }
}

impl Filesystem for Constant {
    fn lookup(&self, _: &Request, _: INodeNo, name: &OsStr, reply: ReplyEntry) {
        match name.to_string_lossy().parse::<u64>() {
            Ok(file) => reply.entry(&TTL, &self.attr(INodeNo(FIRST_INODE + file)), Generation(0)),
            Err(_) => reply.error(Errno::ENOENT),
        }
    }

    fn getattr(&self, _: &Request, inode: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        reply.attr(&TTL, &self.attr(inode));
    }

    /// The kernel then opens by itself, as it does for our mount.
    fn open(&self, _: &Request, _: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        reply.error(Errno::ENOSYS);
    }

    fn read(
        &self,
        _: &Request,
        _: INodeNo,
        _: FileHandle,
        start: u64,
        _: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        reply.data(self.content.get(start as usize..).unwrap_or_default());
    }

    fn readdir(
        &self,
        _: &Request,
        _: INodeNo,
        _: FileHandle,
        from: u64,
        mut reply: ReplyDirectory,
    ) {
        for file in from..self.files {
            let (inode, name) = (INodeNo(FIRST_INODE + file), file.to_string());
            if reply.add(inode, file + 1, FileType::RegularFile, name) {
                break;
            }
        }
        reply.ok();
    }
}
