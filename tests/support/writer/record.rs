//! Records as they are written, and as they should be read.

use std::fmt;

/// Null and empty differ.
pub type Bytes = Option<Vec<u8>>;

/// The time of offset 0 in the logs that tests write: 2023-11-14T22:13:20Z.
pub const EPOCH: i64 = 1_700_000_000_000;

/// What a batch holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub offset: i64,
    pub timestamp: i64,
    pub key: Bytes,
    pub value: Bytes,
    pub headers: Vec<(String, Bytes)>,
}

impl Message {
    /// `key-N` and `value-N`, one second after the offset before it.
    pub fn at(offset: i64) -> Self {
        Self {
            offset,
            timestamp: EPOCH + offset % 1_000_000 * 1000,
            key: Some(format!("key-{offset}").into()),
            value: Some(format!("value-{offset}").into()),
            headers: Vec::new(),
        }
    }

    pub fn key(mut self, key: impl Into<Vec<u8>>) -> Self {
        self.key = Some(key.into());
        self
    }

    pub fn no_key(mut self) -> Self {
        self.key = None;
        self
    }

    pub fn value(mut self, value: impl Into<Vec<u8>>) -> Self {
        self.value = Some(value.into());
        self
    }

    pub fn tombstone(mut self) -> Self {
        self.value = None;
        self
    }

    pub fn time(mut self, timestamp: i64) -> Self {
        self.timestamp = timestamp;
        self
    }

    pub fn header(mut self, key: &str, value: Option<&[u8]>) -> Self {
        self.headers.push((key.into(), value.map(Vec::from)));
        self
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TimestampType {
    Create,
    LogAppend,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fate {
    Committed,
    Aborted,
    Open,
    Unknown,
}

/// What a reader should show.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Record {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub timestamp: i64,
    pub timestamp_type: TimestampType,
    pub key: Bytes,
    pub value: Bytes,
    pub headers: Vec<(String, Bytes)>,
    pub txn: Option<Fate>,
}

impl Record {
    /// Where the mount shows it.
    pub fn path(&self) -> String {
        format!("{}/{}/{}", self.topic, self.partition, self.offset)
    }

    /// What its file in the mount holds.
    pub fn content(&self) -> &[u8] {
        self.value.as_deref().unwrap_or_default()
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |bytes: &Bytes| match bytes {
            Some(bytes) => format!("\"{}\"", bytes.escape_ascii()),
            None => "null".to_owned(),
        };
        let (path, time, kind) = (self.path(), self.timestamp, self.timestamp_type);
        write!(f, "{path} at {time} ({kind:?}), txn {:?}, ", self.txn)?;
        for (key, value) in &self.headers {
            write!(f, "header {key:?}={}, ", show(value))?;
        }
        write!(f, "{} = {}", show(&self.key), show(&self.value))
    }
}
