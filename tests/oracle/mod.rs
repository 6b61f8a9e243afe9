//! A real Apache Kafka, scripted from Rust: the source of the tests' expected values.
//!
//! Each [`Broker`] is a JVM that runs the program in `jvm/`: a KRaft server on free ports of
//! 127.0.0.1 together with its clients. Maven builds that program on first use. Dropping a broker
//! kills its JVM. A request that fails panics with Kafka's reason, except for those named `try_*`.
//!
//! A test that uses it belongs in `tests/kafka`, marked `#[ignore = "needs Java and Maven"]`.
//!
//! ```ignore
//! let kafka = Setup::fresh(&[&dir]).start();
//! kafka.create_topic("orders", 1, &[("internal.segment.bytes", "4096")]);
//! let producer = kafka.producer(&[("compression.type", "lz4")]);
//! producer.send("orders", 0, &[Message::new("key", "value")]); // one batch
//! let expected = kafka.records("orders", 0);
//! let setup = kafka.stop(); // or `kill()`; `setup.start()` starts it again
//! ```
//!
//! Kafka 4 refuses a `segment.bytes` below 1 MiB; `internal.segment.bytes` has no such floor.
//! Unless a test says otherwise, nothing expires and the cleaner is eager: see `setup::DEFAULTS`.
//! A new request is a case in `Main.java` and a method here.

mod admin;
mod answers;
mod broker;
mod clients;
mod cluster;
mod java;
mod loader;
mod setup;
mod tools;

pub use answers::{Header, Offsets, Record};
pub use broker::Broker;
pub use clients::{Isolation, Member, Message, Producer};
pub use cluster::Cluster;
pub use java::{
    CONSOLE_CONSUMER, DUMP_LOG, Dump, classpath, dump_log, java, java_with, mirror_maker,
    release_classpath, tier_plugin_classpath,
};
pub use loader::{Loaded, LoadedLog, Loader};
pub use setup::Setup;

/// Kafka settings, as names and values.
pub type Settings<'a> = &'a [(&'a str, &'a str)];

fn settings_json(settings: Settings) -> serde_json::Value {
    settings.iter().copied().collect()
}
