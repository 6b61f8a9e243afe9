//! Writes a run as a partition directory.

use std::path::Path;

use anyhow::{Context, Result};

use super::runs::Run;
use super::sources::Sources;
use crate::recover::segment_writer::SegmentWriter;
use crate::recover::staging::create_folder;
use crate::segment::Header;
use crate::storage::Bytes;

/// Kafka's default `segment.bytes`.
const SEGMENT_BYTES: usize = 1 << 30;

pub(super) struct Copier<'a> {
    sources: &'a Sources,
    /// The file that was read last, by its number.
    open: Option<(usize, Bytes)>,
}

struct Partition<'a> {
    folder: &'a Path,
    /// With its base offset and its size.
    active: Option<(SegmentWriter, i64, usize)>,
}

impl<'a> Copier<'a> {
    pub fn new(sources: &'a Sources) -> Self {
        Self {
            sources,
            open: None,
        }
    }

    pub fn write(&mut self, run: &Run<'_>, folder: &Path) -> Result<()> {
        create_folder(folder)?;
        let (active, mut batch) = (None, Vec::new());
        let mut partition = Partition { folder, active };
        for piece in &run.pieces {
            let bytes = self.bytes(piece.file)?;
            let path = self.sources.files[piece.file].display();
            let changed = || format!("{path} changed while it was read, or its disk failed");
            let extents = piece.extents().map(|it| bytes.get(it));
            let extents = Option::<Vec<_>>::from_iter(extents).with_context(changed)?;
            let rejoined = (extents.len() > 1).then(|| extents.concat());
            let mut rest = rejoined.as_deref().unwrap_or(extents[0]);
            while !rest.is_empty() {
                let header = copy_checked(rest, &mut batch).with_context(changed)?;
                partition.append(&header, &batch)?;
                rest = &rest[header.size..];
            }
        }
        partition.close_segment()
    }

    pub fn bytes(&mut self, file: usize) -> Result<Bytes> {
        if let Some((_, bytes)) = self.open.as_ref().filter(|(open, _)| *open == file) {
            return Ok(bytes.clone());
        }
        let bytes = self.sources.bytes(file)?;
        self.open = Some((file, bytes.clone()));
        Ok(bytes)
    }
}

/// Copies the first batch, and checks the copy, which nothing else can change.
fn copy_checked(bytes: &[u8], batch: &mut Vec<u8>) -> Option<Header> {
    let header = Header::parse(bytes).ok()?;
    bytes[..header.size].clone_into(batch);
    header.check_crc(batch).ok().map(|()| header)
}

impl Partition<'_> {
    fn append(&mut self, header: &Header, batch: &[u8]) -> Result<()> {
        let is_full = self.active.as_ref().is_some_and(|(_, base_offset, size)| {
            size + batch.len() > SEGMENT_BYTES || header.last_offset - base_offset > i32::MAX.into()
        });
        if is_full {
            self.close_segment()?;
        }
        let (writer, _, size) = match &mut self.active {
            Some(active) => active,
            none => {
                let writer = SegmentWriter::create(self.folder, header.base_offset)?;
                none.insert((writer, header.base_offset, 0))
            }
        };
        *size += batch.len();
        writer.append(header, batch)
    }

    fn close_segment(&mut self) -> Result<()> {
        self.active.take().map_or(Ok(()), |it| it.0.finish())
    }
}
