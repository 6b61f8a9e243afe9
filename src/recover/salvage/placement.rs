//! On which brokers a salvaged partition belongs.

use serde::Serialize;

use super::job::Job;
use crate::cluster::Cluster;
use crate::log::{Gap, SalvagedGap};
use crate::source::Replica;

/// For a partition of which some replica is damaged.
#[derive(Debug, Serialize)]
pub struct Placement {
    pub topic: String,
    pub partition: i32,
    /// The folders that the copy is to replace.
    pub replace: Vec<Place>,
    /// Damaged replicas that hold records which the copy lacks, or whose cleaner has come further.
    /// Each needs a copy of its own.
    pub salvage_apart: Vec<Place>,
    /// Healthy replicas that hold records which the copy lacks.
    pub holding_more: Vec<Place>,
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
        lost: &[SalvagedGap],
    ) -> Option<Self> {
        let has_lost = |other: &&Replica| {
            let is_in_copy = |gap: &Gap| job.mended.first_batch(gap.offsets.clone()).is_some();
            let counts = |gap: &Gap| gap.is_lost() || (!gap.is_explained() && is_in_copy(gap));
            other.try_log().is_ok_and(|log| log.has_gap(counts))
        };
        let brokers = job.others.iter().copied().filter(|it| !it.is_remote());
        let (damaged, mut healthy): (Vec<_>, Vec<_>) = brokers.partition(has_lost);
        healthy.retain(|other| holds_more(other, job, lost));
        // A broker keeps its cleaner's checkpoint, and would never look for the copy's tombstones below it.
        let first_dirty = |replica: &Replica| {
            replica
                .try_log()
                .ok()
                .and_then(|log| log.checkpoints().first_dirty)
        };
        let fits = |other: &&Replica| {
            !holds_more(other, job, lost) && first_dirty(other) <= first_dirty(job.replica)
        };
        let (fitting, apart): (Vec<_>, Vec<_>) = damaged.into_iter().partition(fits);
        let is_given = |&broker: &i32| {
            job.others
                .iter()
                .chain([&job.replica])
                .any(|it| it.broker_id() == Some(broker))
        };
        let assigned = job
            .replica
            .assignment(cluster)
            .filter(|_| !lost.is_empty())
            .map(|it| it.replicas.clone());
        let own = is_damaged.then_some(job.replica);
        let place = |replica| Place::of(replica, job);
        let placement = Self {
            topic: job.name.topic.clone(),
            partition: job.name.partition,
            replace: own.into_iter().chain(fitting).map(place).collect(),
            salvage_apart: apart.into_iter().map(place).collect(),
            holding_more: healthy.into_iter().map(place).collect(),
            unseen_brokers: assigned
                .into_iter()
                .flatten()
                .filter(|broker| !is_given(broker))
                .collect(),
        };
        (!placement.replace.is_empty() || !placement.salvage_apart.is_empty()).then_some(placement)
    }
}

/// Whether `other` has visible batches before the copy's start, in its gaps, past its end, or on a fork.
fn holds_more(other: &Replica, job: &Job<'_>, lost: &[SalvagedGap]) -> bool {
    let Ok(log) = other.try_log() else {
        return true;
    };
    let ends = [
        log.local_start_offset()..job.log.expected_start_offset(),
        job.end_offset()..i64::MAX,
    ];
    let mut lacking = ends
        .into_iter()
        .chain(lost.iter().map(|gap| gap.offsets.clone()));
    lacking.any(|offsets| log.first_batch(offsets).is_some())
        || !job.replica.shares_history_with(other)
}
