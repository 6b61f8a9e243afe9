//! Records what `kafka-dump-log` prints for the test data.

use std::fs;
use std::path::Path;

use serde_json::json;

use super::answers::{write_gzip, write_json};
use crate::oracle::dump_log;
use crate::support::files::{Scratch, files_ending};

/// The partition directories (by how their names start), the files' suffix, and the flags.
type Case = (&'static [&'static str], &'static str, &'static str);

const TRANSACTIONAL: &[&str] = &["payments-", "stock-levels-"];
const METADATA: &[&str] = &["__cluster_metadata-"];

const BROKER: &[Case] = &[
    (&["orders-0", "page-views-", "returns-"], ".log", ""),
    (&["orders-2", "audit-log-"], ".log", "--deep-iteration"),
    (
        &["webhooks-", "page-views-4", "audit-log-1"],
        ".log",
        "--print-data-log",
    ),
    (&["customers-", "carts-"], ".log", "--print-data-log"),
    (TRANSACTIONAL, ".log", "--print-data-log"),
    (
        &["returns-"],
        ".log",
        "--print-data-log --skip-record-metadata",
    ),
    (&["orders-1"], ".log", "--max-bytes 3000"),
    (&["orders-", "customers-", "returns-"], ".index", ""),
    (&["orders-0"], ".index", "--index-sanity-check"),
    (&["orders-0"], ".index", "--verify-index-only"),
    (&["orders-", "parcel-scans-", "returns-"], ".timeindex", ""),
    (TRANSACTIONAL, ".txnindex", ""),
    (TRANSACTIONAL, ".snapshot", ""),
    (&["__consumer_offsets-"], ".log", "--offsets-decoder"),
    (
        &["__transaction_state-"],
        ".log",
        "--transaction-log-decoder",
    ),
    (
        &["__share_group_state-"],
        ".log",
        "--share-group-state-decoder",
    ),
    (METADATA, ".log", "--cluster-metadata-decoder"),
    (METADATA, ".checkpoint", "--cluster-metadata-decoder"),
    (
        METADATA,
        ".log",
        "--cluster-metadata-decoder --skip-record-metadata",
    ),
    (METADATA, ".checkpoint", "--deep-iteration"),
];

const LEGACY: &[Case] = &[
    (&["amber-"], ".log", ""),
    (
        &[
            "amber-v0-compacted-",
            "amber-v1-compacted-",
            "amber-upgraded-",
        ],
        ".log",
        "--deep-iteration",
    ),
    (
        &[
            "amber-v0-none-",
            "amber-v0-lz4-2",
            "amber-v1-snappy-",
            "amber-v1-append-time-",
        ],
        ".log",
        "--print-data-log",
    ),
    (&["amber-"], ".index", ""),
    (&["amber-"], ".timeindex", ""),
    (&["__consumer_offsets-"], ".log", "--offsets-decoder"),
];

/// Writes `answers/NAME/dump-log` for `broker` and `legacy` in `out`.
pub fn write(out: &Path) {
    let copy = Scratch::copy_of(out);
    for (name, cases) in [("broker", BROKER), ("legacy", LEGACY)] {
        let folder = out.join("answers").join(name).join("dump-log");
        fs::create_dir_all(&folder).unwrap();
        let mut index = Vec::new();
        for (number, case) in cases.iter().enumerate() {
            let args = arguments(&copy, name, case);
            let dump = dump_log(&copy, &args);
            let file = format!("{number:03}.txt.gz");
            write_gzip(&folder.join(&file), &dump.stdout);
            index.push(json!({"args": args, "stdout_file": file, "exit_code": dump.exit_code}));
        }
        write_json(&folder.join("cases.json"), &index);
    }
}

fn arguments(root: &Path, name: &str, (partitions, suffix, flags): &Case) -> Vec<String> {
    let paths = files_ending(&root.join(name), suffix);
    let files: Vec<_> = paths
        .iter()
        .map(|path| path.strip_prefix(root).unwrap().to_str().unwrap())
        .filter(|file| {
            partitions
                .iter()
                .any(|start| file.starts_with(&format!("{name}/{start}")))
        })
        .collect();
    assert!(!files.is_empty(), "no {suffix} file in {partitions:?}");
    let files = ["--files".into(), files.join(",")];
    files
        .into_iter()
        .chain(flags.split_whitespace().map(String::from))
        .collect()
}
