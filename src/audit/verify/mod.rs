//! `verify`: finds damage, says what it costs, and what a broker would make of it.

mod aborts;
mod epochs;
mod gaps;
mod indexes;
mod kraft;
mod log;
mod partition;
mod recovery;
mod root;

use std::collections::HashMap;
use std::convert::Infallible;

use serde::Serialize;

pub use epochs::WrongEpoch;
pub use log::{Checked, Item, LogCheck};

use crate::cluster::Cluster;
use crate::diagnostic::{Finding, Severity};
use crate::log::{ALL_OFFSETS, Depth, Event, scan_all};
use crate::source::{Replica, Source};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Thoroughness {
    /// CRCs, framing, offset order and both indexes.
    Quick,
    /// Every record too, and every other file.
    Full,
}

#[derive(Default, Serialize)]
pub struct Report {
    pub checked: Totals,
    /// Those of its records that lie in leftover folders.
    #[serde(skip)]
    pub leftover_records: u64,
    /// Errors first, with repeated notes folded.
    pub findings: Vec<Finding>,
}

/// What was read and found intact.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Totals {
    pub partitions: u64,
    pub segments: u64,
    pub batches: u64,
    pub records: u64,
    pub bytes: u64,
}

impl Totals {
    pub fn add(&mut self, other: Self) {
        self.partitions += other.partitions;
        self.segments += other.segments;
        self.batches += other.batches;
        self.records += other.records;
        self.bytes += other.bytes;
    }
}

/// Checks `replicas` and the root files of `source`. `progress` is told of the bytes read.
pub fn verify(
    source: &Source,
    replicas: &[&Replica],
    cluster: &Cluster,
    thoroughness: Thoroughness,
    progress: impl Fn(u64),
) -> Report {
    let mut report = Report::default();
    let depth = match thoroughness {
        Thoroughness::Quick => Depth::Batches,
        Thoroughness::Full => Depth::RecordsInPlace,
    };
    let scans = replicas.iter().filter_map(|&replica| {
        let log = replica.try_log().ok()?;
        Some((log.scan(ALL_OFFSETS).depth(depth), (replica, log)))
    });
    let note = |_: &_, items: &mut Vec<Item>, event: Event<'_>| items.push(Item::from(event));
    let mut current = None;
    let Ok(()) = scan_all(scans, note, |&(replica, log), piece| {
        let check =
            current.get_or_insert_with(|| LogCheck::new(replica, log, cluster, thoroughness));
        if let Some(segment) = piece.segment {
            check.take(segment, piece.output);
            progress(piece.bytes);
        } else if let Some(check) = current.take() {
            let Checked {
                findings, totals, ..
            } = check.finish();
            report.findings.extend(findings);
            report.checked.add(totals);
            if replica.leftover().is_some() {
                report.leftover_records += totals.records;
            }
        }
        Ok::<_, Infallible>(())
    });
    report.findings.extend(
        replicas
            .iter()
            .filter_map(|replica| partition::unlistable(replica)),
    );
    if thoroughness == Thoroughness::Full {
        report.findings.extend(root::check(source, replicas));
    }
    arrange(&mut report.findings);
    report
}

/// Puts errors first, and folds the notes of each code into one.
pub fn arrange(findings: &mut Vec<Finding>) {
    findings.sort_by_key(|finding| finding.severity);
    let notes = findings.split_off(findings.partition_point(|f| f.severity < Severity::Note));
    let mut places = HashMap::new();
    for note in notes {
        match places.get(note.code) {
            Some(&place) => {
                let first: &mut Finding = &mut findings[place];
                first.count += note.count;
            }
            None => {
                places.insert(note.code, findings.len());
                findings.push(note);
            }
        }
    }
}
