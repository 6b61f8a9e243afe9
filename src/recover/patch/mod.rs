//! `salvage --patch`: only the files that a salvage would change, and scripts that put them in place.
//!
//! One pass, as quick as `verify`'s, gives the [`outline`] of each salvaged partition. Only the
//! segments that differ from their outline, or whose indexes are wrong, are read a second time.

mod changes;
mod cksum;
mod inventory;
mod outline;
mod partition;
mod root;
mod script;
mod segments;

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde::Serialize;

pub use changes::{Action, Change};

use super::salvage::{self, Job, Options, Plan, copy_partitions};
use super::staging::Staging;
use crate::diagnostic::{Code, Diagnostic, Severity};
use crate::log::describe_offsets;
use crate::source::{LogDir, METADATA_TOPIC, SalvageReport, Source};
use changes::Changes;
use inventory::Inventory;
use outline::Outline;

#[derive(Serialize)]
pub struct Report {
    /// What a full salvage would report.
    #[serde(flatten)]
    pub salvage: salvage::Report,
    /// The directory to give to the scripts.
    pub log_dir: String,
    pub changes: Vec<Change>,
    /// The codes of the errors that remain once the patch is applied.
    pub unmended: Vec<Code>,
}

/// Writes `out`, which has passed the source's guard. On failure it leaves nothing behind.
pub fn patch(
    source: &Source,
    plan: &Plan<'_>,
    options: &Options,
    out: &Path,
    progress: impl Fn(u64),
) -> Result<Report> {
    let dir = only_log_dir(source)?;
    let inventory = Inventory::take(dir.path())?;
    let staging = Staging::create(out, 0)?;
    let mut changes = Changes::new(dir.path(), staging.path());
    let (outline, mut unmended) = (|_: &Job<'_>| Ok(Outline::default()), Vec::new());
    let mut patched = HashSet::new();
    let mut report = copy_partitions(source, plan, options, progress, outline, |job, copied| {
        let errors = copied.findings.iter().filter(|it| is_beyond_salvage(it));
        unmended.extend(errors.map(|it| it.code));
        partition::mend(job, &copied, &mut changes)?;
        let is_new_gap = |it: &Diagnostic| it.shortfall.is_some() && it.code != Code::SalvagedGap;
        if changes.changes_within(job.log.folder()) || copied.findings.iter().any(is_new_gap) {
            patched.insert(job.name.to_string());
        }
        Ok(())
    })?;
    // They were judged by metadata that the patch changes, so only `verify` can tell afterwards.
    let mut metadata = plan
        .jobs
        .iter()
        .filter(|job| job.name.topic == METADATA_TOPIC);
    if metadata.any(|job| changes.changes_within(job.log.folder())) {
        unmended.clear();
    }
    for finding in &mut report.findings {
        if finding.code == Code::MetadataLogSkipped {
            leave_metadata_log(finding);
            unmended.push(finding.code);
        }
    }
    for finding in root::mend(source, dir, plan, &options.selection, &mut changes)? {
        let is_left = finding.severity == Severity::Error && finding.broker.is_some();
        unmended.extend(is_left.then_some(finding.code));
        report.findings.push(finding);
    }
    unmended.sort_by_key(Code::to_string);
    unmended.dedup();
    report.incomplete |= !unmended.is_empty();
    report.conclude();
    root::record_losses(dir, &patched, &report.summary, &mut changes)?;
    ensure!(
        Inventory::take(dir.path())?.is_same_as(&inventory),
        "{} changed while it was read; stop its broker first",
        dir.path().display()
    );
    script::write(&changes, &inventory, staging.path())?;
    let report = Report {
        salvage: report,
        log_dir: dir.path().display().to_string(),
        changes: changes.into_list(),
        unmended,
    };
    let json = serde_json::to_vec_pretty(&report)?;
    staging.publish(SalvageReport::FILE_NAME, &json)?;
    Ok(report)
}

/// A patch also changes the files beside the partitions, so it needs all of a log directory.
fn only_log_dir(source: &Source) -> Result<&LogDir> {
    let [dir] = source.log_dirs() else {
        bail!("a patch is for one log directory; make one for each");
    };
    let is_named = source.paths().iter().any(|it| it.id() == dir.path().id());
    ensure!(
        dir.is_whole() || is_named,
        "a patch is for a log directory; name {}, and choose partitions with -t and -p",
        dir.path().display()
    );
    ensure!(
        dir.path().join(script::UNFINISHED).stat().is_err(),
        "another patch is half applied to {}; run its apply or its undo first",
        dir.path().display()
    );
    Ok(dir)
}

/// Whether it is an error between the partition and the cluster's metadata, which no file here mends.
fn is_beyond_salvage(finding: &Diagnostic) -> bool {
    finding.severity == Severity::Error
        && matches!(
            finding.code,
            Code::BadMetadataLog
                | Code::LeaderEpochAhead
                | Code::MissingMetadataSnapshot
                | Code::OlderRelease
                | Code::ProducerIdAhead
                | Code::TopicIdMismatch
                | Code::UnassignedReplica
                | Code::UnknownTopicId
        )
}

/// A full salvage leaves such a log out. To take it from a node could cost the only metadata there is.
fn leave_metadata_log(finding: &mut Diagnostic) {
    let hole = finding.first_offset.zip(finding.last_offset);
    let hole = hole.map(|(first, last)| describe_offsets(&(first..last + 1)));
    finding.message = format!(
        "the metadata log is left as it is: no intact snapshot or batch has {}, and a node halts on a log with a hole",
        hole.as_deref().unwrap_or("some offsets")
    );
    let remedy =
        "Give another node's directory with --replica, or do what `verify` says of this folder.";
    finding.remedy = Some(remedy.to_owned());
}
