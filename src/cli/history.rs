//! `history`: every trace of one key.

use std::fmt::Write;

use anyhow::bail;
use serde::ser::{Error, SerializeSeq};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use super::args::{BrokerConfig, Dirs, Keys, Narrow};
use super::output::{self, BAD, DOUBTFUL, FAINT, GOOD, STRONG, Table};
use super::{Status, findings};

use crate::audit::compaction::{Conclusion, Disk, History, Key, Outlook, Trace};
use crate::diagnostic::Finding;
use crate::query::render::{JsonWriter, Row};
use crate::util::text::{self, count, escape};

/// Tell one key's story: every version still on disk, why it survives and when it can go
///
/// Searches every topic and every replica here, leftovers and aborted writes included. Ends with
/// live, deleted but still on disk, no trace, or inconclusive. The exit status is 1 only if it is
/// inconclusive or some bytes could not be read.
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

const LIMITS: &str = "Only whole keys in segment files were compared: not values or headers, other replicas, backups or a remote tier.";

/// The most of a value that a table shows.
const SHOWN_BYTES: usize = 32;

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    key: Key,
    conclusion: Conclusion,
    scope: Scope,
    #[serde(serialize_with = "versions")]
    versions: &'a History<'a>,
    findings: Vec<Finding>,
}

#[derive(Serialize)]
struct Scope {
    directories: Vec<String>,
    /// Empty for all.
    topics: Vec<String>,
    partitions: Vec<i32>,
    partition_directories: usize,
    size_bytes: u64,

    not_searched: Vec<String>,
    limits: &'static str,
}

pub(super) fn run(args: Args) -> anyhow::Result<Status> {
    let [key] = &args.keys.all()[..] else {
        bail!("give one key; `cat --leftovers` takes several");
    };
    let disk = Disk::new(args.dirs.open()?, &args.config.read()?)?;
    let selection = args.narrow.selection();
    let history = History::search(&disk, &selection, key, &output::progress("searching", 0))?;
    let damage = || history.traces.iter().flat_map(|trace| &trace.damage);
    let report = Report {
        key: Key::new("", Some(key)),
        conclusion: history.conclusion(),
        scope: Scope {
            directories: args
                .dirs
                .dirs
                .iter()
                .map(|path| path.display().to_string())
                .collect(),
            topics: selection.topics,
            partitions: selection.partitions,
            partition_directories: history.folders,
            size_bytes: history.bytes,
            not_searched: history
                .not_searched
                .iter()
                .map(|path| path.display().to_string())
                .collect(),
            limits: LIMITS,
        },
        versions: &history,
        findings: damage().map(Finding::from).collect(),
    };
    match args.json {
        true => output::print_json(&report)?,
        false => output::print(&render(&report))?,
    }
    let is_damaged = damage().any(|damage| !damage.is_harmless())
        || disk.source.warnings().is_anything_left_out();
    Ok(Status::found_if(
        is_damaged || report.conclusion == Conclusion::Inconclusive,
    ))
}

/// Writes each version as it is read.
fn versions<S: Serializer>(history: &History<'_>, serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Version {
        #[serde(flatten)]
        record: Map<String, Value>,
        #[serde(flatten)]
        outlook: Outlook,
    }
    let (mut list, mut written) = (serializer.serialize_seq(None)?, Ok(()));
    let (mut writer, mut line) = (JsonWriter::default(), Vec::new());
    history.each_version(|_, row, outlook| {
        if written.is_ok() {
            line.clear();
            writer.write(&mut line, row);
            let record = serde_json::from_slice(&line).map_err(S::Error::custom);
            written =
                record.and_then(|record| list.serialize_element(&Version { record, outlook }));
        }
    });
    written.and_then(|()| list.end())
}

/// The versions in one partition directory. Outlooks are long and repeat, so they are footnotes.
struct Section {
    path: String,
    table: Table,
    notes: Vec<String>,
}

impl Section {
    fn new(trace: &Trace<'_>) -> Self {
        let table = Table::new(&[">OFFSET", "TIME", "STATUS", "NOTE", "VALUE"]);
        Self {
            path: trace.replica.path().display().to_string(),
            table,
            notes: Vec::new(),
        }
    }

    fn add(&mut self, row: &Row<'_>, outlook: Outlook) {
        let status = match (row.batch.origin.leftover, outlook.superseded_by) {
            (Some(reason), _) => reason.name().replace('_', " "),
            (None, Some(offset)) => format!("superseded by {offset}"),
            (None, None) => outlook.status.to_owned(),
        };
        if self.notes.last() != Some(&outlook.message) {
            self.notes.push(outlook.message);
        }
        let value = match row.record.value {
            None => "(tombstone)".to_owned(),
            Some([]) => "(empty)".to_owned(),
            Some(value) if value.len() <= SHOWN_BYTES => escape(value),
            Some(value) => format!(
                "{}... ({})",
                escape(&value[..SHOWN_BYTES]),
                text::size(value.len() as u64)
            ),
        };
        let time = Some(row.record.timestamp)
            .filter(|&time| time >= 0)
            .map(text::time);
        self.table.row([
            row.record.offset.to_string(),
            output::or_dash(time),
            status,
            format!("[{}]", self.notes.len()),
            value,
        ]);
    }

    fn render(self) -> String {
        let mut out = format!(
            "{STRONG}{}{STRONG:#}\n{}",
            escape(&self.path),
            self.table.render()
        );
        for (place, note) in self.notes.iter().enumerate() {
            let _ = writeln!(out, "{FAINT}[{}]{FAINT:#} {note}", place + 1);
        }
        out + "\n"
    }
}

fn render(report: &Report<'_>) -> String {
    let (mut sections, mut folder) = (Vec::new(), None);
    report.versions.each_version(|trace, row, outlook| {
        if folder.as_deref() != Some(trace.replica.path()) {
            folder = Some(trace.replica.path().to_owned());
            sections.push(Section::new(trace));
        }
        if let Some(section) = sections.last_mut() {
            section.add(row, outlook);
        }
    });
    let sections: String = sections.into_iter().map(Section::render).collect();
    let versions = count(report.versions.version_count(), "version");
    let (style, conclusion, detail) = match report.conclusion {
        Conclusion::Live => (STRONG, "live", format!("{versions} on disk")),
        Conclusion::DeletedButOnDisk => (DOUBTFUL, "deleted but still on disk", versions),
        Conclusion::NoTrace => (
            GOOD,
            "no trace",
            "every byte searched was readable".to_owned(),
        ),
        Conclusion::Inconclusive => (
            BAD,
            "inconclusive",
            format!("{versions} found, but some bytes were unreadable or not searched"),
        ),
    };
    let (findings, scope) = (findings::render(&report.findings), scope(&report.scope));
    format!(
        "{sections}{findings}{scope}\n{}: {style}{conclusion}{style:#} ({detail})\n",
        report.key
    )
}

fn scope(scope: &Scope) -> String {
    let (size, folders) = (
        text::size(scope.size_bytes),
        count(scope.partition_directories, "partition folder"),
    );
    let mut out = format!(
        "Searched {size} in {folders} of {}.\n",
        escape(scope.directories.join(", "))
    );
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
    out + LIMITS + "\n"
}
