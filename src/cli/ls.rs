//! `ls`: what is here, and what fills the disk.

use std::cmp::Reverse;

use super::Status;
use super::args::{BrokerConfig, Dirs, Narrow};
use super::output::{self, Table, or_dash};
use crate::query::inventory::{Inventory, SizeAndAge, TopicRow};
use crate::source::METADATA_TOPIC;
use crate::util::text::{self, count};

/// Show what is here, how big and how old it is
///
/// Reads the ends of segments, not whole logs. END is the offset that the next record would get.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    dirs: Dirs,
    #[command(flatten)]
    narrow: Narrow,
    /// List each segment too
    #[arg(long)]
    segments: bool,
    /// One JSON document instead of tables
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: BrokerConfig,
}

const EXAMPLES: &str = "\
Examples:
  kafkafs-offline ls /var/lib/kafka/data
  kafkafs-offline ls DIR -t orders -p 0 --segments
  kafkafs-offline ls DIR --json | jq '.topics | max_by(.size_bytes)'";

pub(super) fn run(args: Args) -> anyhow::Result<Status> {
    let source = args.dirs.open_with_leftovers(args.config.read()?)?;
    let inventory = Inventory::new(&source, &args.narrow.selection(), args.segments)?;
    if args.json {
        output::print_report(&inventory, &source.diagnostics().coverage())?;
    } else {
        let tables = [
            topics(&inventory),
            partitions(&inventory),
            segments(&inventory),
            leftovers(&inventory),
        ];
        let tables = tables.into_iter().filter(|table| !table.is_empty());
        let sections: Vec<_> = tables
            .map(Table::render)
            .chain([totals(&inventory)])
            .collect();
        output::print(&sections.join("\n"))?;
    }
    Ok(Status::of(source.diagnostics()))
}

/// The largest topic first.
fn topics(inventory: &Inventory) -> Table {
    let mut table = Table::new(&[
        "TOPIC",
        ">PARTITIONS",
        ">SEGMENTS",
        ">SIZE",
        "FIRST",
        "NEWEST",
        "POLICY",
        "RETENTION",
    ]);
    let mut topics: Vec<_> = inventory.topics.iter().collect();
    topics.sort_by_key(|topic| Reverse(topic.stats.size_bytes));
    for topic in topics {
        let name = [
            topic.topic.clone(),
            topic.partition_count.to_string(),
            topic.segment_count.to_string(),
        ];
        table.row(
            name.into_iter()
                .chain(cells(&topic.stats))
                .chain(settings(topic)),
        );
    }
    table
}

/// The policy and the retention, with a star where a default was assumed.
fn settings(topic: &TopicRow) -> [String; 2] {
    if topic.topic == METADATA_TOPIC {
        return ["snapshots".to_owned(), "-".to_owned()];
    }
    let star = |name| {
        if topic.assumed.contains(&name) {
            "*"
        } else {
            ""
        }
    };
    let mut retention = match topic.retention_ms {
        _ if !topic.cleanup_policy.contains("delete") => "-".to_owned(),
        ..0 => format!("forever{}", star("retention.ms")),
        age => text::duration(age) + star("retention.ms"),
    };
    if let (Ok(bytes), false) = (u64::try_from(topic.retention_bytes), retention == "-") {
        retention += &format!(" or {}", text::size(bytes));
    }
    [
        topic.cleanup_policy.clone() + star("cleanup.policy"),
        retention,
    ]
}

fn partitions(inventory: &Inventory) -> Table {
    let headings = [
        "PARTITION",
        ">START",
        ">END",
        ">SEGMENTS",
        ">SIZE",
        "FIRST",
        "NEWEST",
        "",
    ];
    let mut table = Table::new(&headings);
    for row in &inventory.partitions {
        let offsets = [
            format!("{}-{}", row.topic, row.partition),
            row.log_start_offset.to_string(),
            row.log_end_offset.to_string(),
            row.segment_count.to_string(),
        ];
        let tiered = (row.log_start_offset < row.local_start_offset).then(|| {
            format!(
                "offsets below {} are in tiered storage",
                row.local_start_offset
            )
        });
        let remarks: Vec<_> = tiered.into_iter().chain(row.kept_because.clone()).collect();
        table.row(
            offsets
                .into_iter()
                .chain(cells(&row.stats))
                .chain([remarks.join("; ")]),
        );
    }
    table
}

fn segments(inventory: &Inventory) -> Table {
    let mut table = Table::new(&["PARTITION", "SEGMENT", ">END", ">SIZE", "FIRST", "NEWEST"]);
    for row in &inventory.partitions {
        for segment in row.segments.iter().flatten() {
            let name = format!("{}-{}", row.topic, row.partition);
            let place = [name, segment.file.clone(), segment.end_offset.to_string()];
            table.row(place.into_iter().chain(cells(&segment.stats)));
        }
    }
    table
}

fn leftovers(inventory: &Inventory) -> Table {
    let mut table = Table::new(&["LEFTOVER", ">SEGMENTS", ">SIZE", "IN"]);
    for row in &inventory.leftovers {
        let (reason, size) = (row.reason.replace('_', " "), text::size(row.size_bytes));
        table.row([
            reason,
            row.segment_count.to_string(),
            size,
            row.path.clone(),
        ]);
    }
    table
}

fn cells(stats: &SizeAndAge) -> [String; 3] {
    let time = |time: Option<i64>| or_dash(time.map(text::time));
    [
        text::size(stats.size_bytes),
        time(stats.first_timestamp),
        time(stats.max_timestamp),
    ]
}

fn totals(inventory: &Inventory) -> String {
    let leftovers = match inventory.leftover_bytes {
        0 => String::new(),
        bytes => format!("; {} in leftovers", text::size(bytes)),
    };
    let assumed = match inventory
        .topics
        .iter()
        .any(|topic| settings(topic).concat().contains('*'))
    {
        true => {
            "* Kafka's default, assumed; --server-properties or --config gives the broker's own\n"
        }
        false => "",
    };
    format!(
        "{} in {} of {}{leftovers}\n{assumed}",
        text::size(inventory.size_bytes),
        count(inventory.partitions.len(), "partition"),
        count(inventory.topics.len(), "topic"),
    )
}
