//! A set of byte pairs that stays in the processor's cache, to test at every position of an input.

pub struct Pairs([u64; (1 << u16::BITS) / 64]);

impl Pairs {
    pub const EMPTY: Self = Self([0; _]);

    pub const fn add(&mut self, pair: [u8; 2]) {
        let index = u16::from_le_bytes(pair) as usize;
        self.0[index / 64] |= 1 << (index % 64);
    }

    #[inline]
    pub fn has(&self, pair: [u8; 2]) -> bool {
        let index = usize::from(u16::from_le_bytes(pair));
        self.0[index / 64] >> (index % 64) & 1 != 0
    }
}
