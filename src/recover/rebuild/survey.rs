//! Reads every batch of every folder, and keeps what the rebuild needs to know.

use std::convert::Infallible;

use super::ceilings::Ceilings;
use crate::log::{ALL_OFFSETS, Depth, Event, Gap, Log, Output, scan_all};

/// Bounds memory, as every gap of a compacted topic with no settings may be in doubt. Further gaps
/// are only counted, by the last one like them.
const MOST_GAPS: usize = 100;

#[derive(Default)]
pub(super) struct Survey {
    pub ceilings: Ceilings,
    /// Those that the judge could not explain.
    pub gaps: Vec<Gap>,
    /// The lowest and the highest of the batches' timestamps. `None` for an empty log.
    pub times: Option<(i64, i64)>,
    pub shows_compaction: bool,
}

impl Survey {
    /// One for each log, in order. `progress` is told of the bytes read.
    pub fn of_all(logs: &[&Log], progress: impl Fn(u64)) -> Vec<Self> {
        let mut surveys = Vec::from_iter(logs.iter().map(|log| Self::of_small_files(log)));
        let scans = logs.iter().enumerate();
        let scans = scans.map(|(index, log)| (log.scan(ALL_OFFSETS).depth(Depth::Batches), index));
        let visit = |_: &usize, part: &mut Self, event: Event<'_>| part.see(event);
        let Ok(()) = scan_all(scans, visit, |&index, piece| {
            surveys[index].merge(std::mem::take(piece.output));
            progress(piece.bytes);
            Ok::<(), Infallible>(())
        });
        surveys
    }

    /// These remember epochs and producers that have no batch left.
    fn of_small_files(log: &Log) -> Self {
        let mut survey = Self::default();
        for entry in log.leader_epochs().0 {
            survey.ceilings.see_epoch(entry.epoch);
        }
        let mut snapshots = log.producer_snapshots().iter().rev();
        let newest = snapshots.find_map(|&offset| log.producer_snapshot(offset).ok().flatten());
        for entry in newest.unwrap_or_default() {
            survey.ceilings.see_producer(entry.producer_id);
            survey.ceilings.see_epoch(entry.coordinator_epoch);
        }
        survey.shows_compaction = log.checkpoints().first_dirty.is_some();
        survey
    }

    fn see(&mut self, event: Event<'_>) {
        match event {
            Event::Gap(gap) if gap.is_explained() => {}
            Event::Gap(gap) => self.gaps.push(gap),
            Event::Batch(batch) => {
                let header = batch.header;
                self.ceilings.see_epoch(header.leader_epoch);
                self.ceilings.see_producer(header.producer_id);
                self.see_times((header.max_timestamp, header.max_timestamp));
                self.shows_compaction |= header.shows_compaction();
            }
        }
    }

    fn see_times(&mut self, (oldest, newest): (i64, i64)) {
        let (lowest, highest) = self.times.unwrap_or((oldest, newest));
        self.times = Some((lowest.min(oldest), highest.max(newest)));
    }

    fn merge(&mut self, part: Self) {
        self.ceilings.merge(part.ceilings);
        part.gaps.into_iter().for_each(|gap| self.keep(gap));
        part.times
            .into_iter()
            .for_each(|times| self.see_times(times));
        self.shows_compaction |= part.shows_compaction;
    }

    fn keep(&mut self, gap: Gap) {
        let kind = |it: &Gap| (it.is_lost(), it.damage.is_some());
        let is_full = self.gaps.len() >= MOST_GAPS;
        let mut newest_first = self.gaps.iter_mut().rev();
        match newest_first.find(|it| is_full && kind(it) == kind(&gap)) {
            Some(like) => like.diagnostic.iter_mut().for_each(|it| it.count += 1),
            None => self.gaps.push(gap),
        }
    }

    /// The first stretch of bad bytes, at which a broker may cut the log.
    pub fn first_damage(&self) -> Option<&Gap> {
        self.gaps.iter().find(|gap| gap.damage.is_some())
    }
}

impl Output for Survey {
    fn size(&self) -> usize {
        self.gaps.size()
    }
}
