//! The figures of a partition and of a topic, as a report shows them.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Options;
use super::placement::{Misplaced, PartitionCount, Placement};
use super::sample::{Counts, Spot};
use super::totals::{EXACT_SIZES, Totals};
use super::volume::Volume;
use crate::audit::key::ReportedKey;
use crate::log::TopicPartition;
use crate::util::text;

#[derive(Serialize)]
pub struct PartitionStats {
    pub topic: String,
    pub partition: i32,
    /// Its stored bytes, over the mean of its topic's partitions that were read.
    pub skew: Option<f64>,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Serialize)]
pub struct TopicStats {
    pub topic: String,
    /// Those that were read.
    pub partition_count: usize,
    /// The largest of its partitions' skews.
    pub skew: Option<f64>,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Serialize)]
pub struct Figures {
    #[serde(flatten)]
    pub counts: Counts,
    /// Of the `.log` files, with markers and all else that is no visible record.
    pub size_bytes: u64,
    pub compression_ratio: Option<f64>,
    /// The stored bytes in each codec.
    pub codecs: BTreeMap<&'static str, u64>,
    pub record_size: Option<RecordSize>,
    /// `None` if there were too many to count.
    pub distinct_keys: Option<usize>,
    /// `None` for a topic with one partition or no keys, and for Kafka's own.
    pub placement: Option<Placement>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume: Option<Volume>,
    pub top_keys: Vec<KeyRow>,
    pub top_producers: Vec<ProducerRow>,
    /// The figures that are not exact.
    pub estimated: Vec<Estimate>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Estimate {
    /// And with them the uncompressed bytes, the codecs, the ratio and the skew.
    StoredBytes,
    /// Its percentiles, by a thousandth at most.
    RecordSize,
    TopKeys,
    TopProducers,
    /// The number of partitions is a guess.
    Placement,
}

impl Estimate {
    pub const ALL: [Self; 5] = [
        Self::StoredBytes,
        Self::RecordSize,
        Self::TopKeys,
        Self::TopProducers,
        Self::Placement,
    ];

    pub fn reason(self) -> &'static str {
        match self {
            Self::StoredBytes => {
                "Some batches count only in part, so their bytes are shared out by records."
            }
            Self::RecordSize => "Percentiles above 2 KiB are right to a thousandth.",
            Self::TopKeys => {
                "There were too many keys to count each, so their sums are the least that they can be."
            }
            Self::TopProducers => {
                "There were too many producers to count each, so their sums are the least that they can be."
            }
            Self::Placement => {
                "The number of partitions is guessed from those that are here; `stats --partition-count` gives it."
            }
        }
    }
}

/// Of a key, a value and the headers together.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct RecordSize {
    pub p50: u64,
    pub p90: u64,
    pub p99: u64,
    pub max: u64,
}

impl RecordSize {
    /// A percentile for people, after a `~` unless it is exact.
    pub fn show(bytes: u64) -> String {
        let mark = if bytes < EXACT_SIZES { "" } else { "~" };
        format!("{mark}{}", text::size(bytes))
    }
}

#[derive(Serialize)]
pub struct KeyRow {
    #[serde(flatten)]
    pub key: ReportedKey,
    /// Of keys and values. In an estimate, this and `records` are the least that they can be.
    pub bytes: u64,
    pub bytes_at_most: u64,
    pub records: u64,
    /// Where one of its records is.
    pub partition: i32,
    pub offset: i64,
}

#[derive(Serialize)]
pub struct ProducerRow {
    /// `None` stands for all producers that are not idempotent, which cannot be told apart.
    pub producer_id: Option<i64>,
    pub transactional_id: Option<String>,
    /// As in [`KeyRow`].
    pub bytes: u64,
    pub bytes_at_most: u64,
    pub records: u64,
}

impl ProducerRow {
    pub fn name(&self) -> String {
        match (self.producer_id, &self.transactional_id) {
            (None, _) => "(not idempotent)".to_owned(),
            (Some(id), None) => id.to_string(),
            (Some(id), Some(name)) => format!("{id} ({name})"),
        }
    }
}

/// Finds the names for what the totals know only by number.
pub(super) struct Names<'a> {
    pub options: &'a Options,
    pub key_at: &'a dyn Fn(Spot) -> ReportedKey,
    pub partition_of: &'a dyn Fn(Spot) -> i32,
    pub transactional_id: &'a dyn Fn(i64) -> Option<String>,
}

impl PartitionStats {
    pub(super) fn new(
        name: &TopicPartition,
        totals: &Totals,
        count: Option<PartitionCount>,
        names: &Names<'_>,
    ) -> Self {
        Self {
            topic: name.topic.clone(),
            partition: name.partition,
            skew: None,
            figures: Figures::new(totals, count, names, names.options.with_partition_detail),
        }
    }
}

impl TopicStats {
    /// Also gives each of the topic's `partitions` its skew.
    pub(super) fn new(
        partitions: &mut [PartitionStats],
        totals: &Totals,
        count: Option<PartitionCount>,
        names: &Names<'_>,
    ) -> Self {
        let partition_count = partitions.len();
        for row in &mut *partitions {
            let scaled = row.figures.counts.stored_bytes * partition_count as u64;
            row.skew = ratio(scaled, totals.counts.stored_bytes);
        }
        Self {
            topic: partitions[0].topic.clone(),
            partition_count,
            skew: partitions
                .iter()
                .filter_map(|row| row.skew)
                .reduce(f64::max),
            figures: Figures::new(totals, count, names, true),
        }
    }
}

impl Figures {
    fn new(
        totals: &Totals,
        count: Option<PartitionCount>,
        names: &Names<'_>,
        with_detail: bool,
    ) -> Self {
        let (counts, sizes) = (totals.counts, &totals.sizes);
        let percentile = |quantile| sizes.value_at_quantile(quantile).min(totals.largest);
        let record_size = (counts.records > 0).then(|| RecordSize {
            p50: percentile(0.5),
            p90: percentile(0.9),
            p99: percentile(0.99),
            max: totals.largest,
        });
        let with_keys = names.options.with_keys;
        let example = |spot: Spot, [murmur2_partition, crc32_partition]: [u32; 2]| {
            (with_detail && with_keys).then(|| Misplaced {
                key: (names.key_at)(spot),
                partition: (names.partition_of)(spot),
                offset: spot.offset,
                murmur2_partition,
                crc32_partition,
            })
        };
        let placement = count.and_then(|count| totals.placement.finish(count, example));
        let is_rounded = |size: RecordSize| size.p99 >= EXACT_SIZES;
        let is_guess = placement.is_some() && count.is_some_and(|count| count.is_assumed);
        let estimated = [
            (Estimate::StoredBytes, totals.has_partial_batches),
            (Estimate::RecordSize, record_size.is_some_and(is_rounded)),
            (Estimate::TopKeys, totals.keys.distinct().is_none()),
            (
                Estimate::TopProducers,
                totals.producers.distinct().is_none(),
            ),
            (Estimate::Placement, is_guess),
        ];
        let estimated = estimated
            .into_iter()
            .filter_map(|(it, is_so)| is_so.then_some(it));
        let top = if with_detail { names.options.top } else { 0 };
        Self {
            counts,
            size_bytes: totals.size_bytes,
            compression_ratio: ratio(counts.uncompressed_bytes, counts.stored_bytes),
            codecs: totals.codecs.clone(),
            record_size,
            distinct_keys: totals.keys.distinct().filter(|_| with_keys),
            placement,
            volume: with_detail.then(|| totals.volume.clone().finish()),
            top_keys: top_keys(totals, top, names),
            top_producers: top_producers(totals, top, names),
            estimated: estimated.collect(),
        }
    }

    /// `~` if this figure is an estimate, to go before it.
    pub fn mark(&self, figure: Estimate) -> &'static str {
        if self.estimated.contains(&figure) {
            "~"
        } else {
            ""
        }
    }
}

fn top_keys(totals: &Totals, count: usize, names: &Names<'_>) -> Vec<KeyRow> {
    let rows = totals.keys.top(count).into_iter().map(|entry| KeyRow {
        key: (names.key_at)(entry.item),
        bytes: entry.bytes,
        bytes_at_most: entry.most_bytes(),
        records: entry.records,
        partition: (names.partition_of)(entry.item),
        offset: entry.item.offset,
    });
    rows.collect()
}

fn top_producers(totals: &Totals, count: usize, names: &Names<'_>) -> Vec<ProducerRow> {
    let rows = totals.producers.top(count).into_iter().map(|entry| {
        let id = Some(entry.item.id).filter(|&id| id >= 0);
        let transactional = id.filter(|_| entry.item.is_transactional);
        ProducerRow {
            producer_id: id,
            transactional_id: transactional.and_then(names.transactional_id),
            bytes: entry.bytes,
            bytes_at_most: entry.most_bytes(),
            records: entry.records,
        }
    });
    rows.collect()
}

/// To two decimal places.
fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| (100.0 * part as f64 / whole as f64).round() / 100.0)
}
