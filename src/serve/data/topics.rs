//! Which topics are served, with their ids and their partitions.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use twox_hash::XxHash3_128;
use uuid::Uuid;

use super::deleted;
use super::error::ServeError;
use super::identity::{is_metadata_log, parse_id};
use super::partition::Partition;
use crate::cluster::Cluster;
use crate::log::TopicPartition;
use crate::payload::internal::{CONSUMER_OFFSETS, TRANSACTION_STATE};
use crate::serve::notices::Notices;
use crate::serve::options::Options;
use crate::source::{self, METADATA_TOPIC, NotFound, Replica, Source};

/// A folder's name can claim any number, and a topic lists every partition up to its highest.
const MOST_PARTITIONS: i32 = 100_000;

pub struct Topic {
    pub name: String,
    pub id: Uuid,
    /// How many partitions clients are told of. Those that are not in `partitions` are empty.
    pub partition_count: i32,
    pub partitions: BTreeMap<i32, Arc<Partition>>,
    /// One of its folders, by which its settings are found.
    pub replica: Arc<Replica>,
}

impl Topic {
    /// As Kafka has it: other names that start with `__` are ordinary topics to a client.
    pub fn is_internal(&self) -> bool {
        [CONSUMER_OFFSETS, TRANSACTION_STATE, "__share_group_state"].contains(&&*self.name)
    }

    pub fn has(&self, partition: i32) -> bool {
        (0..self.partition_count).contains(&partition)
    }
}

/// The topics at one moment.
pub struct Topics {
    by_name: BTreeMap<String, Topic>,
    names: HashMap<Uuid, String>,
    /// Each live partition's name, with the topic id in its topic's first folder.
    layout: Layout,
    /// The newest source that is known to have this layout.
    checked: Mutex<Arc<Source>>,
    deleted: Arc<[Candidate]>,
}

type Layout = Vec<(TopicPartition, Option<String>)>;

/// A topic's folders, before the user's choice is applied.
#[derive(Clone)]
struct Candidate {
    name: String,
    replica: Arc<Replica>,
    partitions: Vec<Arc<Partition>>,
}

impl Topics {
    /// Fails if the options name something that is not there.
    pub(super) fn new(
        source: Arc<Source>,
        options: &Options,
        notices: &Notices,
    ) -> Result<Self, ServeError> {
        let mut deleted: Vec<Candidate> = Vec::new();
        for wanted in &options.deleted {
            let folders = deleted::find(&source, &wanted.topic)?;
            let replica = Arc::clone(&folders[0].0);
            let name = wanted
                .served_as
                .as_ref()
                .unwrap_or(&replica.name().topic)
                .clone();
            if name == METADATA_TOPIC || folders.iter().any(|(it, _)| is_metadata_log(it)) {
                return Err(ServeError::MetadataLog);
            }
            if !source.topic(&name).is_empty() || deleted.iter().any(|other| other.name == name) {
                return Err(ServeError::NameTaken(name));
            }
            let partitions = folders.into_iter().map(|(replica, log)| {
                let name = TopicPartition::new(&name, replica.name().partition);
                Arc::new(Partition::deleted(name, log, options))
            });
            let partitions = partitions.collect();
            deleted.push(Candidate {
                name,
                replica,
                partitions,
            });
        }
        let topics = Self::list(Arc::clone(&source), deleted.into(), None, options, notices);
        topics.check(&source, options)?;
        Ok(topics)
    }

    /// The topics of a later `source`, unless they are the same.
    pub(super) fn renewed(
        &self,
        source: Arc<Source>,
        options: &Options,
        notices: &Notices,
    ) -> Option<Self> {
        let earlier = std::mem::replace(&mut *self.checked.lock(), Arc::clone(&source));
        let is_same = Arc::ptr_eq(&earlier, &source) || layout_of(&source) == self.layout;
        let deleted = Arc::clone(&self.deleted);
        (!is_same).then(|| Self::list(source, deleted, Some(self), options, notices))
    }

    fn list(
        source: Arc<Source>,
        deleted: Arc<[Candidate]>,
        earlier: Option<&Self>,
        options: &Options,
        notices: &Notices,
    ) -> Self {
        let partition = |name: &TopicPartition| {
            let topic = earlier.and_then(|topics| topics.by_name(&name.topic));
            let known = topic.and_then(|topic| topic.partitions.get(&name.partition));
            known.map_or_else(
                || Arc::new(Partition::live(name.clone(), options)),
                Arc::clone,
            )
        };
        let live = source
            .partitions()
            .chunk_by(|a, b| a.name().topic == b.name().topic);
        // A running broker may create a topic under the name that a deleted one is served as.
        let live = live.filter(|all| deleted.iter().all(|it| it.name != all[0].name().topic));
        let live = live.filter(|all| all.iter().any(|one| is_chosen(one.name(), options)));
        let live = live.filter_map(|all| {
            let served = Vec::from_iter(all.iter().filter(|one| !is_withheld(one, notices)));
            let first = served.first()?;
            Some(Candidate {
                name: first.name().topic.clone(),
                replica: Arc::clone(first.replica()),
                partitions: served.iter().map(|one| partition(one.name())).collect(),
            })
        });
        let mut topics = Self {
            by_name: BTreeMap::new(),
            names: HashMap::new(),
            layout: match source.store().options().follow {
                true => layout_of(&source),
                false => Layout::new(),
            },
            checked: Mutex::new(Arc::clone(&source)),
            deleted: Arc::clone(&deleted),
        };
        for candidate in live.chain(deleted.iter().cloned()) {
            topics.add(candidate, source.cluster(), options, notices);
        }
        source
            .diagnostics()
            .extend(source.cluster().diagnostics().all());
        topics
    }

    fn add(
        &mut self,
        mut candidate: Candidate,
        cluster: &Cluster,
        options: &Options,
        notices: &Notices,
    ) {
        let Candidate {
            name,
            replica,
            partitions,
        } = &mut candidate;
        for beyond in partitions.extract_if(.., |it| it.name.partition >= MOST_PARTITIONS) {
            let name = &beyond.name;
            notices.warn(format!(
                "{name} is not served: a topic can have {MOST_PARTITIONS} partitions"
            ));
        }
        let highest = partitions.last().map_or(0, |last| last.name.partition);
        let in_metadata = replica.settings(cluster).partition_count();
        let in_metadata = in_metadata.map_or(0, |count| count.value.min(MOST_PARTITIONS.into()));
        let partition_count = (in_metadata as i32).max(highest + 1);
        partitions.retain(|partition| is_chosen(&partition.name, options));
        if partitions.is_empty() {
            return;
        }
        let stored = replica.topic_id();
        let stored = stored.as_deref().or_else(|| cluster.topic_id(name));
        // Clients need a distinct id for each topic, and a disk from before Kafka 2.8 has none.
        let id = stored
            .and_then(parse_id)
            .filter(|id| !id.is_nil() && !self.names.contains_key(id));
        let id = id.unwrap_or_else(|| Uuid::from_u128(XxHash3_128::oneshot(name.as_bytes())));
        let partitions = partitions
            .drain(..)
            .map(|it| (it.name.partition, it))
            .collect();
        let Candidate { name, replica, .. } = candidate;
        self.names.insert(id, name.clone());
        self.by_name.insert(
            name.clone(),
            Topic {
                name,
                id,
                partition_count,
                partitions,
                replica,
            },
        );
    }

    fn check(&self, source: &Source, options: &Options) -> Result<(), ServeError> {
        for (index, range) in options.ranges.iter().enumerate() {
            let name = &range.partition;
            let topic = self.by_name(&name.topic);
            if !topic.is_some_and(|topic| topic.partitions.contains_key(&name.partition)) {
                return Err(ServeError::NoSuchRange(name.clone()));
            }
            if options.ranges[..index]
                .iter()
                .any(|earlier| earlier.partition == *name)
            {
                return Err(ServeError::TwoRanges(name.clone()));
            }
        }
        if options
            .selection
            .topics
            .iter()
            .any(|topic| topic == METADATA_TOPIC)
        {
            return Err(ServeError::MetadataLog);
        }
        let deleted = self.deleted.iter().flat_map(|topic| &topic.partitions);
        let live = source.partitions().iter().map(|partition| partition.name());
        match options
            .selection
            .check(live.chain(deleted.map(|it| &it.name)))
        {
            Err(NotFound::Topic(topic)) if deleted::find(source, &topic).is_ok() => {
                Err(ServeError::OnlyDeleted(topic))
            }
            Err(error) => Err(error.into()),
            Ok(()) if self.by_name.is_empty() && !source.store().options().follow => {
                Err(ServeError::NoTopics)
            }
            Ok(()) => Ok(()),
        }
    }

    /// In order of name.
    pub fn iter(&self) -> impl Iterator<Item = &Topic> {
        self.by_name.values()
    }

    pub fn by_name(&self, name: &str) -> Option<&Topic> {
        self.by_name.get(name)
    }

    pub fn by_id(&self, id: Uuid) -> Option<&Topic> {
        self.by_name(self.names.get(&id)?)
    }
}

/// Whether it is the metadata log. Under another name, that is worth a line.
fn is_withheld(partition: &source::Partition, notices: &Notices) -> bool {
    let name = partition.name();
    let is_metadata = partition.replicas().iter().any(|it| is_metadata_log(it));
    if is_metadata && name.topic != METADATA_TOPIC {
        notices.warn(format!(
            "{name} is a copy of the metadata log, which holds secrets; it is not served"
        ));
    }
    is_metadata
}

/// Whether `-t`, `-p` and `--range` leave the partition in.
pub(super) fn is_chosen(name: &TopicPartition, options: &Options) -> bool {
    let has_range = options.ranges.iter().any(|range| range.partition == *name);
    options.selection.matches(name) && (has_range || options.ranges.is_empty())
}

fn layout_of(source: &Source) -> Layout {
    let topics = source
        .partitions()
        .chunk_by(|a, b| a.name().topic == b.name().topic);
    let layouts = topics.flat_map(|all| {
        let id = all[0].replicas()[0].topic_id();
        all.iter().map(move |one| (one.name().clone(), id.clone()))
    });
    layouts.collect()
}
