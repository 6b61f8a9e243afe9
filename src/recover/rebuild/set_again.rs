//! The list of what the user must set again once the cluster runs.

use super::features::Features;
use super::placement::PlacedTopic;
use super::release::ELR_VERSION;
use super::report::{OldMetadataReport, TopicReport};
use crate::util::text::{self, count};

const ON_NO_DISK: &str = "ACLs, SCRAM credentials, delegation tokens, quotas, and the dynamic settings of brokers and groups";

pub(super) fn list(
    placed: &[PlacedTopic<'_>],
    topics: &[TopicReport],
    old: Option<&OldMetadataReport>,
    features: &Features,
) -> Vec<String> {
    let mut list = vec![match old.and_then(|it| it.last_timestamp) {
        None => format!("{ON_NO_DISK}: all are lost."),
        Some(time) => format!(
            "{ON_NO_DISK}, and the settings of topics: every change after {} is lost. Access that was revoked since then is granted again.",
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
        let is_temporary = |setting: &str| topic.temporary_config.contains_key(setting);
        let mut folders = placed.topic.folders.iter();
        if is_temporary("cleanup.policy") && folders.any(|it| it.survey.shows_compaction) {
            list.push(format!(
                "Topic {name} has been compacted. Set its cleanup.policy before you change its retention."
            ));
        }
        if is_temporary("min.compaction.lag.ms") {
            list.push(format!(
                "Topic {name} has records that are newer than its settings, so its compaction is paused."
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
