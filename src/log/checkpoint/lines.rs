//! Text as editors and other systems save it, and the frame that all text checkpoints share.

use std::borrow::Cow;

use crate::storage::Location;

/// Why a file cannot be parsed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub String);

impl Malformed {
    pub fn at(line: usize, expected: &str, found: &str) -> Self {
        let found: String = found.chars().take(60).collect();
        Self(format!("line {line}: expected {expected}, found {found:?}"))
    }

    pub fn miscount(line: usize, announced: usize, found: usize) -> Self {
        Self(format!(
            "line {line}: it announces {announced} entries but holds {found}"
        ))
    }
}

/// A small file's content: `Ok(None)` if it is absent, and the reason if it cannot be had.
pub type Parsed<T> = Result<Option<T>, Malformed>;

pub fn read_parsed<T>(
    file: &Location,
    parse: impl FnOnce(&[u8]) -> Result<T, Malformed>,
) -> Parsed<T> {
    let bytes = file
        .read_small()
        .map_err(|e| Malformed(format!("it cannot be read: {e}")))?;
    bytes.as_deref().map(parse).transpose()
}

/// The text without its byte order mark. UTF-16 is what a copy through PowerShell gives.
pub fn decode_text(bytes: &[u8]) -> Cow<'_, str> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = bytes.as_chunks().0.iter().map(|&pair| unit(pair)).collect();
        Cow::Owned(String::from_utf16_lossy(&units))
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest),
    }
}

/// The lines that hold something, trimmed and numbered from 1.
pub(super) fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let ends = memchr::memchr2_iter(b'\n', b'\r', text.as_bytes()).chain([text.len()]);
    let (mut start, mut number) = (0, 1);
    let lines = ends.map(move |end| {
        let line = (number, text[start..end].trim());
        number += usize::from(text.as_bytes().get(end) == Some(&b'\n'));
        start = end + 1;
        line
    });
    lines.filter(|(_, line)| !line.is_empty())
}

/// Parses a version line, a count line and that many entries. An empty file has none.
pub(super) fn parse_entries<T>(
    bytes: &[u8],
    expected: &str,
    mut parse: impl FnMut(&str) -> Option<T>,
) -> Result<Vec<T>, Malformed> {
    let text = decode_text(bytes);
    let mut lines = lines(&text);
    match lines.next() {
        None => return Ok(Vec::new()),
        Some((_, "0")) => {}
        Some((number, line)) => return Err(Malformed::at(number, "the version, 0", line)),
    }
    let Some((number, line)) = lines.next() else {
        return Ok(Vec::new());
    };
    let count: usize = line
        .parse()
        .map_err(|_| Malformed::at(number, "a count", line))?;
    let entries = lines
        .map(|(number, line)| parse(line).ok_or_else(|| Malformed::at(number, expected, line)))
        .collect::<Result<Vec<T>, _>>()?;
    if entries.len() != count {
        return Err(Malformed::miscount(number, count, entries.len()));
    }
    Ok(entries)
}

/// The words of `line`, if there are exactly `N`.
pub(super) fn words<const N: usize>(line: &str) -> Option<[&str; N]> {
    let mut words = line.split_whitespace();
    let found = std::array::from_fn(|_| words.next().unwrap_or_default());
    (words.next().is_none() && !found.contains(&"")).then_some(found)
}

pub(super) fn format_entries(entries: Vec<String>) -> String {
    let head = format!("0\n{}\n", entries.len());
    entries.iter().fold(head, |text, line| text + line + "\n")
}
