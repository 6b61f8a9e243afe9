//! Counts one log's records by key, in a single pass if its keys fit in memory.

use std::cmp::Reverse;
use std::ops::Range;

use serde::Serialize;

use super::cases::{Key, Least};
use super::disk::Held;
use super::plan::{Plan, Stage};
use super::problem::{Problem, Problems};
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
    pub key: Key,
    pub versions: u32,
    pub newest_offset: i64,
}

/// All that the count finds.
#[derive(Clone, Default)]
pub(super) struct Count {
    pub census: Census,
    pub problems: Problems,
    pub damage: Vec<Damage>,
    most_rewritten: Least<(Reverse<u32>, i64), MOST_REWRITTEN>,
}

/// A key's newest committed record so far.
#[derive(Default)]
struct Newest {
    offset: i64,
    versions: u32,
    /// 0 once it is counted as reclaimable.
    size: u32,
}

/// A record, as a worker hands it over.
struct Seen {
    key: Option<Hash>,
    offset: i64,
    size: u32,
    is_tombstone: bool,
}

/// A batch, whose records are the next `records` of its chunk.
struct Run {
    records: usize,
    fate: Option<Fate>,
    horizon: Option<i64>,
}

#[derive(Default)]
struct Chunk {
    runs: Vec<Run>,
    records: Vec<Seen>,
    damage: Vec<Damage>,
}

impl Output for Chunk {
    fn size(&self) -> usize {
        size_of_val(&self.runs[..]) + size_of_val(&self.records[..]) + size_of_val(&self.damage[..])
    }

    fn reset(&mut self) {
        self.runs.clear();
        self.records.clear();
        self.damage.clear();
    }
}

impl Chunk {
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
        let seen = batch.records.iter().map(|record| Seen {
            key: record.key.map(Hash::of),
            offset: record.offset,
            size: ((weight(&record) as f64 * scale + 0.5) as u32).max(1),
            is_tombstone: record.value.is_none(),
        });
        self.records
            .extend(seen.filter(|seen| share.covers(seen.key)));
        self.runs.push(Run {
            records: self.records.len() - before,
            fate: batch.fate(),
            horizon: batch.header.delete_horizon(),
        });
    }
}

/// Where and when the count is taken.
struct Frame {
    cleaned_end: i64,
    /// The offsets that the next pass maps.
    dirty: Range<i64>,
    /// It rewrites everything below this.
    reach: i64,
    now: i64,
}

impl Count {
    pub fn take(held: &Held<'_>, plan: &Plan, work: &Work) -> Self {
        let dirty = plan.offsets(Stage::Dirty);
        let frame = Frame {
            cleaned_end: dirty.start,
            reach: if dirty.is_empty() {
                i64::MIN
            } else {
                dirty.end
            },
            dirty,
            now: plan.as_of.unwrap_or(i64::MIN),
        };
        let scan = held
            .log
            .scan(held.log.local_start_offset()..i64::MAX)
            .depth(Depth::RecordsInPlace);
        let mut count = work.in_passes(Self::default(), |table, count| {
            scan_all([(scan.clone(), table.share())], Chunk::take, |_, piece| {
                work.progress.inc(piece.bytes);
                count.add_chunk(piece.output, table, &frame)
            })?;
            count.census.keys += table.states().len() as u64;
            for newest in table.states().filter(|newest| newest.versions > 1) {
                count
                    .most_rewritten
                    .add((Reverse(newest.versions), newest.offset));
            }
            Ok(())
        });
        let rewritten =
            count
                .most_rewritten
                .items
                .iter()
                .map(|&(Reverse(versions), newest_offset)| Rewritten {
                    key: Key::at(held.topic(), &[held.log], newest_offset),
                    versions,
                    newest_offset,
                });
        count.census.most_rewritten = rewritten.collect();
        count
    }

    fn add_chunk(
        &mut self,
        chunk: &mut Chunk,
        table: &mut KeyTable<Newest>,
        frame: &Frame,
    ) -> Result<(), Full> {
        self.damage.append(&mut chunk.damage);
        self.census.records += chunk.records.len() as u64;
        let mut records = chunk.records.iter();
        for run in &chunk.runs {
            for seen in records.by_ref().take(run.records) {
                let newest = seen.key.map(|key| table.state(key)).transpose()?;
                self.add(seen, run, newest, frame);
            }
        }
        Ok(())
    }

    #[inline]
    fn add(&mut self, seen: &Seen, run: &Run, newest: Option<&mut Newest>, frame: &Frame) {
        let has_expired = seen.is_tombstone && self.add_tombstone(run.horizon, frame.now);
        let is_junk = newest.is_none() || run.fate == Some(Fate::Aborted);
        if is_junk {
            self.census.null_keys += u64::from(newest.is_none());
            self.census.aborted += u64::from(run.fate == Some(Fate::Aborted));
            if seen.offset < frame.cleaned_end {
                self.problems.add(Problem::Uncleaned, seen.offset);
            }
        }
        let goes = (is_junk || has_expired) && seen.offset < frame.reach;
        if goes {
            self.reclaim(seen.size);
        }
        let (Some(newest), None | Some(Fate::Committed)) = (newest, run.fate) else {
            return;
        };
        if newest.versions > 0 {
            self.census.superseded += 1;
            if seen.offset < frame.cleaned_end {
                self.problems.add(Problem::DuplicateKey, newest.offset);
            } else if frame.dirty.contains(&seen.offset) {
                self.reclaim(newest.size);
            }
        }
        *newest = Newest {
            offset: seen.offset,
            versions: newest.versions.saturating_add(1),
            size: if goes { 0 } else { seen.size },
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
