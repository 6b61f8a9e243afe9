//! Payloads and schemas that are JSON already, and the depth limit on all JSON that is decoded.

use std::io::Read;

use json_comments::StripComments;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

/// How deep decoded JSON may nest. It bounds our stack, and common parsers stop not far beyond.
pub const MAX_DEPTH: usize = 100;

pub fn too_deep() -> String {
    format!("it nests more than {MAX_DEPTH} levels deep")
}

/// Checks that `bytes` are one JSON document.
pub fn validate(bytes: &[u8]) -> Result<&str, String> {
    let text = simdutf8::basic::from_utf8(bytes).map_err(|_| "it is not UTF-8")?;
    serde_json::from_str::<IgnoredAny>(text).map_err(|error| error.to_string())?;
    Ok(text)
}

/// Parses the text of a schema. As in Java's Avro, it may have comments, and may nest deeper than
/// `serde_json` allows: each record in a union takes four levels.
pub fn parse_schema(text: &str) -> Result<Value, String> {
    const MAX_SCHEMA_DEPTH: usize = 4 * MAX_DEPTH;
    let mut plain = String::new();
    let stripped = StripComments::new(text.as_bytes()).read_to_string(&mut plain);
    stripped.map_err(|_| "a string or a comment in it is malformed")?;
    if depth(&plain) > MAX_SCHEMA_DEPTH {
        return Err(format!("it nests more than {MAX_SCHEMA_DEPTH} levels deep"));
    }
    let mut parser = serde_json::Deserializer::from_str(&plain);
    parser.disable_recursion_limit();
    let json = Value::deserialize(&mut parser).and_then(|json| parser.end().map(|()| json));
    json.map_err(|error| error.to_string())
}

/// How deep the brackets outside strings nest.
fn depth(text: &str) -> usize {
    let (mut open, mut most, mut is_in_string) = (0_usize, 0, false);
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match (byte, is_in_string) {
            (b'"', _) => is_in_string = !is_in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'{' | b'[', false) => open += 1,
            (b'}' | b']', false) => open = open.saturating_sub(1),
            _ => {}
        }
        most = most.max(open);
    }
    most
}

/// Puts a valid document on one line. Numbers, key order and repeated keys stay as they are.
pub fn compact(document: &str) -> Result<String, String> {
    let mut line = String::with_capacity(document.len());
    let mut depth = 0;
    let mut rest = document;
    while let Some(&byte) = rest.as_bytes().first() {
        if byte == b'"' {
            rest = copy_string(rest, &mut line)?;
            continue;
        }
        match byte {
            b'{' | b'[' if depth == MAX_DEPTH => return Err(too_deep()),
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        if !byte.is_ascii_whitespace() {
            line.push(char::from(byte));
        }
        rest = &rest[1..];
    }
    Ok(line)
}

/// Copies the string that `text` starts with, and returns what follows it.
fn copy_string<'a>(text: &'a str, line: &mut String) -> Result<&'a str, String> {
    let bytes = text.as_bytes();
    if let Some(end) = memchr::memchr2(b'"', b'\\', &bytes[1..]).filter(|at| bytes[at + 1] == b'"')
    {
        let (string, rest) = text.split_at(end + 2);
        line.push_str(string);
        return Ok(rest);
    }
    // Needless escapes are undone, so that a search for `é` also finds `\u00e9`.
    let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
    let Some(Ok(string)) = strings.next() else {
        return Err("a string in it escapes half of a surrogate pair".into());
    };
    line.push_str(&Value::String(string).to_string());
    Ok(&text[strings.byte_offset()..])
}
