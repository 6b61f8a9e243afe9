//! The report of `txns`: open transactions, and whether anything will end them.

mod coordinators;
mod open;

use std::cell::LazyCell;
use std::collections::HashMap;

use serde::Serialize;

pub use coordinators::TxnState;
#[cfg(feature = "serve")]
pub use open::ProducerStates;

use crate::cluster::Cluster;
use crate::diagnostic::Diagnostics;
use crate::log::TopicPartition;
use crate::source::{Partition, Source, newest_timestamp};
use crate::util::text;
use coordinators::Coordinators;
use open::open_transactions;

#[derive(Serialize)]
pub struct TxnsReport {
    pub open: Vec<TxnRow>,
    pub copy_timestamp: Option<i64>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct TxnRow {
    pub topic: String,
    pub partition: i32,
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub first_offset: i64,
    /// The partition's last stable offset, which its oldest open transaction holds back.
    pub last_stable_offset: i64,
    pub records: u64,
    pub hidden_records: u64,
    pub start_timestamp: Option<i64>,
    /// The transaction's age at the time of the copy.
    pub age_ms: Option<i64>,
    pub transactional_id: Option<String>,
    pub coordinator_state: Option<String>,
    pub state: TxnState,
    pub reason: String,
    /// How to abort the transaction in the running cluster, if it hangs.
    pub abort_command: Option<String>,
}

/// The transactional id that each producer id stands for now, as far as `__transaction_state` is here.
pub struct TransactionalIds(HashMap<i64, String>);

impl TransactionalIds {
    /// Reports no damage, which costs only a name.
    pub fn load(source: &Source) -> Self {
        let unreported = Diagnostics::default();
        let coordinators = Coordinators::load(source, source.cluster(), &unreported);
        Self(coordinators.into_transactional_ids())
    }

    pub fn get(&self, producer_id: i64) -> Option<&str> {
        Some(self.0.get(&producer_id)?)
    }
}

/// The open transactions of `partitions`, in their order and then by offset.
pub fn transactions(
    source: &Source,
    cluster: &Cluster,
    partitions: &[&Partition],
    diagnostics: &Diagnostics,
) -> Vec<TxnRow> {
    // Usually no transaction is open, and then the coordinators' logs need not be read.
    let loaded = LazyCell::new(|| {
        let coordinators = Coordinators::load(source, cluster, diagnostics);
        (coordinators, source.copy_time(cluster))
    });
    let mut found = Vec::new();
    for partition in partitions {
        let Some(log) = partition.log() else { continue };
        let open = open_transactions(log, diagnostics);
        let Some(oldest) = open.first() else { continue };
        let (coordinators, copy_time) = &*loaded;
        let last_stable_offset = oldest.first_offset.max(log.log_start_offset());
        // Without the metadata log's heartbeat, the coordinators may have been silent for long.
        let now = match cluster.image() {
            Some(_) => *copy_time,
            None => (*copy_time).max(newest_timestamp(log)),
        };
        let name = partition.name();
        for txn in &open {
            let known = coordinators.metadata(txn.producer_id);
            let start_timestamp = known
                .filter(|known| known.owes_marker(name))
                .and_then(|known| known.start_timestamp)
                .or(txn.first_timestamp);
            let (state, reason) = coordinators.judge(partition.replica(), log, txn);
            found.push(TxnRow {
                topic: name.topic.clone(),
                partition: name.partition,
                producer_id: txn.producer_id,
                producer_epoch: txn.producer_epoch,
                first_offset: txn.first_offset,
                last_stable_offset,
                records: txn.records,
                hidden_records: txn.hidden_records,
                start_timestamp,
                age_ms: now
                    .zip(start_timestamp)
                    .map(|(now, start)| now.saturating_sub(start))
                    .filter(|&age| age >= 0),
                transactional_id: known.map(|known| known.transactional_id.clone()),
                coordinator_state: known.map(|known| known.status.clone()),
                state,
                reason,
                abort_command: (state == TxnState::Hanging)
                    .then(|| abort_command(name, txn.first_offset)),
            });
        }
    }

    found
}

fn abort_command(name: &TopicPartition, first_offset: i64) -> String {
    format!(
        "kafka-transactions.sh --bootstrap-server HOST:PORT abort --topic {} --partition {} --start-offset {first_offset}",
        text::shell_word(&name.topic),
        name.partition
    )
}
