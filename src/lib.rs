//! Reads a Kafka log directory with no broker running.

mod internal;
mod payload;
