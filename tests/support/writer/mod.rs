//! Writes Kafka logs, and says what a reader should find in them.
//!
//! It follows the format's description and shares no code with the reader, so the two check each
//! other. It stands alone: unit tests include it with `#[path]`.

mod batch;
mod careless;
mod codec;
mod disk;
mod log;
mod random;
mod record;

pub use self::{batch::*, codec::*, disk::*, log::*, random::*, record::*};
