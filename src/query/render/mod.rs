//! A record as a line of output: JSON, or one of kcat's formats.

mod format;
mod json;
mod kcat;
mod sink;
mod string;

pub use format::Format;
pub use json::{JsonWriter, escape_for_terminal};
pub use kcat::write_kcat_json;
pub use sink::Rendered;

use crate::log::{Batch, Fate, Leftover, LeftoverReason, OwnedBatch, Segment, TopicPartition};
use crate::query::decode::DecodedRecord;
use crate::segment::{Header, Record};
use crate::source::Replica;

/// The partition that records come from, as far as output shows it.
#[derive(Clone, Debug)]
pub struct PartitionInfo {
    pub name: TopicPartition,
    /// For `-J`. The catalog leaves it out.
    pub broker_id: Option<i32>,
    /// From the checkpoint file, so it may lag.
    pub high_watermark: Option<i64>,
    pub leftover: Option<LeftoverReason>,
    /// Only for leftovers, which may share their name with a live topic.
    pub topic_id: Option<String>,
}

impl PartitionInfo {
    pub fn live(replica: &Replica) -> Self {
        Self {
            name: replica.name().clone(),
            broker_id: replica.broker_id(),
            high_watermark: replica
                .log()
                .and_then(|log| log.checkpoints().high_watermark),
            leftover: None,
            topic_id: None,
        }
    }

    pub fn leftover(replica: &Replica, leftover: &Leftover) -> Self {
        Self {
            leftover: Some(leftover.reason),
            topic_id: replica.topic_id(),
            ..Self::live(replica)
        }
    }
}

/// Where a batch lies, and how its transaction ended.
#[derive(Clone, Copy)]
pub struct BatchInfo<'a> {
    pub origin: &'a PartitionInfo,
    pub segment: &'a Segment,
    pub position: usize,
    pub header: &'a Header,
    /// The bytes of all its records, once inflated.
    pub inflated_len: usize,
    pub fate: Option<Fate>,
}

impl<'a> BatchInfo<'a> {
    pub fn new(origin: &'a PartitionInfo, batch: &Batch<'a>) -> Self {
        Self {
            origin,
            segment: batch.segment,
            position: batch.position,
            header: batch.header,
            inflated_len: batch.records.stored().len(),
            fate: batch.fate(),
        }
    }

    pub fn of_owned(origin: &'a PartitionInfo, batch: &'a OwnedBatch, fate: Option<Fate>) -> Self {
        Self {
            origin,
            segment: &batch.segment,
            position: batch.position,
            header: &batch.header,
            inflated_len: batch.records.records().stored().len(),
            fate,
        }
    }
}

/// A record with all that is known about it.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub batch: &'a BatchInfo<'a>,
    pub record: &'a Record<'a>,
    pub decoded: Option<&'a DecodedRecord>,
}

impl<'a> Row<'a> {
    /// The value's bytes, unless they hold a secret that decoding has redacted.
    #[inline]
    pub fn raw_value(&self) -> Option<&'a [u8]> {
        let is_redacted = self.decoded.is_some_and(|decoded| decoded.redacted);
        self.record.value.filter(|_| !is_redacted)
    }

    /// The decoded key if there is one, or else its bytes.
    pub fn shown_key(&self) -> Option<&'a [u8]> {
        let decoded = self.decoded.and_then(|decoded| decoded.key.shown());
        decoded.or(self.record.key)
    }

    /// The decoded value if there is one, or else its bytes.
    #[inline]
    pub fn shown_value(&self) -> Option<&'a [u8]> {
        let decoded = self.decoded.and_then(|decoded| decoded.value.shown());
        decoded.or(self.raw_value())
    }
}
