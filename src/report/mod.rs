//! `report`: what the other commands find, gathered into one case to hand over.
//!
//! Nothing here judges the data. It runs the audits, sums their results up, and lays them out.

mod case;
mod checksums;
mod document;
mod findings;
mod page;
mod trouble;
mod verdict;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result};

pub use case::Request;
pub use verdict::{Level, Verdict};

use crate::audit::disk::Disk;
use crate::audit::groups::Groups;
use crate::recover::staging::{Staging, cannot_write, create_file};
use case::Case;
use document::Report;

pub const PAGE: &str = "index.html";
const DATA: &str = "report.json";
const SUMS: &str = "SHA256SUMS";

/// Writes the three files into `out`, which is an empty folder.
pub fn write(disk: &Disk, request: &Request<'_>, out: &Path) -> Result<Verdict> {
    let started = SystemTime::now();
    let groups = Groups::load(&disk.source);
    let mut case = Case::gather(disk, &groups, request)?;
    case.examined.checksums.note_changes_since(started);
    let report = Report::new(case, started)?;
    let staging = Staging::create(out, 0)?;
    let checksums = &report.case.examined.checksums;
    write_file(&staging.path().join(SUMS), |file| checksums.write(file))?;
    write_file(&staging.path().join(DATA), |file| {
        serde_json::to_writer_pretty(&mut *file, &report)?;
        writeln!(file)
    })?;
    staging.publish(PAGE, page::render(&report)?.as_bytes())?;
    Ok(report.verdict)
}

fn write_file(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<File>) -> std::io::Result<()>,
) -> Result<()> {
    let mut file = BufWriter::with_capacity(1 << 16, create_file(path)?);
    let written = write(&mut file).and_then(|()| file.flush());
    written.with_context(|| cannot_write(path))
}
