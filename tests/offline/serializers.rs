//! Payloads that the serializers of Kafka, Streams, Connect, MirrorMaker, Apicurio and AWS Glue wrote
//! (`tests/serializers`), and the formats that `-s` names.

use std::fs;

use serde_json::{Value, json};

use crate::support::files::{Scratch, testdata};
use crate::support::run::{Run, run};
use crate::support::writer::{Batch, EPOCH, Log, Message};

fn samples(topic: &str) -> Vec<Value> {
    let text = fs::read_to_string(testdata("serializers/records.jsonl")).unwrap();
    let all = text.lines().map(|line| line.parse::<Value>().unwrap());
    let samples = Vec::from_iter(all.filter(|sample| sample["topic"] == topic));
    assert!(!samples.is_empty(), "{topic}");
    samples
}

fn log(topic: &str) -> Log {
    let bytes = |hex: &Value| hex::decode(hex.as_str().unwrap()).unwrap();
    let messages = (0..).zip(samples(topic)).map(|(offset, sample)| {
        let message = Message::at(offset).key(bytes(&sample["key"]));
        let headers = sample["headers"].as_object().unwrap().iter();
        headers.fold(
            message.value(bytes(&sample["value"])),
            |message, (name, value)| message.header(name, Some(&bytes(value))),
        )
    });
    Log::new(topic, 0).with(Batch::new(messages))
}

fn holding(topics: &[&str]) -> Scratch {
    let logs = Vec::from_iter(topics.iter().map(|topic| log(topic)));
    Scratch::with_logs(&Vec::from_iter(&logs))
}

fn with_value(value: &[u8]) -> Scratch {
    Scratch::with_logs(&[&Log::of([Batch::new([Message::at(0).value(value)])])])
}

fn cat(dir: &Scratch, flags: &str) -> Run {
    run("cat").arg(dir).words(flags)
}

#[track_caller]
fn assert_decodes(topic: &str, cat: Run) {
    let records = cat.arg("--json").exits(0).quiet().json_lines();
    assert_eq!(records.len(), samples(topic).len());
    for (record, sample) in records.iter().zip(samples(topic)) {
        assert_eq!(record["key_decoded"], sample["json"], "{record}");
        assert_eq!(record["value_decoded"], sample["json"], "{record}");
    }
}

#[test]
fn kafkas_own_serializers_have_their_formats() {
    for topic in ["string", "int", "long", "float", "double", "uuid"] {
        assert_decodes(topic, cat(&holding(&[topic]), "-s").arg(topic));
    }
    assert_decodes("windowed", cat(&holding(&["windowed"]), "-s windowed:long"));
}

#[test]
fn a_long_is_no_missing_schema() {
    let printed = cat(&holding(&["long"]), "--decode --json").exits(0);
    assert!(!printed.quiet().text().contains("schema"));
}

#[test]
fn a_format_for_a_topic_wins_and_a_misfit_keeps_its_bytes() {
    let dir = holding(&["int", "long", "string"]);
    let flags = "-s int:value=int -s string:value=string -s value=long -f %s, -o 0:1";
    assert_eq!(cat(&dir, flags).exits(0).quiet().text(), "-7,7,Müller,");
    let misfit = cat(&dir, "-t string -s value=long --json").exits(0);
    let record = &misfit.says("1 record did not decode").json_lines()[0];
    assert_eq!(record["value"], "Müller");
    assert_eq!(
        record["value_decode_error"],
        "it has 7 bytes, and its format has 8"
    );
    assert_eq!(record.get("key_decode_error"), None);
    cat(&dir, "-s lung").exits(2).says("expected string, int");
    cat(&dir, "-s nowhere:key=int").exits(2).says("\"nowhere\"");
}

#[test]
fn the_mount_takes_a_format_for_each_topic() {
    let dir = holding(&["int", "windowed"]);
    let flags = "-s int:value=int -s windowed:key=windowed:long";
    let Some(mount) = run("mount").words(flags).arg(&*dir).mounted() else {
        return;
    };
    for (topic, field) in [("int", "value_decoded"), ("windowed", "key_decoded")] {
        let record = fs::read_to_string(mount.join(format!("{topic}/0/0.json"))).unwrap();
        let record: Value = record.parse().unwrap();
        assert_eq!(record[field], samples(topic)[0]["json"]);
    }
    mount.stop();
}

/// The expected text is what kcat 1.7.1 printed.
#[test]
fn pack_strings_and_json_are_kcats() {
    let dir = with_value(b"\xff\xfe\0\x01\x02\x03\x04\x05xyz");
    let unpack = |pack: &str| cat(&dir, "-f %s -s").arg(format!("value={pack}")).exits(0);
    for (pack, text) in [
        ("hB", "-20"),
        (">Q cs", "18446181128084849669 xyz"),
        (" I  h", " 4294836225  515"),
        ("i", "-131071"),
    ] {
        assert_eq!(unpack(pack).quiet().text(), text);
    }
    // kcat documents `<`, and ignores it.
    assert_eq!(unpack("<h H").text(), "-257 256");
    unpack("b B$").says("did not decode");
    unpack("qq").says("did not decode");
    cat(&dir, "-J").exits(0).says("--json keeps them");

    let first = Message::at(0).key("k").value("a \"b\"ü");
    let first = (first.header("a", Some(b"1")).header("b", None)).header("a", Some(b""));
    let second = Message::at(1).time(EPOCH).no_key().tombstone();
    let dir = Scratch::with_logs(&[&Log::new("t", 0).with(Batch::new([first, second]))]);
    assert_eq!(
        cat(&dir, "-J").exits(0).quiet().text(),
        r#"{"topic":"t","partition":0,"offset":0,"tstype":"create","ts":1700000000000,"broker":1,"headers":["a","1","b",null,"a",""],"key":"k","payload":"a \"b\"ü"}
{"topic":"t","partition":0,"offset":1,"tstype":"create","ts":1700000000000,"broker":1,"key":null,"payload":null}
"#
    );
}

#[test]
fn grep_takes_plain_text_any_case_and_the_raw_value() {
    let dir = with_value(r#"{ "who": "Özgür (a.b)" }"#.as_bytes());
    for (flags, pattern, is_found) in [
        ("", "r (a.b)", false),
        ("-F", "r (a.b)", true),
        ("-F", "a..", false),
        ("", "WHO", false),
        ("-i", "WHO", true),
        ("-i -F", "öZGÜR (", true),
        ("--decode", r#""who": "#, true),
        ("--decode", r#""who":"Ö"#, true),
    ] {
        let records = cat(&dir, flags).args(["--grep", pattern]).records(0);
        assert_eq!(records.len(), usize::from(is_found), "{flags} {pattern}");
    }
}

#[test]
fn mirrormakers_checkpoints_are_decoded() {
    let topic = "east.checkpoints.internal";
    let other = Batch::new([Message::at(1).value("{ }")]);
    let dir = Scratch::with_logs(&[&log(topic).with(other)]);
    let records = cat(&dir, "--decode --json").exits(0).quiet().json_lines();
    assert_eq!(
        records[0]["key_decoded"]["data"],
        json!({"group": "billing", "topic": "east.orders", "partition": 2})
    );
    assert_eq!(
        records[0]["value_decoded"]["data"],
        json!({"upstreamOffset": 5_000_000_000_i64, "offset": 17, "metadata": "é"})
    );
    assert_eq!(records[1]["value_decoded"], json!({}));
}

#[test]
fn connects_secrets_are_redacted() {
    let dir = holding(&["connect-configs"]);
    for flags in ["--decode", "--decode --json", "--decode -J", "-s string"] {
        let hidden = cat(&dir, flags).exits(0);
        assert!(!hidden.text().contains("made-up"), "{}", hidden.text());
        let shown = cat(&dir, flags).arg("--show-secrets").exits(0);
        assert!(shown.text().contains("made-up-2"), "{flags}");
    }
    let records = cat(&dir, "--decode --json").exits(0).json_lines();
    let settings = &records[1]["value_decoded"]["properties"];
    assert_eq!(settings["topics"], "orders");
    assert_eq!(settings["connection.user"], "shop");
    assert_eq!(settings["connection.password"], "[redacted]");
    assert_eq!(records[3]["value_decoded"], json!({"tasks": 1}));
    let found = run("find").arg(&dir).words("--term made-up-2").report(0);
    assert_eq!(found["terms"][0]["hit_count"], 2);
}

#[cfg(feature = "schemas")]
mod with_schemas {
    use std::path::PathBuf;

    use super::*;

    fn schemas() -> PathBuf {
        testdata("serializers/schemas")
    }

    #[test]
    fn apicurio_and_glue_name_their_schemas() {
        for (topic, missing) in [("apicurio", "7.avsc"), ("glue", "fb5de9ef0c63.avsc")] {
            let dir = holding(&[topic]);
            assert_decodes(topic, cat(&dir, "--decode --schemas").arg(schemas()));
            let records = cat(&dir, "--decode --json").exits(0).json_lines();
            let error = records[0]["value_decode_error"].as_str().unwrap();
            assert!(error.contains(missing), "{error}");

            let find = |flags| run("find").arg(&dir).words(flags).arg("--schemas");
            // The format fits none of these payloads, and must not hide their numbers.
            for flags in ["--term 481516234", "--term 481516234 -s b"] {
                let report = find(flags).arg(schemas()).report(0);
                assert_eq!(report["terms"][0]["hit_count"], 2 * samples(topic).len());
            }
        }
    }

    #[test]
    fn the_answer_of_aws_is_a_schema_file() {
        let (dir, folder) = (holding(&["glue"]), Scratch::empty());
        let id = "b7b4a7f0-9c96-4e4a-a687-fb5de9ef0c63";
        let text = fs::read_to_string(schemas().join("7.avsc")).unwrap();
        let answer = json!({"SchemaVersionId": id, "SchemaDefinition": text, "DataFormat": "AVRO"});
        fs::write(folder.join(format!("{id}.json")), answer.to_string()).unwrap();
        let cat = cat(&dir, "-c 1 --json --decode --schemas").arg(&folder);
        let record = &cat.exits(0).quiet().json_lines()[0];
        assert_eq!(record["value_decoded"], samples("glue")[0]["json"]);
    }

    #[test]
    fn a_schema_file_decodes_payloads_with_or_without_framing() {
        let (avro, proto) = (schemas().join("7.avsc"), schemas().join("8.proto"));
        let (avro, proto) = (avro.display(), proto.display());
        let samples = samples("apicurio");
        for (index, format) in [
            (0, format!("avro:{avro}")),
            (12, format!("avro:{avro}")),
            (2, format!("protobuf:{proto}:shop.Parcel")),
            (3, format!("protobuf:{proto}:Parcel.Scan")),
        ] {
            let dir = with_value(&hex::decode(samples[index]["value"].as_str().unwrap()).unwrap());
            let cat = cat(&dir, "-s").arg(format!("value={format}"));
            assert_eq!(cat.exits(0).quiet().json(), samples[index]["json"]);
        }
        let dir = with_value(b"");
        for (format, cause) in [
            (
                format!("protobuf:{proto}:Nothing"),
                "no message \"Nothing\"",
            ),
            (format!("avro:{proto}"), "8.proto: "),
            ("avro:absent.avsc".into(), "absent.avsc: there is no such"),
        ] {
            cat(&dir, "-s").arg(format).exits(2).says(cause);
        }
    }

    #[test]
    fn a_schema_file_is_the_same_however_it_was_saved() {
        let dir = holding(&["apicurio"]);
        let text = fs::read_to_string(schemas().join("7.avsc")).unwrap();
        let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16 = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
        for bytes in [text.into_bytes(), utf16] {
            fs::write(dir.beside("order.avsc"), bytes).unwrap();
            let format = format!("avro:{}", dir.beside("order.avsc").display());
            let printed = cat(&dir, "-c 1 -s").arg(format).exits(0);
            assert_eq!(printed.json(), samples("apicurio")[0]["json"]);
        }
    }
}
