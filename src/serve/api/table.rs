//! The requests that are answered: their versions, their shapes and their handlers.
//!
//! A shape lists the types of a request's fields, in the order of the struct that `kafka-protocol`
//! decodes them into. A test holds each against that decoder, in every version. A client refuses any
//! other request by itself, at once, since ApiVersions does not offer it.

use std::ops::RangeInclusive;

use kafka_protocol::messages::ApiKey;

use super::shape::{BOOL, BYTES, Field, I8, I16, I32, I32S, I64, STRING, STRINGS, UUID, array};
use super::{
    Call, Refusal, cluster, commits, configs, fetch, group_listing, membership, offsets, writes,
};
use crate::serve::buffer::Buffer;

pub struct Api {
    pub key: ApiKey,
    pub versions: RangeInclusive<i16>,
    pub shape: &'static [Field],
    /// Gives the frame to send.
    pub answer: fn(&Call<'_>) -> Result<Buffer, Refusal>,
}

macro_rules! apis {
    ($($key:ident $versions:expr => $handler:path, $shape:expr;)*) => {
        &[$(Api {
            key: ApiKey::$key,
            versions: $versions,
            shape: &$shape,
            answer: |call| call.encode(&$handler(call, call.decode()?)),
        }),*]
    };
}

/// Topics by name, each with the numbers of some partitions.
const PARTITIONS: Field = array(&[STRING, I32S]);

pub const APIS: &[Api] = apis! {
    ApiVersions 0..=4 => cluster::api_versions, [STRING.since(3), STRING.since(3)];
    Metadata 0..=13 => cluster::metadata, [
        array(&[UUID.since(10), STRING]), BOOL.since(4), BOOL.since(8).until(10), BOOL.since(8),
    ];
    DescribeCluster 0..=2 => cluster::describe_cluster, [BOOL, I8.since(1), BOOL.since(2)];
    DescribeLogDirs 1..=4 => cluster::describe_log_dirs, [PARTITIONS];
    DescribeAcls 1..=3 => cluster::describe_acls, [I8, STRING, I8, STRING, STRING, I8, I8];
    ListPartitionReassignments 0..=0 => cluster::list_reassignments, [I32, PARTITIONS];
    DescribeConfigs 1..=4 => configs::describe, [array(&[I8, STRING, STRINGS]), BOOL, BOOL.since(3)];

    Fetch 4..=18 => fetch::fetch, [
        I32.until(14), I32, I32, I32, I8, I32.since(7), I32.since(7),
        array(&[
            STRING.until(12), UUID.since(13),
            array(&[I32, I32.since(9), I64, I32.since(12), I64.since(5), I32]),
        ]),
        array(&[STRING.until(12), UUID.since(13), I32S]).since(7),
        STRING.since(11),
    ];
    ListOffsets 1..=10 => offsets::list_offsets, [
        I32, I8.since(2), array(&[STRING, array(&[I32, I32.since(4), I64])]), I32.since(10),
    ];
    DescribeProducers 0..=0 => offsets::describe_producers, [PARTITIONS];

    FindCoordinator 0..=6 => membership::find_coordinator, [STRING.until(3), I8.since(1), STRINGS.since(4)];
    JoinGroup 0..=9 => membership::join, [
        STRING, I32, I32.since(1), STRING, STRING.since(5), STRING, array(&[STRING, BYTES]), STRING.since(8),
    ];
    SyncGroup 0..=5 => membership::sync, [
        STRING, I32, STRING, STRING.since(3), STRING.since(5), STRING.since(5), array(&[STRING, BYTES]),
    ];
    Heartbeat 0..=4 => membership::heartbeat, [STRING, I32, STRING, STRING.since(3)];
    LeaveGroup 0..=5 => membership::leave, [
        STRING, STRING.until(2), array(&[STRING, STRING, STRING.since(5)]).since(3),
    ];
    ConsumerGroupHeartbeat 0..=1 => membership::consumer_heartbeat, [
        STRING, STRING, I32, STRING, STRING, I32, STRINGS, STRING.since(1), STRING, array(&[UUID, I32S]),
    ];
    OffsetCommit 2..=9 => commits::commit, [
        STRING, I32, STRING, STRING.since(7), I64.until(4),
        array(&[STRING, array(&[I32, I64, I32.since(6), STRING])]),
    ];
    OffsetFetch 1..=9 => commits::fetch, [
        STRING.until(7), PARTITIONS.until(7),
        array(&[STRING, STRING.since(9), I32.since(9), PARTITIONS]).since(8),
        BOOL.since(7),
    ];
    ListGroups 0..=5 => group_listing::list, [STRINGS.since(4), STRINGS.since(5)];
    DescribeGroups 0..=6 => group_listing::describe_classic, [STRINGS, BOOL.since(3)];
    ConsumerGroupDescribe 0..=1 => group_listing::describe_consumer, [STRINGS, BOOL];

    // librdkafka does not fetch from a broker that does not offer Produce.
    Produce 3..=13 => writes::produce, [
        STRING, I16, I32, array(&[STRING.until(12), UUID.since(13), array(&[I32, BYTES])]),
    ];
    InitProducerId 0..=5 => writes::init_producer_id, [STRING, I32, I64.since(3), I16.since(3)];
    CreateTopics 2..=7 => writes::create_topics, [
        array(&[STRING, I32, I16, array(&[I32, I32S]), array(&[STRING, STRING])]), I32, BOOL,
    ];
    DeleteTopics 1..=6 => writes::delete_topics, [array(&[STRING, UUID]).since(6), STRINGS.until(5), I32];
    CreatePartitions 0..=3 => writes::create_partitions, [array(&[STRING, I32, array(&[I32S])]), I32, BOOL];
    DeleteRecords 0..=2 => writes::delete_records, [array(&[STRING, array(&[I32, I64])]), I32];
    AlterConfigs 0..=2 => writes::alter_configs, [array(&[I8, STRING, array(&[STRING, STRING])]), BOOL];
    IncrementalAlterConfigs 0..=1 => writes::incremental_alter_configs, [
        array(&[I8, STRING, array(&[STRING, I8, STRING])]), BOOL,
    ];
    DeleteGroups 0..=2 => writes::delete_groups, [STRINGS];
    OffsetDelete 0..=0 => writes::delete_offsets, [STRING, array(&[STRING, array(&[I32])])];
};
