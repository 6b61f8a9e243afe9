//! `-t` and `-p`: which partitions a command works on.

use std::sync::Arc;

use super::partition::Partition;
use super::replica::Replica;
use super::view::Source;
use crate::log::TopicPartition;

/// Empty lists select everything.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub topics: Vec<String>,
    pub partitions: Vec<i32>,
    /// Leaves out Kafka's own topics, unless they are named.
    pub skip_internal: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum NotFound {
    #[error("there is no topic {0:?} here; `ls` lists the topics")]
    Topic(String),
    #[error("there is no topic {0:?} here; did you mean {1:?}? `ls` lists the topics")]
    Mistyped(String, String),
    #[error("topic {0:?} is only here as a leftover; `cat --leftovers` reads it")]
    OnlyLeftover(String),
    #[error("there is no partition {0} here; `ls` lists the partitions")]
    Partition(i32),
}

impl Selection {
    pub fn is_everything(&self) -> bool {
        self.topics.is_empty() && self.partitions.is_empty()
    }

    pub fn matches(&self, name: &TopicPartition) -> bool {
        let topic = match self.topics.is_empty() {
            true => !(self.skip_internal && name.is_internal()),
            false => self.topics.contains(&name.topic),
        };
        topic && (self.partitions.is_empty() || self.partitions.contains(&name.partition))
    }

    /// Fails if a topic or a partition that was asked for is not among `names`.
    pub fn check<'a>(
        &self,
        names: impl Iterator<Item = &'a TopicPartition> + Clone,
    ) -> Result<(), NotFound> {
        if let Some(topic) = self
            .topics
            .iter()
            .find(|t| !names.clone().any(|n| n.topic == **t))
        {
            return Err(match most_like(topic, names) {
                Some(like) => NotFound::Mistyped(topic.clone(), like.to_owned()),
                None => NotFound::Topic(topic.clone()),
            });
        }
        let is_here = |p: i32| names.clone().any(|n| n.partition == p && self.matches(n));
        match self
            .partitions
            .iter()
            .find(|&&partition| !is_here(partition))
        {
            Some(&partition) => Err(NotFound::Partition(partition)),
            None => Ok(()),
        }
    }
}

/// The topic that `typed` is a few slips away from, or whose partition folder it names.
fn most_like<'a>(typed: &str, names: impl Iterator<Item = &'a TopicPartition>) -> Option<&'a str> {
    let lowercase = typed.to_lowercase();
    let slips = |name: &TopicPartition| match name.to_string() == typed {
        true => 0,
        false => strsim::osa_distance(&lowercase, &name.topic.to_lowercase()),
    };
    let (slips, topic) = names.map(|name| (slips(name), &*name.topic)).min()?;
    (slips <= typed.len().div_ceil(4)).then_some(topic)
}

impl Source {
    /// The live partitions that `selection` names, in topic and partition order.
    pub fn select(&self, selection: &Selection) -> Result<Vec<&Partition>, NotFound> {
        let is_leftover = |topic: &str| self.replicas().iter().any(|r| r.name().topic == topic);
        match selection.check(self.partitions().iter().map(Partition::name)) {
            Err(NotFound::Topic(topic) | NotFound::Mistyped(topic, _)) if is_leftover(&topic) => {
                Err(NotFound::OnlyLeftover(topic))
            }
            checked => checked,
        }?;
        Ok(self
            .partitions()
            .iter()
            .filter(|p| selection.matches(p.name()))
            .collect())
    }

    /// Fails where the user has named nothing but leftovers: no output would read as "it is gone".
    pub fn check_not_only_leftovers(&self) -> Result<(), NotFound> {
        let is_gone = |replica: &Arc<Replica>| {
            replica.leftover().is_some()
                || (!replica.is_whole()
                    && replica.log().is_some_and(|log| log.segments().is_empty()))
        };
        match self
            .replicas()
            .first()
            .filter(|_| self.replicas().iter().all(is_gone))
        {
            Some(leftover) => Err(NotFound::OnlyLeftover(leftover.name().topic.clone())),
            None => Ok(()),
        }
    }

    /// Every folder that `selection` names: all replicas, and leftover folders too.
    pub fn select_replicas(&self, selection: &Selection) -> Result<Vec<&Arc<Replica>>, NotFound> {
        selection.check(self.replicas().iter().map(|replica| replica.name()))?;
        Ok(self
            .replicas()
            .iter()
            .filter(|r| selection.matches(r.name()))
            .collect())
    }
}
