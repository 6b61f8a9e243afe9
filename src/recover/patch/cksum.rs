//! The checksum of `cksum`, the only one that every POSIX system can work out.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cksum {
    crc: u32,
    pub size: u64,
}

impl Cksum {
    /// It is zlib's CRC with the bits in the other order, so a mirror image lets us use the fast one.
    pub fn of(bytes: &[u8]) -> Self {
        let size = bytes.len() as u64;
        let length = &size.to_le_bytes()[..(u64::BITS - size.leading_zeros()).div_ceil(8) as usize];
        let (mut crc, mut mirrored) = (crc32fast::Hasher::new_with_initial(!0), Vec::new());
        for part in bytes.chunks(32 << 10).chain([length]) {
            mirrored.clear();
            mirrored.extend(part.iter().map(|byte| byte.reverse_bits()));
            crc.update(&mirrored);
        }
        let crc = crc.finalize().reverse_bits();
        Self { crc, size }
    }
}

impl fmt::Display for Cksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.crc, self.size)
    }
}
