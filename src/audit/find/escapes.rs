//! Undoes JSON's and URLs' escapes wherever they are, in a payload that need not be a valid document.

use std::borrow::Cow;

use memchr::{memchr, memchr2};

use super::form::Layer;

/// `input` with one kind of escape undone, unless it has none.
#[inline]
pub fn undo(input: &[u8]) -> Option<(Layer, Vec<u8>)> {
    memchr2(b'\\', b'%', input)?;
    if let Some(plain) = undo_json(input) {
        return Some((Layer::JsonEscapes, plain));
    }
    match percent_encoding::percent_decode(input).into() {
        Cow::Owned(plain) => Some((Layer::PercentEscapes, plain)),
        Cow::Borrowed(_) => None,
    }
}

fn undo_json(input: &[u8]) -> Option<Vec<u8>> {
    let (mut plain, mut rest) = (Vec::new(), input);
    while let Some(at) = memchr(b'\\', rest) {
        let (character, length) = json_escape(&rest[at..]).unwrap_or(('\\', 1));
        plain.reserve(rest.len());
        plain.extend_from_slice(&rest[..at]);
        plain.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        rest = &rest[at + length..];
    }
    // Every escape is longer than its character.
    (plain.len() + rest.len() < input.len()).then(|| {
        plain.extend_from_slice(rest);
        plain
    })
}

/// The character of the escape that starts `input`, and the escape's length.
fn json_escape(input: &[u8]) -> Option<(char, usize)> {
    const UNIT_LENGTH: usize = br"\u0000".len();
    let character = match *input.get(1)? {
        b'u' => {
            let units = input.chunks(UNIT_LENGTH).map_while(|escape| {
                let mut unit = [0; 2];
                hex::decode_to_slice(escape.strip_prefix(br"\u")?, &mut unit).ok()?;
                Some(u16::from_be_bytes(unit))
            });
            let character = char::decode_utf16(units).next()?.ok()?;
            return Some((character, character.len_utf16() * UNIT_LENGTH));
        }
        b'b' => '\x08',
        b'f' => '\x0c',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        same @ (b'"' | b'\\' | b'/') => same.into(),
        _ => return None,
    };
    Some((character, 2))
}
