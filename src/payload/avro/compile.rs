//! Parses an Avro schema with its references, and resolves names as Java's parser does.
//!
//! Nothing is checked that has no bearing on the bytes. Registries hold many a default that does
//! not fit its field, and connectors produce names such as `db-1.orders`.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::Avro;
use super::types::Type;
use crate::payload::schema::{MAX_REFERENCES, Schema, check_length};
use crate::payload::{Registry, json};

impl Avro {
    pub fn compile(registry: &Registry, schema: &Schema) -> Result<Self, String> {
        let mut parser = Parser::default();
        for (_, reference) in registry.references(schema)? {
            parser.document(reference?)?;
        }
        let root = parser.document(schema)?;
        let named = parser.finish(registry)?;
        Ok(Self { root, named })
    }
}

#[derive(Default)]
struct Parser {
    named: Vec<Type>,
    /// The index of each full name's first definition. A registry writes out again the types that
    /// are nested in a reference, so a name can have several.
    defined: HashMap<String, usize>,
    /// The names that were used before any definition, each with the index kept for it.
    awaited: Vec<(Name, usize)>,
}

/// What a name may stand for: a type in the namespace around it, or else one in no namespace.
type Name = [String; 2];

impl Parser {
    fn document(&mut self, schema: &Schema) -> Result<Type, String> {
        let json = json::parse_schema(&schema.text)
            .map_err(|error| format!("the text of {schema} is not JSON: {error}"))?;
        self.parse(&json, "")
    }

    fn parse(&mut self, json: &Value, namespace: &str) -> Result<Type, String> {
        let kind = match json {
            Value::Array(branches) => {
                let branches = branches.iter().map(|branch| self.parse(branch, namespace));
                let branches = branches.collect::<Result<Vec<_>, _>>()?;
                // Decoding counts no level for a union, so nested ones could exhaust the stack.
                return match branches
                    .iter()
                    .any(|branch| matches!(branch, Type::Union(_)))
                {
                    true => Err("a union holds another union".into()),
                    false => Ok(Type::Union(branches)),
                };
            }
            Value::String(name) => return Ok(self.find(name, json, namespace)),
            Value::Object(_) => &json["type"],
            _ => return Err("a type is missing or malformed".into()),
        };
        Ok(match kind.as_str() {
            Some("array") => Type::Array(Box::new(self.parse(&json["items"], namespace)?)),
            Some("map") => Type::Map(Box::new(self.parse(&json["values"], namespace)?)),
            Some(kind @ ("record" | "error" | "enum" | "fixed")) => {
                self.define(kind, json, namespace)?
            }
            Some(name) => self.find(name, json, namespace),
            None => self.parse(kind, namespace)?,
        })
    }

    fn define(&mut self, kind: &str, json: &Value, namespace: &str) -> Result<Type, String> {
        let name = json["name"]
            .as_str()
            .ok_or_else(|| format!("a {kind} has no name"))?;
        let full_name = qualify(name, json["namespace"].as_str().unwrap_or(namespace));
        check_length(&full_name)?;
        let lacks = |what| format!("{full_name:?} has no valid {what}");
        let index = self.reserve();
        self.defined.entry(full_name.clone()).or_insert(index);
        self.named[index] = match kind {
            "fixed" => Type::fixed(json).ok_or_else(|| lacks("size"))?,
            "enum" => {
                let symbols = serde_json::from_value(json["symbols"].clone());
                Type::Enum(symbols.map_err(|_| lacks("symbols"))?)
            }
            _ => {
                let (namespace, _) = full_name.rsplit_once('.').unwrap_or_default();
                let mut fields = Vec::new();
                for field in json["fields"].as_array().ok_or_else(|| lacks("fields"))? {
                    let name = field["name"].as_str().ok_or_else(|| lacks("field name"))?;
                    fields.push((name.to_owned(), self.parse(&field["type"], namespace)?));
                }
                Type::Record { full_name, fields }
            }
        };
        Ok(Type::Named(index))
    }

    /// The primitive or named type that `json` calls `name`.
    fn find(&mut self, name: &str, json: &Value, namespace: &str) -> Type {
        Type::primitive(name, json).unwrap_or_else(|| {
            let name = [qualify(name, namespace), qualify(name, "")];
            Type::Named(self.definition(&name).unwrap_or_else(|| {
                let index = self.reserve();
                self.awaited.push((name, index));
                index
            }))
        })
    }

    fn definition(&self, name: &Name) -> Option<usize> {
        name.iter().find_map(|name| self.defined.get(name).copied())
    }

    fn reserve(&mut self) -> usize {
        self.named.push(Type::Null);
        self.named.len() - 1
    }

    /// Resolves the names that were used before their definition. Files in a folder do not list
    /// their references, so a name that is still missing leads to the next file.
    fn finish(mut self, registry: &Registry) -> Result<Vec<Type>, String> {
        let (mut files, mut sought) = (HashSet::new(), 0);
        while let Some((name, _)) = self.awaited.get(sought).cloned() {
            sought += 1;
            for candidate in &name {
                if self.definition(&name).is_none()
                    && let Some(file) = registry.file_named(candidate)?
                    && files.insert(file.position)
                {
                    self.document(file)?;
                }
            }
            if files.len() > MAX_REFERENCES {
                return Err(format!("it refers to more than {MAX_REFERENCES} files"));
            }
        }
        for (name, index) in &self.awaited {
            let undefined = || format!("it uses the type {:?}, which is not defined", name[0]);
            self.named[*index] = Type::Named(self.definition(name).ok_or_else(undefined)?);
        }
        Ok(self.named)
    }
}

/// A name with a dot is full already, and a leading dot stands for no namespace.
fn qualify(name: &str, namespace: &str) -> String {
    match name.rsplit_once('.').unwrap_or((namespace, name)) {
        ("", name) => name.to_owned(),
        (namespace, name) => format!("{namespace}.{name}"),
    }
}
