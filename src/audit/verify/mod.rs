//! `verify`: finds damage, says what it costs, and what a broker would make of it.

mod aborts;
mod epochs;
mod indexes;
mod kraft;
mod log;
mod partition;
mod recovery;
mod root;

use std::convert::Infallible;

use serde::Serialize;

pub use epochs::WrongEpoch;
pub use log::{LogCheck, Scanned, Thoroughness};

use crate::diagnostic::{Coverage, Diagnostic, Severity};
use crate::log::{ALL_OFFSETS, Depth, Event, scan_all};
use crate::source::{Replica, Source};
use log::Totals;

#[derive(Default, Serialize)]
pub struct Report {
    pub checked: Totals,
    /// How many of the records checked lie in leftover folders.
    #[serde(skip)]
    pub leftover_records: u64,
    /// Errors first, with repeated notes folded.
    pub findings: Vec<Diagnostic>,
    pub coverage: Coverage,
}

/// Checks `replicas` and the root files of `source`. `progress` is told of the bytes read.
pub fn verify(
    source: &Source,
    replicas: &[&Replica],
    thoroughness: Thoroughness,
    progress: impl Fn(u64),
) -> Report {
    let mut report = Report {
        findings: source.unread_outside_partitions().to_vec(),
        coverage: source.diagnostics().coverage(),
        ..Report::default()
    };
    let cluster = source.cluster_with_history();
    let depth = match thoroughness {
        Thoroughness::Quick => Depth::Batches,
        Thoroughness::Full => Depth::RecordsInPlace,
    };
    let scans = replicas.iter().filter_map(|&replica| {
        let log = replica.try_log().ok()?;
        Some((log.scan(ALL_OFFSETS).depth(depth), (replica, log)))
    });
    let note = |_: &_, events: &mut Vec<Scanned>, event: Event<'_>| events.push(event.into());
    let mut current = None;
    let Ok(()) = scan_all(scans, note, |&(replica, log), piece| {
        for event in &*piece.output {
            if let Scanned::Gap(gap) = event {
                report.coverage.extend(gap.diagnostic.as_deref());
            }
        }
        let check =
            current.get_or_insert_with(|| LogCheck::new(replica, log, cluster, thoroughness));
        if let Some(segment) = piece.segment {
            check.take(segment, piece.output);
            progress(piece.bytes);
        } else if let Some(checked) = current.take().map(LogCheck::finish) {
            report.coverage.extend(&replica.unread(Ok(log)));
            let doubted = checked.gaps_with_lost_markers.iter();
            report
                .coverage
                .extend(doubted.filter_map(|gap| gap.diagnostic.as_deref()));
            report.findings.extend(checked.findings);
            report.checked.add(checked.totals);
            if replica.leftover().is_some() {
                report.leftover_records += checked.totals.records;
            }
        }
        Ok::<_, Infallible>(())
    });
    let unlistable = Vec::from_iter(
        replicas
            .iter()
            .filter_map(|replica| partition::unlistable(replica)),
    );
    report.coverage.extend(&unlistable);
    report.findings.extend(unlistable);
    if thoroughness == Thoroughness::Full {
        report.findings.extend(root::check(source, replicas));
    }
    arrange(&mut report.findings);
    report
}

/// Puts errors first, and folds the notes of each code into one.
pub fn arrange(findings: &mut Vec<Diagnostic>) {
    findings.sort_by_key(|finding| {
        Severity::WORST_FIRST
            .iter()
            .position(|&s| s == finding.severity)
    });
    let first_note = findings.partition_point(|finding| finding.severity != Severity::Note);
    for note in findings.split_off(first_note) {
        match findings[first_note..]
            .iter_mut()
            .find(|kept| kept.code == note.code)
        {
            Some(kept) => kept.count += note.count,
            None => findings.push(note),
        }
    }
}
