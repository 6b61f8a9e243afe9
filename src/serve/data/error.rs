//! Why the server cannot start with the options that it was given.

use crate::log::TopicPartition;
use crate::source::NotFound;

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error(transparent)]
    NotFound(#[from] NotFound),
    #[error("there is no deleted topic {0:?} here; `ls` lists the leftovers")]
    NotDeleted(String),
    #[error(
        "{topic:?} was deleted more than once; name one by its id, as in --deleted ID={topic}-old: {ids}"
    )]
    DeletedTwice { topic: String, ids: String },
    #[error("the metadata log holds secrets, and is never served; `metadata` reads it")]
    MetadataLog,
    #[error("topic {0:?} is only here as a leftover; `--deleted {0}` serves it")]
    OnlyDeleted(String),
    #[error(
        "there is a topic {0:?} already; give the deleted one another name, as in --deleted {0}={0}-old"
    )]
    NameTaken(String),
    #[error("--range names {0}, which is not served here; `ls` lists the partitions")]
    NoSuchRange(TopicPartition),
    #[error("--range names {0} twice")]
    TwoRanges(TopicPartition),
    #[error(
        "there is no topic here to serve; `ls` lists what there is, and --deleted serves a deleted one"
    )]
    NoTopics,
}
