//! The plan as the user sees it, which is also the content of `rebuild-report.json`.

use std::collections::BTreeMap;

use serde::Serialize;

use super::old_metadata::{ACL, DELEGATION_TOKEN, OldMetadata, SCRAM_CREDENTIAL};
use super::placement::PlacedTopic;
use super::settings::TopicSettings;
use crate::diagnostic::{Coverage, Diagnostic};
use crate::payload::internal::{REDACTED, is_secret_config};

#[derive(Serialize)]
pub struct Report {
    pub cluster_id: String,
    pub features: BTreeMap<String, i16>,
    /// The same for every partition.
    pub leader_epoch: i32,
    pub next_producer_id: i64,
    pub old_metadata: Option<OldMetadataReport>,
    pub topics: Vec<TopicReport>,
    pub renames: Vec<Rename>,
    /// What the user must set again, in sentences.
    pub set_again: Vec<String>,
    pub findings: Vec<Diagnostic>,
    pub coverage: Coverage,
}

/// Where settings were taken from, and how much else came with them.
#[derive(Serialize)]
pub struct OldMetadataReport {
    pub path: String,
    pub last_timestamp: Option<i64>,
    pub acls: usize,
    /// SCRAM credentials and delegation tokens.
    pub credentials: usize,
    pub quotas: usize,
}

#[derive(Serialize)]
pub struct TopicReport {
    pub name: String,
    pub id: String,
    /// Whether its overrides come from the old metadata.
    pub config_known: bool,
    /// With secrets redacted.
    pub config: BTreeMap<String, String>,
    /// The overrides that only keep records safe, each with the old override if one is known.
    pub temporary_config: BTreeMap<String, Option<String>>,
    pub partitions: Vec<PartitionReport>,
}

#[derive(Serialize)]
pub struct PartitionReport {
    pub partition: i32,
    pub leader: i32,
    pub replicas: Vec<i32>,
    pub log_end_offset: i64,
}

/// Folder names, inside one log directory.
#[derive(Serialize)]
pub struct Rename {
    pub broker: i32,
    pub directory_id: String,
    pub from: String,
    pub to: String,
}

impl OldMetadataReport {
    pub(super) fn of(old: &OldMetadata<'_>) -> Self {
        Self {
            path: old.replica.path().display().to_string(),
            last_timestamp: old.cluster.last_timestamp(),
            acls: old.count(ACL),
            credentials: old.count(SCRAM_CREDENTIAL) + old.count(DELEGATION_TOKEN),
            quotas: old.image().quotas.values().map(BTreeMap::len).sum(),
        }
    }
}

impl TopicReport {
    pub(super) fn of(placed: &PlacedTopic<'_>, settings: TopicSettings) -> Self {
        let mut config = settings.config;
        for (_, value) in config.iter_mut().filter(|(name, _)| is_secret_config(name)) {
            *value = REDACTED.to_owned();
        }
        let partitions = placed
            .partitions
            .iter()
            .map(|(&partition, it)| PartitionReport {
                partition,
                leader: it.leader(),
                replicas: it.replicas.iter().map(|disk| disk.node).collect(),
                log_end_offset: (it.election.as_ref())
                    .map_or(0, |it| it.leader.log.log_end_offset()),
            });
        Self {
            name: placed.topic.name.clone(),
            id: placed.topic.id.to_owned(),
            config_known: settings.is_known,
            config,
            temporary_config: settings.temporary,
            partitions: partitions.collect(),
        }
    }
}
