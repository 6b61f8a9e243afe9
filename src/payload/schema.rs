//! One schema, as a Schema Registry stores it.

use serde::Deserialize;
use serde_json::Value;

/// How many other schemas one may draw in. Following them recurses, so this bounds the stack.
#[cfg(feature = "schemas")]
pub const MAX_REFERENCES: usize = 500;

/// Refuses a type name that no real schema has. Each type inside it would get a copy.
#[cfg(feature = "schemas")]
pub fn check_length(full_name: &str) -> Result<(), String> {
    const MAX_NAME_BYTES: usize = 2048;
    match full_name.len() {
        ..=MAX_NAME_BYTES => Ok(()),
        _ => Err(format!(
            "a type's name is longer than {MAX_NAME_BYTES} bytes"
        )),
    }
}

/// A schema in the JSON of both the `_schemas` topic and the registry's REST API.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Schema {
    pub id: Option<u32>,
    /// Only in the answers of the REST API, and of `aws glue get-schema-version`.
    #[serde(alias = "SchemaVersionId")]
    pub guid: Option<String>,
    /// The GUID in base64. It is stored where encrypted metadata keeps it from being computed.
    pub md5: Option<String>,
    pub subject: Option<String>,
    pub version: Option<i32>,
    #[serde(alias = "DataFormat")]
    pub schema_type: Option<SchemaType>,
    #[serde(rename = "schema", alias = "SchemaDefinition")]
    pub text: String,
    pub references: Option<Vec<Reference>>,
    #[serde(default)]
    pub metadata: Value,
    #[serde(default)]
    pub rule_set: Value,
    /// Whether this is the record of a soft delete.
    pub deleted: Option<bool>,
    /// How many schemas were added to the registry before this one.
    #[serde(skip)]
    pub position: usize,
    /// The position of the schema that held this id already, with the same text.
    #[serde(skip)]
    pub copy_of: Option<usize>,
    #[serde(skip)]
    pub standing: Standing,
    #[serde(skip)]
    pub is_file: bool,
}

/// What the registry made of a schema's record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    #[default]
    Served,
    /// Another schema held its id, so a registry ignores it. An old one gave the id to a producer.
    Duplicate,
    /// A duplicate that the registry took back.
    RolledBack,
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
        split_subject(self.subject.as_deref().unwrap_or_default())
    }
}

impl std::fmt::Display for Schema {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match (self.id, &self.guid) {
            (Some(id), _) => write!(f, "schema {id}"),
            (None, Some(guid)) => write!(f, "schema {guid}"),
            (None, None) => f.write_str("a schema file"),
        }
    }
}

pub const DEFAULT_CONTEXT: &str = ".";

/// A subject's context, and its name in there.
pub fn split_subject(subject: &str) -> (&str, &str) {
    split_context(subject).unwrap_or((DEFAULT_CONTEXT, subject))
}

/// Splits a qualified subject such as `:.staging:orders-value`.
pub fn split_context(subject: &str) -> Option<(&str, &str)> {
    let (context, name) = subject.strip_prefix(':')?.split_once(':')?;
    context.starts_with('.').then_some((context, name))
}
