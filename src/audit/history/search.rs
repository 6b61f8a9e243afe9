//! Searches live logs and leftover segments for one key.

use std::cell::LazyCell;
use std::convert::Infallible;

use indicatif::ProgressBar;
use serde::Serialize;

use super::outlook::{Forecaster, Outlook, RecordFacts};
use super::stored::{Scope, StoredLog, finding_for};
use crate::audit::disk::Disk;
use crate::audit::lookup::read_records;
use crate::audit::scan::{Extract, extract, keep_gaps};
use crate::diagnostic::{Coverage, Diagnostic, Severity};
use crate::log::{ALL_OFFSETS, Batch, Fate, Gap, Relation};
use crate::query::render::{BatchInfo, PartitionInfo, Row};
use crate::source::{NotFound, Selection};

const LIMITS: &str = "Only whole keys in these directories were compared: not values or headers, which `find` searches, and not other brokers, backups or a remote tier that was not given.";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Conclusion {
    /// A consumer would end up with a value for the key.
    Live,
    DeletedButOnDisk,
    NoTrace,
    Inconclusive,
}

pub struct History<'a> {
    disk: &'a Disk,
    /// The logs in which the search found a version of the key, or a gap.
    traces: Vec<Trace<'a>>,
    pub scope: Scope,
    /// One for each gap that could hide the key.
    pub findings: Vec<Diagnostic>,
    pub coverage: Coverage,
}

/// What one live log, or one leftover segment, has of the key.
pub struct Trace<'a> {
    pub stored: StoredLog<'a>,
    versions: Vec<Version>,
    /// The unexplained gaps, and all bytes that gave no records and are not zeros.
    gaps: Vec<Gap>,
}

#[derive(Clone, Copy)]
struct Version {
    offset: i64,
    fate: Option<Fate>,
    is_tombstone: bool,
}

impl Version {
    fn is_committed(&self) -> bool {
        matches!(self.fate, None | Some(Fate::Committed))
    }
}

impl<'a> History<'a> {
    /// Reads every replica and every leftover that `selection` names.
    pub fn search(
        disk: &'a Disk,
        selection: &Selection,
        key: &[u8],
        progress: &ProgressBar,
    ) -> Result<Self, NotFound> {
        let replicas = disk.source.select_replicas(selection)?;
        let logs = StoredLog::all(&replicas);
        let scope = Scope::new(&disk.source, selection, replicas.len(), &logs, LIMITS);
        progress.set_length(scope.size_bytes);
        let mut traces = Vec::from_iter(logs.into_iter().map(|stored| Trace {
            stored,
            versions: Vec::new(),
            gaps: Vec::new(),
        }));
        for (index, found) in find(&traces, key, progress) {
            (traces[index].versions, traces[index].gaps) = (found.records, found.gaps);
        }
        traces.retain(|trace| !trace.versions.is_empty() || !trace.gaps.is_empty());
        let gaps = traces.iter().flat_map(|trace| &trace.gaps);
        let findings = Vec::from_iter(gaps.filter_map(finding_for));
        Ok(Self {
            disk,
            traces,
            scope,
            coverage: Disk::coverage(&[disk], &findings),
            findings,
        })
    }

    /// Whether anything is lost, or bytes on the disk that were not searched keep the answer open.
    pub fn has_failed(&self) -> bool {
        let is_error = |finding: &Diagnostic| finding.severity == Severity::Error;
        let is_only_in_doubt = !self.coverage.is_complete() && !self.coverage.has_unread();
        self.disk.has_errors()
            || self.findings.iter().any(is_error)
            || (self.conclusion() == Conclusion::Inconclusive && !is_only_in_doubt)
    }

    pub fn version_count(&self) -> usize {
        self.traces.iter().map(|trace| trace.versions.len()).sum()
    }

    pub fn conclusion(&self) -> Conclusion {
        let current = self.traces.iter().filter(|it| !self.is_superseded(it));
        let states: Vec<_> = current.map(Trace::is_live).collect();
        match self.version_count() {
            _ if states.contains(&Some(true)) => Conclusion::Live,
            _ if states.contains(&None) || self.disk.has_errors() => Conclusion::Inconclusive,
            0 if self.coverage.is_complete() => Conclusion::NoTrace,
            0 => Conclusion::Inconclusive,
            _ => Conclusion::DeletedButOnDisk,
        }
    }

    /// Whether `trace` is a remote tier's, and a broker that it continues has a version of the
    /// key. A broker has the newest records, so its version decides.
    fn is_superseded(&self, trace: &Trace<'_>) -> bool {
        let tier = trace.stored.replica;
        let continues = || {
            tier.chain()
                .is_some_and(|it| it.relation == Relation::Continues)
        };
        let decides = |other: &Trace<'_>| {
            let mut brokers = tier.brokers().iter();
            brokers.any(|broker| std::ptr::eq(&**broker, other.stored.replica))
                && other.visible_newest_first().any(Version::is_committed)
        };
        tier.is_remote() && continues() && self.traces.iter().any(decides)
    }

    /// Visits each version with its outlook. Reads them again, so only one value is in memory at a
    /// time.
    pub fn each_version(&self, mut visit: impl FnMut(&Trace<'_>, &Row<'_>, Outlook)) {
        let has_versions = |trace: &&Trace<'_>| !trace.versions.is_empty();
        for trace in self.traces.iter().filter(has_versions) {
            let (stored, replica) = (&trace.stored, trace.stored.replica);
            let Some(log) = stored.log() else { continue };
            let forecaster = LazyCell::new(|| {
                let copy = self.disk.partition(replica)?;
                Some(Forecaster::new(copy, &trace.gaps))
            });
            let live = PartitionInfo::live(replica);
            let mut leftover = PartitionInfo {
                topic_id: replica.topic_id(),
                ..live.clone()
            };
            let offsets = Vec::from_iter(trace.versions.iter().map(|version| version.offset));
            // The index of the first committed version after the one being visited.
            let mut successor = 0;
            read_records(log, &offsets, |index, batch, record| {
                leftover.leftover = stored.leftover_at(record.offset);
                let origin = if leftover.leftover.is_some() {
                    &leftover
                } else {
                    &live
                };
                let batch = &BatchInfo::new(origin, batch);
                let row = Row {
                    batch,
                    record,
                    decoded: None,
                };
                successor = successor.max(index + 1);
                successor += trace.versions[successor..]
                    .iter()
                    .take_while(|next| !next.is_committed())
                    .count();
                if let Some(reason) = origin.leftover {
                    visit(trace, &row, Outlook::of_leftover(reason));
                } else if let Some(forecaster) = &*forecaster {
                    let successor = offsets.get(successor).copied();
                    let facts = RecordFacts::new(batch.segment, batch.header, batch.fate, record);
                    visit(trace, &row, forecaster.outlook(&facts, successor));
                }
            });
        }
    }
}

/// Every version of `key` and every gap that could hide one, each with the index of its trace.
fn find(traces: &[Trace<'_>], key: &[u8], bar: &ProgressBar) -> Vec<(usize, Extract<Version>)> {
    let logs = traces.iter().map(|trace| trace.stored.log()).enumerate();
    let scans = logs.filter_map(|(index, log)| Some((log?.scan(ALL_OFFSETS), index)));
    let reduce = |batch: &Batch<'_>, versions: &mut Vec<_>| {
        if !batch.header.is_control() {
            let records = batch.records.iter();
            let matching = records.filter(|record| record.key == Some(key));
            versions.extend(matching.map(|record| Version {
                offset: record.offset,
                fate: batch.fate(),
                is_tombstone: record.value.is_none(),
            }));
        }
    };
    let mut all: Vec<(usize, Extract<Version>)> = Vec::new();
    let Ok(()) = extract(scans, bar, reduce, |index, found| {
        found.gaps.retain(|gap| gap.warning().is_some());
        match all.last_mut() {
            Some((last, earlier)) if *last == index => {
                earlier.records.append(&mut found.records);
                keep_gaps(&mut earlier.gaps, found.gaps.drain(..));
            }
            _ if found.records.is_empty() && found.gaps.is_empty() => {}
            _ => all.push((index, std::mem::take(found))),
        }
        Ok::<_, Infallible>(())
    });
    all
}

impl Trace<'_> {
    /// How many of its versions lie at `offset` or later.
    pub fn versions_from(&self, offset: i64) -> usize {
        self.versions.len() - self.versions.partition_point(|it| it.offset < offset)
    }

    fn visible_newest_first(&self) -> impl Iterator<Item = &Version> {
        let start = self.stored.visible_start();
        let newest_first = self.versions.iter().rev();
        newest_first.take_while(move |version| version.offset >= start)
    }

    /// Whether a consumer would end up with a value, or may once a transaction commits. `None`
    /// where lost offsets leave that open.
    fn is_live(&self) -> Option<bool> {
        let versions = self.visible_newest_first();
        let mut versions = versions.filter(|version| version.fate != Some(Fate::Aborted));
        // An open tombstone has deleted nothing yet.
        let newest =
            versions.find(|version| !(version.is_tombstone && version.fate == Some(Fate::Open)));
        let since = newest.map_or(self.stored.visible_start(), |newest| newest.offset);
        let mut lost = self.gaps.iter().filter(|gap| gap.is_lost());
        let may_hide_newer = lost.any(|gap| !gap.offsets.is_empty() && gap.offsets.end > since);
        let is_settled =
            !may_hide_newer && newest.is_none_or(|newest| newest.fate != Some(Fate::Unknown));
        is_settled.then(|| newest.is_some_and(|newest| !newest.is_tombstone))
    }
}
