//! A partition directory that has been checked, and what its findings say of its health.

use std::ops::Range;
use std::path::Path;

use crate::audit::startup::Node;
use crate::diagnostic::{Code, Diagnostic, Severity, Shortfall};
use crate::source::Replica;

pub(super) struct Examined<'a> {
    pub replica: &'a Replica,
    pub node: &'a Node<'a>,
    pub findings: Vec<Diagnostic>,
}

impl Examined<'_> {
    /// Whether the log itself is harmed, so that no rebuilding of other files can mend it.
    pub fn is_damaged(&self) -> bool {
        self.findings.iter().any(needs_new_log)
    }

    /// Whether recovering the log could cost records. It cuts at any damage, even below the log start,
    /// and only an unfinished last write goes without loss.
    pub fn must_not_be_recovered(&self) -> bool {
        let active = self
            .replica
            .try_log()
            .ok()
            .and_then(|log| log.segments().last());
        let is_last_write = |it: &Diagnostic| {
            matches!(it.code, Code::TornWrite | Code::ZeroTail)
                && active.is_some_and(|active| **active.path() == *Path::new(&it.path))
        };
        self.is_damaged()
            || self
                .findings
                .iter()
                .any(|it| it.code.is_damage() && !is_last_write(it))
    }

    /// Whether it is damaged, or lacks offsets that `other` has, as after an earlier salvage.
    pub fn is_no_match_for(&self, other: &Replica) -> bool {
        let mut doubts = self
            .findings
            .iter()
            .filter(|it| matches!(it.shortfall, Some(Shortfall::InDoubt(..))));
        self.is_damaged() || doubts.any(|doubt| has_records_at(other, doubt))
    }
}

pub(super) fn needs_new_log(finding: &Diagnostic) -> bool {
    let is_in_log = finding.code.is_damage()
        || matches!(finding.code, Code::BadLeaderEpoch | Code::UnloadableSegment);
    finding.severity == Severity::Error
        && (is_in_log || matches!(finding.shortfall, Some(Shortfall::Lost(..))))
}

/// Whether `replica` has an intact batch among the offsets of another's `finding`.
fn has_records_at(replica: &Replica, finding: &Diagnostic) -> bool {
    let offsets = finding.first_offset.zip(finding.last_offset);
    offsets.is_some_and(|(first, last)| has_batch_in(replica, first..last + 1))
}

pub(super) fn has_batch_in(replica: &Replica, offsets: Range<i64>) -> bool {
    replica
        .try_log()
        .is_ok_and(|log| log.first_batch(offsets).is_some())
}
