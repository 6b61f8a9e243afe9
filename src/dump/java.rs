//! Values as Java prints them.

use std::io;

use serde::Serialize;
use serde_json::ser::{CharEscape, CompactFormatter, Formatter, Serializer};

/// A line of output being built.
pub trait JavaText {
    fn text(&mut self, text: &str) -> &mut Self;
    fn number(&mut self, label: &str, number: impl itoa::Integer) -> &mut Self;
    fn flag(&mut self, label: &str, flag: bool) -> &mut Self;
    fn optional_long(&mut self, label: &str, number: Option<i64>) -> &mut Self;
    /// As `new String(bytes, UTF_8)`.
    fn lossy(&mut self, bytes: &[u8]) -> &mut Self;
    /// As Jackson writes it.
    fn json(&mut self, json: &serde_json::Value) -> &mut Self;
}

impl JavaText for Vec<u8> {
    #[inline]
    fn text(&mut self, text: &str) -> &mut Self {
        self.extend_from_slice(text.as_bytes());
        self
    }

    #[inline]
    fn number(&mut self, label: &str, number: impl itoa::Integer) -> &mut Self {
        self.text(label).text(itoa::Buffer::new().format(number))
    }

    #[inline]
    fn flag(&mut self, label: &str, flag: bool) -> &mut Self {
        self.text(label).text(if flag { "true" } else { "false" })
    }

    fn optional_long(&mut self, label: &str, number: Option<i64>) -> &mut Self {
        match number {
            Some(number) => self.text(label).number("OptionalLong[", number).text("]"),
            None => self.text(label).text("OptionalLong.empty"),
        }
    }

    #[inline]
    fn lossy(&mut self, bytes: &[u8]) -> &mut Self {
        match simdutf8::basic::from_utf8(bytes) {
            Ok(text) => self.text(text),
            Err(_) => replace_malformed(self, bytes),
        }
    }

    fn json(&mut self, json: &serde_json::Value) -> &mut Self {
        let mut serializer = Serializer::with_formatter(&mut *self, Jackson);
        json.serialize(&mut serializer)
            .expect("writing to memory cannot fail");
        self
    }
}

fn replace_malformed<'a>(out: &'a mut Vec<u8>, mut bytes: &[u8]) -> &'a mut Vec<u8> {
    while let Some(chunk) = bytes.utf8_chunks().next() {
        out.text(chunk.valid());
        bytes = &bytes[chunk.valid().len()..];
        // Java gives one replacement for an encoded surrogate, where Rust gives one a byte.
        let malformed = match bytes {
            [] => break,
            [0xed, 0xa0..=0xbf, 0x80..=0xbf, ..] => 3,
            [0xed, 0xa0..=0xbf, ..] => 2,
            _ => chunk.invalid().len(),
        };
        out.text("\u{fffd}");
        bytes = &bytes[malformed..];
    }
    out
}

struct Jackson;

impl Formatter for Jackson {
    fn write_char_escape<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        escape: CharEscape,
    ) -> io::Result<()> {
        match escape {
            CharEscape::AsciiControl(byte) => write!(out, "\\u{byte:04X}"),
            escape => CompactFormatter.write_char_escape(out, escape),
        }
    }

    /// As `Double.toString`.
    fn write_f64<W: ?Sized + io::Write>(&mut self, out: &mut W, value: f64) -> io::Result<()> {
        if value == 0.0 || (1e-3..1e7).contains(&value.abs()) {
            return write!(out, "{value:?}");
        }
        let text = format!("{value:E}");
        match text.contains('.') {
            true => write!(out, "{text}"),
            false => write!(out, "{}", text.replace('E', ".0E")),
        }
    }
}

/// As `java.io.File` spells a path: with no repeated or final slash.
pub fn file_path(name: &str) -> String {
    let parts: Vec<_> = name.split('/').filter(|part| !part.is_empty()).collect();
    let root = if name.starts_with('/') { "/" } else { "" };
    format!("{root}{}", parts.join("/"))
}
