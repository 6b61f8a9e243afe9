//! Batches as `FileLogInputStream` finds them: by their lengths alone, with no way past damage.

use crate::segment::{Header, LENGTH_AT, LOG_OVERHEAD, MAGIC_AT, MIN_LENGTH};
use crate::util::Cursor;

/// Bytes that Kafka takes for a batch.
#[derive(Clone, Copy)]
pub(super) struct Frame<'a> {
    file: &'a [u8],
    pub position: usize,
    pub size: usize,
}

/// An exception that the bytes at a position cause.
pub(super) struct Thrown {
    pub position: usize,
    pub why: &'static str,
}

/// The frames from `start` that end by `end`. They stop in silence at one that does not.
pub(super) fn frames(
    file: &[u8],
    start: usize,
    end: usize,
) -> impl Iterator<Item = Result<Frame<'_>, Thrown>> {
    let mut next = Some(start);
    std::iter::from_fn(move || {
        let position = next.take().filter(|&at| at + MAGIC_AT + 1 < end)?;
        let length = Cursor::at(file, position + LENGTH_AT).i32()?;
        if length < MIN_LENGTH {
            let why = "it meets a batch length that is too small";
            return Some(Err(Thrown { position, why }));
        }
        let size = LOG_OVERHEAD + length as usize;
        next = Some(position + size).filter(|&next| next <= end);
        next.map(|_| {
            Ok(Frame {
                file,
                position,
                size,
            })
        })
    })
}

impl<'a> Frame<'a> {
    pub fn bytes(&self) -> &'a [u8] {
        &self.file[self.position..][..self.size]
    }

    pub fn magic(&self) -> i8 {
        self.bytes()[MAGIC_AT].cast_signed()
    }

    /// Kafka reads any magic above 2 as 2, and any below as an old message.
    pub fn header(&self) -> Result<Header, Thrown> {
        let header = Header::parse_as(self.magic().clamp(0, 2) as u8, &self.file[self.position..]);
        header.ok_or(self.throws("it meets a batch that is too short for its header"))
    }

    /// `ensureValid`.
    pub fn valid_header(&self) -> Option<Header> {
        let header = self.header().ok()?;
        let is_valid = self.size >= header.least_size() && header.check_crc(self.bytes()).is_ok();
        is_valid.then_some(header)
    }

    /// An old wrapper stores only its last offset, which serves a search as well as its first. But
    /// Kafka inflates it to learn the first.
    pub fn base_offset(&self) -> Result<i64, Thrown> {
        let is_wrapper = self.magic() < 2 && self.header()?.is_wrapper();
        if is_wrapper && self.valid_header().is_none() {
            return Err(self.throws("it cannot inflate what it takes for an old message"));
        }
        Ok(Cursor::new(self.bytes()).i64().unwrap_or_default())
    }

    pub fn throws(&self, why: &'static str) -> Thrown {
        let position = self.position;
        Thrown { position, why }
    }
}
