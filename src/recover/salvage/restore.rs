//! Picks the folders of one deleted topic, to become a new topic's.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};

use super::job::Job;
use crate::log::{LeftoverReason, TopicPartition};
use crate::source::{Replica, Selection, Source};
use crate::util::text::count;

pub struct Restore {
    /// The new topic's name and id.
    pub name: String,
    pub topic_id: String,
    /// Which of several deleted topics of one name.
    pub old_topic_id: Option<String>,
}

impl Restore {
    pub(super) fn plan<'a>(
        &self,
        source: &'a Source,
        selection: &Selection,
    ) -> Result<Vec<Job<'a>>> {
        let replicas = self.choose(source, selection)?;
        if let Some([a, b]) = replicas.array_windows().find(|[a, b]| a.name() == b.name()) {
            let (a, b) = (a.path().display(), b.path().display());
            bail!("{a} and {b} are the same partition; compare them, and name one folder as DIR");
        }
        let job = |replica: &'a Replica| {
            Some(Job {
                replica,
                log: replica.log()?,
                name: TopicPartition::new(&self.name, replica.name().partition),
                topic_id: Some(self.topic_id.clone()),
                is_restored: true,
            })
        };
        Ok(replicas.into_iter().filter_map(job).collect())
    }

    fn choose<'a>(&self, source: &'a Source, selection: &Selection) -> Result<Vec<&'a Replica>> {
        let mut topics = BTreeMap::<_, Vec<&Replica>>::new();
        for replica in source.select_replicas(selection)? {
            let is_gone = matches!(
                replica.leftover(),
                Some(LeftoverReason::DeletedPartition | LeftoverReason::StrayReplica)
            );
            let id = replica.topic_id();
            if is_gone && (self.old_topic_id.is_none() || self.old_topic_id == id) {
                // The id comes first: names are cut shorter for partitions with more digits.
                let name = id.is_none().then(|| replica.name().topic.clone());
                topics.entry((id, name)).or_default().push(replica);
            }
        }
        if topics.len() > 1 {
            let describe = |((id, _), replicas): (&(Option<String>, _), &Vec<&Replica>)| {
                let (name, id) = (
                    &replicas[0].name().topic,
                    id.as_deref().unwrap_or("unknown"),
                );
                format!("{name} (id {id}, {})", count(replicas.len(), "partition"))
            };
            let topics: Vec<_> = topics.iter().map(describe).collect();
            bail!(
                "choose one deleted topic with -t or --old-topic-id: {}",
                topics.join(", ")
            );
        }
        topics
            .into_values()
            .next()
            .context("no -delete or -stray folder matches; `ls` lists the leftovers")
    }
}
