//! Avro and Protobuf with a schema file that the user names.

use std::io;
use std::path::Path;

use super::compiled::CompiledSchema;
use super::folder::{read, recognise};
use super::format::SchemaFile;
use super::framing::{Frame, MessageChoice};
use super::protobuf;
use super::schema::{MAX_REFERENCES, Schema};
use super::{Registry, SchemaHints};

pub struct BareSchema {
    compiled: CompiledSchema,
    message: String,
}

impl BareSchema {
    pub fn load(file: &SchemaFile, registry: &mut Registry) -> io::Result<Self> {
        let named = |why: String| io::Error::other(format!("{}: {why}", file.path.display()));
        let text = read(&file.path).map_err(|error| named(error.to_string()))?;
        let extension = file.message.as_ref().map_or("avsc", |_| "proto");
        let (schema, _) = recognise(text, extension);
        if file.message.is_some() {
            add_imports(registry, &schema, &file.path)?;
        }
        let compiled = CompiledSchema::new(registry, &schema).map_err(named)?;
        let message = file.message.clone().unwrap_or_default();
        if let CompiledSchema::Protobuf(protobuf) = &compiled {
            protobuf.message_named(message.as_bytes()).map_err(named)?;
        }
        Ok(Self { compiled, message })
    }

    /// A registry's framing is passed over, if the payload does not decode with it.
    pub fn decode(&self, hints: SchemaHints, bytes: &[u8]) -> Result<String, String> {
        let decode =
            |message, body: &[u8]| self.compiled.decode(message, body, hints.batch_records);
        let bare = decode(MessageChoice::Named(self.message.as_bytes()), bytes);
        bare.or_else(|mismatch| {
            let frames = [Frame::find(hints, bytes), Frame::with_long_id(bytes)];
            let mut frames = frames.iter().flatten();
            let framed = frames.find_map(|frame| decode(frame.message, &frame.body().ok()?).ok());
            framed.ok_or_else(|| format!("it does not fit the schema file: {mismatch}"))
        })
    }
}

/// Adds what `schema` imports, directly or not, from the folder of its `path` or one above that.
fn add_imports(registry: &mut Registry, schema: &Schema, path: &Path) -> io::Result<()> {
    let (path, mut wanted) = (std::path::absolute(path)?, protobuf::imports(schema));
    let most = registry.len() + MAX_REFERENCES;
    while let Some(name) = wanted.pop().filter(|_| registry.len() <= most) {
        let mut places = path.ancestors().skip(1).map(|folder| folder.join(&name));
        if matches!(registry.file_named(&name), Ok(None))
            && let Some(file) = places.find(|file| file.is_file())
        {
            let (import, _) = recognise(read(&file)?, "proto");
            wanted.extend(protobuf::imports(&import));
            registry.add(import, Some(name));
        }
    }
    Ok(())
}
