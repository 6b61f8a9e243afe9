//! Reads the batches that answer a fetch from one partition.
//!
//! A consumer goes on from the end of the last batch that it got. So an answer stops before lost
//! offsets, and the next fetch, which starts at them, gets the error.

use std::ops::Range;

use super::partition::{Failure, Served};
use crate::log::{Batch, Depth, Event, Fate, Gap, Isolation, describe_offsets};
use crate::query::catalog::{Error, Result};
use crate::segment::{Header, Marker, write_batch};
use crate::serve::buffer::Buffer;

/// How much one partition may add to an answer.
#[derive(Clone, Copy)]
pub struct Room {
    pub bytes: usize,
    /// The answer has no batch yet. Its first goes in whatever its size, or a consumer would be stuck.
    pub is_first: bool,
}

#[derive(Default)]
pub struct Fetched {
    pub batches: Buffer,
    /// For `read_committed`: each aborted transaction's producer id, and its first offset in `batches`.
    pub aborted: Vec<(i64, i64)>,
}

struct Reader<'a> {
    served: &'a Served<'a>,
    isolation: Isolation,
    room: Room,
    fetched: Fetched,
    /// The producers whose batches the consumer will drop until it meets their ABORT.
    aborting: Vec<i64>,
    /// The offsets that are still to be read. Those before have been taken or passed over.
    rest: Range<i64>,
    lost: Option<Range<i64>>,
}

impl Served<'_> {
    /// The stored batches from `offset` on, each checked against its CRC.
    pub fn fetch(&self, offset: i64, isolation: Isolation, room: Room) -> Result<Fetched, Failure> {
        if !(self.offsets.start..=self.offsets.end).contains(&offset) {
            return Err(Failure::OutOfRange);
        }
        let wanted = offset..self.end(isolation);
        if wanted.is_empty() || (room.bytes == 0 && !room.is_first) {
            return Ok(Fetched::default());
        }
        let mut reader = Reader {
            served: self,
            isolation,
            room,
            fetched: Fetched {
                batches: Buffer::reused(),
                aborted: Vec::new(),
            },
            aborting: Vec::new(),
            rest: wanted.clone(),
            lost: None,
        };
        // Records that do not decode would stop a consumer, in spite of a good CRC. Finding them
        // costs throughput, so it is done only for a user who expects damage.
        let depth = match self.data.options.skip_damage {
            true => Depth::Records,
            false => Depth::CopiedBatches,
        };
        let stopped = self.view.scan(wanted, depth, |event| match event {
            Event::Batch(batch) => reader.take(&batch),
            Event::Gap(gap) => Ok(reader.meet(&gap)),
        })?;
        if !stopped {
            reader.rest.start = reader.rest.end;
        }
        reader.finish(offset)
    }
}

impl Reader<'_> {
    /// Returns whether the answer ends before the gap.
    fn meet(&mut self, gap: &Gap) -> bool {
        if !gap.is_lost() || gap.offsets.is_empty() {
            return false;
        }
        let is_skipped = self.served.data.options.skip_damage;
        match is_skipped {
            true => self.warn(&gap.offsets, "passed over the lost"),
            false => self.lost = Some(gap.offsets.clone()),
        }
        !is_skipped
    }

    /// Returns whether the answer ends before the batch.
    fn take(&mut self, batch: &Batch<'_>) -> Result<bool> {
        let Header {
            producer_id,
            base_offset,
            size,
            ..
        } = *batch.header;
        let taken = self.fetched.batches.len();
        if taken + size > self.room.bytes && !(self.room.is_first && taken == 0) {
            return Ok(true);
        }
        let is_aborting = self.aborting.contains(&producer_id);
        match self.fate(batch)? {
            Some(Fate::Open) if !self.served.data.options.skip_open_transactions => {
                return Ok(true);
            }
            Some(Fate::Open) => {
                let name = &self.served.partition.name;
                self.served.data.notices.warn(format!(
                    "{name}: passed over the open transaction of producer {producer_id}"
                ));
            }
            Some(Fate::Unknown) => {}
            // The ABORT in between is lost. The consumer forgets of it with this answer.
            Some(Fate::Committed) if is_aborting => return Ok(true),
            Some(Fate::Aborted) if !is_aborting => {
                self.aborting.push(producer_id);
                self.fetched.aborted.push((producer_id, base_offset));
                self.append(batch)?;
            }
            _ => {
                if batch.marker() == Some(Marker::Abort) {
                    self.aborting.retain(|&other| other != producer_id);
                }
                self.append(batch)?;
            }
        }
        self.rest.start = batch.header.next_offset().min(self.rest.end);
        Ok(false)
    }

    /// The fate of the batch's transaction, if the consumer cares.
    fn fate(&self, batch: &Batch<'_>) -> Result<Option<Fate>> {
        if self.isolation == Isolation::ReadUncommitted || !batch.header.is_transactional() {
            return Ok(None);
        }
        // Settles every transaction in one pass. Consumers at different offsets would otherwise make
        // the log start its look-ahead over at each fetch.
        self.served.view.log.visible(self.isolation);
        self.served.view.fate_for_read_committed(batch)
    }

    fn append(&mut self, batch: &Batch<'_>) -> Result<()> {
        let (out, end) = (&mut self.fetched.batches, self.served.offsets.end);
        if batch.header.last_offset < end {
            out.extend_from_slice(batch.bytes);
            return Ok(());
        }
        // A range ends inside this batch, and a consumer would take all of it.
        let mut decoder = batch.log.decoder();
        let records = decoder.decode(batch.header, batch.bytes).map_err(|fault| {
            let name = &self.served.partition.name;
            let line = format!("{name}: cannot cut the batch in which the range ends: {fault}");
            self.served.data.notices.warn(line);
            Error::Lost
        })?;
        let kept = records.within(&(i64::MIN..end));
        let header = Header {
            last_offset: end - 1,
            max_timestamp: kept
                .iter()
                .map(|record| record.timestamp)
                .max()
                .unwrap_or(-1),
            ..*batch.header
        };
        write_batch(out, &header, kept.iter());
        Ok(())
    }

    fn finish(mut self, offset: i64) -> Result<Fetched, Failure> {
        if !self.fetched.batches.is_empty() {
            return Ok(self.fetched);
        }
        if self.rest.start > offset {
            // Everything was passed over. An empty batch, as the cleaner leaves, moves the consumer on.
            let end = self.rest.start.min(offset.saturating_add(i32::MAX.into()));
            write_batch(
                &mut self.fetched.batches,
                &Header::spanning(offset..end),
                [],
            );
        } else if let Some(lost) = &self.lost {
            self.warn(
                lost,
                "without --skip-damage, consumers get CORRUPT_MESSAGE at the lost",
            );
            return Err(Error::Lost.into());
        }
        Ok(self.fetched)
    }

    fn warn(&self, offsets: &Range<i64>, what: &str) {
        let (name, offsets) = (&self.served.partition.name, describe_offsets(offsets));
        self.served
            .data
            .notices
            .warn(format!("{name}: {what} {offsets}"));
    }
}
