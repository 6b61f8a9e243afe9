//! Comparisons with a real Apache Kafka. They need Java and Maven, so they run only with `--ignored`.

// Public, so that what only the benchmarks use is not dead code.
#[path = "../oracle/mod.rs"]
pub mod oracle;
#[path = "../support/mod.rs"]
mod support;

mod compaction;
mod follow;
pub mod incident;
mod internals;
mod layouts;
mod operator;
mod patch;
mod read;
mod rebuild;
mod recovery;
mod regenerate;
mod remedies;
#[cfg(feature = "serve")]
mod serve;
mod tiers;
mod timeline;
mod trial;
