//! Reads a Kafka log directory with no broker running.

mod checkpoint;
mod index;
mod internal;
mod log;
mod os;
mod payload;
mod segment;

#[cfg(any(fuzzing, test))]
pub mod fuzzing;
