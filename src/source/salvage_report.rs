//! The part of `salvage-report.json` that readers need: which offsets were dropped.

use serde::{Deserialize, Serialize};

use crate::log::checkpoint::{Malformed, decode_text};
use crate::log::{SalvagedGap, TopicPartition};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SalvageReport {
    pub format_version: u32,
    pub dropped: Vec<Dropped>,
    /// The partitions that have lost a marker, and whose transactions all have a certain fate.
    #[serde(default)]
    pub fates_known: Vec<String>,
    /// The files of the source that may hold records, and that were not read.
    #[serde(default)]
    pub unread: Vec<String>,
}

/// Offsets that a salvaged partition lacks, both ends included.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dropped {
    pub topic: String,
    pub partition: i32,
    pub first_offset: i64,
    pub last_offset: i64,
    /// Whether a transaction may have ended among them.
    pub may_hold_marker: bool,
}

impl Dropped {
    fn is_from(&self, name: &TopicPartition) -> bool {
        self.partition == name.partition && self.topic == name.topic
    }
}

impl SalvageReport {
    pub const FILE_NAME: &str = "salvage-report.json";
    /// The folder in which the output is written, until it is complete.
    pub const UNFINISHED: &str = "salvage-unfinished";
    pub const FORMAT_VERSION: u32 = 1;

    pub(super) fn parse(bytes: &[u8]) -> Result<Self, Malformed> {
        serde_json::from_str(&decode_text(bytes)).map_err(|error| Malformed(error.to_string()))
    }

    /// The part that goes into a partition's own folder, and so stays with it when that is moved.
    pub fn of_partition(&self, name: &TopicPartition) -> Option<Self> {
        let dropped = Vec::from_iter(self.dropped.iter().filter(|it| it.is_from(name)).cloned());
        let fates_known = self
            .fates_known
            .iter()
            .filter(|&it| *it == name.to_string());
        (!dropped.is_empty()).then(|| Self {
            format_version: self.format_version,
            dropped,
            fates_known: fates_known.cloned().collect(),
            unread: Vec::new(),
        })
    }

    pub(super) fn dropped_from(&self, name: &TopicPartition) -> Vec<SalvagedGap> {
        let fates_known = self.fates_known.contains(&name.to_string());
        let gap = |d: &Dropped| SalvagedGap {
            offsets: d.first_offset..d.last_offset.saturating_add(1),
            may_hold_marker: d.may_hold_marker,
            fates_known,
        };
        self.dropped
            .iter()
            .filter(|it| it.is_from(name))
            .map(gap)
            .collect()
    }
}
