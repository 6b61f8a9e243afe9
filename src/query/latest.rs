//! The newest committed record of each key: the table that a `read_committed` consumer would build.

use std::convert::Infallible;
use std::ops::Range;

use hashbrown::HashMap;
use twox_hash::XxHash3_128;

use super::Filter;
use crate::log::{Event, Isolation, Log, scan_all};

/// Keys held at once: about 100 MiB. A log with more takes several passes.
const KEYS_A_PASS: usize = 3_500_000;

/// The offsets in `offsets` of each key's newest record, ascending, without tombstones.
pub fn newest_offsets(log: &Log, offsets: &Range<i64>, filter: &Filter) -> Vec<i64> {
    newest_within(log, offsets, filter, KEYS_A_PASS)
}

fn newest_within(log: &Log, offsets: &Range<i64>, filter: &Filter, most_keys: usize) -> Vec<i64> {
    let (mut found, mut from) = (Vec::new(), Some(0));
    while let Some(first) = from {
        // The pass takes the hashes from `first` to `last`, and lowers `last` when it is full.
        let (mut newest, mut last) = (HashMap::<[u64; 2], i64>::new(), u64::MAX);
        let visit = |(): &(), keys: &mut Vec<([u64; 2], i64)>, event: Event<'_>| {
            let Event::Batch(batch) = event else { return };
            if batch.header.is_control() || !Isolation::ReadCommitted.shows(|| batch.fate()) {
                return;
            }
            keys.extend(
                batch
                    .records
                    .iter()
                    .filter(|r| filter.passes_key(r))
                    .filter_map(|record| {
                        let hash = XxHash3_128::oneshot(record.key?);
                        let offset = if record.value.is_some() {
                            record.offset
                        } else {
                            DELETED
                        };
                        Some(([(hash >> 64) as u64, hash as u64], offset))
                    }),
            );
        };
        let Ok(()) = scan_all([(log.scan(offsets.clone()), ())], visit, |(), piece| {
            for (hash, offset) in piece.output.drain(..) {
                match offset {
                    _ if !(first..=last).contains(&hash[0]) => {}
                    DELETED => _ = newest.remove(&hash),
                    _ => _ = newest.insert(hash, offset),
                }
                if newest.len() > most_keys && first < last {
                    last = first + (last - first) / 2;
                    newest.retain(|hash, _| hash[0] <= last);
                }
            }
            Ok::<_, Infallible>(())
        });
        found.extend(newest.into_values());
        from = last.checked_add(1);
    }
    found.sort_unstable();
    found
}

const DELETED: i64 = -1;
