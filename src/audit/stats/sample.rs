//! What a worker makes of each record. It does the hashing, which leaves little for the one thread that counts.

use serde::Serialize;

use super::placement::PlacementCounter;
use crate::log::{Fate, Output};
use crate::query::render::{BatchInfo, Row};
use crate::segment::{Header, V2_RECORDS_AT};
use crate::util::key_table::Hash;

/// Where a record is, so that its key can be read again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Spot {
    /// The partition's place among those that are read.
    pub target: usize,
    pub offset: i64,
}

/// Sums over records.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Counts {
    pub records: u64,
    pub tombstones: u64,
    pub null_keys: u64,
    pub aborted: u64,
    pub batches: u64,
    pub key_bytes: u64,
    pub value_bytes: u64,
    /// Names and values.
    pub header_bytes: u64,
    /// The batches' bytes on disk, and what they would take without compression.
    pub stored_bytes: u64,
    pub uncompressed_bytes: u64,
}

impl Counts {
    pub(super) fn add(&mut self, other: &Self) {
        self.records += other.records;
        self.tombstones += other.tombstones;
        self.null_keys += other.null_keys;
        self.aborted += other.aborted;
        self.batches += other.batches;
        self.key_bytes += other.key_bytes;
        self.value_bytes += other.value_bytes;
        self.header_bytes += other.header_bytes;
        self.stored_bytes += other.stored_bytes;
        self.uncompressed_bytes += other.uncompressed_bytes;
    }
}

pub(super) struct RecordSample {
    /// `None` for a null key, and where keys are not counted.
    pub key_hash: Option<u64>,
    pub offset: i64,
    pub timestamp: i64,
    pub key_and_value_bytes: u32,
    /// With the headers.
    pub size: u32,
}

pub(super) struct BatchSample {
    pub header: Header,
    /// Of the records that were wanted. The stored and uncompressed bytes are the whole batch's.
    pub counts: Counts,
    /// The number of its topic's partitions, if the keys' placement is checked.
    partitions: Option<u32>,
}

#[derive(Default)]
pub(super) struct Samples {
    pub records: Vec<RecordSample>,
    pub batches: Vec<BatchSample>,
    pub placement: PlacementCounter<i64>,
}

impl Samples {
    #[inline]
    pub fn add(
        &mut self,
        row: &Row<'_>,
        with_keys: bool,
        partitions_of: impl Fn(&str) -> Option<u32>,
    ) {
        let (Row { batch, record, .. }, name) = (row, &row.batch.origin.name);
        let sample = match self.batches.last_mut() {
            Some(last) if last.header.base_offset == batch.header.base_offset => last,
            _ => self.batches.push_mut(BatchSample {
                header: *batch.header,
                counts: Counts {
                    batches: 1,
                    stored_bytes: batch.header.size as u64,
                    uncompressed_bytes: uncompressed_size(batch) as u64,
                    ..Counts::default()
                },
                partitions: partitions_of(&name.topic),
            }),
        };
        let length = |field: Option<&[u8]>| field.map_or(0, <[u8]>::len) as u64;
        let (key, value) = (length(record.key), length(record.value));
        let headers = record
            .headers
            .map(|(name, value)| name.len() as u64 + length(value));
        let (headers, counts): (u64, _) = (headers.sum(), &mut sample.counts);
        counts.records += 1;
        counts.tombstones += u64::from(record.value.is_none());
        counts.null_keys += u64::from(record.key.is_none());
        counts.aborted += u64::from(batch.fate == Some(Fate::Aborted));
        counts.key_bytes += key;
        counts.value_bytes += value;
        counts.header_bytes += headers;
        if let Some((key, partitions)) = record.key.zip(sample.partitions) {
            self.placement
                .check(key, name.partition, partitions, record.offset);
        }
        // A decoded batch takes 2 GiB at most, so the sizes fit.
        self.records.push(RecordSample {
            key_hash: record
                .key
                .filter(|_| with_keys)
                .map(|key| Hash::of(key).words()[0]),
            offset: record.offset,
            timestamp: record.timestamp,
            key_and_value_bytes: (key + value) as u32,
            size: (key + value + headers) as u32,
        });
    }
}

fn uncompressed_size(batch: &BatchInfo<'_>) -> usize {
    match batch.header {
        header if !header.is_compressed() => header.size,
        header if header.is_wrapper() => batch.inflated_len,
        _ => V2_RECORDS_AT + batch.inflated_len,
    }
}

impl Output for Samples {
    fn size(&self) -> usize {
        self.records.size() + self.batches.size()
    }

    fn reset(&mut self) {
        self.records.clear();
        self.batches.clear();
        self.placement = PlacementCounter::default();
    }
}
