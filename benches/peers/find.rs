//! `find` with a long list of ids in the 1 GB segment, beside `cat` and beside `grep`.

use std::collections::HashMap;
use std::fs;

use crate::data::{KEYS, USUAL, value};
use crate::measure::{self, at_most, command, digest, heading, ours, peak_memory, row, seconds};
use crate::support::run::BINARY;

pub fn ids() {
    let data = USUAL.data();
    let mut records_of = HashMap::<String, i64>::new();
    for order in 0..KEYS {
        let order_json: serde_json::Value = serde_json::from_slice(&value(order)).unwrap();
        let customer = order_json["customer"].as_str().unwrap().to_owned();
        *records_of.entry(customer).or_default() += (data.records - order + KEYS - 1) / KEYS;
    }
    let list = tempfile::NamedTempFile::new().unwrap();
    heading(&[
        "Terms",
        "`find`",
        "`cat`",
        "Times `cat`",
        "`cat --json` into `grep -Ff`",
        "Times that",
        "Memory, MiB",
    ]);
    for (count, target) in [(1, None), (10_000, Some(20.0)), (100_000, None)] {
        // Customers go up to 500,000, so about half of these are on the disk.
        let ids = (0..1_000_000).step_by(1_000_000 / count);
        let ids = Vec::from_iter(ids.map(|id| format!("c-{id:06}")));
        fs::write(&list, ids.join("\n")).unwrap();
        let find = || {
            let mut find = ours("find", &data.dir, "--terms");
            find.arg(list.path());
            find
        };
        let grep = || {
            let script = r#""$0" cat "$1" --json | LC_ALL=C grep -Ff "$2" | cat"#;
            let mut grep = command("sh", ["-c", script, BINARY]);
            grep.arg(&data.dir).arg(list.path());
            grep
        };
        let expected = Vec::from_iter(ids.iter().map(|id| *records_of.get(id).unwrap_or(&0)));
        let report = measure::report(find());
        let terms = report["terms"].as_array().unwrap().iter();
        let counts = Vec::from_iter(terms.map(|term| term["hit_count"].as_i64().unwrap()));
        assert!(counts == expected, "the hits of {count} terms");
        assert_eq!(digest(grep()).0, expected.iter().sum::<i64>());

        let [time, cat, grep] =
            [find(), command("cat", [data.first_segment()]), grep()].map(measure::time);
        row(&[
            &count.to_string(),
            &seconds(time),
            &seconds(cat),
            &at_most(time / cat, target),
            &seconds(grep),
            &at_most(time / grep, target.and(Some(1.0))),
            &at_most(peak_memory(find()), 256.0),
        ]);
    }
}
