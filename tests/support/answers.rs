//! What real brokers said about the directories in `testdata/`.

use std::fs;
use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::read::GzDecoder;
use serde_json::Value;

use super::files::testdata;
use super::records::timestamp_type;
use super::writer::Record;

/// The rows of `testdata/answers/DIR/FILE`: a JSON array or JSON Lines, perhaps in gzip.
pub fn answers(dir: &str, file: &str) -> Vec<Value> {
    let stored = fs::read(testdata("answers").join(dir).join(file)).unwrap();
    let mut text = String::new();
    match file.ends_with(".gz") {
        true => GzDecoder::new(&*stored).read_to_string(&mut text),
        false => stored.as_slice().read_to_string(&mut text),
    }
    .unwrap();
    if file.ends_with(".json") {
        return serde_json::from_str(&text).unwrap();
    }
    let parse = |line| serde_json::from_str(line).unwrap();
    text.lines().map(parse).collect()
}

/// The broker's answers to searches by time. Where it named a marker or missed a match, the `offset`
/// is that of the first data record instead.
pub fn first_records_by_time(dir: &str) -> Vec<Value> {
    let (mut rows, quirks) = (
        answers(dir, "times.jsonl"),
        answers(dir, "times-quirks.jsonl"),
    );
    for row in &mut rows {
        let is_same = |quirk: &&Value| {
            ["topic", "partition", "timestamp"]
                .iter()
                .all(|key| quirk[key] == row[key])
        };
        if let Some(quirk) = quirks.iter().find(is_same) {
            row["offset"] = quirk["first_data_record"].clone();
        }
    }
    rows
}

/// What a consumer got, in `cat`'s order. It is told no fates, so every `txn` is `None`.
pub fn consumed(dir: &str, isolation: &str) -> Vec<Record> {
    let mut rows = answers(dir, "records.jsonl.gz");
    rows.retain(|row| isolation == "read_uncommitted" || row["committed"] == true);
    let mut records: Vec<_> = rows.iter().map(consumed_record).collect();
    records.sort_by_key(|record| (record.topic.clone(), record.partition, record.offset));
    records
}

pub fn consumed_record(row: &Value) -> Record {
    let text = |field: &Value| field.as_str().unwrap().to_owned();
    let bytes = |field: &Value| field.as_str().map(|text| STANDARD.decode(text).unwrap());
    let header = |header: &Value| (text(&header["key"]), bytes(&header["value_b64"]));
    Record {
        topic: text(&row["topic"]),
        partition: row["partition"].as_i64().unwrap() as i32,
        offset: row["offset"].as_i64().unwrap(),
        timestamp: row["timestamp"].as_i64().unwrap(),
        timestamp_type: timestamp_type(&text(&row["timestamp_type"])),
        key: bytes(&row["key_b64"]),
        value: bytes(&row["value_b64"]),
        headers: row["headers"]
            .as_array()
            .unwrap()
            .iter()
            .map(header)
            .collect(),
        txn: None,
    }
}

/// For comparison with [`consumed`].
pub fn without_fates(records: Vec<Record>) -> Vec<Record> {
    let forget = |record| Record {
        txn: None,
        ..record
    };
    records.into_iter().map(forget).collect()
}
