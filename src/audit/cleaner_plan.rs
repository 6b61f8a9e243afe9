//! The cleaner's next pass at the time of the copy, as Kafka's `LogCleanerManager` would plan it.

use std::ops::{ControlFlow, Range};

use serde::Serialize;

use super::disk::PartitionCopy;
use super::rules::{CleanupRules, stated};
use crate::log::{
    ALL_OFFSETS, Depth, Event, Fate, FileKind, Gap, Isolation, Log, ReadOptions, Segment,
    describe_offsets,
};
use crate::segment::{BatchDecoder, Fault, Header};
use crate::util::text;

/// How far the cleaner has come with a part of the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Stage {
    Cleaned,
    /// The next pass cleans it.
    Dirty,
    /// Rolled, but out of the cleaner's reach for now.
    HeldBack,
    Active,
}

#[derive(Debug, Serialize)]
pub struct CleanerPlan {
    /// The time of the copy, for which the plan is made.
    pub as_of: Option<i64>,
    /// Cleaned, dirty, held back and active, in that order. Any of them may be empty.
    pub ranges: [StageRange; 4],
    pub segments: Vec<SegmentRow>,
    pub dirty_ratio: f64,
    /// Whether a running broker would start a pass.
    pub pass_due: bool,
    /// What stops a pass, or keeps it short of the active segment.
    pub obstacles: Vec<Obstacle>,
    #[serde(skip)]
    has_fatal_damage: bool,
}

#[derive(Debug, Serialize)]
pub struct StageRange {
    #[serde(rename = "range")]
    pub stage: Stage,
    pub start_offset: i64,
    pub end_offset: i64,
    pub segments: usize,
    pub size_bytes: u64,
}

#[derive(Debug, Serialize)]
pub struct SegmentRow {
    pub base_offset: i64,
    pub size_bytes: u64,
    #[serde(rename = "range")]
    pub stage: Stage,
}

#[derive(Clone, Debug, Serialize)]
pub struct Obstacle {
    pub reason: ObstacleKind,
    pub message: String,
    /// The first offset that the cleaner cannot reach, or `None` if no pass runs at all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ObstacleKind {
    Damage,
    Policy,
    CleanerDisabled,
    OpenTransaction,
    HighWatermark,
    CompactionLag,
    DirtyRatio,
    OnlyActiveSegment,
}

impl CleanerPlan {
    pub(super) fn new(copy: &PartitionCopy<'_>) -> Self {
        let (log, rules, as_of) = (copy.log.whole(), &copy.rules, copy.time());
        let (start, end) = (log.local_start_offset(), log.log_end_offset());
        let (rolled, active) = match log.segments().split_last() {
            Some((active, rolled)) => (rolled, active.base_offset()),
            None => (&[][..], start),
        };
        let checkpoint = log.checkpoints().first_dirty;
        let first_dirty = checkpoint
            .filter(|offset| (start..=end).contains(offset))
            .unwrap_or(start);
        let unclean = &rolled[log.segment_index(first_dirty).min(rolled.len())..];

        let mut obstacles = limits(log, rules, unclean.iter().map(|segment| &**segment), as_of);
        obstacles.retain(|limit| !unclean.is_empty() && limit.offset < Some(active));
        let limits = obstacles.iter().filter_map(|limit| limit.offset);
        let limit = limits.min().unwrap_or(active);
        // A pass takes whole segments, so it ends before the one that holds the limit.
        let all = log.segments();
        let first_uncleanable = all.get(log.segment_index(limit.max(first_dirty)));
        let reach = first_uncleanable.map_or(start, |segment| segment.base_offset());

        let active = active.max(start);
        let cleaned_end = first_dirty.min(active);
        let dirty_end = reach.clamp(cleaned_end, active);
        let stage = |segment: &Segment| match segment.limit() {
            None => Stage::Active,
            Some(limit) if limit <= first_dirty && first_dirty > start => Stage::Cleaned,
            Some(limit) if limit <= reach => Stage::Dirty,
            Some(_) => Stage::HeldBack,
        };
        let segments = Vec::from_iter(all.iter().map(|segment| SegmentRow {
            base_offset: segment.base_offset(),
            size_bytes: segment.size(),
            stage: stage(segment),
        }));
        let ranges = [
            (Stage::Cleaned, start..cleaned_end),
            (Stage::Dirty, cleaned_end..dirty_end),
            (Stage::HeldBack, dirty_end..active),
            (Stage::Active, active..end),
        ];
        let ranges = ranges.map(|(stage, offsets)| {
            let rows = segments.iter().filter(|row| row.stage == stage);
            StageRange {
                stage,
                start_offset: offsets.start,
                end_offset: offsets.end,
                segments: rows.clone().count(),
                size_bytes: rows.map(|row| row.size_bytes).sum(),
            }
        });

        // Kafka counts a segment that the checkpoint cuts in two on both sides.
        let size_if = |counts: &dyn Fn(&Segment) -> bool| {
            let counted = rolled.iter().filter(|segment| counts(segment));
            counted.map(|segment| segment.size()).sum::<u64>()
        };
        let clean = size_if(&|segment| segment.base_offset() < first_dirty);
        let dirty = size_if(&|segment| {
            segment.limit() > Some(first_dirty) && segment.base_offset() < reach
        });
        let dirty_ratio = dirty as f64 / (clean + dirty).max(1) as f64;
        // max.compaction.lag.ms forces a pass whatever the dirty ratio.
        let is_overdue = || {
            let max_lag = rules.max_lag_ms.value.max(0);
            let deadline = as_of.unwrap_or(0).saturating_sub(max_lag);
            let is_late = |time: i64| 0 < time && time < deadline;
            let mut times = unclean.iter().map(|one| log.first_timestamp(one, drop));
            deadline > 0 && times.any(|time| time.is_some_and(is_late))
        };
        let is_dirty_enough =
            dirty > 0 && (dirty_ratio > rules.min_dirty_ratio.value || is_overdue());
        if dirty > 0 && !is_dirty_enough {
            let least = stated(&rules.min_dirty_ratio, rules.min_dirty_ratio.value);
            let message = format!(
                "the dirty ratio, {dirty_ratio:.2}, is not above min.cleanable.dirty.ratio ({least})"
            );
            obstacles.push(ObstacleKind::DirtyRatio.stops_pass(message));
        } else if dirty == 0 && obstacles.is_empty() {
            let rolls = when_it_rolls(rules);
            let message = format!("only the active segment is left to clean; {rolls}");
            obstacles.push(ObstacleKind::OnlyActiveSegment.stops_pass(message));
        }
        let switched_off = switched_off(rules);
        let pass_due = is_dirty_enough && switched_off.is_none();
        obstacles.splice(..0, switched_off);
        Self {
            as_of,
            ranges,
            segments,
            dirty_ratio,
            pass_due,
            obstacles,
            has_fatal_damage: false,
        }
    }

    pub fn dirty_offsets(&self) -> Range<i64> {
        let [_cleaned, dirty, ..] = &self.ranges;
        dirty.start_offset..dirty.end_offset
    }

    pub(super) fn stage_of(&self, offset: i64) -> Stage {
        let range = self.ranges.iter().find(|range| offset < range.end_offset);
        range.map_or(Stage::Active, |range| range.stage)
    }

    /// Adds the damage in `log` that a pass would meet as an obstacle. A pass reads the log from its
    /// start, checks no CRC, and fails at the first bytes that it cannot parse.
    pub(super) fn add_damage(&mut self, log: &Log, gaps: &[Gap]) {
        let reach = self.dirty_offsets().end;
        let met = gaps
            .iter()
            .filter(|gap| gap.damage.is_some() && gap.offsets.start < reach);
        let fatal = met.clone().find(|gap| !cleaner_can_parse(log, gap));
        self.has_fatal_damage = fatal.is_some();
        let outcome = match fatal {
            Some(_) => "the cleaner gives up on a partition that it cannot parse",
            None => {
                "the cleaner checks no CRC and reads on, and a damaged batch that it thins gets a \
                 valid CRC, which hides the damage for good"
            }
        };
        if let Some(gap) = fatal.or(met.clone().next()) {
            let offsets = describe_offsets(&gap.offsets);
            let message = format!("there is damage at {offsets}; {outcome}");
            self.obstacles
                .insert(0, ObstacleKind::Damage.stops_pass(message));
        }
    }

    /// The damage at which every pass fails.
    pub(super) fn fatal_damage(&self) -> Option<&Obstacle> {
        self.obstacle(ObstacleKind::Damage)
            .filter(|_| self.has_fatal_damage)
    }

    pub fn obstacle(&self, kind: ObstacleKind) -> Option<&Obstacle> {
        self.obstacles.iter().find(|one| one.reason == kind)
    }
}

impl ObstacleKind {
    fn stops_pass(self, message: String) -> Obstacle {
        Obstacle {
            reason: self,
            message,
            offset: None,
        }
    }

    fn stops_at(self, offset: i64, message: String) -> Obstacle {
        Obstacle {
            offset: Some(offset),
            ..self.stops_pass(message)
        }
    }
}

/// Whether the gap's damaged bytes are batches whose records decode, whatever their CRCs.
fn cleaner_can_parse(log: &Log, gap: &Gap) -> bool {
    let segment = log.segments().get(log.segment_index(gap.offsets.start));
    let file = segment.and_then(|segment| segment.bytes(FileKind::Log).ok());
    let damaged = file.as_ref().zip(gap.damage.as_ref());
    let Some(mut rest) = damaged.and_then(|(file, damage)| file.get(damage.bytes.clone())) else {
        return false;
    };
    let mut decoder = BatchDecoder::new(ReadOptions::DEFAULT_MAX_BATCH_BYTES);
    while let Ok(header) = Header::parse(rest) {
        let (batch, after) = rest.split_at(header.size);
        match decoder.decode_as_stored(&header, batch) {
            Ok(_) | Err(Fault::OverLimit(_)) if after.is_empty() => return true,
            Ok(_) | Err(Fault::OverLimit(_)) => rest = after,
            Err(_) => break,
        }
    }
    false
}

/// What keeps a pass short of the log's end, besides the active segment, in offset order.
fn limits<'a>(
    log: &Log,
    rules: &CleanupRules,
    mut unclean: impl Iterator<Item = &'a Segment>,
    as_of: Option<i64>,
) -> Vec<Obstacle> {
    // Finding open transactions reads the log, which is needless if no segment has rolled.
    let has_rolled = log.segments().len() > 1;
    let open = has_rolled.then(|| oldest_open_transaction(log)).flatten().map(|(producer, offset)| {
        let message = format!("producer {producer} has had a transaction open since offset {offset}; `txns` shows how to end it");
        ObstacleKind::OpenTransaction.stops_at(offset, message)
    });
    let unreplicated = log.high_watermark().map(|offset| {
        let message = format!("the high watermark, as last checkpointed, is only {offset}");
        ObstacleKind::HighWatermark.stops_at(offset, message)
    });
    let lag = rules.min_lag_ms.value;
    let too_recent = as_of.filter(|_| lag > 0).and_then(|now| {
        unclean.find_map(|segment| {
            let cleanable_from = log.largest_timestamp(segment, drop)?.saturating_add(lag);
            let offset = segment.base_offset();
            (cleanable_from > now).then(|| {
                let (lag, cleanable_from) = (text::duration(lag), text::time(cleanable_from));
                let message = format!(
                    "min.compaction.lag.ms ({lag}) holds back segment {offset} until {cleanable_from}"
                );
                ObstacleKind::CompactionLag.stops_at(offset, message)
            })
        })
    });
    let mut limits = Vec::from_iter(open.into_iter().chain(unreplicated).chain(too_recent));
    limits.sort_by_key(|limit| limit.offset);
    limits
}

/// Its producer id and first offset.
fn oldest_open_transaction(log: &Log) -> Option<(i64, i64)> {
    let offsets = match log.visible(Isolation::ReadCommitted) {
        stable if stable.end == ALL_OFFSETS.end => return None,
        // It may have begun below the log start.
        stable if stable.is_empty() => ALL_OFFSETS,
        stable => stable.end..i64::MAX,
    };
    let scan = log.scan(offsets).depth(Depth::Batches);
    scan.run(|event| match event {
        Event::Batch(batch) if batch.fate() == Some(Fate::Open) => {
            ControlFlow::Break((batch.header.producer_id, batch.header.base_offset))
        }
        _ => ControlFlow::Continue(()),
    })
}

fn switched_off(rules: &CleanupRules) -> Option<Obstacle> {
    let policy = &rules.policy;
    if !policy.value.compact {
        let policy = stated(policy, policy.value);
        let message = format!("cleanup.policy ({policy}) does not have compact");
        return Some(ObstacleKind::Policy.stops_pass(message));
    }
    let message = "log.cleaner.enable is false".to_owned();
    (!rules.cleaner_enable.value).then(|| ObstacleKind::CleanerDisabled.stops_pass(message))
}

pub(super) fn when_it_rolls(rules: &CleanupRules) -> String {
    let size = text::size(rules.segment_bytes.value.unsigned_abs());
    let age = text::duration(rules.roll_ms());
    format!("a write rolls it at {size} or after {age}")
}
