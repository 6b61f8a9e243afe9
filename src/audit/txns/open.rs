//! A partition's open transactions, found as a broker finds them: from the newest producer
//! snapshot and the log after it.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use crate::cluster::Caveats;
use crate::log::checkpoint::{ProducerEntry, parse_producer_snapshot};
use crate::log::{Batch, Depth, Event, FileKind, FileName, Log, describe_offsets};
use crate::segment::Marker;
use crate::storage;

/// A transaction that has no marker in the partition.
#[derive(Debug, Default)]
pub struct OpenTxn {
    pub producer_id: i64,
    pub producer_epoch: i16,
    /// Below the log start if retention has deleted the first records.
    pub first_offset: i64,
    /// The time of the transaction's first batch that is still here, by the producer's clock.
    pub first_timestamp: Option<i64>,
    /// How many of the transaction's records are still here.
    pub records: u64,
    /// All producers' data records from `first_offset` on, which `read_committed` hides.
    pub hidden_records: u64,
    /// Whether a marker may be among lost offsets, so that the transaction may have ended.
    pub marker_may_be_lost: bool,
}

/// In offset order.
pub fn open_transactions(log: &Log, caveats: &mut Caveats) -> Vec<OpenTxn> {
    let (start, producers) =
        newest_snapshot(log, caveats).unwrap_or((log.local_start_offset(), Vec::new()));
    let mut open: BTreeMap<i64, OpenTxn> = producers.iter().filter_map(from_snapshot).collect();
    let mut next_offset = start;
    log.scan(start..i64::MAX)
        .depth(Depth::Batches)
        .run(|event| {
            let offsets = match &event {
                Event::Batch(batch) => batch.header.base_offset..batch.header.next_offset(),
                Event::Damage(damage) => damage.lost.clone(),
            };
            let gap = next_offset..offsets.start;
            // The cleaner never removes a marker while its transaction has data.
            if !gap.is_empty() && !open.is_empty() && log.may_lack_marker(&gap) {
                caveats.warn(format_args!(
                    "{}: a marker may be missing with {}",
                    log.folder().display(),
                    describe_offsets(&gap)
                ));
                open.values_mut()
                    .for_each(|txn| txn.marker_may_be_lost = true);
            }
            next_offset = next_offset.max(offsets.end);
            match event {
                Event::Batch(batch) => track_batch(&mut open, &batch),
                Event::Damage(damage) if damage.is_harmless() => {}
                Event::Damage(damage) => {
                    open.values_mut()
                        .for_each(|txn| txn.marker_may_be_lost |= damage.may_hold_marker);
                    caveats.lose(damage);
                }
            }
            ControlFlow::<()>::Continue(())
        });
    caveats.check_tail(log);
    let mut open: Vec<_> = open.into_values().collect();
    open.sort_by_key(|txn| txn.first_offset);
    count_records(log, &mut open, start, caveats);
    open
}

/// The offset and the producers of the newest readable producer snapshot within the log.
fn newest_snapshot(log: &Log, caveats: &mut Caveats) -> Option<(i64, Vec<ProducerEntry>)> {
    let entries = storage::list(log.folder()).ok()?;
    let mut names: Vec<_> = entries
        .iter()
        .filter_map(|entry| FileName::parse(&entry.name))
        .collect();
    let in_log = log.local_start_offset()..=log.log_end_offset();
    names.retain(|name| {
        *name == FileName::new(name.offset, FileKind::Snapshot) && in_log.contains(&name.offset)
    });
    names.sort_unstable();
    names.iter().rev().find_map(|name| {
        let path = log.folder().join(name.to_string());
        let producers = storage::Map::open(&path)
            .map_err(anyhow::Error::from)
            .and_then(|file| Ok(parse_producer_snapshot(&file)?));
        let producers = producers.inspect_err(|why| {
            caveats.warn(format_args!(
                "{}: {why}; skipped this snapshot",
                path.display()
            ))
        });
        Some((name.offset, producers.ok()?))
    })
}

fn from_snapshot(producer: &ProducerEntry) -> Option<(i64, OpenTxn)> {
    let ProducerEntry {
        producer_id,
        producer_epoch,
        ..
    } = *producer;
    let first_offset = producer.txn_first_offset?;
    Some((
        producer_id,
        OpenTxn {
            producer_id,
            producer_epoch,
            first_offset,
            ..OpenTxn::default()
        },
    ))
}

/// Opens a transaction at its first batch, and closes it at its marker.
fn track_batch(open: &mut BTreeMap<i64, OpenTxn>, batch: &Batch) {
    let (producer_id, first_offset) = (batch.header.producer_id, batch.header.base_offset);
    if batch.header.is_control() {
        if batch
            .records
            .iter()
            .any(|record| record.key.and_then(Marker::from_key).is_some())
        {
            open.remove(&producer_id);
        }
    } else if batch.header.is_transactional() {
        let txn = open.entry(producer_id).or_insert(OpenTxn {
            producer_id,
            first_offset,
            ..OpenTxn::default()
        });
        txn.producer_epoch = batch.header.producer_epoch;
    }
}

/// Fills in each transaction's record counts and first timestamp. The caller has already reported
/// any damage from the offset `reported` on.
fn count_records(log: &Log, open: &mut [OpenTxn], reported: i64, caveats: &mut Caveats) {
    let Some(first) = open.first() else { return };
    let start = first.first_offset.max(log.local_start_offset());
    let index_of_producer: BTreeMap<_, _> =
        open.iter().map(|txn| txn.producer_id).zip(0..).collect();
    // `total` counts the records scanned, and `before[i]` is its value where `open[i]` began.
    let (mut total, mut before) = (0, Vec::new());
    log.scan(start..i64::MAX)
        .depth(Depth::Batches)
        .run(|event| {
            match event {
                Event::Damage(damage) if damage.lost.start < reported && !damage.is_harmless() => {
                    caveats.lose(damage)
                }
                Event::Batch(Batch { header, .. }) if !header.is_control() => {
                    let records = i64::from(header.count)
                        .min(header.next_offset() - start)
                        .unsigned_abs();
                    let begun = open.partition_point(|txn| txn.first_offset <= header.last_offset);
                    before.resize(begun, total);
                    total += records;
                    let own = index_of_producer
                        .get(&header.producer_id)
                        .filter(|_| header.is_transactional());
                    if let Some(txn) = own.and_then(|&index: &usize| open[..begun].get_mut(index)) {
                        txn.records += records;
                        txn.first_timestamp.get_or_insert(header.max_timestamp);
                    }
                }
                _ => {}
            }
            ControlFlow::<()>::Continue(())
        });
    for (txn, before) in open.iter_mut().zip(before) {
        txn.hidden_records = total - before;
    }
}
