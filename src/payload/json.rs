//! Payloads that are JSON already, and the depth limit on all JSON that is decoded.

use serde::de::IgnoredAny;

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
    line.push_str(&serde_json::Value::String(string).to_string());
    Ok(&text[strings.byte_offset()..])
}
