//! Avro. The `apache-avro` crate is not used: it refuses many schemas that Java accepts, and its
//! decoder builds a tree of up to 512 MiB from six bytes.

mod compile;
mod datum;
mod types;

use super::builder::JsonBuilder;
use super::mismatch::Result;
use crate::util::Cursor;
use types::Type;

/// An Avro schema, with those that it refers to.
#[derive(Debug)]
pub struct Avro {
    root: Type,
    /// The records, enums and fixed types, and links to those that were used before their definition.
    named: Vec<Type>,
}

impl Avro {
    pub fn decode(&self, body: &[u8], mut out: JsonBuilder) -> Result<String> {
        match &self.root {
            // Where the whole schema is `bytes`, Confluent's serializers leave out the length.
            Type::Bytes(meaning) => datum::binary(*meaning, body, &mut out)?,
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
