//! The report of `metadata`: the selected parts of the image, with secrets redacted.

use std::collections::BTreeMap;

use serde::Serialize;

use super::access::{Acl, QuotaEntity, ScramUser};
use super::config::Config;
use super::topics::{Assignment, OffsetAndTimestamp, Topic};
use super::{Metadata, Node};
use crate::payload::internal::{REDACTED, is_secret_config};

#[derive(Serialize)]
pub struct ClusterDescription<'a> {
    pub cluster_id: Option<&'a str>,
    /// The last record of the metadata log that the description includes.
    #[serde(flatten)]
    pub last: OffsetAndTimestamp,
    pub snapshot: Option<String>,
    pub history_from_offset: i64,
    pub brokers: Vec<&'a Node>,
    pub controllers: Vec<&'a Node>,
    pub features: &'a BTreeMap<String, i16>,
    pub topics: Vec<TopicDescription<'a>>,
    pub deleted_topics: Vec<TopicDescription<'a>>,
    pub configs: Vec<ConfigRow<'a>>,
    pub acls: Vec<&'a Acl>,
    pub quotas: Vec<QuotaRow<'a>>,
    pub scram_users: Vec<&'a ScramUser>,
    pub warnings: Vec<String>,
}

impl ClusterDescription<'_> {
    /// The live topics, and then the deleted ones.
    pub fn all_topics(&self) -> impl Iterator<Item = &TopicDescription<'_>> {
        self.topics.iter().chain(&self.deleted_topics)
    }
}

#[derive(Serialize)]
pub struct TopicDescription<'a> {
    pub name: &'a str,
    pub id: &'a str,
    pub config: BTreeMap<&'a str, &'a str>,
    /// The selected partitions.
    pub partitions: Vec<&'a Assignment>,
    #[serde(skip)]
    pub all_partitions: &'a BTreeMap<i32, Assignment>,
    pub created: Option<OffsetAndTimestamp>,
    pub deleted: Option<OffsetAndTimestamp>,
    pub config_changes: Vec<ChangeRow<'a>>,
}

#[derive(Serialize)]
pub struct ChangeRow<'a> {
    #[serde(flatten)]
    pub at: OffsetAndTimestamp,
    pub name: &'a str,
    pub old: Option<&'a str>,
    pub new: Option<&'a str>,
}

#[derive(Serialize)]
pub struct ConfigRow<'a> {
    pub resource: &'static str,
    pub name: &'a str,
    pub config: BTreeMap<&'a str, &'a str>,
}

#[derive(Serialize)]
pub struct QuotaRow<'a> {
    pub entity: &'a QuotaEntity,
    pub values: &'a BTreeMap<String, f64>,
}

/// What a description includes. An empty list stands for all topics, or all partitions.
pub struct DescribeOptions {
    pub topics: Vec<String>,
    pub partitions: Vec<i32>,
    pub show_secrets: bool,
}

impl DescribeOptions {
    /// `None` if the metadata covers no record.
    pub fn describe<'a>(
        &self,
        metadata: &'a Metadata,
        cluster_id: Option<&'a str>,
    ) -> Option<ClusterDescription<'a>> {
        let image = &metadata.image;
        let mut acls: Vec<_> = image.acls.values().collect();
        acls.sort();
        let configs = image.configs.iter();
        let configs = configs.map(|((resource, name), config)| ConfigRow {
            resource,
            name,
            config: self.config(config),
        });
        let quotas = image.quotas.iter();
        let quotas = quotas.map(|(entity, values)| QuotaRow { entity, values });
        let snapshot = metadata.snapshot.as_ref();
        Some(ClusterDescription {
            cluster_id,
            last: metadata.last?,
            snapshot: snapshot.map(|path| path.display().to_string()),
            history_from_offset: metadata.history_from,
            brokers: image.brokers.values().collect(),
            controllers: image.controllers.values().collect(),
            features: &image.features,
            topics: self.selected(image.topics.live()),
            deleted_topics: self.selected(image.topics.deleted()),
            configs: configs.collect(),
            acls,
            quotas: quotas.collect(),
            scram_users: image.scram_users.iter().collect(),
            warnings: metadata.diagnostics.lines(),
        })
    }

    fn selected<'a>(&self, all: impl IntoIterator<Item = &'a Topic>) -> Vec<TopicDescription<'a>> {
        let is_named = |topic: &&Topic| self.topics.is_empty() || self.topics.contains(&topic.name);
        let named = all.into_iter().filter(is_named);
        named.map(|topic| self.topic(topic)).collect()
    }

    fn topic<'a>(&self, topic: &'a Topic) -> TopicDescription<'a> {
        let is_selected = |assignment: &&Assignment| {
            self.partitions.is_empty() || self.partitions.contains(&assignment.partition)
        };
        let changes = topic.config_changes.iter().map(|change| {
            let value = |text: &'a Option<String>| Some(self.value(&change.name, text.as_ref()?));
            ChangeRow {
                at: change.at,
                name: &change.name,
                old: value(&change.old),
                new: value(&change.new),
            }
        });
        TopicDescription {
            name: &topic.name,
            id: &topic.id,
            config: self.config(&topic.config),
            partitions: topic.partitions.values().filter(is_selected).collect(),
            all_partitions: &topic.partitions,
            created: topic.created,
            deleted: topic.deleted,
            config_changes: changes.collect(),
        }
    }

    fn config<'a>(&self, config: &'a Config) -> BTreeMap<&'a str, &'a str> {
        config
            .iter()
            .map(|(name, value)| (name.as_str(), self.value(name, value)))
            .collect()
    }

    pub(super) fn value<'a>(&self, name: &str, value: &'a str) -> &'a str {
        if self.show_secrets || !is_secret_config(name) {
            value
        } else {
            REDACTED
        }
    }
}
