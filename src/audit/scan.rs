//! The parallel scan under the audits by key. Workers reduce each record to what an audit needs.

use std::ops::Range;

use indicatif::ProgressBar;

use crate::log::{Batch, Depth, Event, Gap, Output, Scan, scan_all};

/// What a worker found in one stretch of a log.
pub struct Extract<T> {
    pub records: Vec<T>,
    /// All gaps but the explained ones that have no bytes in their place.
    pub gaps: Vec<Gap>,
}

impl<T> Default for Extract<T> {
    fn default() -> Self {
        let (records, gaps) = Default::default();
        Self { records, gaps }
    }
}

impl<T: Send> Output for Extract<T> {
    fn size(&self) -> usize {
        self.records.size() + self.gaps.size()
    }

    fn reset(&mut self) {
        self.records.clear();
        self.gaps.clear();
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
        Event::Gap(gap) if gap.is_explained() && gap.damage.is_none() => {}
        Event::Gap(gap) => found.gaps.push(gap),
    };
    scan_all(scans.into_iter().map(in_place), visit, |&index, piece| {
        progress.inc(piece.bytes);
        emit(index, piece.output)
    })
}

/// The offsets that each stretch of damaged bytes took, where it took any.
pub fn damaged_offsets<'a>(
    gaps: impl IntoIterator<Item = &'a Gap>,
) -> impl Iterator<Item = &'a Range<i64>> {
    let damaged = gaps.into_iter().filter(|gap| gap.damage.is_some());
    damaged
        .map(|gap| &gap.offsets)
        .filter(|offsets| !offsets.is_empty())
}
