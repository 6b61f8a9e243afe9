//! KRaft's snapshots: the whole image below one offset, as records.

use anyhow::{Context, Result, bail, ensure};

use super::topics::OffsetAndTimestamp;
use crate::log::{Log, ReadOptions};
use crate::payload::internal;
use crate::segment::{BatchDecoder, Header, Record};
use crate::storage::Location;

/// From a name such as `00000000000000000042-0000000001.checkpoint`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SnapshotId {
    /// The first offset of the log that the snapshot does not cover.
    pub end_offset: i64,
    pub epoch: i32,
}

impl SnapshotId {
    pub fn parse(name: &str) -> Option<Self> {
        let (offset, epoch) = name.strip_suffix(".checkpoint")?.split_once('-')?;
        Some(Self {
            end_offset: offset.parse().ok()?,
            epoch: epoch.parse().ok()?,
        })
    }
}

#[derive(Debug)]
pub struct Snapshot {
    pub id: SnapshotId,
    pub path: Location,
}

impl Snapshot {
    /// The finished snapshots in the metadata log's folder, oldest first.
    pub fn list(log: &Log) -> Vec<Self> {
        let snapshots = log.other_entries().iter().filter_map(|entry| {
            let id = SnapshotId::parse(entry.name.to_str()?)?;
            let path = log.folder().join(&entry.name);
            Some(Self { id, path })
        });
        let mut snapshots: Vec<_> = snapshots.collect();
        snapshots.sort_by_key(|snapshot| snapshot.id);
        snapshots
    }

    pub fn newest_intact(log: &Log) -> Option<Self> {
        let mut snapshots = Self::list(log).into_iter();
        snapshots.rfind(|snapshot| snapshot.read(&mut log.decoder(), |_| {}).is_ok())
    }

    /// The time of the last record that the snapshot covers, if its header can be read.
    pub fn timestamp(&self, decoder: &mut BatchDecoder) -> Option<i64> {
        let file = self.path.bytes().ok()?;
        let header = Header::parse(&file).ok()?;
        let batch = &file[..header.size];
        header.check_crc(batch).ok()?;
        let record = decoder.decode(&header, batch).ok()?.iter().next()?;
        let (id, _) = internal::control_type(record.key?).ok()?;
        let message = internal::control(id, record.value?).ok()?;
        message.data.int("lastContainedLogTimestamp")
    }

    /// Visits the data records. A snapshot is of use only whole, so any flaw is an error.
    pub fn read(&self, decoder: &mut BatchDecoder, mut visit: impl FnMut(&Record)) -> Result<()> {
        let file = self.path.bytes()?;
        let (mut position, mut next_offset) = (0, 0);
        while position < file.len() {
            let place = || format!("byte {position}");
            let header = Header::parse(&file[position..]).with_context(place)?;
            let batch = &file[position..][..header.size];
            header.check_crc(batch).with_context(place)?;
            ensure!(
                header.base_offset == next_offset,
                "byte {position}: records are missing"
            );
            for record in decoder.decode(&header, batch).with_context(place)?.iter() {
                if !header.is_control() {
                    visit(&record);
                } else if let Ok((_, Some("SNAPSHOT_FOOTER"))) =
                    internal::control_type(record.key.unwrap_or_default())
                {
                    return Ok(());
                }
            }
            (position, next_offset) = (position + header.size, header.next_offset());
        }
        bail!("it ends without a footer")
    }
}

/// The snapshots beside `log`, oldest first, each with the last record that it covers.
pub(super) fn dated_snapshots(log: &Log) -> Vec<(Snapshot, OffsetAndTimestamp)> {
    let mut decoder = decoder();
    // The snapshot at offset 0 is from `kafka-storage.sh format`, and the log repeats its records.
    let mut snapshots = Snapshot::list(log);
    snapshots.retain(|snapshot| snapshot.id.end_offset > 0);
    let dated = snapshots.into_iter().map(|snapshot| {
        let timestamp = snapshot.timestamp(&mut decoder).unwrap_or(-1);
        let offset = snapshot.id.end_offset - 1;
        (snapshot, OffsetAndTimestamp { offset, timestamp })
    });
    dated.collect()
}

pub(super) fn decoder() -> BatchDecoder {
    BatchDecoder::new(ReadOptions::DEFAULT_MAX_BATCH_BYTES)
}
