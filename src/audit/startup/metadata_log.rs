//! `KafkaRaftLog` and the replay: what a node makes of its `__cluster_metadata-0`.

use super::effects::Effects;
use super::log::{self, Failure, Given, Loaded};
use super::node::Node;
use super::quorum::{Quorum, Standing};
use super::snapshot::{self, Extent};
use crate::cluster::{Cluster, Image, Metadata, OffsetAndTimestamp, Snapshot};
use crate::diagnostic::{Broker, BrokerAction, Code, Diagnostic, Severity};
use crate::log::checkpoint::{Malformed, read_parsed};
use crate::log::{Log, describe_offsets};
use crate::segment::{MAGIC_AT, Record};
use crate::source::QUORUM_STATE;

/// The `metadata.version` levels of Kafka 3.3, the oldest that Kafka 4 starts on, and of Kafka 4.1.
const OLDEST_LEVEL: i16 = 7;
const LEVEL_OF_4_1: i16 = 26;
const LEAST_SEGMENT_BYTES: i64 = 1 << 20;

pub(super) struct MetadataLog {
    loaded: Loaded,
    pub quorum: Quorum,
    /// What the node replays, where it can fetch nothing better.
    pub own: Option<Cluster>,
    reading: Reading,
    /// The first record that names a topic, partition or broker that does not exist.
    orphan: Option<(i64, &'static str)>,
}

/// What became of the snapshot and of the batches after it.
#[derive(Default)]
struct Reading {
    /// The snapshot that Kafka chooses, which is the newest whether it is intact or not.
    snapshot: Option<(Snapshot, Result<Extent, Malformed>)>,
    voters: Quorum,
    first_hole: Option<std::ops::Range<i64>>,
    failure: Option<Failure>,
}

type Apply<'a> = &'a mut dyn FnMut(&Record<'_>, Option<OffsetAndTimestamp>);

impl MetadataLog {
    pub fn load(node: &Node<'_>, log: &Log) -> Self {
        let loaded = log::load(log.folder(), Given::METADATA_LOG, None);
        let (metadata, reading) = Metadata::of_records(|apply| Reading::of(log, &loaded, apply));
        let cluster = node.cluster_as_written();
        let state = || read_parsed(&log.folder().join(QUORUM_STATE), Quorum::of_state);
        let quorum = (reading.voters.clone())
            .or_else(|| Quorum::given(cluster))
            .or_else(|| state().ok().flatten().unwrap_or_default())
            .or_else(|| Quorum::last_named_in(log));
        let is_partial = reading.extent() == Some(Extent::NoFooter);
        let is_alone = quorum.standing(node.id()) == Standing::OnlyVoter;
        let is_replayed =
            loaded.failure.is_none() && reading.is_complete(log) && metadata.orphan.is_none();
        let is_own = is_replayed && (is_alone || (is_partial && loaded.cuts.is_empty()));
        Self {
            orphan: metadata.orphan,
            own: is_own.then(|| cluster.with_metadata(Some(metadata))),
            loaded,
            quorum,
            reading,
        }
    }

    /// Whether the node would start with less than the log's intact batches and snapshots hold.
    pub fn is_shortened(&self) -> bool {
        let is_partial = self.reading.extent() == Some(Extent::NoFooter);
        self.own.is_some() && (is_partial || !self.loaded.cuts.is_empty())
    }

    /// Adds the forecast to the findings of the log's scan. `with_files` adds those about the rest.
    pub fn tell(&self, node: &Node<'_>, effects: &mut Effects<'_>, with_files: bool) {
        let (log, standing) = (effects.log, node.standing());
        effects.loading(&self.loaded);
        let sequel = match standing {
            Standing::OnlyVoter => {
                "and forgets what its snapshot does not hold, as it is the only voter"
            }
            Standing::Voter | Standing::Observer => "and fetches the rest from the quorum's leader",
            Standing::Unknown => "and fetches the rest if another controller has it",
        };
        let cuts = effects
            .findings
            .iter_mut()
            .filter_map(|finding| finding.broker.as_mut());
        for broker in cuts.filter(|broker| broker.action == BrokerAction::Truncates) {
            broker.message = format!("{}, {sequel}", broker.message);
        }
        self.reading
            .failure
            .iter()
            .for_each(|failure| effects.failure(failure));
        effects.remaining_damage(&self.loaded);
        effects.findings.extend(
            self.replay(log, standing)
                .filter(|_| self.reading.is_complete(log)),
        );
        if with_files {
            effects.findings.extend(self.snapshots(log));
            let path = log.folder().join(QUORUM_STATE);
            let bad_state = read_parsed(&path, Quorum::of_state).err();
            effects.findings.extend(
                bad_state
                    .map(|why| Diagnostic::refusal(Code::BadQuorumState, &path, why.to_string())),
            );
            effects.findings.extend(
                node.cluster()
                    .image()
                    .and_then(|image| older_release(image, log)),
            );
        }
    }

    fn replay(&self, log: &Log, standing: Standing) -> Option<Diagnostic> {
        let error = |message| Diagnostic::error(Code::BadMetadataLog, log.folder(), message);
        let unknown = "replays what is there, and halts or runs on wrong metadata";
        match (self.orphan, &self.reading.first_hole) {
            (Some((offset, kind)), _) => {
                let finding = error(format!(
                    "a {kind} names something that no earlier record created"
                ));
                let finding = finding.offsets(offset.max(0)..offset + 1);
                Some(match standing {
                    Standing::Observer => finding.broker(BrokerAction::Unknown, unknown),
                    _ => finding.broker(
                        BrokerAction::RefusesToStart,
                        "halts when it replays that record",
                    ),
                })
            }
            (None, Some(hole)) => {
                let finding = error(format!(
                    "the metadata log has a hole at {}",
                    describe_offsets(hole)
                ));
                Some(
                    finding
                        .offsets(hole.clone())
                        .broker(BrokerAction::Unknown, unknown),
                )
            }
            (None, None) => None,
        }
    }

    fn snapshots(&self, log: &Log) -> Vec<Diagnostic> {
        let mut findings = Vec::new();
        for snapshot in Snapshot::list(log) {
            let code = Code::BadMetadataSnapshot;
            let chosen = self
                .reading
                .snapshot
                .as_ref()
                .filter(|(it, _)| it.id == snapshot.id);
            let ours = snapshot
                .read(&mut log.decoder(), |_| {})
                .err()
                .map(|why| format!("{why:#}"));
            let is_bootstrap = snapshot.id.end_offset == 0;
            findings.push(match (chosen.map(|(_, read)| read), ours) {
                (Some(Err(why)), _) => Diagnostic::refusal(code, &snapshot.path, why.to_string()),
                (_, None) => continue,
                (None, Some(why)) => Diagnostic::warning(code, &snapshot.path, why)
                    .remedy("Nothing: a node does not read this one."),
                (Some(Ok(Extent::NoBatch)), Some(why)) if !is_bootstrap => {
                    Diagnostic::refusal(code, &snapshot.path, why)
                }
                (Some(Ok(extent)), Some(why)) => {
                    let (severity, effect) = match *extent == Extent::Whole || is_bootstrap {
                        true => (Severity::Warning, "starts, and loses nothing by it"),
                        false => (
                            Severity::Error,
                            "takes what is there for the whole of the metadata",
                        ),
                    };
                    Diagnostic {
                        broker: Some(Broker::new(BrokerAction::Starts, effect)),
                        ..Diagnostic::new(severity, code, &snapshot.path, why)
                    }
                }
            });
        }
        let start = first_offset(log);
        if start > 0 && self.reading.snapshot.is_none() {
            let message = format!(
                "the metadata log starts at offset {start}, and no snapshot reaches that far"
            );
            findings.push(Diagnostic::refusal(
                Code::MissingMetadataSnapshot,
                log.folder(),
                message,
            ));
        }
        findings
    }
}

impl Reading {
    fn of(log: &Log, loaded: &Loaded, apply: Apply<'_>) -> Self {
        let mut reading = Self::default();
        let newest = Snapshot::list(log)
            .pop()
            .filter(|it| it.id.end_offset >= first_offset(log));
        let mut next_offset = newest.as_ref().map_or(0, |it| it.id.end_offset);
        let mut visit = |voters: &mut Quorum, record: &Record<'_>, is_control, at| match is_control
        {
            true => {
                *voters =
                    Quorum::of_record(record, &["KRAFT_VOTERS"]).unwrap_or_else(|| voters.clone())
            }
            false => apply(record, at),
        };
        reading.snapshot = newest.map(|newest| {
            let file = newest
                .path
                .bytes()
                .map_err(|why| Malformed(format!("it cannot be read: {why}")));
            let read = file.and_then(|file| {
                snapshot::read(&file, |record, is_control| {
                    // The log repeats the bootstrap snapshot's records.
                    if is_control || newest.id.end_offset > 0 {
                        visit(&mut reading.voters, record, is_control, None);
                    }
                })
            });
            (newest, read)
        });
        if next_offset >= loaded.log_end {
            return reading;
        }
        let mut decoder = log.decoder();
        let read = loaded.read_from(next_offset, |header, batch| {
            if batch[MAGIC_AT] != 2 {
                return Err("it meets an unknown magic byte in the metadata log");
            }
            if header.last_offset < next_offset {
                return Err("the metadata log's offsets do not rise");
            }
            if header.base_offset > next_offset {
                reading
                    .first_hole
                    .get_or_insert(next_offset..header.base_offset);
            }
            next_offset = header.next_offset();
            let records = decoder
                .decode(&header, batch)
                .map_err(|_| "it cannot decode a batch of the metadata log")?;
            for record in records.iter() {
                let (offset, timestamp) = (record.offset, record.timestamp);
                visit(
                    &mut reading.voters,
                    &record,
                    header.is_control(),
                    Some(OffsetAndTimestamp { offset, timestamp }),
                );
            }
            Ok(())
        });
        reading.failure = read.err();
        reading
    }

    fn extent(&self) -> Option<Extent> {
        let (snapshot, read) = self.snapshot.as_ref()?;
        read.clone().ok().filter(|_| snapshot.id.end_offset > 0)
    }

    /// Whether Kafka gets as far as replaying the records.
    fn is_complete(&self, log: &Log) -> bool {
        let has_start = match &self.snapshot {
            Some((_, read)) => read.is_ok() && self.extent() != Some(Extent::NoBatch),
            None => first_offset(log) == 0,
        };
        has_start && self.failure.is_none()
    }
}

/// No checkpoint moves the metadata log's start.
fn first_offset(log: &Log) -> i64 {
    log.segments()
        .first()
        .map_or(0, |first| first.base_offset())
}

/// What an older release wrote, and this one refuses.
fn older_release(image: &Image, log: &Log) -> Option<Diagnostic> {
    let level = image.features.get("metadata.version").copied();
    let small = image.topics.live().find(|topic| {
        let size = topic
            .config
            .get("segment.bytes")
            .and_then(|size| size.trim().parse::<i64>().ok());
        size.is_some_and(|size| size < LEAST_SEGMENT_BYTES)
    });
    let message = match small {
        Some(topic) => format!("topic {} has a segment.bytes under 1 MiB", topic.name),
        None => format!(
            "metadata.version is at level {}, from before Kafka 3.3",
            level.filter(|&level| level < OLDEST_LEVEL)?
        ),
    };
    let finding = match level.is_some_and(|level| level < LEVEL_OF_4_1) {
        true => Diagnostic::note(Code::OlderRelease, log.folder(), message).broker(
            BrokerAction::Unknown,
            "of the release that wrote this may start; Kafka 4.4 refuses to",
        ),
        false => Diagnostic::refusal(Code::OlderRelease, log.folder(), message),
    };
    Some(
        finding
            .remedy("Start the release that wrote this, and raise that value before you upgrade."),
    )
}
