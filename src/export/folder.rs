//! A partition's folder in the output, where its one file appears whole or not at all.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::log::TopicPartition;

/// Every broker uses this one name, so no order of runs and crashes can leave a record there twice.
const FILE_NAME: &str = "records.parquet";
/// With a leading dot and no `.parquet`, a draft is passed over by engines and globs alike.
const DRAFT_PREFIX: &str = ".records.";
const DRAFT_SUFFIX: &str = ".partial";

/// Where the file of one partition goes.
pub struct PartitionFolder(PathBuf);

impl PartitionFolder {
    /// A topic's name has nothing that a path or an engine would want escaped.
    pub fn new(out: &Path, name: &TopicPartition) -> Self {
        let topic_folder = out.join(format!("topic={}", name.topic));
        Self(topic_folder.join(format!("partition={}", name.partition)))
    }

    pub fn file_path(&self) -> PathBuf {
        self.0.join(FILE_NAME)
    }

    /// Creates a draft that only its owner can read, and that is removed unless it is published.
    /// Removes the drafts that an interrupted run of the same broker left.
    pub fn draft(&self, broker: Option<i32>) -> io::Result<NamedTempFile> {
        create_folder(self.0.parent().expect("its topic has a folder"))?;
        create_folder(&self.0)?;
        let prefix = format!("{DRAFT_PREFIX}{}.", broker.unwrap_or(-1));
        self.remove_abandoned_drafts(&prefix)?;
        let mut builder = tempfile::Builder::new();
        let named = builder.prefix(&prefix).suffix(DRAFT_SUFFIX);
        let draft = named.tempfile_in(&self.0)?;
        // The lock shows that the draft is not abandoned. Some file systems have no locks.
        _ = draft.as_file().try_lock();
        Ok(draft)
    }

    /// Keeps other runs from publishing here until the result is dropped, where folders can be locked.
    pub fn lock(&self) -> io::Result<File> {
        let folder = File::open(&self.0)?;
        _ = folder.lock();
        Ok(folder)
    }

    fn remove_abandoned_drafts(&self, prefix: &str) -> io::Result<()> {
        for entry in fs::read_dir(&self.0)? {
            let entry = entry?;
            let name = entry.file_name();
            let name = name.to_str().unwrap_or_default();
            let is_draft = name.starts_with(prefix) && name.ends_with(DRAFT_SUFFIX);
            if is_draft && entry.file_type()?.is_file() && !is_locked(&entry.path()) {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }
}

fn is_locked(path: &Path) -> bool {
    File::open(path)
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
}

/// Refuses a symbolic link, which could lead past the output guard and into a source.
fn create_folder(path: &Path) -> io::Result<()> {
    match DirBuilder::new().mode(0o700).create(path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ if fs::symlink_metadata(path)?.is_dir() => Ok(()),
        _ => Err(io::Error::other(format!(
            "{} is a link or a file, not a folder",
            path.display()
        ))),
    }
}
