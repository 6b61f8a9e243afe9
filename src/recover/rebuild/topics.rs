//! Groups folders into topics, and settles which id keeps a name that several have had.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::str::FromStr;

use anyhow::{Result, ensure};

use super::disks::is_usable_id;
use super::findings::{Findings, some_of};
use super::folder::{Folder, is_deleted};
use super::old_metadata::Copies;
use crate::diagnostic::{Code, Diagnostic};
use crate::log::LeftoverReason;
use crate::source::{Source, is_topic_name};
use crate::util::text;

/// Which topic the user wants, where several have one name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Preference {
    /// The one that a broker has set aside.
    Stray,
    /// The one that no broker has set aside.
    Live,
    TopicId(String),
}

impl FromStr for Preference {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "stray" => Ok(Self::Stray),
            "live" => Ok(Self::Live),
            id if is_usable_id(id) => Ok(Self::TopicId(id.to_owned())),
            _ => Err("expected stray, live or a topic id"),
        }
    }
}

/// The folders that have one topic id.
pub(super) struct Topic<'f> {
    pub name: String,
    pub id: &'f str,
    pub folders: Vec<&'f Folder<'f>>,
}

impl<'f> Topic<'f> {
    pub fn by_partition(&self) -> BTreeMap<i32, Vec<&'f Folder<'f>>> {
        let mut partitions = BTreeMap::<_, Vec<_>>::new();
        for &folder in &self.folders {
            partitions
                .entry(folder.partition())
                .or_default()
                .push(folder);
        }
        partitions
    }

    /// One of its folders, for a finding to point at.
    pub fn path(&self) -> &Path {
        self.folders[0].replica.path()
    }

    /// The timestamps of its oldest and its newest batch.
    pub fn times(&self) -> Option<(i64, i64)> {
        let times = self.folders.iter().filter_map(|it| it.survey.times);
        times.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
    }

    fn brokers(&self) -> BTreeSet<i32> {
        self.folders.iter().map(|it| it.disk.node).collect()
    }

    fn has_strays(&self) -> bool {
        let mut folders = self.folders.iter();
        folders.any(|it| it.suffix() == Some(LeftoverReason::StrayReplica))
    }

    /// Whether `other` looks like an earlier topic, kept by brokers that were down at its deletion.
    fn supersedes(&self, other: &Self) -> bool {
        let is_later = match (self.times(), other.times()) {
            (Some((first, _)), Some((_, last))) => first > last,
            (_, theirs) => theirs.is_none(),
        };
        is_later && self.brokers().len() > other.brokers().len()
    }

    fn describe(&self) -> String {
        let state = if self.has_strays() { "stray" } else { "live" };
        let records = match self.times() {
            Some((first, last)) => {
                format!("records from {} to {}", text::time(first), text::time(last))
            }
            None => "no records".to_owned(),
        };
        format!(
            "{} ({state}; brokers {}; {records})",
            self.id,
            some_of(self.brokers())
        )
    }
}

/// The topics of the new cluster, in order of name.
pub(super) fn identify<'f>(
    source: &Source,
    folders: &'f [Folder<'f>],
    old: &Copies<'_>,
    preferences: &[Preference],
    findings: &mut Findings,
) -> Result<Vec<Topic<'f>>> {
    let mut by_id = BTreeMap::<&str, Vec<_>>::new();
    for folder in folders {
        by_id.entry(&folder.topic_id).or_default().push(folder);
    }
    for preference in preferences {
        if let Preference::TopicId(id) = preference {
            ensure!(
                by_id.contains_key(id.as_str()),
                "no folder has the topic id {id}"
            );
        }
    }
    let being_deleted = report_deleted_folders(source, &by_id, findings);

    let mut by_name = BTreeMap::<String, Vec<Topic<'f>>>::new();
    for (id, folders) in by_id {
        let Some(topic) = name_topic(id, folders, old, findings) else {
            continue;
        };
        if old.deleted.contains(id) && !is_named(&topic, preferences) {
            let message = format!(
                "topic {} with id {id} is left out, as the metadata log saw it deleted",
                topic.name
            );
            findings.add(Diagnostic::warning(
                Code::TopicLeftOut,
                topic.path(),
                message,
            ));
            continue;
        }
        by_name.entry(topic.name.clone()).or_default().push(topic);
    }
    let namesakes = by_name.into_values();
    let kept = namesakes.filter_map(|topics| settle(topics, preferences, &being_deleted, findings));
    Ok(kept.collect())
}

/// Warns of each topic that a broker has only `-delete` folders of. Returns the ids in all such folders.
fn report_deleted_folders(
    source: &Source,
    kept: &BTreeMap<&str, Vec<&Folder<'_>>>,
    findings: &mut Findings,
) -> BTreeSet<String> {
    let mut ids = BTreeSet::new();
    for replica in source.replicas().iter().filter(|it| is_deleted(it)) {
        let Some(id) = replica.topic_id() else {
            continue;
        };
        let (topic, folders) = (&replica.name().topic, kept.get(id.as_str()));
        // A reassignment leaves such a folder too.
        let is_still_here = |it: &&Folder<'_>| Some(it.disk.node) == replica.broker_id();
        if folders.is_some_and(|it| it.iter().any(is_still_here)) || !ids.insert(id.clone()) {
            continue;
        }
        let (code, fate, remedy) = match folders {
            None => (
                Code::TopicLeftOut,
                "was deleted, and is left out; a broker removes its -delete folders soon after it starts",
                "If you want its records, copy those folders first.",
            ),
            Some(_) => (
                Code::TopicMayBeDeleted,
                "was deleted or moved away from this broker, and another broker still has it",
                "If it was deleted, delete it again once the cluster runs.",
            ),
        };
        let message = format!("topic {topic} with id {id} {fate}");
        findings.add(Diagnostic::warning(code, replica.path(), message).remedy(remedy));
    }
    ids
}

/// Kafka cuts a long name to make room for `-stray`, and a folder copied by hand has another name.
fn name_topic<'f>(
    id: &'f str,
    mut folders: Vec<&'f Folder<'f>>,
    old: &Copies<'_>,
    findings: &mut Findings,
) -> Option<Topic<'f>> {
    let mut votes = BTreeMap::<&str, usize>::new();
    for folder in folders.iter().filter(|it| !it.replica.maybe_shortened()) {
        *votes.entry(&folder.replica.name().topic).or_default() += 1;
    }
    let recorded = old
        .names
        .get(id)
        .map(String::as_str)
        .filter(|name| is_topic_name(name));
    let name = recorded.or_else(|| Some(votes.into_iter().max_by_key(|&(_, count)| count)?.0));
    folders.retain(|folder| {
        let (replica, own) = (folder.replica, &folder.replica.name().topic);
        let message = match name {
            Some(name) if name == own => return true,
            Some(name) if replica.maybe_shortened() && name.starts_with(own) => return true,
            Some(name) => {
                format!("it has the id of topic {name}, so it cannot be a topic of its own")
            }
            None => {
                "Kafka may have cut its topic's name short, and nothing here has the whole name"
                    .into()
            }
        };
        let finding = Diagnostic::error(Code::TopicIdMismatch, replica.path(), message);
        let remedy = "Rename it to TOPIC-PARTITION, or move it out of the log directory.";
        findings.add_gap(finding.remedy(remedy).unread());
        false
    });
    let name = name.filter(|_| !folders.is_empty())?.to_owned();
    Some(Topic { name, id, folders })
}

fn is_named(topic: &Topic<'_>, preferences: &[Preference]) -> bool {
    preferences.contains(&Preference::TopicId(topic.id.to_owned()))
}

/// Picks one of the topics that share a name, or asks the user to.
fn settle<'f>(
    mut topics: Vec<Topic<'f>>,
    preferences: &[Preference],
    being_deleted: &BTreeSet<String>,
    findings: &mut Findings,
) -> Option<Topic<'f>> {
    let only = |test: &dyn Fn(&Topic<'_>) -> bool| {
        let mut passing = (0..topics.len()).filter(|&index| test(&topics[index]));
        passing.next().filter(|_| passing.next().is_none())
    };
    let wants = |preference| preferences.contains(&preference);
    let chosen = only(&|_| true)
        .or_else(|| only(&|it| is_named(it, preferences)))
        .or_else(|| only(&|it| wants(Preference::Stray) && it.has_strays()))
        .or_else(|| only(&|it| wants(Preference::Live) && !it.has_strays()))
        .or_else(|| only(&|it| !being_deleted.contains(it.id)))
        .or_else(|| {
            only(&|it| {
                topics
                    .iter()
                    .all(|other| other.id == it.id || it.supersedes(other))
            })
        });
    let Some(chosen) = chosen else {
        let all = Vec::from_iter(topics.iter().map(Topic::describe)).join(" and ");
        let message = format!("more than one topic is called {}: {all}", topics[0].name);
        let remedy = "Choose with --prefer TOPIC_ID. If brokers were started on a newly formatted quorum, your data is in the strays: --prefer stray.";
        let finding = Diagnostic::error(Code::AmbiguousTopic, topics[0].path(), message);
        findings.add_question(finding.remedy(remedy).unread());
        return None;
    };
    let kept = topics.swap_remove(chosen);
    for other in topics {
        let message = format!(
            "the name {} goes to {}, and {} is left out",
            kept.name,
            kept.describe(),
            other.describe()
        );
        let remedy = "Its records stay on disk in -stray folders. To keep it instead, use --prefer TOPIC_ID.";
        findings.add(match other.times() {
            Some(_) => Diagnostic::error(Code::TopicLeftOut, other.path(), message)
                .remedy(remedy)
                .unread(),
            None => Diagnostic::warning(Code::TopicLeftOut, other.path(), message),
        });
    }
    Some(kept)
}
