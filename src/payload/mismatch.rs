//! Why a payload does not fit its schema, and the reads of Avro and Protobuf that say so.

use std::fmt;

use crate::util::cursor::{Cursor, unzigzag};

/// Why a payload does not decode with its schema.
#[derive(Debug)]
pub struct SchemaMismatch {
    reason: String,
    field: Option<String>,
}

pub type Result<T = ()> = std::result::Result<T, SchemaMismatch>;

impl SchemaMismatch {
    /// Names the field at fault, unless one further in is named already.
    pub fn in_field(mut self, name: &str) -> Self {
        self.field.get_or_insert_with(|| name.to_owned());
        self
    }
}

impl<T: Into<String>> From<T> for SchemaMismatch {
    fn from(reason: T) -> Self {
        Self {
            reason: reason.into(),
            field: None,
        }
    }
}

impl fmt::Display for SchemaMismatch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.field {
            Some(field) => write!(f, "{}, in field {field:?}", self.reason),
            None => f.write_str(&self.reason),
        }
    }
}

pub const ENDS_EARLY: &str = "it ends too early";

pub fn take<'a>(input: &mut Cursor<'a>, length: impl TryInto<usize>) -> Result<&'a [u8]> {
    let length = length.try_into().map_err(|_| "a length is negative")?;
    Ok(input.take(length).ok_or(ENDS_EARLY)?)
}

pub fn varint(input: &mut Cursor) -> Result<u64> {
    let start = input.position();
    match input.unsigned_varlong() {
        Some(value) => Ok(value),
        None if input.position() - start < 10 => Err(ENDS_EARLY.into()),
        None => Err("a varint is longer than ten bytes".into()),
    }
}

pub fn zigzag(input: &mut Cursor) -> Result<i64> {
    varint(input).map(unzigzag)
}

pub fn utf8(bytes: &[u8]) -> Result<&str> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| "a string is not UTF-8".into())
}
