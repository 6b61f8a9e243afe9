//! The topics of a metadata image, deleted ones included.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::config::{Config, lists_compact, set};
use crate::payload::internal::Struct;

pub const NO_LEADER: i32 = -1;

/// A record's place in the metadata log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct OffsetAndTimestamp {
    pub offset: i64,
    pub timestamp: i64,
}

#[derive(Debug, Default)]
pub struct Topic {
    pub name: String,
    pub id: String,
    pub partitions: BTreeMap<i32, Assignment>,
    /// The topic's overrides of the broker's settings, secrets included.
    pub config: Config,
    /// `None` if the topic is older than the part of the log that was read.
    pub created: Option<OffsetAndTimestamp>,
    pub deleted: Option<OffsetAndTimestamp>,
    /// Changes to the overrides since the topic was created, oldest first.
    pub config_changes: Vec<ConfigChange>,
    /// Whether a `cleanup.policy` override was ever seen to include compaction.
    pub has_been_compact: bool,
}

impl Topic {
    fn configure(&mut self, name: &str, new: Option<String>, at: Option<OffsetAndTimestamp>) {
        self.has_been_compact |=
            name == "cleanup.policy" && new.as_deref().is_some_and(lists_compact);
        let old = self.config.get(name).cloned();
        set(&mut self.config, name, new.clone());
        // The overrides that a topic is created with come before its partitions, and are no change.
        if let Some(at) = at.filter(|_| !self.partitions.is_empty() && old != new) {
            self.config_changes.push(ConfigChange {
                at,
                name: name.to_owned(),
                old,
                new,
            });
        }
    }
}

#[derive(Debug)]
pub struct ConfigChange {
    pub at: OffsetAndTimestamp,
    pub name: String,
    /// `None` where there was, or is, no override.
    pub old: Option<String>,
    pub new: Option<String>,
}

/// One partition's leader and replicas, by broker id.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Assignment {
    pub partition: i32,
    pub leader: i32,
    /// The leader, or else the broker that led last: a stopped cluster has no leaders.
    pub last_leader: Option<i32>,
    pub leader_epoch: i32,
    pub replicas: Vec<i32>,
    pub isr: Vec<i32>,
    pub adding_replicas: Vec<i32>,
    pub removing_replicas: Vec<i32>,
    /// Out of the ISR, yet known to hold every committed record.
    pub eligible_leader_replicas: Vec<i32>,
    /// The id of each replica's log directory, in the order of `replicas`.
    #[serde(skip)]
    directories: Vec<String>,
}

impl Assignment {
    /// Whether this broker's replica holds all that was committed.
    pub fn is_complete_on(&self, broker: i32) -> bool {
        self.replicas == [broker]
            || self.isr.contains(&broker)
            || self.eligible_leader_replicas.contains(&broker)
    }

    /// Applies a `PartitionChangeRecord`.
    pub(super) fn change(&mut self, data: &Struct) {
        set_replica_lists(self, data);
        // Naming the leader starts a new epoch, even if it is the same broker.
        if let Some(leader @ NO_LEADER..) = data.int("leader") {
            self.leader = leader;
            if leader != NO_LEADER {
                self.last_leader = Some(leader);
            }
            self.leader_epoch = self.leader_epoch.saturating_add(1);
        }
    }

    pub(super) fn directory_id(&self, broker: i32) -> Option<&str> {
        let index = self.replicas.iter().position(|&id| id == broker)?;
        Some(self.directories.get(index)?)
    }
}

#[derive(Debug, Default)]
pub struct Topics {
    by_id: HashMap<String, Topic>,
    /// The ids of the topics that are not deleted, by name.
    live: BTreeMap<String, String>,
    /// Overrides for names that no topic has. Kafka keeps overrides by name, and early controllers
    /// wrote them ahead of the topic, even of one that they then failed to create.
    awaiting_topic: HashMap<String, Config>,
}

impl Topics {
    /// The topic that has this name now.
    pub fn by_name(&self, name: &str) -> Option<&Topic> {
        self.by_id.get(self.live.get(name)?)
    }

    /// Finds deleted topics too.
    pub fn by_id(&self, id: &str) -> Option<&Topic> {
        self.by_id.get(id)
    }

    /// In order of name.
    pub fn live(&self) -> impl Iterator<Item = &Topic> {
        self.live.values().filter_map(|id| self.by_id.get(id))
    }

    /// In order of deletion.
    pub fn deleted(&self) -> Vec<&Topic> {
        let mut topics = Vec::from_iter(self.by_id.values());
        topics.retain(|topic| topic.deleted.is_some());
        topics.sort_by_key(|topic| topic.deleted.map(|at| at.offset));
        topics
    }

    pub(super) fn create(&mut self, data: &Struct, at: Option<OffsetAndTimestamp>) -> Option<()> {
        let (name, id) = (data.string("name")?, data.uuid("topicId")?);
        self.live.insert(name.clone(), id.clone());
        let overrides = self.awaiting_topic.remove(&name).unwrap_or_default();
        // A migration from ZooKeeper that was restarted names its topics twice.
        let topic = self.by_id.entry(id.clone()).or_insert(Topic {
            name,
            id,
            created: at,
            ..Topic::default()
        });
        topic.deleted = None;
        for (name, value) in overrides {
            topic.configure(&name, Some(value), at);
        }
        Some(())
    }

    pub(super) fn remove(&mut self, data: &Struct, at: Option<OffsetAndTimestamp>) -> Option<()> {
        let topic = self.by_id.get_mut(&data.uuid("topicId")?)?;
        topic.deleted = at;
        if self.live.get(&topic.name) == Some(&topic.id) {
            self.live.remove(&topic.name);
        }
        Some(())
    }

    pub(super) fn configure(
        &mut self,
        topic: &str,
        name: &str,
        new: Option<String>,
        at: Option<OffsetAndTimestamp>,
    ) -> Option<()> {
        match self.live.get(topic) {
            Some(id) => self.by_id.get_mut(id)?.configure(name, new, at),
            None => set(
                self.awaiting_topic.entry(topic.into()).or_default(),
                name,
                new,
            ),
        }
        Some(())
    }

    pub(super) fn set_partition(&mut self, data: &Struct) -> Option<()> {
        let mut assignment = Assignment {
            partition: data.int("partitionId")?,
            leader: data.int("leader")?,
            leader_epoch: data.int("leaderEpoch")?,
            ..Assignment::default()
        };
        set_replica_lists(&mut assignment, data);
        // The last leader stays in the ISR, or is remembered in `lastKnownElr` if the ISR is empty.
        let remembered = data.ints("lastKnownElr").unwrap_or_default();
        assignment.last_leader = match (assignment.leader, &assignment.isr[..], &remembered[..]) {
            (leader @ 0.., ..) | (_, &[leader], _) | (.., &[leader]) => Some(leader),
            _ => None,
        };
        let topic = self.by_id.get_mut(&data.uuid("topicId")?)?;
        topic.partitions.insert(assignment.partition, assignment);
        Some(())
    }

    pub(super) fn change_partition(&mut self, data: &Struct) -> Option<()> {
        let topic = self.by_id.get_mut(&data.uuid("topicId")?)?;
        let assignment = topic.partitions.get_mut(&data.int("partitionId")?)?;
        assignment.change(data);
        Some(())
    }

    /// An empty name stands for all topics.
    pub(super) fn clear_eligible_leaders(&mut self, name: &str) {
        let topics = self.by_id.values_mut();
        let topics = topics.filter(|topic| name.is_empty() || topic.name == name);
        for assignment in topics.flat_map(|topic| topic.partitions.values_mut()) {
            assignment.eligible_leader_replicas.clear();
        }
    }

    pub(super) fn inherit_history(&mut self, earlier: Self) {
        for (id, mut before) in earlier.by_id {
            if let Some(topic) = self.by_id.get_mut(&id) {
                topic.created = before.created.or(topic.created);
                topic.has_been_compact |= before.has_been_compact;
                before.config_changes.append(&mut topic.config_changes);
                topic.config_changes = before.config_changes;
            } else if before.deleted.is_some() {
                self.by_id.insert(id, before);
            }
        }
    }
}

/// Replaces the lists that the record has. A `PartitionChangeRecord` omits those that stay the same.
fn set_replica_lists(assignment: &mut Assignment, data: &Struct) {
    let eligible = &mut assignment.eligible_leader_replicas;
    for (field, list) in [
        ("replicas", &mut assignment.replicas),
        ("isr", &mut assignment.isr),
        ("addingReplicas", &mut assignment.adding_replicas),
        ("removingReplicas", &mut assignment.removing_replicas),
        ("eligibleLeaderReplicas", eligible),
    ] {
        if let Some(brokers) = data.ints(field) {
            *list = brokers;
        }
    }
    if let Some(directories) = data.uuids("directories") {
        assignment.directories = directories;
    }
}
