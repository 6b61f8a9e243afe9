//! Numbers as Avro and Protobuf write them, for payloads that no schema decodes.
//!
//! A varint is so short that other bytes often look like it. A match therefore proves nothing, but
//! it does keep a term from being called gone.

use hashbrown::HashMap;

const LONGEST: usize = 10;
const MORE: u8 = 0x80;

/// For each value of a varint, the terms that it would stand for.
pub struct Varints(HashMap<u64, Vec<u32>>);

impl Varints {
    pub fn new(terms: &[String]) -> Self {
        let mut by_value = HashMap::<_, Vec<_>>::new();
        for (term, text) in (0..).zip(terms) {
            let signed = text.parse::<i64>().ok();
            let plain = signed.map(i64::cast_unsigned).or(text.parse().ok());
            let zigzag = signed.map(|number| ((number << 1) ^ (number >> 63)).cast_unsigned());
            for value in plain.into_iter().chain(zigzag) {
                by_value.entry(value).or_default().push(term);
            }
        }
        Self(by_value)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Gives `found` the terms of all varints in `input` that have `shortest` bytes or more.
    pub fn find(&self, input: &[u8], shortest: usize, mut found: impl FnMut(u32)) {
        for run in input.split_inclusive(|byte| byte & MORE == 0) {
            if run.len() < shortest || run[run.len() - 1] & MORE != 0 {
                continue;
            }
            // The field before a varint may end in any byte, so each end of the run can be one.
            let mut value = 0_u64;
            for (length, byte) in (1..=LONGEST).zip(run.iter().rev()) {
                value = value << 7 | u64::from(byte & !MORE);
                if length >= shortest
                    && let Some(terms) = self.0.get(&value)
                {
                    terms.iter().copied().for_each(&mut found);
                }
            }
        }
    }
}
