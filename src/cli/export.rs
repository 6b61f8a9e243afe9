//! `export`: records as Parquet.

use std::path::PathBuf;

use anyhow::Context;

use super::args::{self, Limits};
use super::records::{self, RecordArgs};
use super::{Status, output, window};
use crate::cluster::StaticConfig;
use crate::export::{self, Export, Notice, Summary};
use crate::query::Target;
use crate::source::{Partition, Source};
use crate::util::text::{self, count};

/// Write records as Parquet, for DuckDB, Spark and the like
///
/// Each partition becomes OUT/topic=T/partition=P/records.parquet, with the columns of Spark's Kafka
/// source. Without -t, every topic whose name does not start with __ is read. A rerun replaces the
/// files that this broker wrote, and several brokers may share one OUT. The exit status is 1 if
/// offsets are lost, or if a file that lacks records was not this broker's to replace.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, override_usage = USAGE)]
pub struct Args {
    /// Log directories, folders above them, partition directories, .log files or archives; and last the
    /// folder to write to
    #[arg(value_name = "DIR... OUT", required = true)]
    paths: Vec<PathBuf>,
    /// Leave out the partitions that another broker leads, as the KRaft metadata log has it
    #[arg(long)]
    leaders_only: bool,
    #[command(flatten)]
    records: RecordArgs,
    #[command(flatten)]
    limits: Limits,
    /// Add records that no consumer would get, marked in the column `leftover`: deleted topics and
    /// segments, stray replicas, and records below the log start
    #[arg(long, conflicts_with_all = ["latest", "leaders_only"])]
    leftovers: bool,
    /// A flag of `cat`, taken only to say why it cannot work.
    #[arg(long, hide = true)]
    control: bool,
}

const USAGE: &str = "kafkafs-offline export [OPTIONS] DIR... OUT";

const EXAMPLES: &str = r#"Examples:
  kafkafs-offline export DIR OUT
  kafkafs-offline export DIR OUT -t orders --decode --isolation read_committed
  kafkafs-offline export /var/lib/kafka /mnt/shared/cluster --leaders-only
  duckdb -c "select topic, count(*) from 'OUT/**/*.parquet' group by topic""#;

pub(super) fn run(args: Args) -> anyhow::Result<Status> {
    anyhow::ensure!(
        !args.control,
        "export writes no control records, since a query would take them for data; use \
         `cat --json --control`, whose lines DuckDB and Spark read too"
    );
    let (dirs, destination) = args::split_destination(&args.paths, USAGE)?;
    let mut source = args.limits.open(dirs, StaticConfig::default())?;
    if args.leftovers {
        source.restore_names();
    }
    let out = source.check_destination(destination)?;
    let selection = args.records.selection(&source);
    let mut targets = Target::select(&source, &selection, args.leftovers)?;
    let query = args.records.query(&source)?;
    if args.leaders_only {
        let mut partitions = source.select(&selection)?;
        keep_led(&source, &mut partitions)?;
        targets = partitions.into_iter().map(Target::Live).collect();
    }
    let export = Export {
        source: &source,
        query: &query,
        out: &out,
        leads: args.leaders_only,
        leftovers: args.leftovers,
    };
    let progress = output::progress("exporting", 0);
    let summary = export.run(&targets, |notice| match notice {
        Notice::Planned(bytes) => progress.set_length(bytes),
        Notice::Read(bytes) => progress.inc(bytes),
        Notice::Narrower { file, how } => output::warn(format!(
            "replacing {} by a narrower file: {how}",
            file.display()
        )),
        Notice::Conflict { name, file, reason } => output::error(format!(
            "{name} is not exported: {} {reason}; move that file out of OUT and run again, \
             or name another OUT",
            file.display()
        )),
    })?;
    drop(progress);

    remark_on(&summary);
    window::warn_of_seeks(&query, &targets, &summary.tally, "exported");
    records::summarise(&summary.tally, source.diagnostics(), "exported");
    output::print(&format!(
        "exported {} of {} to {} ({})\n",
        count(summary.records, "record"),
        count(summary.files, "partition"),
        text::escape(destination.as_os_str().as_encoded_bytes()),
        text::size(summary.bytes),
    ))?;
    Ok(Status::found_if(
        summary.conflicts > 0 || source.diagnostics().has_errors(),
    ))
}

fn keep_led(source: &Source, partitions: &mut Vec<&Partition>) -> anyhow::Result<()> {
    let cluster = source.cluster();
    cluster.image().context(
        "--leaders-only needs the KRaft metadata log, and there is none here: add the broker's \
         metadata.log.dir as a DIR, or leave the flag out, which exports no partition twice either",
    )?;
    cluster.diagnostics().lines().iter().for_each(output::warn);
    for (leader, left) in export::keep_led(partitions, cluster) {
        output::note(format!(
            "left {} to broker {leader}, the leader",
            count(left, "partition")
        ));
    }
    Ok(())
}

fn remark_on(summary: &Summary) {
    if summary.exported_before > 0 {
        let partitions = count(summary.exported_before, "partition");
        output::note(format!(
            "left {partitions} that other brokers have exported"
        ));
    }
    if summary.older_here > 0 {
        let partitions = count(summary.older_here, "partition");
        output::warn(format!(
            "in {partitions} this disk has older records than the broker that exported them; \
             name another OUT to get those"
        ));
    }
    if summary.tally.leftovers > 0 {
        let leftovers = count(summary.tally.leftovers, "leftover record");
        output::note(format!(
            "exported {leftovers}; `where leftover is null` leaves them out"
        ));
    }
    if summary.out_of_time > 0 {
        let records = count(summary.out_of_time, "record");
        output::warn(format!(
            "wrote a null timestamp for {records} dated beyond what query engines can read; \
             `cat --json` shows the numbers"
        ));
    }
}
