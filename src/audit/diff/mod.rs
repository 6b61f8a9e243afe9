//! `diff`: compares two replicas by their records, whatever their segments and their cleaning.

mod differences;
mod explain;
mod own;

use std::sync::Arc;

use serde::Serialize;

pub use differences::Divergence;
pub use own::OwnRecords;

use super::disk::{Disk, PartitionCopy, size_of_logs};
use super::key::ReportedKey;
use super::lookup::read_record;
use crate::diagnostic::{Coverage, Diagnostic};
use crate::log::{Compacted, Gap, Log, TopicPartition};
use crate::query::render::PartitionInfo;
use crate::source::{NotFound, Selection};
use crate::util::key_table::Work;
use differences::{Differences, KeyState};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DiffVerdict {
    #[default]
    Same,
    ABehind,
    BBehind,
    Diverged,
    OnlyA,
    OnlyB,
}

#[derive(Default, Serialize)]
pub struct Diff {
    pub partitions: Vec<Comparison>,
    /// The gaps in either replica that are lost or in doubt.
    pub findings: Vec<Diagnostic>,
    #[serde(skip)]
    pub coverage: Coverage,
}

#[derive(Default, Serialize)]
pub struct Comparison {
    pub topic: String,
    pub partition: i32,
    pub verdict: DiffVerdict,
    pub first_difference: Option<i64>,
    pub reason: Option<Divergence>,
    pub message: Option<String>,
    /// Where the leader epochs fork. Damage before it can be the first difference.
    #[serde(skip)]
    pub fork: Option<i64>,
    pub a: Option<ReplicaSummary>,
    pub b: Option<ReplicaSummary>,
    /// The offsets by which one ends before the other.
    pub behind_by: i64,
    /// Data records that both have, and that agree.
    pub records_compared: u64,
    /// Data records that only one has, at offsets that both cover. Unless the verdict is
    /// `diverged`, compaction explains them.
    pub records_unmatched: u64,
    /// Where both have the partition: the records that the other lacks, from the first difference
    /// or from its end on.
    pub only_in_a: Option<OwnRecords>,
    pub only_in_b: Option<OwnRecords>,
    pub keys_differing: u64,
    /// The first of the keys that differ, in offset order.
    pub keys: Vec<KeyDifference>,
}

#[derive(Serialize)]
pub struct ReplicaSummary {
    pub path: String,
    pub local_start_offset: i64,
    pub log_end_offset: i64,
    pub high_watermark: Option<i64>,
    /// The leader epoch at the first difference.
    pub leader_epoch: Option<i32>,
    /// To read its own records by.
    #[serde(skip)]
    pub log: Option<(Arc<Log>, PartitionInfo)>,
}

/// A key of a compacted topic that ends up differently.
#[derive(Serialize)]
pub struct KeyDifference {
    #[serde(flatten)]
    pub key: ReportedKey,
    /// The offset of the key's newest record in either replica.
    pub offset: i64,
    pub a: KeyState,
    pub b: KeyState,
}

impl Diff {
    pub fn of(disks: [&Disk; 2], selection: &Selection, work: &Work) -> Result<Self, NotFound> {
        let pairs = Disk::pair(disks, selection)?;
        let reads = pairs.values().flat_map(|&[a, b]| [a.and(b), b.and(a)]);
        work.progress.set_length(size_of_logs(reads.flatten()));
        let mut diff = Self::default();
        for (name, replicas) in pairs {
            let copies = [0, 1].map(|side| disks[side].partition(replicas[side]?));
            let mut row = Comparison::new(name, &copies);
            match &copies {
                [Some(a), Some(b)] => {
                    row.compare([a, b], work, &mut diff.findings);
                    [row.only_in_a, row.only_in_b] =
                        OwnRecords::find([a.log, b.log], row.first_difference);
                }
                [None, None] => continue,
                _ => {}
            }
            diff.partitions.push(row);
        }
        diff.coverage = Disk::coverage(&disks, &diff.findings);
        Ok(diff)
    }
}

impl Comparison {
    fn new(name: &TopicPartition, copies: &[Option<PartitionCopy<'_>>; 2]) -> Self {
        let [a, b] = copies
            .each_ref()
            .map(|copy| copy.as_ref().map(ReplicaSummary::new));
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
            a,
            b,
            behind_by: lead.saturating_abs(),
            ..Self::default()
        }
    }

    fn compare(
        &mut self,
        copies: [&PartitionCopy<'_>; 2],
        work: &Work,
        findings: &mut Vec<Diagnostic>,
    ) {
        let logs = copies.map(|copy| copy.log);
        if let Some([a, b]) = copies[0].differing_topic_ids(copies[1]) {
            let message = format!("these are two topics of one name: A has id {a} and B has {b}");
            let [a, b] = logs.map(Log::local_start_offset);
            return self.diverge(logs, a.max(b), Divergence::TopicId, message);
        }
        self.fork = copies[0].replica.fork_with(copies[1].replica);
        let cleanable_end = copies.into_iter().filter_map(cleanable_end).max();
        let differences = Differences::find(logs, cleanable_end, work);
        findings.extend(differences.gaps.iter().flatten().filter_map(Gap::warning));
        (self.records_compared, self.records_unmatched) =
            (differences.compared, differences.unmatched);
        self.keys_differing = differences.keys.count;
        let keys = differences.keys.items.iter().map(|&(offset, [a, b])| {
            let side = usize::from(!a.is_newest());
            KeyDifference {
                key: ReportedKey::at(&self.topic, &[logs[side]], offset),
                offset,
                a,
                b,
            }
        });
        self.keys = keys.collect();
        if let Some((offset, cause)) = differences.first {
            let mut keys = self.keys.iter().filter(|key| key.offset == offset);
            let is_key_absent = keys.any(|key| [key.a, key.b].contains(&KeyState::Absent));
            let mut message = explain::divergence(&self.topic, logs, offset, cause, is_key_absent);
            let is_unsure = |copy: &&PartitionCopy<'_>| copy.rules.compacted == Compacted::Unknown;
            if cause == Divergence::MissingRecord && copies.iter().all(is_unsure) {
                message += "; if the topic is compacted, give --config cleanup.policy=compact";
            }
            self.diverge(logs, offset, cause, message);
        } else {
            let has_gaps = differences.gaps.iter().any(|gaps| !gaps.is_empty());
            self.message = self.caveat(copies, has_gaps).map(str::to_owned);
        }
    }

    /// A reason to doubt that two replicas with no divergence hold the same data.
    fn caveat(&self, copies: [&PartitionCopy<'_>; 2], has_gaps: bool) -> Option<&'static str> {
        let [a, b] = copies.map(|copy| copy.log.local_start_offset()..copy.log.log_end_offset());
        let is_disjoint = a.start.max(b.start) >= a.end.min(b.end);
        let is_inferred = |copy: &&PartitionCopy<'_>| {
            !matches!(copy.rules.compacted, Compacted::Now | Compacted::Formerly)
        };
        if self.keys_differing > 0 {
            Some(
                "the one that is ahead may have deleted these keys and dropped their tombstones, which the other would then never get",
            )
        } else if is_disjoint && !(a.is_empty() && b.is_empty()) {
            Some("they have no offset in common, so no record was compared")
        } else if self.records_unmatched > 0 && copies.iter().all(is_inferred) {
            Some(
                "only its batches show that the topic is compacted; if it is not, give --config cleanup.policy=delete",
            )
        } else if has_gaps || copies.iter().any(|copy| copy.unread_file().is_some()) {
            Some("some offsets are missing or some files were not read, so not all was compared")
        } else {
            None
        }
    }

    fn diverge(&mut self, logs: [&Log; 2], offset: i64, cause: Divergence, message: String) {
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
}

/// The offset below which the cleaner may have removed records from this replica or its leader.
fn cleanable_end(copy: &PartitionCopy<'_>) -> Option<i64> {
    match copy.rules.compacted {
        Compacted::Now | Compacted::Apparently => Some(i64::MAX),
        Compacted::Formerly => {
            let checkpoint = copy.log.checkpoints().first_dirty;
            checkpoint.or_else(|| copy.log.looks_compacted().then_some(i64::MAX))
        }
        _ => None,
    }
}

impl ReplicaSummary {
    fn new(copy: &PartitionCopy<'_>) -> Self {
        Self {
            path: copy.replica.path().display().to_string(),
            local_start_offset: copy.log.local_start_offset(),
            log_end_offset: copy.log.log_end_offset(),
            high_watermark: copy.log.high_watermark(),
            leader_epoch: None,
            log: copy
                .replica
                .try_log()
                .ok()
                .map(|log| (Arc::clone(log), PartitionInfo::live(copy.replica))),
        }
    }
}
