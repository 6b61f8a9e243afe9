//! `compaction`: is the cleaner getting on, and did it do the right thing?

mod bar;
mod report;

use std::path::PathBuf;

use anyhow::ensure;

use super::args::{BrokerConfig, Dirs, Narrow};
use super::copies::{Memory, warn_of_two_clusters};
use super::{Status, output};
use crate::audit::compaction::{CompactionAudit, Verdict};
use crate::audit::disk::Disk;
use crate::source::Source;
use crate::util::text;

/// Audit what the cleaner has done, and what holds it up
///
/// Covers the compacted partitions, or those named with -t. One directory can at best be
/// `consistent`. With --before, every record of every partition in the earlier copy must be kept
/// unchanged or be gone for a legal reason: the verdict is `ok`, `violation` or `unprovable`.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    dirs: Dirs,
    /// An earlier copy of the same broker's directory; may repeat, for several disks
    #[arg(long, value_name = "DIR")]
    before: Vec<PathBuf>,
    /// List every removed record, with the reason
    #[arg(long, requires = "before")]
    removals: bool,
    #[command(flatten)]
    narrow: Narrow,
    /// Warnings and `unprovable` set exit status 1 too
    #[arg(long)]
    strict: bool,
    /// One JSON document instead of tables
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    memory: Memory,
    #[command(flatten)]
    config: BrokerConfig,
}

const EXAMPLES: &str = "\
Examples:
  kafkafs-offline compaction /var/lib/kafka/data
  kafkafs-offline compaction DIR -t __consumer_offsets -p 7 --server-properties server.properties
  kafkafs-offline compaction DIR --before /backup/monday
  kafkafs-offline compaction DIR --before /backup/monday -t customers --removals";

pub(super) fn run(args: Args) -> anyhow::Result<Status> {
    let (config, selection) = (args.config.read()?, args.narrow.selection());
    let disk = Disk::new(args.dirs.open(config.clone())?);
    let before = match &args.before[..] {
        [] => None,
        dirs => Some(args.dirs.limits.open(dirs, config)?),
    };
    let before = before.map(Disk::new);
    let audit = match &before {
        None => CompactionAudit::of_one(&disk, &selection, &args.memory.work("counting keys"))?,
        Some(before) => {
            check_copies(before, &disk)?;
            let work = args.memory.work("comparing");
            CompactionAudit::of_two(before, &disk, &selection, args.removals, &work)?
        }
    };
    if before.is_none()
        && selection.topics.is_empty()
        && audit.partitions.len() < disk.source.partitions().len()
        && disk.cluster().image().is_none()
    {
        output::note(
            "with no metadata log here, a compacted topic that the cleaner has never visited is covered only if -t names it",
        );
    }
    match (args.json, &before) {
        (true, _) => output::print_report(&audit, &audit.coverage)?,
        (false, None) => output::print(&report::of_one(&audit))?,
        (false, Some(_)) => output::print(&report::of_two(&audit))?,
    }
    let is_left_out = before.iter().chain([&disk]).any(Disk::has_errors);
    let mut verdicts = audit.partitions.iter().map(|row| row.verdict);
    let is_unprovable =
        !audit.coverage.is_complete() || verdicts.any(|verdict| verdict == Verdict::Unprovable);
    let fails = audit.findings.iter().any(|found| found.fails(args.strict));
    Ok(Status::found_if(
        fails || is_left_out || (args.strict && is_unprovable),
    ))
}

fn check_copies(before: &Disk, after: &Disk) -> anyhow::Result<()> {
    let is_whole = |source: &Source| source.replicas().iter().all(|replica| replica.is_whole());
    ensure!(
        is_whole(&before.source) && is_whole(&after.source),
        "--before needs whole partition directories, since the cleaner merges segments; `diff` takes single files"
    );
    warn_of_two_clusters([before, after]);
    if let (Some(earlier), Some(later)) = (before.last_ran(), after.last_ran())
        && earlier > later
    {
        let (earlier, later) = (text::time(earlier), text::time(later));
        output::warn(format!(
            "the copy given with --before is the newer one ({earlier} against {later}); are they swapped?"
        ));
    }
    Ok(())
}
