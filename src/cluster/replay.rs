//! Builds the metadata image from a snapshot and the log after it.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use super::image::Image;
use super::skipped::SkippedRecords;
use super::snapshot::Snapshot;
use super::topics::OffsetAndTimestamp;
use crate::diagnostic::{Code, Diagnostic, Diagnostics, Shortfall};
use crate::log::{Event, Log, ReadOptions, describe_offsets};
use crate::payload::internal::{self, Message};
use crate::segment::{BatchDecoder, Record};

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
        let newest_first = snapshots(log).into_iter().rev();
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
        let snapshots = snapshots(log);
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
        let oldest = snapshots(log).into_iter().next().map(|(_, last)| last);
        oldest.filter(|_| log.local_start_offset() > 0)
    }
}

/// The snapshots beside `log`, oldest first, each with the last record that it covers.
fn snapshots(log: &Log) -> Vec<(Snapshot, OffsetAndTimestamp)> {
    let mut decoder = decoder();
    // The snapshot at offset 0 is from `kafka-storage.sh format`, and the log repeats its records.
    let mut snapshots = Snapshot::list(log);
    snapshots.retain(|snapshot| snapshot.id.end_offset > 0);
    let dated = snapshots.into_iter().map(|snapshot| {
        let timestamp = snapshot.timestamp(&mut decoder).unwrap_or(-1);
        let offset = snapshot.id.end_offset - 1;
        (snapshot, OffsetAndTimestamp { offset, timestamp })
    });
    dated.collect()
}

fn decoder() -> BatchDecoder {
    BatchDecoder::new(ReadOptions::DEFAULT_MAX_BATCH_BYTES)
}

#[derive(Default)]
struct Replay {
    metadata: Metadata,
    skipped: SkippedRecords,
    /// The records of a metadata transaction, which count only once it ends.
    transaction: Option<Vec<(Vec<u8>, Option<OffsetAndTimestamp>)>>,
}

impl Replay {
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
        let uncovered = start..log.local_start_offset().min(end);
        if !uncovered.is_empty() {
            let offsets = describe_offsets(&uncovered);
            let message = format!("no segment or snapshot holds {offsets}");
            let mut loss = Diagnostic::error(Code::MissingMetadataSnapshot, log.folder(), message);
            loss.shortfall = Some(log.shortfall(Shortfall::Lost));
            self.lose(loss.offsets(uncovered));
        }
        log.scan(start..end).run(|event| {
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
                        if !batch.header.is_control() {
                            self.record(&record, Some(at));
                        }
                    }
                }
            }
            ControlFlow::Continue(())
        });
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
        if self.metadata.image.apply(message, at).is_none() {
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
        self.metadata.diagnostics.report(loss);
        self.metadata.image.has_gaps = true;
        // An open transaction's end may be among the lost records. Unless it is committed now, no
        // later record would ever be applied.
        self.commit();
    }
}
