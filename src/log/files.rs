//! The names in a partition directory, and which of them a broker would keep at start-up.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use super::{LeftoverReason, Segment, Store};
use crate::segment::Bounds;
use crate::storage::{self, EntryKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FileKind {
    Log,
    Index,
    TimeIndex,
    TxnIndex,
    /// Producer state.
    Snapshot,
}

impl FileKind {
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Suffix {
    None,
    Cleaned,
    Swap,
    Deleted,
}

impl Suffix {
    const ALL: [Self; 4] = [Self::None, Self::Cleaned, Self::Swap, Self::Deleted];

    fn text(self) -> &'static str {
        match self {
            Self::None => "",
            Self::Cleaned => ".cleaned",
            Self::Swap => ".swap",
            Self::Deleted => ".deleted",
        }
    }
}

/// Such as `00000000000000000042.timeindex.swap`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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

/// The suffix under which each of [`FileKind::OF_SEGMENT`] is found.
pub(super) type Suffixes = [Option<Suffix>; 4];

type Debris = Vec<(Arc<Segment>, LeftoverReason)>;

/// Sorted names.
pub(super) struct Listing(Vec<FileName>);

impl Listing {
    pub fn read(folder: &Path) -> io::Result<Self> {
        let entries = storage::list(folder)?;
        let files = entries.iter().filter(|e| e.kind != EntryKind::Folder);
        let mut names: Vec<_> = files.filter_map(|e| FileName::parse(&e.name)).collect();
        names.sort_unstable();
        Ok(Self(names))
    }

    pub fn newest_snapshot(&self) -> Option<i64> {
        let is_snapshot =
            |name: &&FileName| **name == FileName::new(name.offset, FileKind::Snapshot);
        self.0.iter().rfind(is_snapshot).map(|name| name.offset)
    }

    /// Replays `LogLoader` in memory: the live segments, and the discarded ones.
    pub fn resolve(
        &self,
        folder: &Path,
        reached: Option<i64>,
        store: &Arc<Store>,
    ) -> (Vec<Arc<Segment>>, Debris) {
        let alone =
            |name: &FileName| Segment::unindexed(folder.join(name.to_string()), name.offset, store);
        // A swap counts only if the cleaner had renamed all that it wrote from there on.
        let first_cleaned = self.0.iter().find(|name| name.suffix == Suffix::Cleaned);
        let is_finished = |name: &FileName| first_cleaned.is_none_or(|c| name.offset < c.offset);
        let swaps = self.0.iter().filter(|name| {
            (name.kind, name.suffix) == (FileKind::Log, Suffix::Swap) && is_finished(name)
        });
        let replaced = swaps
            .map(|name| name.offset..alone(name).end_offset().max(name.offset.saturating_add(1)))
            .reduce(|first, last| first.start..first.end.max(last.end))
            .unwrap_or_default();

        let mut live: BTreeMap<i64, Suffixes> = BTreeMap::new();
        let mut debris = Vec::new();
        for name in self.0.iter().filter(|n| n.kind != FileKind::Snapshot) {
            let reason = match name.suffix {
                Suffix::Deleted => LeftoverReason::DeletedSegment,
                Suffix::Cleaned => LeftoverReason::UnfinishedCleaning,
                Suffix::Swap if !is_finished(name) => LeftoverReason::UnfinishedCleaning,
                Suffix::None if replaced.contains(&name.offset) => LeftoverReason::Superseded,
                // A swap sorts after the file that it replaces.
                Suffix::None | Suffix::Swap => {
                    live.entry(name.offset).or_default()[name.kind as usize] = Some(name.suffix);
                    continue;
                }
            };
            if name.kind == FileKind::Log {
                debris.push((Arc::new(alone(name)), reason));
            }
        }
        live.retain(|_, suffixes| suffixes[FileKind::Log as usize].is_some());

        let limits = live.keys().skip(1).copied().map(Some).chain([None]);
        let segments = live
            .iter()
            .zip(limits)
            .map(|((&base_offset, &suffixes), limit)| {
                let bounds = Bounds {
                    base_offset,
                    limit,
                    reached,
                    zeros_from: None,
                };
                Arc::new(Segment::new(folder, bounds, suffixes, store))
            });
        (segments.collect(), debris)
    }
}
