//! Protobuf's wire format: a message is a run of numbered fields, in any order.

use crate::payload::mismatch::{ENDS_EARLY, Result, take, varint};
use crate::util::Cursor;

pub const WRONG_WIRE_TYPE: &str = "the wire type is not that of the schema";

const START_GROUP: u64 = 3;
const END_GROUP: u64 = 4;

/// A value as far as it can be read without a schema.
#[derive(Clone, Copy)]
pub enum WireValue<'a> {
    Varint(u64),
    Fixed32(u32),
    Fixed64(u64),
    /// A string, bytes, a packed list, or a message or group.
    Bytes(&'a [u8]),
}

impl<'a> WireValue<'a> {
    pub fn bytes(self) -> Result<&'a [u8]> {
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            _ => Err(WRONG_WIRE_TYPE.into()),
        }
    }

    /// Reads the next value that has the same wire type as `self`.
    pub fn read_another(self, input: &mut Cursor<'a>) -> Result<Self> {
        Ok(match self {
            Self::Varint(_) => Self::Varint(varint(input)?),
            Self::Fixed32(_) => Self::Fixed32(u32::from_le_bytes(input.array().ok_or(ENDS_EARLY)?)),
            Self::Fixed64(_) => Self::Fixed64(u64::from_le_bytes(input.array().ok_or(ENDS_EARLY)?)),
            Self::Bytes(_) => {
                let length = varint(input)?;
                Self::Bytes(take(input, length)?)
            }
        })
    }
}

/// One occurrence of a field.
#[derive(Clone, Copy)]
pub struct WireField<'a> {
    pub number: u32,
    /// How many fields came before it in the message.
    pub rank: u32,
    pub value: WireValue<'a>,
}

/// A message's fields, sorted by number and then by rank.
pub struct WireFields<'a>(Vec<WireField<'a>>);

impl<'a> WireFields<'a> {
    /// Splits a message that came in `parts`, which Protobuf merges. Each field uses up `budget`.
    pub fn split(parts: &[WireField<'a>], budget: &mut u32) -> Result<Self> {
        let mut fields = Vec::new();
        let mut rank = 0;
        for part in parts {
            let mut input = Cursor::new(part.value.bytes()?);
            while !input.is_empty() {
                *budget = budget.checked_sub(1).ok_or("it has too many fields")?;
                let (number, wire_type) = tag(&mut input)?;
                let value = match wire_type {
                    START_GROUP => WireValue::Bytes(group(&mut input)?),
                    _ => value(wire_type, &mut input)?,
                };
                fields.push(WireField {
                    number,
                    rank,
                    value,
                });
                rank += 1;
            }
        }
        fields.sort_unstable_by_key(|field| (field.number, field.rank));
        Ok(Self(fields))
    }

    /// Every occurrence of one field.
    pub fn all(&self, number: u32) -> &[WireField<'a>] {
        let rest = &self.0[self.0.partition_point(|field| field.number < number)..];
        &rest[..rest.partition_point(|field| field.number == number)]
    }

    /// The occurrences of each field that is present.
    pub fn by_number(&self) -> impl Iterator<Item = (u32, &[WireField<'a>])> {
        let runs = self.0.chunk_by(|a, b| a.number == b.number);
        runs.map(|run| (run[0].number, run))
    }

    pub fn varint(&self, number: u32) -> Result<u64> {
        match self.all(number).last().map(|field| field.value) {
            None => Ok(0),
            Some(WireValue::Varint(value)) => Ok(value),
            Some(_) => Err(WRONG_WIRE_TYPE.into()),
        }
    }

    pub fn bytes(&self, number: u32) -> Result<&'a [u8]> {
        let last = self.all(number).last();
        last.map_or(Ok(&[]), |field| field.value.bytes())
    }
}

fn tag(input: &mut Cursor) -> Result<(u32, u64)> {
    let tag = varint(input)?;
    match u32::try_from(tag) {
        Ok(short @ 8..) => Ok((short >> 3, tag & 7)),
        _ => Err(format!("{tag} is not a field's tag").into()),
    }
}

fn value<'a>(wire_type: u64, input: &mut Cursor<'a>) -> Result<WireValue<'a>> {
    let example = match wire_type {
        0 => WireValue::Varint(0),
        1 => WireValue::Fixed64(0),
        2 => WireValue::Bytes(&[]),
        5 => WireValue::Fixed32(0),
        _ => return Err(format!("wire type {wire_type} is out of place").into()),
    };
    example.read_another(input)
}

/// Reads up to the tag that ends a group, and returns the fields before it.
fn group<'a>(input: &mut Cursor<'a>) -> Result<&'a [u8]> {
    let start = input.rest();
    let mut open_inside = 0_usize;
    loop {
        let body = &start[..start.len() - input.rest().len()];
        match tag(input)?.1 {
            END_GROUP if open_inside == 0 => return Ok(body),
            END_GROUP => open_inside -= 1,
            START_GROUP => open_inside += 1,
            wire_type => _ = value(wire_type, input)?,
        }
    }
}
