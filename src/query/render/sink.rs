//! Where rendered records are gathered.

use std::io::{self, Write};

/// Larger than the output of any usual batch.
const MOST_PLAIN: usize = 8 << 20;
/// The most of a key or value that a writer adds between two pauses. Base64 needs a multiple of 3.
pub(super) const PART: usize = 3 << 16;

pub trait Sink {
    /// The end of the output, to add to.
    fn tail(&mut self) -> &mut Vec<u8>;

    /// Lets the sink put away what it has so far.
    #[inline]
    fn pause(&mut self) {}

    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        self.tail().extend_from_slice(bytes);
    }
}

impl Sink for Vec<u8> {
    #[inline]
    fn tail(&mut self) -> &mut Vec<u8> {
        self
    }
}

/// Output that waits for its turn to be printed. Escapes and field names can make it forty times
/// the size of its batch, so a large output is held compressed, which takes those out again.
#[derive(Default)]
pub struct Rendered {
    /// Each with its plain size.
    packed: Vec<(Vec<u8>, usize)>,
    packed_size: usize,
    tail: Vec<u8>,
}

impl Rendered {
    /// The size once it is printed.
    pub fn size(&self) -> usize {
        self.packed_size + self.tail.len()
    }

    pub fn clear(&mut self) {
        (self.packed, self.packed_size) = (Vec::new(), 0);
        self.tail.clear();
    }

    pub fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        for (packed, size) in &self.packed {
            out.write_all(&zstd::bulk::decompress(packed, *size)?)?;
        }
        out.write_all(&self.tail)
    }

    #[cold]
    fn pack(&mut self) {
        // Each write to a terminal is escaped by itself, so no character may be split.
        let is_continuation = |byte: &&u8| **byte & 0xc0 == 0x80;
        let last_character = self.tail.iter().rev().take(3).take_while(is_continuation);
        let size = self.tail.len() - last_character.count() - 1;
        if let Ok(mut packed) = zstd::bulk::compress(&self.tail[..size], 1) {
            packed.shrink_to_fit();
            self.packed.push((packed, size));
            self.packed_size += size;
            self.tail.drain(..size);
        }
    }
}

impl Sink for Rendered {
    #[inline]
    fn tail(&mut self) -> &mut Vec<u8> {
        &mut self.tail
    }

    #[inline]
    fn pause(&mut self) {
        if self.tail.len() > MOST_PLAIN {
            self.pack();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_output_is_held_small_and_comes_back_in_whole_characters() {
        struct Text(String);
        impl Write for Text {
            fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
                self.0 += str::from_utf8(bytes).unwrap();
                Ok(bytes.len())
            }
            fn flush(&mut self) -> io::Result<()> {
                Ok(())
            }
        }
        let (text, mut rendered) = ("é😀".repeat(5 << 20), Rendered::default());
        for part in text.as_bytes().chunks(100_003) {
            rendered.put(part);
            rendered.pause();
        }
        assert_eq!(rendered.size(), text.len());
        assert!(rendered.tail.len() <= MOST_PLAIN && rendered.packed[0].0.capacity() < 1 << 16);
        let mut printed = Text(String::new());
        rendered.write_to(&mut printed).unwrap();
        assert!(printed.0 == text);
    }
}
