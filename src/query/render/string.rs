//! JSON strings and numbers. Written here because `cat --json` spends most of its time in them,
//! and values that are JSON themselves have a quote every few bytes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use wide::u8x16;

use super::sink::{PART, Sink};

/// The bytes that one SIMD comparison covers.
const LANE: usize = 16;
/// The bytes that are escaped at a time, in a buffer on the stack.
const STRETCH: usize = 16 * LANE;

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
    if text.len() < LANE && !text.iter().any(needs_escape) {
        out.put(text);
    } else {
        for stretch in text.chunks(STRETCH) {
            escape(out.tail(), stretch);
            out.pause();
        }
    }
    out.tail().push(b'"');
}

/// Finds the quotes a lane at a time, and moves what follows each in one copy of a fixed size.
fn escape(out: &mut Vec<u8>, text: &[u8]) {
    let mut padded = [b' '; STRETCH + 2 * LANE];
    padded[..text.len()].copy_from_slice(text);
    let start = out.len();
    out.resize(start + 2 * text.len() + LANE, 0);
    let (escaped, mut added) = (&mut out[start..], 0);
    for lane in (0..text.len()).step_by(LANE) {
        let source = &padded[lane..lane + 2 * LANE];
        let Some(mut quotes) = find_quotes(source.as_chunks().0[0]) else {
            out.truncate(start);
            return escape_bytewise(out, text);
        };
        escaped[lane + added..][..LANE].copy_from_slice(&source[..LANE]);
        while quotes != 0 {
            let at = quotes.trailing_zeros() as usize;
            let target = &mut escaped[lane + added + at..][..1 + LANE];
            target[0] = b'\\';
            target[1..].copy_from_slice(&source[at..at + LANE]);
            added += 1;
            quotes &= quotes - 1;
        }
    }
    out.truncate(start + text.len() + added);
}

/// A bit for each quote or backslash, or `None` if there is a control character.
#[inline]
fn find_quotes(lane: [u8; LANE]) -> Option<u16> {
    let lane = u8x16::from_array(lane);
    let quotes = lane.simd_eq(u8x16::splat(b'"')) | lane.simd_eq(u8x16::splat(b'\\'));
    let controls = lane.simd_lt(u8x16::splat(0x20));
    (controls.to_bitmask() == 0).then_some(quotes.to_bitmask() as u16)
}

/// The slow path, for text with control characters.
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
    #[test]
    fn another_parser_reads_back_any_text() {
        let mut rng = fastrand::Rng::with_seed(1);
        let alphabets = ["ab", "\"", "a\"\\", "aé😀\"", "a\0\n\x1f\x7f\"\\é"];
        for alphabet in alphabets.map(|letters| letters.chars().collect::<Vec<_>>()) {
            for length in 0..600 {
                let text = String::from_iter((0..length).map(|_| rng.choice(&alphabet).unwrap()));
                let mut json = Vec::new();
                assert!(!super::bytes(&mut json, Some(text.as_bytes())));
                assert_eq!(serde_json::from_slice::<String>(&json).unwrap(), text);
            }
        }
    }
}
