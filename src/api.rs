//! The library's public face. It is a promise, so it shows none of the types behind it.

use std::fmt;
use std::ops::{Bound, Range, RangeBounds};
use std::path::Path;
use std::sync::Arc;

use crate::cluster::StaticConfig;
use crate::diagnostic::Diagnostics;
use crate::log::{Gap, Isolation, Log, OwnedBatch, ReadOptions, TopicPartition};
use crate::segment;
use crate::source::{self, OpenError, Source, SpoolDir};

/// Why something cannot be read. It prints the file, the position and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    lost: Option<Range<i64>>,
}

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A path or a partition's folder could not be read.
    Unreadable,
    /// A path holds nothing of Kafka's.
    NoKafkaData,
    /// The paths cannot be read as one, because they belong to different clusters.
    DifferentClusters,
    /// There is no such partition.
    NotFound,
    /// Records are damaged or missing. [`Error::lost_offsets`] says which.
    Lost,
}

impl Error {
    /// The kind, to match on.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The offsets that are lost, for damage in a segment or a segment that is missing.
    pub fn lost_offsets(&self) -> Option<Range<i64>> {
        self.lost.clone()
    }

    fn new(kind: ErrorKind, why: impl fmt::Display) -> Self {
        let (message, lost) = (why.to_string(), None);
        Self {
            kind,
            message,
            lost,
        }
    }

    fn of_opening(error: OpenError) -> Self {
        let kind = match error {
            OpenError::Unreadable(..) | OpenError::FollowedTier(_) => ErrorKind::Unreadable,
            OpenError::NoKafkaData(..) => ErrorKind::NoKafkaData,
            OpenError::DifferentClusters(_) => ErrorKind::DifferentClusters,
        };
        Self::new(kind, error)
    }

    /// The error for a gap that is lost. One that is in doubt becomes a warning.
    fn of_gap(gap: &Gap, diagnostics: &Diagnostics) -> Option<Self> {
        let problem = gap.problem()?;
        if !gap.is_lost() {
            diagnostics.report(problem);
            return None;
        }
        Some(Self {
            lost: Some(gap.offsets.clone()),
            ..Self::new(ErrorKind::Lost, problem)
        })
    }
}

/// One or more log directories, as one set of partitions.
pub struct LogDirs {
    source: Source,
}

impl LogDirs {
    /// Opens log directories, folders above them, partition directories, `.log` files, or tar and zip
    /// archives of them.
    ///
    /// This lists folders and reads no segment, though it has to read a packed tar through once. It fails if a path holds no Kafka data, or if the
    /// paths belong to different clusters.
    pub fn open(paths: &[impl AsRef<Path>]) -> Result<Self, Error> {
        let (diagnostics, spool_dir) = (Diagnostics::default(), SpoolDir::usual(paths));
        let places = paths
            .iter()
            .map(|path| source::locate(path.as_ref(), &spool_dir, &diagnostics, &|_| {}));
        let places = places
            .collect::<Result<_, _>>()
            .map_err(Error::of_opening)?;
        let (options, config) = (ReadOptions::default(), StaticConfig::default());
        let source =
            Source::open(places, options, config, diagnostics).map_err(Error::of_opening)?;
        Ok(Self { source })
    }

    /// Every live partition in topic and partition order, Kafka's own topics included.
    pub fn partitions(&self) -> impl Iterator<Item = Result<Partition<'_>, Error>> {
        self.source
            .partitions()
            .iter()
            .map(|partition| Partition::open(&self.source, partition))
    }

    /// One partition. If several directories hold it, this is the replica with the newest leader
    /// epoch, and then the highest end offset.
    pub fn partition(&self, topic: &str, partition: i32) -> Result<Partition<'_>, Error> {
        let missing = || {
            Error::new(
                ErrorKind::NotFound,
                format!("there is no partition {topic}-{partition} here"),
            )
        };
        Partition::open(
            &self.source,
            self.source
                .partition(topic, partition)
                .ok_or_else(missing)?,
        )
    }

    /// What has been passed over so far: unreadable folders, unread files, bad checkpoints, forked
    /// replicas, and offsets that are absent though nothing proves them lost.
    pub fn warnings(&self) -> Vec<String> {
        self.source.diagnostics().lines()
    }
}

impl fmt::Debug for LogDirs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LogDirs")
            .field(&self.source.paths())
            .finish()
    }
}

/// One partition's log, as a broker would load it.
#[derive(Clone, Copy)]
pub struct Partition<'a> {
    name: &'a TopicPartition,
    log: &'a Log,
    diagnostics: &'a Diagnostics,
}

impl<'a> Partition<'a> {
    fn open(source: &'a Source, partition: &'a source::Partition) -> Result<Self, Error> {
        let (name, replica) = (partition.name(), partition.replica());
        let unreadable = |error| {
            Error::new(
                ErrorKind::Unreadable,
                format!("{}: {error}", replica.path().display()),
            )
        };
        let own = replica.try_log().map_err(unreadable)?;
        let (log, diagnostics) = (partition.log().unwrap_or(own), source.diagnostics());
        Ok(Self {
            name,
            log,
            diagnostics,
        })
    }

    /// The topic's name.
    pub fn topic(&self) -> &'a str {
        &self.name.topic
    }

    /// The partition's number within its topic.
    pub fn number(&self) -> i32 {
        self.name.partition
    }

    /// From the first visible offset on this disk to the log end offset.
    pub fn offsets(&self) -> Range<i64> {
        self.log.local_start_offset()..self.log.log_end_offset()
    }

    /// The lowest visible offset whose timestamp is at least `milliseconds`. Fails if lost offsets
    /// may have held it.
    pub fn offset_for_time(&self, milliseconds: i64) -> Result<Option<i64>, Error> {
        let hit = self
            .log
            .offset_for_time(milliseconds, Isolation::ReadUncommitted);
        let lost = hit
            .gaps
            .iter()
            .find_map(|gap| Error::of_gap(gap, self.diagnostics));
        lost.map_or(Ok(hit.offset), Err)
    }

    /// What a `read_uncommitted` consumer would get at `offsets`. Each loss gives one error, and the
    /// records after it follow.
    pub fn records<R: RangeBounds<i64>>(
        &self,
        offsets: R,
    ) -> impl Iterator<Item = Result<Record, Error>> + use<'a, R> {
        self.read(&offsets, Isolation::ReadUncommitted)
    }

    /// What a `read_committed` consumer would get. This first reads the whole log for open
    /// transactions, and leaves out any transaction whose marker may be lost.
    pub fn committed_records<R: RangeBounds<i64>>(
        &self,
        offsets: R,
    ) -> impl Iterator<Item = Result<Record, Error>> + use<'a, R> {
        self.read(&offsets, Isolation::ReadCommitted)
    }

    fn read<R: RangeBounds<i64>>(
        &self,
        offsets: &R,
        isolation: Isolation,
    ) -> impl Iterator<Item = Result<Record, Error>> + use<'a, R> {
        let (log, diagnostics) = (self.log, self.diagnostics);
        let visible = log.expected_start_offset()..log.visible(isolation).end;
        let start = match offsets.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.saturating_add(1),
            Bound::Unbounded => i64::MIN,
        };
        let end = match offsets.end_bound() {
            Bound::Included(&end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => i64::MAX,
        };
        let is_shown = move |batch: &OwnedBatch| {
            !batch.header.is_control() && isolation.shows(|| log.fate(&batch.header))
        };
        let batches = log
            .scan(start.max(visible.start)..end.min(visible.end))
            .pull();
        batches.flat_map(move |batch| match batch {
            Ok(batch) if is_shown(&batch) => Record::all(batch).map(Ok).collect(),
            Err(gap) => Vec::from_iter(Error::of_gap(&gap, diagnostics).map(Err)),
            _ => Vec::new(),
        })
    }
}

impl fmt::Debug for Partition<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Partition({})", self.name)
    }
}

/// One record. It shares its bytes with the others of its batch, so a clone is cheap.
#[derive(Clone)]
pub struct Record {
    batch: Arc<segment::OwnedRecords>,
    index: usize,
}

impl Record {
    fn all(batch: OwnedBatch) -> impl Iterator<Item = Self> {
        let batch = Arc::new(batch.records);
        (0..batch.records().len()).map(move |index| Self {
            batch: Arc::clone(&batch),
            index,
        })
    }

    fn fields(&self) -> segment::Record<'_> {
        self.batch.records().at(self.index)
    }

    /// Its place in the partition.
    pub fn offset(&self) -> i64 {
        self.fields().offset
    }

    /// Milliseconds since the epoch, if it has a timestamp.
    pub fn timestamp(&self) -> Option<i64> {
        Some(self.fields().timestamp).filter(|&timestamp| timestamp != -1)
    }

    /// `None` is a null key, which is not an empty one.
    pub fn key(&self) -> Option<&[u8]> {
        self.fields().key
    }

    /// `None` is a null value: a tombstone.
    pub fn value(&self) -> Option<&[u8]> {
        self.fields().value
    }

    /// Names and values, in order and with repeats.
    pub fn headers(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        self.fields().headers
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fields().fmt(f)
    }
}
