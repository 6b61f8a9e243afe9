//! What a source holds: offsets, times and sizes, from the ends of its segments.

use std::collections::BTreeMap;

use rayon::prelude::*;
use serde::Serialize;

use crate::dir::{NotFound, Replica, Selection, Source};
use crate::log::{Log, Segment};

#[derive(Serialize)]
pub struct Inventory {
    pub size_bytes: u64,
    pub leftover_bytes: u64,
    pub topics: Vec<TopicRow>,
    pub partitions: Vec<PartitionRow>,
    pub leftovers: Vec<LeftoverRow>,
}

/// The size and age of one or more `.log` files.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Span {
    pub size_bytes: u64,
    /// Of the first visible record.
    pub first_timestamp: Option<i64>,
    pub max_timestamp: Option<i64>,
}

#[derive(Serialize)]
pub struct TopicRow {
    pub topic: String,
    pub partition_count: usize,
    pub segment_count: usize,
    #[serde(flatten)]
    pub span: Span,
}

#[derive(Serialize)]
pub struct PartitionRow {
    pub topic: String,
    pub partition: i32,
    pub path: String,
    pub topic_id: Option<String>,
    pub log_start_offset: i64,
    pub local_start_offset: i64,
    /// `None` where the checkpoint is not in the copy.
    pub high_watermark: Option<i64>,
    pub log_end_offset: i64,
    pub segment_count: usize,
    #[serde(flatten)]
    pub span: Span,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub segments: Option<Vec<SegmentRow>>,
}

#[derive(Serialize)]
pub struct SegmentRow {
    pub file: String,
    pub base_offset: i64,
    pub end_offset: i64,
    #[serde(flatten)]
    pub span: Span,
}

/// The segments of one folder that are left over for one reason.
#[derive(Serialize)]
pub struct LeftoverRow {
    pub topic: String,
    pub partition: i32,
    pub path: String,
    pub reason: &'static str,
    pub segment_count: usize,
    pub size_bytes: u64,
}

impl Inventory {
    pub fn take(source: &Source, selection: &Selection, segments: bool) -> Result<Self, NotFound> {
        let replicas = source.select_replicas(selection)?;
        let live = source
            .partitions()
            .iter()
            .filter(|p| selection.matches(p.name()));
        // Chosen here, so that the warnings about the choice come in order.
        let chosen: Vec<_> = live.map(|partition| partition.replica()).collect();
        let describe =
            |replica: &Replica| Some(PartitionRow::new(replica, replica.log()?, segments));
        let partitions: Vec<_> = chosen
            .par_iter()
            .filter_map(|replica| describe(replica))
            .collect();
        let topics = partitions
            .chunk_by(|a, b| a.topic == b.topic)
            .map(TopicRow::new);
        let leftovers: Vec<_> = replicas
            .iter()
            .flat_map(|replica| LeftoverRow::all(replica))
            .collect();
        Ok(Self {
            size_bytes: partitions.iter().map(|row| row.span.size_bytes).sum(),
            leftover_bytes: leftovers.iter().map(|row| row.size_bytes).sum(),
            topics: topics.collect(),
            partitions,
            leftovers,
        })
    }
}

impl Span {
    fn of(log: &Log, segment: &Segment) -> Self {
        let times = log.time_range(segment);
        Self {
            size_bytes: segment.size(),
            first_timestamp: times.first,
            max_timestamp: times.newest,
        }
    }

    fn followed_by(self, later: Self) -> Self {
        Self {
            size_bytes: self.size_bytes + later.size_bytes,
            first_timestamp: self.first_timestamp.or(later.first_timestamp),
            max_timestamp: self.max_timestamp.max(later.max_timestamp),
        }
    }
}

impl TopicRow {
    fn new(partitions: &[PartitionRow]) -> Self {
        let spans = partitions.iter().map(|row| row.span);
        Self {
            topic: partitions[0].topic.clone(),
            partition_count: partitions.len(),
            segment_count: partitions.iter().map(|row| row.segment_count).sum(),
            span: Span {
                first_timestamp: spans.clone().filter_map(|span| span.first_timestamp).min(),
                ..spans.fold(Span::default(), Span::followed_by)
            },
        }
    }
}

impl PartitionRow {
    fn new(replica: &Replica, log: &Log, with_segments: bool) -> Self {
        let spans: Vec<_> = log
            .segments()
            .iter()
            .map(|segment| Span::of(log, segment))
            .collect();
        let segments = log
            .segments()
            .iter()
            .zip(&spans)
            .map(|(segment, &span)| SegmentRow {
                file: segment.file_name(),
                base_offset: segment.base_offset(),
                end_offset: segment.end_offset(),
                span,
            });
        Self {
            topic: replica.name().topic.clone(),
            partition: replica.name().partition,
            path: replica.path().display().to_string(),
            topic_id: replica.topic_id(),
            log_start_offset: log.log_start_offset(),
            local_start_offset: log.local_start_offset(),
            high_watermark: log.high_watermark(),
            log_end_offset: log.log_end_offset(),
            segment_count: spans.len(),
            segments: with_segments.then(|| segments.collect()),
            span: spans
                .iter()
                .copied()
                .fold(Span::default(), Span::followed_by),
        }
    }
}

impl LeftoverRow {
    fn all(replica: &Replica) -> impl Iterator<Item = Self> {
        let mut by_reason = BTreeMap::<_, (usize, u64)>::new();
        for leftover in replica.leftovers() {
            let total = by_reason.entry(leftover.reason).or_default();
            *total = (total.0 + 1, total.1 + leftover.size());
        }
        by_reason
            .into_iter()
            .map(|(reason, (segment_count, size_bytes))| Self {
                topic: replica.name().topic.clone(),
                partition: replica.name().partition,
                path: replica.path().display().to_string(),
                reason: reason.name(),
                segment_count,
                size_bytes,
            })
    }
}
