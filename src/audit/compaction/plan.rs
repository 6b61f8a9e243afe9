//! What the cleaner would make of a partition at the time of the copy, as `LogCleanerManager` decides it.

use std::ops::Range;

use serde::Serialize;

use super::disk::Held;
use super::rules::{Rules, if_assumed};
use crate::log::{Damage, Log, Segment, describe_offsets};
use crate::util::text;

const DAMAGE: &str = "damage";

/// The four ranges of a log, in offset order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Cleaned,
    /// The next pass takes it.
    Dirty,
    /// Rolled, but out of the cleaner's reach for now.
    HeldBack,
    Active,
}

#[derive(Debug, Serialize)]
pub struct Plan {
    /// The time for which it holds.
    pub as_of: Option<i64>,
    /// In the order of [`Stage`].
    pub ranges: [Stretch; 4],
    pub segments: Vec<SegmentRow>,
    pub dirty_ratio: f64,
    /// Whether a running broker would start a pass.
    pub pass_due: bool,
    /// What stops a pass, or keeps it short of the active segment.
    pub obstacles: Vec<Obstacle>,
}

#[derive(Debug, Serialize)]
pub struct Stretch {
    pub range: Stage,
    pub start_offset: i64,
    pub end_offset: i64,
    pub segments: usize,
    pub size_bytes: u64,
}

#[derive(Debug, Serialize)]
pub struct SegmentRow {
    pub base_offset: i64,
    pub size_bytes: u64,
    pub range: Stage,
}

#[derive(Clone, Debug, Serialize)]
pub struct Obstacle {
    pub reason: &'static str,
    pub message: String,
    /// The first offset that it keeps from the cleaner, unless it stops the whole pass.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<i64>,
}

impl Plan {
    pub(super) fn new(held: &Held<'_>) -> Self {
        let (log, rules, as_of) = (held.log.whole(), &held.rules, held.time());
        let (start, end) = (log.local_start_offset(), log.log_end_offset());
        let active = log
            .segments()
            .last()
            .map_or(start, |active| active.base_offset());
        let checkpoint = log.checkpoints().first_dirty;
        let first_dirty = checkpoint
            .filter(|offset| (start..=end).contains(offset))
            .unwrap_or(start);
        let rolled = log
            .segments()
            .split_last()
            .map_or(&[][..], |(_, rolled)| rolled);
        let unclean = &rolled[log.segment_index(first_dirty).min(rolled.len())..];

        let mut obstacles = limits(log, rules, unclean.iter().map(|segment| &**segment), as_of);
        obstacles.retain(|limit| !unclean.is_empty() && limit.offset < Some(active));
        let limit = obstacles
            .iter()
            .filter_map(|limit| limit.offset)
            .min()
            .unwrap_or(active);
        let reach = log
            .segments()
            .get(log.segment_index(limit.max(first_dirty)))
            .map_or(start, |s| s.base_offset());

        let active = active.max(start);
        let cleaned_end = first_dirty.min(active);
        let bounds = [
            start,
            cleaned_end,
            reach.clamp(cleaned_end, active),
            active,
            end,
        ];
        let stage = |segment: &Segment| match segment.limit() {
            None => Stage::Active,
            Some(limit) if limit <= first_dirty && first_dirty > start => Stage::Cleaned,
            Some(limit) if limit <= reach => Stage::Dirty,
            Some(_) => Stage::HeldBack,
        };
        let segments: Vec<_> = log
            .segments()
            .iter()
            .map(|segment| SegmentRow {
                base_offset: segment.base_offset(),
                size_bytes: segment.size(),
                range: stage(segment),
            })
            .collect();
        let ranges = [Stage::Cleaned, Stage::Dirty, Stage::HeldBack, Stage::Active].map(|range| {
            let rows = segments.iter().filter(|row| row.range == range);
            Stretch {
                range,
                start_offset: bounds[range as usize],
                end_offset: bounds[range as usize + 1],
                segments: rows.clone().count(),
                size_bytes: rows.map(|row| row.size_bytes).sum(),
            }
        });

        // Kafka counts a segment that the checkpoint cuts in two on both sides.
        let size_if = |counts: &dyn Fn(&Segment) -> bool| {
            rolled
                .iter()
                .filter(|s| counts(s))
                .map(|s| s.size())
                .sum::<u64>()
        };
        let clean = size_if(&|segment| segment.base_offset() < first_dirty);
        let dirty = size_if(&|segment| {
            segment.limit() > Some(first_dirty) && segment.base_offset() < reach
        });
        let dirty_ratio = dirty as f64 / (clean + dirty).max(1) as f64;
        let is_overdue = || {
            let deadline = as_of
                .unwrap_or(0)
                .saturating_sub(rules.max_lag_ms.value.max(0));
            let is_late = |time: i64| 0 < time && time < deadline;
            deadline > 0
                && unclean
                    .iter()
                    .any(|segment| log.time_range(segment).first.is_some_and(is_late))
        };
        let is_dirty_enough =
            dirty > 0 && (dirty_ratio > rules.min_dirty_ratio.value || is_overdue());
        if dirty > 0 && !is_dirty_enough {
            obstacles.push(too_clean(rules, dirty_ratio));
        } else if dirty == 0 && obstacles.is_empty() {
            obstacles.push(only_active(rules));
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
        }
    }

    pub fn offsets(&self, stage: Stage) -> Range<i64> {
        let stretch = &self.ranges[stage as usize];
        stretch.start_offset..stretch.end_offset
    }

    pub(super) fn stage_of(&self, offset: i64) -> Stage {
        let stretch = self
            .ranges
            .iter()
            .find(|stretch| offset < stretch.end_offset);
        stretch.map_or(Stage::Active, |stretch| stretch.range)
    }

    /// A pass reads the log from its start, and ends at the first bytes that it cannot parse.
    pub(super) fn meet(&mut self, damage: &[Damage]) {
        let reach = self.offsets(Stage::Dirty).end;
        if let Some(damage) = damage.iter().find(|damage| damage.lost.start < reach) {
            let message = format!(
                "there is damage at {}; the cleaner gives up on a partition that it cannot parse",
                describe_offsets(&damage.lost)
            );
            self.obstacles.insert(0, Obstacle::to_all(DAMAGE, message));
        }
    }

    pub(super) fn damage(&self) -> Option<&Obstacle> {
        self.obstacles
            .first()
            .filter(|first| first.reason == DAMAGE)
    }
}

impl Obstacle {
    fn to_all(reason: &'static str, message: String) -> Self {
        Self {
            reason,
            message,
            offset: None,
        }
    }

    fn from(offset: i64, reason: &'static str, message: String) -> Self {
        Self {
            reason,
            message,
            offset: Some(offset),
        }
    }
}

/// The offsets beyond which the cleaner does not go, besides the active segment.
fn limits<'a>(
    log: &Log,
    rules: &Rules,
    mut unclean: impl Iterator<Item = &'a Segment>,
    as_of: Option<i64>,
) -> Vec<Obstacle> {
    // With nothing to clean, the pass over the log for its transactions can be saved.
    let has_rolled = log.segments().len() > 1;
    let open = has_rolled.then(|| log.open_transactions().first().copied()).flatten().map(|txn| {
        let (producer, offset) = (txn.producer_id, txn.first_offset);
        let message = format!("producer {producer} has had a transaction open since offset {offset}; `txns` shows how to end it");
        Obstacle::from(offset, "open_transaction", message)
    });
    let unreplicated = log.high_watermark().map(|offset| {
        let message = format!("the high watermark, as last checkpointed, is only {offset}");
        Obstacle::from(offset, "high_watermark", message)
    });
    let lag = rules.min_lag_ms.value;
    let young = as_of.filter(|_| lag > 0).and_then(|now| {
        unclean.find_map(|segment| {
            let ripe = log.time_range(segment).newest?.saturating_add(lag);
            let offset = segment.base_offset();
            (ripe > now).then(|| {
                let (lag, ripe) = (text::duration(lag), text::time(ripe));
                let message = format!(
                    "min.compaction.lag.ms ({lag}) holds back segment {offset} until {ripe}"
                );
                Obstacle::from(offset, "compaction_lag", message)
            })
        })
    });
    let mut limits: Vec<_> = [open, unreplicated, young].into_iter().flatten().collect();
    limits.sort_by_key(|limit| limit.offset);
    limits
}

fn switched_off(rules: &Rules) -> Option<Obstacle> {
    let policy = &rules.policy;
    if !policy.value.compact {
        let message = format!(
            "cleanup.policy ({}{}) does not have compact",
            policy.value,
            if_assumed(policy)
        );
        return Some(Obstacle::to_all("policy", message));
    }
    let message = "log.cleaner.enable is false".to_owned();
    (!rules.cleaner_enable.value).then(|| Obstacle::to_all("cleaner_disabled", message))
}

fn too_clean(rules: &Rules, ratio: f64) -> Obstacle {
    let least = &rules.min_dirty_ratio;
    let message = format!(
        "the dirty ratio, {ratio:.2}, is not above min.cleanable.dirty.ratio ({}{})",
        least.value,
        if_assumed(least)
    );
    Obstacle::to_all("dirty_ratio", message)
}

fn only_active(rules: &Rules) -> Obstacle {
    let message = format!(
        "only the active segment is left to clean; {}",
        when_it_rolls(rules)
    );
    Obstacle::to_all("only_active_segment", message)
}

pub(super) fn when_it_rolls(rules: &Rules) -> String {
    let (size, age) = (
        text::size(rules.segment_bytes.value.unsigned_abs()),
        text::duration(rules.roll_ms()),
    );
    format!("a write rolls it at {size} or after {age}")
}
