//! `find`: every place where some ids still are.

mod report;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::args::{BrokerConfig, Dirs, Narrow};
use super::records::DecodeArgs;
use super::window::WindowArgs;
use super::{Status, output};
use crate::audit::disk::Disk;
use crate::audit::find::{self, MatchRules, Request, Terms, Verdict};
use crate::query::TimeWindow;
use crate::query::decode::RecordDecoder;
use crate::source::Selection;
use crate::util::text;

/// Find where ids still are, or show that they are gone
///
/// Searches the keys, values and headers of every replica, leftover, aborted record and internal
/// topic here, and damaged bytes too. It sees through escapes, base64, compression, UTF-16, Avro and
/// Protobuf. Each term is found, has no trace, or is unproven because something could not be read.
/// The exit status is 1 if offsets are lost.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_group("term_args", |group| group.required(true)))]
pub struct Args {
    #[command(flatten)]
    dirs: Dirs,
    #[command(flatten)]
    terms: TermArgs,
    /// Exit with 1 unless every term has no trace
    #[arg(long)]
    expect_none: bool,
    /// Say unproven, and not no trace, if there is any binary payload of an unknown format
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    narrow: Narrow,
    #[command(flatten)]
    window: WindowArgs,
    #[command(flatten)]
    decoding: DecodeArgs,
    /// One JSON document instead of tables
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: BrokerConfig,
}

const EXAMPLES: &str = "\
Examples:
  kafkafs-offline find /var/lib/kafka/data --term customer-0011 --term ann@example.com -i
  kafkafs-offline find /mnt/broker-1 /mnt/broker-2 --terms erased.txt --word --expect-none
  kafkafs-offline find DIR --terms erased.txt --json | jq '.terms[] | select(.verdict != \"no_trace\")'";

/// What to search for. The group `term_args` is for a command that needs terms.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("term_args").multiple(true))]
pub struct TermArgs {
    /// An id to search for; may repeat
    #[arg(
        long,
        value_name = "TEXT",
        allow_hyphen_values = true,
        group = "term_args"
    )]
    term: Vec<String>,
    /// A file with one id a line, or - for stdin; up to 100,000 in all
    #[arg(long, value_name = "FILE", group = "term_args")]
    terms: Vec<PathBuf>,
    /// Ignore the case of letters in the terms
    #[arg(short, long)]
    ignore_case: bool,
    /// Only whole words, so that user-1 is not found in user-12
    #[arg(short, long)]
    word: bool,
    /// List this many hits of each term, and count the rest [default: 20, fewer above 10,000 terms]
    #[arg(long, value_name = "N")]
    max_hits: Option<usize>,
    /// The most that is inflated from one compressed key, value or header
    #[arg(long, value_name = "SIZE", default_value = "32MiB", value_parser = text::parse_size, display_order = 899)]
    max_inflated_bytes: usize,
}

impl TermArgs {
    /// A request to search all times, or `None` if no terms were given.
    pub fn request(&self, selection: Selection) -> anyhow::Result<Option<Request>> {
        let mut terms = Terms::default();
        self.term.iter().try_for_each(|term| terms.add(term))?;
        for path in &self.terms {
            let warning = add_file(&mut terms, path).with_context(|| path.display().to_string())?;
            if let Some(warning) = warning {
                output::warn(format!("{}: {warning}", path.display()));
            }
        }
        Ok((!terms.list().is_empty()).then(|| Request {
            terms,
            rules: MatchRules {
                ignore_case: self.ignore_case,
                word: self.word,
            },
            selection,
            window: TimeWindow::default(),
            max_hits: self.max_hits,
            max_inflated: self.max_inflated_bytes,
            strict: false,
        }))
    }
}

fn add_file(terms: &mut Terms, path: &Path) -> anyhow::Result<Option<String>> {
    match path == "-" {
        true => terms.add_file(io::stdin()),
        false => terms.add_file(File::open(path)?),
    }
}

pub(super) fn run(args: Args) -> anyhow::Result<Status> {
    let request = args.terms.request(args.narrow.selection())?;
    let request = Request {
        window: args.window.read_not_empty()?,
        strict: args.strict,
        ..request.context("give --term or --terms")?
    };
    let disk = Disk::new(args.dirs.open_with_leftovers(args.config.read()?)?);
    let decoder = RecordDecoder::new(&disk.source, &args.decoding.options())?;
    let report = find::search(&disk, &request, &decoder, &output::progress("searching", 0))?;
    match args.json {
        true => output::print_report(&report, &report.coverage)?,
        false => output::print(&report::render(&report))?,
    }
    let has_errors = disk.has_errors() || report.findings.iter().any(|it| it.fails(false));
    let is_all_gone = report.count(Verdict::NoTrace) == report.terms.len();
    Ok(Status::found_if(
        has_errors || (args.expect_none && !is_all_gone),
    ))
}
