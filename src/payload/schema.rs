//! One schema, compiled when the first payload needs it.

#[cfg(feature = "schemas")]
use std::sync::OnceLock;

use serde::Deserialize;

use super::{Origin, Registry, json};
#[cfg(feature = "schemas")]
use super::{avro::Avro, protobuf::Protobuf, writer::Writer, writer::text_limit};

/// How many other schemas one may draw in. Following them recurses, so this bounds the stack.
#[cfg(feature = "schemas")]
pub const MAX_REFERENCES: usize = 500;

/// A schema in the JSON of both the `_schemas` topic and the registry's REST API.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Schema {
    pub id: Option<u32>,
    pub guid: Option<String>,
    pub subject: Option<String>,
    #[cfg(feature = "schemas")]
    pub version: Option<i32>,
    pub schema_type: Option<Format>,
    #[serde(rename = "schema")]
    #[cfg_attr(not(feature = "schemas"), expect(dead_code))]
    pub text: String,
    #[cfg(feature = "schemas")]
    pub references: Option<Vec<Reference>>,
    /// How many schemas were added to the registry before this one.
    #[serde(skip)]
    pub position: usize,
    #[cfg(feature = "schemas")]
    #[serde(skip)]
    pub compiled: OnceLock<Result<Compiled, String>>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "UPPERCASE")]
pub enum Format {
    #[default]
    Avro,
    Protobuf,
    Json,
    /// A registry takes plug-ins for further formats.
    #[serde(other)]
    Other,
}

/// Another schema that this one uses.
#[cfg(feature = "schemas")]
#[derive(Debug, Deserialize)]
pub struct Reference {
    /// An Avro type's full name, or the path in a Protobuf `import`.
    pub name: String,
    pub subject: String,
    pub version: i32,
}

#[cfg(feature = "schemas")]
#[derive(Debug)]
pub enum Compiled {
    Avro(Box<Avro>),
    Protobuf(Protobuf),
}

impl Schema {
    pub fn format(&self) -> Format {
        self.schema_type.unwrap_or_default()
    }

    /// The subject's context (`.` is the default one), and its name in there.
    pub fn context_and_subject(&self) -> (&str, &str) {
        let subject = self.subject.as_deref().unwrap_or_default();
        split_context(subject).unwrap_or((DEFAULT_CONTEXT, subject))
    }

    /// Decodes what follows the schema id.
    pub fn decode(
        &self,
        registry: &Registry,
        origin: Origin,
        body: &[u8],
    ) -> Result<String, String> {
        match self.format() {
            Format::Avro | Format::Protobuf => self.decode_binary(registry, origin, body),
            Format::Json => json::validate(body)
                .and_then(json::compact)
                .map_err(|reason| self.misfit(&reason)),
            Format::Other => Err(format!("{self} is not Avro, Protobuf or JSON Schema")),
        }
    }

    #[cfg(feature = "schemas")]
    fn decode_binary(
        &self,
        registry: &Registry,
        origin: Origin,
        body: &[u8],
    ) -> Result<String, String> {
        let out = Writer::new(text_limit(body.len(), origin.batch_records));
        match self.compiled.get_or_init(|| self.compile(registry)) {
            Ok(Compiled::Avro(avro)) => avro.decode(body, out),
            Ok(Compiled::Protobuf(protobuf)) => protobuf.decode(body, out),
            Err(reason) => return Err(format!("{self} cannot be used: {}", clip(reason))),
        }
        .map_err(|misfit| self.misfit(&misfit.to_string()))
    }

    #[cfg(feature = "schemas")]
    fn compile(&self, registry: &Registry) -> Result<Compiled, String> {
        use std::panic::{AssertUnwindSafe, catch_unwind};

        let compile = AssertUnwindSafe(|| match self.format() {
            Format::Avro => Avro::compile(registry, self)
                .map(Box::new)
                .map(Compiled::Avro),
            _ => Protobuf::compile(registry, self).map(Compiled::Protobuf),
        });
        // The parsers are made for a programmer's own schemas, and some malformed ones make them panic.
        catch_unwind(compile).unwrap_or_else(|_| Err("it is malformed".into()))
    }

    #[cfg(not(feature = "schemas"))]
    fn decode_binary(&self, _: &Registry, _: Origin, _: &[u8]) -> Result<String, String> {
        Err(format!(
            "{self} is {:?}, and this build lacks Avro and Protobuf: install with the `schemas` feature",
            self.format()
        ))
    }

    fn misfit(&self, reason: &str) -> String {
        format!("the payload does not decode with {self}: {}", clip(reason))
    }
}

impl std::fmt::Display for Schema {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.id {
            Some(id) => write!(f, "schema {id}"),
            None => f.write_str("a schema file"),
        }
    }
}

/// A reason can quote a name of any length from the schema, and each record repeats it.
fn clip(reason: &str) -> &str {
    reason
        .char_indices()
        .nth(500)
        .map_or(reason, |(end, _)| &reason[..end])
}

pub const DEFAULT_CONTEXT: &str = ".";

/// Splits a qualified subject such as `:.staging:orders-value`.
pub fn split_context(subject: &str) -> Option<(&str, &str)> {
    let qualified = subject.strip_prefix(':')?;
    qualified
        .split_once(':')
        .filter(|(context, _)| context.starts_with('.'))
}
