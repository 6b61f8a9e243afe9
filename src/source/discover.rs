//! Finds the partition directories in whatever the user has named.

use std::collections::{BTreeMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use super::log_dir::{LogDir, is_root_file};
use super::names::{FolderName, PARTITION_METADATA, REMOTE_INDEX_CACHE};
use super::not_kafka;
use super::replica::Extent;
use super::salvage_report::SalvageReport;
use super::tier::{Layout, TierFolder};
use crate::diagnostic::{Code, Diagnostic, Diagnostics, Severity};
use crate::log::{FileKind, FileName, LEADER_EPOCH_CHECKPOINT, TopicPartition};
use crate::storage::{Entry, EntryKind, FileId, Location};

/// How far below a named folder a log directory is looked for.
const DEPTH: usize = 6;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("{}: {}", .0.display(), .1)]
    Unreadable(PathBuf, io::Error),
    #[error("no Kafka data in {}: {}", .0.display(), .1)]
    NoKafkaData(PathBuf, &'static str),
    #[error("these are different clusters, which cannot form one view: {0}; name one at a time")]
    DifferentClusters(String),
    #[error("{} is in a remote tier, which cannot be followed; leave out either it or --follow", .0.display())]
    FollowedTier(PathBuf),
}

pub(super) struct FoundLogDir {
    id: Option<FileId>,
    pub log_dir: LogDir,
    /// By path, as a string: those compare several times faster.
    pub replicas: BTreeMap<OsString, (FolderName, Extent)>,
}

pub(super) struct Discovery<'a> {
    pub diagnostics: &'a Diagnostics,
    /// In the order met, each under the first path that led to it.
    pub log_dirs: Vec<FoundLogDir>,
    pub tiers: Vec<TierFolder>,
    /// The folders of `tiers`, which the user may have named twice.
    tier_ids: HashSet<FileId>,
    visited: HashSet<FileId>,
    /// What the data seems to be, if not Kafka's.
    hint: Option<&'static str>,
}

impl<'a> Discovery<'a> {
    pub fn new(diagnostics: &'a Diagnostics) -> Self {
        let (log_dirs, tiers, tier_ids, visited, hint) = Default::default();
        Self {
            diagnostics,
            log_dirs,
            tiers,
            tier_ids,
            visited,
            hint,
        }
    }

    pub fn add(&mut self, path: &Location) -> Result<(), OpenError> {
        let unreadable = |source| OpenError::Unreadable(path.to_path_buf(), source);
        (self.hint, self.visited) = (None, HashSet::new());
        let found = match path.stat().map_err(unreadable)?.kind {
            EntryKind::Folder => self.folder(path, path.list().map_err(unreadable)?, 0),
            _ => self.file(path).map_err(unreadable)?,
        };
        let hint = self.hint.unwrap_or(not_kafka::NOTHING_KNOWN);
        found
            .then_some(())
            .ok_or_else(|| OpenError::NoKafkaData(path.to_path_buf(), hint))
    }

    fn file(&mut self, path: &Location) -> io::Result<bool> {
        let (folder, name) = split(path);
        if FileName::parse(&name).is_some_and(|parsed| parsed.kind == FileKind::Log) {
            self.lone_partition(&folder, None, Extent::Segments(vec![name]));
            return Ok(true);
        }
        self.hint = not_kafka::of_file(path)?;
        if self.hint.is_none() {
            self.lone_partition(&folder, Some(path), Extent::File);
        }
        Ok(self.hint.is_none())
    }

    /// Whether there is Kafka data in or below `path`.
    fn folder(&mut self, path: &Location, mut entries: Vec<Entry>, depth: usize) -> bool {
        if path.id().is_some_and(|id| !self.visited.insert(id)) {
            return false;
        }
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        self.hint = self.hint.or_else(|| not_kafka::of_folder(&entries));
        if entries
            .iter()
            .any(|entry| entry.name == SalvageReport::UNFINISHED)
        {
            let why =
                "it is the output of a salvage that did not finish; remove it and run that again";
            self.diagnostics
                .report(Diagnostic::error(Code::UnfinishedSalvage, path, why).unread());
        }
        let has_root_files = entries.iter().any(|entry| is_root_file(&entry.name));
        let folders = entries.iter().filter(|entry| entry.kind != EntryKind::File);
        if has_root_files && self.log_dir(path, folders.clone()) {
            return true;
        }
        let mut found = has_root_files;
        let is_brokers = entries
            .iter()
            .any(|it| it.name == PARTITION_METADATA || it.name == LEADER_EPOCH_CHECKPOINT);
        if let Some(layout) = Layout::of(path, &entries).filter(|_| !has_root_files && !is_brokers)
        {
            self.tier(path, layout, &entries);
            if depth > 0 {
                return true;
            }
            found = true;
        } else if !has_root_files && is_partition(&entries) {
            self.lone_partition(path, None, Extent::Folder);
            if depth > 0 || parse_folder(&split(path).1).is_some() {
                return true;
            }
            // A stray segment in a working folder must not hide the copies beside it.
            found = true;
        }
        for entry in folders.filter(|_| depth < DEPTH) {
            let below = path.join(&entry.name);
            match below.list() {
                Ok(entries) => found |= self.folder(&below, entries, depth + 1),
                Err(error) => self.diagnostics.report(match parse_folder(&entry.name) {
                    Some(_) => Diagnostic::unreadable(Severity::Error, &below, &error).unread(),
                    None => Diagnostic::unreadable(Severity::Warning, &below, &error),
                }),
            }
        }
        found
    }

    /// Goes by the folders' names alone, which keeps opening a large broker quick. Returns whether
    /// any is a partition's.
    fn log_dir<'e>(&mut self, path: &Location, folders: impl Iterator<Item = &'e Entry>) -> bool {
        let FoundLogDir {
            log_dir, replicas, ..
        } = self.found(path);
        log_dir.is_whole = true;
        log_dir.foreign_folders.clear();
        for entry in folders {
            match parse_folder(&entry.name) {
                Some(name) => {
                    let path = Path::join(log_dir.path(), &entry.name);
                    replicas.insert(path.into(), (name, Extent::Folder));
                }
                None if entry.name == REMOTE_INDEX_CACHE || entry.kind == EntryKind::BrokenLink => {
                }
                None => log_dir.foreign_folders.push(entry.name.clone()),
            }
        }
        !replicas.is_empty()
    }

    fn tier(&mut self, path: &Location, layout: Layout, entries: &[Entry]) {
        if path.id().is_some_and(|id| !self.tier_ids.insert(id)) {
            return;
        }
        let tier = TierFolder::new(path, layout, entries);
        if tier.name.is_made_up {
            self.warn_of_renamed(path, &tier.name);
        }
        self.tiers.push(tier);
    }

    fn warn_of_renamed(&self, path: &Location, name: &FolderName) {
        let TopicPartition { topic, partition } = &name.name;
        let message = format!(
            "it is not named like a partition; reading it as topic {topic}, partition {partition}"
        );
        self.diagnostics
            .report(Diagnostic::warning(Code::RenamedFolder, path, message));
    }

    /// A partition that was named itself, or whose log directory has no root files. `file` is the
    /// file in `folder` that stands for it, if one does.
    fn lone_partition(&mut self, folder: &Location, file: Option<&Location>, extent: Extent) {
        let (parent, folder_name) = split(folder);
        // Nothing shows that two nameless files of one folder are one partition's, or replicas.
        let number = file.map_or(0, |file| self.number_among_files(&parent, file));
        let name = parse_folder(&folder_name).filter(|_| number == 0);
        let name = name.unwrap_or_else(|| {
            let mut name = FolderName::made_up(&folder_name.to_string_lossy());
            name.name.partition = number;
            self.warn_of_renamed(file.filter(|_| number > 0).unwrap_or(folder), &name);
            name
        });
        let FoundLogDir {
            log_dir, replicas, ..
        } = self.found(&parent);
        let key = file
            .unwrap_or(&log_dir.path().join(folder_name))
            .as_os_str()
            .to_owned();
        match (replicas.get_mut(&key), extent) {
            (Some((_, Extent::Folder)), _) => {}
            (Some((_, Extent::Segments(names))), Extent::Segments(more)) => names.extend(more),
            (_, extent) => _ = replicas.insert(key, (name, extent)),
        }
    }

    /// How many other files of its folder were named before `file`.
    fn number_among_files(&mut self, log_dir: &Location, file: &Location) -> i32 {
        let replicas = &self.found(log_dir).replicas;
        if let Some((known, _)) = replicas.get(file.as_os_str()) {
            return if known.is_made_up {
                known.name.partition
            } else {
                0
            };
        }
        let files = replicas.iter().filter(|(path, (_, extent))| {
            matches!(extent, Extent::File) && Path::new(path).parent() == file.parent()
        });
        files.count() as i32
    }

    fn found(&mut self, path: &Location) -> &mut FoundLogDir {
        let id = path.id();
        let known = self
            .log_dirs
            .iter()
            .position(|known| id.is_some() && known.id == id);
        let index = known.unwrap_or_else(|| {
            let log_dir = LogDir::new(path.clone(), self.diagnostics.clone());
            self.log_dirs.push(FoundLogDir {
                id,
                log_dir,
                replicas: BTreeMap::new(),
            });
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
    entries.iter().any(|Entry { name, .. }| {
        FileName::parse(name).is_some()
            || name == PARTITION_METADATA
            || name == LEADER_EPOCH_CHECKPOINT
    })
}

/// A path's folder and last name, also where it is relative or ends in `.` or `..`.
fn split(path: &Location) -> (Location, OsString) {
    let real = path.file_name().is_none().then(|| path.real());
    let path = real.as_ref().unwrap_or(path);
    let parent = path
        .parent()
        .filter(|parent| !parent.as_os_str().is_empty());
    (
        path.at(parent.unwrap_or(Path::new("."))),
        path.file_name().unwrap_or_default().to_owned(),
    )
}
