//! Sorts the files in a partition directory as a broker's `LogLoader` would, but in memory.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::checkpoint::LeaderEpochs;
use super::gap::MOVE_STALE;
use super::names::{FileKind, FileName, LeftoverReason, Suffix, offset_in_segment_like};
use super::segment::Segment;
use super::store::Store;
use super::witness::Witness;
use crate::diagnostic::{Code, Diagnostic};
use crate::index::{OffsetIndex, TimeIndex};
use crate::segment::{Bounds, Header, Step};
use crate::storage::{Entry, EntryKind, Location};

#[derive(Clone, Default)]
pub(super) struct Listing {
    /// In offset order. The last is the active one.
    pub segments: Vec<Arc<Segment>>,
    /// Segment files that start-up would discard.
    pub discarded: Vec<(Arc<Segment>, LeftoverReason)>,
    /// For each segment of which only indexes are left: from its base to the last offset named.
    pub orphan_indexes: Vec<Range<i64>>,
    /// The base offsets in the names of files that are like segments, such as `N.log.bak`, and that no
    /// live segment has.
    pub unread_bases: Vec<i64>,
    /// The offsets of the producer snapshots, ascending.
    pub snapshots: Vec<i64>,
    /// One warning for each `.log` that was passed over: it lies inside another segment, or is encrypted.
    pub unread: Vec<Diagnostic>,
    /// How many `.log` files are there only in compressed form.
    pub compressed: u64,
    /// The entries that are no segment's files.
    pub others: Vec<Entry>,
    /// Present if the log's first segments, or all of them, are in a remote tier.
    pub remote: Option<Arc<Remote>>,
}

/// What is known about the part of a log that lies in a remote tier.
pub(super) struct Remote {
    /// The offset up to which the tier should reach, if anything tells.
    pub end: Option<i64>,
    /// With the best proof first.
    pub absences: Vec<Absence>,
    pub epochs: LeaderEpochs,
}

/// Offsets that the tier should have, and that cannot be read from it.
pub(super) struct Absence {
    pub offsets: Range<i64>,
    pub cause: AbsenceCause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum AbsenceCause {
    /// `__remote_log_metadata` lists a segment for them.
    Listed,
    OnlyIndexes,
    Unread,
    /// They lie between two segments.
    Hole,
}

/// The names of one live segment's files.
struct SegmentNames {
    log: FileName,
    indexes: Vec<FileName>,
}

impl Listing {
    /// `reached` is an offset that the checkpoints show the log to have reached.
    pub fn read(folder: &Location, reached: Option<i64>, store: &Arc<Store>) -> io::Result<Self> {
        let (mut listing, mut names) = (Self::default(), Vec::new());
        for entry in folder.list()? {
            listing.compressed += u64::from(entry.is_compressed);
            match FileName::parse(&entry.name).filter(|_| entry.kind != EntryKind::Folder) {
                Some(name) if name.kind != FileKind::Snapshot => names.push(name),
                Some(name) => listing
                    .snapshots
                    .extend((name.suffix == Suffix::None).then_some(name.offset)),
                None => listing.others.push(entry),
            }
        }
        names.sort_unstable_by_key(|name| (name.offset, name.suffix.text(), name.kind.extension()));
        listing.snapshots.sort_unstable();
        let reached = reached.max(listing.snapshots.last().copied());
        let open = |names: &SegmentNames, limit: Option<i64>| {
            let (base_offset, zeros_from) = (names.log.offset, None);
            let bounds = Bounds {
                base_offset,
                limit,
                reached,
                zeros_from,
            };
            let file = folder.join(names.log.to_string());
            Segment::new(file, bounds, names.indexes.clone(), store)
        };
        let mut live = listing.discard(&names, folder, store);
        live.dedup_by(|next, previous| {
            let stray = find_stray(previous, next, folder, open);
            stray.map(|stray| listing.unread.push(stray)).is_some()
        });
        let unread = listing
            .others
            .iter()
            .filter_map(|entry| offset_in_segment_like(&entry.name));
        let is_absent = |base: &i64| {
            live.binary_search_by_key(base, |names| names.log.offset)
                .is_err()
        };
        listing.unread_bases = unread.filter(is_absent).collect();
        let limits = live.iter().skip(1).map(|next| Some(next.log.offset));
        let segments = live.iter().zip(limits.chain([None]));
        listing.segments = segments
            .map(|(names, limit)| Arc::new(open(names, limit)))
            .collect();
        Ok(listing)
    }

    /// Sets aside what start-up would remove, and returns the rest.
    fn discard(
        &mut self,
        names: &[FileName],
        folder: &Location,
        store: &Arc<Store>,
    ) -> Vec<SegmentNames> {
        let alone =
            |name: &FileName| Segment::unindexed(folder.join(name.to_string()), name.offset, store);
        // A swap counts only if the cleaner had renamed all that it wrote from there on.
        let first_cleaned = names.iter().find(|name| name.suffix == Suffix::Cleaned);
        let is_finished = |name: &FileName| first_cleaned.is_none_or(|c| name.offset < c.offset);
        let swaps = names.iter().filter(|name| {
            (name.kind, name.suffix) == (FileKind::Log, Suffix::Swap) && is_finished(name)
        });
        let replaced = swaps
            .map(|name| name.offset..alone(name).end_offset().max(name.offset.saturating_add(1)))
            .reduce(|first, last| first.start..first.end.max(last.end))
            .unwrap_or_default();
        let why_discarded = |name: &FileName| match name.suffix {
            Suffix::Deleted => Some(LeftoverReason::DeletedSegment),
            Suffix::Cleaned => Some(LeftoverReason::UnfinishedCleaning),
            Suffix::Swap if !is_finished(name) => Some(LeftoverReason::UnfinishedCleaning),
            Suffix::None if replaced.contains(&name.offset) => {
                Some(LeftoverReason::SupersededSegment)
            }
            Suffix::None | Suffix::Swap => None,
        };
        let mut live = Vec::new();
        for files in names.chunk_by(|a, b| a.offset == b.offset) {
            let logs = files.iter().filter(|name| name.kind == FileKind::Log);
            let discarded = logs
                .clone()
                .filter_map(|log| Some((log, why_discarded(log)?)));
            self.discarded
                .extend(discarded.map(|(log, why)| (Arc::new(alone(log)), why)));
            // The last, because a `.swap` sorts after the file that it replaces.
            let kept = |kind| {
                let is_kept = |name: &&FileName| name.kind == kind && why_discarded(name).is_none();
                files.iter().rfind(is_kept).copied()
            };
            if let Some(log) = kept(FileKind::Log) {
                let indexes = FileKind::INDEXES.into_iter().filter_map(kept).collect();
                live.push(SegmentNames { log, indexes });
            } else if logs.count() == 0
                && kept(FileKind::Index)
                    .or(kept(FileKind::TimeIndex))
                    .is_some()
            {
                self.orphan_indexes
                    .push(offsets_named(folder, files[0].offset));
            }
        }
        live
    }
}

/// From `base_offset` to the last offset that the indexes of that name hold.
fn offsets_named(folder: &Location, base_offset: i64) -> Range<i64> {
    let [offsets, times] = [FileKind::Index, FileKind::TimeIndex].map(|kind| {
        let file = folder.join(FileName::new(base_offset, kind).to_string());
        file.bytes().unwrap_or_default()
    });
    let by_offset = OffsetIndex::new(&offsets, base_offset).iter().next_back();
    let by_time = TimeIndex::new(&times, base_offset).iter().next_back();
    let last = by_offset.map(|e| e.offset).max(by_time.map(|e| e.offset));
    base_offset..last.map_or(base_offset, |last| last.max(base_offset).saturating_add(1))
}

/// A warning if `next` lies inside `previous`, whose later batches it would otherwise hide. Only a
/// file that starts with no batch, or that alone has no index, is worth the reading that this takes.
fn find_stray(
    previous: &SegmentNames,
    next: &SegmentNames,
    folder: &Location,
    open: impl Fn(&SegmentNames, Option<i64>) -> Segment,
) -> Option<Diagnostic> {
    let file = folder.join(next.log.to_string());
    let is_empty = |file: &Location| file.stat().is_ok_and(|stat| stat.size == 0);
    // A closed segment with records has a time entry, which spares opening it.
    let time_index = next
        .indexes
        .iter()
        .find(|name| name.kind == FileKind::TimeIndex);
    let has_no_batch = is_empty(&file)
        || (time_index.is_none_or(|name| is_empty(&folder.join(name.to_string())))
            && file
                .bytes()
                .is_ok_and(|bytes| Header::plausible(&bytes).is_none()));
    if !has_no_batch && (!next.indexes.is_empty() || previous.indexes.is_empty()) {
        return None;
    }
    let previous = open(previous, Some(i64::MAX));
    // A segment that has been cut short may still show by its index how far it went.
    let by_index = || {
        Witness::new(&previous)
            .proven_end(next.log.offset)
            .filter(|_| has_no_batch)
    };
    let end = end_of_batches(&previous, next.log.offset).or_else(by_index)?;
    let own_end = end_of_batches(&open(next, Some(i64::MAX)), next.log.offset);
    if own_end > Some(end) {
        return None;
    }
    let message = format!(
        "it lies inside {}, which was read in its place",
        previous.file_name()
    );
    let stray = Diagnostic::warning(Code::OverlappingSegments, &file, message).remedy(MOVE_STALE);
    Some(if has_no_batch && own_end.is_none() {
        stray
    } else {
        stray.unread()
    })
}

/// The end of the segment's batches, if they reach `offset`. A lone batch that jumps there may have
/// a corrupt base offset, so it counts only if the segment is compacted or its time index agrees.
fn end_of_batches(segment: &Segment, offset: i64) -> Option<i64> {
    let (bytes, mut decoder) = (
        segment.bytes(FileKind::Log).ok()?,
        segment.store().decoder(),
    );
    let (mut walk, mut end) = (segment.walk(&bytes, &mut decoder), None);
    walk.resume(segment.locate(offset));
    let times = segment.bytes_or_empty(FileKind::TimeIndex);
    let last_entry = TimeIndex::new(&times, segment.base_offset())
        .iter()
        .next_back();
    let mut may_jump = last_entry.is_some_and(|entry| entry.offset >= offset);
    let mut previous_end = walk.place().next_offset;
    while let Some(step) = walk.step() {
        if let Step::Batch(header) = step {
            let jumps = header.base_offset != previous_end;
            may_jump |= header.shows_compaction();
            if header.last_offset >= offset && (may_jump || !jumps) {
                end = Some(header.next_offset());
            }
            may_jump |= jumps;
        }
        previous_end = walk.place().next_offset;
    }
    end
}
