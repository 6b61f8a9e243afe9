//! A leader epoch and a producer id above all that the old cluster gave out.

use std::path::Path;

use crate::diagnostic::{Code, Diagnostic};
use crate::segment::FIRST_RESTORED_PRODUCER_ID;

/// An epoch in which nothing was written may be on no disk, yet running clients remember it, and
/// ignore metadata with a lower one.
const EPOCH_MARGIN: i32 = 1000;
/// A producer that has not written yet, or whose records have expired, holds an id that is on no
/// disk.
const PRODUCER_ID_MARGIN: i64 = 1_000_000_000;
/// No cluster comes near this. Damage or a client chose a higher number, and no room is above it.
const MOST_EPOCH: i32 = i32::MAX - 1_000_000;

/// The highest numbers seen so far.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Ceilings {
    leader_epoch: i32,
    producer_id: i64,
    impossible_epoch: Option<i32>,
}

impl Ceilings {
    pub fn see_epoch(&mut self, epoch: i32) {
        match epoch {
            ..=MOST_EPOCH => self.leader_epoch = self.leader_epoch.max(epoch),
            _ => self.impossible_epoch = Some(epoch),
        }
    }

    pub fn see_producer(&mut self, id: i64) {
        if id < FIRST_RESTORED_PRODUCER_ID {
            self.producer_id = self.producer_id.max(id);
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.see_epoch(other.leader_epoch);
        self.see_producer(other.producer_id);
        self.impossible_epoch = self.impossible_epoch.or(other.impossible_epoch);
    }

    /// One epoch serves all partitions. That also puts each coordinator's epoch, which is the
    /// leader epoch of its partition, above those in transaction markers.
    pub fn safe_leader_epoch(&self) -> i32 {
        self.leader_epoch + EPOCH_MARGIN
    }

    pub fn safe_producer_id(&self) -> i64 {
        self.producer_id + PRODUCER_ID_MARGIN
    }

    /// Names an epoch in `path` that the safe one does not exceed.
    pub fn warning(&self, path: &Path) -> Option<Diagnostic> {
        let epoch = self.impossible_epoch?;
        let message = format!(
            "it holds the leader epoch {epoch}, which leaves no room for a higher one; a follower or a consumer that meets it may stall"
        );
        Some(Diagnostic::warning(Code::BadLeaderEpoch, path, message))
    }
}
