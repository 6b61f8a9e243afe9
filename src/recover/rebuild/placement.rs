//! Gives each partition its replicas and its leader.

use std::collections::BTreeMap;

use super::disks::Disk;
use super::findings::Findings;
use super::folder::Folder;
use super::leader::{Election, elect};
use super::topics::Topic;
use crate::cluster::Image;
use crate::log::TopicPartition;

pub(super) struct Placement<'f> {
    /// One for each broker, the preferred leader first.
    pub replicas: Vec<Disk<'f>>,
    /// `None` for a partition that no disk has, which starts empty.
    pub election: Option<Election<'f>>,
}

impl Placement<'_> {
    pub fn leader(&self) -> i32 {
        let elected = self.election.as_ref().map(|it| it.leader.disk);
        elected.unwrap_or(self.replicas[0]).node
    }
}

/// A topic of the new cluster.
pub(super) struct PlacedTopic<'f> {
    pub topic: Topic<'f>,
    pub partitions: BTreeMap<i32, Placement<'f>>,
}

impl<'f> PlacedTopic<'f> {
    /// Places the partitions that have a folder. Topics that differ in `turn` start on different
    /// brokers, which spreads the leaders.
    pub fn new(
        topic: Topic<'f>,
        turn: usize,
        old: Option<&Image>,
        findings: &mut Findings,
    ) -> Self {
        let old = old.and_then(|image| image.topics.by_id(topic.id));
        let mut partitions = BTreeMap::new();
        for (number, mut folders) in topic.by_partition() {
            let mut brokers = Vec::from_iter(folders.iter().map(|it| it.disk.node));
            brokers.sort_unstable();
            brokers.dedup();
            rotate(&mut brokers, turn + number as usize);
            if let Some(assignment) = old.and_then(|it| it.partitions.get(&number)) {
                let place = |id: &i32| assignment.replicas.iter().position(|it| it == id);
                brokers.sort_by_key(|id| place(id).unwrap_or(usize::MAX));
            }
            folders.sort_by_key(|it| brokers.iter().position(|&id| id == it.disk.node));
            let election = elect(
                &TopicPartition::new(&topic.name, number),
                &folders,
                findings,
            );
            let replicas = disks_of(&folders, &election);
            let election = Some(election);
            partitions.insert(number, Placement { replicas, election });
        }
        Self { topic, partitions }
    }

    pub fn elections(&self) -> impl Iterator<Item = &Election<'f>> {
        self.partitions
            .values()
            .filter_map(|it| it.election.as_ref())
    }

    /// One more than the highest partition number.
    pub fn partition_count(&self) -> i32 {
        let last = self.partitions.keys().next_back();
        last.map_or(0, |last| last.saturating_add(1))
    }

    /// The number of replicas that most partitions have, or the higher of two that are as common.
    pub fn replication_factor(&self) -> usize {
        let mut counts = BTreeMap::<usize, usize>::new();
        for placement in self.partitions.values() {
            *counts.entry(placement.replicas.len()).or_default() += 1;
        }
        let commonest = counts.into_iter().max_by_key(|&(_, partitions)| partitions);
        commonest.map_or(0, |(replicas, _)| replicas)
    }

    /// Adds the absent partitions below `count`, empty, as Kafka allows no hole in the numbers.
    pub fn fill(&mut self, count: i32) {
        let disks = self.topic.folders.iter().map(|it| (it.disk.node, it.disk));
        let disks = Vec::from_iter(BTreeMap::from_iter(disks).into_values());
        let factor = self.replication_factor();
        for number in 0..count {
            self.partitions.entry(number).or_insert_with(|| {
                let mut replicas = disks.clone();
                rotate(&mut replicas, number as usize);
                replicas.truncate(factor);
                let election = None;
                Placement { replicas, election }
            });
        }
    }
}

/// Each broker's disk, in the order of `folders`. Brokers that must copy the log come last.
fn disks_of<'f>(folders: &[&'f Folder<'f>], election: &Election<'f>) -> Vec<Disk<'f>> {
    let by_broker = folders.chunk_by(|a, b| a.disk.node == b.disk.node);
    let mut disks = Vec::from_iter(by_broker.map(|own| {
        let kept = election.kept.get(&own[0].disk.node);
        kept.unwrap_or(&own[0]).disk
    }));
    disks.sort_by_key(|disk| !election.kept.contains_key(&disk.node));
    disks
}

fn rotate<T>(items: &mut [T], steps: usize) {
    items.rotate_left(steps % items.len());
}
