//! A group of the new consumer protocol: the coordinator assigns, and each heartbeat moves its member
//! towards its target. A partition goes to a new owner only after the old one has let go of it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;

use super::assign::{Assignor, Partitions, Subscription};
pub use super::assign::{Subscribable, by_topic};
use super::member::{Client, Outcome};

/// Kafka's default for `group.consumer.session.timeout.ms`.
const SESSION_TIMEOUT: Duration = Duration::from_secs(45);

#[derive(Default)]
pub struct Group {
    /// Rises whenever the targets change.
    pub epoch: i32,
    pub assignor: Assignor,
    pub members: BTreeMap<String, Member>,
}

pub struct Member {
    pub client: Client,
    pub epoch: i32,
    pub subscription: Subscription,
    /// What it has been told that it owns.
    pub assigned: Partitions,
    pub target: Partitions,
    /// What it has been told to give up, and has yet to.
    revoking: Partitions,
    revoking_since: Instant,
    /// Its epoch if the answer that raised it was lost.
    previous_epoch: i32,
    rebalance_timeout: Duration,
    last_seen: Instant,
}

/// A field that is `None` has not changed since the member's last heartbeat.
pub struct Heartbeat<'a> {
    pub member_id: &'a str,
    /// 0 to join, and negative to leave.
    pub epoch: i32,
    pub client: Client,
    /// Sent on joining and after an error, when the member needs its assignment again.
    pub rebalance_timeout: Option<Duration>,
    pub topic_names: Option<BTreeSet<String>>,
    pub topic_regex: Option<&'a str>,
    pub assignor: Option<&'a str>,
    pub owned: Option<Partitions>,
}

pub struct MemberState {
    pub member_id: String,
    pub epoch: i32,
    /// `None` if the member knows it already.
    pub assignment: Option<Partitions>,
}

impl Group {
    /// In Kafka's words.
    pub fn state(&self) -> &'static str {
        let is_settled =
            |member: &Member| member.epoch == self.epoch && member.assigned == member.target;
        match self.members.values().all(is_settled) {
            _ if self.members.is_empty() => "Empty",
            true => "Stable",
            false => "Reconciling",
        }
    }

    pub(super) fn heartbeat(
        &mut self,
        heartbeat: Heartbeat<'_>,
        topics: &[Subscribable<'_>],
        now: Instant,
    ) -> Outcome<MemberState> {
        let Heartbeat {
            epoch,
            client,
            topic_names,
            topic_regex,
            ..
        } = heartbeat;
        let assignor = heartbeat.assignor.map(str::parse).transpose();
        let assignor = assignor.or(Err(ResponseError::UnsupportedAssignor))?;
        let member_id = match heartbeat.member_id {
            "" if epoch == 0 => client.new_member_id(),
            id => id.to_owned(),
        };
        if epoch < 0 {
            self.members
                .remove(&member_id)
                .ok_or(ResponseError::UnknownMemberId)?;
            self.retarget();
            return Ok(MemberState {
                member_id,
                epoch,
                assignment: None,
            });
        }
        let has_changed = if epoch == 0 {
            let mut member = Member::new(client, now);
            member
                .subscription
                .update(topic_names, topic_regex, topics)?;
            let instance_id = member.client.instance_id.as_deref();
            self.members
                .retain(|_, other| !other.client.is_instance(instance_id));
            self.members.insert(member_id.clone(), member);
            true
        } else {
            let member = self.member(&member_id)?;
            if epoch != member.epoch && epoch != member.previous_epoch {
                return Err(ResponseError::FencedMemberEpoch);
            }
            member
                .subscription
                .update(topic_names, topic_regex, topics)?
        };
        if has_changed || assignor.is_some_and(|assignor| assignor != self.assignor) {
            self.assignor = assignor.unwrap_or(self.assignor);
            self.retarget();
        }
        let was_reassigned = self.reconcile(&member_id, heartbeat.owned.as_ref(), now)?;
        let member = self.member(&member_id)?;
        member.last_seen = now;
        member.rebalance_timeout = heartbeat
            .rebalance_timeout
            .unwrap_or(member.rebalance_timeout);
        let is_news =
            was_reassigned || epoch != member.epoch || heartbeat.rebalance_timeout.is_some();
        Ok(MemberState {
            epoch: member.epoch,
            assignment: is_news.then(|| member.assigned.clone()),
            member_id,
        })
    }

    /// An older epoch will do: a heartbeat may raise it while a commit is on its way.
    pub(super) fn check_commit(&mut self, member_id: &str, epoch: i32) -> Outcome<()> {
        match (0..=self.member(member_id)?.epoch).contains(&epoch) {
            true => Ok(()),
            false => Err(ResponseError::StaleMemberEpoch),
        }
    }

    /// Removes the members that have been silent too long, or have held on to a partition too long.
    pub(super) fn expire(&mut self, now: Instant) {
        let before = self.members.len();
        self.members.retain(|_, member| {
            let is_late = !member.revoking.is_empty()
                && now >= member.revoking_since + member.rebalance_timeout;
            !is_late && now < member.last_seen + SESSION_TIMEOUT
        });
        if self.members.len() < before {
            self.retarget();
        }
    }

    fn member(&mut self, id: &str) -> Outcome<&mut Member> {
        self.members
            .get_mut(id)
            .ok_or(ResponseError::UnknownMemberId)
    }

    fn retarget(&mut self) {
        self.epoch = self.epoch.saturating_add(1);
        let subscriptions =
            Vec::from_iter(self.members.values().map(|member| &member.subscription));
        let targets = self.assignor.assign(&subscriptions);
        for (member, target) in self.members.values_mut().zip(targets) {
            member.target = target;
        }
    }

    /// Takes one step towards the member's target. Returns whether its assignment has changed.
    fn reconcile(&mut self, id: &str, owned: Option<&Partitions>, now: Instant) -> Outcome<bool> {
        let group_epoch = self.epoch;
        let member = self.member(id)?;
        if owned.is_some_and(|owned| owned.is_disjoint(&member.revoking)) {
            member.revoking.clear();
        }
        if !member.revoking.is_empty() {
            return Ok(false);
        }
        member.revoking = &member.assigned - &member.target;
        if !member.revoking.is_empty() {
            member.assigned = &member.assigned & &member.target;
            member.revoking_since = now;
            return Ok(true);
        }
        if member.epoch != group_epoch {
            (member.previous_epoch, member.epoch) = (member.epoch, group_epoch);
        }
        let mut free = &member.target - &member.assigned;
        free.retain(|partition| {
            let holds = |other: &Member| {
                other.assigned.contains(partition) || other.revoking.contains(partition)
            };
            !self.members.values().any(holds)
        });
        self.member(id)?.assigned.extend(&free);
        Ok(!free.is_empty())
    }
}

impl Member {
    fn new(client: Client, now: Instant) -> Self {
        Self {
            client,
            epoch: 0,
            subscription: Subscription::default(),
            assigned: Partitions::new(),
            target: Partitions::new(),
            revoking: Partitions::new(),
            revoking_since: now,
            previous_epoch: 0,
            rebalance_timeout: SESSION_TIMEOUT,
            last_seen: now,
        }
    }
}
