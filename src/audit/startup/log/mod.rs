//! Kafka's `LogLoader`, played through on one partition directory without changing it.
//!
//! This is a second reader, and a deliberately credulous one: it believes each index and length
//! that Kafka believes, and stops where Kafka throws.

mod files;
mod frames;
mod producers;
mod segment;

pub(super) use files::{TxnIndexCheck, is_foreign};
pub(super) use segment::{Failure, KafkaSegment};

use super::census::Census;
use crate::segment::Header;
use crate::storage::Location;
use files::Files;
use producers::{Snapshots, floor};
use segment::Recovered;

/// What `LogManager` tells the loader.
#[derive(Clone, Copy)]
pub(super) struct Given {
    pub was_clean: bool,
    pub recovery_point: i64,
    pub log_start: i64,
    pub index_interval: usize,
    /// A `-delete` folder is opened, but not recovered.
    pub is_deleted: bool,
}

impl Given {
    /// The metadata log is recovered from its first segment on, however the node was stopped.
    pub const METADATA_LOG: Self = Self {
        was_clean: false,
        recovery_point: 0,
        log_start: 0,
        index_interval: 4096,
        is_deleted: false,
    };
}

/// A segment that start-up shortens.
pub(super) struct Cut {
    pub file: Location,
    pub base_offset: i64,
    /// The size that it is left with.
    pub size: usize,
    /// Where the batch is that causes this.
    pub cause: usize,
    /// Whether every later segment goes too.
    pub ends_log: bool,
}

/// A log as start-up leaves it.
#[derive(Default)]
pub(super) struct Loaded {
    pub segments: Vec<KafkaSegment>,
    pub cuts: Vec<Cut>,
    /// The end lay below the checkpointed log start, so every segment was deleted.
    pub is_wiped: bool,
    pub log_end: i64,
    /// The other fields then tell how far it came.
    pub failure: Option<Failure>,
}

/// `census` spares the segments that a scan has found sound a second reading.
pub(super) fn load(folder: &Location, given: Given, census: Option<&Census<'_>>) -> Loaded {
    let mut loaded = Loaded::default();
    let outcome = Files::list(folder).and_then(|files| {
        let mut loader = Loader {
            given,
            snapshots: Snapshots::new(files.snapshots()),
            end_of_splits: i64::MIN,
            log: &mut loaded,
        };
        loader.load_segments(&files, census)?;
        if !given.is_deleted {
            loader.recover_log()?;
        }
        loader.rebuild_producer_state()
    });
    loaded.failure = outcome.err();
    loaded
}

struct Loader<'a> {
    given: Given,
    snapshots: Snapshots,
    /// A batch that was split off has the highest base offset, and so ends the log.
    end_of_splits: i64,
    log: &'a mut Loaded,
}

impl Loader<'_> {
    fn load_segments(&mut self, files: &Files, census: Option<&Census<'_>>) -> Result<(), Failure> {
        for mut segment in files.segments(census) {
            if files.needs_rebuild(&segment)? {
                let earlier = &self.log.segments;
                let mut producers =
                    self.snapshots
                        .rebuild(earlier, self.given.log_start, segment.base_offset)?;
                match segment.recover(&mut producers, self.given.index_interval)? {
                    Recovered::Whole => {}
                    Recovered::Cut => self.log.cuts.extend(Cut::of(&segment, None, false)),
                    Recovered::Split { next_offset } => self.end_of_splits = next_offset,
                    Recovered::OutOfOrder(position) => {
                        return Err(Failure::Throws {
                            file: segment.file,
                            position: Some(position),
                            why: "it cannot index offsets that do not rise",
                        });
                    }
                }
                self.snapshots.take(&producers);
            }
            self.log.segments.push(segment);
        }
        Ok(())
    }

    fn recover_log(&mut self) -> Result<(), Failure> {
        if !self.given.was_clean {
            let first = floor(&self.log.segments, self.given.recovery_point);
            for index in first..self.log.segments.len() {
                if let Some(cut) = self.recover_unflushed(index)? {
                    self.log.cuts.push(cut);
                    self.log.segments.truncate(index + 1);
                    break;
                }
            }
        }
        let end = self
            .log
            .segments
            .last()
            .map(KafkaSegment::next_offset)
            .transpose()?;
        let end = end.map(|end| end.max(self.end_of_splits));
        self.log.is_wiped = end.is_some_and(|end| end < self.given.log_start);
        if self.log.is_wiped {
            self.log.segments.clear();
        }
        self.log.log_end = end.unwrap_or(i64::MIN).max(self.given.log_start);
        Ok(())
    }

    fn recover_unflushed(&mut self, index: usize) -> Result<Option<Cut>, Failure> {
        let (segments, given) = (&mut self.log.segments, self.given);
        let mut producers =
            self.snapshots
                .rebuild(segments, given.log_start, segments[index].base_offset)?;
        let segment = &mut segments[index];
        let cut = match segment.recover(&mut producers, given.index_interval)? {
            Recovered::Whole => None,
            Recovered::Cut => Cut::of(segment, None, true),
            Recovered::OutOfOrder(position) => {
                segment.empty()?;
                return Ok(Cut::of(segment, Some(position), true));
            }
            Recovered::Split { next_offset } => {
                self.end_of_splits = self.end_of_splits.max(next_offset);
                None
            }
        };
        self.snapshots.take(&producers);
        Ok(cut)
    }

    fn rebuild_producer_state(&mut self) -> Result<(), Failure> {
        let (segments, end) = (&self.log.segments[..], self.log.log_end);
        let first_base = segments.first().map_or(0, |first| first.base_offset);
        let start = self.given.log_start.max(first_base);
        self.snapshots.remove_strays(segments);
        if self.snapshots.is_empty() && self.given.was_clean {
            return Ok(());
        }
        let producers = self.snapshots.rebuild(segments, start, end)?;
        // `UnifiedLog` then looks up the position of the first unstable offset.
        let unstable = producers.first_unstable.map(|offset| offset.max(start));
        if let Some(offset) = unstable.filter(|&offset| offset < end) {
            for segment in &segments[floor(segments, offset)..] {
                if segment.position_of(offset)?.is_some() {
                    break;
                }
            }
        }
        Ok(())
    }
}

impl Cut {
    fn of(segment: &KafkaSegment, cause: Option<usize>, ends_log: bool) -> Option<Self> {
        let size = segment.cut_to?;
        Some(Self {
            file: segment.file.clone(),
            base_offset: segment.base_offset,
            size,
            cause: cause.unwrap_or(size),
            ends_log,
        })
    }
}

impl Loaded {
    /// Visits the batches that Kafka reads from `offset` on. An error is an exception there.
    pub fn read_from(
        &self,
        offset: i64,
        mut visit: impl FnMut(Header, &[u8]) -> Result<(), &'static str>,
    ) -> Result<(), Failure> {
        for segment in &self.segments[floor(&self.segments, offset)..] {
            let Some(start) = segment.position_of(offset)? else {
                continue;
            };
            for frame in segment.frames(start, None)? {
                let frame = frame?;
                let header = frame.header().map_err(|it| segment.failure(it))?;
                visit(header, frame.bytes()).map_err(|why| segment.failure(frame.throws(why)))?;
            }
        }
        Ok(())
    }
}
