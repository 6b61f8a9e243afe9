//! Turns a batch of any magic into checked records.

use super::header::V2_RECORDS_AT;
use super::records::{RecordSlot, read_record};
use super::{Fault, Header, Inflater, Records, TimestampType, legacy};
use crate::util::Cursor;

/// Decodes batches into buffers that it reuses.
pub struct BatchDecoder {
    inflater: Inflater,
    slots: Vec<RecordSlot>,
}

impl BatchDecoder {
    /// `limit` caps the bytes that one batch may take once decoded.
    pub fn new(limit: usize) -> Self {
        Self {
            inflater: Inflater::new(limit),
            slots: Vec::new(),
        }
    }

    /// Checks every record of `batch`, so that a batch is served whole or not at all.
    pub fn decode<'a>(
        &'a mut self,
        header: &Header,
        batch: &'a [u8],
    ) -> Result<Records<'a>, Fault> {
        self.decode_before(header, batch, &[])
    }

    /// Like [`Self::decode`], and meanwhile brings the start of `next` into the processor's cache.
    /// Decoding leaves the memory bus idle, and the CRC of the next batch would wait for it.
    pub(super) fn decode_before<'a>(
        &'a mut self,
        header: &Header,
        batch: &'a [u8],
        next: &[u8],
    ) -> Result<Records<'a>, Fault> {
        self.read(header, batch, Numbering::of(header), next)
    }

    /// Like [`Self::decode`], but with the offsets that the records claim, even out of order.
    pub fn decode_as_stored<'a>(
        &'a mut self,
        header: &Header,
        batch: &'a [u8],
    ) -> Result<Records<'a>, Fault> {
        self.read(header, batch, Numbering::AsStored, &[])
    }

    fn read<'a>(
        &'a mut self,
        header: &Header,
        batch: &'a [u8],
        numbering: Numbering,
        next: &[u8],
    ) -> Result<Records<'a>, Fault> {
        self.slots.clear();
        let mut is_renumbered = false;
        let bytes = if header.magic == 2 {
            let limit = self.inflater.limit();
            let stored = &batch[V2_RECORDS_AT..];
            // Kafka does not open the stream of a batch that it has emptied.
            let bytes = match header.count {
                0 if header.is_compressed() => &[],
                _ => self.inflater.inflate(header.codec()?, 2, stored)?,
            };
            let follows_deltas = read_v2(header, bytes, numbering, limit, next, &mut self.slots)?;
            is_renumbered =
                !follows_deltas || !batch.starts_with(&header.base_offset.to_be_bytes());
            bytes
        } else {
            legacy::read_all(header, batch, &mut self.inflater, &mut self.slots)?
        };
        let slots = &self.slots;
        Ok(Records {
            bytes,
            slots,
            is_renumbered,
        })
    }

    /// Completes a legacy wrapper's header from its messages. A wrapper that does not decode gets
    /// a count of 0, and fails when it is opened. A batch with more records than offsets gets the
    /// offsets that the broker assigned.
    #[inline]
    pub(super) fn complete_header(&mut self, header: Header, batch: &[u8]) -> Header {
        if i64::from(header.count) > header.span() && header.check_crc(batch).is_ok() {
            return header.with_assigned_offsets();
        }
        if !header.is_wrapper() {
            return header;
        }
        let Ok(records) = self.decode(&header, batch) else {
            return Header { count: 0, ..header };
        };
        let offsets = || records.iter().map(|record| record.offset);
        let newest = records.iter().map(|record| record.timestamp).max();
        Header {
            base_offset: offsets().next().unwrap_or(header.base_offset),
            last_offset: offsets().next_back().unwrap_or(header.last_offset),
            max_timestamp: newest.unwrap_or(-1),
            count: records.len() as i32,
            ..header
        }
    }
}

/// How the records of a magic 2 batch get their offsets.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Numbering {
    /// One after another, as the broker assigned them. It does not check the offset deltas of an
    /// uncompressed batch, so they can be anything.
    Consecutive,
    /// By their offset deltas, which must rise within the batch: the cleaner has thinned it.
    Rising,
    AsStored,
}

impl Numbering {
    fn of(header: &Header) -> Self {
        match i64::from(header.count) == header.span() {
            true => Self::Consecutive,
            false => Self::Rising,
        }
    }
}

/// The fewest bytes that a record takes: a length, attributes, two deltas, two lengths and a count.
const SMALLEST_RECORD: usize = 7;

/// Fills `slots` with the records of a magic 2 batch, whose inflated bytes are `bytes`. Returns
/// whether each has the offset that its delta gives.
fn read_v2(
    header: &Header,
    bytes: &[u8],
    numbering: Numbering,
    limit: usize,
    next: &[u8],
    slots: &mut Vec<RecordSlot>,
) -> Result<bool, Fault> {
    const WRONG_COUNT: Fault = Fault::Records("the record count does not fit the bytes");
    let count = usize::try_from(header.count)
        .ok()
        .filter(|&count| count <= bytes.len() / SMALLEST_RECORD)
        .ok_or(WRONG_COUNT)?;
    if count * size_of::<RecordSlot>() > limit.max(1 << 20) {
        return Err(Fault::OverLimit(limit));
    }
    let appended = header.timestamp_type() == TimestampType::LogAppend;
    let mut at = Cursor::new(bytes);
    let (mut least, mut follows_deltas) = (header.base_offset, true);
    for _ in 0..count {
        prefetch(next, at.position());
        let Some(mut slot) = read_record(&mut at) else {
            return Err(Fault::Records("a record is malformed or missing"));
        };
        slot.offset = header.base_offset.saturating_add(slot.offset);
        match numbering {
            Numbering::Consecutive if slot.offset != least => {
                (slot.offset, follows_deltas) = (least, false)
            }
            Numbering::Rising if !(least..=header.last_offset).contains(&slot.offset) => {
                return Err(Fault::Records("a record's offset is out of order"));
            }
            _ => {}
        }
        least = slot.offset.saturating_add(1);
        slot.timestamp = match appended {
            true => header.max_timestamp,
            false => header.base_timestamp.wrapping_add(slot.timestamp),
        };
        slots.push(slot);
    }
    at.is_empty().then_some(follows_deltas).ok_or(WRONG_COUNT)
}

/// Asks for a usual record's worth of cache lines. It is only a hint, and cannot fault.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn prefetch(bytes: &[u8], position: usize) {
    #[cfg(target_arch = "x86_64")]
    if let Some(lines) = bytes.get(position..position + 256) {
        lines.iter().step_by(64).for_each(safe_arch::prefetch_t0);
    }
}
