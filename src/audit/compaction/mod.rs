//! `compaction`: how far the cleaner has come, and whether it removed only what it may.

mod account;
mod census;
mod problem;
mod verdict;

use serde::Serialize;

use super::cleaner_plan::CleanerPlan;
use super::disk::{Disk, PartitionCopy, size_of_logs};
use super::rules::CleanupRules;
use crate::diagnostic::{Code, Coverage, Diagnostic, Severity};
use crate::log::{Compacted, Gap, Log, TopicPartition};
use crate::source::{NotFound, Replica, Selection};
use crate::util::key_table::Work;
pub use account::Account;
pub use census::Census;
use census::KeyCount;
use problem::{Case, Problems};
pub use verdict::Verdict;

#[derive(Default, Serialize)]
pub struct CompactionAudit {
    pub partitions: Vec<PartitionAudit>,
    pub findings: Vec<Diagnostic>,
    #[serde(skip)]
    pub coverage: Coverage,
}

#[derive(Default, Serialize)]
pub struct PartitionAudit {
    pub topic: String,
    pub partition: i32,
    pub verdict: Verdict,
    /// The codes of its findings.
    pub reasons: Vec<Code>,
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
    findings: Vec<Diagnostic>,
    /// The unexplained gaps, each with the code of the finding that reports its records, if any.
    #[serde(skip)]
    gaps: Vec<(Gap, Option<Code>)>,
}

impl CompactionAudit {
    /// Audits the compacted partitions of one copy, and any that the user has named.
    pub fn of_one(disk: &Disk, selection: &Selection, work: &Work) -> Result<Self, NotFound> {
        let is_named = !selection.topics.is_empty() || disk.source.partitions().len() == 1;
        Self::of_selected(disk, selection, is_named, work)
    }

    /// Leaves out the partitions that are not compacted, even those that are named.
    pub fn of_compacted(disk: &Disk, selection: &Selection, work: &Work) -> Result<Self, NotFound> {
        Self::of_selected(disk, selection, false, work)
    }

    fn of_selected(
        disk: &Disk,
        selection: &Selection,
        is_named: bool,
        work: &Work,
    ) -> Result<Self, NotFound> {
        let partitions = disk.source.select(selection)?;
        let mut replicas = Vec::from_iter(partitions.into_iter().map(|found| &**found.replica()));
        let is_compacted = |log: &Log| {
            [Compacted::Now, Compacted::Apparently, Compacted::Formerly].contains(&log.compacted())
        };
        replicas.retain(|replica| is_named || replica.log().is_some_and(|log| is_compacted(log)));
        work.progress.set_length(size_of_logs(replicas.clone()));
        let copies = replicas.iter().filter_map(|one| disk.partition(one));
        let rows = copies.map(|copy| PartitionAudit::survey(&copy, work));
        Ok(Self::of_rows(rows.collect(), &[disk]))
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
        let mut rows = Vec::new();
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
                if let Some(replica) = replica {
                    row.add_unprovable(only_in_one_copy(replica, is_later));
                }
            }
            rows.push(row);
        }
        Ok(Self::of_rows(rows, &[after, before]))
    }

    fn of_rows(mut partitions: Vec<PartitionAudit>, disks: &[&Disk]) -> Self {
        let (mut findings, mut gaps) = (Vec::new(), Vec::new());
        for row in &mut partitions {
            gaps.extend(row.gaps.iter().filter_map(|(gap, _)| gap.warning()));
            row.report_gaps();
            for finding in &row.findings {
                if !row.reasons.contains(&finding.code) {
                    row.reasons.push(finding.code);
                }
            }
            findings.append(&mut row.findings);
        }
        Self {
            partitions,
            findings,
            coverage: Disk::coverage(disks, &gaps),
        }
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
        plan.add_damage(copy.log, &count.gaps);
        row.findings.extend(checkpoint_beyond_end(copy));
        row.add_problems(copy, &[copy.log], &count.problems);
        row.add_unread_files(copy);
        row.gaps
            .extend(count.gaps.into_iter().map(|gap| (gap, None)));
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
            return self.add_unprovable(after.warning(Code::TopicRecreated, message));
        }
        let totals = account::reconcile(before, after, self.census.horizons.latest, itemise, work);
        self.verdict = self.verdict.worse(Verdict::Ok);
        let logs = [before.log, after.log];
        self.add_problems(after, &logs, &totals.problems);
        self.add_unread_files(before);
        // A doubt is settled where the account has found a legal reason for every record. A missing
        // start is not: the account takes it for retention.
        let covered = before.log.local_start_offset()..before.log.log_end_offset();
        self.gaps.retain(|(gap @ Gap { offsets, .. }, _)| {
            let is_unknown = |other: &Gap| {
                other.offsets.start < offsets.end && offsets.start < other.offsets.end
            };
            gap.is_lost()
                || offsets.start < covered.start.max(after.log.local_start_offset())
                || offsets.end > covered.end
                || totals.gaps.iter().any(is_unknown)
                || totals.problems.code_at(offsets).is_some()
        });
        self.gaps
            .extend(totals.gaps.into_iter().map(|gap| (gap, None)));
        for (gap, code) in self.gaps.iter_mut().filter(|(gap, _)| gap.damage.is_none()) {
            *code = totals.problems.code_at(&gap.offsets);
        }
        (self.account, self.is_compared) = (Some(totals.account), true);
    }

    /// Each problem's keys are looked up in the first of `logs` that has the record.
    fn add_problems(&mut self, copy: &PartitionCopy<'_>, logs: &[&Log], problems: &Problems) {
        self.verdict = problems.verdicts().fold(self.verdict, Verdict::worse);
        let key_at = |offset| copy.key_at(logs, offset);
        for (finding, cases) in problems.report(copy.replica.path(), key_at) {
            self.findings.push(finding);
            self.cases.extend(cases);
        }
    }

    /// The source names these files, so they get no finding.
    fn add_unread_files(&mut self, copy: &PartitionCopy<'_>) {
        if let Some(file) = copy.unread_file() {
            self.verdict = self.verdict.worse(Verdict::Unprovable);
            self.reasons.retain(|&code| code != file.code);
            self.reasons.push(file.code);
        }
    }

    /// Puts a finding for each gap before the others, unless one of those names its records.
    fn report_gaps(&mut self) {
        let mut unnamed = Vec::new();
        for (gap, code) in self.gaps.drain(..) {
            self.verdict = self.verdict.worse(Verdict::Unprovable);
            let mut findings = self.findings.iter_mut();
            match findings.find(|finding| Some(finding.code) == code) {
                Some(finding) if gap.is_lost() => finding.severity = Severity::Error,
                Some(_) => {}
                None => unnamed.extend(gap.warning()),
            }
        }
        self.findings.splice(..0, unnamed);
    }

    fn add_unprovable(&mut self, finding: Diagnostic) {
        self.verdict = self.verdict.worse(Verdict::Unprovable);
        self.findings.push(finding);
    }
}

fn checkpoint_beyond_end(copy: &PartitionCopy<'_>) -> Option<Diagnostic> {
    let end = copy.log.whole().log_end_offset();
    let checkpoint = copy.log.checkpoints().first_dirty;
    let offset = checkpoint.filter(|&offset| offset > end)?;
    let message = format!(
        "the cleaner's checkpoint, {offset}, is past the log's end, {end}; the cleaner will start over"
    );
    let remedy = "The log was cut, or this copy lacks its last segments. `verify` may tell which.";
    let finding = copy.warning(Code::CheckpointBeyondEnd, message);
    Some(finding.remedy(remedy))
}

fn only_in_one_copy(replica: &Replica, is_later: bool) -> Diagnostic {
    let (name, path) = (replica.name(), replica.path());
    if is_later {
        let message = format!("{name} is not in the earlier copy");
        return Diagnostic::note(Code::NoEarlierCopy, path, message);
    }
    let message = format!("{name} is not in the later copy: it was deleted, moved or left out");
    Diagnostic::warning(Code::NoLaterCopy, path, message)
}
