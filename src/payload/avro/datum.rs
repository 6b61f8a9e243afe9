//! Avro's binary encoding, turned into JSON as it is read.
//!
//! Every step writes something, so the builder's limits on length and depth also bound our time
//! and stack.

use jiff::SignedDuration;
use jiff::civil::Time;

use super::Avro;
use super::types::{Binary, TimeKind, Type};
use crate::payload::builder::{JsonBuilder, instant, local};
use crate::payload::mismatch::{ENDS_EARLY, Result, take, utf8, zigzag};
use crate::util::Cursor;

impl Avro {
    pub(super) fn datum(&self, schema: &Type, input: &mut Cursor, out: &mut JsonBuilder) -> Result {
        match schema {
            Type::Named(index) => self.datum(&self.named[*index], input, out),
            Type::Record { fields, .. } => {
                out.begin(b'{')?;
                for (name, schema) in fields {
                    out.key(name)?;
                    self.datum(schema, input, out)
                        .map_err(|mismatch| mismatch.in_field(name))?;
                }
                out.end(b'}')
            }
            Type::Array(items) => {
                out.begin(b'[')?;
                for_each_item(input, |input| self.datum(items, input, out))?;
                out.end(b']')
            }
            Type::Map(values) => {
                out.begin(b'{')?;
                for_each_item(input, |input| {
                    out.key(utf8(bytes(input)?)?)?;
                    self.datum(values, input, out)
                })?;
                out.end(b'}')
            }
            Type::Union(branches) => self.union(branches, input, out),
            Type::Null => out.null(),
            Type::Boolean => match input.array().ok_or(ENDS_EARLY)? {
                [byte @ (0 | 1)] => out.value(byte == 1),
                [byte] => Err(format!("{byte} is not a boolean").into()),
            },
            Type::Int => out.value(int(input)?),
            Type::Long => out.value(zigzag(input)?),
            Type::Float => out.float(f32::from_le_bytes(input.array().ok_or(ENDS_EARLY)?)),
            Type::Double => out.float(f64::from_le_bytes(input.array().ok_or(ENDS_EARLY)?)),
            Type::String => out.value(utf8(bytes(input)?)?),
            Type::Bytes(meaning) => binary(*meaning, bytes(input)?, out),
            Type::Fixed(size, meaning) => binary(*meaning, take(input, *size)?, out),
            Type::Enum(symbols) => out.value(choose(symbols, input, "enum symbol")?),
            Type::Time(kind, unit) => time(*kind, zigzag(input)?, *unit, out),
        }
    }

    /// A union is its bare value, unless only the type's name would tell two records apart.
    fn union(&self, branches: &[Type], input: &mut Cursor, out: &mut JsonBuilder) -> Result {
        let branch = choose(branches, input, "union branch")?;
        let mut records = branches.iter().filter_map(|one| self.record_name(one));
        match self.record_name(branch) {
            Some(name) if records.nth(1).is_some() => {
                out.begin(b'{')?;
                out.key(name)?;
                self.datum(branch, input, out)?;
                out.end(b'}')
            }
            _ => self.datum(branch, input, out),
        }
    }

    fn record_name<'a>(&'a self, schema: &'a Type) -> Option<&'a str> {
        match schema {
            Type::Named(index) => self.record_name(&self.named[*index]),
            Type::Record { full_name, .. } => Some(full_name),
            _ => None,
        }
    }
}

/// Writes the content of a `bytes` or `fixed`.
pub(super) fn binary(meaning: Binary, content: &[u8], out: &mut JsonBuilder) -> Result {
    let mut input = Cursor::new(content);
    match meaning {
        Binary::Decimal { scale } => out.decimal(content, scale),
        Binary::BigDecimal => out.decimal(bytes(&mut input)?, zigzag(&mut input)?),
        Binary::Uuid if content.len() == 16 => {
            let groups = [0..4, 4..6, 6..8, 8..10, 10..16];
            out.value(groups.map(|group| hex::encode(&content[group])).join("-"))
        }
        Binary::Plain | Binary::Uuid => out.base64(content),
        Binary::Duration => {
            out.begin(b'{')?;
            for unit in ["months", "days", "milliseconds"] {
                out.key(unit)?;
                out.value(u32::from_le_bytes(input.array().ok_or(ENDS_EARLY)?))?;
            }
            out.end(b'}')
        }
    }
}

fn int(input: &mut Cursor) -> Result<i32> {
    let long = zigzag(input)?;
    i32::try_from(long).map_err(|_| format!("{long} is too large for an int").into())
}

fn bytes<'a>(input: &mut Cursor<'a>) -> Result<&'a [u8]> {
    let length = zigzag(input)?;
    take(input, length)
}

fn choose<'a, T>(choices: &'a [T], input: &mut Cursor, what: &str) -> Result<&'a T> {
    let index = zigzag(input)?;
    let choice = usize::try_from(index).ok().and_then(|at| choices.get(at));
    choice.ok_or_else(|| format!("there is no {what} {index}").into())
}

/// Walks the blocks of an array or map.
fn for_each_item(input: &mut Cursor, mut item: impl FnMut(&mut Cursor) -> Result) -> Result {
    loop {
        let count = zigzag(input)?;
        if count == 0 {
            return Ok(());
        }
        if count < 0 {
            // The block's size in bytes, for readers that skip it.
            zigzag(input)?;
        }
        for _ in 0..count.unsigned_abs() {
            item(input)?;
        }
    }
}

/// Writes a count of `unit`s in ISO 8601, or as the bare number where no calendar reaches.
fn time(kind: TimeKind, count: i64, unit: i64, out: &mut JsonBuilder) -> Result {
    let since = SignedDuration::try_from_nanos_i128(i128::from(count) * i128::from(unit));
    let written = since.and_then(|since| {
        Some(match kind {
            TimeKind::Date => out.text(local(since)?.date()),
            TimeKind::TimeOfDay => out.text(Time::midnight().checked_add(since).ok()?),
            TimeKind::Instant => out.text(instant(since)?),
            TimeKind::Local => out.text(local(since)?),
        })
    });
    written.unwrap_or_else(|| out.value(count))
}
