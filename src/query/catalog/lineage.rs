//! Notices when a followed partition is truncated, created again or moved, after which an offset
//! may name another record.

use std::path::PathBuf;

use hashbrown::HashMap;
use parking_lot::Mutex;

use crate::diagnostic::{Code, Diagnostic};
use crate::log::{Log, TopicPartition};
use crate::source::Replica;

/// Each partition's identity and end at its last view. It outlives the views, as a deleted topic
/// can come back.
#[derive(Default)]
pub struct Lineages(Mutex<HashMap<TopicPartition, Lineage>>);

struct Lineage {
    folder: PathBuf,
    topic_id: Option<String>,
    end_offset: i64,
    /// The leader epoch of the last offset.
    last_epoch: Option<i32>,
}

impl Lineages {
    /// Remembers `log`, and returns a warning unless it continues the partition's previous log.
    pub fn update(&self, replica: &Replica, log: &Log) -> Option<Diagnostic> {
        let (end_offset, epochs) = (log.log_end_offset(), log.leader_epochs());
        let (name, topic_id) = (replica.name(), replica.topic_id());
        let now = Lineage {
            folder: replica.path().to_path_buf(),
            topic_id: topic_id.clone(),
            end_offset,
            last_epoch: epochs.epoch_at(end_offset - 1),
        };
        let then = self.0.lock().insert(name.clone(), now)?;
        let reused =
            |change: String| change + ", so offsets read before may now name other records";
        let message = if differ(then.topic_id, topic_id) {
            reused("the topic was created again".to_owned())
        } else if end_offset < then.end_offset
            || differ(then.last_epoch, epochs.epoch_at(then.end_offset - 1))
        {
            reused(format!(
                "the log that ended at {} was cut back",
                then.end_offset
            ))
        } else if then.folder != **replica.path() {
            format!("now reading {name} from here")
        } else {
            return None;
        };
        let warning = Diagnostic::warning(Code::LogReplaced, replica.path(), message);
        Some(warning.offsets(then.end_offset - 1..then.end_offset))
    }
}

fn differ<T: PartialEq>(a: Option<T>, b: Option<T>) -> bool {
    a.zip(b).is_some_and(|(a, b)| a != b)
}
