//! Judges an open transaction by what the transaction coordinators know of its producer.

use std::collections::HashMap;
use std::iter::once;

use serde::Serialize;

use super::open::OpenTxn;
use crate::audit::coordinator::{self, CoordinatorPartitions};
use crate::cluster::Cluster;
use crate::diagnostic::Diagnostics;
use crate::log::{Log, TopicPartition};
use crate::payload::internal::{Coordinator, Struct, TRANSACTION_STATE};
use crate::source::{Replica, Source};
use crate::util::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TxnState {
    /// The coordinator will end it.
    Ongoing,
    /// Nothing will ever end it.
    Hanging,
    Unknown,
}

/// The newest record of one transactional id in `__transaction_state`.
#[derive(Clone)]
pub struct TransactionMetadata {
    pub transactional_id: String,
    producer_id: i64,
    /// A producer whose epochs have run out gets a new id in the middle of a commit.
    previous_producer_id: Option<i64>,
    producer_epoch: i16,
    pub status: String,
    partitions: Vec<TopicPartition>,
    pub start_timestamp: Option<i64>,
    timeout_ms: i64,
    /// The reason, if any, why a newer record may be missing here.
    why_uncertain: Option<String>,
}

impl TransactionMetadata {
    fn read(key: &Struct, value: &Struct) -> Option<Self> {
        let mut partitions = Vec::new();
        for topic in value.structs("transactionPartitions") {
            let (name, numbers) = (topic.str("topic")?, topic.ints("partitionIds")?);
            partitions.extend(numbers.iter().map(|&n| TopicPartition::new(name, n)));
        }
        let start_timestamp = value.int("transactionStartTimestampMs");
        Some(Self {
            transactional_id: key.string("transactionalId")?,
            producer_id: value.int("producerId")?,
            previous_producer_id: value.int("previousProducerId"),
            producer_epoch: value.int("producerEpoch")?,
            status: value.string("transactionStatus")?,
            partitions,
            start_timestamp: start_timestamp.filter(|&time| time >= 0),
            timeout_ms: value.int("transactionTimeoutMs")?,
            why_uncertain: None,
        })
    }

    /// Whether the coordinator still owes this partition a marker.
    pub fn owes_marker(&self, partition: &TopicPartition) -> bool {
        (self.status == "Ongoing" || self.status.starts_with("Prepare"))
            && self.partitions.contains(partition)
    }
}

/// The state of every transaction coordinator whose partition is in the source.
pub struct Coordinators<'a> {
    cluster: &'a Cluster,
    /// By producer id.
    producers: HashMap<i64, TransactionMetadata>,
    /// The reason, if any, why a producer that is not in `producers` may still have a coordinator.
    why_incomplete: Option<String>,
    diagnostics: &'a Diagnostics,
}

impl<'a> Coordinators<'a> {
    pub fn load(source: &Source, cluster: &'a Cluster, diagnostics: &'a Diagnostics) -> Self {
        let partitions = CoordinatorPartitions::of(TRANSACTION_STATE, source, cluster);
        let mut all = Self {
            cluster,
            producers: HashMap::new(),
            why_incomplete: (!partitions.is_whole() || partitions.present.is_empty()).then(|| {
                format!(
                    "its coordinator may be elsewhere: {TRANSACTION_STATE} has {partitions} here"
                )
            }),
            diagnostics,
        };
        for partition in source.topic(TRANSACTION_STATE) {
            if let Some(log) = partition.log() {
                all.add(partition.replica(), log);
            }
        }
        all
    }

    fn add(&mut self, replica: &Replica, log: &Log) {
        let (mut found, problems) = (Vec::new(), Diagnostics::default());
        coordinator::load(Coordinator::Transaction, log, &problems, |key, value| {
            found.extend(value.and_then(|value| TransactionMetadata::read(&key.data, &value.data)));
        });
        let why_uncertain = match problems.all().is_empty() && reaches_its_end(log) {
            true => self.why_out_of_sync(replica),
            false => Some(format!("some of {} could not be read", replica.name())),
        };
        for mut known in found {
            known.why_uncertain.clone_from(&why_uncertain);
            for id in once(known.producer_id).chain(known.previous_producer_id) {
                self.producers.insert(id, known.clone());
            }
        }
        // The cleaner keeps the first segment's name, so a later start means that files are gone.
        let lost_start = (log.local_start_offset() > 0)
            .then(|| format!("the start of {} is missing", replica.name()));
        self.why_incomplete = self.why_incomplete.take().or(why_uncertain).or(lost_start);
        self.diagnostics.extend(problems.all());
    }

    /// Says so if the metadata log shows that this replica may lack committed records.
    fn why_out_of_sync(&self, replica: &Replica) -> Option<String> {
        let (assignment, broker) = replica.assignment(self.cluster).zip(replica.broker_id())?;
        let (lags, name) = (!assignment.is_complete_on(broker), replica.name());
        lags.then(|| format!("broker {broker}'s replica of {name} was out of sync"))
    }

    pub fn metadata(&self, producer_id: i64) -> Option<&TransactionMetadata> {
        self.producers.get(&producer_id)
    }

    /// By producer id.
    pub fn into_transactional_ids(self) -> HashMap<i64, String> {
        let producers = self.producers.into_iter();
        producers
            .map(|(id, it)| (id, it.transactional_id))
            .collect()
    }

    /// The state of a transaction that is open in `log`, and the reason for it.
    ///
    /// Aborting a transaction that is not hanging breaks its atomicity, so any uncertainty means unknown.
    pub fn judge(&self, replica: &Replica, log: &Log, txn: &OpenTxn) -> (TxnState, String) {
        let known = self.metadata(txn.producer_id);
        let why_uncertain = known.map_or(&self.why_incomplete, |known| &known.why_uncertain);
        if let Some(known) = known.filter(|known| known.owes_marker(replica.name())) {
            let timeout = text::duration(known.timeout_ms);
            let reason = match known.status.as_str() {
                "Ongoing" => format!("its coordinator aborts it at the age of {timeout}"),
                status => format!("its coordinator is in {status} and has yet to write the marker"),
            };
            return (TxnState::Ongoing, reason);
        }
        if known.is_some_and(|known| {
            known.producer_id == txn.producer_id && known.producer_epoch < txn.producer_epoch
        }) {
            let reason = "this copy of its coordinator's state is older than it";
            return (TxnState::Unknown, reason.to_owned());
        }
        let missing = (txn.marker_may_be_lost || !reaches_its_end(log))
            .then(|| "its marker may be among offsets that are missing".to_owned());
        if let Some(why_uncertain) = missing
            .or_else(|| why_uncertain.clone())
            .or_else(|| self.why_out_of_sync(replica))
        {
            return (TxnState::Unknown, why_uncertain);
        }
        let reason = match known.map(|known| known.status.as_str()) {
            Some("Ongoing") => {
                "its coordinator's transaction does not include this partition".to_owned()
            }
            Some(status) => format!("its coordinator is in {status} and will write no marker here"),
            None => "no coordinator knows its producer".to_owned(),
        };
        (TxnState::Hanging, reason)
    }
}

/// Whether `log` has the partition's newest records, as far as the disk can tell.
fn reaches_its_end(log: &Log) -> bool {
    !log.is_part() && log.missing_tail().is_none()
}
