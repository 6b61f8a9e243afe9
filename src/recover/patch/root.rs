//! What changes beside the partitions.
//!
//! The clean-shutdown file and the recovery points stay, because they decide which segments a broker
//! recovers, and it cuts a log at any damage that it finds there: also in partitions that `-t` left out.

use std::collections::HashSet;

use anyhow::Result;

use super::changes::Changes;
use crate::audit::verify::{self, Thoroughness};
use crate::diagnostic::{BrokerAction, Code, Diagnostic, Severity};
use crate::log::checkpoint::decode_text;
use crate::log::{LeftoverReason, TopicPartition};
use crate::recover::salvage::{Plan, checkpointed_offset, empty_summary};
use crate::source::{
    CLEAN_SHUTDOWN, CheckpointFile, Dropped, LogDir, META_PROPERTIES, SalvageReport, Selection,
    Source,
};
use crate::storage::Location;

/// Returns the findings about the root and the leftover folders. Those that the patch does not mend
/// keep their forecast and their remedy.
pub(super) fn mend(
    source: &Source,
    dir: &LogDir,
    plan: &Plan<'_>,
    selection: &Selection,
    changes: &mut Changes,
) -> Result<Vec<Diagnostic>> {
    let replicas = source.replicas().iter().map(|it| &**it);
    let leftovers = replicas.filter(|it| it.leftover().is_some() && selection.matches(it.name()));
    let leftovers = Vec::from_iter(leftovers);
    let mut findings = verify::verify(source, &leftovers, Thoroughness::Full, |_| {}).findings;
    findings.retain(|it| it.severity == Severity::Error || it.code == Code::BadCheckpoint);
    let is_blamed = |file: &Location| findings.iter().any(|it| it.path == file.to_string_lossy());
    let mut mended = Vec::new();

    for file in CheckpointFile::ALL {
        let path = dir.path().join(file.name());
        // Without its entry, a partition that was not examined would be recovered from its start.
        let is_risky = file == CheckpointFile::RecoveryPoint
            && !dir.was_shut_down_cleanly()
            && dir.parsed_checkpoint(file).is_err()
            && !selection.is_everything();
        if !is_risky && let Some(text) = checkpoint(dir, plan, file, is_blamed(&path)) {
            changes.replace(&path, text)?;
            mended.push(path);
        }
    }
    let meta = dir.path().join(META_PROPERTIES);
    if is_blamed(&meta) && dir.meta().is_some() {
        let bytes = meta.read_small()?.unwrap_or_default();
        let text = decode_text(&bytes);
        if text.as_bytes() != bytes {
            changes.replace(&meta, text.as_bytes())?;
            mended.push(meta);
        }
    }
    let stops_broker = |folder: &Location| {
        findings.iter().any(|it| {
            is_within(it, folder)
                && it
                    .broker
                    .as_ref()
                    .is_some_and(|it| it.action == BrokerAction::RefusesToStart)
        })
    };
    let foreign = dir
        .foreign_folders()
        .iter()
        .map(|name| dir.path().join(name));
    // A `-future` folder may be the live replica.
    let unused = leftovers
        .iter()
        .filter(|it| it.leftover() != Some(LeftoverReason::FutureReplica));
    for folder in foreign.chain(unused.map(|it| it.path().clone())) {
        if stops_broker(&folder) {
            changes.set_aside(&folder)?;
            mended.push(folder);
        }
    }
    for finding in &mut findings {
        if mended.iter().any(|path| is_within(finding, path)) {
            (finding.broker, finding.remedy) = (None, None);
        }
    }
    Ok(findings)
}

fn is_within(finding: &Diagnostic, path: &Location) -> bool {
    std::path::Path::new(&finding.path).starts_with(&*path.to_string_lossy())
}

/// The file's new text, if it needs one.
fn checkpoint(dir: &LogDir, plan: &Plan<'_>, file: CheckpointFile, is_bad: bool) -> Option<String> {
    let parsed = dir.parsed_checkpoint(file);
    let old = parsed.clone().ok().flatten().unwrap_or_default();
    let mut new = old.clone();
    for job in &plan.jobs {
        let TopicPartition { topic, partition } = &job.name;
        let known = old.get(topic, *partition);
        let offset = match (checkpointed_offset(job, file), known) {
            // A recovery point that rose would have a broker believe indexes that it meant to rebuild.
            (Some(offset), Some(known)) => known.min(offset),
            (Some(offset), None) if parsed.is_err() && dir.was_shut_down_cleanly() => offset,
            _ => continue,
        };
        new.insert(topic.clone(), *partition, offset);
    }
    (is_bad || new != old).then(|| new.to_text())
}

/// Puts what the `patched` partitions lack on record in the directory, beside what the others lack.
pub(super) fn record_losses(
    dir: &LogDir,
    patched: &HashSet<String>,
    summary: &SalvageReport,
    changes: &mut Changes,
) -> Result<()> {
    let name = |it: &Dropped| TopicPartition::new(&it.topic, it.partition);
    let earlier = dir.salvage_report().cloned().unwrap_or_else(empty_summary);
    let mut report = earlier.clone();
    report
        .dropped
        .retain(|it| !patched.contains(&name(it).to_string()));
    let dropped = summary
        .dropped
        .iter()
        .filter(|it| patched.contains(&name(it).to_string()));
    report.dropped.extend(dropped.cloned());
    report.dropped.sort_by_key(|it| (name(it), it.first_offset));
    report.fates_known.retain(|name| !patched.contains(name));
    let fates_known = summary
        .fates_known
        .iter()
        .filter(|&it| patched.contains(it));
    report.fates_known.extend(fates_known.cloned());
    // Readers find the unread files that stay by themselves.
    let set_aside = summary.unread.iter().filter(|it| changes.sets_aside(it));
    report.unread.extend(set_aside.cloned());

    let as_set = |names: &[String]| HashSet::<String>::from_iter(names.iter().cloned());
    let is_new = report.dropped != earlier.dropped
        || report.unread != earlier.unread
        || as_set(&report.fates_known) != as_set(&earlier.fates_known);
    if is_new {
        let file = dir.path().join(SalvageReport::FILE_NAME);
        changes.replace(&file, serde_json::to_vec_pretty(&report)?)?;
    }
    // Without the broker epoch that this file holds, the controller takes the stop for an unclean
    // one, and so not this replica for a complete one. The broker still recovers nothing.
    let has_new_loss = report
        .dropped
        .iter()
        .any(|it| !earlier.dropped.contains(it));
    if has_new_loss && dir.was_shut_down_cleanly() {
        changes.replace(&dir.path().join(CLEAN_SHUTDOWN), "")?;
    }
    let names = CheckpointFile::ALL.map(CheckpointFile::name);
    let mut names = names.into_iter().chain([META_PROPERTIES, CLEAN_SHUTDOWN]);
    names.try_for_each(|name| changes.rely_on(&dir.path().join(name)))
}
