//! The metadata records of the new cluster.

use anyhow::{Context, Result};
use serde_json::{Value as Json, json};

use super::features::{Features, MIN_INSYNC_REPLICAS};
use super::old_metadata::OldMetadata;
use super::placement::PlacedTopic;
use super::release::{METADATA_VERSION, Release};
use super::settings::TopicSettings;
use crate::cluster::NO_LEADER;
use crate::payload::internal::encode;

// Kafka's codes for what a setting belongs to.
const TOPIC: i8 = 2;
const BROKER: i8 = 4;
const CLIENT_METRICS: i8 = 16;
const GROUP: i8 = 32;

/// The records' values, in the order in which a controller replays them.
#[derive(Default)]
pub(super) struct Records(pub Vec<Vec<u8>>);

impl Records {
    fn add(&mut self, kind: &str, version: i16, data: Json) -> Result<()> {
        self.0.push(encode::metadata(kind, version, &data)?);
        Ok(())
    }

    fn add_config(&mut self, resource: i8, owner: &str, name: &str, value: &str) -> Result<()> {
        let data =
            json!({"resourceType": resource, "resourceName": owner, "name": name, "value": value});
        self.add("CONFIG_RECORD", 0, data)
    }

    /// These come first, and `metadata.version` before the others, as it says how to read the rest.
    pub fn add_features(&mut self, features: &Features) -> Result<()> {
        let mut levels = Vec::from_iter(&features.levels);
        levels.sort_by_key(|(name, _)| *name != METADATA_VERSION);
        for (name, level) in levels {
            self.add(
                "FEATURE_LEVEL_RECORD",
                0,
                json!({"name": name, "featureLevel": level}),
            )?;
        }
        let mut default = features.min_insync_replicas.iter();
        default.try_for_each(|count| self.add_config(BROKER, "", MIN_INSYNC_REPLICAS, count))
    }

    pub fn add_topic(
        &mut self,
        placed: &PlacedTopic<'_>,
        settings: &TopicSettings,
        leader_epoch: i32,
        release: Release,
    ) -> Result<()> {
        let (name, id) = (&placed.topic.name, placed.topic.id);
        self.add("TOPIC_RECORD", 0, json!({"name": name, "topicId": id}))
            .with_context(|| placed.topic.path().display().to_string())?;
        for (setting, value) in &settings.config {
            self.add_config(TOPIC, name, setting, value)?;
        }
        for (number, placement) in &placed.partitions {
            let replicas = placement.replicas.iter();
            // Followers start to fetch only on a change of leader after its broker has registered.
            // Kafka 4 makes that change for a named leader, and may never elect an unnamed one.
            // Kafka 3.9 makes it only where there is no leader.
            let leader = if release.is_3_x() {
                NO_LEADER
            } else {
                placement.leader()
            };
            let data = json!({
                "partitionId": number,
                "topicId": id,
                "replicas": Vec::from_iter(replicas.clone().map(|disk| disk.node)),
                "directories": Vec::from_iter(replicas.map(|disk| disk.id)),
                "leader": leader,
                // Any other member could be elected before it had caught up.
                "isr": [placement.leader()],
                "removingReplicas": [],
                "addingReplicas": [],
                "leaderEpoch": leader_epoch,
                "partitionEpoch": leader_epoch,
            });
            self.add("PARTITION_RECORD", release.partition_record_version(), data)?;
        }
        Ok(())
    }

    pub fn add_next_producer_id(&mut self, id: i64) -> Result<()> {
        let data = json!({"brokerId": -1, "brokerEpoch": -1, "nextProducerId": id});
        self.add("PRODUCER_IDS_RECORD", 0, data)
    }

    /// All that belongs to no topic. Brokers and controllers register again by themselves.
    pub fn add_old(&mut self, old: &OldMetadata<'_>) -> Result<()> {
        for ((resource, owner), config) in &old.image().configs {
            let resource = match *resource {
                "broker" => BROKER,
                "client_metrics" => CLIENT_METRICS,
                "group" => GROUP,
                _ => continue,
            };
            for (name, value) in config {
                self.add_config(resource, owner, name, value)?;
            }
        }
        for (entity, quotas) in &old.image().quotas {
            let parts = entity.0.iter();
            let entity = Json::from_iter(
                parts.map(|(kind, name)| json!({"entityType": kind, "entityName": name})),
            );
            for (key, value) in quotas {
                let data = json!({"entity": entity, "key": key, "value": value.to_string(), "remove": false});
                self.add("CLIENT_QUOTA_RECORD", 0, data)?;
            }
        }
        self.0
            .extend(old.records.values().flat_map(|it| it.values().cloned()));
        Ok(())
    }
}
