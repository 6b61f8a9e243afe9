//! `stats`: who and what fills the log.

mod tables;

use super::args::{BrokerConfig, Dirs, IsolationArg, Narrow};
use super::window::{self, WindowArgs};
use super::{Status, output};
use crate::audit::stats::{Options, Stats};
use crate::query::{Filter, Query};

/// Show who and what fills the log
///
/// Counts the records that a consumer would get. With -t or -p it shows each partition too. A figure
/// after `~` is an estimate.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    dirs: Dirs,
    #[command(flatten)]
    narrow: Narrow,
    #[command(flatten)]
    window: WindowArgs,
    #[command(flatten)]
    isolation: IsolationArg,
    /// How many keys and producers to list
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u16).range(..=10_000))]
    top: u16,
    /// How many partitions the topics have, to check where their keys are [default: as in the metadata log]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    partition_count: Option<u32>,
    /// One JSON document instead of tables
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: BrokerConfig,
}

const EXAMPLES: &str = "\
Examples:
  kafkafs-offline stats /var/lib/kafka/data
  kafkafs-offline stats DIR -t orders --top 20
  kafkafs-offline stats DIR --since 2026-03-01T09:00:00Z --until 2026-03-01T10:00:00Z
  kafkafs-offline stats DIR --json | jq '.partitions | max_by(.stored_bytes)'";

pub(super) fn run(args: Args) -> anyhow::Result<Status> {
    let source = args.dirs.open(args.config.read()?)?;
    let selection = args.narrow.selection();
    source.check_not_only_leftovers()?;
    let partitions = source.select(&selection)?;
    let query = Query {
        isolation: args.isolation.isolation,
        filter: Filter {
            window: args.window.read(),
            ..Filter::default()
        },
        ..Query::default()
    };
    let options = Options {
        top: args.top.into(),
        with_keys: true,
        with_partition_detail: args.json,
        partition_count: args.partition_count,
    };
    let stats = Stats::of(
        &source,
        &partitions,
        &query,
        &options,
        &output::progress("counting", 0),
    );
    window::warn_of_undated(stats.tally.undated);
    let is_overview = selection.is_everything() && stats.topics.len() != 1;
    let coverage = source.diagnostics().coverage();
    match args.json {
        true => output::print_report(&stats, &coverage)?,
        false => output::print(&tables::render(&stats, is_overview, options.top, &coverage))?,
    }
    Ok(Status::of(source.diagnostics()))
}
