//! `dump`: Kafka's text for stored samples, and each place where it departs from Kafka's tool.

use std::fs::{self, File};
use std::io::read_to_string;
use std::path::{Path, PathBuf};

use crate::support::files::{Scratch, fingerprint, patch, set_len, testdata};
use crate::support::run::{Run, run, same_lines};
use crate::support::writer::{Batch, Log, Message};
use flate2::read::GzDecoder;
use serde_json::Value;

fn dump(file: impl AsRef<Path>) -> Run {
    run("dump").arg("--files").arg(file.as_ref())
}

/// Written and dumped by Kafka: see `layouts/Samples.java`.
fn sample(topic: &str) -> (Run, String) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/layouts");
    let mut run = dump(format!("samples/{topic}-0/00000000000000000000.log"));
    run.command.current_dir(&folder);
    (
        run,
        fs::read_to_string(folder.join(format!("samples/{topic}.txt"))).unwrap(),
    )
}

fn numbers_after(label: &str, text: &str) -> Vec<i64> {
    let rests = text.lines().filter_map(|line| line.strip_prefix(label));
    rests
        .map(|rest| rest.split(' ').next().unwrap().parse().unwrap())
        .collect()
}

fn segment_of(log: &Log) -> (Scratch, PathBuf) {
    let (dir, written) = Scratch::with_log(log);
    (dir, written.segments[0].clone())
}

#[test]
fn the_stored_brokers_are_printed_as_kafka_printed_them() {
    for name in ["broker", "legacy"] {
        let folder = testdata(&format!("answers/{name}/dump-log"));
        let cases: Vec<Value> =
            serde_json::from_slice(&fs::read(folder.join("cases.json")).unwrap()).unwrap();
        assert!(!cases.is_empty());
        for case in cases {
            let args = case["args"]
                .as_array()
                .unwrap()
                .iter()
                .map(|arg| arg.as_str().unwrap());
            let mut run = run("dump").args(args).arg("--show-secrets");
            run.command.current_dir(testdata(""));
            let output = run.exits(case["exit_code"].as_i64().unwrap() as i32);
            let expected = File::open(folder.join(case["stdout_file"].as_str().unwrap())).unwrap();
            same_lines(
                output.text(),
                &read_to_string(GzDecoder::new(expected)).unwrap(),
            );
        }
    }
}

#[test]
fn every_type_and_version_is_printed_as_kafka_prints_it() {
    for (topic, decoder) in [
        ("__cluster_metadata", "--cluster-metadata-decoder"),
        ("__consumer_offsets", "--offsets-decoder"),
        ("__transaction_state", "--transaction-log-decoder"),
        ("__share_group_state", "--share-group-state-decoder"),
        ("__remote_log_metadata", "--remote-log-metadata-decoder"),
    ] {
        let (run, expected) = sample(topic);
        let output = run.args([decoder, "--show-secrets"]).exits(0);
        same_lines(output.text(), &expected);
    }
}

#[test]
fn only_secrets_are_redacted() {
    let (run, expected) = sample("__cluster_metadata");
    let output = run.arg("--cluster-metadata-decoder").exits(0);
    for (ours, theirs) in output.text().lines().zip(expected.lines()) {
        let secrets = if theirs.contains("\"USER_SCRAM_CREDENTIAL_RECORD") {
            3
        } else {
            let config = theirs.contains("CONFIG_RECORD") && !theirs.contains("\"value\":null");
            usize::from(config || theirs.contains("DELEGATION_TOKEN_RECORD"))
        };
        assert_eq!(ours.matches("[redacted]").count(), secrets, "{ours}");
        assert_eq!(ours == theirs, secrets == 0, "{ours}");
    }
}

#[test]
fn a_large_segment_keeps_its_order_and_its_gaps() {
    let offsets: Vec<i64> = (0..3000).filter(|offset| offset % 1000 != 500).collect();
    let batch = |&offset| Batch::new([Message::at(offset).value(vec![b'x'; 1500])]);
    let (_dir, segment) = segment_of(&Log::of(offsets.iter().map(batch)));
    let output = dump(&segment).arg("--print-data-log").exits(0);
    assert_eq!(numbers_after("| offset: ", output.text()), offsets);
    assert_eq!(output.stderr.matches("is followed by").count(), 3);
    output.says("  1499 is followed by 1501\n");
}

#[test]
fn malformed_text_is_replaced_as_java_does() {
    let value = *b"a\xed\xa0\x80b\xf0\x9fc\xc0\xafd\xed\xbf";
    let (_dir, segment) = segment_of(&Log::of([Batch::new([Message::at(0)
        .no_key()
        .value(value)])]));
    let output = dump(&segment)
        .words("--print-data-log --skip-record-metadata")
        .exits(0);
    assert_eq!(
        output.text().lines().last(),
        Some("| payload: a\u{fffd}b\u{fffd}c\u{fffd}\u{fffd}d\u{fffd}")
    );
}

#[test]
fn a_bad_crc_and_a_torn_end_are_shown_without_failing() {
    let (_dir, written) = Scratch::with_log(&Log::new("orders", 0).filled(1, 3, 2));
    let last = written.batch_at(4);
    written.batch_at(2).flip(17, 1);
    set_len(&last.path, last.position + 30);
    let output = dump(&last.path).exits(0);
    let lines: Vec<_> = output.text().lines().skip(2).collect();
    assert!(
        lines[0].ends_with("isvalid: true") && lines[1].ends_with("isvalid: false"),
        "{lines:?}"
    );
    assert_eq!(
        lines[2..],
        ["Found 30 invalid bytes at the end of 00000000000000000000.log"]
    );
}

#[test]
fn a_bad_length_ends_the_run_after_the_good_batches() {
    let (_dir, written) = Scratch::with_log(&Log::new("orders", 0).filled(2, 3, 2));
    let bad = written.batch_at(4);
    bad.patch(8, &[0; 4]);
    let files = format!(
        "{},{}",
        written.segments[0].display(),
        written.segments[1].display()
    );
    let output = dump(files).exits(1);
    assert_eq!(numbers_after("baseOffset: ", output.text()), [0, 2]);
    output
        .says(&format!("byte {}", bad.position))
        .says("verify");
}

#[test]
fn a_killed_brokers_files_are_dumped_to_the_end_and_left_alone() {
    let mut log = Log::new("orders", 0).filled(1, 4, 2);
    log.index_interval = 1;
    let (dir, segment) = segment_of(&log);
    let (index, times) = (
        segment.with_extension("index"),
        segment.with_extension("timeindex"),
    );
    let files = format!(
        "{},{},{}",
        segment.display(),
        index.display(),
        times.display()
    );
    let trimmed = dump(&files).exits(0).stdout;
    set_len(&segment, 1 << 20);
    set_len(&index, 8000);
    set_len(&times, 12_000);
    let before = fingerprint(&dir);
    assert_eq!(dump(&files).exits(0).says("preallocated").stdout, trimmed);
    dump(&times).arg("--index-sanity-check").exits(0);
    dump(segment.with_extension("txnindex"))
        .exits(0)
        .says("There is no file");
    assert_eq!(fingerprint(&dir), before);
}

#[test]
fn index_faults_follow_kafkas_exit_status() {
    let mut log = Log::new("orders", 0).filled(1, 4, 2);
    log.index_interval = 1;
    let (_dir, segment) = segment_of(&log);
    let index = segment.with_extension("index");
    patch(&index, 0, &2_i32.to_be_bytes());
    dump(&index)
        .arg("--verify-index-only")
        .exits(0)
        .says("Index offset: 2, log offset: 3");
    patch(&index, 4, &900_000_i32.to_be_bytes());
    dump(&index).exits(1).says("no batch at byte 900000");
    set_len(&index, 11);
    dump(&index)
        .arg("--index-sanity-check")
        .exits(1)
        .says("not a multiple of 8");
}

#[test]
fn mistakes_exit_1_as_in_kafka() {
    let (dir, segment) = segment_of(&Log::of([Batch::new([Message::at(0).no_key()])]));
    run("dump").exits(1).says("--files");
    dump(&segment).arg("--no-such-flag").exits(1);
    dump(dir.join("00000000000000000009.log"))
        .exits(1)
        .says("No such file");
    dump(&segment)
        .arg("--offsets-decoder")
        .exits(1)
        .says("has no key");
    dump(&segment)
        .words("--value-decoder-class com.acme.AvroDecoder")
        .exits(1)
        .says("cat --decode");
    dump(dir.join("meta.properties"))
        .exits(0)
        .says("Ignoring unknown file");
}

#[test]
fn kafkas_default_decoder_class_and_abbreviated_flags_work() {
    let (_dir, segment) = segment_of(&Log::of([Batch::of(0..2)]));
    let plain = dump(&segment).arg("--print-data-log").exits(0);
    assert!(plain.text().ends_with("key: key-1 payload: value-1\n"));
    for flags in [
        "--print-data",
        "--key-decoder-class org.apache.kafka.tools.api.StringDecoder",
    ] {
        assert_eq!(
            dump(&segment).words(flags).exits(0).stdout,
            plain.stdout,
            "{flags}"
        );
    }
}

#[test]
fn records_that_cannot_be_read_end_a_deep_dump_only() {
    let (_dir, written) = Scratch::with_log(&Log::new("orders", 0).filled(1, 3, 2));
    let bad = written.batch_at(2);
    bad.flip(61, 0x10);
    dump(&bad.path).exits(0);
    let output = dump(&bad.path).arg("--deep-iteration").exits(1);
    assert_eq!(
        numbers_after("| offset: ", output.says("the stored CRC is").text()),
        [0, 1]
    );
}
