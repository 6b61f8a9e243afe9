//! What the group and transaction coordinators have stored about the rest of the cluster.

use std::collections::{BTreeMap, BTreeSet};

use super::ceilings::Ceilings;
use super::findings::Findings;
use super::folder::Folder;
use super::placement::PlacedTopic;
use crate::audit::coordinator;
use crate::diagnostic::{Code, Diagnostics};
use crate::payload::internal::{CONSUMER_OFFSETS, Coordinator, Message, TRANSACTION_STATE};

/// Enough ids from one partition to rule out every wrong partition count.
const IDS_SAMPLED: usize = 32;
/// No count is tried that lies further than this above the partitions at hand.
const MOST_PARTITIONS_ABSENT: i32 = 1000;
const DEFAULT_PARTITIONS: i32 = 50;

#[derive(Default)]
pub(super) struct Coordinators {
    pub ceilings: Ceilings,
    /// The highest partition of each topic that has a committed offset or is in a transaction, by
    /// the topic's name and, where that was stored, its id.
    pub last_partitions: BTreeMap<(String, Option<String>), i32>,
    /// For each coordinator's topic and partition, the hashes of some of the ids stored there.
    hashes: BTreeMap<String, BTreeMap<i32, BTreeSet<i32>>>,
}

impl Coordinators {
    /// Reads the leaders of the coordinators' topics.
    pub fn read(topics: &[PlacedTopic<'_>], findings: &mut Findings) -> Self {
        let mut all = Self::default();
        for placed in topics {
            let topic = placed.topic.name.as_str();
            let coordinator = match topic {
                CONSUMER_OFFSETS => Coordinator::Group,
                TRANSACTION_STATE => Coordinator::Transaction,
                _ => continue,
            };
            for election in placed.elections() {
                all.read_partition(coordinator, topic, election.leader, findings);
            }
        }
        all
    }

    fn read_partition(
        &mut self,
        coordinator: Coordinator,
        topic: &str,
        leader: &Folder<'_>,
        findings: &mut Findings,
    ) {
        let (diagnostics, mut ceilings) = (Diagnostics::default(), Ceilings::default());
        let mut hashes = BTreeSet::new();
        coordinator::load(coordinator, leader.log, &diagnostics, |key, value| {
            let names = ["group", "groupId", "transactionalId"];
            let id = names.into_iter().find_map(|name| key.data.str(name));
            hashes.extend(id.filter(|_| hashes.len() < IDS_SAMPLED).map(kafka_hash));
            if let Some(value) = value {
                self.see(key, value, &mut ceilings);
            }
        });
        let partitions = self.hashes.entry(topic.to_owned()).or_default();
        partitions.insert(leader.partition(), hashes);
        findings
            .list
            .extend(ceilings.warning(leader.replica.path()));
        self.ceilings.merge(ceilings);
        // The survey has reported the gaps already.
        let diagnostics = diagnostics.all().into_iter();
        findings
            .list
            .extend(diagnostics.filter(|it| it.code == Code::SkippedRecords));
    }

    fn see(&mut self, key: &Message, value: &Message, ceilings: &mut Ceilings) {
        let data = &value.data;
        ceilings.see_epoch(data.int("leaderEpoch").unwrap_or(0));
        for field in ["producerId", "previousProducerId", "nextProducerId"] {
            ceilings.see_producer(data.int(field).unwrap_or(0));
        }
        let mut mention = |topic: Option<String>, id, partition: Option<i32>| {
            if let Some((topic, partition)) = topic.zip(partition) {
                let last = self.last_partitions.entry((topic, id)).or_default();
                *last = partition.max(*last);
            }
        };
        mention(
            key.data.string("topic"),
            data.uuid("topicId"),
            key.data.int("partition"),
        );
        for part in data.structs("transactionPartitions") {
            let partitions = part.ints("partitionIds").unwrap_or_default();
            mention(part.string("topic"), None, partitions.into_iter().max());
        }
    }

    /// The partition count, from `at_least` up, under which Kafka looks for each group or
    /// transactional id where it is stored. Under any other it would not find them.
    pub fn partition_count(&self, topic: &str, at_least: i32) -> Option<i32> {
        let stored = self.hashes.get(topic)?;
        let fits = |&count: &i32| {
            let mut partitions = stored.iter();
            count >= at_least
                && partitions.all(|(&partition, ids)| ids.iter().all(|id| id % count == partition))
        };
        let higher = at_least..at_least.saturating_add(MOST_PARTITIONS_ABSENT);
        [at_least, DEFAULT_PARTITIONS]
            .into_iter()
            .chain(higher)
            .find(fits)
    }
}

/// Kafka's `Utils.abs` of Java's `String.hashCode`.
fn kafka_hash(id: &str) -> i32 {
    let step = |hash: i32, unit: u16| hash.wrapping_mul(31).wrapping_add(unit.into());
    id.encode_utf16().fold(0, step).checked_abs().unwrap_or(0)
}
