//! The running totals of one partition or one topic.

use std::collections::BTreeMap;

use hdrhistogram::Histogram;

use super::heaviest::Heaviest;
use super::placement::PlacementCounter;
use super::sample::{BatchSample, Counts, Samples, Spot};
use super::volume::VolumeCounter;
use crate::util::key_table::Hash;

/// At about 64 bytes each, for a partition and again for its topic.
const MOST_KEYS: usize = 1_200_000;
const MOST_PRODUCERS: usize = 100_000;
const SIGNIFICANT_DIGITS: u8 = 3;
/// With that many digits, the histogram has a slot for each size below this.
pub(super) const EXACT_SIZES: u64 = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Producer {
    /// -1 stands for all producers that are not idempotent.
    pub id: i64,
    pub is_transactional: bool,
}

pub(super) struct Totals {
    pub counts: Counts,
    pub size_bytes: u64,
    /// Whether a batch was counted in part, and its bytes were shared out by records.
    pub has_partial_batches: bool,
    /// The stored bytes in each codec.
    pub codecs: BTreeMap<&'static str, u64>,
    pub sizes: Histogram<u64>,
    pub largest: u64,
    pub volume: VolumeCounter,
    pub keys: Heaviest<Spot>,
    pub producers: Heaviest<Producer>,
    pub placement: PlacementCounter<Spot>,
}

impl Default for Totals {
    fn default() -> Self {
        Self {
            counts: Counts::default(),
            size_bytes: 0,
            has_partial_batches: false,
            codecs: BTreeMap::new(),
            sizes: Histogram::new(SIGNIFICANT_DIGITS).expect("up to 5 digits are allowed"),
            largest: 0,
            volume: VolumeCounter::default(),
            keys: Heaviest::new(MOST_KEYS),
            producers: Heaviest::new(MOST_PRODUCERS),
            placement: PlacementCounter::default(),
        }
    }
}

impl Totals {
    pub fn add(&mut self, samples: &Samples, target: usize) {
        let spot = |offset| Spot { target, offset };
        samples.batches.iter().for_each(|it| self.add_batch(it));
        self.placement.merge(&samples.placement, spot);
        for record in &samples.records {
            let size = u64::from(record.size);
            self.sizes.record(size).expect("the histogram grows to fit");
            self.largest = self.largest.max(size);
            self.volume.add(record.timestamp, size);
        }
        // In a loop of its own, the processor can wait for several of the table's cache misses at once.
        for record in &samples.records {
            if let Some(hash) = record.key_hash {
                let bytes = record.key_and_value_bytes.into();
                self.keys.add(hash, bytes, 1, spot(record.offset));
            }
        }
    }

    fn add_batch(&mut self, BatchSample { header, counts, .. }: &BatchSample) {
        let (mut counts, all) = (*counts, header.data_records());
        if counts.records < all {
            self.has_partial_batches = true;
            counts.stored_bytes = counts.stored_bytes * counts.records / all;
            counts.uncompressed_bytes = counts.uncompressed_bytes * counts.records / all;
        }
        self.counts.add(&counts);
        if let Ok(codec) = header.codec() {
            *self.codecs.entry(codec.name()).or_default() += counts.stored_bytes;
        }
        let producer = Producer {
            id: header.producer_id.max(-1),
            is_transactional: header.is_transactional(),
        };
        let hash = Hash::of(&producer.id.to_be_bytes()).words()[0];
        let bytes = counts.key_bytes + counts.value_bytes;
        self.producers.add(hash, bytes, counts.records, producer);
    }

    pub fn merge(&mut self, other: Self) {
        self.counts.add(&other.counts);
        self.size_bytes += other.size_bytes;
        self.has_partial_batches |= other.has_partial_batches;
        for (codec, bytes) in other.codecs {
            *self.codecs.entry(codec).or_default() += bytes;
        }
        self.sizes
            .add(other.sizes)
            .expect("the histogram grows to fit");
        self.largest = self.largest.max(other.largest);
        self.volume.merge(&other.volume);
        self.keys.merge(other.keys);
        self.producers.merge(other.producers);
        self.placement.merge(&other.placement, |spot| spot);
    }
}
