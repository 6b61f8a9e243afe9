//! The records inside a batch.

use std::ops::Range;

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
#[derive(Clone, Copy, Debug, Default)]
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
pub(super) struct ByteSpan {
    end: u32,
    /// -1 for null.
    length: i32,
}

impl ByteSpan {
    pub(super) const NULL: Self = Self { end: 0, length: -1 };

    /// Moves the cursor over `length` bytes. A negative length is null.
    #[inline(always)]
    pub(super) fn take(at: &mut Cursor<'_>, length: i64) -> Option<Self> {
        let length = at.nullable(length)?.map_or(-1, |bytes| bytes.len() as i32);
        let end = at.position() as u32;
        Some(Self { end, length })
    }

    #[inline]
    pub(super) fn slice(self, bytes: &[u8]) -> Option<&[u8]> {
        let (length, end) = (usize::try_from(self.length).ok()?, self.end as usize);
        Some(&bytes[end - length..end])
    }
}

/// A checked record as positions in its batch's bytes, so that one `Vec` serves every batch.
#[derive(Clone, Copy, Debug)]
pub(super) struct RecordSlot {
    pub offset: i64,
    pub timestamp: i64,
    pub key: ByteSpan,
    pub value: ByteSpan,
    pub headers: ByteSpan,
}

/// The records of one batch, all checked, in offset order.
#[derive(Clone, Copy, Debug, Default)]
pub struct Records<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) slots: &'a [RecordSlot],
    /// Whether the producer wrote wrong offset deltas. The records have the offsets that the broker
    /// assigned, but a consumer goes by the deltas, and so sees others and may skip records.
    pub is_renumbered: bool,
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
        self.slots.iter().map(move |slot| records.record(slot))
    }

    /// The record at `index`, which is below [`Self::len`].
    pub fn at(&self, index: usize) -> Record<'a> {
        self.record(&self.slots[index])
    }

    #[inline]
    fn record(&self, slot: &RecordSlot) -> Record<'a> {
        let bytes = self.bytes;
        Record {
            offset: slot.offset,
            timestamp: slot.timestamp,
            key: slot.key.slice(bytes),
            value: slot.value.slice(bytes),
            headers: Headers(slot.headers.slice(bytes).unwrap_or_default()),
        }
    }

    /// The records with an offset in `offsets`.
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
            is_renumbered: self.is_renumbered,
        }
    }
}

/// [`Records`] that outlive their scan.
#[derive(Clone, Debug)]
pub struct OwnedRecords {
    bytes: Box<[u8]>,
    slots: Box<[RecordSlot]>,
    is_renumbered: bool,
}

impl OwnedRecords {
    pub fn records(&self) -> Records<'_> {
        Records {
            bytes: &self.bytes,
            slots: &self.slots,
            is_renumbered: self.is_renumbered,
        }
    }

    pub fn heap_size(&self) -> usize {
        self.bytes.len() + size_of_val(&*self.slots)
    }
}

/// Reads one magic 2 record, which must use its bytes exactly. Offset and time are deltas.
#[inline(always)]
pub(super) fn read_record(at: &mut Cursor<'_>) -> Option<RecordSlot> {
    let end = at.count()?.checked_add(at.position())?;
    let _attributes = at.u8()?;
    let (timestamp, offset) = (at.varlong()?, at.varlong()?);
    let length = at.varlong()?;
    let key = ByteSpan::take(at, length)?;
    let length = at.varlong()?;
    let value = ByteSpan::take(at, length)?;
    let headers = read_headers(at, end)?;
    (at.position() == end).then_some(RecordSlot {
        offset,
        timestamp,
        key,
        value,
        headers,
    })
}

/// Reads a count and that many headers, giving up once they pass `end`.
#[inline(always)]
pub(super) fn read_headers(at: &mut Cursor<'_>, end: usize) -> Option<ByteSpan> {
    let count = at.count()?;
    let start = at.position();
    for _ in 0..count {
        read_header(at).filter(|_| at.position() <= end)?;
    }
    Some(ByteSpan {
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
