//! Goes straight to one partition of a large log directory, whose listing would take longer than a lookup.

use std::path::{Path, PathBuf};

use super::log_dir::META_PROPERTIES;
use super::names::{METADATA_TOPIC, is_topic_name};
use super::salvage_report::SalvageReport;
use crate::log::{LEADER_EPOCH_CHECKPOINT, TopicPartition};
use crate::storage::Location;

/// A folder of this size has about a thousand entries. A smaller one is listed, so that stray files
/// in it are named.
const LARGE_FOLDER: u64 = 24 << 10;

/// The folders to open in place of `dir` to read `name`: its own, and the metadata log for its settings.
pub fn folders_for(dir: &Path, name: &TopicPartition) -> Option<Vec<PathBuf>> {
    let stat = |name: &str| Location::local(dir.join(name)).stat().ok();
    // A folder that is named directly is known by its files, and one in a log directory by its name.
    let is_partition = |name: &str| stat(&format!("{name}/{LEADER_EPOCH_CHECKPOINT}")).is_some();
    let (own, metadata) = (name.to_string(), format!("{METADATA_TOPIC}-0"));
    let is_plain_log_dir = stat(".")?.size >= LARGE_FOLDER
        && stat(META_PROPERTIES).is_some()
        && stat(SalvageReport::UNFINISHED).is_none();
    let mut folders = vec![own];
    folders.extend(stat(&metadata).map(|_| metadata));
    (is_plain_log_dir && is_topic_name(&name.topic) && folders.iter().all(|it| is_partition(it)))
        .then(|| folders.iter().map(|it| dir.join(it)).collect())
}
