//! Joining and leaving groups, by the classic protocol and by the new one.

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::consumer_group_heartbeat_response::{Assignment, TopicPartitions};
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::leave_group_response::MemberResponse;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;

use super::writes::refuse;
use super::{Call, code, string};
use crate::serve::groups::{Client, Identity, classic, consumer, describe_limits};

/// The `key_type` of a group. The others are for transactions and share groups.
const GROUP: i8 = 0;
const HEARTBEAT_INTERVAL_MS: i32 = 500;

pub fn find_coordinator(
    call: &Call<'_>,
    request: FindCoordinatorRequest,
) -> FindCoordinatorResponse {
    let found = match request.key_type {
        GROUP => Coordinator::default()
            .with_node_id(BrokerId(call.broker.node_id))
            .with_host(string(&call.address.host))
            .with_port(call.address.port.into()),
        _ => Coordinator::default()
            .with_node_id(BrokerId(-1))
            .with_port(-1)
            .with_error_code(refuse(
                call,
                ResponseError::TransactionalIdAuthorizationFailed,
            )),
    };
    let response = FindCoordinatorResponse::default();
    if call.version < 4 {
        return response
            .with_error_code(found.error_code)
            .with_node_id(found.node_id)
            .with_host(found.host)
            .with_port(found.port);
    }
    let keys = request.coordinator_keys.into_iter();
    response.with_coordinators(keys.map(|key| found.clone().with_key(key)).collect())
}

pub fn join(call: &Call<'_>, request: JoinGroupRequest) -> JoinGroupResponse {
    let protocols = request.protocols.iter();
    let join = classic::Join {
        member_id: &request.member_id,
        client: client(call, request.group_instance_id.as_ref()),
        protocol_type: &request.protocol_type,
        // A slice would keep the whole request in memory.
        protocols: protocols
            .map(|it| (it.name.to_string(), Bytes::copy_from_slice(&it.metadata)))
            .collect(),
        session_timeout: duration(request.session_timeout_ms),
        rebalance_timeout: duration(match call.version {
            0 => request.session_timeout_ms,
            _ => request.rebalance_timeout_ms,
        }),
    };
    let joined = match logged(call, call.broker.groups.join(&request.group_id, join)) {
        Ok(joined) => joined,
        Err(error) => {
            let response = JoinGroupResponse::default().with_error_code(error.code());
            return response.with_member_id(request.member_id);
        }
    };
    let members = joined
        .members
        .into_iter()
        .map(|(member_id, instance_id, metadata)| {
            JoinGroupResponseMember::default()
                .with_member_id(member_id.into())
                .with_group_instance_id(instance_id.map(StrBytes::from))
                .with_metadata(metadata)
        });
    JoinGroupResponse::default()
        .with_generation_id(joined.generation)
        .with_protocol_type(Some(request.protocol_type))
        .with_protocol_name(Some(joined.protocol.into()))
        .with_leader(joined.leader.into())
        .with_member_id(joined.member_id.into())
        .with_members(members.collect())
}

pub fn sync(call: &Call<'_>, request: SyncGroupRequest) -> SyncGroupResponse {
    let who = identity(&request.member_id, &request.group_instance_id);
    let assignments = request
        .assignments
        .iter()
        .map(|it| (it.member_id.as_str(), &it.assignment[..]));
    let groups = &call.broker.groups;
    let assignment = groups.sync(
        &request.group_id,
        who,
        request.generation_id,
        &Vec::from_iter(assignments),
    );
    SyncGroupResponse::default()
        .with_error_code(code(&assignment))
        .with_protocol_type(request.protocol_type)
        .with_protocol_name(request.protocol_name)
        .with_assignment(assignment.unwrap_or_default())
}

pub fn heartbeat(call: &Call<'_>, request: HeartbeatRequest) -> HeartbeatResponse {
    let who = identity(&request.member_id, &request.group_instance_id);
    let outcome = call
        .broker
        .groups
        .heartbeat(&request.group_id, who, request.generation_id);
    HeartbeatResponse::default().with_error_code(code(&outcome))
}

pub fn leave(call: &Call<'_>, request: LeaveGroupRequest) -> LeaveGroupResponse {
    let leave = |who| code(&call.broker.groups.leave(&request.group_id, who));
    if call.version < 3 {
        return LeaveGroupResponse::default()
            .with_error_code(leave(identity(&request.member_id, &None)));
    }
    let members = request.members.iter().map(|member| {
        MemberResponse::default()
            .with_error_code(leave(identity(
                &member.member_id,
                &member.group_instance_id,
            )))
            .with_member_id(member.member_id.clone())
            .with_group_instance_id(member.group_instance_id.clone())
    });
    LeaveGroupResponse::default().with_members(members.collect())
}

pub fn consumer_heartbeat(
    call: &Call<'_>,
    request: ConsumerGroupHeartbeatRequest,
) -> ConsumerGroupHeartbeatResponse {
    let owned = request.topic_partitions.as_ref().map(|topics| {
        let topics = topics.iter();
        topics
            .flat_map(|it| it.partitions.iter().map(|&index| (it.topic_id, index)))
            .collect()
    });
    let names = request.subscribed_topic_names.as_ref();
    let heartbeat = consumer::Heartbeat {
        member_id: &request.member_id,
        epoch: request.member_epoch,
        client: client(call, request.instance_id.as_ref()),
        rebalance_timeout: (request.rebalance_timeout_ms >= 0)
            .then(|| duration(request.rebalance_timeout_ms)),
        topic_names: names.map(|names| names.iter().map(|name| name.to_string()).collect()),
        topic_regex: request.subscribed_topic_regex.as_deref(),
        assignor: request.server_assignor.as_deref(),
        owned,
    };
    let topics = call.broker.data.topics();
    let topics = topics.iter().map(|topic| consumer::Subscribable {
        name: &topic.name,
        id: topic.id,
        partition_count: topic.partition_count,
    });
    let outcome = call.broker.groups.consumer_heartbeat(
        &request.group_id,
        heartbeat,
        &Vec::from_iter(topics),
    );
    let response = ConsumerGroupHeartbeatResponse::default();
    let state = match logged(call, outcome) {
        Ok(state) => state,
        Err(error) => return response.with_error_code(error.code()),
    };
    let assignment = state.assignment.map(|partitions| {
        let topics = consumer::by_topic(&partitions).into_iter();
        let topics = topics.map(|(id, partitions)| {
            TopicPartitions::default()
                .with_topic_id(id)
                .with_partitions(partitions)
        });
        Assignment::default().with_topic_partitions(topics.collect())
    });
    response
        .with_member_id(Some(state.member_id.into()))
        .with_member_epoch(state.epoch)
        .with_heartbeat_interval_ms(HEARTBEAT_INTERVAL_MS)
        .with_assignment(assignment)
}

pub fn identity<'a>(member_id: &'a StrBytes, instance_id: &'a Option<StrBytes>) -> Identity<'a> {
    let instance_id = instance_id.as_deref();
    Identity {
        member_id,
        instance_id,
    }
}

/// Logs the error by which the coordinator says that it is full, since the client's message misleads.
pub fn logged<T>(call: &Call<'_>, outcome: Result<T, ResponseError>) -> Result<T, ResponseError> {
    if let Err(ResponseError::GroupMaxSizeReached) = outcome {
        call.broker.data.notices.warn(describe_limits());
    }
    outcome
}

fn client(call: &Call<'_>, instance_id: Option<&StrBytes>) -> Client {
    // A member's id begins with this, and must stay short.
    let id = String::from_utf8_lossy(&call.client_id[..call.client_id.len().min(255)]);
    Client {
        id: id.into_owned(),
        host: format!("/{}", call.peer),
        instance_id: instance_id.map(ToString::to_string),
    }
}

fn duration(milliseconds: i32) -> Duration {
    Duration::from_millis(milliseconds.try_into().unwrap_or(0))
}
