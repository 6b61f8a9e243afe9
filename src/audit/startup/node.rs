//! Sorts the log directories into the nodes that they are disks of.

use std::cell::OnceCell;

use serde::Serialize;

use super::disk::Disk;
use super::metadata_log::MetadataLog;
use super::quorum::{Quorum, Standing};
use crate::cluster::Cluster;
use crate::source::{LogDir, METADATA_TOPIC, Replica, Source};

/// Where a node's metadata lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Kraft,
    ZooKeeper,
    Unknown,
}

/// One broker or controller.
pub struct Node<'a> {
    pub(super) source: &'a Source,
    pub(super) disks: Vec<Disk<'a>>,
    pub(super) mode: Mode,
    id: Option<i32>,
    /// Its `__cluster_metadata-0` folders, of which Kafka allows one.
    pub(super) metadata_folders: Vec<&'a Replica>,
    metadata_log: OnceCell<Option<MetadataLog>>,
    quorum_elsewhere: OnceCell<Quorum>,
    /// The settings alone, for a broker that takes no notice of a metadata log.
    without_metadata: Cluster,
}

pub struct Nodes<'a>(Vec<Node<'a>>);

impl<'a> Nodes<'a> {
    pub fn of(source: &'a Source) -> Self {
        let mut groups: Vec<Vec<&LogDir>> = Vec::new();
        for dir in source.log_dirs() {
            let takes =
                |disks: &&mut Vec<&LogDir>| disks.iter().all(|disk| is_one_node(source, disk, dir));
            match groups.iter_mut().find(takes) {
                Some(disks) => disks.push(dir),
                None => groups.push(vec![dir]),
            }
        }
        Self(
            groups
                .into_iter()
                .map(|disks| Node::new(source, disks))
                .collect(),
        )
    }

    pub fn all(&self) -> &[Node<'a>] {
        &self.0
    }

    /// The index in [`Self::all`] of the node whose disk holds `replica`.
    pub fn index_of(&self, replica: &Replica) -> Option<usize> {
        let mut nodes = self.0.iter();
        nodes.position(|node| node.disk_of(replica).is_some())
    }

    /// `None` for a folder of a remote tier.
    pub fn holding(&self, replica: &Replica) -> Option<&Node<'a>> {
        Some(&self.0[self.index_of(replica)?])
    }

    /// Adds the nodes of another source.
    pub fn extend(&mut self, source: &'a Source) {
        self.0.extend(Self::of(source).0);
    }
}

impl<'a> Node<'a> {
    fn new(source: &'a Source, dirs: Vec<&'a LogDir>) -> Self {
        let mut node = Self {
            source,
            disks: dirs.into_iter().map(Disk::new).collect(),
            mode: Mode::Unknown,
            id: None,
            metadata_folders: Vec::new(),
            metadata_log: OnceCell::new(),
            quorum_elsewhere: OnceCell::new(),
            without_metadata: source.cluster_with_history().with_metadata(None),
        };
        let folders = node.replicas().filter(|replica| is_metadata_log(replica));
        node.metadata_folders = folders.collect();
        node.mode = node.find_mode();
        node.id = node.find_id();
        node
    }

    /// A migration keeps version 0 of `meta.properties`, and one that was rolled back leaves its
    /// metadata log behind. So neither file settles this alone.
    fn find_mode(&self) -> Mode {
        let cluster = self.source.cluster_with_history();
        let metas = Vec::from_iter(self.disks.iter().filter_map(|disk| disk.dir.meta()));
        let names_a_broker = metas.iter().any(|meta| meta.node_id.is_some());
        if cluster.given("process.roles").is_some() || metas.iter().any(|meta| meta.kraft) {
            Mode::Kraft
        } else if cluster.given("zookeeper.connect").is_some() {
            Mode::ZooKeeper
        } else if names_a_broker {
            match cluster
                .image()
                .is_some_and(|image| image.has_left_zookeeper)
            {
                true => Mode::Kraft,
                false => Mode::ZooKeeper,
            }
        } else if cluster.image().is_none() {
            Mode::Unknown
        } else {
            Mode::Kraft
        }
    }

    /// By `meta.properties`, or else by the settings, or else by the partitions that it holds.
    pub fn id(&self) -> Option<i32> {
        self.id
    }

    fn find_id(&self) -> Option<i32> {
        let stored = self.disks.iter().find_map(|disk| disk.dir.meta()?.node_id);
        stored.or_else(|| self.configured_id()).or_else(|| {
            let live = self
                .replicas()
                .filter(|replica| replica.leftover().is_none());
            let mut assignments = live.filter_map(|it| it.assignment(self.cluster_as_written()));
            let mut holders = assignments.next()?.replicas.clone();
            assignments.for_each(|it| holders.retain(|broker| it.replicas.contains(broker)));
            holders.pop().filter(|_| holders.is_empty())
        })
    }

    pub(super) fn configured_id(&self) -> Option<i32> {
        let given = |name| self.without_metadata.given(name)?.parse().ok();
        given("node.id")
            .or_else(|| given("broker.id"))
            .filter(|&id| id >= 0)
    }

    pub(super) fn disk_of(&self, replica: &Replica) -> Option<&Disk<'a>> {
        self.disks
            .iter()
            .find(|disk| std::ptr::eq(disk.dir, replica.log_dir()))
    }

    /// Every partition directory on its disks, in topic and partition order.
    pub(super) fn replicas(&self) -> impl Iterator<Item = &'a Replica> {
        let all = self.source.replicas().iter().map(|replica| &**replica);
        all.filter(|replica| self.disk_of(replica).is_some())
    }

    /// Whether the user named whole log directories, and not just something inside them.
    pub(super) fn is_whole(&self) -> bool {
        self.disks.iter().all(|disk| disk.dir.is_whole())
    }

    pub(super) fn metadata_log(&self) -> Option<&MetadataLog> {
        let load = || {
            let folder = self.metadata_folders.first().filter(|it| it.is_whole())?;
            let log = folder.try_log().ok().filter(|_| self.mode == Mode::Kraft)?;
            Some(MetadataLog::load(self, log))
        };
        self.metadata_log.get_or_init(load).as_ref()
    }

    /// Its place in the metadata quorum.
    pub fn standing(&self) -> Standing {
        self.quorum().standing(self.id())
    }

    /// By its own metadata log, or else by the settings or another node's log.
    pub(super) fn quorum(&self) -> &Quorum {
        let elsewhere = || {
            self.source
                .metadata_log()
                .map(Quorum::last_named_in)
                .unwrap_or_default()
        };
        match self.metadata_log() {
            Some(log) => &log.quorum,
            None => self
                .quorum_elsewhere
                .get_or_init(|| Quorum::given(&self.without_metadata).or_else(elsewhere)),
        }
    }

    /// The metadata that it would have once it had started. That is the quorum's, unless it can
    /// fetch nothing better than what start-up leaves of its own log.
    pub fn cluster(&self) -> &Cluster {
        match self.metadata_log().and_then(|log| log.own.as_ref()) {
            Some(own) => own,
            None => self.cluster_as_written(),
        }
    }

    /// The metadata as far as it can be read, past any damage.
    pub fn cluster_as_written(&self) -> &Cluster {
        match self.mode {
            Mode::ZooKeeper => &self.without_metadata,
            Mode::Kraft | Mode::Unknown => self.source.cluster_with_history(),
        }
    }
}

pub(super) fn is_metadata_log(replica: &Replica) -> bool {
    let name = replica.name();
    name.topic == METADATA_TOPIC && name.partition == 0 && replica.leftover().is_none()
}

/// Whether two directories are disks of one node, and not one disk copied twice.
fn is_one_node(source: &Source, a: &LogDir, b: &LogDir) -> bool {
    if is_listed(source, a) && is_listed(source, b) {
        return true;
    }
    let (Some(first), Some(second)) = (a.meta(), b.meta()) else {
        return false;
    };
    let is_copy = || match (&first.directory_id, &second.directory_id) {
        (Some(first), Some(second)) if first != second => false,
        _ => share_most_partitions(source, a, b),
    };
    first.node_id == second.node_id && !is_copy()
}

/// Whether the settings name this very directory.
pub(super) fn is_listed(source: &Source, dir: &LogDir) -> bool {
    let cluster = source.cluster_with_history();
    let lists = ["log.dirs", "log.dir", "metadata.log.dir"].into_iter();
    let mut paths = lists
        .filter_map(|name| cluster.given(name))
        .flat_map(|list| list.split(','));
    paths.any(|path| {
        dir.path()
            .id()
            .is_some_and(|id| dir.path().at(path.trim()).id() == Some(id))
    })
}

fn share_most_partitions(source: &Source, a: &LogDir, b: &LogDir) -> bool {
    let (mut either, mut both) = (0, 0);
    for partition in source.partitions() {
        let holds = |dir| {
            partition
                .replicas()
                .iter()
                .any(|it| std::ptr::eq(it.log_dir(), dir))
        };
        either += usize::from(holds(a) || holds(b));
        both += usize::from(holds(a) && holds(b));
    }
    2 * both > either
}
