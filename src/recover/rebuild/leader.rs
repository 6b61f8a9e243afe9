//! Chooses the folder that leads a partition, and those that can follow it as they are.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::findings::Findings;
use super::folder::Folder;
use crate::diagnostic::{Code, Diagnostic, Shortfall};
use crate::log::{Gap, TopicPartition, describe_offsets};
use crate::source::choose;

const SET_ASIDE: &str = "Nothing: `rename-folders` keeps it as a -stray folder, and its broker copies the leader's log.";

pub(super) struct Election<'f> {
    pub leader: &'f Folder<'f>,
    /// The folder that each broker starts on, by its id. A broker with none copies the leader's log.
    pub kept: BTreeMap<i32, &'f Folder<'f>>,
    /// The log start that DeleteRecords had set, if the leader would show records below it.
    pub deleted_below: Option<i64>,
}

/// `folders` is not empty. Among equals, the first leads.
pub(super) fn elect<'f>(
    name: &TopicPartition,
    folders: &[&'f Folder<'f>],
    findings: &mut Findings,
) -> Election<'f> {
    let mut ranked = same_history(&without_emptied(folders, findings), findings);
    let deleted_below = ranked.iter().filter_map(|it| deleted_below(it)).max();
    let lowest_start = ranked.iter().map(|it| it.log.local_start_offset()).min();
    let start = deleted_below.max(lowest_start).unwrap_or(0);
    // In one history the longest log holds every record of the others, whichever led last.
    ranked.sort_by_cached_key(|it| {
        (
            Reverse(it.log.log_end_offset()),
            it.survey.first_damage().is_some(),
            offsets_lacking(it, start),
            it.log.local_start_offset() < start,
            !it.is_live(),
        )
    });
    let leader = ranked[0];
    report_leaders_gaps(name, leader, &ranked[1..], findings);

    let mut kept = BTreeMap::from([(leader.disk.node, leader)]);
    for &folder in ranked[1..]
        .iter()
        .filter(|it| can_follow(it, leader, findings))
    {
        kept.entry(folder.disk.node).or_insert(folder);
    }
    Election {
        leader,
        kept,
        deleted_below: deleted_below.filter(|&offset| offset > leader.log.local_start_offset()),
    }
}

/// A broker empties a log whose checkpointed start lies beyond its end, and would pass that start on.
fn without_emptied<'f>(folders: &[&'f Folder<'f>], findings: &mut Findings) -> Vec<&'f Folder<'f>> {
    let mut sound = folders.to_vec();
    sound.retain(|it| it.log.start_beyond_end().is_none());
    for folder in folders {
        match folder.log.start_beyond_end() {
            Some(problem) if sound.is_empty() => findings.add(problem),
            Some(problem) => findings.add(set_aside(folder, &problem)),
            None => {}
        }
    }
    if sound.is_empty() {
        folders.to_vec()
    } else {
        sound
    }
}

/// The folder that any reader would choose, and those that do not fork from it.
fn same_history<'f>(folders: &[&'f Folder<'f>], findings: &mut Findings) -> Vec<&'f Folder<'f>> {
    let choose_from = |folders: &[&Folder<'_>]| {
        choose(&Vec::from_iter(
            folders.iter().map(|it| Arc::clone(it.replica)),
        ))
    };
    // A broker that was made leader of a folder it lacked has an empty log with the newest epoch.
    let mut written = folders.to_vec();
    written.retain(|it| it.log.log_end_offset() > 0);
    let Some(newest) = choose_from(&written).map(|choice| written[choice.index]) else {
        return folders.to_vec();
    };
    let mut same = folders.to_vec();
    same.retain(|&folder| {
        let choice = choose_from(&[newest, folder]).filter(|_| folder.log.log_end_offset() > 0);
        let Some(fork) = choice.and_then(|mut choice| choice.conflicts.pop()) else {
            return true;
        };
        findings.add(fork.remedy(SET_ASIDE));
        false
    });
    same
}

/// How many of the offsets from `start` on it lacks without an explanation.
fn offsets_lacking(folder: &Folder<'_>, start: i64) -> i64 {
    let own_start = folder.log.local_start_offset().max(start);
    let gaps = folder.survey.gaps.iter();
    let inside = gaps.map(|gap| {
        gap.offsets
            .end
            .saturating_sub(gap.offsets.start.max(own_start))
    });
    inside.fold(own_start - start, |sum, count| {
        sum.saturating_add(count.max(0))
    })
}

/// Where DeleteRecords has put the log start, if that is inside the first segment. A broker that
/// starts without metadata empties its checkpoint, but the first leader epoch moved up too.
fn deleted_below(folder: &Folder<'_>) -> Option<i64> {
    let log = folder.log;
    let by_epochs = log.leader_epochs().0.first().map(|it| it.start_offset);
    let start = log.local_start_offset().max(by_epochs.unwrap_or(0));
    let (_, first) = log.first_batch(0..start)?;
    // Batches from before Kafka 0.11 have no epoch, so they lie below the first entry anyway.
    let is_hidden = first.base_offset < start && first.leader_epoch >= 0;
    (is_hidden && start <= log.log_end_offset()).then_some(start)
}

fn report_leaders_gaps(
    name: &TopicPartition,
    leader: &Folder<'_>,
    followers: &[&Folder<'_>],
    findings: &mut Findings,
) {
    for gap in &leader.survey.gaps {
        // The judge does not count a `-stray` folder as the partition, which it is about to be.
        let shortfall = if gap.is_lost() {
            Shortfall::Lost
        } else {
            Shortfall::InDoubt
        };
        findings
            .list
            .extend(gap.problem().map(|finding| Diagnostic {
                shortfall: Some(shortfall(name.topic.clone(), name.partition)),
                ..finding
            }));
    }
    let Some(damage) = leader.survey.first_damage() else {
        return;
    };
    let at_risk = describe_offsets(&(damage.offsets.start..leader.log.log_end_offset()));
    let message = format!(
        "the longest replica of {name} is damaged; its broker may cut off {at_risk} when it starts, and every follower would do the same"
    );
    let finding = Diagnostic::error(Code::DamagedLeader, leader.replica.path(), message)
        .remedy("`salvage` this folder, with the others as --replica; put the copy in its place, and run this command again.");
    match followers
        .iter()
        .any(|it| it.log.log_end_offset() > damage.offsets.start)
    {
        true => findings.add_gap(finding),
        false => findings.add(finding),
    }
}

/// A follower never fetches again what it has lost, and would serve the hole once it led. So it
/// starts afresh, unless it may have records that the leader lacks.
fn can_follow(folder: &Folder<'_>, leader: &Folder<'_>, findings: &mut Findings) -> bool {
    let is_leader_whole = leader.survey.gaps.is_empty();
    let end = folder.log.log_end_offset();
    let hole = folder.survey.gaps.iter().find(|gap| {
        let leader_has_it = || leader.log.first_batch(gap.offsets.clone()).is_some();
        gap.damage.is_some()
            || (gap.offsets.start < end && (is_leader_whole || gap.is_lost()) && leader_has_it())
    });
    let Some(mut problem) = hole.and_then(Gap::problem) else {
        return true;
    };
    if is_leader_whole {
        findings.add(set_aside(folder, &problem));
    } else {
        // The partition's losses are those of its leader.
        problem.shortfall = None;
        findings.add(problem);
    }
    !is_leader_whole
}

fn set_aside(folder: &Folder<'_>, problem: &Diagnostic) -> Diagnostic {
    let message = format!("another replica is in better shape than this one: {problem}");
    Diagnostic::warning(Code::ReplicaSetAside, folder.replica.path(), message).remedy(SET_ASIDE)
}
