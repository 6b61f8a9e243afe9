//! On which brokers a salvaged partition belongs.

use serde::Serialize;

use super::job::Job;
use crate::cluster::Cluster;
use crate::log::ALL_OFFSETS;
use crate::source::Replica;

/// For a partition of which some replica is damaged.
#[derive(Debug, Serialize)]
pub struct Placement {
    pub topic: String,
    pub partition: i32,
    /// The folders that the copy is to replace.
    pub replace: Vec<Place>,
    /// Damaged replicas that hold offsets beyond the copy, or another history. Each needs its own.
    pub salvage_apart: Vec<Place>,
    /// The brokers that were not given, and that may hold what the copy lacks.
    pub unseen_brokers: Vec<i32>,
}

#[derive(Debug, Serialize)]
pub struct Place {
    pub broker: Option<i32>,
    pub path: String,
    /// Whether it is the folder that was salvaged.
    #[serde(skip)]
    pub is_source: bool,
}

impl Place {
    fn of(replica: &Replica, job: &Job<'_>) -> Self {
        Self {
            broker: replica.broker_id(),
            path: replica.path().display().to_string(),
            is_source: std::ptr::eq(replica, job.replica),
        }
    }
}

impl Placement {
    /// Reads the other replicas through. `None` if no replica is damaged.
    pub(super) fn of(
        job: &Job<'_>,
        cluster: &Cluster,
        is_damaged: bool,
        has_gaps: bool,
    ) -> Option<Self> {
        let has_lost = |other: &&Replica| {
            other
                .try_log()
                .is_ok_and(|log| log.has_lost_any(ALL_OFFSETS))
        };
        let fits = |other: &&Replica| {
            let ends_within = other
                .try_log()
                .is_ok_and(|log| log.log_end_offset() <= job.end_offset());
            ends_within && job.replica.shares_history_with(other)
        };
        let (fitting, apart): (Vec<_>, Vec<_>) =
            job.others.iter().copied().filter(has_lost).partition(fits);
        let is_given = |&broker: &i32| {
            job.others
                .iter()
                .chain([&job.replica])
                .any(|it| it.broker_id() == Some(broker))
        };
        let assigned = job
            .replica
            .assignment(cluster)
            .filter(|_| has_gaps)
            .map(|it| it.replicas.clone());
        let own = is_damaged.then_some(job.replica);
        let place = |replica| Place::of(replica, job);
        let placement = Self {
            topic: job.name.topic.clone(),
            partition: job.name.partition,
            replace: own.into_iter().chain(fitting).map(place).collect(),
            salvage_apart: apart.into_iter().map(place).collect(),
            unseen_brokers: assigned
                .into_iter()
                .flatten()
                .filter(|broker| !is_given(broker))
                .collect(),
        };
        (!placement.replace.is_empty() || !placement.salvage_apart.is_empty()).then_some(placement)
    }
}
