//! All of a topic's settings, as a broker describes them.

use std::collections::BTreeMap;

use crate::cluster::keys::ConfigValue;
use crate::cluster::{SettingSource, Settings};
use crate::payload::internal::is_secret_config;
use ValueType::{Boolean, Double, Int, List, Long, Text};

/// With the numbers that the protocol gives them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ValueType {
    Unknown = 0,
    Boolean = 1,
    Text = 2,
    Int = 3,
    Long = 5,
    Double = 6,
    List = 7,
}

pub struct TopicSetting {
    /// `None` for a secret.
    pub value: Option<String>,
    pub source: SettingSource,
    pub value_type: ValueType,
}

const NO_LIMIT: &str = "9223372036854775807";

/// Kafka 4.4's topic settings: name, type, default, and a broker's names for it in order of precedence.
#[rustfmt::skip]
const KNOWN: &[(&str, ValueType, &str, &[&str])] = &[
    ("cleanup.policy", List, "delete", &["log.cleanup.policy"]),
    ("compression.gzip.level", Int, "-1", &["compression.gzip.level"]),
    ("compression.lz4.level", Int, "9", &["compression.lz4.level"]),
    ("compression.type", Text, "producer", &["compression.type"]),
    ("compression.zstd.level", Int, "3", &["compression.zstd.level"]),
    ("delete.retention.ms", Long, "86400000", &["log.cleaner.delete.retention.ms"]),
    ("errors.deadletterqueue.group.enable", Boolean, "false", &[]),
    ("file.delete.delay.ms", Long, "60000", &["log.segment.delete.delay.ms"]),
    ("flush.messages", Long, NO_LIMIT, &["log.flush.interval.messages"]),
    ("flush.ms", Long, NO_LIMIT, &["log.flush.interval.ms", "log.flush.scheduler.interval.ms"]),
    ("follower.replication.throttled.replicas", List, "", &[]),
    ("index.interval.bytes", Int, "4096", &["log.index.interval.bytes"]),
    ("leader.replication.throttled.replicas", List, "", &[]),
    ("local.retention.bytes", Long, "-2", &["log.local.retention.bytes"]),
    ("local.retention.ms", Long, "-2", &["log.local.retention.ms"]),
    ("max.compaction.lag.ms", Long, NO_LIMIT, &["log.cleaner.max.compaction.lag.ms"]),
    ("max.decompressed.message.bytes", Int, "2147483639", &["max.decompressed.message.bytes"]),
    ("max.message.bytes", Int, "1048588", &["message.max.bytes"]),
    ("message.timestamp.after.max.ms", Long, "3600000", &["log.message.timestamp.after.max.ms"]),
    ("message.timestamp.before.max.ms", Long, NO_LIMIT, &["log.message.timestamp.before.max.ms"]),
    ("message.timestamp.type", Text, "CreateTime", &["log.message.timestamp.type"]),
    ("min.cleanable.dirty.ratio", Double, "0.5", &["log.cleaner.min.cleanable.ratio"]),
    ("min.compaction.lag.ms", Long, "0", &["log.cleaner.min.compaction.lag.ms"]),
    ("min.insync.replicas", Int, "1", &["min.insync.replicas"]),
    ("preallocate", Boolean, "false", &["log.preallocate"]),
    ("remote.copy.lag.bytes", Long, "-1", &["log.remote.copy.lag.bytes"]),
    ("remote.copy.lag.ms", Long, "0", &["log.remote.copy.lag.ms"]),
    ("remote.log.copy.disable", Boolean, "false", &[]),
    ("remote.log.delete.on.disable", Boolean, "false", &[]),
    ("remote.storage.enable", Boolean, "false", &[]),
    ("retention.bytes", Long, "-1", &["log.retention.bytes"]),
    ("retention.ms", Long, "604800000", &["log.retention.ms", "log.retention.minutes", "log.retention.hours"]),
    ("segment.bytes", Int, "1073741824", &["log.segment.bytes"]),
    ("segment.index.bytes", Int, "10485760", &["log.index.size.max.bytes"]),
    ("segment.jitter.ms", Long, "0", &["log.roll.jitter.ms", "log.roll.jitter.hours"]),
    ("segment.ms", Long, "604800000", &["log.roll.ms", "log.roll.hours"]),
    ("unclean.leader.election.enable", Boolean, "false", &["unclean.leader.election.enable"]),
];

/// The known settings, and any other that the topic overrides, by name.
pub fn topic_settings<'a>(settings: &Settings<'a>) -> BTreeMap<&'a str, TopicSetting> {
    let layers = settings.layers();
    let mut all = BTreeMap::new();
    for &(name, value_type, default, broker_names) in KNOWN {
        let found = layers.into_iter().find_map(|(source, config)| {
            let names = match source {
                SettingSource::Topic => vec![name],
                SettingSource::Given => [&[name], broker_names].concat(),
                // A broker takes a dynamic default under its first name alone.
                _ => Vec::from_iter(broker_names.first().copied()),
            };
            let in_config = |name: &str| Some(in_milliseconds(name, config?.get(name)?.trim()));
            Some((names.into_iter().find_map(in_config)?, source))
        });
        let (value, source) = found.unwrap_or_else(|| match name {
            // Kafka's own topics have another default.
            "cleanup.policy" => (
                settings.cleanup_policy().value.to_string(),
                SettingSource::Assumed,
            ),
            _ => (default.to_owned(), SettingSource::Assumed),
        });
        all.insert(
            name,
            TopicSetting {
                value: Some(value),
                source,
                value_type,
            },
        );
    }
    let [(source, overrides), ..] = layers;
    for (name, value) in overrides.into_iter().flatten() {
        all.entry(name).or_insert_with(|| TopicSetting {
            value: (!is_secret_config(name)).then(|| value.clone()),
            source,
            value_type: ValueType::Unknown,
        });
    }
    all
}

fn in_milliseconds(name: &str, text: &str) -> String {
    let has_unit = name.ends_with(".hours") || name.ends_with(".minutes");
    let converted = i64::parse(name, text).filter(|_| has_unit);
    converted.map_or_else(|| text.to_owned(), |time| time.to_string())
}
