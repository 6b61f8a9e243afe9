//! Kafka's Java clients and tools ask the broker and `serve` the same questions.

use std::collections::BTreeSet;
use std::fmt::Debug;

use serde_json::Value;

use crate::oracle::{Broker, Isolation, Offsets};
use crate::support::answers::{answers, consumed, consumed_record, first_records_by_time};
use crate::support::files::{Scratch, files_ending, testdata};
use crate::support::records::assert_records;
use crate::support::run::{run, same_lines};
use crate::support::serve::Server;
use crate::support::writer::Log;

/// Asserts that both give the same items, and some.
#[track_caller]
fn compare<T: Debug + PartialEq>(kafka: &Broker, server: &Server, ask: impl Fn() -> Vec<T>) {
    let (theirs, ours) = (ask(), kafka.asking(&server.address, &ask));
    for (ours, theirs) in ours.iter().zip(&theirs) {
        assert_eq!(ours, theirs);
    }
    assert!(ours.len() == theirs.len() && !ours.is_empty());
}

pub fn by_the_java_clients(kafka: &Broker, server: &Server) {
    let as_written = answers("broker", "topics.json");
    assert_eq!(kafka.asking(&server.address, || kafka.topics()), as_written);
    compare(kafka, server, || kafka.partitions());
    let partitions = kafka.partitions();
    let each = || {
        partitions.iter().map(
            |Offsets {
                 topic, partition, ..
             }| (&**topic, *partition),
        )
    };
    compare(kafka, server, || {
        each()
            .flat_map(|(topic, index)| kafka.records(topic, index))
            .collect()
    });
    compare(kafka, server, || {
        each()
            .flat_map(|(topic, index)| kafka.open_transactions(topic, index))
            .collect()
    });
    compare(kafka, server, || {
        // Without those at which a broker names a marker or misses a match.
        let (mut times, plain) = (
            answers("broker", "times.jsonl"),
            first_records_by_time("broker"),
        );
        times.retain(|row| plain.contains(row));
        let ask = |(topic, index): (&str, i32)| {
            let rows = times
                .iter()
                .filter(|row| row["topic"] == topic && row["partition"] == index);
            let times = Vec::from_iter(rows.map(|row| row["timestamp"].as_i64().unwrap()));
            kafka.offsets_for_times(topic, index, &times)
        };
        each().flat_map(ask).collect()
    });
    // The broker still counts the members that it had when it stopped, and has a share group.
    compare(kafka, server, || {
        let groups = kafka
            .groups()
            .into_iter()
            .filter(|group| group["type"] != "Share");
        groups
            .map(|group| ["group", "type", "offsets"].map(|field| group[field].clone()))
            .collect()
    });
}

/// `follower` has followed the broker's own directory while topics were deleted, created and written.
pub fn after_the_restores(kafka: &Broker, follower: &Server) {
    // MirrorMaker has left Connect's config topics behind, whose secrets are never served.
    let holds_secrets = |it: &Offsets| it.topic.starts_with("mm2-configs.");
    let is_withheld = |it: &Offsets| holds_secrets(it) && it.log_end_offset > 0;
    assert!(kafka.partitions().iter().any(is_withheld));
    let as_served = |it: Offsets| match holds_secrets(&it) {
        true => Offsets {
            log_start_offset: 0,
            log_end_offset: 0,
            last_stable_offset: 0,
            ..it
        },
        false => it,
    };
    kafka.wait_until("the follower has caught up", || {
        let expected = Vec::from_iter(kafka.partitions().into_iter().map(as_served));
        kafka.asking(&follower.address, || kafka.partitions()) == expected
    });
    compare(kafka, follower, || kafka.records("payments", 0));
    compare(kafka, follower, || kafka.records("orders", 1));
    compare(kafka, follower, || {
        let topics = kafka.topics().into_iter();
        topics
            .map(|it| [it["topic"].clone(), it["topic_id"].clone()])
            .collect()
    });
}

pub fn by_kafkas_tools(kafka: &Broker, server: &Server) {
    let users = "--exclude-internal-topics";
    for line in [
        // A restart gives the topic `promotions` an override of its deleted namesake, unlike the
        // broker that wrote it.
        "kafka-topics.sh --describe --topic (?!promotions).*",
        "kafka-consumer-groups.sh --describe --group reporting --group search-tuning",
        &format!("kafka-get-offsets.sh {users} --time earliest"),
        &format!("kafka-get-offsets.sh {users} --time latest"),
        &format!("kafka-get-offsets.sh {users} --time 1772470000000 --topic orders|parcel-scans"),
        &format!(
            "kafka-get-offsets.sh {users} --time max-timestamp --topic orders|parcel-scans|page-views"
        ),
        "kafka-configs.sh --describe --all --topic customers",
    ] {
        let [theirs, ours] = [kafka.address(), &server.address].map(|address| {
            let printed = kafka.tool(&format!("{line} --bootstrap-server {address}"));
            // Synonyms are not served, and only DescribeTopicPartitions tells of eligible leaders.
            let lines = printed
                .lines()
                .flat_map(|line| line.split(" synonyms=").next()?.split("\tElr:").next());
            // The order of lines, and of the settings in one, is that of a hash table.
            let lines = lines.map(|line| BTreeSet::from_iter(line.split([',', ' '])));
            let mut lines = Vec::from_iter(lines.map(|words| Vec::from_iter(words).join(" ")));
            lines.sort_unstable();
            lines.join("\n")
        });
        assert!(theirs.lines().count() > 2, "{line}: {theirs}");
        same_lines(&ours, &theirs);
    }
    let tool = |line| kafka.tool(&format!("{line} --bootstrap-server {}", server.address));
    let sizes = tool("kafka-log-dirs.sh --describe --topic-list webhooks");
    let sizes: Value = serde_json::from_str(sizes.lines().last().unwrap()).unwrap();
    let segments = files_ending(&testdata("broker/webhooks-0"), ".log");
    let size: u64 = segments
        .iter()
        .map(|file| file.metadata().unwrap().len())
        .sum();
    assert_eq!(
        sizes["brokers"][0]["logDirs"][0]["partitions"][0]["size"],
        size
    );
    // The group has offsets in `returns` too, which is not served here.
    let narrow = super::serve("-t orders");
    let describe = "kafka-consumer-groups.sh --describe --group shipping --bootstrap-server";
    let offsets = kafka.tool(&format!("{describe} {}", narrow.address));
    assert_eq!(offsets.matches(" orders ").count(), 3, "{offsets}");
    let settings = tool("kafka-configs.sh --describe --all --broker 1");
    assert!(
        settings.contains("node.id=1") && !settings.contains("password"),
        "{settings}"
    );
}

pub fn old_formats_and_damage(kafka: &Broker, _: &Server) {
    let server = run("serve").arg(testdata("legacy")).serving();
    let records = kafka.asking(&server.address, || {
        let consume = |row: &Value| {
            let (topic, partition) = (
                row["topic"].as_str().unwrap(),
                row["partition"].as_i64().unwrap(),
            );
            kafka.consume(topic, partition as i32, Isolation::ReadUncommitted)
        };
        Vec::from_iter(
            answers("legacy", "partitions.json")
                .iter()
                .flat_map(consume),
        )
    });
    let records = records
        .iter()
        .map(|it| consumed_record(&serde_json::to_value(it).unwrap()));
    assert_records(
        &Vec::from_iter(records),
        &consumed("legacy", "read_uncommitted"),
        "legacy",
    );

    let (dir, written) = Scratch::with_log(&Log::new("orders", 0).filled(1, 4, 5));
    written.batch_at(5).corrupt();
    written.batch_at(15).corrupt();
    let consume = |flags| {
        let server = run("serve").arg(&dir).words(flags).serving();
        let records = kafka.asking(&server.address, || {
            kafka.try_consume("orders", 0, Isolation::ReadCommitted)
        });
        records.map(|records| Vec::from_iter(records.iter().map(|record| record.offset)))
    };
    assert!(
        consume("")
            .unwrap_err()
            .contains("corrupt message when fetching offset 5")
    );
    assert_eq!(
        consume("--skip-damage"),
        Ok(Vec::from_iter((0..5).chain(10..15)))
    );
    assert_eq!(
        consume("--skip-damage --range orders-0=2:12"),
        Ok(vec![2, 3, 4, 10, 11])
    );
}

/// A client that retried would end with a timeout, and not with these errors.
pub fn writes_are_refused(kafka: &Broker, server: &Server) {
    for (line, error) in [
        ("kafka-topics.sh --create --topic new", "read-only"),
        ("kafka-topics.sh --delete --topic orders", "read-only"),
        (
            "kafka-topics.sh --alter --topic orders --partitions 9",
            "read-only",
        ),
        (
            "kafka-consumer-groups.sh --delete --group reporting",
            "Authoriz",
        ),
    ] {
        let outcome = kafka.try_tool(&format!("{line} --bootstrap-server {}", server.address));
        let printed = outcome.unwrap_or_else(|printed| printed);
        assert!(printed.contains(error), "{line}: {printed}");
    }
    let alter = "kafka-configs.sh --alter --topic orders --add-config retention.ms=1";
    assert!(
        kafka
            .try_tool(&format!("{alter} --bootstrap-server {}", server.address))
            .is_err()
    );
    server.says("refused a write (IncrementalAlterConfigs)");
    kafka.asking(&server.address, || {
        for topic in ["orders", "new"] {
            let refusal = kafka
                .producer(&[])
                .try_send(topic, 0, &[Default::default()])
                .unwrap_err();
            assert!(
                refusal
                    .lines()
                    .next()
                    .unwrap()
                    .contains("TopicAuthorizationException"),
                "{refusal}"
            );
        }
        let refusal = kafka
            .try_producer(&[("transactional.id", "new")])
            .err()
            .unwrap();
        assert!(
            refusal
                .lines()
                .next()
                .unwrap()
                .contains("TransactionalIdAuthorization"),
            "{refusal}"
        );
    });
}
