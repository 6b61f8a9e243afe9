//! Numbers as binary formats write them, for bytes that no schema decodes.
//!
//! They are so short that other bytes often look like them. A match therefore proves nothing, but
//! it does keep a term from being called gone.

use hashbrown::HashMap;

use super::form::Spelling;
use super::pairs::Pairs;

const LONGEST: usize = 10;
const MORE: u8 = 0x80;

pub struct Numbers {
    /// For each value of a varint, the terms that it would stand for.
    varints: HashMap<u64, Vec<u32>>,
    /// By their first four bytes.
    fixed: HashMap<[u8; 4], Vec<Fixed>>,
    /// Those four bytes, [`folded`]. It spares most positions a lookup.
    filter: Pairs,
}

struct Fixed {
    term: u32,
    /// The other four bytes of a number that has eight.
    rest: Option<[u8; 4]>,
}

impl Numbers {
    pub fn new(terms: &[String]) -> Self {
        let (mut varints, mut fixed) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for (term, text) in (0..).zip(terms) {
            let signed = text.parse::<i64>().ok();
            let plain = signed.map(i64::cast_unsigned).or(text.parse().ok());
            let zigzag = signed.map(|number| ((number << 1) ^ (number >> 63)).cast_unsigned());
            for value in plain.into_iter().chain(zigzag) {
                varints.entry(value).or_default().push(term);
            }
            let mut add = |start, rest| fixed.entry(start).or_default().push(Fixed { term, rest });
            if let Some(long) = plain {
                let [low, high] = [long, long >> 32].map(|half| (half as u32).to_le_bytes());
                add(low, Some(high));
            }
            if let Ok(int) = text.parse().map(i32::cast_unsigned).or(text.parse()) {
                add(int.to_le_bytes(), None);
                add(int.to_be_bytes(), None);
            }
        }
        let mut filter = Pairs::EMPTY;
        fixed.keys().for_each(|start| filter.add(folded(start)));
        Self {
            varints,
            fixed,
            filter,
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.varints.is_empty()
    }

    /// Gives `found` the terms of all numbers in `input` that have `shortest` bytes or more.
    pub fn find(&self, input: &[u8], shortest: usize, mut found: impl FnMut(u32, Spelling)) {
        self.varints(input, shortest, |term| found(term, Spelling::Varint));
        self.fixed(input, shortest, |term| found(term, Spelling::Fixed));
    }

    fn fixed(&self, input: &[u8], shortest: usize, mut found: impl FnMut(u32)) {
        for (at, start) in input.array_windows::<4>().enumerate() {
            if !self.filter.has(folded(start)) {
                continue;
            }
            for number in self.fixed.get(start).into_iter().flatten() {
                let is_there = match number.rest {
                    Some(rest) => input[at + start.len()..].starts_with(&rest),
                    None => shortest <= start.len(),
                };
                if is_there {
                    found(number.term);
                }
            }
        }
    }

    fn varints(&self, input: &[u8], shortest: usize, mut found: impl FnMut(u32)) {
        for run in input.split_inclusive(|byte| byte & MORE == 0) {
            if run.len() < shortest || run[run.len() - 1] & MORE != 0 {
                continue;
            }
            // The field before a varint may end in any byte, so each end of the run can be one.
            let mut value = 0_u64;
            for (length, byte) in (1..=LONGEST).zip(run.iter().rev()) {
                value = value << 7 | u64::from(byte & !MORE);
                if length >= shortest
                    && let Some(terms) = self.varints.get(&value)
                {
                    terms.iter().copied().for_each(&mut found);
                }
            }
        }
    }
}

/// Either half alone is often zeros, in the numbers and in the data.
#[inline]
fn folded(&[a, b, c, d]: &[u8; 4]) -> [u8; 2] {
    [a ^ c, b ^ d]
}
