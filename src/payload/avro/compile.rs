//! Parses an Avro schema with its references, as leniently as registries have accepted them.

use std::collections::{HashMap, HashSet};
use std::sync::Once;

use apache_avro::error::Details;
use apache_avro::schema::{DecimalSchema, InnerDecimalSchema, Name, Schema, UuidSchema};
use apache_avro::{AvroResult, validator};
use serde_json::{Value, json};

use super::Avro;
use crate::payload::Registry;
use crate::payload::schema::{MAX_REFERENCES, Schema as StoredSchema};

impl Avro {
    pub fn compile(registry: &Registry, stored: &StoredSchema) -> Result<Self, String> {
        accept_any_name();
        let mut parts = SchemaParts {
            registry,
            seen: HashSet::new(),
            in_order: Vec::new(),
        };
        parts.add(stored)?;
        let mut fields = parts.parse()?;
        let mut named = HashMap::new();
        for field in &fields {
            collect_named(field, &mut named);
        }
        let root = fields.pop().ok_or("it is empty")?;
        Ok(Self { root, named })
    }
}

/// A schema and all that it refers to, each after those that it uses.
struct SchemaParts<'a> {
    registry: &'a Registry,
    seen: HashSet<usize>,
    in_order: Vec<Value>,
}

impl SchemaParts<'_> {
    fn add(&mut self, stored: &StoredSchema) -> Result<(), String> {
        if !self.seen.insert(stored.position) {
            return Ok(());
        }
        if self.seen.len() > MAX_REFERENCES {
            return Err(format!("it refers to more than {MAX_REFERENCES} schemas"));
        }
        for reference in stored.references.iter().flatten() {
            self.add(self.registry.resolve(stored, reference)?)?;
        }
        let json = parse_layout(&stored.text)
            .map_err(|error| format!("the text of {stored} is not JSON: {error}"))?;
        self.in_order.push(json);
        Ok(())
    }

    /// Parses the parts as the fields of one record, which lets each use any type before it.
    fn parse(&mut self) -> Result<Vec<Schema>, String> {
        // Files in a folder do not list their references: each missing name leads to the next file.
        let mut files: Vec<(String, Value)> = Vec::new();
        for _ in 0..MAX_REFERENCES {
            let from_files = files.iter().rev().map(|(_, json)| json);
            let parts = from_files.chain(&self.in_order).enumerate();
            let field = |(n, part): (usize, _)| json!({"name": n.to_string(), "type": part});
            let fields = Vec::from_iter(parts.map(field));
            let whole = json!({"type": "record", "name": "(whole)", "fields": fields});
            let name = match Schema::parse(whole).map_err(apache_avro::Error::into_details) {
                Ok(Schema::Record(whole)) => {
                    return Ok(whole.fields.into_iter().map(|field| field.schema).collect());
                }
                Ok(_) => break,
                Err(Details::ParsePrimitive(name)) => name,
                Err(error) => return Err(error.to_string()),
            };
            let file = (self.registry.file_named(&name)?)
                .ok_or_else(|| format!("it uses the type {name:?}, which is not defined"))?;
            let json = parse_layout(&file.text).map_err(|error| error.to_string())?;
            files.retain(|(other, _)| *other != name);
            files.push((name, json));
        }
        Err("the files that it refers to form a cycle".into())
    }
}

fn parse_layout(text: &str) -> serde_json::Result<Value> {
    let mut json = serde_json::from_str(text)?;
    keep_layout(&mut json);
    Ok(json)
}

/// Drops all that has no bearing on the bytes. Above all, registries hold many a default that does
/// not fit its field, which the parser would refuse.
fn keep_layout(json: &mut Value) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(keep_layout),
        Value::Object(object) => object.retain(|key, value| match key.as_str() {
            "type" | "fields" | "items" | "values" => {
                keep_layout(value);
                true
            }
            "name" | "namespace" | "logicalType" => value.is_string(),
            "symbols" | "size" | "precision" | "scale" => true,
            _ => false,
        }),
        _ => {}
    }
}

fn collect_named(schema: &Schema, named: &mut HashMap<Name, Schema>) {
    let name = match schema {
        Schema::Array(array) => return collect_named(&array.items, named),
        Schema::Map(map) => return collect_named(&map.types, named),
        Schema::Union(union) => {
            for branch in union.variants() {
                collect_named(branch, named);
            }
            return;
        }
        Schema::Record(record) => {
            for field in &record.fields {
                collect_named(&field.schema, named);
            }
            &record.name
        }
        Schema::Enum(symbols) => &symbols.name,
        Schema::Fixed(fixed)
        | Schema::Duration(fixed)
        | Schema::Uuid(UuidSchema::Fixed(fixed))
        | Schema::Decimal(DecimalSchema {
            inner: InnerDecimalSchema::Fixed(fixed),
            ..
        }) => &fixed.name,
        _ => return,
    };
    named.insert(name.clone(), schema.clone());
}

/// Java has long let names such as `db-1.orders` pass, and connectors produce them.
struct AnyName;

fn accept_any_name() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // These fail only where a program that links us has set its own rules, which then hold.
        _ = validator::set_schema_name_validator(Box::new(AnyName));
        _ = validator::set_schema_namespace_validator(Box::new(AnyName));
        _ = validator::set_enum_symbol_name_validator(Box::new(AnyName));
        _ = validator::set_record_field_name_validator(Box::new(AnyName));
    });
}

impl validator::SchemaNameValidator for AnyName {
    /// Returns where the name starts, after its namespace.
    fn validate(&self, name: &str) -> AvroResult<usize> {
        Ok(name.rfind('.').map_or(0, |dot| dot + 1))
    }
}

impl validator::SchemaNamespaceValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}

impl validator::EnumSymbolNameValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}

impl validator::RecordFieldNameValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}
