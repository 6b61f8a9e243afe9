//! The cluster's metadata, replayed from a source's metadata log when something first needs it.

use std::sync::{Arc, OnceLock};

use super::partition::Partition;
use super::replica::Replica;
use crate::cluster::{Assignment, Cluster, Settings, StaticConfig};
use crate::log::Log;

pub(super) struct LazyCluster {
    metadata: Option<Partition>,
    config: StaticConfig,
    current: OnceLock<Cluster>,
    with_history: OnceLock<Cluster>,
}

impl LazyCluster {
    pub fn new(metadata: Option<Partition>, config: StaticConfig) -> Self {
        let (current, with_history) = Default::default();
        Self {
            metadata,
            config,
            current,
            with_history,
        }
    }

    /// Lets the replica's log ask for its topic's settings when it meets a gap.
    pub fn attach(self: &Arc<Self>, mut replica: Replica) -> Replica {
        let cluster = Arc::clone(self);
        replica.policy_of = Some(Arc::new(move |topic, topic_id, broker_id| {
            cluster
                .with_history()
                .settings(topic, topic_id, broker_id)
                .policy()
        }));
        replica
    }

    pub fn config(&self) -> &StaticConfig {
        &self.config
    }

    pub fn log(&self) -> Option<&Log> {
        Some(self.metadata.as_ref()?.log()?)
    }

    pub fn current(&self) -> &Cluster {
        self.current
            .get_or_init(|| Cluster::load(self.log(), self.config.clone()))
    }

    pub fn with_history(&self) -> &Cluster {
        self.with_history
            .get_or_init(|| Cluster::load_with_history(self.log(), self.config.clone()))
    }
}

impl Replica {
    /// The settings of this folder's topic, even a deleted one, on the broker that held it.
    pub fn settings<'a>(&'a self, cluster: &'a Cluster) -> Settings<'a> {
        cluster.settings(
            &self.name().topic,
            self.topic_id().as_deref(),
            self.broker_id(),
        )
    }

    /// The leader and the replicas of this folder's partition.
    pub fn assignment<'a>(&self, cluster: &'a Cluster) -> Option<&'a Assignment> {
        let topic = cluster.image()?.topics.by_name(&self.name().topic)?;
        topic.partitions.get(&self.name().partition)
    }
}

/// The largest timestamp of the last segment that has one.
pub fn newest_timestamp(log: &Log) -> Option<i64> {
    let mut segments = log.segments().iter().rev();
    segments.find_map(|segment| log.largest_timestamp(segment, drop))
}
