//! Every log that is on the disk, live or left over, and the statement of what a search covered.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;

use crate::diagnostic::Diagnostic;
use crate::log::{Gap, Leftover, LeftoverReason, Log};
use crate::source::{Replica, Selection, Source};

/// A replica's live log with the records below its start, or one leftover segment.
pub struct StoredLog<'a> {
    pub replica: &'a Replica,
    leftover: Option<Leftover>,
}

impl<'a> StoredLog<'a> {
    /// Together they hold each record in the folders of `replicas` once.
    pub fn all(replicas: &[&'a Arc<Replica>]) -> Vec<Self> {
        let mut logs = Vec::new();
        for &replica in replicas.iter().filter(|replica| replica.log().is_some()) {
            let leftovers = replica.leftovers().into_iter();
            let leftovers = leftovers.filter(|left| left.reason != LeftoverReason::BelowLogStart);
            let live = replica.leftover().is_none().then_some(None);
            let new = |leftover| Self { replica, leftover };
            logs.extend(leftovers.map(Some).chain(live).map(new));
        }
        logs
    }

    pub fn log(&self) -> Option<&Log> {
        match &self.leftover {
            Some(leftover) => Some(&leftover.log),
            None => self.replica.try_log().ok().map(|log| &**log),
        }
    }

    /// The first offset that a consumer could read. A leftover has none.
    pub fn visible_start(&self) -> i64 {
        let log = self.log().filter(|_| self.leftover.is_none());
        log.map_or(i64::MAX, Log::local_start_offset)
    }

    /// Why no consumer would get the record at `offset`, if none would.
    pub fn leftover_at(&self, offset: i64) -> Option<LeftoverReason> {
        match &self.leftover {
            Some(leftover) => Some(leftover.reason),
            None => (offset < self.visible_start()).then_some(LeftoverReason::BelowLogStart),
        }
    }
}

/// What a search must say of a gap. No consumer misses an unfinished write or bytes below the log
/// start, but they can hold what is sought.
pub fn finding_for(gap: &Gap) -> Option<Diagnostic> {
    let warning = gap.warning()?;
    Some(match gap.is_explained() {
        true => warning.unread(),
        false => warning,
    })
}

#[derive(Serialize)]
pub struct Scope {
    pub directories: Vec<String>,
    /// The topics and partitions that the search was limited to. Empty means all.
    pub topics: Vec<String>,
    pub partitions: Vec<i32>,
    pub partition_directories: usize,
    pub size_bytes: u64,
    /// Folders that are not partitions, and segment files that belong to no partition.
    pub not_searched: Vec<String>,
    pub limits: &'static str,
}

impl Scope {
    /// The scope of a search of `logs`, which are in that many `folders`.
    pub fn new(
        source: &Source,
        selection: &Selection,
        folders: usize,
        logs: &[StoredLog<'_>],
        limits: &'static str,
    ) -> Self {
        let foreign = source.log_dirs().iter().flat_map(|dir| {
            let names = dir.foreign_folders().iter();
            names.map(|name| dir.path().join(name).to_path_buf())
        });
        let reported = source.diagnostics().all().into_iter();
        let unread = reported.filter_map(|file| file.shortfall.map(|_| PathBuf::from(file.path)));
        let not_searched = BTreeSet::from_iter(foreign.chain(unread)).into_iter();
        let given = source.paths().iter();
        Self {
            directories: given.map(|path| path.display().to_string()).collect(),
            topics: selection.topics.clone(),
            partitions: selection.partitions.clone(),
            partition_directories: folders,
            size_bytes: logs.iter().filter_map(StoredLog::log).map(Log::size).sum(),
            not_searched: not_searched.map(|it| it.display().to_string()).collect(),
            limits,
        }
    }
}
