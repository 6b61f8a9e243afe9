//! Fetch. It opens no fetch session, so every request names all of its partitions.

use std::thread;
use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::{
    AbortedTransaction, FetchableTopicResponse, PartitionData,
};
use kafka_protocol::messages::{FetchRequest, FetchResponse};

use super::Call;
use crate::log::Isolation;
use crate::query::catalog::FRESH_FOR;
use crate::serve::data::{Failure, Fetched, Room, Served, Topic};

/// The first version that names topics by id.
const BY_ID: i16 = 13;
/// A client that has gone is noticed only after its wait.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

pub fn isolation(level: i8) -> Isolation {
    match level {
        0 => Isolation::ReadUncommitted,
        _ => Isolation::ReadCommitted,
    }
}

pub fn fetch(call: &Call<'_>, request: FetchRequest) -> FetchResponse {
    if request.session_id != 0 {
        return FetchResponse::default()
            .with_error_code(ResponseError::FetchSessionIdNotFound.code());
    }
    let data = &call.broker.data;
    let wait = Duration::from_millis(request.max_wait_ms.try_into().unwrap_or(0));
    let deadline = Instant::now() + wait.min(LONGEST_WAIT).min(data.options.idle_timeout);
    loop {
        let topics = read_all(call, &request);
        let mut partitions = topics.iter().flat_map(|topic| &topic.partitions);
        let has_news = partitions.any(|it| it.error_code != 0 || size(it) > 0);
        let left = deadline.saturating_duration_since(Instant::now());
        if !has_news && request.min_bytes > 0 {
            if data.catalog.follows && !left.is_zero() {
                thread::sleep(left.min(FRESH_FOR / 2));
                continue;
            }
            // Nothing will come, but without the wait a consumer at the end would spin.
            thread::sleep(left);
        }
        return FetchResponse::default().with_responses(topics);
    }
}

fn read_all(call: &Call<'_>, request: &FetchRequest) -> Vec<FetchableTopicResponse> {
    let (topics, isolation) = (
        call.broker.data.topics(),
        isolation(request.isolation_level),
    );
    let mut room = Room {
        bytes: call
            .fetch_bytes
            .min(request.max_bytes.try_into().unwrap_or(0)),
        is_first: true,
    };
    let answer = |asked: &FetchTopic| {
        let topic = match call.version {
            BY_ID.. => topics
                .by_id(asked.topic_id)
                .ok_or(ResponseError::UnknownTopicId),
            _ => topics
                .by_name(&asked.topic)
                .ok_or(ResponseError::UnknownTopicOrPartition),
        };
        let partitions = asked.partitions.iter().map(|partition| {
            let read =
                topic.and_then(|topic| Ok(read(call, topic, partition, isolation, &mut room)?));
            let failed = |error: ResponseError| {
                PartitionData::default()
                    .with_error_code(error.code())
                    .with_high_watermark(-1)
            };
            read.unwrap_or_else(failed)
                .with_partition_index(partition.partition)
        });
        FetchableTopicResponse::default()
            .with_topic(asked.topic.clone())
            .with_topic_id(asked.topic_id)
            .with_partitions(partitions.collect())
    };
    request.topics.iter().map(answer).collect()
}

/// Takes what it reads out of `room`.
fn read(
    call: &Call<'_>,
    topic: &Topic,
    asked: &FetchPartition,
    isolation: Isolation,
    room: &mut Room,
) -> Result<PartitionData, Failure> {
    let own_room = Room {
        bytes: room
            .bytes
            .min(asked.partition_max_bytes.try_into().unwrap_or(0)),
        ..*room
    };
    let read = |served: &Served<'_>| {
        let Fetched { batches, aborted } = served.fetch(asked.fetch_offset, isolation, own_room)?;
        let aborted = aborted.into_iter().map(|(producer_id, first_offset)| {
            AbortedTransaction::default()
                .with_producer_id(producer_id.into())
                .with_first_offset(first_offset)
        });
        let partition = PartitionData::default()
            .with_log_start_offset(served.offsets.start)
            .with_high_watermark(served.offsets.end)
            .with_records(Some(Bytes::from_owner(batches)));
        // Finding the last stable offset may take a scan, and only `read_committed` has a use for it.
        Ok(match isolation {
            Isolation::ReadUncommitted => partition.with_aborted_transactions(None),
            Isolation::ReadCommitted => partition
                .with_last_stable_offset(served.end(isolation))
                .with_aborted_transactions(Some(aborted.collect())),
        })
    };
    let partition = match call
        .broker
        .data
        .with_partition(topic, asked.partition, read)?
    {
        Some(partition) => partition,
        None if asked.fetch_offset != 0 => return Err(Failure::OutOfRange),
        None => PartitionData::default()
            .with_log_start_offset(0)
            .with_last_stable_offset(0),
    };
    room.bytes = room.bytes.saturating_sub(size(&partition));
    room.is_first &= size(&partition) == 0;
    Ok(partition)
}

fn size(partition: &PartitionData) -> usize {
    partition
        .records
        .as_ref()
        .map_or(0, |records| records.len())
}
