//! Counts the intact records of a log, so that a forecast can say how many a start would cost.

use std::ops::{ControlFlow, Range};
use std::path::Path;
use std::sync::Arc;

use crate::log::{Depth, Event, Log, Segment};
use crate::segment::{FIRST_RESTORED_PRODUCER_ID, Header};

/// What a scan found in one segment.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tally {
    /// Intact data records, those below the log start included.
    records: u64,
    pub next_offset: i64,
    pub max_timestamp: i64,
    pub has_transactions: bool,
    is_damaged: bool,
}

/// A log's intact batches, summed up as a scan meets them.
pub struct Census<'a> {
    log: &'a Log,
    /// One for each of the log's segments.
    tallies: Vec<Tally>,
    current: usize,
    /// The highest producer id, and the time of a batch that has it.
    pub(super) top_producer: Option<(i64, i64)>,
    pub(super) has_cleaned_batch: bool,
}

impl<'a> Census<'a> {
    pub fn new(log: &'a Log) -> Self {
        let empty = |segment: &Arc<Segment>| Tally {
            records: 0,
            next_offset: segment.base_offset(),
            max_timestamp: -1,
            has_transactions: false,
            is_damaged: false,
        };
        Self {
            log,
            tallies: log.segments().iter().map(empty).collect(),
            current: 0,
            top_producer: None,
            has_cleaned_batch: false,
        }
    }

    pub fn enter(&mut self, segment: &Segment) {
        self.current = self.log.segment_index(segment.base_offset());
    }

    #[inline]
    pub fn batch(&mut self, header: &Header) {
        let tally = &mut self.tallies[self.current];
        tally.records += header.data_records();
        tally.next_offset = header.next_offset();
        tally.max_timestamp = tally.max_timestamp.max(header.max_timestamp);
        tally.has_transactions |= header.is_transactional() || header.is_control();
        self.has_cleaned_batch |= header.shows_compaction();
        let top = self.top_producer.map_or(-1, |(id, _)| id);
        if header.producer_id > top && header.producer_id < FIRST_RESTORED_PRODUCER_ID {
            self.top_producer = Some((header.producer_id, header.max_timestamp));
        }
    }

    pub fn damage(&mut self) {
        self.tallies[self.current].is_damaged = true;
    }

    pub(super) fn tally(&self, base_offset: i64, file: &Path) -> Option<Tally> {
        let index = self.log.segment_index(base_offset);
        (&**self.log.segments().get(index)?.path() == file).then(|| self.tallies[index])
    }

    pub(super) fn if_sound(&self, base_offset: i64, file: &Path) -> Option<Tally> {
        self.tally(base_offset, file)
            .filter(|tally| !tally.is_damaged)
    }

    /// The offset of the first intact batch at or after a position, or else the segment's limit.
    pub(super) fn offset_at(&self, base_offset: i64, position: usize) -> i64 {
        let Some(segment) = self.log.segments().get(self.log.segment_index(base_offset)) else {
            return base_offset;
        };
        let offsets = segment.offsets();
        let scan = self.log.scan(offsets.clone()).depth(Depth::Batches);
        let first = scan.run(|event| match event {
            Event::Batch(batch) if batch.position >= position => {
                ControlFlow::Break(batch.header.base_offset)
            }
            _ => ControlFlow::Continue(()),
        });
        first.unwrap_or(offsets.end)
    }

    /// The intact records at `offsets`. Only a segment that lies partly inside is read again.
    pub(super) fn records(&self, offsets: &Range<i64>) -> u64 {
        let segments = self.log.segments().iter().zip(&self.tallies);
        let segments = segments.skip(self.log.segment_index(offsets.start));
        let segments = segments.take_while(|(segment, _)| segment.base_offset() < offsets.end);
        let count = segments.map(|(segment, tally)| {
            let all = segment.base_offset()..tally.next_offset;
            let wanted = all.start.max(offsets.start)..all.end.min(offsets.end);
            if wanted == all || wanted.is_empty() {
                return if wanted == all { tally.records } else { 0 };
            }
            let mut records = 0;
            self.log.scan(wanted).for_each(|event| {
                if let Event::Batch(batch) = event
                    && !batch.header.is_control()
                {
                    records += batch.records.len() as u64;
                }
            });
            records
        });
        count.sum()
    }
}

/// The offsets that a consumer can still reach, as one step of start-up after another takes some.
pub(super) struct Reach<'a> {
    census: &'a Census<'a>,
    offsets: Vec<Range<i64>>,
}

impl<'a> Reach<'a> {
    pub fn new(census: &'a Census<'a>, start: i64) -> Self {
        let offsets = Vec::from([start..i64::MAX; 1]);
        Self { census, offsets }
    }

    /// Returns how many intact records that costs.
    pub fn take(&mut self, taken: Range<i64>) -> u64 {
        let (mut records, mut rest) = (0, Vec::new());
        for Range { start, end } in self.offsets.drain(..) {
            records += self
                .census
                .records(&(start.max(taken.start)..end.min(taken.end)));
            let sides = [start..end.min(taken.start), start.max(taken.end)..end];
            rest.extend(sides.into_iter().filter(|side| !side.is_empty()));
        }
        self.offsets = rest;
        records
    }
}
