//! Keys and values as JSON: those in Schema Registry framing, and plain JSON.
//!
//! The result is JSON text, not a tree: text holds a number of any size exactly, and its length is
//! easy to limit.

#[cfg(feature = "schemas")]
mod avro;
mod folder;
pub mod internal;
mod json;
#[cfg(feature = "schemas")]
mod mismatch;
#[cfg(feature = "schemas")]
mod protobuf;
mod registry;
mod schema;
#[cfg(test)]
mod tests;
#[cfg(feature = "schemas")]
mod writer;

pub use registry::Registry;
use registry::SchemaKey;

/// How deep decoded JSON may nest. It bounds our stack, and common parsers stop not far beyond.
const MAX_DEPTH: usize = 100;

/// A key or value whose format is known.
#[derive(Debug, PartialEq, Eq)]
pub struct Payload {
    /// `None` for plain JSON, and for a GUID that no schema has.
    pub schema_id: Option<u32>,
    /// Compact JSON on one line, or why there is none.
    pub json: Result<String, String>,
}

/// One of a record's two payloads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Part {
    Key,
    #[default]
    Value,
}

impl Part {
    /// The header that holds the framing, where a producer keeps it out of the payload.
    pub fn schema_header(self) -> &'static [u8] {
        match self {
            Self::Key => b"__key_schema_id",
            Self::Value => b"__value_schema_id",
        }
    }

    fn subject_suffix(self) -> &'static str {
        match self {
            Self::Key => "-key",
            Self::Value => "-value",
        }
    }
}

/// What a record says about its payload's schema, apart from the payload itself.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin<'a> {
    pub topic: &'a str,
    pub part: Part,
    /// The value of the record's [`Part::schema_header`].
    pub header: Option<&'a [u8]>,
    /// How many records share its batch, and so the memory for their JSON.
    #[cfg_attr(not(feature = "schemas"), expect(dead_code))]
    pub batch_records: usize,
}

impl Registry {
    /// Decodes a key or value, or gives `None` where its format is not known.
    pub fn decode(&self, origin: Origin, bytes: &[u8]) -> Option<Payload> {
        if let Some((key, message_indexes)) = origin.header.and_then(split_frame) {
            return Some(self.decode_body(key, origin, &[message_indexes, bytes].concat()));
        }
        match split_frame(bytes) {
            // A small big-endian number starts the same way, and hardly any registry has an id 0.
            Some((key @ SchemaKey::Id(0), _)) if self.find(key, origin).is_err() => None,
            // One in 256 binary keys starts like a GUID.
            Some((key @ SchemaKey::Guid(_), _)) if self.find(key, origin).is_err() => None,
            Some((key, body)) => Some(self.decode_body(key, origin, body)),
            None => Some(Payload {
                schema_id: None,
                json: json::compact(json::validate(bytes).ok()?),
            }),
        }
    }

    fn decode_body(&self, key: SchemaKey, origin: Origin, body: &[u8]) -> Payload {
        match self.find(key, origin) {
            Ok(schema) => Payload {
                schema_id: schema.id,
                json: schema.decode(self, origin, body),
            },
            Err(reason) => Payload {
                schema_id: key.id(),
                json: Err(reason),
            },
        }
    }
}

/// Splits off the magic byte and the schema's id or GUID.
fn split_frame(bytes: &[u8]) -> Option<(SchemaKey, &[u8])> {
    match bytes.split_first()? {
        (0, rest) => {
            let (id, body) = rest.split_first_chunk()?;
            let id = u32::try_from(i32::from_be_bytes(*id)).ok()?;
            Some((SchemaKey::Id(id), body))
        }
        (1, rest) => {
            let (guid, body) = rest.split_first_chunk()?;
            Some((SchemaKey::Guid(u128::from_be_bytes(*guid)), body))
        }
        _ => None,
    }
}

fn too_deep() -> String {
    format!("it nests more than {MAX_DEPTH} levels deep")
}
