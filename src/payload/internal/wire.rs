//! Reads bytes in Kafka's classic or flexible encoding, as a layout directs.

use super::layout::{Field, Kind};
use super::value::{Struct, Value};
use crate::util::Cursor;

/// One byte can become a value of many, so the size of a record does not bound memory well enough.
/// A group with a million assigned partitions stays far below this.
const MAX_VALUES: usize = 1 << 22;

/// Why bytes do not fit a layout.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum LayoutMismatch {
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

type Result<T> = std::result::Result<T, LayoutMismatch>;

/// Decodes structs. All that one reader decodes share the limit of [`MAX_VALUES`].
pub struct LayoutReader<'a> {
    input: Cursor<'a>,
    version: i16,
    flexible: bool,
    values_left: usize,
}

impl<'a> LayoutReader<'a> {
    pub fn new() -> Self {
        Self {
            input: Cursor::new(&[]),
            version: 0,
            flexible: false,
            values_left: MAX_VALUES,
        }
    }

    /// Reads a struct from the start of `bytes`, and also returns how many bytes are left over.
    pub fn read(
        &mut self,
        bytes: &'a [u8],
        layout: &'static [Field],
        version: i16,
        flexible: bool,
    ) -> Result<(Struct<'a>, usize)> {
        (self.input, self.version, self.flexible) = (Cursor::new(bytes), version, flexible);
        Ok((self.fields(layout)?, self.input.rest().len()))
    }

    fn fields(&mut self, layout: &'static [Field]) -> Result<Struct<'a>> {
        let mut data = Struct::new(layout);
        for (slot, field) in data.values.iter_mut().zip(layout) {
            if field.tag.is_none() && field.versions.contains(&self.version) {
                *slot = Some(self.value(&field.kind)?);
            }
        }
        if self.flexible {
            for _ in 0..unsigned_varint(&mut self.input)? {
                self.tagged_field(&mut data)?;
            }
        }
        Ok(data)
    }

    fn tagged_field(&mut self, data: &mut Struct<'a>) -> Result<()> {
        let tag = unsigned_varint(&mut self.input)?;
        let size = unsigned_varint(&mut self.input)?;
        let bytes = self.take(size as usize)?;
        let has_tag =
            |field: &Field| field.tag == Some(tag) && field.versions.contains(&self.version);
        let Some(index) = data.layout.iter().position(has_tag) else {
            self.count_value()?;
            data.unknown_tags.push((tag, Value::Bytes(bytes)));
            return Ok(());
        };
        let after = std::mem::replace(&mut self.input, Cursor::new(bytes));
        let value = self.value(&data.layout[index].kind)?;
        let unread = std::mem::replace(&mut self.input, after);
        match data.values[index].replace(value) {
            None if unread.is_empty() => Ok(()),
            _ => Err(LayoutMismatch::Tag),
        }
    }

    fn value(&mut self, kind: &'static Kind) -> Result<Value<'a>> {
        self.count_value()?;
        Ok(match kind {
            Kind::Bool => Value::Bool(self.array()? != [0]),
            Kind::I8 => Value::Int(i8::from_be_bytes(self.array()?).into()),
            Kind::I16 => Value::Int(i16::from_be_bytes(self.array()?).into()),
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
            Kind::Str | Kind::Bytes | Kind::Array(_) => match (kind, self.length(kind)?) {
                (_, None) => Value::Null,
                (Kind::Array(item), Some(length)) => {
                    let items = (0..length).map(|_| self.value(item));
                    Value::Array(items.collect::<Result<_>>()?)
                }
                (Kind::Bytes, Some(length)) => Value::Bytes(self.take(length)?),
                (_, Some(length)) => Value::Str(String::from_utf8_lossy(self.take(length)?)),
            },
        })
    }

    /// The length of a string, bytes or an array; `None` for null.
    fn length(&mut self, kind: &Kind) -> Result<Option<usize>> {
        let length: i64 = match kind {
            _ if self.flexible => i64::from(unsigned_varint(&mut self.input)?) - 1,
            Kind::Str => i16::from_be_bytes(self.array()?).into(),
            _ => i32::from_be_bytes(self.array()?).into(),
        };
        match usize::try_from(length) {
            Ok(length) if length <= self.input.rest().len() => Ok(Some(length)),
            _ if length == -1 => Ok(None),
            _ => Err(LayoutMismatch::Length),
        }
    }

    fn count_value(&mut self) -> Result<()> {
        let left = self.values_left.checked_sub(1);
        self.values_left = left.ok_or(LayoutMismatch::TooLarge)?;
        Ok(())
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.input.take(length).ok_or(LayoutMismatch::Short)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.input.array().ok_or(LayoutMismatch::Short)
    }
}

/// Kafka's unsigned varint: 32 bits in at most five bytes.
pub fn unsigned_varint(input: &mut Cursor) -> Result<u32> {
    let start = input.position();
    match (input.unsigned_varlong(), input.position() - start) {
        (Some(value), ..=5) => u32::try_from(value).map_err(|_| LayoutMismatch::Length),
        (None, ..5) => Err(LayoutMismatch::Short),
        _ => Err(LayoutMismatch::Length),
    }
}
