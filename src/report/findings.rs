//! One list of findings from all the audits, several of which read the same bytes.

use std::collections::{HashMap, HashSet};

use crate::audit::verify::arrange;
use crate::diagnostic::{Code, Coverage, Diagnostic, Severity};

/// Adds to `verify`'s findings and coverage what only `others` tell of.
pub(super) fn merge(
    mut findings: Vec<Diagnostic>,
    mut coverage: Coverage,
    others: impl Iterator<Item = Diagnostic>,
) -> (Vec<Diagnostic>, Coverage) {
    // The other audits leave a forked replica out, so their error stands in for `verify`'s warning.
    let others = Vec::from_iter(others);
    let is_fork = |it: &Diagnostic| it.code == Code::ForkedReplica;
    let left_out: HashSet<_> = others
        .iter()
        .filter(|it| is_fork(it))
        .map(|it| &it.path)
        .collect();
    findings.retain(|it| !(is_fork(it) && left_out.contains(&it.path)));
    let mut subjects: HashSet<_> = findings.iter().map(Diagnostic::subject).collect();
    let mut by_file = HashMap::<_, Vec<_>>::new();
    for it in &findings {
        by_file.entry((it.code, &it.path)).or_default().push(it);
    }
    // Mending from other replicas leaves a part of a gap that `verify` has reported whole.
    let is_part_of_known = |other: &Diagnostic| {
        let mut known = by_file
            .get(&(other.code, &other.path))
            .into_iter()
            .flatten();
        known.any(|it| {
            it.first_offset.is_some()
                && it.first_offset <= other.first_offset
                && other.last_offset <= it.last_offset
        })
    };
    let mut added = Vec::new();
    for other in others {
        coverage.add(&other);
        if is_fault(&other) && !is_part_of_known(&other) && subjects.insert(other.subject()) {
            added.push(other);
        }
    }
    findings.append(&mut added);
    arrange(&mut findings);
    (findings, coverage)
}

/// The others also tell how they went about their work: which replica they read, where they unpacked
/// an archive, or that other brokers have some of the groups. A healthy cluster gives all of these.
fn is_fault(diagnostic: &Diagnostic) -> bool {
    let is_usual = matches!(
        diagnostic.code,
        Code::ReplicaChoice | Code::MoreReplicaChoices | Code::MissingCoordinator
    );
    // The verdict has a statement of its own for these.
    let is_told = diagnostic.code == Code::MissingPartition;
    diagnostic.severity != Severity::Note && !is_usual && !is_told
}
