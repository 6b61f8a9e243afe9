//! How a topic's settings changed between two copies.

use crate::audit::disk::PartitionCopy;
use crate::cluster::keys::ConfigKey;

/// The values that the topic's override of `key` was given between the copies. `None` where the
/// later metadata log does not reach back that far, or the broker's default applied for a time.
pub fn between(
    before: &PartitionCopy<'_>,
    after: &PartitionCopy<'_>,
    key: ConfigKey<i64>,
) -> Option<Vec<i64>> {
    let since = before.disk.source.metadata_log()?.log_end_offset();
    let later_log = after.disk.source.metadata_log();
    later_log.filter(|log| log.local_start_offset() <= since)?;
    let topics = &after.disk.cluster().image()?.topics;
    let topic = topics.by_id(&after.replica.topic_id()?)?;
    let changes = topic.config_changes.iter().filter(|change| {
        key.topic_names().contains(&change.name.as_str()) && change.at.offset >= since
    });
    changes
        .map(|change| change.new.as_ref()?.trim().parse().ok())
        .collect()
}
