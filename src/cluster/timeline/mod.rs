//! The cluster's story: what each record of the metadata log changed, with bursts folded.

mod change;
mod event;
mod fold;
mod partition;
mod topic;

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::ops::Range;

use serde::Serialize;

pub use event::{Event, Kind};

use super::describe::DescribeOptions;
use super::image::Image;
use super::replay::{Listener, Metadata, Until, replay_all};
use super::topics::OffsetAndTimestamp;
use crate::diagnostic::Diagnostics;
use crate::log::{Log, describe_offsets};
use crate::payload::internal::{Message, Struct};
use event::{Change, Subject};
use fold::Folder;
use topic::NewTopic;

#[derive(Serialize)]
pub struct Timeline {
    /// The first and the last record that was read. Nothing is known of what lies outside them.
    pub first: Option<OffsetAndTimestamp>,
    pub last: Option<OffsetAndTimestamp>,
    /// In the order of their first records.
    pub events: Vec<Event>,
    /// The oldest events of a very long story are only counted, unless they are flagged.
    pub omitted_events: u64,
    /// The topics that were asked for, and that the metadata log never names.
    #[serde(skip)]
    pub unknown_topics: Vec<String>,
    /// What was wrong with the log and its snapshots.
    #[serde(skip)]
    pub diagnostics: Diagnostics,
}

impl Timeline {
    /// Tells of the changes up to `until` whose timestamps are among `times`.
    pub fn of(log: &Log, until: Until, times: Range<i64>, options: &DescribeOptions) -> Self {
        // Only a record whose topic was created in a part of the log that is gone needs this.
        let newest = LazyCell::new(|| Metadata::load_with_history(log, Until::End).image);
        let name_of = |id: &str| Some(newest.topics.by_id(id)?.name.clone());
        let mut narrator = Narrator {
            options,
            times,
            name_of: &name_of,
            folder: Folder::default(),
            new_topic: None,
            voters: Vec::new(),
            span: None,
            told_loss: 0..0,
            unmet_topics: options.topics.iter().cloned().collect(),
        };
        let diagnostics = replay_all(log, until, &mut narrator);
        narrator.end_new_topic();
        let (events, omitted_events) = narrator.folder.finish();
        let unmet = narrator.unmet_topics.into_iter();
        let unknown = unmet.filter(|name| newest.topics.by_name(name).is_none());
        Self {
            first: narrator.span.map(|(first, _)| first),
            last: narrator.span.map(|(_, last)| last),
            events,
            omitted_events,
            unknown_topics: unknown.collect(),
            diagnostics,
        }
    }

    /// How many times a partition got a leader that may have lacked committed records.
    pub fn unclean_elections(&self) -> u64 {
        let events = self.events.iter();
        let unclean = events.filter(|event| event.kind == Kind::UncleanElection);
        unclean.map(|event| event.changes).sum()
    }
}

/// Turns records into changes, and hands those that were asked for to the [`Folder`].
struct Narrator<'a> {
    options: &'a DescribeOptions,
    times: Range<i64>,
    /// Finds a topic's name by its id, in the newest image.
    name_of: &'a dyn Fn(&str) -> Option<String>,
    folder: Folder,
    /// The topic whose settings and partitions are still arriving.
    new_topic: Option<NewTopic>,
    voters: Vec<i32>,
    /// The first and the latest record.
    span: Option<(OffsetAndTimestamp, OffsetAndTimestamp)>,
    /// The replay meets a gap twice if a snapshot ends inside it.
    told_loss: Range<i64>,
    /// Those of the topics asked for that no record has named yet.
    unmet_topics: BTreeSet<String>,
}

impl Narrator<'_> {
    fn reach(&mut self, at: OffsetAndTimestamp) {
        self.span.get_or_insert((at, at)).1 = at;
    }

    fn tell(&mut self, change: Change, at: OffsetAndTimestamp) {
        let (topics, partitions) = (&self.options.topics, &self.options.partitions);
        if let Subject::Topic {
            name, partition, ..
        } = &change.subject
        {
            self.unmet_topics.remove(name);
            let is_wanted = (topics.is_empty() || topics.contains(name))
                && partition.is_none_or(|it| partitions.is_empty() || partitions.contains(&it));
            if !is_wanted {
                return;
            }
        }
        // Lost records have no time, so they may belong to any window.
        if self.times.contains(&at.timestamp) || change.kind == Kind::RecordsLost {
            self.folder.add(change, at);
        }
    }

    fn end_new_topic(&mut self) {
        if let Some(topic) = self.new_topic.take() {
            let at = topic.at;
            self.tell(topic.into_change(), at);
        }
    }

    /// The topic, and the partition if there is one, that a record names by id.
    fn subject(&self, image: &Image, data: &Struct) -> Option<Subject> {
        let id = data.uuid("topicId")?;
        let name = image.topics.by_id(&id).map(|topic| topic.name.clone());
        let name = name.or_else(|| (self.name_of)(&id));
        Some(Subject::Topic {
            name: name.unwrap_or_else(|| format!("(topic {id})")),
            id: Some(id),
            partition: data.int("partitionId"),
        })
    }

    fn changes(&self, before: &Image, message: &Message) -> Option<Vec<Change>> {
        let (data, options) = (&message.data, self.options);
        let change = match message.kind {
            "PARTITION_CHANGE_RECORD" => {
                return Some(partition::changes(
                    before,
                    data,
                    &self.subject(before, data)?,
                ));
            }
            "PARTITION_RECORD" => {
                Change::new(Kind::PartitionAdded, "partition added").of(self.subject(before, data)?)
            }
            "REMOVE_TOPIC_RECORD" => {
                Change::new(Kind::TopicDeleted, "topic deleted").of(self.subject(before, data)?)
            }
            "CONFIG_RECORD" => change::of_setting(before, data, options)?,
            _ => change::of_node(before, message)
                .or_else(|| change::of_access(before, message, &options.topics))
                .or_else(|| change::of_version(before, message))?,
        };
        Some(vec![change])
    }
}

impl Listener for Narrator<'_> {
    fn record(&mut self, before: &Image, message: &Message, at: OffsetAndTimestamp) {
        self.reach(at);
        if let Some(topic) = &mut self.new_topic
            && topic.absorb(message, at, self.options)
        {
            return;
        }
        self.end_new_topic();
        self.new_topic = NewTopic::read(message, at);
        for change in self.changes(before, message).unwrap_or_default() {
            self.tell(change, at);
        }
    }

    fn control(&mut self, message: &Message, epoch: i32, at: OffsetAndTimestamp) {
        self.reach(at);
        self.end_new_topic();
        if let Some(change) = change::of_quorum(message, epoch, &mut self.voters) {
            self.tell(change, at);
        }
    }

    fn loss(&mut self, offsets: Range<i64>) {
        self.end_new_topic();
        if offsets == self.told_loss {
            return;
        }
        let what = format!(
            "the metadata log lacks {}, so events may be missing here",
            describe_offsets(&offsets)
        );
        let at = OffsetAndTimestamp {
            offset: offsets.start,
            timestamp: self.span.map_or(-1, |(_, last)| last.timestamp),
        };
        self.tell(Change::new(Kind::RecordsLost, what), at);
        self.told_loss = offsets;
    }
}
