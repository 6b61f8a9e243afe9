//! The tests that need no Kafka: the binary, real mounts and the library, on `testdata/` and on logs
//! from `support::writer`.

#[path = "../support/mod.rs"]
mod support;

mod archives;
mod carve;
mod compaction;
mod copies;
mod damage;
mod dump;
#[cfg(feature = "export")]
mod engines;
#[cfg(feature = "export")]
mod export;
mod find;
mod follow;
mod forecast;
mod forks;
mod formats;
mod fuzzed;
mod internals;
mod library;
mod limits;
mod loss;
mod lost_markers;
mod mount;
mod patch;
#[cfg(feature = "schemas")]
mod payloads;
mod producers;
mod read;
mod rebuild;
mod recipes;
mod released_api;
mod released_files;
mod replicas;
mod report;
mod salvage;
mod search;
mod seeks;
mod serializers;
#[cfg(feature = "serve")]
mod serve;
mod stats;
mod testdata;
mod tiers;
mod usage;
mod verify;
mod views;
mod windows;
