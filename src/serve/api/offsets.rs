//! Questions about a partition: its offsets, and its producers.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_producers_response::{
    PartitionResponse, ProducerState, TopicResponse,
};
use kafka_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use kafka_protocol::messages::{
    DescribeProducersRequest, DescribeProducersResponse, ListOffsetsRequest, ListOffsetsResponse,
};

use super::fetch::isolation;
use super::{Call, code, distinct};
use crate::log::Isolation;
use crate::serve::data::{Failure, Served, Timestamped};

// What a negative timestamp asks for.
const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const MAX_TIMESTAMP: i64 = -3;
const EARLIEST_LOCAL: i64 = -4;

pub fn list_offsets(call: &Call<'_>, request: ListOffsetsRequest) -> ListOffsetsResponse {
    let isolation = isolation(request.isolation_level);
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|asked| {
            let (index, time) = (asked.partition_index, asked.timestamp);
            let found = ask(call, &topic.name, index, |served| {
                find(served, time, isolation)
            });
            let answer = ListOffsetsPartitionResponse::default()
                .with_partition_index(index)
                .with_error_code(code(&found));
            match found {
                Ok(Some(Some(found))) => answer
                    .with_offset(found.offset)
                    .with_timestamp(found.timestamp),
                Ok(None) if matches!(time, LATEST | EARLIEST | EARLIEST_LOCAL) => {
                    answer.with_offset(0)
                }
                _ => answer,
            }
        });
        ListOffsetsTopicResponse::default()
            .with_partitions(partitions.collect())
            .with_name(topic.name)
    });
    ListOffsetsResponse::default().with_topics(topics.collect())
}

fn find(
    served: &Served<'_>,
    time: i64,
    isolation: Isolation,
) -> Result<Option<Timestamped>, Failure> {
    let untimed = |offset| {
        Ok(Some(Timestamped {
            offset,
            timestamp: -1,
        }))
    };
    let found = match time {
        LATEST => return untimed(served.end(isolation)),
        EARLIEST | EARLIEST_LOCAL => return untimed(served.offsets.start),
        MAX_TIMESTAMP => served.newest()?,
        0.. => served.first_at(time)?,
        // The other questions are about a remote tier, and to a client everything here is local.
        _ => None,
    };
    Ok(found.filter(|found| found.offset < served.end(isolation)))
}

pub fn describe_producers(
    call: &Call<'_>,
    request: DescribeProducersRequest,
) -> DescribeProducersResponse {
    let topics = distinct(request.topics, |topic| topic.name.clone()).map(|topic| {
        let partitions = distinct(topic.partition_indexes, |&index| index).map(|index| {
            let producers = ask(call, &topic.name, index, |served| Ok(producers(served)));
            PartitionResponse::default()
                .with_partition_index(index)
                .with_error_code(code(&producers))
                .with_active_producers(producers.ok().flatten().unwrap_or_default())
        });
        TopicResponse::default()
            .with_partitions(partitions.collect())
            .with_name(topic.name)
    });
    DescribeProducersResponse::default().with_topics(topics.collect())
}

fn producers(served: &Served<'_>) -> Vec<ProducerState> {
    let states = served.producers();
    let open: hashbrown::HashMap<_, _> = states.transactions.ongoing().collect();
    let producers = states.last_writes.iter().map(|(&id, last)| {
        let open_from = open.get(&id).and_then(|txn| txn.open_from);
        ProducerState::default()
            .with_producer_id(id.into())
            .with_producer_epoch(last.producer_epoch.into())
            .with_last_sequence(last.sequence)
            .with_last_timestamp(last.timestamp)
            .with_coordinator_epoch(-1)
            .with_current_txn_start_offset(open_from.unwrap_or(-1))
    });
    producers.collect()
}

/// `Ok(None)` for a partition that is empty because it is not here.
fn ask<T>(
    call: &Call<'_>,
    topic: &str,
    partition: i32,
    question: impl FnMut(&Served<'_>) -> Result<T, Failure>,
) -> Result<Option<T>, ResponseError> {
    let topics = call.broker.data.topics();
    let topic = topics
        .by_name(topic)
        .ok_or(ResponseError::UnknownTopicOrPartition)?;
    Ok(call
        .broker
        .data
        .with_partition(topic, partition, question)?)
}
