//! Each codec, in each framing that some client writes.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    None,
    Gzip,
    GzipMembers,
    /// Java's xerial framing.
    Snappy,
    /// Xerial framing with its version words in the wrong byte order.
    SnappyLittleEndian,
    /// Xerial framing whose header recurs.
    SnappyStreams,
    /// One bare block, as librdkafka writes.
    SnappyRaw,
    Lz4,
    /// With the content size, block checksums and a content checksum.
    Lz4Checksums,
    /// Streamed without a content size, as Java writes.
    Zstd,
    ZstdSized,
    ZstdFrames,
}

impl Codec {
    pub const ALL: [Self; 12] = [
        Self::None,
        Self::Gzip,
        Self::GzipMembers,
        Self::Snappy,
        Self::SnappyLittleEndian,
        Self::SnappyStreams,
        Self::SnappyRaw,
        Self::Lz4,
        Self::Lz4Checksums,
        Self::Zstd,
        Self::ZstdSized,
        Self::ZstdFrames,
    ];

    /// Those that a format allows: zstd came with magic 2.
    pub fn for_magic(magic: u8) -> &'static [Self] {
        &Self::ALL[..if magic == 2 { 12 } else { 9 }]
    }

    /// The low three bits of a batch's attributes.
    pub fn id(self) -> u8 {
        match self {
            Self::None => 0,
            Self::Gzip | Self::GzipMembers => 1,
            Self::Snappy | Self::SnappyLittleEndian | Self::SnappyStreams | Self::SnappyRaw => 2,
            Self::Lz4 | Self::Lz4Checksums => 3,
            Self::Zstd | Self::ZstdSized | Self::ZstdFrames => 4,
        }
    }

    pub fn compress(self, plain: &[u8], magic: u8) -> Vec<u8> {
        let in_two = |codec: Self| {
            let (first, second) = plain.split_at(plain.len() / 2);
            [codec.compress(first, magic), codec.compress(second, magic)].concat()
        };
        match self {
            Self::None => plain.to_vec(),
            Self::Gzip => gzip(plain),
            Self::GzipMembers => in_two(Self::Gzip),
            Self::Snappy => xerial(plain, 1i32.to_be_bytes()),
            Self::SnappyLittleEndian => xerial(plain, 1i32.to_le_bytes()),
            Self::SnappyStreams => in_two(Self::Snappy),
            Self::SnappyRaw => snappy_block(plain),
            Self::Lz4 => lz4(plain, false, magic),
            Self::Lz4Checksums => lz4(plain, true, magic),
            Self::Zstd => zstd_stream(plain),
            Self::ZstdSized => zstd::bulk::compress(plain, 1).unwrap(),
            Self::ZstdFrames => in_two(Self::Zstd),
        }
    }
}

fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

fn snappy_block(plain: &[u8]) -> Vec<u8> {
    snap::raw::Encoder::new().compress_vec(plain).unwrap()
}

fn xerial(plain: &[u8], version: [u8; 4]) -> Vec<u8> {
    let mut out = [b"\x82SNAPPY\0".as_slice(), &version, &version].concat();
    for block in plain.chunks(32 * 1024).map(snappy_block) {
        out.extend((block.len() as i32).to_be_bytes());
        out.extend(block);
    }
    out
}

fn lz4(plain: &[u8], checksums: bool, magic: u8) -> Vec<u8> {
    let info = FrameInfo::new()
        .block_size(BlockSize::Max64KB)
        .block_mode(BlockMode::Independent)
        .block_checksums(checksums)
        .content_checksum(checksums)
        .content_size(checksums.then_some(plain.len() as u64));
    let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
    encoder.write_all(plain).unwrap();
    let mut frame = encoder.finish().unwrap();
    if magic == 0 {
        // Kafka once hashed the frame's magic number along with its descriptor.
        let at = if checksums { 14 } else { 6 };
        frame[at] = (twox_hash::XxHash32::oneshot(0, &frame[..at]) >> 8) as u8;
    }
    frame
}

fn zstd_stream(plain: &[u8]) -> Vec<u8> {
    let mut encoder = zstd::stream::Encoder::new(Vec::new(), 1).unwrap();
    encoder.include_contentsize(false).unwrap();
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}
