//! A topic's effective settings, and where each comes from.

pub mod keys;

use serde::Serialize;

pub use keys::StaticConfig;
use keys::*;

use super::config::{CleanupPolicy, Config, lists_compact};
use super::image::Image;
use super::topics::Topic;
use crate::log::Policy;
use crate::payload::internal::{CONSUMER_OFFSETS, TRANSACTION_STATE};

/// Where a setting's value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SettingSource {
    /// The topic's override.
    Topic,
    /// A dynamic setting of this broker.
    Broker,
    /// A dynamic default of all brokers.
    Cluster,
    /// `--server-properties` or `--config`.
    Given,
    /// Kafka's default, for want of anything better.
    Assumed,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Setting<T> {
    pub value: T,
    pub source: SettingSource,
}

impl<T> Setting<T> {
    pub fn assumed(value: T) -> Self {
        let source = SettingSource::Assumed;
        Self { value, source }
    }

    pub fn is_assumed(&self) -> bool {
        self.source == SettingSource::Assumed
    }
}

/// One topic's settings on one broker. Limits are in milliseconds and bytes, and -1 means none.
#[derive(Clone, Copy, Debug)]
pub struct Settings<'a> {
    name: &'a str,
    topic: Option<&'a Topic>,
    image: Option<&'a Image>,
    broker: Option<i32>,
    static_config: &'a StaticConfig,
}

impl<'a> Settings<'a> {
    pub(super) fn new(
        name: &'a str,
        topic_id: Option<&str>,
        broker: Option<i32>,
        image: Option<&'a Image>,
        static_config: &'a StaticConfig,
    ) -> Self {
        let topic = image.and_then(|image| match topic_id {
            Some(id) => image.topics.by_id(id),
            None => image.topics.by_name(name),
        });
        Self {
            name,
            topic,
            image,
            broker,
            static_config,
        }
    }

    /// Whether the metadata log has the topic. If not, it may have overrides that are unknown here.
    pub fn knows_overrides(&self) -> bool {
        self.topic.is_some()
    }

    pub fn cleanup_policy(&self) -> Setting<CleanupPolicy> {
        // Kafka creates these two topics with `cleanup.policy=compact`.
        if self.topic.is_none() && [CONSUMER_OFFSETS, TRANSACTION_STATE].contains(&self.name) {
            return Setting::assumed(CleanupPolicy::COMPACT);
        }
        self.get(CLEANUP_POLICY)
    }

    pub fn retention_ms(&self) -> Setting<i64> {
        self.get(RETENTION_MS)
    }

    pub fn retention_bytes(&self) -> Setting<i64> {
        self.get(RETENTION_BYTES)
    }

    pub fn segment_ms(&self) -> Setting<i64> {
        self.get(SEGMENT_MS)
    }

    /// How many partitions the topic has, by the metadata log or, for a coordinator's topic, by the
    /// broker's settings.
    pub fn partition_count(&self) -> Option<Setting<i64>> {
        match (self.topic, self.name) {
            (Some(topic), _) => Some(Setting {
                value: topic.partitions.len() as i64,
                source: SettingSource::Topic,
            }),
            (None, CONSUMER_OFFSETS) => Some(self.get(OFFSETS_PARTITIONS)),
            (None, TRANSACTION_STATE) => Some(self.get(TRANSACTION_PARTITIONS)),
            (None, _) => None,
        }
    }

    /// What the judge of a log's gaps needs to know.
    pub fn policy(&self) -> Policy {
        let (policy, ever_compacted) = (self.cleanup_policy(), self.ever_compacted());
        let is_tiered = self.get(REMOTE_STORAGE_ENABLE).value;
        Policy {
            compacts: policy.value.compact,
            has_compacted: ever_compacted == Some(true),
            // Under a broker's name for it, the setting is a default that the topic may override.
            is_topic_known: self.knows_overrides()
                || self.static_config.0.contains_key("cleanup.policy"),
            is_assumed: policy.is_assumed(),
            has_history_gaps: self.knows_overrides() && ever_compacted.is_none(),
            is_tiered: (is_tiered || self.knows_overrides()).then_some(is_tiered),
            is_snapshotted: false,
        }
    }

    /// Whether the settings ask for compaction, or were seen to in the past. `None` where they do
    /// not, but the topic's overrides are unknown or the metadata log is damaged.
    pub fn ever_compacted(&self) -> Option<bool> {
        let policy = self.cleanup_policy();
        if policy.value.compact {
            return Some(true);
        }
        let (topic, image) = self.topic.zip(self.image)?;
        let mut changes = topic.config_changes.iter();
        let always_overridden = policy.source == SettingSource::Topic
            && topic.created.is_some()
            && changes.all(|change| change.name != "cleanup.policy");
        let given = CLEANUP_POLICY.find(&self.static_config.0);
        let default_compacts =
            image.default_has_been_compact || given.is_some_and(|(_, text)| lists_compact(text));
        let compacted = topic.has_been_compact || (default_compacts && !always_overridden);
        (compacted || !image.has_gaps).then_some(compacted)
    }

    /// The places that can give a setting, in order of precedence. They hold secrets too.
    pub fn layers(&self) -> [(SettingSource, Option<&'a Config>); 4] {
        let dynamic = |id| self.image?.broker_config(id);
        [
            (SettingSource::Topic, self.topic.map(|topic| &topic.config)),
            (SettingSource::Broker, self.broker.and(dynamic(self.broker))),
            (SettingSource::Cluster, dynamic(None)),
            (SettingSource::Given, Some(&self.static_config.0)),
        ]
    }

    pub fn get<T: ConfigValue>(&self, key: ConfigKey<T>) -> Setting<T> {
        let found = self.layers().into_iter().find_map(|(source, config)| {
            let (name, text) = match source {
                SettingSource::Topic | SettingSource::Given => key.find(config?),
                _ => key.dynamic().find(config?),
            }?;
            T::parse(name, text).map(|value| Setting { value, source })
        });
        found.unwrap_or(Setting::assumed(key.default))
    }
}

#[cfg(test)]
mod tests;
