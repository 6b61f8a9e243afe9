//! The only way to the source's files. Nothing here writes, but to a spool file that has no name.

pub mod aiven;
pub mod archive;
mod compressed;
mod interface;
mod local;
mod location;
#[cfg(any(test, fuzzing))]
mod memory;
mod sigbus;
mod stream;

pub use compressed::decompressing;
pub use interface::{Bytes, Entry, EntryKind, FileId, Stat};
pub use local::file_or_device;
pub use local::open as open_local;
pub use location::Location;
#[cfg(any(test, fuzzing))]
pub use memory::Memory;
pub use stream::Spooling;
