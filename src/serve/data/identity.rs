//! Topic ids, and the one log that must never be served.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use uuid::Uuid;

use crate::log::{ALL_OFFSETS, Log};
use crate::payload::internal;
use crate::segment::Record;
use crate::source::{METADATA_TOPIC, Replica};

/// The id that Kafka reserves for the metadata log.
const METADATA_TOPIC_ID: Uuid = Uuid::from_u128(1);

/// Reads an id as Kafka spells it.
pub fn parse_id(text: &str) -> Option<Uuid> {
    Uuid::from_slice(&URL_SAFE_NO_PAD.decode(text).ok()?).ok()
}

/// Knows the metadata log by its folder's name or by its id.
pub fn is_metadata_log(replica: &Replica) -> bool {
    // Only partition 0 can be it, and a folder that is not named like a partition counts as that.
    let has_its_id = || replica.topic_id().as_deref().and_then(parse_id) == Some(METADATA_TOPIC_ID);
    replica.name().topic == METADATA_TOPIC || (replica.name().partition == 0 && has_its_id())
}

/// Knows a piece of the metadata log that has lost both, as one that `carve` found has. Its first
/// batch holds a metadata record, or control records outside any transaction.
pub fn holds_metadata(log: &Log) -> bool {
    let is_metadata = |record: Record<'_>| {
        record.key.is_none()
            && record
                .value
                .is_some_and(|it| internal::metadata(it).is_ok())
    };
    let first = log.scan(ALL_OFFSETS).pull().find_map(Result::ok);
    first.is_some_and(|batch| {
        let mut records = batch.records.records().iter();
        batch.header.producer_id < 0
            && (batch.header.is_control() || records.next().is_some_and(is_metadata))
    })
}
