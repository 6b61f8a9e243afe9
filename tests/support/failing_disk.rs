//! A real FUSE mount of one file, `image`, in which some bytes give an I/O error.

use std::ffi::OsStr;
use std::fs;
use std::ops::Range;
use std::time::{Duration, SystemTime};

use fuser::{
    Config, Errno, FileAttr, FileHandle, FileType, Filesystem, Generation, INodeNo, LockOwner,
    OpenFlags, ReplyAttr, ReplyData, ReplyEntry, Request, Session,
};

use super::mount::{MountPoint, have_fuse};

const TTL: Duration = Duration::from_secs(3600);

struct FailingDisk {
    image: Vec<u8>,
    bad: Range<usize>,
}

/// Serves it until the mount point is dropped. `None` if this machine cannot mount.
pub fn failing_disk(image: Vec<u8>, bad: Range<usize>) -> Option<MountPoint> {
    let point = have_fuse().then(MountPoint::new)?;
    fs::create_dir(&*point).unwrap();
    let session = Session::new(FailingDisk { image, bad }, &*point, &Config::default()).unwrap();
    std::thread::spawn(|| session.run());
    Some(point)
}

/// The attributes of a small server's root, or of a file of `size` bytes in it.
pub fn attributes(ino: INodeNo, size: usize) -> FileAttr {
    let time = SystemTime::UNIX_EPOCH;
    FileAttr {
        ino,
        size: size as u64,
        blocks: size.div_ceil(512) as u64,
        atime: time,
        mtime: time,
        ctime: time,
        crtime: time,
        kind: match ino {
            INodeNo::ROOT => FileType::Directory,
            _ => FileType::RegularFile,
        },
        perm: 0o555,
        nlink: 1,
        uid: 0,
        gid: 0,
        rdev: 0,
        blksize: 4096,
        flags: 0,
    }
}

impl Filesystem for FailingDisk {
    fn lookup(&self, _: &Request, _: INodeNo, _: &OsStr, reply: ReplyEntry) {
        reply.entry(
            &TTL,
            &attributes(INodeNo(2), self.image.len()),
            Generation(0),
        );
    }

    fn getattr(&self, _: &Request, inode: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        reply.attr(&TTL, &attributes(inode, self.image.len()));
    }

    fn read(
        &self,
        _: &Request,
        _: INodeNo,
        _: FileHandle,
        start: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let wanted = start as usize..self.image.len().min(start as usize + size as usize);
        match wanted.start < self.bad.end && self.bad.start < wanted.end {
            true => reply.error(Errno::EIO),
            false => reply.data(&self.image[wanted]),
        }
    }
}
