//! Walks two replicas, and finds where they differ by more than compaction explains.

use std::ops::Range;

use serde::Serialize;

use crate::audit::compaction::cases::Least;
use crate::audit::compaction::pair::{Absence, Entry, Kind, Step, Tail, shared_fate, walk};
use crate::log::{Damage, Fate, Log};
use crate::util::key_table::{Full, KeyTable, Work};

const KEYS_LISTED: usize = 20;

/// Where several apply at one offset, the first is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    TopicId,
    Unreadable,
    Fork,
    Altered,
    MissingMarker,
    MissedTombstone,
    MissingRecord,
}

/// How a key ends up in one replica.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    #[default]
    Absent,
    Value,
    Tombstone,
    OlderValue,
    OlderTombstone,
}

impl State {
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

    fn aged(self) -> Self {
        match self {
            Self::Value => Self::OlderValue,
            Self::Tombstone => Self::OlderTombstone,
            other => other,
        }
    }
}

/// A key's newest committed record in either replica.
#[derive(Default)]
struct Newest {
    offset: i64,
    states: [State; 2],
    /// Whether both have it, and agree on it.
    is_shared: bool,
}

#[derive(Clone, Default)]
pub struct Tally {
    pub first: Option<(i64, Cause)>,
    pub compared: u64,
    pub unmatched: u64,
    pub keys: Least<(i64, [State; 2]), KEYS_LISTED>,
    pub damage: [Vec<Damage>; 2],
}

struct Frame {
    /// The offsets that both should have.
    overlap: Range<i64>,
    is_compacted: bool,
    /// The cleaner has had no right to the offsets from here on.
    cleanable_end: i64,
    /// The side that ends first.
    shorter: usize,
    tail: Tail,
}

impl Tally {
    /// `cleanable_end` is `None` if the topic is not compacted.
    pub fn take(logs: [&Log; 2], cleanable_end: Option<i64>, work: &Work) -> Self {
        let is_compacted = cleanable_end.is_some();
        let ends = logs.map(Log::log_end_offset);
        let shorter = usize::from(ends[1] < ends[0]);
        let frame = Frame {
            overlap: logs[0]
                .local_start_offset()
                .max(logs[1].local_start_offset())..ends[shorter],
            is_compacted,
            cleanable_end: cleanable_end.unwrap_or(i64::MIN),
            shorter,
            tail: match is_compacted {
                true => Tail::read(logs[1 - shorter], ends[shorter], true),
                false => Tail::default(),
            },
        };
        let mut tally = work.in_passes(Self::default(), |table, tally| {
            tally.damage = walk(logs, table.share(), &work.progress, |step| match step {
                Step::Both(both) => tally.both(both, &frame, table),
                Step::Only(side, entry, absence) => tally.only(side, entry, absence, &frame, table),
            })?;
            table
                .states()
                .for_each(|newest| tally.close(newest, &frame));
            Ok(())
        });
        let lost = tally
            .damage
            .iter()
            .flatten()
            .filter(|damage| !damage.lost.is_empty() && damage.lost.start < frame.overlap.end);
        if let Some(offset) = lost.map(|damage| damage.lost.start).min() {
            tally.differ(offset, Cause::Unreadable);
        }
        tally
    }

    fn differ(&mut self, offset: i64, cause: Cause) {
        self.first = Some(
            self.first
                .map_or((offset, cause), |first| first.min((offset, cause))),
        );
    }

    fn both(
        &mut self,
        both @ [a, b]: [&Entry; 2],
        frame: &Frame,
        table: &mut KeyTable<Newest>,
    ) -> Result<(), Full> {
        if a.forks_from(b) {
            self.differ(a.offset, Cause::Fork);
        }
        if a.content != b.content {
            self.differ(a.offset, Cause::Altered);
            frame.note(a, a.fate, &[0], table)?;
            return frame.note(b, b.fate, &[1], table);
        }
        self.compared += u64::from(a.kind != Kind::Control);
        let fate = shared_fate([both[frame.shorter], both[1 - frame.shorter]]);
        frame.note(a, fate, &[0, 1], table)
    }

    fn only(
        &mut self,
        side: usize,
        entry: &Entry,
        absence: Absence,
        frame: &Frame,
        table: &mut KeyTable<Newest>,
    ) -> Result<(), Full> {
        let fate = if side == frame.shorter {
            frame.tail.fate_of(entry)
        } else {
            entry.fate
        };
        if absence.is_unreadable {
            return frame.note(entry, fate, &[0, 1], table);
        }
        if frame.overlap.contains(&entry.offset) {
            // The marker that would settle it may have come and gone beyond the shorter one's end.
            let may_be_aborted = side == frame.shorter && frame.tail.is_blind;
            match fate {
                _ if absence.is_overwritten => self.differ(entry.offset, Cause::Fork),
                _ if absence.strands_records => self.differ(entry.offset, Cause::MissingMarker),
                // A pass removes these from the whole of its last segment.
                Some(Fate::Aborted) if frame.is_compacted => {}
                _ if entry.offset >= frame.cleanable_end => {
                    self.differ(entry.offset, Cause::MissingRecord)
                }
                Some(Fate::Open | Fate::Unknown) if !may_be_aborted => {
                    self.differ(entry.offset, Cause::MissingRecord)
                }
                _ => {}
            }
            self.unmatched += u64::from(entry.kind != Kind::Control);
        }
        frame.note(entry, fate, &[side], table)
    }

    fn close(&mut self, newest: &Newest, frame: &Frame) {
        let Newest {
            offset,
            states,
            is_shared,
        } = *newest;
        if is_shared
            || !frame.overlap.contains(&offset)
            || !states.iter().any(|state| state.is_live())
        {
            return;
        }
        self.keys.add((offset, states));
        let [holder, other] = if states[0].is_newest() {
            [0, 1]
        } else {
            [1, 0]
        };
        if states[other].is_newest() {
            return;
        }
        match (states[holder], states[other]) {
            (_, State::Absent) if holder == frame.shorter && frame.tail.is_blind => {}
            (State::Tombstone, _) => self.differ(offset, Cause::MissedTombstone),
            _ => self.differ(offset, Cause::MissingRecord),
        }
    }
}

impl Frame {
    /// Notes a record that `sides` have.
    fn note(
        &self,
        entry: &Entry,
        fate: Option<Fate>,
        sides: &[usize],
        table: &mut KeyTable<Newest>,
    ) -> Result<(), Full> {
        let counts = self.is_compacted
            && matches!(fate, None | Some(Fate::Committed))
            && table.share().covers(entry.key);
        let Some(key) = entry.key.filter(|_| counts) else {
            return Ok(());
        };
        let newest = table.state(key)?;
        if newest.offset != entry.offset {
            newest.states = newest.states.map(State::aged);
        }
        (newest.offset, newest.is_shared) = (entry.offset, sides.len() == 2);
        for &side in sides {
            newest.states[side] = if entry.kind == Kind::Tombstone {
                State::Tombstone
            } else {
                State::Value
            };
        }
        Ok(())
    }
}
