//! Knows compressed and sealed data by its first bytes, and tells it from bytes that only look so.

use memchr::memmem;

use super::form::Layer;
use super::pairs::Pairs;

pub const GZIP: &[u8] = b"\x1f\x8b\x08";
pub const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";
const LZ4: &[u8] = b"\x04\x22\x4d\x18";
/// AWS Glue's framing has a version, a compression byte and a UUID before a zlib stream.
const GLUE_ZLIB: &[u8] = b"\x03\x05";
const GLUE_HEADER: usize = 18;
/// Other bytes pass for the start of a zlib stream once in 2,000, but hardly ever inflate this far.
pub const CONVINCING_OUTPUT: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Packing {
    Stream(Layer),
    /// Compressed or encrypted in a way that is not opened here.
    Sealed,
}

const MAGICS: [(&[u8], Packing); 18] = [
    (GZIP, Packing::Stream(Layer::Gzip)),
    (ZSTD, Packing::Stream(Layer::Zstd)),
    (LZ4, Packing::Stream(Layer::Lz4)),
    (b"\x82SNAPPY\0", Packing::Stream(Layer::Snappy)),
    // With the usual window, at each of the four levels.
    (b"\x78\x01", Packing::Stream(Layer::Zlib)),
    (b"\x78\x5e", Packing::Stream(Layer::Zlib)),
    (b"\x78\x9c", Packing::Stream(Layer::Zlib)),
    (b"\x78\xda", Packing::Stream(Layer::Zlib)),
    // Zip, bzip2, xz, 7z, framed Snappy, an Avro container, Parquet, PDF, OpenSSL and age.
    (b"PK\x03\x04", Packing::Sealed),
    (b"BZh", Packing::Sealed),
    (b"\xfd7zXZ\0", Packing::Sealed),
    (b"7z\xbc\xaf\x27\x1c", Packing::Sealed),
    (b"\xff\x06\0\0sNaPpY", Packing::Sealed),
    (b"Obj\x01", Packing::Sealed),
    (b"PAR1\x15", Packing::Sealed),
    (b"%PDF-", Packing::Sealed),
    (b"Salted__", Packing::Sealed),
    (b"age-encryption.org/", Packing::Sealed),
];

static FIRST_BYTES: Pairs = {
    let (mut pairs, mut index) = (Pairs::EMPTY, 0);
    while index < MAGICS.len() {
        pairs.add([MAGICS[index].0[0], MAGICS[index].0[1]]);
        index += 1;
    }
    pairs
};

fn packing(bytes: &[u8]) -> Option<Packing> {
    let (magic, packing) = MAGICS.iter().find(|(magic, _)| bytes.starts_with(magic))?;
    let is_bzip2 = matches!(bytes, [_, _, _, _, b'1', b'A', b'Y', ..]);
    (*magic != b"BZh" || is_bzip2).then_some(*packing)
}

/// Whether `bytes` start with the magic number of a compressed or sealed file. Zlib has none.
pub fn is_packed(bytes: &[u8]) -> bool {
    packing(bytes).is_some_and(|it| it != Packing::Stream(Layer::Zlib))
}

/// Where a zlib stream with any window starts, if it is the whole payload or follows Glue's framing.
pub fn leading_zlib(payload: &[u8]) -> Option<usize> {
    let start = match payload.starts_with(GLUE_ZLIB) {
        true => GLUE_HEADER,
        false => 0,
    };
    let &[method, flags] = payload.get(start..)?.first_chunk()?;
    (method & 0x8f == 8 && u16::from_be_bytes([method, flags]) % 31 == 0).then_some(start)
}

/// The first packed data in `payload` that starts at or after `from`.
#[inline]
pub fn next(payload: &[u8], from: usize) -> Option<(Packing, usize)> {
    let pairs = (from..).zip(payload.get(from..)?.array_windows());
    let mut candidates = pairs.filter(|(_, pair)| FIRST_BYTES.has(**pair));
    candidates.find_map(|(at, _)| {
        let packing = packing(&payload[at..])?;
        let counts = at == 0 || packing != Packing::Sealed || has_header(&payload[at..]);
        counts.then_some((packing, at))
    })
}

/// Whether a stream that failed after giving `plain` was surely one, even in bytes that are mostly
/// noise. `is_first` says that nothing comes before it.
pub fn is_surely_stream(layer: Layer, stream: &[u8], is_first: bool, plain: &[u8]) -> bool {
    let start = plain.get(..CONVINCING_OUTPUT);
    match layer {
        // Noise seldom has valid Huffman tables, and does not inflate to text by them.
        Layer::Zlib => {
            let is_letter = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
            let has_tables = stream.get(2).is_some_and(|block| block & 6 == 4);
            has_tables && start.is_some_and(|it| it.iter().all(is_letter))
        }
        Layer::Gzip | Layer::Zstd => has_header(stream) && (is_first || start.is_some()),
        _ => has_header(stream),
    }
}

/// Whether a short magic number, which a few gigabytes of any data have, goes on as its format must.
fn has_header(bytes: &[u8]) -> bool {
    match bytes {
        [0x1f, 0x8b, _, rest @ ..] => {
            matches!(rest, [..0x20, _, _, _, _, 0 | 2 | 4, ..=19 | 255, ..])
        }
        [0x28, 0xb5, _, _, rest @ ..] => rest.first().is_some_and(|flags| flags & 0x18 == 0),
        [0x04, 0x22, _, _, rest @ ..] => {
            matches!(rest, [0x40..0x80, 0x40 | 0x50 | 0x60 | 0x70, ..])
        }
        [b'P', b'K', _, _, rest @ ..] => matches!(rest, [..64, 0, _, _, _, 0, ..]),
        [b'P', b'A', _, _, _, rest @ ..] => matches!(rest, [..8, 0x15, ..]),
        [b'%', _, _, _, _, rest @ ..] => matches!(rest, [b'1' | b'2', b'.', ..]),
        [b'O', rest @ ..] => memmem::find(&rest[..rest.len().min(1024)], b"avro.").is_some(),
        _ => true,
    }
}
