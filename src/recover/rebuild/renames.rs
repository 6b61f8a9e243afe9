//! The folders that must change their names before a broker starts, and the script that renames them.

use std::collections::HashSet;
use std::fmt::Write;

use anyhow::Result;
use twox_hash::XxHash3_128;

use super::disks::Disk;
use super::findings::Findings;
use super::folder::Folder;
use super::placement::PlacedTopic;
use super::report::Rename;
use crate::diagnostic::{Code, Diagnostic};
use crate::source::CheckpointFile;
use crate::util::text::count;

const SCRIPT: &str = include_str!("rename-folders.sh");
const LONGEST_FOLDER: usize = 255;

/// First sets aside each live folder that is not a replica, which frees its name, and then gives
/// each replica a live name.
pub(super) fn plan(
    folders: &[Folder<'_>],
    topics: &[PlacedTopic<'_>],
    now: i64,
    findings: &mut Findings,
) -> Vec<Rename> {
    let (mut kept, mut restored) = (HashSet::new(), Vec::new());
    for placed in topics {
        let (live, strays): (Vec<&Folder<'_>>, Vec<_>) = placed
            .elections()
            .flat_map(|it| it.kept.values())
            .partition(|it| it.is_live());
        kept.extend(live.into_iter().map(std::ptr::from_ref));
        let topic = &placed.topic.name;
        if let Some(first) = strays.first() {
            let message = format!(
                "topic {topic} needs {} that Kafka has set aside; if it had been deleted, it comes back",
                count(strays.len(), "folder")
            );
            let remedy = "Run `rename-folders` on every log directory before you start any broker. An empty leader would empty its followers.";
            let finding = Diagnostic::warning(Code::StrayRestored, first.replica.path(), message);
            findings.add(finding.remedy(remedy));
        }
        for folder in strays {
            check_log_start(folder, topic, findings);
            restored.push(rename(folder, format!("{topic}-{}", folder.partition())));
        }
    }
    let in_the_way = folders.iter();
    let in_the_way =
        in_the_way.filter(|&it| it.is_live() && !kept.contains(&std::ptr::from_ref(it)));
    let set_aside = in_the_way.map(|folder| rename(folder, stray_name(folder, now)));
    set_aside.chain(restored).collect()
}

/// Checkpoints go by name, so the folder would inherit the log start of the one that it replaces.
fn check_log_start(folder: &Folder<'_>, topic: &str, findings: &mut Findings) {
    let (file, log_dir) = (CheckpointFile::LogStart, folder.disk.log_dir);
    let Ok(Some(checkpoint)) = log_dir.parsed_checkpoint(file) else {
        return;
    };
    let first_epoch = folder
        .log
        .leader_epochs()
        .0
        .first()
        .map(|it| it.start_offset);
    let own = folder
        .log
        .local_start_offset()
        .max(first_epoch.unwrap_or(0));
    if let Some(start) = checkpoint
        .get(topic, folder.partition())
        .filter(|&it| it > own)
    {
        let message = format!(
            "once it is renamed, its broker would delete the records below offset {start}, which {} gives for another folder of that name",
            file.name()
        );
        let finding = Diagnostic::error(Code::BadCheckpoint, folder.replica.path(), message);
        findings.add_gap(finding.remedy("Move that file away, and run this command again."));
    }
}

fn rename(folder: &Folder<'_>, to: String) -> Rename {
    let from = folder.replica.path().file_name().unwrap_or_default();
    Rename {
        broker: folder.disk.node,
        directory_id: folder.disk.id.to_owned(),
        from: from.to_string_lossy().into_owned(),
        to,
    }
}

/// As Kafka would name it.
fn stray_name(folder: &Folder<'_>, now: i64) -> String {
    let name = folder.replica.name();
    let unique = XxHash3_128::oneshot(format!("{name} {now}").as_bytes());
    let suffix = format!("-{}.{unique:032x}-stray", name.partition);
    let room = LONGEST_FOLDER - suffix.len();
    format!("{:.room$}{suffix}", name.topic)
}

/// A POSIX script that knows each log directory by its id, wherever that is mounted.
pub(super) fn script(disks: &[Disk<'_>], renames: &[Rename]) -> Result<String> {
    let mut cases = String::new();
    for disk in disks {
        writeln!(cases, "{})", shlex::try_quote(disk.id)?)?;
        for rename in renames.iter().filter(|it| it.directory_id == disk.id) {
            let (from, to) = (
                shlex::try_quote(&rename.from)?,
                shlex::try_quote(&rename.to)?,
            );
            let verb = if to.ends_with("-stray") {
                "set_aside"
            } else {
                "restore"
            };
            writeln!(cases, "    {verb} {from} {to}")?;
        }
        writeln!(cases, "    ;;")?;
    }
    Ok(SCRIPT.replace("# CASES\n", &cases))
}
