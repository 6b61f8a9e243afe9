//! Groups, their members and their committed offsets, from `__consumer_offsets`.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use crate::audit::coordinator;
use crate::cluster::Cluster;
use crate::diagnostic::Diagnostics;
use crate::payload::internal::{CONSUMER_OFFSETS, Coordinator, Message, Struct, with_member_field};
use crate::source::Source;

#[derive(Debug, Default)]
pub struct Group {
    /// The protocol by which members join: `consumer`, `share` or `streams`. `None` for a classic
    /// group, and for one that only ever committed offsets.
    pub kind: Option<&'static str>,
    /// Of a classic group: `consumer`, `connect` and so on.
    pub protocol_type: Option<String>,
    /// A classic group's generation, or another group's epoch.
    pub epoch: Option<i32>,
    /// By member id, as of the last rebalance.
    pub members: BTreeMap<String, Member>,
    /// By topic and partition.
    pub offsets: BTreeMap<(String, i32), CommittedOffset>,
}

#[derive(Debug, Default, Serialize)]
pub struct Member {
    pub member_id: String,
    pub instance_id: Option<String>,
    pub client_id: Option<String>,
    pub host: Option<String>,
    pub subscription: Vec<String>,
    pub assignment: Vec<AssignedPartition>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct AssignedPartition {
    /// The topic's name, or its id if the group stores ids and the name is unknown.
    pub topic: String,
    pub partition: i32,
}

#[derive(Debug)]
pub struct CommittedOffset {
    pub offset: i64,
    pub leader_epoch: Option<i32>,
    pub metadata: String,
    pub timestamp: i64,
    /// Only recent brokers store it.
    pub topic_id: Option<String>,
}

/// Every group that has an epoch or committed offsets, by name.
pub fn load(
    source: &Source,
    cluster: &Cluster,
    diagnostics: &Diagnostics,
) -> BTreeMap<String, Group> {
    // Groups of the new protocols name topics by id.
    let names_here: LazyCell<HashMap<_, _>, _> = LazyCell::new(|| {
        let replicas = source.replicas().iter();
        replicas
            .filter_map(|replica| Some((replica.topic_id()?, &replica.name().topic)))
            .collect()
    });
    let topic_name = |id: &str| {
        let here = || names_here.get(id).map(|&name| name.clone());
        cluster.topic_name(id).or_else(here)
    };
    let mut groups = BTreeMap::new();
    let partitions = source.topic(CONSUMER_OFFSETS).iter();
    for log in partitions.filter_map(|partition| partition.log()) {
        coordinator::load(Coordinator::Group, log, diagnostics, |key, value| {
            apply(&mut groups, key, value, &topic_name);
        });
    }
    groups.retain(|_, group| group.epoch.is_some() || !group.offsets.is_empty());
    groups
}

/// Adds one record to its group. Only the newest record of each key comes here, so a tombstone has
/// nothing to undo: a group that was deleted, or changed its protocol, has one for each old key.
fn apply(
    groups: &mut BTreeMap<String, Group>,
    key: &Message,
    value: Option<&Message>,
    topic_name: &impl Fn(&str) -> Option<String>,
) -> Option<()> {
    let name = key.data.str("group").or_else(|| key.data.str("groupId"))?;
    let partition = || key.data.string("topic").zip(key.data.int("partition"));
    let Some(value) = value.map(|value| &value.data) else {
        // The exception: a committed offset has two forms of key, and a tombstone for the new form
        // deletes both.
        groups.get_mut(name)?.offsets.remove(&partition()?);
        return Some(());
    };
    let group = groups.entry(name.to_owned()).or_default();
    let (kind, record) = match key.kind.split_once("_GROUP_") {
        Some(("CONSUMER", record)) => ("consumer", record),
        Some(("SHARE", record)) => ("share", record),
        Some(("STREAMS", record)) => ("streams", record),
        _ if key.kind == "GROUP_METADATA" => return group.set_classic(value),
        _ => {
            let commit = CommittedOffset::read(value)?;
            return group.offsets.insert(partition()?, commit).map(drop);
        }
    };
    match record {
        "METADATA" => (group.kind, group.epoch) = (Some(kind), value.int("epoch")),
        "MEMBER_METADATA" => {
            let member = group.member(&key.data)?;
            member.instance_id = value.string("instanceId");
            member.client_id = value.string("clientId");
            member.host = value.string("clientHost");
            member.subscription = value.strings("subscribedTopicNames");
        }
        "CURRENT_MEMBER_ASSIGNMENT" => {
            let name_or_id = |id: String| topic_name(&id).unwrap_or(id);
            let name = |topic: &Struct| topic.uuid("topicId").map(name_or_id);
            group.member(&key.data)?.assignment = assignment(value, name);
        }
        _ => {}
    }
    Some(())
}

impl Group {
    fn set_classic(&mut self, data: &Struct) -> Option<()> {
        self.kind = None;
        self.protocol_type = data.string("protocolType").filter(|name| !name.is_empty());
        self.epoch = data.int("generation");
        // Connect and others store formats of their own in the members' fields.
        let has_consumers = self.protocol_type.as_deref() == Some("consumer");
        for data in data.structs("members") {
            let member = self.member(data)?;
            member.instance_id = data.string("groupInstanceId");
            member.client_id = data.string("clientId");
            member.host = data.string("clientHost");
            if has_consumers {
                let topics = with_member_field(data, "subscription", |data| data.strings("topics"));
                let assigned = with_member_field(data, "assignment", |data| {
                    assignment(data, |topic| topic.string("topic"))
                });
                member.subscription = topics.unwrap_or_default();
                member.assignment = assigned.unwrap_or_default();
            }
        }
        Some(())
    }

    fn member(&mut self, data: &Struct) -> Option<&mut Member> {
        let member_id = data.string("memberId")?;
        Some(self.members.entry(member_id.clone()).or_insert(Member {
            member_id,
            ..Member::default()
        }))
    }
}

fn assignment(data: &Struct, name: impl Fn(&Struct) -> Option<String>) -> Vec<AssignedPartition> {
    let mut assignment = Vec::new();
    for entry in data.structs("assignedPartitions") {
        let Some(topic) = name(entry) else { continue };
        for partition in entry.ints("partitions").unwrap_or_default() {
            let topic = topic.clone();
            assignment.push(AssignedPartition { topic, partition });
        }
    }
    assignment.sort();
    assignment
}

impl CommittedOffset {
    fn read(data: &Struct) -> Option<Self> {
        Some(Self {
            offset: data.int("offset")?,
            leader_epoch: data.int("leaderEpoch").filter(|&epoch| epoch >= 0),
            metadata: data.string("metadata").unwrap_or_default(),
            timestamp: data.int("commitTimestamp")?,
            topic_id: data.uuid("topicId"),
        })
    }
}
