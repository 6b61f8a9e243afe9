//! The commands that read a source and pass judgement on it. Each returns a report as data.

pub mod compaction;
pub mod verify;
