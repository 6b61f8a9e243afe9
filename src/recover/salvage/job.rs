//! One folder to copy, and what it becomes.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::metadata_log;
use crate::diagnostic::Diagnostic;
use crate::log::{ALL_OFFSETS, Log, TopicPartition};
use crate::source::{FolderName, METADATA_TOPIC, Replica, Selection, Source};

/// The folders to copy, and a finding for each that cannot be.
#[derive(Default)]
pub struct Plan<'a> {
    pub(in crate::recover) jobs: Vec<Job<'a>>,
    pub(in crate::recover) skipped: Vec<Diagnostic>,
    /// The directories given with `--replica`, if a job may read from one in the first place.
    pub(super) others: Option<&'a Source>,
}

pub struct Job<'a> {
    pub replica: &'a Replica,
    pub log: &'a Log,
    /// The same log, with its gaps filled from `others`.
    pub mended: Arc<Log>,
    /// The partition's replicas in the directories given with `--replica`.
    pub others: Vec<&'a Replica>,
    /// The offsets to copy: all, except in a metadata log.
    pub offsets: Range<i64>,
    pub name: TopicPartition,
    pub topic_id: Option<String>,
    /// It goes into a new topic, whose leader epochs start again.
    pub is_restored: bool,
}

impl<'a> Plan<'a> {
    pub(super) fn for_live_partitions(
        source: &'a Source,
        replicas: Option<&'a Source>,
        selection: &Selection,
    ) -> Result<Self> {
        let partitions = source.select(selection)?;
        let mut own = partitions.iter().flat_map(|partition| partition.replicas());
        let first = own
            .next()
            .context("there is no live partition here; --as restores a deleted topic")?;
        if let Some(other) = own.find(|other| !std::ptr::eq(other.log_dir(), first.log_dir())) {
            let (first, other) = (
                first.log_dir().path().display(),
                other.log_dir().path().display(),
            );
            bail!("{first} and {other} are two log directories; salvage one at a time");
        }
        let mut plan = Self::default();
        for partition in partitions {
            let Some(mut job) = Job::new(partition.replica(), named(replicas, partition.name()))
            else {
                continue;
            };
            let known_id = || {
                source
                    .cluster_with_history()
                    .topic_id(&job.name.topic)
                    .map(str::to_owned)
            };
            // A missing id stays missing: the folder may be from an older topic of that name.
            job.topic_id = job.replica.parsed_topic_id().unwrap_or_else(|_| known_id());
            if job.name.topic == METADATA_TOPIC {
                match metadata_log::replayable(&job.mended) {
                    Ok(offsets) => job.offsets = offsets,
                    Err(finding) => {
                        plan.skipped.push(*finding);
                        continue;
                    }
                }
            }
            plan.jobs.push(job);
        }
        Ok(plan)
    }

    /// About how many bytes the jobs will read.
    pub fn size(&self) -> u64 {
        self.jobs.iter().map(|job| job.log.written_size()).sum()
    }
}

impl<'a> Job<'a> {
    /// `None`, after an error, if the folder cannot be listed.
    pub fn new(
        replica: &'a Replica,
        others: impl IntoIterator<Item = &'a Replica>,
    ) -> Option<Self> {
        let (log, name, others) = (replica.log()?, replica.name(), others.into_iter());
        // A deleted topic's other replicas are leftovers too, and only their id shows whose they are.
        let is_same_partition = |other: &&Replica| {
            let is_as_live = other.leftover().is_none()
                || (replica.leftover().is_some() && other.topic_id().is_some());
            other.name() == name && is_as_live && other.path().id() != replica.path().id()
        };
        let others = Vec::from_iter(others.filter(is_same_partition));
        Some(Self {
            replica,
            log,
            mended: replica.mended_from(others.iter().copied(), Default::default())?,
            others,
            offsets: ALL_OFFSETS,
            name: name.clone(),
            topic_id: None,
            is_restored: false,
        })
    }

    /// The source's own name where that is a live replica's, which keeps Kafka 2.8's `@metadata-0`.
    pub fn folder_name(&self) -> String {
        let is_live =
            |name: &&str| FolderName::parse(name).is_some_and(|name| name.leftover.is_none());
        let own = self
            .replica
            .path()
            .file_name()
            .and_then(|name| name.to_str());
        own.filter(|name| is_live(name) && !self.is_restored && !self.replica.is_remote())
            .map_or_else(|| self.name.to_string(), str::to_owned)
    }

    /// A warning for each other broker's replica that is not of this one's history.
    pub(super) fn forks(&self) -> impl Iterator<Item = Diagnostic> {
        let pairs = self.others.iter().map(|&other| [self.replica, other]);
        let of_brokers = pairs.filter(|pair| pair.iter().all(|it| !it.is_remote()));
        of_brokers
            .flat_map(|pair| Replica::forks_among(&pair))
            .map(|(_, fork)| fork)
    }

    pub fn first_base_offset(&self) -> i64 {
        let first = self.log.segments().first();
        first.map_or(0, |first| first.base_offset())
    }

    /// Past every offset that the source is known to have given out.
    pub fn end_offset(&self) -> i64 {
        let tail = self.log.missing_tail();
        let end = tail.map_or_else(|| self.log.log_end_offset(), |tail| tail.offsets.end);
        end.min(self.offsets.end)
    }
}

/// The folders of one partition. A source has them in the order of their names.
fn named<'a>(
    source: Option<&'a Source>,
    name: &TopicPartition,
) -> impl Iterator<Item = &'a Replica> {
    let all = source.map_or(&[][..], Source::replicas);
    let rest = &all[all.partition_point(|replica| replica.name() < name)..];
    rest[..rest.partition_point(|replica| replica.name() == name)]
        .iter()
        .map(|replica| &**replica)
}
