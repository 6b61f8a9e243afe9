//! The `.rsm-manifest` that Aiven's plug-in uploads last, and that describes a segment's objects.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use byteorder::{BigEndian, ReadBytesExt};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::storage::location::Location;

/// The plug-in's own limit on its list of chunk sizes.
const LONGEST_SIZE_LIST: usize = 10 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    version: String,
    pub(super) chunk_index: ChunkIndex,
    segment_indexes: BTreeMap<String, Option<Place>>,
    pub(super) compression: bool,
    encryption: Option<IgnoredAny>,
    #[serde(rename = "remoteLogSegmentMetadata")]
    pub segment: Option<SegmentMetadata>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ChunkIndex {
    pub original_chunk_size: u32,
    pub original_file_size: u32,
    #[serde(flatten)]
    sizes: ChunkSizes,
}

/// The sizes of the chunks as they are stored.
#[derive(Deserialize)]
#[serde(
    tag = "type",
    rename_all = "lowercase",
    rename_all_fields = "camelCase"
)]
enum ChunkSizes {
    Fixed {
        transformed_chunk_size: u32,
        final_transformed_chunk_size: u32,
    },
    Variable {
        transformed_chunks: String,
    },
}

/// Where an index lies in the `.indexes` object.
#[derive(Clone, Copy, Deserialize)]
struct Place {
    position: u32,
    size: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SegmentMetadata {
    remote_log_segment_id: serde_json::Value,
    /// The last offset, which is included.
    pub end_offset: i64,
    pub segment_leader_epochs: BTreeMap<i32, i64>,
}

impl SegmentMetadata {
    pub fn topic(&self) -> Option<&str> {
        self.remote_log_segment_id["topicIdPartition"]["topicPartition"]["topic"].as_str()
    }
}

impl Manifest {
    pub const EXTENSION: &str = "rsm-manifest";

    /// The manifest of the segment to which `object` belongs.
    pub fn beside(object: &Location) -> io::Result<Self> {
        let file = object.at(object.with_extension(Self::EXTENSION));
        Self::parse(&file.read_small()?.ok_or(io::ErrorKind::NotFound)?)
    }

    pub fn parse(json: &[u8]) -> io::Result<Self> {
        let manifest: Self = serde_json::from_slice(json)?;
        match manifest.version.as_str() {
            "1" => Ok(manifest),
            other => Err(io::Error::other(format!("version {other:?} is not known"))),
        }
    }

    pub fn is_encrypted(&self) -> bool {
        self.encryption.is_some()
    }

    /// The part of the `.indexes` object that Kafka would keep in a file with this extension.
    pub fn index(&self, extension: &str) -> Option<Range<usize>> {
        let name = match extension {
            "index" => "offset",
            "timeindex" => "timestamp",
            "txnindex" => "transaction",
            "leader_epoch_checkpoint" => "leaderEpoch",
            _ => return None,
        };
        let Place { position, size } = (*self.segment_indexes.get(name)?)?;
        Some(position as usize..position as usize + size as usize)
    }
}

impl ChunkIndex {
    /// Where each chunk starts in the `.log` object, and then where the last one ends.
    pub fn boundaries(&self) -> io::Result<Vec<usize>> {
        let count = match self.original_chunk_size {
            0 => usize::MAX,
            size => self.original_file_size.div_ceil(size) as usize,
        };
        if count > LONGEST_SIZE_LIST / size_of::<u32>() {
            return Err(io::Error::other("its chunk size is too small"));
        }
        let sizes = match &self.sizes {
            &ChunkSizes::Fixed {
                transformed_chunk_size: size,
                final_transformed_chunk_size: last,
            } => {
                Vec::from_iter((1..=count).map(|n| u64::from(if n < count { size } else { last })))
            }
            ChunkSizes::Variable { transformed_chunks } => decode_sizes(transformed_chunks, count)?,
        };
        let ends = sizes.into_iter().scan(0, |end, size| {
            *end += size as usize;
            Some(*end)
        });
        Ok(std::iter::once(0).chain(ends).collect())
    }
}

/// A count, then all sizes but the last as a base and short differences, and then the last size.
fn decode_sizes(text: &str, count: usize) -> io::Result<Vec<u64>> {
    let packed = BASE64_STANDARD.decode(text).map_err(io::Error::other)?;
    let list = zstd::bulk::decompress(&packed, LONGEST_SIZE_LIST)?;
    let mut list = &list[..];
    if list.read_u32::<BigEndian>()? as usize != count {
        return Err(io::Error::other("its chunks do not add up to the segment"));
    }
    let mut sizes = Vec::new();
    if count > 1 {
        let (base, width) = (list.read_u32::<BigEndian>()?, list.read_u8()?);
        if !(1..=4).contains(&width) {
            return Err(io::Error::other("its list of chunk sizes is malformed"));
        }
        for _ in 1..count {
            sizes.push(u64::from(base) + list.read_uint::<BigEndian>(width.into())?);
        }
    }
    if count > 0 {
        sizes.push(list.read_u32::<BigEndian>()?.into());
    }
    Ok(sizes)
}
