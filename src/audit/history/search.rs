//! Searches live logs and leftover segments for one key.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::convert::Infallible;
use std::ops::Range;
use std::path::PathBuf;

use indicatif::ProgressBar;
use serde::Serialize;

use super::outlook::{Forecaster, Outlook};
use crate::audit::disk::Disk;
use crate::audit::lookup::read_records;
use crate::log::{
    ALL_OFFSETS, Damage, Depth, Event, Fate, Leftover, LeftoverReason, Log, scan_all,
};
use crate::query::render::{BatchInfo, Origin, Row};
use crate::segment::Fault;
use crate::source::{NotFound, Replica, Selection, Source};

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
    /// The logs in which the search found a version of the key, or damage.
    traces: Vec<Trace<'a>>,
    /// The number of partition directories that were searched.
    pub folders: usize,
    pub bytes: u64,
    /// Folders that are not partitions, and segment files that belong to no partition.
    pub not_searched: BTreeSet<PathBuf>,
    /// Whether some of `not_searched` seem to hold records.
    has_unread_segments: bool,
}

/// What one live log, or one leftover segment, has of the key.
pub struct Trace<'a> {
    pub replica: &'a Replica,
    leftover: Option<Leftover>,
    versions: Vec<Version>,
    /// Bytes that gave no records and are not all zeros.
    damage: Vec<Damage>,
}

#[derive(Clone, Copy)]
struct Version {
    offset: i64,
    fate: Option<Fate>,
    is_tombstone: bool,
}

/// What a scan finds.
enum Hit {
    Version(Version),
    Damage(Box<Damage>),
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
        let mut traces = Vec::new();
        for replica in replicas.iter().filter(|replica| replica.log().is_some()) {
            // A live log is read whole, which takes in the records below its start.
            let leftovers = replica
                .leftovers()
                .into_iter()
                .filter(|left| left.reason != LeftoverReason::BelowLogStart);
            let live = replica.leftover().is_none().then_some(None);
            let new = |leftover| Trace {
                replica,
                leftover,
                versions: Vec::new(),
                damage: Vec::new(),
            };
            traces.extend(leftovers.map(Some).chain(live).map(new));
        }
        let bytes = traces.iter().filter_map(Trace::log).map(Log::size).sum();
        progress.set_length(bytes);
        for (index, hit) in find(&traces, key, progress) {
            match hit {
                Hit::Version(version) => traces[index].versions.push(version),
                Hit::Damage(damage) => traces[index].damage.push(*damage),
            }
        }
        traces.retain(|trace| !trace.versions.is_empty() || !trace.damage.is_empty());

        let unread = disk.source.unread_segments(&replicas);
        let has_unread_segments = !unread.is_empty();
        let not_searched = BTreeSet::from_iter(foreign_folders(&disk.source).chain(unread));
        Ok(Self {
            disk,
            traces,
            folders: replicas.len(),
            bytes,
            not_searched,
            has_unread_segments,
        })
    }

    pub(super) fn damage(&self) -> impl Iterator<Item = &Damage> {
        self.traces.iter().flat_map(|trace| &trace.damage)
    }

    pub fn is_damaged(&self) -> bool {
        self.damage().any(|damage| !damage.is_harmless())
    }

    pub fn version_count(&self) -> usize {
        self.traces.iter().map(|trace| trace.versions.len()).sum()
    }

    pub fn conclusion(&self) -> Conclusion {
        let states: Vec<_> = self.traces.iter().map(Trace::is_live).collect();
        match self.version_count() {
            _ if states.contains(&Some(true)) => Conclusion::Live,
            _ if states.contains(&None) || self.disk.is_anything_left_out() => {
                Conclusion::Inconclusive
            }
            0 if self.traces.is_empty() && !self.has_unread_segments => Conclusion::NoTrace,
            0 => Conclusion::Inconclusive,
            _ => Conclusion::DeletedButOnDisk,
        }
    }

    /// Visits each version with its outlook. Reads them again, so only one value is in memory at a
    /// time.
    pub fn each_version(&self, mut visit: impl FnMut(&Trace<'_>, &Row<'_>, Outlook)) {
        let has_versions = |trace: &&Trace<'_>| !trace.versions.is_empty();
        for trace in self.traces.iter().filter(has_versions) {
            let Some(log) = trace.log() else { continue };
            let forecaster = LazyCell::new(|| {
                self.disk
                    .partition(trace.replica)
                    .map(|copy| Forecaster::new(copy, &trace.damage))
            });
            let live = Origin::live(trace.replica);
            let reason = trace.leftover.as_ref().map(|leftover| leftover.reason);
            let leftover = Origin {
                leftover: reason.or(Some(LeftoverReason::BelowLogStart)),
                topic_id: trace.replica.topic_id(),
                ..live.clone()
            };
            let offsets = Vec::from_iter(trace.versions.iter().map(|version| version.offset));
            // The index of the first committed version after the one being visited.
            let mut successor = 0;
            read_records(log, &offsets, |index, batch, record| {
                let origin = if trace.visible().contains(&record.offset) {
                    &live
                } else {
                    &leftover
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
                let outlook = match origin.leftover {
                    Some(reason) => Some(Outlook::of_leftover(reason)),
                    None => forecaster.as_ref().map(|forecaster| {
                        forecaster.outlook(&row, offsets.get(successor).copied())
                    }),
                };
                if let Some(outlook) = outlook {
                    visit(trace, &row, outlook);
                }
            });
        }
    }
}

fn foreign_folders(source: &Source) -> impl Iterator<Item = PathBuf> {
    source.log_dirs().iter().flat_map(|dir| {
        let names = dir.foreign_folders().iter();
        names.map(|name| dir.path().join(name))
    })
}

/// Every version of `key` and every stretch of damage, each with the index of its trace.
fn find(traces: &[Trace<'_>], key: &[u8], progress: &ProgressBar) -> Vec<(usize, Hit)> {
    let scans = traces.iter().enumerate().filter_map(|(index, trace)| {
        let scan = trace.log()?.scan(ALL_OFFSETS);
        Some((scan.depth(Depth::RecordsInPlace), index))
    });
    let look = |&index: &usize, found: &mut Vec<_>, event: Event<'_>| match event {
        Event::Batch(batch) if batch.header.is_control() => {}
        Event::Batch(batch) => {
            let records = batch.records.iter();
            for record in records.filter(|record| record.key == Some(key)) {
                let version = Version {
                    offset: record.offset,
                    fate: batch.fate(),
                    is_tombstone: record.value.is_none(),
                };
                found.push((index, Hit::Version(version)));
            }
        }
        // Only zeros are passed over. No consumer gets an unfinished write, but it can hold the key.
        Event::Damage(damage) if damage.is_harmless() && damage.fault == Fault::ZeroTail => {}
        Event::Damage(damage) => found.push((index, Hit::Damage(Box::new(damage)))),
    };
    let mut found = Vec::new();
    let Ok(()) = scan_all(scans, look, |_, piece| {
        progress.inc(piece.bytes);
        found.append(piece.output);
        Ok::<_, Infallible>(())
    });
    found
}

impl Trace<'_> {
    fn log(&self) -> Option<&Log> {
        match &self.leftover {
            Some(leftover) => Some(&leftover.log),
            None => self.replica.log().map(|log| &**log),
        }
    }

    /// The offsets that a consumer could read. A leftover has none.
    fn visible(&self) -> Range<i64> {
        let log = self.replica.log().filter(|_| self.leftover.is_none());
        log.map_or(i64::MAX, |log| log.local_start_offset())..i64::MAX
    }

    /// Whether a consumer would end up with a value, or may once a transaction commits. `None`
    /// where damage leaves that open.
    fn is_live(&self) -> Option<bool> {
        let visible = self.visible();
        let versions = self
            .versions
            .iter()
            .rev()
            .take_while(|version| visible.contains(&version.offset));
        let mut versions = versions.filter(|version| version.fate != Some(Fate::Aborted));
        // An open tombstone has deleted nothing yet.
        let newest =
            versions.find(|version| !(version.is_tombstone && version.fate == Some(Fate::Open)));
        let since = newest.map_or(visible.start, |newest| newest.offset);
        let may_hide_newer = self
            .damage
            .iter()
            .any(|damage| !damage.lost.is_empty() && damage.lost.end > since);
        let is_settled =
            !may_hide_newer && newest.is_none_or(|newest| newest.fate != Some(Fate::Unknown));
        is_settled.then(|| newest.is_some_and(|newest| !newest.is_tombstone))
    }
}
