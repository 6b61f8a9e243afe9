//! `ls`: what is here, and what fills the disk.

use std::cmp::Reverse;

use super::Status;
use super::args::{Dirs, Narrow};
use super::output::{self, Table, or_dash};
use crate::inventory::{Inventory, Span};
use crate::text::{self, count};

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
}

const EXAMPLES: &str = "\
Examples:
  kafkafs-offline ls /var/lib/kafka/data
  kafkafs-offline ls DIR -t orders -p 0 --segments
  kafkafs-offline ls DIR --json | jq '.topics | max_by(.size_bytes)'";

pub(super) fn run(args: Args) -> anyhow::Result<Status> {
    let source = args.dirs.open()?;
    let inventory = Inventory::take(&source, &args.narrow.selection(), args.segments)?;
    if args.json {
        output::print_json(&inventory)?;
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
    Ok(Status::found_if(source.warnings().is_anything_left_out()))
}

/// The largest first.
fn topics(inventory: &Inventory) -> Table {
    let mut table = Table::new(&[
        "TOPIC",
        ">PARTITIONS",
        ">SEGMENTS",
        ">SIZE",
        "FIRST",
        "NEWEST",
    ]);
    let mut topics: Vec<_> = inventory.topics.iter().collect();
    topics.sort_by_key(|topic| Reverse(topic.span.size_bytes));
    for topic in topics {
        let name = [
            topic.topic.clone(),
            topic.partition_count.to_string(),
            topic.segment_count.to_string(),
        ];
        table.row(name.into_iter().chain(cells(&topic.span)));
    }
    table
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
        table.row(offsets.into_iter().chain(cells(&row.span)).chain(tiered));
    }
    table
}

fn segments(inventory: &Inventory) -> Table {
    let mut table = Table::new(&["PARTITION", "SEGMENT", ">END", ">SIZE", "FIRST", "NEWEST"]);
    for row in &inventory.partitions {
        for segment in row.segments.iter().flatten() {
            let name = format!("{}-{}", row.topic, row.partition);
            let place = [name, segment.file.clone(), segment.end_offset.to_string()];
            table.row(place.into_iter().chain(cells(&segment.span)));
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

fn cells(span: &Span) -> [String; 3] {
    let time = |time: Option<i64>| or_dash(time.map(text::time));
    [
        text::size(span.size_bytes),
        time(span.first_timestamp),
        time(span.max_timestamp),
    ]
}

fn totals(inventory: &Inventory) -> String {
    let leftovers = match inventory.leftover_bytes {
        0 => String::new(),
        bytes => format!("; {} in leftovers", text::size(bytes)),
    };
    format!(
        "{} in {} of {}{leftovers}\n",
        text::size(inventory.size_bytes),
        count(inventory.partitions.len(), "partition"),
        count(inventory.topics.len(), "topic"),
    )
}
