//! Knows a log that holds secrets by its first records, whatever its name and its id.

use std::ops::ControlFlow;

use parking_lot::Mutex;

use crate::log::{ALL_OFFSETS, Batch, Event, Log};
use crate::payload::internal;
use crate::query::catalog::View;
use crate::segment::Record;

/// Every partition is sampled before it is served, so the sample is small.
const SAMPLED_RECORDS: usize = 1000;
const SAMPLED_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
enum Sample {
    /// What the log is, in words.
    Secret(&'static str),
    Plain,
    /// The log ended first, and a running broker may add to it.
    Short,
}

/// One partition's sample, with the id of the view that it was taken from.
#[derive(Default)]
pub struct Secrecy(Mutex<Option<(u64, Sample)>>);

impl Secrecy {
    /// What the log is, if it must be withheld.
    pub fn of(&self, view: &View) -> Option<&'static str> {
        let mut known = self.0.lock();
        known.take_if(|(id, sample)| matches!(sample, Sample::Short) && *id != view.id);
        match known.get_or_insert_with(|| (view.id, sample(&view.log))).1 {
            Sample::Secret(what) => Some(what),
            Sample::Plain | Sample::Short => None,
        }
    }
}

fn sample(log: &Log) -> Sample {
    let (mut records, mut bytes) = (0, 0);
    let sample = log.scan(ALL_OFFSETS).run(|event| {
        let Event::Batch(batch) = event else {
            return ControlFlow::Continue(());
        };
        if records == 0 && is_metadata(&batch) {
            return ControlFlow::Break(Sample::Secret("a piece of a metadata log"));
        }
        if batch.records.iter().any(is_connects_secret) {
            return ControlFlow::Break(Sample::Secret("Kafka Connect's config topic"));
        }
        (records, bytes) = (records + batch.records.len(), bytes + batch.header.size);
        match records >= SAMPLED_RECORDS || bytes >= SAMPLED_BYTES {
            true => ControlFlow::Break(Sample::Plain),
            false => ControlFlow::Continue(()),
        }
    });
    sample.unwrap_or(Sample::Short)
}

/// Whether it holds a metadata record, or control records outside any transaction.
fn is_metadata(batch: &Batch<'_>) -> bool {
    let is_record = |record: Record<'_>| {
        record.key.is_none() && (record.value).is_some_and(|it| internal::metadata(it).is_ok())
    };
    batch.header.producer_id < 0
        && (batch.header.is_control() || batch.records.iter().next().is_some_and(is_record))
}

fn is_connects_secret(record: Record<'_>) -> bool {
    let parts = record.key.zip(record.value);
    parts.is_some_and(|(key, value)| internal::redact_connect_config(key, value).is_some())
}
