//! Finds the batches with a good CRC in bytes that may hold anything.
//!
//! At a block's edge, one file's bytes may end and another's begin. The CRC proves a batch's
//! content across an edge, but not its base offset, nor that it belongs with the batch before it.

use std::ops::Range;

use super::piece::Piece;
use crate::segment::{Header, LENGTH_AT, LOG_OVERHEAD, MAGIC_AT, V2_CRC_AT, V2_RECORDS_AT};
use crate::storage::Bytes;
use crate::util::Cursor;
use crate::util::varint::put_varint;

pub(super) const BLOCK: usize = 4096;
/// How much is mapped ahead, and told to the progress bar, at a time.
const WINDOW: usize = 8 << 20;
/// Bounds memory on a disk that is full of small files.
const MOST_FILE_ENDS: usize = 1 << 21;

/// A million records a second would take centuries to get here.
const HIGHEST_OFFSET: i64 = 1 << 53;
/// Twice Kafka's default `message.max.bytes`.
const USUAL_BATCH: usize = 2 << 20;

/// The start of a batch whose rest is not there.
#[derive(Clone, Copy)]
pub(super) struct Head {
    pub position: usize,
    pub base_offset: i64,
    pub size: usize,
}

#[derive(Default)]
pub(super) struct Found {
    /// In the order in which they lie.
    pub pieces: Vec<Piece>,
    pub heads: Vec<Head>,
    /// Where zeros start that last to the end of their block, as they do after a file.
    pub file_ends: Vec<usize>,
    /// Batches that seem to be the value of some record.
    pub embedded: Vec<Range<usize>>,
}

/// How many more bytes may go through a CRC that fails, which keeps the work linear.
pub(super) struct Budget(usize);

impl Budget {
    pub fn for_file(size: usize) -> Self {
        Self(size.saturating_mul(2).saturating_add(1 << 30))
    }

    pub fn allows(&self, bytes: usize) -> bool {
        bytes <= self.0
    }

    pub fn spend(&mut self, bytes: usize) {
        self.0 = self.0.saturating_sub(bytes);
    }
}

/// How many bytes there are from `position` to the next block.
pub(super) fn to_edge(position: usize) -> usize {
    position.wrapping_neg() % BLOCK
}

pub(super) struct Search<'a> {
    file: usize,
    bytes: &'a Bytes,
    /// False for a file that the file system still holds together.
    has_edges: bool,
    /// One for batches of a usual size, so that noise which claims to be huge cannot use it up.
    budgets: [Budget; 2],
    found: Found,
    mapped: usize,
    progress: &'a dyn Fn(u64),
}

impl<'a> Search<'a> {
    pub fn run(file: usize, bytes: &'a Bytes, has_edges: bool, progress: &'a dyn Fn(u64)) -> Found {
        let mut search = Self {
            file,
            bytes,
            has_edges,
            budgets: [(); 2].map(|()| Budget::for_file(bytes.len())),
            found: Found::default(),
            mapped: 0,
            progress,
        };
        let mut position = 0;
        while position < bytes.len() {
            search.map_ahead(position);
            position = search.rest_of_block(position);
        }
        search.found.heads.dedup_by_key(|head| head.position);
        search.found
    }

    fn map_ahead(&mut self, position: usize) {
        while self.mapped <= position {
            let end = self.bytes.len().min(self.mapped + WINDOW);
            self.bytes.prefault(self.mapped..end);
            (self.progress)((end - self.mapped) as u64);
            self.mapped += WINDOW;
        }
    }

    /// Returns where to go on: after the first batches that start here, or in the next block.
    fn rest_of_block(&mut self, from: usize) -> usize {
        let bytes: &[u8] = self.bytes;
        let end = bytes.len().min(from + BLOCK - from % BLOCK);
        let magics = bytes.get(from + MAGIC_AT..bytes.len().min(end + MAGIC_AT));
        for position in memchr::memchr_iter(2, magics.unwrap_or_default()).map(|it| from + it) {
            let Some(header) = self.header_at(position) else {
                continue;
            };
            if self.has_good_crc(position, &header) {
                return self.follow(position, header);
            }
            // Mostly zeros can look like a header.
            if header.count > 0 && header.max_timestamp != 0 {
                self.add_head(position, header.base_offset, header.size);
            }
        }
        let block = &bytes[from..end];
        let has_room = self.has_edges && self.found.file_ends.len() < MOST_FILE_ENDS;
        if has_room && block.ends_with(&[0]) && *block != [0; BLOCK][..block.len()] {
            let last = block.iter().rposition(|&byte| byte != 0);
            self.found.file_ends.extend(last.map(|it| from + it + 1));
        }
        end
    }

    fn header_at(&self, position: usize) -> Option<Header> {
        let rest = self.bytes.get(position..)?;
        let header = Header::parse_as(2, rest).filter(|_| rest[MAGIC_AT] == 2)?;
        let is_possible = header.has_sane_fields()
            && header.size >= header.least_size()
            && header.length() > 0
            && (0..HIGHEST_OFFSET).contains(&header.base_offset)
            && header.leader_epoch >= -1
            && header.producer_id >= -1
            && header.producer_epoch >= -1
            && header.base_sequence >= -1;
        is_possible.then_some(header)
    }

    fn has_good_crc(&mut self, position: usize, header: &Header) -> bool {
        let budget = &mut self.budgets[usize::from(header.size > USUAL_BATCH)];
        let batch = self.bytes.get(position..position + header.size);
        let batch = batch.filter(|it| it.len() <= BLOCK || budget.allows(it.len()));
        let is_good = batch.is_some_and(|batch| header.check_crc(batch).is_ok());
        if !is_good {
            budget.spend(batch.map_or(0, <[u8]>::len));
        }
        is_good
    }

    fn add_head(&mut self, position: usize, base_offset: i64, size: usize) {
        self.found.heads.push(Head {
            position,
            base_offset,
            size,
        });
    }

    /// Takes the batches that follow each other from `start`, and returns where they end.
    fn follow(&mut self, start: usize, first: Header) -> usize {
        let (mut position, mut current) = (start, Some(first));
        let (mut piece, known) = (None::<Piece>, self.found.pieces.len());
        while let Some(header) = current {
            let end = position + header.size;
            self.map_ahead(end - 1);
            let next = self.header_at(end);
            current = next.filter(|next| self.has_good_crc(end, next));
            if !self.is_offset_sure(piece.as_ref(), position, &header, next.as_ref()) {
                self.found.pieces.extend(piece.take());
                self.add_head(position, header.base_offset, header.size);
            } else if let Some(piece) = piece
                .as_mut()
                .filter(|piece| self.continues(piece, position, &header))
            {
                piece.push(&header);
            } else {
                let new = Piece::new(self.file, position, &header);
                self.found.pieces.extend(piece.replace(new));
            }
            position = end;
        }
        if let Some(piece) = &piece {
            self.add_short_head(position, piece.offsets.end);
        }
        self.found.pieces.extend(piece);
        if self.is_embedded(start..position) {
            self.found.pieces.truncate(known);
            self.found.embedded.push(start..position);
        }
        position
    }

    /// Whether the batch's neighbours bear out its base offset.
    fn is_offset_sure(
        &self,
        before: Option<&Piece>,
        position: usize,
        header: &Header,
        next: Option<&Header>,
    ) -> bool {
        let next_base = next.map(|next| next.base_offset);
        if next_base == Some(header.next_offset()) {
            return true;
        }
        let rises_to_next = next_base.is_none_or(|base| base > header.last_offset);
        let rises = rises_to_next && before.is_none_or(|it| it.offsets.end <= header.base_offset);
        let foreign_bytes = to_edge(position);
        if !self.has_edges || !(1..=V2_CRC_AT).contains(&foreign_bytes) {
            let around = before.zip(next_base);
            return rises || around.is_none_or(|(before, base)| base < before.offsets.end);
        }
        let starts_alike = |base: i64| {
            let [ours, theirs] = [header.base_offset, base].map(i64::to_be_bytes);
            foreign_bytes < LENGTH_AT && ours[..foreign_bytes] == theirs[..foreign_bytes]
        };
        let fits = |before: &Piece| {
            before.has_gaps
                || header.shows_compaction()
                || (next.is_none() && before.offsets.end == header.base_offset)
        };
        rises && (before.is_some_and(fits) || next_base.is_some_and(starts_alike))
    }

    fn continues(&self, piece: &Piece, position: usize, header: &Header) -> bool {
        let is_at_edge = self.has_edges && to_edge(position) <= V2_CRC_AT;
        let alone = || Piece::new(self.file, position, header);
        match is_at_edge {
            true => piece.evidence_for(&alone()).is_some(),
            false => piece.offsets.end <= header.base_offset,
        }
    }

    /// A header that a block's edge cuts is known only by the batch before it.
    fn add_short_head(&mut self, position: usize, least_offset: i64) {
        let mut at = Cursor::at(self.bytes, position);
        if self.has_edges
            && (LOG_OVERHEAD..V2_RECORDS_AT).contains(&to_edge(position))
            && let (Some(base_offset), Some(length)) = (at.i64(), at.i32())
            && base_offset >= least_offset
            && length >= (V2_RECORDS_AT - LOG_OVERHEAD) as i32
        {
            self.add_head(position, base_offset, LOG_OVERHEAD + length as usize);
        }
    }

    /// A value comes after its length, and is followed by more of its record. In a segment, a
    /// batch is followed by a batch, by the file's end, or by a block's edge.
    fn is_embedded(&self, batches: Range<usize>) -> bool {
        if batches.start.is_multiple_of(BLOCK) {
            return false;
        }
        let mut length = Vec::new();
        put_varint(&mut length, batches.len() as i64);
        let mut after = self.bytes[batches.end..].iter().take(V2_RECORDS_AT);
        let ends_well = (self.has_edges && to_edge(batches.end) < V2_RECORDS_AT)
            || after.len() < V2_RECORDS_AT
            || after.all(|&byte| byte == 0)
            || self.header_at(batches.end).is_some();
        self.bytes[..batches.start].ends_with(&length) || !ends_well
    }
}
