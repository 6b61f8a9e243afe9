//! Results to stdout; warnings and progress to stderr. Whatever passes through here is escaped.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::LazyLock;

use anstyle::Style;
use anyhow::Context;
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

pub use super::style::{BAD, DOUBTFUL, FAINT, GOOD, STRONG};
pub use super::table::{Table, or_dash};
use crate::diagnostic::{Coverage, Diagnostic, Severity};
use crate::query::render::escape_for_terminal;
use crate::util::text;

/// Lets a message clear the bar first. It draws on a terminal only.
static PROGRESS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub fn error(message: impl AsRef<str>) {
    say(Severity::Error, message.as_ref());
}

pub fn warn(message: impl AsRef<str>) {
    say(Severity::Warning, message.as_ref());
}

pub fn note(message: impl AsRef<str>) {
    say(Severity::Note, message.as_ref());
}

pub fn diagnostic(diagnostic: &Diagnostic) {
    say(diagnostic.severity, &diagnostic.to_string());
}

pub fn style_of(severity: Severity) -> Style {
    match severity {
        Severity::Error => BAD,
        Severity::Warning => DOUBTFUL,
        Severity::Note => STRONG,
    }
}

fn say(severity: Severity, message: &str) {
    let style = style_of(severity);
    let line = format!("{style}{severity}:{style:#} {}\n", text::escape(message));
    // There is nowhere to report that stderr is closed.
    let _ = PROGRESS.suspend(|| anstream::stderr().write_all(line.as_bytes()));
}

/// A bar over `total` bytes, which clears itself when dropped.
pub fn progress(what: &'static str, total: u64) -> ProgressBar {
    let template = "{msg} {wide_bar} {binary_bytes}/{binary_total_bytes}, {eta} left";
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = PROGRESS.add(ProgressBar::new(total));
    bar.with_style(style)
        .with_message(what)
        .with_finish(ProgressFinish::AndClear)
}

/// The same, where finding the total is work that only a terminal should cause.
pub fn progress_of(what: &'static str, total: impl FnOnce() -> u64) -> ProgressBar {
    progress(what, if PROGRESS.is_hidden() { 0 } else { total() })
}

/// Stdout without the line buffer, for output that comes in large pieces.
pub fn raw_stdout() -> io::Result<File> {
    io::stdout().as_fd().try_clone_to_owned().map(File::from)
}

/// [`raw_stdout`], which keeps JSON from controlling a terminal. Each write must be whole characters.
pub struct Stdout {
    file: File,
    escapes: bool,
}

impl Stdout {
    pub fn for_json() -> io::Result<Self> {
        Self::new(true)
    }

    pub fn new(is_json: bool) -> io::Result<Self> {
        let file = raw_stdout()?;
        let escapes = is_json && file.is_terminal();
        Ok(Self { file, escapes })
    }

    /// Whether it goes into a file. A pipe often ends on the terminal, where a bar would be in the way.
    pub fn is_file(&self) -> bool {
        self.file.metadata().is_ok_and(|it| it.is_file())
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.escapes {
            return self.file.write(bytes);
        }
        self.file.write_all(&escape_for_terminal(bytes))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Whether the reader has left, as `head` does.
pub fn is_closed_pipe(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
}

/// A reader who leaves early changes nothing: the exit status still tells what was found.
fn unless_closed(written: io::Result<()>) -> anyhow::Result<()> {
    match written {
        Err(error) if is_closed_pipe(&error) => Ok(()),
        written => written.context("cannot write to stdout"),
    }
}

/// Prints a report whose text from the log is escaped already. Its styles are dropped unless
/// stdout is a terminal and `NO_COLOR` is unset.
pub fn print(report: &str) -> anyhow::Result<()> {
    unless_closed(anstream::stdout().lock().write_all(report.as_bytes()))
}

/// Prints a report as JSON, with `coverage` as its last field.
pub fn print_report(report: &impl Serialize, coverage: &Coverage) -> anyhow::Result<()> {
    #[derive(Serialize)]
    struct Covered<'a, R> {
        #[serde(flatten)]
        report: &'a R,
        coverage: &'a Coverage,
    }
    print_json(&Covered { report, coverage })
}

pub fn print_json(report: &impl Serialize) -> anyhow::Result<()> {
    let mut stdout = BufWriter::new(Stdout::for_json()?);
    let written = serde_json::to_writer_pretty(&mut stdout, report).map_err(io::Error::from);
    unless_closed(
        written
            .and_then(|()| stdout.write_all(b"\n"))
            .and_then(|()| stdout.flush()),
    )
}
