//! Shows the objects of Aiven's tiered storage plug-in as plain copies of a segment's files.
//!
//! `NAME.log` appears inflated, and the parts of `NAME.indexes` appear as `NAME.index`,
//! `NAME.timeindex` and so on, as Kafka's own `LocalTieredStorage` would name them.

mod chunks;
mod manifest;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use manifest::Manifest;

use super::interface::{Bytes, Entry, Stat, Storage};
use super::location::Location;
use super::stream;
use chunks::Chunks;

struct Unpacking {
    /// Any place in the storage below.
    below: Location,
}

/// The same folder, with each segment's objects unpacked. Its listing stays as it is.
pub fn unpacking(folder: &Location) -> Location {
    let below = folder.clone();
    Location::new(Arc::new(Unpacking { below }), folder.to_path_buf())
}

impl Unpacking {
    /// The manifest that describes `path`, and the extension by which it does.
    fn described<'a>(&self, path: &'a Path) -> Option<(Manifest, &'a str)> {
        let extension = path.extension()?.to_str()?;
        let manifest = Manifest::beside(&self.below.at(path)).ok()?;
        let is_packed = extension == "log" && manifest.compression;
        (is_packed || manifest.index(extension).is_some()).then_some((manifest, extension))
    }
}

impl Storage for Unpacking {
    fn list(&self, folder: &Path) -> io::Result<Vec<Entry>> {
        self.below.at(folder).list()
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        let Some((manifest, extension)) = self.described(path) else {
            return self.below.at(path).stat();
        };
        let (object, size) = match manifest.index(extension) {
            Some(part) => (path.with_extension("indexes"), part.len() as u64),
            None => (path.into(), manifest.chunk_index.original_file_size.into()),
        };
        let stat = self.below.at(object).stat()?;
        Ok(Stat { size, ..stat })
    }

    /// An object never changes, so `_as_of` has nothing to guard against.
    fn bytes(&self, path: &Path, _as_of: Option<&Stat>) -> io::Result<Bytes> {
        let Some((manifest, extension)) = self.described(path) else {
            return self.below.at(path).bytes();
        };
        if let Some(part) = manifest.index(extension) {
            let indexes = self.below.at(path.with_extension("indexes")).bytes()?;
            return indexes.slice(part).ok_or_else(stream::cut_short);
        }
        let chunks = Chunks::new(self.below.at(path).bytes()?, &manifest.chunk_index)?;
        match manifest.chunk_index.original_file_size {
            0 => Ok(Bytes::default()),
            size => stream::content_in_part(Arc::new(chunks), 0..size.into(), None),
        }
    }

    fn real_path(&self, path: &Path) -> PathBuf {
        self.below.at(path).real().to_path_buf()
    }
}
