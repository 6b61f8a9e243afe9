//! Every way in which the source is touched, all read-only, and the crate's only `unsafe` code.

mod file;
mod map;
mod sigbus;

pub use file::{Entry, EntryKind, list, open, read_small};
pub use map::Map;
