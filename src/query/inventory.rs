//! What a source holds: offsets, times and sizes, from the ends of its segments.

use jiff::Timestamp;
use serde::Serialize;

use crate::cluster::Settings;
use crate::log::{Gap, LeftoverReason, Log};
use crate::source::{METADATA_TOPIC, NotFound, Replica, Selection, Source};
use crate::util::pool::map_all;
use crate::util::text;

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
pub struct SizeAndAge {
    pub size_bytes: u64,
    /// The time of the first visible record.
    pub first_timestamp: Option<i64>,
    pub max_timestamp: Option<i64>,
}

#[derive(Serialize)]
pub struct TopicRow {
    pub topic: String,
    pub partition_count: usize,
    pub segment_count: usize,
    #[serde(flatten)]
    pub stats: SizeAndAge,
    pub cleanup_policy: String,
    /// -1 for no limit, as in Kafka.
    pub retention_ms: i64,
    pub retention_bytes: i64,
    /// The settings for which Kafka's defaults were assumed.
    pub assumed: Vec<&'static str>,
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
    pub stats: SizeAndAge,
    /// Why data that is older than its retention is still here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept_because: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub segments: Option<Vec<SegmentRow>>,
}

#[derive(Serialize)]
pub struct SegmentRow {
    pub file: String,
    pub base_offset: i64,
    pub end_offset: i64,
    #[serde(flatten)]
    pub stats: SizeAndAge,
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
    pub fn new(
        source: &Source,
        selection: &Selection,
        with_segments: bool,
    ) -> Result<Self, NotFound> {
        let (replicas, cluster) = (source.select_replicas(selection)?, source.cluster());
        Replica::list_all(&replicas);
        let live = source.partitions().iter();
        let live = live.filter(|partition| selection.matches(partition.name()));
        // Replicas are chosen on one thread, so that warnings about the choices come in order.
        let chosen = Vec::from_iter(live.filter_map(|p| Some((&**p.replica(), &**p.log()?))));
        let now = source
            .copy_time(cluster)
            .unwrap_or_else(|| Timestamp::now().as_millisecond());
        let rows = map_all(&chosen, |&(replica, log)| {
            let mut problems = log.problems_at_ends();
            let per_segment = SizeAndAge::of_segments(log, |gap| problems.extend(gap.problem()));
            let mut row = PartitionRow::with_stats(replica, log, &per_segment, with_segments);
            if row.topic != METADATA_TOPIC {
                row.kept_because = kept_because(log, &per_segment, &replica.settings(cluster), now);
            }
            (row, problems)
        });
        let (partitions, problems): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        source.diagnostics().extend(problems.into_iter().flatten());
        let mut first = 0;
        let topics = partitions.chunk_by(|a, b| a.topic == b.topic).map(|rows| {
            let settings = chosen[first].0.settings(cluster);
            first += rows.len();
            TopicRow::new(rows, &settings)
        });
        let leftovers = Vec::from_iter(replicas.iter().flat_map(|one| LeftoverRow::all(one)));
        Ok(Self {
            size_bytes: partitions.iter().map(|row| row.stats.size_bytes).sum(),
            leftover_bytes: leftovers.iter().map(|row| row.size_bytes).sum(),
            topics: topics.collect(),
            partitions,
            leftovers,
        })
    }
}

/// Why data is still here that retention or compaction should have removed. Retention deletes whole
/// segments, oldest first, each by its newest timestamp, and the cleaner skips the active segment.
fn kept_because(
    log: &Log,
    per_segment: &[SizeAndAge],
    settings: &Settings<'_>,
    now: i64,
) -> Option<String> {
    /// Clocks differ, and the time of the copy is only known roughly.
    const SLACK_MS: i64 = 3_600_000;
    let policy = settings.cleanup_policy().value;
    let retention = settings.retention_ms().value;
    let is_older =
        |time: Option<i64>, age: i64| time.is_some_and(|time| time < now.saturating_sub(age));
    let active = per_segment.last()?;
    if policy.delete && retention >= 0 {
        let mut segments = log.segments().iter().zip(per_segment);
        if let Some((segment, stats)) =
            segments.find(|(_, stats)| stats.max_timestamp > Some(now.saturating_add(SLACK_MS)))
        {
            let (time, base) = (text::time(stats.max_timestamp?), segment.base_offset());
            return Some(format!(
                "a timestamp in the future ({time}) keeps all from offset {base} on"
            ));
        }
        if is_older(active.first_timestamp, retention) && !is_older(active.max_timestamp, retention)
        {
            return Some(
                "the active segment has not rolled, and its newer records keep its old ones".into(),
            );
        }
    }
    let is_overdue =
        policy.compact && is_older(active.first_timestamp, settings.segment_ms().value);
    is_overdue.then(|| "the active segment has not rolled, so the cleaner cannot reach it".into())
}

impl SizeAndAge {
    /// `meet` is given the gaps at the segments' ends.
    fn of_segments(log: &Log, mut meet: impl FnMut(Gap)) -> Vec<Self> {
        let stats = log.segments().iter().map(|segment| Self {
            size_bytes: segment.size(),
            first_timestamp: log.first_timestamp(segment, &mut meet),
            max_timestamp: log.largest_timestamp(segment, &mut meet),
        });
        stats.collect()
    }

    /// Of files in the order of their records.
    fn total(files: impl Iterator<Item = Self>) -> Self {
        files.fold(Self::default(), |earlier, later| Self {
            size_bytes: earlier.size_bytes + later.size_bytes,
            first_timestamp: earlier.first_timestamp.or(later.first_timestamp),
            max_timestamp: earlier.max_timestamp.max(later.max_timestamp),
        })
    }
}

impl TopicRow {
    fn new(partitions: &[PartitionRow], settings: &Settings<'_>) -> Self {
        let policy = settings.cleanup_policy();
        let (ms, bytes) = (settings.retention_ms(), settings.retention_bytes());
        let assumed = [
            ("cleanup.policy", policy.is_assumed()),
            ("retention.ms", ms.is_assumed()),
            ("retention.bytes", bytes.is_assumed()),
        ];
        let assumed = assumed.into_iter().filter(|&(_, is_assumed)| is_assumed);
        let per_partition = partitions.iter().map(|row| row.stats);
        let firsts = per_partition.clone().filter_map(|row| row.first_timestamp);
        Self {
            topic: partitions[0].topic.clone(),
            cleanup_policy: policy.value.to_string(),
            retention_ms: ms.value,
            retention_bytes: bytes.value,
            assumed: assumed.map(|(name, _)| name).collect(),
            partition_count: partitions.len(),
            segment_count: partitions.iter().map(|row| row.segment_count).sum(),
            stats: SizeAndAge {
                first_timestamp: firsts.min(),
                ..SizeAndAge::total(per_partition)
            },
        }
    }
}

impl PartitionRow {
    pub fn new(replica: &Replica, log: &Log, with_segments: bool) -> Self {
        let per_segment = SizeAndAge::of_segments(log, drop);
        Self::with_stats(replica, log, &per_segment, with_segments)
    }

    fn with_stats(
        replica: &Replica,
        log: &Log,
        per_segment: &[SizeAndAge],
        with_segments: bool,
    ) -> Self {
        let segments = log.segments().iter().zip(per_segment);
        let segments = segments.map(|(segment, &stats)| SegmentRow {
            file: segment.file_name(),
            base_offset: segment.base_offset(),
            end_offset: segment.end_offset(),
            stats,
        });
        Self {
            topic: replica.name().topic.clone(),
            partition: replica.name().partition,
            path: replica.path().display().to_string(),
            topic_id: replica.topic_id(),
            log_start_offset: log.log_start_offset(),
            local_start_offset: log
                .first_offset_on_broker()
                .unwrap_or(0)
                .max(log.local_start_offset()),
            high_watermark: log.high_watermark(),
            log_end_offset: log.log_end_offset(),
            segment_count: per_segment.len(),
            kept_because: None,
            segments: with_segments.then(|| segments.collect()),
            stats: SizeAndAge::total(per_segment.iter().copied()),
        }
    }
}

impl LeftoverRow {
    /// One row for each reason that applies to the folder.
    fn all(replica: &Replica) -> impl Iterator<Item = Self> {
        let leftovers = replica.leftovers();
        LeftoverReason::ALL.into_iter().filter_map(move |reason| {
            let segments = leftovers.iter().filter(|one| one.reason == reason);
            let sizes: Vec<_> = segments.map(|leftover| leftover.size()).collect();
            (!sizes.is_empty()).then(|| Self {
                topic: replica.name().topic.clone(),
                partition: replica.name().partition,
                path: replica.path().display().to_string(),
                reason: reason.name(),
                segment_count: sizes.len(),
                size_bytes: sizes.iter().sum(),
            })
        })
    }
}
