//! Decompression, in every framing that Kafka's clients write, under a size limit.

mod lz4;
mod snappy;

use std::io::Read;

use zstd::zstd_safe::{self, DCtx, zstd_sys::ZSTD_ErrorCode};

use super::{Codec, Fault};

/// Inflates one batch after another into the same buffer.
pub struct Inflater {
    output: InflateBuffer,
    zstd: Option<DCtx<'static>>,
}

impl Inflater {
    pub fn new(limit: usize) -> Self {
        let output = InflateBuffer {
            bytes: Vec::new(),
            filled: 0,
            // Kafka's own buffers are indexed by an `int`.
            limit: limit.min(i32::MAX as usize),
        };
        Self { output, zstd: None }
    }

    pub fn limit(&self) -> usize {
        self.output.limit
    }

    /// The uncompressed bytes of `input`. `magic` is the batch's, which LZ4's framing depends on.
    pub fn inflate<'a>(
        &'a mut self,
        codec: Codec,
        magic: u8,
        input: &'a [u8],
    ) -> Result<&'a [u8], Fault> {
        let output = &mut self.output;
        output.clear();
        match codec {
            Codec::None => return Ok(input),
            Codec::Gzip => gzip(input, output),
            Codec::Snappy => snappy::inflate(input, output),
            Codec::Lz4 => lz4::inflate(input, magic, output),
            Codec::Zstd => zstd(self.zstd.get_or_insert_with(DCtx::create), input, output),
        }?;
        Ok(&output.bytes[..output.filled])
    }
}

/// A buffer that stays initialised between batches, so that reuse costs no zeroing.
struct InflateBuffer {
    bytes: Vec<u8>,
    filled: usize,
    limit: usize,
}

impl InflateBuffer {
    /// One giant batch must not pin its memory for the rest of the run.
    const MAX_KEPT: usize = 8 << 20;
    const GROWTH: usize = 64 << 10;

    fn clear(&mut self) {
        self.filled = 0;
        if self.bytes.len() > Self::MAX_KEPT {
            self.bytes = Vec::new();
        }
    }

    /// Room for at least `wanted` more bytes, or for just enough to show that the limit is passed.
    fn room(&mut self, wanted: usize) -> &mut [u8] {
        let size = self.filled.saturating_add(wanted).min(self.limit + 1);
        if self.bytes.len() < size {
            self.bytes.resize(size, 0);
        }
        &mut self.bytes[self.filled..]
    }

    fn advance(&mut self, count: usize) -> Result<(), Fault> {
        self.filled += count;
        match self.filled > self.limit {
            true => Err(Fault::OverLimit(self.limit)),
            false => Ok(()),
        }
    }

    fn is_at_limit(&self) -> bool {
        self.bytes.len() > self.limit
    }
}

fn bad_stream(codec: Codec, why: impl ToString) -> Fault {
    let why = why.to_string();
    Fault::Compression { codec, why }
}

/// Reads every member and, like the JDK, ignores other bytes after the last.
fn gzip(mut input: &[u8], output: &mut InflateBuffer) -> Result<(), Fault> {
    loop {
        let mut member = flate2::bufread::GzDecoder::new(input);
        loop {
            match member.read(output.room(InflateBuffer::GROWTH)) {
                Ok(0) => break,
                Ok(count) => output.advance(count)?,
                Err(error) => return Err(bad_stream(Codec::Gzip, error)),
            }
        }
        input = member.into_inner();
        if !input.starts_with(&[0x1f, 0x8b]) {
            return Ok(());
        }
    }
}

/// Java writes no content size, so guess and grow. One call reads every frame and, unlike the
/// streaming calls, needs no window whose size the input would choose.
fn zstd(context: &mut DCtx<'_>, input: &[u8], output: &mut InflateBuffer) -> Result<(), Fault> {
    const TOO_SMALL: usize = (ZSTD_ErrorCode::ZSTD_error_dstSize_tooSmall as usize).wrapping_neg();
    let mut wanted = InflateBuffer::GROWTH;
    loop {
        match context.decompress(output.room(wanted), input) {
            Ok(count) => return output.advance(count),
            Err(TOO_SMALL) if output.is_at_limit() => return Err(Fault::OverLimit(output.limit)),
            Err(TOO_SMALL) => wanted = output.bytes.len() * 2,
            Err(code) => return Err(bad_stream(Codec::Zstd, zstd_safe::get_error_name(code))),
        }
    }
}
