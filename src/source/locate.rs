//! Turns a path that the user has named into the place to read: a folder, or the inside of an archive.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::discover::OpenError;
use crate::diagnostic::{Code, Diagnostic, Diagnostics};
use crate::log::{FileKind, FileName};
use crate::storage::{Location, Spooling, archive, decompressing};

/// `spool_dir` is where data that allows no seeking is unpacked, by default the system's folder for
/// temporary files. `progress` is told how many bytes of an archive have been listed.
pub fn locate(
    path: &Path,
    spool_dir: Option<&Path>,
    diagnostics: &Diagnostics,
    progress: &dyn Fn(u64),
) -> Result<Location, OpenError> {
    let spooling = spooling(
        path,
        spool_dir.map_or_else(std::env::temp_dir, PathBuf::from),
        diagnostics,
    );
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
    Ok(decompressing(&place, is_segment, &spooling))
}

fn is_segment(name: &OsStr) -> bool {
    FileName::parse(name).is_some_and(|name| name.kind == FileKind::Log)
}

fn spooling(path: &Path, folder: PathBuf, diagnostics: &Diagnostics) -> Spooling {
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
    Spooling { folder, announce }
}
