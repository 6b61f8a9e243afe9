//! One copy of a broker's disk: its partitions, its settings and its date.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::rules::Rules;
use crate::cluster::{Cluster, Given};
use crate::dir::{CheckpointFile, NotFound, Replica, Selection, Source, TopicPartition};
use crate::log::Log;

pub struct Disk {
    pub source: Source,
    pub cluster: Cluster,
    /// The newest time that a broker's clock left here.
    broker_time: Option<i64>,
    is_policy_given: bool,
}

/// One partition on a [`Disk`].
pub(super) struct Held<'a> {
    pub disk: &'a Disk,
    pub replica: &'a Replica,
    pub log: &'a Log,
    pub rules: Rules,
}

/// What each of two disks has of one partition.
pub(super) type Replicas<'a> = BTreeMap<&'a TopicPartition, [Option<&'a Replica>; 2]>;

impl Disk {
    /// `config` is the broker's static settings, as the user gave them.
    pub fn new(source: Source, config: &BTreeMap<String, String>) -> anyhow::Result<Self> {
        let cluster = Cluster::load_with_history(&source, Given::new(config.clone())?);
        for message in cluster.caveats().messages() {
            source
                .warnings()
                .warn(format!("topic settings may be out of date: {message}"));
        }
        let broker_time = cluster.copy_time(&source);
        Ok(Self {
            source,
            cluster,
            broker_time,
            is_policy_given: config.contains_key("cleanup.policy"),
        })
    }

    pub fn cluster_id(&self) -> Option<&str> {
        let mut log_dirs = self.source.log_dirs().iter();
        log_dirs.find_map(|dir| dir.meta()?.cluster_id.as_deref())
    }

    /// When the broker last ran. From Kafka 3.3 on, a controller writes to the metadata log twice a
    /// second; without such a log nothing tells.
    pub fn last_ran(&self) -> Option<i64> {
        let image = self.cluster.image()?;
        let ticks = image.features.contains_key("metadata.version") && !image.has_gaps;
        self.broker_time.filter(|_| ticks)
    }

    /// `None`, after a warning, if the folder cannot be listed.
    pub(super) fn hold<'a>(&'a self, replica: &'a Replica) -> Option<Held<'a>> {
        let log = replica.log()?;
        let rules = Rules::new(
            &self.cluster.settings(replica),
            log.whole(),
            self.is_policy_given,
        );
        Some(Held {
            disk: self,
            replica,
            log,
            rules,
        })
    }

    /// Whether the settings and the checkpoints show no compaction, with no segment read.
    pub(super) fn rules_out_compaction(&self, replica: &Replica) -> bool {
        let has_checkpoint = matches!(
            replica.log_dir().parsed_checkpoint(CheckpointFile::Cleaner),
            Ok(Some(_))
        );
        let is_listed = replica
            .log()
            .is_some_and(|log| log.checkpoints().first_dirty.is_some());
        !is_listed
            && !self
                .cluster
                .settings(replica)
                .ever_compacted()
                .unwrap_or(!has_checkpoint)
    }

    /// The partitions that either disk has, in topic and partition order.
    pub(super) fn pair<'a>(
        disks: [&'a Self; 2],
        selection: &Selection,
    ) -> Result<Replicas<'a>, NotFound> {
        let mut pairs = Replicas::new();
        for (side, disk) in disks.into_iter().enumerate() {
            let live = disk.source.partitions();
            let chosen = live
                .iter()
                .filter(|p| selection.matches(p.name()))
                .map(|p| p.replica());
            // With no live partition, the user has pointed at a leftover folder.
            let leftovers = disk
                .source
                .replicas()
                .iter()
                .filter(|r| live.is_empty() && selection.matches(r.name()));
            for replica in chosen.chain(leftovers) {
                pairs.entry(replica.name()).or_default()[side] = Some(replica);
            }
        }
        selection.check(pairs.keys().copied())?;
        Ok(pairs)
    }
}

impl Held<'_> {
    pub fn topic(&self) -> &str {
        &self.replica.name().topic
    }

    /// When the copy was made, at the earliest. Producers' timestamps count only for want of better.
    pub fn time(&self) -> Option<i64> {
        self.disk
            .last_ran()
            .or_else(|| self.last_write().max(self.disk.broker_time))
    }

    /// By the producers' clocks, leaving out any that is set in the future.
    pub fn last_write(&self) -> Option<i64> {
        let (log, now) = (self.log.whole(), Timestamp::now().as_millisecond());
        let mut times = log
            .segments()
            .iter()
            .rev()
            .filter_map(|segment| log.time_range(segment).newest);
        times.find(|&time| time <= now)
    }

    /// The two topic ids, if they are known and differ.
    pub fn other_topic_id(&self, other: &Self) -> Option<[String; 2]> {
        let ids = [self.replica.topic_id()?, other.replica.topic_id()?];
        (ids[0] != ids[1]).then_some(ids)
    }
}

pub(super) fn size_of_logs<'a>(replicas: impl IntoIterator<Item = &'a Replica>) -> u64 {
    replicas
        .into_iter()
        .filter_map(Replica::log)
        .map(|log| log.size())
        .sum()
}
