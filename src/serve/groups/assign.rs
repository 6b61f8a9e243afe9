//! What the members of a new-protocol group subscribe to, and who is to get which partition.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::ResponseError;
use regex::{Regex, RegexBuilder};
use uuid::Uuid;

use super::member::{MOST_MEMBER_BYTES, Outcome};

/// Topic ids with partition numbers.
pub type Partitions = BTreeSet<(Uuid, i32)>;

pub fn by_topic(partitions: &Partitions) -> BTreeMap<Uuid, Vec<i32>> {
    let mut topics: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for &(topic, partition) in partitions {
        topics.entry(topic).or_default().push(partition);
    }
    topics
}

/// A topic that is served.
pub struct Subscribable<'a> {
    pub name: &'a str,
    pub id: Uuid,
    pub partition_count: i32,
}

#[derive(Default)]
pub struct Subscription {
    pub names: BTreeSet<String>,
    /// The pattern as it was given, and compiled to match whole names.
    regex: Option<(String, Regex)>,
    /// The partition count of each topic that these select.
    topics: BTreeMap<Uuid, i32>,
}

impl Subscription {
    pub fn pattern(&self) -> Option<&str> {
        self.regex.as_ref().map(|(pattern, _)| &**pattern)
    }

    /// Takes the parts that the member has sent. Returns whether it now has other topics.
    pub(super) fn update(
        &mut self,
        names: Option<BTreeSet<String>>,
        pattern: Option<&str>,
        served: &[Subscribable<'_>],
    ) -> Outcome<bool> {
        let size = names
            .iter()
            .flatten()
            .map(|name| size_of::<String>() + name.len());
        if size.sum::<usize>() > MOST_MEMBER_BYTES {
            return Err(ResponseError::InvalidRequest);
        }
        match pattern {
            None => {}
            Some("") => self.regex = None,
            Some(pattern) => {
                let whole = RegexBuilder::new(&format!("^(?:{pattern})$"))
                    .size_limit(MOST_MEMBER_BYTES)
                    .dfa_size_limit(MOST_MEMBER_BYTES)
                    .build();
                let whole = whole.or(Err(ResponseError::InvalidRegularExpression))?;
                self.regex = Some((pattern.to_owned(), whole));
            }
        }
        if let Some(names) = names {
            self.names = names;
        }
        let matches = |name| {
            self.regex
                .as_ref()
                .is_some_and(|(_, regex)| regex.is_match(name))
        };
        let topics = served
            .iter()
            .filter(|topic| self.names.contains(topic.name) || matches(topic.name));
        let topics = topics
            .map(|topic| (topic.id, topic.partition_count))
            .collect();
        Ok(std::mem::replace(&mut self.topics, topics) != self.topics)
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Assignor {
    /// Evens out the members' loads.
    #[default]
    Uniform,
    /// Gives one member the same partitions of topics that have equally many, as joins need.
    Range,
}

impl Assignor {
    /// Each subscriber's partitions, in the same order.
    pub(super) fn assign(self, subscriptions: &[&Subscription]) -> Vec<Partitions> {
        let mut targets = vec![Partitions::new(); subscriptions.len()];
        let topics = BTreeMap::from_iter(subscriptions.iter().flat_map(|it| &it.topics));
        for (&topic, &count) in topics {
            let members = 0..subscriptions.len();
            let members =
                Vec::from_iter(members.filter(|&at| subscriptions[at].topics.contains_key(&topic)));
            for partition in 0..count {
                let member = match self {
                    Self::Uniform => members.iter().min_by_key(|&&at| targets[at].len()),
                    Self::Range => members.get(partition as usize * members.len() / count as usize),
                };
                if let Some(&member) = member {
                    targets[member].insert((topic, partition));
                }
            }
        }
        targets
    }
}
