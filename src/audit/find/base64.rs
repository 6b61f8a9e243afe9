//! The stretches of a payload that may be base64. They are decoded and searched, so that case, word
//! boundaries and further layers work inside them as they do anywhere else.

use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::BASE64_STANDARD;
use base64::{Engine, alphabet};

use super::alphabet::Alphabet;

/// MIME breaks its lines after 76 characters, PEM after 64, and Ruby after 60.
const SHORTEST_WRAPPED_LINE: usize = 60;

/// A run is cut at any character, so its last one can have bits to spare.
const LENIENT: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// For each character of the standard and URL-safe alphabets, the standard one. Otherwise zero.
static STANDARD: [u8; 256] = {
    let (mut table, mut byte) = ([0; 256], 0_u8);
    while byte.is_ascii() {
        table[byte as usize] = match byte {
            b'+' | b'-' => b'+',
            b'/' | b'_' => b'/',
            _ if byte.is_ascii_alphanumeric() => byte,
            _ => 0,
        };
        byte += 1;
    }
    table
};

static CHARACTERS: Alphabet = {
    let (mut characters, mut byte) = (Alphabet::EMPTY, 0_u8);
    while byte.is_ascii() {
        if is_base64(byte) {
            characters.add(byte);
        }
        byte += 1;
    }
    characters
};

#[inline]
const fn is_base64(byte: u8) -> bool {
    STANDARD[byte as usize] != 0
}

/// How many characters hold `bytes` bytes.
pub fn characters_for(bytes: usize) -> usize {
    (4 * bytes).div_ceil(3)
}

/// Puts into `run` the next run of at least `shortest` characters, in the standard alphabet and
/// without line breaks. Returns the input after it. `shortest` is 1 to 64.
#[inline]
pub fn next_run<'a>(mut input: &'a [u8], shortest: usize, run: &mut Vec<u8>) -> Option<&'a [u8]> {
    input = &input[CHARACTERS.stretches(input, shortest).next()?..];
    run.clear();
    loop {
        let length = input.iter().take_while(|&&byte| is_base64(byte)).count();
        let (line, rest) = input.split_at(length);
        run.extend(line.iter().map(|&byte| STANDARD[usize::from(byte)]));
        match rest {
            [b'\n', next @ ..] | [b'\r', b'\n', next @ ..] if length >= SHORTEST_WRAPPED_LINE => {
                input = next;
            }
            _ => return Some(rest),
        }
    }
}

/// Replaces `bytes` by what a run, or the end of one, decodes to.
#[inline]
pub fn decode(run: &[u8], bytes: &mut Vec<u8>) {
    bytes.clear();
    // One character alone holds no whole byte.
    let whole = &run[..run.len() - usize::from(run.len() % 4 == 1)];
    let decoded = LENIENT.decode_vec(whole, bytes);
    decoded.expect("a run has only characters of the alphabet");
}

/// Gives `visit` the bytes of each string in compact `json` that is base64 from end to end, as a
/// decoder writes a field of bytes.
pub fn whole_strings(json: &str, bytes: &mut Vec<u8>, mut visit: impl FnMut(&[u8])) {
    let mut start = 0;
    for end in memchr::memchr_iter(b'"', json.as_bytes()) {
        let (string, is_name) = (&json[start..end], json[end + 1..].starts_with(':'));
        start = end + 1;
        bytes.clear();
        if !is_name && string.len() % 4 == 0 && BASE64_STANDARD.decode_vec(string, bytes).is_ok() {
            visit(bytes);
        }
    }
}
