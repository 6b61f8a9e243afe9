//! `verify`: findings, and a verdict.

use super::args::{BrokerConfig, Dirs, Narrow};
use super::output::{self, BAD, GOOD};
use super::{Status, findings};
use crate::audit::startup::Forecast;
use crate::audit::verify::{Report, Thoroughness, verify};
use crate::audit::wording;
use crate::diagnostic::Diagnostic;
use crate::source::Replica;
use crate::util::text::{self, count, escape};

/// Find damage, what it costs, and what a broker would do
///
/// Checks every replica. What a healthy or merely killed broker leaves behind is never an error.
/// Exit status 1 means errors: records lost or wrong, or a broker that would not start.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    dirs: Dirs,
    #[command(flatten)]
    narrow: Narrow,
    /// Check only CRCs, framing, offset order and the two indexes; decode no records
    #[arg(long)]
    quick: bool,
    /// Exit 1 for warnings too
    #[arg(long)]
    strict: bool,
    /// One JSON document instead of text
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: BrokerConfig,
}

const EXAMPLES: &str = "\
Examples:
  kafkafs-offline verify /var/lib/kafka/data
  kafkafs-offline verify DIR -t orders -p 3 --quick
  kafkafs-offline verify DIR --json | jq '.findings[] | select(.severity == \"error\")'";

pub(super) fn run(args: Args) -> anyhow::Result<Status> {
    let source = args.dirs.open_with_leftovers(args.config.read()?)?;
    let replicas = source.select_replicas(&args.narrow.selection())?;
    Replica::list_all(&replicas);
    let replicas: Vec<_> = replicas.into_iter().map(|replica| &**replica).collect();

    let thoroughness = if args.quick {
        Thoroughness::Quick
    } else {
        Thoroughness::Full
    };
    let report = {
        let logs = replicas.iter().filter_map(|replica| replica.try_log().ok());
        let bar = output::progress_of("verifying", || logs.map(|log| log.size()).sum());
        verify(&source, &replicas, thoroughness, |bytes| bar.inc(bytes))
    };
    let failed = report
        .findings
        .iter()
        .any(|finding| finding.fails(args.strict));
    match args.json {
        true => output::print_json(&report)?,
        false => output::print(&(findings::render(&report.findings) + &verdict(&report, failed)))?,
    }
    Ok(Status::found_if(
        failed || source.diagnostics().has_errors(),
    ))
}

fn verdict(report: &Report, failed: bool) -> String {
    let (checked, style) = (report.checked, if failed { BAD } else { GOOD });
    let mut verdict = format!(
        "{style}{}{style:#}; intact: {} ({}) in {} of {}\n",
        wording::totals(&report.findings),
        count(checked.records, "record"),
        text::size(checked.bytes),
        count(checked.segments, "segment"),
        count(checked.partitions, "partition"),
    );
    if report.coverage.has_unread() {
        verdict += "Some files or batches were not read, so this is no all-clear.\n";
    }
    if let left @ 1.. = report.leftover_records {
        let records = count(left, "record");
        verdict += &format!("That counts {records} in leftover folders, which no consumer gets.\n");
    }
    for forecast in &report.forecasts {
        verdict += &foretold(forecast, report.forecasts.len() > 1);
    }
    let is_compared = |it: &Diagnostic| it.lost_everywhere.is_some();
    if (report.forecasts.len() > 1 || report.findings.iter().any(is_compared))
        && let Some(lost) = wording::lost_on_every_replica(&report.findings)
    {
        verdict += &format!("{BAD}{}{BAD:#}\n", escape(lost));
    }
    verdict
}

fn foretold(forecast: &Forecast, names_node: bool) -> String {
    let place = match names_node {
        true => escape(forecast.log_dirs.join(" and ")),
        false => "this".to_owned(),
    };
    let line = |(sentence, destroys)| match destroys {
        true => format!("{BAD}{sentence}{BAD:#}\n"),
        false => format!("{sentence}\n"),
    };
    wording::foretell(forecast, &place)
        .into_iter()
        .map(line)
        .collect()
}
