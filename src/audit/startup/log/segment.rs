//! Kafka's `LogSegment`: a reader that believes its index, and the recovery that rewrites it.

use std::cell::OnceCell;
use std::io;
use std::time::SystemTime;

use super::frames::{Frame, Thrown, frames};
use super::producers::ProducerState;
use crate::audit::startup::census::Tally;
use crate::index::{IndexEntry, OffsetEntry, TimeEntry};
use crate::storage::{Bytes, Location};

/// The entries at an index's end that Kafka searches first.
const WARM_ENTRIES: usize = 8192 / OffsetEntry::SIZE;

/// Why the loading of a log goes no further.
pub(in crate::audit::startup) enum Failure {
    /// Kafka throws over this place in this file.
    Throws {
        file: Location,
        position: Option<usize>,
        why: &'static str,
    },
    /// We cannot read a file that the broker may well be able to.
    Unreadable(Location, io::Error),
}

pub(super) fn read(file: &Location) -> Result<Bytes, Failure> {
    file.bytes()
        .map_err(|error| Failure::Unreadable(file.clone(), error))
}

pub(in crate::audit::startup) struct KafkaSegment {
    pub base_offset: i64,
    pub file: Location,
    /// Kafka creates the file if it is absent.
    pub(super) exists: bool,
    pub(super) index_file: Option<Location>,
    pub time_index_file: Option<Location>,
    /// What the scan found, where that was nothing but intact batches in order.
    pub(super) sound: Option<Tally>,
    /// The size to which recovery has cut the file.
    pub cut_to: Option<usize>,
    pub(super) rebuilt: Option<Rebuilt>,
    pub(super) bytes: OnceCell<Bytes>,
}

/// The indexes that recovery writes.
pub(super) struct Rebuilt {
    index: Vec<u8>,
    last_offset: Option<i64>,
    last_time: Option<TimeEntry>,
    newest: TimeEntry,
}

/// How the recovery of one segment ended.
pub(super) enum Recovered {
    Whole,
    /// It was cut at its first bad batch.
    Cut,
    /// `InvalidOffsetException`: an index entry for the batch at this position would not rise.
    OutOfOrder(usize),
    /// The last batch lay over 2³¹ offsets from the base, and now has a segment of its own.
    Split {
        next_offset: i64,
    },
}

impl KafkaSegment {
    pub(in crate::audit::startup) fn log(&self) -> Result<&[u8], Failure> {
        if self.exists && self.bytes.get().is_none() {
            _ = self.bytes.set(read(&self.file)?);
        }
        let bytes = self.bytes.get().map_or(&[][..], |bytes| bytes);
        Ok(&bytes[..self.cut_to.unwrap_or(bytes.len())])
    }

    pub fn size(&self) -> u64 {
        let on_disk = || self.file.stat().map_or(0, |stat| stat.size);
        self.cut_to.map_or_else(on_disk, |size| size as u64)
    }

    pub(super) fn failure(&self, thrown: Thrown) -> Failure {
        Failure::Throws {
            file: self.file.clone(),
            position: Some(thrown.position),
            why: thrown.why,
        }
    }

    /// The batches from `start` to the end of the file, or to `end`.
    pub(super) fn frames(
        &self,
        start: usize,
        end: Option<usize>,
    ) -> Result<impl Iterator<Item = Result<Frame<'_>, Failure>>, Failure> {
        let log = self.log()?;
        let frames = frames(log, start, end.unwrap_or(log.len()));
        Ok(frames.map(|frame| frame.map_err(|thrown| self.failure(thrown))))
    }

    /// Unlike our own reader, Kafka takes every slot of the file for an entry, padding included.
    fn with_index<T>(&self, look: impl FnOnce(Slots<'_>) -> T) -> Result<T, Failure> {
        let on_disk;
        let bytes = match (&self.rebuilt, &self.index_file) {
            (Some(rebuilt), _) => &rebuilt.index[..],
            (None, Some(file)) => {
                on_disk = read(file)?;
                &on_disk
            }
            (None, None) => &[],
        };
        Ok(look(Slots(bytes.as_chunks().0, self.base_offset)))
    }

    /// `translateOffset`: the position of the batch that holds `offset`, or of the first after it.
    pub(super) fn position_of(&self, offset: i64) -> Result<Option<usize>, Failure> {
        let entry = self.with_index(|slots| slots.lookup(offset))?;
        // A negative position counts as 0.
        let start = entry.map_or(0, |entry| (entry.position as i32).max(0) as usize);
        let fail = |thrown| self.failure(thrown);
        let holding = |frame: Option<Frame<'_>>| match frame {
            Some(frame) if frame.header().map_err(fail)?.last_offset >= offset => {
                Ok(Some(frame.position))
            }
            _ => Ok(None),
        };
        let mut previous = None;
        for frame in self.frames(start, None)? {
            let frame = frame?;
            match frame.base_offset().map_err(fail)? {
                base if base == offset => return Ok(Some(frame.position)),
                base if base > offset => return Ok(holding(previous)?.or(Some(frame.position))),
                _ => previous = Some(frame),
            }
        }
        holding(previous)
    }

    /// `readNextOffset`: it hops on from the last index entry. With no whole batch there, it answers
    /// with the base offset.
    pub(super) fn next_offset(&self) -> Result<i64, Failure> {
        if let (Some(tally), Some(_), None) = (&self.sound, &self.rebuilt, self.cut_to) {
            return Ok(tally.next_offset);
        }
        let last_entry = self.with_index(|slots| slots.get(slots.0.len().checked_sub(1)?))?;
        let target = last_entry.map_or(self.base_offset, |entry| entry.offset);
        let Some(position) = self.position_of(target)? else {
            return Ok(self.base_offset);
        };
        let mut frames = self.frames(position, None)?;
        match frames.try_fold(None, |_, frame| frame.map(Some))? {
            Some(last) => Ok(last.header().map_err(|it| self.failure(it))?.next_offset()),
            None => Ok(self.base_offset),
        }
    }

    /// `largestTimestamp`, by which retention goes: the time index's last slot, or else the file's time.
    pub fn largest_timestamp(&self) -> Result<Option<i64>, Failure> {
        let indexed = match (&self.rebuilt, &self.time_index_file) {
            (Some(rebuilt), _) => Some(rebuilt.newest.timestamp),
            (None, Some(file)) => {
                let bytes = read(file)?;
                let last = bytes.as_chunks::<{ TimeEntry::SIZE }>().0.last();
                last.map(|slot| TimeEntry::read(slot, 0).timestamp)
            }
            (None, None) => None,
        };
        let modified = || {
            let time = self
                .file
                .stat()
                .ok()?
                .modified
                .filter(|_| self.cut_to.is_none())?;
            let since_1970 = time.duration_since(SystemTime::UNIX_EPOCH).ok()?;
            i64::try_from(since_1970.as_millis()).ok()
        };
        Ok(indexed.filter(|&time| time >= 0).or_else(modified))
    }

    /// `recover`: checks each batch, writes the indexes anew, and cuts the file at the first bad one.
    pub(super) fn recover(
        &mut self,
        producers: &mut ProducerState,
        index_interval: usize,
    ) -> Result<Recovered, Failure> {
        let mut rebuilt = Rebuilt::new(self.base_offset);
        if let Some(tally) = self
            .sound
            .filter(|tally| self.can_index(tally.next_offset - 1))
        {
            // The scan has checked every CRC, so a healthy log is not read twice.
            producers.replay(self, 0, None)?;
            producers.advance_to(tally.next_offset);
            rebuilt.newest.timestamp = tally.max_timestamp;
            self.rebuilt = Some(rebuilt);
            return Ok(Recovered::Whole);
        }
        let (mut valid, mut last_indexed, mut stop) = (0, 0, None);
        for frame in self.frames(0, None)?.map_while(Result::ok) {
            let Some(header) = frame.valid_header() else {
                break;
            };
            if !self.can_index(header.last_offset) {
                stop = Some(None);
                break;
            }
            rebuilt.see(header.max_timestamp, header.last_offset);
            if valid - last_indexed > index_interval {
                if !rebuilt.append(self.base_offset, header.last_offset, valid) {
                    stop = Some(Some(Recovered::OutOfOrder(valid)));
                    break;
                }
                last_indexed = valid;
            }
            valid += frame.size;
            producers.apply(&frame).map_err(|it| self.failure(it))?;
            producers.advance_to(header.next_offset());
        }
        if stop.is_none() && !rebuilt.append_time() {
            stop = Some(Some(Recovered::OutOfOrder(valid)));
        }
        self.rebuilt = Some(rebuilt);
        match stop {
            Some(Some(recovered)) => Ok(recovered),
            Some(None) => self.split(valid),
            None if valid == self.log()?.len() => Ok(Recovered::Whole),
            None => {
                self.cut_to = Some(valid);
                Ok(Recovered::Cut)
            }
        }
    }

    /// `splitOverflowedSegment`, which insists that the last batch is one of those out of range.
    fn split(&self, position: usize) -> Result<Recovered, Failure> {
        let next_offset = self.next_offset()?;
        if next_offset > self.base_offset && !self.can_index(next_offset - 1) {
            return Ok(Recovered::Split { next_offset });
        }
        let why = "it meets an offset that cannot belong to its segment";
        Err(self.failure(Thrown { position, why }))
    }

    /// `truncateTo` the base offset.
    pub(super) fn empty(&mut self) -> Result<(), Failure> {
        self.cut_to = self.position_of(self.base_offset)?;
        self.rebuilt = Some(Rebuilt::new(self.base_offset));
        Ok(())
    }

    fn can_index(&self, offset: i64) -> bool {
        (0..=i64::from(i32::MAX)).contains(&offset.saturating_sub(self.base_offset))
    }
}

impl Rebuilt {
    fn new(base_offset: i64) -> Self {
        Self {
            index: Vec::new(),
            last_offset: None,
            last_time: None,
            newest: TimeEntry {
                timestamp: -1,
                offset: base_offset,
            },
        }
    }

    fn see(&mut self, timestamp: i64, offset: i64) {
        if timestamp > self.newest.timestamp {
            self.newest = TimeEntry { timestamp, offset };
        }
    }

    /// Whether both indexes took their entry.
    fn append(&mut self, base_offset: i64, offset: i64, position: usize) -> bool {
        if self.last_offset.replace(offset) >= Some(offset) {
            return false;
        }
        OffsetEntry { offset, position }.write(base_offset, &mut self.index);
        self.append_time()
    }

    fn append_time(&mut self) -> bool {
        let previous = self.last_time.replace(self.newest);
        previous.is_none_or(|previous| previous.offset <= self.newest.offset)
    }
}

/// An offset index and its base offset.
struct Slots<'a>(&'a [[u8; OffsetEntry::SIZE]], i64);

impl Slots<'_> {
    fn get(&self, slot: usize) -> Option<OffsetEntry> {
        Some(OffsetEntry::read(self.0.get(slot)?, self.1))
    }

    /// Kafka's own search, probe for probe: in a damaged index another would land elsewhere.
    fn lookup(&self, target: i64) -> Option<OffsetEntry> {
        let last = self.0.len().checked_sub(1)?;
        let first_warm = last.saturating_sub(WARM_ENTRIES);
        let (mut low, mut high) = match self.get(first_warm)?.offset < target {
            true => (first_warm, last),
            false if self.get(0)?.offset > target => return None,
            false => (0, first_warm),
        };
        while low < high {
            let middle = (low + high).div_ceil(2);
            match self.get(middle)? {
                entry if entry.offset > target => high = middle - 1,
                entry if entry.offset < target => low = middle,
                entry => return Some(entry),
            }
        }
        self.get(low)
    }
}
