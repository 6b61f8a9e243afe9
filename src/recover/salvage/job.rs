//! One folder to copy, and what it becomes.

use anyhow::{Context, Result, bail};

use crate::log::{Log, TopicPartition};
use crate::source::{FolderName, Replica, Selection, Source};

pub struct Job<'a> {
    pub(super) replica: &'a Replica,
    pub(super) log: &'a Log,
    pub(super) name: TopicPartition,
    pub(super) topic_id: Option<String>,
    /// It goes into a new topic, whose leader epochs start again.
    pub(super) is_restored: bool,
}

impl<'a> Job<'a> {
    pub(super) fn for_live_partitions(
        source: &'a Source,
        selection: &Selection,
    ) -> Result<Vec<Self>> {
        let partitions = source.select(selection)?;
        let mut replicas = partitions.iter().flat_map(|partition| partition.replicas());
        let first = replicas
            .next()
            .context("there is no live partition here; --as restores a deleted topic")?;
        if let Some(other) = replicas.find(|other| !std::ptr::eq(other.log_dir(), first.log_dir()))
        {
            let (first, other) = (
                first.log_dir().path().display(),
                other.log_dir().path().display(),
            );
            bail!("{first} and {other} are two log directories; salvage one at a time");
        }
        let jobs = partitions.into_iter().filter_map(|partition| {
            let (replica, name) = (&**partition.replica(), partition.name());
            let known_id = || {
                source
                    .cluster_with_history()
                    .topic_id(&name.topic)
                    .map(str::to_owned)
            };
            Some(Self {
                replica,
                log: partition.log()?,
                name: name.clone(),
                // A missing id stays missing: the folder may be from an older topic of that name.
                topic_id: replica.parsed_topic_id().unwrap_or_else(|_| known_id()),
                is_restored: false,
            })
        });
        Ok(jobs.collect())
    }

    /// The source's own name where that is a live replica's, which keeps Kafka 2.8's `@metadata-0`.
    pub(super) fn folder_name(&self) -> String {
        let is_live =
            |name: &&str| FolderName::parse(name).is_some_and(|name| name.leftover.is_none());
        let own = self
            .replica
            .path()
            .file_name()
            .and_then(|name| name.to_str());
        own.filter(is_live)
            .map_or_else(|| self.name.to_string(), str::to_owned)
    }

    /// Past every offset that the source is known to have given out.
    pub(super) fn end_offset(&self) -> i64 {
        self.log
            .missing_tail()
            .map_or_else(|| self.log.log_end_offset(), |tail| tail.offsets.end)
    }
}
