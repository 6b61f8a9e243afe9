//! The layouts of Kafka's own records, against the message schemas in Kafka's jars.

#[path = "../../src/payload/internal/layout.rs"]
mod layout;

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::oracle::classpath;
use crate::support::files::{Scratch, files_ending};
use layout::{Field, Kind, Layout};

/// The JSON schemas in the jar of one of Kafka's modules.
fn schemas(module: &str) -> Vec<Value> {
    let folder = format!("/org/apache/kafka/{module}/");
    let jar = classpath().split(':').find(|jar| jar.contains(&folder));
    let dir = Scratch::empty();
    let mut extract = Command::new("jar");
    extract.args(["xf", jar.expect(module), "common", "message"]);
    assert!(extract.current_dir(&*dir).status().unwrap().success());
    let parse = |path| {
        let text = fs::read(path).unwrap();
        serde_json::from_reader(json_comments::StripComments::new(&*text)).unwrap()
    };
    files_ending(&dir, ".json").into_iter().map(parse).collect()
}

fn layouts(file: &str) -> Vec<Layout> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/payload/internal/layouts");
    layout::parse(fs::read_to_string(folder.join(file)).unwrap().leak())
}

/// Whether versions written as `none`, `1`, `1-3` or `1+` include `version`.
fn includes(versions: &Value, version: i16) -> bool {
    let text = versions.as_str().unwrap_or("none").replace('+', "-32767");
    let (first, last) = text.split_once('-').unwrap_or((&text, &text));
    text != "none" && (first.parse().unwrap()..=last.parse().unwrap()).contains(&version)
}

fn field_text(name: &str, kind: String, tag: Option<u32>) -> String {
    format!("{} {kind} {tag:?}", name.to_lowercase())
}

/// The `fields` of `schema` that `version` has, in the notation of [`our_fields`].
fn their_fields(schema: &Value, fields: &Value, version: i16) -> String {
    let fields = fields.as_array().unwrap().iter().filter(|field| {
        includes(
            field.get("versions").unwrap_or(&field["taggedVersions"]),
            version,
        )
    });
    let texts = fields.map(|field| {
        let kind = field["type"].as_str().unwrap();
        let item = kind.trim_start_matches("[]");
        let mut common = schema["commonStructs"].as_array().into_iter().flatten();
        let definition = common.find(|one| one["name"] == item).unwrap_or(field);
        let kind = match definition.get("fields") {
            // Only a struct that is no array's item takes a byte to say that it is null.
            Some(inner) if item == kind && includes(&field["nullableVersions"], version) => {
                format!("?{}", their_fields(schema, inner, version))
            }
            Some(inner) => kind.replace(item, &their_fields(schema, inner, version)),
            None => kind.to_owned(),
        };
        let tag = field
            .get("tag")
            .map(|tag| tag.to_string().replace('"', "").parse().unwrap());
        field_text(field["name"].as_str().unwrap(), kind, tag)
    });
    format!("{{{}}}", Vec::from_iter(texts).join(", "))
}

fn our_fields(fields: &[Field], version: i16) -> String {
    let fields = fields
        .iter()
        .filter(|field| field.versions.contains(&version));
    let texts =
        fields.map(|field| field_text(field.name, our_kind(&field.kind, version), field.tag));
    format!("{{{}}}", Vec::from_iter(texts).join(", "))
}

fn our_kind(kind: &Kind, version: i16) -> String {
    let name = match kind {
        Kind::Array(item) => return format!("[]{}", our_kind(item, version)),
        Kind::Nullable(inner) => return format!("?{}", our_kind(inner, version)),
        Kind::Struct(fields) => return our_fields(fields, version),
        Kind::Bool => "bool",
        Kind::I8 => "int8",
        Kind::I16 => "int16",
        Kind::U16 => "uint16",
        Kind::I32 => "int32",
        Kind::I64 => "int64",
        Kind::F64 => "float64",
        Kind::Uuid => "uuid",
        Kind::Str => "string",
        Kind::Bytes => "bytes",
    };
    name.to_owned()
}

/// Compares each version of `schema` with the first layout that has `id`, which is today's.
/// The layout starts with `skipped` fields that Kafka reads apart from the schema.
fn compare(schema: &Value, layouts: &[Layout], id: i64, skipped: usize) {
    let name = &schema["name"];
    let layout = layouts.iter().find(|layout| i64::from(layout.id) == id);
    let layout = layout.unwrap_or_else(|| panic!("{name} has no layout"));
    let is_key = schema["type"] == "coordinator-key";
    let fields = if is_key { &layout.key } else { &layout.value };
    let fields = &fields[skipped..];
    for version in (0..100).filter(|&version| includes(&schema["validVersions"], version)) {
        let what = format!("version {version} of {name} against {}", layout.name);
        assert!(layout.versions.contains(&version), "{what}");
        let is_flexible = !is_key && layout.flexible.contains(&version);
        assert_eq!(
            is_flexible,
            includes(&schema["flexibleVersions"], version),
            "{what}"
        );
        let theirs = their_fields(schema, &schema["fields"], version);
        assert_eq!(our_fields(fields, version), theirs, "{what}");
    }
}

#[test]
#[ignore = "needs Java and Maven"]
fn every_record_type_has_the_layout_of_its_schema() {
    for (module, file) in [
        ("kafka-metadata", "metadata.txt"),
        ("kafka-storage", "remote-log.txt"),
        ("kafka-group-coordinator", "groups.txt"),
        ("kafka-transaction-coordinator", "transactions.txt"),
        ("kafka-share-coordinator", "share-state.txt"),
    ] {
        let (mut schemas, layouts) = (schemas(module), layouts(file));
        schemas.retain(|schema| schema["apiKey"].is_i64());
        assert!(!schemas.is_empty(), "{module} has no schemas");
        for schema in &schemas {
            compare(schema, &layouts, schema["apiKey"].as_i64().unwrap(), 0);
        }
    }
}

#[test]
#[ignore = "needs Java and Maven"]
fn control_records_and_members_have_the_layouts_of_their_schemas() {
    let schemas = schemas("kafka-clients");
    for (name, file, id, skipped) in [
        ("EndTxnMarker", "control.txt", 0, 1),
        ("EndTxnMarker", "control.txt", 1, 1),
        ("LeaderChangeMessage", "control.txt", 2, 0),
        ("SnapshotHeaderRecord", "control.txt", 3, 0),
        ("SnapshotFooterRecord", "control.txt", 4, 0),
        ("KRaftVersionRecord", "control.txt", 5, 0),
        ("VotersRecord", "control.txt", 6, 0),
        (
            "ConsumerProtocolSubscription",
            "consumer-protocol.txt",
            0,
            0,
        ),
        ("ConsumerProtocolAssignment", "consumer-protocol.txt", 1, 0),
    ] {
        let schema = schemas.iter().find(|schema| schema["name"] == name);
        compare(schema.expect(name), &layouts(file), id, skipped);
    }
}
