//! The messages that have a JSON form of their own.

use jiff::SignedDuration;

use super::message::{MessagePrinter, occurrences};
use super::types::MessageType;
use super::wire::WireFields;
use crate::payload::builder::instant;
use crate::payload::mismatch::{Result, utf8};

#[derive(Clone, Copy)]
enum Form {
    /// The JSON of field 1 alone.
    Wrapper,
    Value,
    Timestamp,
    Duration,
    FieldMask,
    Any,
    Decimal,
}

fn form(message: &MessageType) -> Option<Form> {
    let name = &message.full_name;
    if name == "confluent.type.Decimal" {
        return Some(Form::Decimal);
    }
    Some(match name.strip_prefix("google.protobuf.")? {
        "BoolValue" | "BytesValue" | "DoubleValue" | "FloatValue" | "Int32Value" | "Int64Value"
        | "StringValue" | "UInt32Value" | "UInt64Value" | "Struct" | "ListValue" => Form::Wrapper,
        "Value" => Form::Value,
        "Timestamp" => Form::Timestamp,
        "Duration" => Form::Duration,
        "FieldMask" => Form::FieldMask,
        "Any" => Form::Any,
        _ => return None,
    })
}

impl MessagePrinter<'_> {
    /// Writes the message in its own form. Gives `None` where it has none or does not fit that
    /// form, so that it is shown field by field.
    pub(super) fn well_known(
        &mut self,
        message: &MessageType,
        fields: &WireFields,
    ) -> Option<Result> {
        let form = form(message)?;
        let mut numbers = fields.by_number().map(|(number, _)| number);
        if numbers.any(|number| !message.fields.contains_key(&number)) {
            return None;
        }
        Some(match form {
            Form::Wrapper => {
                let field = message.fields.get(&1)?;
                self.field(field, occurrences(message, field, fields))
            }
            Form::Value => {
                let field = (message.fields.values())
                    .find(|f| !occurrences(message, f, fields).is_empty())?;
                self.field(field, occurrences(message, field, fields))
            }
            Form::Timestamp => self.out.value(instant(duration(fields)?)?),
            Form::Duration => self.out.value(seconds(duration(fields)?)),
            Form::FieldMask => {
                let paths = fields.all(1).iter().map(|path| utf8(path.value.bytes()?));
                self.out
                    .value(paths.collect::<Result<Vec<_>>>().ok()?.join(","))
            }
            Form::Any => {
                let url = fields.bytes(1).and_then(utf8).ok()?;
                let name = url.rsplit('/').next()?;
                let inner = &self.types.messages[*self.types.by_name.get(name)?];
                self.any(url, inner, fields)
            }
            Form::Decimal => {
                let scale = fields.varint(3).ok()? as i32;
                self.out.decimal(fields.bytes(1).ok()?, scale.into())
            }
        })
    }

    fn any(&mut self, url: &str, inner: &MessageType, fields: &WireFields) -> Result {
        let found = fields.all(2);
        let packed = &found[found.len().saturating_sub(1)..];
        self.out.begin(b'{')?;
        self.out.key("@type")?;
        self.out.value(url)?;
        if form(inner).is_some() {
            self.out.key("value")?;
            self.message(inner, packed)?;
        } else {
            let fields = self.split(packed)?;
            self.members(inner, &fields)?;
        }
        self.out.end(b'}')
    }
}

/// Reads the seconds and nanoseconds that a timestamp and a duration both consist of.
fn duration(fields: &WireFields) -> Option<SignedDuration> {
    let seconds = SignedDuration::from_secs(fields.varint(1).ok()?.cast_signed());
    let nanos = fields.varint(2).ok()?.cast_signed();
    seconds.checked_add(SignedDuration::from_nanos(nanos))
}

fn seconds(duration: SignedDuration) -> String {
    let sign = if duration.is_negative() { "-" } else { "" };
    let length = duration.unsigned_abs();
    let fraction = format!(".{:09}", length.subsec_nanos());
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    format!("{sign}{}{fraction}s", length.as_secs())
}
