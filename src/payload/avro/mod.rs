//! Avro. `apache-avro` parses the schema, and we walk the data: its own decoder builds a tree of up
//! to 512 MiB from six bytes, shuffles maps, and rejects a `uuid` string that Java lets through.

mod compile;
mod datum;

use std::collections::HashMap;

use apache_avro::schema::{InnerDecimalSchema, Name, Schema};

use super::builder::JsonBuilder;
use super::mismatch::Result;
use crate::util::Cursor;

/// An Avro schema, with those that it refers to.
#[derive(Debug)]
pub struct Avro {
    root: Schema,
    named: HashMap<Name, Schema>,
}

impl Avro {
    pub fn decode(&self, body: &[u8], mut out: JsonBuilder) -> Result<String> {
        // Where the whole schema is `bytes`, Confluent's serializers leave out the length.
        match &self.root {
            Schema::Bytes => out.base64(body)?,
            Schema::Decimal(decimal) if matches!(decimal.inner, InnerDecimalSchema::Bytes) => {
                out.decimal(body, i64::try_from(decimal.scale).unwrap_or(i64::MAX))?;
            }
            root => {
                let mut input = Cursor::new(body);
                self.datum(root, &mut input, &mut out)?;
                // Avro has no tags, so this is often the only sign of a wrong schema.
                if let left @ 1.. = input.rest().len() {
                    return Err(format!("it goes on after the last field, for {left} bytes").into());
                }
            }
        }
        out.finish()
    }
}
