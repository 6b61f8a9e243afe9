//! `--leaders-only`: which partitions are this broker's to export.

use std::collections::BTreeMap;

use crate::cluster::Cluster;
use crate::source::Partition;

/// Keeps the partitions that no other broker leads, and counts the rest for each leader.
///
/// A stopped cluster has no leaders, so the last one counts. Where none is known, every broker that
/// holds the partition keeps it.
pub fn keep_led(partitions: &mut Vec<&Partition>, cluster: &Cluster) -> BTreeMap<i32, usize> {
    let mut left = BTreeMap::new();
    partitions.retain(|partition| {
        let replicas = partition.replicas();
        let assignment = replicas[0].assignment(cluster);
        let Some(leader) = assignment.and_then(|assignment| assignment.last_leader) else {
            return true;
        };
        // A tier goes with the brokers that were given for its partition.
        let brokers = replicas
            .iter()
            .filter(|replica| replica.brokers().is_empty());
        let mut brokers = brokers.map(|replica| replica.broker_id());
        let is_ours = brokers.any(|broker| broker.is_none_or(|broker| broker == leader));
        if !is_ours {
            *left.entry(leader).or_default() += 1;
        }
        is_ours
    });
    left
}
