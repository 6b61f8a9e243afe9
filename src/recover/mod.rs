//! The commands that write files for Kafka to start on.

pub mod patch;
pub mod rebuild;
pub mod salvage;
mod staging;
