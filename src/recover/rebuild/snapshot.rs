//! The bytes of a KRaft snapshot: batches of metadata records between a header and a footer.

use anyhow::Result;
use serde_json::{Value as Json, json};

use super::voters::Voter;
use crate::cluster::SnapshotId;
use crate::payload::internal::encode;
use crate::segment::{Header, Headers, Record, write_batch};

/// Far below the 8 MiB that Kafka reads at once, as no record is large.
const RECORDS_PER_BATCH: usize = 100;
const CONTROL: i16 = 0x20;

// How far the new log starts beyond the old one.
const OFFSET_MARGIN: i64 = 1_000_000_000;
const EPOCH_MARGIN: i32 = 1_000_000;

/// A snapshot at offset 0 would only be a proposal, which releases read in different ways. One at a
/// later offset is the cluster's state to all of them. Far beyond the old log's `end`, it also
/// outranks a copy of that log which was left on some node.
pub(super) fn id_after((end_offset, epoch): (i64, i32)) -> SnapshotId {
    // A file's name can claim any number, and the quorum needs room to go on counting.
    SnapshotId {
        end_offset: end_offset.min(i64::MAX / 2) + OFFSET_MARGIN,
        epoch: epoch.min(i32::MAX / 2) + EPOCH_MARGIN,
    }
}

pub(super) fn file_name(id: SnapshotId) -> String {
    format!("{:020}-{:010}.checkpoint", id.end_offset, id.epoch)
}

pub(super) struct SnapshotWriter {
    bytes: Vec<u8>,
    next_offset: i64,
    epoch: i32,
    timestamp: i64,
}

impl SnapshotWriter {
    pub fn new(epoch: i32, timestamp: i64) -> Result<Self> {
        let mut writer = Self {
            bytes: Vec::new(),
            next_offset: 0,
            epoch,
            timestamp,
        };
        writer.control(
            "SNAPSHOT_HEADER",
            json!({"lastContainedLogTimestamp": timestamp}),
        )?;
        Ok(writer)
    }

    /// Makes the quorum a dynamic one.
    pub fn voters(&mut self, voters: &[Voter], listener: &str) -> Result<()> {
        let voters = Json::from_iter(voters.iter().map(|voter| {
            json!({
                "voterId": voter.id,
                "voterDirectoryId": voter.directory_id,
                "endpoints": [{"name": listener, "host": voter.host, "port": voter.port}],
                "kRaftVersionFeature": {"minSupportedVersion": 0, "maxSupportedVersion": 1},
            })
        }));
        self.control("KRAFT_VERSION", json!({"kRaftVersion": 1}))?;
        self.control("KRAFT_VOTERS", json!({"voters": voters}))
    }

    pub fn finish(mut self, values: &[Vec<u8>]) -> Result<Vec<u8>> {
        for values in values.chunks(RECORDS_PER_BATCH) {
            self.batch(0, None, values);
        }
        self.control("SNAPSHOT_FOOTER", json!({}))?;
        Ok(self.bytes)
    }

    fn control(&mut self, kind: &str, data: Json) -> Result<()> {
        let (key, value) = encode::control(kind, data)?;
        self.batch(CONTROL, Some(&key), &[value]);
        Ok(())
    }

    fn batch(&mut self, attributes: i16, key: Option<&[u8]>, values: &[Vec<u8>]) {
        let offsets = self.next_offset..self.next_offset + values.len() as i64;
        let header = Header {
            leader_epoch: self.epoch,
            attributes,
            base_timestamp: self.timestamp,
            max_timestamp: self.timestamp,
            ..Header::spanning(offsets.clone())
        };
        self.next_offset = offsets.end;
        let records = offsets.zip(values).map(|(offset, value)| Record {
            offset,
            timestamp: self.timestamp,
            key,
            value: Some(value),
            headers: Headers::default(),
        });
        write_batch(&mut self.bytes, &header, records);
    }
}
