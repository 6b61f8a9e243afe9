//! A read-only memory map that outlives a truncated file or a failing disk.

#![expect(unsafe_code, reason = "mapping a file")]

use std::fs::{File, Metadata};
use std::io;
use std::ops::{Deref, Range};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use memmap2::{Advice, Mmap, MmapOptions, UncheckedAdvice};
use rustix::fs::SeekFrom;

use super::sigbus::Guard;

/// A file's bytes. Holds no descriptor. A page that cannot be read appears as zeros.
#[derive(Debug, Default)]
pub struct Map {
    /// `None` for an empty file. The guard comes first, to be dropped while the range is ours.
    mapped: Option<(Guard, Mmap)>,
    zeros_from: Option<usize>,
}

impl Map {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = super::open(path)?;
        let metadata = file.metadata()?;
        Self::new(&file, &metadata, metadata.len())
    }

    /// Maps the first `len` bytes of `file`.
    pub fn new(file: &File, metadata: &Metadata, len: u64) -> io::Result<Self> {
        let len = usize::try_from(len).map_err(io::Error::other)?;
        if len == 0 {
            return Ok(Self::default());
        }
        // SAFETY: another process may change or truncate the file, which no map can rule out. The
        // guard turns the fault after a truncation into zeros. The bytes are only read as plain
        // integers through bounds-checked slices of a fixed length, and whatever is served to a
        // user is first copied out and checked against its CRC.
        let map = unsafe { MmapOptions::new().len(len).map(file) }?;
        let sparse = metadata.blocks().saturating_mul(512) < metadata.len();
        Ok(Self {
            mapped: Some((Guard::new(&map)?, map)),
            zeros_from: sparse.then(|| final_hole(file, metadata.len())).flatten(),
        })
    }

    /// Maps the pages of `bytes` in one call, which is cheaper than a fault for each few.
    pub fn prefault(&self, bytes: Range<usize>) {
        if let Some((map, bytes)) = self.worth_advising(bytes) {
            // Only a hint: old kernels lack it, and a bad page faults when it is read.
            let _ = map.advise_range(Advice::PopulateRead, bytes.start, bytes.len());
        }
    }

    /// Unmaps the pages of `bytes` now, on this thread. One thread would do them all at exit.
    pub fn release(&self, bytes: Range<usize>) {
        if let Some((map, bytes)) = self.worth_advising(bytes) {
            let advice = UncheckedAdvice::DontNeed;
            // SAFETY: the map is shared and read-only, so its pages come back unchanged if read.
            let _ = unsafe { map.unchecked_advise_range(advice, bytes.start, bytes.len()) };
        }
    }

    fn worth_advising(&self, bytes: Range<usize>) -> Option<(&Mmap, Range<usize>)> {
        const LEAST: usize = 128 << 10;
        let (_, map) = self.mapped.as_ref()?;
        let bytes = bytes.start
            ..bytes
                .end
                .min(self.zeros_from.unwrap_or(usize::MAX))
                .min(map.len());
        (bytes.len() >= LEAST).then_some((map, bytes))
    }

    /// Whether some page could not be read and now shows zeros.
    pub fn has_faulted(&self) -> bool {
        self.mapped.as_ref().is_some_and(|(g, _)| g.has_faulted())
    }

    /// Where the hole that ends a sparse file starts.
    pub fn zeros_from(&self) -> Option<usize> {
        self.zeros_from
    }
}

impl Deref for Map {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.mapped.as_ref().map_or(&[], |(_, map)| map)
    }
}

fn final_hole(file: &File, len: u64) -> Option<usize> {
    let hole = rustix::fs::seek(file, SeekFrom::Hole(0)).ok()?;
    let more_data = rustix::fs::seek(file, SeekFrom::Data(hole));
    (hole < len && more_data == Err(rustix::io::Errno::NXIO)).then_some(hole as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_truncated_file_reads_as_zeros_and_says_so() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, vec![7; 1 << 18]).unwrap();
        let map = Map::open(file.path()).unwrap();
        assert_eq!((map[1 << 17], map.has_faulted()), (7, false));
        file.as_file().set_len(10).unwrap();
        let byte = std::hint::black_box(&map)[1 << 17];
        assert_eq!((map[0], byte, map.has_faulted()), (7, 0, true));
    }
}
