//! The commands that write files for Kafka to start on.

pub mod rebuild;
pub mod salvage;
mod staging;
