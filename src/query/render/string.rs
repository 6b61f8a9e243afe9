//! JSON strings and numbers. Written here because `cat --json` spends most of its time in them,
//! and values that are JSON themselves have a quote every few bytes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16, u64x2};

use super::sink::{PART, Sink};

/// The bytes that are escaped at once. With a backslash before each, they fill a SIMD register.
const WORD: usize = 8;
/// A control character sends this many bytes down the slow path.
const STRETCH: usize = 32 * WORD;

#[inline]
pub(super) fn number(out: &mut impl Sink, number: impl itoa::Integer) {
    out.put(itoa::Buffer::new().format(number).as_bytes());
}

/// Writes `bytes` as null, text or base64, and returns whether that was base64.
#[inline]
pub(super) fn bytes(out: &mut impl Sink, bytes: Option<&[u8]>) -> bool {
    match bytes {
        None => out.put(b"null"),
        Some(bytes) if bytes.is_ascii() || simdutf8::basic::from_utf8(bytes).is_ok() => {
            text(out, bytes)
        }
        Some(bytes) => {
            out.tail().push(b'"');
            for part in bytes.chunks(PART) {
                let (start, tail) = (out.tail().len(), out.tail());
                tail.resize(start + part.len().div_ceil(3) * 4, 0);
                // The room is exact.
                let _ = STANDARD.encode_slice(part, &mut tail[start..]);
                out.pause();
            }
            out.tail().push(b'"');
            return true;
        }
    }
    false
}

/// Writes `text`, which must be UTF-8, as a JSON string.
#[inline]
pub(super) fn text(out: &mut impl Sink, text: &[u8]) {
    out.tail().push(b'"');
    let needs_escape = |byte: &u8| matches!(byte, ..0x20 | b'"' | b'\\');
    if text.len() < 2 * WORD && !text.iter().any(needs_escape) {
        out.put(text);
    } else {
        for stretch in text.chunks(STRETCH) {
            dispatch!(Level::new(), simd => escape(simd, out.tail(), stretch));
            out.pause();
        }
    }
    out.tail().push(b'"');
}

/// Escapes a word at a time, with one shuffle and no branch for its quotes.
#[inline(always)]
fn escape<S: Simd>(simd: S, out: &mut Vec<u8>, text: &[u8]) {
    let (words, rest) = text.as_chunks::<WORD>();
    let start = out.len();
    out.resize(start + 2 * WORD * words.len(), 0);
    let (escaped, mut end) = (&mut out[start..], 0);
    let mut lowest = u8x16::splat(simd, u8::MAX);
    for &word in words {
        let halves = [word, [b'\\'; WORD]].map(u64::from_ne_bytes);
        let lane: u8x16<S> = u64x2::simd_from(simd, halves).to_bytes();
        let quotes = (lane.simd_eq(b'"') | lane.simd_eq(b'\\')).to_bitmask() as u8;
        lowest = lowest.min(lane);
        let shuffled = lane.swizzle_dyn(SHUFFLES[usize::from(quotes)]);
        shuffled.store_slice(&mut escaped[end..end + 2 * WORD]);
        end += WORD + quotes.count_ones() as usize;
    }
    let has_controls = lowest.simd_lt(0x20).any_true();
    let (end, rest) = if has_controls { (0, text) } else { (end, rest) };
    out.truncate(start + end);
    escape_bytewise(out, rest);
}

/// For each set of places in a word, the shuffle that puts a backslash before them. It takes the
/// backslash from just after the word.
static SHUFFLES: [[u8; 2 * WORD]; 1 << WORD] = {
    let mut shuffles = [[WORD as u8; 2 * WORD]; 1 << WORD];
    let mut entry = 0;
    while entry < shuffles.len() * WORD {
        let (quotes, place) = (entry / WORD, entry % WORD);
        let backslashes = (quotes % (2 << place)).count_ones() as usize;
        shuffles[quotes][place + backslashes] = place as u8;
        entry += 1;
    }
    shuffles
};

/// The slow path, for control characters and for what is left after the last word.
fn escape_bytewise(out: &mut Vec<u8>, text: &[u8]) {
    const HEX: &[u8; 16] = b"0123456789abcdef";
    for &byte in text {
        match byte {
            b'"' | b'\\' => out.extend([b'\\', byte]),
            b'\n' => out.extend(b"\\n"),
            b'\r' => out.extend(b"\\r"),
            b'\t' => out.extend(b"\\t"),
            ..0x20 => {
                out.extend(b"\\u00");
                out.extend([byte >> 4, byte & 15].map(|digit| HEX[usize::from(digit)]));
            }
            _ => out.push(byte),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pattern_of_quotes_is_escaped_on_old_processors_too() {
        for level in [Level::baseline(), Level::new()] {
            for quotes in 0..1 << WORD {
                let letter = |(place, it)| if quotes >> place & 1 == 1 { '"' } else { it };
                let text = String::from_iter((0..).zip('a'..='k').map(letter));
                let mut json = Vec::new();
                dispatch!(level, simd => escape(simd, &mut json, text.as_bytes()));
                assert_eq!(json, text.replace('"', "\\\"").as_bytes());
            }
        }
    }

    #[test]
    fn another_parser_reads_back_any_text() {
        let mut rng = fastrand::Rng::with_seed(1);
        let alphabets = ["ab", "\"", "a\"\\", "aé😀\"", "a\0\n\x1f\x7f\"\\é"];
        for alphabet in alphabets.map(|letters| letters.chars().collect::<Vec<_>>()) {
            for length in 0..600 {
                let text = String::from_iter((0..length).map(|_| rng.choice(&alphabet).unwrap()));
                let mut json = Vec::new();
                assert!(!bytes(&mut json, Some(text.as_bytes())));
                assert_eq!(serde_json::from_slice::<String>(&json).unwrap(), text);
            }
        }
    }
}
