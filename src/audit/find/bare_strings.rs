//! Bare Avro or Protobuf that is all text, because its tags and lengths happen to be characters.
//! Those are no part of a word. In text, each of them is one byte.

use std::ops::Range;

const LENGTH_DELIMITED: u8 = 2;

/// The string that holds `span`, if all of `payload` reads as Protobuf, or as Avro strings.
pub fn around(payload: &[u8], span: &Range<usize>) -> Option<Range<usize>> {
    let Some(mut string) = string_around(payload, 0, span, protobuf_field) else {
        return string_around(payload, 0, span, avro_field);
    };
    while let Some(nested) =
        string_around(&payload[..string.end], string.start, span, protobuf_field)
    {
        string = nested;
    }
    Some(string)
}

/// A field's size, and where in it the string starts, if it has one.
type Field = (usize, Option<usize>);

/// `None` unless the fields from `at` on end with `payload`.
fn string_around(
    payload: &[u8],
    mut at: usize,
    span: &Range<usize>,
    field: fn(&[u8]) -> Option<Field>,
) -> Option<Range<usize>> {
    let mut found = None;
    while at < payload.len() {
        let (size, string_at) = field(&payload[at..])?;
        let string = string_at.map(|start| at + start..at + size);
        found = found.or(string.filter(|it| it.start <= span.start && span.end <= it.end));
        at += size;
    }
    found.filter(|_| at == payload.len())
}

fn protobuf_field(bytes: &[u8]) -> Option<Field> {
    let &[tag, next] = bytes.first_chunk().filter(|start| start.is_ascii())?;
    match tag & 7 {
        0 => Some((2, None)),
        1 => Some((1 + size_of::<u64>(), None)),
        LENGTH_DELIMITED => Some((2 + usize::from(next), Some(2))),
        5 => Some((1 + size_of::<u32>(), None)),
        _ => None,
    }
}

fn avro_field(bytes: &[u8]) -> Option<Field> {
    let zigzag = *bytes.first().filter(|it| it.is_ascii() && **it % 2 == 0)?;
    Some((1 + usize::from(zigzag / 2), Some(1)))
}
