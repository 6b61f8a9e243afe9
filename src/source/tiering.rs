//! Pairs each partition's folder in a remote tier with the brokers' replicas that it continues.

use std::collections::HashMap;
use std::sync::Arc;

use super::metadata::LazyCluster;
use super::partition::Partition;
use super::replica::Replica;
use super::tier::{RemoteLogMetadata, TierFolder};
use crate::diagnostic::Diagnostics;
use crate::log::{LeftoverReason, Store, TierGiven, TopicPartition};
use crate::payload::internal::REMOTE_LOG_METADATA;

/// Adds a replica for each of `tiers`. No other owner may hold the `replicas` yet.
pub(super) fn add_tiers(
    replicas: &mut Vec<Arc<Replica>>,
    tiers: Vec<TierFolder>,
    cluster: &Arc<LazyCluster>,
    store: &Arc<Store>,
    diagnostics: &Diagnostics,
) {
    let mut live: HashMap<TopicPartition, Vec<usize>> = HashMap::new();
    for (index, replica) in replicas.iter_mut().enumerate() {
        if replica.leftover().is_none() && replica.is_whole() && !replica.is_renamed() {
            live.entry(replica.name().clone()).or_default().push(index);
        }
        if let Some(replica) =
            Arc::get_mut(replica).filter(|_| tiers.iter().any(TierFolder::is_managed_by_kafka))
        {
            replica.tier_given = TierGiven::WithoutPartition;
        }
    }
    let of_metadata = live
        .iter()
        .filter(|(name, _)| name.topic == REMOTE_LOG_METADATA);
    let partitions = Vec::from_iter(
        of_metadata.map(|(_, held)| Partition::new(pick(replicas, held), Arc::default())),
    );
    let logs = move || Vec::from_iter(partitions.iter().filter_map(|it| it.log().cloned()));
    let topic_ids = tiers
        .iter()
        .filter_map(|tier| tier.topic_id.clone())
        .collect();
    let metadata = Arc::new(RemoteLogMetadata::new(logs, topic_ids, diagnostics.clone()));
    for mut tier in tiers {
        tier.metadata = Some(Arc::clone(&metadata));
        if is_deleted(&tier, cluster) {
            tier.name.leftover = Some(LeftoverReason::DeletedPartition);
        }
        let tier = Arc::new(tier);
        let mut brokers = live.get(&tier.name.name).cloned().unwrap_or_default();
        brokers.retain(|&index| {
            let ids = tier.topic_id.clone().zip(replicas[index].topic_id());
            tier.name.leftover.is_none() && ids.is_none_or(|(ours, theirs)| ours == theirs)
        });
        // Where two copies of a bucket are given, the first has taken the brokers.
        for &index in &brokers {
            if let Some(broker) = Arc::get_mut(&mut replicas[index]) {
                broker.continue_by(&tier);
            }
        }
        let remote = Replica::of_tier(tier, pick(replicas, &brokers), store, diagnostics);
        replicas.push(Arc::new(cluster.attach(remote)));
    }
}

fn pick(replicas: &[Arc<Replica>], indexes: &[usize]) -> Vec<Arc<Replica>> {
    indexes
        .iter()
        .map(|&index| Arc::clone(&replicas[index]))
        .collect()
}

/// Whether the metadata log has known the tier's topic, and has it no more.
fn is_deleted(tier: &TierFolder, cluster: &LazyCluster) -> bool {
    tier.topic_id.as_deref().is_some_and(|id| {
        cluster.current().topic_id(&tier.name.name.topic) != Some(id)
            && cluster.with_history().topic_name(id).is_some()
    })
}
