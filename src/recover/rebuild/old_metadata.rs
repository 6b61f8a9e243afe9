//! What is left of the old cluster's metadata log, which may be stale or damaged.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::cluster::{Cluster, Image, Metadata, Snapshot, SnapshotId, StaticConfig, Until};
use crate::diagnostic::{Code, Diagnostic};
use crate::log::{Event, Log};
use crate::payload::internal;
use crate::segment::Record;
use crate::source::{METADATA_TOPIC, Replica, Source};

pub(super) const METADATA_TOPIC_ID: &str = "AAAAAAAAAAAAAAAAAAAAAQ";
/// A damaged copy is taken over an intact one only if it is this much newer.
const HOUR_MS: i64 = 3_600_000;

/// Whether this is a metadata log, perhaps in a renamed folder, or one snapshot named by itself.
pub(super) fn is_metadata_log(replica: &Replica) -> bool {
    replica.name().topic == METADATA_TOPIC
        || snapshot_id(replica).is_some()
        || (replica.is_renamed() && replica.topic_id().as_deref() == Some(METADATA_TOPIC_ID))
}

fn snapshot_id(replica: &Replica) -> Option<SnapshotId> {
    SnapshotId::parse(replica.path().file_name()?.to_str()?)
}

/// Every copy of the metadata log that was given. They need not share a history: one may be from a
/// quorum that was formatted in the hope of a quick fix.
#[derive(Default)]
pub(super) struct Copies<'a> {
    copies: Vec<Summary<'a>>,
    /// The ids of the topics that any copy saw deleted.
    pub deleted: BTreeSet<String>,
    /// The name of each topic that any copy has, by id.
    pub names: BTreeMap<String, String>,
    /// The highest end offset and the highest epoch of all copies.
    pub end: (i64, i32),
}

struct Summary<'a> {
    replica: &'a Replica,
    log: &'a Log,
    topic_ids: BTreeSet<String>,
    /// Its last timestamp, less a penalty for damage.
    freshness: i64,
}

impl<'a> Copies<'a> {
    pub fn read(source: &'a Source) -> Self {
        let mut all = Self::default();
        for replica in source.replicas().iter().filter(|it| is_metadata_log(it)) {
            if let Ok(log) = replica.try_log() {
                all.add(replica, log);
            }
        }
        all
    }

    fn add(&mut self, replica: &'a Replica, log: &'a Log) {
        let metadata = Metadata::load_with_history(log, Until::End);
        if metadata.last.is_none() && !metadata.diagnostics.has_errors() {
            // It has only been formatted.
            return;
        }
        let topics = &metadata.image.topics;
        let names = topics.live().map(|it| (it.id.clone(), it.name.clone()));
        self.names.extend(names);
        self.deleted
            .extend(topics.deleted().iter().map(|it| it.id.clone()));

        let snapshots = Snapshot::list(log).into_iter().map(|it| it.id);
        let epochs = log.leader_epochs().0.into_iter();
        let ends = (snapshots
            .chain(snapshot_id(replica))
            .map(|id| (id.end_offset, id.epoch)))
        .chain(epochs.map(|entry| (log.log_end_offset(), entry.epoch)));
        self.end = ends.fold(self.end, |a, b| (a.0.max(b.0), a.1.max(b.1)));

        let penalty = if metadata.image.has_gaps { HOUR_MS } else { 0 };
        self.copies.push(Summary {
            replica,
            log,
            topic_ids: topics.live().map(|it| it.id.clone()).collect(),
            freshness: metadata
                .last
                .map_or(i64::MIN, |at| at.timestamp.saturating_sub(penalty)),
        });
    }

    /// The copy that knows the most of these topics, and then the newest.
    pub fn best_for(&self, topic_ids: &BTreeSet<&str>) -> Option<OldMetadata<'a>> {
        let best = self.copies.iter().max_by_key(|copy| {
            let known = topic_ids.iter().filter(|&&id| copy.topic_ids.contains(id));
            (known.count(), copy.freshness)
        })?;
        Some(OldMetadata::load(best.replica, best.log))
    }
}

/// The one copy from which settings are taken.
pub(super) struct OldMetadata<'a> {
    pub replica: &'a Replica,
    pub cluster: Cluster,
    /// The records that go into the new snapshot byte for byte, by kind and then by identity. The
    /// image keeps no secrets, and not the numbers behind an ACL's names.
    pub records: BTreeMap<&'static str, BTreeMap<String, Vec<u8>>>,
    pub next_producer_id: i64,
    pub diagnostics: Vec<Diagnostic>,
}

pub(super) const ACL: &str = "ACCESS_CONTROL_ENTRY_RECORD";
pub(super) const SCRAM_CREDENTIAL: &str = "USER_SCRAM_CREDENTIAL_RECORD";
pub(super) const DELEGATION_TOKEN: &str = "DELEGATION_TOKEN_RECORD";

impl<'a> OldMetadata<'a> {
    fn load(replica: &'a Replica, log: &Log) -> Self {
        let cluster = Cluster::load(Some(log), StaticConfig::default());
        let mut old = Self {
            replica,
            diagnostics: cluster.diagnostics().all(),
            cluster,
            records: BTreeMap::new(),
            next_producer_id: 0,
        };
        if let Err(why) = old.read_records(log) {
            let message = format!("{why:#}; settings, ACLs and credentials may be missing");
            let error = Diagnostic::error(Code::BadMetadataSnapshot, replica.path(), message);
            old.diagnostics.push(error.unread());
        }
        // The image knows better which ACLs exist, as it heeds metadata transactions.
        if let (Some(acls), Some(image)) = (old.records.get_mut(ACL), old.cluster.image()) {
            acls.retain(|id, _| image.acls.contains_key(id));
        }
        old
    }

    /// Goes over the same snapshot and offsets as the replay.
    fn read_records(&mut self, log: &Log) -> Result<()> {
        if let Some(id) = snapshot_id(self.replica) {
            let path = self.replica.path().clone();
            return Snapshot { id, path }.read(&mut log.decoder(), |record| self.see(record));
        }
        let start = Metadata::load(log, Until::End).history_from;
        let mut snapshots = Snapshot::list(log).into_iter().rev();
        if let Some(snapshot) = snapshots.find(|it| start > 0 && it.id.end_offset == start) {
            snapshot.read(&mut log.decoder(), |record| self.see(record))?;
        }
        log.scan(start..i64::MAX).for_each(|event| match event {
            Event::Batch(batch) if !batch.header.is_control() => {
                for record in batch.records.iter() {
                    self.see(&record);
                }
            }
            _ => {}
        });
        Ok(())
    }

    fn see(&mut self, record: &Record) {
        let bytes = record.value.unwrap_or_default();
        let Ok(message) = internal::metadata(bytes) else {
            return;
        };
        let (data, removed) = (&message.data, message.kind.strip_prefix("REMOVE_"));
        let kind = removed.unwrap_or(message.kind);
        let identity = match kind {
            ACL => data.uuid("id"),
            DELEGATION_TOKEN => data.string("tokenId"),
            SCRAM_CREDENTIAL => (data.int::<i8>("mechanism").zip(data.str("name")))
                .map(|(mechanism, user)| format!("{mechanism} {user}")),
            "PRODUCER_IDS_RECORD" => {
                let next = data.int("nextProducerId").unwrap_or(0);
                self.next_producer_id = self.next_producer_id.max(next);
                None
            }
            _ => None,
        };
        if let Some(identity) = identity {
            let records = self.records.entry(kind).or_default();
            match removed {
                Some(_) => records.remove(&identity),
                None => records.insert(identity, bytes.to_vec()),
            };
        }
    }

    pub fn image(&self) -> &Image {
        self.cluster.image().expect("it was loaded from a log")
    }

    /// How many records of this kind are carried over.
    pub fn count(&self, kind: &str) -> usize {
        self.records.get(kind).map_or(0, BTreeMap::len)
    }
}
