//! `ls`: what is here, and what fills the disk.

use std::cmp::Reverse;
use std::iter::repeat;

use super::Status;
use super::args::{BrokerConfig, Dirs, Narrow};
use super::columns::{Columns, sections};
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
        output::print(&(sections(tables) + &totals(&inventory)))?;
    }
    Ok(Status::of(source.diagnostics()))
}

/// The largest topic first.
fn topics(inventory: &Inventory) -> Table {
    let mut topics: Vec<_> = inventory.topics.iter().collect();
    topics.sort_by_key(|topic| Reverse(topic.stats.size_bytes));
    Columns::of(topics)
        .column("TOPIC", |topic| &topic.topic)
        .column(">PARTITIONS", |topic| topic.partition_count)
        .column(">SEGMENTS", |topic| topic.segment_count)
        .size_and_age(|topic| &topic.stats)
        .column("POLICY", |topic| settings(topic).0)
        .column("RETENTION", |topic| settings(topic).1)
        .table()
}

/// The policy and the retention, with a star where a default was assumed.
fn settings(topic: &TopicRow) -> (String, String) {
    if topic.topic == METADATA_TOPIC {
        return ("snapshots".to_owned(), "-".to_owned());
    }
    let star = |name| match topic.assumed.contains(&name) {
        true => "*",
        false => "",
    };
    let mut retention = match topic.retention_ms {
        _ if !topic.cleanup_policy.contains("delete") => "-".to_owned(),
        ..0 => format!("forever{}", star("retention.ms")),
        age => text::duration(age) + star("retention.ms"),
    };
    if let (Ok(bytes), false) = (u64::try_from(topic.retention_bytes), retention == "-") {
        retention += &format!(" or {}", text::size(bytes));
    }
    let policy = topic.cleanup_policy.clone() + star("cleanup.policy");
    (policy, retention)
}

fn partitions(inventory: &Inventory) -> Table {
    Columns::of(&inventory.partitions)
        .partition(|row| (&row.topic, row.partition))
        .column(">START", |row| row.log_start_offset)
        .column(">END", |row| row.log_end_offset)
        .column(">SEGMENTS", |row| row.segment_count)
        .size_and_age(|row| &row.stats)
        .column("", |row| {
            let local_start = row.local_start_offset;
            let tiered = (row.log_start_offset < local_start)
                .then(|| format!("offsets below {local_start} are in tiered storage"));
            Vec::from_iter(tiered.into_iter().chain(row.kept_because.clone())).join("; ")
        })
        .table()
}

fn segments(inventory: &Inventory) -> Table {
    let partitions = inventory.partitions.iter();
    Columns::of(partitions.flat_map(|row| repeat(row).zip(row.segments.iter().flatten())))
        .partition(|(row, _)| (&row.topic, row.partition))
        .column("SEGMENT", |(_, segment)| &segment.file)
        .column(">END", |(_, segment)| segment.end_offset)
        .size_and_age(|(_, segment)| &segment.stats)
        .table()
}

fn leftovers(inventory: &Inventory) -> Table {
    Columns::of(&inventory.leftovers)
        .column("LEFTOVER", |row| row.reason.replace('_', " "))
        .column(">SEGMENTS", |row| row.segment_count)
        .column(">SIZE", |row| text::size(row.size_bytes))
        .column("IN", |row| &row.path)
        .table()
}

impl<R: Copy> Columns<R> {
    fn size_and_age<'a>(self, stats: impl Fn(R) -> &'a SizeAndAge) -> Self {
        let time = |time: Option<i64>| or_dash(time.map(text::time));
        self.column(">SIZE", |row| text::size(stats(row).size_bytes))
            .column("FIRST", |row| time(stats(row).first_timestamp))
            .column("NEWEST", |row| time(stats(row).max_timestamp))
    }
}

fn totals(inventory: &Inventory) -> String {
    let leftovers = match inventory.leftover_bytes {
        0 => String::new(),
        bytes => format!("; {} in leftovers", text::size(bytes)),
    };
    let mut settings = inventory.topics.iter().map(settings);
    let assumed = match settings.any(|(policy, retention)| (policy + &retention).contains('*')) {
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
