//! Gathers the batches that lie side by side into pieces.
//!
//! At a block's edge, one file's bytes may end and another's begin. The CRC proves a batch's
//! content across an edge, but not its base offset, nor that it belongs with the batch before it.

use std::iter::Peekable;
use std::ops::Range;

use super::piece::Piece;
use super::sieve::{BLOCK, Sieve, Sign, to_edge};
use crate::segment::{Header, LENGTH_AT, LOG_OVERHEAD, V2_CRC_AT, V2_RECORDS_AT};
use crate::storage::Bytes;
use crate::util::Cursor;
use crate::util::varint::put_varint;

/// Bounds memory on a disk that is full of small files.
const MOST_SMALL_FILES: usize = 1 << 21;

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
    /// Where a checkpoint file may start.
    pub checkpoints: Vec<usize>,
    /// Batches that seem to be the value of some record.
    pub embedded: Vec<Embedded>,
}

pub(super) struct Embedded {
    pub bytes: Range<usize>,
    /// Otherwise they may as well be a segment's, between two damaged places.
    pub follows_its_length: bool,
}

struct Search<'a> {
    file: usize,
    bytes: &'a Bytes,
    /// False for a file that the file system still holds together.
    has_edges: bool,
    sieve: &'a Sieve<'a>,
    signs: Peekable<&'a mut dyn Iterator<Item = (usize, Sign)>>,
    found: Found,
}

pub(super) fn search(file: usize, bytes: &Bytes, has_edges: bool, progress: &dyn Fn(u64)) -> Found {
    let sieve = Sieve::new(bytes);
    sieve.signs(progress, |signs| {
        let search = Search {
            file,
            bytes,
            has_edges,
            sieve: &sieve,
            signs: Iterator::peekable(signs),
            found: Found::default(),
        };
        search.run()
    })
}

impl Search<'_> {
    fn run(mut self) -> Found {
        while let Some((position, sign)) = self.signs.next() {
            let found = &mut self.found;
            let has_room = found.file_ends.len().max(found.checkpoints.len()) < MOST_SMALL_FILES;
            match sign {
                Sign::Batch(header) => self.follow(position, header),
                Sign::Head(header) => self.add_head(position, header.base_offset, header.size),
                Sign::LastByte if has_room && self.has_edges => found.file_ends.push(position + 1),
                Sign::Checkpoint if has_room => found.checkpoints.push(position),
                Sign::LastByte | Sign::Checkpoint => {}
            }
        }
        self.found.heads.dedup_by_key(|head| head.position);
        self.found
    }

    /// The header at `position`, where a batch has ended, and whether its CRC is good.
    fn next_header(&mut self, position: usize) -> Option<(Header, bool)> {
        while self.signs.next_if(|(at, _)| *at < position).is_some() {}
        let is_batch = |it: &(usize, Sign)| it.0 == position && matches!(it.1, Sign::Batch(_));
        if let Some((_, Sign::Batch(header))) = self.signs.next_if(is_batch) {
            return Some((header, true));
        }
        // A worker that began within a value may have stepped over this position.
        let header = self.sieve.header_at(position)?;
        Some((header, self.sieve.has_good_crc(position, &header)))
    }

    fn add_head(&mut self, position: usize, base_offset: i64, size: usize) {
        self.found.heads.push(Head {
            position,
            base_offset,
            size,
        });
    }

    /// Takes the batches that follow each other from `start`.
    fn follow(&mut self, start: usize, first: Header) {
        let (mut position, mut current) = (start, Some(first));
        let (mut piece, known) = (None::<Piece>, self.found.pieces.len());
        let mut expected = None;
        while let Some(header) = current {
            let end = position + header.size;
            let next = self.next_header(end);
            current = next.and_then(|(next, is_good)| is_good.then_some(next));
            let next = next.map(|(next, _)| next);
            let is_in_doubt = has_flipped_offset(expected, &header, next.as_ref())
                && !piece.as_ref().is_some_and(|it| it.has_gaps);
            expected = Some(header.next_offset());
            if is_in_doubt || !self.is_offset_sure(piece.as_ref(), position, &header, next.as_ref())
            {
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
        if let Some(embedded) = self.as_embedded(start..position, known) {
            self.found.pieces.truncate(known);
            self.found.embedded.push(embedded);
        }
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
    /// batch is followed by a batch, by the file's end, or by a block's edge. The pieces from
    /// `first_piece` on are those of `batches`.
    fn as_embedded(&self, batches: Range<usize>, first_piece: usize) -> Option<Embedded> {
        if batches.start.is_multiple_of(BLOCK) {
            return None;
        }
        let mut length = Vec::new();
        put_varint(&mut length, batches.len() as i64);
        let follows_its_length = self.bytes[..batches.start].ends_with(&length);
        let mut after = self.bytes[batches.end..].iter().take(V2_RECORDS_AT);
        let ends_well = (self.has_edges && to_edge(batches.end) < V2_RECORDS_AT)
            || after.len() < V2_RECORDS_AT
            || after.all(|&byte| byte == 0)
            || self.sieve.header_at(batches.end).is_some();
        let (earlier, own) = self.found.pieces.split_at(first_piece);
        let resumes =
            (earlier.last().zip(own.first())).is_some_and(|(it, own)| it.is_resumed_by(own));
        (follows_its_length || !(ends_well || resumes)).then_some(Embedded {
            bytes: batches,
            follows_its_length,
        })
    }
}

/// Whether a batch with one neighbour is a single high bit away from fitting it. `expected` is where
/// the batch before it ends. A low bit cannot be told from what the cleaner leaves.
fn has_flipped_offset(expected: Option<i64>, header: &Header, next: Option<&Header>) -> bool {
    let difference = match (expected, next) {
        (Some(expected), None) => expected ^ header.base_offset,
        (None, Some(next)) if !next.shows_compaction() => {
            (next.base_offset - (header.next_offset() - header.base_offset)) ^ header.base_offset
        }
        _ => 0,
    };
    difference.count_ones() == 1 && difference > 0xff && !header.shows_compaction()
}
