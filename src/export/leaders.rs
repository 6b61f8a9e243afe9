//! `--leaders-only`: which partitions are this broker's to export.

use std::collections::BTreeMap;

use crate::cluster::{Cluster, NO_LEADER, broker_of};
use crate::dir::Partition;

/// Keeps the partitions that no other broker leads, and counts the rest for each leader.
///
/// One without a leader is kept: a clean shutdown leaves every partition so, in the end.
pub fn keep_led(partitions: &mut Vec<&Partition>, cluster: &Cluster) -> BTreeMap<i32, usize> {
    let mut left = BTreeMap::new();
    partitions.retain(|partition| {
        let replicas = partition.replicas();
        let leader = cluster
            .assignment(&replicas[0])
            .map_or(NO_LEADER, |found| found.leader);
        let is_here = |replica| broker_of(replica).is_none_or(|broker| broker == leader);
        let is_ours = leader == NO_LEADER || replicas.iter().map(|replica| &**replica).any(is_here);
        if !is_ours {
            *left.entry(leader).or_default() += 1;
        }
        is_ours
    });
    left
}
