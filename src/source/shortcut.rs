//! Goes straight to one partition of a large log directory, whose listing would take longer than a lookup.

use std::path::{Path, PathBuf};

use super::log_dir::META_PROPERTIES;
use super::names::{METADATA_TOPIC, is_topic_name};
use super::salvage_report::SalvageReport;
use crate::log::TopicPartition;
use crate::storage::{EntryKind, Location};

/// A folder of this size has about a thousand entries. A smaller one is listed, so that stray files
/// in it are named.
const LARGE_FOLDER: u64 = 24 << 10;

/// The folders to open in place of `dir` to read `name`: its own, and the metadata log for its settings.
pub fn folders_for(dir: &Path, name: &TopicPartition) -> Option<Vec<PathBuf>> {
    let stat = |name: &str| Location::local(dir.join(name)).stat().ok();
    let is_folder = |name: &str| stat(name).is_some_and(|it| it.kind == EntryKind::Folder);
    let (own, metadata) = (name.to_string(), format!("{METADATA_TOPIC}-0"));
    let is_plain_log_dir = stat(".")?.size >= LARGE_FOLDER
        && stat(META_PROPERTIES).is_some()
        && stat(SalvageReport::UNFINISHED).is_none();
    let folders = [&own, &metadata].into_iter().filter(|it| is_folder(it));
    (is_plain_log_dir && is_topic_name(&name.topic) && is_folder(&own))
        .then(|| folders.map(|it| dir.join(it)).collect())
}
