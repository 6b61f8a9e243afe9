//! A schema made ready to decode Avro or Protobuf.

use super::avro::Avro;
use super::builder::JsonBuilder;
use super::framing::MessageChoice;
use super::protobuf::Protobuf;
use super::schema::{Schema, SchemaType};
use super::{Registry, mismatch};

pub enum CompiledSchema {
    Avro(Avro),
    Protobuf(Protobuf),
}

impl CompiledSchema {
    pub fn new(registry: &Registry, schema: &Schema) -> Result<Self, String> {
        match schema.format() {
            SchemaType::Avro => Avro::compile(registry, schema).map(Self::Avro),
            _ => Protobuf::compile(registry, schema).map(Self::Protobuf),
        }
    }

    pub fn decode(
        &self,
        message: MessageChoice,
        body: &[u8],
        batch_records: usize,
    ) -> mismatch::Result<String> {
        let out = JsonBuilder::for_payload(body.len(), batch_records);
        match self {
            Self::Avro(avro) => avro.decode(body, out),
            Self::Protobuf(protobuf) => protobuf.decode(message, body, out),
        }
    }
}
