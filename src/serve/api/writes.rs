//! Refuses writes as a broker refuses a user who may only read. No client retries those errors.

use kafka_protocol::ResponseError::{
    self, GroupAuthorizationFailed, TopicAuthorizationFailed, TransactionalIdAuthorizationFailed,
};
use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::create_topics_response::CreatableTopicResult;
use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::delete_records_response::{
    DeleteRecordsPartitionResult, DeleteRecordsTopicResult,
};
use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::produce_response::{PartitionProduceResponse, TopicProduceResponse};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;

use super::Call;

const READ_ONLY: Option<StrBytes> = Some(StrBytes::from_static_str(
    "kafkafs-offline serves a read-only copy",
));

/// Logs the refusal, and gives the error's code.
pub fn refuse(call: &Call<'_>, error: ResponseError) -> i16 {
    let line = format!(
        "refused a write ({:?}) from {}: this server is read-only",
        call.key, call.peer
    );
    call.broker.data.notices.warn(line);
    error.code()
}

pub fn produce(call: &Call<'_>, request: ProduceRequest) -> ProduceResponse {
    let error = refuse(call, TopicAuthorizationFailed);
    call.is_one_way.set(request.acks == 0);
    let topics = request.topic_data.into_iter().map(|topic| {
        let partitions = topic.partition_data.iter().map(|partition| {
            PartitionProduceResponse::default()
                .with_index(partition.index)
                .with_base_offset(-1)
                .with_error_code(error)
                .with_error_message(READ_ONLY)
        });
        TopicProduceResponse::default()
            .with_partition_responses(partitions.collect())
            .with_name(topic.name)
            .with_topic_id(topic.topic_id)
    });
    ProduceResponse::default().with_responses(topics.collect())
}

/// An idempotent producer gets an id, so that it goes on to its first write and reports that refusal.
pub fn init_producer_id(call: &Call<'_>, request: InitProducerIdRequest) -> InitProducerIdResponse {
    let response = InitProducerIdResponse::default();
    match request.transactional_id {
        Some(_) => response.with_error_code(refuse(call, TransactionalIdAuthorizationFailed)),
        None => response.with_producer_id(ProducerId(0)),
    }
}

pub fn create_topics(call: &Call<'_>, request: CreateTopicsRequest) -> CreateTopicsResponse {
    let refused = CreatableTopicResult::default()
        .with_error_code(refuse(call, TopicAuthorizationFailed))
        .with_error_message(READ_ONLY);
    let topics = request
        .topics
        .into_iter()
        .map(|topic| refused.clone().with_name(topic.name));
    CreateTopicsResponse::default().with_topics(topics.collect())
}

pub fn delete_topics(call: &Call<'_>, request: DeleteTopicsRequest) -> DeleteTopicsResponse {
    let refused = DeletableTopicResult::default()
        .with_error_code(refuse(call, TopicAuthorizationFailed))
        .with_error_message(READ_ONLY);
    let names = request
        .topic_names
        .into_iter()
        .map(|name| refused.clone().with_name(Some(name)));
    let topics = request.topics.into_iter();
    let topics = topics.map(|topic| {
        refused
            .clone()
            .with_name(topic.name)
            .with_topic_id(topic.topic_id)
    });
    DeleteTopicsResponse::default().with_responses(names.chain(topics).collect())
}

pub fn create_partitions(
    call: &Call<'_>,
    request: CreatePartitionsRequest,
) -> CreatePartitionsResponse {
    let refused = CreatePartitionsTopicResult::default()
        .with_error_code(refuse(call, TopicAuthorizationFailed))
        .with_error_message(READ_ONLY);
    let topics = request
        .topics
        .into_iter()
        .map(|topic| refused.clone().with_name(topic.name));
    CreatePartitionsResponse::default().with_results(topics.collect())
}

pub fn delete_records(call: &Call<'_>, request: DeleteRecordsRequest) -> DeleteRecordsResponse {
    let refused = DeleteRecordsPartitionResult::default()
        .with_error_code(refuse(call, TopicAuthorizationFailed))
        .with_low_watermark(-1);
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter();
        let partitions =
            partitions.map(|it| refused.clone().with_partition_index(it.partition_index));
        DeleteRecordsTopicResult::default()
            .with_partitions(partitions.collect())
            .with_name(topic.name)
    });
    DeleteRecordsResponse::default().with_topics(topics.collect())
}

/// The two requests that alter settings have answers of the same fields, in types of their own.
macro_rules! alter_configs {
    ($name:ident, $request:ident, $response:ident, $module:ident) => {
        pub fn $name(call: &Call<'_>, request: $request) -> $response {
            let error = refuse(call, TopicAuthorizationFailed);
            let resources = request.resources.into_iter().map(|resource| {
                $module::AlterConfigsResourceResponse::default()
                    .with_resource_type(resource.resource_type)
                    .with_resource_name(resource.resource_name)
                    .with_error_code(error)
                    .with_error_message(READ_ONLY)
            });
            $response::default().with_responses(resources.collect())
        }
    };
}

alter_configs!(
    alter_configs,
    AlterConfigsRequest,
    AlterConfigsResponse,
    alter_configs_response
);
alter_configs!(
    incremental_alter_configs,
    IncrementalAlterConfigsRequest,
    IncrementalAlterConfigsResponse,
    incremental_alter_configs_response
);

pub fn delete_groups(call: &Call<'_>, request: DeleteGroupsRequest) -> DeleteGroupsResponse {
    let refused =
        DeletableGroupResult::default().with_error_code(refuse(call, GroupAuthorizationFailed));
    let groups = request
        .groups_names
        .into_iter()
        .map(|name| refused.clone().with_group_id(name));
    DeleteGroupsResponse::default().with_results(groups.collect())
}

pub fn delete_offsets(call: &Call<'_>, _: OffsetDeleteRequest) -> OffsetDeleteResponse {
    OffsetDeleteResponse::default().with_error_code(refuse(call, GroupAuthorizationFailed))
}
