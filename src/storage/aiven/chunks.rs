//! A `.log` object in which each chunk of the segment is one zstd frame.

use std::convert::Infallible;
use std::io::{self, Read};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::manifest::ChunkIndex;
use crate::storage::interface::Bytes;
use crate::storage::stream::Stream;

/// Eight times the size that the plug-in recommends.
const LARGEST_CHUNK: usize = 32 << 20;

/// A stream's id and a chunk's number.
type ChunkId = (u64, usize);

/// A chunk is read in parts, and is inflated once for all of them.
static INFLATED: LazyLock<Cache<ChunkId, Arc<[u8]>, ChunkBytes>> =
    LazyLock::new(|| Cache::with_weighter(8, 40 << 20, ChunkBytes));

#[derive(Clone)]
struct ChunkBytes;

impl Weighter<ChunkId, Arc<[u8]>> for ChunkBytes {
    fn weight(&self, _key: &ChunkId, chunk: &Arc<[u8]>) -> u64 {
        128 + chunk.len() as u64
    }
}

pub(super) struct Chunks {
    id: u64,
    object: Bytes,
    boundaries: Vec<usize>,
    chunk_size: usize,
    size: usize,
    has_faulted: AtomicBool,
}

impl Chunks {
    pub fn new(object: Bytes, index: &ChunkIndex) -> io::Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let chunk_size = index.original_chunk_size.min(index.original_file_size) as usize;
        if chunk_size > LARGEST_CHUNK {
            return Err(io::Error::other("its chunks are over 32 MiB"));
        }
        Ok(Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            object,
            boundaries: index.boundaries()?,
            chunk_size,
            size: index.original_file_size as usize,
            has_faulted: AtomicBool::new(false),
        })
    }

    /// What cannot be inflated shows as zeros, so that the chunks after it keep their places.
    fn inflate(&self, number: usize) -> Arc<[u8]> {
        let size = self.chunk_size.min(self.size - number * self.chunk_size);
        let [start, end] = [number, number + 1].map(|n| self.boundaries[n].min(self.object.len()));
        let mut chunk = vec![0; size];
        let read = zstd::Decoder::with_buffer(&self.object[start..end])
            .and_then(|mut frame| frame.read_exact(&mut chunk));
        self.has_faulted.fetch_or(read.is_err(), Relaxed);
        chunk.into()
    }
}

impl Stream for Chunks {
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let start = (position as usize).min(self.size);
        let (mut position, end) = (start, self.size.min(start + buffer.len()));
        while position < end {
            let number = position / self.chunk_size;
            let inflate = || Ok::<_, Infallible>(self.inflate(number));
            let Ok(chunk) = INFLATED.get_or_insert_with(&(self.id, number), inflate);
            let mut rest = &chunk[position % self.chunk_size..];
            position += rest.read(&mut buffer[position - start..])?;
        }
        Ok(end - start)
    }

    fn has_faulted(&self) -> bool {
        self.has_faulted.load(Relaxed)
    }
}
