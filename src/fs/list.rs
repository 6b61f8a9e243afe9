//! Listings, a page at a time.
//!
//! A cookie identifies the last entry returned by its offset, partition number or owner's id, and
//! not by its place. So nothing is kept between pages, and entries that come or go meanwhile make
//! no other entry repeat or vanish.

use std::ops::{Bound, ControlFlow};
use std::sync::atomic::Ordering;

use fuser::FileType;

use super::error::{Errno, Result};
use super::keys;
use super::names::fixed_names;
use super::node::{Node, Role, Subject};
use super::tree::Tree;
use crate::query::catalog::{LogName, View};
use crate::source::METADATA_TOPIC;

/// The cookie of `..`, which follows `.`.
const DOTS: u64 = 2;

/// The lowest offset, partition number or owner's id that is listed after `cookie`.
pub fn resume_at(cookie: u64) -> i64 {
    cookie.saturating_sub(DOTS).try_into().unwrap_or(i64::MAX)
}

pub struct DirEntry<'a> {
    pub name: &'a str,
    pub inode: u64,
    pub file_type: FileType,
    /// Where a listing goes on after this entry.
    pub cookie: u64,
}

/// One reply to a listing. `add` takes entries until one does not fit.
struct Page<'a, F> {
    tree: &'a Tree,
    folder: &'a Node,
    /// [`resume_at`] of the last entry added.
    next: i64,
    add: F,
}

/// Ends a page whose reply has no room for another entry. It never reaches the kernel.
const PAGE_FULL: Errno = Errno::ENOBUFS;

impl Tree {
    /// Calls `add` with the entries after `cookie`, until it returns that the entry did not fit.
    pub(super) fn list(
        &self,
        folder: &Node,
        cookie: u64,
        mut add: impl FnMut(DirEntry<'_>) -> bool,
    ) -> Result<()> {
        let (itself, parent) = (self.inodes.number_of(folder)?, self.parent(folder)?);
        for (name, inode, after) in [(".", itself, 1), ("..", parent, DOTS)] {
            let entry = DirEntry {
                name,
                inode,
                file_type: FileType::Directory,
                cookie: after,
            };
            if cookie < after && add(entry) {
                return Ok(());
            }
        }
        let mut page = Page {
            tree: self,
            folder,
            next: resume_at(cookie),
            add,
        };
        match page.fill() {
            Err(PAGE_FULL) => Ok(()),
            outcome => outcome,
        }
    }

    fn parent(&self, folder: &Node) -> Result<u64> {
        let role = match folder.role {
            Role::Itself => return Ok(folder.owner.parent),
            Role::Views => Role::Itself,
            Role::Segment => Role::SegmentsFolder,
            _ => Role::Views,
        };
        self.inodes.number(&folder.owner, role, 0)
    }
}

impl<F: FnMut(DirEntry<'_>) -> bool> Page<'_, F> {
    fn fill(&mut self) -> Result<()> {
        let (tree, folder) = (self.tree, self.folder);
        let of_view: fn(&mut Self, &View) -> Result<()> = match (&folder.owner.subject, folder.role)
        {
            (Subject::Root, Role::Itself) => return self.topics(),
            (Subject::Topic(topic), _) => return self.partitions(topic),
            (_, Role::Leftovers) => return self.leftover_folders(),
            (Subject::LeftoverFolder(name), _) => return self.leftover_segments(name),
            (_, Role::Views | Role::Segment) => return self.fixed(),
            (_, Role::NextFolder | Role::TimeFolder) => return Ok(()),
            _ if tree.lists_ends(folder) => Self::ends,
            (_, Role::Itself) => Self::offsets,
            (_, Role::KeysFolder) => Self::keys,
            (_, Role::SegmentsFolder) => Self::segments,
            _ => return Err(Errno::EINVAL),
        };
        tree.with_view(&folder.owner, |view| of_view(self, view))
    }

    fn topics(&mut self) -> Result<()> {
        let (listing, last) = (self.tree.catalog.listing(), self.last_folder()?);
        let all = listing.source.partitions();
        let rest = &all[all.partition_point(|partition| partition.name().topic <= last)..];
        let topics = rest.chunk_by(|a, b| a.name().topic == b.name().topic);
        topics
            .map(|partitions| &partitions[0].name().topic)
            .filter(|&topic| topic != METADATA_TOPIC)
            .try_for_each(|topic| self.add_folder(topic, Subject::Topic(topic.clone())))
    }

    fn partitions(&mut self, topic: &str) -> Result<()> {
        for partition in self.tree.catalog.listing().source.topic(topic) {
            let number = i64::from(partition.name().partition);
            if number >= self.next {
                let node =
                    self.subfolder(Subject::Log(LogName::Partition(partition.name().clone())))?;
                self.add_node(itoa::Buffer::new().format(number), &node, number)?;
            }
        }
        Ok(())
    }

    fn leftover_folders(&mut self) -> Result<()> {
        let (listing, last) = (self.tree.catalog.listing(), self.last_folder()?);
        let rest = (Bound::Excluded(last), Bound::Unbounded);
        for (name, replica) in listing.folders().range(rest) {
            if replica.name().topic != METADATA_TOPIC && !replica.leftovers().is_empty() {
                self.add_folder(name, Subject::LeftoverFolder(name.clone()))?;
            }
        }
        Ok(())
    }

    fn leftover_segments(&mut self, folder: &str) -> Result<()> {
        let (listing, last) = (self.tree.catalog.listing(), self.last_folder()?);
        let replica = listing.folders().get(folder).ok_or(Errno::ENOENT)?;
        let mut files = Vec::from_iter(replica.leftovers().iter().map(|l| l.segment.file_name()));
        files.sort_unstable();
        for file in files.iter().filter(|&file| *file > last) {
            let name = LogName::Leftover {
                folder: folder.to_owned(),
                file: file.clone(),
            };
            self.add_folder(file, Subject::Log(name))?;
        }
        Ok(())
    }

    fn fixed(&mut self) -> Result<()> {
        let names = fixed_names(self.folder).iter().zip(0..);
        for (&(name, role), number) in names.skip(self.next as usize) {
            match self.tree.fixed_child(self.folder, role) {
                // An empty partition has no first or last record.
                Err(Errno::ENOENT) => {}
                node => self.add_node(name, &node?, number)?,
            }
        }
        Ok(())
    }

    fn offsets(&mut self, view: &View) -> Result<()> {
        let stop = self.tree.catalog.offsets.runs(view, self.next, |mut run| {
            let added = run.try_for_each(|offset| self.add_numbered(Role::Value, offset));
            added.map_or_else(ControlFlow::Break, ControlFlow::Continue)
        })?;
        stop.map_or(Ok(()), Err)
    }

    /// `--list ends`: the first record, the last, and those opened since.
    fn ends(&mut self, view: &View) -> Result<()> {
        let (tree, owner) = (self.tree, self.folder.owner.id);
        let offsets = &tree.catalog.offsets;
        let ends = [offsets.next(view, 0)?, offsets.last(view)?];
        loop {
            let later_ends = ends.into_iter().flatten().filter(|&end| end >= self.next);
            let Some(offset) = later_ends.chain(tree.opened.next(owner, self.next)).min() else {
                return Ok(());
            };
            // A running broker may have removed it since it was opened.
            match offsets.next(view, offset)? == Some(offset) {
                true => self.add_numbered(Role::Value, offset)?,
                false => {
                    tree.opened.remove(owner, offset);
                    self.next = offset + 1;
                }
            }
        }
    }

    fn keys(&mut self, view: &View) -> Result<()> {
        // Beside a running broker, an index for each page would mean a scan for each page.
        let (tree, listed_from) = (self.tree, &self.folder.owner.keys_listed_from);
        if self.next == 0 {
            listed_from.store(view.id, Ordering::Relaxed);
        }
        let index = match tree.key_indexes.get(listed_from.load(Ordering::Relaxed)) {
            Some(index) => index,
            None => {
                listed_from.store(view.id, Ordering::Relaxed);
                tree.key_index(&self.folder.owner, view)?
            }
        };
        for &offset in index.offsets_from(self.next) {
            match keys::name_at(offset, view, &tree.catalog.records) {
                Err(Errno::ENOENT) => {}
                name => self.add_named(&name?, Role::KeyLink, offset)?,
            }
        }
        Ok(())
    }

    fn segments(&mut self, view: &View) -> Result<()> {
        let all = view.log.segments();
        let rest = &all[all.partition_point(|segment| segment.base_offset() < self.next)..];
        rest.iter()
            .try_for_each(|segment| self.add_numbered(Role::Segment, segment.base_offset()))
    }

    /// The name of the last entry from [`Self::add_folder`]; empty at the start.
    fn last_folder(&self) -> Result<String> {
        if self.next == 0 {
            return Ok(String::new());
        }
        match &self.tree.inodes.owner(self.next as u64 - 1)?.subject {
            Subject::Topic(name)
            | Subject::LeftoverFolder(name)
            | Subject::Log(LogName::Leftover { file: name, .. }) => Ok(name.clone()),
            Subject::Root | Subject::Log(LogName::Partition(_)) => Err(Errno::EINVAL),
        }
    }

    fn add_folder(&mut self, name: &str, subject: Subject) -> Result<()> {
        let node = self.subfolder(subject)?;
        self.add_node(name, &node, node.owner.id as i64)
    }

    fn subfolder(&self, subject: Subject) -> Result<Node> {
        let inodes = &self.tree.inodes;
        inodes.folder(subject, inodes.number_of(self.folder)?)
    }

    fn add_numbered(&mut self, role: Role, offset: i64) -> Result<()> {
        self.add_named(itoa::Buffer::new().format(offset), role, offset)
    }

    fn add_named(&mut self, name: &str, role: Role, offset: i64) -> Result<()> {
        let inode = self.tree.inodes.number(&self.folder.owner, role, offset)?;
        self.add_entry(name, inode, role, offset)
    }

    fn add_node(&mut self, name: &str, node: &Node, number: i64) -> Result<()> {
        self.add_entry(name, self.tree.inodes.number_of(node)?, node.role, number)
    }

    fn add_entry(&mut self, name: &str, inode: u64, role: Role, number: i64) -> Result<()> {
        let entry = DirEntry {
            name,
            inode,
            file_type: role.file_type(),
            cookie: DOTS + number as u64 + 1,
        };
        if (self.add)(entry) {
            return Err(PAGE_FULL);
        }
        self.next = number.saturating_add(1);
        Ok(())
    }
}
