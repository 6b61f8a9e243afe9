//! Reads a Kafka broker's log directory with no broker running, and never changes it.
//!
//! The library gives the records that the `kafkafs-offline cat` command gives: every CRC checked,
//! every format and codec read, and damage reported and skipped.
//!
//! ```
//! use kafkafs_offline::LogDirs;
//!
//! let dirs = LogDirs::open(&["testdata/broker"])?;
//! let orders = dirs.partition("orders", 0)?;
//! assert_eq!(orders.offsets(), 0..240);
//!
//! for record in orders.records(42..45) {
//!     // An error here names lost offsets, and the records after them follow.
//!     let record = record?;
//!     let value = String::from_utf8_lossy(record.value().unwrap_or_default());
//!     println!("{}: {value}", record.offset());
//! }
//! # Ok::<(), kafkafs_offline::Error>(())
//! ```
//!
//! Files are memory-mapped. The first map installs a `SIGBUS` handler for the process, so that a
//! truncated file or a failing disk gives an [`Error`] and not a crash. Faults elsewhere go to the
//! handler that was there before.

mod api;
mod audit;
mod cli;
mod cluster;
mod diagnostic;
mod dump;
#[cfg(feature = "export")]
mod export;
mod fs;
mod index;
mod log;
mod payload;
mod query;
mod recover;
mod report;
mod segment;
#[cfg(feature = "serve")]
mod serve;
mod source;
mod storage;
mod util;

#[cfg(any(fuzzing, test))]
pub mod fuzzing;

#[cfg(test)]
#[allow(dead_code, unused_imports, reason = "each test uses a part of it")]
#[path = "../tests/support/writer/mod.rs"]
mod writer;

pub use api::{Error, ErrorKind, LogDirs, Partition, Record};
#[doc(hidden)]
pub use cli::main;
