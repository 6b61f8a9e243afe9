//! Counts one log's records by key, in a single pass if its keys fit in memory.

use std::cmp::Reverse;
use std::ops::Range;

use serde::Serialize;

use super::problem::{Problem, Problems};
use crate::audit::cleaner_plan::CleanerPlan;
use crate::audit::disk::PartitionCopy;
use crate::audit::key::ReportedKey;
use crate::audit::scan::{extract, keep_gaps};
use crate::audit::smallest::Smallest;
use crate::log::{Batch, Fate, Gap};
use crate::segment::Record;
use crate::util::key_table::{Hash, Share, Work};

const MOST_REWRITTEN: usize = 5;
/// About what a record takes besides its key, value and headers.
const RECORD_OVERHEAD: usize = 8;

/// Counts of the data records from the log start offset on.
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

/// The tombstones with a delete horizon: the time from which the cleaner may remove them.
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

/// The census, with the problems and the unexplained gaps met while taking it.
#[derive(Clone, Default)]
pub(super) struct KeyCount {
    pub census: Census,
    pub problems: Problems,
    pub gaps: Vec<Gap>,
    most_rewritten: Smallest<(u32, i64), MOST_REWRITTEN>,
}

/// A key's newest committed record so far.
#[derive(Default)]
struct KeyVersions {
    offset: i64,
    versions: u32,
    /// Its share of its batch's bytes, or 0 if it is counted as reclaimable already.
    size: u32,
}

/// What the census needs of a record. Workers make these, so hashing runs in parallel.
struct CountedRecord {
    key: Option<Hash>,
    offset: i64,
    size: u32,
    fate: Option<Fate>,
    is_tombstone: bool,
    /// The batch's delete horizon, if the record is a tombstone.
    horizon: Option<i64>,
}

/// Appends the batch's data records whose keys are in `share`.
fn reduce(batch: &Batch<'_>, share: Share, records: &mut Vec<CountedRecord>) {
    if batch.header.is_control() {
        return;
    }
    let weight = |record: &Record<'_>| {
        let length = |field: Option<&[u8]>| field.map_or(0, <[u8]>::len);
        RECORD_OVERHEAD
            + length(record.key)
            + length(record.value)
            + record.headers.as_bytes().len()
    };
    let total: usize = batch.records.iter().map(|record| weight(&record)).sum();
    let scale = batch.header.size as f64 / total as f64;
    let (fate, horizon) = (batch.fate(), batch.header.delete_horizon());
    for record in batch.records.iter() {
        let (key, is_tombstone) = (record.key.map(Hash::of), record.value.is_none());
        if share.covers(key) {
            records.push(CountedRecord {
                key,
                offset: record.offset,
                size: ((weight(&record) as f64 * scale + 0.5) as u32).max(1),
                fate,
                is_tombstone,
                horizon: horizon.filter(|_| is_tombstone),
            });
        }
    }
}

impl KeyCount {
    pub fn take(copy: &PartitionCopy<'_>, plan: &CleanerPlan, work: &Work) -> Self {
        let (dirty, now) = (plan.dirty_offsets(), plan.as_of.unwrap_or(i64::MIN));
        let scan = copy.log.scan(copy.log.expected_start_offset()..i64::MAX);
        let mut count = work.in_passes(Self::default(), |table, count| {
            let share = table.share();
            let reduce = |batch: &Batch<'_>, records: &mut _| reduce(batch, share, records);
            extract([(scan.clone(), 0)], &work.progress, reduce, |_, found| {
                let is_counted = |gap: &Gap| !gap.is_explained() && share.covers(None);
                keep_gaps(&mut count.gaps, found.gaps.drain(..).filter(is_counted));
                for record in &found.records {
                    let newest = record.key.map(|key| table.state(key)).transpose()?;
                    count.add(record, newest, &dirty, now);
                }
                Ok(())
            })?;
            count.census.keys += table.states().len() as u64;
            for newest in table.states().filter(|newest| newest.versions > 1) {
                let most_first = |&(versions, offset): &(u32, i64)| (Reverse(versions), offset);
                let item = (newest.versions, newest.offset);
                count.most_rewritten.add(item, most_first);
            }
            Ok(())
        });
        for &(versions, newest_offset) in &count.most_rewritten.items {
            count.census.most_rewritten.push(Rewritten {
                key: copy.key_at(&[copy.log], newest_offset),
                versions,
                newest_offset,
            });
        }
        count
    }

    /// The next pass maps the keys in `dirty`, and rewrites the log up to that range's end.
    #[inline]
    fn add(
        &mut self,
        record: &CountedRecord,
        newest: Option<&mut KeyVersions>,
        dirty: &Range<i64>,
        now: i64,
    ) {
        self.census.records += 1;
        if let Some(horizon) = record.horizon {
            self.census.horizons.add(horizon, now);
        }
        let has_expired = record.horizon.is_some_and(|horizon| horizon <= now);
        self.census.tombstones += u64::from(record.is_tombstone);
        let is_discardable = newest.is_none() || record.fate == Some(Fate::Aborted);
        if is_discardable {
            self.census.null_keys += u64::from(newest.is_none());
            self.census.aborted += u64::from(record.fate == Some(Fate::Aborted));
            if record.offset < dirty.start {
                self.problems.add(Problem::Uncleaned, record.offset);
            }
        }
        let is_reclaimed =
            (is_discardable || has_expired) && !dirty.is_empty() && record.offset < dirty.end;
        if is_reclaimed {
            self.reclaim(record.size);
        }
        let (Some(newest), None | Some(Fate::Committed)) = (newest, record.fate) else {
            return;
        };
        if newest.versions > 0 {
            self.census.superseded += 1;
            if record.offset < dirty.start {
                self.problems.add(Problem::DuplicateKey, newest.offset);
            } else if dirty.contains(&record.offset) {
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
}

impl Horizons {
    fn add(&mut self, horizon: i64, now: i64) {
        self.stamped += 1;
        self.expired += u64::from(horizon <= now);
        self.earliest = Some(self.earliest.unwrap_or(horizon).min(horizon));
        self.latest = self.latest.max(Some(horizon));
    }
}
