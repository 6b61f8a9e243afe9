//! Follows the two recipes of docs/serve.md with MirrorMaker 2.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::process::{Child, Command};

use serde_json::json;

use crate::oracle::{Broker, Isolation, Record, mirror_maker};
use crate::support::answers::answers;
use crate::support::files::Scratch;
use crate::support::run::Run;
use crate::support::serve::Server;

const PAGE: &str = include_str!("../../../docs/serve.md");
/// Between them they have every codec, transactions, odd headers, a broker's timestamps and gaps.
const TOPICS: [&str; 6] = [
    "audit-log",
    "customers",
    "page-views",
    "payments",
    "search-queries",
    "webhooks",
];
/// Offsets of the group `reporting`: after compacted records, after aborted ones, below the log start,
/// and at the end. The disk has two more, in `page-views`.
const COMMITS: [(&str, i32, i64); 4] = [
    ("customers", 0, 130),
    ("payments", 0, 100),
    ("search-queries", 0, 20),
    ("search-queries", 2, 30),
];

/// The page's code block that holds `words`, for this server and this live cluster.
fn block(words: &str, server: &Server, kafka: &Broker) -> String {
    let mut blocks = PAGE.split("```").skip(1).step_by(2);
    let block = blocks.find(|block| block.contains(words)).unwrap();
    let (_language, text) = block.split_once('\n').unwrap();
    text.replace("\\\n", "")
        .replace("127.0.0.1:9092", &server.address)
        .replace("live:9092", kafka.address())
}

/// A running MirrorMaker.
pub struct Mirror {
    child: Child,
    scratch: Scratch,
}

impl Mirror {
    /// With the page's properties, in which the copy is called `name`.
    pub fn start(name: &str, topics: &[&str], server: &Server, kafka: &Broker) -> Self {
        let mut properties = block("clusters = copy", server, kafka)
            .replace("copy", name)
            .replace("= orders", &format!("= {}", topics.join(",")));
        if kafka.cluster()["brokers"].as_array().unwrap().len() < 3 {
            for topic in [
                "offset-syncs.topic",
                "config.storage",
                "offset.storage",
                "status.storage",
            ] {
                properties += &format!("{topic}.replication.factor = 1\n");
            }
        }
        // These save time, and make no difference to what is copied.
        properties += "plugin.discovery = service_load\noffset.flush.interval.ms = 200\n";
        properties += "offset.storage.partitions = 1\nstatus.storage.partitions = 1\n";
        let scratch = Scratch::empty();
        fs::write(scratch.join("restore.properties"), properties).unwrap();
        let log = File::create(scratch.join("log")).unwrap();
        let mut command = mirror_maker();
        command.arg("restore.properties").current_dir(&scratch);
        command.stdout(log.try_clone().unwrap()).stderr(log);
        let child = command.spawn().unwrap();
        Self { child, scratch }
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        // Errors mean that it has already ended.
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = fs::read_to_string(self.scratch.join("log")).unwrap();
            eprintln!("MirrorMaker's log:\n{log}");
        }
    }
}

/// What a copy must keep of records: all but their offsets, and whose clock the timestamp is from.
pub fn content(records: &[Record]) -> Vec<Record> {
    let strip = |record: &Record| Record {
        offset: 0,
        timestamp_type: String::new(),
        committed: false,
        ..record.clone()
    };
    records.iter().map(strip).collect()
}

/// Waits until the partition has `count` records, and returns all that it has.
pub fn arrived(kafka: &Broker, topic: &str, partition: i32, count: usize) -> Vec<Record> {
    kafka.wait_until("the records are copied", || {
        kafka.offsets(topic, partition).log_end_offset >= count as i64
    });
    kafka.consume(topic, partition, Isolation::ReadUncommitted)
}

pub fn of_a_range(kafka: &Broker) {
    let [others, kept] = [0, 1].map(|partition| kafka.records("orders", partition));
    let wanted = [&kept, &kept[33..47]].concat();
    let server = super::serve("--range orders-1=33:47");
    let _mirror = Mirror::start("election", &["orders"], &server, kafka);
    let got = arrived(kafka, "orders", 1, wanted.len());
    assert_eq!(content(&got), content(&wanted));
    assert_eq!(kafka.records("orders", 0), others);
}

/// Restores topics of `testdata/broker`, which are deleted first if the cluster has them.
pub fn of_whole_topics(kafka: &Broker) {
    // What the broker that wrote them gave its consumers.
    let mut originals: BTreeMap<(String, i32), Vec<Record>> = BTreeMap::new();
    for row in answers("broker", "records.jsonl.gz") {
        let record: Record = serde_json::from_value(row).unwrap();
        if record.committed && TOPICS.contains(&&*record.topic) {
            let key = (record.topic.clone(), record.partition);
            originals.entry(key).or_default().push(record);
        }
    }
    let server = super::serve(&TOPICS.map(|topic| format!("-t {topic}")).join(" "));
    create_topics(kafka, &server);
    let mirror = Mirror::start("copy", &TOPICS, &server, kafka);
    for ((topic, partition), records) in &originals {
        let copies = arrived(kafka, topic, *partition, records.len());
        assert!(content(&copies) == content(records), "{topic}-{partition}");
    }
    drop(mirror);

    kafka.asking(&server.address, || {
        for (topic, partition, offset) in COMMITS {
            kafka.commit_offset("reporting", topic, partition, offset);
        }
    });
    place_group("reporting", kafka, &server);
    let mut commits = [
        &COMMITS[..],
        &[("page-views", 0, 50), ("page-views", 1, 50)],
    ]
    .concat();
    commits.sort_unstable();
    let first_unread = commits.into_iter().map(|(topic, partition, old)| {
        let records = originals.get(&(topic.to_owned(), partition));
        let new = records.map_or(0, |all| all.partition_point(|it| it.offset < old));
        json!({"topic": topic, "partition": partition, "offset": new})
    });
    let mut groups = kafka.groups().into_iter();
    let group = groups.find(|it| it["group"] == "reporting").unwrap();
    assert_eq!(group["offsets"], json!(Vec::from_iter(first_unread)));
    assert!(!server.log().contains("refused a write"));
}

fn create_topics(kafka: &Broker, server: &Server) {
    let (live, brokers) = (
        kafka.topics(),
        kafka.cluster()["brokers"].as_array().unwrap().len(),
    );
    for topic in answers("broker", "topics.json") {
        let Some(name) = TOPICS.iter().find(|name| topic["topic"] == **name) else {
            continue;
        };
        if live.iter().any(|it| it["topic"] == *name) {
            kafka.delete_topic(name);
        }
        let create = block("--create", server, kafka)
            .replace("orders", name)
            .replace(
                "partitions 3",
                &format!("partitions {}", topic["partitions"]),
            )
            .replace("factor 3", &format!("factor {brokers}"));
        kafka.tool(&create);
    }
}

/// Runs the block's first and last lines in the broker's JVM, and those between them in a shell.
fn place_group(group: &str, kafka: &Broker, server: &Server) {
    let script = block("--from-file", server, kafka).replace("billing", group);
    let (export, rest) = script.split_once(" > old.csv\n").unwrap();
    let (count, import) = rest.trim_end().rsplit_once('\n').unwrap();
    let folder = Scratch::empty();
    fs::write(folder.join("old.csv"), kafka.tool(export)).unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-ec", count]).current_dir(&folder);
    Run::of(shell).exits(0);
    kafka.tool(&import.replace("new.csv", folder.join("new.csv").to_str().unwrap()));
}
