//! One partition directory's way through start-up.

use jiff::Timestamp;

use super::census::{Census, Reach};
use super::effects::Effects;
use super::log::{self, Given, TxnIndexCheck};
use super::node::{Mode, Node, is_metadata_log};
use super::ownership::Written;
use super::{retention, snapshot, text};
use crate::cluster::{Settings, keys};
use crate::diagnostic::{Broker, BrokerAction, Code, Diagnostic, Severity};
use crate::log::checkpoint::{Malformed, read_parsed};
use crate::log::{Compacted, FileKind, LEADER_EPOCH_CHECKPOINT, Log, Segment, describe_offsets};
use crate::source::{METADATA_TOPIC, PARTITION_METADATA, Replica};
use crate::storage::EntryKind;
use crate::util::text::count;

/// The metadata log's topic id.
const METADATA_TOPIC_ID: u128 = 1;

/// Whether start-up believes a segment's indexes, or writes them anew.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recovery {
    BelievesIndexes,
    Rebuilds,
    /// It rebuilds them because it finds the `.txnindex` corrupt.
    RebuildsForTxnIndex,
}

impl Node<'_> {
    /// What a scan must know beforehand, to judge the segment's indexes.
    pub fn recovery(&self, replica: &Replica, log: &Log, segment: &Segment) -> Recovery {
        let (given, whole) = (self.given(replica), log.whole());
        let first_unflushed = whole
            .segments()
            .get(whole.segment_index(given.recovery_point));
        let is_unflushed = !given.was_clean
            && first_unflushed.is_some_and(|it| it.base_offset() <= segment.base_offset());
        // No broker will serve a leftover by its indexes.
        if is_unflushed || replica.leftover().is_some() || !segment.has(FileKind::Index) {
            return Recovery::Rebuilds;
        }
        match TxnIndexCheck::of(
            &segment.bytes_or_empty(FileKind::TxnIndex),
            segment.base_offset(),
        ) {
            TxnIndexCheck::Corrupt => Recovery::RebuildsForTxnIndex,
            _ => Recovery::BelievesIndexes,
        }
    }

    fn given(&self, replica: &Replica) -> Given {
        match self.disk_of(replica).filter(|_| !is_metadata_log(replica)) {
            Some(disk) => {
                let interval = self.settings(replica).get(keys::INDEX_INTERVAL_BYTES).value;
                disk.given(replica, interval.max(0) as usize)
            }
            None => Given::METADATA_LOG,
        }
    }

    /// Start-up looks a topic's settings up by name, whatever the folder's topic id.
    fn settings<'a>(&'a self, replica: &'a Replica) -> Settings<'a> {
        self.cluster()
            .settings(&replica.name().topic, None, self.id())
    }

    /// The findings about the files that Kafka parses before it reads a log.
    pub fn check_small_files(&self, replica: &Replica, log: &Log) -> Vec<Diagnostic> {
        let files = log
            .other_entries()
            .iter()
            .filter(|entry| entry.kind == EntryKind::File);
        let mut foreign = Vec::from_iter(files.map(|entry| &entry.name));
        let is_foreign = |name: &str| {
            log::is_foreign(name) || (is_metadata_log(replica) && snapshot::is_foreign(name))
        };
        foreign.retain(|name| is_foreign(&name.to_string_lossy()));
        foreign.sort_unstable();
        let foreign = foreign.into_iter().map(|name| {
            let message =
                "it ends like one of Kafka's files, but is not named by an offset; it was not read";
            Diagnostic::refusal(Code::ForeignFile, &log.folder().join(name), message)
                .remedy("Move it out of log.dirs.")
        });
        let path = log.folder().join(LEADER_EPOCH_CHECKPOINT);
        let parse =
            |bytes: &[u8]| text::leader_epochs(bytes).map_err(|why| Malformed(why.to_string()));
        let epochs = read_parsed(&path, parse).err();
        let epochs =
            epochs.map(|why| Diagnostic::refusal(Code::BadCheckpoint, &path, why.to_string()));
        foreign
            .chain(epochs)
            .chain(self.bad_partition_metadata(replica))
            .chain(compressed_segments(log))
            .collect()
    }

    fn bad_partition_metadata(&self, replica: &Replica) -> Option<Diagnostic> {
        let (path, metadata_id) = (
            replica.path().join(PARTITION_METADATA),
            text::uuid_text(METADATA_TOPIC_ID),
        );
        let why = match read_parsed(&path, text::partition_metadata) {
            Err(why) => why.to_string(),
            Ok(Some(id)) if is_metadata_log(replica) && id != metadata_id => {
                format!("the topic id is {id}, not the metadata log's")
            }
            Ok(_) => return None,
        };
        let id = is_metadata_log(replica).then_some(metadata_id);
        let remedy = self.give_topic_id(replica, id.or_else(|| replica.topic_id()));
        Some(Diagnostic::refusal(Code::BadPartitionMetadata, &path, why).remedy(remedy))
    }

    /// Adds what start-up would do to the `findings` of a log's scan. Returns how many records the
    /// first retention check would rightly delete.
    pub fn load(
        &self,
        replica: &Replica,
        log: &Log,
        census: &Census<'_>,
        written: Option<Written>,
        findings: &mut Vec<Diagnostic>,
    ) -> u64 {
        let is_served = replica.leftover().is_none() && !is_metadata_log(replica);
        let mut effects = Effects {
            findings,
            log,
            census,
            reach: is_served.then(|| Reach::new(census, log.local_start_offset())),
        };
        let mut records_expired = 0;
        // `LogManager` passes over the metadata topic, and KRaft opens just one folder of it.
        let is_loaded = replica.name().topic != METADATA_TOPIC
            || (is_metadata_log(replica) && self.mode != Mode::ZooKeeper);
        if !replica.is_whole() || replica.is_renamed() {
            let unknown = || {
                Broker::new(
                    BrokerAction::Unknown,
                    "depends on the whole partition directory, under its own name",
                )
            };
            let damage = findings
                .iter_mut()
                .filter(|it| it.code.is_damage() && it.severity != Severity::Note);
            damage.for_each(|finding| finding.broker = Some(unknown()));
        } else if is_metadata_log(replica) {
            let is_own = self
                .metadata_folders
                .first()
                .is_some_and(|it| std::ptr::eq(*it, replica));
            if let Some(metadata_log) = self.metadata_log().filter(|_| is_own) {
                metadata_log.tell(self, &mut effects, written.is_some());
            }
        } else {
            records_expired = self.load_partition(replica, written, &mut effects);
        }
        if replica.leftover().is_some() || !is_loaded {
            findings
                .iter_mut()
                .for_each(|finding| as_leftover(finding, is_loaded));
        }
        records_expired
    }

    fn load_partition(
        &self,
        replica: &Replica,
        written: Option<Written>,
        effects: &mut Effects<'_>,
    ) -> u64 {
        let (log, given) = (effects.log, self.given(replica));
        let loaded = log::load(replica.path(), given, Some(effects.census));
        effects.loading(&loaded);
        effects.remaining_damage(&loaded);
        if replica.leftover().is_some() {
            return 0;
        }
        effects
            .findings
            .extend(doubtful_start(log, given.log_start).filter(|_| !loaded.is_wiped));
        if let Some(written) = written {
            self.check_ownership(replica, written, effects);
        }
        let settings = self.settings(replica);
        let is_only_compacted = !settings.knows_overrides()
            && matches!(
                log.compacted_given(|| effects.census.has_cleaned_batch),
                Compacted::Now | Compacted::Apparently
            );
        // Under tiered storage, retention removes from this disk only what the tier has.
        let deletes = settings.cleanup_policy().value.delete
            && !is_only_compacted
            && !settings.get(keys::REMOTE_STORAGE_ENABLE).value;
        if !deletes || loaded.failure.is_some() {
            return 0;
        }
        let now = Timestamp::now().as_millisecond();
        effects.retention(&retention::first_check(
            &loaded,
            given.log_start,
            &settings,
            now,
        ))
    }
}

/// The rest of the forecast is for the directory as it would be once they are unpacked.
fn compressed_segments(log: &Log) -> Option<Diagnostic> {
    let compressed = Some(log.compressed_segments()).filter(|&it| it > 0)?;
    let message = format!(
        "it holds {}, which this tool reads and a broker does not",
        count(compressed, "compressed segment")
    );
    let effect = "does not see those segments; the rest of the forecast takes them as unpacked";
    let finding = Diagnostic::warning(Code::CompressedSegment, log.folder(), message)
        .broker(BrokerAction::Unknown, effect)
        .remedy("Unpack them before a broker starts on this directory.");
    Some(finding)
}

/// A broker moves the first leader epoch up before it checkpoints a new log start.
fn doubtful_start(log: &Log, log_start: i64) -> Option<Diagnostic> {
    let first_base = log
        .segments()
        .first()
        .filter(|first| first.base_offset() < log_start)?
        .base_offset();
    let hidden = log.leader_epochs().0.first()?.start_offset.max(first_base)..log_start;
    let message = format!(
        "log-start-offset-checkpoint hides {}, but leader-epoch-checkpoint does not show them deleted",
        describe_offsets(&hidden)
    );
    let note =
        Diagnostic::note(Code::LogStartInDoubt, log.folder(), message).offsets(hidden.clone());
    (!hidden.is_empty()).then(|| {
        note.broker(
            BrokerAction::Unknown,
            "deletes them, which is a loss unless DeleteRecords asked for it",
        )
    })
}

/// No consumer reads the folder, so what is wrong with it matters only if it stops a broker.
fn as_leftover(finding: &mut Diagnostic, is_loaded: bool) {
    let refuses = finding
        .broker
        .as_ref()
        .is_some_and(|it| it.action == BrokerAction::RefusesToStart);
    if refuses && is_loaded {
        finding.remedy = Some("Move this leftover folder out of log.dirs.".to_owned());
    } else {
        finding.soften();
        (finding.broker, finding.remedy) = (None, None);
    }
}
