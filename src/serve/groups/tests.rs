//! What real clients seldom do: fall silent, come late, or fill the coordinator.

use std::collections::BTreeSet;

use fastrand::Rng;
use kafka_protocol::ResponseError::*;
use uuid::Uuid;

use super::assign::Partitions;
use super::*;

const SECOND: Duration = Duration::from_secs(1);
const TOPICS: [consumer::Subscribable<'_>; 2] = [
    consumer::Subscribable {
        name: "orders",
        id: Uuid::from_u128(7),
        partition_count: 6,
    },
    consumer::Subscribable {
        name: "orders-old",
        id: Uuid::from_u128(8),
        partition_count: 6,
    },
];

fn client(instance_id: Option<&str>) -> Client {
    let (id, host) = Default::default();
    Client {
        id,
        host,
        instance_id: instance_id.map(str::to_owned),
    }
}

fn who(member_id: &str) -> Identity<'_> {
    Identity {
        member_id,
        instance_id: None,
    }
}

fn join(member_id: &str) -> classic::Join<'_> {
    classic::Join {
        member_id,
        client: client(None),
        protocol_type: "consumer",
        protocols: vec![("range".to_owned(), Bytes::new())],
        session_timeout: 10 * SECOND,
        rebalance_timeout: 60 * SECOND,
    }
}

/// A stable group in generation 1, and its one member.
fn classic_group_of(first: classic::Join<'_>, now: Instant) -> (classic::Group, String) {
    let mut group = classic::Group::new(String::new());
    let id = group.join(first, now).unwrap();
    let assignment = group.sync(who(&id), 1, &[(&id, b"all")], now);
    assert_eq!(assignment, Ok(Some(Bytes::from("all"))));
    (group, id)
}

#[test]
fn a_classic_rebalance_waits_for_a_silent_member_until_its_session_ends() {
    let now = Instant::now();
    let (mut group, silent) = classic_group_of(join(""), now);
    let new = group.join(join(""), now).unwrap();
    group.expire(now + 9 * SECOND);
    assert!(group.joined(&new, now).unwrap().is_none());
    group.expire(now + 10 * SECOND);
    let joined = group.joined(&new, now).unwrap().unwrap();
    assert_eq!(
        (joined.generation, joined.leader, joined.members.len()),
        (2, new, 1)
    );
    assert_eq!(
        group.check_commit(who(&silent), 1, now),
        Err(UnknownMemberId)
    );
}

#[test]
fn a_classic_member_that_only_beats_is_dropped_at_the_rebalance_timeout() {
    let now = Instant::now();
    let (mut group, stuck) = classic_group_of(join(""), now);
    group.join(join(""), now).unwrap();
    for second in 1..=60 {
        group.expire(now + second * SECOND);
        let expected = if second < 60 {
            RebalanceInProgress
        } else {
            UnknownMemberId
        };
        assert_eq!(
            group.heartbeat(who(&stuck), 1, now + second * SECOND),
            Err(expected)
        );
    }
}

#[test]
fn a_static_member_fences_its_predecessor_and_a_stranger_protocol_is_refused() {
    let now = Instant::now();
    let as_static = || classic::Join {
        client: client(Some("a")),
        ..join("")
    };
    let (mut group, old) = classic_group_of(as_static(), now);
    let new = group.join(as_static(), now).unwrap();
    assert_eq!(group.joined(&new, now).unwrap().unwrap().generation, 2);
    let old = Identity {
        member_id: &old,
        instance_id: Some("a"),
    };
    assert_eq!(group.heartbeat(old, 1, now), Err(FencedInstanceId));
    let protocols = vec![("sticky".to_owned(), Bytes::new())];
    assert_eq!(
        group.join(
            classic::Join {
                protocols,
                ..join("")
            },
            now
        ),
        Err(InconsistentGroupProtocol)
    );
}

fn beat(member_id: &str, epoch: i32, owned: Option<Partitions>) -> consumer::Heartbeat<'_> {
    consumer::Heartbeat {
        member_id,
        epoch,
        client: client(None),
        rebalance_timeout: (epoch == 0).then_some(20 * SECOND),
        topic_names: (epoch == 0).then(|| BTreeSet::from(["orders".to_owned()])),
        topic_regex: None,
        assignor: None,
        owned,
    }
}

#[test]
fn no_partition_ever_has_two_owners_and_each_gets_one() {
    for seed in 0..100 {
        let (mut rng, mut group, now) = (
            Rng::with_seed(seed),
            consumer::Group::default(),
            Instant::now(),
        );
        // Each member's epoch, and the partitions that it is reading.
        let mut members: BTreeMap<String, (i32, Partitions)> = BTreeMap::new();
        for step in 0..200 {
            let is_calm = step >= 150;
            let id = if is_calm { step % 4 } else { rng.u32(..4) }.to_string();
            let (epoch, owned) = members.remove(&id).unwrap_or_default();
            if !is_calm && epoch > 0 && rng.u8(..8) == 0 {
                group.heartbeat(beat(&id, -1, None), &TOPICS, now).unwrap();
                continue;
            }
            let state = group
                .heartbeat(beat(&id, epoch, Some(owned.clone())), &TOPICS, now)
                .unwrap();
            let assigned = state.assignment.unwrap_or(owned);
            assert!(
                members
                    .values()
                    .all(|(_, other)| other.is_disjoint(&assigned)),
                "seed {seed}"
            );
            members.insert(id, (state.epoch, assigned));
        }
        let mut loads = Vec::from_iter(members.values().map(|(_, owned)| owned.len()));
        loads.sort_unstable();
        assert_eq!(
            (loads, group.state()),
            (vec![1, 1, 2, 2], "Stable"),
            "seed {seed}"
        );
    }
}

#[test]
fn a_member_that_keeps_a_partition_holds_it_until_its_rebalance_timeout() {
    let (mut group, now) = (consumer::Group::default(), Instant::now());
    let mut send = |heartbeat, second: u32| {
        group.expire(now + second * SECOND);
        let state = group.heartbeat(heartbeat, &TOPICS, now + second * SECOND);
        state.map(|state| state.assignment.map(|partitions| partitions.len()))
    };
    assert_eq!(send(beat("a", 0, None), 0), Ok(Some(6)));
    assert_eq!(send(beat("b", 0, None), 0), Ok(Some(0)));
    assert_eq!(send(beat("a", 1, None), 0), Ok(Some(3)));
    assert_eq!(send(beat("a", 5, None), 1), Err(FencedMemberEpoch));
    assert_eq!(send(beat("b", 2, None), 19), Ok(None));
    assert_eq!(send(beat("b", 2, None), 20), Ok(Some(6)));
    assert_eq!(send(beat("a", 1, None), 20), Err(UnknownMemberId));
}

#[test]
fn a_pattern_matches_whole_names_and_range_keeps_partitions_together() {
    let (mut group, now) = (consumer::Group::default(), Instant::now());
    let mut join = |id, pattern| {
        let heartbeat = consumer::Heartbeat {
            topic_names: None,
            topic_regex: Some(pattern),
            assignor: Some("range"),
            ..beat(id, 0, None)
        };
        group
            .heartbeat(heartbeat, &TOPICS, now)
            .map(|state| state.assignment.unwrap().len())
    };
    assert_eq!(join("a", "("), Err(InvalidRegularExpression));
    assert_eq!(join("a", "ord.rs"), Ok(6));
    assert_eq!(join("a", "ord.*"), Ok(12));
    assert_eq!(join("b", "ord.*"), Ok(0));
    let target = consumer::by_topic(&group.members["b"].target);
    assert_eq!(Vec::from_iter(target.into_values()), [[3, 4, 5], [3, 4, 5]]);
}

#[test]
fn groups_and_members_are_limited() {
    let coordinator = Coordinator::new(Duration::ZERO);
    let commit = Commit {
        offset: 1,
        metadata: String::new(),
    };
    let commits = Commits::from([(("orders".to_owned(), 0), commit)]);
    for group in 0..=MOST_GROUPS {
        let outcome = coordinator.commit(&group.to_string(), who(""), -1, commits.clone());
        assert_eq!(
            outcome.err(),
            (group == MOST_GROUPS).then_some(GroupMaxSizeReached)
        );
    }
    for member in 0..=MOST_MEMBERS {
        let outcome =
            coordinator.consumer_heartbeat(&(member % 100).to_string(), beat("", 0, None), &[]);
        assert_eq!(
            outcome.err(),
            (member == MOST_MEMBERS).then_some(GroupMaxSizeReached)
        );
    }
}
