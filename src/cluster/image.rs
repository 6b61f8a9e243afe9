//! The cluster as the metadata log describes it at one offset.

use std::collections::{BTreeMap, BTreeSet};

use super::access::{Acl, QuotaEntity, ScramUser};
use super::config::{Config, lists_compact, set};
use super::nodes::Node;
use super::topics::{OffsetAndTimestamp, Topics};
use crate::payload::internal::{Message, Struct};

/// The last `ZkMigrationState`.
const POST_MIGRATION: i8 = 3;

#[derive(Debug, Default)]
pub struct Image {
    pub brokers: BTreeMap<i32, Node>,
    pub controllers: BTreeMap<i32, Node>,
    pub features: BTreeMap<String, i16>,
    pub topics: Topics,
    /// The dynamic settings of everything but topics, secrets included, by resource type and name.
    /// A broker's name is its id, and an empty name stands for all brokers.
    pub configs: BTreeMap<(&'static str, String), Config>,
    /// By ACL id.
    pub acls: BTreeMap<String, Acl>,
    pub quotas: BTreeMap<QuotaEntity, BTreeMap<String, f64>>,
    pub scram_users: BTreeSet<ScramUser>,
    /// The first producer id that no broker has been given.
    pub next_producer_id: i64,
    /// Whether a migration from ZooKeeper was finalised.
    pub has_left_zookeeper: bool,
    /// Whether a dynamic `log.cleanup.policy` was ever seen to include compaction.
    pub default_has_been_compact: bool,
    /// Whether records of the metadata log were lost, so that this image may be wrong.
    pub has_gaps: bool,
}

impl Image {
    /// Replays one record. `at` is `None` for a snapshot's records, which have no place in the log.
    /// Returns `None`, having changed nothing, if the record lacks a field or names an unknown
    /// topic, partition or broker.
    pub fn apply(&mut self, message: &Message, at: Option<OffsetAndTimestamp>) -> Option<()> {
        let data = &message.data;
        match message.kind {
            "TOPIC_RECORD" => self.topics.create(data, at)?,
            "REMOVE_TOPIC_RECORD" => self.topics.remove(data, at)?,
            "PARTITION_RECORD" => self.topics.set_partition(data)?,
            "PARTITION_CHANGE_RECORD" => self.topics.change_partition(data)?,
            "CLEAR_ELR_RECORD" => self.topics.clear_eligible_leaders(data.str("topicName")?),
            "CONFIG_RECORD" => self.configure(data, at)?,
            "REGISTER_BROKER_RECORD" => {
                Node::register(&mut self.brokers, data.int("brokerId")?, data)
            }
            "REGISTER_CONTROLLER_RECORD" => {
                Node::register(&mut self.controllers, data.int("controllerId")?, data)
            }
            "UNREGISTER_BROKER_RECORD" => _ = self.brokers.remove(&data.int("brokerId")?),
            "UNREGISTER_CONTROLLER_RECORD" => {
                _ = self.controllers.remove(&data.int("controllerId")?)
            }
            "BROKER_REGISTRATION_CHANGE_RECORD" => {
                self.brokers.get_mut(&data.int("brokerId")?)?.change(data)
            }
            "FENCE_BROKER_RECORD" => self.brokers.get_mut(&data.int("id")?)?.fenced = true,
            "UNFENCE_BROKER_RECORD" => self.brokers.get_mut(&data.int("id")?)?.fenced = false,
            "FEATURE_LEVEL_RECORD" => {
                let level = data.int("featureLevel").or(data.int("maxFeatureLevel"));
                let level = level.filter(|&level| level != 0);
                set(&mut self.features, data.str("name")?, level);
            }
            "PRODUCER_IDS_RECORD" => self.next_producer_id = data.int("nextProducerId")?,
            "ZK_MIGRATION_STATE_RECORD" => {
                self.has_left_zookeeper = data.int("zkMigrationState") == Some(POST_MIGRATION)
            }
            "ACCESS_CONTROL_ENTRY_RECORD" => {
                _ = self.acls.insert(data.uuid("id")?, Acl::read(data)?)
            }
            "REMOVE_ACCESS_CONTROL_ENTRY_RECORD" => _ = self.acls.remove(&data.uuid("id")?),
            "CLIENT_QUOTA_RECORD" => {
                let (entity, key) = (QuotaEntity::read(data)?, data.str("key")?);
                let is_set = data.bool("remove") == Some(false);
                let value = data.float("value").filter(|_| is_set);
                set_within(&mut self.quotas, entity, key, value);
            }
            "USER_SCRAM_CREDENTIAL_RECORD" => _ = self.scram_users.insert(ScramUser::read(data)?),
            "REMOVE_USER_SCRAM_CREDENTIAL_RECORD" => {
                _ = self.scram_users.remove(&ScramUser::read(data)?)
            }
            _ => {}
        }
        Some(())
    }

    fn configure(&mut self, data: &Struct, at: Option<OffsetAndTimestamp>) -> Option<()> {
        let (owner, name) = (data.str("resourceName")?, data.str("name")?);
        let value = data.string("value");
        let resource = resource_type(data)?;
        if resource == "topic" {
            return self.topics.configure(owner, name, value, at);
        }
        self.default_has_been_compact |=
            name == "log.cleanup.policy" && value.as_deref().is_some_and(lists_compact);
        set_within(&mut self.configs, (resource, owner.to_owned()), name, value);
        Some(())
    }

    /// The dynamic settings of one broker, or with `None` the defaults of all.
    pub fn broker_config(&self, id: Option<i32>) -> Option<&Config> {
        let name = id.map(|id| id.to_string()).unwrap_or_default();
        self.configs.get(&("broker", name))
    }

    /// Adds the history that a snapshot drops, taken from a replay of the log before the snapshot.
    pub fn inherit_history(&mut self, earlier: Self) {
        self.default_has_been_compact |= earlier.default_has_been_compact;
        self.has_gaps |= earlier.has_gaps;
        self.topics.inherit_history(earlier.topics);
    }
}

/// What kind of thing a `ConfigRecord` configures.
pub(super) fn resource_type(data: &Struct) -> Option<&'static str> {
    Some(match data.int("resourceType")? {
        2_i8 => "topic",
        4 => "broker",
        16 => "client_metrics",
        32 => "group",
        _ => "unknown",
    })
}

/// Sets an entry of an inner map, which exists only while it has entries.
fn set_within<K: Ord, T>(
    maps: &mut BTreeMap<K, BTreeMap<String, T>>,
    key: K,
    name: &str,
    value: Option<T>,
) {
    let mut map = maps.remove(&key).unwrap_or_default();
    set(&mut map, name, value);
    if !map.is_empty() {
        maps.insert(key, map);
    }
}
