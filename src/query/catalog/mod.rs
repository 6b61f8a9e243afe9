//! Random access to the logs of a source, for the mount and for `serve`.
//!
//! The [`Catalog`] gives a [`View`] of each log, caches what is read from the views, and under
//! `--follow` replaces them as a running broker changes the files.

pub mod cache;
mod error;
pub mod escape;
mod lineage;
mod listing;
mod offsets;
mod records;
mod retry;
mod view;

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};

pub use error::{Error, Result};
pub use records::{CachedRecord, RecordCache};
pub use view::View;

use crate::diagnostic::{Code, Diagnostic, Diagnostics, Severity};
use crate::log::{ALL_OFFSETS, Isolation, Log, TopicPartition};
use crate::query::render::PartitionInfo;
use crate::source::{Replica, Source};
use lineage::Lineages;
use listing::SourceListing;
use offsets::OffsetCache;

/// How long a listing or view of a running broker's files is used. A change must show within a
/// second, and may wait this long in each of the listing, the view and the client's cache.
pub const FRESH_FOR: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum LogName {
    Partition(TopicPartition),
    /// A leftover segment, by its name in [`SourceListing::folders`] and its file name.
    Leftover {
        folder: String,
        file: String,
    },
}

/// A log and its latest view. The server keeps the handle, so that a request needs no search.
pub struct LogHandle {
    name: LogName,
    /// With the time at which the view was last known to be current.
    view: RwLock<Option<(Arc<View>, Instant)>>,
}

impl LogHandle {
    pub fn new(name: LogName) -> Self {
        let view = RwLock::default();
        Self { name, view }
    }
}

pub struct Catalog {
    listing: Mutex<Arc<SourceListing>>,
    lineages: Lineages,
    isolation: Isolation,
    pub records: Arc<RecordCache>,
    pub offsets: OffsetCache,
    /// Whether a running broker may change the files.
    pub follows: bool,
    /// The server's log. A client gets only an error code, so each cause is told here.
    pub diagnostics: Diagnostics,
}

impl Catalog {
    pub fn new(source: Arc<Source>, isolation: Isolation) -> Self {
        let records = Arc::new(RecordCache::new());
        Self {
            offsets: OffsetCache::new(Arc::clone(&records)),
            records,
            lineages: Lineages::default(),
            isolation,
            follows: source.store().options().follow,
            diagnostics: source.diagnostics().clone(),
            listing: Mutex::new(SourceListing::new(source, Instant::now())),
        }
    }

    pub fn listing(&self) -> Arc<SourceListing> {
        self.listing_unless(|at| self.is_old(at))
    }

    fn listing_unless(&self, is_too_old: impl Fn(Instant) -> bool) -> Arc<SourceListing> {
        let mut listing = self.listing.lock();
        if is_too_old(listing.at) {
            let now = Instant::now();
            match listing.source.refreshed() {
                Ok(source) => *listing = SourceListing::new(Arc::new(source), now),
                Err(error) => self.diagnostics.report(Diagnostic::error(
                    Code::Unreadable,
                    Path::new(""),
                    error.to_string(),
                )),
            }
        }
        Arc::clone(&listing)
    }

    /// Closes idle files. An open one keeps a deleted file's disk space in use, and no further request
    /// may come to notice the deletion.
    pub fn release_files(&self) {
        self.listing.lock().source.store().release_files();
    }

    /// The log's view, if it can be had without reading or waiting.
    pub fn view_if_ready(&self, log: &LogHandle) -> Option<Arc<View>> {
        let slot = log.view.try_read()?;
        let (view, _) = slot.as_ref().filter(|(_, at)| !self.is_old(*at))?;
        Some(Arc::clone(view))
    }

    /// Calls `work` with the log's view, and again with a newer view if that one proves stale.
    pub fn with_view<T, E: From<Error> + PartialEq>(
        &self,
        log: &LogHandle,
        mut work: impl FnMut(&Arc<View>) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut stale = None;
        for () in retry::tries() {
            let view = match self.view(log, stale) {
                Err(Error::Stale) => continue,
                view => view?,
            };
            match work(&view) {
                Err(error) if error == Error::Stale.into() => stale = Some(view.id),
                outcome => return outcome,
            }
        }
        Err(self.never_steady(&log.name).into())
    }

    fn is_old(&self, at: Instant) -> bool {
        self.follows && at.elapsed() >= FRESH_FOR
    }

    /// A fresh view of the log, other than the one whose id is `stale`. It tries only once, as it
    /// holds the handle's lock.
    fn view(&self, log: &LogHandle, stale: Option<u64>) -> Result<Arc<View>> {
        let asked = self.follows.then(Instant::now);
        let current = |slot: &Option<(Arc<View>, Instant)>| {
            let (view, at) = slot.as_ref()?;
            let is_old = asked.is_some_and(|asked| asked - *at >= FRESH_FOR);
            (!is_old && stale != Some(view.id)).then(|| Arc::clone(view))
        };
        if let Some(view) = current(&log.view.read()) {
            return Ok(view);
        }
        let mut slot = log.view.write();
        if let Some(view) = current(&slot) {
            return Ok(view);
        }
        let previous = slot.take();
        let listing = self.listing_unless(|at| stale.is_some() || self.is_old(at));
        let view = match &log.name {
            LogName::Partition(name) => {
                let earlier = previous.as_ref().map(|(view, _)| view);
                let view = self.partition_view(&listing.source, name, earlier);
                // The next try compares the log with the earlier view.
                *slot = previous.filter(|_| matches!(view, Err(Error::Stale)));
                view?
            }
            LogName::Leftover { folder, file } => {
                self.leftover_view(listing.folders().get(folder).ok_or(Error::NotFound)?, file)?
            }
        };
        *slot = Some((Arc::clone(&view), Instant::now()));
        Ok(view)
    }

    fn new_view(&self, log: Arc<Log>, origin: PartitionInfo, within: Range<i64>) -> Arc<View> {
        let diagnostics = self.diagnostics.clone();
        Arc::new(View::new(log, origin, within, self.isolation, diagnostics))
    }

    /// A view of all of `log`, which the catalog does not renew.
    pub fn view_of(&self, name: &TopicPartition, log: Arc<Log>) -> Arc<View> {
        let origin = PartitionInfo {
            name: name.clone(),
            broker_id: None,
            high_watermark: log.checkpoints().high_watermark,
            leftover: None,
            topic_id: None,
        };
        self.new_view(log, origin, ALL_OFFSETS)
    }

    fn partition_view(
        &self,
        source: &Source,
        name: &TopicPartition,
        previous: Option<&Arc<View>>,
    ) -> Result<Arc<View>> {
        let partition = source.partition(&name.topic, name.partition);
        let partition = partition.ok_or(Error::NotFound)?;
        if !self.follows {
            let log = partition.log().ok_or(Error::Lost)?;
            return Ok(self.view_of(name, Arc::clone(log)));
        }
        let replica = partition.replica();
        let log = replica.current_log(previous.map(|view| &view.log));
        let log = log.map_err(|error| self.unreadable(replica, &error))?;
        let log = log.ok_or(Error::Stale)?;
        if let Some(same) = previous.filter(|view| Arc::ptr_eq(&view.log, &log)) {
            return Ok(Arc::clone(same));
        }
        let view = self.view_of(name, log);
        // A file removed while the transactions were being read may have held a marker.
        view.check_current()?;
        self.diagnostics
            .extend(self.lineages.update(replica, &view.log));
        Ok(view)
    }

    fn leftover_view(&self, replica: &Replica, file: &str) -> Result<Arc<View>> {
        let mut leftovers = replica.leftovers().into_iter();
        let leftover = leftovers.find(|leftover| leftover.segment.file_name() == file);
        let leftover = leftover.ok_or(Error::NotFound)?;
        let origin = PartitionInfo::leftover(replica, &leftover);
        Ok(self.new_view(Arc::new(leftover.log), origin, leftover.offsets))
    }

    fn never_steady(&self, name: &LogName) -> Error {
        let listing = self.listing();
        let replica = match name {
            LogName::Partition(name) => {
                let partition = listing.source.partition(&name.topic, name.partition);
                partition.map(|partition| partition.replica())
            }
            LogName::Leftover { folder, .. } => listing.folders().get(folder),
        };
        let Some(folder) = replica.map(|replica| replica.path()) else {
            return Error::NotFound;
        };
        let message = "its segments are out of reach, or change faster than they can be read";
        self.diagnostics
            .report(Diagnostic::error(Code::LogReplaced, folder, message));
        Error::Stale
    }

    fn unreadable(&self, replica: &Replica, error: &io::Error) -> Error {
        if error.kind() == io::ErrorKind::NotFound {
            return Error::NotFound;
        }
        self.diagnostics.report(Diagnostic::unreadable(
            Severity::Error,
            replica.path(),
            error,
        ));
        Error::Lost
    }
}
