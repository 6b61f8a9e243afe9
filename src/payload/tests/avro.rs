use super::*;

/// The zigzag varint of 2^62.
const HUGE: &[u8] = b"\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01";

fn avro(schema: Value, body: &[u8]) -> Result<String, String> {
    let decoder = decoder_of([json!({"id": 1, "schema": schema.to_string()})]);
    decode(&decoder, 1, body)
}

fn record(name: &str, field: Value) -> Value {
    json!({"type": "record", "name": name, "fields": [{"name": "f", "type": field}]})
}

fn stored(id: u32, subject: &str, schema: Value, uses: Option<&str>) -> Value {
    let references =
        uses.map(|subject| json!([{"name": subject, "subject": subject, "version": 1}]));
    json!({"id": id, "subject": subject, "version": 1, "schema": schema.to_string(), "references": references})
}

#[test]
fn logical_types_that_python_does_not_write() {
    let nanos = json!({"type": "long", "logicalType": "timestamp-nanos"});
    let json = avro(nanos, &[2]).unwrap();
    assert_eq!(json, r#""1970-01-01T00:00:00.000000001Z""#);
    let duration = json!({"type": "fixed", "name": "D", "size": 12, "logicalType": "duration"});
    let json = avro(duration, &[1, 0, 0, 0, 2, 0, 0, 0, 0, 1, 0, 0]).unwrap();
    assert_eq!(json, r#"{"months":1,"days":2,"milliseconds":256}"#);
    let big = || json!({"type": "bytes", "logicalType": "big-decimal"});
    assert_eq!(avro(big(), &[2, 123, 2]).unwrap(), r#""12.3""#);
    let json = avro(record("R", big()), &[6, 2, 123, 3]).unwrap();
    assert_eq!(json, r#"{"f":"123E+2"}"#);
    let uuid = json!({"type": "fixed", "name": "U", "size": 16, "logicalType": "uuid"});
    let json = avro(uuid, &[0xab; 16]).unwrap();
    assert_eq!(json, r#""abababab-abab-abab-abab-abababababab""#);
}

#[test]
fn blocks_with_a_size() {
    let ints = json!({"type": "array", "items": "int"});
    assert_eq!(avro(ints, &[3, 4, 2, 4, 2, 6, 0]).unwrap(), "[1,2,3]");
}

#[test]
fn schemas_that_only_a_registry_accepts() {
    let schema = json!({"type": "record", "name": "Value", "namespace": "db-1.2024", "fields": [
        {"name": "first name", "type": "string", "default": null},
        {"name": "e", "type": {"type": "enum", "name": "E", "symbols": ["a-b"], "default": "?"}},
        {"name": "again", "type": "db-1.2024.E"},
    ]});
    let json = avro(schema, b"\x02x\0\0").unwrap();
    assert_eq!(json, r#"{"first name":"x","e":"a-b","again":"a-b"}"#);
}

#[test]
fn a_misfit_names_its_field() {
    let cut_short = avro(record("R", json!("string")), b"\x0aab");
    assert_fails(cut_short, r#"ends too early, in field "f""#);
    assert_fails(avro(json!("int"), &[2, 2]), "after the last field");
    assert_fails(avro(json!("int"), HUGE), "too large for an int");
    assert_fails(avro(json!("string"), &[1]), "negative");
    assert_fails(avro(json!("string"), &[2, 0xff]), "not UTF-8");
    assert_fails(avro(json!("boolean"), &[2]), "not a boolean");
    assert_fails(avro(json!(["null", "int"]), &[4]), "no union branch 2");
}

#[test]
fn huge_counts_and_sizes_allocate_nothing() {
    assert_fails(avro(json!("string"), HUGE), "ends too early");
    let fixed = json!({"type": "fixed", "name": "F", "size": 1_u64 << 62});
    assert_fails(avro(fixed, b""), "ends too early");
    let empty = json!({"type": "record", "name": "Empty", "fields": []});
    for zero_width in [json!("null"), empty] {
        let array = json!({"type": "array", "items": zero_width});
        assert_fails(avro(array, HUGE), "would be longer");
    }
    let decimal = |n: u64| {
        let field = json!({"type": "bytes", "logicalType": "decimal", "precision": n, "scale": n});
        record("R", field)
    };
    let json = avro(decimal(1 << 40), &[2, 5]).unwrap();
    assert_eq!(json, r#"{"f":"5E-1099511627776"}"#);
    let long = [&[0x80, 0x20][..], &[1; 2048]].concat();
    assert_fails(avro(decimal(1), &long), "decimal is longer");
}

#[test]
fn a_schema_that_doubles_at_each_level_is_cut_off() {
    let mut schema = record("R0", json!("null"));
    for level in 1..35 {
        let fields = json!([{"name": "a", "type": schema}, {"name": "b", "type": format!("R{}", level - 1)}]);
        schema = json!({"type": "record", "name": format!("R{level}"), "fields": fields});
    }
    assert_fails(avro(schema, b""), "would be longer");
}

#[test]
fn recursion_is_cut_off() {
    assert_fails(avro(record("R", json!("R")), b""), "levels deep");
    let list = record("R", json!(["null", "R"]));
    assert_fails(avro(list, &[2; 100_000]), "levels deep");
    let deep = json!({"id": 1, "schema": "[".repeat(100_000)});
    assert_fails(decode(&decoder_of([deep]), 1, b""), "cannot be used");
}

#[test]
fn broken_references_are_errors() {
    let cycle = decoder_of([
        stored(1, "a", record("A", json!("B")), Some("b")),
        stored(2, "b", record("B", json!("A")), Some("a")),
        stored(3, "c", record("C", json!("D")), Some("d")),
    ]);
    assert_fails(decode(&cycle, 1, b""), "levels deep");
    assert_fails(avro(record("A", json!("B")), b""), "not defined");
    assert_fails(decode(&cycle, 3, b""), r#"version 1 of subject "d""#);
    let link = |id: u32| {
        let next = (id + 1).to_string();
        stored(id, &id.to_string(), json!("int"), Some(&next))
    };
    let chain = decoder_of((1..10_000).map(link));
    assert_fails(decode(&chain, 1, &[0]), "more than 500");
}

#[test]
fn a_reference_outlives_the_reuse_of_its_version() {
    let decoder = decoder_of([
        stored(1, "inner", record("Inner", json!("int")), None),
        stored(2, "outer", record("Outer", json!("Inner")), Some("inner")),
        stored(3, "inner", record("Inner", json!("string")), None),
        stored(4, "outer", record("Outer", json!("Inner")), Some("inner")),
    ]);
    assert_eq!(decode(&decoder, 2, &[0]).unwrap(), r#"{"f":{"f":0}}"#);
    assert_eq!(decode(&decoder, 4, &[0]).unwrap(), r#"{"f":{"f":""}}"#);
}

#[test]
fn the_topic_chooses_among_contexts() {
    let staging = stored(1, ":.staging:orders-value", json!("string"), None);
    let other = stored(1, ":.other:users-value", json!("boolean"), None);
    let default = stored(1, "clicks-value", json!("int"), None);
    let in_topic = |decoder: &PayloadDecoder, topic| {
        let hints = SchemaHints {
            topic,
            ..SchemaHints::default()
        };
        decoder.decode(hints, &framed(1, &[0])).unwrap().json
    };
    let all = decoder_of([default, staging.clone(), other.clone()]);
    assert_eq!(in_topic(&all, "orders").unwrap(), r#""""#);
    assert_eq!(in_topic(&all, "users").unwrap(), "false");
    assert_eq!(in_topic(&all, "elsewhere").unwrap(), "0");
    let no_default = decoder_of([staging, other]);
    assert_fails(in_topic(&no_default, "elsewhere"), "several contexts");
}

#[test]
fn the_records_of_a_large_batch_share_one_limit() {
    let nulls = json!({"type": "array", "items": "null"});
    let decoder = decoder_of([stored(1, "s", nulls, None)]);
    let thousand_nulls = |batch_records| {
        let hints = SchemaHints {
            batch_records,
            ..SchemaHints::default()
        };
        let payload = decoder.decode(hints, &framed(1, b"\xd0\x0f\0"));
        payload.unwrap().json
    };
    assert_eq!(thousand_nulls(10_000).unwrap().len(), 5001);
    assert_fails(thousand_nulls(1_000_000), "would be longer");
}

#[test]
fn a_decimal_on_its_own_has_no_length() {
    let decimal = json!({"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2});
    assert_eq!(avro(decimal, &[0x04, 0xd2]).unwrap(), r#""12.34""#);
}

fn record_of(name: &str, fields: Value) -> Value {
    let fields = fields.as_object().unwrap().iter();
    let fields = fields.map(|(name, kind)| json!({"name": name, "type": kind}));
    json!({"type": "record", "name": name, "fields": Vec::from_iter(fields)})
}

#[test]
fn names_resolve_as_in_java() {
    let symbol = |name: &str, namespace: &str, symbol: &str| json!({"type": "enum", "name": name, "namespace": namespace, "symbols": [symbol]});
    let fields = json!({
        "bare": symbol("E", "", "none"),
        "falls back": "E",
        "inner": symbol("E", "n", "n"),
        "nearest": "E",
        "leading dot": ".E",
        "in an object": {"type": "n.E"},
        "ahead": "Later",
        "later": symbol("n.Later", "ignored", "later"),
    });
    let expected = r#"{"bare":"none","falls back":"none","inner":"n","nearest":"n","leading dot":"none","in an object":"n","ahead":"later","later":"later"}"#;
    assert_eq!(avro(record_of("n.R", fields), &[0; 8]).unwrap(), expected);
}

#[test]
fn an_error_is_a_record() {
    let error = json!({"type": "error", "name": "E", "fields": [{"name": "m", "type": "int"}]});
    assert_eq!(avro(record("R", error), &[2]).unwrap(), r#"{"f":{"m":1}}"#);
}

#[test]
fn a_logical_type_that_does_not_fit_is_ignored() {
    let fields = json!({
        "a": {"type": "int", "logicalType": "timestamp-millis"},
        "b": {"type": "bytes", "logicalType": "decimal", "precision": 1, "scale": 2},
        "c": {"type": "bytes", "logicalType": "decimal"},
        "d": {"type": "fixed", "name": "D", "size": 1, "logicalType": "duration"},
        "e": {"type": "string", "logicalType": 7},
    });
    let json = avro(record_of("R", fields), b"\x02\x02\0\x02\0\0\x02x").unwrap();
    assert_eq!(json, r#"{"a":1,"b":"AA==","c":"AA==","d":"AA==","e":"x"}"#);
}

#[test]
fn a_schema_may_have_comments_and_nest_deeply() {
    let text = "/* licence */ {\"type\": \"int\", \"doc\": \"http://x\"} // end";
    let decoder = decoder_of([json!({"id": 1, "schema": text})]);
    assert_eq!(decode(&decoder, 1, &[2]).unwrap(), "1");
    let nest = |inner, level| record(&format!("R{level}"), json!(["null", inner]));
    let deep = (0..99).fold(json!("int"), nest);
    assert_eq!(avro(deep, &[2, 0]).unwrap(), r#"{"f":{"f":null}}"#);
}

#[test]
fn a_type_may_be_written_out_again_beside_its_reference() {
    let money = record("Money", json!("int"));
    let order = record_of(
        "Order",
        json!({"line": "Line", "total": money, "tax": "Money"}),
    );
    let decoder = decoder_of([
        stored(1, "line", record("Line", money.clone()), None),
        stored(2, "order", order, Some("line")),
    ]);
    let expected = r#"{"line":{"f":{"f":1}},"total":{"f":2},"tax":{"f":3}}"#;
    assert_eq!(decode(&decoder, 2, &[2, 4, 6]).unwrap(), expected);
}

#[test]
fn the_first_reference_with_a_name_decides_for_all() {
    let reference =
        |name, subject, version| json!({"name": name, "subject": subject, "version": version});
    let mut newer = stored(2, "money", record("Money", json!("string")), None);
    newer["version"] = 2.into();
    let mut line = stored(3, "line", record("Line", json!("Money")), None);
    line["references"] = json!([reference("Money", "money", 1)]);
    let mut order = stored(4, "order", record("Order", json!("Line")), None);
    order["references"] = json!([reference("Money", "money", 2), reference("Line", "line", 1)]);
    let older = stored(1, "money", record("Money", json!("int")), None);
    let decoder = decoder_of([older, newer, line, order]);
    assert_eq!(decode(&decoder, 3, &[0]).unwrap(), r#"{"f":{"f":0}}"#);
    assert_eq!(
        decode(&decoder, 4, &[0]).unwrap(),
        r#"{"f":{"f":{"f":""}}}"#
    );
}

#[test]
fn a_reference_is_sought_in_its_own_context_and_from_the_default_in_all() {
    let outer = |id, subject| stored(id, subject, record("Outer", json!("Inner")), Some("inner"));
    let decoder = decoder_of([
        stored(1, ":.a:inner", record("Inner", json!("int")), None),
        outer(2, "outer"),
        outer(3, ":.b:outer"),
    ]);
    assert_eq!(decode(&decoder, 2, &[0]).unwrap(), r#"{"f":{"f":0}}"#);
    assert_fails(decode(&decoder, 3, &[0]), "which is missing");
}

#[test]
fn a_name_of_any_length_is_not_copied_into_each_type() {
    assert_fails(
        avro(record(&"n.".repeat(5000), json!("int")), &[0]),
        "longer than 2048",
    );
}
