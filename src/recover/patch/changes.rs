//! The list of what a patch changes, and the new files that go with it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::cksum::Cksum;
use crate::recover::staging::{cannot_write, create_folder, write_file};
use crate::storage::{EntryKind, Location};

/// The folder in OUT that holds the new files, under the paths that they will have.
const NEW_FILES: &str = "new";

#[derive(Serialize)]
pub struct Change {
    /// Within the log directory.
    pub path: String,
    pub action: Action,
    /// Of the new file.
    pub size_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Add,
    Replace,
    SetAside,
}

/// What is at a path, before or after the patch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Content {
    None,
    Folder,
    File(Cksum),
}

pub(super) struct Changes {
    dir: Location,
    new_files: PathBuf,
    /// By the path within `dir`. Where both are the same, the patch relies on that file.
    pub contents: BTreeMap<PathBuf, [Content; 2]>,
}

impl Changes {
    pub fn new(dir: &Location, out: &Path) -> Self {
        Self {
            dir: dir.clone(),
            new_files: out.join(NEW_FILES),
            contents: BTreeMap::new(),
        }
    }

    /// Where to write the new files of one of the source's folders.
    pub fn folder_for(&self, folder: &Path) -> Result<PathBuf> {
        let path = self.new_files.join(self.within(folder)?);
        create_folder(&path)?;
        Ok(path)
    }

    /// Takes the file that was written for `file`. If none was, `file` is set aside.
    pub fn adopt(&mut self, file: &Location) -> Result<()> {
        let path = self.within(file)?;
        let written = Location::local(self.new_files.join(&path));
        let [old, new] = [content(file)?, content(&written)?];
        if old == new && (old == Content::None || *file.bytes()? == *written.bytes()?) {
            if new != Content::None {
                fs::remove_file(&*written).with_context(|| cannot_write(&written))?;
            }
            return Ok(());
        }
        ensure!(
            old != new,
            "{} has the checksum of its replacement, so the scripts could not tell them apart; salvage without --patch",
            file.display()
        );
        ensure!(
            old == Content::Folder || !file.is_symlink(),
            "{} is a link, which a patch cannot replace; salvage without --patch",
            file.display()
        );
        self.contents.insert(path, [old, new]);
        Ok(())
    }

    pub fn replace(&mut self, file: &Location, bytes: impl AsRef<[u8]>) -> Result<()> {
        let folder = self.folder_for(file.parent().unwrap_or(file))?;
        write_file(&folder.join(file.file_name().unwrap_or_default()), bytes)?;
        self.adopt(file)
    }

    /// Unless the patch has a new file for that place.
    pub fn set_aside(&mut self, file: &Location) -> Result<()> {
        match self.contents.contains_key(&self.within(file)?) {
            true => Ok(()),
            false => self.adopt(file),
        }
    }

    /// Has the scripts check the content of a file that they do not change.
    pub fn rely_on(&mut self, file: &Location) -> Result<()> {
        let (path, content) = (self.within(file)?, content(file)?);
        self.contents.entry(path).or_insert([content; 2]);
        Ok(())
    }

    pub fn changes_within(&self, folder: &Path) -> bool {
        self.within(folder).is_ok_and(|folder| {
            let next = self.contents.range(folder.clone()..).next();
            next.is_some_and(|(path, _)| path.starts_with(folder))
        })
    }

    /// Whether the patch moves this file, or its folder, out of the directory.
    pub fn sets_aside(&self, file: &str) -> bool {
        let mut gone = self.contents.iter();
        gone.any(|(path, [old, new])| {
            let place = self.dir.join(path).display().to_string();
            old != new && *new == Content::None && Path::new(file).starts_with(place)
        })
    }

    pub fn into_list(self) -> Vec<Change> {
        let changed = self
            .contents
            .into_iter()
            .filter(|(_, [old, new])| old != new);
        let change = |(path, [old, new]): (PathBuf, [Content; 2])| {
            let (action, size_bytes) = match (old, new) {
                (Content::None, Content::File(new)) => (Action::Add, new.size),
                (_, Content::File(new)) => (Action::Replace, new.size),
                _ => (Action::SetAside, 0),
            };
            Change {
                path: path.display().to_string(),
                action,
                size_bytes,
            }
        };
        changed.map(change).collect()
    }

    fn within(&self, path: &Path) -> Result<PathBuf> {
        let within = path.strip_prefix(&*self.dir).map(Path::to_owned);
        within.with_context(|| format!("{} is outside the log directory", path.display()))
    }
}

fn content(path: &Location) -> Result<Content> {
    let read = || match path.stat() {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Content::None),
        Ok(stat) if stat.kind == EntryKind::Folder => Ok(Content::Folder),
        _ => {
            let bytes = path.bytes()?;
            let sum = Cksum::of(&bytes);
            bytes.check_read().map(|()| Content::File(sum))
        }
    };
    read().with_context(|| cannot_keep(path.display()))
}

pub(super) fn cannot_keep(path: impl std::fmt::Display) -> String {
    format!(
        "a patch must be able to keep {path}; make it readable, or salvage to another disk without --patch"
    )
}
