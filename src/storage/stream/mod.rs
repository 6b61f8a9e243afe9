//! Bytes that are stored packed, and can be read from any position.

mod deflate;
mod paged;
mod sparse;
mod zstd;

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

pub use self::zstd::Spooling;
pub(super) use self::zstd::Zstd;
pub(super) use deflate::Deflate;
pub(super) use sparse::{Piece, Sparse};

use super::interface::Bytes;

/// A file up to this size is read at once, which is cheaper than a map.
const READ_WHOLE: u64 = 16 << 10;
/// Twice the most that Kafka lets a file grow to.
pub(super) const LARGEST_FILE: u64 = 4 << 30;
/// How many files that are packed one by one keep what they have learnt about seeking.
const MOST_REMEMBERING: usize = 12;

pub(super) trait Stream: Send + Sync {
    /// Fills `buffer` as far as the stream goes. An error comes only if there is no byte to give.
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> io::Result<usize>;

    /// These bytes where they lie, if they are not packed.
    fn window(&self, _bytes: Range<u64>) -> Option<Bytes> {
        None
    }

    /// Fails if there is no room to give `_size` bytes.
    fn reserve(&self, _size: u64) -> io::Result<()> {
        Ok(())
    }

    /// How far into the packed bytes it has read.
    fn packed_position(&self) -> Option<u64> {
        None
    }

    /// Whether it has given zeros for bytes that it could not unpack.
    fn has_faulted(&self) -> bool {
        false
    }

    /// Frees what it holds to make seeks quick.
    fn forget(&self) {}
}

impl Stream for Bytes {
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let mut rest = self.get(position as usize..).unwrap_or_default();
        io::Read::read(&mut rest, buffer)
    }

    fn window(&self, bytes: Range<u64>) -> Option<Bytes> {
        self.slice(bytes.start as usize..bytes.end as usize)
    }
}

/// What a file's first bytes say that it is packed with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Packing {
    Gzip,
    Zstd,
}

impl Packing {
    pub fn of(file: &[u8]) -> Option<Self> {
        match file {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // `pzstd` starts with a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }
}

/// A range of a stream as a file's content, of which only the parts in use are unpacked.
pub(super) fn content(
    stream: Arc<dyn Stream>,
    bytes: Range<u64>,
    zeros_from: Option<u64>,
) -> io::Result<Bytes> {
    let size = bytes.end - bytes.start;
    if size > LARGEST_FILE {
        return Err(io::Error::other(
            "it is over 4 GiB, which no file of Kafka's is",
        ));
    }
    if let Some(window) = stream.window(bytes.clone()) {
        return Ok(window);
    }
    if size <= READ_WHOLE {
        return read_exactly(&*stream, bytes).map(Bytes::new);
    }
    content_in_part(stream, bytes, zeros_from)
}

/// As [`content`], and even a small file shows the part of it that can be read.
pub(super) fn content_in_part(
    stream: Arc<dyn Stream>,
    bytes: Range<u64>,
    zeros_from: Option<u64>,
) -> io::Result<Bytes> {
    let size = bytes.end - bytes.start;
    stream.reserve(zeros_from.unwrap_or(size))?;
    paged::map(stream, bytes, zeros_from)
}

pub(super) fn read_exactly(stream: &dyn Stream, bytes: Range<u64>) -> io::Result<Vec<u8>> {
    let mut buffer = vec![0; (bytes.end - bytes.start) as usize];
    match stream.read_at(bytes.start, &mut buffer)? == buffer.len() {
        true => Ok(buffer),
        false => Err(cut_short()),
    }
}

pub(super) fn cut_short() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the packed data is cut short")
}

/// Reads on from `position`, and returns where the stream ends, with the reason if that is early.
pub(super) fn find_end(
    stream: &dyn Stream,
    mut position: u64,
    limit: u64,
) -> (u64, io::Result<()>) {
    let mut buffer = vec![0; 256 << 10];
    while position <= limit {
        match stream.read_at(position, &mut buffer) {
            Ok(0) => break,
            Ok(count) => position += count as u64,
            Err(error) => return (position, Err(error)),
        }
    }
    (position, Ok(()))
}

/// One file's stream. Thousands may be open, so only the last few that were read keep their state.
pub(super) struct OneOfMany(pub Arc<dyn Stream>);

impl Stream for OneOfMany {
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> io::Result<usize> {
        static RECENT: Mutex<VecDeque<Weak<dyn Stream>>> = Mutex::new(VecDeque::new());
        let read = self.0.read_at(position, buffer);
        let oldest = {
            let (mut recent, own) = (RECENT.lock(), Arc::downgrade(&self.0));
            recent.retain(|other| !other.ptr_eq(&own));
            recent.push_back(own);
            (recent.len() > MOST_REMEMBERING).then(|| recent.pop_front()?.upgrade())
        };
        oldest.flatten().inspect(|stream| stream.forget());
        read
    }

    fn reserve(&self, size: u64) -> io::Result<()> {
        self.0.reserve(size)
    }
}
