//! Lists and describes groups. Those on the disk start with no members, as theirs are gone.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::consumer_group_describe_response::{
    self as new, Assignment, TopicPartitions,
};
use kafka_protocol::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, DescribeGroupsRequest,
    DescribeGroupsResponse, GroupId, ListGroupsRequest, ListGroupsResponse,
};
use kafka_protocol::protocol::StrBytes;

use super::{Call, distinct, string};
use crate::audit::groups::Group as StoredGroup;
use crate::serve::data::Topics;
use crate::serve::groups::{Membership, classic, consumer};

const NOT_FOUND: Option<StrBytes> = Some(StrBytes::from_static_str(
    "There is no such group of this type.",
));

/// A group that no member has joined here is of the type that it has on the disk.
fn without_members(stored: Option<&StoredGroup>) -> Membership {
    match stored {
        Some(group) if group.kind.is_some() => Membership::Consumer(consumer::Group::default()),
        _ => {
            let protocol_type = stored.and_then(|group| group.protocol_type.clone());
            Membership::Classic(classic::Group::new(protocol_type.unwrap_or_default()))
        }
    }
}

/// Looks at a group, unless it is neither in memory nor on the disk.
fn inspect<T>(call: &Call<'_>, name: &str, look: impl Fn(&Membership) -> T) -> Option<T> {
    let stored = call.broker.data.stored_groups();
    let stored = stored.get(name);
    let in_memory = call
        .broker
        .groups
        .inspect(name, |membership| membership.map(&look));
    let is_known = in_memory.is_some() || stored.is_some();
    in_memory
        .flatten()
        .or_else(|| is_known.then(|| look(&without_members(stored))))
}

pub fn list(call: &Call<'_>, request: ListGroupsRequest) -> ListGroupsResponse {
    let stored = call.broker.data.stored_groups();
    let names = stored.keys().cloned().chain(call.broker.groups.names());
    let listed = names.filter_map(|name| {
        let group = inspect(call, &name, |membership| {
            let (group_type, protocol_type, state) = match membership {
                Membership::Classic(group) => ("classic", &*group.protocol_type, group.state()),
                Membership::Consumer(group) => ("consumer", "consumer", group.state()),
            };
            ListedGroup::default()
                .with_group_id(string(&name))
                .with_group_type(string(group_type))
                .with_protocol_type(string(protocol_type))
                .with_group_state(string(state))
        });
        group.map(|group| (name, group))
    });
    let passes = |filter: &[StrBytes], value: &str| {
        filter.is_empty()
            || filter
                .iter()
                .any(|wanted| wanted.eq_ignore_ascii_case(value))
    };
    let groups = BTreeMap::from_iter(listed).into_values().filter(|group| {
        passes(&request.states_filter, &group.group_state)
            && passes(&request.types_filter, &group.group_type)
    });
    ListGroupsResponse::default().with_groups(groups.collect())
}

pub fn describe_classic(call: &Call<'_>, request: DescribeGroupsRequest) -> DescribeGroupsResponse {
    let groups = distinct(request.groups, GroupId::clone).map(|name| {
        let described = inspect(call, &name, |membership| match membership {
            Membership::Classic(group) => Some(classic_group(group)),
            Membership::Consumer(_) => None,
        });
        let dead = DescribedGroup::default().with_group_state(string("Dead"));
        let dead = match call.version {
            6.. => dead
                .with_error_code(ResponseError::GroupIdNotFound.code())
                .with_error_message(NOT_FOUND),
            _ => dead,
        };
        described.flatten().unwrap_or(dead).with_group_id(name)
    });
    DescribeGroupsResponse::default().with_groups(groups.collect())
}

fn classic_group(group: &classic::Group) -> DescribedGroup {
    let members = group.members.iter().map(|(id, member)| {
        DescribedGroupMember::default()
            .with_member_id(string(id))
            .with_group_instance_id(member.client.instance_id.as_deref().map(string))
            .with_client_id(string(&member.client.id))
            .with_client_host(string(&member.client.host))
            .with_member_metadata(member.metadata(&group.protocol).unwrap_or_default())
            .with_member_assignment(member.assignment.clone())
    });
    DescribedGroup::default()
        .with_group_state(string(group.state()))
        .with_protocol_type(string(&group.protocol_type))
        .with_protocol_data(string(&group.protocol))
        .with_members(members.collect())
}

pub fn describe_consumer(
    call: &Call<'_>,
    request: ConsumerGroupDescribeRequest,
) -> ConsumerGroupDescribeResponse {
    let topics = call.broker.data.topics();
    let groups = distinct(request.group_ids, GroupId::clone).map(|name| {
        let described = inspect(call, &name, |membership| match membership {
            Membership::Consumer(group) => Some(consumer_group(group, &topics)),
            Membership::Classic(_) => None,
        });
        // A client that gets this error asks again with DescribeGroups.
        let unknown = new::DescribedGroup::default()
            .with_error_code(ResponseError::GroupIdNotFound.code())
            .with_error_message(NOT_FOUND);
        described.flatten().unwrap_or(unknown).with_group_id(name)
    });
    ConsumerGroupDescribeResponse::default().with_groups(groups.collect())
}

fn consumer_group(group: &consumer::Group, topics: &Topics) -> new::DescribedGroup {
    /// The `member_type` of a member that speaks the new protocol.
    const CONSUMER: i8 = 1;
    let assignment = |partitions| {
        let named = consumer::by_topic(partitions)
            .into_iter()
            .filter_map(|(id, partitions)| {
                let topic = TopicPartitions::default()
                    .with_topic_id(id)
                    .with_partitions(partitions);
                Some(topic.with_topic_name(string(&topics.by_id(id)?.name)))
            });
        Assignment::default().with_topic_partitions(named.collect())
    };
    let members = group.members.iter().map(|(id, member)| {
        new::Member::default()
            .with_member_id(string(id))
            .with_member_type(CONSUMER)
            .with_member_epoch(member.epoch)
            .with_instance_id(member.client.instance_id.as_deref().map(string))
            .with_client_id(string(&member.client.id))
            .with_client_host(string(&member.client.host))
            .with_subscribed_topic_names(
                member
                    .subscription
                    .names
                    .iter()
                    .map(|name| string(name))
                    .collect(),
            )
            .with_subscribed_topic_regex(member.subscription.pattern().map(string))
            .with_assignment(assignment(&member.assigned))
            .with_target_assignment(assignment(&member.target))
    });
    new::DescribedGroup::default()
        .with_group_state(string(group.state()))
        .with_group_epoch(group.epoch)
        .with_assignment_epoch(group.epoch)
        .with_assignor_name(string(group.assignor.into()))
        .with_members(members.collect())
}
