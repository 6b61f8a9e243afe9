//! DuckDB and Spark read back from an export what a real consumer got from the broker.
//!
//! `PYTHON` names the interpreter that has them, if that is not `python3`.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;

use crate::support::{files::*, run::*};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use serde_json::{Value, json};

/// The column types, and the rows that meet `condition`.
fn query(engine: &str, out: &Path, condition: &str) -> (Value, Vec<Value>) {
    let python = Command::new(std::env::var_os("PYTHON").unwrap_or("python3".into()));
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/engines/read.py");
    let mut lines = Run::of(python)
        .args([script, engine])
        .arg(out)
        .arg(condition)
        .exits(0)
        .json_lines();
    (lines.remove(0), lines)
}

/// What the consumer got, in the form that `read.py` prints.
fn consumed(name: &str) -> Vec<Value> {
    let hex = |base64: &Value| {
        Some(hex::encode(
            BASE64_STANDARD.decode(base64.as_str()?).unwrap(),
        ))
    };
    let file = File::open(testdata(&format!("answers/{name}/records.jsonl.gz"))).unwrap();
    let lines = BufReader::new(GzDecoder::new(file)).lines();
    let mut rows: Vec<_> = lines
        .map(|line| {
            let record: Value = line.unwrap().parse().unwrap();
            let headers = record["headers"].as_array().unwrap().iter();
            let headers: Vec<_> = headers
                .map(|h| json!({"key": h["key"], "value": hex(&h["value_b64"])}))
                .collect();
            let kind = ["none", "create", "log_append"]
                .iter()
                .position(|kind| record["timestamp_type"] == *kind);
            json!({
                "topic": record["topic"],
                "partition": record["partition"],
                "offset": record["offset"],
                "timestamp": record["timestamp"].as_i64().filter(|&time| time != -1),
                "timestampType": kind.unwrap() as i64 - 1,
                "key": hex(&record["key_b64"]),
                "value": hex(&record["value_b64"]),
                "headers": (!headers.is_empty()).then_some(headers),
            })
        })
        .collect();
    rows.sort_by_key(|row| {
        (
            row["topic"].as_str().map(String::from),
            row["partition"].as_i64(),
        )
    });
    rows
}

#[track_caller]
fn assert_rows(got: &[Value], want: &[Value]) {
    assert!(!want.is_empty());
    for (got, want) in got.iter().zip(want) {
        for (column, value) in want.as_object().unwrap() {
            assert_eq!(got.get(column), Some(value), "{column} of {want}");
        }
    }
    assert_eq!(got.len(), want.len());
}

fn reads_back(engine: &str, expected_types: &Value) {
    // Two clusters can share a folder as long as their topics differ.
    let out = Scratch::empty();
    for name in ["legacy", "broker"] {
        run("export")
            .arg(testdata(name))
            .arg(&*out)
            .arg("--decode")
            .exits(0);
    }
    std::fs::write(
        out.join("topic=orders/partition=0/.records.1.abc.partial"),
        "PAR1",
    )
    .unwrap();
    let mut want = [consumed("legacy"), consumed("broker")].concat();
    let (types, rows) = query(engine, &out, "true");
    assert_rows(&[types], std::slice::from_ref(expected_types));
    assert_rows(&rows, &want);

    assert!(rows.iter().any(|row| row["txn"] == "aborted"));
    for row in rows.iter().filter(|row| row["topic"] == "orders") {
        let raw = hex::decode(row["value"].as_str().unwrap()).unwrap();
        let decoded: Value = row["value_decoded"].as_str().unwrap().parse().unwrap();
        assert_eq!(decoded, serde_json::from_slice::<Value>(&raw).unwrap());
    }

    // An engine trusts the statistics in the footer to skip rows.
    want.retain(|row| row["offset"].as_i64() >= Some(159) || row["timestamp"].is_null());
    let offset = if engine == "spark" {
        "`offset`"
    } else {
        "\"offset\""
    };
    assert_rows(
        &query(
            engine,
            &out,
            &format!("{offset} >= 159 or timestamp is null"),
        )
        .1,
        &want,
    );
}

#[test]
#[ignore = "needs `pip install -r tests/engines/requirements.txt`"]
fn duckdb() {
    let types = json!({
        "key": "BLOB", "value": "BLOB", "topic": "VARCHAR", "partition": "BIGINT", "offset": "BIGINT",
        "timestamp": "TIMESTAMP WITH TIME ZONE", "timestampType": "INTEGER", "txn": "VARCHAR",
        "headers": r#"STRUCT("key" VARCHAR, "value" BLOB)[]"#, "value_decoded": "VARCHAR",
    });
    reads_back("duckdb", &types);
}

/// The types are those of Spark's Kafka source.
#[test]
#[ignore = "needs Java 17 and `pip install -r tests/engines/requirements-spark.txt`"]
fn spark() {
    let types = json!({
        "key": "binary", "value": "binary", "topic": "string", "partition": "int", "offset": "bigint",
        "timestamp": "timestamp", "timestampType": "int", "txn": "string",
        "headers": "array<struct<key:string,value:binary>>", "value_decoded": "string",
    });
    reads_back("spark", &types);
}
