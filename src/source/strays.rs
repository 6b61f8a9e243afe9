//! The files in the given directories that Kafka did not put there.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::ffi::OsStr;
use std::sync::Arc;

use super::log_dir::{BOOTSTRAP_CHECKPOINT, CLEAN_SHUTDOWN, is_root_file};
use super::names::{PARTITION_METADATA, QUORUM_STATE, REMOTE_INDEX_CACHE};
use super::replica::Replica;
use super::view::Source;
use crate::log::LEADER_EPOCH_CHECKPOINT;
use crate::storage::{EntryKind, Location};

const KAFKAS_FILES: [&str; 5] = [
    BOOTSTRAP_CHECKPOINT,
    CLEAN_SHUTDOWN,
    LEADER_EPOCH_CHECKPOINT,
    PARTITION_METADATA,
    QUORUM_STATE,
];

fn is_kafkas(name: &OsStr) -> bool {
    is_root_file(name) || KAFKAS_FILES.iter().any(|known| name == *known)
}

impl Source {
    /// The files in and below the given directories and the folders of `replicas` that are neither a
    /// segment's nor a checkpoint, such as a copy that someone left there. Folders that cannot be
    /// listed are passed over.
    pub fn stray_files(&self, replicas: &[&Arc<Replica>]) -> Vec<Location> {
        let (mut files, mut folders) = (Vec::new(), Vec::new());
        let whole_dirs = self.log_dirs().iter().filter(|dir| dir.is_whole());
        let is_log_dir = |path: &Location| whole_dirs.clone().any(|it| it.path().id() == path.id());
        let others = self.paths().iter().filter(|path| !is_log_dir(path));
        folders.extend(others.cloned());
        for dir in whole_dirs.clone() {
            let entries = dir.path().list().unwrap_or_default();
            let entries = entries.iter().filter(|it| it.kind == EntryKind::File);
            files.extend(entries.map(|entry| dir.path().join(&entry.name)));
            folders.extend((dir.foreign_folders().iter()).map(|name| dir.path().join(name)));
        }
        let whole = replicas.iter().filter(|replica| replica.is_whole());
        for log in whole.filter_map(|replica| replica.log()) {
            for entry in log.other_entries() {
                let path = log.folder().join(&entry.name);
                match entry.kind {
                    EntryKind::Folder => folders.push(path),
                    _ => files.push(path),
                }
            }
        }
        let mut seen = LazyCell::new(|| {
            let log_dirs = whole_dirs.map(|dir| dir.path());
            let known = log_dirs.chain(self.replicas().iter().map(|replica| replica.path()));
            HashSet::<_>::from_iter(known.filter_map(Location::id))
        });
        while let Some(folder) = folders.pop() {
            if !folder.id().is_some_and(|id| seen.insert(id)) {
                continue;
            }
            for entry in folder.list().unwrap_or_default() {
                match entry.kind {
                    EntryKind::Folder if entry.is_link || entry.name == REMOTE_INDEX_CACHE => {}
                    EntryKind::Folder => folders.push(folder.join(&entry.name)),
                    _ => files.push(folder.join(&entry.name)),
                }
            }
        }
        files.retain(|file| !file.file_name().is_some_and(is_kafkas) && file.is_file());
        // A file that was named itself is read as a segment or an archive.
        files.retain(|file| !self.paths().iter().any(|given| given.id() == file.id()));
        files.sort_by(|a, b| a.cmp(b));
        files
    }
}
