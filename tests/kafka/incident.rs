//! What the tests of recipes share: a cluster's life before an incident, and the checks after it.
//!
//! ```ignore
//! let mut cluster = Cluster::start(Setup::quorum(&disks));
//! incident::workload(&cluster);
//! let before = Contents::of(&cluster);
//! cluster.stop_all();
//! // Do the damage, and follow the recipe.
//! cluster.start_stopped();
//! incident::assert_recovered(&mut cluster, &before);
//! ```

use std::collections::BTreeMap;

use crate::oracle::{Cluster, Message, Record, Setup};
use crate::support::files::Scratch;

/// Three partitions of idempotent writes, in many segments. Node N + 1 leads partition N.
pub const ORDERS: &str = "orders";
/// Two partitions of committed and aborted transactions, in many segments.
pub const PAYMENTS: &str = "payments";
/// The group that has offsets in [`ORDERS`].
pub const GROUP: &str = "billing";
const TRANSACTIONAL_ID: &str = "cashier";

/// Creates [`ORDERS`] and [`PAYMENTS`] on nodes 1, 2 and 3, and fills them.
pub fn workload(cluster: &Cluster) {
    let kafka = cluster.any_broker();
    let settings = [
        (cluster.small_segment_setting(), "2048"),
        ("min.insync.replicas", "2"),
    ];
    let replicas: [&[i32]; 3] = [&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]];
    kafka.create_replicated_topic(ORDERS, &replicas, &settings);
    kafka.create_replicated_topic(PAYMENTS, &replicas[..2], &settings);
    write_more(cluster, "first");
}

/// Adds batches, transactions and committed offsets to the workload's topics. Each value starts
/// with `label`. No transaction is left open.
pub fn write_more(cluster: &Cluster, label: &str) {
    let kafka = cluster.any_broker();
    let batch = |round: usize| {
        let value = |n| format!("{label} {round}.{n} {}", "-".repeat(100));
        Vec::from_iter((0..3).map(|n| Message::new(format!("key-{round}-{n}"), value(n))))
    };
    let idempotent = kafka.producer(&[]);
    let transactional = kafka.producer(&[("transactional.id", TRANSACTIONAL_ID)]);
    for round in 0..12 {
        for partition in 0..3 {
            let offsets = idempotent.send(ORDERS, partition, &batch(round));
            if round == 8 {
                kafka.commit_offset(GROUP, ORDERS, partition, offsets[0]);
            }
        }
        transactional.begin();
        transactional.send(PAYMENTS, 1, &batch(round));
        let offsets = transactional.send(PAYMENTS, 0, &batch(round));
        transactional.send_offset("ledger", PAYMENTS, 0, offsets[0]);
        match round % 3 {
            1 => transactional.abort(),
            _ => transactional.commit(),
        }
    }
    kafka.await_markers();
    cluster.await_stable_offsets();
}

/// All that clients can read from a cluster.
#[derive(Clone, Debug)]
pub struct Contents {
    /// By topic and partition, each marked with whether a `read_committed` consumer gets it.
    /// A test removes those that no disk had.
    pub records: BTreeMap<(String, i32), Vec<Record>>,
    /// By group, topic and partition.
    pub committed_offsets: BTreeMap<(String, String, i64), i64>,
}

impl Contents {
    /// Reads every topic whose name does not start with `__`, and every group's offsets.
    pub fn of(cluster: &Cluster) -> Self {
        let kafka = cluster.any_broker();
        let records = kafka.partitions().into_iter().map(|it| {
            let records = kafka.records(&it.topic, it.partition);
            ((it.topic, it.partition), records)
        });
        let mut committed_offsets = BTreeMap::new();
        for group in kafka.groups() {
            for it in group["offsets"].as_array().unwrap() {
                let [group, topic] = [&group["group"], &it["topic"]].map(|v| v.as_str().unwrap());
                let key = (
                    group.into(),
                    topic.into(),
                    it["partition"].as_i64().unwrap(),
                );
                committed_offsets.insert(key, it["offset"].as_i64().unwrap());
            }
        }
        Self {
            records: records.collect(),
            committed_offsets,
        }
    }

    /// Fails at the first record that differs, so that the message is short.
    #[track_caller]
    pub fn assert_same(&self, expected: &Self, when: &str) {
        let names = |it: &Self| Vec::from_iter(it.records.keys().cloned());
        assert_eq!(names(self), names(expected), "partitions {when}");
        for (name, records) in &self.records {
            let expected = &expected.records[name];
            for index in 0..records.len().max(expected.len()) {
                assert_eq!(records.get(index), expected.get(index), "{name:?} {when}");
            }
        }
        assert_eq!(
            self.committed_offsets, expected.committed_offsets,
            "committed offsets {when}"
        );
    }
}

/// How every recipe must end. All nodes are running, and are again afterwards.
///
/// The ISRs fill, clients read what they read before under either isolation level, new idempotent
/// and transactional writes can be read, and all of that outlasts a restart of every node.
pub fn assert_recovered(cluster: &mut Cluster, before: &Contents) {
    cluster.await_full_isr();
    cluster.await_stable_offsets();
    Contents::of(cluster).assert_same(before, "after the recipe");

    let expected = write_to_every_partition(cluster, before);
    cluster.stop_all();
    cluster.start_stopped();
    cluster.await_full_isr();
    cluster.await_stable_offsets();
    Contents::of(cluster).assert_same(&expected, "after a restart");
}

/// Checks that each write adds its record and nothing else, and returns the new contents.
fn write_to_every_partition(cluster: &Cluster, before: &Contents) -> Contents {
    const WRITES: [(&str, bool); 4] = [
        ("new idempotent", true),
        ("new transaction of an old id", true),
        ("new aborted transaction", false),
        ("new transaction of a new id", true),
    ];
    let kafka = cluster.any_broker();
    let old_id = kafka.producer(&[("transactional.id", TRANSACTIONAL_ID)]);
    let new_id = format!("newcomer-{}", fastrand::u64(..));
    let new_id = kafka.producer(&[("transactional.id", &new_id)]);
    let producers = [&kafka.producer(&[]), &old_id, &old_id, &new_id];
    for (index, (producer, (value, commits))) in producers.iter().zip(WRITES).enumerate() {
        let is_transactional = index > 0;
        if is_transactional {
            producer.begin();
        }
        for (topic, partition) in before.records.keys() {
            // Three records, as in the workload's batches: a reused producer id then looks like a
            // retry, which the broker acknowledges and drops.
            let batch = [1, 2, 3].map(|n| Message::new(format!("{value} {n}"), value));
            producer.send(topic, *partition, &batch);
        }
        match (is_transactional, commits) {
            (true, true) => producer.commit(),
            (true, false) => producer.abort(),
            (false, _) => {}
        }
    }
    kafka.await_markers();
    cluster.await_stable_offsets();

    let after = Contents::of(cluster);
    let written = WRITES.map(|(value, committed)| [(value.as_bytes(), committed); 3]);
    let mut old_part = after.clone();
    for (name, records) in &mut old_part.records {
        let new = records.split_off(before.records[name].len().min(records.len()));
        let new = new
            .iter()
            .map(|it| (it.value.as_deref().unwrap(), it.committed));
        assert_eq!(Vec::from_iter(new), written.concat(), "new in {name:?}");
    }
    old_part.assert_same(before, "after new writes");
    after
}

/// Without this, a recipe's failure could be the fault of the checks.
#[test]
#[ignore = "needs Java and Maven"]
fn a_cluster_that_was_only_killed_passes_the_checks() {
    let disks = [(); 3].map(|()| Scratch::empty());
    let mut cluster = Cluster::start(Setup::quorum(&disks));
    workload(&cluster);
    let before = Contents::of(&cluster);
    let payments = &before.records[&(PAYMENTS.into(), 0)];
    assert_eq!(payments.iter().filter(|it| !it.committed).count(), 12);
    assert_eq!(before.committed_offsets.len(), 4);
    cluster.kill_all();
    cluster.start_stopped();
    assert_recovered(&mut cluster, &before);
    // Starting a cluster is slow, so the timeline's test goes on with this one.
    crate::timeline::tells_what_was_done(cluster, &disks[2]);
}
