//! Judges each open transaction by what its coordinator knows of it.

mod open;

use std::cell::LazyCell;
use std::collections::HashMap;

use serde::Serialize;

use super::coordinator::{self, CoordinatorPartitions};
use crate::cluster::{Caveats, Cluster};
use crate::log::Log;
use crate::payload::internal::{Coordinator, Struct, TRANSACTION_STATE};
use crate::source::{Partition, Replica, Source, TopicPartition, newest_timestamp};
use crate::util::text;
use open::{Open, open_transactions};

#[derive(Serialize)]
pub struct Report {
    pub open: Vec<Transaction>,
    pub copy_timestamp: Option<i64>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TxnState {
    /// The coordinator will end it.
    Ongoing,
    /// Nothing will ever end it.
    Hanging,
    Unknown,
}

impl TxnState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ongoing => "ongoing",
            Self::Hanging => "hanging",
            Self::Unknown => "unknown",
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Transaction {
    pub topic: String,
    pub partition: i32,
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub first_offset: i64,
    /// The partition's, which its oldest open transaction pins.
    pub last_stable_offset: i64,
    pub records: u64,
    pub hidden_records: u64,
    pub start_timestamp: Option<i64>,
    /// At the time of the copy.
    pub age_ms: Option<i64>,
    pub transactional_id: Option<String>,
    pub coordinator_state: Option<String>,
    pub state: TxnState,
    pub reason: String,
    /// How to abort the transaction in the running cluster, if it hangs.
    pub abort_command: Option<String>,
}

/// The open transactions of `partitions`, in their order and then by offset.
pub fn transactions(
    source: &Source,
    cluster: &Cluster,
    partitions: &[&Partition],
    caveats: &mut Caveats,
) -> Vec<Transaction> {
    let coordinators = LazyCell::new(|| Coordinators::load(source, cluster));
    let mut found = Vec::new();
    for partition in partitions {
        let Some(log) = partition.log() else { continue };
        let open = open_transactions(log, caveats);
        let Some(first) = open.iter().map(|txn| txn.first_offset).min() else {
            continue;
        };
        let last_stable_offset = first.max(log.log_start_offset());
        let now = coordinators.now(log);
        let describe =
            |txn| coordinators.describe(partition.replica(), log, txn, last_stable_offset, now);
        found.extend(open.iter().map(describe));
    }
    if !found.is_empty() {
        caveats.extend(coordinators.caveats.clone());
    }
    found
}

/// A coordinator's last word on one transactional id.
struct Entry {
    transactional_id: String,
    producer_id: i64,
    producer_epoch: i16,
    status: String,
    partitions: Vec<TopicPartition>,
    start_timestamp: Option<i64>,
    timeout_ms: i64,
}

impl Entry {
    fn read(key: &Struct, value: &Struct) -> Option<Self> {
        let mut partitions = Vec::new();
        for topic in value.structs("transactionPartitions") {
            let (name, numbers) = (topic.str("topic")?, topic.ints("partitionIds")?);
            partitions.extend(
                numbers
                    .into_iter()
                    .map(|number| TopicPartition::new(name, number)),
            );
        }
        Some(Self {
            transactional_id: key.string("transactionalId")?,
            producer_id: value.int("producerId")?,
            producer_epoch: value.int("producerEpoch")?,
            status: value.string("transactionStatus")?,
            partitions,
            start_timestamp: value
                .int("transactionStartTimestampMs")
                .filter(|&time| time >= 0),
            timeout_ms: value.int("transactionTimeoutMs")?,
        })
    }

    /// Whether the coordinator still owes this partition a marker.
    fn covers(&self, partition: &TopicPartition) -> bool {
        (self.status == "Ongoing" || self.status.starts_with("Prepare"))
            && self.partitions.contains(partition)
    }
}

struct Coordinators<'a> {
    cluster: &'a Cluster,
    /// By producer id, each with why its partition's word may not be final.
    entries: HashMap<i64, (Entry, Option<String>)>,
    /// Why a producer that has no entry here may have one elsewhere.
    doubt: Option<String>,
    copy_time: Option<i64>,
    caveats: Caveats,
}

impl<'a> Coordinators<'a> {
    fn load(source: &Source, cluster: &'a Cluster) -> Self {
        let coverage = CoordinatorPartitions::of(TRANSACTION_STATE, source, cluster);
        let mut all = Self {
            cluster,
            entries: HashMap::new(),
            doubt: (!coverage.is_whole() || coverage.held.is_empty()).then(|| {
                format!("its coordinator may be elsewhere: {TRANSACTION_STATE} has {coverage} here")
            }),
            copy_time: source.copy_time(cluster),
            caveats: Caveats::default(),
        };
        for partition in source.topic(TRANSACTION_STATE) {
            if let Some(log) = partition.log() {
                all.add(partition.replica(), log);
            }
        }
        all
    }

    fn add(&mut self, replica: &Replica, log: &Log) {
        let (mut entries, mut caveats) = (Vec::new(), Caveats::default());
        coordinator::load(Coordinator::Transaction, log, &mut caveats, |key, value| {
            let Some(value) = value.map(|value| &value.data) else {
                return;
            };
            // A producer whose epochs have run out gets a new id in the middle of a commit.
            for id in ["producerId", "previousProducerId"]
                .into_iter()
                .filter_map(|field| value.int(field))
            {
                entries.extend(Entry::read(&key.data, value).map(|entry| (id, entry)));
            }
        });
        let doubt = match caveats.is_complete() && reaches_its_end(log) {
            true => self.may_lag(replica),
            false => Some(format!("some of {} could not be read", replica.name())),
        };
        self.entries.extend(
            entries
                .into_iter()
                .map(|(id, entry)| (id, (entry, doubt.clone()))),
        );
        // The cleaner keeps the first segment's name, so a later start means that files are gone.
        let lost_start = (log.local_start_offset() > 0)
            .then(|| format!("the start of {} is missing", replica.name()));
        self.doubt = self.doubt.take().or(doubt).or(lost_start);
        self.caveats.extend(caveats);
    }

    fn may_lag(&self, replica: &Replica) -> Option<String> {
        let (assignment, broker) = replica.assignment(self.cluster).zip(replica.broker_id())?;
        let lags = !assignment.is_complete_on(broker);
        lags.then(|| {
            format!(
                "broker {broker}'s replica of {} was out of sync",
                replica.name()
            )
        })
    }

    /// Without the metadata log's heartbeat, the coordinators may have been silent for long.
    fn now(&self, log: &Log) -> Option<i64> {
        match self.cluster.image() {
            Some(_) => self.copy_time,
            None => self.copy_time.max(newest_timestamp(log)),
        }
    }

    fn describe(
        &self,
        replica: &Replica,
        log: &Log,
        txn: &Open,
        last_stable_offset: i64,
        now: Option<i64>,
    ) -> Transaction {
        let entry = self.entries.get(&txn.producer_id).map(|(entry, _)| entry);
        let current = entry.filter(|entry| entry.covers(replica.name()));
        let start_timestamp = current
            .and_then(|entry| entry.start_timestamp)
            .or(txn.first_timestamp);
        let (state, reason) = self.judge(replica, log, txn);
        Transaction {
            topic: replica.name().topic.clone(),
            partition: replica.name().partition,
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
            transactional_id: entry.map(|entry| entry.transactional_id.clone()),
            coordinator_state: entry.map(|entry| entry.status.clone()),
            state,
            reason,
            abort_command: (state == TxnState::Hanging)
                .then(|| abort_command(replica.name(), txn.first_offset)),
        }
    }

    /// Aborting a transaction that is not hanging breaks its atomicity, so any doubt means unknown.
    fn judge(&self, replica: &Replica, log: &Log, txn: &Open) -> (TxnState, String) {
        let (entry, doubt) = match self.entries.get(&txn.producer_id) {
            Some((entry, doubt)) => (Some(entry), doubt),
            None => (None, &self.doubt),
        };
        if let Some(entry) = entry.filter(|entry| entry.covers(replica.name())) {
            let reason = match entry.status.as_str() {
                "Ongoing" => format!(
                    "its coordinator aborts it at the age of {}",
                    text::duration(entry.timeout_ms)
                ),
                status => format!("its coordinator is in {status} and has yet to write the marker"),
            };
            return (TxnState::Ongoing, reason);
        }
        if entry.is_some_and(|entry| {
            entry.producer_id == txn.producer_id && entry.producer_epoch < txn.producer_epoch
        }) {
            return (
                TxnState::Unknown,
                "this copy of its coordinator's state is older than it".to_owned(),
            );
        }
        let missing = (txn.in_doubt || !reaches_its_end(log))
            .then(|| "its marker may be among offsets that are missing".to_owned());
        if let Some(doubt) = missing
            .or_else(|| doubt.clone())
            .or_else(|| self.may_lag(replica))
        {
            return (TxnState::Unknown, doubt);
        }
        let reason = match entry {
            Some(entry) if entry.status == "Ongoing" => {
                "its coordinator's transaction does not include this partition".to_owned()
            }
            Some(entry) => format!(
                "its coordinator is in {} and will write no marker here",
                entry.status
            ),
            None => "no coordinator knows its producer".to_owned(),
        };
        (TxnState::Hanging, reason)
    }
}

fn abort_command(name: &TopicPartition, first_offset: i64) -> String {
    format!(
        "kafka-transactions.sh --bootstrap-server HOST:PORT abort --topic {} --partition {} --start-offset {first_offset}",
        text::shell_word(&name.topic),
        name.partition
    )
}

fn reaches_its_end(log: &Log) -> bool {
    !log.is_part() && log.missing_tail().is_none()
}
