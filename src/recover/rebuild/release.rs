//! The releases of Kafka for which a snapshot can be written, and their feature levels.

use std::collections::BTreeMap;
use std::str::FromStr;

pub(super) const METADATA_VERSION: &str = "metadata.version";
pub(super) const ELR_VERSION: &str = "eligible.leader.replicas.version";

const FEATURES: [&str; 6] = [
    METADATA_VERSION,
    "group.version",
    "transaction.version",
    ELR_VERSION,
    "share.version",
    "streams.version",
];

/// The level of each of [`FEATURES`] that `kafka-storage format --release-version` gives.
const RELEASES: [(&str, [i16; 6]); 6] = [
    ("3.9", [21, 0, 0, 0, 0, 0]),
    ("4.0", [25, 1, 2, 0, 0, 0]),
    ("4.1", [27, 1, 2, 1, 0, 0]),
    ("4.2", [29, 1, 2, 1, 1, 1]),
    ("4.3", [30, 1, 2, 1, 1, 1]),
    ("4.4", [33, 1, 2, 1, 2, 1]),
];

#[derive(Clone, Copy, Debug)]
pub struct Release {
    pub name: &'static str,
    levels: [i16; 6],
}

impl Release {
    pub(super) fn metadata_version(self) -> i16 {
        self.levels[0]
    }

    /// The features that are on, by name.
    pub(super) fn features(self) -> BTreeMap<String, i16> {
        let levels = FEATURES.map(String::from).into_iter().zip(self.levels);
        levels.filter(|&(_, level)| level > 0).collect()
    }

    pub(super) fn is_3_x(self) -> bool {
        self.name.starts_with("3.")
    }

    /// Version 2 added the eligible leader replicas.
    pub(super) fn partition_record_version(self) -> i16 {
        if self.is_3_x() { 1 } else { 2 }
    }
}

/// Takes `4.1` or `4.1.2`.
impl FromStr for Release {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_patch = |rest: &str| {
            rest.strip_prefix('.')
                .is_some_and(|n| n.parse::<u8>().is_ok())
        };
        let mut releases = RELEASES.into_iter();
        let found = releases.find(|(name, _)| {
            let rest = text.strip_prefix(name);
            rest.is_some_and(|rest| rest.is_empty() || is_patch(rest))
        });
        let known = || format!("expected {}", RELEASES.map(|(name, _)| name).join(", "));
        let (name, levels) = found.ok_or_else(known)?;
        Ok(Self { name, levels })
    }
}
