//! The controllers' quorum, as far as one node's disk shows it.

use serde_json::{Deserializer, Map, Value};

use super::text;
use crate::cluster::Cluster;
use crate::log::checkpoint::Malformed;
use crate::log::{ALL_OFFSETS, Event, Log};
use crate::payload::internal;
use crate::segment::Record;

/// A node's place in the quorum, which decides whether it can fetch metadata that it has lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    OnlyVoter,
    Voter,
    /// A broker that is no controller.
    Observer,
    Unknown,
}

/// The voters' node ids, with their directory ids if the quorum is dynamic. Empty if unknown.
#[derive(Clone, Default)]
pub(super) struct Quorum(Vec<(i32, Option<u128>)>);

impl Quorum {
    /// By `controller.quorum.voters`.
    pub fn given(cluster: &Cluster) -> Self {
        let voters = cluster
            .given("controller.quorum.voters")
            .unwrap_or_default()
            .split(',');
        Self::of_ids(voters.filter_map(|voter| voter.split_once('@')?.0.trim().parse().ok()))
    }

    fn of_ids(ids: impl Iterator<Item = i32>) -> Self {
        Self(ids.map(|id| (id, None)).collect())
    }

    /// The voters that a control record names, if it is one of these kinds.
    pub fn of_record(record: &Record<'_>, kinds: &[&str]) -> Option<Self> {
        let (id, _) = internal::control_type(record.key?).ok()?;
        let message = internal::control(id, record.value?)
            .ok()
            .filter(|it| kinds.contains(&it.kind))?;
        let voters = message.data.structs("voters").filter_map(|voter| {
            let directory_id = voter
                .uuid("voterDirectoryId")
                .and_then(|id| text::uuid(&id));
            Some((voter.int("voterId")?, directory_id.filter(|&id| id != 0)))
        });
        Some(Self(voters.collect()))
    }

    /// `FileQuorumStateStore`: the first JSON value of the first line. Only a static quorum's lists
    /// the voters.
    pub fn of_state(bytes: &[u8]) -> Result<Self, Malformed> {
        let (_, line) = text::lines(bytes)?.next().unwrap_or_default();
        let first = Deserializer::from_str(line)
            .into_iter::<Map<String, Value>>()
            .next();
        let state = first.ok_or(Malformed("it is empty".to_owned()))?;
        let state = state.map_err(|why| Malformed(why.to_string()))?;
        let field = |name: &str, is_right: fn(&Value) -> bool| {
            let value = state.get(name).filter(|value| is_right(value));
            value.ok_or_else(|| {
                Malformed(format!(
                    "{name} is missing, or has a value that Kafka refuses"
                ))
            })
        };
        for name in ["leaderId", "leaderEpoch", "votedId"] {
            field(name, Value::is_i64)?;
        }
        if *field("data_version", |it| *it == 0 || *it == 1)? == 1 {
            field("votedDirectoryId", |it| {
                it.as_str().and_then(text::uuid).is_some()
            })?;
            return Ok(Self::default());
        }
        field("clusterId", Value::is_string)?;
        field("appliedOffset", Value::is_i64)?;
        let are_voters = |it: &Value| {
            it.as_array()
                .is_some_and(|list| list.iter().all(|voter| voter["voterId"].is_i64()))
        };
        let voters = field("currentVoters", are_voters)?
            .as_array()
            .into_iter()
            .flatten();
        Ok(Self::of_ids(voters.filter_map(|voter| {
            voter["voterId"].as_i64()?.try_into().ok()
        })))
    }

    /// Reads past damage. Each new leader lists the voters, in a static quorum too.
    pub fn last_named_in(log: &Log) -> Self {
        let mut last = None;
        log.scan(ALL_OFFSETS).for_each(|event| {
            if let Event::Batch(batch) = event
                && batch.header.is_control()
            {
                let records = batch.records.iter();
                let mut named = records
                    .filter_map(|it| Self::of_record(&it, &["KRAFT_VOTERS", "LEADER_CHANGE"]));
                last = named.next_back().or(last.take());
            }
        });
        last.unwrap_or_default()
    }

    /// True too if the voters are unknown.
    pub fn may_vote(&self, node_id: i32) -> bool {
        self.standing(Some(node_id)) != Standing::Observer
    }

    pub fn or_else(self, other: impl FnOnce() -> Self) -> Self {
        if self.0.is_empty() { other() } else { self }
    }

    fn only_voter(&self) -> Option<i32> {
        match self.0[..] {
            [(id, _)] => Some(id),
            _ => None,
        }
    }

    pub fn directory_id(&self, node_id: i32) -> Option<u128> {
        self.0.iter().find(|&&(id, _)| id == node_id)?.1
    }

    pub fn standing(&self, node_id: Option<i32>) -> Standing {
        match node_id.filter(|_| !self.0.is_empty()) {
            None => Standing::Unknown,
            Some(_) if self.only_voter() == node_id => Standing::OnlyVoter,
            Some(id) if self.0.iter().any(|&(voter, _)| voter == id) => Standing::Voter,
            Some(_) => Standing::Observer,
        }
    }
}
