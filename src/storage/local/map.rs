//! A read-only memory map that outlives a truncated file or a failing disk.
#![expect(unsafe_code, reason = "mapping a file")]

use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;

use memmap2::{Advice, Mmap, MmapOptions, UncheckedAdvice};
use rustix::fs::SeekFrom;

use crate::storage::interface::Content;
use crate::storage::sigbus::Guard;

/// A file's bytes. It holds no file descriptor.
pub(super) struct Map {
    /// Declared before the map, so that it is dropped while the address range is still ours.
    guard: Guard,
    map: Mmap,
    zeros_from: Option<usize>,
}

impl Map {
    /// Maps the first `len` bytes of `file`.
    pub fn new(file: &File, metadata: &Metadata, len: u64) -> io::Result<Self> {
        let len = usize::try_from(len).map_err(io::Error::other)?;
        // SAFETY: another process may change or truncate the file, which no map can rule out. The
        // guard turns the fault after a truncation into zeros. The bytes are only read as plain
        // integers through bounds-checked slices of a fixed length, and whatever is served to a
        // user is first copied out and checked against its CRC.
        let map = unsafe { MmapOptions::new().len(len).map(file) }?;
        let sparse = metadata.blocks().saturating_mul(512) < metadata.len();
        Ok(Self {
            guard: Guard::new(&map)?,
            map,
            zeros_from: sparse.then(|| final_hole(file, metadata.len())).flatten(),
        })
    }

    /// The written part of `bytes`, if it is large enough to pay for a system call.
    fn worth_advising(&self, bytes: Range<usize>) -> Option<Range<usize>> {
        const LEAST: usize = 128 << 10;
        let written = self.zeros_from.unwrap_or(usize::MAX).min(self.map.len());
        Some(bytes.start..bytes.end.min(written)).filter(|bytes| bytes.len() >= LEAST)
    }
}

impl Content for Map {
    fn as_slice(&self) -> &[u8] {
        &self.map
    }

    fn has_faulted(&self) -> bool {
        self.guard.has_faulted()
    }

    fn faulted_parts(&self) -> Option<Vec<Range<usize>>> {
        self.guard.faulted_parts()
    }

    fn zeros_from(&self) -> Option<usize> {
        self.zeros_from
    }

    /// Maps the pages in one call, which is cheaper than a fault for each few.
    fn prefault(&self, bytes: Range<usize>) {
        if let Some(bytes) = self.worth_advising(bytes) {
            // Only a hint: old kernels lack it, and a bad page faults when it is read.
            let _ = self
                .map
                .advise_range(Advice::PopulateRead, bytes.start, bytes.len());
        }
    }

    /// Unmaps the pages now, on this thread. Otherwise one thread would do them all at exit.
    fn release(&self, bytes: Range<usize>) {
        if let Some(bytes) = self.worth_advising(bytes) {
            let (map, advice) = (&self.map, UncheckedAdvice::DontNeed);
            // SAFETY: the map is shared and read-only, so its pages come back unchanged if read.
            let _ = unsafe { map.unchecked_advise_range(advice, bytes.start, bytes.len()) };
        }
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
        let map = Map::new(file.as_file(), &file.as_file().metadata().unwrap(), 1 << 18).unwrap();
        assert_eq!((map.as_slice()[1 << 17], map.has_faulted()), (7, false));
        file.as_file().set_len(10).unwrap();
        let byte = std::hint::black_box(&map).as_slice()[1 << 17];
        assert_eq!((map.as_slice()[0], byte, map.has_faulted()), (7, 0, true));
        let page = 1 << 17..(1 << 17) + rustix::param::page_size();
        assert_eq!(map.faulted_parts(), Some(vec![page]));
    }
}
