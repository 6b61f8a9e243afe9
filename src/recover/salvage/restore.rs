//! Picks the folders of one deleted topic, or of a topic in a copy from before its deletion, to
//! become a new topic's.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};

use super::job::{Job, Plan};
use crate::log::{LeftoverReason, TopicPartition};
use crate::source::{METADATA_TOPIC, Replica, Selection, Source};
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
        others: Option<&'a Source>,
        selection: &Selection,
    ) -> Result<Plan<'a>> {
        let mut own = self.choose(source, selection)?;
        // A move to another broker and back leaves a leftover beside the live folder.
        let live = Vec::from_iter(
            own.iter()
                .filter(|it| it.leftover().is_none())
                .map(|it| it.name()),
        );
        own.retain(|it| it.leftover().is_none() || !live.contains(&it.name()));
        own.sort_by_key(|it| it.name().partition);
        if let Some([a, b]) = own.array_windows().find(|[a, b]| a.name() == b.name()) {
            let (a, b) = (a.path().display(), b.path().display());
            bail!("{a} and {b} are the same partition; compare them, and name one folder as DIR");
        }
        let (topic, id) = (&own[0].name().topic, own[0].topic_id());
        let more = others
            .map_or(&[][..], Source::replicas)
            .iter()
            .map(|it| &**it);
        let more = more.filter(|it| {
            it.name().topic == *topic && selection.matches(it.name()) && it.topic_id() == id
        });
        let mut partitions = BTreeMap::<_, Vec<&Replica>>::new();
        for replica in own.iter().copied().chain(more) {
            partitions
                .entry(replica.name().partition)
                .or_default()
                .push(replica);
        }
        let job = |(&partition, replicas): (&i32, &Vec<&'a Replica>)| {
            Some(Job {
                name: TopicPartition::new(&self.name, partition),
                topic_id: Some(self.topic_id.clone()),
                is_restored: true,
                ..Job::new(Replica::best_of(replicas)?, replicas.iter().copied())?
            })
        };
        Ok(Plan {
            jobs: partitions.iter().filter_map(job).collect(),
            skipped: Vec::new(),
            others,
        })
    }

    fn choose<'a>(&self, source: &'a Source, selection: &Selection) -> Result<Vec<&'a Replica>> {
        let mut topics = BTreeMap::<_, Vec<&Replica>>::new();
        let is_wanted = |replica: &&Replica| {
            let id = replica.topic_id();
            let is_named = self.old_topic_id.is_none() || self.old_topic_id == id;
            is_named
                && id.as_ref() != Some(&self.topic_id)
                && replica.name().topic != METADATA_TOPIC
        };
        let selected = source
            .select_replicas(selection)?
            .into_iter()
            .map(|replica| &**replica);
        let (gone, others): (Vec<_>, Vec<_>) = selected.filter(is_wanted).partition(|replica| {
            matches!(
                replica.leftover(),
                Some(LeftoverReason::DeletedPartition | LeftoverReason::StrayReplica)
            )
        });
        // A live topic beside a deleted one of another id was created after it.
        let gone_ids = Vec::from_iter(gone.iter().filter_map(|replica| replica.topic_id()));
        let is_meant = |live: &Replica| {
            gone.is_empty() || live.topic_id().is_some_and(|id| gone_ids.contains(&id))
        };
        let live = others
            .into_iter()
            .filter(|replica| replica.leftover().is_none() && is_meant(replica));
        for replica in gone.iter().copied().chain(live) {
            // The id comes first: names are cut shorter for partitions with more digits.
            let id = replica.topic_id();
            let name = id.is_none().then(|| replica.name().topic.clone());
            topics.entry((id, name)).or_default().push(replica);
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
                "choose one topic with -t or --old-topic-id: {}",
                topics.join(", ")
            );
        }
        topics
            .into_values()
            .next()
            .context("no folder of another topic matches; `ls` lists the topics and the leftovers")
    }
}
