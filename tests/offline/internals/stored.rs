//! The reports on `testdata/`, against what the brokers answered.

use std::fs;

use serde_json::{Value, json};

use super::column;
use crate::support::files::testdata;
use crate::support::run::run;

fn answers(name: &str) -> Value {
    serde_json::from_slice(&fs::read(testdata(&format!("answers/{name}.json"))).unwrap()).unwrap()
}

#[test]
fn the_stored_broker_reads_as_its_admin_client_answered() {
    let report = |command| run(command).arg(testdata("broker")).report(0);
    let (metadata, topics) = (report("metadata"), answers("broker/topics"));
    for (ours, theirs) in [("name", "topic"), ("id", "topic_id"), ("config", "configs")] {
        assert_eq!(column(&metadata["topics"], ours), column(&topics, theirs));
    }
    assert_eq!(
        metadata["cluster_id"],
        answers("broker/cluster")["cluster_id"]
    );
    assert_eq!(metadata["quotas"], answers("broker/cluster")["quotas"]);
    // The broker was asked before it stopped and gave up its leaderships.
    let partitions = &metadata["topics"][0]["partitions"];
    assert_eq!(
        column(partitions, "last_leader"),
        column(&topics[0]["assignments"], "leader")
    );
    assert_eq!(column(partitions, "leader"), json!([-1, -1]));

    let (groups, expected) = (
        report("groups")["groups"].clone(),
        answers("broker/members"),
    );
    assert_eq!(column(&groups, "group"), column(&expected, "group"));
    for (ours, theirs) in groups
        .as_array()
        .unwrap()
        .iter()
        .zip(expected.as_array().unwrap())
    {
        let mut members = ours["members"].clone();
        members
            .as_array_mut()
            .unwrap()
            .sort_by_key(|member| member["client_id"].to_string());
        for field in [
            "member_id",
            "instance_id",
            "client_id",
            "host",
            "assignment",
        ] {
            assert_eq!(column(&members, field), column(&theirs["members"], field));
        }
    }

    let open = report("txns")["open"].clone();
    assert_eq!(
        column(&open, "topic"),
        json!(["__consumer_offsets", "payments"])
    );
    assert_eq!(
        column(&open, "transactional_id"),
        json!(["refunds-1", "refunds-1"])
    );
    let partitions = answers("broker/partitions");
    let payments = partitions
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["topic"] == "payments")
        .unwrap();
    assert_eq!(
        open[1]["last_stable_offset"],
        payments["last_stable_offset"]
    );
}

#[test]
fn stored_offsets_of_every_age_are_those_that_the_brokers_gave() {
    for name in ["broker", "legacy"] {
        let (report, expected) = (
            run("groups").arg(testdata(name)).report(0),
            answers(&format!("{name}/groups")),
        );
        for field in ["group", "topic", "partition", "offset"] {
            assert_eq!(
                column(&report["offsets"], field),
                column(&expected, field),
                "{name}"
            );
        }
    }
}
