//! The files beside a segment: its three indexes and the producer snapshots.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::frames::{Frames, Tail};
use super::java::JavaText;
use super::log::damage_at;
use super::{Dump, base_offset, stem};
use crate::index::{AbortedTxn, IndexEntry, OffsetEntry, TimeEntry, TimeIndex};
use crate::log::checkpoint::parse_producer_snapshot;
use crate::segment::{Fault, Header};
use crate::storage::{Bytes, Location};

impl Dump<'_> {
    pub(super) fn offset_index(&mut self, path: &Path) -> Result<()> {
        let (base_offset, log, file) = open_index(path)?;
        let Some(last) = entries::<OffsetEntry>(&file, base_offset).next_back() else {
            return self.print(format!("{} is empty.", path.display()));
        };
        if self.options.index_sanity_only {
            ensure_from_base(last.offset, base_offset)?;
            return self.pass_sanity_check::<OffsetEntry>(path, &file);
        }
        let mut mismatches = Vec::new();
        let written = written(&file, base_offset, |entry: &OffsetEntry| entry.offset);
        for OffsetEntry { offset, position } in written {
            if (offset, position) != (base_offset, 0) {
                let batch = next_header(&log, &mut Frames::new(&log, position))?;
                let Some(batch) = batch else {
                    bail!(
                        "the log has no batch at byte {position}, where offset {offset} should be"
                    );
                };
                if batch.last_offset != offset {
                    mismatches
                        .number("  Index offset: ", offset)
                        .number(", log offset: ", batch.last_offset)
                        .push(b'\n');
                }
            }
            if !self.options.verify_index_only {
                writeln!(self.out, "offset: {offset} position: {position}")?;
            }
        }
        file.check_read()?;
        self.report_on_stderr(path, "Mismatches in :", &mismatches)
    }

    pub(super) fn time_index(&mut self, path: &Path) -> Result<()> {
        let (base_offset, log, file) = open_index(path)?;
        if self.options.index_sanity_only {
            let index = TimeIndex::new(&file, base_offset);
            if let Some((first, last)) = index.iter().next().zip(index.iter().next_back()) {
                let (first, time) = (first.timestamp, last.timestamp);
                ensure!(
                    time >= first,
                    "the last timestamp, {time}, is below the first"
                );
                ensure_from_base(last.offset, base_offset)?;
            }
            return self.pass_sanity_check::<TimeEntry>(path, &file);
        }
        let [mut mismatched, mut out_of_order, mut not_found] = [const { Vec::new() }; 3];
        let (mut frames, mut previous) = (Frames::new(&log, 0), -1);
        let mut batch = next_header(&log, &mut frames)?;
        let written = written(&file, base_offset, |entry: &TimeEntry| entry.offset);
        for TimeEntry { timestamp, offset } in written {
            while batch.is_some_and(|batch| batch.last_offset < offset) {
                batch = next_header(&log, &mut frames)?;
            }
            match batch {
                _ if (timestamp, offset) == (0, base_offset) => {}
                Some(batch) if batch.last_offset == offset => {
                    if batch.max_timestamp != timestamp {
                        mismatched
                            .number("  Index timestamp: ", timestamp)
                            .number(", log timestamp: ", batch.max_timestamp)
                            .push(b'\n');
                    }
                    if previous >= timestamp {
                        writeln!(
                            out_of_order,
                            "  Index timestamp: {timestamp}, Previously indexed timestamp: {previous}"
                        )?;
                    }
                }
                _ => {
                    let found = batch.map_or(-1, |batch| batch.last_offset);
                    writeln!(
                        not_found,
                        "Indexed offset: {offset}, found log offset: {found}"
                    )?;
                }
            }
            if !self.options.verify_index_only {
                writeln!(self.out, "timestamp: {timestamp} offset: {offset}")?;
            }
            previous = timestamp;
        }
        file.check_read()?;
        self.report_on_stderr(path, "Found timestamp mismatch in :", &mismatched)?;
        self.report_on_stderr(path, "Found out of order timestamp in :", &out_of_order)?;
        let heading = "The following indexed offsets are not found in :";
        self.report_on_stderr(path, heading, &not_found)
    }

    fn pass_sanity_check<E: IndexEntry>(&mut self, path: &Path, file: &Bytes) -> Result<()> {
        file.check_read()?;
        let (size, entry_size) = (file.len(), E::SIZE);
        ensure!(
            size.is_multiple_of(entry_size),
            "its size, {size} bytes, is not a multiple of {entry_size}"
        );
        self.print(format!("{} passed sanity check.", path.display()))
    }

    pub(super) fn txn_index(&mut self, path: &Path) -> Result<()> {
        let file = match Location::local(path).bytes() {
            // To Kafka, a segment without this file has an empty one.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return self.eprint(format!("There is no file {}", path.display()));
            }
            opened => opened?,
        };
        if let Some(unknown) = entries::<AbortedTxn>(&file, 0).find(|txn| txn.version != 0) {
            bail!("an entry has the unknown version {}", unknown.version);
        }
        for txn in entries::<AbortedTxn>(&file, 0) {
            writeln!(
                self.out,
                "version: 0 producerId: {} firstOffset: {} lastOffset: {} lastStableOffset: {}",
                txn.producer_id, txn.first_offset, txn.last_offset, txn.last_stable_offset
            )?;
        }
        Ok(file.check_read()?)
    }

    pub(super) fn producer_snapshot(&mut self, path: &Path) -> Result<()> {
        let producers = match parse_producer_snapshot(&Location::local(path).bytes()?) {
            Ok(producers) => producers,
            Err(why) => {
                return self.eprint(format!("Snapshot is corrupt: {}: {why}", path.display()));
            }
        };
        let mut line = Vec::new();
        for producer in producers {
            line.number("producerId: ", producer.producer_id)
                .number(" producerEpoch: ", producer.producer_epoch)
                .number(" coordinatorEpoch: ", producer.coordinator_epoch)
                .optional_long(" currentTxnFirstOffset: ", producer.txn_first_offset)
                .number(" lastTimestamp: ", producer.timestamp);
            if producer.last_offset >= 0 {
                // Sequences wrap to 0 after the largest i32.
                let first = producer.last_sequence.wrapping_sub(producer.offset_delta) & i32::MAX;
                line.number(" firstSequence: ", first)
                    .number(" lastSequence: ", producer.last_sequence)
                    .number(" lastOffset: ", producer.last_offset)
                    .number(" offsetDelta: ", producer.offset_delta)
                    .number(" timestamp: ", producer.timestamp);
            }
            self.out.write_all(line.text("\n"))?;
            line.clear();
        }
        Ok(())
    }
}

fn ensure_from_base(last_offset: i64, base_offset: i64) -> Result<()> {
    ensure!(
        last_offset >= base_offset,
        "the last offset, {last_offset}, is below the base offset"
    );
    Ok(())
}

/// An index's base offset, the bytes of its segment, and its own.
fn open_index(index: &Path) -> Result<(i64, Bytes, Bytes)> {
    let base_offset = base_offset(index)?;
    let path = index.with_file_name(format!("{}.log", stem(index)));
    let log = Location::local(&path).bytes();
    let log = log.with_context(|| format!("cannot read its segment {}", path.display()))?;
    Ok((base_offset, log, Location::local(index).bytes()?))
}

fn next_header(log: &Bytes, frames: &mut Frames) -> Result<Option<Header>> {
    let position = frames.next_position();
    let header = match frames.next() {
        Some(frame) => frame.header().map(Some),
        None => match frames.tail(log.zeros_from()) {
            Tail::BadLength(length) => Err(Fault::Length(length)),
            Tail::Short | Tail::Zeros => Ok(None),
        },
    };
    header.map_err(|fault| damage_at(position, fault.into()).context("in its segment"))
}

/// All of a file's slots, padding included.
fn entries<E: IndexEntry>(file: &[u8], base_offset: i64) -> impl DoubleEndedIterator<Item = E> {
    file.chunks_exact(E::SIZE)
        .map(move |bytes| E::read(bytes, base_offset))
}

/// The entries that Kafka prints: up to the padding, but always the first.
fn written<E: IndexEntry>(
    file: &[u8],
    base_offset: i64,
    offset: fn(&E) -> i64,
) -> impl Iterator<Item = E> {
    let slots = entries(file, base_offset).enumerate();
    slots.map_while(move |(slot, entry)| {
        (slot == 0 || offset(&entry) != base_offset).then_some(entry)
    })
}
