//! Reads `__consumer_offsets` and `__transaction_state` as their coordinators do at start-up.

use std::fmt;

use hashbrown::HashMap;
use serde::Serialize;

use crate::cluster::{Cluster, SkippedRecords};
use crate::diagnostic::{Code, Diagnostic, Diagnostics};
use crate::log::{Event, Fate, LeftoverReason, Log};
use crate::payload::internal::{CONSUMER_OFFSETS, Coordinator, Message, TRANSACTION_STATE};
use crate::source::Source;

#[derive(Default)]
struct LatestRecord {
    offset: i64,
    value: Option<Vec<u8>>,
}

/// Visits the newest committed record of each key, in the log's order: its key, and its value
/// unless it is a tombstone.
///
/// Unlike a consumer, a coordinator reads on past an open transaction.
pub fn load(
    coordinator: Coordinator,
    log: &Log,
    diagnostics: &Diagnostics,
    mut visit: impl FnMut(&Message, Option<&Message>),
) {
    let topic = match coordinator {
        Coordinator::Group => CONSUMER_OFFSETS,
        _ => TRANSACTION_STATE,
    };
    // Nearly all records are superseded, and those need no decoding.
    let mut records: Vec<_> = latest_by_key(log, diagnostics).into_iter().collect();
    records.sort_unstable_by_key(|(_, latest)| latest.offset);
    let mut skipped = SkippedRecords::default();
    for (key, LatestRecord { offset, value }) in &records {
        match coordinator.record(key, value.as_deref()) {
            Ok((key, value)) => visit(&key, value.as_ref()),
            Err(error) => skipped.add(*offset, error),
        }
    }
    skipped.report(log.folder(), topic, diagnostics);
}

/// The newest committed record of each key.
fn latest_by_key(log: &Log, diagnostics: &Diagnostics) -> HashMap<Vec<u8>, LatestRecord> {
    let mut latest: HashMap<Vec<u8>, LatestRecord> = HashMap::new();
    let mut has_unknown_fates = false;
    log.scan(log.expected_start_offset()..i64::MAX)
        .for_each(|event| match event {
            Event::Gap(gap) => diagnostics.extend(gap.problem()),
            Event::Batch(batch) if batch.header.is_control() => {}
            Event::Batch(batch) => match batch.fate() {
                Some(Fate::Aborted | Fate::Open) => {}
                Some(Fate::Unknown) => has_unknown_fates = true,
                Some(Fate::Committed) | None => {
                    for record in batch.records.iter() {
                        let key = record.key.unwrap_or_default();
                        let entry = latest.entry_ref(key).or_default();
                        entry.offset = record.offset;
                        match (&mut entry.value, record.value) {
                            (Some(old), Some(new)) => new.clone_into(old),
                            (old, new) => *old = new.map(<[u8]>::to_vec),
                        }
                    }
                }
            },
        });
    if has_unknown_fates {
        let message = "left out transactional commits whose marker is lost";
        diagnostics.report(Diagnostic::error(Code::LostMarker, log.folder(), message));
    }
    latest
}

/// How much of a coordinator's topic the source holds. Each group and each transactional id lives
/// in just one of its partitions.
#[derive(Debug, Serialize)]
pub struct CoordinatorPartitions {
    /// The numbers of the partitions that are here and can be listed.
    #[serde(rename = "held")]
    pub present: Vec<i32>,
    pub total: i64,
    /// Whether `total` is Kafka's default, for want of a metadata log or a setting.
    pub total_is_assumed: bool,
    /// How many of its folders with records a broker has renamed to `-stray`. They are not read.
    #[serde(skip)]
    pub strays: usize,
}

impl CoordinatorPartitions {
    pub fn of(topic: &str, source: &Source, cluster: &Cluster) -> Self {
        let readable = source.topic(topic).iter().filter(|one| one.log().is_some());
        let present = Vec::from_iter(readable.map(|one| one.name().partition));
        let count = cluster.settings(topic, None, None).partition_count();
        let was_never_created = cluster
            .image()
            .is_some_and(|image| !image.has_gaps && image.topics.by_name(topic).is_none());
        let (total, total_is_assumed) = match count {
            Some(count) if !(was_never_created && present.is_empty()) => {
                (count.value, count.is_assumed())
            }
            _ => (0, false),
        };
        let at_least = present.last().map_or(0, |&last| i64::from(last) + 1);
        let strays = source.replicas().iter().filter(|replica| {
            let is_stray = replica.name().topic == topic
                && replica.leftover() == Some(LeftoverReason::StrayReplica);
            is_stray && replica.try_log().is_ok_and(|log| log.size() > 0)
        });
        Self {
            strays: strays.count(),
            present,
            total: total.max(at_least),
            total_is_assumed,
        }
    }

    pub fn is_whole(&self) -> bool {
        self.present.len() as i64 == self.total
    }
}

impl fmt::Display for CoordinatorPartitions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (present, total) = (self.present.len(), self.total);
        match self.total_is_assumed {
            true => write!(f, "{present} of an assumed {total} partitions"),
            false => write!(f, "{present} of {total} partitions"),
        }
    }
}
