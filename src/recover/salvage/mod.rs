//! `salvage`: a new log directory with every intact batch, and a list of what could not be kept.

mod aborts;
mod companions;
mod partition;
mod restore;
mod root;
mod segment;
mod staging;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

pub use restore::Restore;

use crate::audit::verify;
use crate::cluster::Cluster;
use crate::diagnostic::{Finding, Severity};
use crate::log::{ALL_OFFSETS, Event, Log, Loss, scan_all};
use crate::source::{
    Dropped, FolderName, Replica, SalvageReport, Selection, Source, TopicPartition,
};
use partition::{Copied, PartitionWriter};
use root::Root;
use staging::Staging;

pub struct Options {
    pub selection: Selection,
    /// Takes a deleted topic's folders instead of the live ones.
    pub restore: Option<Restore>,
    /// Leaves out the batches of transactions whose marker is lost.
    pub drop_unsettled: bool,
}

/// The content of `salvage-report.json`.
#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub summary: SalvageReport,
    pub written: Written,
    /// Whether anything was lost or left out, an unfinished last write included.
    pub incomplete: bool,
    /// About the source.
    pub findings: Vec<Finding>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Written {
    pub partitions: u64,
    pub records: u64,
    pub bytes: u64,
}

/// One folder to copy, and what it becomes.
pub struct Job<'a> {
    replica: &'a Replica,
    log: &'a Log,
    name: TopicPartition,
    topic_id: Option<String>,
    /// It goes into a new topic, whose leader epochs start again.
    is_restored: bool,
}

impl Job<'_> {
    /// The source's own name where it has one, which keeps Kafka 2.8's `@metadata-0`.
    fn folder_name(&self) -> String {
        let own = self
            .replica
            .path()
            .file_name()
            .and_then(|name| name.to_str());
        let own = own.filter(|name| !self.is_restored && FolderName::parse(name).is_some());
        own.map_or_else(|| self.name.to_string(), str::to_owned)
    }

    /// Past every offset that the source is known to have given out.
    fn end_offset(&self) -> i64 {
        self.log
            .missing_tail()
            .map_or_else(|| self.log.log_end_offset(), |tail| tail.end)
    }
}

/// The folders that `options` asks for.
pub fn plan<'a>(source: &'a Source, cluster: &Cluster, options: &Options) -> Result<Vec<Job<'a>>> {
    if let Some(restore) = &options.restore {
        return restore.plan(source, &options.selection);
    }
    let partitions = source.select(&options.selection)?;
    let mut replicas = partitions.iter().flat_map(|partition| partition.replicas());
    let first = replicas
        .next()
        .context("there is no live partition here; --as restores a deleted topic")?;
    if let Some(other) = replicas.find(|other| !std::ptr::eq(other.log_dir(), first.log_dir())) {
        let (first, other) = (
            first.log_dir().path().display(),
            other.log_dir().path().display(),
        );
        bail!("{first} and {other} are two log directories; salvage one at a time");
    }
    let jobs = partitions.into_iter().filter_map(|partition| {
        let (replica, name) = (&**partition.replica(), partition.name());
        let known_id = || cluster.topic_id(&name.topic).map(str::to_owned);
        Some(Job {
            replica,
            log: partition.log()?,
            name: name.clone(),
            // A missing id stays missing: the folder may be from an older topic of that name.
            topic_id: replica.parsed_topic_id().unwrap_or_else(|_| known_id()),
            is_restored: false,
        })
    });
    Ok(jobs.collect())
}

/// About how many bytes the jobs will read and write.
pub fn size(jobs: &[Job<'_>]) -> u64 {
    jobs.iter().map(|job| job.log.written_size()).sum()
}

/// Writes `out`, which has passed the source's guard. On failure it leaves nothing behind.
pub fn salvage(
    source: &Source,
    jobs: &[Job<'_>],
    cluster: &Cluster,
    options: &Options,
    out: &Path,
    progress: impl Fn(u64),
) -> Result<Report> {
    ensure!(!jobs.is_empty(), "none of the partitions can be read");
    // Indexes take a fifth of a percent; each file takes a block at least.
    let files: u64 = jobs
        .iter()
        .map(|job| 4 * job.log.segments().len() as u64 + 4)
        .sum();
    let staging = Staging::create(out, size(jobs) + size(jobs) / 100 + files * 4096)?;
    let mut report = Report {
        summary: SalvageReport {
            format_version: SalvageReport::FORMAT_VERSION,
            dropped: Vec::new(),
        },
        written: Written::default(),
        incomplete: source.warnings().is_anything_left_out(),
        findings: Vec::new(),
    };
    let (mut root, mut current) = (Root::default(), None);
    let scans = jobs.iter().map(|job| (job.log.scan(ALL_OFFSETS), job));
    let copy = |_: &&Job<'_>, copied: &mut Copied, event: Event<'_>| copied.push(event);
    scan_all(scans, copy, |&job, piece| -> Result<()> {
        let mut writer = match current.take() {
            Some(writer) => writer,
            None => Box::new(PartitionWriter::create(
                job,
                cluster,
                staging.path(),
                options.drop_unsettled,
            )?),
        };
        match piece.segment {
            Some(segment) => {
                writer.take(segment, piece.output)?;
                progress(piece.bytes);
                current = Some(writer);
            }
            None => {
                writer.finish(&mut report)?;
                root.add(job);
            }
        }
        Ok(())
    })?;
    report.findings.extend(root.write(
        jobs[0].replica.log_dir(),
        jobs[0].is_restored,
        staging.path(),
    )?);
    if options.restore.is_none() {
        report.incomplete |= jobs[0].replica.log_dir().parsed_meta().is_err();
        report
            .findings
            .extend(leftovers(source, &options.selection));
    }
    verify::arrange(&mut report.findings);
    staging.publish(&serde_json::to_vec_pretty(&report)?)?;
    Ok(report)
}

fn leftovers(source: &Source, selection: &Selection) -> impl Iterator<Item = Finding> {
    let replicas = source
        .replicas()
        .iter()
        .filter(|replica| selection.matches(replica.name()));
    replicas
        .filter(|replica| replica.leftover().is_some())
        .map(|replica| {
            let message = "this leftover folder was not copied";
            let finding = Finding::new(Severity::Note, "leftover-skipped", replica.path(), message);
            finding.remedy("`salvage --as` restores a deleted topic.")
        })
}

impl Report {
    fn lose(&mut self, name: &TopicPartition, loss: &Loss) {
        self.summary.dropped.push(Dropped {
            topic: name.topic.clone(),
            partition: name.partition,
            first_offset: loss.offsets.start,
            last_offset: loss.offsets.end - 1,
            may_hold_marker: loss.may_hold_marker,
        });
    }
}
