//! Reads and compares records in their JSON form.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::writer::{Bytes, Fate, Record, TimestampType};

/// Parses the output of `cat --json`, or a `.json` or `records.jsonl` file of the mount.
#[track_caller]
pub fn parse_records(lines: &[u8]) -> Vec<Record> {
    let lines = str::from_utf8(lines).expect("JSON is UTF-8").lines();
    lines
        .map(|line| parse_record(&serde_json::from_str(line).expect(line)))
        .collect()
}

/// Holds the JSON to its documented form: a missing or mistyped field fails the test.
pub fn parse_record(json: &Value) -> Record {
    let number = |name| field(json, name).as_i64().expect(name);
    let text = |json, name| field(json, name).as_str().expect(name);
    let headers = field(json, "headers").as_array().expect("headers");
    Record {
        topic: text(json, "topic").to_owned(),
        partition: number("partition").try_into().unwrap(),
        offset: number("offset"),
        timestamp: number("timestamp"),
        timestamp_type: timestamp_type(text(json, "timestamp_type")),
        key: bytes(json, "key"),
        value: bytes(json, "value"),
        headers: headers
            .iter()
            .map(|header| (text(header, "key").to_owned(), bytes(header, "value")))
            .collect(),
        txn: field(json, "txn").as_str().map(|fate| match fate {
            "committed" => Fate::Committed,
            "aborted" => Fate::Aborted,
            "open" => Fate::Open,
            "unknown" => Fate::Unknown,
            other => panic!("txn {other}"),
        }),
    }
}

pub fn timestamp_type(name: &str) -> TimestampType {
    match name {
        "create" => TimestampType::Create,
        "log_append" => TimestampType::LogAppend,
        "none" => TimestampType::None,
        other => panic!("timestamp_type {other}"),
    }
}

fn field<'a>(json: &'a Value, name: &str) -> &'a Value {
    json.get(name)
        .unwrap_or_else(|| panic!("no {name} in {json}"))
}

fn bytes(json: &Value, name: &str) -> Bytes {
    let encoding = field(json, &format!("{name}_encoding")).as_str();
    let text = field(json, name).as_str()?;
    Some(match encoding {
        Some("utf8") => text.as_bytes().to_vec(),
        Some("base64") => {
            let bytes = STANDARD.decode(text).unwrap();
            assert!(str::from_utf8(&bytes).is_err(), "text as base64: {json}");
            bytes
        }
        other => panic!("{name}_encoding {other:?}"),
    })
}

pub fn offsets(records: &[Record]) -> Vec<i64> {
    records.iter().map(|record| record.offset).collect()
}

/// Like `assert_eq!`, but shows only the first difference.
#[track_caller]
pub fn assert_records(got: &[Record], want: &[Record], what: &str) {
    let same = got.iter().zip(want).take_while(|(a, b)| a == b).count();
    assert!(
        same == got.len() && same == want.len(),
        "{what}: {} records for {}, first differing at item {same}\n got: {:.1000}\nwant: {:.1000}",
        got.len(),
        want.len(),
        format!("{:?}", got.get(same)),
        format!("{:?}", want.get(same)),
    );
}

/// A report's findings, less the one that every directory from the tests' writer gets for having no
/// metadata log.
pub fn findings_of(report: &serde_json::Value) -> Vec<serde_json::Value> {
    let findings = report["findings"].as_array().unwrap().iter();
    findings
        .filter(|it| it["code"] != "missing-metadata-log")
        .cloned()
        .collect()
}
