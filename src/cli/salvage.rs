//! `salvage`: a healthy copy, and what to do with it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::args::{BrokerConfig, Limits, Narrow};
use super::{Status, findings, output};
use crate::audit::wording::name_ranges;
use crate::diagnostic::Code;
use crate::log::checkpoint::is_topic_id;
use crate::recover::patch::{self, Action};
use crate::recover::salvage::{self, Options, Place, Report, Restore};
use crate::source::{METADATA_TOPIC, SalvageReport, Source, is_topic_name};
use crate::util::text::{self, count, escape, shell_word};

/// Write a healthy copy, or restore a deleted topic
///
/// Copies every intact batch byte for byte, rebuilds the indexes and checkpoints, and lists what it
/// dropped, also in OUT/salvage-report.json. Exit status 1 means that it dropped something.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// One log directory, or one partition directory
    dir: PathBuf,
    /// A new or empty folder
    out: PathBuf,
    #[command(flatten)]
    narrow: Narrow,
    /// Another broker's directory, from which to take what DIR has lost (may repeat)
    #[arg(long = "replica", value_name = "OTHER")]
    replicas: Vec<PathBuf>,
    /// Write only the files that must change, with scripts that put them into DIR and take them out again
    #[arg(long, conflicts_with = "name")]
    patch: bool,
    /// Restore a deleted topic, chosen with -t, as the partitions of this newly created topic
    #[arg(long = "as", value_name = "NAME", requires = "topic_id", value_parser = parse_name)]
    name: Option<String>,
    /// The new topic's id, from `kafka-topics --describe`
    #[arg(long, value_name = "ID", requires = "name", allow_hyphen_values = true, value_parser = parse_id)]
    topic_id: Option<String>,
    /// Which deleted topic, where several had the same name
    #[arg(long, value_name = "ID", requires = "name", allow_hyphen_values = true, value_parser = parse_id)]
    old_topic_id: Option<String>,
    /// Leave out transactions whose marker is lost, which a broker could serve as committed
    #[arg(long)]
    drop_unsettled: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: BrokerConfig,
    #[command(flatten)]
    limits: Limits,
}

const EXAMPLES: &str = "\
Examples:
  kafkafs-offline salvage /var/lib/kafka/data /srv/salvaged
  kafkafs-offline salvage DIR OUT -t orders -p 3 --replica DIR2 --replica DIR3
  kafkafs-offline salvage DIR OUT --patch --replica DIR2 --replica DIR3
  kafkafs-offline salvage DIR OUT -t orders --as orders-restored --topic-id 0Xq1n3TdSZuEKw7mBv9cLg";

fn parse_name(name: &str) -> Result<String, &'static str> {
    let why = "a topic's name has 1 to 249 letters, digits, dots, underscores and dashes";
    (is_topic_name(name) && name != METADATA_TOPIC)
        .then(|| name.to_owned())
        .ok_or(why)
}

fn parse_id(id: &str) -> Result<String, &'static str> {
    // Kafka keeps the ids 0 and 1 for itself.
    (is_topic_id(id) && !id.starts_with(&"A".repeat(21)))
        .then(|| id.to_owned())
        .ok_or(
            "a topic id is 22 characters of URL-safe base64, as kafka-topics --describe prints it",
        )
}

pub(super) fn run(args: Args) -> anyhow::Result<Status> {
    let mut source = args.limits.open(&[&args.dir], args.config.read()?)?;
    source.restore_names();
    let out = source.check_empty_destination(&args.out)?;
    let mut replicas = None;
    if !args.replicas.is_empty() {
        let others = replicas.insert(args.limits.open(&args.replicas, args.config.read()?)?);
        others.restore_names();
        source.check_same_cluster(others)?;
        others.check_empty_destination(&args.out)?;
    }

    let options = Options {
        selection: args.narrow.selection(),
        restore: args
            .name
            .zip(args.topic_id)
            .map(|(name, topic_id)| Restore {
                name,
                topic_id,
                old_topic_id: args.old_topic_id,
            }),
        drop_unsettled: args.drop_unsettled,
    };
    let plan = salvage::plan(&source, replicas.as_ref(), &options)?;
    let bar = output::progress_of("salvaging", || plan.size());
    let report = if args.patch {
        let patch = patch::patch(&source, &plan, &options, &out, move |bytes| bar.inc(bytes))?;
        print(
            &patch,
            &patch.salvage,
            args.json,
            patch_summary(&patch, &args.out),
        )?;
        warn_of_start(&options, &patch.salvage);
        placements(&patch.salvage, true);
        after_patch(&patch, &args.out);
        patch.salvage
    } else {
        let report = salvage::salvage(&source, &plan, &options, &out, move |bytes| bar.inc(bytes))?;
        print(&report, &report, args.json, summary(&report, &args.out))?;
        warn_of_start(&options, &report);
        placements(&report, false);
        output::note(next_step(&source, &options, &report));
        report
    };
    Ok(Status::found_if(report.incomplete))
}

/// Said before the steps to take, since a broker acts within seconds of its start.
fn warn_of_start(options: &Options, report: &Report) {
    if has_forks(report) {
        output::warn(
            "the replicas have forked (see forked-replica), and this result has only one side's records; \
             keep every replica's folder, and run `diff` before you change or start any broker",
        );
    }
    if !options.drop_unsettled
        && report
            .findings
            .iter()
            .any(|finding| finding.code == Code::LostMarker)
    {
        output::warn(
            "a transaction marker is lost, so a broker would mislead read_committed consumers; for a copy to start one on, use --drop-unsettled",
        );
    }
    output::warn(
        "a broker deletes segments older than its retention (7 days by default) seconds after it \
         starts; set retention.ms=-1 on these topics, or log.retention.ms=-1, before you start it",
    );
}

fn print(
    document: &impl serde::Serialize,
    report: &Report,
    json: bool,
    summary: String,
) -> anyhow::Result<()> {
    match json {
        true => output::print_json(document)?,
        false => output::print(&(findings::render(&report.findings) + &summary))?,
    }
    Ok(())
}

fn has_forks(report: &Report) -> bool {
    report
        .findings
        .iter()
        .any(|it| it.code == Code::ForkedReplica)
}

fn loss(report: &Report) -> String {
    let dropped = &report.summary.dropped;
    let offsets = dropped.iter().fold(0, |sum: u64, d| {
        sum.saturating_add(d.last_offset.abs_diff(d.first_offset) + 1)
    });
    let ranges = dropped
        .iter()
        .map(|it| (&*it.topic, it.partition, it.first_offset, it.last_offset));
    let loss = match offsets {
        0 if report.coverage.is_complete() => "no offsets are lost".to_owned(),
        0 => "some files or bytes were left out".to_owned(),
        _ => format!(
            "{} {} in {} ({})",
            count(offsets, "offset"),
            if report.incomplete { "lost" } else { "missing" },
            count(dropped.len(), "place"),
            escape(name_ranges(ranges.collect()))
        ),
    };
    match has_forks(report) {
        true => loss + ", but the replicas have forked",
        false => loss,
    }
}

fn report_path(out: &Path) -> String {
    escape(
        out.join(SalvageReport::FILE_NAME)
            .as_os_str()
            .as_encoded_bytes(),
    )
}

fn summary(report: &Report, out: &Path) -> String {
    let mended = match report.written.records_from_replicas {
        0 => String::new(),
        records => format!(", {records} of them from other replicas"),
    };
    format!(
        "Wrote {} ({}) in {}{mended}; {}. The report is {}\n",
        count(report.written.records, "record"),
        text::size(report.written.bytes),
        count(report.written.partitions, "partition"),
        loss(report),
        report_path(out),
    )
}

fn patch_summary(patch: &patch::Report, out: &Path) -> String {
    const MOST_LISTED: usize = 40;
    let (changes, report) = (&patch.changes, &patch.salvage);
    let lines = changes.iter().take(MOST_LISTED).map(|change| {
        let action = match change.action {
            Action::Add => "add",
            Action::Replace => "replace",
            Action::SetAside => "set aside",
        };
        format!("{action:9}  {}\n", escape(&change.path))
    });
    let mut list: String = lines.collect();
    if changes.len() > MOST_LISTED {
        list += &format!("and {} more\n", changes.len() - MOST_LISTED);
    }
    let mended = match report.written.records_from_replicas {
        0 => String::new(),
        records => format!(", with {} from other replicas", count(records, "record")),
    };
    format!(
        "{list}Checked {} and wrote a patch of {} ({}){mended}; {}. The report is {}\n",
        count(report.written.partitions, "partition"),
        count(changes.len(), "change"),
        text::size(changes.iter().map(|it| it.size_bytes).sum()),
        loss(report),
        report_path(out),
    )
}

fn after_patch(patch: &patch::Report, out: &Path) {
    if !patch.unmended.is_empty() {
        let codes = Vec::from_iter(patch.unmended.iter().map(Code::to_string)).join(", ");
        output::warn(format!(
            "the patch does not mend {codes}; `verify` says what to do, so start no broker yet"
        ));
    }
    if !patch.salvage.summary.unread.is_empty() {
        output::warn(
            "files that may hold records were not read, so keep them, and the originals that apply sets aside",
        );
    }
    if !patch.changes.is_empty() {
        let (script, dir) = (out.join("apply"), shell_word(&patch.log_dir));
        output::note(format!(
            "nothing has changed yet: read the script, run `sh {} {dir}` while the broker is stopped, \
             and then `verify` the directory; `undo` takes the patch back until the broker starts",
            shell_word(&script.to_string_lossy())
        ));
    }
}

fn placements(report: &Report, is_patch: bool) {
    let names = |places: Vec<&Place>| {
        let name = |place: &Place| {
            place
                .broker
                .map_or(place.path.clone(), |id| format!("broker {id}"))
        };
        // Two of the directories given may be copies of one broker's.
        let mut seen = HashSet::new();
        let names = places.into_iter().map(name);
        Vec::from_iter(names.filter(|name| seen.insert(name.clone()))).join(" and ")
    };
    for placement in &report.placements {
        let name = format!("{}-{}", placement.topic, placement.partition);
        let (replace, apart) = (placement.replace.iter(), placement.salvage_apart.iter());
        if is_patch {
            let others = replace.chain(apart).filter(|place| !place.is_source);
            if let others @ [_, ..] = &Vec::from_iter(others)[..] {
                let others = names(others.to_vec());
                output::warn(format!(
                    "{name} is damaged on {others}; each directory needs a patch of its own"
                ));
            }
        } else if !placement.replace.is_empty() {
            output::note(format!("{name} goes on {}", names(replace.collect())));
        }
        if !is_patch && !placement.salvage_apart.is_empty() {
            let others = names(placement.salvage_apart.iter().collect());
            let is_source_damaged = placement.replace.iter().any(|it| it.is_source);
            let too = if is_source_damaged { " too" } else { "" };
            output::warn(format!(
                "{name} is damaged on {others}{too}, which this copy does not fit; salvage that with the others as its replicas"
            ));
        }
        if !placement.holding_more.is_empty() {
            let others = names(placement.holding_more.iter().collect());
            output::warn(format!(
                "{name} has records on {others} that this copy lacks; start {others} before any broker that gets \
                 the copy, or those records are truncated if the copy leads"
            ));
        }
        if !placement.unseen_brokers.is_empty() {
            let brokers =
                Vec::from_iter(placement.unseen_brokers.iter().map(i32::to_string)).join(" and ");
            output::warn(format!(
                "{name} is also on broker {brokers}, which may have what this copy lacks; Kafka would never \
                 notice that they differ, so give their directories with --replica"
            ));
        }
    }
}

fn next_step(source: &Source, options: &Options, report: &Report) -> &'static str {
    let is_whole = source.log_dirs().iter().all(|dir| dir.is_whole());
    let has_finding = |code| report.findings.iter().any(|finding| finding.code == code);
    if !report.summary.unread.is_empty() {
        "files that may hold records were not read, so keep the originals; make those files readable in a copy, and salvage that"
    } else if !source.replicas().iter().all(|replica| replica.is_whole()) {
        "this is only a part of a partition; salvage its whole folder before you give it to a broker"
    } else if has_finding(Code::MetadataLogSkipped) {
        "the copy has no metadata log; a broker that cannot fetch one from another controller renames every partition to -stray"
    } else if options.restore.is_some() {
        "the new topic must have one replica only, or its leader truncates the copy: stop that broker, put these folders \
         in place of the topic's empty ones, give them to its user (chown -R), start it, and only then add replicas"
    } else if is_whole
        && options.selection.is_everything()
        && report
            .placements
            .iter()
            .flat_map(|it| &it.replace)
            .all(|it| it.is_source)
    {
        "the copy is for you alone: give it to the broker's user (chown -R), then point log.dirs at it"
    } else {
        "on each broker that a partition goes on, while it is stopped: put the copy's folder in place of the one of the \
         same name, keep that outside log.dirs, and give the copy to the broker's user (chown -R)"
    }
}
