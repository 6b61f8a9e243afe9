//! The Kafka settings that this tool uses: their names, types and defaults.

use crate::cluster::config::{CleanupPolicy, Config, lists_compact};

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;

/// A type that settings can have.
pub trait ConfigValue: Copy {
    const EXPECTED: &str;

    /// The end of `name` gives the unit, as in `log.retention.hours`. Times become milliseconds.
    fn parse(name: &str, text: &str) -> Option<Self>;
}

impl ConfigValue for i64 {
    const EXPECTED: &str = "a whole number";

    fn parse(name: &str, text: &str) -> Option<Self> {
        let unit = match name.rsplit('.').next() {
            Some("hours") => HOUR,
            Some("minutes") => MINUTE,
            _ => 1,
        };
        Some(text.parse::<i64>().ok()?.saturating_mul(unit).max(-1))
    }
}

impl ConfigValue for f64 {
    const EXPECTED: &str = "a number from 0 to 1";

    fn parse(_: &str, text: &str) -> Option<Self> {
        text.parse()
            .ok()
            .filter(|ratio| (0.0..=1.0).contains(ratio))
    }
}

impl ConfigValue for bool {
    const EXPECTED: &str = "true or false";

    fn parse(_: &str, text: &str) -> Option<Self> {
        text.to_ascii_lowercase().parse().ok()
    }
}

impl ConfigValue for CleanupPolicy {
    const EXPECTED: &str = "delete, compact or compact,delete";

    fn parse(_: &str, text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase();
        let known = text
            .split(',')
            .all(|part| matches!(part.trim(), "compact" | "delete" | ""));
        known.then(|| Self {
            compact: lists_compact(&text),
            delete: text.contains("delete"),
        })
    }
}

/// A setting's names, each list in order of precedence, and Kafka's default.
#[derive(Clone, Copy)]
pub struct ConfigKey<T> {
    topic: Names,
    broker: Names,
    pub default: T,
}

type Names = &'static [&'static str];

const fn key<T>(topic: Names, broker: Names, default: T) -> ConfigKey<T> {
    ConfigKey {
        topic,
        broker,
        default,
    }
}

pub const CLEANUP_POLICY: ConfigKey<CleanupPolicy> = key(
    &["cleanup.policy"],
    &["log.cleanup.policy"],
    CleanupPolicy {
        compact: false,
        delete: true,
    },
);
pub const RETENTION_MS: ConfigKey<i64> = key(
    &["retention.ms"],
    &[
        "log.retention.ms",
        "log.retention.minutes",
        "log.retention.hours",
    ],
    168 * HOUR,
);
pub const RETENTION_BYTES: ConfigKey<i64> = key(&["retention.bytes"], &["log.retention.bytes"], -1);
pub const SEGMENT_MS: ConfigKey<i64> = key(
    &["segment.ms"],
    &["log.roll.ms", "log.roll.hours"],
    168 * HOUR,
);
pub const SEGMENT_BYTES: ConfigKey<i64> = key(
    &["internal.segment.bytes", "segment.bytes"],
    &["log.segment.bytes"],
    1 << 30,
);
pub const DELETE_RETENTION_MS: ConfigKey<i64> = key(
    &["delete.retention.ms"],
    &["log.cleaner.delete.retention.ms"],
    24 * HOUR,
);
pub const MIN_COMPACTION_LAG_MS: ConfigKey<i64> = key(
    &["min.compaction.lag.ms"],
    &["log.cleaner.min.compaction.lag.ms"],
    0,
);
pub const MAX_COMPACTION_LAG_MS: ConfigKey<i64> = key(
    &["max.compaction.lag.ms"],
    &["log.cleaner.max.compaction.lag.ms"],
    i64::MAX,
);
pub const MIN_CLEANABLE_DIRTY_RATIO: ConfigKey<f64> = key(
    &["min.cleanable.dirty.ratio"],
    &["log.cleaner.min.cleanable.ratio"],
    0.5,
);
pub const INDEX_INTERVAL_BYTES: ConfigKey<i64> = key(
    &["index.interval.bytes"],
    &["log.index.interval.bytes"],
    4096,
);
pub const REMOTE_STORAGE_ENABLE: ConfigKey<bool> = key(&["remote.storage.enable"], &[], false);
pub const CLEANER_ENABLE: ConfigKey<bool> = key(&[], &["log.cleaner.enable"], true);
pub const OFFSETS_PARTITIONS: ConfigKey<i64> = key(&[], &["offsets.topic.num.partitions"], 50);
pub const TRANSACTION_PARTITIONS: ConfigKey<i64> =
    key(&[], &["transaction.state.log.num.partitions"], 50);

const WHOLE_NUMBERS: [ConfigKey<i64>; 9] = [
    RETENTION_MS,
    RETENTION_BYTES,
    SEGMENT_MS,
    SEGMENT_BYTES,
    DELETE_RETENTION_MS,
    MIN_COMPACTION_LAG_MS,
    MAX_COMPACTION_LAG_MS,
    OFFSETS_PARTITIONS,
    TRANSACTION_PARTITIONS,
];
const FLAGS: [ConfigKey<bool>; 2] = [REMOTE_STORAGE_ENABLE, CLEANER_ENABLE];

impl<T: ConfigValue> ConfigKey<T> {
    /// The name under which `config` has this setting, and the value.
    pub fn find<'a>(&self, config: &'a Config) -> Option<(&'static str, &'a str)> {
        let mut names = self.topic.iter().chain(self.broker);
        names.find_map(|&name| Some((name, config.get(name)?.trim())))
    }

    /// The key with only the name under which a broker takes a dynamic default for topics. It
    /// ignores the others, such as `retention.ms` and `log.retention.hours`, though they get stored.
    pub fn dynamic(&self) -> Self {
        let broker = match (self.topic, self.broker) {
            ([_, ..], [first, ..]) => std::slice::from_ref(first),
            _ => &[],
        };
        key(&[], broker, self.default)
    }

    /// The names under which a topic overrides the setting.
    pub fn topic_names(&self) -> Names {
        self.topic
    }

    fn check(&self, config: &Config) -> Result<(), BadSetting> {
        match self.find(config) {
            Some((name, text)) if T::parse(name, text).is_none() => Err(BadSetting {
                name,
                text: text.to_owned(),
                expected: T::EXPECTED,
            }),
            _ => Ok(()),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{name} is {text:?}, but must be {expected}")]
pub struct BadSetting {
    name: &'static str,
    text: String,
    expected: &'static str,
}

/// The broker's static settings, which are not on its disk and come from the user.
#[derive(Clone, Debug, Default)]
pub struct StaticConfig(pub Config);

impl StaticConfig {
    /// Lays `overrides` over the `properties` of a broker's file, and checks the settings that this
    /// tool uses. A topic's name for a setting counts only in `overrides`: a broker ignores it.
    pub fn new(mut properties: Config, overrides: Config) -> Result<Self, BadSetting> {
        let numbers = WHOLE_NUMBERS.iter().flat_map(ConfigKey::topic_names);
        let flags = FLAGS.iter().flat_map(ConfigKey::topic_names);
        let others = CLEANUP_POLICY.topic_names().iter();
        let others = others.chain(MIN_CLEANABLE_DIRTY_RATIO.topic_names());
        for name in numbers.chain(flags).chain(others) {
            properties.remove(*name);
        }
        properties.extend(overrides);
        WHOLE_NUMBERS
            .iter()
            .try_for_each(|key| key.check(&properties))?;
        FLAGS.iter().try_for_each(|key| key.check(&properties))?;
        CLEANUP_POLICY.check(&properties)?;
        MIN_CLEANABLE_DIRTY_RATIO.check(&properties)?;
        Ok(Self(properties))
    }
}
