//! What a broker should have, and was not given: partitions' folders, and offsets in a remote tier.
//!
//! `verify` cannot tell a partial copy from a folder that was removed, and so accepts both.

use std::collections::BTreeSet;

use super::log_dir::{CheckpointFile, LogDir};
use super::replica::Replica;
use super::select::Selection;
use super::view::Source;
use crate::diagnostic::{Code, Diagnostic, Severity};
use crate::log::{Gap, TopicPartition};

/// Offsets in a remote tier that was not given are no loss, but a consumer still gets them.
pub fn absent_tier(gap: &Gap) -> Option<Diagnostic> {
    let note = (gap.diagnostic.as_deref()).filter(|note| note.code == Code::Tiered)?;
    let warning = Diagnostic {
        severity: Severity::Warning,
        ..note.clone()
    };
    Some(warning.remedy("Give a copy or a mount of the bucket as one more DIR."))
}

impl Source {
    /// The names, in order, of the partitions whose folder some broker lacks. Another broker's
    /// replica does not make up for it, since that may lag.
    pub fn absent_partitions(&self, selection: &Selection) -> Vec<String> {
        let mut absent = BTreeSet::new();
        for dir in self.log_dirs().iter().filter(|dir| dir.is_whole()) {
            let is_here = |name: &TopicPartition| {
                let found = self.partition(&name.topic, name.partition);
                found.is_some_and(|it| it.replicas().iter().any(|one| is_on_node_of(one, dir)))
            };
            let expected = expected_in(dir, self).into_iter();
            absent.extend(expected.filter(|name| selection.matches(name) && !is_here(name)));
        }
        absent.iter().map(TopicPartition::to_string).collect()
    }
}

fn is_on_node_of(replica: &Replica, dir: &LogDir) -> bool {
    let node = dir.meta().and_then(|meta| meta.node_id);
    !replica.is_remote()
        && (std::ptr::eq(replica.log_dir(), dir) || (node.is_some() && replica.broker_id() == node))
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
