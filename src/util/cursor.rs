//! Bounds-checked, big-endian reads that borrow from their input.

use byteorder::{BigEndian, ByteOrder};

/// A position in a slice. Every read gives `None` instead of passing the end.
#[derive(Clone, Copy, Debug)]
pub struct Cursor<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self::at(bytes, 0)
    }

    pub fn at(bytes: &'a [u8], position: usize) -> Self {
        Self { bytes, position }
    }

    pub fn position(&self) -> usize {
        self.position
    }

    pub fn rest(&self) -> &'a [u8] {
        self.bytes.get(self.position..).unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.position >= self.bytes.len()
    }

    #[inline]
    pub fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        let end = self.position.checked_add(count)?;
        let taken = self.bytes.get(self.position..end)?;
        self.position = end;
        Some(taken)
    }

    #[inline]
    pub fn u8(&mut self) -> Option<u8> {
        let byte = *self.bytes.get(self.position)?;
        self.position += 1;
        Some(byte)
    }

    #[inline]
    pub fn i16(&mut self) -> Option<i16> {
        self.take(2).map(BigEndian::read_i16)
    }

    #[inline]
    pub fn i32(&mut self) -> Option<i32> {
        self.take(4).map(BigEndian::read_i32)
    }

    #[inline]
    pub fn u32(&mut self) -> Option<u32> {
        self.take(4).map(BigEndian::read_u32)
    }

    #[inline]
    pub fn i64(&mut self) -> Option<i64> {
        self.take(8).map(BigEndian::read_i64)
    }

    /// A zigzag varint of up to 64 bits.
    #[inline(always)]
    pub fn varlong(&mut self) -> Option<i64> {
        let raw = self.unsigned_varlong()?;
        Some((raw >> 1) as i64 ^ -((raw & 1) as i64))
    }

    #[inline(always)]
    pub fn unsigned_varlong(&mut self) -> Option<u64> {
        // Nearly all take one or two bytes.
        let first = u64::from(self.u8()?);
        if first < 0x80 {
            return Some(first);
        }
        let second = u64::from(self.u8()?);
        let mut value = first & 0x7f | (second & 0x7f) << 7;
        if second < 0x80 {
            return Some(value);
        }
        for shift in (14..64).step_by(7) {
            let byte = self.u8()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    /// A zigzag varint that counts something, and so is not negative.
    #[inline(always)]
    pub fn count(&mut self) -> Option<usize> {
        let raw = self.unsigned_varlong()?;
        usize::try_from(raw >> 1).ok().filter(|_| raw & 1 == 0)
    }

    /// The `length` bytes that follow; the inner `None` is Kafka's null, a negative length.
    #[inline(always)]
    pub fn nullable(&mut self, length: i64) -> Option<Option<&'a [u8]>> {
        match usize::try_from(length) {
            Ok(length) => self.take(length).map(Some),
            Err(_) => Some(None),
        }
    }
}
