//! Sockets: who may connect, and the frames that go back and forth.

mod connection;
mod listener;
mod peer;

#[cfg(any(fuzzing, test))]
pub use connection::converse_in_memory;
pub use listener::{Access, Listener};
