//! Makes the output appear whole or not at all.
//!
//! It is written in a folder inside OUT, as OUT may be a volume's root. While that folder exists, a
//! broker refuses the directory and our own commands say that it is unfinished.

use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::source::SalvageReport;
use crate::util::text::size;

pub struct Staging {
    out: PathBuf,
    path: PathBuf,
    /// Whether OUT is ours to remove on failure.
    created_out: bool,
    /// Once entries have moved, the folder must stay to mark the output as unfinished.
    is_publishing: bool,
}

impl Staging {
    pub fn create(out: &Path, needed: u64) -> Result<Self> {
        let existing = out.ancestors().find(|path| path.exists()).unwrap_or(out);
        let disk = rustix::fs::statvfs(existing).with_context(|| existing.display().to_string())?;
        let free = disk.f_bavail.saturating_mul(disk.f_frsize);
        // Some network file systems report no sizes at all.
        let (place, has_room) = (existing.display(), free >= needed || disk.f_blocks == 0);
        ensure!(
            has_room,
            "{place} has {} free, and the output needs {}; free some. A salvage needs less with -t or --patch",
            size(free),
            size(needed)
        );
        let path = out.join(SalvageReport::UNFINISHED);
        let staging = Self {
            out: out.to_owned(),
            path,
            created_out: existing != out,
            is_publishing: false,
        };
        create_folder(&staging.path)?;
        Ok(staging)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Flushes everything to disk and moves it into place, the report last.
    pub fn publish(mut self, report_name: &str, report: &[u8]) -> Result<()> {
        let report_path = self.path.join(report_name);
        write_file(&report_path, report)?;
        let mut publish = || {
            let out = File::open(&self.out)?;
            rustix::fs::syncfs(&out)?;
            let mut paths = fs::read_dir(&self.path)?
                .map(|entry| Ok(entry?.path()))
                .collect::<std::io::Result<Vec<_>>>()?;
            paths.sort_by_key(|path| *path == report_path);
            self.is_publishing = true;
            for path in paths {
                fs::rename(&path, self.out.join(path.file_name().unwrap_or_default()))?;
            }
            fs::remove_dir(&self.path)?;
            out.sync_all()
        };
        publish().with_context(|| format!("cannot finish {}", self.out.display()))
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if !self.is_publishing {
            // What cannot be removed stays marked as unfinished.
            let _ = fs::remove_dir_all(&self.path);
            if self.created_out {
                let _ = fs::remove_dir(&self.out);
            }
        }
    }
}

pub fn create_folder(path: &Path) -> Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.with_context(|| cannot_write(path))
}

pub fn create_file(path: &Path) -> Result<File> {
    let created = File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path);
    created.with_context(|| cannot_write(path))
}

pub fn write_file(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    create_file(path)?
        .write_all(content.as_ref())
        .with_context(|| cannot_write(path))
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
