//! What to do about a finding, where that depends on more than the finding: on the partition's
//! other faults, on its other replicas, and on the quorum. The safest step comes first.
//!
//! `tests/kafka/remedies` follows each of these on real Kafka.

use std::path::Path;

use super::examined::{Examined, needs_new_log};
use crate::audit::startup::Standing;
use crate::cluster::Snapshot;
use crate::diagnostic::{BrokerAction, Code, Diagnostic, Severity};
use crate::log::{LEADER_EPOCH_CHECKPOINT, describe_offsets};
use crate::source::{CheckpointFile, METADATA_TOPIC, Replica};
use crate::util::text::shell_word;

/// `logs` is sorted by partition.
pub(super) fn for_logs(logs: &mut [Examined<'_>]) {
    for replicas in logs.chunk_by_mut(|a, b| a.replica.name() == b.replica.name()) {
        for index in 0..replicas.len() {
            let log = &replicas[index];
            if log.replica.leftover().is_some() || log.findings.is_empty() {
                continue;
            }
            let remedies = match log.replica.name().topic == METADATA_TOPIC {
                true => for_metadata_log(log),
                false => for_partition(log, replicas),
            };
            for (finding, remedy) in replicas[index].findings.iter_mut().zip(remedies) {
                finding.remedy = remedy.or(finding.remedy.take());
            }
        }
    }
}

fn for_partition(log: &Examined<'_>, replicas: &[Examined<'_>]) -> Vec<Option<String>> {
    let others = Replicas::of(log, replicas);
    let (replace, is_damaged) = (
        others.keep_if_forked(log.replica).unwrap_or_default() + &others.replace(log.replica),
        log.must_not_be_recovered(),
    );
    // Rebuilding a file makes a broker recover the segment, and cut it at any damage.
    let rebuild = |files: String, what: &str| match is_damaged {
        true => replace.clone(),
        false => format!(
            "Stop the broker, and delete {files}. When it starts, it rebuilds {what} from the log."
        ),
    };
    let remedy = |finding: &Diagnostic| match finding.code {
        Code::Unreadable | Code::OverlappingSegments => None,
        _ if needs_new_log(finding) => Some(replace.clone()),
        Code::BadCrc | Code::BadLength | Code::BadMagic | Code::Hole | Code::TruncatedSegment => {
            Some("Nothing: no consumer reads that far back.".to_owned())
        }
        Code::BadIndex
        | Code::BadTimeIndex
        | Code::BadTxnIndex
        | Code::UntrimmedIndex
        | Code::MissingIndex
            if finding.severity != Severity::Note
                && (finding.remedy.is_none() || is_harmful(finding)) =>
        {
            let base = Path::new(&finding.path).file_stem()?.display();
            Some(rebuild(
                format!("`{base}.index` and `{base}.timeindex`"),
                "this segment's indexes",
            ))
        }
        _ if is_epoch_checkpoint(finding) => Some(rebuild(
            format!("`{LEADER_EPOCH_CHECKPOINT}` and every `*.index` in this folder"),
            "them",
        )),
        _ => None,
    };
    log.findings.iter().map(remedy).collect()
}

fn is_harmful(finding: &Diagnostic) -> bool {
    finding
        .broker
        .as_ref()
        .is_some_and(|broker| broker.is_harmful())
}

fn is_epoch_checkpoint(finding: &Diagnostic) -> bool {
    Path::new(&finding.path).ends_with(LEADER_EPOCH_CHECKPOINT)
}

/// What is known of a partition's other replicas.
struct Replicas<'a> {
    /// The other brokers that the metadata puts it on. `None` if there is no metadata.
    assigned: Option<Vec<i32>>,
    /// Those of `given` from which it must not be fetched again.
    damaged: Vec<&'a Replica>,
    given: Vec<&'a Replica>,
}

impl<'a> Replicas<'a> {
    fn of(log: &Examined<'a>, replicas: &[Examined<'a>]) -> Self {
        let is_other = |it: &&Examined<'_>| {
            it.replica.leftover().is_none()
                && !std::ptr::eq(it.node, log.node)
                && it.replica.topic_id() == log.replica.topic_id()
        };
        let others = replicas.iter().filter(is_other);
        let assignment = log.replica.assignment(log.node.cluster_as_written());
        let assigned = assignment.zip(log.node.id()).map(|(assignment, own)| {
            let brokers = assignment.replicas.iter().copied();
            brokers.filter(|&broker| broker != own).collect()
        });
        Self {
            assigned,
            damaged: others
                .clone()
                .filter(|it| it.is_no_match_for(log.replica))
                .map(|it| it.replica)
                .collect(),
            given: others.map(|it| it.replica).collect(),
        }
    }

    /// What lies past a fork does not come back from a leader on its other side.
    fn keep_if_forked(&self, replica: &Replica) -> Option<String> {
        let forks = self.given.iter();
        let forks = forks.filter_map(|other| Some((replica.fork_with(other)?, other)));
        let (fork, other) = forks.min_by_key(|&(fork, _)| fork)?;
        let own = replica.offsets_past(fork).map_or(String::new(), |own| {
            format!(
                ", and what it holds at {} may be nowhere else",
                describe_offsets(&own)
            )
        });
        Some(format!(
            "Keep this folder, even if you move or replace it: it forks from {} at offset {fork}{own}. ",
            other.path().display()
        ))
    }

    /// A replica that is removed is fetched again only if another leads. If it is elected instead, as
    /// the last in sync, the others truncate to its empty log. The disk cannot show who leads now.
    fn replace(&self, replica: &Replica) -> String {
        let (name, salvage) = (replica.name(), self.salvage_command(replica));
        // Without metadata, only the brokers that were given can be told from a damaged one.
        let given = || Vec::from_iter(self.given.iter().filter_map(|it| it.broker_id()));
        let brokers = self
            .assigned
            .clone()
            .or_else(|| (!self.damaged.is_empty()).then(given));
        let leaders = brokers.map(|brokers| {
            let may_be_damaged = |&broker: &i32| {
                self.damaged
                    .iter()
                    .any(|it| it.broker_id().is_none_or(|id| id == broker))
            };
            let healthy = brokers.into_iter().filter(|broker| !may_be_damaged(broker));
            Vec::from_iter(healthy.map(|broker| broker.to_string()))
        });
        let leader = match leaders {
            None => "another broker".to_owned(),
            Some(leaders) if !leaders.is_empty() => format!("broker {}", leaders.join(" or ")),
            Some(_) if self.damaged.is_empty() => {
                return format!(
                    "This is the only replica. Stop the broker, run `{salvage}`, and follow what that says."
                );
            }
            Some(_) => {
                return format!(
                    "No replica is known to be whole, so remove none. Stop their brokers, run `{salvage}`, and follow what that says."
                );
            }
        };
        format!(
            "Stop this broker. If `kafka-topics --describe` then shows {leader} as the leader of {name}, move this folder \
             out of log.dirs and start the broker: it fetches the partition again. If not, do not remove it: stop \
             the other brokers too, run `{salvage}`, and follow what that says."
        )
    }

    fn salvage_command(&self, replica: &Replica) -> String {
        let dir = |replica: &Replica| shell_word(&replica.log_dir().path().to_string_lossy());
        let name = replica.name();
        let mut command = format!(
            "kafkafs-offline salvage {} OUT -t {} -p {}",
            dir(replica),
            shell_word(&name.topic),
            name.partition
        );
        let unseen = self
            .assigned
            .iter()
            .flatten()
            .filter(|&&id| self.given.iter().all(|it| it.broker_id() != Some(id)));
        let others = self
            .given
            .iter()
            .map(|it| dir(it))
            .chain(unseen.map(|id| format!("DIR_OF_BROKER_{id}")));
        others.for_each(|other| command += &format!(" --replica {other}"));
        command
    }
}

fn for_metadata_log(log: &Examined<'_>) -> Vec<Option<String>> {
    let (standing, is_damaged) = (log.node.standing(), log.is_damaged());
    let mut brokers = log
        .findings
        .iter()
        .filter_map(|finding| finding.broker.as_ref());
    let heals_itself =
        brokers.all(|it| matches!(it.action, BrokerAction::Truncates | BrokerAction::Starts));
    let alone = match is_mended_by_snapshot(log) {
        true => format!(
            "A snapshot holds all that is lost. Stop the node, run `kafkafs-offline salvage {} OUT -t {METADATA_TOPIC}`, and follow what that says.",
            shell_word(&log.replica.log_dir().path().to_string_lossy())
        ),
        false => "Start no node, and take this folder from a backup, or let `rebuild-metadata` write it from the data.".to_owned(),
    };
    let refetch = |step: &str| match standing {
        Standing::OnlyVoter => format!("This is the only controller. {alone}"),
        _ => format!(
            "If `kafka-metadata-quorum describe --status` shows that another controller leads, {step}. \
             If none does, start the other controllers first, and keep this folder."
        ),
    };
    let move_out =
        || refetch("move this folder out of log.dirs and start the node: it fetches the log again");
    let remedy = |finding: &Diagnostic| {
        match finding.code {
        _ if is_epoch_checkpoint(finding) => Some("Delete it. A node rebuilds it from the metadata log.".to_owned()),
        _ if finding.severity != Severity::Error => None,
        Code::BadQuorumState if standing == Standing::OnlyVoter => Some("Delete it. The only voter elects itself again.".to_owned()),
        Code::BadMetadataSnapshot if !is_damaged && has_earlier_start(log) => {
            Some("Move it out of log.dirs. The node then replays the log, which still holds the same records.".to_owned())
        }
        Code::BadQuorumState | Code::BadMetadataSnapshot | Code::MissingMetadataSnapshot | Code::BadMetadataLog => Some(move_out()),
        _ if needs_new_log(finding) && heals_itself => Some(refetch("start the node as it is: it fetches what it cuts off")),
        _ if needs_new_log(finding) => Some(move_out()),
        _ => None,
    }
    };
    log.findings.iter().map(remedy).collect()
}

/// Whether the log can be replayed without its newest snapshot.
fn has_earlier_start(log: &Examined<'_>) -> bool {
    log.replica.try_log().is_ok_and(|log| {
        let start = log.local_start_offset();
        start == 0 || Snapshot::newest_intact(log).is_some_and(|it| it.id.end_offset >= start)
    })
}

fn is_mended_by_snapshot(log: &Examined<'_>) -> bool {
    let snapshot = log
        .replica
        .try_log()
        .ok()
        .and_then(|log| Snapshot::newest_intact(log));
    let mut losses = log.findings.iter().filter(|finding| needs_new_log(finding));
    log.is_damaged()
        && snapshot.is_some_and(|it| {
            losses.all(|loss| loss.last_offset.is_some_and(|last| last < it.id.end_offset))
        })
}

/// For a log directory's own checkpoints. `is_everything` if `logs` has every partition.
pub(super) fn for_checkpoint(finding: &mut Diagnostic, logs: &[Examined<'_>], is_everything: bool) {
    let path = Path::new(&finding.path);
    let Some(file) = CheckpointFile::ALL
        .into_iter()
        .find(|file| path.ends_with(file.name()))
    else {
        return;
    };
    let here = logs
        .iter()
        .filter(|log| Some(&**log.replica.log_dir().path()) == path.parent());
    let recovers = here
        .clone()
        .any(|log| !log.replica.log_dir().was_shut_down_cleanly());
    let is_sound = is_everything && !here.clone().any(Examined::must_not_be_recovered);
    finding.remedy = Some(match file {
        CheckpointFile::HighWatermark => "Delete it. The broker finds the high watermarks again.",
        CheckpointFile::Cleaner => "Delete it. The cleaner starts over.",
        CheckpointFile::LogStart => {
            "Mend the line if you can. Otherwise delete the file; records that DeleteRecords hid then show again."
        }
        CheckpointFile::RecoveryPoint if recovers && !is_sound => {
            "Mend the line if you can. Without the file a broker recovers every partition from its start, and cuts each \
             at its first damage, so delete it only once `verify` of the whole directory finds none."
        }
        CheckpointFile::RecoveryPoint => "Delete it. The broker writes it again, and no partition loses a record by that.",
    }.to_owned());
}
