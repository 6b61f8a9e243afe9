//! A record reduced to what two copies are compared by.

use crate::log::Fate;
use crate::segment::{Header, Record, TimestampType};
use crate::util::key_table::Hash;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordKind {
    Value,
    Tombstone,
    Control,
}

/// Hashes of a record's key and content, with what its batch says of it.
pub struct RecordDigest {
    pub offset: i64,
    pub timestamp: i64,
    /// `None` for a null key or a control record.
    pub key: Option<Hash>,
    /// A hash of [`fields`], which neither the cleaner nor replication may change.
    pub content: Hash,
    pub kind: RecordKind,
    pub leader_epoch: i32,
    pub producer_id: i64,
    pub fate: Option<Fate>,
    /// The batch's delete horizon.
    pub horizon: Option<i64>,
    /// Whether the format is older than magic 2.
    pub is_legacy: bool,
}

/// The parts of a record's content, by name. A missing field hashes unlike an empty one.
pub fn fields(header: &Header, record: &Record<'_>) -> [(&'static str, [u64; 2]); 6] {
    let hash = |bytes: Option<&[u8]>| bytes.map_or([0; 2], |bytes| Hash::of(bytes).words());
    // The cleaner of Kafka 4 turns magic 0's lack of a timestamp type into CreateTime.
    let is_append_time = header.timestamp_type() == TimestampType::LogAppend;
    let sequence = header.sequence_at(record.offset).unwrap_or(-1) as u32;
    let time = [record.timestamp as u64, is_append_time.into()];
    let epoch_and_sequence = (header.producer_epoch as u64) << 32 | u64::from(sequence);
    let flags = [header.is_transactional(), header.is_control()];
    [
        ("key", hash(record.key)),
        ("value", hash(record.value)),
        ("headers", hash(Some(record.headers.as_bytes()))),
        ("timestamp", time),
        ("producer", [header.producer_id as u64, epoch_and_sequence]),
        ("transaction", flags.map(u64::from)),
    ]
}

impl RecordDigest {
    pub(super) fn new(header: &Header, fate: Option<Fate>, record: &Record<'_>) -> Self {
        let content = fields(header, record).map(|(_, words)| words.map(u64::to_le_bytes));
        Self {
            offset: record.offset,
            timestamp: record.timestamp,
            key: record.key.filter(|_| !header.is_control()).map(Hash::of),
            content: Hash::of(content.as_flattened().as_flattened()),
            kind: match record.value {
                _ if header.is_control() => RecordKind::Control,
                Some(_) => RecordKind::Value,
                None => RecordKind::Tombstone,
            },
            leader_epoch: header.leader_epoch,
            producer_id: header.producer_id,
            fate,
            horizon: header.delete_horizon(),
            is_legacy: header.magic < 2,
        }
    }

    /// Whether two different leaders wrote this offset.
    pub fn forks_from(&self, other: &Self) -> bool {
        self.leader_epoch != other.leader_epoch && self.leader_epoch.min(other.leader_epoch) >= 0
    }
}

/// The fate of a record that both logs have, taken from the log that has its transaction's marker.
pub fn shared_fate([a, b]: [&RecordDigest; 2]) -> Option<Fate> {
    match (a.fate?, b.fate) {
        (Fate::Open, _) | (Fate::Unknown, Some(Fate::Committed | Fate::Aborted)) => b.fate,
        _ => a.fate,
    }
}
