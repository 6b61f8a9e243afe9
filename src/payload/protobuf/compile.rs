//! Links a Protobuf schema with its imports.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::DescriptorPool;
use prost_reflect::prost::Message;
use prost_reflect::prost_types::{
    DescriptorProto, EnumDescriptorProto, EnumOptions, FieldDescriptorProto, FileDescriptorProto,
    MessageOptions,
};
use protox::file::{File, FileResolver, GoogleFileResolver};

use super::{Protobuf, built_in};
use crate::payload::Registry;
use crate::payload::schema::{MAX_REFERENCES, Schema};

/// The schema's own file name, which no import can have.
const ROOT: &str = "/";
/// How long a chain of imports may be. Each link takes a large stack frame.
const MAX_IMPORT_DEPTH: usize = 50;

impl Protobuf {
    pub fn compile(registry: &Registry, schema: &Schema) -> Result<Self, String> {
        let mut linker = Linker {
            registry,
            pool: DescriptorPool::new(),
            seen: HashSet::new(),
            missing: Vec::new(),
        };
        let root = parse(&schema.text)?;
        let mut implied_types = Vec::new();
        if root.source_code_info.is_some() {
            find_implied_types(root.package(), &root.message_type, &mut implied_types);
        }
        let linked = linker.link(ROOT, root, &[schema]);
        linked.map_err(|error| match linker.missing.as_slice() {
            [] => error,
            missing => format!("{error} ({})", missing.join("; ")),
        })?;
        let file = linker.pool.get_file_by_name(ROOT).ok_or("it is empty")?;
        Ok(Self {
            file,
            implied_types,
        })
    }
}

struct Linker<'a> {
    registry: &'a Registry,
    pool: DescriptorPool,
    seen: HashSet<String>,
    /// For each missing import, which was linked as an empty file, why it was not found.
    missing: Vec<String>,
}

impl<'a> Linker<'a> {
    /// Adds a file to the pool after its imports. `importers` are the schemas that led to it.
    fn link(
        &mut self,
        name: &str,
        mut file: FileDescriptorProto,
        importers: &[&'a Schema],
    ) -> Result<(), String> {
        if importers.len() > MAX_IMPORT_DEPTH || self.seen.len() > MAX_REFERENCES {
            return Err("it has too many imports".into());
        }
        for import in &file.dependency {
            if self.seen.insert(import.clone()) {
                self.import(import, importers)?;
            } else if self.pool.get_file_by_name(import).is_none() {
                return Err(format!("{import:?} imports itself"));
            }
        }
        file.name = Some(name.to_owned());
        keep_layout(&mut file);
        self.pool
            .add_file_descriptor_proto(file)
            .map_err(|error| error.to_string())
    }

    fn import(&mut self, name: &str, importers: &[&'a Schema]) -> Result<(), String> {
        let stored = self.find(name, importers);
        if let Ok(schema) = stored {
            let file = parse(&schema.text).map_err(|error| format!("in {name:?}: {error}"))?;
            return self.link(name, file, &[importers, &[schema]].concat());
        }
        let google = GoogleFileResolver::new().open_file(name);
        let file = match (built_in::source(name), google) {
            (Some(source), _) => parse(&source)?,
            (None, Ok(file)) => file.into(),
            // Many imports only declare options. If a type is needed from it, linking says so.
            (None, Err(_)) => {
                self.missing.extend(stored.err());
                FileDescriptorProto::default()
            }
        };
        self.link(name, file, importers)
    }

    /// Looks among the references of the importing schema, then of those above it, then for a file.
    fn find(&self, name: &str, importers: &[&'a Schema]) -> Result<&'a Schema, String> {
        for schema in importers.iter().rev() {
            let mut references = schema.references.iter().flatten();
            if let Some(reference) = references.find(|reference| reference.name == name) {
                return self.registry.resolve(schema, reference);
            }
        }
        (self.registry.file_named(name)?).ok_or_else(|| format!("the import {name:?} is missing"))
    }
}

/// Reads `.proto` text, or the base64 descriptor that some clients register.
fn parse(text: &str) -> Result<FileDescriptorProto, String> {
    if let Ok(bytes) = BASE64_STANDARD.decode(text.trim()) {
        let mut file = FileDescriptorProto::decode(&*bytes).map_err(|error| error.to_string())?;
        file.source_code_info = None;
        return Ok(file);
    }
    File::from_source(ROOT, text)
        .map(Into::into)
        .map_err(|error| error.to_string())
}

fn find_implied_types(scope: &str, messages: &[DescriptorProto], found: &mut Vec<String>) {
    for message in messages {
        let name = format!("{scope}.{}", message.name());
        let name = name.trim_start_matches('.');
        // The parser sets this for `map<..>`, and leaves a spelt-out option uninterpreted.
        let options = message.options.as_ref();
        if options.is_some_and(MessageOptions::map_entry) {
            found.push(name.to_owned());
        }
        find_implied_types(name, &message.nested_type, found);
    }
}

/// Drops all that has no bearing on the bytes, so that it cannot stand in the way of decoding.
fn keep_layout(file: &mut FileDescriptorProto) {
    // The linker panics on `editions`, whose descriptors read just like those of proto2.
    file.syntax.take_if(|syntax| syntax != "proto3");
    file.options = None;
    file.source_code_info = None;
    file.service.clear();
    file.extension.retain(|field| !extends_options(field));
    file.extension.iter_mut().for_each(keep_field_layout);
    file.enum_type.iter_mut().for_each(keep_enum_layout);
    file.message_type.iter_mut().for_each(keep_message_layout);
}

fn keep_message_layout(message: &mut DescriptorProto) {
    let is_map_entry = message.options.take().is_some_and(|options| {
        options.map_entry()
            || options.uninterpreted_option.iter().any(|option| {
                let name = option.name.iter().map(|part| &part.name_part);
                option.identifier_value() == "true" && name.eq(["map_entry"])
            })
    });
    message.options = is_map_entry.then(|| MessageOptions {
        map_entry: Some(true),
        ..MessageOptions::default()
    });
    message.extension.retain(|field| !extends_options(field));
    message.extension.iter_mut().for_each(keep_field_layout);
    message.field.iter_mut().for_each(keep_field_layout);
    for oneof in &mut message.oneof_decl {
        oneof.options = None;
    }
    for range in &mut message.extension_range {
        range.options = None;
    }
    message.enum_type.iter_mut().for_each(keep_enum_layout);
    message.nested_type.iter_mut().for_each(keep_message_layout);
}

fn keep_field_layout(field: &mut FieldDescriptorProto) {
    field.options = None;
    field.default_value = None;
}

fn keep_enum_layout(symbols: &mut EnumDescriptorProto) {
    symbols.options = Some(EnumOptions {
        allow_alias: Some(true),
        ..EnumOptions::default()
    });
    for value in &mut symbols.value {
        value.options = None;
    }
}

fn extends_options(extension: &FieldDescriptorProto) -> bool {
    extension.extendee().contains("google.protobuf.")
}
