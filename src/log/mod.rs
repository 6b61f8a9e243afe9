//! One partition's log: which segments are live, and the one scan and one seek that read them.

pub mod checkpoint;
mod damage;
mod ends;
mod files;
mod gaps;
mod ledger;
mod leftover;
mod parallel;
mod refresh;
mod scan;
mod seek;
mod segment;
mod store;
mod time;
mod txn;

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

pub use damage::{Damage, describe_offsets};
pub use files::{FileKind, FileName, Suffix};
pub use gaps::Loss;
pub use leftover::{Leftover, LeftoverReason};
pub use parallel::{Output, scan_all};
pub use refresh::tries;
pub use scan::{Batch, Depth, Event, OwnedBatch, Scan};
pub use segment::Segment;
pub use store::{ReadOptions, Store};
pub use txn::{Fate, Isolation, UnsettledTxn};

use crate::log::checkpoint::LeaderEpochs;
use crate::segment::Decoder;
use crate::storage;
use files::Listing;

/// Every offset there can be.
pub const ALL_OFFSETS: Range<i64> = i64::MIN..i64::MAX;

pub const LEADER_EPOCH_CHECKPOINT: &str = "leader-epoch-checkpoint";

/// What the log directory's root files say about one partition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Checkpoints {
    pub log_start: Option<i64>,
    pub high_watermark: Option<i64>,
    pub recovery_point: Option<i64>,
    /// The cleaner's first dirty offset.
    pub first_dirty: Option<i64>,
    /// The offsets that `salvage` dropped when it wrote this directory.
    pub salvaged: Vec<Loss>,
}

/// A partition directory as a broker would load it, fixed at the moment when it was listed.
pub struct Log {
    folder: PathBuf,
    store: Arc<Store>,
    checkpoints: Checkpoints,
    segments: Vec<Arc<Segment>>,
    /// Segment files that start-up would discard.
    debris: Vec<(Arc<Segment>, LeftoverReason)>,
    /// The log of which this is a part, where its transaction markers are to be found.
    whole: Option<Arc<Log>>,
    end_offset: OnceLock<i64>,
    shows_compaction: OnceLock<bool>,
    ledger: Mutex<ledger::Ledger>,
    history: u64,
}

impl Log {
    /// Lists `folder`. Reads no segment, unless the cleaner was stopped in the middle of a swap.
    pub fn open(folder: &Path, checkpoints: Checkpoints, store: &Arc<Store>) -> io::Result<Self> {
        let listing = Listing::read(folder)?;
        let known = [checkpoints.high_watermark, checkpoints.recovery_point];
        let reached = known.into_iter().flatten().chain(listing.newest_snapshot());
        let (segments, debris) = listing.resolve(folder, reached.max(), store);
        let mut log = Self::of(folder, segments, checkpoints, store);
        log.debris = debris;
        Ok(log)
    }

    /// A segment file that lies outside any partition directory.
    pub fn of_file(path: &Path, base_offset: i64, store: &Arc<Store>) -> Self {
        let segment = Segment::unindexed(path.to_owned(), base_offset, store);
        let folder = path.parent().unwrap_or(path);
        Self::of(
            folder,
            vec![Arc::new(segment)],
            Checkpoints::default(),
            store,
        )
    }

    fn of(
        folder: &Path,
        segments: Vec<Arc<Segment>>,
        checkpoints: Checkpoints,
        store: &Arc<Store>,
    ) -> Self {
        Self {
            folder: folder.to_owned(),
            store: Arc::clone(store),
            checkpoints,
            segments,
            debris: Vec::new(),
            whole: None,
            end_offset: OnceLock::new(),
            shows_compaction: OnceLock::new(),
            ledger: Mutex::default(),
            history: store.new_id(),
        }
    }

    /// The same log with only the segment files that `keep` accepts.
    pub fn narrowed(self: Arc<Self>, keep: impl Fn(&Segment) -> bool) -> Self {
        let segments = self.segments.iter().filter(|s| keep(s)).cloned().collect();
        let debris = self.debris.iter().filter(|(s, _)| keep(s)).cloned();
        let mut part = Self::of(
            &self.folder,
            segments,
            self.checkpoints.clone(),
            &self.store,
        );
        part.debris = debris.collect();
        part.whole = Some(self);
        part
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn checkpoints(&self) -> &Checkpoints {
        &self.checkpoints
    }

    /// Whether this is only some of a partition's segments.
    pub fn is_part(&self) -> bool {
        self.whole.is_some()
    }

    /// The log of which this is a part, or else itself.
    pub fn whole(&self) -> &Self {
        self.whole.as_deref().map_or(self, Self::whole)
    }

    /// The live segments in offset order. The last is the active one.
    pub fn segments(&self) -> &[Arc<Segment>] {
        &self.segments
    }

    /// The place in [`Self::segments`] of the one that would hold `offset`.
    pub fn segment_index(&self, offset: i64) -> usize {
        let after = self.segments.partition_point(|s| s.base_offset() <= offset);
        after.saturating_sub(1)
    }

    /// The bytes in the live `.log` files.
    pub fn size(&self) -> u64 {
        self.segments.iter().map(|segment| segment.size()).sum()
    }

    /// The same without the active segment's preallocated tail, where that takes no disk space.
    pub fn written_size(&self) -> u64 {
        let unwritten = self.segments.last().and_then(|active| {
            let map = active.map(FileKind::Log).ok()?;
            Some((map.len() - map.zeros_from()?.min(map.len())) as u64)
        });
        self.size() - unwritten.unwrap_or(0)
    }

    /// The first visible offset on this disk.
    pub fn local_start_offset(&self) -> i64 {
        let first = self.segments.first().map_or(0, |s| s.base_offset());
        first.max(self.checkpoints.log_start.unwrap_or(0))
    }

    /// Below the local start where tiered storage has offloaded the oldest segments.
    pub fn log_start_offset(&self) -> i64 {
        let local = self.local_start_offset();
        let checkpoint = self.checkpoints.log_start.filter(|&start| start < local);
        // Retention leaves the checkpoint behind for a minute too, but moves the epochs at once.
        let moved = || {
            self.leader_epochs()
                .0
                .first()
                .is_some_and(|e| e.start_offset >= local)
        };
        checkpoint
            .filter(|_| !self.is_part() && !moved())
            .unwrap_or(local)
    }

    /// The offset that the next record would get. Reads the end of the active segment, once.
    pub fn log_end_offset(&self) -> i64 {
        *self.end_offset.get_or_init(|| {
            let end = self.segments.last().map_or(0, |active| active.end_offset());
            end.max(self.local_start_offset())
        })
    }

    /// The end of the last segment, if the checkpointed log start lies beyond it. A broker then
    /// deletes every segment.
    pub fn end_below_start(&self) -> Option<i64> {
        let start = self.local_start_offset();
        let active = self
            .segments
            .last()
            .filter(|_| self.log_end_offset() == start && !self.is_part())?;
        Some(active.end_offset()).filter(|&end| end < start)
    }

    /// Offsets that checkpoints or snapshots speak of, but that lie beyond the last segment's end.
    pub fn missing_tail(&self) -> Option<Range<i64>> {
        let known = [
            self.checkpoints.high_watermark,
            self.checkpoints.recovery_point,
        ];
        let reached = match self.segments.last() {
            Some(active) => active.known_end(),
            None => known.into_iter().max().flatten(),
        };
        Some(self.log_end_offset()..reached?).filter(|tail| !tail.is_empty() && !self.is_part())
    }

    pub fn decoder(&self) -> Decoder {
        self.store.decoder()
    }

    /// The checkpointed high watermark, clamped as a broker would. `None` if there is none.
    pub fn high_watermark(&self) -> Option<i64> {
        let checkpoint = self.checkpoints.high_watermark?;
        Some(checkpoint.clamp(self.local_start_offset(), self.log_end_offset()))
    }

    /// The offsets that a consumer could get. Needs a pass over the log for `read_committed`.
    pub fn visible(&self, isolation: Isolation) -> Range<i64> {
        let start = self.local_start_offset();
        let first_open = match isolation {
            Isolation::ReadUncommitted => None,
            Isolation::ReadCommitted => self.open_transactions().first().copied(),
        };
        start..first_open.map_or(i64::MAX, |txn| txn.first_offset.max(start))
    }

    /// Empty if the file is absent or malformed, which is for `verify` to report.
    pub fn leader_epochs(&self) -> LeaderEpochs {
        let bytes = storage::read_small(&self.folder.join(LEADER_EPOCH_CHECKPOINT));
        LeaderEpochs::parse(&bytes.ok().flatten().unwrap_or_default()).unwrap_or_default()
    }
}
