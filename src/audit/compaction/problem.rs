//! What `compaction` can find wrong with a record, and the finding that reports it.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use serde::Serialize;

use super::verdict::Verdict;
use crate::audit::key::ReportedKey;
use crate::audit::smallest::Smallest;
use crate::diagnostic::{Code, Diagnostic, Severity};
use crate::util::text;

/// The most cases of one problem in one partition that the JSON lists.
const LISTED: usize = 20;
/// The most cases that a finding's message names.
const NAMED: usize = 3;

/// The number is the position of a problem's finding in a report, the gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Problem {
    ValueLost = 1,
    KeyResurrected = 2,
    Altered = 3,
    Added = 4,
    NotCompacted = 5,
    OutOfReach = 6,
    MarkerLost = 7,
    BeforeHorizon = 8,
    Truncated = 9,
    BeforeLag = 10,

    Unreadable = 11,
    UnseenWrites = 12,
    ExpiryUnknown = 13,
    LagUnknown = 14,
    PolicyUnknown = 15,
    TailTruncated = 16,
    StartUnexplained = 17,
    ActiveGap = 18,
    OtherReplica = 19,
    DuplicateKey = 20,
    Uncleaned = 21,

    RemovedEarly = 22,
}

const RESTORE: &str = "Keep the earlier copy: `cat` reads the records from it. `diff` shows whether another replica still has them.";
const CLEAN_AGAIN: &str = "The checkpoint may have outlived a truncation. With the broker stopped, take the partition's line out of \
    cleaner-offset-checkpoint and lower the count; the cleaner then starts over.";

impl Problem {
    /// The finding's code, message and remedy.
    fn wording(self) -> (Code, &'static str, &'static str) {
        match self {
            Self::ValueLost => (Code::ValueLost, "a key's newest value is gone", RESTORE),
            Self::KeyResurrected => (
                Code::KeyResurrected,
                "a tombstone is gone but an older value is not, so a deleted key is back",
                "Produce the tombstone again.",
            ),
            Self::Altered => (
                Code::RecordAltered,
                "a record differs between the copies",
                "`diff` names the fields that differ, and `cat -o` shows each version.",
            ),
            Self::Added => (
                Code::RecordAdded,
                "a record has appeared below the earlier copy's end",
                "Check that --before names the earlier copy, and that no old segment was put back.",
            ),
            Self::NotCompacted => (
                Code::RecordLost,
                "a record is gone from a topic that is not compacted",
                RESTORE,
            ),
            Self::OutOfReach => (
                Code::UncleanableRecordLost,
                "a record is gone from the active segment or from an open transaction",
                RESTORE,
            ),
            Self::MarkerLost => (
                Code::MarkerLost,
                "a transaction marker is gone but its records are not",
                "read_committed consumers will stall or misread here. Take the partition from another replica.",
            ),
            Self::BeforeHorizon => (
                Code::RemovedBeforeHorizon,
                "a tombstone or marker is gone before delete.retention.ms had passed",
                "Consumers and replicas that were behind may have missed it; `diff` checks a replica.",
            ),
            Self::Truncated => (
                Code::LogTruncated,
                "the log was cut below the earlier copy's high watermark",
                "Check that --before names the earlier copy. If so, look for an unclean election, and keep that copy.",
            ),
            Self::BeforeLag => (
                Code::RemovedBeforeLag,
                "a record is gone before min.compaction.lag.ms had passed",
                "Consumers that count on seeing every version may have missed it; `cat` reads it from the earlier copy.",
            ),
            Self::LagUnknown => (
                Code::LagUnknown,
                "a record is gone, and the copies do not show that min.compaction.lag.ms had passed",
                "Include __cluster_metadata-0 in both copies: it dates them, and has the changes to that setting.",
            ),
            Self::Unreadable => (
                Code::RecordsUnreadable,
                "damage hides a record, or what may have replaced it",
                "`verify` says what to do about the damage.",
            ),
            Self::UnseenWrites => (
                Code::UnseenWrites,
                "a record is gone, and a tombstone or an abort that explains it may have come and gone between the copies",
                "Compare copies that are less than delete.retention.ms apart. If that setting is assumed, give it with --config.",
            ),
            Self::ExpiryUnknown => (
                Code::ExpiryUnknown,
                "a tombstone or marker is gone, and the copies do not show that its time had come",
                "Include __cluster_metadata-0 in both copies, and give an assumed delete.retention.ms with --config.",
            ),
            Self::PolicyUnknown => (
                Code::PolicyUnknown,
                "a record is gone as if compacted, but nothing shows that the topic was compacted then",
                "Include __cluster_metadata-0 and the root files, or give --config cleanup.policy=compact.",
            ),
            Self::TailTruncated => (
                Code::TailTruncated,
                "the log was cut above the earlier copy's high watermark",
                "A change of leader does this, to records that may never have been acknowledged.",
            ),
            Self::StartUnexplained => (
                Code::LogStartUnexplained,
                "the log start has moved in a way that the checkpoints do not bear out",
                "Check that both copies have all their segments. After a crash, the start can fall back by a minute.",
            ),
            Self::ActiveGap => (
                Code::GapInActiveSegment,
                "records written after the earlier copy are gone from the active segment, where the cleaner does not go",
                "A follower that copied a compacted leader looks like this. Otherwise `diff` shows whether another replica has them.",
            ),
            Self::OtherReplica => (
                Code::OtherReplica,
                "the earlier copy lacks a record, but it is from another broker",
                "`diff` compares replicas.",
            ),
            Self::DuplicateKey => (
                Code::DuplicateKey,
                "a key has a newer record inside the cleaned range",
                CLEAN_AGAIN,
            ),
            Self::Uncleaned => (
                Code::UncleanedRecord,
                "an aborted record or a null key is inside the cleaned range",
                CLEAN_AGAIN,
            ),
            Self::RemovedEarly => (
                Code::RemovedEarly,
                "a record is gone although its successor is still in the active segment",
                "It was not the key's newest record. A follower that copied a compacted leader looks like this.",
            ),
        }
    }

    /// The verdict that it gives the partition.
    fn verdict(self) -> Verdict {
        use Problem::*;
        match self {
            ValueLost | KeyResurrected | Altered | Added | NotCompacted | OutOfReach
            | MarkerLost | BeforeHorizon | Truncated | BeforeLag => Verdict::Violation,
            Unreadable | UnseenWrites | ExpiryUnknown | LagUnknown | PolicyUnknown
            | TailTruncated | StartUnexplained | ActiveGap | OtherReplica | DuplicateKey
            | Uncleaned => Verdict::Unprovable,
            RemovedEarly => Verdict::Ok,
        }
    }
}

/// One record with a problem.
#[derive(Debug, Serialize)]
pub struct Case {
    pub code: Code,
    pub offset: i64,
    #[serde(flatten)]
    pub key: ReportedKey,
}

#[derive(Clone, Default)]
struct Offsets {
    first: Smallest<i64, LISTED>,
    last: i64,
}

/// The offsets at which each problem was met in one partition.
#[derive(Clone, Default)]
pub struct Problems(HashMap<Problem, Offsets>);

impl Problems {
    #[cold]
    pub fn add(&mut self, problem: Problem, offset: i64) {
        let offsets = self.0.entry(problem).or_default();
        offsets.first.add(offset, |&offset| offset);
        offsets.last = offsets.last.max(offset);
    }

    pub fn verdicts(&self) -> impl Iterator<Item = Verdict> {
        self.0.keys().map(|problem| problem.verdict())
    }

    /// The code of the gravest finding that reports a record at `offsets` as missing from one copy.
    pub fn code_at(&self, offsets: &Range<i64>) -> Option<Code> {
        let reaches = |(problem, Offsets { first, last }): &(&Problem, &Offsets)| {
            // Of the offsets that are not listed, only the bounds are known.
            let unlisted = first.items.get(LISTED - 1);
            let may_be_unlisted =
                unlisted.is_some_and(|&from| from < offsets.end && offsets.start <= *last);
            !matches!(
                problem,
                Problem::Altered | Problem::Unreadable | Problem::RemovedEarly
            ) && (may_be_unlisted || first.items.iter().any(|offset| offsets.contains(offset)))
        };
        let problems = self.0.iter().filter(reaches).map(|(problem, _)| problem);
        let (code, ..) = problems.min_by_key(|&&problem| problem as u8)?.wording();
        Some(code)
    }

    /// A finding for each problem, and its first cases.
    pub fn report(
        &self,
        folder: &Path,
        key_at: impl Fn(i64) -> ReportedKey,
    ) -> impl Iterator<Item = (Diagnostic, Vec<Case>)> {
        let mut problems = Vec::from_iter(&self.0);
        problems.sort_by_key(|&(&problem, _)| problem as u8);
        let report = move |(problem, Offsets { first, last }): (&Problem, &Offsets)| {
            let (code, what, remedy) = problem.wording();
            let cases = first.items.iter().map(|&offset| Case {
                code,
                offset,
                key: key_at(offset),
            });
            let cases: Vec<_> = cases.collect();
            let severity = match problem.verdict() {
                Verdict::Violation => Severity::Error,
                _ => Severity::Warning,
            };
            let message = format!("{what}: {}", name_some(&cases, first.count));
            let mut finding = Diagnostic::new(severity, code, folder, message)
                .offsets(first.items[0]..last.saturating_add(1))
                .remedy(remedy);
            finding.count = first.count;
            (finding, cases)
        };
        problems.into_iter().map(report)
    }
}

fn name_some(cases: &[Case], count: u64) -> String {
    let named = cases.iter().take(NAMED);
    let names = named.map(|Case { offset, key, .. }| match key.is_null() {
        true => format!("offset {offset}"),
        false => format!("{key} at offset {offset}"),
    });
    let rest = (count > NAMED as u64)
        .then(|| format!("and {}", text::count(count - NAMED as u64, "other")));
    names.chain(rest).collect::<Vec<_>>().join(", ")
}
