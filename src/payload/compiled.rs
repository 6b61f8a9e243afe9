//! A schema made ready to decode Avro or Protobuf.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::avro::Avro;
use super::builder::JsonBuilder;
use super::protobuf::Protobuf;
use super::schema::{Schema, SchemaType};
use super::{Registry, mismatch};

pub enum CompiledSchema {
    Avro(Box<Avro>),
    Protobuf(Protobuf),
}

impl CompiledSchema {
    pub fn new(registry: &Registry, schema: &Schema) -> Result<Self, String> {
        let compile = AssertUnwindSafe(|| match schema.format() {
            SchemaType::Avro => Ok(Self::Avro(Box::new(Avro::compile(registry, schema)?))),
            _ => Protobuf::compile(registry, schema).map(Self::Protobuf),
        });
        // The parsers are made for a programmer's own schemas, and panic on some malformed ones.
        catch_unwind(compile).unwrap_or_else(|_| Err("it is malformed".into()))
    }

    pub fn decode(&self, body: &[u8], batch_records: usize) -> mismatch::Result<String> {
        let out = JsonBuilder::for_payload(body.len(), batch_records);
        match self {
            Self::Avro(avro) => avro.decode(body, out),
            Self::Protobuf(protobuf) => protobuf.decode(body, out),
        }
    }
}
