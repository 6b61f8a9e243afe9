//! The formats that `-s` names, for payloads whose bytes do not say what they are.

use std::io;
use std::path::PathBuf;
use std::str::FromStr;

use serde_json::{Value, json};
use uuid::Uuid;

#[cfg(feature = "schemas")]
use super::bare::BareSchema;
use super::pack::Pack;
use super::{Payload, PayloadDecoder, Registry, SchemaHints};

const FORMATS: &str = "string, int, long, float, double, uuid, avro, avro:FILE, \
    protobuf:FILE:MESSAGE, windowed:FORMAT, or a pack string of <>bBhHiIqQcs$ and spaces";

/// A format as the user wrote it, or with `S` a compiled schema, ready to decode.
#[derive(Clone, Debug)]
pub enum Format<S = SchemaFile> {
    String,
    Int,
    Long,
    Float,
    Double,
    Uuid,
    Pack(Pack),
    /// kcat's `avro`: by the schema that the payload names.
    Framed,
    Schema(S),
    /// A key of Kafka Streams, followed by the start of its time window.
    Windowed(Box<Self>),
}

#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "schemas"), expect(dead_code))]
pub struct SchemaFile {
    pub path: PathBuf,
    /// The name of a Protobuf message. `None` for Avro.
    pub message: Option<String>,
}

#[cfg(not(feature = "schemas"))]
pub enum BareSchema {}

pub type LoadedFormat = Format<BareSchema>;

impl FromStr for Format {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let file = |path: &str, message: Option<&str>| {
            let (path, message) = (path.into(), message.map(str::to_owned));
            Self::Schema(SchemaFile { path, message })
        };
        Ok(match text.split_once(':').unwrap_or((text, "")) {
            ("string", "") => Self::String,
            ("int", "") => Self::Int,
            ("long", "") => Self::Long,
            ("float", "") => Self::Float,
            ("double", "") => Self::Double,
            ("uuid", "") => Self::Uuid,
            ("avro", "") => Self::Framed,
            ("avro", path) => file(path, None),
            ("protobuf", rest) if let Some((path, name)) = rest.rsplit_once(':') => {
                file(path, Some(name))
            }
            ("windowed", inner) if !inner.starts_with("windowed") => {
                Self::Windowed(Box::new(inner.parse()?))
            }
            _ => Self::Pack(Pack::parse(text).ok_or(format!("expected {FORMATS}"))?),
        })
    }
}

impl Format {
    /// Reads and compiles the schema file, which may use those in `registry`.
    pub fn load(&self, registry: &mut Registry) -> io::Result<LoadedFormat> {
        Ok(match self {
            Self::String => Format::String,
            Self::Int => Format::Int,
            Self::Long => Format::Long,
            Self::Float => Format::Float,
            Self::Double => Format::Double,
            Self::Uuid => Format::Uuid,
            Self::Pack(pack) => Format::Pack(pack.clone()),
            Self::Framed => Format::Framed,
            Self::Windowed(key) => Format::Windowed(Box::new(key.load(registry)?)),
            #[cfg(feature = "schemas")]
            Self::Schema(file) => Format::Schema(BareSchema::load(file, registry)?),
            #[cfg(not(feature = "schemas"))]
            Self::Schema(_) => {
                let _ = registry;
                return Err(io::Error::other(
                    "this build lacks Avro and Protobuf: install with the `schemas` feature",
                ));
            }
        })
    }
}

impl LoadedFormat {
    /// Whether it would decode only a part of a payload of this length.
    pub fn stops_short_of(&self, length: usize) -> bool {
        match self {
            Self::Pack(pack) => pack.stops_short_of(length),
            Self::Windowed(key) => key.stops_short_of(length.saturating_sub(size_of::<i64>())),
            _ => false,
        }
    }

    pub fn decode(&self, framed: &PayloadDecoder, hints: SchemaHints, bytes: &[u8]) -> Payload {
        let of_value = |value: Result<Value, String>| Payload {
            text: (value.as_ref().ok()).and_then(|value| Some(value.as_str()?.to_owned())),
            ..Payload::new(None, value.map(|value| value.to_string()))
        };
        match self {
            Self::String => of_value(string(bytes).map(Value::from)),
            Self::Int => of_value(exactly(bytes).map(|int| i32::from_be_bytes(int).into())),
            Self::Long => of_value(exactly(bytes).map(|long| i64::from_be_bytes(long).into())),
            Self::Float => of_value(exactly(bytes).map(|it| float(f32::from_be_bytes(it)))),
            Self::Double => of_value(exactly(bytes).map(|it| float(f64::from_be_bytes(it)))),
            Self::Uuid => of_value(uuid(bytes).map(|uuid| uuid.to_string().into())),
            Self::Pack(pack) => match pack.unpack(bytes) {
                Ok((json, text)) => Payload {
                    text: Some(text),
                    ..Payload::new(None, Ok(json.to_string()))
                },
                Err(why) => of_value(Err(why)),
            },
            Self::Framed => (framed.decode_framed(hints, bytes)).unwrap_or_else(|| {
                let why = "it names no known schema; use avro:FILE, or add schemas with --schemas";
                of_value(Err(why.to_owned()))
            }),
            #[cfg(feature = "schemas")]
            Self::Schema(schema) => Payload::new(None, schema.decode(hints, bytes)),
            #[cfg(not(feature = "schemas"))]
            Self::Schema(schema) => match *schema {},
            Self::Windowed(format) => {
                let Some((key, start)) = bytes.split_last_chunk() else {
                    return of_value(Err("it is too short to end in a window's start".into()));
                };
                let (key, start) = (
                    format.decode(framed, hints, key),
                    i64::from_be_bytes(*start),
                );
                let json =
                    (key.json).map(|key| format!(r#"{{"key":{key},"window_start":{start}}}"#));
                Payload::new(key.schema_id, json)
            }
        }
    }
}

fn exactly<const N: usize>(bytes: &[u8]) -> Result<[u8; N], String> {
    let length = bytes.len();
    (bytes.try_into()).map_err(|_| format!("it has {length} bytes, and its format has {N}"))
}

fn string(bytes: &[u8]) -> Result<&str, String> {
    str::from_utf8(bytes).map_err(|_| "it is not UTF-8".to_owned())
}

/// Kafka's own `UUIDSerializer` writes the text, and others write the 16 bytes.
fn uuid(bytes: &[u8]) -> Result<Uuid, String> {
    let uuid = Uuid::from_slice(bytes).or_else(|_| Uuid::try_parse_ascii(bytes));
    uuid.map_err(|_| "it is neither 16 bytes nor the text of a UUID".to_owned())
}

/// Going through the shortest text keeps the float 0.1 from becoming 0.10000000149011612.
fn float(number: impl ToString) -> Value {
    match &*number.to_string() {
        "NaN" => json!("NaN"),
        "inf" => json!("Infinity"),
        "-inf" => json!("-Infinity"),
        finite => json!(finite.parse::<f64>().ok()),
    }
}
