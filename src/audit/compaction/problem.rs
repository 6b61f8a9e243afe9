//! All that `compaction` can hold against a record, and how each is put to the user.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use super::audit::Verdict;
use super::cases::{Key, Least};
use crate::diagnostic::{Finding, Severity};
use crate::util::text;

/// Of each problem in each partition: so many in JSON, and so many in its finding's message.
const LISTED: usize = 20;
const NAMED: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Problem {
    ValueLost,
    KeyResurrected,
    Altered,
    Added,
    NotCompacted,
    OutOfReach,
    MarkerLost,
    BeforeHorizon,
    Truncated,

    Unreadable,
    UnseenWrites,
    ExpiryUnknown,
    PolicyUnknown,
    TailTruncated,
    StartUnexplained,
    ActiveGap,
    OtherReplica,
    DuplicateKey,
    Uncleaned,

    RemovedEarly,
}

const RESTORE: &str = "Keep the earlier copy: `cat` reads the records from it. `diff` shows whether another replica still has them.";
const CLEAN_AGAIN: &str = "The checkpoint may have outlived a truncation. With the broker stopped, take the partition's line out of \
    cleaner-offset-checkpoint and lower the count; the cleaner then starts over.";

impl Problem {
    /// Its code, what it says of the records, and what to do.
    fn wording(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::ValueLost => ("value-lost", "a key's newest value is gone", RESTORE),
            Self::KeyResurrected => (
                "key-resurrected",
                "a tombstone is gone but an older value is not, so a deleted key is back",
                "Produce the tombstone again.",
            ),
            Self::Altered => (
                "record-altered",
                "a record differs between the copies",
                "`diff` names the fields that differ, and `cat -o` shows each version.",
            ),
            Self::Added => (
                "record-added",
                "a record has appeared below the earlier copy's end",
                "Check that --before names the earlier copy, and that no old segment was put back.",
            ),
            Self::NotCompacted => (
                "record-lost",
                "a record is gone from a topic that is not compacted",
                RESTORE,
            ),
            Self::OutOfReach => (
                "uncleanable-record-lost",
                "a record is gone from the active segment or from an open transaction",
                RESTORE,
            ),
            Self::MarkerLost => (
                "marker-lost",
                "a transaction marker is gone but its records are not",
                "read_committed consumers will stall or misread here. Take the partition from another replica.",
            ),
            Self::BeforeHorizon => (
                "removed-before-horizon",
                "a tombstone or marker is gone before delete.retention.ms had passed",
                "Consumers and replicas that were behind may have missed it; `diff` checks a replica.",
            ),
            Self::Truncated => (
                "log-truncated",
                "the log was cut below the earlier copy's high watermark",
                "Check that --before names the earlier copy. If so, look for an unclean election, and keep that copy.",
            ),
            Self::Unreadable => (
                "records-unreadable",
                "damage hides a record, or what may have replaced it",
                "`verify` says what to do about the damage.",
            ),
            Self::UnseenWrites => (
                "unseen-writes",
                "a record is gone, and a tombstone or an abort that explains it may have come and gone between the copies",
                "Compare copies that are less than delete.retention.ms apart. If that setting is assumed, give it with --config.",
            ),
            Self::ExpiryUnknown => (
                "expiry-unknown",
                "a tombstone or marker is gone, and the copies do not show that its time had come",
                "Include __cluster_metadata-0 in both copies, and give an assumed delete.retention.ms with --config.",
            ),
            Self::PolicyUnknown => (
                "policy-unknown",
                "a record is gone as if compacted, but nothing shows that the topic was compacted then",
                "Include __cluster_metadata-0 and the root files, or give --config cleanup.policy=compact.",
            ),
            Self::TailTruncated => (
                "tail-truncated",
                "the log was cut above the earlier copy's high watermark",
                "A change of leader does this, to records that may never have been acknowledged.",
            ),
            Self::StartUnexplained => (
                "log-start-unexplained",
                "the log start has moved in a way that the checkpoints do not bear out",
                "Check that both copies have all their segments. After a crash, the start can fall back by a minute.",
            ),
            Self::ActiveGap => (
                "gap-in-active-segment",
                "records written after the earlier copy are gone from the active segment, where the cleaner does not go",
                "A follower that copied a compacted leader looks like this. Otherwise `diff` shows whether another replica has them.",
            ),
            Self::OtherReplica => (
                "other-replica",
                "the earlier copy lacks a record, but it is from another broker",
                "`diff` compares replicas.",
            ),
            Self::DuplicateKey => (
                "duplicate-key",
                "a key has a newer record inside the cleaned range",
                CLEAN_AGAIN,
            ),
            Self::Uncleaned => (
                "uncleaned-record",
                "an aborted record or a null key is inside the cleaned range",
                CLEAN_AGAIN,
            ),
            Self::RemovedEarly => (
                "removed-early",
                "a record is gone although its successor is still in the active segment",
                "It was not the key's newest record. A follower that copied a compacted leader looks like this.",
            ),
        }
    }

    fn verdict(self) -> Verdict {
        match self {
            Self::RemovedEarly => Verdict::Ok,
            _ if self <= Self::Truncated => Verdict::Violation,
            _ => Verdict::Unprovable,
        }
    }
}

/// One record with a problem.
#[derive(Debug, Serialize)]
pub struct Case {
    pub code: &'static str,
    pub offset: i64,
    #[serde(flatten)]
    pub key: Key,
}

#[derive(Clone, Default)]
struct Offsets {
    first: Least<i64, LISTED>,
    last: i64,
}

#[derive(Clone, Default)]
pub struct Problems(BTreeMap<Problem, Offsets>);

impl Problems {
    #[cold]
    pub fn add(&mut self, problem: Problem, offset: i64) {
        let offsets = self.0.entry(problem).or_default();
        offsets.first.add(offset);
        offsets.last = offsets.last.max(offset);
    }

    pub fn verdict(&self) -> Option<Verdict> {
        self.0.keys().map(|problem| problem.verdict()).max()
    }

    /// A finding for each problem, and its first cases.
    pub fn report(
        &self,
        folder: &Path,
        key_at: impl Fn(i64) -> Key,
    ) -> impl Iterator<Item = (Finding, Vec<Case>)> {
        self.0
            .iter()
            .map(move |(problem, Offsets { first, last })| {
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
                let mut finding = Finding::new(severity, code, folder, message)
                    .offsets(first.items[0]..last.saturating_add(1))
                    .remedy(remedy);
                finding.count = first.count;
                (finding, cases)
            })
    }
}

fn name_some(cases: &[Case], count: u64) -> String {
    let names = cases
        .iter()
        .take(NAMED)
        .map(|Case { offset, key, .. }| match key.is_null() {
            true => format!("offset {offset}"),
            false => format!("{key} at offset {offset}"),
        });
    let rest = (count > NAMED as u64)
        .then(|| format!("and {}", text::count(count - NAMED as u64, "other")));
    names.chain(rest).collect::<Vec<_>>().join(", ")
}
