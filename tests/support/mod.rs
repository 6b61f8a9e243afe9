//! What the integration tests share: running the binary, mounting, and logs to run it on.

// Each test binary compiles all of this module and uses a part of it.
#![allow(dead_code, unused_imports)]

pub mod answers;
pub mod files;
pub mod mount;
pub mod records;
pub mod run;
pub mod writer;
