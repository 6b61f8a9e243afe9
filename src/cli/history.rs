//! `history`: every trace of one key.

use std::fmt::Write;

use anyhow::bail;

use super::args::{BrokerConfig, Dirs, Keys, Narrow};
use super::output::{self, BAD, DOUBTFUL, FAINT, GOOD, STRONG, Table};
use super::{Status, findings};
use crate::audit::disk::Disk;
use crate::audit::history::{Conclusion, History, HistoryReport, Outlook, Scope, Trace};
use crate::query::render::Row;
use crate::util::text::{self, count, escape};

/// Show each version of a key, and why it is still on disk
///
/// Searches every topic and every replica here, leftovers and aborted writes included. Ends with
/// live, deleted but still on disk, no trace, or inconclusive. The exit status is 1 if offsets
/// are lost, or if bytes that were not searched make it inconclusive.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_group("key_args", |group| group.required(true)))]
pub struct Args {
    #[command(flatten)]
    dirs: Dirs,
    #[command(flatten)]
    keys: Keys,
    #[command(flatten)]
    narrow: Narrow,
    /// One JSON document, with whole values, instead of tables
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: BrokerConfig,
}

const EXAMPLES: &str = "\
Examples:
  kafkafs-offline history /var/lib/kafka/data --key customer-0011
  kafkafs-offline history /mnt/broker-1 /mnt/broker-2 -t customers --key-hex 00000000002a
  kafkafs-offline history DIR --key customer-0011 --json | jq .conclusion";

const FIND_ADVICE: &str = "The id may still be in a value, a header or a longer key: `find DIR --term ID` shows whether it is gone.\n";

/// The most bytes of a value that a table shows.
const SHOWN_BYTES: usize = 32;
/// The most versions of one log that a table shows.
const SHOWN_VERSIONS: usize = 10_000;

pub(super) fn run(args: Args) -> anyhow::Result<Status> {
    let [key] = &args.keys.all()[..] else {
        bail!("give one key; `cat --leftovers` takes several");
    };
    let disk = Disk::new(args.dirs.open(args.config.read()?)?);
    let selection = args.narrow.selection();
    let history = History::search(&disk, &selection, key, &output::progress("searching", 0))?;
    let report = HistoryReport::new(&history, key);
    match args.json {
        true => output::print_report(&report, &history.coverage)?,
        false => output::print(&render(&report))?,
    }
    Ok(Status::found_if(history.has_failed()))
}

/// The versions in one partition directory. Outlooks are long and repeat, so they are footnotes.
struct Section {
    path: String,
    table: Table,
    notes: Vec<String>,
    left_out: usize,
}

impl Section {
    fn new(trace: &Trace<'_>) -> Self {
        let table = Table::new(&[">OFFSET", "TIME", "STATUS", "NOTE", "VALUE"]);
        Self {
            path: trace.stored.replica.path().display().to_string(),
            table,
            notes: Vec::new(),
            left_out: 0,
        }
    }

    fn add(&mut self, row: &Row<'_>, outlook: Outlook) {
        let status = status(&outlook, row.batch.origin.leftover.map(|why| why.name()));
        if self.notes.last() != Some(&outlook.message) {
            self.notes.push(outlook.message);
        }
        let value = match row.record.value {
            None => "(tombstone)".to_owned(),
            Some([]) => "(empty)".to_owned(),
            Some(value) if value.len() <= SHOWN_BYTES => escape(value),
            Some(value) => {
                let size = text::size(value.len() as u64);
                format!("{}... ({size})", escape(&value[..SHOWN_BYTES]))
            }
        };
        let (offset, time) = (row.record.offset.to_string(), row.record.timestamp);
        let time = output::or_dash((time >= 0).then(|| text::time(time)));
        let note = format!("[{}]", self.notes.len());
        self.table.row([offset, time, status, note, value]);
    }

    fn render(self) -> String {
        let (path, table) = (escape(&self.path), self.table.render());
        let mut out = format!("{STRONG}{path}{STRONG:#}\n{table}");
        if self.left_out > 0 {
            let versions = count(self.left_out, "older version");
            let _ = writeln!(out, "The table leaves out {versions}; --json has them all.");
        }
        for (index, note) in self.notes.iter().enumerate() {
            let _ = writeln!(out, "{FAINT}[{}]{FAINT:#} {note}", index + 1);
        }
        out + "\n"
    }
}

/// `leftover` is the name of the reason why the record is one.
pub(super) fn status(outlook: &Outlook, leftover: Option<&str>) -> String {
    match (leftover, outlook.superseded_by) {
        (Some(reason), _) => reason.replace('_', " "),
        (None, Some(offset)) => format!("superseded by {offset}"),
        (None, None) => outlook.status.to_owned(),
    }
}

fn render(report: &HistoryReport<'_>) -> String {
    let (mut sections, mut folder) = (Vec::new(), None);
    report.versions.each_version(|trace, row, outlook| {
        if folder.as_deref() != Some(&**trace.stored.replica.path()) {
            folder = Some(trace.stored.replica.path().to_path_buf());
            sections.push(Section::new(trace));
        }
        match sections.last_mut() {
            Some(section) if trace.versions_from(row.record.offset) > SHOWN_VERSIONS => {
                section.left_out += 1;
            }
            Some(section) => section.add(row, outlook),
            None => {}
        }
    });
    let sections: String = sections.into_iter().map(Section::render).collect();
    let versions = count(report.versions.version_count(), "version");
    let (style, conclusion, detail) = match report.conclusion {
        Conclusion::Live => (STRONG, "live", format!("{versions} on disk")),
        Conclusion::DeletedButOnDisk => (DOUBTFUL, "deleted but still on disk", versions),
        Conclusion::NoTrace => (GOOD, "no trace", "every byte searched was readable".into()),
        Conclusion::Inconclusive => (
            BAD,
            "inconclusive",
            format!("{versions} found, but some records are missing, unreadable or not searched"),
        ),
    };
    let (findings, scope) = (findings::render(report.findings), scope(report.scope));
    let key = &report.key;
    let advice = match report.conclusion {
        Conclusion::NoTrace => FIND_ADVICE,
        _ => "",
    };
    format!("{sections}{findings}{scope}{advice}\n{key}: {style}{conclusion}{style:#} ({detail})\n")
}

pub(super) fn scope(scope: &Scope) -> String {
    let size = text::size(scope.size_bytes);
    let folders = count(scope.partition_directories, "partition folder");
    let directories = escape(scope.directories.join(", "));
    let mut out = format!("Searched {size} in {folders} of {directories}.\n");
    let partitions = scope.partitions.iter().map(i32::to_string).collect();
    for (label, names) in [
        ("Only these topics", &scope.topics),
        ("Only these partitions", &partitions),
        ("Not searched", &scope.not_searched),
    ] {
        if !names.is_empty() {
            let _ = writeln!(out, "{label}: {}.", escape(names.join(", ")));
        }
    }
    out + scope.limits + "\n"
}
