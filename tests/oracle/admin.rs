//! What an operator does to a cluster.

use std::path::Path;

use serde_json::{Value, json};

use super::{Broker, Settings, settings_json};

impl Broker {
    /// Creates a topic whose partitions are all on this broker alone.
    pub fn create_topic(&self, topic: &str, partitions: usize, settings: Settings) {
        let here: &[i32] = &[self.setup.node_id];
        self.create_replicated_topic(topic, &vec![here; partitions], settings);
    }

    /// Takes the node ids of each partition's replicas, leader first.
    pub fn create_replicated_topic(&self, topic: &str, replicas: &[&[i32]], settings: Settings) {
        let partitions: Value = replicas.iter().map(|r| json!({"replicas": r})).collect();
        let settings = settings_json(settings);
        self.call(
            "create_topic",
            json!({"topic": topic, "partitions": partitions, "settings": settings}),
        )
    }

    /// The broker renames the directories soon after, and removes them after
    /// `log.segment.delete.delay.ms`.
    pub fn delete_topic(&self, topic: &str) {
        self.call("delete_topic", json!({"topic": topic}))
    }

    /// Adds or changes overrides.
    pub fn set_topic_config(&self, topic: &str, settings: Settings) {
        self.alter_config("TOPIC", topic, settings_json(settings));
    }

    /// Removes one override.
    pub fn unset_topic_config(&self, topic: &str, name: &str) {
        self.alter_config("TOPIC", topic, json!({name: null}));
    }

    /// Sets dynamic configs of this broker, such as `ssl.key.password` with a listener's prefix.
    pub fn set_broker_config(&self, settings: Settings) {
        let node = self.setup.node_id.to_string();
        self.alter_config("BROKER", &node, settings_json(settings));
    }

    /// Sets dynamic defaults for every broker of the cluster.
    pub fn set_cluster_config(&self, settings: Settings) {
        self.alter_config("BROKER", "", settings_json(settings));
    }

    fn alter_config(&self, kind: &str, name: &str, settings: Value) {
        self.call(
            "alter_config",
            json!({"type": kind, "name": name, "settings": settings}),
        )
    }

    /// Moves the log start up to `offset`.
    pub fn delete_records(&self, topic: &str, partition: i32, offset: i64) {
        self.call(
            "delete_records",
            json!({"topic": topic, "partition": partition, "offset": offset}),
        )
    }

    /// Gives a partition other replicas, and waits until they have caught up.
    pub fn reassign(&self, topic: &str, partition: i32, replicas: &[i32]) {
        self.call(
            "reassign",
            json!({"topic": topic, "partition": partition, "replicas": replicas}),
        )
    }

    /// Starts to move a replica to another of this broker's directories, by way of `-future`.
    pub fn move_replica(&self, topic: &str, partition: i32, log_dir: &Path) {
        let node = self.setup.node_id;
        self.call(
            "move_replica",
            json!({"topic": topic, "partition": partition, "node": node, "log_dir": log_dir}),
        )
    }

    /// Adds an ACL, as in `allow("User:billing", "read", "topic", "orders")`.
    pub fn allow(&self, principal: &str, operation: &str, resource_type: &str, name: &str) {
        self.call(
            "allow",
            json!({"principal": principal, "operation": operation, "type": resource_type, "name": name}),
        )
    }

    /// Sets a quota, as in `set_quota("user", "billing", "producer_byte_rate", 1024)`.
    pub fn set_quota(&self, entity_type: &str, name: &str, quota: &str, value: u64) {
        self.call(
            "set_quota",
            json!({"type": entity_type, "name": name, "quota": quota, "value": value}),
        )
    }

    /// Stores a SCRAM-SHA-256 credential.
    pub fn set_scram_password(&self, user: &str, password: &str) {
        self.call(
            "set_scram_password",
            json!({"user": user, "password": password}),
        )
    }

    /// Commits for a group that has no members; see also [`super::Member::commit`].
    pub fn commit_offset(&self, group: &str, topic: &str, partition: i32, offset: i64) {
        self.call(
            "commit_offset",
            json!({"group": group, "topic": topic, "partition": partition, "offset": offset}),
        )
    }

    /// Writes a tombstone for one of a group's offsets.
    pub fn delete_offset(&self, group: &str, topic: &str, partition: i32) {
        self.call(
            "delete_offset",
            json!({"group": group, "topic": topic, "partition": partition}),
        )
    }

    /// Deletes a group that has no members, with its offsets.
    pub fn delete_group(&self, group: &str) {
        self.call("delete_group", json!({"group": group}))
    }
}
