//! Avro. `apache-avro` parses the schema, and we walk the data: its own decoder builds a tree of up
//! to 512 MiB from six bytes, shuffles maps, and rejects a `uuid` string that Java lets through.

mod compile;
mod datum;

use std::collections::HashMap;

use apache_avro::schema::{Name, Schema};

use super::reader::{Decoded, Reader};
use super::writer::Writer;

/// An Avro schema, with those that it refers to.
#[derive(Debug)]
pub struct Avro {
    root: Schema,
    named: HashMap<Name, Schema>,
}

impl Avro {
    pub fn decode(&self, body: &[u8], mut out: Writer) -> Decoded<String> {
        if matches!(self.root, Schema::Bytes) {
            // Confluent's serializers write bare bytes without their length.
            out.base64(body)?;
            return out.finish();
        }
        let mut input = Reader(body);
        self.datum(&self.root, &mut input, &mut out)?;
        match input.0.len() {
            0 => out.finish(),
            // Avro has no tags, so this is often the only sign of a wrong schema.
            left => Err(format!("it goes on after the last field, for {left} bytes").into()),
        }
    }
}
