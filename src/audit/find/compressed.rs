//! Compressed data inside a payload. What a damaged stream gives before it fails is kept.

use std::io::{self, Read};

use flate2::bufread::{GzDecoder, ZlibDecoder};

use super::form::Layer;
use super::magic::{GZIP, ZSTD};
use crate::segment::{Codec, Fault, Inflater};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The stream was this long, or at least this long.
    Whole(usize),
    Broken,
    OverLimit,
}

/// Inflates the stream that starts `input`, to about `limit` bytes at most.
pub fn inflate(layer: Layer, input: &[u8], limit: usize) -> (Vec<u8>, Ending) {
    let codec = match layer {
        Layer::Lz4 => Codec::Lz4,
        Layer::Snappy => Codec::Snappy,
        _ => return inflate_frames(layer, input, limit),
    };
    match Inflater::new(limit).inflate(codec, 2, input) {
        Ok(plain) => (plain.to_vec(), Ending::Whole(1)),
        Err(Fault::OverLimit(_)) => (Vec::new(), Ending::OverLimit),
        Err(_) => (Vec::new(), Ending::Broken),
    }
}

fn inflate_frames(layer: Layer, input: &[u8], limit: usize) -> (Vec<u8>, Ending) {
    let (mut plain, mut rest) = (Vec::new(), input);
    loop {
        let room = ((limit - plain.len()) as u64).saturating_add(1);
        let read = frame(layer, &mut rest).and_then(|it| it.take(room).read_to_end(&mut plain));
        let ending = match (read, layer) {
            _ if plain.len() > limit => Ending::OverLimit,
            (Err(_), _) => Ending::Broken,
            (_, Layer::Gzip) if rest.starts_with(GZIP) => continue,
            (_, Layer::Zstd) if rest.starts_with(ZSTD) => continue,
            _ => Ending::Whole(input.len() - rest.len()),
        };
        return (plain, ending);
    }
}

fn frame<'a>(layer: Layer, input: &'a mut &[u8]) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match layer {
        Layer::Gzip => Box::new(GzDecoder::new(input)),
        Layer::Zstd => Box::new(zstd::Decoder::with_buffer(input)?.single_frame()),
        _ => Box::new(ZlibDecoder::new(input)),
    })
}
