//! The list of terms, from the command line and from files as people save them.

use std::collections::HashSet;
use std::io::Read;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;

use crate::util::text::count;

const MAX_TERMS: usize = 100_000;
pub(super) const MAX_TERM_BYTES: usize = 1024;
const MAX_FILE_BYTES: usize = 16 << 20;

/// What spreadsheets put between columns.
const SEPARATORS: [char; 3] = [',', ';', '\t'];

/// How a spreadsheet shows a long number, whose last digits it has dropped.
static ROUNDED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\d([.,]\d+)?[Ee]\+\d+$").expect("the pattern is valid"));

/// Distinct terms, in the order given.
#[derive(Debug, Default)]
pub struct Terms {
    list: Vec<String>,
    seen: HashSet<String>,
}

impl Terms {
    pub fn list(&self) -> &[String] {
        &self.list
    }

    /// Adds a term exactly as it is.
    pub fn add(&mut self, term: &str) -> Result<()> {
        ensure!(!term.is_empty(), "a term is empty");
        ensure!(
            term.len() <= MAX_TERM_BYTES,
            "a term is longer than {MAX_TERM_BYTES} bytes"
        );
        if self.seen.insert(term.to_owned()) {
            self.list.push(term.to_owned());
        }
        ensure!(
            self.list.len() <= MAX_TERMS,
            "there are more than {}; split the list",
            count(MAX_TERMS, "term")
        );
        Ok(())
    }

    /// Adds a term for each line of a file. A term that was misread would be reported as gone, so
    /// a file that may mean something else is refused. Returns a warning about a doubtful line.
    pub fn add_file(&mut self, file: impl Read) -> Result<Option<String>> {
        let mut bytes = Vec::new();
        file.take(MAX_FILE_BYTES as u64 + 1)
            .read_to_end(&mut bytes)?;
        ensure!(bytes.len() <= MAX_FILE_BYTES, "it is larger than 16 MiB");
        let text = encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n");
        let (mut lines, mut with_columns, mut first_with_columns) = (0, 0, None);
        for (number, line) in (1..).zip(text.split(['\n', '\r'])) {
            let place = || format!("line {number}");
            let Some((term, has_columns)) = read_line(line).with_context(place)? else {
                continue;
            };
            self.add(&term).with_context(place)?;
            lines += 1;
            if has_columns {
                with_columns += 1;
                first_with_columns.get_or_insert(number);
            }
        }
        ensure!(lines > 0, "it holds no terms");
        match first_with_columns {
            Some(number) if 2 * with_columns > lines => bail!(
                "line {number} has a comma, a semicolon or a tab, as if it had several columns; \
                 give one term a line, in double quotes if it contains one of these"
            ),
            doubtful => Ok(doubtful.map(|number| {
                format!(
                    "{} with a comma, a semicolon or a tab, from line {number} on; each was taken \
                     as one term",
                    count(with_columns, "line")
                )
            })),
        }
    }
}

/// The term on a line, and whether the line may be several columns instead.
fn read_line(line: &str) -> Result<Option<(String, bool)>> {
    let is_invisible =
        |c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'..='\u{200f}' | '\x1a');
    let cell = line.trim_matches(|c| is_invisible(c) || SEPARATORS.contains(&c));
    ensure!(
        !cell.contains(['\0', char::REPLACEMENT_CHARACTER]),
        "it is not UTF-8 text; save the file as UTF-8"
    );
    let quoted = (cell.strip_prefix("=\"").or(cell.strip_prefix('"')))
        .and_then(|rest| rest.strip_suffix('"'))
        .filter(|inner| !inner.replace("\"\"", "").contains('"'));
    let term = match quoted {
        Some(inner) => inner.trim_matches(is_invisible).replace("\"\"", "\""),
        None => cell.to_owned(),
    };
    ensure!(
        !ROUNDED.is_match(&term),
        "{term} is a number that a spreadsheet has rounded; export the column as text"
    );
    let has_columns = quoted.is_none() && term.contains(SEPARATORS);
    Ok((!term.is_empty()).then_some((term, has_columns)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(file: &[u8]) -> Result<Vec<String>, String> {
        let mut terms = Terms::default();
        terms.add_file(file).map_err(|error| format!("{error:#}"))?;
        Ok(terms.list)
    }

    #[test]
    fn a_list_is_the_same_however_it_was_saved() {
        let utf16 = "\u{feff}Müller\r\n007\r\n".encode_utf16();
        let utf16 = Vec::from_iter(utf16.flat_map(u16::to_le_bytes));
        for file in [
            "Müller\n007".as_bytes(),
            "\u{feff}Müller\r\n\r\n007\r\nMüller\r\n".as_bytes(),
            "Müller\r007\r".as_bytes(),
            " Müller\u{a0}\n\t007\u{200b}\n".as_bytes(),
            "\"Müller\",,\n,,\n=\"007\";\n".as_bytes(),
            &utf16,
        ] {
            assert_eq!(read(file).unwrap(), ["Müller", "007"], "{file:?}");
        }
        assert_eq!(read(br#""Lee, ""Al""""#).unwrap(), [r#"Lee, "Al""#]);
    }

    #[test]
    fn a_list_that_may_be_misread_is_refused() {
        let many = String::from_iter((0..=MAX_TERMS).map(|n| format!("{n}\n")));
        for (file, cause) in [
            (&b"ann\nM\xfcller\n"[..], "line 2: it is not UTF-8"),
            (b"a\0n\0n\0", "line 1: it is not UTF-8"),
            (b"Erasures\nid;name\n7;ann\n", "line 2 has a comma"),
            (b"\"7\",\"ann\"\n", "line 1 has a comma"),
            (b"7\n1.23457E+11\n", "line 2: 1.23457E+11 is a number"),
            (b"\r\n \r\n", "it holds no terms"),
            (&[b'x'; 1025], "longer than 1024 bytes"),
            (many.as_bytes(), "line 100001: there are more than 100,000"),
        ] {
            let error = read(file).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
        let warning = Terms::default().add_file(&b"a\nb\nCN=c,O=d\n"[..]);
        assert!(warning.unwrap().unwrap().contains("from line 3"));
    }
}
