//! Runs a query on all cores, and counts what it gave.

use std::ops::ControlFlow;

use regex::bytes::Regex;

use super::decode::DecodedRecord;
use super::filter::passes_pattern;
use super::latest::LatestOffsets;
use super::render::{BatchInfo, Row};
use super::request::{Query, Resolved, Target};
use crate::diagnostic::Diagnostics;
use crate::log::{Batch, Event, Fate, Gap, Output, scan_all};
use crate::segment::Record;

/// What a query hands to its caller, in log order.
#[cfg_attr(
    not(feature = "export"),
    expect(dead_code, reason = "`cat` needs only some of it")
)]
pub enum Delivery<'a, T> {
    /// What `visit` made of the next records, which stand for `bytes` of the log.
    Records { output: &'a mut T, bytes: u64 },
    /// A target has no more records. They end in the order given.
    Finished {
        /// Whether any of the offsets read are lost or in doubt.
        has_gaps: bool,
    },
}

/// Counts of the records delivered.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub records: u64,
    pub aborted: u64,
    pub open: u64,
    pub unknown: u64,
    pub leftovers: u64,
    /// Records that `read_committed` hid because their marker may be lost.
    pub withheld: u64,
    /// Records with a key or value that should have decoded, whether or not they were wanted.
    pub undecoded: u64,
    /// Records whose producer wrote wrong offset deltas.
    pub renumbered: u64,
}

impl Tally {
    fn add(&mut self, other: &Self) {
        self.records += other.records;
        self.aborted += other.aborted;
        self.open += other.open;
        self.unknown += other.unknown;
        self.leftovers += other.leftovers;
        self.withheld += other.withheld;
        self.undecoded += other.undecoded;
        self.renumbered += other.renumbered;
    }

    fn count(&mut self, batch: &BatchInfo<'_>) {
        self.records += 1;
        self.leftovers += u64::from(batch.origin.leftover.is_some());
        self.count_fate(batch.fate);
    }

    #[inline]
    pub fn count_fate(&mut self, fate: Option<Fate>) {
        match fate {
            Some(Fate::Aborted) => self.aborted += 1,
            Some(Fate::Open) => self.open += 1,
            Some(Fate::Unknown) => self.unknown += 1,
            Some(Fate::Committed) | None => {}
        }
    }
}

/// The caller's output for one chunk, with what the query keeps about it.
#[derive(Default)]
struct ChunkResult<T> {
    output: T,
    tally: Tally,
    gaps: Vec<Gap>,
    first_offset: Option<i64>,
    pattern: Option<Regex>,
}

impl<T: Output> Output for ChunkResult<T> {
    fn size(&self) -> usize {
        self.output.size() + self.gaps.size()
    }

    fn seal(&mut self) {
        self.output.seal();
    }

    fn reset(&mut self) {
        self.output.reset();
        self.gaps.clear();
        // The pattern is quick only on the thread that first used it.
        (self.tally, self.first_offset, self.pattern) = (Tally::default(), None, None);
    }
}

enum Stop<E> {
    Limit,
    Failed(E),
}

impl Query {
    /// Workers call `visit` for each record, and it must change nothing but its output. This thread
    /// calls `deliver` until that fails. `tally` counts what was delivered, and `diagnostics`
    /// is told of each gap.
    pub fn run<'a, T: Output, E>(
        &self,
        targets: &'a [Target<'a>],
        diagnostics: &Diagnostics,
        tally: &mut Tally,
        visit: impl Fn(&mut T, &Row<'_>) + Sync,
        mut deliver: impl FnMut(Delivery<'_, T>) -> Result<(), E>,
    ) -> Result<(), E> {
        let limit = self.limit.unwrap_or(u64::MAX);
        let resolved = targets.iter().filter_map(|target| self.resolve(target));
        let scans = resolved.map(|job| (job.log.scan(job.offsets.clone()), job));
        let collect = |job: &Resolved<'_>, found: &mut ChunkResult<T>, event: Event<'_>| {
            self.collect(job, event, limit, found, &visit);
        };
        let (mut is_first_piece, mut has_gaps) = (true, false);
        let outcome = scan_all(scans, collect, |job, piece| {
            let (found, wanted) = (piece.output, limit - tally.records);
            if found.tally.records >= wanted {
                self.cut(job, wanted, found, &visit);
            }
            let met_before = job.gaps.iter().filter(|_| is_first_piece);
            for gap in met_before.chain(&found.gaps) {
                has_gaps |= !gap.is_explained();
                diagnostics.extend(gap.warning());
            }
            is_first_piece = piece.segment.is_none();
            // A key's newest record is only as sure as all the log after it.
            let cut_short = job
                .latest
                .as_ref()
                .filter(|_| found.tally.records == wanted);
            if let Some(latest) = cut_short {
                found.tally.withheld = found.tally.withheld.max(latest.withheld);
            }
            tally.add(&found.tally);
            let (output, bytes) = (&mut found.output, piece.bytes);
            deliver(Delivery::Records { output, bytes }).map_err(Stop::Failed)?;
            if piece.segment.is_none() || cut_short.is_some() {
                diagnostics.extend(self.warnings(job));
            }
            if piece.segment.is_none() || tally.records == limit {
                let has_gaps = std::mem::take(&mut has_gaps);
                deliver(Delivery::Finished { has_gaps }).map_err(Stop::Failed)?;
            }
            if tally.records == limit {
                Err(Stop::Limit)
            } else {
                Ok(())
            }
        });
        match outcome {
            Err(Stop::Failed(error)) => Err(error),
            Ok(()) | Err(Stop::Limit) => Ok(()),
        }
    }

    /// Reads the chunk that reaches the limit again, to end on the right record.
    fn cut<T: Output>(
        &self,
        job: &Resolved<'_>,
        wanted: u64,
        found: &mut ChunkResult<T>,
        visit: &impl Fn(&mut T, &Row<'_>),
    ) {
        let start = found
            .first_offset
            .filter(|_| wanted > 0)
            .unwrap_or(i64::MAX);
        found.reset();
        job.log
            .scan(start.max(job.offsets.start)..job.offsets.end)
            .run(|event| {
                self.collect(job, event, wanted, found, visit);
                match found.tally.records == wanted {
                    true => ControlFlow::Break(()),
                    false => ControlFlow::Continue(()),
                }
            });
        found.seal();
    }

    #[inline]
    fn collect<T>(
        &self,
        job: &Resolved<'_>,
        event: Event<'_>,
        limit: u64,
        found: &mut ChunkResult<T>,
        visit: &impl Fn(&mut T, &Row<'_>),
    ) {
        match event {
            Event::Gap(gap) if gap.diagnostic.is_none() => {}
            Event::Gap(gap) => {
                found.first_offset.get_or_insert(gap.offsets.start);
                found.gaps.push(gap);
            }
            Event::Batch(batch) => {
                found.first_offset.get_or_insert(batch.header.base_offset);
                if found.tally.records < limit && (self.control || !batch.header.is_control()) {
                    self.collect_batch(job, &batch, limit, found, visit);
                }
            }
        }
    }

    #[inline]
    fn collect_batch<T>(
        &self,
        job: &Resolved<'_>,
        batch: &Batch<'_>,
        limit: u64,
        found: &mut ChunkResult<T>,
        visit: &impl Fn(&mut T, &Row<'_>),
    ) {
        let info = &BatchInfo::new(&job.origin, batch);
        if !self.effective_isolation().shows(|| info.fate) {
            if info.fate == Some(Fate::Unknown) {
                found.tally.withheld += batch.records.len() as u64;
            }
            return;
        }
        if found.pattern.is_none() {
            found.pattern.clone_from(&self.filter.pattern);
        }
        for record in batch.records.iter() {
            let record = &record;
            let is_latest =
                |latest: &LatestOffsets| latest.offsets.binary_search(&record.offset).is_ok();
            let wanted = self.filter.passes_key(record) && self.filter.passes_headers(record);
            if !wanted || !job.latest.as_ref().is_none_or(is_latest) {
                continue;
            }
            let decoded = self.decode(info, record);
            let has_failed = |d: &DecodedRecord| d.key.error.is_some() || d.value.error.is_some();
            found.tally.undecoded += u64::from(decoded.as_deref().is_some_and(has_failed));
            let row = Row {
                batch: info,
                record,
                decoded: decoded.as_deref(),
            };
            if passes_pattern(found.pattern.as_ref(), row.shown_value()) {
                visit(&mut found.output, &row);
                found.tally.count(info);
                found.tally.renumbered += u64::from(batch.records.is_renumbered);
                if found.tally.records == limit {
                    return;
                }
            }
        }
    }

    /// Boxed so that a record that is not decoded costs one word.
    #[inline]
    fn decode(&self, batch: &BatchInfo<'_>, record: &Record<'_>) -> Option<Box<DecodedRecord>> {
        match &self.decoder {
            Some(decoder) => Some(Box::new(decoder.decode(
                &batch.origin.name.topic,
                batch.header,
                record,
            ))),
            // A marker's bytes mean nothing to anyone.
            None => batch
                .header
                .is_control()
                .then(|| Box::new(DecodedRecord::control(record))),
        }
    }
}
