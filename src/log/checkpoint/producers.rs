//! `.snapshot`: the state of each producer below the offset in the file's name.

use super::Malformed;
use crate::util::Cursor;

const ENTRY_SIZE: usize = 46;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProducerEntry {
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub last_sequence: i32,
    pub last_offset: i64,
    pub offset_delta: i32,
    pub timestamp: i64,
    pub coordinator_epoch: i32,
    /// Where its open transaction starts.
    pub txn_first_offset: Option<i64>,
}

pub fn parse_producer_snapshot(bytes: &[u8]) -> Result<Vec<ProducerEntry>, Malformed> {
    let bad = |why: &str| Malformed(why.to_owned());
    let mut at = Cursor::new(bytes);
    let (version, crc) = at
        .i16()
        .zip(at.u32())
        .ok_or_else(|| bad("it is cut short"))?;
    if version != 1 {
        return Err(Malformed(format!("byte 0: version {version} is unknown")));
    }
    if crc != crc32c::crc32c(at.rest()) {
        return Err(bad("byte 2: the CRC does not match"));
    }
    if at.u32().map(|count| count as usize * ENTRY_SIZE) != Some(at.rest().len()) {
        return Err(bad("byte 6: the count does not fit the file's size"));
    }
    Ok(std::iter::from_fn(|| entry(&mut at)).collect())
}

fn entry(at: &mut Cursor<'_>) -> Option<ProducerEntry> {
    Some(ProducerEntry {
        producer_id: at.i64()?,
        producer_epoch: at.i16()?,
        last_sequence: at.i32()?,
        last_offset: at.i64()?,
        offset_delta: at.i32()?,
        timestamp: at.i64()?,
        coordinator_epoch: at.i32()?,
        txn_first_offset: Some(at.i64()?).filter(|&offset| offset >= 0),
    })
}
