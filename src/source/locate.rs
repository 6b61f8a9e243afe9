//! Turns a path that the user has named into the place to read: a folder, or the inside of an archive.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::discover::OpenError;
use super::guard::{Refusal, check_not_inside};
use super::log_dir::is_root_file;
use super::names::PARTITION_METADATA;
use crate::diagnostic::{Code, Diagnostic, Diagnostics};
use crate::log::{FileKind, FileName, LEADER_EPOCH_CHECKPOINT};
use crate::storage::{Location, Spooling, archive, decompressing};

/// Where data that allows no seeking is unpacked.
pub struct SpoolDir {
    folder: PathBuf,
    is_inside_source: bool,
}

impl SpoolDir {
    /// The system's folder for temporary files. If that is no place to write, only spooling fails.
    pub fn usual(sources: &[impl AsRef<Path>]) -> Self {
        let folder = std::env::temp_dir();
        let is_inside_source = matches!(
            Self::named(&folder, sources),
            Err(Refusal::InsideSource(..))
        );
        Self {
            folder,
            is_inside_source,
        }
    }

    pub fn named(folder: &Path, sources: &[impl AsRef<Path>]) -> Result<Self, Refusal> {
        let sources = Vec::from_iter(sources.iter().map(|it| Location::local(it.as_ref())));
        check_not_inside(&sources, folder)?;
        Ok(Self {
            folder: folder.to_owned(),
            is_inside_source: false,
        })
    }
}

/// `progress` is told how many bytes of an archive have been listed.
pub fn locate(
    path: &Path,
    spool_dir: &SpoolDir,
    diagnostics: &Diagnostics,
    progress: &dyn Fn(u64),
) -> Result<Location, OpenError> {
    let (given, path) = (path, archive::outermost(path));
    let spooling = spooling(path, spool_dir, diagnostics);
    let mut place = Location::local(path);
    // A segment may well start with any bytes, if it is damaged.
    let is_named_like_segment = path.file_name().is_some_and(is_segment);
    if place.is_file() && !is_named_like_segment {
        let opened = archive::open(&place, &spooling, progress);
        if let Some(opened) = opened.map_err(|why| OpenError::Unreadable(path.to_owned(), why))? {
            let remedy = "Copy the archive again. What could be read of it is reported here.";
            let problem = |why| {
                Diagnostic::error(Code::BadArchive, path, why)
                    .remedy(remedy)
                    .unread()
            };
            diagnostics.extend(opened.problems.into_iter().map(problem));
            place = opened.root;
        }
    }
    Ok(decompressing(&place.at(given), is_read, &spooling))
}

/// `gzip -r` packs the checkpoints too, and without them deleted records would show.
fn is_read(name: &OsStr) -> bool {
    FileName::parse(name).is_some()
        || is_root_file(name)
        || name == PARTITION_METADATA
        || name == LEADER_EPOCH_CHECKPOINT
}

fn is_segment(name: &OsStr) -> bool {
    FileName::parse(name).is_some_and(|name| name.kind == FileKind::Log)
}

fn spooling(path: &Path, spool_dir: &SpoolDir, diagnostics: &Diagnostics) -> Spooling {
    let (folder, is_inside_source) = (spool_dir.folder.clone(), spool_dir.is_inside_source);
    let message = format!(
        "zstd allows no seeking, so the parts that are read are unpacked to a private file with no name in {}; \
         --spool-dir chooses another place",
        folder.display()
    );
    let (note, diagnostics) = (
        Diagnostic::note(Code::Spooling, path, message),
        diagnostics.clone(),
    );
    let announce = Arc::new(move || diagnostics.report(note.clone()));
    Spooling {
        folder,
        is_inside_source,
        announce,
    }
}
