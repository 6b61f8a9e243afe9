//! `compaction`, `history` and `diff`, on a real broker's directories and on logs written to order.

mod before;
mod coverage;
mod diff;
mod history;
mod memory;
mod one;
mod script;
mod soundness;

use std::fs::File;
use std::io::{BufRead, BufReader};

use flate2::read::GzDecoder;
use serde_json::Value;

use crate::support::files::{Scratch, testdata};

const COMPACT: &str = "--config cleanup.policy=compact";

/// A log directory that holds one scripted log.
fn dir(script: &str) -> Scratch {
    Scratch::with_log(&script::log(script)).0
}

/// What Kafka's consumer got from one of the test data's directories.
fn consumed(name: &str) -> Vec<Value> {
    let file = File::open(testdata("answers").join(name).join("records.jsonl.gz")).unwrap();
    let lines = BufReader::new(GzDecoder::new(file)).lines();
    lines
        .map(|line| serde_json::from_str(&line.unwrap()).unwrap())
        .collect()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().expect("a list")
}

fn is_same_partition(a: &Value, b: &Value) -> bool {
    (&a["topic"], &a["partition"]) == (&b["topic"], &b["partition"])
}

/// The `fields` of each item, as in `a 1, b 2`.
fn brief(list: &Value, fields: &[&str]) -> String {
    let word = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
    };
    let line = |item: &Value| {
        fields
            .iter()
            .map(|&field| word(&item[field]))
            .collect::<Vec<_>>()
            .join(" ")
    };
    items(list).iter().map(line).collect::<Vec<_>>().join(", ")
}
