//! Lists a zip archive by its central directory, or without one by its members' own headers.

use std::ffi::OsStr;
use std::io::Cursor;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use byteorder::{ByteOrder, LittleEndian};
use memchr::memmem;
use zip::ZipArchive;

use super::tree::{Data, Member, Node, OverLimit, Tree};
use crate::storage::interface::Bytes;
use crate::storage::stream::{self, Deflate, LARGEST_FILE, Stream};

pub(super) const MAGIC: &[u8] = b"PK\x03\x04";
const DESCRIPTOR: &[u8] = b"PK\x07\x08";
const LOCAL_HEADER: usize = 30;
const STORED: u16 = 0;
const DEFLATED: u16 = 8;
/// Bits of a member's flags.
const ENCRYPTED: u16 = 1;
const SIZES_FOLLOW: u16 = 8;

/// The header that stands before each member's data.
struct LocalHeader<'a> {
    name: &'a [u8],
    flags: u16,
    method: u16,
    packed_size: u64,
    data_start: u64,
}

pub(super) fn list(file: &Bytes) -> Result<Tree, OverLimit> {
    let mut tree = Tree::new();
    let archive = ZipArchive::new(Cursor::new(&**file)).map_err(|why| why.to_string());
    let archive = archive.and_then(|archive| match lists_all(&archive, file) {
        true => Ok(archive),
        false => Err("its directory leaves members out".to_owned()),
    });
    let archive = match archive {
        Ok(archive) => archive,
        Err(why) => {
            let last = walk(file, &mut tree)?;
            let last = last.map_or("no member can be read".to_owned(), |name| {
                format!(
                    "{} is the last member that can be read, perhaps in part",
                    name.display()
                )
            });
            tree.complain(format!("it is cut short or damaged ({why}); {last}"));
            return Ok(tree);
        }
    };
    for entry in (0..archive.len()).filter_map(|index| archive.by_index_data(index).ok()) {
        let name = path(entry.name_raw());
        let header = LocalHeader::at(file, entry.header_start() as usize);
        let data = header.map_or(
            Data::Unreadable("its header in the archive is damaged"),
            |it| it.data(entry.compressed_size()),
        );
        let node = match data {
            _ if is_folder(entry.name_raw()) => Node::Folder(Default::default()),
            Data::Stored(start) if entry.is_symlink() => {
                let target = file
                    .get(start as usize..)
                    .and_then(|rest| rest.get(..entry.size().min(4096) as usize));
                Node::Link(path(target.unwrap_or_default()))
            }
            data => file_node(entry.size(), data),
        };
        tree.insert(&name, node)?;
    }
    Ok(tree)
}

/// In a cut archive, the directory that is found may be that of a member which is itself a zip.
fn lists_all(archive: &ZipArchive<Cursor<&[u8]>>, file: &[u8]) -> bool {
    let entries = (0..archive.len()).filter_map(|index| archive.by_index_data(index).ok());
    let mut members = Vec::from_iter(entries.map(|entry| {
        let start = entry.header_start();
        let data = LocalHeader::at(file, start as usize).map_or(start, |it| it.data_start);
        (start, data.saturating_add(entry.compressed_size()))
    }));
    members.sort_unstable();
    members.push((archive.central_directory_start(), 0));
    let mut reached = 0;
    members.into_iter().all(|(start, end)| {
        let between = file.get(std::mem::replace(&mut reached, end) as usize..start as usize);
        memmem::find(between.unwrap_or_default(), MAGIC).is_none()
    })
}

/// The size of stored data that is followed by a record of its sizes. All of it, if that is cut off.
fn size_by_descriptor(data: &[u8]) -> u64 {
    let is_own = |&at: &usize| data[at..].get(8..12) == Some(&(at as u32).to_le_bytes());
    let end = memmem::find_iter(data, DESCRIPTOR).find(is_own);
    end.unwrap_or(data.len()) as u64
}

/// Goes from header to header, and returns the last member's name.
fn walk(file: &Bytes, tree: &mut Tree) -> Result<Option<PathBuf>, OverLimit> {
    let (mut position, mut last) = (0, None);
    while let Some(header) = LocalHeader::at(file, position) {
        let start = header.data_start;
        let rest = file.slice(start as usize..file.len()).unwrap_or_default();
        let (size, packed_size) = match header.data(0) {
            // The sizes may follow the data or be in a zip64 field, but the stream knows its own end.
            Data::Deflated(_) => {
                let stream = Deflate::raw(rest, 0);
                let (size, _) = stream::find_end(&stream, 0, LARGEST_FILE);
                (size, stream.packed_position().unwrap_or(0))
            }
            _ if header.flags & SIZES_FOLLOW != 0 && !is_folder(header.name) => {
                let size = size_by_descriptor(&rest);
                (size, size)
            }
            _ => (
                header.packed_size.min(rest.len() as u64),
                header.packed_size.min(rest.len() as u64),
            ),
        };
        let node = match is_folder(header.name) {
            true => Node::Folder(Default::default()),
            false => file_node(size, header.data(packed_size)),
        };
        tree.insert(last.insert(path(header.name)), node)?;
        position = (start + packed_size) as usize;
        match memmem::find(&file[position..], MAGIC) {
            Some(distance) => position += distance,
            None => break,
        }
    }
    Ok(last)
}

impl<'a> LocalHeader<'a> {
    fn at(file: &'a [u8], position: usize) -> Option<Self> {
        let rest = file
            .get(position..)
            .filter(|rest| rest.starts_with(MAGIC))?;
        let (fixed, rest) = rest.split_at_checked(LOCAL_HEADER)?;
        let field = |at: usize| LittleEndian::read_u16(&fixed[at..]);
        let (name_length, extra_length) = (usize::from(field(26)), usize::from(field(28)));
        Some(Self {
            name: &rest.get(..name_length + extra_length)?[..name_length],
            flags: field(6),
            method: field(8),
            packed_size: LittleEndian::read_u32(&fixed[18..]).into(),
            data_start: (position + LOCAL_HEADER + name_length + extra_length) as u64,
        })
    }

    fn data(&self, packed_size: u64) -> Data {
        match self.method {
            _ if self.flags & ENCRYPTED != 0 => {
                Data::Unreadable("it is encrypted; unpack the archive first")
            }
            STORED => Data::Stored(self.data_start),
            DEFLATED => {
                Data::Deflated(self.data_start..self.data_start.saturating_add(packed_size))
            }
            _ => Data::Unreadable("it is neither stored nor deflated; unpack the archive first"),
        }
    }
}

fn file_node(size: u64, data: Data) -> Node {
    // Zip's times have no zone.
    let modified = None;
    Node::File(Member {
        size,
        modified,
        data,
    })
}

fn is_folder(name: &[u8]) -> bool {
    name.ends_with(b"/") || name.ends_with(b"\\")
}

/// Some tools on Windows write its own separator.
fn path(name: &[u8]) -> PathBuf {
    let name = Vec::from_iter(
        name.iter()
            .map(|&byte| if byte == b'\\' { b'/' } else { byte }),
    );
    OsStr::from_bytes(&name).into()
}
