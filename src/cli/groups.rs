//! `groups`: committed offsets, lag and members.

use anyhow::{bail, ensure};
use serde::Serialize;

use super::Status;
use super::args::{BrokerConfig, Dirs, Narrow};
use super::output::{self, Table, or_dash};
use crate::cluster::{Assigned, Cluster, Coverage, Given, Group, Groups, Member, Position};
use crate::payload::internal::CONSUMER_OFFSETS;
use crate::source::{Selection, Source, TopicPartition};
use crate::util::text;

/// Show each group's committed offsets, its lag and its members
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

#[derive(Serialize)]
struct Report<'a> {
    offsets: Vec<Position<'a>>,
    groups: Vec<GroupRow<'a>>,
    coordinator_partitions: Coverage,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct GroupRow<'a> {
    group: &'a str,
    #[serde(rename = "type")]
    kind: &'static str,
    protocol_type: Option<&'a str>,
    epoch: Option<i32>,
    members: Vec<&'a Member>,
}

pub(super) fn run(args: Args) -> anyhow::Result<Status> {
    let source = args.dirs.open()?;
    let cluster = Cluster::load(&source, Given::new(args.config.read()?)?);
    let mut caveats = cluster.caveats();
    let groups = Groups::load(&source, &cluster, &mut caveats);
    let coverage = Coverage::of(CONSUMER_OFFSETS, &source, &cluster);
    if !coverage.is_whole() {
        caveats.warn(format_args!(
            "{CONSUMER_OFFSETS} has {coverage} here; any groups in the others are on other disks"
        ));
    }
    let warnings = caveats.messages();
    warnings.iter().for_each(output::warn);
    if let Some(name) = args
        .groups
        .iter()
        .find(|name| !groups.0.contains_key(*name))
    {
        bail!("there is no group {name:?} here");
    }
    let mut report = Report {
        offsets: Vec::new(),
        groups: Vec::new(),
        coordinator_partitions: coverage,
        warnings,
    };
    let selection = args.narrow.selection();
    for (name, group) in groups
        .0
        .iter()
        .filter(|(name, _)| args.groups.is_empty() || args.groups.contains(name))
    {
        report.add(name, group, &source, &selection);
    }
    for topic in &selection.topics {
        let is_known = !source.topic(topic).is_empty() || cluster.topic_id(topic).is_some();
        let is_committed = || {
            groups
                .0
                .values()
                .flat_map(|group| group.offsets.keys())
                .any(|(name, _)| name == topic)
        };
        ensure!(
            is_known || is_committed(),
            "there is no topic {topic:?} here, and no group has an offset in it"
        );
    }
    match args.json {
        true => output::print_json(&report)?,
        false => output::print(&report.text())?,
    }
    Ok(Status::found_if(
        caveats.has_losses() || source.warnings().is_anything_left_out(),
    ))
}

impl<'a> Report<'a> {
    /// Adds the group if it has anything to do with the selection.
    fn add(&mut self, name: &'a str, group: &'a Group, source: &'a Source, selection: &Selection) {
        let is_selected =
            |topic: &str, partition| selection.matches(&TopicPartition::new(topic, partition));
        let before = self.offsets.len();
        self.offsets.extend(
            group
                .positions(name, source)
                .filter(|row| is_selected(row.topic, row.partition)),
        );
        let mut assigned = group.members.values().flat_map(|member| &member.assignment);
        if selection.is_everything()
            || self.offsets.len() > before
            || assigned.any(|a| is_selected(&a.topic, a.partition))
        {
            self.groups.push(GroupRow {
                group: name,
                kind: group.kind.name(),
                protocol_type: group.protocol_type.as_deref(),
                epoch: group.epoch,
                members: group.members.values().collect(),
            });
        }
    }

    fn text(&self) -> String {
        let tables = [self.offsets_table(), self.members_table()]
            .into_iter()
            .filter(|table| !table.is_empty());
        let total = format!(
            "{} with {}\n",
            text::count(self.groups.len(), "group"),
            text::count(self.offsets.len(), "committed offset")
        );
        tables
            .map(Table::render)
            .chain([total])
            .collect::<Vec<_>>()
            .join("\n")
    }

    fn offsets_table(&self) -> Table {
        let mut table = Table::new(&[
            "GROUP",
            "PARTITION",
            ">OFFSET",
            ">END",
            ">LAG",
            "COMMITTED",
            "",
        ]);
        for row in &self.offsets {
            let remark = match row.log_start_offset.zip(row.log_end_offset) {
                Some((start, _)) if (0..start).contains(&row.offset) => {
                    format!("below the log start, {start}")
                }
                Some((_, end)) if row.offset > end => "beyond the end of this copy".to_owned(),
                _ => String::new(),
            };
            table.row([
                row.group.to_owned(),
                format!("{}-{}", row.topic, row.partition),
                row.offset.to_string(),
                or_dash(row.log_end_offset),
                or_dash(row.lag),
                text::time(row.commit_timestamp),
                remark,
            ]);
        }
        table
    }

    fn members_table(&self) -> Table {
        let mut table = Table::new(&["GROUP", "TYPE", "CLIENT", "INSTANCE", "HOST", "ASSIGNMENT"]);
        for group in &self.groups {
            if group.members.is_empty() {
                table.row([group.group, group.kind, "(no members)"]);
            }
            for member in &group.members {
                let [client, instance, host] =
                    [&member.client_id, &member.instance_id, &member.host]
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
}

/// Such as `orders:0,1 returns:0`.
fn assignment(assigned: &[Assigned]) -> String {
    let topics = assigned.chunk_by(|a, b| a.topic == b.topic).map(|topic| {
        let partitions: Vec<_> = topic
            .iter()
            .map(|assigned| assigned.partition.to_string())
            .collect();
        format!("{}:{}", topic[0].topic, partitions.join(","))
    });
    topics.collect::<Vec<_>>().join(" ")
}
