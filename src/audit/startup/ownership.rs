//! Holds a live folder against the metadata that its broker would start with.

use super::effects::Effects;
use super::node::Node;
use super::quorum::Standing;
use super::text;
use crate::cluster::{Assignment, Cluster};
use crate::diagnostic::{Broker, BrokerAction, Code, Diagnostic, Severity};
use crate::log::checkpoint::read_parsed;
use crate::source::{PARTITION_METADATA, Replica};

/// The highest leader epoch that a log's batches agree on, and the time of such a batch.
#[derive(Clone, Copy, Debug, Default)]
pub struct Written {
    pub top_epoch: Option<(i32, i64)>,
}

const MEND_METADATA: &str = "Mend the metadata log first.";
const RESTORE_METADATA: &str = "Let no client write. If a controller has newer metadata, start from that. \
    Otherwise stop the cluster, and let `rebuild-metadata` write metadata that fits the data.";

impl Node<'_> {
    /// The partition that Kafka takes a folder for. It goes by the id alone, and not by the name.
    fn assignment<'a>(
        &self,
        cluster: &'a Cluster,
        replica: &Replica,
        id: &str,
    ) -> Option<&'a Assignment> {
        let topic = cluster
            .image()?
            .topics
            .by_id(id)
            .filter(|topic| topic.deleted.is_none())?;
        let assignment = topic.partitions.get(&replica.name().partition)?;
        self.id()
            .is_none_or(|broker| assignment.replicas.contains(&broker))
            .then_some(assignment)
    }

    /// `isStrayReplica`.
    pub(super) fn sets_aside(&self, replica: &Replica) -> bool {
        let is_assigned = |id: String| self.assignment(self.cluster(), replica, &id).is_some();
        self.cluster().image().is_some() && !topic_id(replica).is_some_and(is_assigned)
    }

    pub(super) fn check_ownership(
        &self,
        replica: &Replica,
        written: Written,
        effects: &mut Effects<'_>,
    ) {
        let is_malformed = |it: &Diagnostic| it.code == Code::BadPartitionMetadata;
        if self.cluster().image().is_none() || effects.findings.iter().any(is_malformed) {
            return;
        }
        let id = topic_id(replica);
        let assignment = id
            .as_ref()
            .and_then(|id| self.assignment(self.cluster(), replica, id));
        match assignment {
            None => {
                let finding = self.stray(replica, id, effects);
                effects.findings.push(finding);
            }
            Some(_) if id.as_deref() != self.cluster().topic_id(&replica.name().topic) => {
                let effect = "loads it, but cannot serve the partition, and may not get to others";
                let finding = self.mismatch(replica, &id.unwrap_or_default());
                effects
                    .findings
                    .push(finding.broker(BrokerAction::Unknown, effect));
            }
            Some(assignment) => {
                let producer = effects.census.top_producer;
                effects
                    .findings
                    .extend(self.producer_id_ahead(replica, producer));
                effects
                    .findings
                    .extend(self.epoch_ahead(replica, written.top_epoch, assignment));
            }
        }
    }

    fn stray(
        &self,
        replica: &Replica,
        id: Option<String>,
        effects: &mut Effects<'_>,
    ) -> Diagnostic {
        let (cluster, path) = (
            self.cluster_as_written(),
            replica.path().join(PARTITION_METADATA),
        );
        let topic = id.as_ref().and_then(|id| cluster.image()?.topics.by_id(id));
        let expected = cluster.topic_id(&replica.name().topic);
        let warning = |code, message: String, remedy: &str| {
            Diagnostic::warning(code, &path, message).remedy(remedy)
        };
        let restore = "To keep the records, move the folder out of log.dirs, create a topic and see `salvage --as`.";
        let mut is_loss = true;
        let mut finding = match id.as_deref() {
            None => warning(
                Code::UnknownTopicId,
                "the partition has no topic id".to_owned(),
                &self.give_topic_id(replica, None),
            ),
            Some(id) if self.assignment(cluster, replica, id).is_some() => {
                let message = "start-up loses the part of the metadata log that gives the partition to this broker";
                Diagnostic::error(Code::UnknownTopicId, &path, message).remedy(MEND_METADATA)
            }
            Some(id) if topic.is_some_and(|topic| topic.deleted.is_some()) => {
                is_loss = false;
                warning(
                    Code::UnknownTopicId,
                    format!("no topic in the metadata log has the id {id} now"),
                    restore,
                )
            }
            Some(id) if expected.is_none() => warning(
                Code::UnknownTopicId,
                format!("no topic in the metadata log has the id {id} now"),
                restore,
            ),
            Some(id) if expected != Some(id) => self.mismatch(replica, id),
            Some(_) => {
                is_loss = false;
                let message = "the metadata log does not assign the partition to this broker";
                warning(
                    Code::UnassignedReplica,
                    message.to_owned(),
                    "Nothing, if it was moved to another broker.",
                )
            }
        };
        // A broker catches up with the quorum before it looks for strays, and a killed one may be behind.
        let may_lag = matches!(self.standing(), Standing::Voter | Standing::Observer)
            && !replica.log_dir().was_shut_down_cleanly();
        let is_unheard_of = id.is_some() && topic.is_none();
        if may_lag && is_unheard_of {
            finding.soften();
            finding.remedy = Some("Nothing, if `kafka-topics --describe` shows this topic id: the broker's metadata log is behind.".to_owned());
        }
        let has_gaps = self.cluster().image().is_some_and(|image| image.has_gaps);
        let is_certain = id.is_none() || !(has_gaps || (may_lag && is_unheard_of));
        let records = effects.take(i64::MIN, i64::MAX);
        finding.broker = Some(match is_certain {
            true => Broker {
                records_destroyed: records.filter(|_| is_loss),
                ..Broker::new(
                    BrokerAction::SetsAside,
                    "renames the folder to -stray, and does not serve its records",
                )
            },
            false => Broker::new(
                BrokerAction::Unknown,
                "renames the folder to -stray, unless metadata that is not here gives it the partition",
            ),
        });
        finding
    }

    fn mismatch(&self, replica: &Replica, id: &str) -> Diagnostic {
        let (topic, path) = (
            &replica.name().topic,
            replica.path().join(PARTITION_METADATA),
        );
        let message = match self.cluster_as_written().topic_id(topic) {
            Some(expected) => {
                format!("the topic id is {id}, but the metadata log has {expected} for {topic}")
            }
            None => format!(
                "the topic id is {id}, which the metadata log has for another topic than {topic}"
            ),
        };
        Diagnostic::error(Code::TopicIdMismatch, &path, message)
            .remedy(self.give_topic_id(replica, None))
    }

    /// The remedy for a `partition.metadata`. `own` is the id that can still be made out in it.
    pub(super) fn give_topic_id(&self, replica: &Replica, own: Option<String>) -> String {
        let lines =
            |id: &str| format!("the file anew with the lines `version: 0` and `topic_id: {id}`.");
        match (
            own,
            self.cluster_as_written().topic_id(&replica.name().topic),
        ) {
            (Some(own), _) => format!("Write {}", lines(&own)),
            (None, Some(id)) => format!(
                "If this is that topic's data, and not an older topic's of the same name, write {}",
                lines(id)
            ),
            (None, None) => "Copy the file from another partition of the same topic.".to_owned(),
        }
    }

    fn producer_id_ahead(&self, replica: &Replica, top: Option<(i64, i64)>) -> Option<Diagnostic> {
        let image = self.cluster().image().filter(|image| !image.has_gaps)?;
        let (id, time) = top.filter(|&(id, _)| id >= image.next_producer_id)?;
        let message = format!(
            "producer {id} has written here, but the metadata has given out only the ids below {}",
            image.next_producer_id
        );
        let effect = "gives that id out again, and may then acknowledge new writes and drop them as duplicates";
        Some(
            self.ahead(Code::ProducerIdAhead, replica, time, message)
                .broker(BrokerAction::Starts, effect),
        )
    }

    fn epoch_ahead(
        &self,
        replica: &Replica,
        top: Option<(i32, i64)>,
        assignment: &Assignment,
    ) -> Option<Diagnostic> {
        self.cluster().image().filter(|image| !image.has_gaps)?;
        let (epoch, time) = top.filter(|&(epoch, _)| epoch > assignment.leader_epoch)?;
        let message = format!(
            "batches have leader epoch {epoch}, but the metadata has come only to {}",
            assignment.leader_epoch
        );
        let effect = "leads in an older epoch, so followers loop and consumers stall";
        Some(
            self.ahead(Code::LeaderEpochAhead, replica, time, message)
                .broker(BrokerAction::Starts, effect),
        )
    }

    /// A killed broker's metadata log, or one that was copied first, may just lag behind its data.
    fn ahead(&self, code: Code, replica: &Replica, written_at: i64, message: String) -> Diagnostic {
        let may_lag = !replica.log_dir().was_shut_down_cleanly()
            && Some(written_at) > self.cluster().last_timestamp();
        let severity = if may_lag {
            Severity::Warning
        } else {
            Severity::Error
        };
        let remedy = match self.metadata_log().is_some_and(|log| log.is_shortened()) {
            true => MEND_METADATA,
            false => RESTORE_METADATA,
        };
        Diagnostic::new(severity, code, replica.path(), message).remedy(remedy)
    }
}

fn topic_id(replica: &Replica) -> Option<String> {
    let path = replica.path().join(PARTITION_METADATA);
    read_parsed(&path, text::partition_metadata).unwrap_or_else(|_| replica.topic_id())
}
