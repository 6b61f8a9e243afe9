//! Examples that come out the same in whatever order the keys are met, and their keys.

use std::fmt;
use std::ops::ControlFlow;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::log::{Batch, Event, Log};
use crate::payload::internal;
use crate::segment::Record;
use crate::util::text;

/// The most of a key that a line of a report shows.
const SHOWN_BYTES: usize = 60;

/// A count of items, and the `N` least of them.
#[derive(Clone, Debug)]
pub struct Least<T, const N: usize> {
    pub count: u64,
    pub items: Vec<T>,
}

impl<T, const N: usize> Default for Least<T, N> {
    fn default() -> Self {
        Self {
            count: 0,
            items: Vec::new(),
        }
    }
}

impl<T: Ord, const N: usize> Least<T, N> {
    #[inline]
    pub fn add(&mut self, item: T) {
        self.count += 1;
        if self.items.get(N - 1).is_none_or(|last| item < *last) {
            let place = self.items.partition_point(|kept| *kept < item);
            self.items.insert(place, item);
            self.items.truncate(N);
        }
    }
}

/// A key for a report. In JSON it is `key` and `key_encoding`, as in a record.
#[derive(Clone, Debug, Default)]
pub struct Key {
    bytes: Option<Vec<u8>>,
    /// In Kafka's own topics.
    decoded: Option<serde_json::Value>,
}

impl Key {
    pub fn new(topic: &str, bytes: Option<&[u8]>) -> Self {
        let decoded = internal::decode_record(topic, bytes, None, false);
        Self {
            bytes: bytes.map(Vec::from),
            decoded: decoded.and_then(|decoded| decoded.key),
        }
    }

    /// Of the data record at `offset`, in the first of `logs` that has one.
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

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.decoded, &self.bytes) {
            (Some(json), _) => {
                let parts = json["data"]
                    .as_object()
                    .into_iter()
                    .flat_map(|data| data.values());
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

impl Serialize for Key {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (key, encoding) = match self
            .bytes
            .as_deref()
            .map(|bytes| (str::from_utf8(bytes), bytes))
        {
            None => (None, "utf8"),
            Some((Ok(text), _)) => (Some(text.to_owned()), "utf8"),
            Some((Err(_), bytes)) => (Some(BASE64_STANDARD.encode(bytes)), "base64"),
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

/// What `read` makes of the record at `offset`, if there is one.
pub fn read_record<T>(
    log: &Log,
    offset: i64,
    read: impl Fn(&Batch<'_>, &Record<'_>) -> T,
) -> Option<T> {
    let mut found = None;
    read_records(log, &[offset], |_, batch, record| {
        found = Some(read(batch, record))
    });
    found
}

/// Visits the records at `offsets`, which ascend, each with its place among them. Seeks over gaps.
pub fn read_records(
    log: &Log,
    offsets: &[i64],
    mut visit: impl FnMut(usize, &Batch<'_>, &Record<'_>),
) {
    let mut next = 0;
    while let Some(&start) = offsets.get(next) {
        let sought = next;
        log.scan(start..offsets[offsets.len() - 1].saturating_add(1))
            .run(|event| {
                let Event::Batch(batch) = event else {
                    return ControlFlow::Continue(());
                };
                let rest = &offsets[next..];
                let here =
                    &rest[..rest.partition_point(|&offset| offset <= batch.header.last_offset)];
                for record in batch.records.iter() {
                    if let Ok(place) = here.binary_search(&record.offset) {
                        visit(next + place, &batch, &record);
                    }
                }
                next += here.len();
                match here {
                    [] => ControlFlow::Break(()),
                    _ => ControlFlow::Continue(()),
                }
            });
        next = next.max(sought + 1);
    }
}
