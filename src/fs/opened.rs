//! Under `--list ends`, the records that have been opened and not yet removed.

use std::collections::BTreeSet;

use parking_lot::Mutex;

/// About 30 MiB. Only a reader who never removes anything gets here.
const MOST_RECORDS: usize = 1_000_000;

/// Pairs of an owner's id and an offset.
#[derive(Default)]
pub struct OpenedRecords(Mutex<BTreeSet<(u64, i64)>>);

impl OpenedRecords {
    pub fn insert(&self, owner: u64, offset: i64) {
        let mut opened = self.0.lock();
        if opened.len() >= MOST_RECORDS
            && let Some(&lowest) = opened.range((owner, 0)..).next().or(opened.first())
        {
            opened.remove(&lowest);
        }
        opened.insert((owner, offset));
    }

    pub fn remove(&self, owner: u64, offset: i64) {
        self.0.lock().remove(&(owner, offset));
    }

    /// The lowest opened offset at or after `start`.
    pub fn next(&self, owner: u64, start: i64) -> Option<i64> {
        let opened = self.0.lock();
        let mut later = opened.range((owner, start)..=(owner, i64::MAX));
        later.next().map(|&(_, offset)| offset)
    }
}
