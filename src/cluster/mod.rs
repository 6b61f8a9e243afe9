//! What Kafka's own topics say about the cluster: its metadata, its groups and its transactions.

mod access;
mod caveats;
mod coordinator;
mod describe;
mod groups;
mod image;
mod lag;
mod nodes;
mod open;
mod replay;
mod settings;
mod snapshot;
mod topics;
mod txns;

pub use caveats::Caveats;
pub use coordinator::Coverage;
pub use describe::{Description, Scope};
pub use groups::{Assigned, Group, Groups, Member};
pub use image::Image;
pub use lag::Position;
pub use nodes::Node;
pub use replay::{Metadata, Until};
pub use settings::{CleanupPolicy, Given, Setting, Settings, Source as SettingSource};
pub use snapshot::{Snapshot, SnapshotId};
pub use topics::{Assignment, NO_LEADER, Stamp};
pub use txns::{Transaction, TxnState, transactions};

use crate::log::Log;
use crate::payload::internal::{CONSUMER_OFFSETS, TRANSACTION_STATE};
use crate::source::{METADATA_TOPIC, Replica, Source};

/// The metadata log, if the source has one, together with the settings that the user gave.
#[derive(Debug, Default)]
pub struct Cluster {
    metadata: Option<Metadata>,
    given: Given,
}

impl Cluster {
    /// Reads the newest snapshot and the log after it.
    pub fn load(source: &Source, given: Given) -> Self {
        let metadata = metadata_log(source).map(|log| Metadata::state(log, Until::End));
        Self { metadata, given }
    }

    /// Reads the whole metadata log, to know of older deleted topics and cleanup policies too.
    pub fn load_with_history(source: &Source, given: Given) -> Self {
        let metadata = metadata_log(source).map(|log| Metadata::with_history(log, Until::End));
        Self { metadata, given }
    }

    pub fn image(&self) -> Option<&Image> {
        self.metadata.as_ref().map(|metadata| &metadata.image)
    }

    /// What was wrong with the metadata log.
    pub fn caveats(&self) -> Caveats {
        self.metadata
            .as_ref()
            .map(|metadata| metadata.caveats.clone())
            .unwrap_or_default()
    }

    /// Of the topic that this folder belongs to, even a deleted one, on the broker that held it.
    pub fn settings<'a>(&'a self, replica: &'a Replica) -> Settings<'a> {
        let (name, id) = (&replica.name().topic, replica.topic_id());
        Settings::new(
            name,
            id.as_deref(),
            broker_of(replica),
            self.image(),
            &self.given,
        )
    }

    /// Finds deleted topics too.
    pub fn topic_name(&self, id: &str) -> Option<String> {
        Some(self.image()?.topics.by_id(id)?.name.clone())
    }

    /// The id of the topic that has this name now.
    pub fn topic_id(&self, name: &str) -> Option<&str> {
        Some(&self.image()?.topics.by_name(name)?.id)
    }

    /// The leader and the replicas of this folder's partition.
    pub fn assignment(&self, replica: &Replica) -> Option<&Assignment> {
        self.image()?
            .topics
            .assignment(&replica.name().topic, replica.name().partition)
    }

    /// When the copy was made, at the earliest: the newest time that a broker's clock left in it.
    /// File times do not survive `cp`, and producers choose their own timestamps.
    pub fn copy_time(&self, source: &Source) -> Option<i64> {
        let coordinators = [CONSUMER_OFFSETS, TRANSACTION_STATE].map(|topic| source.topic(topic));
        let logs = coordinators
            .into_iter()
            .flatten()
            .filter_map(|partition| partition.log());
        let last = self.metadata.as_ref().and_then(|metadata| metadata.last);
        logs.filter_map(|log| newest_timestamp(log))
            .chain(last.map(|stamp| stamp.timestamp))
            .max()
    }
}

/// `None` in a ZooKeeper cluster, and where the log is on another disk.
pub fn metadata_log(source: &Source) -> Option<&Log> {
    Some(source.partition(METADATA_TOPIC, 0)?.log()?)
}

/// The id of the broker whose disk this folder is from.
pub fn broker_of(replica: &Replica) -> Option<i32> {
    replica.log_dir().meta()?.node_id
}

fn newest_timestamp(log: &Log) -> Option<i64> {
    log.segments()
        .iter()
        .rev()
        .find_map(|segment| log.time_range(segment).newest)
}
