//! Gives each hit in a log what `history` would say of its record.

use std::convert::Infallible;

use hashbrown::{HashMap, HashSet};
use indicatif::ProgressBar;
use twox_hash::XxHash3_128;

use super::record::Match;
use crate::audit::disk::Disk;
use crate::audit::history::{Forecaster, Outlook, StoredLog};
use crate::audit::scan::extract;
use crate::log::{Batch, Fate, Gap, Log};

/// The outlook of each of `matches`, which are from `stored` and in offset order.
pub fn outlooks(
    disk: &Disk,
    stored: &StoredLog<'_>,
    gaps: &[Gap],
    matches: &[&Match],
) -> Vec<Option<Outlook>> {
    let leftover = |found: &Match| stored.leftover_at(found.facts.offset);
    let has_live = matches.iter().any(|found| leftover(found).is_none());
    let copy = has_live.then(|| disk.partition(stored.replica)).flatten();
    // Only compaction makes a newer record matter, and looking for one takes a second scan.
    let compacted = copy.as_ref().filter(|copy| copy.rules.policy.value.compact);
    let successors = compacted.map(|copy| successors(copy.log, matches));
    let forecaster = copy.map(|copy| Forecaster::new(copy, gaps));
    let outlook = |found: &&Match| {
        if let Some(reason) = leftover(found) {
            return Some(Outlook::of_leftover(reason));
        }
        let successor = (successors.as_ref()).and_then(|next| next.get(&found.facts.offset));
        let mut outlook = forecaster
            .as_ref()?
            .outlook(&found.facts, successor.copied());
        if successors.is_none() && outlook.status == Outlook::CURRENT {
            outlook.status = "visible";
        }
        Some(outlook)
    };
    matches.iter().map(outlook).collect()
}

/// For the offset of each match, that of its key's next committed record.
fn successors(log: &Log, matches: &[&Match]) -> HashMap<i64, i64> {
    // For each key, the offsets that have no successor yet, highest first.
    let mut waiting = HashMap::<u128, Vec<i64>>::new();
    for found in matches.iter().rev() {
        if let Some(key) = found.key {
            waiting.entry(key).or_default().push(found.facts.offset);
        }
    }
    let keys = HashSet::<u128>::from_iter(waiting.keys().copied());
    let reduce = |batch: &Batch<'_>, later: &mut Vec<(u128, i64)>| {
        if !batch.header.is_control() && matches!(batch.fate(), None | Some(Fate::Committed)) {
            let records = batch.records.iter();
            let keyed = records
                .filter_map(|record| Some((XxHash3_128::oneshot(record.key?), record.offset)));
            later.extend(keyed.filter(|(key, _)| keys.contains(key)));
        }
    };
    let start = matches.first().map_or(i64::MAX, |first| first.facts.offset);
    let (scan, mut successors) = (log.scan(start..i64::MAX), HashMap::new());
    let Ok(()) = extract([(scan, 0)], &ProgressBar::hidden(), reduce, |_, chunk| {
        for &(key, offset) in &chunk.records {
            let earlier = waiting.entry(key).or_default();
            while let Some(superseded) = earlier.pop_if(|earlier| *earlier < offset) {
                successors.insert(superseded, offset);
            }
        }
        Ok::<_, Infallible>(())
    });
    successors
}
