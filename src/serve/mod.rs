//! A read-only Kafka broker over a source.
//!
//! `net` takes connections and frames, `api` answers each request, and the [`Broker`] holds what
//! they share: the topics and partitions in `data`, and the consumer groups in `groups`.

mod api;
mod broker;
mod buffer;
mod data;
mod groups;
mod net;
mod notices;
mod options;

pub use broker::Broker;
#[cfg(any(fuzzing, test))]
pub use net::converse_in_memory;
pub use net::{Access, Listener};
pub use notices::Notices;
pub use options::{Address, DeletedTopic, Options, PartitionRange};
