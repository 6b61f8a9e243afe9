//! Finds where any of several hundred thousand byte strings may be, in one pass.
//!
//! An Aho-Corasick automaton has a state for nearly every byte of every string, so at this scale it
//! outgrows both the processor's cache and the memory limit. Here each string is known by one
//! *anchor*: up to eight of its bytes, chosen to be rare among the strings. Wherever the input
//! uses only the strings' bytes, it is tested against a Bloom filter of the anchors, which stays in the cache.

use std::ops::Range;

use hashbrown::HashMap;

use super::alphabet::Alphabet;

const WORD: usize = size_of::<u64>();
/// Setting this bit in each byte makes an anchor blind to the case of ASCII letters.
const CASE_BITS: u64 = u64::from_ne_bytes([0x20; WORD]);
/// Strings are grouped by length, so that one short string does not shorten every anchor.
const LENGTH_GROUPS: [Range<usize>; 3] = [1..4, 4..WORD, WORD..usize::MAX];

pub struct Matcher(Vec<Group>);

impl Matcher {
    /// No string may be empty.
    pub fn new(strings: &[&[u8]]) -> Self {
        let groups = LENGTH_GROUPS.iter().filter_map(|lengths| {
            let members = (0..).zip(strings.iter().copied());
            Group::new(members.filter(|(_, string)| lengths.contains(&string.len())))
        });
        Self(groups.collect())
    }

    /// Gives `visit` a string's index and a position in `input`, for every place where that string
    /// starts in any ASCII case, and for some where it does not. The caller compares.
    #[inline]
    pub fn candidates(&self, input: &[u8], mut visit: impl FnMut(usize, usize)) {
        for group in &self.0 {
            group.candidates(input, &mut visit);
        }
    }
}

/// Strings whose anchors have one width.
struct Group {
    width: usize,
    /// The strings' bytes, in both cases.
    alphabet: Alphabet,
    filter: Vec<u64>,
    /// For each anchor, its part of `members`.
    by_anchor: HashMap<u64, Range<u32>>,
    members: Vec<Member>,
}

#[derive(Clone, Copy)]
struct Member {
    string: u32,
    /// Where in the string its anchor starts.
    anchor_at: u32,
}

impl Group {
    fn new<'a>(strings: impl Iterator<Item = (u32, &'a [u8])> + Clone) -> Option<Self> {
        let width = strings.clone().map(|(_, s)| s.len()).min()?.min(WORD);
        let anchors = |string: &'a [u8]| string.windows(width).map(|w| anchor(padded(w), width));
        // Ids share long parts, such as `customer-` or `@example.com`, which make poor anchors.
        let mut uses = vec![0_u16; (32 * strings.clone().count()).next_power_of_two()];
        let last_slot = uses.len() - 1;
        let slot = |anchor| (hash(anchor) >> 32) as usize & last_slot;
        for anchor in strings.clone().flat_map(|(_, string)| anchors(string)) {
            uses[slot(anchor)] = uses[slot(anchor)].saturating_add(1);
        }
        let mut alphabet = Alphabet::EMPTY;
        for byte in strings.clone().flat_map(|(_, string)| string) {
            alphabet.add(byte.to_ascii_lowercase());
            alphabet.add(byte.to_ascii_uppercase());
        }
        let mut chosen = Vec::from_iter(strings.filter_map(|(string, bytes)| {
            let rarest = (0..)
                .zip(anchors(bytes))
                .min_by_key(|&(_, a)| uses[slot(a)]);
            rarest.map(|(anchor_at, anchor)| (anchor, Member { string, anchor_at }))
        }));
        chosen.sort_by_key(|&(anchor, _)| anchor);

        let mut group = Self {
            width,
            alphabet,
            filter: vec![0; (chosen.len() / 2).next_power_of_two().max(256)],
            by_anchor: HashMap::new(),
            members: chosen.iter().map(|&(_, member)| member).collect(),
        };
        for (index, &(anchor, _)) in (0..).zip(&chosen) {
            let (word, bits) = filter_bits(anchor, group.filter.len());
            group.filter[word] |= bits;
            group.by_anchor.entry(anchor).or_insert(index..index).end += 1;
        }
        Some(group)
    }

    #[inline]
    fn candidates(&self, input: &[u8], visit: &mut impl FnMut(usize, usize)) {
        let (filter, width) = (&self.filter[..], self.width);
        for position in self.alphabet.stretches(input, width) {
            let rest = &input[position..];
            let word = rest.first_chunk().copied().map(u64::from_le_bytes);
            let anchor = anchor(word.unwrap_or_else(|| padded(rest)), width);
            let (word, bits) = filter_bits(anchor, filter.len());
            if filter[word] & bits == bits {
                self.visit_members(anchor, position, visit);
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn visit_members(&self, anchor: u64, position: usize, visit: &mut impl FnMut(usize, usize)) {
        let members = self.by_anchor.get(&anchor).cloned().unwrap_or_default();
        for member in &self.members[members.start as usize..members.end as usize] {
            if let Some(start) = position.checked_sub(member.anchor_at as usize) {
                visit(member.string as usize, start);
            }
        }
    }
}

/// Up to eight bytes as a word, the first of them lowest.
#[inline]
fn padded(bytes: &[u8]) -> u64 {
    let bytes = bytes.iter().rev();
    bytes.fold(0, |word, &byte| word << 8 | u64::from(byte))
}

#[inline]
fn anchor(word: u64, width: usize) -> u64 {
    (word | CASE_BITS) & (u64::MAX >> (8 * (WORD - width)))
}

#[inline]
fn hash(anchor: u64) -> u64 {
    let product = u128::from(anchor) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

/// Which of a filter's `words` holds an anchor's two bits, and those bits.
#[inline]
fn filter_bits(anchor: u64, words: usize) -> (usize, u64) {
    let hash = hash(anchor);
    let bits = 1 << (hash & 63) | 1 << (hash >> 58);
    ((hash >> 32) as usize & (words - 1), bits)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_place_that_a_plain_search_finds_is_a_candidate() {
        let mut rng = fastrand::Rng::with_seed(1);
        for round in 0..300 {
            let mut text = |lengths: Range<usize>| {
                let length = rng.usize(lengths);
                Vec::from_iter((0..length).map(|_| b"aA\0b"[rng.usize(..4 - round % 3)]))
            };
            let strings = Vec::from_iter((0..20).map(|_| text(1 + round % 9..14)));
            let (strings, input) = (Vec::from_iter(strings.iter().map(|s| &s[..])), text(0..150));
            let mut candidates = BTreeSet::new();
            Matcher::new(&strings).candidates(&input, |string, at| {
                candidates.insert((string, at));
            });
            for (index, string) in strings.iter().enumerate() {
                for (at, window) in input.windows(string.len()).enumerate() {
                    let is_there = window.eq_ignore_ascii_case(string);
                    assert!(!is_there || candidates.contains(&(index, at)), "{round}");
                }
            }
        }
    }
}
