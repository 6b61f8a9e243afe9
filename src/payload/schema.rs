//! One schema, as a Schema Registry stores it.

use serde::Deserialize;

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
    pub schema_type: Option<SchemaType>,
    #[serde(rename = "schema")]
    #[cfg_attr(not(feature = "schemas"), expect(dead_code))]
    pub text: String,
    #[cfg(feature = "schemas")]
    pub references: Option<Vec<Reference>>,
    /// How many schemas were added to the registry before this one.
    #[serde(skip)]
    pub position: usize,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "UPPERCASE")]
pub enum SchemaType {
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

impl Schema {
    pub fn format(&self) -> SchemaType {
        self.schema_type.unwrap_or_default()
    }

    pub fn context(&self) -> &str {
        self.context_and_subject().0
    }

    /// The subject's context (`.` is the default one), and its name in there.
    pub fn context_and_subject(&self) -> (&str, &str) {
        let subject = self.subject.as_deref().unwrap_or_default();
        split_context(subject).unwrap_or((DEFAULT_CONTEXT, subject))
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

pub const DEFAULT_CONTEXT: &str = ".";

/// Splits a qualified subject such as `:.staging:orders-value`.
pub fn split_context(subject: &str) -> Option<(&str, &str)> {
    let (context, name) = subject.strip_prefix(':')?.split_once(':')?;
    context.starts_with('.').then_some((context, name))
}
