//! One copy of a broker's disk: its partitions, its settings and its date.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::Timestamp;

use super::rules::{CleanupRules, has_cleaner_checkpoint};
use crate::cluster::{Cluster, StaticConfig};
use crate::diagnostic::{Finding, Severity};
use crate::log::{Log, describe_offsets};
use crate::source::{NotFound, Replica, Selection, Source, TopicPartition};

pub struct Disk {
    pub source: Source,
    pub cluster: Cluster,
    /// The newest timestamp on the disk that comes from a broker's clock and not a producer's.
    broker_time: Option<i64>,
    is_policy_given: bool,
}

/// One partition as a [`Disk`] has it.
pub(super) struct PartitionCopy<'a> {
    pub disk: &'a Disk,
    pub replica: &'a Replica,
    pub log: &'a Log,
    pub rules: CleanupRules,
}

/// Each partition's replica on each of two disks.
pub(super) type ReplicaPairs<'a> = BTreeMap<&'a TopicPartition, [Option<&'a Replica>; 2]>;

impl Disk {
    /// `config` is the broker's static settings, as the user gave them.
    pub fn new(source: Source, config: &BTreeMap<String, String>) -> anyhow::Result<Self> {
        let cluster = source.load_cluster_with_history(StaticConfig::new(config.clone())?);
        for message in cluster.caveats().messages() {
            source
                .warnings()
                .warn(format!("topic settings may be out of date: {message}"));
        }
        let broker_time = source.copy_time(&cluster);
        Ok(Self {
            source,
            cluster,
            broker_time,
            is_policy_given: config.contains_key("cleanup.policy"),
        })
    }

    pub fn cluster_id(&self) -> Option<&str> {
        let mut log_dirs = self.source.log_dirs().iter();
        log_dirs.find_map(|dir| dir.meta()?.cluster_id.as_deref())
    }

    /// When the broker last ran. From Kafka 3.3 on, a controller writes to the metadata log twice a
    /// second; without such a log nothing tells.
    pub fn last_ran(&self) -> Option<i64> {
        let image = self.cluster.image()?;
        let ticks = image.features.contains_key("metadata.version") && !image.has_gaps;
        self.broker_time.filter(|_| ticks)
    }

    /// Whether a folder or a file had to be skipped, with a warning.
    pub fn is_anything_left_out(&self) -> bool {
        self.source.warnings().is_anything_left_out()
    }

    /// Opens a replica's log and settings. `None`, after a warning, if its folder cannot be listed.
    pub(super) fn partition<'a>(&'a self, replica: &'a Replica) -> Option<PartitionCopy<'a>> {
        let log = replica.log()?;
        let settings = replica.settings(&self.cluster);
        let rules = CleanupRules::new(&settings, replica, log.whole(), self.is_policy_given);
        Some(PartitionCopy {
            disk: self,
            replica,
            log,
            rules,
        })
    }

    /// Whether the settings and the checkpoints show no compaction, with no segment read.
    pub(super) fn rules_out_compaction(&self, replica: &Replica) -> bool {
        let log = replica.log();
        let is_listed = log.is_some_and(|log| log.checkpoints().first_dirty.is_some());
        !is_listed
            && !replica
                .settings(&self.cluster)
                .ever_compacted()
                .unwrap_or(!has_cleaner_checkpoint(replica))
    }

    /// The partitions that either disk has, in topic and partition order.
    pub(super) fn pair<'a>(
        disks: [&'a Self; 2],
        selection: &Selection,
    ) -> Result<ReplicaPairs<'a>, NotFound> {
        // A backup of one folder is often given another name.
        if let [[a], [b]] = disks.map(|disk| disk.source.replicas())
            && (a.is_renamed() || b.is_renamed())
        {
            let name = if a.is_renamed() { b.name() } else { a.name() };
            selection.check([name].into_iter())?;
            return Ok([(name, [Some(&**a), Some(&**b)])].into());
        }
        let mut pairs = ReplicaPairs::new();
        for (side, disk) in disks.into_iter().enumerate() {
            let live = disk.source.partitions();
            let selected = live.iter().filter(|p| selection.matches(p.name()));
            // With no live partition, the user has pointed at a leftover folder.
            let folders = disk.source.replicas().iter();
            let leftovers = folders.filter(|r| live.is_empty() && selection.matches(r.name()));
            for replica in selected.map(|p| p.replica()).chain(leftovers) {
                pairs.entry(replica.name()).or_default()[side] = Some(replica);
            }
        }
        selection.check(pairs.keys().copied())?;
        Ok(pairs)
    }
}

impl PartitionCopy<'_> {
    pub fn topic(&self) -> &str {
        &self.replica.name().topic
    }

    /// The earliest time at which the copy can have been made. Producers' timestamps count only if
    /// the metadata log does not tell.
    pub fn time(&self) -> Option<i64> {
        self.disk
            .last_ran()
            .or_else(|| self.last_write().max(self.disk.broker_time))
    }

    /// The newest record timestamp of the last segment that is not dated in the future.
    pub fn last_write(&self) -> Option<i64> {
        let (log, now) = (self.log.whole(), Timestamp::now().as_millisecond());
        let newest_first = log.segments().iter().rev();
        let mut times = newest_first.filter_map(|segment| log.time_range(segment).newest);
        times.find(|&time| time <= now)
    }

    /// The offsets before the first segment that the checkpoints say should be here. Retention and
    /// DeleteRecords move the first leader epoch's start; leaving a segment out of a copy does not.
    /// `None` if there are no epochs to tell.
    pub fn missing_start(&self) -> Option<Range<i64>> {
        let (log, start) = (self.log, self.log.local_start_offset());
        let settings = || self.replica.settings(&self.disk.cluster);
        let is_tiered = || settings().remote_storage_enable().value;
        if log.is_part() || log.log_start_offset() < start || is_tiered() {
            return Some(start..start);
        }
        let first = log.leader_epochs().0.first()?.start_offset;
        Some(first.max(log.checkpoints().log_start.unwrap_or(first))..start)
    }

    /// A warning, if segments that `other` has seem to have been left out of this copy.
    pub fn warn_of_missing_start(&self, other: &Self) -> Option<Finding> {
        let missing = self.missing_start()?;
        let offsets = missing.start.max(other.log.local_start_offset())..missing.end;
        let message = format!(
            "no trace of {}, though the checkpoints put the log start there",
            describe_offsets(&offsets)
        );
        let finding = self.warning("missing-start", message);
        let finding = finding.remedy("Check that this copy has all its segments.");
        (!offsets.is_empty()).then(|| finding.offsets(offsets))
    }

    pub fn warning(&self, code: &'static str, message: String) -> Finding {
        Finding::new(Severity::Warning, code, self.replica.path(), message)
    }

    /// The two topic ids, if they are known and differ.
    pub fn differing_topic_ids(&self, other: &Self) -> Option<[String; 2]> {
        let ids = [self.replica.topic_id()?, other.replica.topic_id()?];
        (ids[0] != ids[1]).then_some(ids)
    }
}

/// The bytes in the replicas' logs, for a progress bar.
pub(super) fn size_of_logs<'a>(replicas: impl IntoIterator<Item = &'a Replica>) -> u64 {
    let logs = replicas.into_iter().filter_map(Replica::log);
    logs.map(|log| log.size()).sum()
}
