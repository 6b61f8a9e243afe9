//! A partition directory once `LogLoader` has removed temporary files and finished swaps.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use super::segment::{Failure, KafkaSegment, read};
use crate::audit::startup::census::Census;
use crate::index::{AbortedTxn, IndexEntry};
use crate::log::{FileKind, FileName};
use crate::storage::{EntryKind, Location};

/// Kafka parses the part before the first dot of any name that has one of these endings.
const ENDINGS: [&str; 7] = [
    ".log",
    ".index",
    ".timeindex",
    ".txnindex",
    ".snapshot",
    ".swap",
    ".cleaned",
];

/// Whether start-up throws over this name.
pub(in crate::audit::startup) fn is_foreign(name: &str) -> bool {
    offset_in(name).is_none() && ENDINGS.iter().any(|ending| name.ends_with(ending))
}

fn offset_in(name: &str) -> Option<i64> {
    name.split_once('.')?.0.parse().ok()
}

/// The files that are named by an offset: the name that each will have, and where it is now.
pub(super) struct Files {
    folder: Location,
    files: BTreeMap<String, Location>,
}

/// What `TransactionIndex.sanityCheck` makes of a `.txnindex`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::audit::startup) enum TxnIndexCheck {
    Passes,
    /// An entry lies below the segment's base, so the segment is recovered.
    Corrupt,
    /// The entry at this position has an unknown version, which nothing catches.
    Throws(usize),
}

impl TxnIndexCheck {
    pub fn of(file: &[u8], base_offset: i64) -> Self {
        let entries = file.chunks_exact(AbortedTxn::SIZE).enumerate();
        let mut objections = entries.filter_map(|(slot, entry)| match AbortedTxn::read(entry, 0) {
            entry if entry.version != 0 => Some(Self::Throws(slot * AbortedTxn::SIZE)),
            entry => (entry.last_offset < base_offset).then_some(Self::Corrupt),
        });
        objections.next().unwrap_or(Self::Passes)
    }
}

impl Files {
    pub fn list(folder: &Location) -> Result<Self, Failure> {
        let entries = folder.list();
        let entries = entries.map_err(|error| Failure::Unreadable(folder.clone(), error))?;
        let files = entries
            .into_iter()
            .filter(|entry| entry.kind == EntryKind::File);
        let names = files.filter_map(|entry| entry.name.into_string().ok());
        let mut names = Vec::from_iter(names.filter_map(|name| Some((offset_in(&name)?, name))));
        let cleaned = names.iter().filter(|(_, name)| name.ends_with(".cleaned"));
        let first_cleaned = cleaned.map(|&(offset, _)| offset).min().unwrap_or(i64::MAX);
        names.retain(|(offset, name)| !name.ends_with(".swap") || *offset < first_cleaned);
        let files = names.into_iter().map(|(_, name)| {
            let file = folder.join(&name);
            (name, file)
        });
        let mut files = Self {
            folder: folder.clone(),
            files: files.collect(),
        };
        files.finish_swaps()?;
        Ok(files)
    }

    fn finish_swaps(&mut self) -> Result<(), Failure> {
        let (mut first, mut end) = (i64::MAX, i64::MIN);
        for base_offset in self.offsets_ending(".log.swap") {
            first = first.min(base_offset);
            end = end.max(self.open(base_offset, ".swap", None).next_offset()?);
        }
        let is_replaced = |name: &str| offset_in(name).is_some_and(|it| (first..end).contains(&it));
        let files = std::mem::take(&mut self.files).into_iter();
        // A `.swap` sorts after the file that it replaces.
        let kept = files.filter_map(|(name, file)| match name.strip_suffix(".swap") {
            Some(name) => Some((name.to_owned(), file)),
            None => (!is_replaced(&name)).then_some((name, file)),
        });
        kept.for_each(|(name, file)| _ = self.files.insert(name, file));
        Ok(())
    }

    fn offsets_ending(&self, ending: &str) -> BTreeSet<i64> {
        let names = self.files.keys().filter(|name| name.ends_with(ending));
        names.filter_map(|name| offset_in(name)).collect()
    }

    pub fn snapshots(&self) -> impl Iterator<Item = (i64, Location)> {
        let snapshots = self
            .files
            .iter()
            .filter(|(name, _)| name.ends_with(".snapshot"));
        snapshots.filter_map(|(name, file)| Some((offset_in(name)?, file.clone())))
    }

    /// In offset order. `61.log` counts as segment 61, whose own file Kafka creates if it is absent.
    pub fn segments(&self, census: Option<&Census<'_>>) -> impl Iterator<Item = KafkaSegment> {
        let bases = self.offsets_ending(".log").into_iter();
        bases.map(move |base_offset| self.open(base_offset, "", census))
    }

    fn open(&self, base_offset: i64, suffix: &str, census: Option<&Census<'_>>) -> KafkaSegment {
        let name = |kind| format!("{}{suffix}", FileName::new(base_offset, kind));
        let find = |kind| self.files.get(&name(kind)).cloned();
        let file = find(FileKind::Log);
        KafkaSegment {
            base_offset,
            exists: file.is_some(),
            sound: file
                .as_ref()
                .and_then(|file| census?.if_sound(base_offset, file)),
            file: file.unwrap_or_else(|| self.folder.join(name(FileKind::Log))),
            index_file: find(FileKind::Index),
            time_index_file: find(FileKind::TimeIndex),
            cut_to: None,
            rebuilt: None,
            bytes: OnceCell::new(),
        }
    }

    /// `sanityCheck`: whether the segment must be recovered, however the broker was stopped.
    pub fn needs_rebuild(&self, segment: &KafkaSegment) -> Result<bool, Failure> {
        if segment.index_file.is_none() {
            return Ok(true);
        }
        let name = FileName::new(segment.base_offset, FileKind::TxnIndex).to_string();
        let Some(file) = self.files.get(&name) else {
            return Ok(false);
        };
        match TxnIndexCheck::of(&read(file)?, segment.base_offset) {
            TxnIndexCheck::Throws(position) => Err(Failure::Throws {
                file: file.clone(),
                position: Some(position),
                why: "an entry of a .txnindex has an unknown version",
            }),
            check => Ok(check == TxnIndexCheck::Corrupt),
        }
    }
}
