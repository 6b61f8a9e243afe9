//! The newest committed record of each key: the table that a `read_committed` consumer would build.

use std::convert::Infallible;
use std::ops::Range;

use hashbrown::HashMap;
use twox_hash::XxHash3_128;

use super::Filter;
use crate::log::{Damage, Event, Fate, Log, Output, scan_all};

/// Keys held at once: about 100 MiB. A log with more takes several passes.
const KEYS_A_PASS: usize = 3_500_000;
const DELETED: i64 = -1;

#[derive(Default)]
pub struct Newest {
    /// Of each key's newest record, ascending, without tombstones.
    pub offsets: Vec<i64>,
    /// The last damage met. Any may have taken a newer record.
    pub last_loss: Option<Damage>,
    /// Records left out because their transaction's marker may be lost.
    pub withheld: u64,
}

/// What a worker tells of its chunk.
#[derive(Default)]
struct Seen {
    keys: Vec<([u64; 2], i64)>,
    last_loss: Option<Damage>,
    withheld: u64,
}

impl Output for Seen {
    fn size(&self) -> usize {
        self.keys.size()
    }

    fn reset(&mut self) {
        self.keys.reset();
        (self.last_loss, self.withheld) = (None, 0);
    }
}

impl Seen {
    fn add(&mut self, event: Event<'_>, filter: &Filter) {
        let batch = match event {
            Event::Damage(damage) if damage.is_harmless() => return,
            Event::Damage(damage) => return self.last_loss = Some(damage),
            Event::Batch(batch) if batch.header.is_control() => return,
            Event::Batch(batch) => batch,
        };
        let records = batch.records.iter().filter(|r| filter.passes_key(r));
        match batch.fate() {
            None | Some(Fate::Committed) => self.keys.extend(records.filter_map(|record| {
                let hash = XxHash3_128::oneshot(record.key?);
                let offset = record.value.map_or(DELETED, |_| record.offset);
                Some(([(hash >> 64) as u64, hash as u64], offset))
            })),
            Some(Fate::Unknown) => self.withheld += records.count() as u64,
            Some(Fate::Aborted | Fate::Open) => {}
        }
    }
}

impl Newest {
    pub fn find(log: &Log, offsets: &Range<i64>, filter: &Filter) -> Self {
        let (mut found, mut from) = (Self::default(), Some(0));
        while let Some(first) = from {
            // The pass takes the hashes from `first` to `last`, and lowers `last` when it is full.
            let (mut newest, mut last) = (HashMap::<[u64; 2], i64>::new(), u64::MAX);
            let visit = |(): &(), seen: &mut Seen, event: Event<'_>| seen.add(event, filter);
            found.withheld = 0;
            let Ok(()) = scan_all([(log.scan(offsets.clone()), ())], visit, |(), piece| {
                let seen = piece.output;
                found.withheld += seen.withheld;
                found.last_loss = seen.last_loss.take().or(found.last_loss.take());
                for (hash, offset) in seen.keys.drain(..) {
                    match offset {
                        _ if !(first..=last).contains(&hash[0]) => {}
                        DELETED => _ = newest.remove(&hash),
                        _ => _ = newest.insert(hash, offset),
                    }
                    if newest.len() > KEYS_A_PASS && first < last {
                        last = first + (last - first) / 2;
                        newest.retain(|hash, _| hash[0] <= last);
                    }
                }
                Ok::<_, Infallible>(())
            });
            found.offsets.extend(newest.into_values());
            from = last.checked_add(1);
        }
        found.offsets.sort_unstable();
        found
    }
}
