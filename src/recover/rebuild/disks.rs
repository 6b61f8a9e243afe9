//! The log directories that were given, and whose they are.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::old_metadata::is_metadata_log;
use crate::log::checkpoint::is_topic_id;
use crate::source::{LogDir, META_PROPERTIES, Replica, Source};

/// One of a node's log directories.
#[derive(Clone, Copy)]
pub(super) struct Disk<'a> {
    pub log_dir: &'a LogDir,
    pub cluster_id: &'a str,
    pub node: i32,
    /// Its `directory.id`.
    pub id: &'a str,
}

impl<'a> Disk<'a> {
    /// Leaves out a folder that only holds a copy of a metadata log.
    pub fn list(source: &'a Source) -> Result<Vec<Self>> {
        let has_data = |log_dir: &&Arc<LogDir>| {
            let mut replicas = source.replicas().iter();
            replicas.any(|it| is_in(log_dir, it) && !is_metadata_log(it))
        };
        let (with_data, others): (Vec<_>, Vec<_>) = source.log_dirs().iter().partition(has_data);
        let mut disks: Vec<Self> = Vec::new();
        for log_dir in with_data {
            let path = log_dir.path().display();
            let disk = Self::of(log_dir).with_context(|| path.to_string())?;
            if let Some(other) = disks.iter().find(|other| other.id == disk.id) {
                bail!(
                    "{} and {path} are copies of one log directory; name only the one that the broker will start on",
                    other.log_dir.path().display()
                );
            }
            disks.push(disk);
        }
        for disk in others.into_iter().filter_map(|it| Self::of(it).ok()) {
            if disks.iter().all(|other| other.id != disk.id) {
                disks.push(disk);
            }
        }
        Ok(disks)
    }

    fn of(log_dir: &'a LogDir) -> Result<Self> {
        let meta = log_dir.meta().with_context(|| {
            format!("it has no {META_PROPERTIES} that can be read, so nothing says whose partitions these are")
        })?;
        ensure!(
            log_dir.is_whole(),
            "only a part of it was named; name each broker's whole log directories"
        );
        ensure!(meta.kraft, "it is from a cluster that uses ZooKeeper");
        let id = meta.directory_id.as_deref().filter(|id| is_usable_id(id));
        Ok(Self {
            log_dir,
            cluster_id: meta.cluster_id.as_deref().unwrap_or_default(),
            node: meta.node_id.filter(|&id| id >= 0).context("its node.id is negative")?,
            id: id.with_context(|| {
                format!("its {META_PROPERTIES} has no valid directory.id, which Kafka 3.7 and later write")
            })?,
        })
    }

    pub fn holds(&self, replica: &Replica) -> bool {
        is_in(self.log_dir, replica)
    }
}

fn is_in(log_dir: &LogDir, replica: &Replica) -> bool {
    std::ptr::eq(log_dir, replica.log_dir())
}

/// Whether a topic or a directory can have this id. Kafka keeps the lowest ids for itself.
pub(super) fn is_usable_id(id: &str) -> bool {
    is_topic_id(id) && !id.starts_with(&"A".repeat(20))
}
