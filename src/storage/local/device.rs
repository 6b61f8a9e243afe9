//! A block device as one read-only file.

use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::OFlags;

use super::map::Map;
use super::{open_quietly, stat_of};
use crate::storage::interface::{Bytes, Entry, Stat, Storage};
use crate::storage::location::Location;

struct Device {
    /// Opened exclusively, so that nobody can mount it while it is read.
    file: File,
    stat: Stat,
}

/// As [`Location::local`], and `path` may also be a block device that is not in use.
pub fn file_or_device(path: &Path) -> io::Result<Location> {
    if !path.metadata()?.file_type().is_block_device() {
        return Ok(Location::local(path));
    }
    // The kernel refuses this if the device, a partition of it or a volume on it is mounted.
    let mut file = File::from(open_quietly(path, OFlags::EXCL).map_err(explain)?);
    let stat = Stat {
        size: file.seek(io::SeekFrom::End(0))?,
        ..stat_of(&file.metadata()?)
    };
    Ok(Location::new(Arc::new(Device { file, stat }), path))
}

fn explain(error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::ResourceBusy => io::Error::other(
            "it is mounted or in use, and every write to it may overwrite records; unmount it, or take an image of it",
        ),
        _ => error,
    }
}

impl Storage for Device {
    fn list(&self, _folder: &Path) -> io::Result<Vec<Entry>> {
        Err(io::ErrorKind::NotADirectory.into())
    }

    fn stat(&self, _path: &Path) -> io::Result<Stat> {
        Ok(self.stat)
    }

    fn bytes(&self, _path: &Path, _as_of: Option<&Stat>) -> io::Result<Bytes> {
        Map::new(&self.file, &self.file.metadata()?, self.stat.size).map(Bytes::new)
    }
}
