//! Bounds-checked, big-endian reads that borrow from their input.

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
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.try_into().ok()
    }

    #[inline]
    pub fn u8(&mut self) -> Option<u8> {
        let byte = *self.bytes.get(self.position)?;
        self.position += 1;
        Some(byte)
    }

    #[inline]
    pub fn i16(&mut self) -> Option<i16> {
        self.array().map(i16::from_be_bytes)
    }

    #[inline]
    pub fn i32(&mut self) -> Option<i32> {
        self.array().map(i32::from_be_bytes)
    }

    #[inline]
    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_be_bytes)
    }

    #[inline]
    pub fn i64(&mut self) -> Option<i64> {
        self.array().map(i64::from_be_bytes)
    }

    /// A zigzag varint of up to 64 bits.
    #[inline(always)]
    pub fn varlong(&mut self) -> Option<i64> {
        self.unsigned_varlong().map(unzigzag)
    }

    /// A varint of up to ten bytes. A failure leaves the position after the bytes that it read.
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

/// Undoes the zigzag encoding, which keeps the varints of small negative numbers short.
#[inline(always)]
pub fn unzigzag(value: u64) -> i64 {
    (value >> 1).cast_signed() ^ -(value & 1).cast_signed()
}
