//! The files to search, and what the search of each one has to report.

use std::collections::HashSet;
use std::io;

use anyhow::{Context, Result};

use super::piece::Piece;
use super::rejoin::rejoin;
use super::search::search;
use super::topic::Checkpointed;
use crate::diagnostic::{Code, Diagnostic, Diagnostics, Severity};
use crate::storage::{Bytes, EntryKind, Location};

const SECTOR: usize = 512;

#[derive(Default)]
pub struct Sources {
    pub(super) files: Vec<Location>,
    /// For each file, whether it was named itself, and so may be an image.
    is_named: Vec<bool>,
    pub size: u64,
    pub(super) diagnostics: Diagnostics,
}

impl Sources {
    pub fn list(named: &[Location]) -> Result<Self> {
        let (mut sources, mut seen) = (Self::default(), HashSet::new());
        let mut left = Vec::from_iter(named.iter().rev().map(|it| (it.clone(), true)));
        while let Some((path, is_named)) = left.pop() {
            let mut visit = || {
                let stat = path.stat()?;
                if !seen.insert(stat.id) {
                    return Ok(());
                }
                if stat.kind == EntryKind::Folder {
                    let mut entries = path.list()?;
                    entries.retain(|entry| !entry.is_link);
                    entries.sort_unstable_by(|a, b| b.name.cmp(&a.name));
                    left.extend(entries.iter().map(|it| (path.join(&it.name), false)));
                } else {
                    sources.size += stat.size;
                    sources.files.push(path.clone());
                    sources.is_named.push(is_named);
                }
                Ok(())
            };
            let visited = visit();
            sources.tolerate(visited, &path, is_named)?;
        }
        Ok(sources)
    }

    /// A file that the user named must be readable. Any other is reported, and passed over.
    fn tolerate<T: Default>(
        &self,
        read: io::Result<T>,
        path: &Location,
        is_named: bool,
    ) -> Result<T> {
        match read {
            Err(error) if !is_named => {
                let unreadable = Diagnostic::unreadable(Severity::Error, path, &error);
                self.diagnostics.report(unreadable.unread());
                Ok(T::default())
            }
            read => read.with_context(|| path.display().to_string()),
        }
    }

    pub(super) fn bytes(&self, file: usize) -> Result<Bytes> {
        self.tolerate(self.files[file].bytes(), &self.files[file], true)
    }

    /// `limit` is the most that a rejoined batch may take.
    pub(super) fn search(
        &self,
        file: usize,
        limit: usize,
        checkpointed: &mut Checkpointed,
        progress: &dyn Fn(u64),
    ) -> Result<Vec<Piece>> {
        let (path, is_named) = (&self.files[file], self.is_named[file]);
        let bytes = self.tolerate(path.bytes(), path, is_named)?;
        let mut found = search(file, &bytes, is_named, progress);
        if is_named {
            rejoin(&mut found, file, &bytes, limit);
        }
        for piece in &mut found.pieces {
            piece.look_at_end(&bytes);
        }
        checkpointed.read(&bytes, &found.checkpoints);
        self.diagnostics.extend(bad_sectors(path, &bytes));
        self.diagnostics.extend(found.heads.iter().map(|head| {
            let message = format!(
                "a batch starts here that gives its base offset as {}, but no whole one can be proved",
                head.base_offset
            );
            let end = bytes.len().min(head.position + head.size);
            Diagnostic::error(Code::UnprovedBatch, path, message).bytes(head.position..end)
        }));
        self.diagnostics.extend(found.embedded.iter().map(|it| {
            let finding = match it.follows_its_length {
                true => {
                    let message = "these batches are a part of a record's value, and are left out";
                    Diagnostic::warning(Code::EmbeddedBatch, path, message)
                }
                false => {
                    let message =
                        "these batches may be a part of a record's value, and are left out";
                    Diagnostic::error(Code::EmbeddedBatch, path, message)
                }
            };
            finding.bytes(it.bytes.clone())
        }));
        Ok(found.pieces)
    }
}

fn bad_sectors(path: &Location, bytes: &Bytes) -> Vec<Diagnostic> {
    let unreadable = |message: String| Diagnostic::error(Code::Unreadable, path, message).unread();
    let Some(parts) = bytes.faulted_parts() else {
        let message = "the disk gave I/O errors in more sectors than can be listed";
        return vec![unreadable(message.to_owned())];
    };
    Vec::from_iter(parts.into_iter().map(|part| {
        let (first, last) = (part.start / SECTOR, (part.end - 1) / SECTOR);
        let message = format!("sectors {first} to {last} gave an I/O error, and were skipped");
        unreadable(message).bytes(part)
    }))
}
