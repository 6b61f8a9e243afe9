//! Batches that lie side by side, and what shows whether others continue them.

use std::ops::Range;

use super::sieve::to_edge;
use crate::segment::Header;

/// How many producers' sequence numbers are kept for each end of a piece.
const MOST_PRODUCERS: usize = 8;
/// Timestamps that are further apart than this many milliseconds speak against one partition.
const FAR_APART: u64 = 24 * 3600 * 1000;

pub(super) struct Piece {
    /// The number of the file that it lies in.
    pub file: usize,
    pub bytes: Range<usize>,
    /// Where the rest lies, if this is one batch that was rejoined.
    pub tail: Option<Range<usize>>,
    pub offsets: Range<i64>,
    pub records: u64,
    /// Whether offsets are absent from it, as in a compacted log.
    pub has_gaps: bool,
    /// Whether nothing follows it in its block, as at the end of a segment or of an extent.
    pub ends_block: bool,
    first_epoch: i32,
    last_epoch: i32,
    /// The largest timestamp of its first batch, and of its last.
    first_time: i64,
    last_time: i64,
    first_sequences: Vec<Sequence>,
    next_sequences: Vec<Sequence>,
}

#[derive(Clone, Copy)]
struct Sequence {
    /// Its id and epoch.
    producer: (i64, i16),
    number: i32,
}

/// What shows that one piece continues another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Evidence {
    Offsets,
    OffsetsAndSequences,
}

impl Piece {
    pub fn new(file: usize, position: usize, header: &Header) -> Self {
        let mut piece = Self {
            file,
            bytes: position..position,
            tail: None,
            offsets: header.base_offset..header.base_offset,
            records: 0,
            has_gaps: false,
            ends_block: false,
            first_epoch: header.leader_epoch,
            last_epoch: header.leader_epoch,
            first_time: header.max_timestamp,
            last_time: header.max_timestamp,
            first_sequences: Vec::new(),
            next_sequences: Vec::new(),
        };
        piece.push(header);
        piece
    }

    pub fn push(&mut self, header: &Header) {
        self.bytes.end += header.size;
        self.records += header.data_records();
        self.has_gaps |= header.base_offset != self.offsets.end || header.shows_compaction();
        self.offsets.end = header.next_offset();
        (self.last_epoch, self.last_time) = (header.leader_epoch, header.max_timestamp);
        let Some(number) = header.sequence_at(header.next_offset()) else {
            return;
        };
        let producer = (header.producer_id, header.producer_epoch);
        let is_new = self
            .first_sequences
            .iter()
            .all(|it| it.producer != producer);
        if is_new && self.first_sequences.len() < MOST_PRODUCERS {
            let number = header.base_sequence;
            self.first_sequences.push(Sequence { producer, number });
        }
        self.next_sequences.retain(|it| it.producer != producer);
        if self.next_sequences.len() == MOST_PRODUCERS {
            self.next_sequences.remove(0);
        }
        self.next_sequences.push(Sequence { producer, number });
    }

    pub fn extents(&self) -> impl Iterator<Item = Range<usize>> {
        [self.bytes.clone()].into_iter().chain(self.tail.clone())
    }

    /// The position after its last byte.
    pub fn end(&self) -> usize {
        self.tail.as_ref().unwrap_or(&self.bytes).end
    }

    pub fn look_at_end(&mut self, file: &[u8]) {
        let mut rest = file[self.end()..].iter().take(to_edge(self.end()));
        self.ends_block = rest.all(|&byte| byte == 0);
    }

    /// Whether `later` fits as the same segment after damage: the bytes in between can have held the
    /// offsets in between.
    pub fn is_resumed_by(&self, later: &Self) -> bool {
        let room = later.bytes.start.saturating_sub(self.end()) as i64;
        (1..=room).contains(&(later.offsets.start - self.offsets.end))
            && later.first_epoch >= self.last_epoch
            && later.first_time.abs_diff(self.last_time) <= FAR_APART
    }

    /// Whether both have producers with ids, none of which wrote to both, and time goes far back.
    fn is_unlike(&self, next: &Self) -> bool {
        let (ours, theirs) = (&self.next_sequences, &next.first_sequences);
        let is_shared =
            |it: &Sequence| theirs.iter().any(|other| other.producer.0 == it.producer.0);
        let goes_back = next.first_time < self.last_time.saturating_sub_unsigned(FAR_APART);
        goes_back && !ours.is_empty() && !theirs.is_empty() && !ours.iter().any(is_shared)
    }

    /// `None` if `next` does not start where this ends, or if anything speaks against the join.
    pub fn evidence_for(&self, next: &Self) -> Option<Evidence> {
        if next.offsets.start != self.offsets.end
            || next.first_epoch < self.last_epoch
            || self.is_unlike(next)
        {
            return None;
        }
        let mut evidence = Evidence::Offsets;
        for expected in &self.next_sequences {
            let mut firsts = next.first_sequences.iter();
            match firsts.find(|it| it.producer == expected.producer) {
                Some(it) if it.number == expected.number => {
                    evidence = Evidence::OffsetsAndSequences;
                }
                Some(_) if !self.has_gaps && !next.has_gaps => return None,
                _ => {}
            }
        }
        Some(evidence)
    }
}
