//! The interpreter: reads bytes in Kafka's classic or flexible encoding, as a layout directs.

use super::layout::{Field, Kind};
use super::value::{Struct, Value};

/// One byte can become a value of many, so the size of a record does not bound memory well enough.
/// A group with a million assigned partitions stays far below this.
const MAX_VALUES: usize = 1 << 22;

/// Why bytes do not fit a layout.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Misfit {
    #[error("the bytes end too early")]
    Short,
    #[error("a length is out of range")]
    Length,
    #[error("a tagged field is repeated or has the wrong size")]
    Tag,
    #[error("{0} bytes are left over")]
    Trailing(usize),
    #[error("it holds more than {MAX_VALUES} values")]
    TooLarge,
}

type Result<T> = std::result::Result<T, Misfit>;

pub struct Reader<'a> {
    rest: &'a [u8],
    version: i16,
    flexible: bool,
    values_left: usize,
}

impl<'a> Reader<'a> {
    /// Starts in the classic encoding at version 0, as keys and all prefixes are written.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self {
            rest: bytes,
            version: 0,
            flexible: false,
            values_left: MAX_VALUES,
        }
    }

    pub fn at_version(self, version: i16, flexible: bool) -> Self {
        Self {
            version,
            flexible,
            ..self
        }
    }

    /// Turns to other bytes, with what is left of the limit on values.
    pub fn over(self, bytes: &'a [u8]) -> Self {
        Self {
            rest: bytes,
            ..self
        }
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub fn i16(&mut self) -> Result<i16> {
        self.array().map(i16::from_be_bytes)
    }

    pub fn unsigned_varint(&mut self) -> Result<u32> {
        let mut value = 0u64;
        for shift in (0..35).step_by(7) {
            let [byte] = self.array()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return u32::try_from(value).map_err(|_| Misfit::Length);
            }
        }
        Err(Misfit::Length)
    }

    pub fn fields(&mut self, layout: &'static [Field]) -> Result<Struct<'a>> {
        let mut data = Struct::new(layout);
        for (slot, field) in data.values.iter_mut().zip(layout) {
            if field.tag.is_none() && field.versions.contains(&self.version) {
                *slot = Some(self.value(&field.kind)?);
            }
        }
        if self.flexible {
            for _ in 0..self.unsigned_varint()? {
                self.tagged_field(&mut data)?;
            }
        }
        Ok(data)
    }

    fn tagged_field(&mut self, data: &mut Struct<'a>) -> Result<()> {
        let tag = self.unsigned_varint()?;
        let size = self.unsigned_varint()?;
        let bytes = self.take(size as usize)?;
        let is_it =
            |field: &Field| field.tag == Some(tag) && field.versions.contains(&self.version);
        let Some(index) = data.layout.iter().position(is_it) else {
            self.count_value()?;
            data.unknown_tags.push((tag, Value::Bytes(bytes)));
            return Ok(());
        };
        let after = std::mem::replace(&mut self.rest, bytes);
        let value = self.value(&data.layout[index].kind)?;
        let unread = std::mem::replace(&mut self.rest, after);
        match data.values[index].replace(value) {
            None if unread.is_empty() => Ok(()),
            _ => Err(Misfit::Tag),
        }
    }

    fn value(&mut self, kind: &'static Kind) -> Result<Value<'a>> {
        self.count_value()?;
        Ok(match kind {
            Kind::Bool => Value::Bool(self.array()? != [0]),
            Kind::I8 => Value::Int(i8::from_be_bytes(self.array()?).into()),
            Kind::I16 => Value::Int(self.i16()?.into()),
            Kind::U16 => Value::Int(u16::from_be_bytes(self.array()?).into()),
            Kind::I32 => Value::Int(i32::from_be_bytes(self.array()?).into()),
            Kind::I64 => Value::Int(i64::from_be_bytes(self.array()?)),
            Kind::F64 => Value::Float(f64::from_be_bytes(self.array()?)),
            Kind::Uuid => Value::Uuid(self.array()?),
            Kind::Struct(layout) => Value::Struct(Box::new(self.fields(layout)?)),
            // Null is -1 in a plain field and 0 in a tagged one.
            Kind::Nullable(kind) => match i8::from_be_bytes(self.array()?) {
                ..=0 => Value::Null,
                1.. => self.value(kind)?,
            },
            Kind::Str => match self.length(kind)? {
                Some(length) => Value::Str(String::from_utf8_lossy(self.take(length)?)),
                None => Value::Null,
            },
            Kind::Bytes => match self.length(kind)? {
                Some(length) => Value::Bytes(self.take(length)?),
                None => Value::Null,
            },
            Kind::Array(item) => match self.length(kind)? {
                Some(length) => Value::Array(
                    (0..length)
                        .map(|_| self.value(item))
                        .collect::<Result<_>>()?,
                ),
                None => Value::Null,
            },
        })
    }

    /// The length of a string, bytes or an array; `None` for null.
    fn length(&mut self, kind: &Kind) -> Result<Option<usize>> {
        let length: i64 = match kind {
            _ if self.flexible => i64::from(self.unsigned_varint()?) - 1,
            Kind::Str => self.i16()?.into(),
            _ => i32::from_be_bytes(self.array()?).into(),
        };
        match usize::try_from(length) {
            Ok(length) if length <= self.rest.len() => Ok(Some(length)),
            _ if length == -1 => Ok(None),
            _ => Err(Misfit::Length),
        }
    }

    fn count_value(&mut self) -> Result<()> {
        self.values_left = self.values_left.checked_sub(1).ok_or(Misfit::TooLarge)?;
        Ok(())
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..length).ok_or(Misfit::Short)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (bytes, rest) = self.rest.split_first_chunk().ok_or(Misfit::Short)?;
        self.rest = rest;
        Ok(*bytes)
    }
}
