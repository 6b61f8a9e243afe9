//! What a query gave, counted for the warnings that end a run.

use super::render::BatchInfo;
use crate::log::Fate;

/// Counts of the records delivered.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub records: u64,
    pub aborted: u64,
    pub open: u64,
    pub unknown: u64,
    pub leftovers: u64,
    /// Records that `read_committed` hid because their marker may be lost.
    pub withheld: u64,
    /// Records with a key or value that should have decoded, whether or not they were wanted.
    pub undecoded: u64,
    /// Records whose producer wrote wrong offset deltas.
    pub renumbered: u64,
    /// Records that `--since` or `--until` left out because they have no timestamp.
    pub undated: u64,
    /// Records between `s@` and `e@` in the log, whose timestamps are not between those times.
    pub out_of_order: u64,
}

impl Tally {
    pub(super) fn add(&mut self, other: &Self) {
        self.records += other.records;
        self.aborted += other.aborted;
        self.open += other.open;
        self.unknown += other.unknown;
        self.leftovers += other.leftovers;
        self.withheld += other.withheld;
        self.undecoded += other.undecoded;
        self.renumbered += other.renumbered;
        self.undated += other.undated;
        self.out_of_order += other.out_of_order;
    }

    pub(super) fn count(&mut self, batch: &BatchInfo<'_>) {
        self.records += 1;
        self.leftovers += u64::from(batch.origin.leftover.is_some());
        self.count_fate(batch.fate);
    }

    #[inline]
    pub fn count_fate(&mut self, fate: Option<Fate>) {
        match fate {
            Some(Fate::Aborted) => self.aborted += 1,
            Some(Fate::Open) => self.open += 1,
            Some(Fate::Unknown) => self.unknown += 1,
            Some(Fate::Committed) | None => {}
        }
    }
}

/// The records inside the times of `s@` and `e@` that the seek did not give.
#[derive(Clone, Copy, Debug, Default)]
pub struct PassedOver {
    pub records: u64,
    /// Some log goes on beyond the stretch that was read.
    pub may_be_more: bool,
}

impl PassedOver {
    /// How much of each log is read after the record at which `e@` stopped.
    pub const BYTES_READ: usize = 32 << 20;
}
