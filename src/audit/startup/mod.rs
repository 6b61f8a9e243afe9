//! A model of a broker's start-up: what Kafka would do with these directories, worked out without
//! changing them. Every `broker` forecast of a finding comes from here.
//!
//! The steps are Kafka's own, in its order:
//!
//! 1. [`identity`]: `meta.properties` against the settings and the other disks, and the bootstrap file.
//! 2. [`metadata_log`]: its recovery, its snapshot, `quorum-state`, and the replay.
//! 3. [`disk`]: each log directory's checkpoints, and the names of its folders.
//! 4. [`folder`]: every folder, leftovers included: its small files, then [`log`], which is `LogLoader`.
//! 5. [`ownership`]: whether the metadata gives the folder to this broker, and is as new as its data.
//! 6. [`retention`]: the first check.
//!
//! Where one fault stops Kafka, the model goes on as if that had been mended, to show the next.
//! `tests/kafka/trial` holds it against [`forecast::KAFKA_VERSION`].

mod census;
mod disk;
mod effects;
mod folder;
mod forecast;
mod identity;
mod log;
mod metadata_log;
mod node;
mod ownership;
mod quorum;
mod retention;
mod snapshot;
mod text;

pub use census::Census;
pub use folder::Recovery;
pub use forecast::Forecast;
pub use node::{Node, Nodes};
pub use ownership::Written;
pub use quorum::Standing;
