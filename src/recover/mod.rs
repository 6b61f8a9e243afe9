//! The commands that write files in Kafka's own formats.

pub mod carve;
pub mod patch;
pub mod rebuild;
pub mod salvage;
mod segment_writer;
pub mod staging;
