//! What Kafka's clients say is in a cluster. `testdata/answers` holds the same shapes.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Broker, Isolation};

/// A record as a consumer got it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// The topic's name.
    pub topic: String,
    /// The partition's number.
    pub partition: i32,
    /// The record's own offset, not its batch's.
    pub offset: i64,
    /// Milliseconds since the epoch, or -1.
    pub timestamp: i64,
    /// `create`, `log_append` or `none`.
    pub timestamp_type: String,
    /// `None` is a null key.
    #[serde(rename = "key_b64", with = "base64_or_null")]
    pub key: Option<Vec<u8>>,
    /// `None` is a null value.
    #[serde(rename = "value_b64", with = "base64_or_null")]
    pub value: Option<Vec<u8>>,
    /// In order; names may repeat.
    pub headers: Vec<Header>,
    /// Whether a `read_committed` consumer got it too. Only [`Broker::records`] sets this.
    #[serde(default)]
    pub committed: bool,
}

/// A record header.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    /// Never null.
    pub key: String,
    /// `None` is a null value.
    #[serde(rename = "value_b64", with = "base64_or_null")]
    pub value: Option<Vec<u8>>,
}

/// Where a partition starts and ends.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offsets {
    /// The topic's name.
    pub topic: String,
    /// The partition's number.
    pub partition: i32,
    /// The earliest offset.
    pub log_start_offset: i64,
    /// Strictly the high watermark, which is the log end once the followers have caught up.
    pub log_end_offset: i64,
    /// Where a `read_committed` consumer stops.
    pub last_stable_offset: i64,
}

impl Broker {
    /// All that one consumer gets from a partition, or why it could not reach the end.
    pub fn try_consume(
        &self,
        topic: &str,
        partition: i32,
        isolation: Isolation,
    ) -> Result<Vec<Record>, String> {
        self.try_call(
            "consume",
            json!({"topic": topic, "partition": partition, "isolation": isolation}),
        )
    }

    /// As [`Self::try_consume`], for a partition that must be readable.
    pub fn consume(&self, topic: &str, partition: i32, isolation: Isolation) -> Vec<Record> {
        self.try_consume(topic, partition, isolation)
            .unwrap_or_else(|reason| panic!("could not consume {topic}-{partition}: {reason}"))
    }

    /// What a `read_uncommitted` consumer gets, marked with what a `read_committed` one does.
    pub fn records(&self, topic: &str, partition: i32) -> Vec<Record> {
        let committed = self.consume(topic, partition, Isolation::ReadCommitted);
        let committed: HashSet<_> = committed.iter().map(|record| record.offset).collect();
        let mut records = self.consume(topic, partition, Isolation::ReadUncommitted);
        for record in &mut records {
            record.committed = committed.contains(&record.offset);
        }
        records
    }

    /// What `listOffsets` answers.
    pub fn offsets(&self, topic: &str, partition: i32) -> Offsets {
        self.call("offsets", json!({"topic": topic, "partition": partition}))
    }

    /// Every partition of the topics whose names do not start with `__`, in order.
    pub fn partitions(&self) -> Vec<Offsets> {
        let mut partitions = Vec::new();
        for topic in self.topics() {
            let name = topic["topic"].as_str().unwrap();
            let count = topic["partitions"].as_i64().unwrap() as i32;
            if !name.starts_with("__") {
                partitions.extend((0..count).map(|partition| self.offsets(name, partition)));
            }
        }
        partitions
    }

    /// The broker's own answers, which can name a transaction marker or miss a later segment.
    pub fn offsets_for_times(
        &self,
        topic: &str,
        partition: i32,
        times: &[i64],
    ) -> Vec<Option<i64>> {
        self.call(
            "offsets_for_times",
            json!({"topic": topic, "partition": partition, "times": times}),
        )
    }

    /// Each has `topic`, `topic_id`, `partitions` (a count), `configs` (the overrides) and
    /// `assignments[]`: `partition`, `leader`, `replicas`, `isr`.
    pub fn topics(&self) -> Vec<Value> {
        self.call("topics", json!({}))
    }

    /// Each has `group`, `type`, `state`, `offsets[]` (`topic`, `partition`, `offset`) and
    /// `members[]` (`member_id`, `instance_id`, `client_id`, `host`, `assignment[]`).
    pub fn groups(&self) -> Vec<Value> {
        self.call("groups", json!({}))
    }

    /// Each has `transactional_id`, `state`, `producer_id`, `producer_epoch`, `timeout_ms`,
    /// `start_time_ms` and `partitions[]`.
    pub fn transactions(&self) -> Vec<Value> {
        self.call("transactions", json!({}))
    }

    /// The producers that have a transaction open in the partition. Each has `producer_id`,
    /// `producer_epoch`, `last_sequence`, `last_timestamp` and `first_offset`.
    pub fn open_transactions(&self, topic: &str, partition: i32) -> Vec<Value> {
        self.call(
            "open_transactions",
            json!({"topic": topic, "partition": partition}),
        )
    }

    /// Has `cluster_id`, `brokers[]`, `features`, `acls[]`, `quotas[]` and `scram_users[]`.
    pub fn cluster(&self) -> Value {
        self.call("cluster", json!({}))
    }

    /// Waits until every transaction that was committed or aborted has its markers in the logs.
    pub fn await_markers(&self) {
        let preparing = |txn: &Value| txn["state"].as_str().unwrap().starts_with("Prepare");
        self.wait_until("the markers are written", || {
            !self.transactions().iter().any(preparing)
        });
    }
}

pub(super) mod base64_or_null {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(bytes: &Option<Vec<u8>>, to: S) -> Result<S::Ok, S::Error> {
        let text = bytes.as_ref().map(|bytes| BASE64_STANDARD.encode(bytes));
        text.serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vec<u8>>, D::Error> {
        Option::<String>::deserialize(from)?
            .map(|text| BASE64_STANDARD.decode(text).map_err(D::Error::custom))
            .transpose()
    }
}
