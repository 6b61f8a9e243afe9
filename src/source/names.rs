//! The names of the folders and files in a log directory.

use crate::log::{LeftoverReason, TopicPartition};

pub const METADATA_TOPIC: &str = "__cluster_metadata";
/// What Kafka 2.8 called it.
const OLD_METADATA_TOPIC: &str = "@metadata";
pub const CARVE_REPORT: &str = "carve-report.json";
pub const PARTITION_METADATA: &str = "partition.metadata";
/// In the metadata log's folder only.
pub const QUORUM_STATE: &str = "quorum-state";
/// Tiered storage's folder, the only one in a log directory that is not a partition.
pub const REMOTE_INDEX_CACHE: &str = "remote-log-index-cache";
/// The folder that keeps a broker from starting while a patch is half applied.
pub const UNFINISHED_PATCH: &str = "unfinished-patch.run-apply-or-undo";

const LONGEST_TOPIC: usize = 249;
const LONGEST_FOLDER: usize = 255;

/// `<topic>-<n>`, or `<topic>-<n>.<unique id>-delete` and the like.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FolderName {
    pub name: TopicPartition,
    /// `None` for a live replica.
    pub leftover: Option<LeftoverReason>,
    /// The topic's name may have been cut to make room for the suffix.
    pub maybe_shortened: bool,
    pub is_made_up: bool,
}

impl FolderName {
    pub fn parse(folder: &str) -> Option<Self> {
        let (rest, last) = folder.rsplit_once('-')?;
        let leftover = match last {
            "delete" => Some(LeftoverReason::DeletedPartition),
            "stray" => Some(LeftoverReason::StrayReplica),
            "future" => Some(LeftoverReason::FutureReplica),
            _ => None,
        };
        let (topic, number) = match leftover {
            Some(_) => rest.rsplit_once('.')?.0.rsplit_once('-')?,
            None => (rest, last),
        };
        let topic = if topic == OLD_METADATA_TOPIC {
            METADATA_TOPIC
        } else {
            topic
        };
        let is_number = number.bytes().all(|byte| byte.is_ascii_digit());
        let partition = number
            .parse()
            .ok()
            .filter(|_| is_number && is_topic_name(topic))?;
        Some(Self {
            name: TopicPartition::new(topic, partition),
            leftover,
            maybe_shortened: leftover.is_some() && folder.len() == LONGEST_FOLDER,
            is_made_up: false,
        })
    }

    /// A stand-in for a folder that someone has renamed: partition 0 of a topic called like it.
    pub(super) fn made_up(folder: &str) -> Self {
        let legal = |c| if is_topic_char(c) { c } else { '_' };
        let topic: String = folder.chars().map(legal).take(LONGEST_TOPIC).collect();
        let topic = if is_topic_name(&topic) {
            &topic
        } else {
            "unnamed"
        };
        Self {
            name: TopicPartition::new(topic, 0),
            leftover: None,
            maybe_shortened: false,
            is_made_up: true,
        }
    }
}

pub fn is_topic_name(name: &str) -> bool {
    (1..=LONGEST_TOPIC).contains(&name.len())
        && name.chars().all(is_topic_char)
        && !matches!(name, "." | "..")
}

fn is_topic_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_split_at_the_last_dash() {
        let parse =
            |name| FolderName::parse(name).map(|f| (f.name.topic, f.name.partition, f.leftover));
        let deleted = Some(LeftoverReason::DeletedPartition);
        assert_eq!(parse("a-1-2"), Some(("a-1".into(), 2, None)));
        assert_eq!(parse("x-delete-0"), Some(("x-delete".into(), 0, None)));
        assert_eq!(
            parse("a.b-7.0123abcd-delete"),
            Some(("a.b".into(), 7, deleted))
        );
        assert_eq!(parse("@metadata-0"), Some((METADATA_TOPIC.into(), 0, None)));
        for other in [
            "lost+found",
            "x-delete",
            "-0",
            "a-+1",
            "a b-0",
            "..-0",
            "a-2147483648",
        ] {
            assert_eq!(parse(other), None, "{other}");
        }
    }
}
