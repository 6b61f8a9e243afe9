//! Snappy: Java's xerial framing, or one raw block from librdkafka.

use super::{InflateBuffer, bad_stream};
use crate::segment::{Codec, Fault};
use crate::util::Cursor;

const XERIAL: &[u8] = b"\x82SNAPPY\0";
/// The magic and two version words, which are not checked: some clients write them little-endian.
const XERIAL_HEADER: usize = 16;
/// Three bytes of input give at most 64 of output.
const BEST_RATIO: usize = 22;

pub(super) fn inflate(input: &[u8], output: &mut InflateBuffer) -> Result<(), Fault> {
    if !input.starts_with(XERIAL) {
        return block(input, output);
    }
    let cut_short = || bad_stream(Codec::Snappy, "it is cut short");
    let mut at = Cursor::new(input);
    // Like Java, this ignores a rest that is too short to be a length.
    while at.rest().len() >= size_of::<u32>() {
        if at.rest().starts_with(XERIAL) {
            at.take(XERIAL_HEADER).ok_or_else(cut_short)?;
        } else {
            let length = at.u32().ok_or_else(cut_short)?;
            block(at.take(length as usize).ok_or_else(cut_short)?, output)?;
        }
    }
    Ok(())
}

fn block(input: &[u8], output: &mut InflateBuffer) -> Result<(), Fault> {
    let bad = |error: snap::Error| bad_stream(Codec::Snappy, error);
    let size = snap::raw::decompress_len(input).map_err(bad)?;
    if size > input.len().saturating_mul(BEST_RATIO) {
        let why = "a block claims more than it can hold";
        return Err(bad_stream(Codec::Snappy, why));
    }
    if output.filled + size > output.limit {
        return Err(Fault::OverLimit(output.limit));
    }
    let count = snap::raw::Decoder::new().decompress(input, output.room(size));
    output.advance(count.map_err(bad)?)
}
