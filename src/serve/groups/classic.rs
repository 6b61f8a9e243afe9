//! A group of the classic protocol: all members join again, and their leader assigns the partitions.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_protocol::ResponseError;

use super::member::{Client, Identity, MOST_MEMBER_BYTES, Outcome};

/// Kafka's default for `group.max.session.timeout.ms`.
const LONGEST_SESSION: Duration = Duration::from_secs(30 * 60);
/// Real clients offer two or three.
const MOST_PROTOCOLS: usize = 16;

pub struct Group {
    pub protocol_type: String,
    /// The assignor that the members agreed on.
    pub protocol: String,
    pub members: BTreeMap<String, Member>,
    generation: i32,
    leader: String,
    phase: Phase,
}

/// A phase that waits for members ends without them at its deadline.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Joining(Instant),
    /// The leader has yet to give the assignments.
    Syncing(Instant),
    Stable,
}

pub struct Member {
    pub client: Client,
    pub assignment: Bytes,
    protocols: Vec<(String, Bytes)>,
    session_timeout: Duration,
    rebalance_timeout: Duration,
    last_seen: Instant,
    /// Whether it has joined in the rebalance that is under way.
    has_joined: bool,
    /// The answer to its JoinGroup, until that is sent.
    joined: Option<Joined>,
}

pub struct Join<'a> {
    /// Empty for a new member.
    pub member_id: &'a str,
    pub client: Client,
    pub protocol_type: &'a str,
    /// Each assignor's name and the subscription in its form, the favourite first.
    pub protocols: Vec<(String, Bytes)>,
    pub session_timeout: Duration,
    pub rebalance_timeout: Duration,
}

pub struct Joined {
    pub member_id: String,
    pub generation: i32,
    pub protocol: String,
    pub leader: String,
    /// For the leader alone: each member's id, instance id and subscription.
    pub members: Vec<(String, Option<String>, Bytes)>,
}

impl Member {
    pub fn metadata(&self, protocol: &str) -> Option<Bytes> {
        let (_, metadata) = self.protocols.iter().find(|(name, _)| name == protocol)?;
        Some(metadata.clone())
    }
}

impl Group {
    pub fn new(protocol_type: String) -> Self {
        Self {
            protocol_type,
            protocol: String::new(),
            members: BTreeMap::new(),
            generation: 0,
            leader: String::new(),
            phase: Phase::Stable,
        }
    }

    /// In Kafka's words.
    pub fn state(&self) -> &'static str {
        match self.phase {
            _ if self.members.is_empty() => "Empty",
            Phase::Joining(_) => "PreparingRebalance",
            Phase::Syncing(_) => "CompletingRebalance",
            Phase::Stable => "Stable",
        }
    }

    /// Starts a rebalance, and returns the member's id, with which to ask [`Self::joined`].
    pub(super) fn join(&mut self, join: Join<'_>, now: Instant) -> Outcome<String> {
        let instance_id = join.client.instance_id.as_deref();
        let size: usize = join
            .protocols
            .iter()
            .map(|(name, metadata)| name.len() + metadata.len())
            .sum();
        if size > MOST_MEMBER_BYTES || join.protocols.len() > MOST_PROTOCOLS {
            return Err(ResponseError::InvalidRequest);
        }
        if join.session_timeout.is_zero() || join.session_timeout > LONGEST_SESSION {
            return Err(ResponseError::InvalidSessionTimeout);
        }
        if !join.member_id.is_empty() {
            self.member(
                Identity {
                    member_id: join.member_id,
                    instance_id,
                },
                now,
            )?;
        }
        let is_other = |id: &str, member: &Member| {
            id != join.member_id && !member.client.is_instance(instance_id)
        };
        let others = || {
            self.members
                .iter()
                .filter(|(id, member)| is_other(id, member))
        };
        let is_shared = |name: &str| others().all(|(_, member)| member.metadata(name).is_some());
        if (others().next().is_some() && join.protocol_type != self.protocol_type)
            || !join.protocols.iter().any(|(name, _)| is_shared(name))
        {
            return Err(ResponseError::InconsistentGroupProtocol);
        }
        self.members.retain(|id, member| is_other(id, member));
        self.protocol_type = join.protocol_type.to_owned();
        let id = match join.member_id {
            "" => join.client.new_member_id(),
            known => known.to_owned(),
        };
        let member = Member {
            client: join.client,
            assignment: Bytes::new(),
            protocols: join.protocols,
            session_timeout: join.session_timeout,
            rebalance_timeout: join.rebalance_timeout,
            last_seen: now,
            has_joined: true,
            joined: None,
        };
        self.members.insert(id.clone(), member);
        self.rebalance(now);
        Ok(id)
    }

    /// `None` while other members have yet to join.
    pub(super) fn joined(&mut self, member_id: &str, now: Instant) -> Outcome<Option<Joined>> {
        Ok(self
            .member(
                Identity {
                    member_id,
                    instance_id: None,
                },
                now,
            )?
            .joined
            .take())
    }

    /// The member's assignment, or `None` while the leader has yet to give it.
    pub(super) fn sync(
        &mut self,
        who: Identity<'_>,
        generation: i32,
        assignments: &[(&str, &[u8])],
        now: Instant,
    ) -> Outcome<Option<Bytes>> {
        self.heartbeat(who, generation, now)?;
        if self.phase != Phase::Stable && who.member_id == self.leader {
            if assignments
                .iter()
                .any(|(_, assignment)| assignment.len() > MOST_MEMBER_BYTES)
            {
                return Err(ResponseError::InvalidRequest);
            }
            for &(id, assignment) in assignments {
                if let Some(member) = self.members.get_mut(id) {
                    member.assignment = Bytes::copy_from_slice(assignment);
                }
            }
            self.phase = Phase::Stable;
        }
        let assignment = self.member(who, now)?.assignment.clone();
        Ok((self.phase == Phase::Stable).then_some(assignment))
    }

    pub(super) fn heartbeat(
        &mut self,
        who: Identity<'_>,
        generation: i32,
        now: Instant,
    ) -> Outcome<()> {
        self.check_generation(who, generation, now)?;
        match self.phase {
            Phase::Joining(_) => Err(ResponseError::RebalanceInProgress),
            Phase::Syncing(_) | Phase::Stable => Ok(()),
        }
    }

    /// A member may commit before it joins again, so that the next owner starts where it stopped.
    pub(super) fn check_commit(
        &mut self,
        who: Identity<'_>,
        generation: i32,
        now: Instant,
    ) -> Outcome<()> {
        self.check_generation(who, generation, now)?;
        match self.phase {
            Phase::Syncing(_) => Err(ResponseError::RebalanceInProgress),
            Phase::Joining(_) | Phase::Stable => Ok(()),
        }
    }

    pub(super) fn leave(&mut self, who: Identity<'_>, now: Instant) -> Outcome<()> {
        // An operator removes a static member by its instance id alone.
        let is_it = |id: &String, member: &mut Member| match who.member_id {
            "" => member.client.is_instance(who.instance_id),
            member_id => id == member_id,
        };
        let left = self.members.extract_if(.., is_it).next();
        left.ok_or(ResponseError::UnknownMemberId)?;
        self.rebalance(now);
        Ok(())
    }

    /// Removes the members that have been silent too long, or have held up a rebalance too long.
    pub(super) fn expire(&mut self, now: Instant) {
        let (before, phase, leader) = (self.members.len(), self.phase, &self.leader);
        self.members.retain(|id, member| {
            let is_late = match phase {
                Phase::Joining(deadline) => now >= deadline && !member.has_joined,
                Phase::Syncing(deadline) => now >= deadline && id == leader,
                Phase::Stable => false,
            };
            !is_late && (member.has_joined || now < member.last_seen + member.session_timeout)
        });
        if self.members.len() < before {
            self.rebalance(now);
        }
    }

    fn check_generation(
        &mut self,
        who: Identity<'_>,
        generation: i32,
        now: Instant,
    ) -> Outcome<()> {
        self.member(who, now)?;
        match generation == self.generation {
            true => Ok(()),
            false => Err(ResponseError::IllegalGeneration),
        }
    }

    /// Finds a member, and notes that it is alive.
    fn member(&mut self, who: Identity<'_>, now: Instant) -> Outcome<&mut Member> {
        let has_successor = |members: &BTreeMap<String, Member>| {
            members
                .values()
                .any(|member| member.client.is_instance(who.instance_id))
        };
        if !self.members.contains_key(who.member_id) && has_successor(&self.members) {
            return Err(ResponseError::FencedInstanceId);
        }
        let member = self
            .members
            .get_mut(who.member_id)
            .ok_or(ResponseError::UnknownMemberId)?;
        member.last_seen = now;
        Ok(member)
    }

    /// Waits for all members to join, or starts the next generation if they have.
    fn rebalance(&mut self, now: Instant) {
        let timeouts = self.members.values().map(|member| member.rebalance_timeout);
        let deadline = now + timeouts.max().unwrap_or_default();
        if self.members.values().any(|member| !member.has_joined) {
            if !matches!(self.phase, Phase::Joining(_)) {
                self.phase = Phase::Joining(deadline);
            }
            return;
        }
        (self.phase, self.generation) = (Phase::Syncing(deadline), self.generation.wrapping_add(1));
        if !self.members.contains_key(&self.leader) {
            self.leader = self.members.keys().next().cloned().unwrap_or_default();
        }
        let favourites = self
            .members
            .get(&self.leader)
            .into_iter()
            .flat_map(|leader| &leader.protocols);
        let mut shared = favourites
            .filter(|(name, _)| self.members.values().all(|it| it.metadata(name).is_some()));
        self.protocol = shared
            .next()
            .map(|(name, _)| name.clone())
            .unwrap_or_default();
        let mut subscriptions = Vec::from_iter(self.members.iter().map(|(id, member)| {
            let metadata = member.metadata(&self.protocol).unwrap_or_default();
            (id.clone(), member.client.instance_id.clone(), metadata)
        }));
        for (id, member) in &mut self.members {
            (member.has_joined, member.last_seen) = (false, now);
            member.joined = Some(Joined {
                member_id: id.clone(),
                generation: self.generation,
                protocol: self.protocol.clone(),
                leader: self.leader.clone(),
                members: match *id == self.leader {
                    true => std::mem::take(&mut subscriptions),
                    false => Vec::new(),
                },
            });
        }
    }
}
