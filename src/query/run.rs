//! Runs a query on all cores, and counts what it gave.

use std::ops::ControlFlow;

use regex::bytes::Regex;

use super::decode::DecodedRecord;
use super::filter::{has_no_anchor, passes_pattern};
use super::latest::LatestOffsets;
use super::render::{BatchInfo, Row};
use super::request::{Query, Resolved, Target};
use super::tally::{PassedOver, Tally};
use super::window::NO_TIMESTAMP;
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

/// The caller's output for one chunk, with what the query keeps about it.
#[derive(Default)]
struct ChunkResult<T> {
    output: T,
    tally: Tally,
    gaps: Vec<Gap>,
    first_offset: Option<i64>,
    pattern: Option<Regex>,
    /// One search of a whole batch is quicker than one for each record, and mostly rules them all out.
    searches_batches: bool,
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
        targets: impl IntoIterator<Item = &'a Target<'a>>,
        diagnostics: &Diagnostics,
        tally: &mut Tally,
        visit: impl Fn(&mut T, &Row<'_>) + Sync,
        mut deliver: impl FnMut(Delivery<'_, T>) -> Result<(), E>,
    ) -> Result<(), E> {
        let limit = self.limit.unwrap_or(u64::MAX);
        let resolved = targets
            .into_iter()
            .filter_map(|target| self.resolve(target));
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

    /// Counts the wanted records that lie after the one at which `e@` stopped, and yet are older
    /// than its time. A seek is meant to be quick, so only the start of that stretch is read.
    pub fn passed_over(&self, targets: &[Target<'_>]) -> PassedOver {
        let (sought, mut passed) = (self.range.times(), PassedOver::default());
        if sought.until.is_none() || self.latest {
            return passed;
        }
        for job in targets.iter().filter_map(|target| self.resolve(target)) {
            let rest = job.offsets.end.max(job.offsets.start)..job.readable_end;
            let (mut found, mut bytes) = (ChunkResult::<u64>::default(), 0);
            let count = |late: &mut u64, row: &Row<'_>| {
                *late += u64::from(sought.contains(row.record.timestamp));
            };
            let stopped = job.log.scan(rest).run(|event| {
                if let Event::Batch(batch) = &event {
                    bytes += batch.header.size;
                    if bytes > PassedOver::BYTES_READ {
                        return ControlFlow::Break(());
                    }
                    self.collect(&job, event, u64::MAX, &mut found, &count);
                }
                ControlFlow::Continue(())
            });
            passed.records += found.output;
            passed.may_be_more |= stopped.is_some();
        }
        passed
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
        let (window, sought) = (&self.filter.window, self.range.times());
        if window.excludes_batch(batch.header) {
            return;
        }
        let info = &BatchInfo::new(&job.origin, batch);
        if !self.effective_isolation().shows(|| info.fate) {
            if info.fate == Some(Fate::Unknown) {
                found.tally.withheld += batch.records.len() as u64;
            }
            return;
        }
        if found.pattern.is_none() {
            found.pattern.clone_from(&self.filter.pattern);
            // A decoder and a window count records that do not match, too.
            found.searches_batches = found.pattern.as_ref().is_some_and(has_no_anchor)
                && self.decoder.is_none()
                && !self.control
                && !window.is_set();
        }
        if let Some(pattern) = found.pattern.as_ref().filter(|_| found.searches_batches)
            && !pattern.is_match(batch.records.stored())
        {
            return;
        }
        for record in batch.records.iter() {
            let record = &record;
            let is_latest =
                |latest: &LatestOffsets| latest.offsets.binary_search(&record.offset).is_ok();
            let wanted = self.filter.passes_key(record) && self.filter.passes_headers(record);
            if !wanted || !job.latest.as_ref().is_none_or(is_latest) {
                continue;
            }
            if !window.contains(record.timestamp) {
                found.tally.undated += u64::from(record.timestamp == NO_TIMESTAMP);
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
            if passes_pattern(found.pattern.as_ref(), &row) {
                visit(&mut found.output, &row);
                found.tally.count(info);
                found.tally.out_of_order += u64::from(!sought.contains(record.timestamp));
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
