//! The commands that read a source and pass judgement on it. Each returns a report as data.

pub mod cleaner_plan;
pub mod compaction;
pub mod coordinator;
pub mod diff;
pub mod disk;
pub mod find;
pub mod groups;
pub mod history;
pub mod key;
mod lookup;
mod pair;
pub mod rules;
mod scan;
mod smallest;
pub mod startup;
pub mod stats;
pub mod txns;
pub mod verify;
pub mod wording;
