//! The rebuilding of producer state, which reads batches without checking their CRCs.

use std::collections::{BTreeMap, HashMap};

use super::frames::{Frame, Thrown};
use super::segment::{Failure, KafkaSegment};
use crate::log::checkpoint::{parse_producer_snapshot, read_parsed};
use crate::segment::{Header, Marker, V2_RECORDS_AT};
use crate::storage::Location;
use crate::util::Cursor;

/// As much of `ProducerStateManager` as can make start-up fail.
#[derive(Clone, Default)]
pub(super) struct ProducerState {
    /// The first offset of each producer's open transaction.
    open: HashMap<i64, i64>,
    /// The first offset of any transaction met. None is stable until there is a high watermark.
    pub first_unstable: Option<i64>,
    /// The offset up to which the state is known.
    end: i64,
}

/// The `.snapshot` files, as start-up removes and writes them.
pub(super) struct Snapshots(BTreeMap<i64, Snapshot>);

enum Snapshot {
    OnDisk(Location),
    Taken(HashMap<i64, i64>),
}

impl Snapshots {
    pub fn new(files: impl Iterator<Item = (i64, Location)>) -> Self {
        Self(
            files
                .map(|(offset, file)| (offset, Snapshot::OnDisk(file)))
                .collect(),
        )
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn take(&mut self, state: &ProducerState) {
        self.0
            .insert(state.end, Snapshot::Taken(state.open.clone()));
    }

    /// `removeStraySnapshots`: of those at no segment's base, only a last one past them all stays.
    pub fn remove_strays(&mut self, segments: &[KafkaSegment]) {
        let newest = self.0.keys().next_back().copied();
        let active = segments.last().map(|active| active.base_offset);
        self.0.retain(|&offset, _| {
            let is_base = segments
                .binary_search_by_key(&offset, |it| it.base_offset)
                .is_ok();
            is_base || (Some(offset) == newest && newest > active)
        });
    }

    /// `rebuildProducerState`: the newest good snapshot, and the log from there to `end`.
    pub fn rebuild(
        &mut self,
        segments: &[KafkaSegment],
        log_start: i64,
        end: i64,
    ) -> Result<ProducerState, Failure> {
        let mut state = self.load(log_start, end);
        let (first, last) = (floor(segments, state.end), floor(segments, end));
        let unread = state.end..end;
        let segments = segments.iter().enumerate().skip(first);
        for (index, segment) in
            segments.take_while(|(_, it)| it.base_offset < end && !unread.is_empty())
        {
            let stop = match index == last {
                true => segment.position_of(end)?,
                false => None,
            };
            let Some(position) = segment.position_of(unread.start.max(segment.base_offset))? else {
                continue;
            };
            if stop.is_some_and(|stop| stop < position) {
                let why = "it finds the log's end before the place from which it reads";
                return Err(segment.failure(Thrown { position, why }));
            }
            state.replay(segment, position, stop)?;
        }
        state.end = end;
        self.take(&state);
        Ok(state)
    }

    fn load(&mut self, log_start: i64, end: i64) -> ProducerState {
        while self
            .0
            .first_key_value()
            .is_some_and(|(&offset, _)| offset <= log_start)
        {
            self.0.pop_first();
        }
        while let Some(newest) = self.0.last_entry() {
            let offset = *newest.key();
            let open = (offset <= end).then(|| newest.get().open_transactions());
            if let Some(open) = open.flatten() {
                return ProducerState {
                    first_unstable: open.values().min().copied(),
                    open,
                    end: offset,
                };
            }
            newest.remove();
        }
        ProducerState {
            end: log_start,
            ..ProducerState::default()
        }
    }
}

impl Snapshot {
    /// `None` for a corrupt snapshot, which Kafka drops.
    fn open_transactions(&self) -> Option<HashMap<i64, i64>> {
        match self {
            Self::Taken(open) => Some(open.clone()),
            Self::OnDisk(file) => {
                let producers = read_parsed(file, parse_producer_snapshot)
                    .ok()??
                    .into_iter();
                Some(
                    producers
                        .filter_map(|it| Some((it.producer_id, it.txn_first_offset?)))
                        .collect(),
                )
            }
        }
    }
}

/// The index of the segment in which Kafka looks for `offset`.
pub(super) fn floor(segments: &[KafkaSegment], offset: i64) -> usize {
    let after = segments.partition_point(|segment| segment.base_offset <= offset);
    after.saturating_sub(1)
}

impl ProducerState {
    pub fn advance_to(&mut self, offset: i64) {
        self.end = offset;
    }

    pub fn replay(
        &mut self,
        segment: &KafkaSegment,
        start: usize,
        end: Option<usize>,
    ) -> Result<(), Failure> {
        let is_plain = segment.sound.is_some_and(|tally| !tally.has_transactions);
        if is_plain && start == 0 && self.open.is_empty() {
            return Ok(());
        }
        let mut frames = segment.frames(start, end)?;
        frames.try_for_each(|frame| self.apply(&frame?).map_err(|it| segment.failure(it)))
    }

    pub fn apply(&mut self, frame: &Frame<'_>) -> Result<(), Thrown> {
        if frame.magic() < 2 {
            return Ok(());
        }
        let header = frame.header()?;
        let (producer, offset) = (header.producer_id, header.base_offset);
        if producer < 0 || (header.is_control() && header.count == 0) {
            return Ok(());
        }
        if header.is_control() {
            first_marker(&header, frame.bytes())
                .ok_or(frame.throws("it cannot read a transaction marker"))?;
            self.open.remove(&producer);
        } else if header.is_transactional() {
            let first = *self.open.entry(producer).or_insert(offset);
            self.first_unstable = Some(self.first_unstable.map_or(first, |known| known.min(first)));
        } else if self.open.contains_key(&producer) {
            return Err(
                frame.throws("it meets a plain batch from a producer that is in a transaction")
            );
        }
        Ok(())
    }
}

/// Kafka reads only a control batch's first record, and looks at neither its offset nor its time.
fn first_marker(header: &Header, batch: &[u8]) -> Option<Marker> {
    let mut records = Cursor::at(batch, V2_RECORDS_AT);
    let size = records.count()?;
    let mut record = Cursor::new(records.take(size)?);
    let _attributes_and_deltas = (record.u8()?, record.varlong()?, record.varlong()?);
    let mut field = || {
        let length = record.count()?;
        record.take(length)
    };
    let (key, value) = (field()?, field()?);
    let has_version = |bytes| Cursor::new(bytes).i16() >= Some(0);
    let is_readable = !header.is_compressed()
        && (header.count > 1 || (header.count == 1 && records.is_empty()))
        && record.count() == Some(0)
        && record.is_empty()
        && has_version(key)
        && has_version(value)
        && value.len() >= 6;
    Marker::from_key(key).filter(|_| is_readable)
}
