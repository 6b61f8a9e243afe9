//! Runs a query on all cores, and counts what it gave.

use std::collections::HashSet;
use std::ops::ControlFlow;

use regex::bytes::Regex;

use super::filter::passes_pattern;
use super::{Newest, Query, Resolved, Target};
use crate::log::{Batch, Damage, Event, Fate, Output, scan_all};
use crate::query::decode::Decoded;
use crate::query::render::{BatchInfo, Row};
use crate::segment::Record;

/// What a query hands to its caller, in log order.
#[cfg_attr(
    not(feature = "export"),
    expect(dead_code, reason = "`cat` needs only some of it")
)]
pub enum Delivery<'a, T> {
    /// What `visit` made of the next records, which stand for `bytes` of the log.
    Records {
        output: &'a mut T,
        bytes: u64,
    },
    /// Also harmless damage, which deserves a word at most.
    Damage(&'a Damage),
    Warning(String),
    /// A target has no more records. They end in the order given.
    Finished,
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
    /// Stretches of damage that were skipped.
    pub damaged: u64,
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
        self.damaged += other.damaged;
    }

    fn count(&mut self, batch: &BatchInfo<'_>) {
        self.records += 1;
        self.leftovers += u64::from(batch.origin.leftover.is_some());
        match batch.fate {
            Some(Fate::Aborted) => self.aborted += 1,
            Some(Fate::Open) => self.open += 1,
            Some(Fate::Unknown) => self.unknown += 1,
            Some(Fate::Committed) | None => {}
        }
    }
}

/// The caller's output for one chunk, with ours.
#[derive(Default)]
struct Found<T> {
    output: T,
    tally: Tally,
    damage: Vec<Damage>,
    first_offset: Option<i64>,
    pattern: Option<Regex>,
}

impl<T: Output> Output for Found<T> {
    fn size(&self) -> usize {
        self.output.size() + size_of_val(&self.damage[..])
    }

    fn seal(&mut self) {
        self.output.seal();
    }

    fn reset(&mut self) {
        self.output.reset();
        self.damage.clear();
        // The pattern is quick only on the thread that first used it.
        (self.tally, self.first_offset, self.pattern) = (Tally::default(), None, None);
    }
}

impl<T> Found<T> {
    /// Adds what is doubtful beyond the last record wanted.
    fn add_unread(&mut self, newest: &Newest) {
        let is_unread = |loss: &&Damage| {
            Some(loss.lost.start) >= self.first_offset && !self.damage.contains(loss)
        };
        if let Some(loss) = newest.last_loss.as_ref().filter(is_unread) {
            self.damage.push(loss.clone());
            self.tally.damaged += 1;
        }
        self.tally.withheld = self.tally.withheld.max(newest.withheld);
    }
}

enum Stop<E> {
    Limit,
    Failed(E),
}

impl Query {
    /// Workers call `visit` for each record, and it must change nothing but its output. This thread
    /// calls `deliver` until that fails. `tally` counts what was delivered.
    pub fn run<'a, T: Output, E>(
        &self,
        targets: &'a [Target<'a>],
        tally: &mut Tally,
        visit: impl Fn(&mut T, &Row<'_>) + Sync,
        mut deliver: impl FnMut(Delivery<'_, T>) -> Result<(), E>,
    ) -> Result<(), E> {
        let limit = self.limit.unwrap_or(u64::MAX);
        let resolved = targets.iter().filter_map(|target| self.resolve(target));
        let scans = resolved.map(|job| (job.log.scan(job.offsets.clone()), job));
        let collect = |job: &Resolved<'_>, found: &mut Found<T>, event: Event<'_>| {
            self.collect(job, event, limit, found, &visit);
        };
        let (mut is_first_piece, mut said) = (true, HashSet::new());
        let outcome = scan_all(scans, collect, |job, piece| {
            let (found, wanted) = (piece.output, limit - tally.records);
            if found.tally.records >= wanted {
                self.cut(job, wanted, found, &visit);
            }
            if is_first_piece {
                found.damage.splice(..0, job.lost.iter().cloned());
                found.tally.damaged += job.lost.len() as u64;
            }
            is_first_piece = piece.segment.is_none();
            // A key's newest record is only as sure as all the log after it.
            let cut_short = job
                .newest
                .as_ref()
                .filter(|_| found.tally.records == wanted);
            if let Some(newest) = cut_short {
                found.add_unread(newest);
            }
            tally.add(&found.tally);
            let (output, bytes) = (&mut found.output, piece.bytes);
            let mut send = |delivery| deliver(delivery).map_err(Stop::Failed);
            found
                .damage
                .iter()
                .try_for_each(|damage| send(Delivery::Damage(damage)))?;
            send(Delivery::Records { output, bytes })?;
            if piece.segment.is_none() || cut_short.is_some() {
                // The segments of a leftover folder are targets of their own, and say the same.
                for warning in self.warnings(job) {
                    if said.insert(warning.clone()) {
                        send(Delivery::Warning(warning))?;
                    }
                }
            }
            if piece.segment.is_none() || tally.records == limit {
                send(Delivery::Finished)?;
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
        found: &mut Found<T>,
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
        found: &mut Found<T>,
        visit: &impl Fn(&mut T, &Row<'_>),
    ) {
        match event {
            Event::Damage(damage) => {
                found.first_offset.get_or_insert(damage.lost.start);
                found.tally.damaged += u64::from(!damage.is_harmless());
                found.damage.push(damage);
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
        found: &mut Found<T>,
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
            let is_newest = |newest: &Newest| newest.offsets.binary_search(&record.offset).is_ok();
            let wanted = self.filter.passes_key(record) && self.filter.passes_headers(record);
            if !wanted || !job.newest.as_ref().is_none_or(is_newest) {
                continue;
            }
            let decoded = self.decode(info, record);
            let has_failed = |d: &Decoded| d.key.error.is_some() || d.value.error.is_some();
            found.tally.undecoded += u64::from(decoded.as_deref().is_some_and(has_failed));
            let row = Row {
                batch: info,
                record,
                decoded: decoded.as_deref(),
            };
            if passes_pattern(found.pattern.as_ref(), row.shown_value()) {
                visit(&mut found.output, &row);
                found.tally.count(info);
                if found.tally.records == limit {
                    return;
                }
            }
        }
    }

    /// Boxed so that a record that is not decoded costs one word.
    #[inline]
    fn decode(&self, batch: &BatchInfo<'_>, record: &Record<'_>) -> Option<Box<Decoded>> {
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
                .then(|| Box::new(Decoded::control(record))),
        }
    }
}
