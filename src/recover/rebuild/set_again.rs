//! The list of what the user must set again once the cluster runs.

use super::features::Features;
use super::old_metadata::OldMetadata;
use super::placement::PlacedTopic;
use super::release::ELR_VERSION;
use super::report::{PartitionReport, TopicReport};
use crate::util::text::{self, count};

const ON_NO_DISK: &str = "ACLs, SCRAM credentials, delegation tokens, quotas, and the dynamic settings of brokers and groups";

pub(super) fn list(
    placed: &[PlacedTopic<'_>],
    topics: &[TopicReport],
    old: Option<&OldMetadata<'_>>,
    features: &Features,
) -> Vec<String> {
    let mut list = vec![match old.and_then(|it| it.cluster.last_timestamp()) {
        None => format!("All {ON_NO_DISK}."),
        Some(time) => format!(
            "Every change after {} to the settings of topics, {ON_NO_DISK}. Access that was revoked since then is granted again.",
            text::time(time)
        ),
    }];
    let unknown = topics.iter().filter(|it| !it.config_known).count();
    if unknown > 0 {
        list.push(format!(
            "Every setting of {}, such as cleanup.policy, min.insync.replicas and max.message.bytes.",
            count(unknown, "topic")
        ));
    }
    list.push(
        "Each topic's temporary_config in the report, such as retention.ms=-1. Until then nothing expires, and disks fill."
            .to_owned(),
    );
    for (placed, topic) in placed.iter().zip(topics) {
        let name = &topic.name;
        let known = topic.temporary_config.iter();
        let known = known.filter_map(|(setting, old)| Some(format!("{setting}={}", old.as_ref()?)));
        let known = Vec::from_iter(known).join(", ");
        if !known.is_empty() {
            list.push(format!(
                "Topic {name} had {known}, which is not safe to start with."
            ));
        }
        let mut folders = placed.topic.folders.iter();
        let compacts = topic
            .config
            .get("cleanup.policy")
            .is_some_and(|it| it.contains("compact"));
        if !compacts && folders.any(|it| it.survey.shows_compaction) {
            list.push(format!(
                "Topic {name} has been compacted. Set its cleanup.policy before you change its retention."
            ));
        }
        if topic.temporary_config.contains_key("min.compaction.lag.ms") {
            list.push(format!(
                "Topic {name} has records that are newer than its settings, so its compaction is paused."
            ));
        }
        let before = old.and_then(|it| it.image().topics.by_id(&topic.id));
        let has_shrunk = |now: &PartitionReport| {
            let before = before.and_then(|it| it.partitions.get(&now.partition));
            before.is_some_and(|it| it.replicas.len() > now.replicas.len())
        };
        if topic.partitions.iter().any(has_shrunk) {
            list.push(format!(
                "Topic {name} has fewer replicas than the old metadata gave it."
            ));
        }
    }
    if features.is_elr_withheld {
        list.push(format!(
            "The feature {ELR_VERSION} is off, as it needs the cluster's min.insync.replicas."
        ));
    }
    list
}
