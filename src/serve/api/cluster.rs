//! What clients learn of the cluster: one broker, which leads every partition.

use std::collections::HashSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{
    ApiVersionsRequest, ApiVersionsResponse, BrokerId, DescribeAclsRequest, DescribeAclsResponse,
    DescribeClusterRequest, DescribeClusterResponse, DescribeLogDirsRequest,
    DescribeLogDirsResponse, ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse,
    MetadataRequest, MetadataResponse,
};

use super::table::APIS;
use super::{Call, distinct, string};
use crate::serve::data::Topic;
use crate::source::is_topic_name;

/// The `endpoint_type` by which a client asks for brokers, and not for controllers.
const BROKERS: i8 = 1;

pub fn api_versions(_: &Call<'_>, _: ApiVersionsRequest) -> ApiVersionsResponse {
    versions()
}

pub fn versions() -> ApiVersionsResponse {
    let apis = APIS.iter().map(|api| {
        ApiVersion::default()
            .with_api_key(api.key as i16)
            .with_min_version(*api.versions.start())
            .with_max_version(*api.versions.end())
    });
    ApiVersionsResponse::default().with_api_keys(apis.collect())
}

pub fn metadata(call: &Call<'_>, request: MetadataRequest) -> MetadataResponse {
    let (topics, node) = (call.broker.data.topics(), BrokerId(call.broker.node_id));
    let would_create = call.version >= 4 && request.allow_auto_topic_creation;
    let answer = |asked: MetadataRequestTopic| {
        let topic = match &asked.name {
            Some(name) if asked.topic_id.is_nil() => topics.by_name(name),
            _ => topics.by_id(asked.topic_id),
        };
        topic.map_or_else(
            || absent_topic(call, asked, would_create),
            |topic| describe(topic, node),
        )
    };
    // Version 0 asks for all topics with an empty list.
    let topics = match request
        .topics
        .filter(|asked| call.version > 0 || !asked.is_empty())
    {
        Some(asked) => {
            let key = |it: &MetadataRequestTopic| {
                (
                    it.topic_id,
                    it.name.clone().filter(|_| it.topic_id.is_nil()),
                )
            };
            distinct(asked, key).map(answer).collect()
        }
        None => topics.iter().map(|topic| describe(topic, node)).collect(),
    };
    let broker = MetadataResponseBroker::default()
        .with_node_id(node)
        .with_host(string(&call.address.host))
        .with_port(call.address.port.into());
    MetadataResponse::default()
        .with_brokers(vec![broker])
        .with_cluster_id(Some(string(&call.broker.cluster_id)))
        .with_controller_id(node)
        .with_topics(topics)
}

/// It names no leader epoch. Clients then skip their check for a truncated log, which would take the
/// epochs of the live cluster for this copy's.
fn describe(topic: &Topic, node: BrokerId) -> MetadataResponseTopic {
    let partitions = (0..topic.partition_count).map(|index| {
        MetadataResponsePartition::default()
            .with_partition_index(index)
            .with_leader_id(node)
            .with_replica_nodes(vec![node])
            .with_isr_nodes(vec![node])
    });
    MetadataResponseTopic::default()
        .with_name(Some(string(&topic.name)))
        .with_topic_id(topic.id)
        .with_is_internal(topic.is_internal())
        .with_partitions(partitions.collect())
}

fn absent_topic(
    call: &Call<'_>,
    asked: MetadataRequestTopic,
    would_create: bool,
) -> MetadataResponseTopic {
    let error = match asked.name.as_ref().filter(|_| asked.topic_id.is_nil()) {
        None => ResponseError::UnknownTopicId,
        Some(name) if !is_topic_name(name) => ResponseError::InvalidTopicException,
        // Creating a topic is a write. A producer would retry any other error for minutes.
        Some(name) if would_create => {
            let line = format!(
                "a client asked for topic {}, which is not served and cannot be created",
                name.0
            );
            call.broker.data.notices.warn(line);
            ResponseError::TopicAuthorizationFailed
        }
        Some(_) => ResponseError::UnknownTopicOrPartition,
    };
    MetadataResponseTopic::default()
        .with_error_code(error.code())
        .with_name(
            asked
                .name
                .or_else(|| (call.version < 12).then(Default::default)),
        )
        .with_topic_id(asked.topic_id)
}

pub fn describe_cluster(
    call: &Call<'_>,
    request: DescribeClusterRequest,
) -> DescribeClusterResponse {
    if request.endpoint_type != BROKERS {
        let error = ResponseError::MismatchedEndpointType;
        return DescribeClusterResponse::default().with_error_code(error.code());
    }
    let node = BrokerId(call.broker.node_id);
    let broker = DescribeClusterBroker::default()
        .with_broker_id(node)
        .with_host(string(&call.address.host))
        .with_port(call.address.port.into());
    DescribeClusterResponse::default()
        .with_cluster_id(string(&call.broker.cluster_id))
        .with_controller_id(node)
        .with_brokers(vec![broker])
}

/// Shows all partitions in one directory, whose name tells nothing of this machine.
pub fn describe_log_dirs(
    call: &Call<'_>,
    request: DescribeLogDirsRequest,
) -> DescribeLogDirsResponse {
    let data = &call.broker.data;
    let asked: Option<HashSet<_>> = request.topics.as_ref().map(|topics| {
        let topics = topics.iter();
        let partitions = topics.flat_map(|it| {
            it.partitions
                .iter()
                .map(|&index| (it.topic.as_str(), index))
        });
        partitions.collect()
    });
    let describe = |topic: &Topic| {
        let is_asked = |index| {
            asked
                .as_ref()
                .is_none_or(|asked| asked.contains(&(&*topic.name, index)))
        };
        let partitions = topic.partitions.keys().filter(|&&index| is_asked(index));
        let partitions = partitions.filter_map(|&index| {
            let size =
                data.with_partition(topic, index, |served| Ok(served.view.log.written_size()));
            let partition = DescribeLogDirsPartition::default().with_partition_index(index);
            Some(partition.with_partition_size(size.ok()?? as i64))
        });
        DescribeLogDirsTopic::default()
            .with_name(string(&topic.name))
            .with_partitions(partitions.collect())
    };
    let topics = data.topics();
    let topics = topics
        .iter()
        .map(describe)
        .filter(|topic| !topic.partitions.is_empty());
    let directory = DescribeLogDirsResult::default()
        .with_log_dir(string("/kafkafs-offline"))
        .with_topics(topics.collect());
    DescribeLogDirsResponse::default().with_results(vec![directory])
}

/// The answer of a broker that has no authorizer. The copy's ACLs are neither shown nor applied.
pub fn describe_acls(_: &Call<'_>, _: DescribeAclsRequest) -> DescribeAclsResponse {
    DescribeAclsResponse::default()
        .with_error_code(ResponseError::SecurityDisabled.code())
        .with_error_message(Some(string("No authorizer is configured.")))
}

pub fn list_reassignments(
    _: &Call<'_>,
    _: ListPartitionReassignmentsRequest,
) -> ListPartitionReassignmentsResponse {
    ListPartitionReassignmentsResponse::default()
}
