//! A tar or zip archive as a storage. A member's path is the archive's, followed by its name.

mod tar;
mod tar_sparse;
mod tree;
mod zip;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::interface::{Bytes, Entry, EntryKind, FileId, Stat, Storage};
use super::location::Location;
use super::stream::{self, Deflate, OneOfMany, Packing, Sparse, Spooling, Stream, Zstd};
use tree::{Data, Member, Node, Tree};

/// An archive may unpack to this, plus [`MOST_EXPANSION`] times its own size. A killed broker's
/// padded indexes shrink a thousandfold with gzip, and further with zstd.
const ALWAYS_ALLOWED: u64 = 16 << 30;
const MOST_EXPANSION: u64 = 20_000;
/// How many checkpoints a gzipped archive and a single deflated file may keep.
const ARCHIVE_CHECKPOINTS: usize = 1024;
pub(super) const FILE_CHECKPOINTS: usize = 64;

struct Archive {
    file: Location,
    stat: Stat,
    stream: Arc<dyn Stream>,
    tree: Tree,
}

/// The folder that an archive holds.
pub struct Opened {
    pub root: Location,
    /// Why some of it was not read.
    pub problems: Vec<String>,
}

/// What `path` is on this machine: itself, or the archive whose member it names.
pub fn outermost(path: &Path) -> &Path {
    let file = path.ancestors().find(|it| Location::local(it).is_file());
    file.unwrap_or(path)
}

/// `None` if the file is not an archive. `progress` is told how many of its bytes have been read.
pub fn open(
    file: &Location,
    spooling: &Spooling,
    progress: &dyn Fn(u64),
) -> io::Result<Option<Opened>> {
    let (stat, bytes) = (file.stat()?, file.bytes()?);
    let stream: Arc<dyn Stream> = match Packing::of(&bytes) {
        Some(Packing::Gzip) => Arc::new(Deflate::gzip(bytes.clone(), ARCHIVE_CHECKPOINTS)),
        Some(Packing::Zstd) => Arc::new(Zstd::new(bytes.clone(), spooling.clone())),
        None => Arc::new(bytes.clone()),
    };
    let tree = if bytes.starts_with(zip::MAGIC) {
        zip::list(&bytes)
    } else if tar::is_tar(&*stream)? {
        stream.reserve(0)?;
        let limit = stat
            .size
            .saturating_mul(MOST_EXPANSION)
            .saturating_add(ALWAYS_ALLOWED);
        tar::list(&*stream, limit, progress)
    } else {
        return Ok(None);
    };
    let mut tree = tree.map_err(io::Error::other)?;
    let problems = std::mem::take(&mut tree.problems);
    let archive = Archive {
        file: file.clone(),
        stat,
        stream,
        tree,
    };
    let root = Location::new(Arc::new(archive), file.to_path_buf());
    Ok(Some(Opened { root, problems }))
}

impl Archive {
    fn find(&self, path: &Path) -> io::Result<(usize, &Node)> {
        let inside = path
            .strip_prefix(&*self.file)
            .or(Err(io::ErrorKind::NotFound))?;
        let id = self.tree.find(inside)?;
        Ok((id, self.tree.node(id)))
    }

    fn content(&self, member: &Member) -> io::Result<Bytes> {
        let (stream, size) = (Arc::clone(&self.stream), member.size);
        match &member.data {
            Data::Held(bytes) => Ok(bytes.clone()),
            Data::Stored(start) => {
                stream::content(stream, *start..start.saturating_add(size), None)
            }
            Data::Sparse(pieces) => {
                let last_hole = Some(pieces.last().map_or(0, |last| last.end_in_file()));
                let pieces = Arc::clone(pieces);
                stream::content(
                    Arc::new(Sparse { stream, pieces }),
                    0..size,
                    last_hole.filter(|&it| it < size),
                )
            }
            Data::Deflated(bytes) => {
                let packed = stream.window(bytes.clone()).ok_or_else(stream::cut_short)?;
                let own = Arc::new(Deflate::raw(packed, FILE_CHECKPOINTS));
                stream::content(Arc::new(OneOfMany(own)), 0..size, None)
            }
            Data::Unreadable(why) => Err(io::Error::other(*why)),
        }
    }
}

impl Storage for Archive {
    fn list(&self, folder: &Path) -> io::Result<Vec<Entry>> {
        let (_, Node::Folder(children)) = self.find(folder)? else {
            return Err(io::ErrorKind::NotADirectory.into());
        };
        let entries = children.iter().map(|(name, &id)| {
            let (kind, is_link) = match self.tree.node(id) {
                Node::Folder(_) => (EntryKind::Folder, false),
                Node::File(_) => (EntryKind::File, false),
                Node::Link(_) => (
                    self.stat(&folder.join(name))
                        .map_or(EntryKind::BrokenLink, |it| it.kind),
                    true,
                ),
            };
            Entry::new(name.clone(), kind, is_link)
        });
        Ok(entries.collect())
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        let (id, node) = self.find(path)?;
        let FileId([device, inode, born]) = self.stat.id;
        // The root, which is node 0, has the identity of the archive's file.
        let id = FileId([device, inode, born.wrapping_add(id as u64)]);
        let (kind, size, modified) = match node {
            Node::File(member) => (EntryKind::File, member.size, member.modified),
            Node::Folder(_) | Node::Link(_) => (EntryKind::Folder, 0, self.stat.modified),
        };
        Ok(Stat {
            kind,
            id,
            size,
            modified,
        })
    }

    fn bytes(&self, path: &Path, _as_of: Option<&Stat>) -> io::Result<Bytes> {
        match self.find(path)? {
            (_, Node::File(member)) => self.content(member),
            _ => Err(io::ErrorKind::IsADirectory.into()),
        }
    }

    fn real_path(&self, path: &Path) -> PathBuf {
        let inside = path.strip_prefix(&*self.file).unwrap_or(Path::new(""));
        self.file.real().join(inside).to_path_buf()
    }
}
