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
mod unmended;

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde::Serialize;

pub use changes::{Action, Change};

use super::salvage::{self, Job, Options, Plan, copy_partitions};
use super::staging::Staging;
use crate::diagnostic::{Code, Diagnostic};
use crate::source::{LogDir, SalvageReport, Source, UNFINISHED_PATCH};
use crate::storage::Location;
use changes::Changes;
use inventory::Inventory;
use outline::Outline;
use unmended::Unmended;

#[derive(Serialize)]
pub struct Report {
    /// What a full salvage would report.
    #[serde(flatten)]
    pub salvage: salvage::Report,
    /// The directory to give to the scripts.
    pub log_dir: String,
    pub changes: Vec<Change>,
    /// The codes of the faults that are known to remain once the patch is applied.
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
    let (mut patched, mut unmended) = (HashSet::new(), Unmended::default());
    let outline = |_: &Job<'_>| Ok(Outline::default());
    let mut report = copy_partitions(source, plan, options, progress, outline, |job, copied| {
        ensure!(
            job.log.compressed_segments() == 0,
            "{} holds compressed segments; unpack them, or salvage without --patch",
            job.log.folder().display()
        );
        partition::mend(job, &copied, &mut changes)?;
        unmended.add_partition(job, &copied.findings);
        let is_new_gap = |it: &Diagnostic| it.shortfall.is_some() && it.code != Code::SalvagedGap;
        if changes.changes_within(job.log.folder()) || copied.findings.iter().any(is_new_gap) {
            patched.insert(job.name.to_string());
        }
        Ok(())
    })?;
    for finding in &mut report.findings {
        if finding.code == Code::MetadataLogSkipped {
            unmended.add_metadata_log(finding);
        }
    }
    for finding in root::mend(source, dir, plan, &options.selection, &mut changes)? {
        unmended.add_root(&finding);
        report.findings.push(finding);
    }
    report.incomplete |= unmended.has_errors();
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
        unmended: unmended.codes(),
    };
    let json = serde_json::to_vec_pretty(&report)?;
    staging.publish(SalvageReport::FILE_NAME, &json)?;
    Ok(report)
}

/// A patch also changes the files beside the partitions, so it needs all of a log directory.
fn only_log_dir(source: &Source) -> Result<&LogDir> {
    ensure!(
        source.replicas().iter().all(|it| !it.is_remote()),
        "a patch is for a broker's log directory; give a remote tier with --replica"
    );
    let [dir] = source.log_dirs() else {
        bail!("a patch is for one log directory; make one for each");
    };
    ensure!(
        Location::local(dir.path().to_path_buf()).list().is_ok(),
        "a patch is applied to a folder, and {} is in an archive; unpack it, or salvage without --patch",
        dir.path().display()
    );
    let is_named = source.paths().iter().any(|it| it.id() == dir.path().id());
    ensure!(
        dir.is_whole() || is_named,
        "a patch is for a log directory; name {}, and choose partitions with -t and -p",
        dir.path().display()
    );
    ensure!(
        dir.path().join(UNFINISHED_PATCH).stat().is_err(),
        "another patch is half applied to {}; run its apply or its undo first",
        dir.path().display()
    );
    Ok(dir)
}
