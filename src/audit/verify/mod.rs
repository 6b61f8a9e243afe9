//! `verify`: finds damage, says what it costs, and what a broker would make of it.

mod aborts;
mod advice;
mod epochs;
mod examined;
mod indexes;
mod log;
mod partition;
mod replicas;
mod tier;

use std::convert::Infallible;

use serde::Serialize;

pub use epochs::WrongEpoch;
pub use log::{LogCheck, Scanned, Thoroughness, Totals};

use super::startup::{Forecast, Node, Nodes};
use crate::diagnostic::{Code, Coverage, Diagnostic, Severity};
use crate::log::{ALL_OFFSETS, Depth, Event, scan_all};
use crate::source::{Replica, Source};
use examined::Examined;

#[derive(Default, Serialize)]
pub struct Report {
    pub checked: Totals,
    /// How many of the records checked lie in leftover folders.
    #[serde(skip)]
    pub leftover_records: u64,
    /// Errors first, with repeated notes folded.
    pub findings: Vec<Diagnostic>,
    /// One for each node whose directories were given.
    pub forecasts: Vec<Forecast>,
    pub coverage: Coverage,
}

impl Report {
    /// `node` is the index of the forecast that the findings bear on.
    fn add(&mut self, node: Option<usize>, findings: Vec<Diagnostic>) {
        node.inspect(|&node| self.forecasts[node].add(&findings));
        self.findings.extend(findings);
    }
}

/// Checks `replicas` and the root files of `source`. `progress` is told of the bytes read.
pub fn verify(
    source: &Source,
    replicas: &[&Replica],
    thoroughness: Thoroughness,
    progress: impl Fn(u64),
) -> Report {
    let nodes = Nodes::of(source);
    let mut report = Report {
        findings: source.unread_outside_partitions().to_vec(),
        forecasts: nodes.all().iter().map(Node::forecast).collect(),
        coverage: source.diagnostics().coverage(),
        ..Report::default()
    };
    let depth = match thoroughness {
        Thoroughness::Quick => Depth::Batches,
        Thoroughness::Full => Depth::RecordsInPlace,
    };
    let scans = replicas.iter().filter_map(|&replica| {
        let log = replica.try_log().ok()?;
        Some((log.scan(ALL_OFFSETS).depth(depth), (replica, log)))
    });
    let note = |_: &_, events: &mut Vec<Scanned>, event: Event<'_>| events.push(event.into());
    let (mut current, mut logs, mut tiers) = (None, Vec::new(), Vec::new());
    let Ok(()) = scan_all(scans, note, |&(replica, log), piece| {
        for event in &*piece.output {
            if let Scanned::Gap(gap) = event {
                report.coverage.extend(gap.diagnostic.as_deref());
            }
        }
        let node = nodes.holding(replica);
        let check = current.get_or_insert_with(|| LogCheck::new(replica, log, node, thoroughness));
        if let Some(segment) = piece.segment {
            check.take(segment, piece.output);
            progress(piece.bytes);
        } else if let Some(checked) = current.take().map(LogCheck::finish) {
            report.coverage.extend(&replica.unread(Ok(log)));
            let doubted = checked.gaps_with_lost_markers.iter();
            report
                .coverage
                .extend(doubted.filter_map(|gap| gap.diagnostic.as_deref()));
            report.checked.add(checked.totals);
            if replica.leftover().is_some() {
                report.leftover_records += checked.totals.records;
            }
            let findings = checked.findings;
            match node.zip(nodes.index_of(replica)) {
                Some((node, index)) => {
                    report.forecasts[index].records_expired += checked.records_expired;
                    logs.push(Examined {
                        replica,
                        node,
                        findings,
                    });
                }
                None => tiers.push((replica, findings)),
            }
        }
        Ok::<_, Infallible>(())
    });
    for &replica in replicas {
        if let Some(unlistable) = partition::unlistable(replica) {
            report.coverage.add(&unlistable);
            report.add(nodes.index_of(replica), vec![unlistable]);
        }
    }
    let of_brokers = logs.iter_mut().map(|log| (log.replica, &mut log.findings));
    let of_tiers = tiers
        .iter_mut()
        .map(|(replica, findings)| (*replica, findings));
    self::replicas::find_recoverable(of_brokers.chain(of_tiers).collect());
    advice::for_logs(&mut logs);
    self::replicas::find_forks(&mut logs);
    let is_everything = replicas.len() == source.replicas().len();
    for (node, forecast) in nodes.all().iter().zip(&mut report.forecasts) {
        if !is_everything {
            forecast.doubt("only some partitions were checked");
        }
        if thoroughness == Thoroughness::Quick {
            forecast.doubt("--quick reads only the segments and their indexes");
            continue;
        }
        let mut findings = node.check_disks();
        let checkpoints = findings
            .iter_mut()
            .filter(|it| it.code == Code::BadCheckpoint);
        checkpoints.for_each(|finding| advice::for_checkpoint(finding, &logs, is_everything));
        forecast.add(&findings);
        report.findings.extend(findings);
    }
    if report
        .findings
        .iter()
        .any(|it| it.code == Code::MissingMetadataLog)
    {
        // Every node depends on the quorum.
        report
            .forecasts
            .iter_mut()
            .for_each(|it| it.doubt("see the finding missing-metadata-log"));
    }
    let logs = logs.into_iter().map(|log| (log.replica, log.findings));
    for (replica, findings) in logs.chain(tiers) {
        report.add(nodes.index_of(replica), findings);
    }
    arrange(&mut report.findings);
    report
}

/// macOS puts a `._NAME` beside every file that it copies or packs.
fn fold_macos_files(findings: &mut Vec<Diagnostic>) {
    let is_from_macos = |it: &mut Diagnostic| {
        let name = it.path.rsplit('/').next().unwrap_or_default();
        (it.code, it.severity) == (Code::ForeignFile, Severity::Error) && name.starts_with("._")
    };
    let folded = findings
        .extract_if(.., is_from_macos)
        .reduce(|mut first, next| {
            first.count += next.count;
            first.remedy("Move every file whose name starts with `._` out of log.dirs.")
        });
    findings.extend(folded);
}

/// Puts errors first, and folds the notes of each code into one.
pub fn arrange(findings: &mut Vec<Diagnostic>) {
    fold_macos_files(findings);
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
