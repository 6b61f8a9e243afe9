//! The parallel scan under the audits by key. Workers reduce each record to what an audit needs.

use std::ops::Range;

use indicatif::ProgressBar;

use crate::log::{Batch, Damage, Depth, Event, Output, Scan, scan_all};

/// What a worker found in one stretch of a log, damage that is harmless included.
pub struct Extract<T> {
    pub records: Vec<T>,
    pub damage: Vec<Damage>,
}

impl<T> Default for Extract<T> {
    fn default() -> Self {
        let (records, damage) = Default::default();
        Self { records, damage }
    }
}

impl<T: Send> Output for Extract<T> {
    fn size(&self) -> usize {
        self.records.size() + self.damage.size()
    }

    fn reset(&mut self) {
        self.records.clear();
        self.damage.clear();
    }
}

/// Workers call `reduce` on each batch. This thread calls `emit` in offset order, with the index
/// that came with the scan, until it fails.
pub fn extract<'a, T: Send, E>(
    scans: impl IntoIterator<Item = (Scan<'a>, usize)>,
    progress: &ProgressBar,
    reduce: impl Fn(&Batch<'_>, &mut Vec<T>) + Sync,
    mut emit: impl FnMut(usize, &mut Extract<T>) -> Result<(), E>,
) -> Result<(), E> {
    let in_place = |(scan, index): (Scan<'a>, _)| (scan.depth(Depth::RecordsInPlace), index);
    let visit = |_: &usize, found: &mut Extract<T>, event: Event<'_>| match event {
        Event::Batch(batch) => reduce(&batch, &mut found.records),
        Event::Damage(damage) => found.damage.push(damage),
    };
    scan_all(scans.into_iter().map(in_place), visit, |&index, piece| {
        progress.inc(piece.bytes);
        emit(index, piece.output)
    })
}

/// The offsets that each stretch of damage took, where it took any.
pub fn lost_offsets<'a>(
    all: impl IntoIterator<Item = &'a Damage>,
) -> impl Iterator<Item = &'a Range<i64>> {
    let lost = all.into_iter().map(|damage| &damage.lost);
    lost.filter(|lost| !lost.is_empty())
}
