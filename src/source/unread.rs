//! Looks for files that may hold records, and that no log takes in.

use std::collections::HashSet;
use std::ffi::OsStr;

use super::names::REMOTE_INDEX_CACHE;
use super::not_kafka::ARCHIVE_ENDINGS;
use crate::diagnostic::{Code, Diagnostic, Severity};
use crate::log::{FileName, Log, offset_in_segment_like};
use crate::storage::{Entry, EntryKind, FileId, Location};

/// Only root may list it, on every ext4 volume.
const LOST_AND_FOUND: &str = "lost+found";

/// A walk through folders that are no partition's.
#[derive(Default)]
pub(super) struct UnreadFiles {
    /// The folders that have been walked, and those that belong to a replica.
    seen: HashSet<FileId>,
    /// What the user has named. An archive among them is read.
    roots: HashSet<FileId>,
    found: Vec<Diagnostic>,
}

impl UnreadFiles {
    /// In a partition directory and, with `descend`, in the folders below it.
    pub fn in_partition(log: &Log, descend: bool) -> Vec<Diagnostic> {
        let mut walk = Self::default();
        let entries = log.other_entries().iter();
        let entries = entries.filter(|entry| descend || entry.kind != EntryKind::Folder);
        walk.visit(log.folder(), entries.cloned().collect());
        walk.found
    }

    /// Below `roots`, apart from the folders of `replicas`.
    pub fn outside_partitions<'a>(
        roots: impl Iterator<Item = &'a Location> + Clone,
        replicas: impl Iterator<Item = &'a Location> + Clone,
    ) -> Vec<Diagnostic> {
        let known: HashSet<&OsStr> = replicas.clone().map(|path| path.as_os_str()).collect();
        let mut walk = Self {
            roots: roots.clone().filter_map(Location::id).collect(),
            ..Self::default()
        };
        let mut has_replica_ids = false;
        for root in roots {
            if known.contains(root.as_os_str()) || !walk.is_new(root) {
                continue;
            }
            let Ok(mut entries) = root.list() else {
                continue;
            };
            entries.retain(|e| {
                e.name != REMOTE_INDEX_CACHE && !known.contains(root.join(&e.name).as_os_str())
            });
            // Going by path first spares a usual log directory a `stat` of every partition.
            if !has_replica_ids
                && entries
                    .iter()
                    .any(|e| e.kind == EntryKind::Folder || FileName::parse(&e.name).is_some())
            {
                walk.seen.extend(replicas.clone().filter_map(Location::id));
                has_replica_ids = true;
            }
            if !has_replica_ids || !replicas.clone().any(|replica| replica.id() == root.id()) {
                walk.visit(root, entries);
            }
        }
        walk.found
    }

    fn is_new(&mut self, folder: &Location) -> bool {
        folder.id().is_some_and(|id| self.seen.insert(id))
    }

    fn visit(&mut self, folder: &Location, mut entries: Vec<Entry>) {
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        for entry in entries {
            let path = folder.join(&entry.name);
            if entry.kind != EntryKind::Folder {
                if offset_in_segment_like(&entry.name).is_some() {
                    self.found.push(unread_file(&path));
                } else if is_archive(&entry.name)
                    && path.id().is_none_or(|id| !self.roots.contains(&id))
                {
                    self.found.push(unread_archive(&path));
                }
            // A link may lead anywhere, and those to Kafka's folders have been followed already.
            } else if !entry.is_link && entry.name != LOST_AND_FOUND && self.is_new(&path) {
                match path.list() {
                    Ok(entries) => self.visit(&path, entries),
                    Err(error) => self
                        .found
                        .push(Diagnostic::unreadable(Severity::Warning, &path, &error).unread()),
                }
            }
        }
    }
}

fn unread_file(path: &Location) -> Diagnostic {
    let message = "it may hold records, but was not read: it is no segment of a partition here";
    Diagnostic::warning(Code::UnreadFile, path, message).unread().remedy(
        "If it was packed, encrypted, renamed or moved, restore it in a copy of the log directory.",
    )
}

fn unread_archive(path: &Location) -> Diagnostic {
    let message = "it may hold records, but was not read: an archive is read only if it is named";
    let remedy = "Name it as one more DIR, or move it away.";
    Diagnostic::warning(Code::UnreadFile, path, message)
        .unread()
        .remedy(remedy)
}

fn is_archive(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    ARCHIVE_ENDINGS.iter().any(|ending| name.ends_with(ending))
}
