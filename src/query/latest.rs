//! The newest committed record of each key: the table that a `read_committed` consumer would build.

use std::convert::Infallible;
use std::ops::Range;

use super::filter::Filter;
use crate::log::{Event, Fate, Gap, Log, Output, scan_all};
use crate::util::key_table::{Hash, KeyTable, Work};

/// Keys held at once: about 100 MiB. A log with more takes several passes.
const KEYS_A_PASS: usize = 3_500_000;
const MOST_GAPS: usize = 1000;
/// Stands for the offset of a tombstone.
const DELETED: i64 = -1;

/// Where each key's newest committed record is, for `--latest` and the mount's `keys/`.
#[derive(Default)]
pub struct LatestOffsets {
    /// Ascending. A key whose newest record is a tombstone has none.
    pub offsets: Vec<i64>,
    /// The first unexplained gaps. Any may have held a newer record of any key.
    pub gaps: Vec<Gap>,
    /// Records left out because their transaction's marker may be lost.
    pub withheld: u64,
}

/// The committed keys in one chunk of the log, each with its offset.
#[derive(Default)]
struct ChunkKeys {
    keys: Vec<(Hash, i64)>,
    gaps: Vec<Gap>,
    withheld: u64,
}

impl Output for ChunkKeys {
    fn size(&self) -> usize {
        self.keys.size()
    }

    fn reset(&mut self) {
        self.keys.reset();
        self.gaps.clear();
        self.withheld = 0;
    }
}

impl ChunkKeys {
    fn add(&mut self, event: Event<'_>, filter: &Filter) {
        let batch = match event {
            Event::Gap(gap) if gap.is_explained() => return,
            Event::Gap(gap) => return self.gaps.push(gap),
            Event::Batch(batch) if batch.header.is_control() => return,
            Event::Batch(batch) => batch,
        };
        let records = batch.records.iter().filter(|r| filter.passes_key(r));
        match batch.fate() {
            None | Some(Fate::Committed) => self.keys.extend(records.filter_map(|record| {
                let offset = record.value.map_or(DELETED, |_| record.offset);
                Some((Hash::of(record.key?), offset))
            })),
            Some(Fate::Unknown) => self.withheld += records.count() as u64,
            Some(Fate::Aborted | Fate::Open) => {}
        }
    }
}

impl LatestOffsets {
    /// Scans `offsets` for the keys that pass `filter`.
    pub fn find(log: &Log, offsets: &Range<i64>, filter: &Filter) -> Self {
        let mut found = Self::default();
        let visit = |(): &(), chunk: &mut ChunkKeys, event: Event<'_>| chunk.add(event, filter);
        Work::for_keys(KEYS_A_PASS).in_passes((), |table: &mut KeyTable<i64>, ()| {
            (found.withheld, found.gaps) = (0, Vec::new());
            let Ok(()) = scan_all([(log.scan(offsets.clone()), ())], visit, |(), piece| {
                let chunk = piece.output;
                found.withheld += chunk.withheld;
                found.gaps.append(&mut chunk.gaps);
                found.gaps.truncate(MOST_GAPS);
                for (key, offset) in chunk.keys.drain(..) {
                    match offset {
                        DELETED => table.remove(key),
                        _ => table.set(key, offset),
                    }
                }
                Ok::<_, Infallible>(())
            });
            found.offsets.extend(table.states());
            Ok(())
        });
        found.offsets.sort_unstable();
        found
    }
}
