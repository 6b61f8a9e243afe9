//! The cluster as the KRaft metadata log describes it: brokers, topics and their settings.

mod access;
mod config;
mod describe;
mod image;
mod nodes;
mod replay;
mod settings;
mod skipped;
mod snapshot;
pub mod timeline;
mod topics;

use std::sync::LazyLock;

pub use config::CleanupPolicy;
pub use describe::{ClusterDescription, DescribeOptions};
pub use image::Image;
pub use nodes::Node;
pub use replay::{Metadata, Until};
#[cfg(feature = "serve")]
pub use settings::SettingSource;
pub use settings::{Setting, Settings, StaticConfig, keys};
pub use skipped::SkippedRecords;
pub use snapshot::{Snapshot, SnapshotId};
pub use topics::{Assignment, NO_LEADER, OffsetAndTimestamp};

use crate::diagnostic::Diagnostics;
use crate::log::Log;

/// The replayed metadata log, if there is one, and the static settings that the user gave.
#[derive(Default)]
pub struct Cluster {
    metadata: Option<Metadata>,
    static_config: StaticConfig,
}

impl Cluster {
    /// Reads the newest snapshot and the log after it.
    pub fn load(metadata_log: Option<&Log>, static_config: StaticConfig) -> Self {
        Self {
            metadata: metadata_log.map(|log| Metadata::load(log, Until::End)),
            static_config,
        }
    }

    /// Reads the whole metadata log, to know of older deleted topics and cleanup policies too.
    pub fn load_with_history(metadata_log: Option<&Log>, static_config: StaticConfig) -> Self {
        Self {
            metadata: metadata_log.map(|log| Metadata::load_with_history(log, Until::End)),
            static_config,
        }
    }

    /// The same static settings, with other metadata or none.
    pub fn with_metadata(&self, metadata: Option<Metadata>) -> Self {
        let static_config = self.static_config.clone();
        Self {
            metadata,
            static_config,
        }
    }

    /// A static setting, as the user gave it.
    pub fn given(&self, name: &str) -> Option<&str> {
        let value = self.static_config.0.get(name)?.trim();
        Some(value).filter(|value| !value.is_empty())
    }

    /// `None` without a metadata log.
    pub fn image(&self) -> Option<&Image> {
        self.metadata.as_ref().map(|metadata| &metadata.image)
    }

    /// The time of the metadata log's last record, by the controller's clock.
    pub fn last_timestamp(&self) -> Option<i64> {
        Some(self.metadata.as_ref()?.last?.timestamp)
    }

    /// What was wrong with the metadata log.
    pub fn diagnostics(&self) -> &Diagnostics {
        static NONE: LazyLock<Diagnostics> = LazyLock::new(Diagnostics::default);
        self.metadata
            .as_ref()
            .map_or(&NONE, |metadata| &metadata.diagnostics)
    }

    /// A topic's settings on one broker. With a `topic_id`, this finds a deleted topic too, and
    /// never another topic of the same name.
    pub fn settings<'a>(
        &'a self,
        topic: &'a str,
        topic_id: Option<&str>,
        broker_id: Option<i32>,
    ) -> Settings<'a> {
        let (image, given) = (self.image(), &self.static_config);
        Settings::new(topic, topic_id, broker_id, image, given)
    }

    /// The name of the topic with this id, even a deleted one.
    pub fn topic_name(&self, id: &str) -> Option<String> {
        Some(self.image()?.topics.by_id(id)?.name.clone())
    }

    /// The id of the topic that has this name now.
    pub fn topic_id(&self, name: &str) -> Option<&str> {
        Some(&self.image()?.topics.by_name(name)?.id)
    }

    /// The id of the log directory in which a broker is to keep its replica of a partition, spelt
    /// like `directory.id` in `meta.properties`. `None` for a deleted topic, and before Kafka 3.7.
    /// Kafka's placeholders for "unassigned", "lost" and "migrating" match no real directory.
    pub fn directory_id(&self, topic_id: &str, partition: i32, broker_id: i32) -> Option<&str> {
        let topic = self.image()?.topics.by_id(topic_id);
        let topic = topic.filter(|topic| topic.deleted.is_none())?;
        topic.partitions.get(&partition)?.directory_id(broker_id)
    }
}
