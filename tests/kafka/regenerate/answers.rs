//! Asks the running broker what it holds, and writes its answers down.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;
use serde_json::{Value, json};

use crate::oracle::{Broker, Offsets, Record};

/// About this many records of each partition lend their timestamps to the seeks.
const TIME_SAMPLES: usize = 5;

/// The records, offsets and seeks are those of the `wanted` topics; the rest is of the cluster.
pub fn write(kafka: &Broker, folder: &Path, wanted: impl Fn(&str) -> bool) {
    fs::create_dir_all(folder).unwrap();
    let mut partitions = kafka.partitions();
    partitions.retain(|partition| wanted(&partition.topic));
    let mut records = Vec::new();
    let mut seeks = Seeks::default();
    for partition in &partitions {
        let held = kafka.records(&partition.topic, partition.partition);
        seeks.ask(kafka, partition, &held);
        records.extend(held);
    }
    write_gzip(&folder.join("records.jsonl.gz"), &lines(&records));
    fs::write(folder.join("times.jsonl"), lines(&seeks.answers)).unwrap();
    fs::write(folder.join("times-quirks.jsonl"), lines(&seeks.quirks)).unwrap();

    let groups = kafka.groups();
    write_json(&folder.join("partitions.json"), &partitions);
    write_json(&folder.join("groups.json"), &committed_offsets(&groups));
    write_json(&folder.join("members.json"), &groups);
    write_json(&folder.join("topics.json"), &kafka.topics());
    write_json(&folder.join("transactions.json"), &kafka.transactions());
    write_json(&folder.join("cluster.json"), &kafka.cluster());
}

#[derive(Default)]
struct Seeks {
    answers: Vec<Value>,
    /// The answers that are not the first data record at or after the time.
    quirks: Vec<Value>,
}

impl Seeks {
    fn ask(&mut self, kafka: &Broker, partition: &Offsets, records: &[Record]) {
        let (topic, partition) = (&partition.topic, partition.partition);
        let timestamps = records.iter().map(|record| record.timestamp);
        let samples = timestamps.clone().step_by(records.len() / TIME_SAMPLES + 1);
        let around = samples.chain(timestamps.max()).flat_map(|t| [t, t + 1]);
        let times = Vec::from_iter(around.chain([0]).collect::<BTreeSet<_>>());

        for (time, offset) in times
            .iter()
            .zip(kafka.offsets_for_times(topic, partition, &times))
        {
            let mut answer = json!({"topic": topic, "partition": partition, "timestamp": time, "offset": offset});
            self.answers.push(answer.clone());
            let first = records.iter().find(|record| record.timestamp >= *time);
            let first = first.map(|record| record.offset);
            if offset != first {
                answer["first_data_record"] = first.into();
                answer["kind"] = offset.map_or("broker_null", |_| "marker").into();
                self.quirks.push(answer);
            }
        }
    }
}

/// Records that a consumer got just before they were deleted.
#[derive(Default)]
pub struct Removed(Vec<Value>);

impl Removed {
    pub fn note(&mut self, kafka: &Broker, topic: &str, partition: i32, below: i64) {
        let topics = kafka.topics();
        let described = topics.iter().find(|t| t["topic"] == topic).unwrap();
        for record in kafka.records(topic, partition) {
            if record.offset < below {
                let mut record = json!(record);
                record["topic_id"] = described["topic_id"].clone();
                self.0.push(record);
            }
        }
    }

    pub fn write(&self, folder: &Path) {
        write_gzip(&folder.join("removed.jsonl.gz"), &lines(&self.0));
    }
}

fn committed_offsets(groups: &[Value]) -> Vec<Value> {
    let mut offsets = Vec::new();
    for group in groups {
        offsets.extend(group["offsets"].as_array().unwrap().iter().map(|commit| {
            json!({
                "group": group["group"],
                "topic": commit["topic"],
                "partition": commit["partition"],
                "offset": commit["offset"],
            })
        }));
    }
    offsets
}

fn lines(items: &[impl Serialize]) -> Vec<u8> {
    let line = |item| serde_json::to_string(item).unwrap() + "\n";
    items.iter().map(line).collect::<String>().into_bytes()
}

pub fn write_json(path: &Path, value: &impl Serialize) {
    fs::write(path, serde_json::to_string_pretty(value).unwrap() + "\n").unwrap();
}

pub fn write_gzip(path: &Path, contents: &[u8]) {
    super::assert_portable(contents, path);
    let mut gzip = GzEncoder::new(File::create(path).unwrap(), Compression::best());
    gzip.write_all(contents).unwrap();
    gzip.finish().unwrap();
}
