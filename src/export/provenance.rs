//! Which log an exported file came from, and whether a later run may replace the file.

use std::io::{self, ErrorKind};
use std::path::Path;

use parquet::file::metadata::{KeyValue, ParquetMetaDataReader};
use serde::{Deserialize, Serialize};

use crate::log::Log;
use crate::source::Replica;
use crate::storage;

/// The key under which the footer holds a [`Provenance`] as JSON.
const KEY: &str = "kafkafs-offline.export";
/// Raised only when an older release would misread a file. Adding a field or column does not.
const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Provenance {
    format_version: u32,
    cluster_id: Option<String>,
    topic: String,
    topic_id: Option<String>,
    partition: i32,
    pub broker: Option<i32>,
    /// Each epoch with its first offset.
    leader_epochs: Vec<(i32, i64)>,
    local_start_offset: i64,
    log_end_offset: i64,
    /// Equal for runs that ask for the same records and columns.
    query: String,
    /// No offsets are lost or in doubt, and no file was left unread.
    pub complete: bool,
    /// Leftovers differ from disk to disk, so no other broker's file can stand for this one.
    #[serde(skip)]
    pub has_leftovers: bool,
}

/// What to do about a partition, given the file that is in its place.
#[derive(Debug, PartialEq, Eq)]
pub enum WriteDecision {
    Write,
    /// Another broker's file has all that we would write. If it `starts_later`, it lacks the
    /// records that retention had already deleted on that broker.
    Exported {
        starts_later: bool,
    },
    /// Why the file is not ours to replace, though it lacks records that we have.
    Conflict(String),
}

/// On what grounds a run may replace a file.
#[derive(Clone, Copy)]
pub struct ReplaceRights<'a> {
    /// The brokers whose disks the run reads. Their files are its own.
    pub brokers: &'a [Option<i32>],
    /// Whether to take a partition over from a broker that is behind, as its former leader is.
    pub leads: bool,
}

impl Provenance {
    pub fn new(replica: &Replica, log: &Log, query: String) -> Self {
        let epochs = log.leader_epochs().0.into_iter();
        Self {
            format_version: FORMAT_VERSION,
            cluster_id: replica
                .log_dir()
                .meta()
                .and_then(|meta| meta.cluster_id.clone()),
            topic: replica.name().topic.clone(),
            topic_id: replica.topic_id(),
            partition: replica.name().partition,
            broker: replica.broker_id(),
            leader_epochs: epochs
                .map(|entry| (entry.epoch, entry.start_offset))
                .collect(),
            local_start_offset: log.local_start_offset(),
            log_end_offset: log.log_end_offset(),
            query,
            has_leftovers: false,
            complete: replica.is_whole()
                && replica
                    .unread(Ok(log))
                    .iter()
                    .all(|file| file.shortfall.is_none()),
        }
    }

    pub fn to_metadata(&self) -> io::Result<KeyValue> {
        Ok(KeyValue::new(KEY.to_owned(), serde_json::to_string(self)?))
    }

    /// Decides whether these records may go to `path`.
    pub fn decide(&self, path: &Path, rights: ReplaceRights<'_>) -> io::Result<WriteDecision> {
        let file = match storage::open_local(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(WriteDecision::Write),
            opened => opened?,
        };
        let footer = ParquetMetaDataReader::new().parse_and_finish(&file).ok();
        let mut metadata = footer
            .iter()
            .flat_map(|footer| footer.file_metadata().key_value_metadata())
            .flatten();
        let json = metadata
            .find(|entry| entry.key == KEY)
            .and_then(|entry| entry.value.as_deref());
        Ok(match json.map(serde_json::from_str::<Self>) {
            Some(Ok(theirs)) if theirs.format_version <= FORMAT_VERSION => {
                self.judge(&theirs, rights)
            }
            Some(_) => WriteDecision::Conflict("was written by a later release".into()),
            None => WriteDecision::Conflict("was not written by `export`".into()),
        })
    }

    fn judge(&self, theirs: &Self, rights: ReplaceRights<'_>) -> WriteDecision {
        let differ = |a: &Option<String>, b: &Option<String>| a.is_some() && b.is_some() && a != b;
        if differ(&self.cluster_id, &theirs.cluster_id) {
            return WriteDecision::Conflict("is from another cluster".into());
        }
        // The names can differ where the file system ignores case.
        if differ(&self.topic_id, &theirs.topic_id) || self.topic != theirs.topic {
            return WriteDecision::Conflict("is from another topic of that name".into());
        }
        if rights.brokers.contains(&theirs.broker) {
            return WriteDecision::Write;
        }
        let fork = self.fork_from(theirs).or(theirs.fork_from(self));
        let (our_end, their_end) = (self.log_end_offset, theirs.log_end_offset);
        let lack = match fork {
            Some(offset) => format!("whose log forks from this one at offset {offset}"),
            None if their_end < our_end => {
                format!("whose log ends at offset {their_end}, not {our_end}")
            }
            None if !theirs.complete => "which could not read all of its log".to_owned(),
            None if self.has_leftovers => "which lacks this disk's leftovers".to_owned(),
            None if theirs.query != self.query => "with other flags".to_owned(),
            None => {
                let starts_later = theirs.local_start_offset > self.local_start_offset;
                return WriteDecision::Exported { starts_later };
            }
        };
        if rights.leads && self.complete && fork.is_none() && our_end >= their_end {
            return WriteDecision::Write;
        }
        let broker = theirs
            .broker
            .map_or("an unknown broker".into(), |id| format!("broker {id}"));
        WriteDecision::Conflict(format!("is from {broker}, {lack}"))
    }

    /// The first offset that this log holds under its last leader epoch, and `other` under another.
    fn fork_from(&self, other: &Self) -> Option<i64> {
        let end = self.log_end_offset;
        let &(epoch, start) = self.leader_epochs.iter().rfind(|(_, start)| *start < end)?;
        let at = other
            .leader_epochs
            .partition_point(|(theirs, _)| *theirs <= epoch);
        let &(_, left_at) = other.leader_epochs.get(at)?;
        let never_saw_it = other.leader_epochs[..at]
            .last()
            .is_some_and(|(theirs, _)| *theirs < epoch);
        let fork = if never_saw_it {
            start.min(left_at)
        } else {
            left_at
        };
        (fork < end.min(other.log_end_offset)).then_some(fork)
    }
}
