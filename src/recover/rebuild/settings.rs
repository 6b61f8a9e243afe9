//! A topic's overrides in the new cluster: the old ones where they are known, and otherwise values
//! that delete nothing.

use std::collections::BTreeMap;

use super::findings::Findings;
use super::folder::Folder;
use super::old_metadata::OldMetadata;
use super::release::Release;
use super::topics::Topic;
use crate::cluster::keys::{CLEANUP_POLICY, ConfigKey, ConfigValue, RETENTION_BYTES, RETENTION_MS};
use crate::diagnostic::{Code, Diagnostic};
use crate::payload::internal::{CONSUMER_OFFSETS, TRANSACTION_STATE};

const NEVER: &str = "9223372036854775807";
/// Kafka 4 does not start on a topic with less, which 3.9 allowed.
const LEAST_SEGMENT_BYTES: i64 = 1 << 20;

#[derive(Default)]
pub(super) struct TopicSettings {
    /// Secrets included.
    pub config: BTreeMap<String, String>,
    /// The overrides that only keep records safe, each with the old override if there was one.
    pub temporary: BTreeMap<String, Option<String>>,
    /// Whether the old metadata has the topic.
    pub is_known: bool,
}

impl TopicSettings {
    pub fn of(
        topic: &Topic<'_>,
        old: Option<&OldMetadata<'_>>,
        release: Release,
        now: i64,
        findings: &mut Findings,
    ) -> Self {
        let known = old.and_then(|old| old.image().topics.by_id(topic.id));
        let mut settings = Self {
            config: known.map(|it| it.config.clone()).unwrap_or_default(),
            temporary: BTreeMap::new(),
            is_known: known.is_some(),
        };
        if [CONSUMER_OFFSETS, TRANSACTION_STATE].contains(&topic.name.as_str()) {
            let policy = settings.config.entry("cleanup.policy".into());
            policy.or_insert_with(|| "compact".into());
        } else {
            let newest = topic.times().map(|(_, newest)| newest);
            settings.hold_compaction(newest > old.and_then(|it| it.cluster.last_timestamp()));
        }
        settings.hold_retention(topic, now);
        // Otherwise the first replica to come up would lead, and cut the best one down to its size.
        settings.hold("unclean.leader.election.enable", "false");
        let segment_bytes = settings
            .config
            .get("segment.bytes")
            .and_then(|it| it.parse().ok());
        if !release.is_3_x() && segment_bytes.is_some_and(|it: i64| it < LEAST_SEGMENT_BYTES) {
            settings.hold("segment.bytes", &LEAST_SEGMENT_BYTES.to_string());
        }
        settings.keep_tiered(topic, findings);
        settings
    }

    fn hold(&mut self, name: &str, value: &str) {
        let old = self.config.insert(name.to_owned(), value.to_owned());
        if old.as_deref() != Some(value) {
            self.temporary.insert(name.to_owned(), old);
        }
    }

    fn get<T: ConfigValue>(&self, key: ConfigKey<T>) -> Option<T> {
        let (name, text) = key.find(&self.config)?;
        T::parse(name, text)
    }

    /// The policy may have changed after the old metadata ends, and the broker's default is unknown.
    fn hold_compaction(&mut self, is_newer_than_metadata: bool) {
        match self.get(CLEANUP_POLICY) {
            None => self.hold("cleanup.policy", "delete"),
            Some(policy) if policy.compact && is_newer_than_metadata => {
                self.hold("min.compaction.lag.ms", NEVER);
                self.hold("max.compaction.lag.ms", NEVER);
            }
            Some(_) => {}
        }
    }

    /// An old limit waits too if it would delete records at once, as it may have been raised since,
    /// or if the topic has been compacted against its old policy.
    fn hold_retention(&mut self, topic: &Topic<'_>, now: i64) {
        let policy = self.get(CLEANUP_POLICY).unwrap_or(CLEANUP_POLICY.default);
        if !policy.delete {
            return;
        }
        let any = |test: &dyn Fn(&Folder<'_>) -> bool| {
            topic
                .folders
                .iter()
                .any(|it| test(it) || (it.survey.shows_compaction && !policy.compact))
        };
        let expires = |ms: i64| ms >= 0 && any(&|it| has_expired(it, now.saturating_sub(ms)));
        if self.get(RETENTION_MS).is_none_or(expires) {
            self.hold("retention.ms", "-1");
        }
        let overflows = |bytes: i64| bytes >= 0 && any(&|it| it.log.size() > bytes as u64);
        if self.get(RETENTION_BYTES).is_none_or(overflows) {
            self.hold("retention.bytes", "-1");
        }
    }

    /// Without `remote.storage.enable` a broker moves the log start past the remote segments.
    fn keep_tiered(&mut self, topic: &Topic<'_>, findings: &mut Findings) {
        const ENABLE: &str = "remote.storage.enable";
        let mut folders = topic.folders.iter();
        let tiered = folders.find(|it| it.log.log_start_offset() < it.log.local_start_offset());
        if let Some(folder) = tiered.filter(|_| !self.config.contains_key(ENABLE)) {
            let message = format!(
                "topic {} seems to have segments in a remote tier, and its settings for that are missing",
                topic.name
            );
            let remedy = format!(
                "Also name a metadata log that has them. --allow-missing sets {ENABLE}=true."
            );
            let finding = Diagnostic::error(Code::Tiered, folder.replica.path(), message);
            findings.add_gap(finding.remedy(remedy));
            self.hold(ENABLE, "true");
        }
    }
}

/// Whether retention would take the oldest segment. Without timestamps, Kafka goes by file times.
fn has_expired(folder: &Folder<'_>, limit: i64) -> bool {
    let oldest = folder.log.segments().iter().find(|it| it.size() > 0);
    oldest.is_some_and(|it| folder.log.largest_timestamp(it, drop) < Some(limit))
}
