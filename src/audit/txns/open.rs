//! A partition's open transactions, found as a broker finds them: from the newest producer
//! snapshot and the log after it.

use hashbrown::HashMap;

use crate::diagnostic::{Code, Diagnostic, Diagnostics};
use crate::log::checkpoint::ProducerEntry;
use crate::log::{Batch, Depth, Event, FileKind, Log, TxnTracker};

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

/// A partition's producers at the end of its log.
#[derive(Default)]
pub struct ProducerStates {
    pub transactions: TxnTracker,
    /// What each producer wrote last, by its id.
    pub last_writes: HashMap<i64, LastWrite>,
}

#[cfg_attr(not(feature = "serve"), expect(dead_code))]
pub struct LastWrite {
    pub producer_epoch: i16,
    pub sequence: i32,
    pub timestamp: i64,
}

impl ProducerStates {
    pub fn load(log: &Log, diagnostics: &Diagnostics) -> Self {
        let snapshot = newest_snapshot(log, diagnostics);
        let (start, producers) =
            snapshot.unwrap_or_else(|| (log.expected_start_offset(), Vec::new()));
        let mut states = Self::default();
        for producer in producers {
            if let Some(first_offset) = producer.txn_first_offset {
                states.transactions.data(producer.producer_id, first_offset);
            }
            let last = LastWrite {
                producer_epoch: producer.producer_epoch,
                sequence: producer.last_sequence,
                timestamp: producer.timestamp,
            };
            states.last_writes.insert(producer.producer_id, last);
        }
        log.scan(start..i64::MAX)
            .depth(Depth::Batches)
            .for_each(|event| match event {
                Event::Batch(batch) => states.take(&batch, log),
                Event::Gap(gap) => {
                    states.transactions.gap(&gap, log);
                    diagnostics.extend(gap.problem());
                }
            });
        states
    }

    fn take(&mut self, batch: &Batch<'_>, log: &Log) {
        let header = batch.header;
        self.transactions.batch(header, batch.marker(), log);
        if header.producer_id >= 0 || header.is_transactional() {
            let last = LastWrite {
                producer_epoch: header.producer_epoch,
                sequence: header.sequence_at(header.last_offset).unwrap_or(-1),
                timestamp: header.max_timestamp,
            };
            self.last_writes.insert(header.producer_id, last);
        }
    }
}

/// In offset order.
pub fn open_transactions(log: &Log, diagnostics: &Diagnostics) -> Vec<OpenTxn> {
    let states = ProducerStates::load(log, diagnostics);
    let ongoing = states.transactions.ongoing();
    let mut open = Vec::from_iter(ongoing.map(|(producer_id, txn)| OpenTxn {
        producer_id,
        producer_epoch: states.last_writes[&producer_id].producer_epoch,
        first_offset: txn.first_offset,
        marker_may_be_lost: txn.marker_missing_at.is_some(),
        ..OpenTxn::default()
    }));
    open.sort_by_key(|txn| (txn.first_offset, txn.producer_id));
    count_records(log, &mut open, diagnostics);
    open
}

/// The offset and the producers of the newest readable producer snapshot within the log.
fn newest_snapshot(log: &Log, diagnostics: &Diagnostics) -> Option<(i64, Vec<ProducerEntry>)> {
    let in_log = log.local_start_offset()..=log.log_end_offset();
    let newest_first = log.producer_snapshots().iter().rev();
    let mut offsets = newest_first.filter(|offset| in_log.contains(offset));
    offsets.find_map(|&offset| {
        let producers = log.producer_snapshot(offset).inspect_err(|why| {
            let file = log.file(offset, FileKind::Snapshot);
            let message = format!("{why}; skipped this snapshot");
            let warning = Diagnostic::warning(Code::BadProducerSnapshot, &file, message);
            diagnostics.report(warning);
        });
        Some((offset, producers.ok()??))
    })
}

/// Fills in each transaction's record counts and first timestamp.
fn count_records(log: &Log, open: &mut [OpenTxn], diagnostics: &Diagnostics) {
    let Some(first) = open.first() else { return };
    let start = first.first_offset.max(log.local_start_offset());
    let index_of_producer: HashMap<_, _> =
        open.iter().map(|txn| txn.producer_id).zip(0..).collect();
    // `total` counts the records scanned, and `before[i]` is its value where `open[i]` began.
    let (mut total, mut before) = (0, Vec::new());
    log.scan(start..i64::MAX)
        .depth(Depth::Batches)
        .for_each(|event| match event {
            Event::Gap(gap) => diagnostics.extend(gap.problem()),
            Event::Batch(Batch { header, .. }) if header.is_control() => {}
            Event::Batch(Batch { header, .. }) => {
                let from_start = header.next_offset() - start;
                let records = from_start.min(header.count.into()).unsigned_abs();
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
        });
    for (txn, before) in open.iter_mut().zip(before) {
        txn.hidden_records = total - before;
    }
}
