//! `find`, on logs in which the tests have planted ids.

mod forms;
mod places;

use serde_json::Value;

use crate::support::files::Scratch;
use crate::support::run::{Run, run};
use crate::support::writer::{Batch, Log, Message};

fn find(dir: &Scratch, terms: &[&str]) -> Run {
    let terms = terms.iter().flat_map(|term| ["--term", term]);
    run("find").arg(dir).args(terms)
}

/// `orders-0`, with one record for each value, and no keys.
fn with_values(values: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Scratch {
    let record = |(offset, value)| Batch::new([Message::at(offset).no_key().value(value)]);
    Scratch::with_logs(&[&Log::of((0..).zip(values).map(record))])
}

fn verdicts(report: &Value) -> Vec<&str> {
    let terms = report["terms"].as_array().unwrap().iter();
    terms
        .map(|term| term["verdict"].as_str().unwrap())
        .collect()
}

/// One field of each hit of the term at `index`.
fn of_hits(report: &Value, index: usize, field: &str) -> Value {
    let hits = report["terms"][index]["hits"].as_array().unwrap().iter();
    hits.map(|hit| hit[field].clone()).collect()
}
