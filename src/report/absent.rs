//! The partitions that a broker should have, and of which no folder was given.
//!
//! `verify` cannot tell a partial copy from a folder that was removed, and so accepts both.

use std::collections::BTreeSet;

use crate::log::TopicPartition;
use crate::source::{CheckpointFile, LogDir, Selection, Source};

/// Their names, in order.
pub(super) fn partitions(source: &Source, selection: &Selection) -> Vec<String> {
    let whole_dirs = source.log_dirs().iter().filter(|dir| dir.is_whole());
    let expected = BTreeSet::from_iter(whole_dirs.flat_map(|dir| expected_in(dir, source)));
    let is_on_a_broker = |name: &TopicPartition| {
        let found = source.partition(&name.topic, name.partition);
        found.is_some_and(|it| it.replicas().iter().any(|replica| !replica.is_remote()))
    };
    let absent = expected
        .iter()
        .filter(|name| selection.matches(name) && !is_on_a_broker(name));
    absent.map(TopicPartition::to_string).collect()
}

/// By the metadata log, which also knows the broker's other disks, or else by the checkpoints.
fn expected_in(dir: &LogDir, source: &Source) -> Vec<TopicPartition> {
    let image = source.cluster().image().filter(|image| !image.has_gaps);
    let mut expected = Vec::new();
    if let Some((image, node)) = image.zip(dir.meta().and_then(|meta| meta.node_id)) {
        for topic in image.topics.live() {
            let held = topic.partitions.values();
            let held = held.filter(|it| it.replicas.contains(&node));
            expected.extend(held.map(|it| TopicPartition::new(&topic.name, it.partition)));
        }
        return expected;
    }
    for file in [CheckpointFile::RecoveryPoint, CheckpointFile::HighWatermark] {
        let checkpoint = dir.parsed_checkpoint(file).iter().flatten();
        for (topic, offsets) in checkpoint.flat_map(|it| &it.0) {
            expected.extend(offsets.keys().map(|&it| TopicPartition::new(topic, it)));
        }
    }
    expected
}
