//! `groups`: committed offsets, lag and members.

use super::Status;
use super::args::{BrokerConfig, Dirs, Narrow};
use super::columns::{Columns, sections};
use super::output::{self, Table, or_dash};
use crate::audit::groups::{AssignedPartition, Groups, GroupsReport};
use crate::util::text;

/// Show each group's committed offsets, lag and members
///
/// Aborted and pending transactional commits do not count. LAG is the distance to the end of the
/// partition, where that is here too.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    dirs: Dirs,
    /// Only this group; may repeat
    #[arg(short, long = "group", value_name = "GROUP")]
    groups: Vec<String>,
    #[command(flatten)]
    narrow: Narrow,
    /// One JSON document instead of tables
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: BrokerConfig,
}

const EXAMPLES: &str = "\
Examples:
  kafkafs-offline groups /var/lib/kafka/data
  kafkafs-offline groups broker-1 broker-2 broker-3 -g billing
  kafkafs-offline groups DIR -t orders --json | jq '.offsets | max_by(.lag)'";

pub(super) fn run(args: Args) -> anyhow::Result<Status> {
    let source = args.dirs.open(args.config.read()?)?;
    let groups = Groups::load(&source);
    source.diagnostics().extend(groups.diagnostics.all());
    let report = groups.report(&args.groups, &args.narrow.selection())?;
    match args.json {
        true => output::print_report(&report, &source.diagnostics().coverage())?,
        false => output::print(&render(report))?,
    }
    Ok(Status::of(source.diagnostics()))
}

fn render(report: GroupsReport) -> String {
    let tables = [offsets_table(&report), members_table(&report)];
    let groups = text::count(report.groups.len(), "group");
    let offsets = text::count(report.offsets.len(), "committed offset");
    // Its rows take more memory than their text, and there may be very many.
    drop(report);
    sections(tables) + &format!("{groups} with {offsets}\n")
}

fn offsets_table(report: &GroupsReport) -> Table {
    Columns::of(&report.offsets)
        .column("GROUP", |row| row.group)
        .partition(|row| (row.topic, row.partition))
        .column(">OFFSET", |row| row.offset)
        .column(">END", |row| or_dash(row.log_end_offset))
        .column(">LAG", |row| or_dash(row.lag))
        .column("COMMITTED", |row| text::time(row.commit_timestamp))
        .column("", |row| row.remark().unwrap_or_default())
        .table()
}

fn members_table(report: &GroupsReport) -> Table {
    let mut table = Table::new(&["GROUP", "TYPE", "CLIENT", "INSTANCE", "HOST", "ASSIGNMENT"]);
    for group in &report.groups {
        if group.members.is_empty() {
            table.row([group.group, group.kind, "(no members)"]);
        }
        for member in &group.members {
            let [client, instance, host] = [&member.client_id, &member.instance_id, &member.host]
                .map(|field| or_dash(field.as_ref()));
            table.row([
                group.group,
                group.kind,
                &client,
                &instance,
                &host,
                &assignment(&member.assignment),
            ]);
        }
    }
    table
}

/// Such as `orders:0,1 returns:0`.
fn assignment(assigned: &[AssignedPartition]) -> String {
    let topics = assigned.chunk_by(|a, b| a.topic == b.topic).map(|topic| {
        let partitions = Vec::from_iter(topic.iter().map(|one| one.partition.to_string()));
        format!("{}:{}", topic[0].topic, partitions.join(","))
    });
    topics.collect::<Vec<_>>().join(" ")
}
