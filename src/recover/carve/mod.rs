//! `carve`: a log directory from a disk image, or from files that have lost their names.
//!
//! [`search`] finds batches, [`rejoin`] mends those in two extents, [`runs`] joins what belongs
//! together, and [`mod@write`] makes each run a partition.

mod piece;
mod rejoin;
mod runs;
mod search;
mod write;

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::staging::Staging;
use crate::diagnostic::{Code, Coverage, Diagnostic, Diagnostics, Severity};
use crate::storage::{EntryKind, Location};
use piece::Piece;
use runs::Run;
use search::{Search, to_edge};

const REPORT_FILE: &str = "carve-report.json";
const REPORT_VERSION: u32 = 1;
const TOPIC: &str = "carved";

#[derive(Serialize)]
pub struct Report {
    version: u32,
    pub partitions: Vec<Partition>,
    pub findings: Vec<Diagnostic>,
    coverage: Coverage,
    #[serde(skip)]
    pub has_errors: bool,
}

#[derive(Serialize)]
pub struct Partition {
    pub topic: &'static str,
    pub partition: usize,
    pub first_offset: i64,
    pub last_offset: i64,
    pub records: u64,
    pub rejoined_batches: u64,
    pub joins_by_offsets_alone: u64,
    /// Where its bytes lay, in offset order.
    pub extents: Vec<Extent>,
}

#[derive(Serialize)]
pub struct Extent {
    pub path: String,
    pub position: usize,
    pub length: usize,
}

/// The files to search.
pub struct Sources {
    files: Vec<Location>,
    /// For each file, whether it was named itself, and so may be an image.
    may_be_image: Vec<bool>,
    pub size: u64,
    diagnostics: Diagnostics,
}

impl Sources {
    pub fn list(named: &[Location]) -> Result<Self> {
        let (files, may_be_image, size, diagnostics) = Default::default();
        let mut sources = Self {
            files,
            may_be_image,
            size,
            diagnostics,
        };
        let mut seen = HashSet::new();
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
                    sources.size += path.bytes()?.len() as u64;
                    sources.files.push(path.clone());
                    sources.may_be_image.push(is_named);
                }
                std::io::Result::Ok(())
            };
            match visit() {
                Err(error) if !is_named => sources
                    .diagnostics
                    .report(Diagnostic::unreadable(Severity::Error, &path, &error).unread()),
                visited => visited.with_context(|| path.display().to_string())?,
            }
        }
        Ok(sources)
    }

    fn search(&self, file: usize, limit: usize, progress: &dyn Fn(u64)) -> Result<Vec<Piece>> {
        let (path, has_edges) = (&self.files[file], self.may_be_image[file]);
        let bytes = path.bytes().with_context(|| path.display().to_string())?;
        let mut found = Search::run(file, &bytes, has_edges, progress);
        if has_edges {
            rejoin::rejoin(&mut found, file, &bytes, limit);
        }
        for piece in &mut found.pieces {
            let mut rest = bytes[piece.end()..].iter().take(to_edge(piece.end()));
            piece.ends_block = rest.all(|&byte| byte == 0);
        }
        self.diagnostics.extend(found.heads.iter().map(|head| {
            let message = format!(
                "a batch starts here that gives its base offset as {}, but no whole one can be proved",
                head.base_offset
            );
            let end = bytes.len().min(head.position + head.size);
            Diagnostic::error(Code::UnprovedBatch, path, message).bytes(head.position..end)
        }));
        self.diagnostics
            .extend(found.embedded.into_iter().map(|it| {
                let message =
                    "these batches seem to be a part of a record's value, and are left out";
                Diagnostic::warning(Code::EmbeddedBatch, path, message).bytes(it)
            }));
        if bytes.has_faulted() {
            let message = "the disk gave an I/O error, so a part of it was not searched";
            self.diagnostics
                .report(Diagnostic::error(Code::Unreadable, path, message).unread());
        }
        Ok(found.pieces)
    }

    fn describe(&self, partition: usize, run: &Run<'_>) -> Partition {
        let mut extents = Vec::<(usize, std::ops::Range<usize>)>::new();
        for piece in &run.pieces {
            for bytes in piece.extents() {
                match extents.last_mut() {
                    Some((file, last)) if (*file, last.end) == (piece.file, bytes.start) => {
                        last.end = bytes.end;
                    }
                    _ => extents.push((piece.file, bytes)),
                }
            }
        }
        let extents = extents.into_iter().map(|(file, bytes)| Extent {
            path: self.files[file].display().to_string(),
            position: bytes.start,
            length: bytes.len(),
        });
        Partition {
            topic: TOPIC,
            partition,
            first_offset: run.pieces[0].offsets.start,
            last_offset: run.pieces[run.pieces.len() - 1].offsets.end - 1,
            records: run.records(),
            rejoined_batches: run.pieces.iter().filter(|it| it.tail.is_some()).count() as u64,
            joins_by_offsets_alone: run.joins_by_offsets_alone,
            extents: extents.collect(),
        }
    }
}

/// Writes `out`, which has passed the guard. `limit` is the most that a rejoined batch may take.
pub fn carve(
    sources: &Sources,
    limit: usize,
    out: &Path,
    progress: &dyn Fn(u64),
) -> Result<Report> {
    let mut pieces = Vec::new();
    for file in 0..sources.files.len() {
        pieces.extend(sources.search(file, limit, progress)?);
    }
    ensure!(
        !pieces.is_empty(),
        "no whole batch of message format 2 was found; a compressed or encrypted image must be unpacked first"
    );
    let size = pieces
        .iter()
        .flat_map(Piece::extents)
        .map(|it| it.len() as u64);
    let staging = Staging::create(out, size.sum())?;
    let (mut copier, mut partitions) = (write::Copier::new(&sources.files), Vec::new());
    for (number, run) in runs::join(&pieces).iter().enumerate() {
        copier.write(run, &staging.path().join(format!("{TOPIC}-{number}")))?;
        partitions.push(sources.describe(number, run));
    }
    let message = "records that were overwritten leave no trace, so any number may be missing";
    let caveat = Diagnostic::warning(Code::Carved, out, message).unread();
    let mut coverage = sources.diagnostics.coverage();
    coverage.add(&caveat);
    let report = Report {
        version: REPORT_VERSION,
        partitions,
        findings: [sources.diagnostics.all(), vec![caveat]].concat(),
        coverage,
        has_errors: sources.diagnostics.has_errors(),
    };
    staging.publish(REPORT_FILE, &serde_json::to_vec_pretty(&report)?)?;
    Ok(report)
}
