//! The fixed fields that start a batch.
//!
//! ```text
//! magic 2                                   magic 0 and 1
//!  0 base offset    i64   27 base time i64   0 offset     i64
//!  8 length         i32   35 max time  i64   8 length     i32
//! 12 leader epoch   i32   43 producer  i64  12 CRC-32     u32
//! 16 magic          i8    51 its epoch i16  16 magic      i8
//! 17 CRC-32C        u32   53 sequence  i32  17 attributes i8
//! 21 attributes     i16   57 count     i32  18 timestamp  i64 (magic 1 only)
//! 23 last delta     i32   61 records           key, value
//! ```

use std::ops::Range;

use super::{Codec, Fault};
use crate::util::Cursor;

/// The bytes of the offset and length fields, which a batch's length does not count.
pub const LOG_OVERHEAD: usize = 12;
/// The length of the smallest batch: a magic 0 message with a null key and value.
pub const MIN_LENGTH: i32 = 14;
pub const LENGTH_AT: usize = 8;
pub const LEADER_EPOCH_AT: usize = 12;
pub const MAGIC_AT: usize = 16;
pub const V2_CRC_AT: usize = 17;
/// Where the bytes under the CRC-32C start.
pub const V2_CHECKSUMMED_AT: usize = 21;
pub const PRODUCER_ID_AT: usize = 43;
pub const V2_RECORDS_AT: usize = 61;

/// No cluster gives out this many producer ids, so a restored topic's producers are moved up here.
pub const FIRST_RESTORED_PRODUCER_ID: i64 = 1 << 62;

/// Far more than any codec achieves, since each record has an offset of its own.
pub(super) const MAX_RECORDS_PER_BYTE: i64 = 16;

// The bits of the attributes.
pub(super) const CODEC: i16 = 0x07;
const LOG_APPEND_TIME: i16 = 0x08;
const TRANSACTIONAL: i16 = 0x10;
const CONTROL: i16 = 0x20;
const DELETE_HORIZON: i16 = 0x40;

/// Whose clock a record's timestamp comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum TimestampType {
    /// Magic 0 has no timestamps.
    None,
    Create,
    LogAppend,
}

impl TimestampType {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// A batch's header. Fields that a format lacks are -1, as in Kafka.
///
/// A compressed magic 0 or 1 wrapper stores only its last offset. Straight from
/// [`Header::parse`] it looks like one record; a [`Walk`](super::Walk) fills in the rest. A walk
/// also corrects the base offset where a producer wrote a wrong `lastOffsetDelta`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub base_offset: i64,
    pub last_offset: i64,
    /// The bytes of the whole batch, with its offset and length fields.
    pub size: usize,
    pub leader_epoch: i32,
    pub magic: u8,
    pub crc: u32,
    pub attributes: i16,
    pub base_timestamp: i64,
    pub max_timestamp: i64,
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub base_sequence: i32,
    pub count: i32,
}

fn least_length(magic: u8) -> i32 {
    match magic {
        2 => 49,
        1 => 22,
        _ => MIN_LENGTH,
    }
}

impl Header {
    /// The header of a magic 2 batch that spans `offsets`, with no producer, time or records.
    pub fn spanning(offsets: Range<i64>) -> Self {
        Self {
            base_offset: offsets.start,
            last_offset: offsets.end - 1,
            size: V2_RECORDS_AT,
            leader_epoch: -1,
            magic: 2,
            crc: 0,
            attributes: 0,
            base_timestamp: -1,
            max_timestamp: -1,
            producer_id: -1,
            producer_epoch: -1,
            base_sequence: -1,
            count: 0,
        }
    }

    /// Reads the header of the batch that starts `bytes`, and checks that the batch fits in them.
    #[inline]
    pub fn parse(bytes: &[u8]) -> Result<Self, Fault> {
        let length = Cursor::at(bytes, LENGTH_AT).i32().ok_or(Fault::Torn)?;
        if length < least_length(bytes.get(MAGIC_AT).copied().unwrap_or(0)) {
            return Err(Fault::Length(length));
        }
        let header = Self::parse_fields(bytes)?;
        if header.size > bytes.len() {
            return Err(Fault::Torn);
        }
        Ok(header)
    }

    /// Reads the fields without asking whether the length is possible.
    #[inline]
    pub(super) fn parse_fields(bytes: &[u8]) -> Result<Self, Fault> {
        match *bytes.get(MAGIC_AT).ok_or(Fault::Torn)? {
            2 => bytes.first_chunk().and_then(Self::v2),
            0 | 1 => Self::legacy(bytes),
            magic => return Err(Fault::Magic(magic)),
        }
        .ok_or(Fault::Torn)
    }

    /// Reads the fields of one format, whatever the magic byte says.
    pub fn parse_as(magic: u8, bytes: &[u8]) -> Option<Self> {
        let header = match magic {
            2 => bytes.first_chunk().and_then(Self::v2),
            _ => Self::legacy(bytes),
        };
        header.map(|header| Self { magic, ..header })
    }

    /// The size of a batch of this format with nothing in it.
    pub fn least_size(&self) -> usize {
        LOG_OVERHEAD + least_length(self.magic) as usize
    }

    #[inline]
    fn v2(bytes: &[u8; V2_RECORDS_AT]) -> Option<Self> {
        let mut at = Cursor::new(bytes);
        let base_offset = at.i64()?;
        Some(Self {
            base_offset,
            size: LOG_OVERHEAD + at.u32()? as usize,
            leader_epoch: at.i32()?,
            magic: at.u8()?,
            crc: at.u32()?,
            attributes: at.i16()?,
            last_offset: base_offset.saturating_add(at.i32()?.into()),
            base_timestamp: at.i64()?,
            max_timestamp: at.i64()?,
            producer_id: at.i64()?,
            producer_epoch: at.i16()?,
            base_sequence: at.i32()?,
            count: at.i32()?,
        })
    }

    fn legacy(bytes: &[u8]) -> Option<Self> {
        let mut at = Cursor::new(bytes);
        let (offset, length, crc) = (at.i64()?, at.u32()?, at.u32()?);
        let (magic, attributes) = (at.u8()?, at.u8()?);
        let timestamp = if magic == 1 { at.i64()? } else { -1 };
        Some(Self {
            base_offset: offset,
            last_offset: offset,
            size: LOG_OVERHEAD + length as usize,
            leader_epoch: -1,
            magic,
            crc,
            attributes: attributes.into(),
            base_timestamp: timestamp,
            max_timestamp: timestamp,
            producer_id: -1,
            producer_epoch: -1,
            base_sequence: -1,
            count: 1,
        })
    }

    /// Whether the attributes are known, and the record count fits the offsets.
    pub fn has_sane_fields(&self) -> bool {
        let known = if self.magic == 2 { 0x7f } else { 0x0f };
        self.attributes & !known == 0
            && self.codec().is_ok()
            && self.base_offset <= self.last_offset
            && (0..=self.most_records()).contains(&self.count.into())
    }

    /// Sarama once left `lastOffsetDelta` at 0, whatever the batch held.
    fn most_records(&self) -> i64 {
        match self.span() {
            1 => self.size as i64 * MAX_RECORDS_PER_BYTE,
            span => span,
        }
    }

    /// This header with one offset for each record, up to its last offset.
    ///
    /// That is what a broker gave the records. It then stored the last offset less the producer's
    /// `lastOffsetDelta` as the base offset, and until early 2018 it did not check that delta.
    pub(super) fn with_assigned_offsets(self) -> Self {
        Self {
            base_offset: self.next_offset().saturating_sub(self.count.into()),
            ..self
        }
    }

    /// Checks the CRC of `batch`, the `size` bytes that this header starts.
    #[inline]
    pub fn check_crc(&self, batch: &[u8]) -> Result<(), Fault> {
        let computed = match self.magic {
            2 => crc32c::crc32c(&batch[V2_CHECKSUMMED_AT..]),
            _ => crc32fast::hash(&batch[MAGIC_AT..]),
        };
        if computed == self.crc {
            return Ok(());
        }
        let stored = self.crc;
        Err(Fault::Crc { stored, computed })
    }

    /// The length field as stored.
    pub fn length(&self) -> i32 {
        (self.size - LOG_OVERHEAD) as i32
    }

    pub fn next_offset(&self) -> i64 {
        self.last_offset.saturating_add(1)
    }

    /// How many offsets the batch covers: more than `count` once the cleaner has thinned it.
    pub fn span(&self) -> i64 {
        self.next_offset().saturating_sub(self.base_offset)
    }

    /// How many records a consumer would get from the batch.
    pub fn data_records(&self) -> u64 {
        if self.is_control() {
            0
        } else {
            self.count.max(0) as u64
        }
    }

    pub fn codec(&self) -> Result<Codec, Fault> {
        let id = (self.attributes & CODEC) as u8;
        Codec::from_repr(id.into()).ok_or(Fault::UnknownCodec(id))
    }

    pub fn is_compressed(&self) -> bool {
        self.attributes & CODEC != 0
    }

    /// Whether this is a magic 0 or 1 message whose value holds other messages.
    pub fn is_wrapper(&self) -> bool {
        self.magic < 2 && self.is_compressed()
    }

    pub fn timestamp_type(&self) -> TimestampType {
        match (self.magic, self.attributes & LOG_APPEND_TIME) {
            (0, _) => TimestampType::None,
            (_, 0) => TimestampType::Create,
            _ => TimestampType::LogAppend,
        }
    }

    pub fn is_transactional(&self) -> bool {
        self.has(TRANSACTIONAL)
    }

    pub fn is_control(&self) -> bool {
        self.has(CONTROL)
    }

    /// When the cleaner may drop this batch's tombstones or marker, once it has stamped them.
    pub fn delete_horizon(&self) -> Option<i64> {
        self.has(DELETE_HORIZON).then_some(self.base_timestamp)
    }

    /// Whether only the cleaner could have written this header.
    pub fn shows_compaction(&self) -> bool {
        i64::from(self.count) < self.span() || self.has(DELETE_HORIZON)
    }

    /// Whether the two batches share an offset, and cannot be copies of one.
    pub fn contradicts(&self, other: &Self) -> bool {
        self.base_offset.max(other.base_offset) <= self.last_offset.min(other.last_offset)
            && self != other
            && !self.shows_compaction()
            && !other.shows_compaction()
    }

    /// The producer's sequence number for `offset`. It wraps to 0 after `i32::MAX`.
    pub fn sequence_at(&self, offset: i64) -> Option<i32> {
        let delta = offset.wrapping_sub(self.base_offset) as i32;
        (self.base_sequence >= 0).then(|| self.base_sequence.wrapping_add(delta) & i32::MAX)
    }

    fn has(&self, flag: i16) -> bool {
        self.magic == 2 && self.attributes & flag != 0
    }
}
