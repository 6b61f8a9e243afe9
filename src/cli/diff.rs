//! `diff`: do two replicas or copies hold the same records?

use std::fmt::Write;
use std::path::PathBuf;

use anstyle::Style;

use super::args::{self, BrokerConfig, Limits, Narrow};
use super::copies::{self, Memory, warn_of_two_clusters};
use super::output::{self, BAD, DOUBTFUL, GOOD, STRONG, Table, or_dash};
use super::{Status, findings};
use crate::audit::diff::{Comparison, Diff, DiffVerdict};
use crate::audit::disk::Disk;
use crate::util::text::{count, escape};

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
  kafkafs-offline diff A B --json | jq '.partitions[] | select(.verdict == \"diverged\")'";

/// The most keys of one partition that the text names.
const KEYS_SHOWN: usize = 5;
const LABEL_WIDTH: usize = 4;

pub(super) fn run(args: Args) -> anyhow::Result<Status> {
    let config = args.config.read()?;
    let open = |path| args::open(&[path], args.limits.options(), config.clone()).map(Disk::new);
    let disks = [&open(&args.a)?, &open(&args.b)?];
    warn_of_two_clusters(disks);
    let diff = Diff::of(
        disks,
        &args.narrow.selection(),
        &args.memory.work("comparing"),
    )?;
    match args.json {
        true => output::print_report(&diff, &diff.coverage)?,
        false => output::print(&report(&diff))?,
    }
    let differs = diff
        .partitions
        .iter()
        .any(|row| row.verdict != DiffVerdict::Same);
    let is_damaged = diff.findings.iter().any(|finding| finding.fails(false));
    let is_left_out = disks
        .iter()
        .any(|disk| disk.source.diagnostics().has_errors());
    Ok(Status::found_if(differs || is_damaged || is_left_out))
}

fn report(diff: &Diff) -> String {
    let mut table = Table::new(&[
        "PARTITION",
        "VERDICT",
        ">A START",
        ">A END",
        ">B START",
        ">B END",
        ">COMPARED",
        "",
    ]);
    for row in &diff.partitions {
        let offsets = [&row.a, &row.b].into_iter().flat_map(|side| {
            let side = side.as_ref();
            [
                side.map(|side| side.local_start_offset),
                side.map(|side| side.log_end_offset),
            ]
            .map(or_dash)
        });
        let remark = match row.first_difference {
            Some(offset) => format!("from offset {offset}"),
            None if row.behind_by > 0 => format!("by {}", count(row.behind_by, "offset")),
            None if row.records_unmatched > 0 => format!(
                "{} compacted in one",
                count(row.records_unmatched, "record")
            ),
            None => String::new(),
        };
        let name = [
            format!("{}-{}", row.topic, row.partition),
            look(row.verdict).1.to_owned(),
        ];
        table.row(
            name.into_iter()
                .chain(offsets)
                .chain([row.records_compared.to_string(), remark]),
        );
    }
    let details: String = diff.partitions.iter().filter_map(paragraph).collect();
    format!(
        "{}\n{details}{}{}\n",
        table.render(),
        findings::render(&diff.findings),
        totals(diff)
    )
}

fn paragraph(row: &Comparison) -> Option<String> {
    let (message, sides) = (
        row.message.as_ref()?,
        [("A", row.a.as_ref()?), ("B", row.b.as_ref()?)],
    );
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
    copies::totals(
        verdicts,
        &[Diverged, ABehind, BBehind, OnlyA, OnlyB, Same],
        look,
        &diff.coverage,
    )
}
