//! `leader-epoch-checkpoint`: the offset at which each leader began.

use super::Malformed;
use super::lines::{format_entries, parse_entries, words};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EpochEntry {
    pub epoch: i32,
    pub start_offset: i64,
}

/// In file order, which is ascending in a healthy file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LeaderEpochs(pub Vec<EpochEntry>);

impl LeaderEpochs {
    pub fn parse(bytes: &[u8]) -> Result<Self, Malformed> {
        let entries = parse_entries(bytes, "an epoch and an offset", |line| {
            let [epoch, start_offset] = words(line)?;
            Some(EpochEntry {
                epoch: epoch.parse().ok()?,
                start_offset: start_offset.parse().ok()?,
            })
        });
        entries.map(Self)
    }

    /// The epoch in which `offset` was written.
    pub fn epoch_at(&self, offset: i64) -> Option<i32> {
        let count = self.0.partition_point(|entry| entry.start_offset <= offset);
        Some(self.0[count.checked_sub(1)?].epoch)
    }

    pub fn is_ascending(&self) -> bool {
        self.0
            .is_sorted_by(|a, b| a.epoch < b.epoch && a.start_offset <= b.start_offset)
    }

    pub fn to_text(&self) -> String {
        let line = |entry: &EpochEntry| format!("{} {}", entry.epoch, entry.start_offset);
        format_entries(self.0.iter().map(line).collect())
    }
}
