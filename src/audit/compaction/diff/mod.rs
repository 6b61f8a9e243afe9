//! Compares two replicas by their records, whatever their segments and the cleaner's progress.

mod tally;

use serde::Serialize;

use super::cases::{Key, read_record};
use super::disk::{Disk, Held, size_of_logs};
use super::pair::fields;
use super::rules::Compacted;
use crate::diagnostic::Finding;
use crate::log::Log;
use crate::segment::Marker;
use crate::source::{NotFound, Selection, TopicPartition};
use crate::util::key_table::Work;
use tally::{Cause, State, Tally};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DiffVerdict {
    Same,
    ABehind,
    BBehind,
    Diverged,
    OnlyA,
    OnlyB,
}

impl DiffVerdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Same => "same",
            Self::ABehind => "a_behind",
            Self::BBehind => "b_behind",
            Self::Diverged => "diverged",
            Self::OnlyA => "only_a",
            Self::OnlyB => "only_b",
        }
    }
}

#[derive(Default, Serialize)]
pub struct Diff {
    pub partitions: Vec<Comparison>,
    /// Damage, and first segments that seem to be missing.
    pub findings: Vec<Finding>,
}

#[derive(Serialize)]
pub struct Comparison {
    pub topic: String,
    pub partition: i32,
    pub verdict: DiffVerdict,
    pub first_difference: Option<i64>,
    pub reason: Option<Cause>,
    pub message: Option<String>,
    pub a: Option<Side>,
    pub b: Option<Side>,
    /// The offsets by which one ends before the other.
    pub behind_by: i64,
    /// Data records that both have, and that agree.
    pub records_compared: u64,
    /// Those that only one has, at offsets that both cover. If they are the same, compaction did it.
    pub records_unmatched: u64,
    pub keys_differing: u64,
    /// The first of them.
    pub keys: Vec<KeyDifference>,
}

#[derive(Serialize)]
pub struct Side {
    pub path: String,
    pub local_start_offset: i64,
    pub log_end_offset: i64,
    pub high_watermark: Option<i64>,
    /// At the first difference.
    pub leader_epoch: Option<i32>,
}

/// A key of a compacted topic that ends up differently.
#[derive(Serialize)]
pub struct KeyDifference {
    #[serde(flatten)]
    pub key: Key,
    /// Of its newest record.
    pub offset: i64,
    pub a: State,
    pub b: State,
}

impl Diff {
    pub fn of(disks: [&Disk; 2], selection: &Selection, work: &Work) -> Result<Self, NotFound> {
        let pairs = Disk::pair(disks, selection)?;
        let reads = pairs.values().flat_map(|&[a, b]| [a.and(b), b.and(a)]);
        work.progress.set_length(size_of_logs(reads.flatten()));
        let mut diff = Self::default();
        for (name, replicas) in pairs {
            let held = [0, 1].map(|side| disks[side].hold(replicas[side]?));
            let mut row = Comparison::new(name, &held);
            match &held {
                [Some(a), Some(b)] => row.compare([a, b], work, &mut diff.findings),
                [None, None] => continue,
                _ => {}
            }
            diff.partitions.push(row);
        }
        Ok(diff)
    }
}

impl Comparison {
    fn new(name: &TopicPartition, held: &[Option<Held<'_>>; 2]) -> Self {
        let [a, b] = held.each_ref().map(|held| held.as_ref().map(Side::new));
        let (verdict, lead) = match (&a, &b) {
            (Some(a), Some(b)) => match a.log_end_offset.saturating_sub(b.log_end_offset) {
                0 => (DiffVerdict::Same, 0),
                lead @ 1.. => (DiffVerdict::BBehind, lead),
                lead => (DiffVerdict::ABehind, lead),
            },
            (Some(_), None) => (DiffVerdict::OnlyA, 0),
            (None, _) => (DiffVerdict::OnlyB, 0),
        };
        Self {
            topic: name.topic.clone(),
            partition: name.partition,
            verdict,
            first_difference: None,
            reason: None,
            message: None,
            a,
            b,
            behind_by: lead.saturating_abs(),
            records_compared: 0,
            records_unmatched: 0,
            keys_differing: 0,
            keys: Vec::new(),
        }
    }

    fn compare(&mut self, held: [&Held<'_>; 2], work: &Work, findings: &mut Vec<Finding>) {
        let logs = held.map(|held| held.log);
        if let Some([a, b]) = held[0].other_topic_id(held[1]) {
            let message = format!("these are two topics of one name: A has id {a} and B has {b}");
            let start = logs[0]
                .local_start_offset()
                .max(logs[1].local_start_offset());
            return self.diverge(logs, start, Cause::TopicId, message);
        }
        let tally = Tally::take(logs, held.into_iter().filter_map(cleanable_end).max(), work);
        findings.extend(tally.damage.iter().flatten().map(Finding::from));
        findings.extend(held[0].warn_of_missing_start(held[1]));
        findings.extend(held[1].warn_of_missing_start(held[0]));
        (self.records_compared, self.records_unmatched) = (tally.compared, tally.unmatched);
        self.keys_differing = tally.keys.count;
        let keys = tally.keys.items.iter().map(|&(offset, [a, b])| {
            let holder = usize::from(!a.is_newest());
            KeyDifference {
                key: Key::at(&self.topic, &[logs[holder]], offset),
                offset,
                a,
                b,
            }
        });
        self.keys = keys.collect();
        if let Some((offset, cause)) = tally.first {
            let mut message = self.explain(logs, offset, cause);
            if cause == Cause::MissingRecord
                && held.iter().all(|held| {
                    matches!(
                        held.rules.compacted,
                        Compacted::Unknown | Compacted::PresumablyNot
                    )
                })
            {
                message += "; if the topic is compacted, give --config cleanup.policy=compact";
            }
            self.diverge(logs, offset, cause, message);
        } else {
            self.message = self.caveat(held).map(str::to_owned);
        }
    }

    /// What limits an agreement.
    fn caveat(&self, held: [&Held<'_>; 2]) -> Option<&'static str> {
        let [a, b] = held.map(|held| held.log.local_start_offset()..held.log.log_end_offset());
        let is_disjoint = a.start.max(b.start) >= a.end.min(b.end);
        let is_inferred = |held: &&Held<'_>| {
            !matches!(held.rules.compacted, Compacted::Now | Compacted::Formerly)
        };
        if self.keys_differing > 0 {
            Some(
                "the one that is ahead may have deleted these keys and dropped their tombstones, which the other would then never get",
            )
        } else if is_disjoint && !(a.is_empty() && b.is_empty()) {
            Some("they have no offset in common, so no record was compared")
        } else if self.records_unmatched > 0 && held.iter().all(is_inferred) {
            Some(
                "only its batches show that the topic is compacted; if it is not, give --config cleanup.policy=delete",
            )
        } else {
            None
        }
    }

    fn diverge(&mut self, logs: [&Log; 2], offset: i64, cause: Cause, message: String) {
        self.verdict = DiffVerdict::Diverged;
        (self.first_difference, self.reason, self.message) =
            (Some(offset), Some(cause), Some(message));
        for (side, log) in [&mut self.a, &mut self.b].into_iter().flatten().zip(logs) {
            let epoch = read_record(log, offset, |batch, _| batch.header.leader_epoch);
            side.leader_epoch = epoch
                .or_else(|| log.leader_epochs().epoch_at(offset))
                .filter(|&epoch| epoch >= 0);
        }
    }

    fn explain(&self, logs: [&Log; 2], offset: i64, cause: Cause) -> String {
        let records =
            logs.map(|log| read_record(log, offset, |batch, record| fields(batch.header, record)));
        let lacking = if records[0].is_none() { "A" } else { "B" };
        let key = Key::at(&self.topic, &logs, offset);
        let with_key = if key.is_null() {
            String::new()
        } else {
            format!(" with key {key}")
        };
        match (cause, records) {
            (Cause::Fork, _) => "two leaders wrote here, as after an unclean election".to_owned(),
            (Cause::Unreadable, _) => "damage keeps these records from being compared".to_owned(),
            (Cause::MissingMarker, _) => {
                format!("{lacking} lacks the marker of a transaction whose records it has")
            }
            (Cause::MissedTombstone, _) => {
                format!("{lacking} lacks the tombstone{with_key}, and has an older value")
            }
            (_, [Some(_), Some(_)])
                if let [Some(a), Some(b)] = logs.map(|log| marker_at(log, offset))
                    && a != b =>
            {
                format!("the transaction ends with {a} in A and with {b} in B")
            }
            (_, [Some(a), Some(b)]) => {
                let differing = a
                    .iter()
                    .zip(b)
                    .filter(|(a, b)| *a != b)
                    .map(|(_, (name, _))| name);
                format!(
                    "the record{with_key} differs in its {}",
                    differing.collect::<Vec<_>>().join(" and ")
                )
            }
            _ if self
                .keys
                .iter()
                .any(|key| key.offset == offset && [key.a, key.b].contains(&State::Absent)) =>
            {
                format!(
                    "{lacking} has no record{with_key}: either it lost that, or the other missed a tombstone that has expired since"
                )
            }
            _ => {
                format!("{lacking} lacks the record{with_key}, and compaction does not explain it")
            }
        }
    }
}

fn marker_at(log: &Log, offset: i64) -> Option<&'static str> {
    let marker = read_record(log, offset, |batch, record| {
        Marker::from_key(record.key.filter(|_| batch.header.is_control())?)
    });
    Some(match marker?? {
        Marker::Commit => "COMMIT",
        Marker::Abort => "ABORT",
    })
}

/// The offset below which the cleaner may have removed records from this replica or its leader.
fn cleanable_end(held: &Held<'_>) -> Option<i64> {
    match held.rules.compacted {
        Compacted::Now | Compacted::Apparently => Some(i64::MAX),
        Compacted::Formerly => held
            .log
            .checkpoints()
            .first_dirty
            .or_else(|| held.log.shows_compaction().then_some(i64::MAX)),
        _ => None,
    }
}

impl Side {
    fn new(held: &Held<'_>) -> Self {
        Self {
            path: held.replica.path().display().to_string(),
            local_start_offset: held.log.local_start_offset(),
            log_end_offset: held.log.log_end_offset(),
            high_watermark: held.log.high_watermark(),
            leader_epoch: None,
        }
    }
}
