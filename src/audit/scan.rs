//! The parallel scan under the audits by key. Workers reduce each record to what an audit needs.

use std::ops::Range;

use indicatif::ProgressBar;

use crate::diagnostic::{Diagnostic, Severity, Shortfall};
use crate::log::{Batch, Depth, Event, Gap, Output, Scan, describe_offsets, scan_all};

/// A diagnostic is several times the size of its gap, and nobody reads this many of one log.
const MOST_DESCRIBED_GAPS: usize = 10_000;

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

/// Adds `more` to the gaps of one log. Past a limit, the diagnostic of one loss stands for all later ones.
pub fn keep_gaps(gaps: &mut Vec<Gap>, more: impl IntoIterator<Item = Gap>) {
    let first_new = gaps.len().max(MOST_DESCRIBED_GAPS);
    gaps.extend(more);
    if gaps.len() <= first_new {
        return;
    }
    let (known, new) = gaps[MOST_DESCRIBED_GAPS..].split_at_mut(first_new - MOST_DESCRIBED_GAPS);
    let mut new = new.iter_mut().filter(|gap| gap.is_lost());
    let first = known
        .iter_mut()
        .find(|gap| gap.is_lost())
        .or_else(|| new.next());
    if let Some(first) = first.and_then(|gap| gap.diagnostic.as_deref_mut()) {
        for later in new.filter_map(|gap| gap.diagnostic.take()) {
            fold(first, &later, "records are lost");
            // Its offsets now take in intact ones, which must not be listed as lost.
            first.shortfall = Some(Shortfall::Unread);
        }
    }
}

/// Merges the finding `next` into `last`, which then tells of `what` in many places.
pub fn fold(last: &mut Diagnostic, next: &Diagnostic, what: &str) {
    last.first_offset = last.first_offset.or(next.first_offset);
    last.last_offset = last.last_offset.max(next.last_offset);
    last.next_good_offset = next.next_good_offset;
    last.length = last
        .position
        .filter(|_| last.path == next.path)
        .zip(next.position.zip(next.length))
        .map(|(start, (at, length))| (at + length).saturating_sub(start));
    last.count += 1;
    if next.severity == Severity::Error {
        last.severity = Severity::Error;
    }
    let offsets = last.first_offset.zip(last.last_offset);
    let among =
        offsets.map(|(first, last)| format!(", among {}", describe_offsets(&(first..last + 1))));
    last.message = format!("{what} in many more places{}", among.unwrap_or_default());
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
