//! Avro's binary encoding, turned into JSON as it is read.
//!
//! Every step writes something, so the builder's limits on length and depth also bound our time
//! and stack.

use apache_avro::schema::{DecimalSchema, InnerDecimalSchema, Schema, UnionSchema, UuidSchema};
use jiff::SignedDuration;
use jiff::civil::Time;

use super::Avro;
use crate::payload::builder::{JsonBuilder, instant, local};
use crate::payload::mismatch::{ENDS_EARLY, Result, take, utf8, zigzag};
use crate::util::Cursor;

/// Nanoseconds in each unit of time.
const DAY: i64 = 86_400_000_000_000;
const MILLI: i64 = 1_000_000;
const MICRO: i64 = 1_000;
const NANO: i64 = 1;

impl Avro {
    pub(super) fn datum(
        &self,
        schema: &Schema,
        input: &mut Cursor,
        out: &mut JsonBuilder,
    ) -> Result {
        match self.definition(schema) {
            Schema::Record(record) => {
                out.begin(b'{')?;
                for field in &record.fields {
                    out.key(&field.name)?;
                    self.datum(&field.schema, input, out)
                        .map_err(|mismatch| mismatch.in_field(&field.name))?;
                }
                out.end(b'}')
            }
            Schema::Array(array) => {
                out.begin(b'[')?;
                for_each_item(input, |input| self.datum(&array.items, input, out))?;
                out.end(b']')
            }
            Schema::Map(map) => {
                out.begin(b'{')?;
                for_each_item(input, |input| {
                    out.key(utf8(bytes(input)?)?)?;
                    self.datum(&map.types, input, out)
                })?;
                out.end(b'}')
            }
            Schema::Union(union) => self.union(union, input, out),
            other => scalar(other, input, out),
        }
    }

    /// A union is its bare value, unless only the type's name would tell two records apart.
    fn union(&self, union: &UnionSchema, input: &mut Cursor, out: &mut JsonBuilder) -> Result {
        let branches = union.variants();
        let branch = self.definition(choose(branches, input, "union branch")?);
        let is_record = |branch: &&Schema| matches!(self.definition(branch), Schema::Record(_));
        match branch {
            Schema::Record(record) if branches.iter().filter(is_record).nth(1).is_some() => {
                out.begin(b'{')?;
                out.key(&record.name.fullname(None))?;
                self.datum(branch, input, out)?;
                out.end(b'}')
            }
            _ => self.datum(branch, input, out),
        }
    }

    fn definition<'a>(&'a self, schema: &'a Schema) -> &'a Schema {
        match schema {
            Schema::Ref { name } => self.named.get(name).unwrap_or(schema),
            _ => schema,
        }
    }
}

fn scalar(schema: &Schema, input: &mut Cursor, out: &mut JsonBuilder) -> Result {
    match schema {
        Schema::Null => out.null(),
        Schema::Boolean => match input.array().ok_or(ENDS_EARLY)? {
            [byte @ (0 | 1)] => out.value(byte == 1),
            [byte] => Err(format!("{byte} is not a boolean").into()),
        },
        Schema::Int => out.value(int(input)?),
        Schema::Long => out.value(zigzag(input)?),
        Schema::Float => out.float(f32::from_le_bytes(input.array().ok_or(ENDS_EARLY)?)),
        Schema::Double => out.float(f64::from_le_bytes(input.array().ok_or(ENDS_EARLY)?)),
        Schema::String | Schema::Uuid(UuidSchema::String) => out.value(utf8(bytes(input)?)?),
        Schema::Bytes => out.base64(bytes(input)?),
        Schema::Fixed(fixed) => out.base64(take(input, fixed.size)?),
        Schema::Enum(symbols) => out.value(choose(&symbols.symbols, input, "enum symbol")?),
        Schema::Uuid(UuidSchema::Bytes) => uuid(bytes(input)?, out),
        Schema::Uuid(UuidSchema::Fixed(fixed)) => uuid(take(input, fixed.size)?, out),
        Schema::Decimal(DecimalSchema { inner, scale, .. }) => {
            let unscaled = match inner {
                InnerDecimalSchema::Bytes => bytes(input)?,
                InnerDecimalSchema::Fixed(fixed) => take(input, fixed.size)?,
            };
            out.decimal(unscaled, i64::try_from(*scale).unwrap_or(i64::MAX))
        }
        Schema::BigDecimal => {
            let mut inner = Cursor::new(bytes(input)?);
            out.decimal(bytes(&mut inner)?, zigzag(&mut inner)?)
        }
        Schema::Duration(_) => {
            out.begin(b'{')?;
            for unit in ["months", "days", "milliseconds"] {
                out.key(unit)?;
                out.value(u32::from_le_bytes(input.array().ok_or(ENDS_EARLY)?))?;
            }
            out.end(b'}')
        }
        Schema::Date => time(input, DAY, out, |since| Some(local(since)?.date())),
        Schema::TimeMillis => time(input, MILLI, out, time_of_day),
        Schema::TimeMicros => time(input, MICRO, out, time_of_day),
        Schema::TimestampMillis => time(input, MILLI, out, instant),
        Schema::TimestampMicros => time(input, MICRO, out, instant),
        Schema::TimestampNanos => time(input, NANO, out, instant),
        Schema::LocalTimestampMillis => time(input, MILLI, out, local),
        Schema::LocalTimestampMicros => time(input, MICRO, out, local),
        Schema::LocalTimestampNanos => time(input, NANO, out, local),
        _ => Err("its type is not defined".into()),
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

fn uuid(bytes: &[u8], out: &mut JsonBuilder) -> Result {
    match apache_avro::Uuid::from_slice(bytes) {
        Ok(uuid) => out.text(uuid),
        Err(_) => out.base64(bytes),
    }
}

/// Writes a count of `unit`s in ISO 8601, or as the bare number where no calendar reaches.
fn time<T: std::fmt::Display>(
    input: &mut Cursor,
    unit: i64,
    out: &mut JsonBuilder,
    convert: impl Fn(SignedDuration) -> Option<T>,
) -> Result {
    let count = zigzag(input)?;
    let nanos = i128::from(count) * i128::from(unit);
    match SignedDuration::try_from_nanos_i128(nanos).and_then(convert) {
        Some(time) => out.text(time),
        None => out.value(count),
    }
}

fn time_of_day(since_midnight: SignedDuration) -> Option<Time> {
    Time::midnight().checked_add(since_midnight).ok()
}
