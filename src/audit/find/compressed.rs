//! Compressed data inside a payload. What a damaged stream gives before it fails is kept.

use std::io::{self, Read};

use flate2::bufread::{GzDecoder, ZlibDecoder};
use memchr::memchr3_iter;

use super::form::Layer;
use crate::segment::{Codec, Fault, Inflater};

const GZIP: &[u8] = b"\x1f\x8b\x08";
const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";
const LZ4: &[u8] = b"\x04\x22\x4d\x18";
const SNAPPY: &[u8] = b"\x82SNAPPY\0";
/// AWS Glue's framing has a version, a compression byte and a UUID before a zlib stream.
const GLUE_ZLIB: &[u8] = b"\x03\x05";
const GLUE_HEADER: usize = 18;

/// How files start whose content is compressed or encrypted in a way that is not opened here: zip,
/// xz, 7z, framed Snappy, an Avro container, Parquet, PDF, OpenSSL and age.
const SEALED: [&[u8]; 9] = [
    b"PK\x03\x04",
    b"\xfd7zXZ\0",
    b"7z\xbc\xaf\x27\x1c",
    b"\xff\x06\0\0sNaPpY",
    b"Obj\x01",
    b"PAR1\x15",
    b"%PDF-",
    b"Salted__",
    b"age-encryption.org/",
];

pub fn is_sealed(payload: &[u8]) -> bool {
    let is_bzip2 = matches!(payload, [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..]);
    is_bzip2 || SEALED.iter().any(|magic| payload.starts_with(magic))
}

/// Whether `bytes` start with the magic number of any compressed or sealed format.
pub fn is_packed(bytes: &[u8]) -> bool {
    let magics = [GZIP, ZSTD, LZ4, SNAPPY];
    is_sealed(bytes) || magics.iter().any(|magic| bytes.starts_with(magic))
}

/// The stream that starts a payload. Two bytes are all that marks zlib, so it is not sought further in.
pub fn at_start(payload: &[u8]) -> Option<(Layer, usize)> {
    let start = if payload.starts_with(GLUE_ZLIB) {
        GLUE_HEADER
    } else {
        0
    };
    let &[method, flags] = payload.get(start..)?.first_chunk()?;
    match method & 0x8f == 8 && u16::from_be_bytes([method, flags]) % 31 == 0 {
        true => Some((Layer::Zlib, start)),
        false => payload.starts_with(LZ4).then_some((Layer::Lz4, 0)),
    }
}

/// The first stream in `payload` that starts at or after `from`, by its magic number.
pub fn next_stream(payload: &[u8], from: usize) -> Option<(Layer, usize)> {
    let rest = payload.get(from..)?;
    memchr3_iter(GZIP[0], ZSTD[0], SNAPPY[0], rest).find_map(|at| {
        let magics = [
            (Layer::Gzip, GZIP),
            (Layer::Zstd, ZSTD),
            (Layer::Snappy, SNAPPY),
        ];
        let mut magics = magics.into_iter();
        let (layer, _) = magics.find(|(_, magic)| rest[at..].starts_with(magic))?;
        Some((layer, from + at))
    })
}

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
