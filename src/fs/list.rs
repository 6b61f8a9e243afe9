//! Listings, a page at a time.
//!
//! A cookie names the last entry given, by its offset, its partition number or its owner's id, and
//! not by its place. So nothing is kept between pages, and entries that come or go meanwhile make
//! no other entry repeat or vanish.

use std::ops::{Bound, ControlFlow};
use std::sync::atomic::Ordering;

use super::error::{Error, Result};
use super::keys;
use super::lookup::fixed_names;
use super::node::{FileType, Node, Role, Subject};
use super::tree::Tree;
use super::view::View;
use crate::source::METADATA_TOPIC;

/// The cookie of `..`, which follows `.`.
pub const DOTS: u64 = 2;

/// One more than the number that names the entry with this cookie; 0 for the dots.
pub fn resume_at(cookie: u64) -> i64 {
    cookie.saturating_sub(DOTS).try_into().unwrap_or(i64::MAX)
}

pub struct Entry<'a> {
    pub name: &'a str,
    pub inode: u64,
    pub file_type: FileType,
    /// Where a listing goes on after this entry.
    pub cookie: u64,
}

/// A listing's place, and the reply that takes its entries until one does not fit.
struct Page<'a, F> {
    tree: &'a Tree,
    folder: &'a Node,
    /// As from [`resume_at`], for the last entry given.
    next: i64,
    add: F,
}

/// Why a page ends before its folder does.
enum Stop {
    Full,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

type Listed = std::result::Result<(), Stop>;

impl Tree {
    /// Calls `add` with the entries after `cookie`, until it returns that the entry did not fit.
    pub(super) fn list(
        &self,
        folder: &Node,
        cookie: u64,
        mut add: impl FnMut(Entry<'_>) -> bool,
    ) -> Result<()> {
        let dots = [
            (".", self.inodes.number_of(folder)?),
            ("..", self.parent(folder)?),
        ];
        for ((name, inode), after) in dots.into_iter().zip(1..) {
            let entry = Entry {
                name,
                inode,
                file_type: FileType::Folder,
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
        ended(page.fill())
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

fn ended(listed: Listed) -> Result<()> {
    match listed {
        Ok(()) | Err(Stop::Full) => Ok(()),
        Err(Stop::Failed(error)) => Err(error),
    }
}

impl<F: FnMut(Entry<'_>) -> bool> Page<'_, F> {
    fn fill(&mut self) -> Listed {
        let (tree, folder) = (self.tree, self.folder);
        let of_view: fn(&mut Self, &View) -> Listed = match (&folder.owner.subject, folder.role) {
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
            _ => return Err(Error::WrongType.into()),
        };
        let catalog = &tree.catalog;
        Ok(catalog.with_view(&folder.owner, |view| ended(of_view(self, view)))?)
    }

    fn topics(&mut self) -> Listed {
        let (snapshot, last) = (self.tree.catalog.snapshot(), self.last_folder()?);
        let all = snapshot.source.partitions();
        let rest = &all[all.partition_point(|partition| partition.name().topic <= last)..];
        let topics = rest.chunk_by(|a, b| a.name().topic == b.name().topic);
        topics
            .map(|partitions| &partitions[0].name().topic)
            .filter(|&topic| topic != METADATA_TOPIC)
            .try_for_each(|topic| self.named_folder(topic, Subject::Topic(topic.clone())))
    }

    fn partitions(&mut self, topic: &str) -> Listed {
        for partition in self.tree.catalog.snapshot().source.topic(topic) {
            let number = i64::from(partition.name().partition);
            if number >= self.next {
                let node = self.subfolder(Subject::Partition(partition.name().clone()))?;
                self.node(itoa::Buffer::new().format(number), &node, number)?;
            }
        }
        Ok(())
    }

    fn leftover_folders(&mut self) -> Listed {
        let (snapshot, last) = (self.tree.catalog.snapshot(), self.last_folder()?);
        let rest = (Bound::Excluded(last), Bound::Unbounded);
        for (name, replica) in snapshot.folders().range(rest) {
            if replica.name().topic != METADATA_TOPIC && !replica.leftovers().is_empty() {
                self.named_folder(name, Subject::LeftoverFolder(name.clone()))?;
            }
        }
        Ok(())
    }

    fn leftover_segments(&mut self, folder: &str) -> Listed {
        let (snapshot, last) = (self.tree.catalog.snapshot(), self.last_folder()?);
        let replica = snapshot.folders().get(folder).ok_or(Error::NotFound)?;
        let mut files = Vec::from_iter(replica.leftovers().iter().map(|l| l.segment.file_name()));
        files.sort_unstable();
        files
            .iter()
            .filter(|&file| *file > last)
            .try_for_each(|file| {
                let subject = Subject::LeftoverSegment {
                    folder: folder.to_owned(),
                    file: file.clone(),
                };
                self.named_folder(file, subject)
            })
    }

    fn fixed(&mut self) -> Listed {
        let names = fixed_names(self.folder).iter().zip(0..);
        for (&(name, role), number) in names.skip(self.next as usize) {
            match self.tree.fixed_child(self.folder, role) {
                // An empty partition has no first or last record.
                Err(Error::NotFound) => {}
                node => self.node(name, &node?, number)?,
            }
        }
        Ok(())
    }

    fn offsets(&mut self, view: &View) -> Listed {
        let stop = self.tree.records.runs(view, self.next, |mut run| {
            match run.try_for_each(|offset| self.numbered(Role::Value, offset)) {
                Ok(()) => ControlFlow::Continue(()),
                Err(stop) => ControlFlow::Break(stop),
            }
        })?;
        stop.map_or(Ok(()), Err)
    }

    fn ends(&mut self, view: &View) -> Listed {
        let (tree, owner) = (self.tree, self.folder.owner.id);
        let ends = [tree.records.next(view, 0)?, tree.records.last(view)?];
        loop {
            let later_ends = ends.into_iter().flatten().filter(|&end| end >= self.next);
            let Some(offset) = later_ends.chain(tree.opened.next(owner, self.next)).min() else {
                return Ok(());
            };
            // A running broker may have removed it since it was opened.
            match tree.records.next(view, offset)? == Some(offset) {
                true => self.numbered(Role::Value, offset)?,
                false => {
                    tree.opened.remove(owner, offset);
                    self.next = offset + 1;
                }
            }
        }
    }

    fn keys(&mut self, view: &View) -> Listed {
        // Beside a running broker, a table for each page would mean a scan for each page.
        let (tree, listed_from) = (self.tree, &self.folder.owner.keys_listed_from);
        if self.next == 0 {
            listed_from.store(view.id, Ordering::Relaxed);
        }
        let table = match tree.key_tables.get(listed_from.load(Ordering::Relaxed)) {
            Some(table) => table,
            None => {
                listed_from.store(view.id, Ordering::Relaxed);
                tree.key_table(&self.folder.owner, view)?
            }
        };
        for &offset in table.offsets_from(self.next) {
            match keys::name_at(offset, view, &tree.records) {
                Err(Error::NotFound) => {}
                name => self.entry(&name?, Role::KeyLink, offset)?,
            }
        }
        Ok(())
    }

    fn segments(&mut self, view: &View) -> Listed {
        let all = view.log.segments();
        let rest = &all[all.partition_point(|segment| segment.base_offset() < self.next)..];
        rest.iter()
            .try_for_each(|segment| self.numbered(Role::Segment, segment.base_offset()))
    }

    /// The name of the last entry that [`Self::named_folder`] gave; empty at the start.
    fn last_folder(&self) -> Result<String> {
        if self.next == 0 {
            return Ok(String::new());
        }
        match &self.tree.inodes.owner(self.next as u64 - 1)?.subject {
            Subject::Topic(name)
            | Subject::LeftoverFolder(name)
            | Subject::LeftoverSegment { file: name, .. } => Ok(name.clone()),
            Subject::Root | Subject::Partition(_) => Err(Error::WrongType),
        }
    }

    fn named_folder(&mut self, name: &str, subject: Subject) -> Listed {
        let node = self.subfolder(subject)?;
        self.node(name, &node, node.owner.id as i64)
    }

    fn subfolder(&self, subject: Subject) -> Result<Node> {
        let inodes = &self.tree.inodes;
        inodes.folder(subject, inodes.number_of(self.folder)?)
    }

    fn numbered(&mut self, role: Role, offset: i64) -> Listed {
        self.entry(itoa::Buffer::new().format(offset), role, offset)
    }

    fn entry(&mut self, name: &str, role: Role, offset: i64) -> Listed {
        let inode = self.tree.inodes.number(&self.folder.owner, role, offset)?;
        self.give(name, inode, role, offset)
    }

    fn node(&mut self, name: &str, node: &Node, number: i64) -> Listed {
        self.give(name, self.tree.inodes.number_of(node)?, node.role, number)
    }

    fn give(&mut self, name: &str, inode: u64, role: Role, number: i64) -> Listed {
        let entry = Entry {
            name,
            inode,
            file_type: role.file_type(),
            cookie: DOTS + number as u64 + 1,
        };
        if (self.add)(entry) {
            return Err(Stop::Full);
        }
        self.next = number.saturating_add(1);
        Ok(())
    }
}
