//! A run's likely topic. A batch does not name its topic, so this is evidence and never proof.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::runs::Run;
use crate::log::checkpoint::OffsetCheckpoint;
use crate::payload::internal::{self, Coordinator};
use crate::segment::{BatchDecoder, Header, Record};

/// Far above the checkpoint of a broker with 100,000 partitions.
const LARGEST_CHECKPOINT: usize = 32 << 20;
const MOST_PARTITIONS: usize = 200_000;
/// How many of a run's first batches are decoded.
const BATCHES_SAMPLED: usize = 8;

#[derive(Clone, Serialize)]
pub struct LikelyTopic {
    pub name: String,
    /// `None` if only the topic is known.
    pub partition: Option<i32>,
    evidence: Evidence,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Evidence {
    /// The records have the layouts of one of Kafka's own topics.
    Records,
    /// An offset checkpoint on the same disk gives the run's end for this topic alone.
    Checkpoint,
}

/// The internal topic whose layouts fit every record of the first of `batches`, if just one does.
pub(super) fn by_records(mut batches: &[u8], decoder: &mut BatchDecoder) -> Option<LikelyTopic> {
    let mut topics = vec![
        internal::METADATA_TOPICS[0],
        internal::CONSUMER_OFFSETS,
        internal::TRANSACTION_STATE,
        internal::REMOTE_LOG_METADATA,
    ];
    let mut has_values = false;
    for _ in 0..BATCHES_SAMPLED {
        let Ok(header) = Header::parse(batches) else {
            break;
        };
        let batch;
        (batch, batches) = batches.split_at(header.size);
        if !header.is_control() {
            for record in decoder.decode(&header, batch).ok()?.iter() {
                topics.retain(|topic| fits(topic, &record));
                has_values |= record.value.is_some();
            }
        }
        topics.first()?;
    }
    (has_values && topics.len() == 1).then(|| LikelyTopic {
        name: topics[0].to_owned(),
        partition: None,
        evidence: Evidence::Records,
    })
}

fn fits(topic: &str, record: &Record<'_>) -> bool {
    let (key, value) = (record.key.unwrap_or_default(), record.value);
    match topic {
        internal::CONSUMER_OFFSETS => Coordinator::Group.record(key, value).is_ok(),
        internal::TRANSACTION_STATE => Coordinator::Transaction.record(key, value).is_ok(),
        internal::REMOTE_LOG_METADATA => value.is_none_or(|it| internal::remote_log(it).is_ok()),
        _ => key.is_empty() && value.is_some_and(|it| internal::metadata(it).is_ok()),
    }
}

/// The highest offset that any checkpoint gives for each partition, which is about where it ends.
#[derive(Default)]
pub(super) struct Checkpointed(BTreeMap<(String, i32), i64>);

impl Checkpointed {
    /// Reads the checkpoints that start at `positions`, which rise.
    pub fn read(&mut self, bytes: &[u8], positions: &[usize]) {
        let nexts = positions.iter().skip(1).copied().chain([bytes.len()]);
        for (&start, next) in positions.iter().zip(nexts) {
            let room = bytes.get(start..next.min(start + LARGEST_CHECKPOINT));
            let text = room.and_then(|room| room.split(|&byte| byte == 0).next());
            let Some(Ok(checkpoint)) = text.map(OffsetCheckpoint::parse) else {
                continue;
            };
            for (topic, offsets) in checkpoint.0 {
                for (partition, offset) in offsets {
                    if self.0.len() < MOST_PARTITIONS {
                        let highest = self.0.entry((topic.clone(), partition)).or_default();
                        *highest = offset.max(*highest);
                    }
                }
            }
        }
    }

    /// The likely topic of a run, by the offset at which it ends. There is none where two topics
    /// end, where more runs end than partitions, or where another run may go on.
    pub fn topics_by_end(self, runs: &[Run<'_>]) -> HashMap<i64, LikelyTopic> {
        let mut ends = HashMap::<i64, (usize, Vec<(String, i32)>)>::new();
        for run in runs {
            ends.entry(run.last().offsets.end).or_default().0 += 1;
        }
        for run in runs {
            ends.remove(&run.pieces[0].offsets.start);
        }
        for (partition, end) in self.0 {
            ends.entry(end).and_modify(|it| it.1.push(partition));
        }
        let topics = ends.into_iter().filter_map(|(end, (runs, partitions))| {
            let (first, last) = (partitions.first()?, partitions.last()?);
            let topic = LikelyTopic {
                name: first.0.clone(),
                partition: (first == last).then_some(first.1),
                evidence: Evidence::Checkpoint,
            };
            (first.0 == last.0 && runs <= partitions.len()).then_some((end, topic))
        });
        topics.collect()
    }
}
