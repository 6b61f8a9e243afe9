//! Walks two replicas, and finds where they differ by more than compaction explains.

use std::ops::Range;

use serde::Serialize;

use crate::audit::pair::{Absence, RecordDigest, RecordKind, Step, Tail, shared_fate, walk};
use crate::audit::scan::damaged_offsets;
use crate::audit::smallest::Smallest;
use crate::log::{Fate, Gap, Log};
use crate::util::key_table::{Full, KeyTable, Work};

const KEYS_LISTED: usize = 20;

/// How two replicas differ at an offset. Of several causes at one offset, the report gives the one
/// with the lowest number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Divergence {
    TopicId = 0,
    Unreadable = 1,
    Fork = 2,
    Altered = 3,
    MissingMarker = 4,
    MissedTombstone = 5,
    MissingRecord = 6,
}

/// How a key ends up in one replica. `Older` means that the other replica has a newer record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum KeyState {
    #[default]
    Absent,
    Value,
    Tombstone,
    OlderValue,
    OlderTombstone,
}

impl KeyState {
    pub fn is_newest(self) -> bool {
        matches!(self, Self::Value | Self::Tombstone)
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Absent => "nothing",
            Self::Value => "a value",
            Self::Tombstone => "a tombstone",
            Self::OlderValue => "an older value",
            Self::OlderTombstone => "an older tombstone",
        }
    }

    fn is_live(self) -> bool {
        matches!(self, Self::Value | Self::OlderValue)
    }

    fn superseded(self) -> Self {
        match self {
            Self::Value => Self::OlderValue,
            Self::Tombstone => Self::OlderTombstone,
            other => other,
        }
    }
}

/// A key's newest committed record in either replica.
#[derive(Default)]
struct KeyComparison {
    offset: i64,
    states: [KeyState; 2],
    /// Whether both have it, and agree on it.
    is_shared: bool,
}

#[derive(Clone, Default)]
pub struct Differences {
    /// The lowest offset at which the replicas diverge, and how.
    pub first: Option<(i64, Divergence)>,
    pub compared: u64,
    pub unmatched: u64,
    /// The keys that end up differently, each by the offset of its newest record.
    pub keys: Smallest<(i64, [KeyState; 2]), KEYS_LISTED>,
    pub gaps: [Vec<Gap>; 2],
}

/// The offsets at which the two replicas must agree, and those that compaction may have thinned.
struct ReplicaBounds {
    /// The offsets that both should have.
    overlap: Range<i64>,
    is_compacted: bool,
    /// The cleaner has had no right to the offsets from here on.
    cleanable_end: i64,
    /// The side that ends first.
    shorter: usize,
    tail: Tail,
}

impl Differences {
    /// `cleanable_end` is `None` if the topic is not compacted.
    pub fn find(logs: [&Log; 2], cleanable_end: Option<i64>, work: &Work) -> Self {
        let is_compacted = cleanable_end.is_some();
        let starts = logs.map(Log::local_start_offset);
        let ends = logs.map(Log::log_end_offset);
        let shorter = usize::from(ends[1] < ends[0]);
        let bounds = ReplicaBounds {
            overlap: starts[0].max(starts[1])..ends[shorter],
            is_compacted,
            cleanable_end: cleanable_end.unwrap_or(i64::MIN),
            shorter,
            tail: match is_compacted {
                true => Tail::read(logs[1 - shorter], ends[shorter], true),
                false => Tail::default(),
            },
        };
        let mut differences = work.in_passes(Self::default(), |table, differences| {
            differences.gaps = walk(logs, table.share(), &work.progress, |step| match step {
                Step::Both(both) => differences.both(both, &bounds, table),
                Step::Only(side, record, absence) => {
                    differences.only(side, record, absence, &bounds, table)
                }
            })?;
            table
                .states()
                .for_each(|newest| differences.judge_key(newest, &bounds));
            Ok(())
        });
        let starts = damaged_offsets(differences.gaps.iter().flatten()).map(|lost| lost.start);
        if let Some(offset) = starts.filter(|&start| start < bounds.overlap.end).min() {
            differences.diverge_at(offset, Divergence::Unreadable);
        }
        differences
    }

    fn diverge_at(&mut self, offset: i64, cause: Divergence) {
        let is_earlier = |(first, other)| (offset, cause as u8) < (first, other as u8);
        if self.first.is_none_or(is_earlier) {
            self.first = Some((offset, cause));
        }
    }

    fn both(
        &mut self,
        both @ [a, b]: [&RecordDigest; 2],
        bounds: &ReplicaBounds,
        table: &mut KeyTable<KeyComparison>,
    ) -> Result<(), Full> {
        if a.forks_from(b) {
            self.diverge_at(a.offset, Divergence::Fork);
        }
        if a.content != b.content {
            self.diverge_at(a.offset, Divergence::Altered);
            bounds.update_key(a, a.fate, &[0], table)?;
            return bounds.update_key(b, b.fate, &[1], table);
        }
        self.compared += u64::from(a.kind != RecordKind::Control);
        let fate = shared_fate([both[bounds.shorter], both[1 - bounds.shorter]]);
        bounds.update_key(a, fate, &[0, 1], table)
    }

    fn only(
        &mut self,
        side: usize,
        record: &RecordDigest,
        absence: Absence,
        bounds: &ReplicaBounds,
        table: &mut KeyTable<KeyComparison>,
    ) -> Result<(), Full> {
        let fate = match side == bounds.shorter {
            true => bounds.tail.fate_of(record),
            false => record.fate,
        };
        if absence.is_unreadable {
            return bounds.update_key(record, fate, &[0, 1], table);
        }
        if bounds.overlap.contains(&record.offset) {
            // The longer replica may have had an ABORT marker for it, which has expired since.
            let may_be_aborted = side == bounds.shorter && bounds.tail.may_hide_writes;
            match fate {
                _ if absence.is_overwritten => self.diverge_at(record.offset, Divergence::Fork),
                _ if absence.strands_records => {
                    self.diverge_at(record.offset, Divergence::MissingMarker)
                }
                // A pass drops aborted records up to its last segment's end, past the checkpoint.
                Some(Fate::Aborted) if bounds.is_compacted => {}
                _ if record.offset >= bounds.cleanable_end => {
                    self.diverge_at(record.offset, Divergence::MissingRecord)
                }
                Some(Fate::Open | Fate::Unknown) if !may_be_aborted => {
                    self.diverge_at(record.offset, Divergence::MissingRecord)
                }
                _ => {}
            }
            self.unmatched += u64::from(record.kind != RecordKind::Control);
        }
        bounds.update_key(record, fate, &[side], table)
    }

    /// Reports a key whose newest record the replicas do not share, if either is left with a value.
    fn judge_key(&mut self, newest: &KeyComparison, bounds: &ReplicaBounds) {
        let (offset, states) = (newest.offset, newest.states);
        let has_value = states.into_iter().any(KeyState::is_live);
        if newest.is_shared || !bounds.overlap.contains(&offset) || !has_value {
            return;
        }
        // Two keys share an offset if the replicas have different records there. A's state orders them.
        self.keys.add((offset, states), |&(offset, [a, _])| {
            (offset, a != KeyState::Absent, !a.is_newest())
        });
        let side = usize::from(!states[0].is_newest());
        match (states[side], states[1 - side]) {
            (_, other) if other.is_newest() => {}
            (_, KeyState::Absent) if side == bounds.shorter && bounds.tail.may_hide_writes => {}
            (KeyState::Tombstone, _) => self.diverge_at(offset, Divergence::MissedTombstone),
            _ => self.diverge_at(offset, Divergence::MissingRecord),
        }
    }
}

impl ReplicaBounds {
    /// Makes `record` its key's newest in the replicas whose indexes are `sides`.
    fn update_key(
        &self,
        record: &RecordDigest,
        fate: Option<Fate>,
        sides: &[usize],
        table: &mut KeyTable<KeyComparison>,
    ) -> Result<(), Full> {
        let counts = self.is_compacted
            && matches!(fate, None | Some(Fate::Committed))
            && table.share().covers(record.key);
        let Some(key) = record.key.filter(|_| counts) else {
            return Ok(());
        };
        let newest = table.state(key)?;
        if newest.offset != record.offset {
            newest.states = newest.states.map(KeyState::superseded);
        }
        (newest.offset, newest.is_shared) = (record.offset, sides.len() == 2);
        for &side in sides {
            newest.states[side] = match record.kind {
                RecordKind::Tombstone => KeyState::Tombstone,
                _ => KeyState::Value,
            };
        }
        Ok(())
    }
}
