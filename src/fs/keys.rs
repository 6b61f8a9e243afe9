//! `keys/`: a partition as the table that a `read_committed` consumer would build.
//!
//! The keys themselves stay in the log. A listing reads them from there, and a lookup goes by a
//! hash of the name and then checks the record.

use std::ops::Range;

use percent_encoding::percent_decode;
use twox_hash::XxHash32;

use super::error::{Errno, Result};
use crate::diagnostic::Code;
use crate::log::{Depth, Event, Gap, Isolation, describe_offsets, scan_all};
use crate::query::catalog::cache::HeapSize;
use crate::query::catalog::{RecordCache, View, escape};
use crate::query::{Filter, LatestOffsets};
use crate::segment::Record;
use crate::util::text::count;

/// How many offsets a lookup scans past the end of an index, before a new index is worth building.
const LONGEST_TAIL: i64 = 100_000;

/// Finds the [`LatestOffsets`] of a log by the names of their keys.
pub struct KeyIndex {
    /// The `Log::generation` of the log that was indexed, and the offsets that were read.
    generation: u64,
    covered: Range<i64>,
    /// The offset of each key's newest record, ascending.
    offsets: Vec<i64>,
    /// A hash of each name and its place in `offsets`, sorted.
    by_hash: Vec<(u32, u32)>,
}

impl HeapSize for KeyIndex {
    fn heap_size(&self) -> usize {
        self.offsets.heap_size() + self.by_hash.heap_size()
    }
}

impl KeyIndex {
    pub fn build(view: &View) -> Result<Self> {
        let (log, stable) = (&view.log, stable_offsets(view));
        if stable.end < log.log_end_offset() {
            let message = format!(
                "an open transaction holds back keys/ from offset {} on; `txns` shows it",
                stable.end
            );
            view.warn(Code::HeldBack, stable.end..log.log_end_offset(), message);
        }
        let latest = LatestOffsets::find(log, &stable, &Filter::default());
        let (offsets, withheld) = (latest.offsets, latest.withheld);
        if withheld > 0 {
            view.check_current()?;
            let records = count(withheld, "record");
            let message = format!("keys/ lacks {records} whose transaction marker may be lost");
            view.warn(Code::IncompleteKeys, 0..0, message);
        }
        u32::try_from(offsets.len()).map_err(|_| Errno::EOVERFLOW)?;

        let mut by_hash = Vec::with_capacity(offsets.len());
        let visit = |(): &(), found: &mut Vec<_>, event: Event<'_>| match event {
            Event::Gap(gap) if gap.is_explained() => {}
            Event::Gap(gap) => found.push(Err(Box::new(gap))),
            Event::Batch(batch) => found.extend(batch.records.iter().filter_map(|record| {
                let place = offsets.binary_search(&record.offset).ok()?;
                Some(Ok((hash(&escape::encode(record.key?)), place as u32)))
            })),
        };
        scan_all([(log.scan(stable.clone()), ())], visit, |(), piece| {
            for found in piece.output.drain(..) {
                match found {
                    Ok(entry) => by_hash.push(entry),
                    Err(gap) => view.report(&gap).map(|()| warn_of_gap(view, &gap))?,
                }
            }
            Ok::<_, Errno>(())
        })?;
        view.check_current()?;
        by_hash.sort_unstable();
        Ok(Self {
            generation: log.generation(),
            covered: stable,
            offsets,
            by_hash,
        })
    }

    /// Whether `view` only adds a few records to those in the index.
    pub fn serves(&self, view: &View) -> bool {
        self.generation == view.log.generation() && {
            let stable = stable_offsets(view);
            stable.start == self.covered.start
                && (0..=LONGEST_TAIL).contains(&(stable.end - self.covered.end))
        }
    }

    /// The offsets of the newest records, from `start` on.
    pub fn offsets_from(&self, start: i64) -> &[i64] {
        &self.offsets[self.offsets.partition_point(|&offset| offset < start)..]
    }

    /// The offset of the key's newest record. Takes the name as listed, or with fewer or more
    /// characters encoded.
    pub fn find(&self, name: &[u8], view: &View, records: &RecordCache) -> Result<i64> {
        let respelt = escape::encode(&Vec::from_iter(percent_decode(name)));
        let name = String::from_utf8_lossy(name);
        let is_stand_in = escape::is_stand_in(&name);
        let name = if is_stand_in { &*name } else { &respelt };
        if let Some(newer) = find_in_tail(self.covered.end..stable_offsets(view).end, name, view)? {
            return newer.ok_or(Errno::ENOENT);
        }
        let hash = hash(name);
        let rest = &self.by_hash[self.by_hash.partition_point(|entry| entry.0 < hash)..];
        for (_, place) in rest.iter().take_while(|entry| entry.0 == hash) {
            let offset = self.offsets[*place as usize];
            if name_at(offset, view, records)? == name {
                return Ok(offset);
            }
        }
        Err(Errno::ENOENT)
    }
}

/// The offsets in view that lie below the last stable offset.
fn stable_offsets(view: &View) -> Range<i64> {
    view.clamp(&view.log.visible(Isolation::ReadCommitted))
}

/// The key's newest record in `offsets`, if it has one: its offset, or `None` for a tombstone.
fn find_in_tail(offsets: Range<i64>, name: &str, view: &View) -> Result<Option<Option<i64>>> {
    let mut newest = None;
    view.scan(offsets, Depth::Records, |event| {
        match event {
            Event::Gap(gap) => warn_of_gap(view, &gap),
            Event::Batch(batch) if batch.header.is_control() => {}
            Event::Batch(batch) if Isolation::ReadCommitted.shows(|| batch.fate()) => {
                let is_it = |r: &Record<'_>| r.key.is_some_and(|key| escape::encode(key) == name);
                let last = batch.records.iter().rfind(is_it);
                newest = last.map(|r| r.value.map(|_| r.offset)).or(newest);
            }
            Event::Batch(_) => {}
        }
        Ok(false)
    })?;
    Ok(newest)
}

/// The name of the key of the record at `offset`.
pub fn name_at(offset: i64, view: &View, records: &RecordCache) -> Result<String> {
    let found = records.get(view, offset)?;
    found.get().1.key.map(escape::encode).ok_or(Errno::ENOENT)
}

fn hash(name: &str) -> u32 {
    XxHash32::oneshot(0, name.as_bytes())
}

fn warn_of_gap(view: &View, gap: &Gap) {
    if !gap.is_explained() && !gap.offsets.is_empty() {
        let lost = describe_offsets(&gap.offsets);
        let message = format!("keys/ lacks what {lost} set or deleted");
        view.warn(Code::IncompleteKeys, gap.offsets.clone(), message);
    }
}
