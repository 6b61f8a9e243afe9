//! Lists a tar archive in one pass, and notes where each member's bytes lie.

use std::cell::Cell;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tar::{Entry, EntryType};

use super::tar_sparse::{BLOCK, SparseMap};
use super::tree::{Data, Member, Node, OverLimit, Tree};
use crate::storage::interface::Bytes;
use crate::storage::stream::{self, Stream};
use crate::util::text::size;

/// The most that one member's long names, attributes and sparse map may take.
const MOST_HEADER_BYTES: u64 = 4 << 20;
/// Small files of a packed archive are kept as they pass. Seeking to each would cost more.
const HELD_FILE: u64 = 4 << 10;
const MOST_HELD: u64 = 24 << 20;

pub(super) fn is_tar(stream: &dyn Stream) -> io::Result<bool> {
    let mut header = [0; BLOCK as usize];
    stream.read_at(0, &mut header)?;
    Ok(header[257..].starts_with(b"ustar") || is_header(&header))
}

/// Whether the block has a header's checksum. The oldest format and a volume label have no magic.
fn is_header(block: &[u8; BLOCK as usize]) -> bool {
    let stored = tar::Header::from_byte_slice(block);
    let mut mended = stored.clone();
    mended.set_cksum();
    stored
        .cksum()
        .is_ok_and(|sum| mended.cksum().is_ok_and(|it| it == sum))
}

/// A stream as the `tar` crate wants it, which would otherwise read a name of any length.
struct Reader<'a> {
    stream: &'a dyn Stream,
    /// Where the crate takes the archive to start.
    origin: u64,
    position: &'a Cell<u64>,
    allowance: &'a Cell<u64>,
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.allowance.get().checked_sub(buffer.len() as u64);
        let too_long = || {
            io::Error::other(format!(
                "a member's headers take over {}",
                size(MOST_HEADER_BYTES)
            ))
        };
        self.allowance.set(left.ok_or_else(too_long)?);
        let count = self.stream.read_at(self.position.get(), buffer)?;
        self.position.set(self.position.get() + count as u64);
        // A whole archive ends with a block of zeros, and never within a header.
        match count {
            0 if !buffer.is_empty() => Err(io::Error::new(
                io::ErrorKind::UnexpectedEof,
                "it is cut short",
            )),
            _ => Ok(count),
        }
    }
}

impl Seek for Reader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let SeekFrom::Current(step) = to else {
            return Err(io::ErrorKind::Unsupported.into());
        };
        self.position
            .set(self.position.get().saturating_add_signed(step));
        Ok(self.position.get() - self.origin)
    }
}

struct Lister<'a> {
    stream: &'a dyn Stream,
    tree: Tree,
    /// The unpacked size past which the archive is refused.
    limit: u64,
    held: u64,
    /// A file that is put in the tree only once it is known how much of it is there.
    last_file: Option<(PathBuf, Member)>,
    last_name: Option<PathBuf>,
}

/// `progress` is told how far into the packed bytes the pass has come.
pub(super) fn list(
    stream: &dyn Stream,
    limit: u64,
    progress: &dyn Fn(u64),
) -> Result<Tree, OverLimit> {
    let mut lister = Lister {
        stream,
        tree: Tree::new(),
        limit,
        held: 0,
        last_file: None,
        last_name: None,
    };
    let mut next = Some(after_label(stream));
    while let Some(start) = next {
        let position = Cell::new(start);
        let Err(why) = lister.take_all(&position, progress) else {
            break;
        };
        let why = match why.downcast::<OverLimit>() {
            Ok(over_limit) => return Err(over_limit),
            Err(why) => why,
        };
        next = next_header(stream, position.get().max(start + BLOCK), limit);
        lister.note_failure(&why, next);
    }
    lister.flush()?;
    Ok(lister.tree)
}

/// GNU tar leaves a volume label's size blank, which the crate takes for damage.
fn after_label(stream: &dyn Stream) -> u64 {
    let mut block = [0; BLOCK as usize];
    let is_label = stream.read_at(0, &mut block).is_ok()
        && is_header(&block)
        && tar::Header::from_byte_slice(&block).entry_type().as_byte() == b'V';
    if is_label { BLOCK } else { 0 }
}

/// The first header from `position` on.
fn next_header(stream: &dyn Stream, position: u64, limit: u64) -> Option<u64> {
    let mut buffer = [[0; BLOCK as usize]; 32];
    let starts = (position.next_multiple_of(BLOCK)..limit).step_by(size_of_val(&buffer));
    for start in starts {
        let count = stream.read_at(start, buffer.as_flattened_mut()).ok();
        let blocks = &buffer[..count.filter(|&it| it > 0)? / BLOCK as usize];
        if let Some(index) = blocks.iter().position(is_header) {
            return Some(start + index as u64 * BLOCK);
        }
    }
    None
}

/// Reads on to the packing's own checksum, from after the block of zeros that ends an archive.
fn check_end(stream: &dyn Stream, position: &Cell<u64>, limit: u64) -> io::Result<()> {
    let (mut buffer, start) = ([0; 16 << 10], position.get());
    while position.get() < limit {
        let count = stream.read_at(position.get(), &mut buffer)?;
        if buffer[..count].iter().any(|&byte| byte != 0) {
            return Err(io::Error::other(
                "it goes on after a block of zeros, which ends an archive",
            ));
        } else if count == 0 {
            break;
        }
        position.set(position.get() + count as u64);
    }
    // A writer pads to a whole record, which is 10 KiB or else a power of two.
    let (end, zeros) = (position.get(), position.get() - start);
    match zeros <= BLOCK + (20 * BLOCK).max(1 << end.trailing_zeros().min(24)) {
        true => Ok(()),
        false => Err(io::Error::other(format!(
            "it ends in {} of zeros, as a copy does that did not finish",
            size(zeros)
        ))),
    }
}

impl Lister<'_> {
    /// Takes the members from `position` on, and leaves it where reading stopped.
    fn take_all(&mut self, position: &Cell<u64>, progress: &dyn Fn(u64)) -> io::Result<()> {
        let (origin, allowance) = (position.get(), Cell::new(MOST_HEADER_BYTES));
        let mut archive = tar::Archive::new(Reader {
            stream: self.stream,
            origin,
            position,
            allowance: &allowance,
        });
        for entry in archive.entries_with_seek()? {
            let (mut entry, start) = (entry?, position.get());
            let header = origin + entry.raw_header_position();
            self.last_name = Some(self.take(&mut entry, header, start)?);
            allowance.set(MOST_HEADER_BYTES);
            progress(self.stream.packed_position().unwrap_or(start));
        }
        check_end(self.stream, position, self.limit)
    }

    /// `next` is where the listing goes on.
    fn note_failure(&mut self, why: &io::Error, next: Option<u64>) {
        let name = self.last_name.as_deref().map(Path::display);
        self.tree.complain(match (name, next) {
            (None, None) => format!("{why}; no member can be read"),
            (Some(name), None) => {
                format!("{why}; {name} is the last member that can be read, perhaps in part")
            }
            (None, Some(next)) => format!("{why}; the members before byte {next} cannot be read"),
            (Some(name), Some(next)) => {
                format!("{why}; the members between {name} and byte {next} cannot be read")
            }
        });
        if let Some((_, member)) = &mut self.last_file
            && let (&Data::Stored(start), None) = (&member.data, next)
        {
            let (end, _) = stream::find_end(self.stream, start, start + member.size);
            member.size = member.size.min(end - start);
        }
    }

    /// The member's header is at `header`, and its data begins at `start`. Returns its name.
    fn take(
        &mut self,
        entry: &mut Entry<'_, Reader<'_>>,
        header: u64,
        start: u64,
    ) -> io::Result<PathBuf> {
        self.flush().map_err(io::Error::other)?;
        let sparse = SparseMap::of(entry, self.stream, header, start)?;
        let real_name = sparse.as_ref().and_then(|map| map.name.clone());
        let name = real_name.map_or_else(|| entry.path().map(|it| it.into_owned()), Ok)?;
        let stored = sparse.as_ref().map_or(entry.size(), |map| map.stored_size);
        if start.saturating_add(stored) > self.limit {
            let why = format!(
                "it claims to unpack to over {}, which no real disk of its size does",
                size(self.limit)
            );
            return Err(io::Error::other(OverLimit(why)));
        }
        let target = || {
            entry
                .link_name()
                .map(|it| it.unwrap_or_default().into_owned())
        };
        let node = match entry.header().entry_type() {
            EntryType::Directory => Node::Folder(Default::default()),
            EntryType::Symlink => Node::Link(target()?),
            EntryType::Link => Node::Link(Path::new("/").join(target()?)),
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let seconds = entry.header().mtime().ok();
                let modified = seconds
                    .and_then(|it| SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(it)));
                let (size, data) = match sparse {
                    Some(map) => (map.size, Data::Sparse(map.pieces.into())),
                    None => (
                        stored,
                        self.hold(start, stored).unwrap_or(Data::Stored(start)),
                    ),
                };
                self.last_file = Some((
                    name.clone(),
                    Member {
                        size,
                        modified,
                        data,
                    },
                ));
                return Ok(name);
            }
            _ => return Ok(name),
        };
        // A file that was named twice is stored the second time as a hard link to itself.
        if !matches!(&node, Node::Link(target) if *target == Path::new("/").join(&name)) {
            self.tree.insert(&name, node).map_err(io::Error::other)?;
        }
        Ok(name)
    }

    fn hold(&mut self, start: u64, size: u64) -> Option<Data> {
        let is_worth_it = size <= HELD_FILE && self.held + size <= MOST_HELD;
        if !is_worth_it || self.stream.packed_position().is_none() {
            return None;
        }
        self.held += size;
        let bytes = stream::read_exactly(self.stream, start..start + size).ok()?;
        Some(Data::Held(Bytes::new(bytes)))
    }

    fn flush(&mut self) -> Result<(), OverLimit> {
        let file = self.last_file.take();
        file.map_or(Ok(()), |(name, member)| {
            self.tree.insert(&name, Node::File(member))
        })
    }
}
