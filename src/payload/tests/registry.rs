//! Which schema an id or a GUID stands for, after what a `_schemas` topic has seen.

use super::*;

/// A key and a value of `_schemas`.
type Record = (Value, Option<Value>);

fn key(keytype: &str, subject: &str) -> Value {
    json!({"keytype": keytype, "subject": subject, "version": 1, "magic": 1})
}

/// Version 1 of `subject` with id 1: an enum whose only symbol tells which schema was used.
fn register(subject: &str, symbol: &str) -> Record {
    let schema = json!({"type": "enum", "name": "E", "symbols": [symbol]});
    let value = json!({"subject": subject, "version": 1, "id": 1, "schema": schema.to_string()});
    (key("SCHEMA", subject), Some(value))
}

fn tombstone(subject: &str) -> Record {
    (key("SCHEMA", subject), None)
}

fn about_subject(keytype: &str, subject: &str) -> Record {
    (
        key(keytype, subject),
        Some(json!({"subject": subject, "version": 1})),
    )
}

/// The symbol that id 1 gives in `topic`, with each of `sources` added in turn.
fn symbol(topic: &str, sources: &[&[Record]]) -> String {
    let mut registry = Registry::default();
    for records in sources {
        registry.begin_source();
        for (key, value) in *records {
            let value = value.as_ref().map(Value::to_string);
            registry.add_record(
                Some(key.to_string().as_bytes()),
                value.as_deref().map(str::as_bytes),
            );
        }
    }
    let hints = SchemaHints {
        topic,
        ..SchemaHints::default()
    };
    let payload = PayloadDecoder::new(registry).decode(hints, &framed(1, &[0]));
    payload.unwrap().json.unwrap().replace('"', "")
}

#[test]
fn the_first_schema_keeps_an_id_that_was_given_out_twice() {
    let both = [register("a-value", "first"), register("b-value", "second")];
    assert_eq!(symbol("a", &[&both]), "first");
    assert_eq!(symbol("elsewhere", &[&both]), "first");
    assert_eq!(symbol("b", &[&both]), "second");
    let rolled_back = [&both[..], &[tombstone("b-value")]].concat();
    assert_eq!(symbol("b", &[&rolled_back]), "first");
    let same_key = [register("a-value", "first"), register("a-value", "second")];
    assert_eq!(symbol("a", &[&same_key]), "first");
}

#[test]
fn an_id_is_free_once_no_version_has_it() {
    let after = |deletions: &[Record], topic| {
        let old = [register("a-value", "old"), register("b-value", "old")];
        symbol(
            topic,
            &[&[&old, deletions, &[register("c-value", "new")]].concat()],
        )
    };
    let hard = [tombstone("a-value"), tombstone("b-value")];
    assert_eq!(after(&hard[..1], "elsewhere"), "old");
    assert_eq!(after(&hard, "elsewhere"), "new");
    assert_eq!(after(&hard, "b"), "old");
    let soft = ["a-value", "b-value"].map(|subject| about_subject("DELETE_SUBJECT", subject));
    let cleared = |scope| [&soft[..], &[about_subject("CLEAR_SUBJECT", scope)]].concat();
    assert_eq!(after(&soft, "elsewhere"), "old");
    assert_eq!(after(&cleared("a-value"), "elsewhere"), "old");
    assert_eq!(after(&cleared(":.other:"), "elsewhere"), "old");
    assert_eq!(after(&cleared(":.:"), "elsewhere"), "new");
}

#[test]
fn a_later_source_wins() {
    let sources: [&[_]; 2] = [
        &[register("a-value", "here")],
        &[register("b-value", "given")],
    ];
    assert_eq!(symbol("a", &sources), "given");
}

#[test]
fn a_guid_is_stored_or_else_computed() {
    let is_found = |extra: Value, guid: &str| {
        let mut schema = json!({"id": 1, "schema": "\"int\""});
        schema
            .as_object_mut()
            .unwrap()
            .extend(extra.as_object().unwrap().clone());
        let hints = SchemaHints {
            header: Some(&hex::decode(format!("01{guid}")).unwrap()),
            ..SchemaHints::default()
        };
        decoder_of([schema])
            .decode(hints, &[2])
            .unwrap()
            .json
            .is_ok()
    };
    // The digests are `md5sum`'s, of the bytes in the order of Confluent's `Schema.updateHash`.
    let plain = "ef524ea1b91e73173d938ade36c1db32";
    assert!(is_found(json!({}), plain));
    assert!(!is_found(json!({"metadata": {}}), plain));
    assert!(is_found(
        json!({"md5": "AAECAwQFBgcICQoLDA0ODw=="}),
        "000102030405060708090a0b0c0d0e0f"
    ));
    let contract = json!({
        "metadata": {
            "sensitive": ["key"],
            "properties": {"\u{ff21}": "2", "\u{1f600}": "1"},
            "tags": {"a.b": ["PRIVATE", "PII"]},
        },
        "ruleSet": {
            "domainRules": [{
                "name": "check", "doc": "why", "kind": "CONDITION", "mode": "WRITE", "type": "CEL",
                "tags": ["PII"], "params": {"k": "v"}, "expr": "true",
                "onSuccess": "NONE", "onFailure": "DLQ", "disabled": true,
            }],
            "migrationRules": [{"name": "up", "mode": "UPGRADE", "type": "JSONATA", "expr": "$"}],
        },
    });
    assert!(is_found(contract, "12cdbe9007b6f52be9d1efab6d0eaec8"));
}
