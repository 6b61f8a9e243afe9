//! `metadata --timeline` tells of what was done to a real cluster, and flags nothing else.

use std::path::Path;

use serde_json::{Value, json};

use crate::incident::ORDERS;
use crate::oracle::Cluster;
use crate::support::run::run;

/// `cluster` has nodes 1, 2 and 3 running, and `disk` is that of node 3.
pub fn tells_what_was_done(mut cluster: Cluster, disk: &Path) {
    let kafka = cluster.node(3);
    let unclean = [("unclean.leader.election.enable", "true")];
    kafka.create_replicated_topic("shaky", &[&[1, 2]], &unclean);
    kafka.create_replicated_topic("moving", &[&[1]], &[]);
    // Broker 3 joins the ISR and takes the lead in one record, which is no unclean election.
    kafka.reassign("moving", 0, &[3]);
    kafka.set_topic_config("moving", &[("retention.ms", "5000")]);
    kafka.allow("User:mover", "write", "topic", "moving");
    kafka.delete_topic("moving");
    cluster.stop(2);
    cluster.stop(1);
    cluster.start_stopped_except(&[1]);
    let kafka = cluster.node(3);
    kafka.wait_until("broker 2 leads shaky", || {
        let mut topics = kafka.topics().into_iter();
        topics.any(|it| it["topic"] == "shaky" && it["assignments"][0]["leader"] == 2)
    });
    cluster.kill_all();

    let events = |topic: &str| {
        let timeline = run("metadata").arg(disk).args(["--timeline", "-t", topic]);
        timeline.report(0)["events"].as_array().unwrap().clone()
    };
    let story = |topic: &str| {
        let is_own = |event: &&Value| event["topics"] != json!([]) || event["kind"] == "acl_added";
        let message = |event: &Value| event["message"].as_str().unwrap().to_owned();
        Vec::from_iter(events(topic).iter().filter(is_own).map(message))
    };
    assert_eq!(
        story("moving"),
        [
            "topic created (1 partition, 1 replica): moving",
            "reassignment started (adding 3, removing 1): moving-0",
            "reassignment finished (adding 3, removing 1): moving-0",
            "leader 1 -> 3: moving-0",
            "retention.ms (default) -> 5000: moving",
            "ACL added for User:mover: ALLOW WRITE on TOPIC moving",
            "topic deleted: moving",
        ]
    );
    let shaky = story("shaky");
    assert_eq!(shaky[1], "broker 2 left the ISR: shaky-0");
    assert_eq!(
        shaky.last().unwrap(),
        "unclean election of broker 2, which was out of sync (broker 1 led last): shaky-0"
    );
    // Broker 2 was killed once and stopped twice.
    let is_restart = |event: &&Value| event["message"] == "broker 2 restarted";
    assert_eq!(events(ORDERS).iter().filter(is_restart).count(), 3);
}
