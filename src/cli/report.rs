//! `report`: the case in one page.

use std::path::PathBuf;

use super::Status;
use super::args::{self, BrokerConfig, Limits, Narrow};
use super::find::TermArgs;
use super::output::{self, BAD, DOUBTFUL, GOOD};
use super::records::DecodeArgs;
use crate::audit::disk::Disk;
use crate::query::decode::RecordDecoder;
use crate::recover::staging::create_folder;
use crate::report::{self, Level, Request, Verdict};
use crate::util::text::escape;

const USAGE: &str = "kafkafs-offline report [OPTIONS] DIR... OUT";

/// Write a one-page report to hand over, with checksums
///
/// It opens with a verdict in plain words, and gathers what verify, stats, the timeline, compaction,
/// groups and txns find; with --terms, what find does too. It holds no keys unless you ask, and never
/// a value. Exit status 1 means errors, as in verify.
#[derive(clap::Args)]
#[command(override_usage = USAGE, after_help = EXAMPLES)]
pub struct Args {
    /// The directories or archives to examine, and last a new or empty folder
    #[arg(value_name = "DIR... OUT", required = true)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    narrow: Narrow,
    /// Include the heaviest keys, the keys that compaction findings are about, and groups' commit metadata
    #[arg(long)]
    show_keys: bool,
    /// Print the verdict as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: BrokerConfig,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten, next_help_heading = "Searching, as with find")]
    terms: TermArgs,
    #[command(flatten)]
    decoding: DecodeArgs,
}

const EXAMPLES: &str = "\
Examples:
  kafkafs-offline report /var/lib/kafka/data case-1234
  kafkafs-offline report broker-1.tar.gz broker-2.tar.gz case-1234 --server-properties server.properties
  kafkafs-offline report DIR erasure-proof --terms erased.txt --word";

pub(super) fn run(args: Args) -> anyhow::Result<Status> {
    let (paths, out) = args::split_destination(&args.paths, USAGE)?;
    let terms = args.terms.request(args.narrow.selection())?;
    let mut source = args.limits.open(paths, args.config.read()?)?;
    source.restore_names();
    let folder = source.check_empty_destination(out)?;
    source.select(&args.narrow.selection())?;
    let disk = Disk::new(source).showing_keys(args.show_keys);
    let decoder = || RecordDecoder::new(&disk.source, &args.decoding.options());
    let request = Request {
        paths,
        selection: args.narrow.selection(),
        search: terms
            .map(|terms| decoder().map(|it| (terms, it)))
            .transpose()?,
        progress: &|what| output::progress(what, 0),
    };
    // Now, so that a place that cannot be written is known before the work is done.
    create_folder(&folder)?;
    let verdict = report::write(&disk, &request, &folder)?;
    let page = out.join(report::PAGE).display().to_string();
    match args.json {
        true => output::print_json(&verdict)?,
        false => output::print(&format!("{}Open {}\n", render(&verdict), escape(page)))?,
    }
    Ok(Status::found_if(verdict.has_errors()))
}

fn render(verdict: &Verdict) -> String {
    let style = match verdict.level {
        Level::Lost | Level::Damaged => BAD,
        Level::Unproven | Level::Attention => DOUBTFUL,
        Level::Intact => GOOD,
    };
    let statements = verdict.statements.iter();
    let statements: String = statements
        .map(|it| format!("  {}\n", escape(&it.text)))
        .collect();
    format!("{style}{}.{style:#}\n{statements}", verdict.headline)
}
