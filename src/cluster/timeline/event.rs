//! One change to the cluster, and the event that a burst of like changes makes.

use serde::Serialize;

use crate::cluster::topics::OffsetAndTimestamp;
use crate::util::text::{self, count};

/// The most topics or items that a message names, unless the event is flagged.
const MOST_NAMED: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    ControllerElected,
    VotersChanged,
    NodeRegistered,
    NodeRestarted,
    NodeUnregistered,
    BrokerStopping,
    BrokerFenced,
    BrokerUnfenced,
    LogDirFailed,
    LeaderChanged,
    LeaderLost,
    UncleanElection,
    IsrShrank,
    IsrExpanded,
    ReassignmentStarted,
    ReassignmentFinished,
    ReassignmentCancelled,
    ReplicaMoved,
    /// These three stand for the others where the state before the record is not known.
    LeaderSet,
    IsrSet,
    ReplicasSet,
    TopicCreated,
    TopicDeleted,
    PartitionAdded,
    SettingChanged,
    AclAdded,
    AclRemoved,
    QuotaChanged,
    CredentialChanged,
    FeatureChanged,
    Migration,
    RecordsLost,
}

impl Kind {
    /// Whether records may have been lost by it.
    fn is_flagged(self) -> bool {
        matches!(
            self,
            Self::UncleanElection | Self::LogDirFailed | Self::RecordsLost
        )
    }
}

/// What one record did.
pub(super) struct Change {
    pub kind: Kind,
    /// It leaves the subject out, so that like changes have the same text.
    pub what: String,
    pub subject: Subject,
    /// The broker or controller that it is about. For an election, the one elected.
    pub node: Option<i32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Subject {
    /// A node, or the whole cluster. Such a change stands alone, and ends all bursts.
    Cluster,
    /// An ACL, a user, or a setting that is no topic's.
    Item { name: String, text: String },
    Topic {
        name: String,
        id: Option<String>,
        partition: Option<i32>,
    },
}

impl Change {
    pub fn new(kind: Kind, what: impl Into<String>) -> Self {
        Self {
            kind,
            what: what.into(),
            subject: Subject::Cluster,
            node: None,
        }
    }

    pub fn of(self, subject: Subject) -> Self {
        Self { subject, ..self }
    }

    /// `name` is the same in all changes of one item, and `text` is what the event says of it.
    pub fn of_item(self, name: impl Into<String>, text: impl Into<String>) -> Self {
        let (name, text) = (name.into(), text.into());
        self.of(Subject::Item { name, text })
    }

    pub fn on_node(self, id: i32) -> Self {
        let node = Some(id);
        Self { node, ..self }
    }
}

#[derive(Debug, Serialize)]
pub struct Event {
    #[serde(flatten)]
    pub first: OffsetAndTimestamp,
    pub last_offset: i64,
    pub last_timestamp: i64,
    pub kind: Kind,
    /// Whether records may have been lost by it.
    pub flagged: bool,
    pub message: String,
    /// How many changes it stands for.
    pub changes: u64,
    pub node: Option<i32>,
    pub topics: Vec<TopicPartitions>,
    pub items: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct TopicPartitions {
    pub topic: String,
    pub topic_id: Option<String>,
    /// Empty for an event of the topic as a whole.
    pub partitions: Vec<i32>,
}

impl Event {
    /// An event that has no subject yet.
    pub(super) fn new(change: &Change, at: OffsetAndTimestamp) -> Self {
        Self {
            first: at,
            last_offset: at.offset,
            last_timestamp: at.timestamp,
            kind: change.kind,
            flagged: change.kind.is_flagged(),
            message: change.what.clone(),
            changes: 0,
            node: change.node,
            topics: Vec::new(),
            items: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, subject: Subject, at: OffsetAndTimestamp) {
        (self.last_offset, self.last_timestamp) = (at.offset, at.timestamp);
        self.changes += 1;
        match subject {
            Subject::Cluster => {}
            Subject::Item { text, .. } => self.items.push(text),
            Subject::Topic {
                name,
                id,
                partition,
            } => self.topics.push(TopicPartitions {
                topic: name,
                topic_id: id,
                partitions: Vec::from_iter(partition),
            }),
        }
    }

    /// Gathers each topic's partitions, and names the subjects in the message.
    pub(super) fn close(&mut self) {
        self.topics.sort_by(|a, b| a.order().cmp(&b.order()));
        self.topics.dedup_by(|later, kept| {
            let is_same = (&later.topic, &later.topic_id) == (&kept.topic, &kept.topic_id);
            if is_same {
                kept.partitions.append(&mut later.partitions);
            }
            is_same
        });
        self.topics.shrink_to_fit();
        if let Some(subjects) = self.subjects() {
            self.message += &format!(": {subjects}");
        }
        if let lasted @ 2000.. = self.last_timestamp.saturating_sub(self.first.timestamp) {
            self.message += &format!(" (over {})", text::duration(lasted));
        }
    }

    fn subjects(&self) -> Option<String> {
        let topics = self.topics.iter().map(TopicPartitions::describe);
        let mut names = Vec::from_iter(topics.chain(self.items.iter().cloned()));
        let all = names.len();
        if self.flagged || all <= MOST_NAMED {
            return (all > 0).then(|| names.join("; "));
        }
        let partitions: usize = self.topics.iter().map(|it| it.partitions.len()).sum();
        if partitions > 0 {
            let (partitions, topics) = (count(partitions, "partition"), count(all, "topic"));
            return Some(format!("{partitions} of {topics}"));
        }
        names.truncate(MOST_NAMED - 1);
        let rest = all - names.len();
        Some(format!("{}; and {rest} more", names.join("; ")))
    }
}

impl TopicPartitions {
    fn order(&self) -> impl Ord {
        (&self.topic, &self.topic_id, &self.partitions)
    }

    /// Such as `orders`, `orders-3` or `orders (0-2, 5)`.
    fn describe(&self) -> String {
        let runs = self
            .partitions
            .chunk_by(|a, b| a.checked_add(1) == Some(*b));
        let runs = runs.map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        match self.partitions[..] {
            [] => self.topic.clone(),
            [only] => format!("{}-{only}", self.topic),
            _ => format!("{} ({})", self.topic, Vec::from_iter(runs).join(", ")),
        }
    }
}

/// Such as `1,2,3`.
pub(super) fn list(ids: &[i32]) -> String {
    Vec::from_iter(ids.iter().map(i32::to_string)).join(",")
}
