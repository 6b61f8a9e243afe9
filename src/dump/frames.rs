//! Splits a file into batches as Kafka does: by their lengths alone, with no way past damage.

use crate::segment::{Fault, Header, LENGTH_AT, LOG_OVERHEAD, MAGIC_AT, MIN_LENGTH};
use crate::util::Cursor;

/// The bytes of one batch, unchecked.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub position: usize,
    pub bytes: &'a [u8],
}

impl Frame<'_> {
    pub fn magic(&self) -> i8 {
        self.bytes[MAGIC_AT] as i8
    }

    /// Kafka reads an unknown magic as the nearest one that it knows.
    pub fn header(&self) -> Result<Header, Fault> {
        let known = match self.magic() {
            0..=2 => return Header::parse(self.bytes),
            ..0 => 1,
            3.. => 2,
        };
        let mut copy = self.bytes.to_vec();
        copy[MAGIC_AT] = known;
        Header::parse(&copy)
    }
}

/// What follows the last batch of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tail {
    /// What is left, if anything, is less than a batch.
    Short,
    /// The unused part of a preallocated segment.
    Zeros,
    BadLength(i32),
}

#[derive(Clone)]
pub struct Frames<'a> {
    file: &'a [u8],
    position: usize,
}

impl<'a> Frames<'a> {
    pub fn new(file: &'a [u8], position: usize) -> Self {
        Self { file, position }
    }

    pub fn next_position(&self) -> usize {
        self.position
    }

    /// Call it once the batches have run out. A sparse file is not read beyond `zeros_from`.
    pub fn tail(&self, zeros_from: Option<usize>) -> Tail {
        let stored = zeros_from.map_or(usize::MAX, |end| end.saturating_sub(self.position));
        match self.length() {
            Some(0) if self.rest().iter().take(stored).all(|&byte| byte == 0) => Tail::Zeros,
            Some(length @ ..MIN_LENGTH) => Tail::BadLength(length),
            _ => Tail::Short,
        }
    }

    fn rest(&self) -> &'a [u8] {
        self.file.get(self.position..).unwrap_or_default()
    }

    fn length(&self) -> Option<i32> {
        let rest = self.rest();
        Cursor::at(rest, LENGTH_AT)
            .i32()
            .filter(|_| rest.len() > MAGIC_AT + 1)
    }
}

impl<'a> Iterator for Frames<'a> {
    type Item = Frame<'a>;

    #[inline]
    fn next(&mut self) -> Option<Frame<'a>> {
        let length = self.length().filter(|&length| length >= MIN_LENGTH)?;
        let frame = Frame {
            position: self.position,
            bytes: self.rest().get(..LOG_OVERHEAD + length as usize)?,
        };
        self.position += frame.bytes.len();
        Some(frame)
    }
}
