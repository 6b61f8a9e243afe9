//! Finds the cluster's metadata in a source, and looks replicas up in it.

use super::{METADATA_TOPIC, Replica, Source};
use crate::cluster::{Assignment, Cluster, Settings, StaticConfig};
use crate::log::Log;
use crate::payload::internal::{CONSUMER_OFFSETS, TRANSACTION_STATE};

impl Source {
    /// `None` in a ZooKeeper cluster, and where the log is on another disk.
    pub fn metadata_log(&self) -> Option<&Log> {
        Some(self.partition(METADATA_TOPIC, 0)?.log()?)
    }

    /// See [`Cluster::load`].
    pub fn load_cluster(&self, config: StaticConfig) -> Cluster {
        Cluster::load(self.metadata_log(), config)
    }

    /// See [`Cluster::load_with_history`].
    pub fn load_cluster_with_history(&self, config: StaticConfig) -> Cluster {
        Cluster::load_with_history(self.metadata_log(), config)
    }

    /// When the copy was made, at the earliest: the newest time that a broker's clock left in it.
    /// File times do not survive `cp`, and producers choose their own timestamps.
    pub fn copy_time(&self, cluster: &Cluster) -> Option<i64> {
        [CONSUMER_OFFSETS, TRANSACTION_STATE]
            .into_iter()
            .flat_map(|topic| self.topic(topic))
            .filter_map(|partition| newest_timestamp(partition.log()?))
            .chain(cluster.last_timestamp())
            .max()
    }
}

impl Replica {
    /// The id of the broker whose disk this folder is from.
    pub fn broker_id(&self) -> Option<i32> {
        self.log_dir().meta()?.node_id
    }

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
    segments.find_map(|segment| log.time_range(segment).newest)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::log::ReadOptions;
    use crate::source::Warnings;

    #[test]
    fn a_replica_is_assigned_to_the_directory_that_holds_it() {
        let warnings = Warnings::new(|_| {});
        let source = Source::open(&["testdata/broker"], ReadOptions::default(), warnings).unwrap();
        let cluster = source.load_cluster(StaticConfig::default());
        let replica = source.partition("orders", 0).unwrap().replica();
        let (topic_id, broker) = (replica.topic_id().unwrap(), replica.broker_id().unwrap());
        let here = replica.log_dir().meta().unwrap().directory_id.as_deref();
        assert_eq!(
            cluster.directory_id(&topic_id, 0, broker),
            Some(here.unwrap())
        );
        assert_eq!(cluster.directory_id(&topic_id, 0, broker + 1), None);
    }
}
