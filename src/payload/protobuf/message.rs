//! A Protobuf message as JSON.
//!
//! This is Protobuf's JSON mapping with the options that show most: fields keep their declared
//! names, zero values are written out, and 64-bit integers are numbers.

use std::collections::HashMap;

use super::types::{Field, Kind, MessageType, Scalar, Types};
use super::wire::{WRONG_WIRE_TYPE, WireField, WireFields, WireValue};
use crate::payload::builder::JsonBuilder;
use crate::payload::json::{MAX_DEPTH, too_deep};
use crate::payload::mismatch::{Result, utf8};
use crate::util::cursor::{Cursor, unzigzag};

/// How many fields one payload may hold, a packed list counting as one. Sorting them takes memory.
const MAX_FIELDS: u32 = 4_000_000;

/// Ample for a map key that is a number.
const MAX_KEY_TEXT: usize = 64;

/// Writes one Protobuf payload as JSON.
pub struct MessagePrinter<'t> {
    pub(super) types: &'t Types,
    pub(super) out: JsonBuilder,
    fields_left: u32,
    /// The builder counts brackets, but a wrapper type nests without opening one.
    depth: usize,
}

impl<'t> MessagePrinter<'t> {
    pub fn decode(
        types: &'t Types,
        message: &MessageType,
        body: &[u8],
        out: JsonBuilder,
    ) -> Result<String> {
        let mut printer = Self {
            types,
            out,
            fields_left: MAX_FIELDS,
            depth: 0,
        };
        let whole = WireField {
            number: 0,
            rank: 0,
            value: WireValue::Bytes(body),
        };
        printer.message(message, &[whole])?;
        printer.out.finish()
    }

    pub(super) fn split<'a>(&mut self, parts: &[WireField<'a>]) -> Result<WireFields<'a>> {
        WireFields::split(parts, &mut self.fields_left)
    }

    pub(super) fn message(&mut self, message: &MessageType, parts: &[WireField]) -> Result {
        if self.depth == MAX_DEPTH {
            return Err(too_deep().into());
        }
        self.depth += 1;
        let fields = self.split(parts)?;
        self.well_known(message, &fields).unwrap_or_else(|| {
            self.out.begin(b'{')?;
            self.members(message, &fields)?;
            self.out.end(b'}')
        })?;
        self.depth -= 1;
        Ok(())
    }

    pub(super) fn members(&mut self, message: &MessageType, fields: &WireFields) -> Result {
        for field in message.fields.values() {
            let found = occurrences(message, field, fields);
            if !found.is_empty() || !field.has_presence {
                self.out.key(&field.name)?;
                self.field(field, found)
                    .map_err(|mismatch| mismatch.in_field(&field.name))?;
            }
        }
        for (number, found) in fields.by_number() {
            if !message.fields.contains_key(&number) {
                self.undeclared(message, number, found)?;
            }
        }
        Ok(())
    }

    pub(super) fn field(&mut self, field: &Field, found: &[WireField]) -> Result {
        let messages = &self.types.messages;
        match field.kind {
            kind if !field.is_repeated => self.single(kind, found),
            Kind::Message(entry) if messages[entry].is_map_entry => {
                self.map(&messages[entry], found)
            }
            kind => self.list(kind, found),
        }
    }

    /// An extension goes under its name in brackets, and an unknown field under its number.
    fn undeclared(&mut self, message: &MessageType, number: u32, found: &[WireField]) -> Result {
        if let Some(extension) = message.extensions.get(&number) {
            self.out.key(&extension.name)?;
            return self.field(extension, found);
        }
        self.out.key(&number.to_string())?;
        self.out.begin(b'[')?;
        for field in found {
            match field.value {
                WireValue::Varint(value) | WireValue::Fixed64(value) => self.out.value(value)?,
                WireValue::Fixed32(value) => self.out.value(value)?,
                WireValue::Bytes(bytes) => self.out.base64(bytes)?,
            }
        }
        self.out.end(b']')
    }

    fn single(&mut self, kind: Kind, found: &[WireField]) -> Result {
        match (kind, found.last()) {
            (Kind::Message(message), _) => self.message(&self.types.messages[message], found),
            (_, Some(last)) => scalar(self.types, kind, last.value, &mut self.out),
            (_, None) => scalar(self.types, kind, zero(kind), &mut self.out),
        }
    }

    fn list(&mut self, kind: Kind, found: &[WireField]) -> Result {
        self.out.begin(b'[')?;
        let example = zero(kind);
        for field in found {
            match field.value {
                WireValue::Bytes(packed) if !matches!(example, WireValue::Bytes(_)) => {
                    let mut input = Cursor::new(packed);
                    while !input.is_empty() {
                        scalar(
                            self.types,
                            kind,
                            example.read_another(&mut input)?,
                            &mut self.out,
                        )?;
                    }
                }
                _ => self.single(kind, &[*field])?,
            }
        }
        self.out.end(b']')
    }

    /// Keeps the order of the wire. Of two entries with one key, the later counts.
    fn map(&mut self, entry: &MessageType, found: &[WireField]) -> Result {
        let (Some(key), Some(value)) = (entry.fields.get(&1), entry.fields.get(&2)) else {
            return Err("the schema's map entry lacks a key or a value".into());
        };
        let mut entries = HashMap::with_capacity(found.len());
        for field in found {
            let fields = self.split(&[*field])?;
            entries.insert(
                map_key(self.types, key.kind, &fields)?,
                (field.rank, fields),
            );
        }
        let mut entries: Vec<_> = entries.into_iter().collect();
        entries.sort_unstable_by_key(|(_, (rank, _))| *rank);
        self.out.begin(b'{')?;
        for (key, (_, fields)) in entries {
            self.out.key(&key)?;
            self.single(value.kind, fields.all(2))?;
        }
        self.out.end(b'}')
    }
}

/// The occurrences of a field that count: setting one member of a oneof clears the others.
pub(super) fn occurrences<'a, 'b>(
    message: &MessageType,
    field: &Field,
    fields: &'b WireFields<'a>,
) -> &'b [WireField<'a>] {
    let found = fields.all(field.number);
    let Some(oneof) = field.oneof.filter(|_| !found.is_empty()) else {
        return found;
    };
    let numbers = message.oneofs[&oneof].iter().copied();
    let rivals = numbers.filter(|&number| number != field.number);
    let ranks = rivals.filter_map(|rival| Some(fields.all(rival).last()?.rank));
    let cleared_at = ranks.max();
    &found[found.partition_point(|field| cleared_at.is_some_and(|rank| field.rank < rank))..]
}

fn map_key(types: &Types, kind: Kind, entry: &WireFields) -> Result<String> {
    let key = entry.all(1).last().map_or(zero(kind), |field| field.value);
    if kind == Kind::Scalar(Scalar::String) {
        return Ok(utf8(key.bytes()?)?.to_owned());
    }
    let mut text = JsonBuilder::new(MAX_KEY_TEXT);
    scalar(types, kind, key, &mut text)?;
    text.finish()
}

/// The value of a field that is absent.
fn zero(kind: Kind) -> WireValue<'static> {
    use Scalar::{Bytes, Double, Fixed32, Fixed64, Float, Sfixed32, Sfixed64, String};
    match kind {
        Kind::Scalar(Float | Fixed32 | Sfixed32) => WireValue::Fixed32(0),
        Kind::Scalar(Double | Fixed64 | Sfixed64) => WireValue::Fixed64(0),
        Kind::Scalar(String | Bytes) | Kind::Message(_) => WireValue::Bytes(&[]),
        _ => WireValue::Varint(0),
    }
}

fn scalar(types: &Types, kind: Kind, value: WireValue, out: &mut JsonBuilder) -> Result {
    match (kind, value) {
        (Kind::Scalar(kind), _) => primitive(kind, value, out),
        (Kind::Enum(index), WireValue::Varint(number)) => {
            let symbols = &types.enums[index];
            match symbols.names.get(&(number as i32)) {
                Some(_) if symbols.full_name == "google.protobuf.NullValue" => out.null(),
                Some(name) => out.value(name),
                None => out.value(number as i32),
            }
        }
        _ => Err(WRONG_WIRE_TYPE.into()),
    }
}

/// The 32-bit types drop the upper bits of a varint, as in every Protobuf runtime.
fn primitive(kind: Scalar, value: WireValue, out: &mut JsonBuilder) -> Result {
    match (kind, value) {
        (Scalar::Bool, WireValue::Varint(value)) => out.value(value != 0),
        (Scalar::Int32, WireValue::Varint(value)) => out.value(value as i32),
        (Scalar::Int64, WireValue::Varint(value))
        | (Scalar::Sfixed64, WireValue::Fixed64(value)) => out.value(value.cast_signed()),
        (Scalar::Uint32, WireValue::Varint(value)) => out.value(value as u32),
        (Scalar::Uint64, WireValue::Varint(value))
        | (Scalar::Fixed64, WireValue::Fixed64(value)) => out.value(value),
        (Scalar::Sint32, WireValue::Varint(value)) => out.value(unzigzag(u64::from(value as u32))),
        (Scalar::Sint64, WireValue::Varint(value)) => out.value(unzigzag(value)),
        (Scalar::Fixed32, WireValue::Fixed32(value)) => out.value(value),
        (Scalar::Sfixed32, WireValue::Fixed32(value)) => out.value(value.cast_signed()),
        (Scalar::Float, WireValue::Fixed32(bits)) => out.float(f32::from_bits(bits)),
        (Scalar::Double, WireValue::Fixed64(bits)) => out.float(f64::from_bits(bits)),
        (Scalar::String, WireValue::Bytes(bytes)) => out.value(utf8(bytes)?),
        (Scalar::Bytes, WireValue::Bytes(bytes)) => out.base64(bytes),
        _ => Err(WRONG_WIRE_TYPE.into()),
    }
}
