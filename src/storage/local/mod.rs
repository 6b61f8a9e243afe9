//! Folders of this machine, mapped or, where small, copied, without changing so much as an access time.

mod device;
mod map;

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::interface::{Bytes, Entry, EntryKind, FileId, Stat, Storage};
pub use device::file_or_device;
use map::Map;

pub(super) struct Local;

impl Storage for Local {
    fn list(&self, folder: &Path) -> io::Result<Vec<Entry>> {
        let mut folder = Dir::new(open_quietly(folder, OFlags::DIRECTORY)?)?;
        let mut entries = Vec::new();
        while let Some(entry) = folder.read() {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name == "." || name == ".." {
                continue;
            }
            let stat = |flags| {
                let stat = rustix::fs::statat(folder.fd()?, name, flags)?;
                Ok::<_, Errno>(FileType::from_raw_mode(stat.st_mode))
            };
            let own_type = match entry.file_type() {
                FileType::Unknown => stat(AtFlags::SYMLINK_NOFOLLOW),
                known => Ok(known),
            };
            let is_link = own_type == Ok(FileType::Symlink);
            let kind = match if is_link {
                stat(AtFlags::empty())
            } else {
                own_type
            } {
                Ok(FileType::Directory) => EntryKind::Folder,
                Ok(_) => EntryKind::File,
                Err(_) => EntryKind::BrokenLink,
            };
            entries.push(Entry::new(name.to_owned(), kind, is_link));
        }
        Ok(entries)
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        match path.metadata() {
            Err(error) if path.is_symlink() => Err(io::Error::other(error)),
            metadata => Ok(stat_of(&metadata?)),
        }
    }

    fn bytes(&self, path: &Path, as_of: Option<&Stat>) -> io::Result<Bytes> {
        let (file, metadata) = open_with_metadata(path)?;
        let now = stat_of(&metadata);
        match as_of.unwrap_or(&now) {
            then if then.id != now.id => Err(io::Error::other(
                "it was replaced after it was listed; is a broker running?",
            )),
            Stat { size: 0, .. } => Ok(Bytes::default()),
            then => match read_small(&file, then.size) {
                Some(copy) => Ok(Bytes::new(copy)),
                None => Map::new(&file, &metadata, then.size).map(Bytes::new),
            },
        }
    }

    fn real_path(&self, path: &Path) -> PathBuf {
        path.canonicalize().unwrap_or_else(|_| path.to_owned())
    }
}

/// A copy of a file that is quicker read than mapped and unmapped. Where that fails, a map still
/// shows the pages that can be read.
fn read_small(file: &File, size: u64) -> Option<Vec<u8>> {
    const SMALL: u64 = 64 << 10;
    let mut copy = (size <= SMALL).then(|| vec![0; size as usize])?;
    file.read_exact_at(&mut copy, 0).ok().map(|()| copy)
}

/// Opens a regular file to be read as it lies on disk, such as an earlier export or a file to hash.
pub fn open(path: &Path) -> io::Result<File> {
    Ok(open_with_metadata(path)?.0)
}

fn open_with_metadata(path: &Path) -> io::Result<(File, Metadata)> {
    let file = File::from(open_quietly(path, OFlags::empty())?);
    let metadata = file.metadata()?;
    match metadata.is_file() {
        true => Ok((file, metadata)),
        false => Err(io::Error::other("it is not a regular file")),
    }
}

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

fn stat_of(metadata: &Metadata) -> Stat {
    // A new file may get a deleted one's inode number, so the birth time is part of the id.
    let born = metadata
        .created()
        .ok()
        .and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let born = born.map_or(0, |since| since.as_nanos() as u64);
    Stat {
        kind: if metadata.is_dir() {
            EntryKind::Folder
        } else {
            EntryKind::File
        },
        id: FileId([metadata.dev(), metadata.ino(), born]),
        size: metadata.len(),
        modified: metadata.modified().ok(),
    }
}
