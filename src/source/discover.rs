//! Finds the partition directories in whatever the user has named.

use std::collections::{BTreeMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::log_dir::is_root_file;
use super::replica::Extent;
use super::{
    FolderName, OpenError, PARTITION_METADATA, REMOTE_INDEX_CACHE, SalvageReport, Warnings, foreign,
};
use crate::log::{FileKind, FileName, LEADER_EPOCH_CHECKPOINT};
use crate::storage::{self, Entry, EntryKind};

/// How far below a named folder a log directory is looked for.
const DEPTH: usize = 6;

/// What one log directory holds.
#[derive(Default)]
pub(super) struct Found {
    pub is_whole: bool,
    pub foreign_folders: Vec<OsString>,
    /// By path, as a string: those compare several times faster.
    pub replicas: BTreeMap<OsString, (FolderName, Extent)>,
}

pub(super) struct Discovery<'a> {
    warnings: &'a Warnings,
    /// In the order met, each under the first path that led to it.
    pub log_dirs: Vec<(PathBuf, Found)>,
    identities: Vec<Option<Identity>>,
    visited: HashSet<Identity>,
    /// What the data seems to be, if not Kafka's.
    hint: Option<&'static str>,
}

pub(super) type Identity = (u64, u64);

pub(super) fn identity(path: &Path) -> Option<Identity> {
    path.metadata().ok().map(|meta| (meta.dev(), meta.ino()))
}

impl<'a> Discovery<'a> {
    pub fn new(warnings: &'a Warnings) -> Self {
        Self {
            warnings,
            log_dirs: Vec::new(),
            identities: Vec::new(),
            visited: HashSet::new(),
            hint: None,
        }
    }

    pub fn add(&mut self, path: &Path) -> Result<(), OpenError> {
        let unreadable = |source| OpenError::Unreadable(path.to_owned(), source);
        (self.hint, self.visited) = (None, HashSet::new());
        let found = match path.metadata().map_err(unreadable)?.is_dir() {
            true => self.folder(path, storage::list(path).map_err(unreadable)?, 0),
            false => self.file(path).map_err(unreadable)?,
        };
        let hint = self.hint.unwrap_or(foreign::NOTHING_KNOWN);
        found
            .then_some(())
            .ok_or_else(|| OpenError::NoKafkaData(path.to_owned(), hint))
    }

    fn file(&mut self, path: &Path) -> io::Result<bool> {
        let (folder, name) = split(path);
        let extent = match FileName::parse(&name) {
            Some(parsed) if parsed.kind == FileKind::Log => Extent::Segments(vec![name.clone()]),
            _ => match foreign::of_file(path)? {
                Some(hint) => {
                    self.hint = Some(hint);
                    return Ok(false);
                }
                None => Extent::File(path.to_owned()),
            },
        };
        self.lone_partition(&folder, extent);
        Ok(true)
    }

    /// Whether there is Kafka data in or below `path`.
    fn folder(&mut self, path: &Path, mut entries: Vec<Entry>, depth: usize) -> bool {
        if identity(path).is_some_and(|id| !self.visited.insert(id)) {
            return false;
        }
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        self.hint = self.hint.or_else(|| foreign::of_folder(&entries));
        if entries
            .iter()
            .any(|entry| entry.name == SalvageReport::UNFINISHED)
        {
            let why =
                "is the output of a salvage that did not finish; remove it and run that again";
            self.warnings.left_out(format!("{} {why}", path.display()));
        }
        let has_root_files = entries.iter().any(|entry| is_root_file(&entry.name));
        let folders = entries.iter().filter(|entry| entry.kind != EntryKind::File);
        if has_root_files && self.log_dir(path, folders.clone()) {
            return true;
        }
        let mut found = has_root_files;
        if !has_root_files && is_partition(&entries) {
            self.lone_partition(path, Extent::Folder);
            if depth > 0 || parse_folder(&split(path).1).is_some() {
                return true;
            }
            // A stray segment in a working folder must not hide the copies beside it.
            found = true;
        }
        for entry in folders.filter(|_| depth < DEPTH) {
            let below = path.join(&entry.name);
            match storage::list(&below) {
                Ok(entries) => found |= self.folder(&below, entries, depth + 1),
                Err(error) => self.unreadable(&below, &entry.name, &error),
            }
        }
        found
    }

    fn unreadable(&self, path: &Path, name: &OsStr, error: &io::Error) {
        let message = format!("{}: {error}; going on without it", path.display());
        match parse_folder(name) {
            Some(_) => self.warnings.left_out(message),
            None => self.warnings.warn(message),
        }
    }

    /// Goes by the folders' names alone, which keeps opening a large broker quick. Returns whether
    /// any is a partition's.
    fn log_dir<'e>(&mut self, path: &Path, folders: impl Iterator<Item = &'e Entry>) -> bool {
        let (path, found) = self.entry(path);
        found.is_whole = true;
        found.foreign_folders.clear();
        for entry in folders {
            match parse_folder(&entry.name) {
                Some(name) => {
                    _ = found
                        .replicas
                        .insert(path.join(&entry.name).into(), (name, Extent::Folder))
                }
                None if entry.name == REMOTE_INDEX_CACHE || entry.kind == EntryKind::BrokenLink => {
                }
                None => found.foreign_folders.push(entry.name.clone()),
            }
        }
        !found.replicas.is_empty()
    }

    /// A partition that was named itself, or whose log directory has no root files.
    fn lone_partition(&mut self, folder: &Path, extent: Extent) {
        let (parent, folder_name) = split(folder);
        let name = parse_folder(&folder_name).unwrap_or_else(|| {
            let name = FolderName::made_up(&folder_name.to_string_lossy());
            let (folder, called) = (folder.display(), &name.name.topic);
            self.warnings.warn(format!(
                "{folder} is not named like a partition; reading it as topic {called}, partition 0"
            ));
            name
        });
        let (parent, found) = self.entry(&parent);
        let key = match &extent {
            Extent::File(file) => file.into(),
            _ => parent.join(folder_name).into_os_string(),
        };
        match (found.replicas.get_mut(&key), extent) {
            (Some((_, Extent::Folder)), _) => {}
            (Some((_, Extent::Segments(names))), Extent::Segments(more)) => names.extend(more),
            (_, extent) => _ = found.replicas.insert(key, (name, extent)),
        }
    }

    fn entry(&mut self, path: &Path) -> &mut (PathBuf, Found) {
        let id = identity(path);
        let known = self
            .identities
            .iter()
            .position(|known| id.is_some() && *known == id);
        let index = known.unwrap_or_else(|| {
            self.identities.push(id);
            self.log_dirs.push((path.to_owned(), Found::default()));
            self.log_dirs.len() - 1
        });
        &mut self.log_dirs[index]
    }
}

fn parse_folder(name: &OsStr) -> Option<FolderName> {
    FolderName::parse(name.to_str()?)
}

/// A name like `kafka-0` is not enough: volumes are called that too.
fn is_partition(entries: &[Entry]) -> bool {
    entries.iter().any(|entry| {
        let name = &entry.name;
        FileName::parse(name).is_some()
            || name == PARTITION_METADATA
            || name == LEADER_EPOCH_CHECKPOINT
    })
}

/// A path's folder and last name, also where it is relative or ends in `.` or `..`.
fn split(path: &Path) -> (PathBuf, OsString) {
    let resolved = path
        .file_name()
        .is_none()
        .then(|| path.canonicalize().ok())
        .flatten();
    let path = resolved.as_deref().unwrap_or(path);
    let parent = path
        .parent()
        .filter(|parent| !parent.as_os_str().is_empty());
    let name = path.file_name().unwrap_or_default();
    (parent.unwrap_or(Path::new(".")).to_owned(), name.to_owned())
}
