//! The LZ4 frame. Read here because magic 0 has a wrong header checksum, which frame decoders
//! refuse, and because blocks then inflate straight into the output.

use byteorder::{ByteOrder, LittleEndian};
use lz4_flex::block::{self, DecompressError};
use twox_hash::XxHash32;

use super::{InflateBuffer, bad_stream};
use crate::segment::{Codec, Fault};
use crate::util::Cursor;

const MAGIC: &[u8] = &[0x04, 0x22, 0x4d, 0x18];
const VERSION: u8 = 0xc0;
const INDEPENDENT_BLOCKS: u8 = 0x20;
const BLOCK_CHECKSUMS: u8 = 0x10;
const CONTENT_SIZE: u8 = 0x08;
const CONTENT_CHECKSUM: u8 = 0x04;
const STORED_BLOCK: u32 = 1 << 31;
/// One byte of input gives at most this many of output.
const BEST_RATIO: usize = 255;

pub(super) fn inflate(input: &[u8], magic: u8, output: &mut InflateBuffer) -> Result<(), Fault> {
    let mut at = Cursor::new(input);
    loop {
        frame(&mut at, magic, output)?;
        if !at.rest().starts_with(MAGIC) {
            return Ok(());
        }
    }
}

fn frame(at: &mut Cursor<'_>, magic: u8, output: &mut InflateBuffer) -> Result<(), Fault> {
    let (flags, block_size) = descriptor(at, magic)?;
    let frame_start = output.filled;
    loop {
        let word = LittleEndian::read_u32(take(at, 4)?);
        let stored = take(at, (word & !STORED_BLOCK) as usize)?;
        if stored.is_empty() {
            break;
        }
        if flags & BLOCK_CHECKSUMS != 0
            && LittleEndian::read_u32(take(at, 4)?) != XxHash32::oneshot(0, stored)
        {
            return Err(bad_stream(Codec::Lz4, "a block checksum is wrong"));
        }
        if word & STORED_BLOCK != 0 {
            let room = output.room(stored.len());
            let count = stored.len().min(room.len());
            room[..count].copy_from_slice(&stored[..count]);
            output.advance(count)?;
        } else {
            let history = (flags & INDEPENDENT_BLOCKS == 0).then_some(frame_start);
            inflate_block(stored, block_size, history, output)?;
        }
    }
    if flags & CONTENT_CHECKSUM != 0 {
        // Kafka does not compare it either, so it serves frames in which it is wrong.
        take(at, 4)?;
    }
    Ok(())
}

/// The frame's flags and largest block size.
fn descriptor(at: &mut Cursor<'_>, magic: u8) -> Result<(u8, usize), Fault> {
    if take(at, 4)? != MAGIC {
        return Err(bad_stream(Codec::Lz4, "it does not start with a frame"));
    }
    let sized = at.rest().first().is_some_and(|f| f & CONTENT_SIZE != 0);
    let fields = take(at, if sized { 10 } else { 2 })?;
    let (flags, size_code) = (fields[0], fields[1] >> 4 & 7);
    if flags & VERSION != 0x40 || size_code < 4 {
        return Err(bad_stream(Codec::Lz4, "the frame descriptor is unknown"));
    }
    let checksum = take(at, 1)?[0];
    if magic > 0 && checksum != (XxHash32::oneshot(0, fields) >> 8) as u8 {
        return Err(bad_stream(Codec::Lz4, "the header checksum is wrong"));
    }
    Ok((flags, 1 << (8 + 2 * size_code)))
}

/// A linked block may refer to earlier output, back to the position `history`.
fn inflate_block(
    input: &[u8],
    block_size: usize,
    history: Option<usize>,
    output: &mut InflateBuffer,
) -> Result<(), Fault> {
    output.room(block_size.min(input.len().saturating_mul(BEST_RATIO)));
    let (before, room) = output.bytes.split_at_mut(output.filled);
    let inflated = match history {
        None => block::decompress_into(input, room),
        Some(start) => block::decompress_into_with_dict(input, room, &before[start..]),
    };
    match inflated {
        Ok(count) => output.advance(count),
        Err(DecompressError::OutputTooSmall { .. }) if output.is_at_limit() => {
            Err(Fault::OverLimit(output.limit))
        }
        Err(error) => Err(bad_stream(Codec::Lz4, error)),
    }
}

fn take<'a>(at: &mut Cursor<'a>, count: usize) -> Result<&'a [u8], Fault> {
    at.take(count)
        .ok_or_else(|| bad_stream(Codec::Lz4, "it is cut short"))
}
