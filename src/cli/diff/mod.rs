//! `diff`: do two replicas or copies hold the same records?

mod only_in;

use std::fmt::Write;
use std::path::PathBuf;

use anstyle::Style;

use super::args::{BrokerConfig, Limits, Narrow};
use super::columns::Columns;
use super::copies::{self, Memory, warn_of_two_clusters};
use super::output::{self, BAD, DOUBTFUL, GOOD, STRONG, or_dash};
use super::{Status, findings};
use crate::audit::diff::{Comparison, Diff, DiffVerdict, Divergence, ReplicaSummary};
use crate::audit::disk::Disk;
use crate::log::describe_offsets;
use crate::util::text::{count, escape};
use only_in::Side;

/// Compare two replicas or copies by their records
///
/// Different segment boundaries, log starts and compaction progress are no difference. The exit
/// status is 1 unless every partition is the same.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A log directory, a folder above some, a partition directory or a .log file
    a: PathBuf,
    /// The same, for the other replica or copy
    b: PathBuf,
    #[command(flatten)]
    narrow: Narrow,
    /// One JSON document instead of tables
    #[arg(long)]
    json: bool,
    /// Instead of the report, print the records that only this side has, as `cat --json` does
    #[arg(long, value_name = "SIDE", ignore_case = true)]
    only_in: Option<Side>,
    #[command(flatten)]
    memory: Memory,
    #[command(flatten)]
    config: BrokerConfig,
    #[command(flatten)]
    limits: Limits,
}

const EXAMPLES: &str = "\
Examples:
  kafkafs-offline diff /mnt/broker-1/data /mnt/broker-2/data -t orders
  kafkafs-offline diff /var/lib/kafka/data/orders-0 /backup/orders-0
  kafkafs-offline diff A B -t orders --only-in a > lost.jsonl
  kafkafs-offline diff A B --json | jq '.partitions[] | select(.verdict == \"diverged\")'";

/// The most keys of one partition that the text names.
const KEYS_SHOWN: usize = 5;
const LABEL_WIDTH: usize = 4;

pub(super) fn run(args: Args) -> anyhow::Result<Status> {
    let config = args.config.read()?;
    let open = |path| args.limits.open(&[path], config.clone()).map(Disk::new);
    let disks = [&open(&args.a)?, &open(&args.b)?];
    warn_of_two_clusters(disks);
    let selection = args.narrow.selection();
    let diff = Diff::of(disks, &selection, &args.memory.work("comparing"))?;
    match args.only_in {
        Some(side) => only_in::print(&diff, side, disks, &selection)?,
        None if args.json => output::print_report(&diff, &diff.coverage)?,
        None => output::print(&report(&diff))?,
    }
    let mut verdicts = diff.partitions.iter().map(|row| row.verdict);
    let differs = verdicts.any(|verdict| verdict != DiffVerdict::Same);
    let is_damaged = diff.findings.iter().any(|finding| finding.fails(false));
    let is_left_out = disks.into_iter().any(Disk::has_errors);
    Ok(Status::found_if(differs || is_damaged || is_left_out))
}

fn report(diff: &Diff) -> String {
    let start = |side: &Option<ReplicaSummary>| side.as_ref().map(|side| side.local_start_offset);
    let end = |side: &Option<ReplicaSummary>| side.as_ref().map(|side| side.log_end_offset);
    let columns = Columns::of(&diff.partitions)
        .partition(|row| (&row.topic, row.partition))
        .column("VERDICT", |row| look(row.verdict).1)
        .column(">A START", |row| or_dash(start(&row.a)))
        .column(">A END", |row| or_dash(end(&row.a)))
        .column(">B START", |row| or_dash(start(&row.b)))
        .column(">B END", |row| or_dash(end(&row.b)))
        .column(">COMPARED", |row| row.records_compared)
        .column("", |row| {
            match (row.first_difference, row.records_unmatched) {
                (Some(offset), _) => format!("from offset {offset}"),
                _ if row.behind_by > 0 => format!("by {}", count(row.behind_by, "offset")),
                (_, 0) => String::new(),
                (_, unmatched) => format!("{} compacted in one", count(unmatched, "record")),
            }
        });
    let (table, findings) = (columns.table().render(), findings::render(&diff.findings));
    let details: String = diff.partitions.iter().filter_map(paragraph).collect();
    format!("{table}\n{details}{findings}{}\n", totals(diff))
}

fn paragraph(row: &Comparison) -> Option<String> {
    let own = own_records(row);
    let behind = match row.verdict {
        _ if own.is_empty() => None,
        DiffVerdict::ABehind => Some("A is behind"),
        _ => Some("B is behind"),
    };
    let message = row.message.as_deref().or(behind)?;
    let sides = [("A", row.a.as_ref()?), ("B", row.b.as_ref()?)];
    let mut out = format!("{STRONG}{}-{}{STRONG:#}", row.topic, row.partition);
    let _ = match row.first_difference {
        Some(offset) => writeln!(out, " diverges at offset {offset}: {}", escape(message)),
        None => writeln!(out, ": {}", escape(message)),
    };
    for (label, side) in sides.into_iter().filter(|_| row.first_difference.is_some()) {
        let (epoch, mark) = (or_dash(side.leader_epoch), or_dash(side.high_watermark));
        let path = escape(&side.path);
        let line = format!("leader epoch {epoch}, high watermark {mark}, in {path}");
        out += &copies::labelled(label, LABEL_WIDTH, &[line]);
    }
    let is_told = row.reason == Some(Divergence::Fork) && row.first_difference == row.fork;
    if let Some(fork) = row.fork.filter(|_| !is_told) {
        let line = format!("the leader epochs fork at offset {fork}");
        out += &copies::labelled("fork", LABEL_WIDTH, &[line]);
    }
    out += &copies::labelled("own", LABEL_WIDTH, &own);
    let mut keys = Vec::from_iter(row.keys.iter().take(KEYS_SHOWN).map(|key| {
        let (a, b) = (key.a.describe(), key.b.describe());
        format!("{} at offset {}: A has {a}, B has {b}", key.key, key.offset)
    }));
    if row.keys_differing > KEYS_SHOWN as u64 {
        let all = count(row.keys_differing, "key");
        keys.push(format!("{all} in all end up differently"));
    }
    Some(out + &copies::labelled("keys", LABEL_WIDTH, &keys) + "\n")
}

/// Such as `50 records, offsets 300 to 349, only in A`.
fn own_records(row: &Comparison) -> Vec<String> {
    let sides = [("A", &row.only_in_a), ("B", &row.only_in_b)].into_iter();
    let lines = sides.filter_map(|(label, own)| {
        let own = own.as_ref()?;
        let offsets = describe_offsets(&(own.first_offset..own.last_offset.saturating_add(1)));
        Some(format!(
            "{}, {offsets}, only in {label}",
            count(own.records, "record")
        ))
    });
    lines.collect()
}

fn look(verdict: DiffVerdict) -> (Style, &'static str) {
    match verdict {
        DiffVerdict::Same => (GOOD, "same"),
        DiffVerdict::ABehind => (DOUBTFUL, "a_behind"),
        DiffVerdict::BBehind => (DOUBTFUL, "b_behind"),
        DiffVerdict::Diverged => (BAD, "diverged"),
        DiffVerdict::OnlyA => (DOUBTFUL, "only_a"),
        DiffVerdict::OnlyB => (DOUBTFUL, "only_b"),
    }
}

fn totals(diff: &Diff) -> String {
    use DiffVerdict::{ABehind, BBehind, Diverged, OnlyA, OnlyB, Same};
    let verdicts = diff.partitions.iter().map(|row| row.verdict);
    let order = [Diverged, ABehind, BBehind, OnlyA, OnlyB, Same];
    let in_words = |verdict| {
        let (style, name) = look(verdict);
        let words = match verdict {
            ABehind => "where A is behind",
            BBehind => "where B is behind",
            OnlyA => "only in A",
            OnlyB => "only in B",
            Diverged | Same => name,
        };
        (style, words)
    };
    copies::totals(verdicts, &order, in_words, &diff.coverage)
}
