//! Writes metadata records and control records, as their layouts direct.
//!
//! The fields are given as JSON, spelt as the reader prints them. Tagged fields are left out, which
//! gives them their defaults.

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::Value as Json;

use super::layout::{Field, Kind, Layout};
use super::message::{CONTROL, METADATA};
use crate::util::varint::put_unsigned_varint;

const FRAME_VERSION: u64 = 1;

/// The value of a record in the KRaft log. `kind` is Kafka's name for it, such as `TOPIC_RECORD`.
pub fn metadata(kind: &str, version: i16, data: &Json) -> Result<Vec<u8>> {
    let layout = find(&METADATA, kind, version)?;
    let mut bytes = Vec::new();
    for number in [FRAME_VERSION, layout.id as u64, version as u64] {
        put_unsigned_varint(&mut bytes, number);
    }
    put_struct(&mut bytes, &layout.value, version, data).context(layout.name)?;
    Ok(bytes)
}

/// The key and the value of a control record of version 0.
pub fn control(kind: &str, mut data: Json) -> Result<(Vec<u8>, Vec<u8>)> {
    let layout = find(&CONTROL, kind, 0)?;
    data["version"] = 0.into();
    let mut value = Vec::new();
    put_struct(&mut value, &layout.value, 0, &data).context(layout.name)?;
    Ok(([[0, 0], layout.id.to_be_bytes()].concat(), value))
}

fn find<'a>(layouts: &'a [Layout], kind: &str, version: i16) -> Result<&'a Layout> {
    let fits = |it: &&Layout| {
        it.name == kind && it.versions.contains(&version) && it.flexible.contains(&version)
    };
    let layout = layouts.iter().find(fits);
    layout.with_context(|| format!("{kind} has no flexible version {version}"))
}

fn put_struct(out: &mut Vec<u8>, fields: &[Field], version: i16, data: &Json) -> Result<()> {
    let is_written = |field: &&Field| field.tag.is_none() && field.versions.contains(&version);
    for field in fields.iter().filter(is_written) {
        data.get(field.name)
            .and_then(|value| put_value(out, &field.kind, version, value))
            .with_context(|| format!("Kafka cannot store this {}", field.name))?;
    }
    // The number of tagged fields.
    out.push(0);
    Ok(())
}

/// `None` if the value does not fit the type.
fn put_value(out: &mut Vec<u8>, kind: &Kind, version: i16, value: &Json) -> Option<()> {
    fn int<T: TryFrom<i64>>(value: &Json) -> Option<T> {
        value.as_i64()?.try_into().ok()
    }
    match kind {
        Kind::Str | Kind::Bytes | Kind::Array(_) if value.is_null() => out.push(0),
        Kind::Bool => out.push(value.as_bool()?.into()),
        Kind::I8 => out.extend(int::<i8>(value)?.to_be_bytes()),
        Kind::I16 => out.extend(int::<i16>(value)?.to_be_bytes()),
        Kind::U16 => out.extend(int::<u16>(value)?.to_be_bytes()),
        Kind::I32 => out.extend(int::<i32>(value)?.to_be_bytes()),
        Kind::I64 => out.extend(value.as_i64()?.to_be_bytes()),
        Kind::F64 => {
            // Infinity is quoted, as JSON has no such number.
            let number = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
            out.extend(number.to_be_bytes());
        }
        Kind::Uuid => {
            let bytes = URL_SAFE_NO_PAD.decode(value.as_str()?).ok()?;
            out.extend(<[u8; 16]>::try_from(bytes).ok()?);
        }
        Kind::Str => {
            let text = value.as_str()?;
            // Kafka's reader refuses a longer one.
            i16::try_from(text.len()).ok()?;
            put_bytes(out, text.as_bytes());
        }
        Kind::Bytes => put_bytes(out, &STANDARD.decode(value.as_str()?).ok()?),
        Kind::Array(item) => {
            let items = value.as_array()?;
            put_unsigned_varint(out, items.len() as u64 + 1);
            for value in items {
                put_value(out, item, version, value)?;
            }
        }
        Kind::Struct(fields) => put_struct(out, fields, version, value).ok()?,
        Kind::Nullable(_) if value.is_null() => out.extend((-1_i8).to_be_bytes()),
        Kind::Nullable(kind) => {
            out.push(1);
            put_value(out, kind, version, value)?;
        }
    }
    Some(())
}

fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_unsigned_varint(out, bytes.len() as u64 + 1);
    out.extend(bytes);
}
