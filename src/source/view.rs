//! Opens the named paths, and groups the partition directories in them.

use std::path::Path;
use std::sync::Arc;

use super::discover::{Discovery, OpenError};
use super::log_dir::LogDir;
use super::metadata::{LazyCluster, newest_timestamp};
use super::names::{CARVE_REPORT, METADATA_TOPIC, is_topic_name};
use super::partition::Partition;
use super::replica::Replica;
use super::tiering::add_tiers;
use super::unread::UnreadFiles;
use crate::cluster::{Cluster, StaticConfig};
use crate::diagnostic::{Code, Diagnostic, Diagnostics};
use crate::log::{LeftoverReason, Log, ReadOptions, Store};
use crate::payload::internal::{CONSUMER_OFFSETS, TRANSACTION_STATE};
use crate::storage::Location;

/// Everything that `DIR...` names. Opening it lists log directories, and no partition directory.
pub struct Source {
    paths: Vec<Location>,
    store: Arc<Store>,
    diagnostics: Diagnostics,
    cluster: Arc<LazyCluster>,
    log_dirs: Vec<Arc<LogDir>>,
    /// Sorted by name, then with leftover folders first.
    replicas: Vec<Arc<Replica>>,
    partitions: Vec<Partition>,
    unread: Vec<Diagnostic>,
}

impl Source {
    pub fn open(
        paths: Vec<Location>,
        options: ReadOptions,
        config: StaticConfig,
        diagnostics: Diagnostics,
    ) -> Result<Self, OpenError> {
        let mut discovery = Discovery::new(&diagnostics);
        paths.iter().try_for_each(|path| discovery.add(path))?;
        let tiers = std::mem::take(&mut discovery.tiers);
        if let Some(tier) = tiers.first().filter(|_| options.follow) {
            return Err(OpenError::FollowedTier(tier.path.to_path_buf()));
        }
        let mut source = Self::of(paths, discovery, Store::new(options), config)?;
        if !options.follow {
            source.promote_future_replicas();
        }
        if !tiers.is_empty() {
            add_tiers(
                &mut source.replicas,
                tiers,
                &source.cluster,
                &source.store,
                &diagnostics,
            );
        }
        source.unread = source.find_unread();
        let of_archives = diagnostics
            .all()
            .into_iter()
            .filter(|it| it.code == Code::BadArchive);
        source.unread.extend(of_archives);
        diagnostics.extend(source.unread.iter().cloned());
        source.group_replicas();
        Ok(source)
    }

    /// The same paths as they are now, sharing this source's caches. One disk may have failed.
    pub fn refreshed(&self) -> Result<Self, OpenError> {
        let mut discovery = Discovery::new(&self.diagnostics);
        for path in &self.paths {
            if let Err(error) = discovery.add(path) {
                let message = format!("going on without it: {error}");
                self.diagnostics
                    .report(Diagnostic::error(Code::Unreadable, path, message).unread());
            }
        }
        let (store, config) = (Arc::clone(&self.store), self.cluster.config().clone());
        let mut source = Self::of(self.paths.clone(), discovery, store, config)?;
        source.group_replicas();
        Ok(source)
    }

    /// Leaves the replicas ungrouped, and so still free to be changed.
    fn of(
        paths: Vec<Location>,
        discovery: Discovery<'_>,
        store: Arc<Store>,
        config: StaticConfig,
    ) -> Result<Self, OpenError> {
        let diagnostics = discovery.diagnostics.clone();
        let (mut log_dirs, mut replicas) = (Vec::new(), Vec::new());
        for found in discovery.log_dirs {
            let log_dir = Arc::new(found.log_dir);
            replicas.extend(found.replicas.into_iter().map(|(path, (name, extent))| {
                Replica::new(log_dir.path().at(path), name, extent, &log_dir, &store)
            }));
            log_dirs.push(log_dir);
        }
        check_one_cluster(&log_dirs)?;
        let is_metadata = |r: &Replica| {
            r.name().topic == METADATA_TOPIC && r.name().partition == 0 && r.leftover().is_none()
        };
        let (metadata, topics): (Vec<_>, Vec<_>) = replicas.into_iter().partition(is_metadata);
        let mut replicas: Vec<_> = metadata.into_iter().map(Arc::new).collect();
        let metadata =
            (!replicas.is_empty()).then(|| Partition::new(replicas.clone(), Arc::default()));
        let cluster = Arc::new(LazyCluster::new(metadata, config));
        replicas.extend(
            topics
                .into_iter()
                .map(|replica| Arc::new(cluster.attach(replica))),
        );
        let (partitions, unread) = Default::default();
        Ok(Self {
            paths,
            store,
            diagnostics,
            cluster,
            log_dirs,
            replicas,
            partitions,
            unread,
        })
    }

    fn find_unread(&self) -> Vec<Diagnostic> {
        let log_dirs = self.log_dirs.iter().filter(|dir| dir.is_whole());
        let roots = log_dirs.map(|dir| dir.path()).chain(&self.paths);
        let mut unread = UnreadFiles::outside_partitions(
            roots,
            self.replicas.iter().map(|replica| replica.path()),
        );
        let reports = self.log_dirs.iter().filter_map(|dir| dir.salvage_report());
        unread.extend(reports.flat_map(|report| &report.unread).map(|path| {
            let message = "`salvage` did not read it, so this copy lacks any records in it";
            Diagnostic::warning(Code::UnreadFile, Path::new(path), message).unread()
        }));
        let carved = self.log_dirs.iter().map(|dir| dir.path());
        unread.extend(
            carved
                .filter(|dir| dir.join(CARVE_REPORT).is_file())
                .map(|dir| {
                    let message = "`carve` wrote it, so any number of records may be missing";
                    Diagnostic::warning(Code::Carved, dir, message).unread()
                }),
        );
        unread
    }

    /// A move between disks ends with the controller assigning the new one, and then two renames. A
    /// broker that was stopped in between finishes the move when it starts.
    fn promote_future_replicas(&mut self) {
        let cluster = Arc::clone(&self.cluster);
        let is_assigned = |replica: &Replica| {
            let (id, broker) = (replica.topic_id()?, replica.broker_id()?);
            let assigned = cluster
                .current()
                .directory_id(&id, replica.name().partition, broker)?;
            Some(replica.log_dir().meta()?.directory_id.as_ref()? == assigned)
        };
        for index in 0..self.replicas.len() {
            let future = &self.replicas[index];
            if future.leftover() != Some(LeftoverReason::FutureReplica)
                || is_assigned(future) != Some(true)
            {
                continue;
            }
            // A move never puts both folders on one disk, so there the assignment is the live folder's.
            let is_live_twin = |other: &Arc<Replica>| {
                other.name() == future.name()
                    && other.leftover().is_none()
                    && std::ptr::eq(other.log_dir(), future.log_dir())
            };
            if self.replicas.iter().any(is_live_twin) {
                continue;
            }
            let (name, broker) = (future.name().clone(), future.broker_id());
            let message = "reading it as the live replica, as the metadata log assigns the partition to this disk";
            self.diagnostics.report(Diagnostic::warning(
                Code::FutureReplica,
                future.path(),
                message,
            ));
            for (other, replica) in self.replicas.iter_mut().enumerate() {
                match Arc::get_mut(replica) {
                    Some(replica) if other == index => replica.folder_name.leftover = None,
                    Some(old)
                        if (old.name(), old.broker_id(), old.leftover())
                            == (&name, broker, None) =>
                    {
                        old.folder_name.leftover = Some(LeftoverReason::DeletedPartition);
                    }
                    _ => {}
                }
            }
        }
    }

    fn group_replicas(&mut self) {
        let is_live = |replica: &Replica| replica.leftover().is_none();
        self.replicas
            .sort_by(|a, b| (a.name(), is_live(a)).cmp(&(b.name(), is_live(b))));
        let choices_made = Arc::default();
        let groups = self
            .replicas
            .chunk_by(|a, b| a.name() == b.name() && is_live(a) == is_live(b));
        let live = groups.filter(|group| is_live(&group[0]));
        self.partitions = live
            .map(|group| Partition::new(group.to_vec(), Arc::clone(&choices_made)))
            .collect();
    }

    /// Gives leftover folders whose names Kafka has cut the full name of their topic, where the
    /// metadata log knows it.
    pub fn restore_names(&mut self) {
        for replica in self.replicas.iter_mut().filter(|r| r.maybe_shortened()) {
            let name = replica
                .topic_id()
                .and_then(|id| self.cluster.with_history().topic_name(&id));
            let name = name.filter(|n| n.starts_with(&replica.name().topic) && is_topic_name(n));
            if let (Some(name), Some(replica)) = (name, Arc::get_mut(replica)) {
                replica.folder_name.name.topic = name;
                replica.folder_name.maybe_shortened = false;
            }
        }
        self.group_replicas();
    }

    /// As the user gave them.
    pub fn paths(&self) -> &[Location] {
        &self.paths
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    /// Where everything that reads this source reports what it could not read.
    pub fn diagnostics(&self) -> &Diagnostics {
        &self.diagnostics
    }

    /// A warning for each file that may hold records, and that lies in no partition directory.
    pub fn unread_outside_partitions(&self) -> &[Diagnostic] {
        &self.unread
    }

    /// Refuses another source that is from a different cluster.
    pub fn check_same_cluster(&self, other: &Self) -> Result<(), OpenError> {
        check_one_cluster(&[&self.log_dirs[..], &other.log_dirs].concat())
    }

    pub fn log_dirs(&self) -> &[Arc<LogDir>] {
        &self.log_dirs
    }

    /// Every partition directory, leftover ones and those of remote tiers included, in topic and partition order.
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

    /// `None` in a ZooKeeper cluster, and where the log is on another disk.
    pub fn metadata_log(&self) -> Option<&Log> {
        self.cluster.log()
    }

    /// The cluster's state, from the newest snapshot and the log after it.
    pub fn cluster(&self) -> &Cluster {
        self.cluster.current()
    }

    /// The same from the whole metadata log, to know of older topics and cleanup policies too.
    pub fn cluster_with_history(&self) -> &Cluster {
        self.cluster.with_history()
    }

    /// When the copy was made, at the earliest: the newest time that a broker's clock left in it.
    /// File times do not survive `cp`, and producers choose their own timestamps.
    pub fn copy_time(&self, cluster: &Cluster) -> Option<i64> {
        [CONSUMER_OFFSETS, TRANSACTION_STATE]
            .into_iter()
            .flat_map(|topic| self.topic(topic))
            .filter_map(|partition| newest_timestamp(partition.replica().try_log().ok()?))
            .chain(cluster.last_timestamp())
            .max()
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
