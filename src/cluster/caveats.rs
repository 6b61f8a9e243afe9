//! What a report could not take into account.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;

use crate::log::{Log, describe_offsets};
use crate::util::text;

#[derive(Clone, Debug, Default)]
pub struct Caveats {
    losses: Vec<String>,
    warnings: Vec<String>,
    /// How many records were skipped, by place and reason.
    skipped: BTreeMap<(&'static str, String), u64>,
}

impl Caveats {
    /// Damage, which may have made the report wrong.
    pub fn lose(&mut self, what: impl Display) {
        self.losses.push(what.to_string());
    }

    pub fn warn(&mut self, what: impl Display) {
        self.warnings.push(what.to_string());
    }

    /// Warns if the log once went further, as the missing records may supersede those read.
    pub fn check_tail(&mut self, log: &Log) {
        if let Some(tail) = log.missing_tail() {
            let (folder, tail) = (log.folder().display(), describe_offsets(&tail));
            self.warn(format_args!(
                "{folder} ends without {tail}, which it once had; see `verify`"
            ));
        }
    }

    /// A sound record that was of no use, such as one from a later release of Kafka.
    pub fn skip(&mut self, place: &'static str, why: impl Display) {
        *self.skipped.entry((place, why.to_string())).or_default() += 1;
    }

    pub fn extend(&mut self, other: Self) {
        self.losses.extend(other.losses);
        self.warnings.extend(other.warnings);
        for (reason, count) in other.skipped {
            *self.skipped.entry(reason).or_default() += count;
        }
    }

    pub fn has_losses(&self) -> bool {
        !self.losses.is_empty()
    }

    /// Whether every record was read and understood.
    pub fn is_complete(&self) -> bool {
        !self.has_losses() && self.skipped.is_empty()
    }

    /// Losses first.
    pub fn messages(&self) -> Vec<String> {
        let skipped = self.skipped.iter().map(|((place, why), count)| {
            format!(
                "skipped {} of {place}: {why}",
                text::count(*count, "record")
            )
        });
        // A coordinator's partition may be read twice: for its state, and for open transactions.
        let mut said = HashSet::new();
        self.losses
            .iter()
            .chain(&self.warnings)
            .filter(|message| said.insert(*message))
            .cloned()
            .chain(skipped)
            .collect()
    }
}
