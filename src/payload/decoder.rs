//! Finds the format of a key or value from its first bytes, and decodes it.

#[cfg(feature = "schemas")]
use std::sync::OnceLock;

#[cfg(feature = "schemas")]
use super::compiled::CompiledSchema;
use super::framing::Frame;
use super::registry::SchemaKey;
use super::schema::{Schema, SchemaType};
use super::{RecordPart, Registry, SchemaHints, json};

/// A key or value whose format is known.
#[derive(Debug, PartialEq, Eq)]
pub struct Payload {
    /// `None` for plain JSON, and for a GUID that no schema has.
    pub schema_id: Option<u32>,
    /// Compact JSON on one line, or why there is none.
    pub json: Result<String, String>,
    /// What `%k` and `%s` print, where that is not the JSON.
    pub text: Option<String>,
}

impl Payload {
    pub(super) fn new(schema_id: Option<u32>, json: Result<String, String>) -> Self {
        Self {
            schema_id,
            json,
            text: None,
        }
    }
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
            let document = json::validate(bytes).ok()?;
            Some(Payload::new(None, json::compact(document)))
        })
    }

    /// The same for a payload that names its schema, and so not for plain JSON.
    #[inline]
    pub fn decode_framed(&self, hints: SchemaHints, bytes: &[u8]) -> Option<Payload> {
        let mut frame = Frame::find(hints, bytes)?;
        if frame.key == SchemaKey::Id(0) && self.registry.find(frame.key, hints).is_err() {
            frame = Frame::with_long_id(bytes)?;
            // Keys are often a small number and then something else.
            frame.may_be_chance |= hints.part == RecordPart::Key;
        }
        let schema = match self.registry.find(frame.key, hints) {
            Ok(schema) => schema,
            Err(_) if frame.may_be_chance => return None,
            Err(reason) => return Some(Payload::new(frame.key.id(), Err(reason))),
        };
        let json = (frame.body()).and_then(|body| self.decode_with(schema, &frame, hints, &body));
        // A number can pass for the id of another topic's schema.
        let is_chance = frame.may_be_chance
            && json.is_err()
            && frame.key.id().is_some()
            && !hints.topic.is_empty()
            && schema.context_and_subject().1 != hints.subject();
        (!is_chance).then(|| Payload::new(schema.id, json))
    }

    #[cfg_attr(not(feature = "schemas"), expect(unused_variables))]
    fn decode_with(
        &self,
        schema: &Schema,
        frame: &Frame,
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
                .decode(frame.message, body, hints.batch_records)
                .or_else(|mismatch| match json::validate(body) {
                    // Apicurio can write Avro's JSON encoding, and need not say so.
                    Ok(document) if document.starts_with('{') => json::compact(document),
                    _ => Err(mismatch.to_string()),
                }),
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
