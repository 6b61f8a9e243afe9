//! The text of Kafka's `kafka-dump-log`, byte for byte as release 4.4 prints it.
//!
//! Unlike every other reader here, this one shows a file as it is and stops where Kafka's tool
//! would: scripts depend on both. `docs/internals.md` lists the deliberate differences.

mod batch;
mod frames;
mod indexes;
mod java;
mod log;
mod payload;
mod remote_log;

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};

pub use payload::PayloadFormat;

#[derive(Clone, Copy, Debug)]
pub struct DumpOptions {
    /// Print a line for each record.
    pub deep: bool,
    pub record_metadata: bool,
    pub payload: Option<PayloadFormat>,
    /// Read no further into a log.
    pub max_bytes: Option<usize>,
    pub max_batch_bytes: usize,
    pub index_sanity_only: bool,
    pub verify_index_only: bool,
}

/// Prints files, one after another.
pub struct Dump<'a> {
    pub options: DumpOptions,
    pub out: &'a mut dyn Write,
    /// Takes what Kafka reports on stderr without failing.
    pub stderr: &'a mut dyn Write,
}

impl Dump<'_> {
    /// Fails where Kafka's tool throws, after printing what it would have printed.
    pub fn file(&mut self, name: &str) -> Result<()> {
        let name = java::file_path(name);
        writeln!(self.out, "Dumping {name}")?;
        let path = Path::new(&name);
        let result = match file_name(path).rsplit_once('.') {
            Some((_, "log")) => self.log(path),
            Some((_, "checkpoint")) => self.kraft_snapshot(path),
            Some((_, "index")) => self.offset_index(path),
            Some((_, "timeindex")) => self.time_index(path),
            Some((_, "txnindex")) => self.txn_index(path),
            Some((_, "snapshot")) => self.producer_snapshot(path),
            _ => self.eprint(format!("Ignoring unknown file {name}")),
        };
        result.context(name)
    }

    fn print(&mut self, line: String) -> Result<()> {
        Ok(writeln!(self.out, "{line}")?)
    }

    fn eprint(&mut self, line: String) -> Result<()> {
        Ok(writeln!(self.stderr, "{line}")?)
    }

    /// Prints `lines` under a heading that ends with the path, unless there are none.
    fn report_on_stderr(&mut self, path: &Path, heading: &str, lines: &[u8]) -> Result<()> {
        if !lines.is_empty() {
            self.out.flush()?;
            self.eprint(format!("{heading}{}", std::path::absolute(path)?.display()))?;
            self.stderr.write_all(lines)?;
        }
        Ok(())
    }
}

fn file_name(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}

/// The file's name up to its first dot.
fn stem(path: &Path) -> &str {
    file_name(path).split('.').next().unwrap_or_default()
}

fn base_offset(path: &Path) -> Result<i64> {
    let offset = stem(path).parse().ok();
    offset
        .context("the file's name must start with its base offset, as in 00000000000000000000.log")
}
