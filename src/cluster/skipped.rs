//! Counts sound records that are of no use, such as those from a later release of Kafka.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;

use crate::diagnostic::{Code, Diagnostic, Diagnostics};
use crate::util::text::count;

/// For each cause, the first record's offset and the number of records.
#[derive(Default)]
pub struct SkippedRecords(BTreeMap<String, (i64, u64)>);

impl SkippedRecords {
    pub fn add(&mut self, offset: i64, cause: impl Display) {
        self.0.entry(cause.to_string()).or_insert((offset, 0)).1 += 1;
    }

    /// One warning for each cause. `log_name` says whose records they are.
    pub fn report(self, folder: &Path, log_name: &str, diagnostics: &Diagnostics) {
        diagnostics.extend(self.0.into_iter().map(|(cause, (first, records))| {
            let records = count(records, "record");
            let message = format!("skipped {records} of {log_name}: {cause}");
            Diagnostic::warning(Code::SkippedRecords, folder, message).offsets(first..first + 1)
        }));
    }
}
