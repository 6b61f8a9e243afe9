//! What the integration tests share: running the binary, mounting, and logs to run it on.

// The two test binaries and the benchmarks each use a part of this module.
#![allow(dead_code, unused_imports)]

pub mod answers;
pub mod failing_disk;
pub mod files;
pub mod mount;
pub mod records;
pub mod run;
pub mod serve;
pub mod wire;
pub mod writer;
