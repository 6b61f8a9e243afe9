//! Lists a tar archive in one pass, and notes where each member's bytes lie.

use std::cell::Cell;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tar::{Entry, EntryType};

use super::tar_sparse::SparseMap;
use super::tree::{Data, Member, Node, OverLimit, Tree};
use crate::storage::interface::Bytes;
use crate::storage::stream::{self, Stream};
use crate::util::text::size;

pub(super) const BLOCK: u64 = 512;
/// The most that one member's long names, attributes and sparse map may take.
const MOST_HEADER_BYTES: u64 = 4 << 20;
/// Small files of a packed archive are kept as they pass. Seeking to each would cost more.
const HELD_FILE: u64 = 4 << 10;
const MOST_HELD: u64 = 24 << 20;

pub(super) fn is_tar(stream: &dyn Stream) -> io::Result<bool> {
    let mut header = [0; BLOCK as usize];
    stream.read_at(0, &mut header)?;
    Ok(header[257..].starts_with(b"ustar"))
}

/// A stream as the `tar` crate wants it, which would otherwise read a name of any length.
struct Reader<'a> {
    stream: &'a dyn Stream,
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
        Ok(self.position.get())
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
    };
    let (position, allowance) = (Cell::new(0), Cell::new(MOST_HEADER_BYTES));
    let mut archive = tar::Archive::new(Reader {
        stream,
        position: &position,
        allowance: &allowance,
    });
    let (mut last_name, mut last_start) = (PathBuf::new(), 0);
    let mut read_all = || {
        for entry in archive.entries_with_seek()? {
            let mut entry = entry?;
            last_start = position.get();
            last_name = lister.take(&mut entry, last_start)?;
            allowance.set(MOST_HEADER_BYTES);
            progress(stream.packed_position().unwrap_or(last_start));
        }
        check_end(stream, position.get(), limit)
    };
    let failure = read_all().err();
    let failure = match failure.map(|error| error.downcast::<OverLimit>()) {
        Some(Ok(over_limit)) => return Err(over_limit),
        other => other.and_then(Result::err),
    };
    if let Some(why) = failure {
        let rest = match last_name.as_os_str().is_empty() {
            true => "no member can be read".to_owned(),
            false => format!(
                "{} is the last member that can be read, perhaps in part",
                last_name.display()
            ),
        };
        lister.tree.complain(format!("{why}; {rest}"));
        if let Some((
            _,
            member @ Member {
                data: Data::Stored(_),
                ..
            },
        )) = &mut lister.last_file
        {
            let (end, _) = stream::find_end(stream, last_start, last_start + member.size);
            member.size = member.size.min(end - last_start);
        }
    }
    lister.flush()?;
    Ok(lister.tree)
}

/// Reads on to the packing's own checksum. Anything but zeros after the first block of zeros is
/// members behind a hole, or a second archive.
fn check_end(stream: &dyn Stream, mut position: u64, limit: u64) -> io::Result<()> {
    let mut buffer = vec![0; 256 << 10];
    while position < limit {
        let count = stream.read_at(position, &mut buffer)?;
        if buffer[..count].iter().any(|&byte| byte != 0) {
            return Err(io::Error::other(
                "it goes on after a block of zeros, which ends an archive",
            ));
        }
        position = if count == 0 {
            limit
        } else {
            position + count as u64
        };
    }
    Ok(())
}

impl Lister<'_> {
    /// `start` is where the member's data begins. Returns its name.
    fn take(&mut self, entry: &mut Entry<'_, Reader<'_>>, start: u64) -> io::Result<PathBuf> {
        self.flush().map_err(io::Error::other)?;
        let sparse = SparseMap::of(entry, self.stream, start)?;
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
