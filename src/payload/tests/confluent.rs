//! What Confluent's serializers wrote, whole and damaged.

use std::fs;

use serde_json::Value;

use super::*;

fn lines(file: &str) -> Vec<Value> {
    let root = env!("CARGO_MANIFEST_DIR");
    let text = fs::read_to_string(format!("{root}/testdata/payloads/{file}.jsonl")).unwrap();
    text.lines().map(|line| line.parse().unwrap()).collect()
}

fn schemas(file: &str) -> Vec<Value> {
    let records = lines(file).into_iter();
    records.map(|mut record| record["value"].take()).collect()
}

/// The stored schemas, with `replacements` in the place of those that have their ids.
fn decoder_with(replacements: &[Value]) -> PayloadDecoder {
    decoder_of(schemas("schemas").into_iter().map(|schema| {
        let replacement = replacements.iter().find(|one| one["id"] == schema["id"]);
        replacement.cloned().unwrap_or(schema)
    }))
}

fn decoder_of_folder(folder: &std::path::Path) -> PayloadDecoder {
    let mut registry = Registry::default();
    registry.add_folder(folder).unwrap();
    PayloadDecoder::new(registry)
}

fn bytes(hex: &Value) -> Option<Vec<u8>> {
    Some(hex::decode(hex.as_str()?).unwrap())
}

fn decode_case(decoder: &PayloadDecoder, case: &Value, payload: &[u8]) -> Option<Payload> {
    let header = bytes(&case["header"]);
    let hints = SchemaHints {
        header: header.as_deref(),
        ..SchemaHints::default()
    };
    decoder.decode(hints, payload)
}

fn assert_decodes(decoder: &PayloadDecoder, wanted: impl Fn(&Value) -> bool) {
    let cases: Vec<_> = lines("payloads").into_iter().filter(wanted).collect();
    assert!(cases.len() > 10);
    for case in cases {
        let id = case["id"].as_u64().map(|id| id as u32);
        let expected = Payload::new(id, Ok(case["json"].to_string()));
        let payload = bytes(&case["hex"]).unwrap();
        assert_eq!(decode_case(decoder, &case, &payload), Some(expected));
    }
}

#[test]
fn with_schemas_as_text() {
    assert_decodes(&decoder_of(schemas("schemas")), |_| true);
}

#[test]
fn with_schemas_as_descriptors() {
    // A GUID is that of the text.
    let decoder = decoder_with(&schemas("descriptors"));
    assert_decodes(&decoder, |case| case["header"].is_null());
}

#[test]
fn with_references_stored_after_their_users() {
    assert_decodes(&decoder_of(schemas("schemas").into_iter().rev()), |_| true);
}

#[test]
fn with_a_folder_of_registry_answers() {
    let folder = tempfile::tempdir().unwrap();
    for schema in schemas("schemas") {
        let path = folder.path().join(format!("{}.json", schema["id"]));
        fs::write(path, schema.to_string()).unwrap();
    }
    assert_decodes(&decoder_of_folder(folder.path()), |_| true);
}

#[test]
fn with_a_folder_of_bare_schemas() {
    for [avro, protobuf] in [[".avsc", ".proto"], [".json", ""]] {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("shop")).unwrap();
        fs::write(folder.path().join("._1.avsc"), [0xff]).unwrap();
        for schema in schemas("schemas") {
            let subject = schema["subject"].as_str().unwrap();
            let name = match (subject, schema["schemaType"].as_str()) {
                (import @ "shop/address.proto", _) => import.to_owned(),
                // Its text is a JSON Schema too, so only the extension tells.
                ("avro-string-value", _) => format!("{}.avsc", schema["id"]),
                (_, Some("PROTOBUF")) => format!("{}{protobuf}", schema["id"]),
                (_, Some(_)) => format!("{}.json", schema["id"]),
                (_, None) => format!("{}{avro}", schema["id"]),
            };
            fs::write(folder.path().join(name), schema["schema"].as_str().unwrap()).unwrap();
        }
        let decoder = decoder_of_folder(folder.path());
        assert_decodes(&decoder, |case| case["header"].is_null());
    }
}

fn damage(bytes: &mut Vec<u8>, random: &mut fastrand::Rng) {
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..=bytes.len());
        match (random.u8(..8), bytes.get(at)) {
            (0, _) => bytes.truncate(at),
            (1, Some(_)) => _ = bytes.remove(at),
            (2..5, Some(_)) => bytes[at] = random.u8(..20),
            (5.., Some(_)) => bytes[at] ^= 1 << random.u8(..8),
            _ => bytes.insert(at, random.u8(..)),
        }
    }
}

fn assert_json_or_error(payload: Option<Payload>) {
    if let Some(Ok(json)) = payload.map(|payload| payload.json) {
        let valid = crate::payload::json::validate(json.as_bytes());
        assert!(valid.is_ok(), "{json}");
    }
}

#[test]
fn damaged_payloads_give_json_or_an_error() {
    let decoder = decoder_of(schemas("schemas"));
    let mut random = fastrand::Rng::with_seed(1);
    for case in lines("payloads") {
        for _ in 0..2000 {
            let mut payload = bytes(&case["hex"]).unwrap();
            damage(&mut payload, &mut random);
            assert_json_or_error(decode_case(&decoder, &case, &payload));
        }
    }
}

#[test]
fn damaged_schemas_give_json_or_an_error() {
    use base64::prelude::{BASE64_STANDARD, Engine};

    let cases = lines("payloads");
    let mut random = fastrand::Rng::with_seed(1);
    for schema in [schemas("schemas"), schemas("descriptors")].concat() {
        let text = schema["schema"].as_str().unwrap();
        for _ in 0..50 {
            let descriptor = BASE64_STANDARD.decode(text).ok();
            let mut source = descriptor.clone().unwrap_or_else(|| text.into());
            damage(&mut source, &mut random);
            let mut damaged = schema.clone();
            damaged["schema"] = match descriptor {
                Some(_) => BASE64_STANDARD.encode(source).into(),
                None => String::from_utf8_lossy(&source).into(),
            };
            let decoder = decoder_with(&[damaged]);
            for case in cases.iter().filter(|case| case["id"] == schema["id"]) {
                assert_json_or_error(decode_case(&decoder, case, &bytes(&case["hex"]).unwrap()));
            }
        }
    }
}
