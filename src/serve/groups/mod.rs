//! The group coordinator. Members and their commits live in memory, and are gone when it stops.
//!
//! It has no timer. Each request first expires the members whose time is up.

mod assign;
pub mod classic;
pub mod consumer;
mod member;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_protocol::ResponseError;
use parking_lot::{Condvar, Mutex, MutexGuard};

use member::Outcome;
pub use member::{Client, Identity};

const MOST_GROUPS: usize = 1000;
/// In all groups together.
const MOST_MEMBERS: usize = 1000;
/// How often a waiting request looks for members whose time is up.
const TICK: Duration = Duration::from_millis(200);

pub fn describe_limits() -> String {
    format!(
        "refused a consumer: at most {MOST_GROUPS} groups can be in use, with {MOST_MEMBERS} members in all"
    )
}

#[derive(Clone)]
pub struct Commit {
    pub offset: i64,
    pub metadata: String,
}

/// By topic and partition.
pub type Commits = BTreeMap<(String, i32), Commit>;

pub enum Membership {
    Classic(classic::Group),
    Consumer(consumer::Group),
}

#[derive(Default)]
struct Group {
    /// `None` until a member joins.
    membership: Option<Membership>,
    commits: Commits,
}

type Groups = HashMap<String, Group>;

pub struct Coordinator {
    groups: Mutex<Groups>,
    /// Wakes the members of classic groups who wait for the others.
    changed: Condvar,
    longest_wait: Duration,
}

impl Coordinator {
    pub fn new(longest_wait: Duration) -> Self {
        let (groups, changed) = Default::default();
        Self {
            groups,
            changed,
            longest_wait,
        }
    }

    /// Returns once every member has joined, or the others' time is up.
    pub fn join(&self, name: &str, join: classic::Join<'_>) -> Outcome<classic::Joined> {
        let mut groups = self.groups.lock();
        let group = admit(&mut groups, name, join.member_id.is_empty())?;
        if group.size() == 0 && !matches!(group.membership, Some(Membership::Classic(_))) {
            group.membership = Some(Membership::Classic(classic::Group::new(String::new())));
        }
        let Some(Membership::Classic(classic)) = &mut group.membership else {
            return Err(ResponseError::InconsistentGroupProtocol);
        };
        let member_id = classic.join(join, Instant::now())?;
        self.wait(groups, name, |group, now| group.joined(&member_id, now))
    }

    /// Returns the member's assignment, once the leader has given it.
    pub fn sync(
        &self,
        name: &str,
        who: Identity<'_>,
        generation: i32,
        assignments: &[(&str, &[u8])],
    ) -> Outcome<Bytes> {
        self.wait(self.groups.lock(), name, |group, now| {
            group.sync(who, generation, assignments, now)
        })
    }

    pub fn heartbeat(&self, name: &str, who: Identity<'_>, generation: i32) -> Outcome<()> {
        classic_group(&mut self.groups.lock(), name)?.heartbeat(who, generation, Instant::now())
    }

    pub fn leave(&self, name: &str, who: Identity<'_>) -> Outcome<()> {
        classic_group(&mut self.groups.lock(), name)?.leave(who, Instant::now())?;
        self.changed.notify_all();
        Ok(())
    }

    /// Asks `poll` until it has an answer.
    fn wait<T>(
        &self,
        mut groups: MutexGuard<'_, Groups>,
        name: &str,
        poll: impl Fn(&mut classic::Group, Instant) -> Outcome<Option<T>>,
    ) -> Outcome<T> {
        let deadline = Instant::now() + self.longest_wait;
        // They wake once this request has done its part and let go of the lock.
        self.changed.notify_all();
        loop {
            let now = Instant::now();
            match poll(classic_group(&mut groups, name)?, now)? {
                Some(answer) => return Ok(answer),
                None if now >= deadline => return Err(ResponseError::RebalanceInProgress),
                None => _ = self.changed.wait_for(&mut groups, TICK),
            }
        }
    }

    pub fn consumer_heartbeat(
        &self,
        name: &str,
        heartbeat: consumer::Heartbeat<'_>,
        topics: &[consumer::Subscribable<'_>],
    ) -> Outcome<consumer::MemberState> {
        let mut groups = self.groups.lock();
        let group = admit(&mut groups, name, heartbeat.epoch == 0)?;
        if group.size() == 0 && !matches!(group.membership, Some(Membership::Consumer(_))) {
            group.membership = Some(Membership::Consumer(consumer::Group::default()));
        }
        match &mut group.membership {
            Some(Membership::Consumer(group)) => group.heartbeat(heartbeat, topics, Instant::now()),
            _ => Err(ResponseError::GroupIdNotFound),
        }
    }

    /// `epoch` is a classic member's generation, and is negative for a client that is no member.
    pub fn commit(
        &self,
        name: &str,
        who: Identity<'_>,
        epoch: i32,
        commits: Commits,
    ) -> Outcome<()> {
        let mut groups = self.groups.lock();
        let group = admit(&mut groups, name, false)?;
        let is_outsider = epoch < 0 && group.size() == 0;
        match &mut group.membership {
            _ if is_outsider => {}
            Some(Membership::Classic(group)) => group.check_commit(who, epoch, Instant::now())?,
            Some(Membership::Consumer(group)) => group.check_commit(who.member_id, epoch)?,
            None => return Err(ResponseError::UnknownMemberId),
        }
        group.commits.extend(commits);
        Ok(())
    }

    /// What the group has committed since the server started.
    pub fn commits(&self, name: &str) -> Commits {
        let groups = self.groups.lock();
        groups
            .get(name)
            .map(|group| group.commits.clone())
            .unwrap_or_default()
    }

    pub fn names(&self) -> Vec<String> {
        self.groups.lock().keys().cloned().collect()
    }

    /// `None` if the group is not in memory. `look` gets `None` if no member has joined it.
    pub fn inspect<T>(&self, name: &str, look: impl FnOnce(Option<&Membership>) -> T) -> Option<T> {
        let mut groups = self.groups.lock();
        let group = groups.get_mut(name)?;
        group.expire();
        Some(look(group.membership.as_ref()))
    }

    #[cfg(any(fuzzing, test))]
    pub fn forget_all(&self) {
        self.groups.lock().clear();
    }
}

/// Finds or makes the group, if the limits leave room for it and for a new member.
fn admit<'a>(groups: &'a mut Groups, name: &str, adds_member: bool) -> Outcome<&'a mut Group> {
    if name.is_empty() {
        return Err(ResponseError::InvalidGroupId);
    }
    let is_full = |groups: &Groups| {
        (groups.len() >= MOST_GROUPS && !groups.contains_key(name))
            || (adds_member && groups.values().map(Group::size).sum::<usize>() >= MOST_MEMBERS)
    };
    if is_full(groups) {
        groups.values_mut().for_each(Group::expire);
        groups.retain(|_, group| group.size() > 0 || !group.commits.is_empty());
        if is_full(groups) {
            return Err(ResponseError::GroupMaxSizeReached);
        }
    }
    let group = groups.entry(name.to_owned()).or_default();
    group.expire();
    Ok(group)
}

fn classic_group<'a>(groups: &'a mut Groups, name: &str) -> Outcome<&'a mut classic::Group> {
    match groups
        .get_mut(name)
        .and_then(|group| group.membership.as_mut())
    {
        Some(Membership::Classic(group)) => {
            group.expire(Instant::now());
            Ok(group)
        }
        _ => Err(ResponseError::UnknownMemberId),
    }
}

impl Group {
    fn size(&self) -> usize {
        match &self.membership {
            Some(Membership::Classic(group)) => group.members.len(),
            Some(Membership::Consumer(group)) => group.members.len(),
            None => 0,
        }
    }

    fn expire(&mut self) {
        match &mut self.membership {
            Some(Membership::Classic(group)) => group.expire(Instant::now()),
            Some(Membership::Consumer(group)) => group.expire(Instant::now()),
            None => {}
        }
    }
}
