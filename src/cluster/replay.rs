//! Builds the metadata image from a snapshot and the log after it.

use std::ops::{ControlFlow, Range};
use std::path::{Path, PathBuf};

use super::image::Image;
use super::skipped::SkippedRecords;
use super::snapshot::{Snapshot, dated_snapshots, decoder};
use super::topics::OffsetAndTimestamp;
use crate::diagnostic::{Code, Diagnostic, Diagnostics, Shortfall};
use crate::log::{Event, Log, describe_offsets};
use crate::payload::internal::{self, Message};
use crate::segment::Record;

/// The last record to replay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Until {
    End,
    Offset(i64),
    Time(i64),
}

impl Until {
    pub fn includes(self, at: OffsetAndTimestamp) -> bool {
        match self {
            Self::End => true,
            Self::Offset(offset) => at.offset <= offset,
            Self::Time(time) => at.timestamp <= time,
        }
    }
}

/// Hears of all that a replay of the whole log meets.
pub(super) trait Listener {
    /// A record that takes effect, with the image as it was before.
    fn record(&mut self, before: &Image, message: &Message, at: OffsetAndTimestamp);
    /// A record of the quorum's own, with the epoch of its batch.
    fn control(&mut self, message: &Message, epoch: i32, at: OffsetAndTimestamp);
    fn loss(&mut self, offsets: Range<i64>);
}

/// The result of a replay: the image, and what it was built from.
#[derive(Default)]
pub struct Metadata {
    pub image: Image,
    /// The snapshot that the image was built on.
    pub snapshot: Option<PathBuf>,
    /// The last record that the image includes.
    pub last: Option<OffsetAndTimestamp>,
    /// The offset from which creations, changes and deletions of topics are known.
    pub history_from: i64,
    /// What was wrong with the log and its snapshots.
    pub diagnostics: Diagnostics,
    /// The offset and kind of the first record that Kafka cannot replay, as its subject does not exist.
    pub orphan: Option<(i64, &'static str)>,
}

impl Metadata {
    /// Replays just the records that `feed` gives.
    pub fn of_records<T>(
        feed: impl FnOnce(&mut dyn FnMut(&Record, Option<OffsetAndTimestamp>)) -> T,
    ) -> (Self, T) {
        let mut replay = Replay::default();
        let fed = feed(&mut |record, at| {
            replay.metadata.last = at;
            replay.record(record, at);
        });
        (replay.metadata, fed)
    }

    /// Replays from the newest intact snapshot that is not past `until`.
    pub fn load(log: &Log, until: Until) -> Self {
        let diagnostics = Diagnostics::default();
        let newest_first = dated_snapshots(log).into_iter().rev();
        let mut usable = newest_first.filter(|(_, last)| until.includes(*last));
        let start =
            usable.find_map(|(snapshot, last)| Replay::of_snapshot(&snapshot, last, &diagnostics));
        let mut replay = start.unwrap_or_default();
        replay.metadata.diagnostics = diagnostics;
        replay.run(log, until)
    }

    /// Like [`Self::load`], and also replays the log before that snapshot, which alone records
    /// deleted topics and earlier settings.
    pub fn load_with_history(log: &Log, until: Until) -> Self {
        let mut metadata = Self::load(log, until);
        let (start, end) = (log.local_start_offset(), metadata.history_from);
        let snapshots = dated_snapshots(log);
        let mut older = snapshots
            .iter()
            .filter(|(snapshot, _)| (start..end).contains(&snapshot.id.end_offset));
        let replay = match start {
            0 if end > 0 => Some(Replay::default()),
            _ => older.find_map(|(snapshot, last)| {
                Replay::of_snapshot(snapshot, *last, &Diagnostics::default())
            }),
        };
        if let Some(earlier) = replay.map(|replay| replay.run(log, Until::Offset(end - 1))) {
            metadata.history_from = earlier.history_from;
            metadata.image.inherit_history(earlier.image);
            metadata.diagnostics.extend(earlier.diagnostics.all());
        }
        metadata
    }

    /// The last record of the oldest state that can still be rebuilt, if the log's start is gone.
    pub fn earliest(log: &Log) -> Option<OffsetAndTimestamp> {
        let oldest = dated_snapshots(log)
            .into_iter()
            .next()
            .map(|(_, last)| last);
        oldest.filter(|_| log.local_start_offset() > 0)
    }
}

/// Tells `listener` of every record that is still in the log, and returns what was wrong with the log.
/// Where earlier records are gone, the image has gaps until the next snapshot.
pub(super) fn replay_all(log: &Log, until: Until, listener: &mut dyn Listener) -> Diagnostics {
    let (mut snapshots, local_start) = (dated_snapshots(log), log.local_start_offset());
    snapshots.retain(|(snapshot, _)| snapshot.id.end_offset >= local_start);
    // With no snapshot in their place, the records below the log's start are a loss.
    let mut start = if snapshots.is_empty() { 0 } else { local_start };
    let mut replay = Replay {
        listener: Some(listener),
        ..Replay::default()
    };
    replay.metadata.image.has_gaps = start > 0;
    for (snapshot, last) in snapshots.iter().filter(|(_, last)| until.includes(*last)) {
        replay.advance(log, start..snapshot.id.end_offset, until);
        start = snapshot.id.end_offset;
        if replay.metadata.image.has_gaps
            && let Some(whole) = Replay::of_snapshot(snapshot, *last, &replay.metadata.diagnostics)
        {
            replay.metadata.image = whole.metadata.image;
        }
    }
    replay.metadata.history_from = start;
    replay.run(log, until).diagnostics
}

#[derive(Default)]
struct Replay<'a> {
    metadata: Metadata,
    listener: Option<&'a mut dyn Listener>,
    skipped: SkippedRecords,
    /// The records of a metadata transaction, which count only once it ends.
    transaction: Option<Vec<(Vec<u8>, Option<OffsetAndTimestamp>)>>,
}

impl Replay<'_> {
    fn of_snapshot(
        snapshot: &Snapshot,
        last: OffsetAndTimestamp,
        diagnostics: &Diagnostics,
    ) -> Option<Self> {
        let mut replay = Self::default();
        if let Err(why) = snapshot.read(&mut decoder(), |record| replay.record(record, None)) {
            let message = format!("{why:#}; skipped this snapshot");
            let error = Diagnostic::error(Code::BadMetadataSnapshot, &snapshot.path, message);
            diagnostics.report(error.unread());
            return None;
        }
        replay.metadata.snapshot = Some(snapshot.path.to_path_buf());
        replay.metadata.last = Some(last);
        replay.metadata.history_from = snapshot.id.end_offset;
        Some(replay)
    }

    fn run(mut self, log: &Log, until: Until) -> Metadata {
        let start = self.metadata.history_from;
        let end = match until {
            Until::Offset(offset) => offset.saturating_add(1),
            Until::End | Until::Time(_) => i64::MAX,
        };
        self.advance(log, start..end, until);
        let (diagnostics, no_path) = (&self.metadata.diagnostics, Path::new(""));
        if self.transaction.is_some_and(|records| !records.is_empty()) {
            let message = "left out a metadata transaction that had not ended";
            let code = Code::UnfinishedMetadataTransaction;
            diagnostics.report(Diagnostic::warning(code, no_path, message));
        }
        self.skipped
            .report(no_path, "the metadata log", diagnostics);
        self.metadata
    }

    fn advance(&mut self, log: &Log, offsets: Range<i64>, until: Until) {
        let uncovered = offsets.start..log.local_start_offset().min(offsets.end);
        if !uncovered.is_empty() {
            let absent = describe_offsets(&uncovered);
            let message = format!("no segment or snapshot holds {absent}");
            let mut loss = Diagnostic::error(Code::MissingMetadataSnapshot, log.folder(), message);
            loss.shortfall = Some(log.shortfall(Shortfall::Lost));
            self.lose(loss.offsets(uncovered));
        }
        log.scan(offsets).run(|event| {
            match event {
                Event::Gap(gap) => gap.problem().into_iter().for_each(|loss| self.lose(loss)),
                Event::Batch(batch) => {
                    for record in batch.records.iter() {
                        let at = OffsetAndTimestamp {
                            offset: record.offset,
                            timestamp: record.timestamp,
                        };
                        if !until.includes(at) {
                            return ControlFlow::Break(());
                        }
                        self.metadata.last = Some(at);
                        match batch.header.is_control() {
                            true => _ = self.control(&record, batch.header.leader_epoch, at),
                            false => self.record(&record, Some(at)),
                        }
                    }
                }
            }
            ControlFlow::Continue(())
        });
    }

    fn control(&mut self, record: &Record, epoch: i32, at: OffsetAndTimestamp) -> Option<()> {
        let listener = self.listener.as_mut()?;
        let (id, _) = internal::control_type(record.key?).ok()?;
        listener.control(&internal::control(id, record.value?).ok()?, epoch, at);
        Some(())
    }

    fn record(&mut self, record: &Record, at: Option<OffsetAndTimestamp>) {
        let bytes = record.value.unwrap_or_default();
        let message = match internal::metadata(bytes) {
            Ok(message) => message,
            Err(error) => return self.skipped.add(record.offset, error),
        };
        match (message.kind, &mut self.transaction) {
            ("BEGIN_TRANSACTION_RECORD", _) => self.transaction = Some(Vec::new()),
            ("ABORT_TRANSACTION_RECORD", _) => self.transaction = None,
            ("END_TRANSACTION_RECORD", _) => self.commit(),
            (_, Some(records)) => records.push((bytes.to_vec(), at)),
            (_, None) => self.apply(&message, at),
        }
    }

    fn commit(&mut self) {
        for (bytes, at) in self.transaction.take().unwrap_or_default() {
            if let Ok(message) = internal::metadata(&bytes) {
                self.apply(&message, at);
            }
        }
    }

    fn apply(&mut self, message: &Message, at: Option<OffsetAndTimestamp>) {
        let image = &mut self.metadata.image;
        if let (Some(listener), Some(at)) = (&mut self.listener, at) {
            listener.record(image, message, at);
        }
        // A listener makes use of a record even if the gaps have taken its subject.
        let is_used = self.listener.is_some() && image.has_gaps;
        if image.apply(message, at).is_none() && !is_used {
            let why = format_args!("a {} for something that does not exist", message.kind);
            let offset = at.map_or(-1, |at| at.offset);
            self.skipped.add(offset, why);
            // Kafka keeps the settings of a topic that it does not know.
            if message.kind != "CONFIG_RECORD" {
                self.metadata.orphan.get_or_insert((offset, message.kind));
            }
        }
    }

    fn lose(&mut self, loss: Diagnostic) {
        let offsets = loss.first_offset.zip(loss.last_offset);
        self.metadata.diagnostics.report(loss);
        self.metadata.image.has_gaps = true;
        // An open transaction's end may be among the lost records. Unless it is committed now, no
        // later record would ever be applied.
        self.commit();
        if let (Some(listener), Some((first, last))) = (&mut self.listener, offsets) {
            listener.loss(first..last.saturating_add(1));
        }
    }
}
