//! Why a record is still on disk, and when it can go.

use std::cell::RefCell;

use serde::Serialize;

use crate::audit::cleaner_plan::{CleanerPlan, Stage, when_it_rolls};
use crate::audit::disk::PartitionCopy;
use crate::audit::rules::stated;
use crate::log::{Compacted, Fate, Gap, LeftoverReason, Segment};
use crate::segment::{Header, Record};
use crate::util::text;

#[derive(Serialize)]
pub struct Outlook {
    pub status: &'static str,
    pub superseded_by: Option<i64>,
    #[serde(rename = "outlook")]
    pub message: String,
    /// When the record can go, if a delete horizon or `retention.ms` decides that.
    pub removable_from: Option<i64>,
}

/// What the outlook of a record in a live log depends on.
#[derive(Clone, Copy)]
pub struct RecordFacts {
    pub offset: i64,
    segment_base_offset: i64,
    fate: Option<Fate>,
    is_tombstone: bool,
    delete_horizon: Option<i64>,
}

impl RecordFacts {
    pub fn new(segment: &Segment, batch: &Header, fate: Option<Fate>, record: &Record<'_>) -> Self {
        Self {
            offset: record.offset,
            segment_base_offset: segment.base_offset(),
            fate,
            is_tombstone: record.value.is_none(),
            delete_horizon: batch.delete_horizon(),
        }
    }
}

impl Outlook {
    /// The status of a value that no later record has superseded.
    pub const CURRENT: &str = "current";

    pub fn of_leftover(reason: LeftoverReason) -> Self {
        let message = match reason {
            LeftoverReason::DeletedPartition => {
                "its directory is marked for deletion, which a running broker does within minutes"
            }
            LeftoverReason::StrayReplica => {
                "its directory was set aside as a stray; it stays until someone removes it"
            }
            LeftoverReason::FutureReplica => {
                "it is in a copy on its way to this disk, which is not cleaned until the move ends"
            }
            LeftoverReason::DeletedSegment => {
                "its segment is marked for deletion, which a running broker does within minutes"
            }
            LeftoverReason::UnfinishedCleaning => {
                "it is in the output of an unfinished cleaning, which the broker deletes when it starts"
            }
            LeftoverReason::SupersededSegment => {
                "its segment has been replaced by a cleaned one, and the broker deletes it when it starts"
            }
            LeftoverReason::BelowLogStart => {
                "it is below the log start, and goes once all of its segment is"
            }
            LeftoverReason::UnusedObject => {
                "it is in an object of the remote tier that is no part of the log, and that Kafka may never delete"
            }
        };
        Self {
            status: "leftover",
            superseded_by: None,
            message: message.to_owned(),
            removable_from: None,
        }
    }
}

/// Works out the [`Outlook`] of records in one live log.
pub(in crate::audit) struct Forecaster<'a> {
    copy: PartitionCopy<'a>,
    /// `None` unless the log is compacted.
    plan: Option<CleanerPlan>,
    /// For each of the log's first segments, the newest of those up to it. Filled as needed, since
    /// dating a segment can read it.
    newest_so_far: RefCell<Vec<Option<DatedSegment>>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct DatedSegment {
    largest_timestamp: i64,
    base_offset: i64,
}

impl<'a> Forecaster<'a> {
    pub fn new(copy: PartitionCopy<'a>, gaps: &[Gap]) -> Self {
        let compacts = copy.rules.policy.value.compact;
        let mut plan = compacts.then(|| CleanerPlan::new(&copy));
        plan.iter_mut()
            .for_each(|plan| plan.add_damage(copy.log, gaps));
        Self {
            copy,
            plan,
            newest_so_far: RefCell::default(),
        }
    }

    /// `successor` is the offset of the key's next committed record.
    pub fn outlook(&self, record: &RecordFacts, successor: Option<i64>) -> Outlook {
        let superseded_by =
            successor.filter(|_| matches!(record.fate, None | Some(Fate::Committed)));
        let status = match record.fate {
            Some(fate @ (Fate::Aborted | Fate::Open | Fate::Unknown)) => fate.name(),
            _ if superseded_by.is_some() => "superseded",
            _ if record.is_tombstone => "tombstone",
            _ => Outlook::CURRENT,
        };
        let plan = self.plan.as_ref();
        let by_cleaner = plan.map(|plan| self.by_cleaner(plan, record, superseded_by));
        let by_retention = (by_cleaner.is_none() || self.copy.rules.policy.value.delete)
            .then(|| self.by_retention(record.segment_base_offset));
        let (messages, times): (Vec<_>, Vec<_>) =
            by_cleaner.into_iter().chain(by_retention).unzip();
        Outlook {
            status,
            superseded_by,
            message: messages.join("; "),
            removable_from: times.into_iter().flatten().min(),
        }
    }

    /// What the cleaner will do with the record, and from what time if that is known.
    fn by_cleaner(
        &self,
        plan: &CleanerPlan,
        record: &RecordFacts,
        superseded_by: Option<i64>,
    ) -> (String, Option<i64>) {
        let (offset, retention) = (record.offset, &self.copy.rules.delete_retention_ms);
        let horizon = record.delete_horizon;
        let wait = |offset| self.wait(plan, offset);
        let message = match (record.fate, superseded_by, horizon) {
            (Some(Fate::Open), ..) => {
                "its transaction is open, and the cleaner stops short of it".to_owned()
            }
            (Some(Fate::Unknown), ..) => {
                "damage may have taken its transaction's marker".to_owned()
            }
            _ if let Some(damage) = plan.fatal_damage() => {
                format!("it may stay for good: {}", damage.message)
            }
            (Some(Fate::Aborted), ..) => {
                format!("it goes when the cleaner reaches it, {}", wait(offset))
            }
            (_, Some(next), _) => format!(
                "it goes when the cleaner reaches offset {next}, {}",
                wait(next)
            ),
            _ if !record.is_tombstone => "compaction keeps a key's newest value".to_owned(),
            (.., Some(horizon)) => {
                let message = format!(
                    "the first pass from {} on removes it, and a pass needs newer writes",
                    text::time(horizon)
                );
                return (message, Some(horizon));
            }
            _ => format!(
                "it stays for delete.retention.ms ({}) after the cleaner reaches it, {}",
                stated(retention, text::duration(retention.value)),
                wait(offset)
            ),
        };
        (message, None)
    }

    /// The end of a sentence that says when the cleaner will reach `offset`.
    fn wait(&self, plan: &CleanerPlan, offset: i64) -> String {
        let obstacle = |has_offset: bool| {
            let mut obstacles = plan.obstacles.iter();
            let found = obstacles.find(|obstacle| obstacle.offset.is_some() == has_offset);
            found.map_or_else(String::new, |obstacle| format!(": {}", obstacle.message))
        };
        match plan.stage_of(offset) {
            Stage::Cleaned => {
                "which by its checkpoint it has done; `compaction` checks that range".to_owned()
            }
            Stage::Dirty if plan.pass_due => "in a pass that is due".to_owned(),
            Stage::Dirty => format!("in a pass that is not due{}", obstacle(false)),
            Stage::HeldBack => format!("which it cannot yet{}", obstacle(true)),
            Stage::Active => format!(
                "which is in the active segment: {}",
                when_it_rolls(&self.copy.rules)
            ),
        }
    }

    /// The segment whose age decides when the one at `base_offset` can go. Retention deletes from
    /// the log's start, and stops at the first segment that is too young. `None` without a timestamp.
    fn deciding_segment(&self, base_offset: i64) -> Option<DatedSegment> {
        let log = self.copy.log;
        let index = log.segment_index(base_offset);
        let mut newest = self.newest_so_far.borrow_mut();
        for next in log.segments().iter().take(index + 1).skip(newest.len()) {
            // A segment below the log start is deleted whatever its age.
            let is_live = next.offsets().end > log.local_start_offset();
            let time = is_live.then(|| log.largest_timestamp(next, drop)).flatten();
            let before = newest.iter().rev().find_map(|&earlier| earlier);
            let dated = time.map(|largest_timestamp| DatedSegment {
                largest_timestamp,
                base_offset: next.base_offset(),
            });
            newest.push(dated.and(dated.max(before)));
        }
        *newest.get(index)?
    }

    /// When retention will delete the segment at `base_offset`, in words and as a time if known.
    fn by_retention(&self, base_offset: i64) -> (String, Option<i64>) {
        let rules = &self.copy.rules;
        let (age, size) = (&rules.retention_ms, rules.retention_bytes.value);
        if !rules.has_retention() {
            let message = "retention has no limit, so its segment stays";
            return (message.to_owned(), None);
        }
        let (mut limits, mut time) = (Vec::new(), None);
        if age.value >= 0 {
            let deciding = self.deciding_segment(base_offset);
            time = deciding.map(|newest| newest.largest_timestamp.saturating_add(age.value));
            let age = stated(age, text::duration(age.value));
            let earlier = deciding.filter(|newest| newest.base_offset < base_offset);
            let cause = earlier.map_or_else(String::new, |earlier| {
                format!(
                    ", after a newer timestamp in segment {}",
                    earlier.base_offset
                )
            });
            limits.push(match time {
                Some(time) => format!("from {} (retention.ms {age}{cause})", text::time(time)),
                None => format!("by its file time (retention.ms {age})"),
            });
        }
        if size >= 0 {
            let size = text::size(size.unsigned_abs());
            limits.push(format!("when newer ones fill retention.bytes ({size})"));
        }
        let message = format!("retention deletes its segment {}", limits.join(" or "));
        if rules.compacted == Compacted::Unknown {
            let proviso = "unless the topic is compacted; give its cleanup.policy with --config";
            return (format!("{message}, {proviso}"), None);
        }
        (message, time)
    }
}
