//! Finds the logs behind the folders, and under `--follow` keeps up with the broker.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::error::{Error, Result};
use super::lineage::Lineages;
use super::node::{Owner, Subject};
use super::view::{Taken, View};
use super::{journal, names};
use crate::log::{ALL_OFFSETS, Isolation, Log, tries};
use crate::query::render::Origin;
use crate::source::{Replica, Source, TopicPartition, Warnings};

/// How long a look at a running broker's files is good for. A change has to get past the look at
/// the directory, the one at the partition and the kernel's cache, all within a second.
pub const FRESH_FOR: Duration = Duration::from_millis(200);

/// The source's folders at one moment.
pub struct Snapshot {
    pub source: Arc<Source>,
    at: Instant,
    folders: OnceLock<BTreeMap<String, Arc<Replica>>>,
}

impl Snapshot {
    fn new(source: Arc<Source>, at: Instant) -> Arc<Self> {
        let folders = OnceLock::new();
        Arc::new(Self {
            source,
            at,
            folders,
        })
    }

    /// Every partition directory by its name on disk, with `@2` and so on where that repeats.
    pub fn folders(&self) -> &BTreeMap<String, Arc<Replica>> {
        self.folders.get_or_init(|| {
            let mut folders = BTreeMap::new();
            for replica in self.source.replicas() {
                let on_disk = replica.path().file_name().unwrap_or_default();
                let first = names::encode(on_disk.as_bytes());
                let (mut name, mut copy) = (first.clone(), 1);
                while folders.contains_key(&name) {
                    copy += 1;
                    name = format!("{first:.248}@{copy}");
                }
                folders.insert(name, Arc::clone(replica));
            }
            folders
        })
    }
}

pub struct Catalog {
    snapshot: Mutex<Arc<Snapshot>>,
    lineages: Lineages,
    isolation: Isolation,
    pub follows: bool,
    pub journal: Warnings,
}

impl Catalog {
    pub fn new(source: Arc<Source>, isolation: Isolation) -> Self {
        Self {
            lineages: Lineages::default(),
            isolation,
            follows: source.store().options().follow,
            journal: journal::without_repeats(source.warnings().clone()),
            snapshot: Mutex::new(Snapshot::new(source, Instant::now())),
        }
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot_unless(|at| self.is_old(at))
    }

    fn snapshot_unless(&self, is_too_old: impl Fn(Instant) -> bool) -> Arc<Snapshot> {
        let mut snapshot = self.snapshot.lock();
        if is_too_old(snapshot.at) {
            let now = Instant::now();
            match snapshot.source.refreshed(self.journal.clone()) {
                Ok(source) => *snapshot = Snapshot::new(Arc::new(source), now),
                Err(error) => self.journal.warn(error.to_string()),
            }
        }
        Arc::clone(&snapshot)
    }

    /// A map keeps a deleted file's disk space in use, and a reader may never come back to notice.
    pub fn release_maps(&self) {
        self.snapshot.lock().source.store().release_maps();
    }

    /// The owner's view, if it can be had without reading or waiting.
    pub fn view_at_hand(&self, owner: &Owner) -> Option<Arc<View>> {
        let slot = owner.view.try_read()?;
        let taken = slot.as_ref().filter(|taken| !self.is_old(taken.at))?;
        Some(Arc::clone(&taken.view))
    }

    /// Calls `work` with the owner's log, and again with a newer view if that one proves stale.
    pub fn with_view<T>(
        &self,
        owner: &Owner,
        mut work: impl FnMut(&Arc<View>) -> Result<T>,
    ) -> Result<T> {
        let mut stale: Option<Arc<View>> = None;
        for () in tries() {
            let view = self.view(owner, stale.as_ref().map(|view| view.id))?;
            match work(&view) {
                Err(Error::Stale) => stale = Some(view),
                outcome => return outcome,
            }
        }
        Err(stale.map_or(Error::Stale, |view| self.restless(view.log.folder())))
    }

    fn is_old(&self, at: Instant) -> bool {
        self.follows && at.elapsed() >= FRESH_FOR
    }

    fn view(&self, owner: &Owner, stale: Option<u64>) -> Result<Arc<View>> {
        let asked = self.follows.then(Instant::now);
        let current = |slot: &Option<Taken>| {
            let Taken { view, at } = slot.as_ref()?;
            let is_old = asked.is_some_and(|asked| asked - *at >= FRESH_FOR);
            (!is_old && stale != Some(view.id)).then(|| Arc::clone(view))
        };
        if let Some(view) = current(&owner.view.read()) {
            return Ok(view);
        }
        let mut slot = owner.view.write();
        if let Some(view) = current(&slot) {
            return Ok(view);
        }
        let previous = slot.take().map(|taken| taken.view);
        let snapshot = self.snapshot_unless(|at| stale.is_some() || self.is_old(at));
        let view = match &owner.subject {
            Subject::Partition(name) => self.partition(&snapshot.source, name, previous)?,
            Subject::LeftoverSegment { folder, file } => self.leftover(&snapshot, folder, file)?,
            _ => return Err(Error::WrongType),
        };
        let at = Instant::now();
        Ok(Arc::clone(&slot.insert(Taken { view, at }).view))
    }

    fn partition(
        &self,
        source: &Source,
        name: &TopicPartition,
        previous: Option<Arc<View>>,
    ) -> Result<Arc<View>> {
        let partition = source.partition(&name.topic, name.partition);
        let partition = partition.ok_or(Error::NotFound)?;
        let live = |log: Arc<Log>| {
            let origin = Origin {
                name: name.clone(),
                high_watermark: log.checkpoints().high_watermark,
                leftover: None,
                topic_id: None,
            };
            View::new(
                log,
                origin,
                ALL_OFFSETS,
                self.isolation,
                self.journal.clone(),
            )
        };
        if !self.follows {
            let log = partition.log().ok_or(Error::Lost)?;
            return Ok(Arc::new(live(Arc::clone(log))));
        }
        let replica = match previous {
            Some(_) => partition.replica_quietly(),
            None => partition.replica(),
        };
        for () in tries() {
            let log = replica.current_log(previous.as_ref().map(|view| &view.log));
            let log = log.map_err(|error| self.unreadable(replica, &error))?;
            if let Some(same) = previous
                .as_ref()
                .filter(|view| Arc::ptr_eq(&view.log, &log))
            {
                return Ok(Arc::clone(same));
            }
            // A file that went while the transactions were being read may have held a marker.
            let view = live(log);
            if view.check_current().is_ok() {
                let change = self.lineages.update(replica, &view.log);
                change
                    .into_iter()
                    .for_each(|change| self.journal.warn(change));
                return Ok(Arc::new(view));
            }
        }
        Err(self.restless(replica.path()))
    }

    fn leftover(&self, snapshot: &Snapshot, folder: &str, file: &str) -> Result<Arc<View>> {
        let replica = snapshot.folders().get(folder).ok_or(Error::NotFound)?;
        let mut leftovers = replica.leftovers().into_iter();
        let leftover = leftovers.find(|leftover| leftover.segment.file_name() == file);
        let leftover = leftover.ok_or(Error::NotFound)?;
        let origin = Origin::leftover(replica, &leftover);
        Ok(Arc::new(View::new(
            Arc::new(leftover.log),
            origin,
            leftover.offsets,
            self.isolation,
            self.journal.clone(),
        )))
    }

    fn restless(&self, folder: &Path) -> Error {
        let folder = folder.display();
        self.journal.warn(format!(
            "{folder}: its segments are out of reach, or change faster than they can be read"
        ));
        Error::Stale
    }

    fn unreadable(&self, replica: &Replica, error: &io::Error) -> Error {
        if error.kind() == io::ErrorKind::NotFound {
            return Error::NotFound;
        }
        let path = replica.path().display();
        self.journal.warn(format!("{path}: {error}"));
        Error::Lost
    }
}
