//! A partition's segments on one disk, and its offsets.

use std::io;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::checkpoint::{
    LeaderEpochs, Parsed, ProducerEntry, parse_producer_snapshot, read_parsed,
};
use super::evidence::{Checkpoints, Evidence, Policy};
use super::gap::Gap;
use super::listing::Listing;
use super::mend::Donors;
use super::names::{FileKind, FileName, LEADER_EPOCH_CHECKPOINT};
use super::segment::Segment;
use super::store::Store;
use super::tracker::TxnProgress;
use crate::diagnostic::Diagnostic;
use crate::segment::{BatchDecoder, Bounds, Walk};
use crate::storage::{Entry, Location};

/// Every offset there can be.
pub const ALL_OFFSETS: Range<i64> = i64::MIN..i64::MAX;

/// A partition directory as a broker would load it, fixed at the moment when it was listed.
pub struct Log {
    pub(super) folder: Location,
    pub(super) store: Arc<Store>,
    pub(super) evidence: Evidence,
    pub(super) listing: Listing,
    pub(super) scope: Scope,
    /// Under `follow`, the cleaner was seen at work. It writes its checkpoint only afterwards.
    pub(super) is_being_cleaned: bool,
    /// See [`Log::generation`].
    pub(super) generation: u64,
    /// The other replicas that a scan fills gaps from.
    pub(super) donors: Option<Donors>,
    /// For a remote tier, the broker's log together with it, which has the later markers.
    pub(super) continued: Option<Arc<Log>>,
    pub(super) cache: Cache,
    pub(super) transactions: Mutex<TxnProgress>,
}

/// How much of a partition directory a [`Log`] is.
pub(super) enum Scope {
    Whole,
    /// The segments of that log which the user named.
    NamedFiles(Arc<Log>),
    /// One leftover segment, whose transaction markers are in that log.
    Leftover(Arc<Log>),
    /// The live segments together with the discarded ones.
    WithDiscarded,
}

/// Answers that take reading, worked out on first use.
#[derive(Default)]
pub(super) struct Cache {
    pub end_offset: OnceLock<i64>,
    pub policy: OnceLock<Policy>,
    pub missing_head: OnceLock<Option<Gap>>,
    pub has_cleaned_batch: OnceLock<bool>,
    pub looks_compacted: OnceLock<bool>,
    /// The same for the offsets past the cleaner's checkpoint.
    pub dirty_part_looks_compacted: OnceLock<bool>,
    /// The lowest offset from which a search has found no trace of the cleaner.
    pub traceless_from: Mutex<Option<i64>>,
}

impl Log {
    /// Lists `folder`. It reads a segment only to place a `.swap`, or a file that may be a stray.
    pub fn open(folder: &Location, evidence: Evidence, store: &Arc<Store>) -> io::Result<Self> {
        let known = &evidence.checkpoints;
        let listing = Listing::read(
            folder,
            known.high_watermark.max(known.recovery_point),
            store,
        )?;
        Ok(Self::new(folder.clone(), listing, evidence, store))
    }

    /// A segment file that is not named like one.
    pub fn of_file(
        file: &Location,
        mut evidence: Evidence,
        store: &Arc<Store>,
    ) -> io::Result<Self> {
        let first = Walk::new(&file.bytes()?, Bounds::default(), &mut store.decoder()).peek(0);
        let base_offset = first.map_or(0, |first| first.base_offset.max(0));
        let segments = vec![Arc::new(Segment::unindexed(
            file.clone(),
            base_offset,
            store,
        ))];
        let listing = Listing {
            segments,
            ..Listing::default()
        };
        evidence.checkpoints = Checkpoints::default();
        let mut log = Self::new(
            file.at(file.parent().unwrap_or(file)),
            listing,
            evidence,
            store,
        );
        // The checkpoints in its folder are another log's.
        log.cache.missing_head = None.into();
        Ok(log)
    }

    /// Another directory that holds the same partition, such as a copy that has just been written.
    pub fn open_copy(&self, folder: &Location) -> io::Result<Self> {
        let evidence = Evidence {
            checkpoints: Checkpoints::default(),
            ..self.evidence.clone()
        };
        Self::open(folder, evidence, &self.store)
    }

    pub(super) fn new(
        folder: Location,
        listing: Listing,
        evidence: Evidence,
        store: &Arc<Store>,
    ) -> Self {
        Self {
            folder,
            store: Arc::clone(store),
            evidence,
            listing,
            scope: Scope::Whole,
            is_being_cleaned: false,
            generation: store.new_id(),
            donors: None,
            continued: None,
            cache: Cache::default(),
            transactions: Mutex::default(),
        }
    }

    /// The same log with only the segment files that `keep` accepts.
    pub fn narrowed(self, keep: impl Fn(&Segment) -> bool) -> Self {
        let mut listing = self.listing.clone();
        listing.segments.retain(|segment| keep(segment));
        listing.discarded.retain(|(segment, _)| keep(segment));
        let mut part = Self::new(
            self.folder.clone(),
            listing,
            self.evidence.clone(),
            &self.store,
        );
        part.scope = Scope::NamedFiles(Arc::new(self));
        part
    }

    pub fn folder(&self) -> &Location {
        &self.folder
    }

    pub fn checkpoints(&self) -> &Checkpoints {
        &self.evidence.checkpoints
    }

    /// Whether this is only some of a partition's segments.
    pub fn is_part(&self) -> bool {
        !std::ptr::eq(self, self.whole())
    }

    /// The log of which this is a part, or else itself.
    pub fn whole(&self) -> &Self {
        match &self.scope {
            Scope::NamedFiles(whole) | Scope::Leftover(whole) => whole.whole(),
            Scope::Whole | Scope::WithDiscarded => self,
        }
    }

    /// The live segments in offset order. The last is the active one.
    pub fn segments(&self) -> &[Arc<Segment>] {
        &self.listing.segments
    }

    /// The index in [`Self::segments`] of the one that would hold `offset`.
    pub fn segment_index(&self, offset: i64) -> usize {
        let after = self
            .segments()
            .partition_point(|s| s.base_offset() <= offset);
        after.saturating_sub(1)
    }

    /// The base offsets of the segments of which only indexes are left.
    pub fn orphan_indexes(&self) -> impl Iterator<Item = i64> {
        self.listing.orphan_indexes.iter().map(|named| named.start)
    }

    /// A warning for each `.log` file that was passed over.
    pub fn unread_segments(&self) -> &[Diagnostic] {
        &self.listing.unread
    }

    /// The folder's entries that are neither a segment's files nor producer snapshots.
    pub fn other_entries(&self) -> &[Entry] {
        &self.listing.others
    }

    /// How many of the folder's segments are there only in compressed form.
    pub fn compressed_segments(&self) -> u64 {
        self.listing.compressed
    }

    /// The offsets at which there is a producer snapshot, ascending.
    pub fn producer_snapshots(&self) -> &[i64] {
        &self.listing.snapshots
    }

    /// Where a file of this kind and offset is, or would be.
    pub fn file(&self, offset: i64, kind: FileKind) -> Location {
        self.folder.join(FileName::new(offset, kind).to_string())
    }

    pub fn producer_snapshot(&self, offset: i64) -> Parsed<Vec<ProducerEntry>> {
        read_parsed(
            &self.file(offset, FileKind::Snapshot),
            parse_producer_snapshot,
        )
    }

    /// Empty if the file is absent or malformed, which is for `verify` to report.
    pub fn leader_epochs(&self) -> LeaderEpochs {
        if let Some(remote) = &self.listing.remote {
            return remote.epochs.clone();
        }
        let parsed = read_parsed(
            &self.folder.join(LEADER_EPOCH_CHECKPOINT),
            LeaderEpochs::parse,
        );
        parsed.ok().flatten().unwrap_or_default()
    }

    /// The bytes in the live `.log` files.
    pub fn size(&self) -> u64 {
        self.segments().iter().map(|segment| segment.size()).sum()
    }

    /// The same without the active segment's preallocated tail, where that takes no disk space.
    pub fn written_size(&self) -> u64 {
        let unwritten = self.segments().last().and_then(|active| {
            let bytes = active.bytes(FileKind::Log).ok()?;
            Some(bytes.len().saturating_sub(bytes.zeros_from()?) as u64)
        });
        self.size() - unwritten.unwrap_or(0)
    }

    /// The first visible offset that is here: on this disk, or in the tier that continues it.
    pub fn local_start_offset(&self) -> i64 {
        let first = self.segments().first().map_or(0, |s| s.base_offset());
        first.max(self.checkpoints().log_start.unwrap_or(0))
    }

    /// Where the broker's own segments begin, if a remote tier holds those before them.
    pub fn first_offset_on_broker(&self) -> Option<i64> {
        let segments = self.segments();
        let remote = segments.partition_point(|segment| segment.is_in_tier());
        Some(segments.get(remote).filter(|_| remote > 0)?.base_offset())
    }

    /// Below the local start where tiered storage has offloaded the oldest segments.
    pub fn log_start_offset(&self) -> i64 {
        let local = self.local_start_offset();
        let checkpoint = self.checkpoints().log_start.filter(|&start| start < local);
        // Retention leaves the checkpoint behind for a minute too, but moves the epochs at once.
        let is_stale = || {
            self.leader_epochs()
                .0
                .first()
                .is_some_and(|e| e.start_offset >= local)
        };
        checkpoint
            .filter(|_| !self.is_part() && !is_stale())
            .unwrap_or(local)
    }

    /// The offset that the next record would get. Reads the end of the active segment, once.
    pub fn log_end_offset(&self) -> i64 {
        *self.cache.end_offset.get_or_init(|| {
            let end = self
                .segments()
                .last()
                .map_or(0, |active| active.end_offset());
            end.max(self.local_start_offset())
        })
    }

    /// The checkpointed high watermark, clamped as a broker would. `None` if there is none.
    pub fn high_watermark(&self) -> Option<i64> {
        let checkpoint = self.checkpoints().high_watermark?;
        Some(checkpoint.clamp(self.local_start_offset(), self.log_end_offset()))
    }

    pub fn decoder(&self) -> BatchDecoder {
        self.store.decoder()
    }

    /// Stays the same while records are only appended, and changes when the log is truncated or
    /// compacted. Caches key on it.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// Whether a broker is running on this log.
    pub fn follows(&self) -> bool {
        self.store.options().follow
    }
}
