//! The directories that the user names, as one view of topics and partitions.

mod choose;
mod discover;
mod foreign;
mod guard;
mod log_dir;
mod metadata;
mod names;
mod refresh;
mod replica;
mod salvage_report;
mod select;
mod unread;
mod warnings;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

pub use log_dir::{
    CheckpointFile, LogDir, META_PROPERTIES, Parsed, REMOTE_INDEX_CACHE, read_parsed,
};
pub use metadata::newest_timestamp;
pub use names::{FolderName, METADATA_TOPIC, TopicPartition, is_topic_name};
pub use replica::{PARTITION_METADATA, QUORUM_STATE, Replica};
pub use salvage_report::{Dropped, SalvageReport};
pub use select::{NotFound, Selection};
pub use warnings::Warnings;

use crate::log::{Log, ReadOptions, Store};
use discover::Discovery;

/// With three brokers' copies every partition is held three times; a few lines make the point.
const CHOICES_TOLD: usize = 10;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("{}: {}", .0.display(), .1)]
    Unreadable(PathBuf, io::Error),
    #[error("no Kafka data in {}: {}", .0.display(), .1)]
    NoKafkaData(PathBuf, &'static str),
    #[error("these are different clusters, which cannot form one view: {0}; name one at a time")]
    DifferentClusters(String),
}

/// Everything that `DIR...` names. Opening it lists log directories and nothing below them.
pub struct Source {
    paths: Vec<PathBuf>,
    store: Arc<Store>,
    warnings: Warnings,
    log_dirs: Vec<Arc<LogDir>>,
    /// Sorted by name, then with leftover folders first.
    replicas: Vec<Arc<Replica>>,
    partitions: Vec<Partition>,
}

/// A partition with at least one live replica here.
pub struct Partition {
    replicas: Vec<Arc<Replica>>,
    chosen: OnceLock<usize>,
    choices_made: Arc<AtomicUsize>,
}

impl Source {
    pub fn open(
        paths: &[impl AsRef<Path>],
        options: ReadOptions,
        warnings: Warnings,
    ) -> Result<Self, OpenError> {
        let paths = paths.iter().map(|path| path.as_ref().to_owned()).collect();
        Self::open_with(paths, Store::new(options), warnings, Err)
    }

    fn open_with(
        paths: Vec<PathBuf>,
        store: Arc<Store>,
        warnings: Warnings,
        on_bad_path: impl Fn(OpenError) -> Result<(), OpenError>,
    ) -> Result<Self, OpenError> {
        let mut discovery = Discovery::new(&warnings);
        for path in &paths {
            discovery.add(path).or_else(&on_bad_path)?;
        }
        let (mut log_dirs, mut replicas) = (Vec::new(), Vec::new());
        for (path, found) in discovery.log_dirs {
            let mut log_dir = LogDir::new(path, warnings.clone());
            (log_dir.is_whole, log_dir.foreign_folders) = (found.is_whole, found.foreign_folders);
            let log_dir = Arc::new(log_dir);
            replicas.extend(
                found
                    .replicas
                    .into_iter()
                    .map(|(path, (folder_name, extent))| {
                        Arc::new(Replica {
                            folder_name,
                            path: path.into(),
                            log_dir: Arc::clone(&log_dir),
                            extent,
                            store: Arc::clone(&store),
                            log: OnceLock::new(),
                        })
                    }),
            );
            log_dirs.push(log_dir);
        }
        check_one_cluster(&log_dirs)?;
        let mut source = Self {
            paths,
            store,
            warnings,
            log_dirs,
            replicas,
            partitions: Vec::new(),
        };
        source.group_replicas();
        Ok(source)
    }

    fn group_replicas(&mut self) {
        let is_live = |replica: &Replica| replica.leftover().is_none();
        self.replicas
            .sort_by(|a, b| (a.name(), is_live(a)).cmp(&(b.name(), is_live(b))));
        let choices_made = Arc::default();
        let groups = self
            .replicas
            .chunk_by(|a, b| a.name() == b.name() && is_live(a) == is_live(b));
        let partitions = groups
            .filter(|group| is_live(&group[0]))
            .map(|group| Partition {
                replicas: group.to_vec(),
                chosen: OnceLock::new(),
                choices_made: Arc::clone(&choices_made),
            });
        self.partitions = partitions.collect();
    }

    /// Gives leftover folders whose names were cut the full name of their topic id, where known.
    pub fn restore_names(&mut self, name_of: impl Fn(&str) -> Option<String>) {
        for replica in self.replicas.iter_mut().filter(|r| r.maybe_shortened()) {
            let name = replica.topic_id().and_then(|id| name_of(&id));
            let name = name.filter(|n| n.starts_with(&replica.name().topic) && is_topic_name(n));
            if let (Some(name), Some(replica)) = (name, Arc::get_mut(replica)) {
                replica.folder_name.name.topic = name;
                replica.folder_name.maybe_shortened = false;
            }
        }
        self.group_replicas();
    }

    /// As the user gave them.
    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    pub fn warnings(&self) -> &Warnings {
        &self.warnings
    }

    pub fn log_dirs(&self) -> &[Arc<LogDir>] {
        &self.log_dirs
    }

    /// Every partition directory, leftover ones included, in topic and partition order.
    pub fn replicas(&self) -> &[Arc<Replica>] {
        &self.replicas
    }

    /// In topic and partition order.
    pub fn partitions(&self) -> &[Partition] {
        &self.partitions
    }

    pub fn topic(&self, topic: &str) -> &[Partition] {
        let first = self
            .partitions
            .partition_point(|p| p.name().topic.as_str() < topic);
        let rest = &self.partitions[first..];
        &rest[..rest.partition_point(|p| p.name().topic == topic)]
    }

    pub fn partition(&self, topic: &str, partition: i32) -> Option<&Partition> {
        let topic = self.topic(topic);
        let index = topic.binary_search_by_key(&partition, |p| p.name().partition);
        topic.get(index.ok()?)
    }
}

impl Partition {
    pub fn name(&self) -> &TopicPartition {
        self.replicas[0].name()
    }

    pub fn replicas(&self) -> &[Arc<Replica>] {
        &self.replicas
    }

    /// The replica to read. The first call warns if there was a choice to make.
    pub fn replica(&self) -> &Arc<Replica> {
        let chosen = self.chosen.get_or_init(|| {
            let is_held_twice = self.replicas.len() > 1;
            let Some(choice) = is_held_twice
                .then(|| choose::choose(&self.replicas))
                .flatten()
            else {
                return 0;
            };
            let warnings = self.replicas[0].log_dir().warnings();
            match self.choices_made.fetch_add(1, Ordering::Relaxed) {
                ..CHOICES_TOLD => warnings.warn(choice.reason),
                CHOICES_TOLD => {
                    warnings.warn("more are held twice; `ls --json` has the path read for each")
                }
                _ => {}
            }
            choice
                .left_out
                .iter()
                .for_each(|message| warnings.left_out(message));
            choice.index
        });
        &self.replicas[*chosen]
    }

    /// `None`, after a warning, if the folder cannot be listed.
    pub fn log(&self) -> Option<&Arc<Log>> {
        self.replica().log()
    }
}

fn check_one_cluster(log_dirs: &[Arc<LogDir>]) -> Result<(), OpenError> {
    if log_dirs.len() < 2 {
        return Ok(());
    }
    let mut ids = log_dirs
        .iter()
        .filter_map(|dir| Some((dir.path(), dir.meta()?.cluster_id.as_ref()?)));
    let Some((path, id)) = ids.next() else {
        return Ok(());
    };
    match ids.find(|(_, other)| *other != id) {
        None => Ok(()),
        Some((other_path, other)) => Err(OpenError::DifferentClusters(format!(
            "{} has cluster id {id} and {} has {other}",
            path.display(),
            other_path.display(),
        ))),
    }
}
