//! One partition, and what a consumer would get from it.

use std::collections::HashMap;

use super::{Batch, Fate, Marker, Record};

/// Which offset an `.index` entry names depends on who wrote it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IndexStyle {
    /// The last offset of the batch at the entry's position.
    Leader,
    /// The last offset of an append of this many batches, as a follower or the cleaner writes.
    Follower(usize),
    /// The first offset of the batch, as Kafka 1.1 and older wrote.
    FirstOffset,
}

#[derive(Clone, Debug)]
pub struct Segment {
    pub base_offset: i64,
    pub batches: Vec<Batch>,
}

#[derive(Clone, Debug)]
pub struct Log {
    pub topic: String,
    pub partition: i32,
    /// 22 characters of base64url.
    pub topic_id: String,
    pub segments: Vec<Segment>,
    /// For `log-start-offset-checkpoint`. Below the first segment, it means tiered storage.
    pub checkpointed_start: Option<i64>,
    /// The log's end, if not set.
    pub high_watermark: Option<i64>,
    /// For `cleaner-offset-checkpoint`.
    pub first_dirty_offset: Option<i64>,
    pub index_style: IndexStyle,
    pub index_interval: usize,
}

impl Log {
    /// One empty segment at offset 0.
    pub fn new(topic: &str, partition: i32) -> Self {
        let log = Self {
            topic: topic.to_owned(),
            partition,
            topic_id: format!("Topic{:016x}A", crc32c::crc32c(topic.as_bytes())),
            segments: Vec::new(),
            checkpointed_start: None,
            high_watermark: None,
            first_dirty_offset: None,
            index_style: IndexStyle::Leader,
            index_interval: 200,
        };
        log.roll_at(0)
    }

    /// `orders-0`, with these batches in one segment named for the first.
    pub fn of(batches: impl IntoIterator<Item = Batch>) -> Self {
        let mut batches = batches.into_iter().peekable();
        let base_offset = batches.peek().map_or(0, |batch| batch.base_offset);
        batches.fold(Self::new("orders", 0).roll_at(base_offset), Self::with)
    }

    /// Adds `segments` segments, each of `batches` batches of `records` plain records.
    pub fn filled(mut self, segments: usize, batches: usize, records: i64) -> Self {
        for _ in 0..segments {
            self = self.roll();
            for _ in 0..batches {
                let next = self.end_offset();
                self.push(Batch::of(next..next + records));
            }
        }
        self
    }

    pub fn with(mut self, batch: Batch) -> Self {
        self.push(batch);
        self
    }

    pub fn push(&mut self, batch: Batch) {
        assert!(batch.base_offset >= self.end_offset(), "offsets must rise");
        self.segments.last_mut().unwrap().batches.push(batch);
    }

    pub fn roll(self) -> Self {
        let end = self.end_offset();
        self.roll_at(end)
    }

    /// Starts a segment, in place of the last if that is empty.
    pub fn roll_at(mut self, base_offset: i64) -> Self {
        self.segments.pop_if(|last| last.batches.is_empty());
        self.segments.push(Segment {
            base_offset,
            batches: Vec::new(),
        });
        self
    }

    pub fn in_one_segment(mut self) -> Self {
        for later in self.segments.split_off(1) {
            self.segments[0].batches.extend(later.batches);
        }
        self
    }

    pub fn folder_name(&self) -> String {
        format!("{}-{}", self.topic, self.partition)
    }

    pub fn batches(&self) -> impl DoubleEndedIterator<Item = &Batch> {
        self.segments.iter().flat_map(|segment| &segment.batches)
    }

    /// The first offset held locally that a consumer may read.
    pub fn start_offset(&self) -> i64 {
        let first = self.segments[0].base_offset;
        self.checkpointed_start.unwrap_or(first).max(first)
    }

    pub fn end_offset(&self) -> i64 {
        let active = &self.segments[self.segments.len() - 1];
        let last = active.batches.last();
        last.map_or(active.base_offset, |batch| batch.last_offset + 1)
    }

    /// Each batch with its fate: that of the next marker from its producer, whatever the epoch.
    pub fn fates(&self) -> Vec<(&Batch, Option<Fate>)> {
        let mut next_marker = HashMap::new();
        let mut fates = Vec::new();
        for batch in self.batches().rev() {
            if let Some(marker) = batch.as_marker() {
                next_marker.insert(batch.producer_id, marker);
            }
            let fate = match next_marker.get(&batch.producer_id) {
                Some(Marker::Commit) => Fate::Committed,
                Some(Marker::Abort) => Fate::Aborted,
                None => Fate::Open,
            };
            let has_fate = batch.transactional && !batch.control;
            fates.push((batch, has_fate.then_some(fate)));
        }
        fates.reverse();
        fates
    }

    /// Every data record on disk, those below the log start included.
    pub fn records_on_disk(&self) -> Vec<Record> {
        let mut records = Vec::new();
        for (batch, txn) in self.fates() {
            for message in batch.messages.iter().filter(|_| !batch.control) {
                let (timestamp, timestamp_type) = batch.timestamp_of(message);
                records.push(Record {
                    topic: self.topic.clone(),
                    partition: self.partition,
                    offset: message.offset,
                    timestamp,
                    timestamp_type,
                    key: message.key.clone(),
                    value: message.value.clone(),
                    headers: message.headers.clone(),
                    txn,
                });
            }
        }
        records
    }

    /// What a `read_uncommitted` consumer gets.
    pub fn records(&self) -> Vec<Record> {
        let mut records = self.records_on_disk();
        records.retain(|record| record.offset >= self.start_offset());
        records
    }

    /// Where the first open transaction starts, or the log's end.
    pub fn last_stable_offset(&self) -> i64 {
        let mut fates = self.fates().into_iter();
        let open = fates.find(|(_, fate)| *fate == Some(Fate::Open));
        open.map_or(self.end_offset(), |(batch, _)| batch.base_offset)
    }

    /// What a `read_committed` consumer gets.
    pub fn committed(&self) -> Vec<Record> {
        let stable = self.last_stable_offset();
        let mut records = self.records();
        records.retain(|record| record.offset < stable && record.txn != Some(Fate::Aborted));
        records
    }
}
