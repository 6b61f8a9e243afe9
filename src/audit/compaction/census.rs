//! Counts one log's records by key, in a single pass if its keys fit in memory.

use std::cmp::Reverse;
use std::ops::Range;

use serde::Serialize;

use super::problem::{Problem, Problems};
use crate::audit::cleaner_plan::CleanerPlan;
use crate::audit::disk::PartitionCopy;
use crate::audit::key::ReportedKey;
use crate::audit::smallest::Smallest;
use crate::log::{Batch, Damage, Depth, Event, Fate, Output, scan_all};
use crate::segment::Record;
use crate::util::key_table::{Full, Hash, KeyTable, Share, Work};

const MOST_REWRITTEN: usize = 5;
/// About what a record takes besides its key, value and headers.
const RECORD_OVERHEAD: usize = 8;

/// Of the visible records.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Census {
    pub records: u64,
    pub keys: u64,
    /// Records with a null value.
    pub tombstones: u64,
    /// Committed records whose key has a later committed record.
    pub superseded: u64,
    pub aborted: u64,
    pub null_keys: u64,
    pub horizons: Horizons,
    /// What the next pass would remove. A batch's bytes are shared out by its records' sizes.
    pub reclaimable_records: u64,
    pub reclaimable_bytes: u64,
    pub most_rewritten: Vec<Rewritten>,
}

/// The tombstones that the cleaner has stamped with a time from which it may remove them.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Horizons {
    pub stamped: u64,
    pub expired: u64,
    pub earliest: Option<i64>,
    pub latest: Option<i64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Rewritten {
    #[serde(flatten)]
    pub key: ReportedKey,
    pub versions: u32,
    pub newest_offset: i64,
}

/// All that the count finds.
#[derive(Clone, Default)]
pub(super) struct KeyCount {
    pub census: Census,
    pub problems: Problems,
    pub damage: Vec<Damage>,
    most_rewritten: Smallest<(u32, i64), MOST_REWRITTEN>,
}

/// A key's newest committed record so far.
#[derive(Default)]
struct KeyVersions {
    offset: i64,
    versions: u32,
    /// 0 once it is counted as reclaimable.
    size: u32,
}

/// A record, as a worker hands it over.
struct CountedRecord {
    key: Option<Hash>,
    offset: i64,
    size: u32,
    is_tombstone: bool,
}

/// A batch, whose records are the next `records` of its chunk.
struct CountedBatch {
    records: usize,
    fate: Option<Fate>,
    horizon: Option<i64>,
}

#[derive(Default)]
struct CensusChunk {
    batches: Vec<CountedBatch>,
    records: Vec<CountedRecord>,
    damage: Vec<Damage>,
}

impl Output for CensusChunk {
    fn size(&self) -> usize {
        size_of_val(&self.batches[..])
            + size_of_val(&self.records[..])
            + size_of_val(&self.damage[..])
    }

    fn reset(&mut self) {
        self.batches.clear();
        self.records.clear();
        self.damage.clear();
    }
}

impl CensusChunk {
    fn take(share: &Share, chunk: &mut Self, event: Event<'_>) {
        match event {
            Event::Batch(batch) if !batch.header.is_control() => chunk.take_batch(*share, &batch),
            Event::Damage(damage) if !damage.is_harmless() && share.covers(None) => {
                chunk.damage.push(damage)
            }
            _ => {}
        }
    }

    fn take_batch(&mut self, share: Share, batch: &Batch<'_>) {
        let weight = |record: &Record<'_>| {
            let length = |field: Option<&[u8]>| field.map_or(0, <[u8]>::len);
            RECORD_OVERHEAD
                + length(record.key)
                + length(record.value)
                + record.headers.as_bytes().len()
        };
        let scale = batch.header.size as f64
            / batch
                .records
                .iter()
                .map(|record| weight(&record))
                .sum::<usize>() as f64;
        let before = self.records.len();
        let record = batch.records.iter().map(|record| CountedRecord {
            key: record.key.map(Hash::of),
            offset: record.offset,
            size: ((weight(&record) as f64 * scale + 0.5) as u32).max(1),
            is_tombstone: record.value.is_none(),
        });
        self.records
            .extend(record.filter(|record| share.covers(record.key)));
        self.batches.push(CountedBatch {
            records: self.records.len() - before,
            fate: batch.fate(),
            horizon: batch.header.delete_horizon(),
        });
    }
}

/// Where and when the count is taken.
struct NextPass {
    /// The offsets that the next pass maps.
    dirty: Range<i64>,
    now: i64,
}

impl KeyCount {
    pub fn take(copy: &PartitionCopy<'_>, plan: &CleanerPlan, work: &Work) -> Self {
        let pass = NextPass {
            dirty: plan.dirty_offsets(),
            now: plan.as_of.unwrap_or(i64::MIN),
        };
        let scan = copy
            .log
            .scan(copy.log.local_start_offset()..i64::MAX)
            .depth(Depth::RecordsInPlace);
        let mut count = work.in_passes(Self::default(), |table, count| {
            scan_all(
                [(scan.clone(), table.share())],
                CensusChunk::take,
                |_, piece| {
                    work.progress.inc(piece.bytes);
                    count.add_chunk(piece.output, table, &pass)
                },
            )?;
            count.census.keys += table.states().len() as u64;
            for newest in table.states().filter(|newest| newest.versions > 1) {
                let most_first = |&(versions, offset): &(u32, i64)| (Reverse(versions), offset);
                count
                    .most_rewritten
                    .add((newest.versions, newest.offset), most_first);
            }
            Ok(())
        });
        let rewritten = count
            .most_rewritten
            .items
            .iter()
            .map(|&(versions, newest_offset)| Rewritten {
                key: ReportedKey::at(copy.topic(), &[copy.log], newest_offset),
                versions,
                newest_offset,
            });
        count.census.most_rewritten = rewritten.collect();
        count
    }

    fn add_chunk(
        &mut self,
        chunk: &mut CensusChunk,
        table: &mut KeyTable<KeyVersions>,
        pass: &NextPass,
    ) -> Result<(), Full> {
        self.damage.append(&mut chunk.damage);
        self.census.records += chunk.records.len() as u64;
        let mut records = chunk.records.iter();
        for batch in &chunk.batches {
            for record in records.by_ref().take(batch.records) {
                let newest = record.key.map(|key| table.state(key)).transpose()?;
                self.add(record, batch, newest, pass);
            }
        }
        Ok(())
    }

    #[inline]
    fn add(
        &mut self,
        record: &CountedRecord,
        batch: &CountedBatch,
        newest: Option<&mut KeyVersions>,
        pass: &NextPass,
    ) {
        let has_expired = record.is_tombstone && self.add_tombstone(batch.horizon, pass.now);
        let is_discardable = newest.is_none() || batch.fate == Some(Fate::Aborted);
        if is_discardable {
            self.census.null_keys += u64::from(newest.is_none());
            self.census.aborted += u64::from(batch.fate == Some(Fate::Aborted));
            if record.offset < pass.dirty.start {
                self.problems.add(Problem::Uncleaned, record.offset);
            }
        }
        let is_reclaimed = (is_discardable || has_expired)
            && !pass.dirty.is_empty()
            && record.offset < pass.dirty.end;
        if is_reclaimed {
            self.reclaim(record.size);
        }
        let (Some(newest), None | Some(Fate::Committed)) = (newest, batch.fate) else {
            return;
        };
        if newest.versions > 0 {
            self.census.superseded += 1;
            if record.offset < pass.dirty.start {
                self.problems.add(Problem::DuplicateKey, newest.offset);
            } else if pass.dirty.contains(&record.offset) {
                self.reclaim(newest.size);
            }
        }
        *newest = KeyVersions {
            offset: record.offset,
            versions: newest.versions.saturating_add(1),
            size: if is_reclaimed { 0 } else { record.size },
        };
    }

    #[inline]
    fn reclaim(&mut self, size: u32) {
        self.census.reclaimable_records += u64::from(size > 0);
        self.census.reclaimable_bytes += u64::from(size);
    }

    /// Returns whether it has expired.
    fn add_tombstone(&mut self, horizon: Option<i64>, now: i64) -> bool {
        self.census.tombstones += 1;
        let Some(horizon) = horizon else { return false };
        let horizons = &mut self.census.horizons;
        horizons.stamped += 1;
        horizons.expired += u64::from(horizon <= now);
        horizons.earliest = Some(
            horizons
                .earliest
                .map_or(horizon, |earliest| earliest.min(horizon)),
        );
        horizons.latest = horizons.latest.max(Some(horizon));
        horizon <= now
    }
}
