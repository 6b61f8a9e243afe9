//! The records inside a batch.

use std::ops::Range;

use super::header::V2_RECORDS_AT;
use super::{Fault, Header, Inflater, TimestampType, legacy};
use crate::util::Cursor;

/// One record, borrowed from its batch.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub offset: i64,
    /// Milliseconds since the epoch, or -1.
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Headers<'a>,
}

/// A record's headers as names and values, in order and with repeats.
#[derive(Clone, Copy, Debug)]
pub struct Headers<'a>(&'a [u8]);

impl<'a> Headers<'a> {
    /// The headers as stored, without their count. Equal bytes mean equal headers.
    pub fn as_bytes(&self) -> &'a [u8] {
        self.0
    }
}

impl<'a> Iterator for Headers<'a> {
    type Item = (&'a [u8], Option<&'a [u8]>);

    fn next(&mut self) -> Option<Self::Item> {
        let mut at = Cursor::new(self.0);
        let header = read_header(&mut at)?;
        self.0 = at.rest();
        Some(header)
    }
}

/// How a transaction ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker {
    Abort,
    Commit,
}

impl Marker {
    /// The marker that a control record's key names, if it is one.
    pub fn from_key(key: &[u8]) -> Option<Self> {
        match Cursor::at(key, 2).i16()? {
            0 => Some(Self::Abort),
            1 => Some(Self::Commit),
            _ => None,
        }
    }
}

/// Where a key, a value or the headers lie in the decoded bytes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Field {
    end: u32,
    /// -1 for null.
    length: i32,
}

impl Field {
    pub(super) const NULL: Self = Self { end: 0, length: -1 };

    /// Takes the field of `length` bytes at the cursor.
    #[inline(always)]
    pub(super) fn take(at: &mut Cursor<'_>, length: i64) -> Option<Self> {
        let length = at.nullable(length)?.map_or(-1, |bytes| bytes.len() as i32);
        let end = at.position() as u32;
        Some(Self { end, length })
    }

    #[inline]
    pub(super) fn of(self, bytes: &[u8]) -> Option<&[u8]> {
        let (length, end) = (usize::try_from(self.length).ok()?, self.end as usize);
        Some(&bytes[end - length..end])
    }
}

/// A record that has been checked, without the borrow.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slot {
    pub offset: i64,
    pub timestamp: i64,
    pub key: Field,
    pub value: Field,
    pub headers: Field,
}

/// The records of one batch, all checked, in offset order.
#[derive(Clone, Copy, Debug, Default)]
pub struct Records<'a> {
    bytes: &'a [u8],
    slots: &'a [Slot],
}

impl<'a> Records<'a> {
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// The bytes that the records were read from, inflated.
    pub fn stored(&self) -> &'a [u8] {
        self.bytes
    }

    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Record<'a>> + use<'a> {
        let records = *self;
        self.slots.iter().map(move |slot| records.of(slot))
    }

    /// The record at `index`, which is below [`Self::len`].
    pub fn at(&self, index: usize) -> Record<'a> {
        self.of(&self.slots[index])
    }

    #[inline]
    fn of(&self, slot: &Slot) -> Record<'a> {
        let bytes = self.bytes;
        Record {
            offset: slot.offset,
            timestamp: slot.timestamp,
            key: slot.key.of(bytes),
            value: slot.value.of(bytes),
            headers: Headers(slot.headers.of(bytes).unwrap_or_default()),
        }
    }

    /// Those with an offset in `offsets`.
    pub fn within(&self, offsets: &Range<i64>) -> Self {
        let mut slots = self.slots;
        if slots.first().is_some_and(|s| s.offset < offsets.start) {
            slots = &slots[slots.partition_point(|s| s.offset < offsets.start)..];
        }
        if slots.last().is_some_and(|s| s.offset >= offsets.end) {
            slots = &slots[..slots.partition_point(|s| s.offset < offsets.end)];
        }
        Self { slots, ..*self }
    }

    pub fn to_owned(self) -> OwnedRecords {
        OwnedRecords {
            bytes: self.bytes.into(),
            slots: self.slots.into(),
        }
    }
}

/// [`Records`] that outlive their scan.
#[derive(Clone, Debug)]
pub struct OwnedRecords {
    bytes: Box<[u8]>,
    slots: Box<[Slot]>,
}

impl OwnedRecords {
    pub fn records(&self) -> Records<'_> {
        Records {
            bytes: &self.bytes,
            slots: &self.slots,
        }
    }

    pub fn heap_size(&self) -> usize {
        self.bytes.len() + size_of_val(&*self.slots)
    }
}

/// Decodes batches into buffers that it reuses.
pub struct Decoder {
    inflater: Inflater,
    slots: Vec<Slot>,
}

impl Decoder {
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
        self.slots.clear();
        let bytes = if header.magic == 2 {
            let limit = self.inflater.limit();
            let stored = &batch[V2_RECORDS_AT..];
            // Kafka does not open the stream of a batch that it has emptied.
            let bytes = match header.count {
                0 if header.is_compressed() => &[],
                _ => self.inflater.inflate(header.codec()?, 2, stored)?,
            };
            read_all(header, bytes, limit, &mut self.slots)?;
            bytes
        } else {
            legacy::read_all(header, batch, &mut self.inflater, &mut self.slots)?
        };
        let slots = &self.slots;
        Ok(Records { bytes, slots })
    }
}

/// The least a record can take: a length, attributes, two deltas, two lengths and a count.
const SMALLEST_RECORD: usize = 7;

fn read_all(
    header: &Header,
    bytes: &[u8],
    limit: usize,
    slots: &mut Vec<Slot>,
) -> Result<(), Fault> {
    const WRONG_COUNT: Fault = Fault::Records("the record count does not fit the bytes");
    let count = usize::try_from(header.count)
        .ok()
        .filter(|&count| count <= bytes.len() / SMALLEST_RECORD)
        .ok_or(WRONG_COUNT)?;
    if count * size_of::<Slot>() > limit.max(1 << 20) {
        return Err(Fault::OverLimit(limit));
    }
    let appended = header.timestamp_type() == TimestampType::LogAppend;
    let mut at = Cursor::new(bytes);
    let mut least = header.base_offset;
    for _ in 0..count {
        let Some(mut slot) = read_record(&mut at) else {
            return Err(Fault::Records("a record is malformed or missing"));
        };
        slot.offset = header.base_offset.saturating_add(slot.offset);
        if slot.offset < least || slot.offset > header.last_offset {
            return Err(Fault::Records("a record's offset is out of order"));
        }
        least = slot.offset.saturating_add(1);
        slot.timestamp = match appended {
            true => header.max_timestamp,
            false => header.base_timestamp.wrapping_add(slot.timestamp),
        };
        slots.push(slot);
    }
    if at.is_empty() {
        Ok(())
    } else {
        Err(WRONG_COUNT)
    }
}

/// Reads one magic 2 record, which must use its bytes exactly. Offset and time are deltas.
#[inline(always)]
pub(super) fn read_record(at: &mut Cursor<'_>) -> Option<Slot> {
    let end = at.count()?.checked_add(at.position())?;
    let _attributes = at.u8()?;
    let (timestamp, offset) = (at.varlong()?, at.varlong()?);
    let length = at.varlong()?;
    let key = Field::take(at, length)?;
    let length = at.varlong()?;
    let value = Field::take(at, length)?;
    let headers = read_headers(at, end)?;
    (at.position() == end).then_some(Slot {
        offset,
        timestamp,
        key,
        value,
        headers,
    })
}

/// Reads a count and that many headers, giving up once they pass `end`.
#[inline(always)]
pub(super) fn read_headers(at: &mut Cursor<'_>, end: usize) -> Option<Field> {
    let count = at.count()?;
    let start = at.position();
    for _ in 0..count {
        read_header(at).filter(|_| at.position() <= end)?;
    }
    Some(Field {
        end: at.position() as u32,
        length: (at.position() - start) as i32,
    })
}

#[inline]
fn read_header<'a>(at: &mut Cursor<'a>) -> Option<(&'a [u8], Option<&'a [u8]>)> {
    let length = at.count()?;
    let name = at.take(length)?;
    let length = at.varlong()?;
    Some((name, at.nullable(length)?))
}
