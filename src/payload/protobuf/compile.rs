//! Gathers a Protobuf schema's imports, and links each file after those that it imports.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::DescriptorPool;
use prost_reflect::prost::Message;
use prost_reflect::prost_types::FileDescriptorProto;

use super::link::{Symbols, link};
use super::types::Types;
use super::{Protobuf, built_in, text};
use crate::payload::Registry;
use crate::payload::schema::{MAX_REFERENCES, Schema};

/// How long a chain of imports may be. Each link takes a large stack frame.
const MAX_IMPORT_DEPTH: usize = 50;

impl Protobuf {
    pub fn compile(registry: &Registry, schema: &Schema) -> Result<Self, String> {
        let mut imports = Imports {
            registry,
            references: registry.references(schema)?.into_iter().collect(),
            types: Types::default(),
            files: Vec::new(),
            by_name: HashMap::new(),
            missing: Vec::new(),
        };
        let root = imports.link(&parse(&schema.text)?, 0);
        let root = root.map_err(|error| match imports.missing.as_slice() {
            [] => error,
            missing => format!("{error} ({})", missing.join("; ")),
        })?;
        let (outermost, types) = (imports.files.swap_remove(root).outermost, imports.types);
        let (mut sorted, mut unvisited) = (Vec::new(), outermost.clone());
        while let Some(message) = unvisited.pop() {
            sorted.push(message);
            unvisited.extend(&types.messages[message].nested);
        }
        sorted.sort_by_cached_key(|&message| text::protoc_name(&types.messages[message].full_name));
        Ok(Self {
            types,
            outermost,
            sorted,
        })
    }
}

/// The paths that `schema` imports, if it parses.
pub fn imports(schema: &Schema) -> Vec<String> {
    parse(&schema.text).map_or_else(|_| Vec::new(), |file| file.dependency)
}

struct Imports<'a> {
    registry: &'a Registry,
    references: HashMap<&'a str, Result<&'a Schema, String>>,
    types: Types,
    files: Vec<LinkedFile>,
    /// The index of each import in `files`; `None` while it is being linked.
    by_name: HashMap<String, Option<usize>>,
    /// For each missing import, which was linked as an empty file, why it was not found.
    missing: Vec<String>,
}

struct LinkedFile {
    symbols: Symbols,
    /// The messages at which message indexes start.
    outermost: Vec<usize>,
    /// The other files that an import of this one brings along, by `import public`.
    exported: Vec<usize>,
}

impl Imports<'_> {
    /// Returns the file's index.
    fn link(&mut self, file: &FileDescriptorProto, depth: usize) -> Result<usize, String> {
        if depth >= MAX_IMPORT_DEPTH || self.by_name.len() > MAX_REFERENCES {
            return Err("it has too many imports".into());
        }
        let (mut visible, mut exported) = (Vec::new(), Vec::new());
        for (position, name) in (0..).zip(&file.dependency) {
            let import = self.import(name, depth + 1)?;
            let is_public = file.public_dependency.contains(&position);
            for &index in [&import].into_iter().chain(&self.files[import].exported) {
                if !visible.contains(&index) {
                    visible.push(index);
                }
                if is_public && !exported.contains(&index) {
                    exported.push(index);
                }
            }
        }
        let imported = Vec::from_iter(visible.iter().map(|&index| &self.files[index].symbols));
        let (symbols, mut outermost) = link(&mut self.types, file, &imported)?;
        // The registry takes a file with nothing but one `import public` for the file it imports.
        if let ([_], [only, ..]) = (&file.dependency[..], &exported[..])
            && symbols.is_empty()
        {
            outermost.clone_from(&self.files[*only].outermost);
        }
        self.files.push(LinkedFile {
            symbols,
            outermost,
            exported,
        });
        Ok(self.files.len() - 1)
    }

    fn import(&mut self, name: &str, depth: usize) -> Result<usize, String> {
        if let Some(index) = self.by_name.get(name) {
            return index.ok_or_else(|| format!("{name:?} imports itself"));
        }
        self.by_name.insert(name.to_owned(), None);
        let file = self.open(name)?;
        let index = self.link(&file, depth)?;
        self.by_name.insert(name.to_owned(), Some(index));
        Ok(index)
    }

    /// Looks among the references, then the schema files, and then what a registry has built in.
    fn open(&mut self, name: &str) -> Result<FileDescriptorProto, String> {
        let stored = self.references.get(name).cloned().unwrap_or_else(|| {
            let file = self.registry.file_named(name)?;
            file.ok_or_else(|| format!("the import {name:?} is missing"))
        });
        let why_missing = match stored {
            Ok(schema) => {
                return parse(&schema.text).map_err(|error| format!("in {name:?}: {error}"));
            }
            Err(why) => why,
        };
        if let Some(source) = built_in::source(name) {
            return parse(&source);
        }
        if let Some(well_known) = DescriptorPool::global().get_file_by_name(name) {
            return Ok(well_known.file_descriptor_proto().clone());
        }
        // Many imports only declare options. If a type is needed from it, linking says so.
        self.missing.push(why_missing);
        Ok(FileDescriptorProto::default())
    }
}

/// Reads `.proto` text, or the base64 descriptor that some clients register.
fn parse(source: &str) -> Result<FileDescriptorProto, String> {
    match BASE64_STANDARD.decode(source.trim()) {
        Ok(bytes) => FileDescriptorProto::decode(&*bytes).map_err(|error| error.to_string()),
        Err(_) => text::parse(source),
    }
}
