//! Says of each loss which of the other replicas given can make it good, and which have forked.

use std::ops::Range;

use super::examined::{Examined, has_batch_in};
use crate::diagnostic::{Diagnostic, Diagnostics, Offsets, Shortfall};
use crate::source::Replica;

/// `logs` has each replica that was checked, with its findings.
pub(super) fn find_recoverable(mut logs: Vec<(&Replica, &mut Vec<Diagnostic>)>) {
    logs.retain(|(replica, _)| replica.leftover().is_none());
    logs.sort_by_key(|&(replica, _)| replica.name());
    for logs in logs.chunk_by_mut(|(a, _), (b, _)| a.name() == b.name()) {
        let live = Vec::from_iter(logs.iter().map(|&(replica, _)| replica));
        for (replica, findings) in logs.iter_mut().filter(|_| live.len() > 1) {
            let others = Vec::from_iter(
                live.iter()
                    .copied()
                    .filter(|other| !std::ptr::eq(*other, *replica)),
            );
            for finding in findings.iter_mut() {
                let (Some(Shortfall::Lost(..) | Shortfall::InDoubt(..)), Some(first), Some(last)) = (
                    &finding.shortfall,
                    finding.first_offset,
                    finding.last_offset,
                ) else {
                    continue;
                };
                let lacking = |donors: &[&Replica]| lacking(replica, donors, first..last + 1);
                let whole = others.iter().filter(|&&other| lacking(&[other]).is_empty());
                let whole = Vec::from_iter(whole.map(|other| other.path().display().to_string()));
                finding.lost_everywhere = Some(if whole.is_empty() {
                    lacking(&others)
                } else {
                    Vec::new()
                });
                finding.recoverable_from = Some(whole);
                let holds = |other: &&&Replica| {
                    let mut lost = finding.lost_everywhere.iter().flatten();
                    lost.any(|it| has_batch_in(other, it.first_offset..it.last_offset + 1))
                };
                if let Some(other) = others.iter().find(holds) {
                    finding.message += &format!(
                        "; {} has records there, but a fork or compaction may have made them other than these",
                        other.path().display()
                    );
                }
            }
        }
    }
}

/// `logs` is sorted by partition.
pub(super) fn find_forks(logs: &mut [Examined<'_>]) {
    for logs in logs.chunk_by_mut(|a, b| a.replica.name() == b.replica.name()) {
        let mut live = Vec::from_iter(logs.iter_mut().filter(|it| it.replica.leftover().is_none()));
        if live.len() > 1 {
            let replicas = Vec::from_iter(live.iter().map(|it| it.replica));
            for (index, fork) in Replica::forks_among(&replicas) {
                live[index].findings.push(fork);
            }
        }
    }
}

/// Those of `offsets` that `replica` still lacks once it is mended from `donors`.
fn lacking(replica: &Replica, donors: &[&Replica], offsets: Range<i64>) -> Vec<Offsets> {
    let mended = replica.mended_from(donors.iter().copied(), Diagnostics::default());
    let gaps = mended
        .map(|log| log.unexplained_gaps(offsets))
        .unwrap_or_default();
    let ranges = gaps
        .into_iter()
        .map(|gap| gap.offsets)
        .filter(|it| !it.is_empty());
    let both_ends = ranges.map(|offsets| Offsets {
        first_offset: offsets.start,
        last_offset: offsets.end - 1,
    });
    both_ends.collect()
}
