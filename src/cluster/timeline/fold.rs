//! Folds each burst of like changes into one event.

use std::collections::HashMap;

use super::event::{Change, Event, Kind, Subject};
use crate::cluster::topics::OffsetAndTimestamp;

/// A burst ends once no change has joined it for this long.
const QUIET_MS: i64 = 30_000;
/// Bounds memory, where a partition has been flapping for a week.
const MOST_EVENTS: usize = 50_000;

/// What a change is about: an item, a topic, or one of its partitions.
#[derive(PartialEq, Eq, Hash)]
enum Thing {
    Item(String),
    Topic(String, Option<i32>),
}

#[derive(Default)]
pub(super) struct Folder {
    events: Vec<Event>,
    /// The index of the first event that is not closed yet.
    first_open: usize,
    /// The index of the newest open event of each kind and text.
    open: HashMap<(Kind, String), usize>,
    /// The index of the newest open event about each thing.
    newest_about: HashMap<Thing, usize>,
    /// The time of the latest change.
    latest: i64,
    omitted: u64,
    /// How many old events have stayed only because they are flagged.
    flagged_kept: usize,
}

impl Folder {
    pub fn add(&mut self, change: Change, at: OffsetAndTimestamp) {
        let thing = match &change.subject {
            Subject::Cluster => None,
            Subject::Item { name, .. } => Some(Thing::Item(name.clone())),
            Subject::Topic {
                name, partition, ..
            } => Some(Thing::Topic(name.clone(), *partition)),
        };
        let is_over = |time: i64| at.timestamp.saturating_sub(time) > QUIET_MS;
        let is_full = self.events.len() - self.first_open >= MOST_EVENTS;
        if thing.is_none() || is_over(self.latest) || is_full {
            self.close_all();
        }
        self.latest = at.timestamp;
        // Each thing's changes must stay in order, so a change joins no event that comes before the
        // last one about its thing, or about its partition's topic.
        let whole_topic = match &thing {
            Some(Thing::Topic(name, Some(_))) => Some(Thing::Topic(name.clone(), None)),
            _ => None,
        };
        let things = thing.iter().chain(&whole_topic);
        let newest = things.filter_map(|it| self.newest_about.get(it)).max();
        let key = (change.kind, change.what.clone());
        let joined = self.open.get(&key).filter(|&index| {
            thing.is_some() && Some(index) > newest && !is_over(self.events[*index].last_timestamp)
        });
        let index = joined.copied().unwrap_or_else(|| {
            self.open.insert(key, self.events.len());
            self.events.push(Event::new(&change, at));
            self.events.len() - 1
        });
        self.events[index].add(change.subject, at);
        self.newest_about.extend(thing.map(|thing| (thing, index)));
    }

    /// The events, and how many older ones were left out.
    pub fn finish(mut self) -> (Vec<Event>, u64) {
        self.close_all();
        (self.events, self.omitted)
    }

    fn close_all(&mut self) {
        let open = self.events[self.first_open..].iter_mut();
        open.for_each(Event::close);
        if self.events.len() - self.flagged_kept >= MOST_EVENTS {
            let older = ..self.events.len() - MOST_EVENTS / 2;
            let dropped = self.events.extract_if(older, |event| !event.flagged);
            self.omitted += dropped.count() as u64;
            self.flagged_kept = self.events.len() - MOST_EVENTS / 2;
        }
        self.first_open = self.events.len();
        // New maps, since clearing one that a large burst has grown takes as long each time.
        (self.open, self.newest_about) = Default::default();
    }
}
