//! `salvage`: a new log directory with every intact batch, and a list of what could not be kept.

mod aborts;
mod chunk;
mod companions;
mod epochs;
mod folder;
mod job;
mod layout;
mod losses;
mod metadata_log;
mod partition;
mod placement;
mod rebase;
mod report;
mod restore;
mod root;

use std::path::Path;

use anyhow::{Result, ensure};

pub use job::Plan;
pub use placement::Place;
pub use report::Report;
pub use restore::Restore;
// A patch follows the same rules, and writes only where they change something.
pub(super) use {
    chunk::{Chunk, Intact, Item},
    companions::{kraft_files, partition_metadata, producer_snapshots},
    epochs::correct_epochs,
    job::Job,
    layout::Sink,
    partition::{Copied, copy_partitions},
    report::empty_summary,
    root::checkpointed_offset,
};

use super::staging::{Staging, write_file};
use crate::diagnostic::{Code, Diagnostic};
use crate::log::LeftoverReason;
use crate::source::{SalvageReport, Selection, Source};
use folder::FolderWriter;
use root::RootFiles;

pub struct Options {
    pub selection: Selection,
    /// Takes a deleted topic's folders instead of the live ones.
    pub restore: Option<Restore>,
    /// Leaves out the batches of transactions whose marker is lost.
    pub drop_unsettled: bool,
}

/// The folders that `options` asks for. Their gaps are filled from `replicas`.
pub fn plan<'a>(
    source: &'a Source,
    replicas: Option<&'a Source>,
    options: &Options,
) -> Result<Plan<'a>> {
    match &options.restore {
        Some(restore) => restore.plan(source, replicas, &options.selection),
        None => Plan::for_live_partitions(source, replicas, &options.selection),
    }
}

/// Writes `out`, which has passed the source's guard. On failure it leaves nothing behind.
pub fn salvage(
    source: &Source,
    plan: &Plan<'_>,
    options: &Options,
    out: &Path,
    progress: impl Fn(u64),
) -> Result<Report> {
    let jobs = &plan.jobs;
    ensure!(
        !jobs.is_empty() || !plan.skipped.is_empty(),
        "none of the partitions can be read"
    );
    // Indexes take a fifth of a percent; each file takes a block at least.
    let files: u64 = jobs
        .iter()
        .map(|job| 4 * job.log.segments().len() as u64 + 4)
        .sum();
    let staging = Staging::create(out, plan.size() + plan.size() / 100 + files * 4096)?;
    let mut root = RootFiles::default();
    let create = |job: &Job<'_>| FolderWriter::create(job, staging.path());
    let mut report = copy_partitions(source, plan, options, progress, create, |job, copied| {
        root.add(job);
        FolderWriter::finish(job, copied)
    })?;
    // Restored folders go into another log directory, whose root files must stay as they are.
    if let Some(first) = jobs.first().filter(|_| options.restore.is_none()) {
        let log_dir = first.replica.log_dir();
        report.findings.extend(root.write(log_dir, staging.path())?);
        report.incomplete |= log_dir.parsed_meta().is_err();
        let skipped = skipped_leftovers(source, &options.selection);
        report.coverage.extend(&skipped);
        report.findings.extend(skipped);
    }
    report.conclude();
    for job in jobs {
        if let Some(own) = report.summary.of_partition(&job.name) {
            let folder = staging.path().join(job.folder_name());
            write_file(
                &folder.join(SalvageReport::FILE_NAME),
                serde_json::to_vec_pretty(&own)?,
            )?;
        }
    }
    staging.publish(
        SalvageReport::FILE_NAME,
        &serde_json::to_vec_pretty(&report)?,
    )?;
    Ok(report)
}

fn skipped_leftovers(source: &Source, selection: &Selection) -> Vec<Diagnostic> {
    let replicas = source
        .replicas()
        .iter()
        .filter(|replica| selection.matches(replica.name()));
    let skipped = replicas.filter_map(|replica| {
        let (name, path) = (replica.name(), replica.path());
        let may_be_live = replica.leftover()? == LeftoverReason::FutureReplica
            && source.partition(&name.topic, name.partition).is_none()
            && source.metadata_log().is_none();
        Some(match may_be_live {
            true => {
                let message = "this folder was not copied, and only the metadata log can tell whether it is the live replica";
                let remedy = "Keep it, unless the broker's other disks have this partition.";
                Diagnostic::warning(Code::LeftoverSkipped, path, message).remedy(remedy).unread()
            }
            false => Diagnostic::note(Code::LeftoverSkipped, path, "this leftover folder was not copied")
                .remedy("`salvage --as` restores a deleted topic."),
        })
    });
    skipped.collect()
}
