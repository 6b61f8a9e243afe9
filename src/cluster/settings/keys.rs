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

/// A setting's names in order of precedence (a topic's, then a broker's), and Kafka's default.
pub struct ConfigKey<T>(&'static [&'static str], pub T);

pub const CLEANUP_POLICY: ConfigKey<CleanupPolicy> = ConfigKey(
    &["cleanup.policy", "log.cleanup.policy"],
    CleanupPolicy {
        compact: false,
        delete: true,
    },
);
pub const RETENTION_MS: ConfigKey<i64> = ConfigKey(
    &[
        "retention.ms",
        "log.retention.ms",
        "log.retention.minutes",
        "log.retention.hours",
    ],
    168 * HOUR,
);
pub const RETENTION_BYTES: ConfigKey<i64> =
    ConfigKey(&["retention.bytes", "log.retention.bytes"], -1);
pub const SEGMENT_MS: ConfigKey<i64> =
    ConfigKey(&["segment.ms", "log.roll.ms", "log.roll.hours"], 168 * HOUR);
pub const SEGMENT_BYTES: ConfigKey<i64> = ConfigKey(
    &[
        "internal.segment.bytes",
        "segment.bytes",
        "log.segment.bytes",
    ],
    1 << 30,
);
pub const DELETE_RETENTION_MS: ConfigKey<i64> = ConfigKey(
    &["delete.retention.ms", "log.cleaner.delete.retention.ms"],
    24 * HOUR,
);
pub const MIN_COMPACTION_LAG_MS: ConfigKey<i64> = ConfigKey(
    &["min.compaction.lag.ms", "log.cleaner.min.compaction.lag.ms"],
    0,
);
pub const MAX_COMPACTION_LAG_MS: ConfigKey<i64> = ConfigKey(
    &["max.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms"],
    i64::MAX,
);
pub const MIN_CLEANABLE_DIRTY_RATIO: ConfigKey<f64> = ConfigKey(
    &[
        "min.cleanable.dirty.ratio",
        "log.cleaner.min.cleanable.ratio",
    ],
    0.5,
);
pub const INDEX_INTERVAL_BYTES: ConfigKey<i64> =
    ConfigKey(&["index.interval.bytes", "log.index.interval.bytes"], 4096);
pub const REMOTE_STORAGE_ENABLE: ConfigKey<bool> = ConfigKey(&["remote.storage.enable"], false);
pub const CLEANER_ENABLE: ConfigKey<bool> = ConfigKey(&["log.cleaner.enable"], true);
pub const OFFSETS_PARTITIONS: ConfigKey<i64> = ConfigKey(&["offsets.topic.num.partitions"], 50);
pub const TRANSACTION_PARTITIONS: ConfigKey<i64> =
    ConfigKey(&["transaction.state.log.num.partitions"], 50);

impl<T: ConfigValue> ConfigKey<T> {
    /// The name under which `config` has this setting, and the value.
    pub fn find<'a>(&self, config: &'a Config) -> Option<(&'static str, &'a str)> {
        self.0
            .iter()
            .find_map(|&name| Some((name, config.get(name)?.trim())))
    }

    /// The key with only its `log.*` names. A broker stores a dynamic setting under a topic's name
    /// for it too, but ignores it.
    pub fn for_broker(&self) -> Self {
        let first = self.0.iter().position(|name| name.starts_with("log."));
        Self(&self.0[first.unwrap_or(self.0.len())..], self.1)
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

/// The broker's static settings, which are not on its disk and come from the user. A topic's name
/// for a setting serves as well as the broker's.
#[derive(Clone, Debug, Default)]
pub struct StaticConfig(pub Config);

impl StaticConfig {
    /// Checks the settings that this tool uses, and ignores all others.
    pub fn new(config: Config) -> Result<Self, BadSetting> {
        for key in [
            RETENTION_MS,
            RETENTION_BYTES,
            SEGMENT_MS,
            SEGMENT_BYTES,
            DELETE_RETENTION_MS,
            MIN_COMPACTION_LAG_MS,
            MAX_COMPACTION_LAG_MS,
            OFFSETS_PARTITIONS,
            TRANSACTION_PARTITIONS,
        ] {
            key.check(&config)?;
        }
        CLEANUP_POLICY.check(&config)?;
        MIN_CLEANABLE_DIRTY_RATIO.check(&config)?;
        REMOTE_STORAGE_ENABLE.check(&config)?;
        CLEANER_ENABLE.check(&config)?;
        Ok(Self(config))
    }
}
