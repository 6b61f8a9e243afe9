//! Keys and values as JSON: those in a registry's framing or in a chosen format, and plain JSON.
//!
//! The result is JSON text, not a tree: text holds a number of any size exactly, and its length is
//! easy to limit.

#[cfg(feature = "schemas")]
mod avro;
#[cfg(feature = "schemas")]
mod bare;
#[cfg(feature = "schemas")]
mod builder;
#[cfg(feature = "schemas")]
mod compiled;
mod decoder;
mod folder;
mod format;
mod framing;
mod hints;
pub mod internal;
mod json;
#[cfg(feature = "schemas")]
mod mismatch;
mod pack;
#[cfg(feature = "schemas")]
mod protobuf;
mod registry;
mod schema;
#[cfg(test)]
mod tests;

pub use decoder::{Payload, PayloadDecoder};
pub use format::{Format, LoadedFormat};
pub use hints::{RecordPart, SchemaHints};
pub use registry::Registry;
