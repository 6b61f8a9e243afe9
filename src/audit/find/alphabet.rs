//! Finds the stretches of an input that use only certain bytes. The costlier searches look nowhere else.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16, u8x64};

/// The bytes that are tested at once.
const WINDOW: usize = u64::BITS as usize;

pub struct Alphabet {
    has: [bool; 256],
    /// The same set for SIMD, as one table for ASCII and one for the rest. A byte's low half picks the
    /// entry, and its high half the bit.
    tables: [[u8; 16]; 2],
}

impl Alphabet {
    pub const EMPTY: Self = Self {
        has: [false; _],
        tables: [[0; _]; _],
    };

    pub const fn add(&mut self, byte: u8) {
        let byte = byte as usize;
        self.has[byte] = true;
        self.tables[byte >> 7][byte & 15] |= 1 << (byte >> 4 & 7);
    }

    /// Each position at which `length` bytes of the alphabet follow, in order. `length` is 1 to 64.
    #[inline(always)]
    pub fn stretches(&self, input: &[u8], length: usize) -> impl Iterator<Item = usize> {
        let (mut window, mut next_window, mut starts) = (0, 0, 0_u64);
        std::iter::from_fn(move || {
            while starts == 0 {
                window = next_window;
                let rest = input.get(window..).filter(|rest| rest.len() >= length)?;
                starts = starts_of_runs(self.members(rest), length);
                // Windows overlap, so that each stretch lies whole in one.
                next_window += WINDOW + 1 - length;
            }
            let first = window + starts.trailing_zeros() as usize;
            starts &= starts - 1;
            Some(first)
        })
    }

    /// A bit for each of the first 64 bytes that is in the alphabet.
    #[inline]
    fn members(&self, input: &[u8]) -> u64 {
        let add = |bits: u64, &byte: &u8| bits << 1 | u64::from(self.has[usize::from(byte)]);
        match input.first_chunk() {
            Some(window) => dispatch!(Level::new(), simd => self.members_of_window(simd, window)),
            None => input.iter().rfold(0, add),
        }
    }

    #[inline(always)]
    fn members_of_window<S: Simd>(&self, simd: S, window: &[u8; WINDOW]) -> u64 {
        const BITS: [u8; 16] = [1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128];
        let bytes = u8x64::from_slice(simd, window);
        let ascii = look_up(simd, &self.tables[0], bytes & 15);
        let others = look_up(simd, &self.tables[1], bytes & 15);
        let entries = bytes.simd_lt(0x80).select(ascii, others);
        let bits = entries & look_up(simd, &BITS, bytes >> 4);
        !bits.simd_eq(0).to_bitmask()
    }
}

/// The bits from which `length` bits in a row are set.
#[inline]
fn starts_of_runs(mut bits: u64, length: usize) -> u64 {
    let mut covered = 1;
    while covered < length {
        let more = covered.min(length - covered);
        bits &= bits >> more;
        covered += more;
    }
    bits
}

#[inline(always)]
fn look_up<S: Simd>(simd: S, table: &[u8; 16], indices: u8x64<S>) -> u8x64<S> {
    u8x64::block_splat(u8x16::from_slice(simd, table)).swizzle_dyn_within_blocks(indices)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stretches_are_those_of_a_plain_search() {
        let mut rng = fastrand::Rng::with_seed(1);
        for round in 0..1000 {
            let letters = Vec::from_iter((0..=round % 100).map(|_| rng.u8(..)));
            let mut alphabet = Alphabet::EMPTY;
            letters.iter().for_each(|&letter| alphabet.add(letter));
            let (size, length) = (rng.usize(..300), rng.usize(1..=[8, WINDOW][round % 2]));
            let input = Vec::from_iter((0..size).map(|_| match rng.usize(..2 * length) {
                0 => rng.u8(..),
                _ => letters[rng.usize(..letters.len())],
            }));
            let is_stretch = |bytes: &[u8]| bytes.iter().all(|byte| letters.contains(byte));
            let windows = input.windows(length).enumerate();
            let expected = windows.filter_map(|(at, bytes)| is_stretch(bytes).then_some(at));
            assert!(alphabet.stretches(&input, length).eq(expected), "{round}");
            if let Some(window) = input.first_chunk() {
                let old =
                    dispatch!(Level::baseline(), it => alphabet.members_of_window(it, window));
                assert_eq!(old, alphabet.members(window));
            }
        }
    }
}
