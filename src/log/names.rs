//! The names of a partition and of the files in its directory.

use std::ffi::OsStr;
use std::fmt;

pub const LEADER_EPOCH_CHECKPOINT: &str = "leader-epoch-checkpoint";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicPartition {
    pub topic: String,
    pub partition: i32,
}

impl TopicPartition {
    pub fn new(topic: &str, partition: i32) -> Self {
        let topic = topic.to_owned();
        Self { topic, partition }
    }

    /// Whether Kafka itself writes the topic.
    pub fn is_internal(&self) -> bool {
        self.topic.starts_with("__")
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.partition)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FileKind {
    Log,
    Index,
    TimeIndex,
    TxnIndex,
    /// Producer state.
    Snapshot,
}

impl FileKind {
    pub const INDEXES: [Self; 3] = [Self::Index, Self::TimeIndex, Self::TxnIndex];
    pub const OF_SEGMENT: [Self; 4] = [Self::Log, Self::Index, Self::TimeIndex, Self::TxnIndex];

    pub fn extension(self) -> &'static str {
        match self {
            Self::Log => ".log",
            Self::Index => ".index",
            Self::TimeIndex => ".timeindex",
            Self::TxnIndex => ".txnindex",
            Self::Snapshot => ".snapshot",
        }
    }
}

/// The stage that a file has reached in being replaced or removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Suffix {
    None,
    Cleaned,
    Swap,
    Deleted,
}

impl Suffix {
    const ALL: [Self; 4] = [Self::None, Self::Cleaned, Self::Swap, Self::Deleted];

    pub(super) fn text(self) -> &'static str {
        match self {
            Self::None => "",
            Self::Cleaned => ".cleaned",
            Self::Swap => ".swap",
            Self::Deleted => ".deleted",
        }
    }
}

/// Such as `00000000000000000042.timeindex.swap`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileName {
    pub offset: i64,
    pub kind: FileKind,
    pub suffix: Suffix,
}

impl FileName {
    pub fn new(offset: i64, kind: FileKind) -> Self {
        let suffix = Suffix::None;
        Self {
            offset,
            kind,
            suffix,
        }
    }

    pub fn parse(name: &OsStr) -> Option<Self> {
        let (digits, rest) = name.to_str()?.split_at_checked(20)?;
        let mut kinds = FileKind::OF_SEGMENT.into_iter().chain([FileKind::Snapshot]);
        let (kind, rest) = kinds.find_map(|k| Some((k, rest.strip_prefix(k.extension())?)))?;
        Some(Self {
            offset: digits.parse().ok().filter(|_| digits.starts_with('0'))?,
            kind,
            suffix: Suffix::ALL.into_iter().find(|s| s.text() == rest)?,
        })
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (extension, suffix) = (self.kind.extension(), self.suffix.text());
        write!(f, "{:020}{extension}{suffix}", self.offset)
    }
}

/// The base offset in a name that is like a segment's. It takes `N.log.bak`, `N.gz`, `N (copy).log`
/// and `61.log`, where N has 20 digits, but not macOS's `._N.log` or the files beside a segment.
pub fn offset_in_segment_like(name: &OsStr) -> Option<i64> {
    let name = name.to_string_lossy().to_ascii_lowercase();
    let is_companion = ["index", "snapshot", "checkpoint", "manifest"]
        .iter()
        .any(|kind| name.contains(kind));
    if name.starts_with("._") || (is_companion && !name.contains(".log")) {
        return None;
    }
    let digits = name
        .split(|c: char| !c.is_ascii_digit())
        .find(|digits| digits.len() == 20);
    digits
        .or(name.strip_suffix(".log"))?
        .parse()
        .ok()
        .filter(|&offset| offset >= 0)
}

/// Why records that are still on disk are no longer visible.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum LeftoverReason {
    /// In a `-delete` directory: the topic was deleted, or the replica was moved away.
    DeletedPartition,
    /// In a `-stray` directory.
    StrayReplica,
    /// In a `-future` directory.
    FutureReplica,
    /// In a `.deleted` segment.
    DeletedSegment,
    /// In a `.cleaned` segment, or a `.swap` that start-up would discard.
    UnfinishedCleaning,
    /// In a segment that a `.swap` replaces.
    SupersededSegment,
    BelowLogStart,
    /// In an object of a remote tier that is no part of the log.
    UnusedObject,
}

impl LeftoverReason {
    /// In the order in which they are listed.
    pub const ALL: [Self; 8] = [
        Self::DeletedPartition,
        Self::StrayReplica,
        Self::FutureReplica,
        Self::DeletedSegment,
        Self::UnfinishedCleaning,
        Self::SupersededSegment,
        Self::BelowLogStart,
        Self::UnusedObject,
    ];

    pub fn name(self) -> &'static str {
        self.into()
    }
}
