//! Whether keys are in the partitions that the clients' default partitioners would choose.
//!
//! Where some producers use Java's and others librdkafka's, one key lands in two partitions, which
//! breaks its order and its compaction.

use std::fmt;

use serde::Serialize;

use crate::audit::key::ReportedKey;
use crate::source::{Partition, Source};
use crate::util::text::{count, number};

/// The seed of Kafka's `Utils.murmur2`.
const MURMUR2_SEED: u32 = 0x9747_b28c;
const MOST_EXAMPLES: usize = 3;

#[derive(Clone, Copy)]
pub(super) struct PartitionCount {
    pub partitions: u32,
    /// Nothing gives the number, so it is taken from the highest partition that is here.
    pub is_assumed: bool,
}

impl PartitionCount {
    /// `None` where there is nothing to check: for a single partition, and for Kafka's own topics,
    /// which are not partitioned by the key's bytes.
    pub fn of(source: &Source, partition: &Partition, given: Option<u32>) -> Option<Self> {
        let name = Some(partition.name()).filter(|name| !name.is_internal())?;
        let known = given.or_else(|| {
            let cluster = source.cluster();
            let count = partition.replica().settings(cluster).partition_count()?;
            cluster.image().filter(|image| !image.has_gaps)?;
            u32::try_from(count.value).ok()
        });
        let highest = source.topic(&name.topic).last()?.name().partition;
        let seen = highest.unsigned_abs() + 1;
        let known = known.filter(|&count| count >= seen || given.is_some());
        let count = Self {
            partitions: known.unwrap_or(seen),
            is_assumed: known.is_none(),
        };
        (count.partitions > 1).then_some(count)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Partitioner {
    /// Every key is where the Java client puts it.
    Murmur2,
    /// Every key is where librdkafka puts it.
    Crc32,
    /// Too few keys are here to tell the two apart.
    Either,
    /// Each key is where one of the two puts it, but not all where the same one does.
    Mixed,
    /// Some keys are where neither puts them.
    Other,
}

#[derive(Debug, Serialize)]
pub struct Placement {
    pub partitioner: Partitioner,
    pub partition_count: u32,
    pub keyed_records: u64,
    /// The records that are not in the partition which murmur2, CRC32 or either would choose.
    pub not_murmur2: u64,
    pub not_crc32: u64,
    pub neither: u64,
    /// The first misplaced records.
    pub examples: Vec<Misplaced>,
}

impl Placement {
    /// Whether no one default partitioner accounts for all keys.
    pub fn is_uneven(&self) -> bool {
        matches!(self.partitioner, Partitioner::Mixed | Partitioner::Other)
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const JAVA: &str = "the Java client's murmur2";
        const LIBRDKAFKA: &str = "librdkafka's CRC32";
        let all = count(self.keyed_records, "keyed record");
        match self.partitioner {
            Partitioner::Murmur2 => write!(f, "every key is where {JAVA} puts it"),
            Partitioner::Crc32 => write!(f, "every key is where {LIBRDKAFKA} puts it"),
            Partitioner::Either => write!(f, "every key is where both murmur2 and CRC32 put it"),
            Partitioner::Mixed => write!(
                f,
                "two partitioners seem to be in use: of {all}, {} fit only {JAVA} and {} only {LIBRDKAFKA}",
                number(self.not_crc32),
                number(self.not_murmur2)
            ),
            Partitioner::Other => {
                let neither = number(self.neither);
                write!(f, "{neither} of {all} fit neither murmur2 nor CRC32")
            }
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Misplaced {
    #[serde(flatten)]
    pub key: ReportedKey,
    pub partition: i32,
    pub offset: i64,
    pub murmur2_partition: u32,
    pub crc32_partition: u32,
}

/// Records of one sort: how many, and for the first few, `S` and the partitions that murmur2 and CRC32 choose.
struct Sort<S> {
    records: u64,
    examples: Vec<(S, [u32; 2])>,
}

/// `S` says where a record is.
pub(super) struct PlacementCounter<S> {
    both: u64,
    only_murmur2: Sort<S>,
    only_crc32: Sort<S>,
    neither: Sort<S>,
    /// Making one looks up the processor's features, which takes longer than hashing a key.
    fresh_crc32: crc32fast::Hasher,
}

impl<S> Default for PlacementCounter<S> {
    fn default() -> Self {
        let none = || Sort {
            records: 0,
            examples: Vec::new(),
        };
        Self {
            both: 0,
            only_murmur2: none(),
            only_crc32: none(),
            neither: none(),
            fresh_crc32: crc32fast::Hasher::new(),
        }
    }
}

impl<S: Copy> PlacementCounter<S> {
    #[inline]
    pub fn check(&mut self, key: &[u8], partition: i32, partitions: u32, spot: S) {
        let mut crc32 = self.fresh_crc32.clone();
        crc32.update(key);
        let murmur2 = murmur2::murmur2(key, MURMUR2_SEED) & 0x7fff_ffff;
        let chosen = [murmur2 % partitions, crc32.finalize() % partitions];
        let [fits_murmur2, fits_crc32] = chosen.map(|it| it == partition.unsigned_abs());
        // librdkafka sends an empty key to any partition.
        let sort = match (fits_murmur2, fits_crc32 || key.is_empty()) {
            (true, true) => return self.both += 1,
            (true, false) => &mut self.only_murmur2,
            (false, true) => &mut self.only_crc32,
            (false, false) => &mut self.neither,
        };
        sort.records += 1;
        if sort.examples.len() < MOST_EXAMPLES {
            sort.examples.push((spot, chosen));
        }
    }

    pub fn merge<T: Copy>(&mut self, other: &PlacementCounter<T>, locate: impl Fn(T) -> S) {
        self.both += other.both;
        for (ours, theirs) in [
            (&mut self.only_murmur2, &other.only_murmur2),
            (&mut self.only_crc32, &other.only_crc32),
            (&mut self.neither, &other.neither),
        ] {
            ours.records += theirs.records;
            let examples = theirs
                .examples
                .iter()
                .take(MOST_EXAMPLES - ours.examples.len());
            ours.examples
                .extend(examples.map(|&(spot, chosen)| (locate(spot), chosen)));
        }
    }

    /// `None` if no record has a key. `describe` makes an example of a spot, if examples are wanted.
    pub fn finish(
        &self,
        count: PartitionCount,
        describe: impl Fn(S, [u32; 2]) -> Option<Misplaced>,
    ) -> Option<Placement> {
        let (murmur2, crc32, neither) = (&self.only_murmur2, &self.only_crc32, &self.neither);
        let (partitioner, examples) = match (murmur2.records, crc32.records, neither.records) {
            (.., 1..) => (Partitioner::Other, &neither.examples[..]),
            (0, 0, _) => (Partitioner::Either, &[][..]),
            (_, 0, _) => (Partitioner::Murmur2, &[][..]),
            (0, ..) => (Partitioner::Crc32, &[][..]),
            // The odd ones out are the fewer.
            (a, b, _) if a < b => (Partitioner::Mixed, &murmur2.examples[..]),
            _ => (Partitioner::Mixed, &crc32.examples[..]),
        };
        let keyed_records = self.both + murmur2.records + crc32.records + neither.records;
        let examples = examples
            .iter()
            .filter_map(|&(spot, chosen)| describe(spot, chosen));
        (keyed_records > 0).then(|| Placement {
            partitioner,
            partition_count: count.partitions,
            keyed_records,
            not_murmur2: crc32.records + neither.records,
            not_crc32: murmur2.records + neither.records,
            neither: neither.records,
            examples: examples.collect(),
        })
    }
}
