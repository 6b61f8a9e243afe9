//! The writes that one copy has and the other has yet to see.

use std::ops::ControlFlow;

use hashbrown::HashMap;

use super::digest::RecordDigest;
use crate::log::{Batch, Depth, Event, Fate, Log};
use crate::segment::Marker;

/// What the longer of two logs holds beyond the other's end.
#[derive(Default)]
pub struct Tail {
    /// The first offset that is absent, damage aside.
    pub first_hole: Option<i64>,
    /// Whether a tombstone or a marker may have been written here and be gone again.
    pub may_hide_writes: bool,
    /// The outcome of each producer's first marker, up to where a marker may be missing.
    markers: HashMap<i64, Fate>,
}

impl Tail {
    /// Reads the batch headers from offset `from` on. `may_expire` says that a tombstone or a
    /// marker can have expired since; otherwise only superseded and aborted records can have left
    /// holes.
    pub fn read(log: &Log, from: i64, may_expire: bool) -> Self {
        let (start, end) = (from.max(log.local_start_offset()), log.log_end_offset());
        let mut tail = Self {
            may_hide_writes: start > from,
            ..Self::default()
        };
        log.scan(start..end).depth(Depth::Batches).run(|event| {
            let hole = match event {
                Event::Batch(batch) => {
                    tail.note_marker(&batch);
                    let is_thinned = i64::from(batch.header.count) < batch.header.span();
                    is_thinned.then_some(batch.header.base_offset)
                }
                Event::Gap(gap) => {
                    let is_damage = gap.damage.is_some();
                    tail.may_hide_writes |= (is_damage || gap.is_lost()) && !gap.offsets.is_empty();
                    (!is_damage).then_some(gap.offsets.start)
                }
            };
            if let Some(hole) = hole {
                tail.first_hole.get_or_insert(hole.max(start));
                tail.may_hide_writes |= may_expire;
            }
            match tail.may_hide_writes && tail.first_hole.is_some() {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        });
        tail
    }

    fn note_marker(&mut self, batch: &Batch<'_>) {
        let fate = match batch.marker().filter(|_| !self.may_hide_writes) {
            Some(Marker::Commit) => Fate::Committed,
            Some(Marker::Abort) => Fate::Aborted,
            None => return,
        };
        self.markers.entry(batch.header.producer_id).or_insert(fate);
    }

    /// The fate of a record that only the shorter log has.
    pub fn fate_of(&self, record: &RecordDigest) -> Option<Fate> {
        match (record.fate?, self.markers.get(&record.producer_id)) {
            (Fate::Open, Some(&fate)) => Some(fate),
            (Fate::Open, None) if self.may_hide_writes => Some(Fate::Unknown),
            (fate, _) => Some(fate),
        }
    }
}
