//! Joins pieces into runs, each of which is a part of one partition. A join that has a rival is not made.

use std::collections::{BTreeMap, HashMap};

use super::piece::{Evidence, Piece};
use super::sieve::to_edge;
use crate::segment::V2_CHECKSUMMED_AT;

/// Where more pieces than this meet at one offset, they are left apart.
const MOST_RIVALS: usize = 256;

pub(super) struct Run<'a> {
    /// In offset order, and never empty.
    pub pieces: Vec<&'a Piece>,
    /// How many of its joins rest on nothing more than offsets that meet.
    pub joins_by_offsets_alone: u64,
}

struct Links {
    /// For each piece, the one that follows it, and whether only offsets show that.
    next: Vec<Option<(usize, bool)>>,
    is_followed_to: Vec<bool>,
}

impl Links {
    fn add(&mut self, from: usize, to: usize, by_offsets_alone: bool) {
        if self.next[from].is_none() && !self.is_followed_to[to] {
            (self.next[from], self.is_followed_to[to]) = (Some((to, by_offsets_alone)), true);
        }
    }
}

/// The runs, the one with most records first.
pub(super) fn join(pieces: &[Piece]) -> Vec<Run<'_>> {
    let mut links = Links {
        next: vec![None; pieces.len()],
        is_followed_to: vec![false; pieces.len()],
    };
    link_neighbours(pieces, &mut links);
    link_by_offsets(pieces, &mut links);
    let firsts = (0..pieces.len()).filter(|&it| !links.is_followed_to[it]);
    let mut runs = Vec::from_iter(firsts.map(|first| {
        let steps = std::iter::successors(Some((first, false)), |&(it, _)| links.next[it]);
        Run {
            pieces: steps.clone().map(|(it, _)| &pieces[it]).collect(),
            joins_by_offsets_alone: steps.filter(|&(_, alone)| alone).count() as u64,
        }
    }));
    runs.sort_by_cached_key(|run| std::cmp::Reverse(run.records()));
    runs
}

impl Run<'_> {
    pub fn last(&self) -> &Piece {
        self.pieces[self.pieces.len() - 1]
    }

    pub fn records(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.records).sum()
    }
}

/// A rejoined batch belongs with the batches that share a block with either end of it.
fn link_neighbours(pieces: &[Piece], links: &mut Links) {
    let places = pieces.iter().map(|it| (it.file, it.bytes.start));
    let by_start = HashMap::<_, usize>::from_iter(places.zip(0..));
    for (from, piece) in pieces.iter().enumerate() {
        let Some(&to) = by_start.get(&(piece.file, piece.end())) else {
            continue;
        };
        let next = &pieces[to];
        let is_one_file = match to_edge(piece.end()) {
            0 => false,
            // A short tail may as well be the like end of another partition's batch.
            _ if piece.tail.is_some() => piece.evidence_for(next).is_some(),
            1..V2_CHECKSUMMED_AT => piece.evidence_for(next).is_some(),
            _ => piece.offsets.end <= next.offsets.start,
        };
        if is_one_file && (piece.tail.is_some() || next.tail.is_some()) {
            links.add(from, to, false);
        }
    }
}

/// Only where a segment or an extent can have ended and another begun. On a disk with many broken
/// pieces, the offsets of two partitions meet by chance.
fn link_by_offsets(pieces: &[Piece], links: &mut Links) {
    let mut meetings = BTreeMap::<i64, (Vec<usize>, Vec<usize>)>::new();
    for (index, piece) in pieces.iter().enumerate() {
        if piece.ends_block && links.next[index].is_none() {
            meetings.entry(piece.offsets.end).or_default().0.push(index);
        }
        if to_edge(piece.bytes.start) == 0 && !links.is_followed_to[index] {
            meetings
                .entry(piece.offsets.start)
                .or_default()
                .1
                .push(index);
        }
    }
    for (ends, starts) in meetings.values() {
        if ends.len().max(starts.len()) > MOST_RIVALS {
            continue;
        }
        let evidence = |from: usize, to: usize| pieces[from].evidence_for(&pieces[to]);
        for &from in ends {
            if let Some((to, how)) = only_best(starts, |to| evidence(from, to))
                && only_best(ends, |from| evidence(from, to)) == Some((from, how))
            {
                links.add(from, to, how == Evidence::Offsets);
            }
        }
    }
}

/// The one candidate with the strongest evidence, if there is just one.
fn only_best(
    candidates: &[usize],
    evidence: impl Fn(usize) -> Option<Evidence>,
) -> Option<(usize, Evidence)> {
    for wanted in [Evidence::OffsetsAndSequences, Evidence::Offsets] {
        let mut best = candidates
            .iter()
            .filter(|&&it| evidence(it) == Some(wanted));
        if let Some(&first) = best.next() {
            return best.next().is_none().then_some((first, wanted));
        }
    }
    None
}
