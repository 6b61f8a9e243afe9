//! Looks for signs of a broker, a disk or a partition that was not given.
//!
//! Each would cost records without a word: a partition would start empty, or behind its real leader.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, ensure};

use super::coordinators::Coordinators;
use super::disks::{Disk, is_usable_id};
use super::findings::{Findings, some_of};
use super::folder::Folder;
use super::old_metadata::OldMetadata;
use super::placement::PlacedTopic;
use crate::cluster::StaticConfig;
use crate::diagnostic::{Code, Diagnostic};
use crate::log::checkpoint::LeaderEpochs;
use crate::log::{LEADER_EPOCH_CHECKPOINT, LeftoverReason};
use crate::payload::internal::{CONSUMER_OFFSETS, TRANSACTION_STATE};
use crate::source::{CheckpointFile, Source, is_topic_name};

/// More absent partitions than this come from a folder's or a record's absurd number.
const MOST_ABSENT: i32 = 100_000;
const FIND_IT: &str = "Name every log directory of every broker.";

/// All that can tell of something missing.
pub(super) struct Witnesses<'a> {
    pub source: &'a Source,
    pub disks: &'a [Disk<'a>],
    pub old: Option<&'a OldMetadata<'a>>,
    pub coordinators: &'a Coordinators,
    pub config: &'a StaticConfig,
}

impl Witnesses<'_> {
    /// Reports what is missing, and adds the absent partitions to their topics.
    pub fn check(&self, topics: &mut [PlacedTopic<'_>], findings: &mut Findings) -> Result<()> {
        let folders = topics.iter().flat_map(|it| &it.topic.folders);
        let brokers = BTreeSet::from_iter(folders.map(|it| it.disk.node));
        self.check_brokers(topics, &brokers, findings);
        let is_known = |it: &PlacedTopic<'_>| {
            self.old
                .is_some_and(|old| old.image().topics.by_id(it.topic.id).is_some())
        };
        if !topics.iter().any(is_known) {
            self.check_node_ids(&brokers, findings);
        }
        let mut counts = self.check_checkpoints(findings);
        self.check_absent_topics(topics, findings);
        for placed in topics {
            self.check_replicas(placed, findings);
            let checkpointed = counts.remove(&placed.topic.name);
            self.check_partitions(placed, checkpointed, findings)?;
        }
        Ok(())
    }

    /// The old metadata names each replica's broker and directory.
    fn check_brokers(
        &self,
        topics: &[PlacedTopic<'_>],
        brokers: &BTreeSet<i32>,
        findings: &mut Findings,
    ) {
        let Some(old) = self.old else { return };
        let by_id = BTreeMap::from_iter(topics.iter().map(|it| (it.topic.id, it)));
        let mut absent = BTreeMap::new();
        for topic in old.image().topics.live() {
            for (&number, assignment) in &topic.partitions {
                let placed = by_id.get(topic.id.as_str());
                let placed = placed.and_then(|it| it.partitions.get(&number));
                let holders = placed.map_or(&[][..], |it| &it.replicas);
                for &broker in &assignment.replicas {
                    let directory = old.cluster.directory_id(&topic.id, number, broker);
                    let what = match directory.filter(|id| is_usable_id(id)) {
                        _ if holders.iter().any(|it| it.node == broker) => continue,
                        _ if !brokers.contains(&broker) => {
                            format!("broker {broker}")
                        }
                        Some(id) if self.disks.iter().all(|it| it.id != id) => {
                            format!("directory {id} of broker {broker}")
                        }
                        _ => continue,
                    };
                    absent
                        .entry(what)
                        .or_insert_with(|| format!("{}-{number}", topic.name));
                }
            }
        }
        for (what, example) in absent {
            let message = format!(
                "{what} is missing: the metadata log has replicas there, such as {example}"
            );
            findings.add_gap(gap(Code::MissingReplica, &what, message));
        }
    }

    /// With no metadata to go by, a small hole in the node ids is all that may be left of a broker.
    fn check_node_ids(&self, brokers: &BTreeSet<i32>, findings: &mut Findings) {
        const WIDEST_HOLE: i32 = 2;
        for (&low, &high) in brokers.iter().zip(brokers.iter().skip(1)) {
            let hole = (low + 1..high).take_while(|_| high - low <= WIDEST_HOLE + 1);
            for id in hole.filter(|&id| self.disks.iter().all(|it| it.node != id)) {
                let what = format!("broker {id}");
                let message =
                    format!("{what} seems to be missing: brokers {low} and {high} are here");
                findings.add_gap(gap(Code::MissingReplica, &what, message));
            }
        }
        if let [only] = Vec::from_iter(brokers)[..] {
            let message = format!(
                "broker {only} is the only one here, and nothing shows whether the cluster had others"
            );
            let path = self.disks[0].log_dir.path();
            findings.add(Diagnostic::warning(Code::MissingReplica, path, message).remedy(FIND_IT));
        }
    }

    /// A broker lists the partitions of each log directory in its recovery point checkpoint. Returns
    /// the least partition count of each topic that has lost a folder.
    fn check_checkpoints(&self, findings: &mut Findings) -> BTreeMap<String, i32> {
        let replicas = self.source.replicas().iter();
        let present = BTreeSet::from_iter(replicas.map(|it| {
            (
                it.broker_id(),
                it.name().topic.as_str(),
                it.name().partition,
            )
        }));
        let mut counts = BTreeMap::<String, i32>::new();
        for disk in self.disks {
            let Ok(Some(checkpoint)) = disk
                .log_dir
                .parsed_checkpoint(CheckpointFile::RecoveryPoint)
            else {
                continue;
            };
            for (topic, offsets) in &checkpoint.0 {
                let is_absent =
                    |&number: &i32| !present.contains(&(Some(disk.node), topic, number));
                let absent = Vec::from_iter(offsets.keys().copied().filter(is_absent));
                let Some(&last) = absent.last() else { continue };
                let count = counts.entry(topic.clone()).or_default();
                *count = last.saturating_add(1).max(*count);
                let message = format!(
                    "broker {} has lost folders of topic {topic}: its {} lists partitions {}",
                    disk.node,
                    CheckpointFile::RecoveryPoint.name(),
                    some_of(absent),
                );
                let path = disk.log_dir.path().join(format!("{topic}-{last}"));
                let finding = Diagnostic::error(Code::MissingReplica, &path, message);
                findings.add_gap(finding.remedy("Put them back if you have them.").unread());
            }
        }
        counts
    }

    /// Topics that are spoken of, and have no folder at all.
    fn check_absent_topics(&self, topics: &[PlacedTopic<'_>], findings: &mut Findings) {
        let replicas = self.source.replicas().iter();
        let mut present = BTreeSet::from_iter(replicas.map(|it| it.name().topic.as_str()));
        present.extend(topics.iter().map(|it| it.topic.name.as_str()));
        // Deleting a topic removes its committed offsets.
        for (topic, _) in self.coordinators.last_partitions.keys() {
            if is_topic_name(topic) && present.insert(topic) {
                let message = format!(
                    "topic {topic} is missing: it has committed offsets or an open transaction, and no folder"
                );
                findings.add_gap(gap(Code::MissingPartition, topic, message));
            }
        }
        let Some(old) = self.old else { return };
        let times = topics.iter().filter_map(|it| it.topic.times());
        let is_stale = times.map(|(_, newest)| newest).max() > old.cluster.last_timestamp();
        for topic in old.image().topics.live() {
            let name = &topic.name;
            if present.contains(name.as_str()) {
                continue;
            }
            let message = format!("topic {name} is in the metadata log, and has no folder");
            if is_stale {
                let message =
                    format!("{message}; it is left out, as it may have been deleted since");
                let finding = Diagnostic::warning(Code::TopicLeftOut, Path::new(name), message);
                findings.add(finding.unread());
            } else {
                findings.add_gap(gap(Code::MissingPartition, name, message));
            }
        }
    }

    fn check_replicas(&self, placed: &PlacedTopic<'_>, findings: &mut Findings) {
        let (name, factor) = (&placed.topic.name, placed.replication_factor());
        let mut report = |why: String| {
            let message = format!("a broker or a disk seems to be missing: {why}");
            findings.add_gap(gap(Code::MissingReplica, name, message));
        };
        let old = self
            .old
            .and_then(|it| it.image().topics.by_id(placed.topic.id));
        let is_as_assigned = |number: i32, count: usize| {
            let assignment = old.and_then(|it| it.partitions.get(&number));
            assignment.is_some_and(|it| it.replicas.len() <= count + it.adding_replicas.len())
        };
        let short = placed.partitions.iter().filter(|&(&number, it)| {
            it.replicas.len() < factor && !is_as_assigned(number, it.replicas.len())
        });
        let short = Vec::from_iter(short.map(|(&number, _)| number));
        let mut never_led = placed.topic.by_partition();
        never_led.retain(|_, folders| folders.iter().all(|it| has_never_led(it)));

        if !short.is_empty() {
            report(format!(
                "topic {name} has {factor} replicas, and fewer of partitions {}",
                some_of(short)
            ));
        } else if !never_led.is_empty() {
            report(format!(
                "the replicas of topic {name} that are here have only ever followed, in partitions {}",
                some_of(never_led.into_keys())
            ));
        } else if name == CONSUMER_OFFSETS && old.is_none() {
            const SETTING: &str = "offsets.topic.replication.factor";
            let given = self
                .config
                .0
                .get(SETTING)
                .and_then(|text| text.parse().ok());
            // A cluster of one broker is common, and has to lower the default. One of two is not.
            let expected = given.unwrap_or(if factor == 1 { 1 } else { 3 });
            if factor < expected {
                let whose = if given.is_some() { "" } else { " by default" };
                report(format!(
                    "{factor} replicas of {name} are here, and {SETTING} is {expected}{whose}"
                ));
            }
        }
    }

    fn check_partitions(
        &self,
        placed: &mut PlacedTopic<'_>,
        checkpointed: Option<i32>,
        findings: &mut Findings,
    ) -> Result<()> {
        let (name, id) = (placed.topic.name.clone(), placed.topic.id);
        let old = self.old.and_then(|it| it.image().topics.by_id(id));
        let mentions = [None, Some(id.to_owned())].into_iter();
        let mentions =
            mentions.filter_map(|id| self.coordinators.last_partitions.get(&(name.clone(), id)));
        let setting = match name.as_str() {
            CONSUMER_OFFSETS => self.config.0.get("offsets.topic.num.partitions"),
            TRANSACTION_STATE => self.config.0.get("transaction.state.log.num.partitions"),
            _ => None,
        };
        let claims = [
            (
                mentions.max().map(|last| last.saturating_add(1)),
                "committed offsets or transactions",
            ),
            (
                setting
                    .filter(|_| old.is_none())
                    .and_then(|text| text.parse().ok()),
                "the settings given",
            ),
            (checkpointed, "a checkpoint"),
            (old.map(|it| it.partitions.len() as i32), "the metadata log"),
            (Some(placed.partition_count()), "the folders' numbers"),
        ];
        let claims = claims
            .into_iter()
            .filter_map(|(count, witness)| Some((count?, witness)));
        let (mut count, mut witness) = claims.max_by_key(|&(count, _)| count).unwrap_or_default();
        if let Some(fitting) = self
            .coordinators
            .partition_count(&name, count)
            .filter(|&it| it > count)
        {
            (count, witness) = (fitting, "where its records are stored");
        }
        let absent = count - placed.partitions.len() as i32;
        let claim = format!("topic {name} has {count} partitions, going by {witness}");
        ensure!(
            absent <= MOST_ABSENT,
            "{claim}, and only {} are here",
            placed.partitions.len()
        );
        if absent > 0 {
            let absent = (0..count).filter(|number| !placed.partitions.contains_key(number));
            let absent = Vec::from_iter(absent);
            let first = format!("{name}-{}", absent[0]);
            let message = format!(
                "{first} is missing: {claim}, and no folder for {}",
                some_of(absent)
            );
            findings.add_gap(gap(Code::MissingPartition, &first, message));
            placed.fill(count);
        }
        Ok(())
    }
}

/// `what` stands in for a path, which a missing thing does not have.
fn gap(code: Code, what: &str, message: String) -> Diagnostic {
    Diagnostic::error(code, Path::new(what), message)
        .remedy(FIND_IT)
        .unread()
}

/// A leader notes its epoch at once, and a follower only with its first batch. A broker that
/// starts drops such a note, so a `-stray` folder says nothing.
fn has_never_led(folder: &Folder<'_>) -> bool {
    let file = folder.replica.path().join(LEADER_EPOCH_CHECKPOINT);
    let is_empty = |bytes: Vec<u8>| LeaderEpochs::parse(&bytes).is_ok_and(|it| it.0.is_empty());
    folder.suffix() != Some(LeftoverReason::StrayReplica)
        && folder.log.log_end_offset() == 0
        && file.read_small().ok().flatten().is_some_and(is_empty)
}
