//! kcat, and through it librdkafka.

use std::fs;

use crate::oracle::Broker;
use crate::support::answers::{answers, consumed};
use crate::support::files::{Scratch, testdata};
use crate::support::run::run;
use crate::support::serve::{Server, kcat};
use crate::support::writer::Log;

/// One line a record, in order.
fn lines(address: &str, words: &str) -> Vec<Vec<u8>> {
    let format = "%t %p %o %T %K %k %S %s %h<end>";
    let output = kcat(address, "-e -q")
        .args(["-f", format])
        .words(words)
        .exits(0);
    let ends = memchr::memmem::find_iter(&output.stdout, "<end>");
    let lines = ends.scan(0, |start, end| {
        Some(output.stdout[std::mem::replace(start, end + 5)..end].to_vec())
    });
    let mut lines = Vec::from_iter(lines);
    lines.sort_unstable();
    lines
}

pub fn gets_the_same(kafka: &Broker, server: &Server) {
    for words in [
        "-C -t page-views",
        "-C -t webhooks",
        "-C -t carts",
        "-C -t search-queries",
        "-C -t payments -X isolation.level=read_committed",
        "-C -t payments -X isolation.level=read_uncommitted",
        "-C -t orders -o s@1772470000000",
        "-C -t orders -p 1 -o -7",
    ] {
        let theirs = lines(kafka.address(), words);
        assert!(
            !theirs.is_empty() && lines(&server.address, words) == theirs,
            "{words}"
        );
    }
    a_group_goes_on_where_it_stopped();
    old_formats_are_read();
    damage_and_writes_are_errors();
}

fn a_group_goes_on_where_it_stopped() {
    let server = super::serve("");
    let mut commits = answers("broker", "groups.json");
    commits.retain(|row| row["group"] == "billing");
    let mut rest = consumed("broker", "read_committed");
    rest.retain(|it| {
        it.topic == "orders" && Some(it.offset) >= commits[it.partition as usize]["offset"].as_i64()
    });
    assert_eq!(
        lines(&server.address, "-G billing orders").len(),
        rest.len()
    );
    assert_eq!(lines(&server.address, "-G billing orders").len(), 0);
    // The new commits have gone with their server.
    assert_eq!(
        lines(&super::serve("").address, "-G billing orders").len(),
        rest.len()
    );
}

fn old_formats_are_read() {
    let server = run("serve").arg(testdata("legacy")).serving();
    let all = consumed("legacy", "read_uncommitted");
    for records in all.chunk_by(|a, b| (&a.topic, a.partition) == (&b.topic, b.partition)) {
        let words = format!(
            "-C -e -q -X check.crcs=true -t {} -p {} -f %o:%S,",
            records[0].topic, records[0].partition
        );
        let size = |value: &Option<Vec<u8>>| value.as_ref().map_or(-1, |value| value.len() as i64);
        let expected = String::from_iter(
            records
                .iter()
                .map(|it| format!("{}:{},", it.offset, size(&it.value))),
        );
        assert_eq!(
            kcat(&server.address, &words).exits(0).text(),
            expected,
            "{words}"
        );
    }
}

fn damage_and_writes_are_errors() {
    let (dir, written) = Scratch::with_log(&Log::new("orders", 0).filled(1, 4, 2));
    written.batch_at(2).corrupt();
    written.batch_at(6).corrupt();
    let server = run("serve").arg(&dir).serving();
    let output = kcat(&server.address, "-C -e -t orders -f %o,").exits(1);
    assert_eq!(output.says("Invalid message").text(), "0,1,");
    let server = run("serve").arg(&dir).arg("--skip-damage").serving();
    assert_eq!(
        kcat(&server.address, "-C -e -t orders -f %o,")
            .exits(0)
            .text(),
        "0,1,4,5,"
    );

    let value = dir.beside("value");
    fs::write(&value, "new").unwrap();
    for words in [
        "-P -t orders",
        "-P -t orders -X enable.idempotence=true",
        "-P -t new",
    ] {
        kcat(&server.address, words)
            .arg(&value)
            .exits(1)
            .says("authorization failed");
    }
}
