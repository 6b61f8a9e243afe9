//! A record's key as a report shows it, in text and in JSON.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::ser::{Serialize, SerializeMap, Serializer};

use super::lookup::read_record;
use crate::log::{Batch, Log};
use crate::payload::internal;
use crate::segment::Record;
use crate::util::text;

/// The most bytes of a key that a line of text shows.
const SHOWN_BYTES: usize = 60;

/// A key for a report. In JSON it is `key` and `key_encoding`, as in a record.
#[derive(Clone, Debug, Default)]
pub struct ReportedKey {
    bytes: Option<Vec<u8>>,
    /// The key's fields, if the topic is one of Kafka's internal ones.
    decoded: Option<serde_json::Value>,
}

impl ReportedKey {
    pub fn new(topic: &str, bytes: Option<&[u8]>) -> Self {
        let decoded = internal::decode_record(topic, bytes, None, false);
        Self {
            bytes: bytes.map(Vec::from),
            decoded: decoded.and_then(|decoded| decoded.key),
        }
    }

    /// The key of the data record at `offset`, from the first of `logs` that has that offset.
    pub(super) fn at(topic: &str, logs: &[&Log], offset: i64) -> Self {
        let key = |batch: &Batch<'_>, record: &Record<'_>| {
            Self::new(topic, record.key.filter(|_| !batch.header.is_control()))
        };
        logs.iter()
            .find_map(|log| read_record(log, offset, key))
            .unwrap_or_default()
    }

    pub fn is_null(&self) -> bool {
        self.bytes.is_none()
    }
}

impl fmt::Display for ReportedKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.decoded, &self.bytes) {
            (Some(json), _) => {
                let data = json["data"].as_object();
                let parts = data.into_iter().flat_map(|data| data.values());
                let parts: Vec<_> = parts.map(serde_json::Value::to_string).collect();
                let kind = json["type"].as_str().unwrap_or_default();
                f.write_str(&text::escape(format!("{kind}({})", parts.join(", "))))
            }
            (None, None) => f.write_str("null"),
            (None, Some(bytes)) => match bytes.split_at_checked(SHOWN_BYTES) {
                Some((start, [_, ..])) => write!(f, "\"{}\"...", text::escape(start)),
                _ => write!(f, "\"{}\"", text::escape(bytes)),
            },
        }
    }
}

impl Serialize for ReportedKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (key, encoding) = match self.bytes.as_deref() {
            None => (None, "utf8"),
            Some(bytes) if let Ok(text) = str::from_utf8(bytes) => (Some(text.to_owned()), "utf8"),
            Some(bytes) => (Some(BASE64_STANDARD.encode(bytes)), "base64"),
        };
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("key", &key)?;
        map.serialize_entry("key_encoding", encoding)?;
        if let Some(decoded) = &self.decoded {
            map.serialize_entry("key_decoded", decoded)?;
        }
        map.end()
    }
}
