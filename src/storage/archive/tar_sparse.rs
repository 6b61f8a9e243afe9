//! The four ways in which tar stores where a sparse file's data lies.

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use tar::{Entry, GnuExtSparseHeader, GnuSparseHeader};

use crate::storage::stream::{Piece, Stream};

pub(super) const BLOCK: u64 = 512;

pub(super) struct SparseMap {
    /// The file's own name, where the member has a made-up one.
    pub name: Option<PathBuf>,
    pub size: u64,
    pub stored_size: u64,
    pub pieces: Vec<Piece>,
}

impl SparseMap {
    /// `None` for a member that is not sparse. Its header is at `header`, and `start` is the position
    /// after its headers.
    pub fn of(
        entry: &mut Entry<'_, impl Read>,
        stream: &dyn Stream,
        header: u64,
        start: u64,
    ) -> io::Result<Option<Self>> {
        if entry.header().entry_type().is_gnu_sparse() {
            let numbers = in_gnu_headers(entry, stream, header)?;
            return Self::new(None, entry.size(), &numbers, start).map(Some);
        }
        let (mut name, mut size, mut numbers, mut is_in_data) = (None, None, Vec::new(), false);
        for attribute in entry.pax_extensions()?.into_iter().flatten() {
            // macOS stores binary attributes, which the crate cannot always split.
            let Ok(attribute) = attribute else { continue };
            let value = attribute.value_bytes();
            match attribute.key_bytes().strip_prefix(b"GNU.sparse.") {
                Some(b"name") => name = Some(OsStr::from_bytes(value).into()),
                Some(b"size" | b"realsize") => size = Some(number(value)?),
                Some(b"offset" | b"numbytes" | b"map") => {
                    for text in value.split(|&byte| byte == b',') {
                        numbers.push(number(text)?);
                    }
                }
                Some(b"major") => is_in_data = value == b"1",
                _ => {}
            }
        }
        let (Some(size), mut start) = (size, start) else {
            return Ok(None);
        };
        if is_in_data {
            let length;
            (numbers, length) = in_data(entry)?;
            start += length.next_multiple_of(BLOCK);
        }
        Self::new(name, size, &numbers, start).map(Some)
    }

    /// `numbers` are each piece's position and size in turn.
    fn new(name: Option<PathBuf>, size: u64, numbers: &[u64], start: u64) -> io::Result<Self> {
        let (mut pieces, mut stored_size, mut end) = (Vec::new(), 0, 0);
        for &[position, length] in numbers.as_chunks().0 {
            if position < end || length > size.checked_sub(position).ok_or_else(bad_map)? {
                return Err(bad_map());
            }
            pieces.extend((length > 0).then_some(Piece {
                position_in_file: position,
                position_in_stream: start.saturating_add(stored_size),
                size: length,
            }));
            (stored_size, end) = (stored_size + length, position + length);
        }
        Ok(Self {
            name,
            size,
            stored_size,
            pieces,
        })
    }
}

/// The crate has checked these headers, but does not show them.
fn in_gnu_headers(
    entry: &Entry<'_, impl Read>,
    stream: &dyn Stream,
    mut position: u64,
) -> io::Result<Vec<u64>> {
    let header = entry.header().as_gnu().ok_or_else(bad_map)?;
    let mut numbers = Vec::new();
    let mut add = |pieces: &[GnuSparseHeader]| {
        pieces
            .iter()
            .filter(|piece| !piece.is_empty())
            .try_for_each(|piece| {
                numbers.extend([piece.offset()?, piece.length()?]);
                io::Result::Ok(())
            })
    };
    add(&header.sparse)?;
    let mut goes_on = header.is_extended();
    while goes_on {
        let mut more = GnuExtSparseHeader::new();
        position += BLOCK;
        stream.read_at(position, more.as_mut_bytes())?;
        add(more.sparse())?;
        goes_on = more.is_extended();
    }
    Ok(numbers)
}

/// A count and then the numbers, one a line, at the start of the data. Also gives their length.
fn in_data(data: impl Read) -> io::Result<(Vec<u64>, u64)> {
    let (mut lines, mut length) = (
        BufReader::with_capacity(BLOCK as usize, data).split(b'\n'),
        0,
    );
    let mut next = || {
        let line = lines.next().ok_or_else(bad_map)??;
        length += line.len() as u64 + 1;
        number(&line)
    };
    let count = next()?.saturating_mul(2);
    let numbers = (0..count).map(|_| next()).collect::<io::Result<_>>()?;
    Ok((numbers, length))
}

fn number(text: &[u8]) -> io::Result<u64> {
    str::from_utf8(text)
        .ok()
        .and_then(|text| text.parse().ok())
        .ok_or_else(bad_map)
}

fn bad_map() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "a sparse member's map is wrong")
}
