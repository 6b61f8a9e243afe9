//! `compaction`: how far the cleaner has come, and whether it removed only what it may.

mod account;
mod census;
mod problem;
mod verdict;

use serde::Serialize;

use super::cleaner_plan::CleanerPlan;
use super::disk::{Disk, PartitionCopy, size_of_logs};
use super::key::ReportedKey;
use super::rules::CleanupRules;
use crate::diagnostic::{Finding, Severity};
use crate::log::{Damage, Log};
use crate::source::{NotFound, Replica, Selection, TopicPartition};
use crate::util::key_table::Work;
pub use account::Account;
pub use census::Census;
use census::KeyCount;
use problem::{Case, Problems};
pub use verdict::Verdict;

#[derive(Default, Serialize)]
pub struct CompactionAudit {
    pub partitions: Vec<PartitionAudit>,
    pub findings: Vec<Finding>,
}

#[derive(Default, Serialize)]
pub struct PartitionAudit {
    pub topic: String,
    pub partition: i32,
    pub verdict: Verdict,
    /// The codes of its findings.
    pub reasons: Vec<&'static str>,
    #[serde(flatten)]
    pub census: Census,
    #[serde(flatten)]
    pub account: Option<Account>,
    /// `plan` and `settings` are absent if only the earlier copy has the partition.
    #[serde(flatten)]
    pub plan: Option<CleanerPlan>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings: Option<CleanupRules>,
    pub cases: Vec<Case>,
    /// Whether both copies were read. If not, `account` is all zeros.
    #[serde(skip)]
    pub is_compared: bool,
    #[serde(skip)]
    findings: Vec<Finding>,
}

impl CompactionAudit {
    /// Audits the compacted partitions of one copy, and any that the user has named.
    pub fn of_one(disk: &Disk, selection: &Selection, work: &Work) -> Result<Self, NotFound> {
        let is_named = !selection.topics.is_empty() || disk.source.partitions().len() == 1;
        let partitions = disk.source.select(selection)?;
        let mut replicas = Vec::from_iter(partitions.into_iter().map(|found| &**found.replica()));
        replicas.retain(|replica| is_named || !disk.rules_out_compaction(replica));
        work.progress
            .set_length(size_of_logs(replicas.iter().copied()));
        let mut audit = Self::default();
        let copies = replicas
            .iter()
            .filter_map(|replica| disk.partition(replica));
        for copy in copies {
            match is_named || copy.rules.may_compact() {
                true => audit.add(PartitionAudit::survey(&copy, work)),
                false => work.progress.inc(copy.log.size()),
            }
        }
        Ok(audit)
    }

    /// Accounts for the records of every partition, compacted or not. With `itemise`, lists every
    /// removed record.
    pub fn of_two(
        before: &Disk,
        after: &Disk,
        selection: &Selection,
        itemise: bool,
        work: &Work,
    ) -> Result<Self, NotFound> {
        let pairs = Disk::pair([before, after], selection)?;
        // The census reads the later copy, and the account reads both.
        let reads = pairs
            .values()
            .flat_map(|&[before, after]| [after, after.and(before), before.and(after)]);
        work.progress.set_length(size_of_logs(reads.flatten()));
        let mut audit = Self::default();
        for (name, [earlier, later]) in pairs {
            let mut row = match later.and_then(|replica| after.partition(replica)) {
                None => PartitionAudit::new(name),
                Some(later) => {
                    let mut row = PartitionAudit::survey(&later, work);
                    if let Some(earlier) = earlier.and_then(|replica| before.partition(replica)) {
                        row.compare(&earlier, &later, itemise, work);
                    }
                    row
                }
            };
            if row.account.is_none() {
                row.account = Some(Account::default());
                let (replica, is_later) = (later.or(earlier), row.plan.is_some());
                row.add_unprovable(replica.map(|replica| only_in_one_copy(replica, is_later)));
            }
            audit.add(row);
        }
        Ok(audit)
    }

    fn add(&mut self, mut row: PartitionAudit) {
        for finding in &row.findings {
            if !row.reasons.contains(&finding.code) {
                row.reasons.push(finding.code);
            }
        }
        self.findings.append(&mut row.findings);
        self.partitions.push(row);
    }
}

impl PartitionAudit {
    fn new(name: &TopicPartition) -> Self {
        Self {
            topic: name.topic.clone(),
            partition: name.partition,
            ..Self::default()
        }
    }

    /// Reports what one copy shows by itself: its keys and the cleaner's next pass.
    fn survey(copy: &PartitionCopy<'_>, work: &Work) -> Self {
        let (mut row, mut plan) = (Self::new(copy.replica.name()), CleanerPlan::new(copy));
        let count = KeyCount::take(copy, &plan, work);
        plan.add_damage(&count.damage);
        row.findings.extend(checkpoint_beyond_end(copy));
        row.add_problems(copy, &[copy.log], &count.problems, &count.damage);
        (row.census, row.plan, row.settings) = (count.census, Some(plan), Some(copy.rules.clone()));
        row
    }

    fn compare(
        &mut self,
        before: &PartitionCopy<'_>,
        after: &PartitionCopy<'_>,
        itemise: bool,
        work: &Work,
    ) {
        if let Some([old, new]) = before.differing_topic_ids(after) {
            let message =
                format!("the topic was deleted and created again: its id was {old} and is {new}");
            self.account = Some(Account::default());
            return self.add_unprovable([after.warning("topic-recreated", message)]);
        }
        let totals = account::reconcile(before, after, self.census.horizons.latest, itemise, work);
        self.verdict = self.verdict.worse(Verdict::Ok);
        let logs = [before.log, after.log];
        self.add_problems(after, &logs, &totals.problems, &totals.damage);
        // Retention would explain these records, unless their segments were left out of the copy.
        if totals.account.removed_by.below_log_start > 0 {
            self.findings.extend(after.warn_of_missing_start(before));
        }
        (self.account, self.is_compared) = (Some(totals.account), true);
    }

    /// Each problem's keys are looked up in the first of `logs` that has the record.
    fn add_problems(
        &mut self,
        copy: &PartitionCopy<'_>,
        logs: &[&Log],
        problems: &Problems,
        damage: &[Damage],
    ) {
        self.add_unprovable(damage.iter().map(Finding::from));
        self.verdict = problems.verdicts().fold(self.verdict, Verdict::worse);
        for (finding, cases) in problems.report(copy.replica.path(), |offset| {
            ReportedKey::at(copy.topic(), logs, offset)
        }) {
            self.findings.push(finding);
            self.cases.extend(cases);
        }
    }

    fn add_unprovable(&mut self, findings: impl IntoIterator<Item = Finding>) {
        for finding in findings {
            self.verdict = self.verdict.worse(Verdict::Unprovable);
            self.findings.push(finding);
        }
    }
}

fn checkpoint_beyond_end(copy: &PartitionCopy<'_>) -> Option<Finding> {
    let end = copy.log.whole().log_end_offset();
    let checkpoint = copy.log.checkpoints().first_dirty;
    let offset = checkpoint.filter(|&offset| offset > end)?;
    let message = format!(
        "the cleaner's checkpoint, {offset}, is past the log's end, {end}; the cleaner will start over"
    );
    let remedy = "The log was cut, or this copy lacks its last segments. `verify` may tell which.";
    let finding = copy.warning("checkpoint-beyond-end", message);
    Some(finding.remedy(remedy))
}

fn only_in_one_copy(replica: &Replica, is_later: bool) -> Finding {
    let (name, path) = (replica.name(), replica.path());
    if is_later {
        let message = format!("{name} is not in the earlier copy");
        return Finding::new(Severity::Note, "no-earlier-copy", path, message);
    }
    let message = format!("{name} is not in the later copy: it was deleted, moved or left out");
    Finding::new(Severity::Warning, "no-later-copy", path, message)
}
