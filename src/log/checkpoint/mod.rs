//! The small files beside the segments: checkpoints, properties and producer snapshots.

mod epochs;
mod lines;
mod offsets;
mod producers;
mod properties;

pub use epochs::{EpochEntry, LeaderEpochs};
pub use lines::{Malformed, Parsed, decode_text, read_parsed};
pub use offsets::OffsetCheckpoint;
pub use producers::{ProducerEntry, parse_producer_snapshot};
pub use properties::{
    MetaProperties, is_topic_id, parse_java_properties, parse_partition_metadata, parse_properties,
};
