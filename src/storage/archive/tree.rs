//! An archive's members as a tree in memory. No name in it ever reaches this machine's file system.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use crate::storage::interface::Bytes;
use crate::storage::stream::Piece;

/// A broker with 10,000 partitions of 20 segments has about this many files.
const MOST_MEMBERS: usize = 1_000_000;
const LONGEST_NAME: usize = 4096;
/// The most that all names, links and sparse maps may take.
const MOST_DESCRIBING: usize = 64 << 20;
const MOST_LINKS_FOLLOWED: u32 = 40;
const ROOT: usize = 0;

pub(super) enum Node {
    Folder(BTreeMap<OsString, usize>),
    File(Member),
    /// Its target counts from the link's folder, or from the archive's root if it is absolute.
    Link(PathBuf),
}

pub(super) struct Member {
    pub size: u64,
    pub modified: Option<SystemTime>,
    pub data: Data,
}

/// Where a member's bytes are.
pub(super) enum Data {
    Held(Bytes),
    /// At this position of the archive's stream.
    Stored(u64),
    Sparse(Arc<[Piece]>),
    /// A deflate stream at these positions.
    Deflated(Range<u64>),
    Unreadable(&'static str),
}

pub(super) struct Tree {
    nodes: Vec<Node>,
    describing_bytes: usize,
    /// What is wrong with the archive.
    pub problems: Vec<String>,
}

/// The archive is past a stated limit, and none of it is read.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct OverLimit(pub String);

impl Tree {
    pub fn new() -> Self {
        Self {
            nodes: vec![Node::Folder(BTreeMap::new())],
            describing_bytes: 0,
            problems: Vec::new(),
        }
    }

    pub fn node(&self, id: usize) -> &Node {
        &self.nodes[id]
    }

    pub fn complain(&mut self, problem: String) {
        const MOST_PROBLEMS: usize = 100;
        if self.problems.len() < MOST_PROBLEMS {
            self.problems.push(problem);
        }
    }

    /// As in unpacking, a later file replaces an earlier one of the same name.
    pub fn insert(&mut self, name: &Path, node: Node) -> Result<(), OverLimit> {
        if name.as_os_str().len() > LONGEST_NAME {
            return Err(OverLimit(format!(
                "a member's name is over {LONGEST_NAME} bytes"
            )));
        }
        let mut parts = names_in(name);
        let Some(last) = parts.pop() else {
            return Ok(());
        };
        let mut folder = ROOT;
        for part in parts {
            folder = match self.child(folder, part) {
                Some(child) => child,
                None => self.add(folder, part, Node::Folder(BTreeMap::new()))?,
            };
        }
        let is_folder = |node: &Node| matches!(node, Node::Folder(_));
        let was_folder = self
            .child(folder, last)
            .map(|old| is_folder(&self.nodes[old]));
        if !is_folder(&self.nodes[folder]) || was_folder == Some(!is_folder(&node)) {
            self.complain(format!(
                "{} was not read, as one name stands for both a file and a folder",
                name.display()
            ));
        } else if was_folder != Some(true) {
            self.add(folder, last, node)?;
        }
        Ok(())
    }

    fn add(&mut self, folder: usize, name: &OsStr, node: Node) -> Result<usize, OverLimit> {
        let id = self.nodes.len();
        if id > MOST_MEMBERS {
            return Err(OverLimit(format!("it has over {MOST_MEMBERS} members")));
        }
        self.describing_bytes += name.len()
            + match &node {
                Node::Link(target) => target.as_os_str().len(),
                Node::File(Member {
                    data: Data::Sparse(pieces),
                    ..
                }) => size_of_val(&**pieces),
                Node::File(_) | Node::Folder(_) => 0,
            };
        if self.describing_bytes > MOST_DESCRIBING {
            return Err(OverLimit(
                "its names, links and sparse maps take over 64 MiB".to_owned(),
            ));
        }
        self.nodes.push(node);
        if let Node::Folder(children) = &mut self.nodes[folder] {
            children.insert(name.to_owned(), id);
        }
        Ok(id)
    }

    fn child(&self, folder: usize, name: &OsStr) -> Option<usize> {
        match &self.nodes[folder] {
            Node::Folder(children) => children.get(name).copied(),
            Node::File(_) | Node::Link(_) => None,
        }
    }

    /// The file or folder that `path` leads to. The error is `NotFound` only if no link is to blame.
    pub fn find(&self, path: &Path) -> io::Result<usize> {
        let mut trail = vec![ROOT];
        self.walk(path, &mut trail, &mut 0)?;
        Ok(trail.pop().unwrap_or(ROOT))
    }

    fn walk(&self, path: &Path, trail: &mut Vec<usize>, links: &mut u32) -> io::Result<()> {
        for part in path.components() {
            match part {
                Component::RootDir => trail.truncate(1),
                Component::ParentDir => trail.truncate(trail.len().max(2) - 1),
                Component::CurDir | Component::Prefix(_) => {}
                Component::Normal(name) => {
                    let child = self
                        .child(trail[trail.len() - 1], name)
                        .ok_or(io::ErrorKind::NotFound)?;
                    let Node::Link(target) = &self.nodes[child] else {
                        trail.push(child);
                        continue;
                    };
                    *links += 1;
                    if *links > MOST_LINKS_FOLLOWED || self.walk(target, trail, links).is_err() {
                        return Err(io::Error::other(
                            "it is a link to something that is not in the archive",
                        ));
                    }
                }
            }
        }
        Ok(())
    }
}

/// A name cannot climb out of the archive: `..` stops at its root.
fn names_in(path: &Path) -> Vec<&OsStr> {
    let mut names = Vec::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => names.push(name),
            Component::ParentDir => _ = names.pop(),
            Component::RootDir | Component::CurDir | Component::Prefix(_) => {}
        }
    }
    names
}
