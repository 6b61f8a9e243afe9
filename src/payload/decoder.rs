//! Finds the format of a key or value from its first bytes, and decodes it.

#[cfg(feature = "schemas")]
use std::sync::OnceLock;

#[cfg(feature = "schemas")]
use super::compiled::CompiledSchema;
use super::registry::SchemaKey;
use super::schema::{Schema, SchemaType};
use super::{Registry, SchemaHints, json};

/// A key or value whose format is known.
#[derive(Debug, PartialEq, Eq)]
pub struct Payload {
    /// `None` for plain JSON, and for a GUID that no schema has.
    pub schema_id: Option<u32>,
    /// Compact JSON on one line, or why there is none.
    pub json: Result<String, String>,
}

/// Decodes keys and values with the schemas of a [`Registry`].
pub struct PayloadDecoder {
    registry: Registry,
    /// Each schema by its position, compiled when the first payload needs it.
    #[cfg(feature = "schemas")]
    compiled: Vec<OnceLock<Result<CompiledSchema, String>>>,
}

impl PayloadDecoder {
    pub fn new(registry: Registry) -> Self {
        Self {
            #[cfg(feature = "schemas")]
            compiled: (0..registry.len()).map(|_| OnceLock::new()).collect(),
            registry,
        }
    }

    /// Decodes a key or value, or gives `None` where its format is not known.
    pub fn decode(&self, hints: SchemaHints, bytes: &[u8]) -> Option<Payload> {
        self.decode_framed(hints, bytes).or_else(|| {
            Some(Payload {
                schema_id: None,
                json: json::compact(json::validate(bytes).ok()?),
            })
        })
    }

    /// The same for a payload that names its schema, and so not for plain JSON.
    #[inline]
    pub fn decode_framed(&self, hints: SchemaHints, bytes: &[u8]) -> Option<Payload> {
        if let Some((key, _)) = hints.header.and_then(split_frame) {
            return Some(self.decode_body(key, hints, bytes));
        }
        match split_frame(bytes) {
            // A small big-endian number starts the same way, and hardly any registry has an id 0.
            Some((key @ SchemaKey::Id(0), _)) if self.registry.find(key, hints).is_err() => None,
            Some((key, _))
                if bytes.len() == size_of::<i64>() && self.registry.find(key, hints).is_err() =>
            {
                None
            }
            // One in 256 binary keys starts like a GUID.
            Some((key @ SchemaKey::Guid(_), _)) if self.registry.find(key, hints).is_err() => None,
            Some((key, body)) => Some(self.decode_body(key, hints, body)),
            None => None,
        }
    }

    fn decode_body(&self, key: SchemaKey, hints: SchemaHints, body: &[u8]) -> Payload {
        let (schema_id, json) = match self.registry.find(key, hints) {
            Ok(schema) => (schema.id, self.decode_with(schema, hints, body)),
            Err(reason) => (key.id(), Err(reason)),
        };
        Payload { schema_id, json }
    }

    #[cfg_attr(not(feature = "schemas"), expect(unused_variables))]
    fn decode_with(
        &self,
        schema: &Schema,
        hints: SchemaHints,
        body: &[u8],
    ) -> Result<String, String> {
        let json = match schema.format() {
            SchemaType::Json => json::validate(body).and_then(json::compact),
            SchemaType::Other => {
                return Err(format!("{schema} is not Avro, Protobuf or JSON Schema"));
            }
            #[cfg(feature = "schemas")]
            SchemaType::Avro | SchemaType::Protobuf => self.compiled[schema.position]
                .get_or_init(|| CompiledSchema::new(&self.registry, schema))
                .as_ref()
                .map_err(|reason| format!("{schema} cannot be used: {}", clip(reason)))?
                .decode(
                    hints.header.and_then(split_frame).map(|(_, rest)| rest),
                    body,
                    hints.batch_records,
                )
                .map_err(|mismatch| mismatch.to_string()),
            #[cfg(not(feature = "schemas"))]
            format => {
                return Err(format!(
                    "{schema} is {format:?}, and this build lacks Avro and Protobuf: install with the `schemas` feature"
                ));
            }
        };
        json.map_err(|why| format!("the payload does not decode with {schema}: {}", clip(&why)))
    }
}

/// A reason can quote a name of any length from the schema, and each record repeats it.
fn clip(reason: &str) -> &str {
    let cut = reason.char_indices().nth(500);
    cut.map_or(reason, |(end, _)| &reason[..end])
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
