//! Replays `__remote_log_metadata`, the brokers' account of what they have uploaded and deleted.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::cluster::SkippedRecords;
use crate::diagnostic::Diagnostics;
use crate::log::checkpoint::{EpochEntry, LeaderEpochs};
use crate::log::{ALL_OFFSETS, Event, Log, UploadState};
use crate::payload::internal::{self, REMOTE_LOG_METADATA, Struct};

/// One segment, as the metadata has it.
pub(super) struct Upload {
    pub offsets: Range<i64>,
    pub size: u64,
    pub epochs: LeaderEpochs,
    pub state: UploadState,
}

/// All records about one partition are in one partition of the metadata topic.
#[derive(Default)]
pub(super) struct Uploads {
    pub by_segment_id: BTreeMap<String, Upload>,
    /// Whether that partition was read from its first record on, with none lost.
    pub is_whole: bool,
}

/// By topic id and partition.
type ByPartition = HashMap<(String, i32), Uploads>;

pub struct RemoteLogMetadata {
    /// Opens the metadata topic's partitions.
    logs: Box<dyn Fn() -> Vec<Arc<Log>> + Send + Sync>,
    /// Only these topics are kept, as a cluster can have millions of remote segments.
    topic_ids: HashSet<String>,
    diagnostics: Diagnostics,
    replayed: OnceLock<ByPartition>,
}

impl RemoteLogMetadata {
    pub fn new(
        logs: impl Fn() -> Vec<Arc<Log>> + Send + Sync + 'static,
        topic_ids: HashSet<String>,
        diagnostics: Diagnostics,
    ) -> Self {
        Self {
            logs: Box::new(logs),
            topic_ids,
            diagnostics,
            replayed: OnceLock::new(),
        }
    }

    pub(super) fn of(&self, topic_id: &str, partition: i32) -> Option<&Uploads> {
        let replay = || {
            (self.logs)()
                .iter()
                .flat_map(|log| self.replay(log))
                .collect()
        };
        self.replayed
            .get_or_init(replay)
            .get(&(topic_id.to_owned(), partition))
    }

    fn replay(&self, log: &Log) -> ByPartition {
        let (mut found, mut skipped) = (ByPartition::new(), SkippedRecords::default());
        let mut is_whole = log.local_start_offset() == 0;
        log.scan(ALL_OFFSETS).for_each(|event| match event {
            Event::Gap(gap) => is_whole &= gap.is_explained(),
            Event::Batch(batch) if batch.header.is_control() => {}
            Event::Batch(batch) => {
                for record in batch.records.iter() {
                    match record.value.map(internal::remote_log) {
                        Some(Ok(message)) => _ = self.apply(&message.data, &mut found),
                        Some(Err(why)) => {
                            skipped.add(record.offset, why);
                            is_whole = false;
                        }
                        None => {}
                    }
                }
            }
        });
        skipped.report(log.folder(), REMOTE_LOG_METADATA, &self.diagnostics);
        found
            .values_mut()
            .for_each(|uploads| uploads.is_whole = is_whole);
        found
    }

    /// A segment's first record describes it, and the later ones only change its state.
    fn apply(&self, record: &Struct<'_>, found: &mut ByPartition) -> Option<()> {
        let id = record.child("remoteLogSegmentId")?;
        let partition = id.child("topicIdPartition")?;
        let topic_id = partition
            .uuid("id")
            .filter(|id| self.topic_ids.contains(id))?;
        let uploads = found
            .entry((topic_id, partition.int("partition")?))
            .or_default();
        let state = match record.int::<i8>("remoteLogSegmentState")? {
            0 => UploadState::Started,
            1 => UploadState::Finished,
            _ => UploadState::Deleted,
        };
        let Some(start) = record.int("startOffset") else {
            uploads.by_segment_id.get_mut(&id.uuid("id")?)?.state = state;
            return Some(());
        };
        let epochs = record.structs("segmentLeaderEpochs");
        let epochs = epochs.filter_map(|it| it.int("leaderEpoch").zip(it.int("offset")));
        let upload = Upload {
            offsets: start..record.int::<i64>("endOffset")?.saturating_add(1),
            size: record.int("segmentSizeInBytes")?,
            epochs: leader_epochs(&epochs.collect()),
            state,
        };
        uploads.by_segment_id.insert(id.uuid("id")?, upload);
        Some(())
    }
}

pub(super) fn leader_epochs(starts: &BTreeMap<i32, i64>) -> LeaderEpochs {
    let entry = |(&epoch, &start_offset)| EpochEntry {
        epoch,
        start_offset,
    };
    LeaderEpochs(starts.iter().map(entry).collect())
}
