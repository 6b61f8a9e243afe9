//! Groups of Java consumers, by the classic protocol and by the new one.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::oracle::{Broker, Member};
use crate::support::answers::{answers, consumed};
use crate::support::serve::Server;

pub fn of_two_members(kafka: &Broker, server: &Server) {
    kafka.asking(&server.address, || {
        rebalance(kafka, server, "billing", "classic");
        rebalance(kafka, server, "shipping", "consumer");
    });
}

fn rebalance(kafka: &Broker, server: &Server, group: &str, protocol: &str) {
    let mut settings = vec![("group.protocol", protocol), ("enable.auto.commit", "true")];
    settings.extend((protocol == "classic").then_some(("heartbeat.interval.ms", "200")));
    let join = || kafka.join(group, &["orders"], &settings);
    let describe = || {
        kafka
            .groups()
            .into_iter()
            .find(|it| it["group"] == group)
            .unwrap()
    };
    let loads = || {
        let members = describe()["members"].as_array().unwrap().clone();
        let mut loads = Vec::from_iter(
            members
                .iter()
                .map(|it| it["assignment"].as_array().unwrap().len()),
        );
        loads.sort_unstable();
        loads
    };
    let positions = |member: &Member| {
        Vec::from_iter(member.polled().iter().map(|it| (it.partition, it.offset)))
    };

    // It starts at the offsets on the disk.
    let commits = answers("broker", "groups.json");
    let start = |partition: i32| {
        let is_it = |row: &&Value| {
            row["group"] == group && row["topic"] == "orders" && row["partition"] == partition
        };
        commits.iter().find(is_it).unwrap()["offset"]
            .as_i64()
            .unwrap()
    };
    let records = consumed("broker", "read_uncommitted").into_iter();
    let rest = records.filter(|it| it.topic == "orders" && it.offset >= start(it.partition));
    let rest = BTreeSet::from_iter(rest.map(|it| (it.partition, it.offset)));
    let first = join();
    kafka.wait_until("the first member has the rest", || {
        positions(&first).len() >= rest.len()
    });
    assert_eq!(BTreeSet::from_iter(positions(&first)), rest);

    // Partitions move to a second member, who starts at the first one's commits.
    let second = join();
    assert_eq!(loads(), [1, 2]);
    assert_eq!(
        describe()["type"].as_str().unwrap().to_lowercase(),
        protocol
    );
    let tool = |flags| {
        kafka.tool(&format!(
            "kafka-consumer-groups.sh --bootstrap-server {} --group {group} {flags}",
            server.address
        ))
    };
    assert!(tool("--describe --state").contains("Stable"));
    assert_eq!(positions(&first).len(), rest.len());
    first.leave();
    kafka.wait_until("the second member has all partitions", || loads() == [3]);
    assert_eq!(positions(&second), []);
    second.leave();
    assert_eq!(
        describe()["offsets"][0],
        json!({"topic": "orders", "partition": 0, "offset": 240})
    );

    // An operator can rewind it.
    tool("--reset-offsets --topic orders:0 --to-offset 7 --execute");
    assert_eq!(describe()["offsets"][0]["offset"], 7);
}
