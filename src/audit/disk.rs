//! One copy of a broker's disk: its partitions, its settings and its date.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::key::ReportedKey;
use super::rules::CleanupRules;
use crate::cluster::Cluster;
use crate::diagnostic::{Code, Coverage, Diagnostic};
use crate::log::{Log, TopicPartition};
use crate::source::{NotFound, Replica, Selection, Source};

pub struct Disk {
    pub source: Source,
    /// The newest timestamp on the disk that comes from a broker's clock and not a producer's.
    broker_time: Option<i64>,
    shows_keys: bool,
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
    /// Faults in the metadata log become warnings, as they put only the settings in doubt.
    pub fn new(source: Source) -> Self {
        let cluster = source.cluster_with_history();
        for mut fault in cluster.diagnostics().all() {
            fault.soften();
            fault.shortfall = None;
            fault.message += "; topic settings may be out of date";
            source.diagnostics().report(fault);
        }
        let broker_time = source.copy_time(cluster);
        Self {
            source,
            broker_time,
            shows_keys: true,
        }
    }

    /// Without keys, the compaction audit names records by their offsets alone.
    pub fn showing_keys(self, shows_keys: bool) -> Self {
        Self { shows_keys, ..self }
    }

    pub fn shows_keys(&self) -> bool {
        self.shows_keys
    }

    pub fn cluster(&self) -> &Cluster {
        self.source.cluster_with_history()
    }

    pub fn has_errors(&self) -> bool {
        self.source.diagnostics().has_errors()
    }

    pub fn cluster_id(&self) -> Option<&str> {
        let mut log_dirs = self.source.log_dirs().iter();
        log_dirs.find_map(|dir| dir.meta()?.cluster_id.as_deref())
    }

    /// When the broker last ran. From Kafka 3.3 on, a controller writes to the metadata log twice a
    /// second; without such a log nothing tells.
    pub fn last_ran(&self) -> Option<i64> {
        let image = self.cluster().image()?;
        let ticks = image.features.contains_key("metadata.version") && !image.has_gaps;
        self.broker_time.filter(|_| ticks)
    }

    /// What the disks' sources left unread, together with the gaps that an audit has `met`.
    pub(super) fn coverage(disks: &[&Self], met: &[Diagnostic]) -> Coverage {
        let mut sinks = disks.iter().map(|disk| disk.source.diagnostics());
        let first = sinks.next().map(|first| first.coverage());
        let mut coverage = first.unwrap_or_default();
        let others = Vec::from_iter(sinks.flat_map(|sink| sink.all()));
        others.iter().chain(met).for_each(|one| coverage.add(one));
        coverage
    }

    /// Opens a replica's log and settings. `None`, after an error, if its folder cannot be listed.
    pub(super) fn partition<'a>(&'a self, replica: &'a Replica) -> Option<PartitionCopy<'a>> {
        let log = replica.continued_log()?;
        let rules = CleanupRules::new(&replica.settings(self.cluster()), log.compacted());
        Some(PartitionCopy {
            disk: self,
            replica,
            log,
            rules,
        })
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

    /// The key at `offset` in the first of `logs` that has it, if keys are shown.
    pub fn key_at(&self, logs: &[&Log], offset: i64) -> ReportedKey {
        match self.disk.shows_keys {
            true => ReportedKey::at(self.topic(), logs, offset),
            false => ReportedKey::default(),
        }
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
        let mut times = newest_first.filter_map(|segment| log.largest_timestamp(segment, drop));
        times.find(|&time| time <= now)
    }

    /// The first of the files in the partition's folder that may hold records and are not read.
    pub fn unread_file(&self) -> Option<Diagnostic> {
        let mut found = self.replica.unread(Ok(self.log)).into_iter();
        found.find(|file| file.shortfall.is_some())
    }

    pub fn warning(&self, code: Code, message: String) -> Diagnostic {
        Diagnostic::warning(code, self.replica.path(), message)
    }

    /// The two topic ids, if they are known and differ.
    pub fn differing_topic_ids(&self, other: &Self) -> Option<[String; 2]> {
        let ids = [self.replica.topic_id()?, other.replica.topic_id()?];
        (ids[0] != ids[1]).then_some(ids)
    }
}

/// The bytes in the replicas' logs, for a progress bar.
pub(super) fn size_of_logs<'a>(replicas: impl IntoIterator<Item = &'a Replica>) -> u64 {
    let logs = replicas.into_iter().filter_map(Replica::continued_log);
    logs.map(|log| log.size()).sum()
}
