//! What a `PartitionChangeRecord` did to a partition's leader, ISR and replicas.

use super::event::{Change, Kind, Subject, list};
use crate::cluster::image::Image;
use crate::cluster::topics::{Assignment, NO_LEADER};
use crate::payload::internal::Struct;

/// The `leaderRecoveryState` that the controller gives a leader elected uncleanly, from Kafka 3.2 on.
const RECOVERING: i8 = 1;
/// How the ids start that Kafka reserves for directories that are unassigned, lost or migrating.
const RESERVED_DIRECTORY: &str = "AAAAAAAAAAAAAAAAAAAA";

pub(super) fn changes(image: &Image, data: &Struct, subject: &Subject) -> Vec<Change> {
    let is_recovering = data.int("leaderRecoveryState") == Some(RECOVERING);
    let changes = match known_state(image, data) {
        Some(before) => {
            let mut after = before.clone();
            after.change(data);
            let mut changes = Vec::from_iter(reassignment(before, &after));
            changes.extend(election(before, &after, is_recovering));
            if changes.iter().all(|it| it.kind != Kind::UncleanElection) {
                changes.extend(isr_changes(before, &after));
            }
            changes.extend(moves_between_disks(before, &after));
            changes
        }
        None => from_record_alone(data, is_recovering),
    };
    let about = |change: Change| change.of(subject.clone());
    changes.into_iter().map(about).collect()
}

/// `None` if a record that is gone may have changed the partition.
fn known_state<'a>(image: &'a Image, data: &Struct) -> Option<&'a Assignment> {
    let topic = image.topics.by_id(&data.uuid("topicId")?);
    let topic = topic.filter(|_| !image.has_gaps)?;
    topic.partitions.get(&data.int("partitionId")?)
}

fn election(before: &Assignment, after: &Assignment, is_recovering: bool) -> Option<Change> {
    let (old, new) = (before.leader, after.leader);
    // The replica that completes a reassignment can join the ISR and take the lead in one record.
    let has_caught_up = old != NO_LEADER && is_moving(before) && !is_moving(after);
    let was_in_sync = before.isr.contains(&new) || before.eligible_leader_replicas.contains(&new);
    let is_unclean = is_recovering || !(was_in_sync || has_caught_up);
    let (kind, what) = match (old, new) {
        _ if old == new && !is_recovering => return None,
        (_, NO_LEADER) => {
            let what = format!("no leader (was {old})");
            return Some(Change::new(Kind::LeaderLost, what).on_node(old));
        }
        _ if is_unclean && before.last_leader == Some(new) => (
            Kind::UncleanElection,
            format!("unclean election of broker {new}, which led last but may have lost writes"),
        ),
        _ if is_unclean => {
            let last = before
                .last_leader
                .map(|id| format!(" (broker {id} led last)"));
            let last = last.unwrap_or_default();
            let what = format!("unclean election of broker {new}, which was out of sync{last}");
            (Kind::UncleanElection, what)
        }
        (NO_LEADER, _) => (Kind::LeaderChanged, format!("leader none -> {new}")),
        _ => (Kind::LeaderChanged, format!("leader {old} -> {new}")),
    };
    Some(Change::new(kind, what).on_node(new))
}

fn is_moving(state: &Assignment) -> bool {
    !state.adding_replicas.is_empty() || !state.removing_replicas.is_empty()
}

fn reassignment(before: &Assignment, after: &Assignment) -> Option<Change> {
    let plan = |state: &Assignment| describe_plan(&state.adding_replicas, &state.removing_replicas);
    let (kind, what) = match (is_moving(before), is_moving(after)) {
        (_, true) if plan(before) == plan(after) => return None,
        (_, true) => (
            Kind::ReassignmentStarted,
            format!("reassignment started ({})", plan(after)),
        ),
        (true, false) => {
            let is_kept = |id| after.replicas.contains(id);
            let is_done = before.adding_replicas.iter().all(is_kept)
                && !before.removing_replicas.iter().any(is_kept);
            let (kind, verb) = match is_done {
                true => (Kind::ReassignmentFinished, "finished"),
                false => (Kind::ReassignmentCancelled, "cancelled"),
            };
            (kind, format!("reassignment {verb} ({})", plan(before)))
        }
        (false, false) if before.replicas == after.replicas => return None,
        // With nothing to copy, a reassignment takes one record.
        (false, false) => {
            let (old, new) = (list(&before.replicas), list(&after.replicas));
            let what = format!("replicas {old} -> {new}");
            (Kind::ReassignmentFinished, what)
        }
    };
    Some(Change::new(kind, what))
}

/// Such as `adding 3, removing 1`.
fn describe_plan(adding: &[i32], removing: &[i32]) -> String {
    let steps = [("adding", adding), ("removing", removing)].into_iter();
    let steps = steps.filter(|(_, brokers)| !brokers.is_empty());
    Vec::from_iter(steps.map(|(verb, brokers)| format!("{verb} {}", list(brokers)))).join(", ")
}

/// Leaves out what an election or the end of a reassignment implies.
fn isr_changes(before: &Assignment, after: &Assignment) -> Vec<Change> {
    let has_finished = is_moving(before) && !is_moving(after);
    let left = before.isr.iter().filter(|&&id| {
        !after.isr.contains(&id) && id != before.leader && after.replicas.contains(&id)
    });
    let joined = after.isr.iter().filter(|&&id| {
        let is_added = has_finished && before.adding_replicas.contains(&id);
        !before.isr.contains(&id) && id != after.leader && !is_added
    });
    let left = left.map(|&id| (Kind::IsrShrank, id, "left"));
    let joined = joined.map(|&id| (Kind::IsrExpanded, id, "joined"));
    let change =
        |(kind, id, verb)| Change::new(kind, format!("broker {id} {verb} the ISR")).on_node(id);
    left.chain(joined).map(change).collect()
}

fn moves_between_disks(before: &Assignment, after: &Assignment) -> impl Iterator<Item = Change> {
    after.replicas.iter().filter_map(|&id| {
        let (old, new) = (before.directory_id(id)?, after.directory_id(id)?);
        let is_real = !old.starts_with(RESERVED_DIRECTORY) && !new.starts_with(RESERVED_DIRECTORY);
        let what = || format!("replica on broker {id} moved to log directory {new}");
        (is_real && old != new).then(|| Change::new(Kind::ReplicaMoved, what()).on_node(id))
    })
}

/// What a record says where the state before it is not known.
fn from_record_alone(data: &Struct, is_recovering: bool) -> Vec<Change> {
    let mut changes = Vec::new();
    let [adding, removing] = ["addingReplicas", "removingReplicas"].map(|field| data.ints(field));
    let plan = describe_plan(&adding.unwrap_or_default(), &removing.unwrap_or_default());
    if !plan.is_empty() {
        let what = format!("reassignment started ({plan})");
        changes.push(Change::new(Kind::ReassignmentStarted, what));
    } else if let Some(replicas) = data.ints("replicas") {
        let what = format!("replicas now {}", list(&replicas));
        changes.push(Change::new(Kind::ReplicasSet, what));
    }
    changes.extend(match data.int("leader") {
        Some(NO_LEADER) => Some(Change::new(Kind::LeaderLost, "no leader")),
        Some(id @ 0..) if is_recovering => {
            let what = format!("unclean election of broker {id}");
            Some(Change::new(Kind::UncleanElection, what).on_node(id))
        }
        Some(id @ 0..) => {
            Some(Change::new(Kind::LeaderSet, format!("leader now {id}")).on_node(id))
        }
        _ => {
            let isr = data.ints("isr");
            isr.map(|isr| Change::new(Kind::IsrSet, format!("ISR now [{}]", list(&isr))))
        }
    });
    changes
}
