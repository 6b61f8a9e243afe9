//! `stats`: who and what fills the log. One pass over the visible records, in bounded memory.

mod heaviest;
mod placement;
mod ranking;
mod rows;
mod sample;
mod totals;
mod volume;

use std::cell::LazyCell;
use std::collections::HashMap;
use std::convert::Infallible;

use indicatif::ProgressBar;
use serde::Serialize;

pub use placement::{Partitioner, Placement};
pub use rows::{Estimate, Figures, KeyRow, PartitionStats, ProducerRow, RecordSize, TopicStats};
pub use volume::{Period, Volume};

use super::key::ReportedKey;
use super::txns::TransactionalIds;
use crate::log::Log;
use crate::query::render::Row;
use crate::query::{Delivery, Query, Tally, Target};
use crate::source::{Partition, Source};
use placement::PartitionCount;
use rows::Names;
use sample::{Samples, Spot};
use totals::Totals;
use volume::VolumeCounter;

pub struct Options {
    /// How many keys and producers to list.
    pub top: usize,
    /// Without this no key is read into the result, so no list has any.
    pub with_keys: bool,
    /// Whether each partition has lists and a volume of its own.
    pub with_partition_detail: bool,
    /// Each topic's number of partitions, in place of the metadata log's.
    pub partition_count: Option<u32>,
}

#[derive(Serialize)]
pub struct Stats {
    pub records: u64,
    pub stored_bytes: u64,
    /// Of all topics together. Kafka's own count only if there are no others.
    pub volume: Volume,
    pub topics: Vec<TopicStats>,
    pub partitions: Vec<PartitionStats>,
    #[serde(skip)]
    pub tally: Tally,
}

impl Stats {
    /// Counts the records that `query` gives of `partitions`, which are in order. Gaps are reported
    /// to the source's diagnostics.
    pub fn of(
        source: &Source,
        partitions: &[&Partition],
        query: &Query,
        options: &Options,
        progress: &ProgressBar,
    ) -> Self {
        let readable = partitions.iter().filter_map(|&it| Some((it, &**it.log()?)));
        let (partitions, logs): (Vec<&Partition>, Vec<&Log>) = readable.unzip();
        progress.set_length(logs.iter().map(|log| log.size()).sum());
        let topics = partitions.chunk_by(|a, b| a.name().topic == b.name().topic);
        let counts: HashMap<_, _> = topics
            .filter_map(|topic| {
                let count = PartitionCount::of(source, topic[0], options.partition_count)?;
                Some((topic[0].name().topic.as_str(), count))
            })
            .collect();
        let transactional_ids = LazyCell::new(|| TransactionalIds::load(source));
        let key_at = |spot: Spot| {
            let (topic, log) = (&partitions[spot.target].name().topic, logs[spot.target]);
            ReportedKey::at(topic, &[log], spot.offset)
        };
        let names = Names {
            options,
            key_at: &key_at,
            partition_of: &|spot| partitions[spot.target].name().partition,
            transactional_id: &|producer_id| transactional_ids.get(producer_id).map(str::to_owned),
        };
        let has_user_topics = partitions.iter().any(|it| !it.name().is_internal());

        let (mut topic_rows, mut partition_rows) = (Vec::new(), Vec::new());
        let (mut in_partition, mut in_topic) = (Totals::default(), Totals::default());
        let (mut volume, mut tally, mut first_of_topic) =
            (VolumeCounter::default(), Tally::default(), 0);
        let targets = Vec::from_iter(partitions.iter().map(|&it| Target::Live(it)));
        let visit = |samples: &mut Samples, row: &Row<'_>| {
            samples.add(row, options.with_keys, |topic| {
                Some(counts.get(topic)?.partitions)
            });
        };
        let Ok(()) = query.run(
            &targets,
            source.diagnostics(),
            &mut tally,
            visit,
            |delivery| {
                let target = partition_rows.len();
                if let Delivery::Records { output, bytes } = delivery {
                    in_partition.add(output, target);
                    progress.inc(bytes);
                    return Ok::<_, Infallible>(());
                }
                let name = partitions[target].name();
                let count = counts.get(name.topic.as_str()).copied();
                in_partition.size_bytes = logs[target].size();
                partition_rows.push(PartitionStats::new(name, &in_partition, count, &names));
                if !(has_user_topics && name.is_internal()) {
                    volume.merge(&in_partition.volume);
                }
                in_topic.merge(std::mem::take(&mut in_partition));
                let next = partitions.get(target + 1);
                if next.is_none_or(|next| next.name().topic != name.topic) {
                    let rows = &mut partition_rows[first_of_topic..];
                    topic_rows.push(TopicStats::new(rows, &in_topic, count, &names));
                    (in_topic, first_of_topic) = (Totals::default(), target + 1);
                }
                Ok(())
            },
        );
        let counts = topic_rows.iter().map(|topic| &topic.figures.counts);
        Self {
            records: counts.clone().map(|counts| counts.records).sum(),
            stored_bytes: counts.map(|counts| counts.stored_bytes).sum(),
            volume: volume.finish(),
            topics: topic_rows,
            partitions: partition_rows,
            tally,
        }
    }
}
