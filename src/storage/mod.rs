//! The only way to the source's files. Nothing here can write.

mod interface;
mod local;
mod location;
#[cfg(test)]
mod memory;

pub use interface::{Bytes, Entry, EntryKind, FileId, Stat};
#[cfg(feature = "export")]
pub use local::open as open_local;
pub use location::Location;
#[cfg(test)]
pub use memory::Memory;
