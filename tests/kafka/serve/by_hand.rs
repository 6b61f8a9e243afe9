//! The recipes on three brokers. That takes too long for CI.

use std::time::UNIX_EPOCH;

use super::restore::{Mirror, arrived, content, of_whole_topics};
use crate::oracle::{Broker, Cluster, Isolation, Message, Setup};
use crate::support::files::{Scratch, testdata};
use crate::support::run::run;

#[test]
#[ignore = "needs Java and Maven"]
fn the_recipes_work_with_replicas_and_after_a_real_unclean_election() {
    let disks = [(); 3].map(|()| Scratch::empty());
    let controller = Scratch::empty();
    let brokers = disks.each_ref().map(|disk| vec![disk.to_path_buf()]);
    let mut cluster = Cluster::start(Setup::cluster(&brokers, &[controller.to_path_buf()]));
    of_whole_topics(cluster.node(1));
    format_0_gets_the_time_of_the_restore(cluster.node(1));

    let unclean = [
        ("unclean.leader.election.enable", "true"),
        ("min.insync.replicas", "1"),
    ];
    cluster
        .node(1)
        .create_replicated_topic("orders", &[&[2, 3]], &unclean);
    let send = |cluster: &Cluster, value: &str| {
        let records =
            [0, 1, 2].map(|key| Message::new(key.to_string(), value).header("h", Some(b"v")));
        cluster.node(1).producer(&[]).send("orders", 0, &records);
    };
    send(&cluster, "on both");
    cluster.stop(3);
    send(&cluster, "lost");
    let lost = cluster.node(1).records("orders", 0).split_off(3);
    cluster.stop(2);
    let old_leader = Scratch::copy_of(&disks[1]);
    cluster.start_stopped_except(&[2]);
    let kafka = cluster.node(1);
    let has_new_leader = |topic: &serde_json::Value| {
        topic["topic"] == "orders" && topic["assignments"][0]["leader"] == 3
    };
    kafka.wait_until("broker 3 leads", || {
        kafka.topics().iter().any(has_new_leader)
    });
    send(&cluster, "after");
    cluster.start_stopped();
    cluster.await_full_isr();

    let diff = run("diff")
        .arg(&old_leader)
        .arg(&disks[2])
        .words("-t orders")
        .report(1);
    let partition = &diff["partitions"][0];
    assert_eq!(partition["verdict"], "diverged");
    let first = &partition["first_difference"];
    let kafka = cluster.node(1);
    let wanted = [kafka.records("orders", 0), lost].concat();
    let mirror = |offsets: &str| {
        let range = format!("--range orders-0={offsets}");
        let server = run("serve").arg(&old_leader).words(&range).serving();
        (
            Mirror::start("election", &["orders"], &server, kafka),
            server,
        )
    };
    let interrupted = mirror(&format!("{first}:5"));
    arrived(kafka, "orders", 0, wanted.len() - 1);
    kafka.wait_until("MirrorMaker has noted how far it is", || {
        let notes = kafka.consume(
            "mm2-offsets.election.internal",
            0,
            Isolation::ReadUncommitted,
        );
        let mut notes = notes.into_iter().filter_map(|note| note.value);
        notes.any(|note| note == br#"{"offset":4}"#)
    });
    drop(interrupted);
    // Under the same name it resumes, and so skips the offsets that are newly served.
    let _resumed = mirror("0:");
    let got = arrived(kafka, "orders", 0, wanted.len());
    assert_eq!(content(&got), content(&wanted));
}

fn format_0_gets_the_time_of_the_restore(kafka: &Broker) {
    let (topic, now) = ("amber-v0-gzip", UNIX_EPOCH.elapsed().unwrap().as_millis());
    kafka.create_topic(topic, 3, &[]);
    let server = run("serve").arg(testdata("legacy")).serving();
    let _mirror = Mirror::start("legacy", &[topic], &server, kafka);
    assert!(arrived(kafka, topic, 2, 1)[0].timestamp >= now as i64);
}
