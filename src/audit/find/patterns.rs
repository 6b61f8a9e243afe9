//! Every spelling of every term as bytes, and the rules for when one matches.

use std::ops::Range;

use hashbrown::HashMap;
use serde::Serialize;
use unicode_normalization::UnicodeNormalization;
use uuid::Uuid;

use super::bare_strings;
use super::form::Spelling;
use super::matcher::Matcher;

/// From 2001 to 2096, in milliseconds.
const WINDOW_TIMES: Range<i64> = 1_000_000_000_000..4_000_000_000_000;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct MatchRules {
    pub ignore_case: bool,
    /// A term that starts or ends with a word character may not touch another there.
    pub word: bool,
}

pub struct Patterns {
    patterns: Vec<Pattern>,
    /// The bytes of all patterns, one after another.
    bytes: Vec<u8>,
    matcher: Matcher,
    /// Four bytes turn up by chance in any binary data, so they count only as a whole payload or key.
    ints: HashMap<[u8; 4], Vec<u32>>,
    rules: MatchRules,
    /// Whether case must be ignored beyond ASCII, which takes a copy of the input.
    folds_case: bool,
    shortest: usize,
}

struct Pattern {
    term: u32,
    bytes: Range<u32>,
    spelling: Spelling,
    ignores_ascii_case: bool,
    /// Whether the term's first and last characters need a word boundary beside them.
    needs_boundary: [bool; 2],
}

impl Patterns {
    pub fn new(terms: &[String], rules: MatchRules) -> Self {
        let (mut patterns, mut bytes) = (Vec::new(), Vec::new());
        let mut ints = HashMap::<_, Vec<_>>::new();
        for (term, text) in (0..).zip(terms) {
            let uuid = Uuid::try_parse(text).ok();
            let ends = [text.chars().next(), text.chars().next_back()];
            for (spelling, spelt) in spellings(text, uuid, rules) {
                let is_text = !matches!(spelling, Spelling::Long | Spelling::Uuid);
                let start = bytes.len() as u32;
                bytes.extend(spelt);
                patterns.push(Pattern {
                    term,
                    bytes: start..bytes.len() as u32,
                    spelling,
                    ignores_ascii_case: is_text && (rules.ignore_case || uuid.is_some()),
                    needs_boundary: ends.map(|c| is_text && rules.word && is_word_character(c)),
                });
            }
            if let Ok(int) = text.parse::<i32>() {
                ints.entry(int.to_be_bytes()).or_default().push(term);
            }
        }
        let strings = Vec::from_iter(patterns.iter().map(|pattern| pattern.of(&bytes)));
        Self {
            matcher: Matcher::new(&strings),
            shortest: strings.iter().map(|s| s.len()).min().unwrap_or(1),
            folds_case: rules.ignore_case && !terms.iter().all(|term| term.is_ascii()),
            patterns,
            bytes,
            ints,
            rules,
        }
    }

    /// The length of the shortest spelling of any term.
    pub fn shortest(&self) -> usize {
        self.shortest
    }

    /// Gives `found` the index and spelling of each term in `input`, once or more. `is_decoded`
    /// says that the strings in `input` are searched in their decoded form as well.
    #[inline]
    pub fn find(&self, input: &[u8], is_decoded: bool, mut found: impl FnMut(u32, Spelling)) {
        // In a binary format, the length before a string or the field after it can be any byte.
        let has_words = self.rules.word && (is_decoded || is_text(input));
        self.find_exactly(input, has_words, &mut found);
        if self.folds_case && !input.is_ascii() {
            let folded = fold_case(&String::from_utf8_lossy(input));
            self.find_exactly(folded.as_bytes(), has_words, &mut |term, spelling| {
                if spelling == Spelling::Text {
                    found(term, spelling);
                }
            });
        }
    }

    /// The terms that are the number in a payload of four bytes, or in a windowed key of Kafka
    /// Streams. There a time follows it, and perhaps a sequence number or another time.
    #[inline]
    pub fn ints(&self, payload: &[u8]) -> &[u32] {
        let is_time = |time: &[u8; 8]| WINDOW_TIMES.contains(&i64::from_be_bytes(*time));
        let int = payload
            .split_first_chunk()
            .filter(|(_, rest)| match rest.len() {
                0 => true,
                8 | 12 | 16 => rest.first_chunk().is_some_and(is_time),
                _ => false,
            });
        let terms = int.and_then(|(int, _)| self.ints.get::<[u8; 4]>(int));
        terms.map_or(&[], Vec::as_slice)
    }

    #[inline]
    fn find_exactly(&self, input: &[u8], has_words: bool, found: &mut impl FnMut(u32, Spelling)) {
        self.matcher.candidates(input, |index, start| {
            let pattern = &self.patterns[index];
            let wanted = pattern.of(&self.bytes);
            let span = start..start + wanted.len();
            let Some(there) = input.get(span.clone()) else {
                return;
            };
            let is_equal = match pattern.ignores_ascii_case {
                true => there.eq_ignore_ascii_case(wanted),
                false => there == wanted,
            };
            let is_alone_in = |string: Range<usize>| {
                let (before, after) = (string.start..span.start, span.end..string.end);
                pattern.stands_alone(&input[before], &input[after], has_words)
            };
            if is_equal
                && (is_alone_in(0..input.len())
                    || bare_strings::around(input, &span).is_some_and(is_alone_in))
            {
                found(pattern.term, pattern.spelling);
            }
        });
    }
}

impl Pattern {
    fn of<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        &bytes[self.bytes.start as usize..self.bytes.end as usize]
    }

    fn stands_alone(&self, before: &[u8], after: &[u8], has_words: bool) -> bool {
        let neighbours = match self.spelling {
            Spelling::Utf16le => utf16_neighbours(before, after, u16::from_le_bytes),
            Spelling::Utf16be => utf16_neighbours(before, after, u16::from_be_bytes),
            // A bare Avro or Protobuf string is all text if its length looks like a letter.
            Spelling::Text if is_length(before.last(), self.bytes.len()) => return true,
            Spelling::Text if has_words => {
                let before = String::from_utf8_lossy(&before[before.len().saturating_sub(4)..]);
                let after = String::from_utf8_lossy(&after[..after.len().min(4)]);
                [before.chars().next_back(), after.chars().next()]
            }
            _ => return true,
        };
        let mut sides = self.needs_boundary.into_iter().zip(neighbours);
        !sides.any(|(needs_boundary, neighbour)| needs_boundary && is_word_character(neighbour))
    }
}

fn utf16_neighbours(before: &[u8], after: &[u8], read: fn([u8; 2]) -> u16) -> [Option<char>; 2] {
    // Latin text also reads as the other byte order, one byte along. At the payload's edge, that
    // cuts the neighbour's zero byte off.
    let units = match (before, after) {
        (&[letter], &[0, ..]) => [Some(letter.into()), after.first_chunk().copied().map(read)],
        (&[.., 0], &[letter]) => [before.last_chunk().copied().map(read), Some(letter.into())],
        _ => [before.last_chunk(), after.first_chunk()].map(|unit| unit.copied().map(read)),
    };
    // Beyond Latin-1, most units are letters, and so are those that a length or a tag makes.
    units.map(|unit| u8::try_from(unit?).ok().map(char::from))
}

fn is_length(byte: Option<&u8>, length: usize) -> bool {
    let byte = byte.filter(|byte| byte.is_ascii_alphanumeric() || **byte == b'_');
    byte.is_some_and(|&byte| [length, 2 * length].contains(&usize::from(byte)))
}

/// Scripts without case put no space between words, as in Chinese and Thai, or join particles to a
/// name, as in Korean and Arabic. So their letters do not show that a word goes on.
fn is_word_character(c: Option<char>) -> bool {
    c.is_some_and(|c| c.is_lowercase() || c.is_uppercase() || c.is_ascii_digit() || c == '_')
}

/// Whether `bytes` are UTF-8 with no control characters but white space.
#[inline]
pub fn is_text(bytes: &[u8]) -> bool {
    let is_control = |byte: u8| (byte < b' ') & !matches!(byte, b'\t' | b'\n' | b'\r');
    // Without an early exit, the compiler tests many bytes at a time.
    !bytes
        .iter()
        .fold(false, |any, &byte| any | is_control(byte))
        && (bytes.is_ascii() || simdutf8::basic::from_utf8(bytes).is_ok())
}

/// Going through upper case makes `ß` equal to `SS`, and a final sigma equal to any other.
fn fold_case(text: &str) -> String {
    let upper = text.chars().flat_map(char::to_uppercase);
    upper.flat_map(char::to_lowercase).collect()
}

fn spellings(term: &str, uuid: Option<Uuid>, rules: MatchRules) -> Vec<(Spelling, Vec<u8>)> {
    let mut texts = vec![term.to_owned()];
    if !term.is_ascii() {
        if rules.ignore_case {
            // UTF-16 and Latin-1 input is not folded, so it is searched for the usual cases.
            let lower = term.to_lowercase();
            texts.extend([
                fold_case(term),
                term.to_uppercase(),
                capitalise(&lower),
                lower,
            ]);
        }
        // `ü` is one character or two, depending on who typed it.
        let both = |text: &String| [text.clone(), text.nfc().collect(), text.nfd().collect()];
        texts = texts.iter().flat_map(both).collect();
    }
    texts.extend(uuid.map(|uuid| uuid.hyphenated().to_string()));
    texts.extend(uuid.map(|uuid| uuid.simple().to_string()));
    texts.sort_unstable();
    texts.dedup();

    let mut spellings = Vec::new();
    for text in texts {
        let utf16 = |order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect();
        spellings.push((Spelling::Utf16le, utf16(u16::to_le_bytes)));
        spellings.push((Spelling::Utf16be, utf16(u16::to_be_bytes)));
        if let (latin1, _, false) = encoding_rs::WINDOWS_1252.encode(&text)
            && !text.is_ascii()
        {
            spellings.push((Spelling::Latin1, latin1.into_owned()));
        }
        spellings.push((Spelling::Text, text.into_bytes()));
    }
    let long = (term.parse().map(i64::to_be_bytes)).or(term.parse().map(u64::to_be_bytes));
    spellings.extend(long.map(|long| (Spelling::Long, long.to_vec())));
    // .NET writes a GUID's first three fields little-endian.
    let orders = uuid.map(|uuid| [uuid.into_bytes(), uuid.to_bytes_le()]);
    spellings.extend((orders.iter().flatten()).map(|bytes| (Spelling::Uuid, bytes.to_vec())));
    spellings
}

/// Gives each word a capital letter.
fn capitalise(lower: &str) -> String {
    let words = lower.split_inclusive(|c: char| !c.is_alphabetic());
    let capitalised = words.flat_map(|word| {
        let mut letters = word.chars();
        let first = letters.next().into_iter().flat_map(char::to_uppercase);
        first.chain(letters)
    });
    capitalised.collect()
}
