//! Producers and group members.

use serde::Serialize;
use serde_json::json;

use super::answers::base64_or_null;
use super::{Broker, Header, Record, Settings, settings_json};

/// A consumer's `isolation.level`.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Isolation {
    /// Every data record below the high watermark.
    ReadUncommitted,
    /// No aborted records, and none from the first open transaction on.
    ReadCommitted,
}

/// A record to produce. The default has a null key and value, and the time of sending.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Message {
    /// `None` is a null key.
    #[serde(rename = "key_b64", with = "base64_or_null")]
    pub key: Option<Vec<u8>>,
    /// `None` is a tombstone.
    #[serde(rename = "value_b64", with = "base64_or_null")]
    pub value: Option<Vec<u8>>,
    /// In order; names may repeat.
    pub headers: Vec<Header>,
    /// Milliseconds since the epoch.
    pub timestamp: Option<i64>,
}

impl Message {
    /// A record with a key and a value.
    pub fn new(key: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) -> Self {
        Self {
            value: Some(value.into()),
            ..Self::tombstone(key)
        }
    }

    /// A record with a null key.
    pub fn keyless(value: impl Into<Vec<u8>>) -> Self {
        Self {
            value: Some(value.into()),
            ..Self::default()
        }
    }

    /// A record with a null value.
    pub fn tombstone(key: impl Into<Vec<u8>>) -> Self {
        Self {
            key: Some(key.into()),
            ..Self::default()
        }
    }

    /// Sets the timestamp.
    pub fn at(mut self, timestamp: i64) -> Self {
        self.timestamp = Some(timestamp);
        self
    }

    /// Appends a header.
    pub fn header(mut self, key: &str, value: Option<&[u8]>) -> Self {
        self.headers.push(Header {
            key: key.into(),
            value: value.map(Vec::from),
        });
        self
    }
}

/// A Java producer. It lives until its broker ends, so a transaction left open stays open.
pub struct Producer<'a> {
    broker: &'a Broker,
    name: String,
}

/// A consumer that stays in its group until it leaves or its broker ends. It commits only when told.
pub struct Member<'a> {
    broker: &'a Broker,
    name: String,
}

impl Broker {
    /// With a `transactional.id`, this fences any earlier producer of that id.
    pub fn producer(&self, settings: Settings) -> Producer<'_> {
        self.try_producer(settings)
            .unwrap_or_else(|reason| panic!("Kafka failed to open a producer: {reason}"))
    }

    /// As [`Self::producer`], with the reason for a refusal.
    pub fn try_producer(&self, settings: Settings) -> Result<Producer<'_>, String> {
        let name = self.client_name();
        let request = json!({"producer": name, "settings": settings_json(settings)});
        self.try_call::<()>("open_producer", request)?;
        Ok(Producer { broker: self, name })
    }

    /// Joins by the classic protocol, or by the new one with `("group.protocol", "consumer")`.
    /// There must be a partition for the member to get.
    pub fn join(&self, group: &str, topics: &[&str], settings: Settings) -> Member<'_> {
        let name = self.client_name();
        let settings = settings_json(settings);
        self.call::<()>(
            "join",
            json!({"member": name, "group": group, "topics": topics, "settings": settings}),
        );
        Member { broker: self, name }
    }

    /// Joins a share group for good, and acknowledges at least `count` records from the start.
    pub fn share(&self, group: &str, topic: &str, count: usize) {
        self.call(
            "share",
            json!({"group": group, "topic": topic, "count": count}),
        )
    }
}

impl Producer<'_> {
    /// Sends one batch (more, beyond `batch.size`: 256 KiB here) and returns the records' offsets.
    pub fn send(&self, topic: &str, partition: i32, records: &[Message]) -> Vec<i64> {
        self.try_send(topic, partition, records)
            .unwrap_or_else(|reason| panic!("Kafka failed to send: {reason}"))
    }

    /// As [`Self::send`], with the reason for a refusal.
    pub fn try_send(
        &self,
        topic: &str,
        partition: i32,
        records: &[Message],
    ) -> Result<Vec<i64>, String> {
        self.broker.try_call(
            "send",
            json!({"producer": self.name, "topic": topic, "partition": partition, "records": records}),
        )
    }

    /// Begins a transaction.
    pub fn begin(&self) {
        self.broker.call("begin", json!({"producer": self.name}))
    }

    /// The markers are written a little later: see [`Broker::await_markers`].
    pub fn commit(&self) {
        self.broker.call("commit", json!({"producer": self.name}))
    }

    /// Aborts the transaction; its markers follow as for a commit.
    pub fn abort(&self) {
        self.broker.call("abort", json!({"producer": self.name}))
    }

    /// Adds an offset commit, for a group that has no members, to the transaction.
    pub fn send_offset(&self, group: &str, topic: &str, partition: i32, offset: i64) {
        self.broker.call(
            "send_offset",
            json!({
                "producer": self.name, "group": group,
                "topic": topic, "partition": partition, "offset": offset,
            }),
        )
    }
}

impl Member<'_> {
    /// The records that it has got so far, in the order in which they came.
    pub fn polled(&self) -> Vec<Record> {
        self.broker.call("polled", json!({"member": self.name}))
    }

    /// Commits the next offset to read.
    pub fn commit(&self, topic: &str, partition: i32, offset: i64) {
        self.broker.call(
            "member_commit",
            json!({"member": self.name, "topic": topic, "partition": partition, "offset": offset}),
        )
    }

    /// Closes the consumer. A static member stays in its group all the same.
    pub fn leave(self) {
        self.broker.call("leave", json!({"member": self.name}))
    }
}
