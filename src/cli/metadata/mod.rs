//! `metadata`: the cluster as the KRaft log describes it.

mod report;
mod timeline;

use anyhow::{Context, bail, ensure};

use super::Status;
use super::args::{Dirs, Narrow};
use super::output;
use super::window::WindowArgs;
use crate::cluster::{ClusterDescription, DescribeOptions, Metadata, StaticConfig, Until};
use crate::source::Source;
use crate::util::text;

/// `--at` takes a smaller number for an offset: no metadata log has this many records, and no
/// cluster is from before 2001.
const SMALLEST_TIME: i64 = 1_000_000_000_000;

/// Show brokers, topics, settings and ACLs, now or earlier
///
/// With -t or -p it shows the topics' partitions and history in place of the whole cluster.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    dirs: Dirs,
    #[command(flatten)]
    narrow: Narrow,
    /// The state just after this offset of the metadata log, or at this time
    #[arg(long, value_name = "OFFSET|TIME", value_parser = parse_at)]
    at: Option<Until>,
    /// Tell what happened, in order: restarts, elections, reassignments, topics, settings and ACLs
    #[arg(long)]
    timeline: bool,
    #[command(flatten)]
    window: WindowArgs,
    /// Do not redact passwords, and settings that Kafka does not know
    #[arg(long)]
    show_secrets: bool,
    /// One JSON document instead of tables
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  kafkafs-offline metadata /var/lib/kafka/data
  kafkafs-offline metadata DIR -t orders
  kafkafs-offline metadata DIR --timeline
  kafkafs-offline metadata DIR --at 2026-03-01T09:30:00Z
  kafkafs-offline metadata DIR --json | jq '.deleted_topics[] | {name, id, deleted}'";

fn parse_at(text: &str) -> Result<Until, String> {
    match text.parse() {
        Ok(offset @ 0..SMALLEST_TIME) => Ok(Until::Offset(offset)),
        _ => text::parse_time(text).map(Until::Time),
    }
}

pub(super) fn run(args: Args) -> anyhow::Result<Status> {
    let window = args.window.read();
    ensure!(
        args.timeline || !window.is_set(),
        "--since and --until go with --timeline; --at shows the state at one time"
    );
    let source = args.dirs.open(StaticConfig::default())?;
    let log = source.metadata_log().with_context(|| why_absent(&source))?;
    let until = args.at.unwrap_or(Until::End);
    let is_whole_cluster = args.narrow.selection().is_everything();
    let options = DescribeOptions {
        topics: args.narrow.topics,
        partitions: args.narrow.partitions,
        show_secrets: args.show_secrets,
    };
    if args.timeline {
        timeline::print(&source, log, until, window, &options, args.json)?;
        return Ok(Status::of(source.diagnostics()));
    }
    if let Some(earliest) = Metadata::earliest(log).filter(|&earliest| !until.includes(earliest)) {
        bail!(
            "the metadata log no longer reaches that far back; its oldest state is at {}",
            report::place(earliest)
        );
    }
    let metadata = Metadata::load_with_history(log, until);
    source.diagnostics().extend(metadata.diagnostics.all());
    let mut log_dirs = source.log_dirs().iter();
    let cluster_id = log_dirs.find_map(|dir| dir.meta()?.cluster_id.as_deref());
    let description = options
        .describe(&metadata, cluster_id)
        .context(match args.at {
            Some(_) => "the metadata log has no record that old",
            None => "the metadata log has no records",
        })?;
    check_found(&options, &description)?;
    match args.json {
        true => output::print_report(&description, &source.diagnostics().coverage())?,
        false => output::print(&report::render(&description, is_whole_cluster))?,
    }
    Ok(Status::of(source.diagnostics()))
}

fn check_found(options: &DescribeOptions, cluster: &ClusterDescription) -> anyhow::Result<()> {
    for name in &options.topics {
        ensure!(
            cluster.all_topics().any(|topic| topic.name == name),
            "the metadata has no topic {name:?}, and none was deleted from offset {} on",
            cluster.history_from_offset
        );
    }
    for number in &options.partitions {
        ensure!(
            cluster
                .all_topics()
                .any(|topic| topic.all_partitions.contains_key(number)),
            "the metadata has no partition {number}; leave out -p to see those that it has"
        );
    }
    Ok(())
}

fn why_absent(source: &Source) -> &'static str {
    let mut log_dirs = source.log_dirs().iter();
    match log_dirs.find_map(|dir| Some(dir.meta()?.kraft)) {
        Some(false) => {
            "this broker ran with ZooKeeper, so its cluster's metadata is not on this disk"
        }
        Some(true) => {
            "there is no __cluster_metadata-0 here; add the broker's metadata.log.dir, or the first of its log.dirs"
        }
        None => {
            "there is no __cluster_metadata-0 here; a KRaft broker has it in its metadata.log.dir, and with ZooKeeper the metadata is not on this disk"
        }
    }
}
