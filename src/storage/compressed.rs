//! Shows a file that was compressed on its own, such as `N.log.gz`, under its name as it was.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::archive::FILE_CHECKPOINTS;
use super::interface::{Bytes, Entry, EntryKind, FileId, Stat, Storage};
use super::location::Location;
use super::stream::{self, Deflate, LARGEST_FILE, OneOfMany, Packing, Spooling, Stream, Zstd};

const ENDINGS: [&str; 2] = ["gz", "zst"];

struct Decompressing {
    /// Any place in the storage below.
    below: Location,
    is_wanted: fn(&OsStr) -> bool,
    spooling: Spooling,
    /// Finding a file's size takes a pass over it.
    sizes: Mutex<HashMap<(FileId, u64), End>>,
}

#[derive(Clone, Copy)]
struct End {
    position: u64,
    /// The packed data is cut short or damaged there.
    is_early: bool,
}

impl End {
    fn of((position, outcome): (u64, io::Result<()>)) -> Self {
        let is_early = outcome.is_err();
        Self { position, is_early }
    }
}

struct Unpacked {
    stat: Stat,
    stream: Arc<dyn Stream>,
    ends_early: bool,
}

/// The same place, seen with each compressed file unpacked whose own name `is_wanted` takes.
pub fn decompressing(
    place: &Location,
    is_wanted: fn(&OsStr) -> bool,
    spooling: &Spooling,
) -> Location {
    let storage = Decompressing {
        below: place.clone(),
        is_wanted,
        spooling: spooling.clone(),
        sizes: Mutex::default(),
    };
    let path = storage
        .original_of(place)
        .unwrap_or_else(|| place.to_path_buf());
    Location::new(Arc::new(storage), path)
}

fn is_compressed(file: &Path) -> bool {
    let ending = file.extension().unwrap_or_default();
    ENDINGS.iter().any(|known| ending == *known)
}

impl Decompressing {
    /// The name under which this file is shown, if that is another than its own.
    fn original_of(&self, file: &Path) -> Option<PathBuf> {
        let original = is_compressed(file).then(|| file.with_extension(""))?;
        let is_absent = self
            .below
            .at(&original)
            .stat()
            .is_err_and(|it| it.kind() == io::ErrorKind::NotFound);
        let (stand_in, ..) = self.stand_in(&original).filter(|_| is_absent)?;
        (&*stand_in == file).then_some(original)
    }

    /// The compressed file that stands for `original`.
    fn stand_in(&self, original: &Path) -> Option<(Location, Packing, Bytes)> {
        original.file_name().filter(|name| (self.is_wanted)(name))?;
        ENDINGS.iter().find_map(|ending| {
            let file = self.below.at(original.with_added_extension(ending));
            let bytes = file.bytes().ok()?;
            Some((file, Packing::of(&bytes)?, bytes))
        })
    }

    fn unpacked(&self, original: &Path) -> Option<io::Result<Unpacked>> {
        let (file, packing, bytes) = self.stand_in(original)?;
        let open = || {
            let stat = file.stat()?;
            let known = self.sizes.lock().get(&(stat.id, stat.size)).copied();
            let (end, stream): (End, Arc<dyn Stream>) = match packing {
                Packing::Gzip => {
                    let stream = Deflate::gzip(bytes, FILE_CHECKPOINTS);
                    let find = || End::of(stream::find_end(&stream, 0, LARGEST_FILE));
                    (known.unwrap_or_else(find), Arc::new(stream))
                }
                Packing::Zstd => {
                    let stream = Zstd::new(bytes, self.spooling.clone());
                    let find = || End::of(stream.find_end(LARGEST_FILE + 1));
                    (known.unwrap_or_else(find), Arc::new(stream))
                }
            };
            self.sizes.lock().insert((stat.id, stat.size), end);
            // One byte that cannot be read keeps a damaged file from passing for a shorter one.
            let size = end.position + u64::from(end.is_early);
            Ok(Unpacked {
                stat: Stat { size, ..stat },
                stream: Arc::new(OneOfMany(stream)),
                ends_early: end.is_early,
            })
        };
        Some(open())
    }
}

impl Storage for Decompressing {
    fn list(&self, folder: &Path) -> io::Result<Vec<Entry>> {
        let mut entries = self.below.at(folder).list()?;
        for entry in entries
            .iter_mut()
            .filter(|it| it.kind == EntryKind::File && is_compressed(Path::new(&it.name)))
        {
            if let Some(original) = self.original_of(&folder.join(&entry.name)) {
                entry.name = original.file_name().unwrap_or_default().to_owned();
                entry.is_compressed = true;
            }
        }
        Ok(entries)
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        match self.below.at(path).stat() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Ok(self.unpacked(path).ok_or(error)??.stat)
            }
            stat => stat,
        }
    }

    fn bytes(&self, path: &Path, as_of: Option<&Stat>) -> io::Result<Bytes> {
        let file = self.below.at(path);
        match as_of.map_or_else(|| file.bytes(), |stat| file.bytes_as_of(stat)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let file = self.unpacked(path).ok_or(error)??;
                match file.ends_early {
                    true => stream::content_in_part(file.stream, 0..file.stat.size, None),
                    false => stream::content(file.stream, 0..file.stat.size, None),
                }
            }
            bytes => bytes,
        }
    }

    fn real_path(&self, path: &Path) -> PathBuf {
        self.below.at(path).real().to_path_buf()
    }
}
