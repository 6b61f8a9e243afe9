//! `testdata/payloads` comes from Confluent's serializers. The other payloads here are spelt out
//! from the formats' specifications.

#[cfg(feature = "schemas")]
mod avro;
#[cfg(feature = "schemas")]
mod confluent;
#[cfg(feature = "schemas")]
mod protobuf;
#[cfg(feature = "schemas")]
mod registry;

use serde_json::{Value, json};

use super::decoder::Payload;
use super::{PayloadDecoder, Registry, SchemaHints};

const SCHEMA_KEY: &[u8] = br#"{"keytype":"SCHEMA","magic":1}"#;

fn registry_of(schemas: impl IntoIterator<Item = Value>) -> Registry {
    let mut registry = Registry::default();
    for schema in schemas {
        registry.add_record(Some(SCHEMA_KEY), Some(schema.to_string().as_bytes()));
    }
    registry
}

fn decoder_of(schemas: impl IntoIterator<Item = Value>) -> PayloadDecoder {
    PayloadDecoder::new(registry_of(schemas))
}

fn framed(id: u32, body: &[u8]) -> Vec<u8> {
    [&[0][..], &id.to_be_bytes(), body].concat()
}

fn decode(decoder: &PayloadDecoder, id: u32, body: &[u8]) -> Result<String, String> {
    let payload = decoder
        .decode(SchemaHints::default(), &framed(id, body))
        .unwrap();
    assert_eq!(payload.schema_id, Some(id));
    payload.json
}

#[track_caller]
fn assert_fails(result: Result<String, String>, words: &str) {
    let error = result.unwrap_err();
    assert!(error.contains(words), "{error}");
}

fn plain(bytes: &[u8]) -> Option<Payload> {
    decoder_of([]).decode(SchemaHints::default(), bytes)
}

#[test]
fn plain_json_keeps_its_numbers_and_keys() {
    let text =
        b" {\"b\" : 123456789012345678901234567890,\r\n\t\"a b\": [1e400, 1.10, -0], \"b\": \"\"} ";
    let line = r#"{"b":123456789012345678901234567890,"a b":[1e400,1.10,-0],"b":""}"#;
    let expected = Payload::new(None, Ok(line.into()));
    assert_eq!(plain(text), Some(expected));
}

#[test]
fn plain_json_loses_needless_escapes() {
    let json = plain(br#"["caf\u00e9 \/ \"[ \\", "\n\ud83d\ude00"]"#)
        .unwrap()
        .json;
    assert_eq!(json.unwrap(), r#"["café / \"[ \\","\n😀"]"#);
    assert_fails(plain(br#""\ud800""#).unwrap().json, "surrogate");
}

#[test]
fn other_bytes_have_no_known_format() {
    let small_long = 42_i64.to_be_bytes();
    let others: [&[u8]; 8] = [
        b"",
        b"user-7",
        b"{} {}",
        b"\"\xff\"",
        b"\0\0\0\x01",
        b"\0\xff\0\0\0",
        &small_long,
        &[1; 20],
    ];
    for bytes in others {
        assert_eq!(plain(bytes), None, "{bytes:?}");
    }
}

#[test]
fn deep_json_is_refused() {
    let nested = |depth| {
        let text = "[".repeat(depth) + &"]".repeat(depth);
        plain(text.as_bytes()).unwrap().json
    };
    assert_eq!(nested(100).unwrap().len(), 200);
    assert_fails(nested(101), "levels deep");
    assert_fails(nested(1_000_000), "levels deep");
}

#[test]
fn a_missing_schema_is_named_with_the_remedy() {
    let result = decode(&decoder_of([]), 7, b"{}");
    assert_fails(result.clone(), "schema 7");
    assert_fails(result, "--schemas");
}

#[test]
fn deleted_schemas_still_decode_and_other_records_are_passed_over() {
    let schema = json!({"subject": "a", "version": 1, "id": 1, "schemaType": "JSON", "schema": "{}", "deleted": true});
    let mut registry = registry_of([schema]);
    registry.add_record(Some(SCHEMA_KEY), None);
    registry.add_record(None, Some(b"junk"));
    registry.add_record(Some(SCHEMA_KEY), Some(b"junk"));
    let other_key = br#"{"keytype":"CONFIG"}"#;
    registry.add_record(Some(other_key), Some(br#"{"id":1,"schema":"x"}"#));
    let decoder = PayloadDecoder::new(registry);
    assert_eq!(decode(&decoder, 1, b"[ 1 ]").unwrap(), "[1]");
    assert_fails(decode(&decoder, 1, b"[ 1"), "does not decode with schema 1");
}

#[test]
fn an_unheard_of_schema_type_is_an_error() {
    let decoder = decoder_of([json!({"id": 1, "schemaType": "THRIFT", "schema": ""})]);
    let result = decode(&decoder, 1, b"1");
    assert_fails(result, "is not Avro, Protobuf or JSON Schema");
}

#[cfg(not(feature = "schemas"))]
#[test]
fn a_lean_build_says_what_it_lacks() {
    let decoder = decoder_of([json!({"id": 1, "schema": "\"int\""})]);
    let result = decode(&decoder, 1, &[2]);
    assert_fails(result, "this build lacks Avro and Protobuf");
}
