//! The reads that Avro and Protobuf share, and what they say when the bytes do not fit.

use std::fmt;

/// Why a payload does not decode with its schema.
#[derive(Debug)]
pub struct Misfit {
    reason: String,
    field: Option<String>,
}

pub type Decoded<T = ()> = Result<T, Misfit>;

impl Misfit {
    /// Names the field at fault, unless one further in is named already.
    pub fn in_field(mut self, name: &str) -> Self {
        self.field.get_or_insert_with(|| name.to_owned());
        self
    }
}

impl<T: Into<String>> From<T> for Misfit {
    fn from(reason: T) -> Self {
        Self {
            reason: reason.into(),
            field: None,
        }
    }
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.field {
            Some(field) => write!(f, "{}, in field {field:?}", self.reason),
            None => f.write_str(&self.reason),
        }
    }
}

const ENDS_EARLY: &str = "it ends too early";

/// The unread rest of a payload.
#[derive(Clone, Copy)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn take(&mut self, length: impl TryInto<usize>) -> Decoded<&'a [u8]> {
        let length = length.try_into().map_err(|_| "a length is negative")?;
        Ok(self.0.split_off(..length).ok_or(ENDS_EARLY)?)
    }

    pub fn array<const N: usize>(&mut self) -> Decoded<[u8; N]> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(ENDS_EARLY)?;
        self.0 = rest;
        Ok(*bytes)
    }

    pub fn varint(&mut self) -> Decoded<u64> {
        let mut value = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let [byte] = self.array()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err("a varint is longer than ten bytes".into())
    }

    pub fn zigzag(&mut self) -> Decoded<i64> {
        self.varint().map(unzigzag)
    }
}

pub fn unzigzag(value: u64) -> i64 {
    (value >> 1).cast_signed() ^ -(value & 1).cast_signed()
}

pub fn utf8(bytes: &[u8]) -> Decoded<&str> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| "a string is not UTF-8".into())
}
