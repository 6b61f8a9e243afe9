//! `rebuild-metadata`: the plan, and what to do with it.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::PathBuf;

use anyhow::bail;

use super::args::{self, BrokerConfig, Limits};
use super::output::{self, STRONG, Table};
use super::{Status, findings};
use crate::diagnostic::Diagnostics;
use crate::recover::rebuild::{self, Options, Plan, Preference, Release, Report, Voter};
use crate::util::text::{self, count, escape};

const USAGE: &str =
    "kafkafs-offline rebuild-metadata [OPTIONS] --release-version <VERSION> <DIR>... <OUT>";
/// The report has them all.
const OBSTACLES_TOLD: usize = 10;

/// Write a new KRaft metadata log when the quorum is lost
///
/// Finds the topics, their replicas and the best leaders in the log directories, and takes settings,
/// ACLs, credentials and quotas from any old metadata log among them. It writes nothing, with exit
/// status 2, if a broker or a partition seems to be missing. docs/rebuild-metadata.md has the recipe.
#[derive(clap::Args)]
#[command(override_usage = USAGE, after_help = EXAMPLES)]
pub struct Args {
    /// Every log directory of every broker, any old metadata logs, and last a new or empty folder
    #[arg(value_name = "DIR... OUT", required = true)]
    paths: Vec<PathBuf>,
    /// The release of Kafka that the cluster ran, from 3.9 to 4.4
    #[arg(long, value_name = "VERSION")]
    release_version: Release,
    /// The voters of a dynamic quorum, as for kafka-storage format; without it the quorum is static
    #[arg(
        long,
        value_name = "ID@HOST:PORT:DIRECTORY_ID,...",
        value_delimiter = ','
    )]
    initial_controllers: Vec<Voter>,
    /// Which topic keeps a name that several have had; may repeat
    #[arg(long, value_name = "stray|live|TOPIC_ID", allow_hyphen_values = true)]
    prefer: Vec<Preference>,
    /// Go on although something is missing, and give up the records that only it held
    #[arg(long)]
    allow_missing: bool,
    /// Print the plan, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: BrokerConfig,
    #[command(flatten)]
    limits: Limits,
}

const EXAMPLES: &str = "\
Examples:
  kafkafs-offline rebuild-metadata /mnt/broker-*/data rebuilt --release-version 4.4 --dry-run
  kafkafs-offline rebuild-metadata /mnt/broker-*/data backup/__cluster_metadata-0 rebuilt --release-version 3.9";

pub(super) fn run(args: Args) -> anyhow::Result<Status> {
    let (dirs, out) = args::split_destination(&args.paths, USAGE)?;
    let options = Options {
        release: args.release_version,
        voters: args.initial_controllers,
        preferences: args.prefer,
        allow_missing: args.allow_missing,
        config: args.config.read()?,
        now: jiff::Timestamp::now().as_millisecond(),
    };
    // The report has the source's diagnostics, less those about metadata logs that are not used.
    let (reading, quiet) = (args.limits.options(), Diagnostics::default());
    let source = args
        .limits
        .open_with(dirs, reading, options.config.clone(), quiet)?;
    let resolved = source.check_empty_destination(out)?;
    let plan = {
        let bar = output::progress_of("reading", || rebuild::size(&source));
        rebuild::plan(&source, &options, |bytes| bar.inc(bytes))?
    };
    if plan.obstacles.is_empty() && !args.dry_run {
        plan.write(&resolved)?;
    }
    match args.json {
        true => output::print_json(&plan.report)?,
        false => output::print(&render(&plan.report, &options))?,
    }
    refuse_if_obstructed(&plan)?;
    output::note(match args.dry_run {
        true => {
            "this was a dry run, and nothing was written; --json lists each partition".to_owned()
        }
        false => format!(
            "wrote {}. Before any node starts: move every old __cluster_metadata-0 away, copy the new one to each controller, and run `sh rename-folders LOG_DIR` on each log directory",
            out.display()
        ),
    });
    Ok(Status::found_if(
        plan.report.findings.iter().any(|it| it.fails(false)),
    ))
}

fn refuse_if_obstructed(plan: &Plan) -> anyhow::Result<()> {
    if plan.obstacles.is_empty() {
        return Ok(());
    }
    for obstacle in plan.obstacles.iter().take(OBSTACLES_TOLD) {
        output::error(&obstacle.message);
    }
    let way_on = match plan.is_only_missing {
        true => "put that right, or go on with --allow-missing if it is gone for good",
        false => "choose with --prefer",
    };
    let errors = count(plan.obstacles.len(), "error");
    bail!("nothing was written, because of {errors}; {way_on}")
}

fn render(report: &Report, options: &Options) -> String {
    let mut table = Table::new(&[
        "TOPIC",
        "ID",
        ">PARTITIONS",
        ">REPLICAS",
        "BROKERS",
        "SETTINGS",
    ]);
    for topic in &report.topics {
        let partitions = topic.partitions.iter();
        let factors = partitions.clone().map(|it| it.replicas.len()).collect();
        let brokers = partitions.flat_map(|it| it.replicas.clone()).collect();
        table.row([
            topic.name.as_str(),
            &topic.id,
            &topic.partitions.len().to_string(),
            &join::<usize>(factors),
            &join::<i32>(brokers),
            if topic.config_known {
                "recovered"
            } else {
                "lost"
            },
        ]);
    }
    let mut out = table.render() + "\n" + &findings::render(&report.findings);

    if !report.renames.is_empty() {
        let mut table = Table::new(&["BROKER", "FOLDER", "NEW NAME"]);
        for it in &report.renames {
            table.row([&it.broker.to_string(), &it.from, &it.to]);
        }
        out += &(table.render() + "\n");
    }

    let quorum = match options.voters.is_empty() {
        true => "static (controller.quorum.voters)".to_owned(),
        false => format!(
            "dynamic, of {}",
            join(options.voters.iter().map(|it| it.id).collect())
        ),
    };
    let old = report
        .old_metadata
        .as_ref()
        .map_or("none".to_owned(), |old| {
            format!(
                "{}, up to {}: {}, {}, {}",
                old.path,
                output::or_dash(old.last_timestamp.map(text::time)),
                count(old.acls, "ACL"),
                count(old.credentials, "credential"),
                count(old.quotas, "quota"),
            )
        });
    for (name, value) in [
        ("Cluster id", report.cluster_id.clone()),
        ("Release", options.release.name.to_owned()),
        ("Quorum", quorum),
        ("Old metadata", old),
        ("Leader epoch", report.leader_epoch.to_string()),
        ("Next producer id", report.next_producer_id.to_string()),
    ] {
        let _ = writeln!(out, "{name:<18} {}", escape(value));
    }
    let _ = writeln!(out, "\n{STRONG}Set again once the cluster runs:{STRONG:#}");
    for item in &report.set_again {
        let _ = writeln!(out, "- {}", escape(item));
    }
    out
}

fn join<T: ToString>(items: BTreeSet<T>) -> String {
    Vec::from_iter(items.iter().map(T::to_string)).join(",")
}
