//! `carve`: the runs that were found.

use std::path::PathBuf;

use anyhow::Context;

use super::args;
use super::output::{self, Table};
use super::{Status, findings};
use crate::log::ReadOptions;
use crate::recover::carve::{self, Report, Sources};
use crate::source::guard;
use crate::storage::file_or_device;

const USAGE: &str = "kafkafs-offline carve [OPTIONS] <SOURCE>... <OUT>";
/// The JSON has them all.
const FINDINGS_TOLD: usize = 10;

/// Recover records from a disk image or nameless files
///
/// Finds the batches with a good CRC, and writes each run of them that belong together as one
/// partition of the topic "carved". Put OUT on another disk than the one that lost the data.
#[derive(clap::Args)]
#[command(override_usage = USAGE, after_help = EXAMPLES)]
pub struct Args {
    /// Disk images, unmounted block devices and folders of nameless files, and last a new or empty folder
    #[arg(value_name = "SOURCE... OUT", required = true)]
    paths: Vec<PathBuf>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  kafkafs-offline carve broker-3.img carved
  kafkafs-offline carve /mnt/disk/lost+found carved";

pub(super) fn run(args: Args) -> anyhow::Result<Status> {
    let (paths, out) = args::split_destination(&args.paths, USAGE)?;
    let open = |path: &PathBuf| file_or_device(path).with_context(|| path.display().to_string());
    let named: Vec<_> = paths.iter().map(open).collect::<Result<_, _>>()?;
    let out = guard::check_empty_destination(&named, out)?;
    let sources = Sources::list(&named)?;
    let report = {
        let bar = output::progress("searching", sources.size);
        let limit = ReadOptions::default().max_batch_bytes;
        carve::carve(&sources, limit, &out, &|bytes| bar.inc(bytes))?
    };
    match args.json {
        true => output::print_json(&report)?,
        false => output::print(&render(&report))?,
    }
    Ok(Status::found_if(report.has_errors))
}

fn render(report: &Report) -> String {
    let mut table = Table::new(&[
        "PARTITION",
        "LIKELY TOPIC",
        ">FIRST",
        ">LAST",
        ">RECORDS",
        ">EXTENTS",
        "FIRST AT",
    ]);
    for run in &report.partitions {
        let likely = run.likely_topic.as_ref().map(|it| match it.partition {
            Some(partition) => format!("{}, partition {partition}", it.name),
            None => it.name.clone(),
        });
        table.row([
            format!("{}-{}", run.topic, run.partition),
            likely.unwrap_or_default(),
            run.first_offset.to_string(),
            run.last_offset.to_string(),
            run.records.to_string(),
            run.extents.len().to_string(),
            format!("{}, byte {}", run.extents[0].path, run.extents[0].position),
        ]);
    }
    let (untold, told) = report
        .findings
        .split_at(report.findings.len().saturating_sub(FINDINGS_TOLD));
    let more = match untold.len() {
        0 => String::new(),
        more => format!("carve-report.json lists {more} more findings.\n"),
    };
    table.render() + "\n" + &findings::render(told) + &more
}
