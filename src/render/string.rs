//! JSON strings and numbers. Written here because `cat --json` spends most of its time in them,
//! and values that are JSON themselves have a quote every few bytes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

const BLOCK: usize = 128;

#[inline]
pub(super) fn number(out: &mut Vec<u8>, number: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// Writes `bytes` as null, text or base64, and returns whether that was base64.
#[inline]
pub(super) fn bytes(out: &mut Vec<u8>, bytes: Option<&[u8]>) -> bool {
    match bytes {
        None => out.extend_from_slice(b"null"),
        Some(bytes) if bytes.is_ascii() || simdutf8::basic::from_utf8(bytes).is_ok() => {
            text(out, bytes)
        }
        Some(bytes) => {
            out.push(b'"');
            let start = out.len();
            out.resize(start + bytes.len().div_ceil(3) * 4, 0);
            // The room is exact.
            let _ = STANDARD.encode_slice(bytes, &mut out[start..]);
            out.push(b'"');
            return true;
        }
    }
    false
}

/// `text` is UTF-8.
#[inline]
pub(super) fn text(out: &mut Vec<u8>, text: &[u8]) {
    out.push(b'"');
    for block in text.chunks(BLOCK) {
        // Folds with no early exit, so that they become vector instructions.
        let has_control = block
            .iter()
            .fold(false, |found, &byte| found | (byte < 0x20));
        let has_quote = block
            .iter()
            .fold(false, |found, &byte| found | needs_backslash(byte));
        match (has_control, has_quote) {
            (false, false) => out.extend_from_slice(block),
            (false, true) => quotes(out, block),
            (true, _) => controls(out, block),
        }
    }
    out.push(b'"');
}

#[inline]
fn needs_backslash(byte: u8) -> bool {
    (byte == b'"') | (byte == b'\\')
}

/// Has no branch that depends on the bytes: it skips over a backslash that is there already.
#[inline]
fn quotes(out: &mut Vec<u8>, block: &[u8]) {
    let mut escaped = [b'\\'; 2 * BLOCK];
    let mut length = 0;
    for &byte in block {
        length += usize::from(needs_backslash(byte));
        escaped[length % (2 * BLOCK)] = byte;
        length += 1;
    }
    out.extend_from_slice(&escaped[..length]);
}

fn controls(out: &mut Vec<u8>, block: &[u8]) {
    const HEX: &[u8; 16] = b"0123456789abcdef";
    for &byte in block {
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
            for length in 0..400 {
                let text: String = (0..length)
                    .map(|_| rng.choice(&alphabet).unwrap())
                    .collect();
                let mut json = Vec::new();
                assert!(!super::bytes(&mut json, Some(text.as_bytes())));
                assert_eq!(serde_json::from_slice::<String>(&json).unwrap(), text);
            }
        }
    }
}
