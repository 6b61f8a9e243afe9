//! The cluster as the metadata log describes it at one offset.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::access::{Acl, Entity, ScramUser};
use super::nodes::Node;
use super::topics::{OffsetAndTimestamp, Topics, lists_compact};
use crate::payload::internal::{Message, Struct};

/// Settings by name.
pub type Config = BTreeMap<String, String>;

/// What settings can belong to, besides a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Resource {
    /// Named by its id. An empty name stands for all brokers.
    Broker,
    ClientMetrics,
    Group,
    Unknown,
}

impl Resource {
    pub fn name(self) -> &'static str {
        match self {
            Self::Broker => "broker",
            Self::ClientMetrics => "client_metrics",
            Self::Group => "group",
            Self::Unknown => "unknown",
        }
    }
}

#[derive(Debug, Default)]
pub struct Image {
    pub brokers: BTreeMap<i32, Node>,
    pub controllers: BTreeMap<i32, Node>,
    pub features: BTreeMap<String, i16>,
    pub topics: Topics,
    /// With their secrets.
    pub configs: BTreeMap<(Resource, String), Config>,
    /// By id.
    pub acls: BTreeMap<String, Acl>,
    pub quotas: BTreeMap<Entity, BTreeMap<String, f64>>,
    pub scram_users: BTreeSet<ScramUser>,
    /// Whether a dynamic `log.cleanup.policy` was ever seen to include compaction.
    pub default_has_been_compact: bool,
    /// Whether some of the records that led here were lost.
    pub has_gaps: bool,
}

impl Image {
    /// Replays one record. `stamp` is `None` for those of a snapshot, which have no place in time.
    /// Returns `None`, having changed nothing, where it lacks a field or names something unknown.
    pub fn apply(&mut self, message: &Message, stamp: Option<OffsetAndTimestamp>) -> Option<()> {
        let data = &message.data;
        match message.kind {
            "TOPIC_RECORD" => self.topics.create(data, stamp)?,
            "REMOVE_TOPIC_RECORD" => self.topics.remove(data, stamp)?,
            "PARTITION_RECORD" => self.topics.set_partition(data)?,
            "PARTITION_CHANGE_RECORD" => self.topics.change_partition(data)?,
            "CLEAR_ELR_RECORD" => self.topics.clear_eligible_leaders(data.str("topicName")?),
            "CONFIG_RECORD" => self.configure(data, stamp)?,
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
                let level = data
                    .int("featureLevel")
                    .or_else(|| data.int("maxFeatureLevel"));
                set(
                    &mut self.features,
                    data.str("name")?,
                    level.filter(|&level| level != 0),
                );
            }
            "ACCESS_CONTROL_ENTRY_RECORD" => {
                _ = self.acls.insert(data.uuid("id")?, Acl::read(data)?)
            }
            "REMOVE_ACCESS_CONTROL_ENTRY_RECORD" => _ = self.acls.remove(&data.uuid("id")?),
            "CLIENT_QUOTA_RECORD" => {
                let value = data
                    .float("value")
                    .filter(|_| data.bool("remove") == Some(false));
                set_within(
                    &mut self.quotas,
                    Entity::read(data)?,
                    data.str("key")?,
                    value,
                );
            }
            "USER_SCRAM_CREDENTIAL_RECORD" => _ = self.scram_users.insert(ScramUser::read(data)?),
            "REMOVE_USER_SCRAM_CREDENTIAL_RECORD" => {
                _ = self.scram_users.remove(&ScramUser::read(data)?)
            }
            _ => {}
        }
        Some(())
    }

    fn configure(&mut self, data: &Struct, stamp: Option<OffsetAndTimestamp>) -> Option<()> {
        let (owner, name, value) = (
            data.str("resourceName")?,
            data.str("name")?,
            data.string("value"),
        );
        let resource = match data.int("resourceType")? {
            2_i8 => return self.topics.configure(owner, name, value, stamp),
            4 => Resource::Broker,
            16 => Resource::ClientMetrics,
            32 => Resource::Group,
            _ => Resource::Unknown,
        };
        self.default_has_been_compact |=
            name == "log.cleanup.policy" && value.as_deref().is_some_and(lists_compact);
        set_within(&mut self.configs, (resource, owner.to_owned()), name, value);
        Some(())
    }

    /// The dynamic settings of one broker, or with `None` the defaults of all.
    pub fn broker_config(&self, id: Option<i32>) -> Option<&Config> {
        let name = id.map(|id| id.to_string()).unwrap_or_default();
        self.configs.get(&(Resource::Broker, name))
    }

    /// Adds what a snapshot forgets, from a replay of the log before it.
    pub fn inherit_history(&mut self, earlier: Self) {
        self.default_has_been_compact |= earlier.default_has_been_compact;
        self.has_gaps |= earlier.has_gaps;
        self.topics.inherit_history(earlier.topics);
    }
}

/// Sets an entry, or with `None` removes it.
pub(super) fn set<T>(map: &mut BTreeMap<String, T>, name: &str, value: Option<T>) {
    match value {
        Some(value) => map.insert(name.to_owned(), value),
        None => map.remove(name),
    };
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
