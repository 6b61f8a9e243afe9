//! A file of which an archive stores only the parts that are not holes.

use std::io;
use std::sync::Arc;

use super::Stream;

/// A stretch that is stored.
#[derive(Clone, Copy, Debug)]
pub(in crate::storage) struct Piece {
    pub position_in_file: u64,
    pub position_in_stream: u64,
    pub size: u64,
}

/// The pieces ascend, and do not overlap. Zeros follow the last one without end.
pub(in crate::storage) struct Sparse {
    pub stream: Arc<dyn Stream>,
    pub pieces: Arc<[Piece]>,
}

impl Piece {
    pub fn end_in_file(&self) -> u64 {
        self.position_in_file + self.size
    }
}

impl Stream for Sparse {
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> io::Result<usize> {
        buffer.fill(0);
        let end = position + buffer.len() as u64;
        let first = self
            .pieces
            .partition_point(|piece| piece.end_in_file() <= position);
        for piece in self.pieces[first..]
            .iter()
            .take_while(|piece| piece.position_in_file < end)
        {
            let start = piece.position_in_file.max(position);
            let part = &mut buffer
                [(start - position) as usize..(piece.end_in_file().min(end) - position) as usize];
            let read = self.stream.read_at(
                piece.position_in_stream + (start - piece.position_in_file),
                part,
            )?;
            if read < part.len() {
                return Ok((start - position) as usize + read);
            }
        }
        Ok(buffer.len())
    }

    fn reserve(&self, size: u64) -> io::Result<()> {
        self.stream.reserve(size)
    }
}
