//! Reads a Kafka log directory with no broker running.

mod checkpoint;
mod cli;
mod cluster;
mod compaction;
mod decode;
mod dir;
mod dump;
#[cfg(feature = "export")]
mod export;
mod finding;
mod fs;
mod index;
mod internal;
mod inventory;
mod log;
mod os;
mod payload;
mod query;
mod render;
mod salvage;
mod segment;
mod text;
mod verify;

#[cfg(any(fuzzing, test))]
pub mod fuzzing;

#[cfg(test)]
#[allow(dead_code, unused_imports, reason = "each test uses a part of it")]
#[path = "../tests/support/writer/mod.rs"]
mod writer;

#[doc(hidden)]
pub use cli::main;
