//! A seeded random log with two or three faults, and what the evidence left on disk proves.

use std::fs;
use std::path::Path;

use fastrand::Rng;

use super::{broker, remove_all, remove_segment};
use crate::support::files::{Scratch, files_ending, patch, set_len, suffixed};
use crate::support::writer::*;

/// The least that a reader must say about a batch that it does not show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    /// The batch is gone without a trace.
    None,
    /// It is in doubt, or lost.
    Name,
    /// It is lost.
    Lost,
}

pub struct Case {
    pub dir: Scratch,
    /// The log before the faults.
    pub log: Log,
    /// In the order of [`Log::batches`].
    pub batches: Vec<BatchState>,
}

pub struct BatchState {
    pub place: Placed,
    /// Its bytes are where they were, but perhaps for the leader epoch.
    pub is_intact: bool,
    /// A stray segment's name says that the batch's own segment ends before the batch does.
    pub is_shadowed: bool,
    pub duty: Duty,
}

impl Case {
    pub fn new(seed: u64) -> Self {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        let shape = Shape {
            batches: rng.usize(25..50),
            legacy: rng.u8(..6) == 0,
            transactions: rng.bool(),
            compacted: rng.u8(..3) == 0,
            trimmed: false,
        };
        let log = random_log(shape, &mut rng);
        let has_metadata = rng.bool();
        let (dir, written) = match (has_metadata, shape.compacted) {
            (true, true) => broker(&log, "compact"),
            (true, false) => broker(&log, "delete"),
            (false, _) => Scratch::with_log(&log),
        };
        println!("{shape:?}, metadata log: {has_metadata}");
        let before: Vec<_> = written.batches.iter().map(Placed::read).collect();

        let markers = log.batches().zip(&written.batches);
        let markers: Vec<_> = markers.filter(|(batch, _)| batch.control).collect();
        for _ in 0..rng.usize(2..=3) {
            let victim = match rng.choice(&markers) {
                Some((_, marker)) if rng.u8(..3) == 0 => marker,
                _ => rng.choice(&written.batches).unwrap(),
            };
            if current(victim).is_some() {
                println!("{} at {victim:?}", harm(victim, &mut rng));
            }
        }
        for suffix in [".index", ".timeindex", ".txnindex"] {
            if rng.u8(..3) == 0 {
                println!("no {suffix} files");
                remove_all(&written.folder, suffix);
            }
        }
        let has_checkpoints = rng.u8(..3) != 0;
        if !has_checkpoints {
            println!("no checkpoints");
            remove_all(&dir, "-checkpoint");
            remove_all(&dir, ".kafka_cleanshutdown");
        }
        restore_unprovable_offsets(&written.batches, &before, shape);

        let evidence = Evidence {
            log: &log,
            written: &written,
            is_compacted: shape.compacted,
            has_metadata,
            has_checkpoints,
            bases: Vec::from_iter(files_ending(&written.folder, ".log").iter().map(base_of)),
            intact: Vec::from_iter(written.batches.iter().zip(&before).map(is_intact)),
        };
        let batches = (0..before.len()).map(|at| evidence.state(at)).collect();
        Self { dir, log, batches }
    }

    pub fn batch_at(&self, offset: i64) -> &BatchState {
        let mut batches = self.batches.iter();
        let found = batches.find(|batch| batch.place.offsets.contains(&offset));
        found.unwrap_or_else(|| panic!("no batch was written at {offset}"))
    }

    /// Whether the evidence allows a reader to give the record at `offset` a fate that it did not
    /// have: its marker is gone without a trace, and no `.txnindex` lists its transaction.
    pub fn may_mistake_fate(&self, offset: i64) -> bool {
        let mut later = self.log.batches().skip_while(|b| b.last_offset < offset);
        let producer = later.next().unwrap().producer_id;
        later
            .find(|batch| batch.producer_id == producer && batch.as_marker().is_some())
            .is_some_and(|marker| {
                let state = self.batch_at(marker.base_offset);
                let path = &state.place.path;
                let is_listed = marker.as_marker() == Some(Marker::Abort)
                    && path.exists()
                    && path.with_extension("txnindex").exists();
                !state.is_intact && state.duty == Duty::None && !is_listed
            })
    }
}

/// As [`Log::random`], but a compacted log gets an active segment that the cleaner has not touched.
pub fn random_log(shape: Shape, rng: &mut Rng) -> Log {
    let mut log = Log::random("orders", 0, shape, rng);
    if shape.compacted {
        let (end, epoch) = (log.end_offset(), log.batches().last().unwrap().leader_epoch);
        log = log.roll();
        log.first_dirty_offset = Some(end);
        for first in [end, end + 2] {
            log.push(Batch::of(first..first + 2).leader_epoch(epoch));
        }
    }
    log
}

/// Applies one fault at a batch or to its segment, and describes it.
fn harm(batch: &Placed, rng: &mut Rng) -> String {
    let (path, folder) = (&batch.path, batch.path.parent().unwrap());
    let is_only_segment = files_ending(folder, ".log").len() == 1;
    let flip = |at: u64, rng: &mut Rng| {
        let mask = 1 << rng.u8(..8);
        batch.flip(at, mask);
        format!("byte {at} ^ {mask:#x}")
    };
    match rng.u8(..13) {
        0 => flip(rng.u64(..8), rng),
        1 => flip(7, rng),
        2 => flip(rng.u64(8..17), rng),
        3 => {
            let start = batch.position + rng.u64(..batch.size);
            let room = path.metadata().unwrap().len() - start;
            let mut bytes = vec![0; rng.u64(1..600).min(room) as usize];
            let is_noise = rng.bool();
            if is_noise {
                rng.fill(&mut bytes);
            }
            patch(path, start, &bytes);
            format!(
                "{} bytes overwritten at {start}, noise: {is_noise}",
                bytes.len()
            )
        }
        4 => {
            let kept = if rng.bool() { 0 } else { rng.u64(..batch.size) };
            set_len(path, batch.position + kept);
            format!("cut after {kept} bytes")
        }
        5 => {
            set_len(path, 0);
            "segment emptied".into()
        }
        6 if !is_only_segment => {
            remove_segment(path);
            "segment removed with its indexes".into()
        }
        7 if !is_only_segment => {
            fs::remove_file(path).unwrap();
            ".log removed".into()
        }
        8 if !is_only_segment => {
            fs::rename(path, suffixed(path, ".bak")).unwrap();
            ".log renamed".into()
        }
        9 if base_of(path) < *batch.offsets.start() => {
            let stray = rng.i64(batch.offsets.clone());
            fs::write(folder.join(format!("{stray:020}.log")), "").unwrap();
            format!("stray segment {stray}")
        }
        _ => flip(rng.u64(17..batch.size), rng),
    }
}

fn base_of(segment: impl AsRef<Path>) -> i64 {
    let stem = segment.as_ref().file_stem().unwrap();
    stem.to_str().unwrap().parse().unwrap()
}

/// The bytes now in a batch's place, unless its file has been cut or removed.
fn current(batch: &Placed) -> Option<Vec<u8>> {
    let is_there = batch.path.metadata().ok()?.len() >= batch.position + batch.size;
    is_there.then(|| batch.read())
}

fn is_intact((batch, before): (&Placed, &Vec<u8>)) -> bool {
    // Where magic 2 has the leader epoch, the older formats have the CRC.
    let rest = if before[16] == 2 { 16 } else { 12 };
    current(batch).is_some_and(|now| now[..12] == before[..12] && now[rest..] == before[rest..])
}

/// No CRC covers a batch's offset, so only intact neighbours with no gap between them prove it
/// wrong. Where there are none, this puts the offset back.
fn restore_unprovable_offsets(batches: &[Placed], before: &[Vec<u8>], shape: Shape) {
    let intact: Vec<_> = batches.iter().zip(before).map(is_intact).collect();
    for (at, batch) in batches.iter().enumerate() {
        let has_moved = current(batch)
            .is_some_and(|now| now[..8] != before[at][..8] && now[16..] == before[at][16..]);
        let is_pinned =
            !shape.compacted && (at == 0 || intact[at - 1]) && intact.get(at + 1) == Some(&true);
        if has_moved && !is_pinned {
            println!("offset restored at {batch:?}");
            batch.patch(0, &before[at][..8]);
        }
    }
}

/// What is on disk after the faults.
struct Evidence<'a> {
    log: &'a Log,
    written: &'a Written,
    is_compacted: bool,
    has_metadata: bool,
    has_checkpoints: bool,
    /// The names of the `.log` files, stray ones included.
    bases: Vec<i64>,
    intact: Vec<bool>,
}

impl Evidence<'_> {
    fn state(&self, at: usize) -> BatchState {
        let place = self.written.batches[at].clone();
        let own_segment = base_of(&place.path) + 1..=*place.offsets.end();
        let is_shadowed = self.bases.iter().any(|base| own_segment.contains(base));
        let duty = match self.duty(at) {
            _ if self.intact[at] => Duty::Name,
            Duty::Lost if is_shadowed => Duty::Name,
            duty => duty,
        };
        BatchState {
            is_intact: self.intact[at],
            duty,
            is_shadowed,
            place,
        }
    }

    /// For a batch that is not intact.
    fn duty(&self, at: usize) -> Duty {
        let place = &self.written.batches[at];
        let (first, last) = (*place.offsets.start(), *place.offsets.end());
        if self.bases[0] > first {
            // Retention would have cut `leader-epoch-checkpoint`, which knows only magic 2.
            let has_epochs = self.has_checkpoints && self.log.batches().all(|b| b.magic == 2);
            return match has_epochs && !self.is_compacted {
                true => Duty::Name,
                false => Duty::None,
            };
        }
        let is_followed =
            self.intact[at + 1..].contains(&true) || self.bases.iter().any(|&base| base > last);
        if !is_followed {
            // Only the checkpoints show where the log ended, and the cleaner may have removed
            // anything before the active segment.
            let is_dirty = self
                .log
                .first_dirty_offset
                .is_none_or(|dirty| first >= dirty);
            return match self.has_checkpoints && is_dirty {
                true => Duty::Lost,
                false => Duty::None,
            };
        }
        let file = fs::read(&place.path).unwrap_or_default();
        let remains = file.get(place.position as usize..).unwrap_or_default();
        // Zeros up to the end of a file may be preallocated space.
        let is_damaged = remains.iter().any(|&byte| byte != 0);
        match self.is_compacted {
            _ if is_damaged => Duty::Lost,
            false if self.has_metadata => Duty::Lost,
            _ if place.path.exists() && self.is_indexed(place) => Duty::Lost,
            false => Duty::Name,
            true => Duty::None,
        }
    }

    /// Whether the segment's `.index` names an offset of the batch.
    fn is_indexed(&self, place: &Placed) -> bool {
        let index = fs::read(place.path.with_extension("index")).unwrap_or_default();
        index.chunks(8).any(|entry| {
            let relative = i32::from_be_bytes(entry[..4].try_into().unwrap());
            let offset = base_of(&place.path) + i64::from(relative);
            place.offsets.contains(&offset)
        })
    }
}
