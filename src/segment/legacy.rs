//! Magic 0 and 1, where a batch is one message, or a compressed wrapper around many.

use super::records::{ByteSpan, RecordSlot};
use super::{Codec, Fault, Header, Inflater, TimestampType};
use crate::util::Cursor;

const MALFORMED: Fault = Fault::Records("a message's key and value do not fit its length");

/// Whether the key and value of the message that starts `bytes` fill its length exactly.
pub(super) fn is_well_formed(header: &Header, bytes: &[u8]) -> bool {
    read_fields(header, bytes, 0).is_some_and(|(_, _, end)| end == header.size)
}

/// The header of the message that starts `bytes`, sized by its key and value and not its length.
pub(super) fn sized_by_fields(bytes: &[u8]) -> Option<Header> {
    let header = Header::parse_fields(bytes).ok().filter(|h| h.magic < 2)?;
    let (_, _, size) = read_fields(&header, bytes, 0)?;
    Some(Header { size, ..header })
}

/// The key and value of the message at `start`, and the position after them.
fn read_fields(header: &Header, bytes: &[u8], start: usize) -> Option<(ByteSpan, ByteSpan, usize)> {
    let mut at = Cursor::at(bytes, start + if header.magic == 0 { 18 } else { 26 });
    let length = at.i32()?;
    let key = ByteSpan::take(&mut at, length.into())?;
    let length = at.i32()?;
    let value = ByteSpan::take(&mut at, length.into())?;
    Some((key, value, at.position()))
}

fn slot_at(header: &Header, bytes: &[u8], start: usize) -> Result<RecordSlot, Fault> {
    // Kafka neither refuses nor reads bytes after the value.
    let fields =
        read_fields(header, bytes, start).filter(|&(_, _, end)| end <= start + header.size);
    let (key, value, _) = fields.ok_or(MALFORMED)?;
    Ok(RecordSlot {
        offset: header.last_offset,
        timestamp: header.max_timestamp,
        key,
        value,
        headers: ByteSpan::NULL,
    })
}

/// Fills `slots` with the records of `batch`, and returns the bytes that they point into.
pub(super) fn read_all<'a>(
    header: &Header,
    batch: &'a [u8],
    inflater: &'a mut Inflater,
    slots: &mut Vec<RecordSlot>,
) -> Result<&'a [u8], Fault> {
    let outer = slot_at(header, batch, 0)?;
    let codec = header.codec()?;
    if codec == Codec::None {
        slots.push(outer);
        return Ok(batch);
    }
    let stored = outer.value.slice(batch).ok_or(MALFORMED)?;
    let bytes = inflater.inflate(codec, header.magic, stored)?;
    read_inner(bytes, slots)?;
    apply_wrapper(header, slots)?;
    Ok(bytes)
}

fn read_inner(bytes: &[u8], slots: &mut Vec<RecordSlot>) -> Result<(), Fault> {
    const BAD: Fault = Fault::Records("a message inside the wrapper is bad");
    let mut start = 0;
    while start < bytes.len() {
        // Each message is read by its own magic: old cleaners left some unlike their wrapper's.
        let inner = match Header::parse(&bytes[start..]) {
            Ok(inner) => inner,
            // Kafka stops quietly at an unfinished message, and so gave it no offset.
            Err(Fault::Torn) if start > 0 => break,
            Err(_) => return Err(BAD),
        };
        let message = &bytes[start..start + inner.size];
        if inner.magic == 2 || inner.is_compressed() || inner.check_crc(message).is_err() {
            return Err(BAD);
        }
        if slots.last().is_some_and(|s| s.offset >= inner.last_offset) {
            return Err(Fault::Records("a record's offset is out of order"));
        }
        slots.push(slot_at(&inner, bytes, start)?);
        start += inner.size;
    }
    Ok(())
}

/// Gives inner messages their offsets and times. The wrapper has the last one's offset.
fn apply_wrapper(wrapper: &Header, slots: &mut [RecordSlot]) -> Result<(), Fault> {
    let empty = Fault::Records("the wrapper is empty");
    let last = slots.last().ok_or(empty)?.offset;
    let shift = match (wrapper.magic, wrapper.last_offset) {
        (1, 0) => 0,
        (1, offset) => offset.saturating_sub(last),
        (_, offset) if offset == last => 0,
        (_, offset) => return Err(Fault::Offset(offset)),
    };
    for slot in slots {
        slot.offset = slot.offset.saturating_add(shift);
        if wrapper.timestamp_type() != TimestampType::Create {
            slot.timestamp = wrapper.max_timestamp;
        }
    }
    Ok(())
}
