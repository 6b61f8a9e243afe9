//! kcat's `-f` formats.

use super::sink::{PART, Sink};
use super::{Row, string};
use crate::util::text;

/// A parsed format string, such as `%o %k=%s\n`.
#[derive(Clone, Debug, Default)]
pub struct Format {
    tokens: Vec<Token>,
    /// kcat's `-Z`: print `NULL` for a null key or value.
    pub spell_null: bool,
    /// Escape the log's bytes, for a terminal.
    pub escape: bool,
}

#[derive(Clone, Debug)]
enum Token {
    Literal(Vec<u8>),
    Topic,
    Partition,
    Offset,
    Timestamp,
    Key,
    KeyLength,
    Value,
    ValueLength,
    ValueLengthBinary,
    Headers,
    Leftover,
}

impl Format {
    pub fn parse(format: &str) -> Result<Self, String> {
        if format.eq_ignore_ascii_case("json") {
            return Err(r"this flag takes a template such as '%o %s\n'; --json prints JSON".into());
        }
        let (mut tokens, mut rest) = (Vec::new(), format);
        while let Some((literal, after)) = rest.split_once('%') {
            tokens.push(Token::Literal(unescape(literal)));
            let mut after = after.chars();
            tokens.push(match after.next() {
                Some('t') => Token::Topic,
                Some('p') => Token::Partition,
                Some('o') => Token::Offset,
                Some('T') => Token::Timestamp,
                Some('k') => Token::Key,
                Some('K') => Token::KeyLength,
                Some('s') => Token::Value,
                Some('S') => Token::ValueLength,
                Some('R') => Token::ValueLengthBinary,
                Some('h') => Token::Headers,
                Some('L') => Token::Leftover,
                Some('%') => Token::Literal(b"%".to_vec()),
                other => {
                    let letter = other.map(String::from).unwrap_or_default();
                    return Err(format!(
                        "%{letter} is not one of %t %p %o %T %k %K %s %S %R %h %L %%"
                    ));
                }
            });
            rest = after.as_str();
        }
        tokens.push(Token::Literal(unescape(rest)));
        tokens.retain(|token| !matches!(token, Token::Literal(bytes) if bytes.is_empty()));
        Ok(Self {
            tokens,
            ..Self::default()
        })
    }

    /// The value and a delimiter, after the key and its own delimiter if one is given.
    pub fn delimited(key_delimiter: Option<&str>, delimiter: &str) -> Self {
        let key = key_delimiter.map(|text| [Token::Key, Token::Literal(unescape(text))]);
        let value = [Token::Value, Token::Literal(unescape(delimiter))];
        let tokens = key.into_iter().flatten().chain(value).collect();
        Self {
            tokens,
            ..Self::default()
        }
    }

    #[inline]
    pub fn write(&self, out: &mut impl Sink, row: &Row<'_>) {
        let length = |bytes: Option<&[u8]>| bytes.map_or(-1, |bytes| bytes.len() as i32);
        for token in &self.tokens {
            match token {
                Token::Literal(bytes) => out.put(bytes),
                Token::Topic => out.put(row.batch.origin.name.topic.as_bytes()),
                Token::Partition => string::number(out, row.batch.origin.name.partition),
                Token::Offset => string::number(out, row.record.offset),
                Token::Timestamp => string::number(out, row.record.timestamp),
                Token::Key => self.bytes(out, row.shown_key(), self.spell_null),
                Token::KeyLength => string::number(out, length(row.shown_key())),
                Token::Value => self.bytes(out, row.shown_value(), self.spell_null),
                Token::ValueLength => string::number(out, length(row.shown_value())),
                Token::ValueLengthBinary if self.escape => {
                    self.bytes(out, Some(&length(row.shown_value()).to_be_bytes()), false);
                }
                Token::ValueLengthBinary => {
                    out.tail().extend(length(row.shown_value()).to_be_bytes())
                }
                Token::Leftover => {
                    let reason = row.batch.origin.leftover;
                    out.put(reason.map_or("live", |why| why.name()).as_bytes());
                }
                Token::Headers => {
                    for (index, (name, value)) in row.record.headers.enumerate() {
                        out.tail().extend((index > 0).then_some(b','));
                        self.bytes(out, Some(name), false);
                        out.tail().push(b'=');
                        self.bytes(out, value, true);
                        out.pause();
                    }
                }
            }
        }
        out.pause();
    }

    #[inline]
    fn bytes(&self, out: &mut impl Sink, bytes: Option<&[u8]>, spell_null: bool) {
        match bytes {
            Some(bytes) if self.escape => out.put(text::escape(bytes).as_bytes()),
            Some(bytes) if bytes.len() <= PART => out.put(bytes),
            Some(bytes) => bytes.chunks(PART).for_each(|part| {
                out.put(part);
                out.pause();
            }),
            None if spell_null => out.put(b"NULL"),
            None => {}
        }
    }
}

/// Reads `\n`, `\r`, `\t` and `\xNN`. Before anything else a backslash is dropped, as in kcat.
fn unescape(text: &str) -> Vec<u8> {
    let (mut out, mut rest) = (Vec::new(), text.as_bytes());
    loop {
        let (byte, used) = match rest {
            [] => return out,
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', b'x', digits @ ..] if digits.first().is_some_and(u8::is_ascii_hexdigit) => {
                let digits = digits.iter().take(2);
                let digits = digits.map_while(|&digit| char::from(digit).to_digit(16));
                digits.fold((0, 2), |(byte, used), digit| {
                    (byte * 16 + digit as u8, used + 1)
                })
            }
            [b'\\', other, ..] => (*other, 2),
            [other, ..] => (*other, 1),
        };
        out.push(byte);
        rest = &rest[used..];
    }
}
