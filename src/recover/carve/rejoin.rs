//! Puts together a batch that lies in two extents, where its CRC and its records prove the join.
//!
//! Files are made of whole blocks, so the batch ends at the same place within a block as it would
//! have without the break. What follows it there is another batch, or the zeros after a file.

use std::ops::Range;

use super::piece::Piece;
use super::search::{Found, Head};
use super::sieve::{BLOCK, Budget, to_edge};
use crate::segment::{BatchDecoder, Header, V2_CHECKSUMMED_AT};

/// How many of the batches with the nearest higher offsets are tried as the one that follows.
const MOST_FOLLOWERS: usize = 16;
/// A batch's own last bytes may be zeros.
const MOST_FINAL_ZEROS: usize = 16;

struct Joiner<'a> {
    file: usize,
    bytes: &'a [u8],
    budget: Budget,
    decoder: BatchDecoder,
    batch: Vec<u8>,
}

/// Turns heads into pieces. `limit` is the most that a batch may take.
pub(super) fn rejoin(found: &mut Found, file: usize, bytes: &[u8], limit: usize) {
    let of_pieces = found
        .pieces
        .iter()
        .map(|it| (it.bytes.start, it.offsets.start));
    let of_heads = found.heads.iter().map(|it| (it.position, it.base_offset));
    let starts = of_pieces.chain(of_heads);
    let mut starts = Vec::from_iter(starts.map(|(at, offset)| (at % BLOCK, offset, at)));
    starts.sort_unstable();
    found.file_ends.sort_unstable_by_key(|end| end % BLOCK);
    // The cost grows with the square of the size, so the budget goes to small batches first.
    found.heads.sort_by_key(|head| head.size);
    let mut joiner = Joiner {
        file,
        bytes,
        budget: Budget::for_file(bytes.len()),
        decoder: BatchDecoder::new(limit),
        batch: Vec::new(),
    };
    let mut joined = Vec::new();
    let mut is_left = |head: &Head, ends: &mut dyn Iterator<Item = (usize, Option<i64>)>| {
        let mut tries = ends.map_while(|(end, follower)| {
            let is_affordable = head.size <= limit && joiner.budget.allows(head.size);
            is_affordable.then(|| joiner.join(head, end, follower))
        });
        let piece = tries.find_map(|piece| piece);
        piece.map(|piece| joined.push(piece)).is_none()
    };
    found.heads.retain(|head| {
        let place = (head.position + head.size) % BLOCK;
        let first = starts.partition_point(|it| (it.0, it.1) <= (place, head.base_offset));
        let followers = starts[first..].iter().take_while(|it| it.0 == place);
        let mut ends = followers.take(MOST_FOLLOWERS).map(|it| (it.2, Some(it.1)));
        is_left(head, &mut ends)
    });
    found.heads.retain(|head| {
        let (place, ends) = ((head.position + head.size) % BLOCK, &found.file_ends);
        let first = ends.partition_point(|it| it % BLOCK + MOST_FINAL_ZEROS < place);
        let ends = ends[first..].iter().take_while(|&it| it % BLOCK <= place);
        is_left(head, &mut ends.map(|it| (it - it % BLOCK + place, None)))
    });
    drop_contents(found, &joined);
    found.pieces.extend(joined);
    found.heads.sort_by_key(|head| head.position);
}

/// What looked like a batch within a rejoined one is a part of its records.
fn drop_contents(found: &mut Found, joined: &[Piece]) {
    let mut extents = Vec::from_iter(joined.iter().flat_map(Piece::extents));
    extents.sort_unstable_by_key(|it| it.start);
    let is_inside = |position: usize| {
        let before = &extents[..extents.partition_point(|it| it.start <= position)];
        before.last().is_some_and(|it| it.contains(&position))
    };
    found.pieces.retain(|it| !is_inside(it.bytes.start));
    found.heads.retain(|it| !is_inside(it.position));
    found.embedded.retain(|it| !is_inside(it.bytes.start));
}

impl Joiner<'_> {
    /// Tries each block's edge as the break. `follower` is the base offset of a batch at `end`.
    fn join(&mut self, head: &Head, end: usize, follower: Option<i64>) -> Option<Piece> {
        let first_cut = to_edge(head.position + 1) + 1;
        for cut in (first_cut..head.size).step_by(BLOCK) {
            if !self.budget.allows(head.size) {
                break;
            }
            let front = head.position..head.position + cut;
            let Some(tail_start) = end.checked_sub(head.size - cut) else {
                continue;
            };
            let Some(header) = self.prove(front.clone(), tail_start..end) else {
                continue;
            };
            // The CRC ties no bytes that come before it to the rest.
            let is_tied = first_cut >= V2_CHECKSUMMED_AT;
            let fits = match follower {
                Some(base_offset) if base_offset == header.next_offset() => true,
                _ => is_tied && follower.is_none_or(|it| it > header.last_offset),
            };
            if fits && tail_start != front.end {
                let mut piece = Piece::new(self.file, head.position, &header);
                (piece.bytes, piece.tail) = (front, Some(tail_start..end));
                return Some(piece);
            }
        }
        None
    }

    fn prove(&mut self, front: Range<usize>, tail: Range<usize>) -> Option<Header> {
        self.budget.spend(front.len() + tail.len());
        self.batch.clear();
        self.batch.extend_from_slice(self.bytes.get(front)?);
        self.batch.extend_from_slice(self.bytes.get(tail)?);
        let header = Header::parse(&self.batch).ok();
        let header = header.filter(|it| it.magic == 2 && it.size == self.batch.len())?;
        header.check_crc(&self.batch).ok()?;
        self.decoder.decode(&header, &self.batch).ok()?;
        Some(header)
    }
}
