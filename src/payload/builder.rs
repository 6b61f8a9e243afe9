//! Writes the JSON of one Avro or Protobuf payload, within limits.

use std::fmt::Display;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::SignedDuration;
use jiff::civil::{DateTime, date};
use num_bigint::{BigInt, Sign};
use serde::Serialize;

use super::json::{MAX_DEPTH, too_deep};
use super::mismatch::Result;

/// Turning binary into digits takes quadratic time. This allows about 2,400 digits.
const MAX_DECIMAL_BYTES: usize = 1024;
/// A scale beyond this is written as an exponent, not as zeros.
const MAX_PLAIN_SCALE: usize = 100;

/// JSON text in the making. Every value is followed by a comma, which a closing bracket takes back.
pub struct JsonBuilder {
    text: Vec<u8>,
    limit: usize,
    depth: usize,
}

impl JsonBuilder {
    pub fn new(limit: usize) -> Self {
        Self {
            text: Vec::with_capacity(limit.min(512)),
            limit,
            depth: 0,
        }
    }

    /// A builder for a payload of `length` bytes, in a batch of `batch_records` records.
    ///
    /// The text needs a limit, because a few bytes can stand for any amount of JSON (a billion
    /// nulls take six), and a whole batch's text is held at once.
    pub fn for_payload(length: usize, batch_records: usize) -> Self {
        const MAX_TEXT: usize = 256 << 20;
        let alone = length.saturating_mul(256).saturating_add(64 << 10);
        let batch_share = MAX_TEXT / batch_records.max(1);
        let share = length.saturating_mul(16).saturating_add(batch_share);
        Self::new(alone.min(share).min(MAX_TEXT))
    }

    pub fn finish(mut self) -> Result<String> {
        self.text.pop();
        String::from_utf8(self.text).map_err(|error| error.to_string().into())
    }

    pub fn key(&mut self, name: &str) -> Result {
        self.serialize(name, b':')
    }

    pub fn value(&mut self, value: impl Serialize) -> Result {
        self.serialize(value, b',')
    }

    pub fn null(&mut self) -> Result {
        self.value(())
    }

    pub fn text(&mut self, text: impl Display) -> Result {
        self.value(format_args!("{text}"))
    }

    pub fn base64(&mut self, bytes: &[u8]) -> Result {
        self.value(BASE64_STANDARD.encode(bytes))
    }

    /// JSON has no number for NaN or infinity, so they become the strings that Protobuf uses.
    pub fn float(&mut self, value: impl Into<f64> + Serialize + Copy) -> Result {
        match value.into() {
            f64::INFINITY => self.value("Infinity"),
            f64::NEG_INFINITY => self.value("-Infinity"),
            wide if wide.is_nan() => self.value("NaN"),
            _ => self.value(value),
        }
    }

    /// Writes a string, which no reader will round. `unscaled` is big-endian two's complement.
    pub fn decimal(&mut self, unscaled: &[u8], scale: i64) -> Result {
        if unscaled.len() > MAX_DECIMAL_BYTES {
            return Err(format!("a decimal is longer than {MAX_DECIMAL_BYTES} bytes").into());
        }
        let number = BigInt::from_signed_bytes_be(unscaled);
        match usize::try_from(scale) {
            Ok(0) => self.text(number),
            Ok(scale @ ..=MAX_PLAIN_SCALE) => {
                let width = scale + 1 + usize::from(number.sign() == Sign::Minus);
                let digits = format!("{number:0width$}");
                let (whole, fraction) = digits.split_at(digits.len() - scale);
                self.text(format_args!("{whole}.{fraction}"))
            }
            _ => self.text(format_args!("{number}E{:+}", -i128::from(scale))),
        }
    }

    pub fn begin(&mut self, bracket: u8) -> Result {
        if self.depth == MAX_DEPTH {
            return Err(too_deep().into());
        }
        self.depth += 1;
        self.push(bracket)
    }

    pub fn end(&mut self, bracket: u8) -> Result {
        self.depth -= 1;
        self.text.pop_if(|last| *last == b',');
        self.text.push(bracket);
        self.push(b',')
    }

    fn serialize(&mut self, value: impl Serialize, separator: u8) -> Result {
        serde_json::to_writer(&mut self.text, &value).map_err(|error| error.to_string())?;
        self.push(separator)
    }

    fn push(&mut self, byte: u8) -> Result {
        if self.text.len() >= self.limit {
            return Err(format!("its JSON would be longer than {} bytes", self.limit).into());
        }
        self.text.push(byte);
        Ok(())
    }
}

/// The date and time that long after the start of 1970.
pub fn local(since_epoch: SignedDuration) -> Option<DateTime> {
    let epoch = DateTime::from(date(1970, 1, 1));
    epoch.checked_add(since_epoch).ok()
}

/// [`local`] as a UTC time in RFC 3339. `jiff::Timestamp` ends before 9999-12-31, a
/// common stand-in for "never".
pub fn instant(since_epoch: SignedDuration) -> Option<String> {
    Some(format!("{}Z", local(since_epoch)?))
}
