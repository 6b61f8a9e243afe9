//! Schemas kept as files: `7.avsc`, `8.proto`, `9.json`, the same named by a UUID, and the files
//! that they refer to.

use std::io;
use std::path::Path;

use serde_json::Value;
use uuid::Uuid;
use walkdir::WalkDir;

use super::Registry;
use super::json::parse_schema;
use super::schema::{Schema, SchemaType};
use crate::storage::Location;

impl Registry {
    /// Adds the schema files in and below `folder`.
    pub fn add_folder(&mut self, folder: &Path) -> io::Result<()> {
        for entry in WalkDir::new(folder).min_depth(1).sort_by_file_name() {
            let entry = entry?;
            let path = entry.path();
            let name = path.strip_prefix(folder).unwrap_or(path);
            let stem = name.with_extension("");
            let id = stem.to_str().and_then(|stem| stem.parse().ok());
            let uuid = stem.to_str().and_then(|stem| Uuid::try_parse(stem).ok());
            let extension = path.extension().unwrap_or_default().to_string_lossy();
            let wanted = matches!(
                (&*extension, id.is_some() || uuid.is_some()),
                ("avsc" | "proto", _) | ("json" | "", true)
            );
            let hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
            if !wanted || hidden || !path.is_file() {
                continue;
            }
            let text = read(path).map_err(|error| {
                io::Error::new(error.kind(), format!("{}: {error}", path.display()))
            })?;
            let (mut schema, avro_name) = recognise(text, &extension);
            (schema.id, schema.is_file) = (id, true);
            schema.guid = uuid.map(|uuid| uuid.to_string()).or(schema.guid);
            let name = avro_name.unwrap_or_else(|| name.to_string_lossy().into_owned());
            self.add(schema, Some(name));
        }
        Ok(())
    }
}

pub(super) fn read(path: &Path) -> io::Result<String> {
    let bytes = Location::local(path).read_small()?;
    let bytes =
        bytes.ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "there is no such file"))?;
    // A comment in another encoding should not cost the schema.
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Makes a schema of a file's text, and gives the full name of the Avro type that it defines.
pub(super) fn recognise(text: String, extension: &str) -> (Schema, Option<String>) {
    // The registry's own answer to `GET /schemas/ids/ID`.
    if text.trim_start().starts_with('{')
        && let Ok(answer) = serde_json::from_str::<Schema>(&text)
    {
        return (answer, None);
    }
    let json = parse_schema(&text).ok();
    let format = match (extension, &json) {
        ("avsc", _) => SchemaType::Avro,
        ("proto", _) | ("", None) => SchemaType::Protobuf,
        (_, Some(json)) if is_avro(json) => SchemaType::Avro,
        _ => SchemaType::Json,
    };
    let schema = Schema {
        schema_type: Some(format),
        text,
        ..Schema::default()
    };
    (schema, json.as_ref().and_then(full_name))
}

/// Whether this can only be Avro. `{"type": "string"}` is a JSON Schema just as well.
fn is_avro(json: &Value) -> bool {
    const AVRO_ONLY: [&str; 10] = [
        "record", "error", "enum", "fixed", "map", "int", "long", "float", "double", "bytes",
    ];
    json.is_string()
        || json.is_array()
        || AVRO_ONLY.iter().any(|&name| json["type"] == name)
        || json["type"] == "array" && is_avro(&json["items"])
}

fn full_name(avro: &Value) -> Option<String> {
    let name = avro["name"].as_str()?;
    Some(match avro["namespace"].as_str() {
        Some(namespace) if !namespace.is_empty() && !name.contains('.') => {
            format!("{namespace}.{name}")
        }
        _ => name.to_owned(),
    })
}
