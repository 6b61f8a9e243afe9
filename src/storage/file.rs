//! Opens files and folders without changing so much as their access times.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags};
use rustix::io::Errno;

/// Far above the checkpoints of a broker with 100,000 partitions.
const SMALL_FILE: u64 = 64 << 20;

fn open_quietly(path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    // Without NONBLOCK, a FIFO with a segment's name would hang the open.
    let flags = flags | OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
    match rustix::fs::open(path, flags | OFlags::NOATIME, Mode::empty()) {
        // Only the owner may ask for NOATIME.
        Err(Errno::PERM) => rustix::fs::open(path, flags, Mode::empty()),
        opened => opened,
    }
    .map_err(io::Error::from)
}

/// Opens a regular file for reading.
pub fn open(path: &Path) -> io::Result<File> {
    let file = File::from(open_quietly(path, OFlags::empty())?);
    match file.metadata()?.is_file() {
        true => Ok(file),
        false => Err(io::Error::other("it is not a regular file")),
    }
}

/// Reads a checkpoint or the like. `None` if there is no such file.
pub fn read_small(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let file = match open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    let mut bytes = Vec::new();
    if file.take(SMALL_FILE + 1).read_to_end(&mut bytes)? as u64 > SMALL_FILE {
        return Err(io::Error::other("it is far too large for its kind"));
    }
    Ok(Some(bytes))
}

/// What a name leads to, symbolic links followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    Folder,
    File,
    /// A link whose target is missing or out of reach.
    BrokenLink,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub name: OsString,
    pub kind: EntryKind,
}

/// A folder's entries, in no order.
pub fn list(path: &Path) -> io::Result<Vec<Entry>> {
    let mut folder = Dir::new(open_quietly(path, OFlags::DIRECTORY)?)?;
    let mut entries = Vec::new();
    while let Some(entry) = folder.read() {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if name == "." || name == ".." {
            continue;
        }
        let file_type = match entry.file_type() {
            FileType::Symlink | FileType::Unknown => {
                let target = rustix::fs::statat(folder.fd()?, name, AtFlags::empty());
                target.map(|stat| FileType::from_raw_mode(stat.st_mode))
            }
            known => Ok(known),
        };
        let kind = match file_type {
            Ok(FileType::Directory) => EntryKind::Folder,
            Ok(_) => EntryKind::File,
            Err(_) => EntryKind::BrokenLink,
        };
        let name = name.to_owned();
        entries.push(Entry { name, kind });
    }
    Ok(entries)
}
