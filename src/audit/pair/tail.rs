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
        let (mut tail, mut next) = (Self::default(), from.max(log.local_start_offset()));
        tail.may_hide_writes = next > from;
        log.scan(next..i64::MAX).depth(Depth::Batches).run(|event| {
            let (offsets, is_whole) = match &event {
                Event::Batch(Batch { header, .. }) => (
                    header.base_offset..header.next_offset(),
                    i64::from(header.count) >= header.span(),
                ),
                Event::Damage(damage) => (damage.lost.clone(), true),
            };
            if offsets.start > next || !is_whole {
                tail.first_hole.get_or_insert(next);
                tail.may_hide_writes |= may_expire;
            }
            next = next.max(offsets.end);
            match event {
                Event::Batch(batch) => tail.note_marker(&batch),
                Event::Damage(damage) => tail.may_hide_writes |= !damage.lost.is_empty(),
            }
            match tail.may_hide_writes && tail.first_hole.is_some() {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        });
        if next < log.log_end_offset() && tail.first_hole.is_none() {
            tail.first_hole = Some(next);
            tail.may_hide_writes |= may_expire;
        }
        tail
    }

    fn note_marker(&mut self, batch: &Batch<'_>) {
        if batch.header.is_control() && !self.may_hide_writes {
            let fate = match batch
                .records
                .iter()
                .find_map(|record| Marker::from_key(record.key?))
            {
                Some(Marker::Commit) => Fate::Committed,
                Some(Marker::Abort) => Fate::Aborted,
                None => return,
            };
            self.markers.entry(batch.header.producer_id).or_insert(fate);
        }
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
