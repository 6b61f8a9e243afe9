//! `--decode` and `--schemas` on what Confluent's serializers wrote (`tests/payloads/generate.py`).

use std::fs;
use std::path::Path;

use crate::support::{files::*, run::*, writer::*};
use serde_json::Value;

fn lines(name: &str) -> Vec<Value> {
    let text = fs::read_to_string(testdata(&format!("payloads/{name}.jsonl"))).unwrap();
    text.lines().map(|line| line.parse().unwrap()).collect()
}

fn bytes(hex: &Value) -> Vec<u8> {
    hex::decode(hex.as_str().unwrap()).unwrap()
}

/// A batch for each schema, and then what a registry writes besides.
fn schemas(topic: &str) -> Log {
    let mut log = Log::new(topic, 0);
    for (offset, record) in (0..).zip(lines("schemas")) {
        let message = Message::at(offset).key(record["key"].to_string());
        log.push(Batch::new([message.value(record["value"].to_string())]));
    }
    let noop = Message::at(log.end_offset()).key(r#"{"keytype":"NOOP","magic":0}"#);
    log.with(Batch::new([noop.tombstone()]))
}

/// Each payload as both the key and the value of a record.
fn events() -> Log {
    let messages = (0..).zip(lines("payloads")).map(|(offset, case)| {
        let message = Message::at(offset)
            .key(bytes(&case["hex"]))
            .value(bytes(&case["hex"]));
        match case.get("header").map(bytes) {
            Some(id) => message
                .header("__key_schema_id", Some(&id))
                .header("__value_schema_id", Some(&id)),
            None => message,
        }
    });
    Log::new("events", 0).with(Batch::new(messages))
}

fn cat(dir: &Path) -> Run {
    run("cat").arg(dir).words("-t events --decode")
}

#[track_caller]
fn assert_decoded(records: &[Value]) {
    let cases = lines("payloads");
    assert_eq!(records.len(), cases.len());
    for (record, case) in records.iter().zip(cases) {
        for part in ["key", "value"] {
            assert_eq!(record[format!("{part}_decoded")], case["json"], "{record}");
            assert_eq!(record[format!("{part}_schema_id")], case["id"], "{record}");
        }
    }
}

#[test]
fn the_schemas_come_from_the_same_directory() {
    let dir = Scratch::with_logs(&[&events(), &schemas("_schemas")]);
    let printed = cat(&dir).arg("--json").exits(0);
    assert_decoded(&printed.quiet().json_lines());
    assert_eq!(printed.records(), events().records());
}

#[test]
fn the_mount_decodes_too() {
    let dir = Scratch::with_logs(&[&events(), &schemas("_schemas")]);
    let Some(mount) = run("mount").arg(&*dir).mounted() else {
        return;
    };
    let read = |record: &Record| fs::read_to_string(mount.join(record.path() + ".json")).unwrap();
    let records: Vec<_> = events()
        .records()
        .iter()
        .map(|record| read(record).parse().unwrap())
        .collect();
    assert_decoded(&records);
    mount.stop();
}

#[test]
fn formats_and_patterns_see_the_json() {
    let dir = Scratch::with_logs(&[&events(), &schemas("_schemas")]);
    let printed = cat(&dir)
        .args(["--grep", r#""stars":5.*très"#, "-f", "%k %s"])
        .exits(0);
    let review = r#"{"stars":5,"text":"très bon"}"#;
    assert_eq!(printed.text(), format!("{review} {review}"));
    let printed = cat(&dir)
        .args(["--grep", r#""tier":"GOLD""#, "-f", "%o,"])
        .exits(0);
    assert_eq!(printed.text(), "0,1,");
}

#[test]
fn without_its_schema_a_record_keeps_its_bytes() {
    let dir = Scratch::with_logs(&[&events()]);
    let printed = cat(&dir).arg("--json").exits(0);
    printed.says("16 records did not decode");
    assert_eq!(printed.records(), events().records());
    for (record, written) in printed.json_lines().iter().zip(events().records()) {
        assert_eq!(record.get("value_decoded"), None);
        // One payload has eight bytes, and so may as well be a long.
        if written.content().len() == 8 {
            assert_eq!(record.get("value_decode_error"), None);
            continue;
        }
        assert!(
            record["value_decode_error"]
                .as_str()
                .unwrap()
                .contains("--schemas")
        );
    }
}

#[test]
fn schemas_from_elsewhere() {
    let dir = Scratch::with_logs(&[&events()]);
    let other = Scratch::with_logs(&[&schemas("_schemas"), &schemas("registry")]);
    let folder = Scratch::empty();
    for record in lines("schemas") {
        let schema = &record["value"];
        fs::write(
            folder.join(format!("{}.json", schema["id"])),
            schema.to_string(),
        )
        .unwrap();
    }
    for path in [&other, other.join("registry-0").as_path(), &folder] {
        assert_decoded(
            &cat(&dir)
                .arg("--schemas")
                .arg(path)
                .arg("--json")
                .exits(0)
                .quiet()
                .json_lines(),
        );
    }
}

#[test]
fn a_place_without_schemas_is_refused() {
    let dir = Scratch::with_logs(&[&events()]);
    for path in [&dir, &Scratch::empty()] {
        cat(&dir)
            .arg("--schemas")
            .arg(&**path)
            .exits(2)
            .says("no schemas in");
    }
    cat(&dir)
        .arg("--schemas")
        .arg(dir.beside("absent"))
        .exits(2)
        .says("absent");
}

#[test]
fn schemas_below_the_log_start_still_serve() {
    let mut trimmed = schemas("_schemas");
    trimmed.checkpointed_start = Some(trimmed.end_offset());
    let dir = Scratch::with_logs(&[&events(), &trimmed]);
    assert_decoded(&cat(&dir).arg("--json").exits(0).json_lines());
}

#[test]
fn damage_among_the_schemas_costs_only_those_in_it() {
    let dir = Scratch::empty();
    write_log_dir(&dir, &[&schemas("_schemas"), &events()])[0]
        .batch_at(0)
        .corrupt();
    let records = cat(&dir)
        .arg("--json")
        .exits(0)
        .says("schemas may be missing")
        .json_lines();
    let error = records[0]["value_decode_error"].as_str().unwrap();
    assert!(
        error.contains(r#"version 1 of subject "customer""#),
        "{error}"
    );
    assert_eq!(records[2]["value_decoded"], lines("payloads")[2]["json"]);
}
