//! Why a stretch of a segment gives no records.

use super::Codec;

/// What is wrong with the bytes at one position.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("the rest of the file is zeros")]
    ZeroTail,
    #[error("the file ends in the middle of a batch")]
    Torn,
    #[error("a run of zeros has replaced the data")]
    Hole,
    #[error("the batch length {0} is wrong")]
    Length(i32),
    #[error("the magic byte {0} is wrong")]
    Magic(u8),
    #[error("the stored CRC is {stored:#010x} but the bytes give {computed:#010x}")]
    Crc { stored: u32, computed: u32 },
    #[error("the batch claims offset {0}, which its neighbours or the segment names contradict")]
    Offset(i64),
    #[error("the batches from here on pass offset {0}, where the next segment starts")]
    Overlap(i64),
    #[error("the compression type {0} is unknown")]
    UnknownCodec(u8),
    #[error("the {codec} stream is bad: {why}")]
    Compression { codec: Codec, why: String },
    #[error("the CRC matches but {0}")]
    Records(&'static str),
    #[error("the batch is over the limit of {0} bytes once decoded (see --max-batch-bytes)")]
    OverLimit(usize),
    #[error("the file cannot be read: {0}")]
    Unreadable(String),
}
