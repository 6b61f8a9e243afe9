//! What a tier holds of one partition, whichever plug-in wrote it.

use std::ops::Range;
use std::sync::Arc;

use crate::diagnostic::{Code, Diagnostic};
use crate::log::checkpoint::{LeaderEpochs, read_parsed};
use crate::log::names::{FileKind, FileName};
use crate::log::segment::Segment;
use crate::log::store::Store;
use crate::segment::Bounds;
use crate::storage::{Entry, Location};

pub struct Tier {
    pub folder: Location,
    /// By base offset. They may overlap.
    pub segments: Vec<RemoteSegment>,
    /// Whether Kafka's own tiered storage wrote it. An uploader beside the broker knows no topic ids,
    /// and its copies outlive the broker's log start.
    pub is_managed_by_kafka: bool,
    /// The folder's entries that belong to no segment.
    pub others: Vec<Entry>,
}

/// One uploaded segment.
pub struct RemoteSegment {
    /// The `.log` object. Its indexes differ from it by their extension alone.
    pub file: Location,
    pub indexes: Vec<FileKind>,
    pub offsets: Range<i64>,
    /// Whether the metadata or a manifest gives the end of `offsets`, and not the object's batches.
    pub is_end_declared: bool,
    /// Empty if they are not known.
    pub epochs: LeaderEpochs,
    pub presence: Presence,
    pub state: UploadState,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Presence {
    Readable,
    /// The `.log` object is here, and cannot be read for this reason.
    Unread(String),
    /// Only the metadata, or the segment's other objects, tell of it.
    Absent,
}

/// What `__remote_log_metadata` says of a segment, with the most trusted first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum UploadState {
    Finished,
    /// The partition's metadata was not given, or not all of it.
    Unknown,
    Unlisted,
    /// The copy has begun, and the object has the size that it should have.
    Started,
    /// The copy has begun, and the object is not whole.
    Partial,
    Deleted,
}

impl UploadState {
    /// Whether the segment can be part of the log.
    pub fn counts(self) -> bool {
        self < Self::Partial
    }
}

impl RemoteSegment {
    /// The whole object, as a segment that holds no offset from `limit` on.
    pub(super) fn open(&self, limit: Option<i64>, store: &Arc<Store>) -> Segment {
        let bounds = Bounds {
            base_offset: self.offsets.start,
            limit,
            ..Bounds::default()
        };
        let name = |&kind| FileName::new(self.offsets.start, kind);
        let indexes = self.indexes.iter().map(name).collect();
        Segment::new(self.file.clone(), bounds, indexes, store).in_tier()
    }

    /// Finds its end in the object itself, for want of any other word on it.
    pub fn measure(&mut self, store: &Arc<Store>) {
        // No empty segment is uploaded, so this one held at least its base offset.
        let end = self.open(None, store).end_offset();
        self.offsets.end = end.max(self.offsets.start.saturating_add(1));
        if self.file.stat().is_ok_and(|stat| stat.size == 0) {
            self.presence = Presence::Absent;
        }
    }

    /// The partition's leader epochs up to this segment's end, as the leader uploaded them.
    pub fn epoch_history(&self) -> Option<LeaderEpochs> {
        let path = self.file.with_extension("leader_epoch_checkpoint");
        let epochs = read_parsed(&self.file.at(path), LeaderEpochs::parse);
        epochs.ok()?.filter(LeaderEpochs::is_ascending)
    }

    pub(super) fn newest_epoch(&self) -> Option<i32> {
        self.epochs.epoch_at(self.offsets.end - 1)
    }

    /// The offset from which it was written under other leaders than `lineage` names, or else its end.
    pub(super) fn agrees_until(&self, lineage: &LeaderEpochs) -> i64 {
        let starts = self.epochs.0.iter().chain(&lineage.0);
        let starts = starts.map(|entry| entry.start_offset.max(self.offsets.start));
        let differs = |&offset: &i64| {
            let both = self.epochs.epoch_at(offset).zip(lineage.epoch_at(offset));
            both.is_some_and(|(ours, theirs)| ours != theirs)
        };
        starts.filter(differs).fold(self.offsets.end, i64::min)
    }

    /// A warning, if it may hold records that cannot be read.
    pub(super) fn unread(&self) -> Option<Diagnostic> {
        let Presence::Unread(why) = &self.presence else {
            return None;
        };
        let message = format!("it may hold records, but was not read: {why}");
        Some(Diagnostic::warning(Code::UnreadFile, &self.file, message).unread())
    }
}
